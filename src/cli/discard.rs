//! `discard`.

use clap::Args;

use super::{Context, Exit, Outcome};
use crate::engine::Intent;
use crate::model::text::count;
use crate::present::{json, plain};

#[derive(Debug, Args)]
pub struct DiscardArgs {
    /// Edits by their ID, as plan shows it, or by their rule's; by default all
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
}

pub async fn run(context: &Context, args: DiscardArgs) -> Outcome {
    context.recover().await?;
    let staged = context.session.workspace().await?.staged()?;
    let staging = context.stage_quietly(&Intent::Discard(staged.named(&args.ids)?), &staged).await?.staging;
    let discarded = staging.delta.removed.len();
    let staged = staging.changeset.len();
    context.out.prose([plain(format!("Discarded {}; {staged} left.", count(discarded, "edit")))]);
    context.out.json(|| json::Discarded { discarded, staged });
    Ok(Exit::Done)
}
