//! The only place that asks for the time, so that tests can set it and need not wait.

use jiff::Timestamp;
use tokio::time::Instant;

use crate::model::Now;

/// Gives the wall time, and the monotonic time since the clock was made.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    began: Instant,
    /// The wall time when it began, for a clock that follows tokio's instead of the system's.
    origin: Option<Timestamp>,
}

impl Clock {
    pub fn of_system() -> Self {
        Self { began: Instant::now(), origin: None }
    }

    #[cfg(test)]
    pub fn starting_at(origin: Timestamp) -> Self {
        Self { began: Instant::now(), origin: Some(origin) }
    }

    pub fn now(&self) -> Now {
        let steady = self.began.elapsed();
        let wall = self.origin.and_then(|origin| origin.checked_add(steady).ok()).unwrap_or_else(Timestamp::now);
        Now { wall, steady }
    }

    pub fn wall(&self) -> Timestamp {
        self.now().wall
    }
}
