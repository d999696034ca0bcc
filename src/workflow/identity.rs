//! Whose account a session is in. STS says; without it, the groups' owners give a guess.

use super::{DataSource, Session};
use crate::aws::{GroupFilter, person_in};
use crate::model::{AccountId, ErrorKind, Failure, Snapshot};

/// The account of a session, and who is signed in to it.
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

    /// The IAM user's or the role session's name, unless a program made that up.
    pub fn person(&self) -> Option<&str> {
        person_in(self.arn.as_deref()?)
    }

    /// `role/oncall` or `user/ann`.
    pub fn short_name(&self) -> Option<String> {
        let resource = self.arn.as_deref()?.rsplit(':').next()?;
        let Some(role_and_session) = resource.strip_prefix("assumed-role/") else {
            return Some(resource.to_owned());
        };
        let role = role_and_session.split('/').next().unwrap_or(role_and_session);
        Some(format!("role/{role}"))
    }
}

/// Names a way of connecting, under which its account is remembered.
fn connection_key(session: &Session) -> String {
    let profile = session.options.named_profile().or(session.profile().map(str::to_owned));
    let member = session.options.target.member.as_ref().map_or("", |member| &member.account);
    let key_id = std::env::var_os("AWS_ACCESS_KEY_ID");
    let endpoint = session.endpoint();
    format!("{profile:?} {key_id:?} {endpoint:?}{member}")
}

/// The account that STS last named for this way of connecting.
pub fn last_account(session: &Session) -> Option<AccountId> {
    if session.options.source.is_snapshot() {
        return None;
    }
    session.options.folders().last_account(&connection_key(session))
}

pub async fn identify(session: &Session) -> Result<Identity, Failure> {
    if let DataSource::Snapshot(snapshot) = &session.options.source {
        let account = snapshot.account.clone().unwrap_or_else(|| AccountId::new("unknown"));
        return Ok(Identity::new(account, None));
    }
    match session.aws.caller().await {
        Ok((account, arn)) => {
            session.options.folders().remember_account(&connection_key(session), &account);
            Ok(Identity::new(account, Some(arn)))
        }
        Err(error) if matches!(error.kind, ErrorKind::Credentials | ErrorKind::Setup) => Err(error.into()),
        Err(error) => match guess_from_owners(session).await? {
            Some(identity) => Ok(identity),
            None => Err(Failure::failed(format!("the account is unknown: {error}"))),
        },
    }
}

/// Guesses the account from the owners of its groups, and from the one that STS last named.
async fn guess_from_owners(session: &Session) -> Result<Option<Identity>, Failure> {
    // In a shared VPC the default group is the host's, so where that matters every owner is looked at.
    let config = session.config();
    let default_name = ["default".to_owned()];
    let mut headers = Vec::new();
    session.aws.groups(GroupFilter::Names(&default_name), |page| headers.extend(page)).await?;
    if headers.is_empty() || config.has_read_only_account() {
        session.aws.groups(GroupFilter::All, |page| headers.extend(page)).await?;
    }
    let mut seen = Snapshot::default();
    for header in headers {
        seen.insert(header.group);
    }

    let last = last_account(session);
    let owners: Vec<&AccountId> = seen.groups().filter_map(|group| group.owner.as_ref()).collect();
    let mut candidates = owners.iter().copied().chain(&last);
    let may_be_read_only = candidates.any(|account| config.settings(Some(account), None).read_only);
    let account = match last {
        Some(last) if owners.contains(&&last) => Some(last),
        last => seen.commonest_owner().or(last),
    };
    Ok(account.map(|account| Identity { account, arn: None, may_be_read_only }))
}
