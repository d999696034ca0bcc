//! Whose account a session is in. STS says; without it, the groups' owners give a guess.

use super::{Session, Source};
use crate::aws::GroupFilter;
use crate::model::{AccountId, ErrorKind, Failure, Snapshot};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub account: AccountId,
    /// The caller, if STS named it. Without that the account is a guess.
    pub arn: Option<String>,
    /// Whether a wrong guess could get past a `read_only` in the config.
    pub may_be_read_only: bool,
}

impl Identity {
    pub fn new(account: AccountId, arn: Option<String>) -> Self {
        Self { account, arn, may_be_read_only: false }
    }

    /// `role/oncall` or `user/ann`.
    pub fn short_name(&self) -> Option<String> {
        let resource = self.arn.as_deref()?.rsplit(':').next()?;
        let role = resource.strip_prefix("assumed-role/");
        Some(role.map_or(resource.to_owned(), |role| format!("role/{}", role.split('/').next().unwrap_or(role))))
    }
}

/// Names a way of connecting, under which its account is remembered.
fn connection(session: &Session) -> String {
    let profile = session.options.named_profile().or(session.profile().map(str::to_owned));
    let member = session.options.target.member.as_ref().map_or("", |member| &member.account);
    format!("{profile:?} {:?} {:?}{member}", std::env::var_os("AWS_ACCESS_KEY_ID"), session.endpoint())
}

/// The account that STS last named for this way of connecting.
pub fn last_account(session: &Session) -> Option<AccountId> {
    session.options.folders().last_account(&connection(session)).filter(|_| !session.options.source.is_snapshot())
}

pub async fn identify(session: &Session) -> Result<Identity, Failure> {
    if let Source::Snapshot(snapshot) = &session.options.source {
        return Ok(Identity::new(snapshot.account.clone().unwrap_or_else(|| AccountId::new("unknown")), None));
    }
    let error = match session.aws.caller().await {
        Ok((account, arn)) => {
            session.options.folders().remember_account(&connection(session), &account);
            return Ok(Identity::new(account, Some(arn)));
        }
        Err(error) if matches!(error.kind, ErrorKind::Credentials | ErrorKind::Setup) => return Err(error.into()),
        Err(error) => error,
    };
    // In a shared VPC the default group is the host's, so where that matters every owner is looked at.
    let config = session.config();
    let defaults = ["default".to_owned()];
    let mut seen = Snapshot::default();
    for filter in [GroupFilter::Names(&defaults), GroupFilter::All] {
        if seen.groups.is_empty() || config.has_read_only_account() {
            session.aws.groups(filter, |page| page.into_iter().for_each(|header| seen.insert(header.group))).await?;
        }
    }
    let last = last_account(session);
    let owners = || seen.groups().filter_map(|group| group.owner.as_ref());
    let may_be_read_only = owners().chain(&last).any(|account| config.settings(Some(account), None).read_only);
    let still_seen = last.clone().filter(|last| owners().any(|owner| owner == last));
    match still_seen.or_else(|| seen.commonest_owner()).or(last) {
        Some(account) => Ok(Identity { account, arn: None, may_be_read_only }),
        None => Err(Failure::failed(format!("the account is unknown: {error}"))),
    }
}
