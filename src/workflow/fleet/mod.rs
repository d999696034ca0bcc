//! Many sites at once. Each is an ordinary [`Session`], so whatever works on one site works on a fleet.

mod discover;
mod history;
mod plan;
mod relay;
mod runs;
mod send;
mod undo;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;

use super::{Options, Session, Workspace, load};
use crate::analysis::Policy;
use crate::aws::Slots;
use crate::engine::{Changeset, Wants};
use crate::model::text::some_of;
use crate::model::{AccountId, Failure, GroupId, RuleId, Site, SiteName, Snapshot};
use crate::store::config::Span;

pub use discover::visit;
pub use history::{RunHistory, RunList, RunScope};
pub use plan::{FleetPlan, discard, named_edits, prepare_alone, prepare_staged, stage, with_intent};
pub use runs::{Recovered, recover, resume_countdowns};
pub use send::{FleetApplied, FleetVerdict, RunStatus, apply, watch};

/// Enough to keep every request's slot busy.
const SITES_AT_ONCE: usize = 64;

/// One site of a fleet, whose account is known.
#[derive(Clone, Debug)]
pub struct Member {
    pub session: Arc<Session>,
    pub workspace: Workspace,
    pub name: SiteName,
}

/// A site, or a whole account, of which nothing is known.
#[derive(Clone, Debug)]
pub struct Miss {
    pub place: String,
    pub failure: Failure,
}

/// What came of some work at each site, in the order of the sites.
#[derive(Debug)]
pub struct Fleet<T> {
    pub sites: Vec<(Member, T)>,
    pub missed: Vec<Miss>,
    tally: Arc<Tally>,
}

/// How many sites there is work at, and how many of them have answered.
#[derive(Debug, Default)]
pub struct Tally {
    pub sites: AtomicU64,
    pub answered: AtomicU64,
}

/// Tells how visiting a fleet gets on.
pub enum News<'a, T> {
    Found(&'a Member),
    Answered(&'a Member, &'a Result<T, Failure>),
    Missed(&'a Miss),
}

fn slots() -> Slots {
    Slots::new(SITES_AT_ONCE, tokio::sync::Semaphore::MAX_PERMITS)
}

impl Miss {
    /// Fails as the first did, and names them all.
    fn any(missed: &[Self], outcome: &str) -> Result<(), Failure> {
        let Some(first) = missed.first() else { return Ok(()) };
        let causes: String = missed.iter().map(|Self { place, failure }| format!("\n  {place}: {failure}")).collect();
        Err(Failure::new(first.failure.kind, format!("{outcome}{causes}")))
    }
}

impl Member {
    fn blame(&self, failure: Failure) -> Failure {
        Failure { message: format!("{}: {failure}", self.name), ..failure }
    }

    async fn of(session: Session) -> Result<Self, Failure> {
        let workspace = session.workspace().await?.clone();
        Ok(Self { name: workspace.name(), workspace, session: Arc::new(session) })
    }
}

impl<T> Fleet<T> {
    fn of(mut answers: Vec<(Member, Result<T, Failure>)>, mut missed: Vec<Miss>, tally: Arc<Tally>) -> Self {
        answers.sort_by_cached_key(|(member, _)| member.name.rank());
        let mut sites = Vec::new();
        for (member, answer) in answers {
            match answer {
                Ok(answer) => sites.push((member, answer)),
                Err(failure) => missed.push(Miss { place: member.name.to_string(), failure }),
            }
        }
        Self { sites, missed, tally }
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
        Fleet::of(join_all(self.sites.into_iter().map(answer)).await, self.missed, Arc::clone(tally))
    }

    /// Each with its site.
    pub fn notes(&self, of: impl Fn(&T) -> &Vec<String>) -> Vec<(String, String)> {
        self.sites
            .iter()
            .flat_map(|(member, answer)| of(answer).iter().map(|note| (member.name.to_string(), note.clone())))
            .collect()
    }

    /// Leaves out the sites for which there is nothing.
    pub fn filter_map<U>(self, mut pick: impl FnMut(&Member, T) -> Option<U>) -> Fleet<U> {
        let sites = self
            .sites
            .into_iter()
            .filter_map(|(member, earlier)| pick(&member, earlier).map(|picked| (member, picked)));
        Fleet { sites: sites.collect(), missed: self.missed, tally: self.tally }
    }

    /// Narrows it to the sites of a run or a change, each of which it must have. The others no longer matter.
    pub fn exactly(self, sites: &[&Site], what: &str) -> Result<Self, Failure> {
        let absent =
            some_of(sites.iter().filter(|site| self.sites.iter().all(|(member, _)| member.name.site != ***site)), 5);
        if absent.is_empty() {
            return Ok(Self {
                missed: Vec::new(),
                ..self.filter_map(|member, earlier| sites.contains(&&member.name.site).then_some(earlier))
            });
        }
        self.whole(&format!("{what} is also for {absent}, and these could not be reached"))?;
        Err(Failure::refused(format!("{what} needs {absent}; choose accounts and regions that include all its sites")))
    }

    /// For what must not be done at some sites only.
    pub fn whole(self, otherwise: &str) -> Result<Vec<(Member, T)>, Failure> {
        Miss::any(&self.missed, otherwise).map(|()| self.sites)
    }
}

impl Fleet<()> {
    /// Of sites that were found earlier.
    pub fn known(members: impl IntoIterator<Item = Member>, missed: Vec<Miss>) -> Self {
        Self::of(members.into_iter().map(|member| (member, Ok(()))).collect(), missed, Arc::default())
    }
}

/// For a command that works on one site, which the span must then come down to. `target` does that too, if it is the ID
/// of a rule or a group.
pub async fn only_site(options: &Options, span: &Span, target: Option<&str>) -> Result<Options, Failure> {
    let mut found = visit(options, span, Arc::default(), |_| async { Ok(()) }, |_| ()).await?;
    let rule = target.and_then(RuleId::parse);
    let group = target.and_then(GroupId::parse);
    if found.sites.len() > 1 && (rule.is_some() || group.is_some()) {
        let wants = &Wants { rules: rule.into_iter().collect(), ..Wants::groups(group) };
        let has_it = found
            .then(|member, ()| async move { Ok(!load::load(&member.session, wants).await?.groups.is_empty()) })
            .await;
        found = has_it.filter_map(|_, has_it| has_it.then_some(()));
        found.missed.retain(|_| found.sites.is_empty());
        if found.sites.is_empty() && found.missed.is_empty() {
            return Err(Failure::refused(format!("none of these sites has {}", target.unwrap_or_default())));
        }
    }
    let found = found.whole("the site is not known")?;
    match &found[..] {
        [(only, ())] => Ok(only.session.options.clone()),
        _ => Err(Failure::usage(format!(
            "this command works on one site, and these are {}; narrow them with --accounts and --regions",
            found.len()
        ))),
    }
}

/// What a question is answered from, at one site.
#[derive(Clone, Debug)]
pub struct Reading {
    pub name: SiteName,
    pub snapshot: Snapshot,
    pub policy: Policy,
    pub staged: Changeset,
}

impl Reading {
    /// With the staged edits only if they are asked for. It works without an account too.
    pub async fn of(session: &Session, wants: &Wants, with_staged: bool) -> Result<Self, Failure> {
        let (mut snapshot, workspace) =
            tokio::try_join!(load::load(session, wants), async { Ok(session.workspace().await) })?;
        let staged = if with_staged { workspace.clone()?.staged()? } else { Changeset::default() };
        let (name, policy) = match workspace {
            Ok(workspace) => (workspace.name(), workspace.memory(session.now().wall).policy),
            Err(_) => (SiteName::default(), session.config().policy()),
        };
        snapshot.account = snapshot.account.or(AccountId::parse(name.site.account.as_str()));
        Ok(Self { name, snapshot: staged.with_new_resources(&snapshot), policy, staged })
    }
}
