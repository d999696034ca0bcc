//! `expire`: stages the removal of temporary rules and blocks whose time is up.

use clap::Args;

use super::{EditRequest, ThenApply};
use crate::commands::{CommandResult, Exit, Reply, Task};
use crate::engine::Intent;
use crate::present::{self, fleet_run};
use crate::workflow::{Sites, fleet};

#[derive(Debug, Args)]
pub struct ExpireArgs {
    #[command(flatten)]
    then: ThenApply,
}

impl ExpireArgs {
    pub fn into_task(self) -> Task {
        let mut then = self.then;
        // Whoever set an expiry agreed to the removal then, so from cron `--yes` is consent enough.
        if then.consent.yes {
            then.apply = true;
            then.consent.accept_risk = true;
        }
        Task::Edit(Box::new(EditRequest { intent: Intent::Expire, then }))
    }
}

/// Takes over the runs whose countdown has died, and reverts those that are overdue.
pub async fn resume_countdowns(sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
    // A site that cannot be found is reported by the expiry itself.
    let mut members = sites.find().await?;
    members.missed.clear();
    let resumed = fleet::resume_countdowns(members).await;
    let mut is_complete = reply.fail_if_missed(&resumed.missed, "checked for overdue reverts") == Exit::Done;
    for (member, verdicts) in &resumed.sites {
        for verdict in verdicts {
            match present::run::verdict(verdict) {
                Ok(lines) => reply.notes(fleet_run::at_each(&member.name, lines, resumed.spread)),
                Err(message) => {
                    reply.error(&message);
                    is_complete = false;
                }
            }
        }
    }
    Ok(if is_complete { Exit::Done } else { Exit::Incomplete })
}
