//! `tighten`: stages cutting a group down to the traffic in the flow logs.

use clap::Args;

use super::{EditCommand, PeerFiles};
use crate::engine::Intent;
use crate::model::Failure;

/// A week, so that weekly jobs are seen.
pub const DEFAULT_MIN_DAYS: u16 = 7;

#[derive(Debug, Args)]
pub struct TightenArgs {
    /// ID, name or VPC/NAME
    #[arg(value_name = "GROUP")]
    target: String,
    /// Refuse unless every interface of it was observed for this long
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MIN_DAYS)]
    min_days: u16,
}

impl EditCommand for TightenArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::Tighten { group: self.target, least_days: self.min_days })
    }
}
