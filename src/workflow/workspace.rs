//! What this machine holds for one site: its settings, its draft, its runs and its cache.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::identity::Identity;
use super::{CodeSource, DataSource, Environment, Session};
use crate::analysis::ReviewContext;
use crate::analysis::flows::LazyEvidence;
use crate::analysis::policy::Policy;
use crate::aws::{SessionMode, WriteAccess};
use crate::demo::DEMO_SESSION;
use crate::engine::{Change, OwnWrites, Undo};
use crate::model::{AccountId, ExpiryJob, Failure, Known, RunId, Site, SiteName, Snapshot};
use crate::rollout::{RecentRuns, Remover, Run};
use crate::store::config::Settings;
use crate::store::{SiteFiles, TrailCache, snapshot_file};

/// The settings and files of one site, for the caller that STS named.
#[derive(Clone, Debug)]
pub struct Workspace {
    pub identity: Identity,
    pub settings: Settings,
    pub scope: SiteFiles,
    pub code: CodeSource,
    /// Why nothing may be sent, if that is so.
    read_only: Option<ReadOnlyCause>,
    profile: Option<String>,
    user: Option<String>,
    review_context: ReviewContext,
    environment: Arc<Environment>,
    uses_cache: bool,
    expires_in_background: bool,
}

#[derive(Clone, Copy, Debug)]
enum ReadOnlyCause {
    Flag,
    Snapshot,
    Config,
    UnverifiedAccount,
}

impl ReadOnlyCause {
    fn refusal(self) -> &'static str {
        match self {
            Self::Flag => "nothing can be sent, because read-only mode is on. To send, run sgtui without --read-only",
            Self::Snapshot => {
                "nothing can be sent, because a snapshot is read-only. To send, run sgtui without --snapshot"
            }
            Self::Config => {
                "nothing can be sent, because your config makes this account or profile read-only. To send, remove \
                 read_only there"
            }
            Self::UnverifiedAccount => {
                "nothing can be sent. AWS STS did not confirm which account this is, and it may be one that your \
                 config marks as read-only"
            }
        }
    }
}

/// What the config, the draft and the journals add to a read.
#[derive(Clone, Debug, Default)]
pub struct LocalState {
    pub review_context: ReviewContext,
    pub own: OwnWrites,
    /// The keys of the marks of this machine's recent runs. Any other such mark is a colleague's.
    pub own_waiting_keys: BTreeSet<String>,
}

impl LocalState {
    /// The context, with doubt cast on whatever the waiting runs of colleagues may have added.
    pub(super) fn with_colleagues(&self, read: &Snapshot) -> ReviewContext {
        let mut review_context = self.review_context.clone();
        review_context.unconfirmed.add_colleagues(read, &self.own_waiting_keys);
        review_context
    }

    /// The same, with doubt also on whatever this read shows only because it lags.
    pub fn review_context_for(&self, read: &Snapshot, now: Timestamp) -> ReviewContext {
        let mut review_context = self.with_colleagues(read);
        if let Some(lag) = self.own.lag(read, now) {
            lag.mark_unconfirmed(read, &mut review_context);
        }
        review_context
    }
}

impl Workspace {
    pub(super) fn new(session: &Session, identity: Identity) -> Self {
        let options = &session.options;
        let config = session.config();
        let member = options.target.member.as_ref();
        // A profile's label is for its own account, and not for the accounts whose roles it assumes.
        let is_assumed = member.is_some_and(|member| member.role_arn.is_some());
        let profile = if is_assumed { None } else { session.profile() };
        let mut settings = config.settings(Some(&identity.account), profile);
        settings.label = settings.label.or(member.map(|member| member.name.clone()));

        // Whoever names a read-only profile means not to write, whichever keys are in the environment.
        let names_read_only_profile = config.settings(None, options.named_profile().as_deref()).read_only
            || config.settings(None, session.profile()).read_only;
        let causes = [
            (identity.may_be_read_only, ReadOnlyCause::UnverifiedAccount),
            (options.source.is_snapshot(), ReadOnlyCause::Snapshot),
            (options.read_only, ReadOnlyCause::Flag),
            (settings.read_only || names_read_only_profile, ReadOnlyCause::Config),
        ];
        let read_only = causes.into_iter().find_map(|(holds, cause)| holds.then_some(cause));

        // What is staged against a snapshot must never ride along with a live apply.
        let endpoint = if options.source.is_snapshot() { Some("snapshot") } else { session.endpoint() };
        let mut review_context = config.review_context();
        review_context.settings.configured_quota = settings.quota;
        review_context.settings.verified_account = identity.arn.as_ref().map(|_| identity.account.clone());
        Self {
            scope: options.folders().scope(Site::new(identity.account.clone(), session.region(), endpoint)),
            code: CodeSource::new(options, Some(&identity.account), profile),
            read_only,
            review_context,
            environment: Arc::clone(&options.environment),
            uses_cache: config.cache && matches!(options.source, DataSource::Aws),
            expires_in_background: config.expire_in_background,
            profile: profile.map(str::to_owned),
            user: options.environment.user.clone(),
            identity,
            settings,
        }
    }

    pub fn site(&self) -> &Site {
        &self.scope.site
    }

    pub fn name(&self) -> SiteName {
        let label = self.settings.label.clone();
        let color = self.settings.color;
        SiteName { site: self.site().clone(), profile: self.profile.clone(), label, color }
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only.is_some()
    }

    pub fn write_access(&self) -> Result<WriteAccess, Failure> {
        let mode = if self.is_read_only() { SessionMode::ReadOnly } else { SessionMode::ReadWrite };
        WriteAccess::of(mode).ok_or_else(|| Failure::refused(self.read_only.map_or("", ReadOnlyCause::refusal)))
    }

    /// Who is acting, for the journal.
    pub(super) fn actor(&self) -> String {
        let caller = self.identity.arn.as_deref().unwrap_or("an unverified caller");
        self.user.as_ref().map_or(caller.to_owned(), |user| format!("{user} as {caller}"))
    }

    /// Who is acting, for colleagues. AWS's name for them comes first, because a login may be shared, as `ec2-user` is.
    pub fn person(&self) -> String {
        // Everyone signs in to the demo as the same role session.
        let in_aws = self.identity.person().filter(|name| *name != DEMO_SESSION);
        let name = in_aws.map(str::to_owned).or_else(|| self.user.clone()).or_else(|| self.identity.short_name());
        name.unwrap_or_else(|| "unknown".to_owned())
    }

    pub fn remover(&self, read: &Snapshot) -> Remover {
        match read.expiry_job {
            Known::Read(ExpiryJob::Working) => Remover::JobInAws,
            _ if self.expires_in_background => Remover::ThisMachine,
            _ => Remover::Nobody,
        }
    }

    pub fn ledger(&self, now: Timestamp) -> RecentRuns {
        self.scope.runs().ledger(None, now)
    }

    pub fn memory(&self, now: Timestamp) -> LocalState {
        self.memory_of(&self.ledger(now), None)
    }

    /// With `reverting`, as that run's revert sees it.
    pub(super) fn memory_of(&self, ledger: &RecentRuns, reverting: Option<RunId>) -> LocalState {
        // A damaged draft must not stand in the way of an urgent fix.
        let learned_quotas = self.scope.draft().load().unwrap_or_default().learned_quotas;
        // A revert puts back what was there, and asks nobody.
        let evidence = if reverting.is_some() { Known::default() } else { self.evidence() };
        let mut review_context = ReviewContext { evidence, ..self.review_context.clone() };
        if reverting.is_none() {
            review_context.code = self.code.current();
            review_context.policy = self.policy();
        }
        review_context.settings.learned_quotas = learned_quotas;
        ledger.mark_unconfirmed(reverting, &mut review_context);
        let own = match reverting {
            Some(run) => ledger.writes_to_revert(run),
            None => ledger.own_writes(),
        };
        let own_waiting_keys = ledger.states.iter().filter_map(|state| state.run.waiting_key()).cloned().collect();
        LocalState { review_context, own, own_waiting_keys }
    }

    /// The sections that hold here. A guessed account rules out none, unless a snapshot names it.
    pub fn policy(&self) -> Known<Arc<Policy>> {
        let site = self.site();
        let is_a_snapshot = matches!(self.read_only, Some(ReadOnlyCause::Snapshot));
        let is_certain =
            self.identity.arn.is_some() || (is_a_snapshot && AccountId::parse(site.account.as_str()).is_some());
        let account = if is_certain { Some(&site.account) } else { None };
        let region = if is_a_snapshot && !is_certain { None } else { Some(site.region.as_str()) };
        self.environment.policy.at(account, region)
    }

    fn evidence(&self) -> Known<Arc<LazyEvidence>> {
        match self.scope.flows().read() {
            Ok(None) => Known::default(),
            Ok(Some(evidence)) => Known::Read(Arc::new(evidence)),
            Err(error) => Known::Failed(error.to_string().into()),
        }
    }

    /// Newest first. A journal that cannot be read is an error in its place.
    pub fn history(&self) -> impl Iterator<Item = Result<Run, Failure>> {
        let runs = self.scope.runs();
        runs.ids().into_iter().rev().map(move |id| Ok(runs.read(id)?))
    }

    /// What the journals tell of one run that is to be undone.
    pub fn undo_of(&self, run: &Run, now: Timestamp) -> Undo {
        let mut undo = self.scope.runs().ledger(Some(run.id), now).undo(run);
        for landed in &mut undo.landed {
            if let Change::Attachment(isolation) = &mut landed.change
                && isolation.is_exclusive
            {
                self.take_back_unkept_groups(isolation, run);
            }
        }
        undo
    }

    /// The cache is a convenience: one that cannot be read or written is simply not used.
    pub fn cached(&self) -> Option<Snapshot> {
        if self.uses_cache { snapshot_file::load(&self.scope.cache_file).ok() } else { None }
    }

    pub(super) fn trail_cache(&self) -> Option<TrailCache> {
        self.uses_cache.then(|| self.scope.trail())
    }

    pub fn cache(&self, snapshot: &Snapshot) {
        if self.uses_cache {
            let _ = snapshot_file::save(snapshot, &self.scope.cache_file);
        }
    }
}
