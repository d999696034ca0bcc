//! Runs that were interrupted, or whose countdown was.

use std::collections::BTreeSet;

use super::Fleet;
use crate::model::{Failure, SiteName};
use crate::rollout::{ConfirmState, Control, Decision, Recovery, RunRecord, WatchResult, WatchRole};
use crate::workflow::{self, RolloutChannel, Session, SessionOptions};

/// What starting up found at the sites.
#[derive(Debug, Default)]
pub struct Recovered {
    /// Without the parts of runs over many sites.
    pub sites: Vec<(SiteName, Recovery)>,
    /// The runs over many sites that were interrupted, or wait to be kept.
    pub runs: Vec<RunRecord>,
    /// Whether some part of those waits although its watchdog is gone.
    pub lacks_watchdog: bool,
}

/// Gathers what recovering each site came to.
pub fn recover(options: &SessionOptions, fleet: Fleet<Recovery>) -> (Fleet<()>, Recovered) {
    let mut found = Recovered::default();
    let mut fleet_runs = BTreeSet::new();
    for (member, recovery) in &fleet.sites {
        fleet_runs.extend(recovery.recovered.iter().filter_map(|run| run.fleet));
        for (run, presence) in &recovery.waiting {
            if let Some(id) = run.fleet {
                fleet_runs.insert(id);
                found.lacks_watchdog |= !presence.has_watchdog;
            }
        }
        let mut own = recovery.clone();
        own.recovered.retain(|run| run.fleet.is_none());
        own.waiting.retain(|(run, _)| run.fleet.is_none());
        found.sites.push((member.name.clone(), own));
    }
    found.runs = fleet_runs.into_iter().filter_map(|id| options.folders().fleet_runs().read(id).ok()).collect();
    (fleet.filter_map(|_, _| Some(())), found)
}

/// Takes over the runs whose watchdog has died, as it does when the machine restarts. A run that is overdue is reverted
/// now, and any other gets a new watchdog. Returns the verdicts on the overdue runs.
pub async fn resume_countdowns(fleet: Fleet<()>) -> Fleet<Vec<WatchResult>> {
    fleet.then(|member, ()| async move { Box::pin(resume_countdowns_at(&member.session)).await }).await
}

async fn resume_countdowns_at(session: &Session) -> Result<Vec<WatchResult>, Failure> {
    let mut verdicts = Vec::new();
    for (run, presence) in workflow::recover(session).await?.waiting.into_iter().rev() {
        if presence.has_watchdog {
            continue;
        }
        let is_overdue = run.revert_due().is_some_and(|due| due <= session.now().wall);
        let (link, remote) = RolloutChannel::new();
        if is_overdue || run.confirm_state == ConfirmState::Reverting {
            verdicts.push(workflow::watch(session, run, WatchRole::Messenger(Decision::Reverted), link).await?);
        } else {
            // An owner replaces a watchdog that has died, even on its way out.
            let _ = remote.controls.send(Control::Leave);
            let verdict = workflow::watch(session, run, WatchRole::Owner, link).await?;
            if let Some(failure) = verdict.failure {
                return Err(failure);
            }
        }
    }
    Ok(verdicts)
}
