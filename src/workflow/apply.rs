//! Sends an approved plan: re-read, journal, check rights, send in order, stop at the first failure, read back.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;

use super::{Approved, Failure, FailureKind, Payload, Prepared, Selection, Session, Workspace};
use crate::analysis::quota;
use crate::aws::{AwsError, ErrorKind, Pacing, Receipt, WriteAccess};
use crate::engine::{Changeset, Delta, Request, merge};
use crate::model::Snapshot;
use crate::store::journal::Journal;
use crate::store::{ApplyLock, Event, Outcome, Run, Step};

/// For an unattended apply, a read this young with no other apply since is the re-read.
const FRESH: Duration = Duration::from_secs(1);

/// Steps count from zero.
#[derive(Clone, Debug)]
pub enum Progress {
    Rereading,
    CheckingRights,
    Sending { step: usize, of: usize, action: &'static str },
    Throttled { wait: Duration },
    Reading { again: bool },
    Retrying { cause: String, attempts_left: u32 },
}

pub type Observer<'a> = &'a (dyn Fn(Progress) + Sync);

/// Asks an apply to stop before its next call.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        if self.0.load(Ordering::Relaxed) { Err(Failure::failed("stopped on request")) } else { Ok(()) }
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    pub run: Run,
    /// The groups concerned afterwards, if they could be read.
    pub snapshot: Option<Snapshot>,
    /// The edits that did not land, or that waited for a new group.
    pub remainder: Changeset,
}

#[derive(Clone, Debug)]
pub enum Applied {
    Ran(Box<Report>),
    /// The groups changed since the review. Nothing was sent.
    NeedsReview(Box<Prepared>),
}

impl Workspace {
    pub fn write_access(&self) -> Result<WriteAccess, Failure> {
        WriteAccess::unless(self.read_only)
            .ok_or_else(|| Failure::refused("this session is read-only, so nothing can be sent"))
    }
}

impl Session {
    pub async fn apply(&self, approved: Approved, observer: Observer<'_>, stop: &Stop) -> Result<Applied, Failure> {
        let workspace = self.workspace().await?;
        workspace.write_access()?;
        let lock = workspace.scope.try_apply_lock()?;
        let lock = lock.ok_or_else(|| {
            Failure::refused("another sgtui is applying to this account and region; try again when it is done")
        })?;
        let recovered = self.recover_locked(&lock, observer).await?.recovered;
        let reviewed = &approved.prepared;
        let is_fresh = recovered.is_empty()
            && reviewed.read_at.duration_until(Timestamp::now()).unsigned_abs() < FRESH
            && lock.last_released.is_none_or(|released| released < reviewed.read_at)
            && approved.consent.is_unattended;
        if !is_fresh {
            observer(Progress::Rereading);
            let current = self.prepare(&reviewed.merged.changeset, reviewed.selection.clone()).await?;
            if !current.is_as_reviewed(reviewed) {
                return Ok(Applied::NeedsReview(Box::new(current)));
            }
        }
        Ok(Applied::Ran(Box::new(self.execute(&lock, &approved, observer, stop).await?)))
    }

    /// Fails only if nothing was sent. After that, whatever goes wrong is in the report.
    pub(super) async fn execute(
        &self,
        _: &ApplyLock,
        approved: &Approved,
        observer: Observer<'_>,
        stop: &Stop,
    ) -> Result<Report, Failure> {
        let (workspace, prepared) = (self.workspace().await?, &approved.prepared);
        let edits = &prepared.merged.changeset;
        let seen = if prepared.selection == Selection::Staged {
            workspace.scope.draft().load()?.changeset
        } else {
            Changeset::default()
        };
        let access = workspace.write_access()?;
        let journal = workspace.scope.runs().begin(self.new_run(workspace, approved));
        let journal =
            journal.map_err(|error| Failure::failed(format!("{error}. Without a journal, nothing was sent")))?;
        let mut sender = Sender { session: self, workspace, access, journal, prepared, observer, stop };
        let mut cause = sender.send_all().await.err();

        let mut journal = sender.journal;
        let mut snapshot = None;
        if journal.run().may_have_changed_anything() {
            match self.settle(&mut journal, edits, observer).await {
                Ok(read) => snapshot = Some(read),
                Err(failure) => cause = cause.or(Some(failure)),
            }
        }
        let remainder = snapshot.as_ref().map_or_else(|| edits.clone(), |snapshot| merge(edits, snapshot).changeset);
        let saved = match (&prepared.selection, &snapshot) {
            (Selection::Staged, Some(snapshot)) => workspace.merge_into_draft(&seen, snapshot).map(drop),
            (Selection::Alone, _) => workspace.restage(&remainder),
            _ => Ok(()),
        };
        let is_saved = saved.is_ok();
        // What a credential helper printed stays out of the journal.
        let journalled_cause = cause.as_ref().map(|failure| match failure.kind {
            FailureKind::Connection => "the connection or the credentials failed".to_owned(),
            _ => failure.message.clone(),
        });
        let unsaved = saved.err().map(|failure| format!("the draft could not be updated: {failure}"));
        let cause = cause
            .map(|failure| failure.message)
            .into_iter()
            .chain(unsaved)
            .reduce(|first, second| format!("{first}; {second}"));
        // An unfinished journal makes the next start save the draft instead.
        let recorded =
            if is_saved { journal.record([Event::Finished { cause: journalled_cause }]).err() } else { None };
        let run = Run { stop_cause: cause.or(recorded.map(|error| error.0)), ..journal.close() };
        Ok(Report { run, snapshot, remainder })
    }

    fn new_run(&self, workspace: &Workspace, Approved { prepared, consent }: &Approved) -> Run {
        let step = |Payload { call, body }: &Payload| Step {
            action: call.action().to_owned(),
            body: body.clone(),
            group: call.group.clone(),
            group_name: prepared.snapshot.group_name(&call.group).to_owned(),
            effects: call.effects(),
            ..Step::default()
        };
        let user = ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        let caller = workspace.identity.arn.as_deref().unwrap_or("an unverified caller");
        Run {
            started: Timestamp::now(),
            actor: user.map_or(caller.to_owned(), |user| format!("{user} as {caller}")),
            account: workspace.identity.account.to_string(),
            region: self.region().to_owned(),
            reason: consent.reason.clone(),
            digest: prepared.digest.clone(),
            confirm_within: consent.confirm_within,
            reverts: if let Selection::Revert(run) = &prepared.selection { Some(run.clone()) } else { None },
            unstaged: if prepared.selection == Selection::Alone {
                prepared.merged.changeset.clone()
            } else {
                Changeset::default()
            },
            steps: prepared.payloads.iter().map(step).collect(),
            ..Run::default()
        }
    }
}

impl Workspace {
    pub(super) fn restage(&self, edits: &Changeset) -> Result<(), Failure> {
        if !edits.is_empty() {
            self.scope.draft().save(&Delta::between(&Changeset::default(), edits))?;
        }
        Ok(())
    }
}

struct Sender<'a> {
    session: &'a Session,
    workspace: &'a Workspace,
    access: WriteAccess,
    journal: Journal,
    prepared: &'a Prepared,
    observer: Observer<'a>,
    stop: &'a Stop,
}

impl Sender<'_> {
    async fn send_all(&mut self) -> Result<(), Failure> {
        let payloads = &self.prepared.payloads;
        // Half a revert is better than none, so it goes ahead whatever it may be denied.
        if payloads.len() > 1 && !matches!(self.prepared.selection, Selection::Revert(_)) {
            self.check_rights().await?;
        }
        for (step, payload) in payloads.iter().enumerate() {
            self.stop.check()?;
            // Access is taken away only once reading shows what replaces it. Modifications never depend on each other.
            let relies_on =
                |earlier: &Payload| earlier.call.can_grant_access() && earlier.call.action() != payload.call.action();
            let awaits_earlier = |(earlier, sent): (&Payload, &Step)| sent.is_unsettled() && relies_on(earlier);
            if payload.call.can_cut_access() && payloads.iter().zip(&self.journal.run().steps).any(awaits_earlier) {
                self.confirm("an earlier call is not confirmed, so nothing that takes access away was sent").await?;
            }
            if self.journal.run().steps[step].outcome == Outcome::NotSent {
                self.send(step, payload).await?;
            }
        }
        Ok(())
    }

    async fn confirm(&mut self, otherwise: &str) -> Result<(), Failure> {
        self.session.settle(&mut self.journal, &Changeset::default(), self.observer).await?;
        if self.journal.run().steps.iter().any(Step::is_unsettled) { Err(Failure::failed(otherwise)) } else { Ok(()) }
    }

    /// A dry run proves rights only, so nothing but a denial stops the plan.
    async fn check_rights(&mut self) -> Result<(), Failure> {
        (self.observer)(Progress::CheckingRights);
        let mut checked = HashSet::new();
        for (step, Payload { call, body }) in self.prepared.payloads.iter().enumerate() {
            if !call.can_dry_run() || !checked.insert((call.action(), &call.group, body.contains("TagSpecification"))) {
                continue;
            }
            self.stop.check()?;
            match self.session.aws.send(call, self.access.permit_dry_run(body)).await {
                Ok(receipt) => {
                    // This server ignores DryRun and has made the change. Asking again would make more.
                    self.journal
                        .record([Event::DryRun { step, answer: "ignored".to_owned() }, answered(step, &Ok(receipt))])?;
                    break;
                }
                Err(error) => {
                    self.journal.record([Event::DryRun { step, answer: error.brief() }])?;
                    if error.kind == ErrorKind::Denied {
                        return Err(Failure::failed(format!("the permission check failed: {error}")));
                    }
                }
            }
        }
        Ok(())
    }

    /// Only throttling is retried: it is the one answer that proves the call did nothing and may yet work.
    async fn send(&mut self, step: usize, Payload { call, body }: &Payload) -> Result<(), Failure> {
        let aws = &self.session.aws;
        for attempt in 1.. {
            (self.observer)(Progress::Sending { step, of: self.prepared.payloads.len(), action: call.action() });
            self.journal.record([Event::Sending { step }])?;
            let answer = aws.send(call, self.access.permit(body)).await;
            self.journal.record([answered(step, &answer)])?;
            match answer {
                Ok(_) => break,
                Err(error) if error.kind == ErrorKind::Throttled && attempt < Pacing::THROTTLED_ATTEMPTS => {
                    let wait = aws.pacing.wait(attempt);
                    (self.observer)(Progress::Throttled { wait });
                    tokio::time::sleep(wait).await;
                    self.stop.check()?;
                }
                Err(error) if error.leaves_outcome_unknown() => return self.confirm(&error.message).await,
                Err(error) => {
                    if error.has_code("RulesPerSecurityGroupLimitExceeded") {
                        // The refusal is what the user must hear of, even if the draft cannot be written.
                        let _ = self.learn_quota(step);
                    }
                    return Err(error.into());
                }
            }
        }
        Ok(())
    }

    /// The limit is at least what the group holds, and below what was refused.
    fn learn_quota(&self, step: usize) -> Result<(), Failure> {
        let (call, snapshot) = (&self.prepared.payloads[step].call, &self.prepared.snapshot);
        let (Some(group), Request::Authorize { direction, rules, .. }) = (snapshot.group(&call.group), &call.request)
        else {
            return Ok(());
        };
        let held =
            crate::model::Direction::BOTH.map(|direction| quota::fullest(group.plain_rules(), direction, snapshot));
        let refused = quota::fullest(group.plain_rules().chain(rules), *direction, snapshot);
        self.workspace.scope.draft().update(|draft| {
            let believed = quota::limit(group, snapshot, &self.session.policy(Some(self.workspace), draft)).rules;
            draft
                .learned_quotas
                .insert(group.id.clone(), believed.min(refused.saturating_sub(1)).max(held[0]).max(held[1]));
        })?;
        Ok(())
    }
}

fn answered(step: usize, answer: &Result<Receipt, AwsError>) -> Event {
    match answer {
        Ok(Receipt { request_id, new_group }) => {
            let new_group = new_group.as_ref().map(ToString::to_string);
            Event::Answered { step, outcome: Outcome::Applied, request_id: request_id.clone(), error: None, new_group }
        }
        Err(error) => {
            let outcome = match error.kind {
                _ if error.leaves_outcome_unknown() => Outcome::Unknown,
                _ if error.code.is_some() => Outcome::Rejected,
                _ => Outcome::NotSent,
            };
            // What a credential helper printed stays out of the journal.
            let said = if error.kind == ErrorKind::Credentials { error.brief() } else { error.message.clone() };
            Event::Answered { step, outcome, request_id: error.request_id.clone(), error: Some(said), new_group: None }
        }
    }
}
