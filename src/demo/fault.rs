//! Faults that tests inject into the stand-in.

use serde::Deserialize;

use super::form::{Refusal, RequestForm};

/// What goes wrong with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Throttle,
    Deny,
    ExpireCredentials,
    /// HTTP 500, without taking effect.
    FailBefore,
    /// HTTP 500, after taking effect.
    FailAfter,
    LoseRequest,
    LoseReply,
    HangBefore,
    HangAfter,
    /// The reply stops after some element, as a proxy may leave it.
    CutOff,
    /// The reply comes a byte a second, for ever.
    Drip,
    /// Reports success and changes nothing.
    DoNothing,
    /// Takes effect, but this many reads of what it changes do not show it.
    StaleReads(usize),
}

/// Which requests go wrong, how, and how often.
#[derive(Clone, Debug, Deserialize)]
pub struct InjectedFault {
    /// The start of the action's name; or `write`, `write-or-mark`, `dry-run` or `any`. A call that only sets or removes
    /// sgtui's marks is no `write`, so that a test can count a plan's calls whether or not it has a timer.
    pub on: String,
    pub kind: FaultKind,
    /// How many matching requests pass first.
    #[serde(default)]
    pub skip: usize,
    /// Only in the account or the region of this name.
    #[serde(default)]
    pub at: Option<String>,
    pub times: usize,
}

impl InjectedFault {
    fn matches(&self, form: &RequestForm) -> bool {
        match self.on.as_str() {
            "any" => true,
            "dry-run" => form.is_dry_run(),
            "write" => !form.is_read() && !form.is_dry_run() && !form.is_mark(),
            "write-or-mark" => !form.is_read() && !form.is_dry_run(),
            action => form.action().starts_with(action) && (!form.is_dry_run() || self.kind == FaultKind::Deny),
        }
    }
}

/// Counts the request against every fault, and returns the first that is due. `places` are the names of the request's
/// account and region.
pub fn due(faults: &mut [InjectedFault], form: &RequestForm, places: [&str; 2]) -> Option<FaultKind> {
    let mut first_due = None;
    for fault in faults {
        let applies_here = fault.at.as_deref().is_none_or(|at| places.contains(&at));
        if !applies_here || !fault.matches(form) {
            continue;
        }
        if fault.skip > 0 {
            fault.skip -= 1;
        } else if fault.times > 0 && first_due.is_none() {
            fault.times -= 1;
            first_due = Some(fault.kind);
        }
    }
    first_due
}

impl FaultKind {
    pub(super) fn refusal(self) -> Option<Refusal> {
        match self {
            Self::Throttle => Some(Refusal::new("RequestLimitExceeded", "Request limit exceeded.")),
            Self::Deny => Some(Refusal::unauthorized()),
            Self::ExpireCredentials => Some(Refusal::new("RequestExpired", "Request has expired.")),
            Self::FailBefore => Some(Refusal::internal()),
            _ => None,
        }
    }
}
