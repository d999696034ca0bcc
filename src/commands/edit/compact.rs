//! `compact`: stages merging a group's rules into fewer.

use clap::Args;

use super::{EditCommand, PeerFiles};
use crate::engine::{CompactOptions, Intent};
use crate::model::Failure;

#[derive(Debug, Args)]
pub struct CompactArgs {
    /// ID, name or VPC/NAME
    #[arg(value_name = "GROUP")]
    target: String,
    /// Widen ranges, by as few addresses as can be, until each direction has at most N rules
    #[arg(long, value_name = "N")]
    fit: Option<usize>,
    /// Merge rules whose descriptions differ too, and join those
    #[arg(long)]
    merge_descriptions: bool,
}

impl EditCommand for CompactArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        let how = CompactOptions { fit: self.fit, merges_descriptions: self.merge_descriptions };
        Ok(Intent::Compact { group: self.target, how })
    }
}
