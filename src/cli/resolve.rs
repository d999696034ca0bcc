//! `resolve`.

use clap::Args;

use super::{Context, Exit, Outcome, discard};
use crate::engine::{Delta, Side};
use crate::model::text::count;
use crate::present::{plain, review};
use crate::workflow::Selection;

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
    let file = context.session.workspace().await?.scope.draft();
    let staged = file.load()?.changeset;
    let is_named = discard::named(&staged, &args.ids)?;
    let prepared = context.session.prepare(&staged, Selection::Staged).await?;
    let (side, word) = if args.mine { (Side::Mine, "mine") } else { (Side::Theirs, "theirs") };
    let conflicts: Vec<_> = prepared.merged.conflicts.iter().filter(|conflict| is_named(&conflict.edit)).collect();
    let mut resolved = prepared.merged.changeset.clone();
    for conflict in &conflicts {
        resolved = conflict.resolve(side, &resolved).map_err(|problem| problem.at(conflict.edit.id()))?;
    }
    file.save(&Delta::between(&prepared.merged.changeset, &resolved))?;
    let left = prepared.merged.conflicts.len() - conflicts.len();
    let summary = plain(format!("Settled {} as {word}; {left} left.", count(conflicts.len(), "conflict")));
    context
        .out
        .prose(conflicts.iter().flat_map(|conflict| review::conflict(conflict, &prepared.snapshot)).chain([summary]));
    context.out.json(|| serde_json::json!({"resolved": conflicts.len(), "conflicts": left}));
    Ok(Exit::Done)
}
