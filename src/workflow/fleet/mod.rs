//! Work at 1..n sites. Each is an ordinary [`Session`], so whatever works on one site works on a fleet.

mod act;
mod discover;
mod elsewhere;
mod history;
mod plan;
mod relay;
mod runs;
mod send;
mod since;
mod staging;
mod undo;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;

use super::{Session, Spread, Workspace};
use crate::aws::ConcurrencyLimit;
use crate::model::text::some_of;
use crate::model::{Failure, Site, SiteName};

pub use discover::visit;
pub use history::{RunHistory, RunList};
pub use plan::{FleetPlan, prepare_alone, prepare_staged, prepare_tried};
pub use runs::{Recovered, recover, resume_countdowns};
pub use send::{FinishedRun, RunOutcome, RunStatus, apply, watch};
pub use since::LaterRuns;
#[cfg(test)]
pub use staging::with_intent;
pub use staging::{TriedIntent, save, stage, try_intent};

/// Enough to keep every request's slot busy.
const SITES_AT_ONCE: usize = 64;

/// One site of a fleet, whose account is known.
#[derive(Clone, Debug)]
pub struct Member {
    pub session: Arc<Session>,
    pub workspace: Workspace,
    pub name: SiteName,
}

/// A site, or a whole account, at which some work failed.
#[derive(Clone, Debug)]
pub struct SiteError {
    pub place: String,
    pub failure: Failure,
}

/// What came of some work at each site, in the order of the sites.
#[derive(Clone, Debug)]
pub struct Fleet<T> {
    pub sites: Vec<(Member, T)>,
    pub missed: Vec<SiteError>,
    pub spread: Spread,
    tally: Arc<VisitProgress>,
}

/// How many sites there is work at, and how many of them have answered.
#[derive(Debug, Default)]
pub struct VisitProgress {
    pub sites: AtomicU64,
    pub answered: AtomicU64,
}

/// Tells how visiting a fleet gets on.
pub enum VisitEvent<'a, T> {
    Found(&'a Member),
    Answered(&'a Member, &'a Result<T, Failure>),
    Missed(&'a SiteError),
}

fn slots() -> ConcurrencyLimit {
    ConcurrencyLimit::new(SITES_AT_ONCE, tokio::sync::Semaphore::MAX_PERMITS)
}

impl SiteError {
    /// Fails as the first did, and names them all after `outcome`.
    pub(super) fn any(missed: &[Self], outcome: &str) -> Result<(), Failure> {
        let Some(first) = missed.first() else { return Ok(()) };
        let mut message = outcome.to_owned();
        for Self { place, failure } in missed {
            message += &format!("\n  {place}: {failure}");
        }
        Err(Failure::new(first.failure.kind, message))
    }
}

impl Member {
    /// Asks STS, unless the session has done so.
    pub async fn of(session: Arc<Session>) -> Result<Self, Failure> {
        let workspace = session.workspace().await?.clone();
        Ok(Self { name: workspace.name(), workspace, session })
    }

    /// Says in the failure's message that it happened here.
    pub(super) fn named_in(&self, failure: Failure) -> Failure {
        Failure { message: format!("{}: {failure}", self.name), ..failure }
    }
}

impl<T> Fleet<T> {
    fn of(mut answers: Vec<(Member, Result<T, Failure>)>, mut missed: Vec<SiteError>, spread: Spread) -> Self {
        answers.sort_by_cached_key(|(member, _)| member.name.rank());
        let mut sites = Vec::new();
        for (member, answer) in answers {
            match answer {
                Ok(answer) => sites.push((member, answer)),
                Err(failure) => missed.push(SiteError { place: member.name.to_string(), failure }),
            }
        }
        Self { sites, missed, spread, tally: Arc::default() }
    }

    pub fn of_answers(answers: Vec<(Member, T)>, spread: Spread) -> Self {
        Self::of(answers.into_iter().map(|(member, answer)| (member, Ok(answer))).collect(), Vec::new(), spread)
    }

    pub fn of_one(member: Member, answer: T) -> Self {
        Self::of_answers(vec![(member, answer)], Spread::OneSite)
    }

    /// More work at every site that has answered so far.
    pub async fn then<U, F: Future<Output = Result<U, Failure>>>(self, work: impl Fn(Member, T) -> F) -> Fleet<U> {
        let slots = &slots();
        let work = &work;
        let tally = &self.tally;
        tally.sites.store(self.sites.len() as u64, Relaxed);
        tally.answered.store(0, Relaxed);
        let answer = |(member, earlier): (Member, T)| async move {
            let answer = slots.run(|| work(member.clone(), earlier)).await;
            tally.answered.fetch_add(1, Relaxed);
            (member, answer)
        };
        let answers = join_all(self.sites.into_iter().map(answer)).await;
        Fleet { tally: Arc::clone(tally), ..Fleet::of(answers, self.missed, self.spread) }
    }

    /// The notes in each site's answer, each with the name of its site.
    pub fn notes(&self, of: impl Fn(&T) -> &Vec<String>) -> Vec<(String, String)> {
        let mut notes = Vec::new();
        for (member, answer) in &self.sites {
            notes.extend(of(answer).iter().map(|note| (member.name.to_string(), note.clone())));
        }
        notes
    }

    /// Leaves out the sites for which there is nothing.
    pub fn filter_map<U>(self, mut pick: impl FnMut(&Member, T) -> Option<U>) -> Fleet<U> {
        let mut sites = Vec::new();
        for (member, earlier) in self.sites {
            if let Some(picked) = pick(&member, earlier) {
                sites.push((member, picked));
            }
        }
        Fleet { sites, missed: self.missed, spread: self.spread, tally: self.tally }
    }

    /// Narrows it to the sites of a run or a change, each of which it must have. The others no longer matter.
    pub fn exactly(self, sites: &[&Site], what: &str) -> Result<Self, Failure> {
        let is_absent = |site: &&&Site| self.sites.iter().all(|(member, _)| member.name.site != ***site);
        let absent = some_of(sites.iter().filter(is_absent), 5);
        if !absent.is_empty() {
            self.whole(&format!("{what} also covers {absent}, which could not be reached"))?;
            let advice = "Add --profiles or --org, and --regions or --all-regions, so that they are included";
            return Err(Failure::refused(format!("{what} also covers {absent}, which your flags leave out. {advice}")));
        }
        let wanted = self.filter_map(|member, earlier| sites.contains(&&member.name.site).then_some(earlier));
        Ok(Self { missed: Vec::new(), ..wanted })
    }

    /// For what must not be done at some sites only. On a fleet, `otherwise` heads the list of failures.
    pub fn whole(self, otherwise: &str) -> Result<Vec<(Member, T)>, Failure> {
        let fleet = self.unless_alone()?;
        SiteError::any(&fleet.missed, otherwise)?;
        Ok(fleet.sites)
    }

    /// A fleet goes on without a site that failed. If that was the command's only site, the command fails with it.
    pub fn unless_alone(self) -> Result<Self, Failure> {
        match self.missed.first() {
            Some(site_error) if !self.spread.is_fleet() => Err(site_error.failure.clone()),
            _ => Ok(self),
        }
    }
}

impl Fleet<()> {
    /// Of sites that were found earlier.
    pub fn known(members: impl IntoIterator<Item = Member>, missed: Vec<SiteError>) -> Self {
        Self::of(members.into_iter().map(|member| (member, Ok(()))).collect(), missed, Spread::Accounts)
    }
}
