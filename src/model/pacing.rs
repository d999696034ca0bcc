//! How long to wait.

use std::time::Duration;

use jiff::Timestamp;

/// The waits and timeouts for talking to AWS.
#[derive(Clone, Copy, Debug)]
pub struct Pacing {
    /// The first wait between attempts. Later ones double.
    pub first_wait: Duration,
    pub reply_timeout: Duration,
    /// How long reads may lag behind a write before it counts as not confirmed.
    pub read_back: Duration,
    /// How often a run that waits to be kept is looked at.
    pub poll: Duration,
    /// CloudTrail takes two calls a second. The rest is a margin for the network.
    pub between_lookups: Duration,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            first_wait: Duration::from_millis(250),
            reply_timeout: Duration::from_secs(20),
            read_back: Duration::from_secs(15),
            poll: Duration::from_millis(100),
            between_lookups: Duration::from_millis(600),
        }
    }
}

impl Pacing {
    /// In some regions CloudWatch Logs takes only five calls of FilterLogEvents a second.
    pub const BETWEEN_LOG_READS: Duration = Duration::from_millis(250);
    pub const THROTTLED_ATTEMPTS: u32 = 8;

    pub fn wait(&self, attempt: u32) -> Duration {
        self.first_wait * (1 << attempt.min(4))
    }
}

/// One moment on two clocks. Waits go by `steady`, which never steps back, and records by `wall`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub wall: Timestamp,
    /// Since this process began.
    pub steady: Duration,
}

/// Reading again until something shows or the time is up.
#[derive(Clone, Copy, Debug)]
pub struct ReadRetry {
    until: Duration,
    reads: u32,
}

impl ReadRetry {
    /// However long ago a call was sent, one lagging read must not decide anything.
    const FEWEST_READS: u32 = 4;

    pub fn new(now: Now, length: Duration) -> Self {
        Self { until: now.steady + length, reads: 0 }
    }

    /// After a read that did not show it: how long to wait for the next, unless that was the last.
    pub fn wait(&mut self, now: Now, pacing: &Pacing) -> Option<Duration> {
        self.reads += 1;
        if self.reads >= Self::FEWEST_READS && now.steady >= self.until {
            return None;
        }
        let attempt = (self.reads - 1).min(3);
        Some(pacing.wait(attempt))
    }
}
