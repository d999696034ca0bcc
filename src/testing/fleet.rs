//! A rig whose account manages others, and the commands on all of them.

use std::sync::Arc;

use jiff::SignedDuration;

use super::{Rig, noon};
use crate::demo::{Account, Fault, FaultKind};
use crate::engine::Intent;
use crate::model::Failure;
use crate::rollout::{Consent, Wish};
use crate::store::config::Span;
use crate::workflow::fleet::{self, Fleet, FleetApplied, FleetPlan, Undoing};
use crate::workflow::{self, Link};

/// In the order of sending.
pub const ACCOUNTS: [&str; 3] = ["one", "three", "two"];

pub fn organisation() -> Span {
    Span { org: Some("oncall".to_owned()), ..Span::default() }
}

impl Rig {
    pub async fn of_fleet(seeds: [String; 3]) -> Self {
        let [first, others @ ..] = [0, 1, 2]
            .map(|at| Account::named(&format!("{:012}", at + 1), ACCOUNTS[at], &[&seeds[at]], noon()).unwrap());
        Self::new(first.managing(others.into())).await
    }

    pub fn inject_at(&self, account: &str, on: &str, kind: FaultKind, skip: usize, times: usize) {
        self.stand_in.inject(Fault { on: on.to_owned(), kind, skip, at: Some(account.to_owned()), times });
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

    /// Of the intent alone, or without one of what is staged.
    pub async fn plan_across(&self, intent: Option<&Intent>, seconds: Option<i64>) -> Result<FleetPlan, Failure> {
        let sites = self.sites().await;
        let window = seconds.map(SignedDuration::from_secs);
        match intent {
            Some(intent) => Box::pin(fleet::prepare_alone(fleet::with_intent(sites, intent).await?, window)).await,
            None => Box::pin(fleet::prepare_staged(sites, |_, _| true, window)).await,
        }
    }

    /// Of taking back the last run.
    pub async fn plan_undo_across(&self, seconds: Option<i64>) -> Result<FleetPlan, Failure> {
        let sites = self.sites().await;
        let (undoing, intents) = Undoing::of(&self.session.options, sites, None)?;
        let plan = Box::pin(fleet::prepare_alone(intents, seconds.map(SignedDuration::from_secs))).await?;
        undoing.drop_the_rest().map(|_| plan)
    }

    /// Accepts any danger, and leaves a run that waits to its keepers.
    pub async fn send_across(&self, plan: FleetPlan) -> Result<FleetApplied, Failure> {
        let (link, remote) = Link::new();
        remote.wishes.send(Wish::Leave).unwrap();
        Box::pin(fleet::apply(plan, Consent { accepts_risk: true, is_unattended: true, ..Consent::default() }, link))
            .await
    }
}
