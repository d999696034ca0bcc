//! `discard`.

use clap::Args;

use super::{Context, Exit, Outcome};
use crate::engine::{Changeset, Delta, Edit};
use crate::model::text::count;
use crate::present::plain;
use crate::workflow::Failure;

#[derive(Debug, Args)]
pub struct DiscardArgs {
    /// Edits by their ID, as plan shows it, or by their rule's; by default all
    #[arg(value_name = "ID")]
    ids: Vec<String>,
}

/// A test for the edits that `ids` name. No IDs name them all.
pub fn named<'a>(staged: &Changeset, ids: &'a [String]) -> Result<impl Fn(&Edit) -> bool + use<'a>, Failure> {
    match ids.iter().find(|id| !staged.edits().any(|edit| edit.is_called(id))) {
        Some(id) => Err(Failure::refused(format!("no staged edit is called {id}; sgtui plan shows their IDs"))),
        None => Ok(move |edit: &Edit| ids.is_empty() || ids.iter().any(|id| edit.is_called(id))),
    }
}

pub async fn run(context: &Context, args: DiscardArgs) -> Outcome {
    context.recover().await?;
    let file = context.session.workspace().await?.scope.draft();
    let staged = file.load()?.changeset;
    let delta = Delta::between(&staged, &staged.without(named(&staged, &args.ids)?));
    let left = file.save(&delta)?.changeset.len();
    context.out.prose([plain(format!("Discarded {}; {left} left.", count(delta.removed.len(), "edit")))]);
    context.out.json(|| serde_json::json!({"discarded": delta.removed.len(), "staged": left}));
    Ok(Exit::Done)
}
