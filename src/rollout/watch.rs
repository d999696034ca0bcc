//! Stays with a run that waits to be kept. It only looks on and passes on decisions: the keeper does the reverting,
//! so whatever becomes of this process, the revert comes on time.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{
    Decision, Effect, Ending, Entry, Event, Ledger, Next, Notice, Phase, Presence, Progress, RevertTime, Run, Standing,
    Turn,
};
use crate::model::Failure;

/// How long to stay with a revert that keeps failing: because AWS refuses it, and for any other cause.
const WHILE_REFUSED: Duration = Duration::from_secs(10);
const WHILE_FAILING: Duration = Duration::from_secs(240);
/// How long a keeper gets to end once its run is decided.
const KEEPERS_EXIT: Duration = Duration::from_secs(2);
const MOST_KEEPERS: u32 = 3;

/// What the watching process has to do with the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// This process made the run. Quitting reverts it, and a keeper that dies is replaced.
    Owner,
    /// Another process made it. This one offers to decide.
    Visitor,
    /// This one was only started to decide.
    Messenger(Decision),
}

/// How a run stood when watching it ended.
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

/// When the revert was first seen to have begun, and how often the user had quit by then.
#[derive(Clone, Copy)]
struct RevertSeen {
    at: Duration,
    quits: u32,
}

pub struct Watching {
    run: Run,
    role: Role,
    presence: Presence,
    has_announced: bool,
    passed_on: Option<Decision>,
    /// What holds for all the sites of its run, which may not be what was wished here.
    agreed: Option<Decision>,
    keepers_started: u32,
    revert_seen: Option<RevertSeen>,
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
            keepers_started: 0,
            revert_seen: None,
            shown_failure: None,
            decided_at: None,
            failure: None,
        }
    }

    fn wanted(&self, turn: &Turn) -> Option<Decision> {
        if self.agreed.is_some() {
            return self.agreed;
        }
        match self.role {
            Role::Messenger(decision) => Some(decision),
            Role::Owner if turn.wishes.quits > 0 => turn.wishes.decision.or(Some(Decision::Reverted)),
            Role::Owner | Role::Visitor => turn.wishes.decision,
        }
    }

    /// The journals are read for the verdict, which lists the attempts to revert.
    fn conclude(&self) -> Effect {
        Effect::ReadJournals(Some(self.run.id))
    }

    fn has_asked_for_revert(&self) -> bool {
        self.passed_on == Some(Decision::Reverted)
    }

    fn start_keeper(&mut self) -> Next {
        self.keepers_started += 1;
        let time = if self.has_asked_for_revert() { RevertTime::AtOnce } else { RevertTime::WhenDue };
        Next::Do(Effect::StartKeeper { run: self.run.id, time })
    }

    fn looked(&mut self, turn: &mut Turn) -> Next {
        let Some(due) = self.run.revert_due() else { return self.await_keepers_exit(turn) };
        if let Some(effect) = self.pass_on_decision(turn) {
            return Next::Do(effect);
        }

        let is_responsible = self.role == Role::Owner || self.has_asked_for_revert();
        if is_responsible && !self.presence.has_keeper {
            return if self.keepers_started < MOST_KEEPERS { self.start_keeper() } else { Next::Do(self.conclude()) };
        }

        let gives_up = if self.is_being_reverted(due, turn) { self.follow_revert(turn) } else { self.offer(turn) };
        if gives_up || turn.wishes.leaves {
            return Next::Do(self.conclude());
        }
        Next::Do(Effect::Sleep(turn.pacing.poll))
    }

    fn await_keepers_exit(&mut self, turn: &Turn) -> Next {
        let decided_at = *self.decided_at.get_or_insert(turn.now.steady);
        if self.presence.has_keeper && turn.now.steady - decided_at < KEEPERS_EXIT {
            return Next::Do(Effect::Sleep(turn.pacing.poll / 4));
        }
        Next::Do(self.conclude())
    }

    /// The effect that makes the wanted decision known, if there is one that is not known yet.
    fn pass_on_decision(&mut self, turn: &Turn) -> Option<Effect> {
        if self.passed_on.is_some() {
            return None;
        }
        let wanted = self.wanted(turn)?;
        let is_undecided = self.run.standing == Standing::Undecided;
        if is_undecided
            && self.agreed.is_none()
            && let Some(run) = self.run.fleet
        {
            return Some(Effect::Agree { run, proposal: Some(wanted) });
        }
        let entry = match wanted {
            Decision::Kept if is_undecided => Entry::kept(),
            Decision::Kept => return None,
            Decision::Reverted => Entry::Reverting,
        };
        self.passed_on = Some(wanted);
        Some(self.run.record([entry]))
    }

    fn is_being_reverted(&self, due: Timestamp, turn: &Turn) -> bool {
        // If the journal cannot be written, it cannot say that the revert has begun.
        let is_late = due.duration_until(turn.now.wall).as_secs() >= 2;
        let has_begun = self.run.standing == Standing::Reverting || self.has_asked_for_revert() || is_late;
        has_begun && self.presence.has_keeper
    }

    /// Tells the user once that the run waits. Returns whether there is no point in staying.
    fn offer(&mut self, turn: &mut Turn) -> bool {
        if !self.has_announced {
            self.has_announced = true;
            turn.show(Notice::Waiting(Box::new(self.run.clone()), self.presence));
        }
        self.role != Role::Owner && (turn.wishes.quits > 0 || self.wanted(turn).is_some())
    }

    /// Tells the user how the revert gets on. Returns whether to leave it to its keeper.
    fn follow_revert(&mut self, turn: &mut Turn) -> bool {
        if self.revert_seen.is_none() {
            turn.show(Notice::Reverting);
        }
        let seen = *self.revert_seen.get_or_insert(RevertSeen { at: turn.now.steady, quits: turn.wishes.quits });

        let mut patience = WHILE_FAILING;
        if let Some(failure) = &self.run.revert_failure {
            if self.shown_failure.as_ref() != Some(&failure.cause) {
                self.shown_failure = Some(failure.cause.clone());
                turn.show(Progress::Retrying { cause: failure.cause.clone() });
            }
            if failure.is_lasting {
                patience = WHILE_REFUSED;
            }
        }
        let came_to_keep = self.role == Role::Messenger(Decision::Kept);
        let has_quit_again = turn.wishes.quits > seen.quits;
        came_to_keep || has_quit_again || turn.now.steady - seen.at > patience
    }

    fn verdict(&mut self, ledger: &Ledger) -> Verdict {
        // A failure to pass on a decision no longer matters once the run is decided.
        let failure = if self.run.revert_due().is_some() { self.failure.take() } else { None };
        Verdict {
            attempts: ledger.attempts_on(self.run.id).cloned().collect(),
            has_keeper: self.presence.has_keeper,
            failure,
            run: std::mem::take(&mut self.run),
        }
    }
}

impl Phase for Watching {
    fn step(&mut self, event: Event, turn: &mut Turn) -> Next {
        match event {
            Event::Start if self.wanted(turn).is_none() && self.run.standing == Standing::Undecided => {
                Next::Do(Effect::PreviewRevert(self.run.id))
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
                    self.start_keeper()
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
            Event::Journals(ledger) => Next::Leave(Ending::Watched(Box::new(self.verdict(&ledger)))),
            _ => Next::unexpected(),
        }
    }
}
