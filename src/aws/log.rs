//! A line for every request. It never sees a header or a credential, so it cannot hold a secret.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::clock::Clock;
use crate::model::text::printable;
use crate::model::time::rfc3339;

const KEPT_LINES: usize = 2000;

/// The most recent requests, shared by all its clones.
#[derive(Clone, Debug, Default)]
pub struct RequestLog(Arc<Mutex<LogOutput>>);

#[derive(Debug, Default)]
struct LogOutput {
    recent: VecDeque<String>,
    file: Option<File>,
}

impl RequestLog {
    pub fn also_to(file: File) -> Self {
        Self(Arc::new(Mutex::new(LogOutput { recent: VecDeque::new(), file: Some(file) })))
    }

    pub(super) fn record(
        &self,
        action: &str,
        outcome: &str,
        took: Duration,
        request_id: Option<&str>,
        body: Option<&str>,
    ) {
        let now = rfc3339(Clock::of_system().wall());
        let millis = took.as_millis();
        let request_id = request_id.unwrap_or("-");
        let body = body.unwrap_or_default();
        let line = format!("{now} {action} {outcome} {millis}ms {request_id} {body}");
        let line = printable(line.trim_end()).into_owned();

        let mut output = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = &mut output.file {
            // A full disk must not stop an apply: the journal is the record that counts.
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
        if output.recent.len() == KEPT_LINES {
            output.recent.pop_front();
        }
        output.recent.push_back(line);
    }

    pub fn recent(&self) -> Vec<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).recent.iter().cloned().collect()
    }
}
