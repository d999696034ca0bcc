//! The watchdog that removes this machine's temporary rules and blocks when their time is up.
//!
//! A site has one for each set of credentials, which is usually one in all, and it ends when nothing is left. The
//! journals tell it what to look at. Only the tags in AWS tell it when, since anyone may have extended a rule.

use std::ops::ControlFlow;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep};

use super::watchdog::{WatchdogOrder, WatchdogTask};
use super::{RolloutChannel, Session, StageTarget, StagedIntent, Workspace, load};
use crate::engine::{Changeset, Expiring, Intent};
use crate::model::{Failure, RunId, time};
use crate::rollout::{Consent, SiteOutcome};
use crate::store::{ExpirerFiles, ExpirerState, FileLock};

/// It sleeps in short steps and goes by the wall clock, because a timer stands still while a laptop is asleep.
const TICK: Duration = Duration::from_secs(1);
/// Someone may have removed a rule, or brought its end forward.
const LOOK_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// A run that is still being sent, or whose outcome is unknown, may yet add something.
const LOOK_SOON_AFTER: SignedDuration = SignedDuration::from_secs(10);
const FIRST_RETRY_AFTER: SignedDuration = SignedDuration::from_secs(2);
/// Each attempt that AWS refuses is a run in the history, so those are repeated less often.
const LONGEST_PAUSE_AFTER_A_RUN: SignedDuration = SignedDuration::from_hours(1);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(1);
/// A script may get new keys for every command.
const MOST_EXPIRERS: usize = 8;
/// How long a user's run waits for the expirer's.
const LONGEST_WAIT_FOR_EXPIRY: Duration = Duration::from_secs(10);

/// Starts an expirer. It takes the place of any that has the same credentials.
pub(super) async fn start(session: &Session) -> Result<(), Failure> {
    let workspace = session.workspace().await?;
    if !session.config().expire_in_background || workspace.is_read_only() {
        return Ok(());
    }
    let keys = session.aws.keys(SignedDuration::ZERO).await.unwrap_or_default();
    let order = WatchdogOrder::new(session, workspace, WatchdogTask::Expire, keys);
    session.options.environment.launcher.launch(session, order).await?;
    Ok(())
}

/// Starts an expirer if one is needed, and none is at work with these credentials. Those of the others may end first.
pub async fn resume_expiry(session: &Session) -> Result<(), Failure> {
    let scope = &session.workspace().await?.scope;
    if scope.runs().expiring().is_empty() {
        return Ok(());
    }
    let expirers = scope.expirers();
    let own = expirers.with_credentials(&session.aws.credentials_fingerprint());
    if own.state() == ExpirerState::Working || expirers.count_working() >= MOST_EXPIRERS {
        return Ok(());
    }
    start(session).await
}

/// Only one process sends at a time, and a user's run must not be refused because the expirer's came just before.
pub(super) async fn let_expiry_finish(workspace: &Workspace) {
    let began = Instant::now();
    while workspace.scope.expirers().is_sending() && began.elapsed() < LONGEST_WAIT_FOR_EXPIRY {
        sleep(TICK / 20).await;
    }
}

/// What the expirer does next.
enum NextStep {
    LookAt(Timestamp),
    End,
}

pub(super) struct Expirer {
    session: Session,
    workspace: Workspace,
    files: ExpirerFiles,
}

impl Expirer {
    pub fn new(session: Session, workspace: Workspace, files: ExpirerFiles) -> Self {
        Self { session, workspace, files }
    }

    /// `announcement` makes the expirer that is on duty end.
    pub async fn run(mut self, announcement: FileLock) -> Result<(), Failure> {
        let files = self.files.clone();
        let _duty = loop {
            match files.try_to_take_over()? {
                Some(duty) => break duty,
                None => sleep(TICK / 4).await,
            }
        };
        files.note_success();
        drop(announcement);

        let mut pause = FIRST_RETRY_AFTER;
        loop {
            let runs_before = self.workspace.scope.runs().ids().len();
            let next_look = match Box::pin(self.look()).await {
                Ok(NextStep::End) => return Ok(()),
                Ok(NextStep::LookAt(time)) => {
                    files.note_success();
                    pause = FIRST_RETRY_AFTER;
                    time
                }
                Err(failure) => {
                    files.note_failure();
                    let has_waited_long = pause >= LONGEST_PAUSE;
                    if failure.is_expired_login()
                        && has_waited_long
                        && self.workspace.scope.expirers().count_working() > 0
                    {
                        return Ok(());
                    }
                    let has_made_a_run = self.workspace.scope.runs().ids().len() > runs_before;
                    let longest = if has_made_a_run { LONGEST_PAUSE_AFTER_A_RUN } else { LONGEST_PAUSE };
                    pause = pause.saturating_mul(2).min(longest);
                    if let Ok(renewed) = Box::pin(self.session.sign_in_again()).await {
                        self.session = renewed;
                    }
                    time::after(self.now(), pause)
                }
            };
            if self.sleep_until(next_look).await.is_break() {
                return Ok(());
            }
        }
    }

    fn now(&self) -> Timestamp {
        self.session.now().wall
    }

    /// Wakes early for a new run on this machine, which may have removed the last temporary rule. Breaks if this
    /// expirer is no longer needed.
    async fn sleep_until(&self, time: Timestamp) -> ControlFlow<()> {
        let runs = self.workspace.scope.runs();
        let last_run = runs.ids().pop();
        loop {
            if self.files.has_successor() || runs.expiring().is_empty() {
                return ControlFlow::Break(());
            }
            let left = self.now().duration_until(time);
            let has_new_run = runs.ids().pop() != last_run && !runs.is_being_sent();
            if !left.is_positive() || has_new_run {
                return ControlFlow::Continue(());
            }
            sleep(left.unsigned_abs().min(TICK)).await;
        }
    }

    /// Reads the tags, and removes what is overdue.
    async fn look(&self) -> Result<NextStep, Failure> {
        let runs = self.workspace.scope.runs();
        let mut watched: Vec<(RunId, Vec<Expiring>)> = Vec::new();
        let mut has_unsettled_run = false;
        for id in runs.expiring() {
            match runs.read(id) {
                Ok(run) => {
                    has_unsettled_run |= run.needs_recovery();
                    watched.push((id, run.expiring()));
                }
                Err(_) if runs.is_being_sent() => has_unsettled_run = true,
                Err(_) => runs.forget_expiring(id),
            }
        }
        if has_unsettled_run {
            Box::pin(super::recover(&self.session)).await?;
        }

        let all: Vec<Expiring> = watched.iter().flat_map(|(_, expiring)| expiring.clone()).collect();
        let read = load::read(&self.session, &Expiring::read_set(&all)).await?.snapshot;
        let now = self.now();
        // A read that does not show a new rule yet is no sign that the rule is gone.
        let lag = self.workspace.ledger(now).own_writes().lag(&read, now);
        let snapshot = lag.map_or(read, |lag| lag.expected);

        for (id, expiring) in &watched {
            if !has_unsettled_run && expiring.iter().all(|one| one.end_in(&snapshot).is_none()) {
                runs.forget_expiring(*id);
            }
        }
        let next_look = time::after(now, if has_unsettled_run { LOOK_SOON_AFTER } else { LOOK_AGAIN_AFTER });
        match all.iter().filter_map(|one| one.end_in(&snapshot)).min() {
            Some(end) if end <= now => {
                Box::pin(self.remove_overdue(all)).await?;
                Ok(NextStep::LookAt(time::after(self.now(), SignedDuration::from_secs(1))))
            }
            Some(end) => Ok(NextStep::LookAt(end.min(next_look))),
            None if runs.expiring().is_empty() => Ok(NextStep::End),
            None => Ok(NextStep::LookAt(next_look)),
        }
    }

    /// As `expire --yes` does, which reads every tag once more.
    async fn remove_overdue(&self, among: Vec<Expiring>) -> Result<(), Failure> {
        let session = &self.session;
        let _sending = self.workspace.scope.expirers().announce_sending()?;
        let intent = Intent::ExpireOnly(among);
        let recovery = async { super::recover(session).await.map(drop) };
        let read_set = intent.read_set(&Changeset::default());
        let StagedIntent { staging, read, selection, .. } =
            super::stage(session, &intent, &read_set, StageTarget::Alone, recovery).await?;
        let prepared = super::prepare(session, &staging.changeset, selection, None, Some(read)).await?;
        if prepared.payloads.is_empty() {
            return Err(Failure::failed("what is overdue cannot be removed"));
        }

        // Whoever set an expiry agreed to the removal then.
        let approved = prepared.approve(Consent { accepts_risk: true, is_unattended: true, ..Consent::default() })?;
        match super::apply(session, approved, RolloutChannel::new().0).await? {
            SiteOutcome::Ran(report, _) if !report.run.is_complete() => {
                Err(report.failure.clone().unwrap_or_else(|| Failure::failed("the run is incomplete")))
            }
            SiteOutcome::Ran(..) | SiteOutcome::NeedsReview(..) => Ok(()),
        }
    }
}
