//! Reads what the policy's expectations need.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::analysis::policy::Policy;
use crate::aws::GroupFilter;
use crate::engine::{Change, Changeset, ReadSet};
use crate::model::marks::FormerGroups;
use crate::model::{Dataset, Failure, InterfaceId, Known, Snapshot};
use crate::workflow::identity::last_account;
use crate::workflow::{Session, load};

const TIME_FOR_PATHS: Duration = Duration::from_secs(15);

/// A read of all that lies between the ends of some expectations.
#[derive(Clone, Debug)]
pub struct PathsRead {
    ends: BTreeSet<String>,
    pub snapshot: Result<Snapshot, String>,
}

impl PathsRead {
    pub fn has_the_ends_of(&self, policy: &Known<Arc<Policy>>) -> bool {
        self.ends.is_superset(&ends_of(policy))
    }
}

fn ends_of(policy: &Known<Arc<Policy>>) -> BTreeSet<String> {
    let expectations = policy.get().into_iter().flat_map(|policy| policy.expectations());
    expectations.flat_map(|(_, expectation)| [expectation.from.clone(), expectation.to.clone()]).collect()
}

/// `None` if the policy has no expectations.
pub async fn read_paths(session: &Session, policy: &Known<Arc<Policy>>, edits: &Changeset) -> Option<PathsRead> {
    let ends = ends_of(policy);
    if ends.is_empty() {
        return None;
    }
    let read_set = ReadSet::to_reach(&ends).without(Dataset::PeerGroups).with_attachments_of(edits);
    let snapshot = match tokio::time::timeout(TIME_FOR_PATHS, read_with_isolated(session, read_set)).await {
        Ok(answer) => answer.map_err(|failure| failure.message),
        Err(_) => Err("AWS did not answer in time".to_owned()),
    };
    Some(PathsRead { ends, snapshot })
}

/// An isolated interface is in none of its former groups, so only its isolation group tells that it belongs to an end.
async fn read_with_isolated(session: &Session, mut read_set: ReadSet) -> Result<Snapshot, Failure> {
    let (snapshot, records) = tokio::try_join!(load::load(session, &read_set), isolation_records(session))?;
    if records.is_empty() {
        return Ok(snapshot);
    }
    for (interface, FormerGroups(groups)) in records {
        read_set.interfaces.insert(interface);
        for group in &groups {
            read_set.add_id(group);
        }
    }
    load::load(session, &read_set).await
}

pub async fn isolation_records(session: &Session) -> Result<Vec<(InterfaceId, FormerGroups)>, Failure> {
    // A snapshot file is whole already.
    if session.options.source.is_snapshot() {
        return Ok(Vec::new());
    }
    let mut isolations = Vec::new();
    session.aws.groups(GroupFilter::Isolations, |page| isolations.extend(page)).await?;
    Ok(isolations.iter().flat_map(|header| FormerGroups::all_in(&header.group)).collect())
}

/// Reads the paths beside a review's first read, before the edits or even the account are known.
pub async fn read_paths_early(session: &Session) -> Option<PathsRead> {
    let source = &session.options.environment.policy;
    source.path()?;
    let policy = source.at(last_account(session).as_ref(), Some(session.region()));
    Box::pin(read_paths(session, &policy, &Changeset::default())).await
}

/// An early read lacks the groups and lists that other edits can bring onto a path.
pub fn can_read_early(edits: &Changeset) -> bool {
    let names_a_list = |change: &Change| change.after().is_some_and(|rule| rule.key.peer.prefix_list().is_some());
    !edits.is_empty() && edits.changes().all(|change| matches!(change, Change::Rule(_)) && !names_a_list(change))
}
