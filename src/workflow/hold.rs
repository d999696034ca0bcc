//! Confirm-or-revert. The journal holds the deadline and the decision, so any process can keep or revert a run.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Consent, Failure, FailureKind, Observer, Prepared, Progress, Selection, Session, Stop, Wants};
use crate::analysis::Severity;
use crate::model::Snapshot;
use crate::store::{ApplyLock, Decision, Event, Run};

/// The network may be the very thing that broke, so a revert keeps trying for a few minutes.
const REVERT_ATTEMPTS: u32 = 60;

#[derive(Clone, Debug)]
pub struct Reverted {
    /// `Kept` if someone got there first.
    pub decision: Decision,
    pub runs: Vec<Run>,
    /// What was left as it is, and why.
    pub skipped: Vec<String>,
    pub notes: Vec<String>,
}

impl Session {
    async fn wait_for_lock(&self) -> Result<ApplyLock, Failure> {
        let (scope, started) = (&self.workspace().await?.scope, Instant::now());
        while started.elapsed() < Duration::from_secs(60) {
            if let Some(lock) = scope.try_apply_lock()? {
                return Ok(lock);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Err(Failure { kind: FailureKind::Connection, message: "another sgtui is still applying".to_owned() })
    }

    /// Records `wanted` unless the run is decided already, and returns the decision that stands.
    async fn decide(&self, _: &ApplyLock, id: &str, wanted: Decision) -> Result<Decision, Failure> {
        let mut journal = self.workspace().await?.scope.runs().reopen(id)?;
        if journal.run().decision.is_none() {
            journal.record([Event::Decided { decision: wanted }])?;
        }
        Ok(journal.close().decision.unwrap_or(wanted))
    }

    pub async fn keep(&self, id: &str) -> Result<Decision, Failure> {
        self.decide(&self.wait_for_lock().await?, id, Decision::Kept).await
    }

    /// Returns when the run is due to be reverted, or with the decision if another process makes one. Holds no lock.
    pub async fn await_decision(&self, run: &Run) -> Option<Decision> {
        let runs = self.workspace().await.ok()?.scope.runs();
        loop {
            let decision = runs.read(&run.id).ok().and_then(|run| run.decision);
            if decision.is_some() || run.revert_due().is_none_or(|due| due <= Timestamp::now()) {
                return decision;
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// What reverting would send now, and what it would skip.
    pub async fn prepare_revert(&self, run: &Run) -> Result<(Prepared, Vec<String>), Failure> {
        let read = self.read(&Wants::to_check(&run.reversal(&Snapshot::default()))).await?;
        let (snapshot, selection) = (&read.snapshot, Selection::Revert(run.id.clone()));
        let whole = self.prepare_against(&run.reversal(snapshot), selection.clone(), &read).await?;
        let blocked: Vec<_> = whole.assessment.with(Severity::Error).filter(|error| error.code != "conflict").collect();
        let conflicts = whole
            .merged
            .conflicts
            .iter()
            .map(|conflict| (&conflict.edit.group, conflict.edit.change.rule(), conflict.cause));
        let obstacles =
            conflicts.chain(blocked.iter().map(|error| (&error.group, error.rule.as_ref(), error.message.as_str())));
        let skipped = obstacles
            .map(|(group, rule, cause)| {
                format!(
                    "{}: {}{cause}",
                    snapshot.group_name(group),
                    rule.map(|rule| format!("{}: ", rule.key)).unwrap_or_default()
                )
            })
            .collect();
        let possible = whole.merged.changeset.without(|edit| {
            let blocks = |error: &&crate::analysis::Finding| {
                error.group == edit.group && error.rule.as_ref().is_none_or(|rule| Some(rule) == edit.change.rule())
            };
            whole.merged.is_in_conflict(edit.id()) || blocked.iter().any(blocks)
        });
        Ok((self.prepare_against(&possible, selection, &read).await?, skipped))
    }

    /// An overdue run that was undone by other means needs no revert.
    pub(super) async fn close_if_undone(&self, lock: &ApplyLock, run: &Run) -> Result<bool, Failure> {
        if run.revert_due().is_none_or(|due| due > Timestamp::now()) {
            return Ok(false);
        }
        let (prepared, skipped) = self.prepare_revert(run).await?;
        let is_undone = prepared.payloads.is_empty() && skipped.is_empty();
        if is_undone {
            self.decide(lock, &run.id, Decision::Reverted).await?;
        }
        Ok(is_undone)
    }

    /// Needs no consent: choosing confirm-or-revert gave it. Logs in afresh between attempts.
    /// `stop` gives up after a failed attempt, and never cuts one short.
    pub async fn revert(&self, id: &str, observer: Observer<'_>, stop: &Stop) -> Result<Reverted, Failure> {
        let mut reverted =
            Reverted { decision: Decision::Reverted, runs: Vec::new(), skipped: Vec::new(), notes: Vec::new() };
        let (mut renewed, mut attempt) = (None, 0);
        loop {
            attempt += 1;
            match renewed.as_ref().unwrap_or(self).revert_once(id, &mut reverted, observer).await {
                Ok(()) => return Ok(reverted),
                Err(failure)
                    if failure.kind == FailureKind::Connection && attempt < REVERT_ATTEMPTS && stop.check().is_ok() =>
                {
                    observer(Progress::Retrying { cause: failure.message, attempts_left: REVERT_ATTEMPTS - attempt });
                    tokio::time::sleep(self.aws.pacing.wait(attempt)).await;
                    renewed = self.renewed().await.ok();
                }
                Err(failure) => {
                    return Err(Failure {
                        message: format!(
                            "run {id} is NOT reverted: {failure}. Try again with: sgtui confirm {id} --revert"
                        ),
                        ..failure
                    });
                }
            }
        }
    }

    async fn revert_once(&self, id: &str, reverted: &mut Reverted, observer: Observer<'_>) -> Result<(), Failure> {
        let workspace = self.workspace().await?;
        workspace.write_access()?;
        let lock = self.wait_for_lock().await?;
        self.recover_locked(&lock, observer).await?;
        let run = workspace.scope.runs().read(id)?;
        if let Some(decision) = run.decision {
            reverted.decision = decision;
            return Ok(());
        }
        let (mut prepared, skipped) = self.prepare_revert(&run).await?;
        reverted.skipped = skipped;
        reverted.notes.extend(workspace.drop_leftover_removals(&run));
        while !prepared.payloads.is_empty() {
            let consent =
                Consent { accepts_risk: true, reason: Some(format!("revert of run {id}")), ..Consent::default() };
            let report = self.execute(&lock, &prepared.approve(consent)?, observer, &Stop::default()).await?;
            reverted.runs.push(report.run.clone());
            if !report.run.is_complete() {
                let kind = if reverted.runs.len() < 3 { FailureKind::Connection } else { FailureKind::Failed };
                return Err(Failure {
                    kind,
                    message: report.run.stop_cause.unwrap_or_else(|| "the revert is not confirmed".to_owned()),
                });
            }
            // Anything left waited for the ID of a group that was just brought back.
            prepared = self.prepare(&report.remainder, Selection::Revert(id.to_owned())).await?;
        }
        self.decide(&lock, id, Decision::Reverted).await.map(drop)
    }
}
