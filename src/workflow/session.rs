//! A connection to one account and region, and who we are there.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::Failure;
use crate::analysis::Policy;
use crate::aws::{Aws, ErrorKind, GroupFilter, Pacing, RequestLog, Target};
use crate::demo::{HOME_REGION, StandIn};
use crate::model::{AccountId, PeerSpec, Snapshot};
use crate::store::config::{Config, Settings};
use crate::store::{Draft, Folders, Scope, snapshot_file};

/// What lasts for the whole process.
#[derive(Debug)]
pub struct Environment {
    pub folders: Folders,
    pub config: Config,
    pub log: RequestLog,
    pub pacing: Pacing,
}

impl Environment {
    pub fn of_user(log_file: Option<&Path>) -> Result<Self, Failure> {
        let folders = Folders::of_user()?;
        let config = Config::load(&folders.config_file)?;
        let log = log_file.map(crate::store::open_log).transpose()?.map(RequestLog::also_to).unwrap_or_default();
        let pacing = Pacing {
            reply_timeout: Duration::from_secs(config.reply_timeout_seconds.get().into()),
            read_back: Duration::from_secs(config.read_back_seconds.into()),
            ..Pacing::default()
        };
        Ok(Self { folders, config, log, pacing })
    }
}

#[derive(Clone, Debug)]
pub enum Source {
    Aws,
    Demo(Arc<StandIn>),
    Snapshot(Arc<Snapshot>),
}

#[derive(Clone, Debug)]
pub struct Options {
    pub environment: Arc<Environment>,
    pub source: Source,
    pub target: Target,
    pub read_only: bool,
}

impl Options {
    pub fn in_region(&self, region: &str) -> Self {
        Self { target: Target { region: Some(region.to_owned()), ..self.target.clone() }, ..self.clone() }
    }

    pub fn with_profile(&self, profile: &str) -> Self {
        Self { target: Target { profile: Some(profile.to_owned()), ..self.target.clone() }, ..self.clone() }
    }

    /// The profile in use. Keys in the environment belong to none, unless one is named as well.
    pub fn profile(&self) -> Option<String> {
        let default = || std::env::var_os("AWS_ACCESS_KEY_ID").is_none().then(|| "default".to_owned());
        matches!(self.source, Source::Aws).then(|| self.target.named_profile().or_else(default)).flatten()
    }

    pub async fn profile_names(&self) -> Vec<String> {
        if matches!(self.source, Source::Aws) { crate::aws::profile_names().await } else { Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub account: AccountId,
    /// The caller, if STS named it. Without that the account is a guess.
    pub arn: Option<String>,
}

impl Identity {
    /// `role/oncall` or `user/ann`.
    pub fn short_name(&self) -> Option<String> {
        let resource = self.arn.as_deref()?.rsplit(':').next()?;
        Some(
            resource
                .strip_prefix("assumed-role/")
                .map_or(resource.to_owned(), |role| format!("role/{}", role.split('/').next().unwrap_or(role))),
        )
    }
}

/// What follows from knowing the account.
#[derive(Clone, Debug)]
pub struct Workspace {
    pub identity: Identity,
    pub settings: Settings,
    pub scope: Scope,
    pub read_only: bool,
}

#[derive(Debug)]
pub struct Session {
    pub options: Options,
    pub(super) aws: Arc<Aws>,
    workspace: OnceCell<Workspace>,
}

impl Session {
    /// Sends nothing yet.
    pub async fn open(options: Options) -> Result<Self, Failure> {
        let Environment { log, pacing, .. } = &*options.environment;
        let aws = match &options.source {
            Source::Aws => Box::pin(Aws::connect(&options.target, *pacing, log.clone())).await,
            Source::Demo(stand_in) => Aws::embedded(
                options.target.region.as_deref().unwrap_or(HOME_REGION),
                stand_in.clone(),
                *pacing,
                log.clone(),
            ),
            Source::Snapshot(snapshot) => Aws::disconnected(snapshot.region.as_deref().unwrap_or("unknown")),
        };
        Ok(Self { options, aws: Arc::new(aws?), workspace: OnceCell::new() })
    }

    /// Connects again, which picks up a new login. It must still be the same account.
    pub async fn renewed(&self) -> Result<Self, Failure> {
        let renewed = Self::open(self.options.in_region(self.region())).await?;
        let (was, is) = (&self.workspace().await?.identity.account, &renewed.workspace().await?.identity.account);
        if was != is {
            return Err(Failure::failed(format!("the credentials are now for account {is}, not {was}")));
        }
        Ok(renewed)
    }

    #[cfg(test)]
    pub fn aws(&self) -> &Aws {
        &self.aws
    }

    pub fn region(&self) -> &str {
        &self.aws.region
    }

    pub fn endpoint(&self) -> Option<&str> {
        self.aws.endpoint.as_deref()
    }

    pub fn config(&self) -> &Config {
        &self.options.environment.config
    }

    fn folders(&self) -> Folders {
        let folders = &self.options.environment.folders;
        if matches!(self.options.source, Source::Demo(_)) { folders.of_demo() } else { folders.clone() }
    }

    fn connection(&self) -> String {
        format!("{:?} {:?} {:?}", self.options.profile(), std::env::var_os("AWS_ACCESS_KEY_ID"), self.endpoint())
    }

    fn workspace_of(&self, identity: Identity) -> Workspace {
        let is_frozen = matches!(self.options.source, Source::Snapshot(_));
        let settings = self.config().settings(Some(&identity.account), self.options.profile().as_deref());
        // What is staged against a snapshot must never ride along with a live apply.
        let scope = self.folders().scope(
            &identity.account,
            self.region(),
            if is_frozen { Some("snapshot") } else { self.endpoint() },
        );
        Workspace { read_only: self.options.read_only || settings.read_only || is_frozen, identity, settings, scope }
    }

    /// The workspace of the last time, to show something before AWS has answered.
    pub fn last_workspace(&self) -> Option<Workspace> {
        let account = self
            .folders()
            .last_account(&self.connection())
            .filter(|_| !matches!(self.options.source, Source::Snapshot(_)))?;
        Some(self.workspace_of(Identity { account, arn: None }))
    }

    /// Asks STS once.
    pub async fn workspace(&self) -> Result<&Workspace, Failure> {
        self.workspace.get_or_try_init(|| async { Ok(self.workspace_of(Box::pin(self.identify()).await?)) }).await
    }

    async fn identify(&self) -> Result<Identity, Failure> {
        if let Source::Snapshot(snapshot) = &self.options.source {
            return Ok(Identity {
                account: snapshot.account.clone().unwrap_or_else(|| AccountId::new("unknown")),
                arn: None,
            });
        }
        let error = match self.aws.caller().await {
            Ok((account, arn)) => {
                self.folders().remember_account(&self.connection(), &account);
                return Ok(Identity { account, arn: Some(arn) });
            }
            Err(error) if matches!(error.kind, ErrorKind::Credentials | ErrorKind::Setup) => return Err(error.into()),
            Err(error) => error,
        };
        let mut seen = Snapshot::default();
        let defaults = ["default".to_owned()];
        self.aws
            .groups(GroupFilter::Names(&defaults), |page| page.into_iter().for_each(|header| seen.insert(header.group)))
            .await?;
        if seen.groups.is_empty() {
            self.aws
                .groups(GroupFilter::All, |page| page.into_iter().for_each(|header| seen.insert(header.group)))
                .await?;
        }
        let last = self.folders().last_account(&self.connection());
        let still_seen = last.clone().filter(|last| seen.groups().any(|group| group.owner.as_ref() == Some(last)));
        let account = still_seen.or_else(|| seen.commonest_owner()).or(last);
        account
            .map(|account| Identity { account, arn: None })
            .ok_or_else(|| Failure::failed(format!("the account is unknown: {error}")))
    }

    pub fn policy(&self, workspace: Option<&Workspace>, draft: &Draft) -> Policy {
        let identity = workspace.map(|workspace| &workspace.identity);
        Policy {
            sensitive_ports: self.config().sensitive_ports.clone(),
            configured_quota: workspace.and_then(|workspace| workspace.settings.quota),
            learned_quotas: draft.learned_quotas.clone(),
            verified_account: identity
                .filter(|identity| identity.arn.is_some())
                .map(|identity| identity.account.clone()),
        }
    }

    /// Asks for this machine's address only if one of the peers is `myip`.
    pub async fn my_ip_for<'a>(
        &self,
        peers: impl IntoIterator<Item = &'a PeerSpec>,
    ) -> Result<Option<IpAddr>, Failure> {
        if !peers.into_iter().any(|peer| *peer == PeerSpec::MyIp) {
            return Ok(None);
        }
        Ok(Some(self.aws.my_address(&self.config().myip_url).await?))
    }

    pub async fn enabled_regions(&self) -> Result<Vec<String>, Failure> {
        Ok(self.aws.enabled_regions().await?)
    }

    fn uses_cache(&self) -> bool {
        self.config().cache && matches!(self.options.source, Source::Aws)
    }

    /// The cache is a convenience: one that cannot be read or written is simply not used.
    pub fn cached(&self, workspace: &Workspace) -> Option<Snapshot> {
        self.uses_cache().then(|| snapshot_file::load(&workspace.scope.cache_file).ok()).flatten()
    }

    pub fn cache(&self, workspace: &Workspace, snapshot: &Snapshot) {
        if self.uses_cache() {
            let _ = snapshot_file::save(snapshot, &workspace.scope.cache_file);
        }
    }
}
