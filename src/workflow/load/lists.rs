//! Reads the prefix lists, and the entries of those that a task needs.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::groups::ListedGroups;
use super::shards::SHARDS_AT_ONCE;
use crate::aws::Aws;
use crate::engine::ReadSet;
use crate::model::{AwsError, Dataset, Known, ListState, PrefixList, PrefixListId, ReadRetry};
use crate::workflow::Session;

/// AWS does not say how long a change to a list takes. It is usually seconds.
const LONGEST_CHANGE: Duration = Duration::from_mins(2);

type Lists = BTreeMap<PrefixListId, PrefixList>;

pub async fn read(
    session: &Session,
    read_set: &ReadSet,
    found: impl Future<Output = ListedGroups>,
) -> Result<Lists, AwsError> {
    let is_named = |list: &PrefixList| read_set.lists.iter().any(|word| list.is_called(word));
    let aws = &session.aws;
    let mut lists = list_when_idle(session, is_named).await?;
    let found = found.await;
    for list in &mut lists {
        if is_named(list) && !list.is_aws() {
            list.other_users = aws.list_users(list).await.into();
        }
    }

    let is_wanted = |list: &PrefixList| {
        found.prefix_lists.contains(&list.id)
            || is_named(list)
            || read_set.peers.iter().any(|peer| list.is_called(peer))
            || (read_set.has(Dataset::AllEntries) && !list.is_aws())
    };
    Ok(with_entries(aws, lists, is_wanted).await)
}

/// Lists the prefix lists, and waits while AWS is still changing one that matters.
async fn list_when_idle(session: &Session, matters: impl Fn(&PrefixList) -> bool) -> Result<Vec<PrefixList>, AwsError> {
    let mut patience = ReadRetry::new(session.now(), LONGEST_CHANGE);
    loop {
        let lists = session.aws.prefix_lists().await?;
        let is_busy = lists.iter().any(|list| list.state == ListState::Busy && matters(list));
        if !is_busy {
            return Ok(lists);
        }
        match patience.wait(session.now(), &session.aws.pacing) {
            Some(wait) => tokio::time::sleep(wait).await,
            None => return Ok(lists),
        }
    }
}

/// Adds the entries of the wanted lists that do not have them yet.
pub async fn with_entries(aws: &Aws, lists: Vec<PrefixList>, is_wanted: impl Fn(&PrefixList) -> bool) -> Lists {
    let mut all = Lists::new();
    let mut unread = Vec::new();
    for list in lists {
        if list.entries == Known::Unread && is_wanted(&list) {
            unread.push(list);
        } else {
            all.insert(list.id.clone(), list);
        }
    }

    let mut answers = stream::iter(unread).map(|list| read_entries(aws, list)).buffer_unordered(SHARDS_AT_ONCE);
    while let Some(list) = answers.next().await {
        all.insert(list.id.clone(), list);
    }
    all
}

async fn read_entries(aws: &Aws, list: PrefixList) -> PrefixList {
    match aws.list_entries(&list).await {
        Ok(entries) => list.with_entries(entries),
        Err(error) => PrefixList { entries: Known::Failed(error.message.into()), ..list },
    }
}
