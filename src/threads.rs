//! Shares out work among the cores.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

const MOST_CORES: usize = 16;

/// Locks a mutex, even if another thread panicked while it held the lock.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    MOST_CORES.min(*CORES)
}

/// Calls `work` on each core, with the numbers below `count` that fall to it.
pub fn on_every_core(count: usize, work: impl Fn(&mut dyn Iterator<Item = usize>) + Sync) {
    let next = AtomicUsize::new(0);
    let take_next = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        if index < count { Some(index) } else { None }
    };
    std::thread::scope(|scope| {
        for _ in 0..cores().min(count) {
            scope.spawn(|| work(&mut std::iter::from_fn(take_next)));
        }
    });
}

/// The result of `work` for each item, in their order.
pub fn map_on_every_core<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let results = Mutex::new(Vec::with_capacity(items.len()));
    on_every_core(items.len(), |indexes| {
        let own: Vec<(usize, R)> = indexes.map(|index| (index, work(&items[index]))).collect();
        locked(&results).extend(own);
    });
    let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
