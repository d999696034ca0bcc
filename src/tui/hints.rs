//! The console's words for what to do about a failure. A shell has its own, which name flags.

use crate::model::{Failure, Hint};

/// What went wrong, and what to do about it.
pub fn message(failure: &Failure) -> String {
    match failure.hint {
        Some(Hint::ChooseOneSite) => {
            format!("{}. Pick a row of the fleet and press enter to open one first", failure.message)
        }
        Some(Hint::OverridePolicy) => {
            format!("{} In an emergency, use the review's override key.", failure.message)
        }
        None => failure.message.clone(),
    }
}
