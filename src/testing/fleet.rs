//! A rig whose account manages others, and the commands on all of them.

use std::sync::Arc;

use jiff::SignedDuration;

use super::{Rig, noon};
use crate::demo::{FakeAccount, FaultKind, InjectedFault};
use crate::engine::Intent;
use crate::model::Failure;
use crate::rollout::{Consent, Control};
use crate::store::config::TargetSelector;
use crate::workflow::fleet::{self, Fleet, FleetPlan, RunHistory, RunOutcome};
use crate::workflow::{self, RolloutChannel};

/// In the order of sending.
pub const ACCOUNTS: [&str; 3] = ["one", "three", "two"];

pub fn organisation() -> TargetSelector {
    TargetSelector { org: Some("oncall".to_owned()), ..TargetSelector::default() }
}

impl Rig {
    pub async fn of_fleet(seeds: [String; 3]) -> Self {
        let account = |index: usize| {
            let id = format!("{:012}", index + 1);
            FakeAccount::named(&id, ACCOUNTS[index], &[&seeds[index]], noon()).unwrap()
        };
        Self::new(account(0).managing(vec![account(1), account(2)])).await
    }

    pub fn inject_at(&self, account: &str, on: &str, kind: FaultKind, skip: usize, times: usize) {
        self.stand_in.inject(InjectedFault { on: on.to_owned(), kind, skip, at: Some(account.to_owned()), times });
    }

    /// As a command finds them, with their interrupted runs settled.
    pub async fn sites(&self) -> Fleet<()> {
        self.pass(0).await;
        let options = &self.session.options;
        let span = organisation();
        let found = fleet::visit(
            options,
            &span,
            Arc::default(),
            |member| async move { workflow::recover(&member.session).await },
            |_| (),
        );
        fleet::recover(options, Box::pin(found).await.unwrap()).0
    }

    /// Plans the intent alone. Without an intent, plans what is staged.
    pub async fn plan_across(&self, intent: Option<&Intent>, seconds: Option<i64>) -> Result<FleetPlan, Failure> {
        let sites = self.sites().await;
        let window = seconds.map(SignedDuration::from_secs);
        match intent {
            Some(intent) => Box::pin(fleet::prepare_alone(fleet::with_intent(sites, intent).await?, window)).await,
            None => {
                let chosen = workflow::choose_edits(&sites, &[])?;
                let window = window.or(chosen.terms.window);
                Box::pin(fleet::prepare_staged(sites, |site, edit| chosen.includes(site, edit), window, None)).await
            }
        }
    }

    /// Plans a bare `undo`.
    pub async fn plan_undo_across(&self, seconds: Option<i64>) -> Result<FleetPlan, Failure> {
        let sites = self.sites().await;
        let undoing = RunHistory::new(&self.session.options, &sites).undoing(None)?;
        Box::pin(fleet::prepare_alone(undoing.intents, seconds.map(SignedDuration::from_secs))).await
    }

    /// Accepts any danger, and leaves a run that waits to its watchdogs.
    pub async fn send_across(&self, plan: FleetPlan) -> Result<RunOutcome, Failure> {
        send(plan).await
    }

    /// Plans an intent for the rig's own site, as a command with `--apply` does.
    pub async fn plan_here(&self, intent: &Intent, seconds: Option<i64>) -> Result<FleetPlan, Failure> {
        self.pass(0).await;
        workflow::recover(&self.session).await?;
        let intents = self.own_site().await.filter_map(|_, ()| Some(intent.clone()));
        Box::pin(fleet::prepare_alone(intents, seconds.map(SignedDuration::from_secs))).await
    }

    /// As a command with `--apply --yes` does, and with `--confirm` if there are `seconds`.
    pub async fn apply_here(&self, intent: &Intent, seconds: Option<i64>) -> RunOutcome {
        send(self.plan_here(intent, seconds).await.unwrap()).await.unwrap()
    }
}

async fn send(plan: FleetPlan) -> Result<RunOutcome, Failure> {
    let (link, remote) = RolloutChannel::new();
    remote.controls.send(Control::Leave).unwrap();
    let consent = Consent { accepts_risk: true, is_unattended: true, ..Consent::default() };
    Box::pin(fleet::apply(plan, consent, link)).await
}
