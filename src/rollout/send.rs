//! Sends a plan: journal it, start its keeper, check rights, send each call once its needs are met, read back.
//!
//! It fails only if the journal cannot be begun. After that, whatever goes wrong is in the report.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::settle::Settling;
use super::{
    Amendment, Approved, CALLED_OFF, Effect, Ending, Entry, Event, Fate, Gate, Next, Outcome, Payload, Phase, Prepared,
    Progress, Purpose, Run, Selection, Step, Turn,
};
use crate::analysis::quota;
use crate::engine::{Change, Fact, OwnWrite, OwnWrites, Receipt, Request, Wants};
use crate::model::{AwsError, Direction, ErrorKind, Failure, FailureKind, Pacing, Snapshot};

/// A server error in a dry run proves nothing either way, so after this many the plan goes on.
const UNCLEAR_DRY_RUNS: u32 = 3;
/// What AWS may say for a while of something that it has just created.
const NOT_THERE_YET: [&str; 4] = [
    "InvalidGroup.NotFound",
    "InvalidSecurityGroupID.NotFound",
    "InvalidPrefixListID.NotFound",
    "InvalidPrefixListId.NotFound",
];

#[derive(Clone, Debug)]
pub struct Report {
    pub run: Run,
    /// The groups concerned afterwards, if they could be read.
    pub snapshot: Option<Snapshot>,
    /// Why it stopped early.
    pub failure: Option<Failure>,
    /// It stopped only because someone else was there first, so a new plan may do the rest.
    pub is_overtaken: bool,
}

/// What the answer that is awaited is for.
enum Doing {
    Beginning,
    StartingKeeper,
    DryRunning(usize),
    /// At a gate of a run over many sites, or reading again after it.
    AwaitingTurn,
    AwaitingOthers,
    /// Reading what the next call would overwrite.
    Rechecking(usize),
    Announcing(usize),
    Sending(usize),
    /// Journalling an answer. A wait follows if the call is to be made again.
    Noting {
        will_retry: bool,
    },
    /// Reading, because a call's needs are not seen to be met, or its own outcome is unknown.
    Confirming {
        otherwise: String,
    },
    LearningQuota,
    ReadingBack,
    Amending(Vec<Amendment>),
    Finishing,
}

pub struct Sending {
    prepared: Arc<Prepared>,
    run: Run,
    doing: Doing,
    /// The steps still to be dry-run, last first.
    rehearsals: Vec<usize>,
    /// The step to send next, and how often it has been tried.
    next: usize,
    attempts: u32,
    /// The steps that give each fact that is not yet known to hold.
    givers: HashMap<Fact, Vec<usize>>,
    /// The first thing that went wrong. Only a revert sends anything after it.
    failure: Option<Failure>,
    is_stopped: bool,
    is_overtaken: bool,
    /// In a fleet it may send nothing until it has.
    has_turn: bool,
    quota: Option<Amendment>,
    snapshot: Option<Snapshot>,
    unsaved: Option<Failure>,
}

impl Sending {
    pub fn new(Approved { prepared, consent, fleet }: &Approved, actor: String) -> Self {
        let step = |Payload { call, body }: &Payload| Step {
            action: call.action().to_owned(),
            body: body.clone(),
            resource: call.resource(),
            name: prepared.snapshot.name_of(&call.resource()).to_owned(),
            label: prepared.snapshot.label_of(&call.resource()).into_owned(),
            effects: call.effects.clone(),
            ..Step::default()
        };
        let mut run = Run::default();
        run.site = prepared.site.clone();
        run.actor = actor;
        run.reason = consent.reason.clone();
        run.digest = prepared.digest();
        run.hold = prepared.hold.clone();
        run.steps = prepared.payloads.iter().map(step).collect();
        run.purpose = match prepared.selection {
            Selection::Staged => Purpose::Staged,
            Selection::Alone { .. } => Purpose::Alone(prepared.merged.changeset.clone()),
            Selection::Revert(of) => Purpose::Revert(of),
        };
        run.is_blind = prepared.is_blind;
        run.fleet = *fleet;
        let mut givers: HashMap<Fact, Vec<usize>> = HashMap::new();
        for (index, payload) in prepared.payloads.iter().enumerate() {
            for fact in payload.call.gives.iter() {
                givers.entry(fact.clone()).or_default().push(index);
            }
        }
        Self {
            prepared: Arc::clone(prepared),
            // Half a revert is better than none, so it goes ahead whatever it may be denied.
            // A lone call cannot stop halfway.
            rehearsals: if run.reverts().is_some() || (run.steps.len() == 1 && fleet.is_none()) {
                Vec::new()
            } else {
                rehearsals(&prepared.payloads)
            },
            has_turn: fleet.is_none(),
            run,
            doing: Doing::Beginning,
            next: 0,
            attempts: 0,
            givers,
            failure: None,
            is_stopped: false,
            is_overtaken: false,
            quota: None,
            snapshot: None,
            unsaved: None,
        }
    }

    fn stop(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
        self.is_stopped = true;
    }

    fn doing(&mut self, doing: Doing, effect: Effect) -> Next {
        self.doing = doing;
        Next::Do(effect)
    }

    fn settling(&mut self, doing: Doing) -> Next {
        self.doing = doing;
        Next::enter(Settling::new(std::mem::take(&mut self.run)))
    }

    fn send(&self, index: usize, is_dry_run: bool) -> Effect {
        let step = &self.run.steps[index];
        let site = self.prepared.site.clone();
        let call = self.prepared.payloads[index].call.with_effects(step.effects.clone());
        Effect::Send { site, call, body: step.body.clone(), is_dry_run }
    }

    /// The least advanced fate among the calls that this step waits for, if it still has to.
    fn awaited(&mut self, index: usize) -> Option<Fate> {
        for fact in &self.prepared.payloads[index].call.needs {
            let fates = self.givers.get(fact).into_iter().flatten().map(|giver| &self.run.steps[*giver]);
            let holds = |step: &&Step| step.is_borne_out() || (step.fate == Fate::Accepted && !fact.must_be_seen());
            if let Some(fate) =
                fates.filter(|step| !holds(step)).map(|step| step.fate).min_by_key(|fate| fate.is_unsettled())
            {
                return Some(fate);
            }
            self.givers.remove(fact);
        }
        None
    }

    /// Whatever is to be done next, now that nothing is awaited.
    fn advance(&mut self, turn: &mut Turn) -> Next {
        if let Some(quota) = self.quota.take() {
            return self.doing(Doing::LearningQuota, Effect::Amend(quota));
        }
        let is_over = self.next == self.run.steps.len();
        if turn.wishes.halts && !is_over && self.run.reverts().is_none() {
            self.stop(Failure::failed("stopped on request"));
        }
        if self.is_stopped || is_over {
            return if self.run.may_have_changed_anything() { self.settling(Doing::ReadingBack) } else { self.sent() };
        }
        if let Some(&index) = self.rehearsals.last() {
            return self.doing(Doing::DryRunning(index), self.send(index, true));
        }
        if !self.has_turn {
            return self.doing(Doing::AwaitingTurn, Effect::Gate(Gate::Rehearsed));
        }
        let index = self.next;
        let step = &self.run.steps[self.next];
        // A server that ignores DryRun has made the change already.
        if step.fate.has_landed() {
            return self.move_on(turn);
        }
        let lacks_rule_id = step.effects.iter().filter_map(Change::before).any(|before| before.id.named().is_none());
        match self.awaited(index) {
            Some(fate) if fate.is_unsettled() => self.settling(Doing::Confirming {
                otherwise: "an earlier call is not confirmed, so nothing that relies on it was sent".to_owned(),
            }),
            Some(_) => self.move_on(turn),
            None if lacks_rule_id => {
                let name = &self.run.steps[index].label;
                self.stop(Failure::failed(format!("{name} did not come with the rules that were expected")));
                self.advance(turn)
            }
            // Reads that lag could only stop a revert that goes by the journal.
            None if self.prepared.payloads[index].call.request.overwrites() && !self.run.is_blind => {
                let read = Effect::Read(Wants::to_see(&self.run.steps[index].effects));
                self.doing(Doing::Rechecking(index), read)
            }
            None => self.announce(index, turn),
        }
    }

    fn announce(&mut self, step: usize, turn: &mut Turn) -> Next {
        turn.show(Progress::Sending {
            step,
            of: self.run.steps.len(),
            action: self.prepared.payloads[step].call.action(),
        });
        self.doing(Doing::Announcing(step), self.run.record([Entry::Sending { step }]))
    }

    fn rechecked(&mut self, index: usize, read: Result<Box<Snapshot>, Failure>, turn: &mut Turn) -> Next {
        let step = &self.run.steps[index];
        match read {
            Ok(read) if step.effects.iter().all(|effect| effect.starts_from(&read)) => {
                return self.announce(index, turn);
            }
            Ok(_) => {
                self.is_overtaken = self.failure.is_none();
                self.stop(Failure::new(FailureKind::Unsettled, format!("{} was changed meanwhile", step.label)));
            }
            Err(failure) => self.stop(failure),
        }
        self.advance(turn)
    }

    /// Takes back the run from a phase that has read, and may have found that AWS gave up on a call.
    fn resume(&mut self, run: Run) {
        self.run = run;
        let failed = self.run.steps.iter().find(|step| step.code.as_deref() == Some(Step::FAILED_LATER));
        if let Some(cause) = failed.and_then(|step| step.error.clone()) {
            self.failure.get_or_insert(Failure::failed(cause));
            self.is_stopped |= self.run.reverts().is_none();
        }
    }

    fn move_on(&mut self, turn: &mut Turn) -> Next {
        // A loop and not one call for each, since a refusal can leave thousands of calls without their needs.
        self.next += 1;
        self.attempts = 0;
        while self.next < self.run.steps.len() && self.awaited(self.next).is_some_and(|fate| !fate.is_unsettled()) {
            self.next += 1;
        }
        self.advance(turn)
    }

    /// Only a denial shows that the plan would stop halfway, but no answer at all does not show that it would not.
    fn dry_run_answered(&mut self, step: usize, answer: Result<Receipt, AwsError>) -> Next {
        self.attempts += 1;
        let error = match answer {
            Err(error) => error,
            Ok(receipt) => {
                // This server ignores DryRun. Asking again would make more changes.
                self.rehearsals = Vec::new();
                self.attempts = 0;
                let entries = [Entry::DryRun { step, answer: "ignored".to_owned() }, Entry::accepted(step, receipt)];
                return self.doing(Doing::Noting { will_retry: false }, self.run.record(entries));
            }
        };
        let will_retry = match error.kind {
            ErrorKind::Throttled => self.attempts < Pacing::THROTTLED_ATTEMPTS,
            ErrorKind::Unreachable | ErrorKind::TimedOut | ErrorKind::Broken => self.attempts < UNCLEAR_DRY_RUNS,
            _ => false,
        };
        let entry = Entry::DryRun { step, answer: error.brief() };
        if !will_retry {
            _ = self.rehearsals.pop();
            self.attempts = 0;
            // In a fleet, a site that does not answer stops the whole before it has begun.
            if error.kind != ErrorKind::Rejected && (!error.leaves_outcome_unknown() || self.run.fleet.is_some()) {
                let failure = Failure::from(error);
                self.stop(Failure { message: format!("the permission check failed: {failure}"), ..failure });
            }
        }
        self.doing(Doing::Noting { will_retry }, self.run.record([entry]))
    }

    /// A call is made again only after an answer that proves that it did nothing and may yet work.
    fn answered(&mut self, step: usize, answer: Result<Receipt, AwsError>) -> Next {
        self.attempts += 1;
        let error = match answer {
            Err(error) => error,
            Ok(receipt) => {
                self.next = step + 1;
                self.attempts = 0;
                return self
                    .doing(Doing::Noting { will_retry: false }, self.run.record([Entry::accepted(step, receipt)]));
            }
        };
        let is_too_early =
            self.prepared.payloads[step].call.has_blanks() && NOT_THERE_YET.iter().any(|code| error.has_code(code));
        let will_retry =
            (error.kind == ErrorKind::Throttled || is_too_early) && self.attempts < Pacing::THROTTLED_ATTEMPTS;
        let record = self.run.record([failed(step, &error)]);
        self.is_overtaken = self.failure.is_none() && Request::OVERTAKEN.iter().any(|code| error.has_code(code));
        if error.has_code("RulesPerSecurityGroupLimitExceeded") {
            self.quota = self.quota_shown_by(step);
        }
        match error.kind {
            _ if will_retry || error.leaves_outcome_unknown() => {}
            // A revert goes on with the calls that do not need this one.
            ErrorKind::Rejected | ErrorKind::Denied if self.run.reverts().is_some() => {
                self.failure.get_or_insert(error.into());
                self.next = step + 1;
                self.attempts = 0;
            }
            _ => self.stop(error.into()),
        }
        self.doing(Doing::Noting { will_retry }, record)
    }

    fn noted(&mut self, will_retry: bool, turn: &mut Turn) -> Next {
        let unknown = self.run.steps.get(self.next).filter(|step| step.fate == Fate::Unknown);
        match unknown.and_then(|step| step.error.clone()) {
            _ if self.is_stopped => self.advance(turn),
            Some(otherwise) => self.settling(Doing::Confirming { otherwise }),
            None if will_retry => {
                let wait = turn.pacing.wait(self.attempts);
                turn.show(Progress::Throttled { wait });
                Next::Do(Effect::Sleep(wait))
            }
            None => self.advance(turn),
        }
    }

    /// The limit is at least what the group holds, and below what was refused.
    fn quota_shown_by(&self, step: usize) -> Option<Amendment> {
        let Prepared { snapshot, policy, .. } = &*self.prepared;
        let call = &self.prepared.payloads[step].call;
        let (Request::Authorize(direction), group) = (call.request, snapshot.group(call.resource().group()?)?) else {
            return None;
        };
        let [inbound, outbound] =
            Direction::BOTH.map(|direction| quota::fullest(group.plain_rules(), direction, snapshot));
        let earlier = self.run.steps[..step].iter().filter(|earlier| earlier.resource == self.run.steps[step].resource);
        let added = earlier
            .flat_map(|earlier| &earlier.effects)
            .chain(&call.effects)
            .filter(|effect| effect.before().is_none());
        let refused = quota::fullest(group.plain_rules().chain(added.filter_map(Change::after)), direction, snapshot);
        let limit =
            quota::limit(group, snapshot, policy).rules.min(refused.saturating_sub(1)).max(inbound).max(outbound);
        Some(Amendment::LearnQuota(self.run.steps[step].resource.group()?.clone(), limit))
    }

    /// The sites before it may have taken a while.
    fn take_turn(&mut self, may_send: bool, turn: &mut Turn) -> Next {
        self.has_turn = true;
        if !may_send {
            self.stop(Failure::failed(CALLED_OFF));
        } else if turn.now.steady.saturating_sub(self.prepared.read_at.steady) >= super::apply::FRESH
            && !self.run.may_have_changed_anything()
        {
            return self.doing(
                Doing::AwaitingTurn,
                Effect::PrepareAgain(Arc::clone(&self.prepared), self.prepared.merged.changeset.clone()),
            );
        }
        self.advance(turn)
    }

    fn sent(&mut self) -> Next {
        let gate = Gate::Sent { is_whole: self.run.is_complete() };
        if self.run.fleet.is_some() { self.doing(Doing::AwaitingOthers, Effect::Gate(gate)) } else { self.amend() }
    }

    fn amend(&mut self) -> Next {
        let mut amendments = Vec::new();
        if let Selection::Alone { unsent } = &self.prepared.selection
            && !unsent.is_empty()
            && self.run.may_have_changed_anything()
        {
            amendments.push(Amendment::DropUnsent(unsent.clone()));
        }
        // If its keeper took it for dead, that has seen to the draft.
        if self.run.reverts().is_none() && self.run.is_unfinished() {
            amendments.push(Amendment::Leftovers(Box::new(self.run.clone())));
        }
        self.amend_with(amendments)
    }

    fn amend_with(&mut self, mut amendments: Vec<Amendment>) -> Next {
        if let Some(amendment) = amendments.pop() {
            return self.doing(Doing::Amending(amendments), Effect::Amend(amendment));
        }
        let cause = self.failure.as_ref().map(Failure::for_journal);
        // An unfinished journal makes the next start save the draft instead.
        let finished = self.unsaved.is_none().then_some(Entry::Finished { cause });
        self.doing(Doing::Finishing, self.run.record(finished))
    }

    fn report(&mut self, unrecorded: Option<Failure>, turn: &mut Turn) -> Next {
        let mut run = std::mem::take(&mut self.run);
        let unsaved = self.unsaved.iter().map(|failure| format!("the draft could not be updated: {failure}"));
        let causes = self.failure.iter().map(ToString::to_string).chain(unsaved);
        run.stop_cause =
            causes.reduce(|first, second| format!("{first}; {second}")).or(unrecorded.map(|failure| failure.message));
        // The last read may come from a server that has not seen what an earlier one showed.
        let confirmed = run.confirmed().into_iter().map(|landed| OwnWrite { run: run.id, at: turn.now.wall, landed });
        let own = OwnWrites { landed: confirmed.collect(), waiting: Vec::new() };
        let known = |read: Snapshot| own.lag(&read, turn.now.wall).map_or(read, |lag| lag.expected);
        let snapshot = self.snapshot.take().map(known);
        turn.effects.push(Effect::Close(run.id));
        Next::Leave(Ending::Sent(Box::new(Report {
            run,
            snapshot,
            failure: self.failure.take(),
            is_overtaken: self.is_overtaken,
        })))
    }

    fn begun(&mut self, turn: &mut Turn) -> Next {
        if !self.rehearsals.is_empty() && !self.is_stopped {
            turn.show(Progress::CheckingRights);
        }
        self.advance(turn)
    }
}

impl Phase for Sending {
    fn step(&mut self, event: Event, turn: &mut Turn) -> Next {
        match (std::mem::replace(&mut self.doing, Doing::Beginning), event) {
            (Doing::Beginning, Event::Start) => {
                self.run.started = turn.now.wall;
                Next::Do(Effect::Begin(Box::new(self.run.clone())))
            }
            (Doing::Beginning, Event::Begun(Err(failure))) => {
                Next::fail(Failure::failed(format!("{failure}. Without a journal, nothing was sent")))
            }
            (Doing::Beginning, Event::Begun(Ok((id, length)))) => {
                self.run.id = id;
                self.run.length = length;
                match self.run.hold {
                    Some(_) => self.doing(Doing::StartingKeeper, Effect::StartKeeper { run: id, at_once: false }),
                    None => self.begun(turn),
                }
            }
            (Doing::StartingKeeper, Event::Done(started)) => {
                if let Err(failure) = started {
                    self.stop(Failure {
                        message: format!("{failure}. Nothing could revert the run, so nothing was sent"),
                        ..failure
                    });
                }
                self.begun(turn)
            }
            (Doing::DryRunning(step), Event::Answered(answer)) => self.dry_run_answered(step, answer),
            (Doing::AwaitingTurn, Event::Passed(may_send)) => self.take_turn(may_send, turn),
            (Doing::AwaitingTurn, Event::Prepared(current)) => {
                match current {
                    Ok(current) if current.is_as_reviewed(&self.prepared) => {}
                    Ok(_) => self.stop(Failure::failed("something changed there since the review")),
                    Err(failure) => self.stop(failure),
                }
                self.advance(turn)
            }
            (Doing::AwaitingOthers, Event::Passed(_)) => self.amend(),
            (Doing::Rechecking(step), Event::Read(read)) => self.rechecked(step, read, turn),
            (Doing::Announcing(step), Event::Recorded(recorded)) => {
                match self.run.absorb(recorded) {
                    Ok(()) if self.run.steps[step].fate == Fate::Unknown && !self.run.is_taken_back() => {
                        return self.doing(Doing::Sending(step), self.send(step, false));
                    }
                    Ok(()) => self.stop(Failure::failed("its revert has begun")),
                    Err(failure) => self.stop(failure),
                }
                self.advance(turn)
            }
            (Doing::Sending(step), Event::Answered(answer)) => self.answered(step, answer),
            (Doing::Noting { will_retry }, Event::Recorded(recorded)) => {
                self.run.absorb(recorded).unwrap_or_else(|failure| self.stop(failure));
                self.noted(will_retry, turn)
            }
            // The refusal is what the user must hear of, even if the draft cannot be written.
            (Doing::LearningQuota, Event::Done(_)) | (_, Event::Woke) => self.advance(turn),
            (Doing::Confirming { otherwise }, Event::Ended(Ending::Settled(run, read))) => {
                self.resume(*run);
                match read {
                    Err(failure) => self.stop(failure),
                    Ok(_) if self.run.is_unsettled() => self.stop(Failure::new(FailureKind::Unsettled, otherwise)),
                    Ok(_) => {}
                }
                self.advance(turn)
            }
            (Doing::ReadingBack, Event::Ended(Ending::Settled(run, read))) => {
                self.resume(*run);
                self.snapshot = read.map_err(|failure| self.stop(failure)).ok().map(|read| *read);
                self.sent()
            }
            (Doing::Amending(rest), Event::Done(saved)) => {
                self.unsaved = self.unsaved.take().or(saved.err());
                self.amend_with(rest)
            }
            (Doing::Finishing, Event::Recorded(recorded)) => {
                let unrecorded = self.run.absorb(recorded).err();
                self.report(unrecorded, turn)
            }
            _ => Next::unexpected(),
        }
    }
}

/// One call of each kind for each group, last first.
fn rehearsals(payloads: &[Payload]) -> Vec<usize> {
    let mut seen = HashSet::new();
    let mut is_new = |Payload { call, body }: &Payload| {
        call.can_dry_run() && seen.insert((call.action(), call.resource(), body.contains("TagSpecification")))
    };
    let mut steps: Vec<usize> = (0..payloads.len()).filter(|step| is_new(&payloads[*step])).collect();
    steps.reverse();
    steps
}

fn failed(step: usize, error: &AwsError) -> Entry {
    let outcome = match error.code {
        _ if error.leaves_outcome_unknown() => Outcome::Unknown,
        Some(_) => Outcome::Rejected,
        None => Outcome::NotSent,
    };
    // What a credential helper printed stays out of the journal.
    let said = if error.kind == ErrorKind::Credentials { error.brief() } else { error.message.clone() };
    let request_id = error.request_id.clone();
    let code = error.code.clone();
    Entry::Answered { step, outcome, request_id, error: Some(said), made: None, code, rule_ids: Vec::new() }
}
