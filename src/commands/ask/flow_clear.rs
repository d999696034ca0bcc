//! `flows clear`: forgets what this machine has learned from one site's flow logs.

use clap::Args;

use super::Question;
use crate::commands::{CommandResult, Exit, Reply};
use crate::present::{flows, json, plain};
use crate::workflow::Sites;

#[derive(Debug, Args)]
pub struct ClearFlowsArgs {}

impl Question for ClearFlowsArgs {
    const DOING: &'static str = "Forgetting";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        // Loading the logs again may cost money, so a wide flag does not forget those of many sites.
        let member = sites.only_one(None).await?.member().await?;
        let cleared = member.workspace.scope.flows().clear()?;
        let text = if cleared { flows::CLEARED } else { flows::NOTHING_TO_CLEAR };
        reply.text(vec![plain(text)]);
        reply.json(|| json::FlowsCleared { cleared });
        Ok(Exit::Done)
    }
}
