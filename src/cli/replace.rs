//! `replace`.

use clap::Args;

use super::args::{ThenApply, query_text};
use crate::analysis::query::Query;
use crate::engine::{Among, InLists, Intent};
use crate::model::{Failure, PeerSpec};

#[derive(Debug, Args)]
pub struct ReplaceArgs {
    /// The peer to look for, exactly
    old_peer: String,
    /// The peer to put in its place
    new_peer: String,
    /// Only in rules that match
    query: Vec<String>,
    /// Add the new peer and keep the old one, to overlap during a move
    #[arg(long)]
    keep_old: bool,
    /// Replace it in your own prefix lists too
    #[arg(long)]
    lists: bool,
    #[command(flatten)]
    then: ThenApply,
}

pub fn intent(args: ReplaceArgs) -> Result<(Intent, ThenApply), Failure> {
    let old = PeerSpec::parse(&args.old_peer)?;
    let new = PeerSpec::parse(&args.new_peer)?;
    let among = Among::Matches(Query::parse(&query_text(&args.query))?);
    let in_lists = if args.lists { InLists::All } else { InLists::These(Vec::new()) };
    Ok((Intent::Replace { old, new, among, keep_old: args.keep_old, in_lists }, args.then))
}
