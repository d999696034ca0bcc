//! `replace`.

use clap::Args;
use jiff::Timestamp;

use super::args::{ThenApply, query_text};
use super::{Context, Outcome};
use crate::analysis::query::{Matcher, Naming, Query};
use crate::engine::Stager;
use crate::model::PeerSpec;
use crate::workflow::Wants;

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
    #[command(flatten)]
    then: ThenApply,
}

pub async fn run(context: &Context, args: ReplaceArgs) -> Outcome {
    let (old, new) = (PeerSpec::parse(&args.old_peer)?, PeerSpec::parse(&args.new_peer)?);
    let query = Query::parse(&query_text(&args.query))?;
    let my_ip = context.session.my_ip_for([&old, &new]).await?;
    let wants = Wants { remote_uses: query.needs_usage(), ..Wants::to_edit_any() }.with_peers([&new]);
    let policy = context.session.policy(None, &Default::default());
    let stage = |stager: &mut Stager| {
        let snapshot = stager.snapshot().clone();
        let matcher = Matcher::new(&query, &snapshot, &policy, Timestamp::now(), Naming::Exact);
        let matches = |(group, row): &(_, _)| {
            snapshot
                .group(group)
                .zip(stager.row(group, row))
                .is_some_and(|(group, row)| matcher.within(group)(&row.candidate()))
        };
        let rows: Vec<_> = stager.rows_with_peer(&old, my_ip)?.into_iter().filter(matches).collect();
        rows.iter().try_for_each(|(group, row)| stager.replace_peer(group, row, &new, args.keep_old, my_ip))
    };
    context.stage(&wants, &args.then, stage).await
}
