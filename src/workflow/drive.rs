//! Performs the effects of a [`Rollout`]. It decides nothing.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use jiff::SignedDuration;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::prepare::{RevertUse, prepare_again, prepare_revert};
use super::watchdog::WatchdogTask;
use super::{Session, WatchdogOrder, Workspace, draft, expirer, load};
use crate::engine::{Receipt, RunCause};
use crate::model::{AwsError, ErrorKind, Failure, FailureKind, RunId};
use crate::rollout::{
    ApiWrite, Approved, Control, Decision, FleetProgress, Gate, PreparedRevert, Recovery, RevertTime, Rollout,
    RolloutEffect, RolloutEnd, RolloutEvent, Run, RunNotice, SiteLock, SiteOutcome, WatchResult, WatchRole,
};
use crate::store::{BegunRun, FileLock};

/// How often a sender shows its watchdog that it is still at work.
const HEARTBEAT: Duration = Duration::from_millis(250);
/// The change may have cut this machine off, and a preview must not hold up the countdown.
const PREVIEW_TIMEOUT: Duration = Duration::from_secs(3);
/// Credentials must outlast the countdown by this much, for sending the run and then its revert.
const CREDENTIALS_MARGIN: SignedDuration = SignedDuration::from_mins(3);
const WATCHDOG_EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// A rollout's end of the line to whoever shows it.
pub struct RolloutChannel {
    pub(super) notices: UnboundedSender<RunNotice>,
    pub(super) controls: UnboundedReceiver<Control>,
    pub(super) seat: Option<FleetSeat>,
}

/// Ties the rollout of one site to those of the others.
pub(super) struct FleetSeat {
    pub turns: tokio::sync::watch::Sender<FleetProgress>,
    /// The site's place in the order of sending.
    pub place: usize,
}

/// The other end of a [`RolloutChannel`]. A rollout goes on if this is dropped.
pub struct RolloutHandle {
    pub notices: UnboundedReceiver<RunNotice>,
    pub controls: UnboundedSender<Control>,
}

impl RolloutChannel {
    pub fn new() -> (Self, RolloutHandle) {
        let (notice_sender, notice_receiver) = unbounded_channel();
        let (control_sender, control_receiver) = unbounded_channel();
        let link = Self { notices: notice_sender, controls: control_receiver, seat: None };
        (link, RolloutHandle { notices: notice_receiver, controls: control_sender })
    }
}

/// Sends a plan to one site, as that site's own run.
pub async fn apply(session: &Session, approved: Approved, link: RolloutChannel) -> Result<SiteOutcome, Failure> {
    let applied = apply_unless_called_off(session, approved, link).await?;
    applied.ok_or_else(|| RolloutEnd::CalledOff.into_failure())
}

/// Returns `None` if another site of the same run failed before this one had begun.
pub(super) async fn apply_unless_called_off(
    session: &Session,
    approved: Approved,
    link: RolloutChannel,
) -> Result<Option<SiteOutcome>, Failure> {
    let workspace = session.workspace().await?;
    workspace.write_access()?;
    if approved.site() != workspace.site() {
        return Err(Failure::refused(format!("the plan is for {}, not for {}", approved.site(), workspace.site())));
    }
    if let Some(window) = approved.window() {
        session.aws.check_credentials_last(window + CREDENTIALS_MARGIN).await?;
    }
    if approved.cause() != RunCause::Expiry {
        expirer::let_expiry_finish(workspace).await;
    }
    match drive(session, Rollout::apply(approved, workspace.actor(), session.aws.pacing), link).await? {
        RolloutEnd::Applied(applied) => Ok(Some(applied)),
        RolloutEnd::CalledOff => Ok(None),
        other => Err(other.into_failure()),
    }
}

/// What a command or the console does first at a site: it recovers runs, and sees to what is temporary.
pub async fn start_up(session: &Session) -> Result<Recovery, Failure> {
    let mut recovery = recover(session).await?;
    if let Err(failure) = expirer::resume_expiry(session).await {
        recovery.warnings.push(failure.message);
    }
    Ok(recovery)
}

/// Settles the runs that nobody is sending any more, and finds those that wait.
pub async fn recover(session: &Session) -> Result<Recovery, Failure> {
    if !session.workspace().await?.scope.runs().has_open() {
        return Ok(Recovery::default());
    }
    match drive(session, Rollout::recover(session.aws.pacing), RolloutChannel::new().0).await? {
        RolloutEnd::Recovered(recovery) => Ok(recovery),
        other => Err(other.into_failure()),
    }
}

/// Stays with one site's run until it is kept or reverted, or the user leaves.
pub async fn watch(session: &Session, run: Run, role: WatchRole, link: RolloutChannel) -> Result<WatchResult, Failure> {
    if role == WatchRole::Messenger(Decision::Reverted) {
        session.workspace().await?.write_access()?;
    }
    match drive(session, Rollout::watch(run, role, session.aws.pacing), link).await? {
        RolloutEnd::Watched(verdict) => Ok(*verdict),
        other => Err(other.into_failure()),
    }
}

pub(super) async fn drive(session: &Session, rollout: Rollout, link: RolloutChannel) -> Result<RolloutEnd, Failure> {
    let driver = Driver {
        first_session: session,
        renewed_session: None,
        workspace: session.workspace().await?,
        rollout,
        link,
        locks: Vec::new(),
        sending: None,
        recorded_at: Instant::now(),
        watchdogs: Vec::new(),
        owes_an_expirer: false,
    };
    Ok(Box::pin(driver.run()).await)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SendMode {
    DryRun,
    Real,
}

struct Driver<'a> {
    first_session: &'a Session,
    /// A later sign-in to the same site.
    renewed_session: Option<Session>,
    workspace: &'a Workspace,
    rollout: Rollout,
    link: RolloutChannel,
    locks: Vec<FileLock>,
    /// The run that this process is sending, and the lock that shows it.
    sending: Option<(RunId, Arc<FileLock>)>,
    /// When the journal was last appended to, and so last known to allow sending.
    recorded_at: Instant,
    watchdogs: Vec<(RunId, JoinHandle<()>)>,
    /// A run has made something temporary. The expirer is started once that is sent, so that it delays no call.
    owes_an_expirer: bool,
}

impl Driver<'_> {
    fn session(&self) -> &Session {
        self.renewed_session.as_ref().unwrap_or(self.first_session)
    }

    async fn run(mut self) -> RolloutEnd {
        let mut event = RolloutEvent::Start;
        loop {
            while let Ok(control) = self.link.controls.try_recv() {
                self.rollout.control(control);
            }
            let effects = self.rollout.step(self.first_session.now(), event);
            event = RolloutEvent::Woke;
            for effect in effects {
                if let RolloutEffect::End(ending) = effect {
                    return self.end(ending).await;
                }
                if let Some(answer) = self.perform_with_heartbeat(effect).await {
                    event = answer;
                }
                // Lets the other end show a notice, and answer it.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Leaves no process behind for a run that is over.
    async fn end(mut self, ending: RolloutEnd) -> RolloutEnd {
        self.locks.clear();
        self.start_expirer_if_owed().await;
        for (run, watchdog) in self.watchdogs {
            if self.workspace.scope.runs().close(run) {
                let _ = timeout(WATCHDOG_EXIT_TIMEOUT, watchdog).await;
            }
        }
        ending
    }

    /// A watchdog reverts the run of a sender that falls silent, so the heartbeat goes on through every effect. It comes
    /// from the task that sends, and so stops whenever that does.
    async fn perform_with_heartbeat(&mut self, effect: RolloutEffect) -> Option<RolloutEvent> {
        let session = self.first_session;
        let sender_lock = self.sending.as_ref().map(|(_, lock)| Arc::clone(lock));
        let mut work = Box::pin(self.perform(effect));
        let Some(sender_lock) = sender_lock else { return work.await };
        loop {
            sender_lock.heartbeat(session.now().wall);
            tokio::select! {
                biased;
                event = &mut work => return event,
                () = sleep(HEARTBEAT) => {}
            }
        }
    }

    /// Returns the answer, if the effect has one.
    async fn perform(&mut self, effect: RolloutEffect) -> Option<RolloutEvent> {
        let scope = &self.workspace.scope;
        let options = &self.first_session.options;
        let now = self.first_session.now().wall;
        let event = match effect {
            RolloutEffect::Show(notice) => {
                // Nobody need be listening.
                let _ = self.link.notices.send(notice);
                return None;
            }
            RolloutEffect::Unlock => {
                self.locks.clear();
                self.start_expirer_if_owed().await;
                return None;
            }
            RolloutEffect::Close(run) => {
                self.sending.take_if(|(own, _)| *own == run);
                scope.runs().close(run);
                return None;
            }
            RolloutEffect::End(_) => return None,

            RolloutEffect::Lock(lock) => RolloutEvent::Locked(self.try_lock(lock)),
            RolloutEffect::ReadJournals(from) => RolloutEvent::Journals(scope.runs().ledger(from, now)),
            RolloutEffect::Begin(run) => RolloutEvent::Begun(self.begin(*run)),
            RolloutEffect::Record { run, from, entries } => {
                self.recorded_at = Instant::now();
                RolloutEvent::Recorded(scope.runs().record(run, from, entries, now))
            }
            RolloutEffect::ReadJournalTail { run, from } => {
                let (recorded, presence) = scope.runs().look(run, from);
                RolloutEvent::JournalTail(recorded, presence)
            }
            RolloutEffect::Amend(amendment) => {
                RolloutEvent::Done(draft::amend(scope, &options.folders(), amendment, now))
            }
            RolloutEffect::Agree { run, proposal } => {
                RolloutEvent::Agreed(options.folders().fleet_runs().agree(run, proposal).map_err(Failure::from))
            }

            RolloutEffect::StartWatchdog { run, time } => {
                RolloutEvent::Done(self.start_watchdog(run, time).await.map(|()| Vec::new()))
            }
            RolloutEffect::SignInAgain => RolloutEvent::Done(self.sign_in_again().await.map(|()| Vec::new())),
            RolloutEffect::Sleep(wait) => {
                self.sleep_unless_wished(wait).await;
                RolloutEvent::Woke
            }
            RolloutEffect::Gate(gate) => RolloutEvent::Passed(self.pass_gate(gate).await),

            RolloutEffect::Read(read_set) => {
                RolloutEvent::Read(load::load(self.session(), &read_set).await.map(Box::new))
            }
            RolloutEffect::PrepareAgain(reviewed, edits) => {
                let prepared = prepare_again(self.session(), &reviewed, &edits);
                RolloutEvent::Prepared(Box::pin(prepared).await.map(Box::new))
            }
            RolloutEffect::PrepareRevert(run) => {
                let prepared = Box::pin(prepare_revert(self.session(), run, RevertUse::Attempt));
                RolloutEvent::PreparedRevert(prepared.await.map(Box::new))
            }
            RolloutEffect::PreviewRevert(run) => {
                RolloutEvent::PreparedRevert(self.preview_revert(run).await.map(Box::new))
            }
            RolloutEffect::DryRun(write) => RolloutEvent::Answered(self.send(*write, SendMode::DryRun).await),
            RolloutEffect::Send(write) => RolloutEvent::Answered(self.send(*write, SendMode::Real).await),
        };
        Some(event)
    }

    fn try_lock(&mut self, lock: SiteLock) -> Result<bool, Failure> {
        let Some(held) = self.workspace.scope.try_lock(lock)? else { return Ok(false) };
        self.locks.push(held);
        Ok(true)
    }

    fn begin(&mut self, run: Run) -> Result<(RunId, u64), Failure> {
        let fleet = run.fleet;
        self.owes_an_expirer |= run.makes_something_temporary();
        let BegunRun { id, journal_length, lock } = self.workspace.scope.runs().begin(run)?;
        self.sending = Some((id, Arc::new(lock)));
        if let Some(fleet) = fleet
            && let Some(seat) = &self.link.seat
        {
            seat.turns.send_modify(FleetProgress::count_journal);
            if seat.turns.borrow().has_all_journals() {
                self.first_session.options.folders().fleet_runs().mark_begun(fleet)?;
            }
        }
        Ok((id, journal_length))
    }

    /// A watchdog can ask for no MFA code, so before the first write it gets keys that outlast the countdown.
    async fn start_watchdog(&mut self, run: RunId, time: RevertTime) -> Result<(), Failure> {
        let session = self.session();
        self.workspace.write_access()?;
        let keys = if self.sending.is_some() {
            let window =
                self.workspace.scope.runs().read(run)?.confirm_window.map(|hold| hold.window).unwrap_or_default();
            session.aws.keys(window + CREDENTIALS_MARGIN).await?
        } else {
            session.aws.keys(SignedDuration::ZERO).await.unwrap_or_default()
        };
        let order = WatchdogOrder::new(session, self.workspace, WatchdogTask::revert(run, time), keys);
        let watchdog = session.options.environment.launcher.launch(session, order).await?;
        self.watchdogs.push((run, watchdog));
        Ok(())
    }

    async fn sign_in_again(&mut self) -> Result<(), Failure> {
        self.renewed_session = Some(self.first_session.sign_in_again().await?);
        Ok(())
    }

    /// Whoever applied the plan checks afterwards that there is an expirer, and tells the user if not.
    async fn start_expirer_if_owed(&mut self) {
        if std::mem::take(&mut self.owes_an_expirer) {
            let _ = Box::pin(expirer::start(self.session())).await;
        }
    }

    async fn sleep_unless_wished(&mut self, wait: Duration) {
        tokio::select! {
            biased;
            Some(control) = self.link.controls.recv() => self.rollout.control(control),
            () = sleep(wait) => {}
        }
    }

    async fn pass_gate(&self, gate: Gate) -> bool {
        let Some(FleetSeat { turns, place }) = &self.link.seat else { return true };
        turns.send_modify(|turns| turns.arrive(*place, gate));
        let mut turns = turns.subscribe();
        match turns.wait_for(|turns| turns.may_pass(*place, gate).is_some()).await {
            Ok(turns) => turns.may_pass(*place, gate) == Some(true),
            Err(_) => false,
        }
    }

    async fn preview_revert(&self, run: RunId) -> Result<PreparedRevert, Failure> {
        let prepared = Box::pin(prepare_revert(self.session(), run, RevertUse::Preview));
        match timeout(PREVIEW_TIMEOUT, prepared).await {
            Ok(prepared) => prepared,
            Err(_) => Err(Failure::new(FailureKind::Connection, "AWS did not answer in time")),
        }
    }

    async fn send(&self, write: ApiWrite, mode: SendMode) -> Result<Receipt, AwsError> {
        let access =
            self.workspace.write_access().map_err(|failure| AwsError::new(ErrorKind::Setup, failure.message))?;
        let permit = if mode == SendMode::DryRun {
            access.permit_dry_run(write.site, &write.body)
        } else {
            access.permit(write.site, &write.body)
        };
        let mut request = Box::pin(crate::aws::send(&self.session().aws, &write.call, permit));

        // A sender that was stopped in the middle of a call must not finish making it after the run's revert has begun.
        // The heartbeat polls this future all the time, so a long gap between two polls means that it was stopped.
        let mut last_polled = self.recorded_at;
        std::future::poll_fn(|context| {
            let was_stopped = last_polled.elapsed() > 2 * HEARTBEAT;
            last_polled = Instant::now();
            if was_stopped && self.revert_has_begun() {
                return Poll::Ready(Err(AwsError::new(ErrorKind::Broken, "its revert has begun")));
            }
            request.as_mut().poll(context)
        })
        .await
    }

    fn revert_has_begun(&self) -> bool {
        let Some((run, _)) = &self.sending else { return false };
        self.workspace.scope.runs().read(*run).is_ok_and(|run| run.revert_has_begun())
    }
}
