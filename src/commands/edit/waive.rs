//! `waive`: stages a tag that accepts one finding of the audit.

use clap::Args;
use jiff::SignedDuration;

use super::{EditCommand, PeerFiles};
use crate::engine::{Intent, Waive};
use crate::model::{Failure, time};

#[derive(Debug, Args)]
pub struct WaiveArgs {
    /// The rule or the group that has it
    #[arg(value_name = "RULE_ID | GROUP")]
    target: String,
    /// As the audit shows it, such as open-to-world
    code: String,
    /// The reason, which the audit then shows
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    why: String,
    /// Let it lapse after this time, such as 90d
    #[arg(long = "for", value_name = "TIME", value_parser = time::parse_duration)]
    lifetime: Option<SignedDuration>,
}

impl EditCommand for WaiveArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::Waive(Waive { target: self.target, code: self.code, why: self.why, lifetime: self.lifetime }))
    }
}
