//! The accounts and regions that a command is aimed at. One site is a fleet of one, so a command is written once.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use tokio::sync::OnceCell;

use super::fleet::{self, Fleet, Member, VisitProgress};
use super::{CodeSource, FleetData, Patience, Session, SessionOptions, SiteData, StagedEdits, load};
use crate::engine::ReadSet;
use crate::model::text::some_of;
use crate::model::{Failure, Hint, RuleId, Site, Snapshot, is_group_or_rule_id};
use crate::rollout::Recovery;
use crate::store::config::TargetSelector;
use crate::threads::locked;

/// What can differ between the sites of a command. It decides how answers are worded, and the shape of their JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spread {
    /// No flag asked for a fleet.
    OneSite,
    Regions,
    #[default]
    Accounts,
}

impl Spread {
    pub fn of(span: &TargetSelector) -> Self {
        if span.has_many_accounts() { Self::Accounts } else { Self::Regions }
    }

    pub fn is_fleet(self) -> bool {
        self != Self::OneSite
    }
}

#[derive(Clone)]
enum SiteChoice {
    /// It is opened when it is first needed, since some commands need no account.
    One(Arc<OnceCell<Arc<Session>>>),
    /// The sites are yet to be found.
    Span(TargetSelector),
    Found(Fleet<()>),
}

/// What settling the interrupted runs has come to so far.
#[derive(Default)]
struct Recoveries {
    done: HashSet<Site>,
    untold: Vec<(Member, Recovery)>,
}

#[derive(Clone)]
pub struct Sites {
    pub options: SessionOptions,
    /// For a progress bar.
    pub tally: Arc<VisitProgress>,
    /// The flags that sgtui was started with, if they name a fleet. `ACCOUNT:GROUP` is looked for there.
    pub(super) flags: Option<(SessionOptions, TargetSelector)>,
    choice: SiteChoice,
    /// What the console has read already, and which datasets that has.
    loaded: Option<Arc<(FleetData, ReadSet)>>,
    recoveries: Arc<Mutex<Recoveries>>,
}

impl Sites {
    /// The fleet that `span` names, or without one the usual account and region.
    pub fn new(options: SessionOptions, span: Option<TargetSelector>) -> Self {
        let flags = span.clone().map(|span| (options.clone(), span));
        let choice = span.map_or(SiteChoice::One(Arc::default()), SiteChoice::Span);
        Self { options, tally: Arc::default(), flags, choice, loaded: None, recoveries: Arc::default() }
    }

    pub fn of_session(session: Arc<Session>) -> Self {
        Self::new(session.options.clone(), None).at_session(session)
    }

    pub fn of_members(options: SessionOptions, members: Fleet<()>) -> Self {
        Self { choice: SiteChoice::Found(members), ..Self::new(options, None) }
    }

    pub fn with_flags(self, flags: Option<(SessionOptions, TargetSelector)>) -> Self {
        Self { flags, ..self }
    }

    /// Questions are answered from `data`, unless they need more than `has`.
    pub fn with_data(self, data: FleetData, has: ReadSet) -> Self {
        Self { loaded: Some(Arc::new((data, has))), ..self }
    }

    /// What the console has read at a site.
    pub fn loaded_snapshot(&self, site: &Site) -> Option<&Snapshot> {
        let (data, _) = self.loaded.as_deref()?;
        Some(&data.of_site(site)?.snapshot)
    }

    /// The whole fleet that the flags name, if the console has not heard from all of it yet.
    pub fn with_those_missed(&self) -> Self {
        match (&self.choice, &self.flags) {
            (SiteChoice::Found(members), Some((options, span))) if !members.missed.is_empty() => {
                self.elsewhere(options.clone(), Some(span.clone()))
            }
            _ => self.clone(),
        }
    }

    pub fn read_afresh(self) -> Self {
        Self { loaded: None, ..self }
    }

    /// Other sites, whose progress and recoveries count with these.
    pub(super) fn elsewhere(&self, options: SessionOptions, span: Option<TargetSelector>) -> Self {
        Self { tally: Arc::clone(&self.tally), recoveries: Arc::clone(&self.recoveries), ..Self::new(options, span) }
    }

    fn at_session(&self, session: Arc<Session>) -> Self {
        let options = session.options.clone();
        Self { options, choice: SiteChoice::One(Arc::new(OnceCell::new_with(Some(session)))), ..self.clone() }
    }

    pub fn spread(&self) -> Spread {
        match &self.choice {
            SiteChoice::One(_) => Spread::OneSite,
            SiteChoice::Span(span) => Spread::of(span),
            SiteChoice::Found(members) => members.spread,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.options.environment.clock.wall()
    }

    /// The session of the only site. Opening it sends nothing.
    pub async fn session(&self) -> Result<Arc<Session>, Failure> {
        let SiteChoice::One(session) = &self.choice else {
            return Err(Failure::usage("this command works on one account and region").with_hint(Hint::ChooseOneSite));
        };
        let open = || async { Session::open(self.options.clone()).await.map(Arc::new) };
        session.get_or_try_init(open).await.cloned()
    }

    /// The only site, once its account is known.
    pub async fn member(&self) -> Result<Member, Failure> {
        Member::of(self.session().await?).await
    }

    pub async fn session_at(&self, site: &Site) -> Result<Arc<Session>, Failure> {
        if !self.spread().is_fleet() {
            return self.session().await;
        }
        let members = self.find().await?;
        let found = members.sites.into_iter().find(|(member, ())| member.name.site == *site);
        found.map(|(member, ())| member.session).ok_or_else(|| Failure::failed(format!("{site} cannot be reached")))
    }

    /// Only this one of the sites.
    pub async fn at(&self, site: &Site) -> Result<Self, Failure> {
        if self.spread().is_fleet() { Ok(self.at_session(self.session_at(site).await?)) } else { Ok(self.clone()) }
    }

    /// Does `work` at every site. On a fleet it begins at each as soon as that is found, and a site that fails is missed.
    async fn visit<T, F>(&self, work: impl Fn(Member) -> F) -> Result<Fleet<T>, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        match &self.choice {
            SiteChoice::One(_) => {
                let member = self.member().await?;
                let answer = work(member.clone()).await?;
                Ok(Fleet::of_one(member, answer))
            }
            SiteChoice::Span(span) => fleet::visit(&self.options, span, Arc::clone(&self.tally), work, |_| ()).await,
            SiteChoice::Found(members) => Ok(members.clone().then(|member, ()| work(member)).await),
        }
    }

    /// Every site, without looking at its runs.
    pub async fn find(&self) -> Result<Fleet<()>, Failure> {
        self.visit(|_| async { Ok(()) }).await
    }

    /// Every site, with its interrupted runs settled.
    pub async fn members(&self) -> Result<Fleet<()>, Failure> {
        self.visit(|member| self.recover(member.session)).await
    }

    /// Settles the site's interrupted runs, once.
    pub(super) async fn recover(&self, session: Arc<Session>) -> Result<(), Failure> {
        let member = Member::of(session).await?;
        if self.recoveries().done.contains(&member.name.site) {
            return Ok(());
        }
        let recovery = Box::pin(super::start_up(&member.session)).await?;
        let mut recoveries = self.recoveries();
        recoveries.done.insert(member.name.site.clone());
        recoveries.untold.push((member, recovery));
        Ok(())
    }

    fn recoveries(&self) -> MutexGuard<'_, Recoveries> {
        locked(&self.recoveries)
    }

    /// What recovery has found since this was last called, for the user to be told.
    pub fn take_recoveries(&self) -> Fleet<Recovery> {
        let untold = std::mem::take(&mut self.recoveries().untold);
        Fleet::of_answers(untold, self.spread())
    }

    /// The one way in which a question gets its data.
    pub async fn read(&self, read_set: &ReadSet, staged: StagedEdits) -> Result<FleetData, Failure> {
        if let Some((data, has)) = self.loaded.as_deref()
            && read_set.ends.is_empty()
            && read_set.datasets.is_subset(&has.datasets)
        {
            return Ok(data.copy(staged));
        }
        let read_at = |session: Arc<Session>| async move {
            // A question neither depends on recovery nor fails with it.
            let recover = async { self.recover(Arc::clone(&session)).await.or(Ok(())) };
            let (site, ()) = tokio::try_join!(SiteData::of(&session, read_set, staged), recover)?;
            Ok::<_, Failure>(site)
        };
        let spread = self.spread();
        // One site is read while STS is still being asked, and even if STS cannot name the account.
        if !spread.is_fleet() {
            let site = read_at(self.session().await?).await?;
            return Ok(FleetData { sites: vec![site], missed: Vec::new(), spread });
        }
        let read = self.visit(|member| read_at(member.session)).await?;
        let sites = read.sites.into_iter().map(|(_, site)| site).collect();
        Ok(FleetData { sites, missed: read.missed, spread })
    }

    /// Waits for each site's Terraform code. Code that a flag names must be readable.
    pub async fn add_code(&self, data: &mut FleetData) -> Result<(), Failure> {
        for site in &mut data.sites {
            let source = CodeSource::new(&self.options, Some(&site.name.site.account), site.name.profile.as_deref());
            site.review_context.code = source.wait(Patience::Question).await;
            if let Some(cause) = site.review_context.code.failure()
                && !self.options.environment.code.folders.is_empty()
            {
                return Err(Failure::refused(cause));
            }
        }
        Ok(())
    }

    /// One site if the fleet has just one, or if `target` is the ID of a rule or a group. Otherwise still the fleet.
    pub async fn narrowed(&self, target: Option<&str>) -> Result<Self, Failure> {
        self.narrowed_to(target.filter(|word| is_group_or_rule_id(word))).await
    }

    /// For a command that works on one site. A fleet must come down to one, by itself or because only one of its sites
    /// has `target`, which is a rule or a group.
    pub async fn only_one(&self, target: Option<&str>) -> Result<Self, Failure> {
        let narrowed = self.narrowed_to(target).await?;
        let SiteChoice::Found(members) = narrowed.choice else { return Ok(narrowed) };
        let sites = members.whole("sgtui cannot tell which account and region you mean")?;
        let names = some_of(sites.iter().map(|(member, ())| member.name.to_string()), 5);
        let message = match target {
            Some(target) => format!("{target} exists in several accounts or regions: {names}"),
            None => format!("this command works on one account and region, but the flags choose several: {names}"),
        };
        Err(Failure::usage(message).with_hint(Hint::ChooseOneSite))
    }

    async fn narrowed_to(&self, target: Option<&str>) -> Result<Self, Failure> {
        if !self.spread().is_fleet() {
            return Ok(self.clone());
        }
        let mut members = self.find().await?;
        if let Some(target) = target
            && members.sites.len() > 1
        {
            members = self.those_with(target, members).await?;
        }
        let mut narrowed = match (&members.sites[..], &members.missed[..]) {
            ([(only, ())], []) => self.at_session(Arc::clone(&only.session)),
            _ => Self { choice: SiteChoice::Found(members.clone()), ..self.clone() },
        };
        if let Some((data, has)) = self.loaded.as_deref() {
            let data = data.at(&members, narrowed.spread());
            narrowed = narrowed.with_data(data, has.clone());
        }
        Ok(narrowed)
    }

    /// The sites that have this rule or group.
    async fn those_with(&self, target: &str, members: Fleet<()>) -> Result<Fleet<()>, Failure> {
        let rule = RuleId::parse(target);
        let read_set = &match &rule {
            Some(rule) => ReadSet { rules: [rule.clone()].into(), ..ReadSet::default() },
            None => ReadSet::groups([target]),
        };
        let is_in = &|snapshot: &Snapshot| match &rule {
            Some(rule) => snapshot.find_rule(rule).is_some(),
            None => !snapshot.groups_called(target).is_empty(),
        };
        let look = |member: Member, ()| async move {
            match self.loaded_snapshot(&member.name.site) {
                Some(snapshot) => Ok(is_in(snapshot)),
                None => Ok(is_in(&load::load(&member.session, read_set).await?)),
            }
        };
        let mut found = members.then(look).await.filter_map(|_, has_it| has_it.then_some(()));
        if found.sites.is_empty() && found.missed.is_empty() {
            return Err(Failure::refused(format!("{target} is in none of the chosen accounts and regions")));
        }
        // An ID is unique, but a site that was missed may have a group of the same name.
        if is_group_or_rule_id(target) && !found.sites.is_empty() {
            found.missed.clear();
        }
        Ok(found)
    }
}
