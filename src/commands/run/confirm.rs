//! `confirm`: keeps a run that waits under `--confirm`, or reverts it now.

use clap::Args;

use super::{history_of, sites_of_run};
use crate::commands::{CommandResult, Exit, Reply};
use crate::model::Failure;
use crate::model::text::some_of;
use crate::present::{self, fleet_run, json, plain};
use crate::rollout::{ConfirmState, Decision, Run, RunName, RunRecord, WatchResult, WatchRole};
use crate::workflow::fleet::{self, FinishedRun, Fleet, LaterRuns};
use crate::workflow::{RolloutChannel, Sites};

#[derive(Debug, Args)]
pub struct ConfirmArgs {
    /// The run's number, if several wait
    run: Option<String>,
    /// Revert it now instead
    #[arg(long)]
    revert: bool,
}

/// A run, and what the user wants done with it.
pub struct PendingDecision {
    members: Fleet<()>,
    run: RunRecord,
    wanted: Decision,
    taken_back: Option<LaterRuns>,
    /// Those that aim a later command at the same sites.
    flags: String,
}

impl ConfirmArgs {
    pub async fn find(&self, sites: &Sites) -> Result<PendingDecision, Failure> {
        let members = sites_of_run(sites, self.run.as_deref()).await?;
        let wanted = if self.revert { Decision::Reverted } else { Decision::Kept };
        let history = history_of(sites, &members);
        let run = history.waiting(self.run.as_deref(), wanted)?;
        let taken_back = history.taken_back(&run);
        Ok(PendingDecision { members, run, wanted, taken_back, flags: sites.flags_for_all() })
    }
}

impl PendingDecision {
    /// A site that cannot be reached has a watchdog of its own, which follows the decision.
    pub async fn make(&self, link: RolloutChannel) -> Result<FinishedRun, Failure> {
        Box::pin(fleet::watch(self.run.clone(), &self.members.sites, WatchRole::Messenger(self.wanted), link)).await
    }

    pub fn show(&self, ending: &FinishedRun, reply: &mut Reply) -> CommandResult {
        let run = &ending.run;
        let is_kept = self.wanted == Decision::Kept && run.decision() == Some(Decision::Kept);
        let taken_back = if is_kept { self.taken_back.as_ref() } else { None };
        match (run.id, ending.verdicts.first()) {
            _ if taken_back.is_some_and(|later| later.cover_all) => {}
            (RunName::Own(_), Some((_, verdict))) => self.show_own(verdict, reply)?,
            _ => reply.text(fleet_run::verdict(ending)),
        }
        if let Some(decision) = run.decision() {
            if let RunName::Own(id) = run.id
                && let Some(whole) = run.site_runs().find_map(|part| part.fleet)
            {
                reply.text(vec![plain(format!(
                    "Run {id} is part of run {whole}. This decision also holds in the other accounts and regions \
                     of {whole}."
                ))]);
            }
            let skipped = run.site_runs().flat_map(|part| part.skipped.clone()).collect();
            reply.json(|| json::Confirmed { run: run.id.to_string(), decision, skipped });
        }
        if let Some(later) = taken_back {
            let ids = some_of(&later.ids, 5);
            if later.cover_all {
                reply.error(&format!("run {} was undone by run {ids}, so there is nothing to keep", run.id));
                return Ok(Exit::Incomplete);
            }
            reply.text(vec![plain(format!("Run {ids} has since taken back a part of run {}.", run.id))]);
        }
        let has_reached_all = reply.fail_if_missed(&self.members.missed, "reached") == Exit::Done;
        Ok(if run.decision() == Some(self.wanted) && has_reached_all { Exit::Done } else { Exit::Incomplete })
    }

    /// Fails if nothing was changed and nothing is under way.
    fn show_own(&self, verdict: &WatchResult, reply: &mut Reply) -> Result<(), Failure> {
        let run = &verdict.run;
        let id = run.id;
        match (present::run::verdict(verdict), self.wanted, run.decision()) {
            (_, Decision::Kept, Some(Decision::Reverted)) => {
                reply.text(vec![plain(format!("Run {id} was reverted already."))]);
            }
            (_, Decision::Reverted, Some(Decision::Kept)) => reply.text(vec![plain(format!(
                "Run {id} was kept, so nothing was reverted. To take it back: sgtui undo {id}{}",
                self.flags
            ))]),
            (Ok(lines), ..) => reply.text(lines),
            (Err(_), Decision::Kept, _) if run.confirm_state == ConfirmState::Reverting => reply.error(&format!(
                "it is too late to keep run {id}, because its revert has begun. To finish the revert, repeat \
                 this command with --revert"
            )),
            (Err(message), Decision::Kept, _) => {
                return Err(verdict.failure.clone().unwrap_or_else(|| Failure::failed(message)));
            }
            (Err(message), Decision::Reverted, _) => {
                let is_lasting = run.revert_failure.as_ref().is_some_and(|failure| failure.is_lasting);
                let is_given_up = is_lasting || !verdict.has_watchdog;
                if is_given_up && !verdict.attempts.iter().any(Run::may_have_changed_anything) {
                    return Err(Failure::failed(message));
                }
                reply.error(&message);
            }
        }
        Ok(())
    }
}
