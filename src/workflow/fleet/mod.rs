//! Many sites at once. Each is an ordinary [`Session`], so whatever works on one site works on a fleet.

mod discover;

use std::sync::Arc;

use futures_util::future::join_all;

use super::{Options, Session, Workspace, load};
use crate::analysis::Policy;
use crate::aws::Slots;
use crate::engine::{Changeset, Wants};
use crate::model::{AccountId, Failure, SiteName, Snapshot};
use crate::store::config::Span;

pub use discover::visit;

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

impl Member {
    async fn of(session: Session) -> Result<Self, Failure> {
        let workspace = session.workspace().await?.clone();
        Ok(Self { name: workspace.name(), workspace, session: Arc::new(session) })
    }
}

impl<T> Fleet<T> {
    fn of(mut answers: Vec<(Member, Result<T, Failure>)>, mut missed: Vec<Miss>) -> Self {
        answers.sort_by_cached_key(|(member, _)| member.name.rank());
        let mut sites = Vec::new();
        for (member, answer) in answers {
            match answer {
                Ok(answer) => sites.push((member, answer)),
                Err(failure) => missed.push(Miss { place: member.name.to_string(), failure }),
            }
        }
        Self { sites, missed }
    }

    pub fn members(&self) -> Vec<Member> {
        self.sites.iter().map(|(member, _)| member.clone()).collect()
    }

    /// More work at every site that has answered so far.
    pub async fn then<U, F: Future<Output = Result<U, Failure>>>(self, work: impl Fn(Member, T) -> F) -> Fleet<U> {
        let (slots, work) = (&slots(), &work);
        let answer =
            |(member, earlier): (Member, T)| async move { (member.clone(), slots.run(|| work(member, earlier)).await) };
        Fleet::of(join_all(self.sites.into_iter().map(answer)).await, self.missed)
    }

    /// For what must not be done at some sites only. It fails as the first site did, and names them all.
    pub fn whole(self, otherwise: &str) -> Result<Vec<(Member, T)>, Failure> {
        let Some(first) = self.missed.first() else { return Ok(self.sites) };
        let causes =
            String::from_iter(self.missed.iter().map(|Miss { place, failure }| format!("\n  {place}: {failure}")));
        Err(Failure::new(first.failure.kind, format!("{otherwise}{causes}")))
    }
}

impl From<Vec<Member>> for Fleet<()> {
    fn from(members: Vec<Member>) -> Self {
        Self { sites: members.into_iter().map(|member| (member, ())).collect(), missed: Vec::new() }
    }
}

/// For a command that works on one site, which the span must then come down to.
pub async fn only_site(options: &Options, span: &Span) -> Result<Options, Failure> {
    let found = visit(options, span, |_| async { Ok(()) }, |_| ()).await?.whole("the site is not known")?;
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
