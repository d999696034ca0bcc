//! Gathers the status of a site: what AWS shows, and the little that only this machine knows.

use jiff::Timestamp;

use super::fleet::Member;
use super::load;
use crate::analysis::status::{self, Measure, StatusItem};
use crate::engine::ReadSet;
use crate::model::marks::Note;
use crate::model::{Dataset, Failure, ResourceId, Snapshot};
use crate::rollout::Run;
use crate::store::ExpirerState;

pub struct SiteStatus {
    pub snapshot: Snapshot,
    /// The most pressing first.
    pub items: Vec<StatusItem>,
    /// This machine's runs that wait to be kept.
    own_runs: Vec<Run>,
    pub staged_edits: usize,
    /// This machine should remove something here, and its last attempt failed.
    pub is_expirer_failing: bool,
}

impl SiteStatus {
    pub async fn of(member: &Member) -> Result<Self, Failure> {
        let datasets = [Dataset::Vpcs, Dataset::PrefixLists, Dataset::Interfaces, Dataset::Acls, Dataset::ExpiryJob];
        let snapshot = load::read(&member.session, &ReadSet::rules().with(datasets)).await?.snapshot;
        let workspace = &member.workspace;
        let now = member.session.now().wall;

        let own_runs: Vec<Run> = workspace.ledger(now).waiting().cloned().collect();
        let mut items = status::all(&snapshot, now);
        for run in &own_runs {
            if !items.iter().any(|item| is_item_of(run, item)) {
                items.push(unmarked_run(run, workspace.person(), now));
            }
        }
        items.sort_by_key(StatusItem::rank);
        Ok(Self {
            snapshot,
            items,
            own_runs,
            // A damaged draft is reported where the draft is needed.
            staged_edits: workspace.staged().unwrap_or_default().len(),
            is_expirer_failing: workspace.scope.expirers().state() == ExpirerState::Failing,
        })
    }

    /// The run that the item stands for, if this machine made it.
    pub fn own_run(&self, item: &StatusItem) -> Option<&Run> {
        self.own_runs.iter().find(|run| is_item_of(run, item))
    }
}

/// A run without marks goes by its digest.
fn key_of(run: &Run) -> &String {
    run.waiting_key().unwrap_or(&run.digest)
}

fn is_item_of(run: &Run, item: &StatusItem) -> bool {
    matches!(&item.measure, Measure::WaitingRun { key, .. } if key == key_of(run))
}

fn unmarked_run(run: &Run, person: String, now: Timestamp) -> StatusItem {
    let mut resources: Vec<ResourceId> = run.steps.iter().map(|step| step.resource.clone()).collect();
    resources.sort();
    resources.dedup();
    let until = run.revert_due();
    StatusItem {
        measure: Measure::WaitingRun { key: key_of(run).clone(), added: Vec::new(), resources },
        note: Some(Note { by: person, since: run.started, why: run.reason.clone() }),
        until,
        is_overdue: until.is_some_and(|until| until <= now),
    }
}
