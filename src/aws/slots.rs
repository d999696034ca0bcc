//! A bound on how much is under way at once, in which what is slow does not hold up the rest.

use std::time::Duration;

use tokio::sync::Semaphore;

/// After this long, work makes way for other work if there is a slot for the slow.
const PATIENCE: Duration = Duration::from_secs(2);

/// A concurrency limit. Work starts in a quick slot, and moves to a slow slot if it takes long.
#[derive(Debug)]
pub struct ConcurrencyLimit {
    quick: Semaphore,
    slow: Semaphore,
}

impl ConcurrencyLimit {
    pub fn new(quick: usize, slow: usize) -> Self {
        Self { quick: Semaphore::new(quick), slow: Semaphore::new(slow) }
    }

    /// The future is not created until it has a slot, so waiting takes little memory.
    pub async fn run<F: Future>(&self, work: impl FnOnce() -> F) -> F::Output {
        let quick = self.quick.acquire().await;
        let mut work = Box::pin(work());
        let slow = async {
            tokio::time::sleep(PATIENCE).await;
            self.slow.acquire().await
        };
        tokio::select! {
            biased;
            done = &mut work => done,
            _slow = slow => {
                drop(quick);
                work.await
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_never_ends_makes_way() {
        let slots = ConcurrencyLimit::new(1, 1);
        let first = tokio::select! {
            biased;
            () = slots.run(std::future::pending) => "stuck",
            word = slots.run(|| async { "quick" }) => word,
        };
        assert_eq!(first, "quick");
    }
}
