//! The lines of a run's journal after its first. Serde takes their stored names from the names here.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::Receipt;
use crate::model::Failure;

/// What came of sending a call, as the journal and the JSON spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    NotSent,
    Unknown,
    Applied,
    Rejected,
    NotApplied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Kept,
    Reverted,
}

/// Why a run stopped before its last call. The journal holds it as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum StopCause {
    /// Another site of the same run failed.
    CalledOff,
    Failed(String),
}

impl StopCause {
    const CALLED_OFF: &str = "the run stopped at another site";
}

impl AsRef<str> for StopCause {
    fn as_ref(&self) -> &str {
        match self {
            Self::CalledOff => Self::CALLED_OFF,
            Self::Failed(message) => message,
        }
    }
}

impl From<String> for StopCause {
    fn from(text: String) -> Self {
        if text == Self::CALLED_OFF { Self::CalledOff } else { Self::Failed(text) }
    }
}

impl From<StopCause> for String {
    fn from(cause: StopCause) -> Self {
        cause.as_ref().to_owned()
    }
}

/// One event in the life of a run. Steps count from zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum JournalEntry {
    /// The step's body went out with `DryRun=true`.
    DryRun {
        step: usize,
        answer: String,
    },
    Sending {
        step: usize,
    },
    Answered {
        step: usize,
        outcome: Outcome,
        request_id: Option<String>,
        error: Option<String>,
        #[serde(rename = "new_group")]
        made: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        code: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        rule_ids: Vec<Option<String>>,
    },
    /// A read showed the step's effects.
    Confirmed {
        step: usize,
        rule_ids: Vec<Option<String>>,
        #[serde(rename = "new_group")]
        made: Option<String>,
    },
    NotApplied {
        step: usize,
    },
    /// The call for a mark is about to be sent. Marks count from zero too.
    Marking {
        mark: usize,
    },
    Marked {
        mark: usize,
        error: Option<String>,
    },
    /// Sending is over. It has a cause if it ended early.
    Finished {
        cause: Option<StopCause>,
    },
    Recovered,
    Reverting,
    /// The watchdog will try again. `is_lasting` means that AWS refused, rather than could not be reached.
    RevertFailed {
        cause: String,
        is_lasting: bool,
    },
    Decided {
        decision: Decision,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        skipped: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        notes: Vec<String>,
    },
}

impl JournalEntry {
    pub fn kept() -> Self {
        Self::Decided { decision: Decision::Kept, skipped: Vec::new(), notes: Vec::new() }
    }

    pub fn confirmed(step: usize, receipt: Receipt) -> Self {
        Self::Confirmed { step, rule_ids: rule_ids_in(&receipt), made: receipt.made.map(|id| id.to_string()) }
    }

    pub fn accepted(step: usize, receipt: Receipt) -> Self {
        Self::Answered {
            step,
            outcome: Outcome::Applied,
            rule_ids: rule_ids_in(&receipt),
            request_id: receipt.request_id,
            error: None,
            made: receipt.made.map(|id| id.to_string()),
            code: None,
        }
    }

    /// Whether it records something that has already happened, and so is true even if it cannot be written. The other
    /// entries announce something, which must not happen unless they are on disk.
    pub fn is_past_fact(&self) -> bool {
        !matches!(self, Self::Sending { .. } | Self::Marking { .. } | Self::Reverting | Self::Decided { .. })
    }
}

fn rule_ids_in(receipt: &Receipt) -> Vec<Option<String>> {
    receipt.rule_ids.iter().map(|id| id.as_ref().map(ToString::to_string)).collect()
}

/// An entry with its time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalLine {
    pub at: Timestamp,
    #[serde(flatten)]
    pub entry: JournalEntry,
}

/// The lines that a journal has gained.
#[derive(Debug)]
pub struct JournalTail {
    pub lines: Vec<JournalLine>,
    pub length: u64,
    /// If the new lines could not be written, `lines` still has those that are past facts.
    pub result: Result<(), Failure>,
}
