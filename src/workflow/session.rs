//! A connection to one region, and the workspace of whichever account answers there.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::identity::{self, Identity};
use super::{DataSource, Environment, SessionOptions, Workspace};
use crate::aws::{Aws, ConnectOptions};
use crate::demo::{HOME_REGION, StandIn};
use crate::model::{Failure, Now, Pacing};
use crate::store::config::Config;

/// The client for one region. It learns its account when it first needs to.
#[derive(Debug)]
pub struct Session {
    pub options: SessionOptions,
    pub(super) aws: Arc<Aws>,
    workspace: OnceCell<Workspace>,
    /// Locked while CloudTrail is asked, so that lookups take turns.
    pub(super) lookups: tokio::sync::Mutex<super::blame::TrailLookups>,
}

/// A client of the stand-in, signed in to the account that the options name.
fn connect_to_demo(stand_in: &Arc<StandIn>, options: &SessionOptions) -> Result<Aws, Failure> {
    let Environment { log, pacing, .. } = &*options.environment;
    let ConnectOptions { profile, member, region, .. } = &options.target;
    let name = member.as_ref().map(|member| &member.name).or(profile.as_ref());
    let account = stand_in.accounts().into_iter().find(|(_, own)| Some(own) == name);
    let key_id = account.as_ref().map_or("DEMO", |(id, _)| id);
    let region = region.as_deref().unwrap_or(HOME_REGION);

    // The demo has no limit on lookups, and should open at once.
    let between_lookups = if stand_in.is_stored() { Duration::from_nanos(1) } else { pacing.between_lookups };
    let pacing = Pacing { between_lookups, ..*pacing };

    let mut aws = Aws::embedded(key_id, region, stand_in.clone(), pacing, log.clone())?;
    aws.profile = if account.is_some() { profile.clone() } else { None };
    Ok(aws)
}

impl Session {
    /// Sends nothing yet.
    pub async fn open(options: SessionOptions) -> Result<Self, Failure> {
        let Environment { log, pacing, sign_ins, connections, .. } = &*options.environment;
        let aws = match &options.source {
            DataSource::Aws => {
                Box::pin(Aws::connect(&options.target, sign_ins, connections, *pacing, log.clone())).await?
            }
            DataSource::Demo(stand_in) => connect_to_demo(stand_in, &options)?,
            DataSource::Snapshot(snapshot) => Aws::disconnected(snapshot.region.as_deref().unwrap_or("unknown"))?,
        };
        Ok(Self { options, aws: Arc::new(aws), workspace: OnceCell::new(), lookups: Default::default() })
    }

    /// A session in another region, which shares this sign-in.
    pub fn in_region(&self, region: &str) -> Result<Self, Failure> {
        let aws = Arc::new(self.aws.in_region(region)?);
        Ok(Self {
            options: self.options.in_region(region),
            aws,
            workspace: OnceCell::new(),
            lookups: Default::default(),
        })
    }

    /// Connects again, which picks up a new login. It must still be for the same site.
    pub(super) async fn sign_in_again(&self) -> Result<Self, Failure> {
        let mut options = self.options.in_region(self.region());
        options.target.keys = None;
        let session = Self::open(options).await?;

        let old = self.workspace().await?;
        let new = session.workspace().await?;
        let is_now_unverified = old.identity.arn.is_some() && new.identity.arn.is_none();
        if old.site() != new.site() || is_now_unverified {
            return Err(Failure::failed(format!("the credentials may now be for {}, not {}", new.site(), old.site())));
        }
        Ok(session)
    }

    /// The profile that the credentials come from.
    pub fn profile(&self) -> Option<&str> {
        self.aws.profile.as_deref()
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

    pub fn now(&self) -> Now {
        self.options.environment.clock.now()
    }

    /// The workspace of the last time, to show something before AWS has answered.
    pub fn last_workspace(&self) -> Option<Workspace> {
        Some(Workspace::new(self, Identity::new(identity::last_account(self)?, None)))
    }

    /// The account's workspace. The first call asks STS which account it is.
    pub async fn workspace(&self) -> Result<&Workspace, Failure> {
        self.enter(identity::identify(self)).await
    }

    /// From here on the session can write to this site, and to no other.
    pub(super) async fn enter(
        &self,
        who: impl Future<Output = Result<Identity, Failure>>,
    ) -> Result<&Workspace, Failure> {
        let enter = || async {
            let workspace = Workspace::new(self, Box::pin(who).await?);
            self.aws.bind(workspace.site());
            if let DataSource::Demo(stand_in) = &self.options.source
                && stand_in.is_stored()
            {
                // This session has no workspace until the demo is furnished, and furnishing needs one.
                let entered = Self {
                    options: self.options.clone(),
                    aws: Arc::clone(&self.aws),
                    workspace: OnceCell::new_with(Some(workspace.clone())),
                    lookups: Default::default(),
                };
                super::flows::demo::load_demo_traffic(&entered, &workspace).await;
            }
            Ok(workspace)
        };
        self.workspace.get_or_try_init(enter).await
    }

    pub async fn my_ip(&self) -> Result<IpAddr, Failure> {
        Ok(self.aws.my_address(&self.config().myip_url).await?)
    }

    pub async fn enabled_regions(&self) -> Result<Vec<String>, Failure> {
        Ok(self.aws.enabled_regions().await?)
    }
}
