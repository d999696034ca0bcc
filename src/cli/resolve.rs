//! `resolve`.

use clap::Args;

use super::{Context, Exit, Outcome};
use crate::engine::{Intent, Side, merge};
use crate::model::text::count;
use crate::present::{json, plain, verdict};
use crate::workflow::Staged;

#[derive(Debug, Args)]
#[command(group = clap::ArgGroup::new("side").required(true))]
pub struct ResolveArgs {
    /// Keep the staged edit, over what someone else did
    #[arg(long, group = "side")]
    mine: bool,
    /// Drop the staged edit
    #[arg(long, group = "side")]
    theirs: bool,
    /// Edits by their ID or their rule's; by default all in conflict
    #[arg(value_name = "ID")]
    ids: Vec<String>,
}

pub async fn run(context: &Context, args: ResolveArgs) -> Outcome {
    context.recover().await?;
    let staged = context.session.workspace().await?.staged()?;
    let ids = staged.named(&args.ids)?;
    let (side, word) = if args.mine { (Side::Mine, "mine") } else { (Side::Theirs, "theirs") };
    let Staged { staging, read, .. } = context.stage_quietly(&Intent::Resolve(ids.clone(), side), &staged).await?;
    let mut settled = merge(&staged, &read.snapshot).conflicts;
    settled.retain(|conflict| ids.contains(&conflict.edit.id()));
    let snapshot = staged.with_new_resources(&read.snapshot);
    let left = merge(&staging.changeset, &read.snapshot).conflicts.len();
    let summary = plain(format!("Settled {} as {word}; {left} left.", count(settled.len(), "conflict")));
    context.out.prose(settled.iter().flat_map(|conflict| verdict::conflict(conflict, &snapshot)).chain([summary]));
    context.out.json(|| json::Resolved { resolved: settled.len(), conflicts: left });
    Ok(Exit::Done)
}
