//! `replace`: stages swapping one peer for another in every rule.

use clap::Args;

use super::{EditCommand, PeerFiles};
use crate::analysis::query::Query;
use crate::commands::query_text;
use crate::engine::{InLists, Intent, ReplaceScope};
use crate::model::{Failure, PeerSpec};

#[derive(Debug, Args)]
pub struct ReplaceArgs {
    /// The peer to look for, exactly
    pub old_peer: String,
    /// The peer to put in its place
    pub new_peer: String,
    /// Only in rules that match
    query: Vec<String>,
    /// Add the new peer and keep the old one, to overlap during a move
    #[arg(long)]
    keep_old: bool,
    /// Replace it in your own prefix lists too
    #[arg(long)]
    lists: bool,
}

impl EditCommand for ReplaceArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::Replace {
            old: PeerSpec::parse(&self.old_peer)?,
            new: PeerSpec::parse(&self.new_peer)?,
            among: ReplaceScope::Matches(Query::parse(&query_text(&self.query))?),
            keep_old: self.keep_old,
            in_lists: if self.lists { InLists::All } else { InLists::These(Vec::new()) },
        })
    }
}
