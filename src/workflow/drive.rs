//! Performs the effects of a [`Rollout`]. It decides nothing.

use std::task::Poll;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::prepare::{prepare, prepare_revert};
use super::{Order, Session, Workspace, load};
use crate::engine::{Changeset, Receipt};
use crate::model::{AwsError, ErrorKind, Failure, FailureKind, RunId};
use crate::rollout::{
    Amendment, Applied, Approved, Decision, Effect, Ending, Event, Notice, Purpose, Recovery, Role, Rollout, Run,
    Turns, Verdict, Wish,
};
use crate::store::Held;

const PULSE: Duration = Duration::from_millis(250);
/// The change may have cut this machine off, and a preview must not hold up the countdown.
const FOR_A_PREVIEW: Duration = Duration::from_secs(3);
/// For sending the run, and then its revert.
const BEYOND_THE_COUNTDOWN: SignedDuration = SignedDuration::from_mins(3);
const FOR_A_KEEPER_TO_END: Duration = Duration::from_secs(2);

/// A rollout's end of the line to whoever shows it.
pub struct Link {
    pub(super) notices: UnboundedSender<Notice>,
    pub(super) wishes: UnboundedReceiver<Wish>,
    /// In a fleet, how far all the sites have got, and which of them this is.
    pub(super) turn: Option<(tokio::sync::watch::Sender<Turns>, usize)>,
}

/// The other end. A rollout goes on if this is dropped.
pub struct Remote {
    pub notices: UnboundedReceiver<Notice>,
    pub wishes: UnboundedSender<Wish>,
}

impl Link {
    pub fn new() -> (Self, Remote) {
        let (show, notices) = unbounded_channel();
        let (wishes, hear) = unbounded_channel();
        (Self { notices: show, wishes: hear, turn: None }, Remote { notices, wishes })
    }
}

pub async fn apply(session: &Session, approved: Approved, link: Link) -> Result<Applied, Failure> {
    let workspace = session.workspace().await?;
    workspace.write_access()?;
    if approved.site() != workspace.site() {
        return Err(Failure::refused(format!("the plan is for {}, not for {}", approved.site(), workspace.site())));
    }
    match drive(session, Rollout::apply(approved, workspace.actor(), session.aws.pacing), link).await? {
        Ending::Applied(applied) => Ok(applied),
        other => Err(other.into_failure()),
    }
}

/// Settles the runs that nobody is sending any more, and finds those that wait.
pub async fn recover(session: &Session) -> Result<Recovery, Failure> {
    if !session.workspace().await?.scope.runs().has_open() {
        return Ok(Recovery::default());
    }
    match drive(session, Rollout::recover(session.aws.pacing), Link::new().0).await? {
        Ending::Recovered(recovery) => Ok(recovery),
        other => Err(other.into_failure()),
    }
}

pub async fn watch(session: &Session, run: Run, role: Role, link: Link) -> Result<Verdict, Failure> {
    if role == Role::Messenger(Decision::Reverted) {
        session.workspace().await?.write_access()?;
    }
    match drive(session, Rollout::watch(run, role, session.aws.pacing), link).await? {
        Ending::Watched(verdict) => Ok(*verdict),
        other => Err(other.into_failure()),
    }
}

pub(super) async fn drive(session: &Session, rollout: Rollout, link: Link) -> Result<Ending, Failure> {
    let workspace = session.workspace().await?;
    let driver = Driver {
        first: session,
        renewed: None,
        workspace,
        rollout,
        link,
        locks: Vec::new(),
        sending: None,
        recorded_at: Instant::now(),
        keepers: Vec::new(),
    };
    Ok(Box::pin(driver.run()).await)
}

struct Driver<'a> {
    first: &'a Session,
    /// A later sign-in to the same site.
    renewed: Option<Session>,
    workspace: &'a Workspace,
    rollout: Rollout,
    link: Link,
    locks: Vec<Held>,
    sending: Option<(RunId, Held)>,
    recorded_at: Instant,
    keepers: Vec<(RunId, JoinHandle<()>)>,
}

impl Driver<'_> {
    fn session(&self) -> &Session {
        self.renewed.as_ref().unwrap_or(self.first)
    }

    async fn run(mut self) -> Ending {
        let mut event = Event::Start;
        loop {
            while let Ok(wish) = self.link.wishes.try_recv() {
                self.rollout.hear(wish);
            }
            for (_, held) in self.sending.iter() {
                held.pulse(self.first.now().wall);
            }
            for effect in self.rollout.step(self.first.now(), std::mem::replace(&mut event, Event::Woke)) {
                match effect {
                    Effect::End(ending) => return self.end(ending).await,
                    effect => event = self.perform(effect).await,
                }
                // Lets the other end show a notice, and answer it.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Leaves no process behind for a run that is over.
    async fn end(mut self, ending: Ending) -> Ending {
        self.locks.clear();
        for (run, keeper) in self.keepers {
            if self.workspace.scope.runs().close(run) {
                let _ = timeout(FOR_A_KEEPER_TO_END, keeper).await;
            }
        }
        ending
    }

    /// The event is that of the last effect, which is never one of those without an answer.
    async fn perform(&mut self, effect: Effect) -> Event {
        let scope = &self.workspace.scope;
        let now = self.first.now().wall;
        match effect {
            Effect::Show(notice) => _ = self.link.notices.send(notice),
            Effect::Unlock => self.locks.clear(),
            Effect::Close(run) => {
                self.sending.take_if(|(own, _)| *own == run);
                scope.runs().close(run);
            }
            Effect::Lock(lock) => {
                let taken = scope.try_lock(lock).map_err(Failure::from);
                return Event::Locked(taken.map(|held| held.map(|held| self.locks.push(held)).is_some()));
            }
            Effect::ReadJournals(from) => return Event::Journals(scope.runs().ledger(from, now)),
            Effect::Begin(run) => return Event::Begun(self.begin(*run)),
            Effect::Record { run, from, entries } => {
                self.recorded_at = Instant::now();
                return Event::Recorded(scope.runs().record(run, from, entries, now));
            }
            Effect::Look { run, from } => {
                let (recorded, presence) = scope.runs().look(run, from);
                return Event::Looked(recorded, presence);
            }
            Effect::Amend(Amendment::Leftovers(run)) if self.was_never_begun_everywhere(&run) => {
                return Event::Done(Ok(Vec::new()));
            }
            Effect::Amend(amendment) => {
                if let Amendment::TakenBack(run) = amendment {
                    super::fleet::drop_rest_of_reverted(&self.first.options, scope, run);
                }
                return Event::Done(amend(self.workspace, amendment, now));
            }
            Effect::StartKeeper { run, at_once } => {
                let launched = self.pulsing(self.start_keeper(run, at_once)).await;
                return Event::Done(launched.map(|keeper| self.keepers.push((run, keeper))).map(|()| Vec::new()));
            }
            Effect::SignInAgain => {
                let renewed = renewed(self.first).await;
                return Event::Done(renewed.map(|session| self.renewed = Some(session)).map(|()| Vec::new()));
            }
            Effect::Sleep(wait) => {
                let wished = async {
                    match self.link.wishes.recv().await {
                        Some(wish) => self.rollout.hear(wish),
                        None => std::future::pending().await,
                    }
                };
                let _ = pulsing(self.first, &self.sending, timeout(wait, wished)).await;
            }
            Effect::Read(wants) => {
                return Event::Read(self.pulsing(load::load(self.session(), &wants)).await.map(Box::new));
            }
            Effect::PrepareAgain(reviewed, edits) => {
                let prepared = prepare(self.session(), &edits, reviewed.selection.clone(), reviewed.window(), None);
                return Event::Prepared(prepared.await.map(Box::new));
            }
            Effect::PrepareRevert { run, is_preview } => {
                let prepared = timeout(
                    if is_preview { FOR_A_PREVIEW } else { Duration::MAX },
                    prepare_revert(self.session(), run, is_preview),
                );
                let late = |_| Err(Failure::new(FailureKind::Connection, "AWS did not answer in time"));
                return Event::PreparedRevert(prepared.await.unwrap_or_else(late).map(Box::new));
            }
            Effect::Send { site, call, body, is_dry_run } => {
                let permit = self.workspace.write_access().map(|access| access.permit(site, &body, is_dry_run));
                return Event::Answered(match permit {
                    Ok(permit) => {
                        self.pulsing(self.unless_overtaken(crate::aws::send(&self.session().aws, &call, permit))).await
                    }
                    Err(failure) => Err(AwsError::new(ErrorKind::Setup, failure.message)),
                });
            }
            Effect::Gate(gate) => {
                let Some((turns, place)) = &self.link.turn else { return Event::Passed(true) };
                turns.send_modify(|turns| turns.arrive(*place, gate));
                let mut turns = turns.subscribe();
                let verdict = async {
                    turns.wait_for(|turns| turns.may_pass(*place, gate).is_some()).await.ok()?.may_pass(*place, gate)
                };
                return Event::Passed(self.pulsing(verdict).await.unwrap_or_default());
            }
            Effect::Agree { run, proposal } => {
                return Event::Agreed(
                    self.first.options.folders().fleet_runs().agree(run, proposal).map_err(Failure::from),
                );
            }
            Effect::End(_) => {}
        }
        Event::Woke
    }

    fn begin(&mut self, run: Run) -> Result<(RunId, u64), Failure> {
        let fleet = run.fleet;
        let mut is_last = false;
        let (id, length, held) = self.workspace.scope.runs().begin(run)?;
        self.sending = Some((id, held));
        for (turns, _) in self.link.turn.iter() {
            turns.send_modify(|turns| is_last = turns.completes_journals());
        }
        fleet
            .filter(|_| is_last)
            .map_or(Ok(()), |fleet| self.first.options.folders().fleet_runs().mark_begun(fleet))?;
        Ok((id, length))
    }

    /// Staging such a run's edits where it has a journal would pass a part of the change off as the whole.
    fn was_never_begun_everywhere(&self, run: &Run) -> bool {
        run.fleet.is_some_and(|fleet| {
            !run.may_have_changed_anything() && !self.first.options.folders().fleet_runs().has_begun(fleet)
        })
    }

    /// A keeper can ask for no MFA code, so before the first write it gets keys that outlast the countdown.
    async fn start_keeper(&self, run: RunId, at_once: bool) -> Result<JoinHandle<()>, Failure> {
        let session = self.session();
        self.workspace.write_access()?;
        let keys = if self.sending.is_some() {
            let window = self.workspace.scope.runs().read(run)?.hold.map(|hold| hold.window).unwrap_or_default();
            session.aws.keys(window + BEYOND_THE_COUNTDOWN).await?
        } else {
            session.aws.keys(SignedDuration::ZERO).await.unwrap_or_default()
        };
        session
            .options
            .environment
            .launcher
            .launch(session, Order::new(session, self.workspace, run, at_once, keys))
            .await
    }

    /// A sender that was stopped in the middle of a call must not finish making it after the run's revert has begun.
    async fn unless_overtaken(
        &self,
        call: impl Future<Output = Result<Receipt, AwsError>>,
    ) -> Result<Receipt, AwsError> {
        let mut call = Box::pin(call);
        let mut last_awake = self.recorded_at;
        let is_taken_back =
            |(run, _): &(RunId, Held)| self.workspace.scope.runs().read(*run).is_ok_and(|run| run.is_taken_back());
        std::future::poll_fn(|context| {
            let was_stopped = std::mem::replace(&mut last_awake, Instant::now()).elapsed() > 2 * PULSE;
            if was_stopped && self.sending.as_ref().is_some_and(is_taken_back) {
                return Poll::Ready(Err(AwsError::new(ErrorKind::Broken, "its revert has begun")));
            }
            call.as_mut().poll(context)
        })
        .await
    }

    fn pulsing<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = T> {
        pulsing(self.first, &self.sending, work)
    }
}

/// The pulse comes from the task that sends, so it stops whenever that does.
async fn pulsing<T>(session: &Session, sending: &Option<(RunId, Held)>, work: impl Future<Output = T>) -> T {
    let mut work = Box::pin(work);
    let Some((_, held)) = sending else { return work.await };
    loop {
        tokio::select! {
            biased;
            result = &mut work => return result,
            () = sleep(PULSE) => held.pulse(session.now().wall),
        }
    }
}

/// Connects again, which picks up a new login. It must still be the same site.
async fn renewed(session: &Session) -> Result<Session, Failure> {
    let mut options = session.options.in_region(session.region());
    options.target.keys = None;
    let renewed = Session::open(options).await?;
    let was = session.workspace().await?;
    let is = renewed.workspace().await?;
    if was.site() != is.site() || (was.identity.arn.is_some() && is.identity.arn.is_none()) {
        return Err(Failure::failed(format!("the credentials may now be for {}, not {}", is.site(), was.site())));
    }
    Ok(renewed)
}

fn amend(workspace: &Workspace, amendment: Amendment, now: Timestamp) -> Result<Vec<String>, Failure> {
    let file = workspace.scope.draft();
    let mut notes = Vec::new();
    let (unsent, remade) = match &amendment {
        Amendment::DropUnsent(rules) => (rules.clone(), Vec::new()),
        Amendment::TakenBack(id) => {
            let ledger = workspace.scope.runs().ledger(Some(*id), now);
            (ledger.run(*id).map(Run::unsent).unwrap_or_default(), ledger.remade_from(*id))
        }
        Amendment::Leftovers(_) | Amendment::LearnQuota(..) => Default::default(),
    };
    // A damaged draft must not count against a run that has nothing to put in it.
    let is_needless = match &amendment {
        Amendment::Leftovers(run) => {
            !matches!(run.purpose, Purpose::Staged) && run.leftovers(&Changeset::default()).is_empty()
        }
        Amendment::DropUnsent(_) | Amendment::TakenBack(_) => unsent.is_empty(),
        Amendment::LearnQuota(..) => false,
    };
    let updated = file.update(|draft| match amendment {
        Amendment::Leftovers(run) => draft.changeset = run.leftovers(&draft.changeset),
        Amendment::DropUnsent(_) | Amendment::TakenBack(_) => {
            let moved = remade.iter().fold(draft.changeset.clone(), |edits, binding| edits.bound(binding));
            (draft.changeset, notes) = moved.without_unsent(&unsent);
        }
        Amendment::LearnQuota(group, limit) => _ = draft.learned_quotas.insert(group, limit),
    });
    match updated {
        Err(error) if !is_needless => Err(error.into()),
        _ => Ok(notes),
    }
}
