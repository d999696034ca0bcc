//! Drives the rollouts of a fleet's sites together, so that to whoever shows them they are one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::join_all;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::sync::mpsc::UnboundedSender;

use super::{FleetPlan, Member, Miss};
use crate::model::{Failure, SiteName};
use crate::rollout::{
    Applied, CALLED_OFF, Consent, FleetPart, FleetRun, Gate, Notice, Progress, Role, Run, Turns, Verdict,
};
use crate::workflow::{self, Link, Remote};

/// What macOS allows at most, where the hard limit is "unlimited".
const ENOUGH_FILES: u64 = 10_240;

#[derive(Clone, Debug)]
pub enum FleetApplied {
    Ran(FleetVerdict),
    /// Something changed since the review, and nothing was sent.
    NeedsReview(FleetPlan),
}

#[derive(Clone, Debug)]
pub struct FleetVerdict {
    pub run: FleetRun,
    /// Of the sites at which it waited to be kept.
    pub verdicts: Vec<(SiteName, Verdict)>,
}

/// Passes on what the sites tell, and says only once what they all do.
struct Relay {
    to: UnboundedSender<Notice>,
    run: FleetRun,
    is_sending: Vec<bool>,
    /// What comes after the report of the whole.
    held: Vec<Notice>,
    /// How many sites have yet to say that they wait.
    unannounced: usize,
    is_checking: bool,
    is_reverting: bool,
}

impl Relay {
    fn hear(&mut self, place: usize, notice: Notice) {
        let at = |notice| Notice::At(Box::new((self.run.parts[place].name.clone(), notice)));
        match notice {
            Notice::Ran(report) => {
                self.unannounced += usize::from(report.run.revert_due().is_some());
                self.has_sent(place, Ok(Some(report.run.clone())));
            }
            Notice::Progress(Progress::Rereading | Progress::Reading { again: false }) => {}
            Notice::Progress(Progress::CheckingRights) if std::mem::replace(&mut self.is_checking, true) => {}
            Notice::Progress(Progress::CheckingRights) => _ = self.to.send(notice),
            Notice::Progress(_) => _ = self.to.send(at(notice)),
            Notice::Waiting(..) => {
                self.unannounced = self.unannounced.saturating_sub(1);
                self.held.retain(|earlier| !matches!(earlier, Notice::Waiting(..)));
                self.held.push(notice);
            }
            Notice::Reverting if std::mem::replace(&mut self.is_reverting, true) => {}
            Notice::Reverting => self.held = vec![notice],
            notice => {
                self.held.insert(self.held.partition_point(|earlier| matches!(earlier, Notice::At(_))), at(notice))
            }
        }
        if !self.is_sending.contains(&true) && (self.unannounced == 0 || self.is_reverting) {
            self.held.drain(..).for_each(|notice| _ = self.to.send(notice));
        }
    }

    fn has_sent(&mut self, place: usize, run: Result<Option<Run>, Failure>) {
        if std::mem::take(&mut self.is_sending[place]) {
            self.run.parts[place].run = run;
            if !self.is_sending.contains(&true) && self.run.runs().next().is_some() {
                let _ = self.to.send(Notice::FleetRan(Arc::new(self.run.clone())));
            }
        }
    }
}

/// Runs a rollout for each part of the run, and returns how they ended, with the run as they left it.
async fn together<T, F: Future<Output = Result<T, Failure>>>(
    run: FleetRun,
    is_sending: bool,
    mut link: Link,
    rollout: impl Fn(usize, Link) -> F,
) -> (FleetRun, Vec<Result<T, Failure>>) {
    let sites = run.parts.len();
    let unannounced = run.runs().count();
    let turns = tokio::sync::watch::Sender::new(Turns::new(sites));
    let is_sending = vec![is_sending; sites];
    let relay = Mutex::new(Relay {
        to: link.notices,
        run,
        is_sending,
        held: Vec::new(),
        unannounced,
        is_checking: false,
        is_reverting: false,
    });
    let lock = || -> MutexGuard<Relay> { relay.lock().unwrap_or_else(PoisonError::into_inner) };
    let mut wishes = Vec::new();
    let mut rollouts = Vec::new();
    let turns = &turns;
    for place in 0..sites {
        let (own, Remote { mut notices, wishes: wish }) = Link::new();
        let rollout = Box::pin(rollout(place, Link { turn: Some((turns.clone(), place)), ..own }));
        wishes.push(wish);
        rollouts.push(async move {
            let pass_on = async {
                while let Some(notice) = notices.recv().await {
                    lock().hear(place, notice);
                }
            };
            let (ending, ()) = tokio::join!(rollout, pass_on);
            turns.send_modify(|turns| turns.arrive(place, Gate::Sent { is_whole: false }));
            let failure = ending.as_ref().err().filter(|failure| failure.message != CALLED_OFF);
            lock().has_sent(place, failure.cloned().map_or(Ok(None), Err));
            ending
        });
    }
    let pass_wishes = async {
        while let Some(wish) = link.wishes.recv().await {
            wishes.iter().for_each(|site| _ = site.send(wish));
        }
        std::future::pending().await
    };
    let endings = tokio::select! { biased; never = pass_wishes => never, endings = join_all(rollouts) => endings };
    let run = std::mem::take(&mut lock().run);
    (run, endings)
}

impl FleetVerdict {
    fn of(mut run: FleetRun, verdicts: impl Iterator<Item = Option<Verdict>>) -> Self {
        let decided = run.parts.iter_mut().zip(verdicts).filter_map(|(part, verdict)| {
            part.run = Ok(Some(verdict.as_ref()?.run.clone()));
            Some((part.name.clone(), verdict?))
        });
        Self { verdicts: decided.collect(), run }
    }
}

pub async fn apply(mut plan: FleetPlan, consent: Consent, link: Link) -> Result<FleetApplied, Failure> {
    plan.check(consent.expected_digest.as_deref()).and_then(|()| plan.check_writable())?;
    let consent = Consent { expected_digest: None, ..consent };
    let approved =
        plan.plans().map(|prepared| prepared.clone().approve(consent.clone())).collect::<Result<Vec<_>, _>>()?;
    let Some((first, _)) = plan.parts.first() else { return Ok(FleetApplied::NeedsReview(plan)) };
    // Every site holds its locks until the last is done.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.current.map(|current| current.max(files.maximum.unwrap_or(ENOUGH_FILES).min(ENOUGH_FILES)));
    let _ = setrlimit(Resource::Nofile, files);

    let parts = plan.parts.iter().map(|(member, _)| FleetPart { name: member.name.clone(), run: Ok(None) }).collect();
    let mut run = FleetRun { started: first.session.now().wall, digest: plan.digest(), parts, ..FleetRun::default() };
    run.id = first.session.options.folders().fleet_runs().begin(&run)?;
    let id = run.id;
    let members = &plan.parts;
    let rollout =
        |place: usize, link| workflow::apply(&members[place].0.session, approved[place].clone().within(id), link);
    let (run, endings) = together(run, true, link, rollout).await;
    if run.runs().next().is_some() {
        let verdict =
            |ending| if let Ok(Applied::Ran(_, verdict)) = ending { verdict.map(|verdict| *verdict) } else { None };
        return Ok(FleetApplied::Ran(FleetVerdict::of(run, endings.into_iter().map(verdict))));
    }
    let missed =
        run.parts.into_iter().filter_map(|part| Some(Miss { failure: part.run.err()?, place: part.name.to_string() }));
    Miss::any(&Vec::from_iter(missed), "nothing was sent")?;
    for ((_, prepared), ending) in plan.parts.iter_mut().zip(endings) {
        if let Ok(Applied::NeedsReview(current, _)) = ending {
            *prepared = *current;
        }
    }
    plan.parts.retain(|(_, prepared)| !prepared.merged.changeset.is_empty());
    Ok(FleetApplied::NeedsReview(plan))
}

/// At those of the members where the run has changed something.
pub async fn watch(
    mut run: FleetRun,
    members: &[(Member, ())],
    role: Role,
    link: Link,
) -> Result<FleetVerdict, Failure> {
    let member = |part: &FleetPart| members.iter().find(|(member, ())| member.name.site == part.name.site);
    run.parts.retain(|part| member(part).is_some() && part.run().is_some_and(Run::may_have_changed_anything));
    let parts: Vec<_> = run.parts.iter().filter_map(|part| Some((&member(part)?.0, part.run()?.clone()))).collect();
    let rollout = |place: usize, link| workflow::watch(&parts[place].0.session, parts[place].1.clone(), role, link);
    let (run, endings) = together(run, false, link, rollout).await;
    let failed =
        parts.iter().zip(&endings).find_map(|((member, _), ending)| Some(member.blame(ending.as_ref().err()?.clone())));
    failed.map_or_else(|| Ok(FleetVerdict::of(run, endings.into_iter().map(Result::ok))), Err)
}
