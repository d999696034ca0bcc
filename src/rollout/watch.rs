//! Stays with a run that waits to be kept. It only looks on and passes on decisions: the keeper does the reverting,
//! so whatever becomes of this process, the revert comes on time.

use std::sync::Arc;
use std::time::Duration;

use super::{Decision, Effect, Ending, Entry, Event, Next, Notice, Phase, Presence, Progress, Run, Standing, Turn};
use crate::model::{Failure, Now};

/// How long to stay with a revert that keeps failing: because AWS refuses it, and for any other cause.
const WHILE_REFUSED: Duration = Duration::from_secs(10);
const WHILE_FAILING: Duration = Duration::from_secs(240);
/// How long a keeper gets to end once its run is decided.
const KEEPERS_EXIT: Duration = Duration::from_secs(2);
const MOST_KEEPERS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// This process made the run. Quitting reverts it, and a keeper that dies is replaced.
    Owner,
    /// Another process made it. This one offers to decide.
    Visitor,
    /// This one was only started to decide.
    Messenger(Decision),
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub run: Run,
    /// The runs that reverted it, or tried to.
    pub attempts: Vec<Run>,
    /// Whether a keeper goes on with it, if it is not decided.
    pub has_keeper: bool,
    /// Why a decision could not be passed on.
    pub failure: Option<Failure>,
}

pub struct Watching {
    run: Run,
    role: Role,
    presence: Presence,
    has_announced: bool,
    passed_on: Option<Decision>,
    /// What holds for all the sites of its run, which may not be what was wished here.
    agreed: Option<Decision>,
    keepers: u32,
    /// When the revert was first seen to have begun, and how often the user had quit by then.
    reverting: Option<(Duration, u32)>,
    shown_failure: Option<String>,
    decided_at: Option<Duration>,
    failure: Option<Failure>,
}

impl Watching {
    pub fn new(run: Run, role: Role) -> Self {
        Self {
            run,
            role,
            presence: Presence::default(),
            has_announced: false,
            passed_on: None,
            agreed: None,
            keepers: 0,
            reverting: None,
            shown_failure: None,
            decided_at: None,
            failure: None,
        }
    }

    fn wanted(&self, turn: &Turn) -> Option<Decision> {
        match self.role {
            _ if self.agreed.is_some() => self.agreed,
            Role::Messenger(decision) => Some(decision),
            Role::Owner if turn.wishes.quits > 0 => turn.wishes.decision.or(Some(Decision::Reverted)),
            Role::Owner | Role::Visitor => turn.wishes.decision,
        }
    }

    fn conclude(&self) -> Effect {
        Effect::ReadJournals(Some(self.run.id))
    }

    fn start_keeper(&mut self, at_once: bool) -> Next {
        self.keepers += 1;
        Next::Do(Effect::StartKeeper { run: self.run.id, at_once })
    }

    fn looked(&mut self, turn: &mut Turn) -> Next {
        let Now { steady, wall } = turn.now;
        let Some(due) = self.run.revert_due() else {
            let is_ending = self.presence.has_keeper && steady - *self.decided_at.get_or_insert(steady) < KEEPERS_EXIT;
            return Next::Do(if is_ending { Effect::Sleep(turn.pacing.poll / 4) } else { self.conclude() });
        };
        match (self.wanted(turn).filter(|_| self.passed_on.is_none()), self.run.standing) {
            (proposal @ Some(_), Standing::Undecided) if let (Some(run), None) = (self.run.fleet, self.agreed) => {
                return Next::Do(Effect::Agree { run, proposal });
            }
            (Some(Decision::Kept), Standing::Undecided) => {
                self.passed_on = Some(Decision::Kept);
                return Next::Do(self.run.record([Entry::kept()]));
            }
            (Some(Decision::Reverted), _) => {
                self.passed_on = Some(Decision::Reverted);
                return Next::Do(self.run.record([Entry::Reverting]));
            }
            _ => {}
        }
        let is_responsible = self.role == Role::Owner || self.passed_on == Some(Decision::Reverted);
        if is_responsible && !self.presence.has_keeper {
            return if self.keepers < MOST_KEEPERS {
                self.start_keeper(self.passed_on == Some(Decision::Reverted))
            } else {
                Next::Do(self.conclude())
            };
        }
        // On a full disk the journal cannot say that the revert has begun.
        let is_late = self.presence.has_keeper && due.duration_until(wall).as_secs() >= 2;
        let is_reverting =
            self.run.standing == Standing::Reverting || self.passed_on == Some(Decision::Reverted) || is_late;
        let gives_up =
            if is_reverting && self.presence.has_keeper { self.follow_revert(turn) } else { self.offer(turn) };
        Next::Do(if gives_up || turn.wishes.leaves { self.conclude() } else { Effect::Sleep(turn.pacing.poll) })
    }

    /// Says whether there is no point in staying.
    fn offer(&mut self, turn: &mut Turn) -> bool {
        if !std::mem::replace(&mut self.has_announced, true) {
            turn.show(Notice::Waiting(Box::new(self.run.clone()), self.presence));
        }
        self.role != Role::Owner && (turn.wishes.quits > 0 || self.wanted(turn).is_some())
    }

    /// Says whether to leave the revert to its keeper.
    fn follow_revert(&mut self, turn: &mut Turn) -> bool {
        if self.reverting.is_none() {
            turn.show(Notice::Reverting);
        }
        let (since, quits) = *self.reverting.get_or_insert((turn.now.steady, turn.wishes.quits));
        let failure = self.run.revert_failure.as_ref();
        if let Some(cause) =
            failure.map(|failure| &failure.cause).filter(|cause| self.shown_failure.as_ref() != Some(cause))
        {
            turn.show(Progress::Retrying { cause: self.shown_failure.insert(cause.clone()).clone() });
        }
        let patience = if failure.is_some_and(|failure| failure.is_lasting) { WHILE_REFUSED } else { WHILE_FAILING };
        let came_to_keep = self.role == Role::Messenger(Decision::Kept);
        came_to_keep || turn.wishes.quits > quits || turn.now.steady - since > patience
    }
}

impl Phase for Watching {
    fn step(&mut self, event: Event, turn: &mut Turn) -> Next {
        match event {
            Event::Start if self.wanted(turn).is_none() && self.run.standing == Standing::Undecided => {
                Next::Do(Effect::PrepareRevert { run: self.run.id, is_preview: true })
            }
            Event::PreparedRevert(revert) => {
                turn.show(Notice::Preview(revert.map(|revert| Arc::new(revert.prepared))));
                Next::Do(self.run.look())
            }
            Event::Start | Event::Woke => Next::Do(self.run.look()),
            Event::Looked(recorded, presence) => {
                self.presence = presence;
                match self.run.absorb(recorded) {
                    Ok(()) => self.looked(turn),
                    Err(failure) => {
                        self.failure = Some(failure);
                        Next::Do(self.conclude())
                    }
                }
            }
            Event::Recorded(recorded) => match (self.run.absorb(recorded), self.passed_on) {
                // A new keeper has this process's sign-in, and is told even if the journal could not be.
                (_, Some(Decision::Reverted)) if self.run.revert_due().is_some() => {
                    self.run.revert_failure = None;
                    self.start_keeper(true)
                }
                (Err(failure), _) => {
                    self.failure = Some(Failure::failed(format!("run {} is NOT kept: {failure}", self.run.id)));
                    Next::Do(self.conclude())
                }
                (Ok(()), _) => Next::Do(self.run.look()),
            },
            Event::Agreed(Err(failure)) if self.wanted(turn) == Some(Decision::Kept) => {
                self.failure = Some(Failure::failed(format!("run {} is NOT kept: {failure}", self.run.title())));
                Next::Do(self.conclude())
            }
            Event::Agreed(agreed) => {
                self.agreed = agreed.ok().flatten().or(self.wanted(turn));
                self.looked(turn)
            }
            Event::Done(started) => {
                self.failure = started.err();
                Next::Do(self.run.look())
            }
            Event::Journals(ledger) => Next::Leave(Ending::Watched(Box::new(Verdict {
                attempts: ledger.attempts_on(self.run.id).cloned().collect(),
                has_keeper: self.presence.has_keeper,
                failure: self.failure.take().filter(|_| self.run.revert_due().is_some()),
                run: std::mem::take(&mut self.run),
            }))),
            _ => Next::unexpected(),
        }
    }
}
