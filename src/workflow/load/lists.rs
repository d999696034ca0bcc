//! Reads the prefix lists, and the entries of those that a task needs.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use super::groups::Found;
use super::shards::SHARDS_AT_ONCE;
use crate::aws::Aws;
use crate::engine::Wants;
use crate::model::{AwsError, Dataset, Known, ListState, Patience, PrefixList, PrefixListId};
use crate::workflow::Session;

/// AWS does not say how long a change to a list takes. It is usually seconds.
const LONGEST_CHANGE: Duration = Duration::from_mins(2);

type Lists = BTreeMap<PrefixListId, PrefixList>;

pub async fn read(session: &Session, wants: &Wants, found: impl Future<Output = Found>) -> Result<Lists, AwsError> {
    let is_named = |list: &PrefixList| wants.lists.iter().any(|word| list.is_called(word));
    let aws = &session.aws;
    let mut lists = at_rest(session, is_named).await?;
    let found = found.await;
    for list in lists.iter_mut().filter(|list| is_named(list) && !list.is_aws()) {
        list.other_users = aws.list_users(list).await.into();
    }
    let is_wanted = |list: &PrefixList| {
        found.prefix_lists.contains(&list.id)
            || is_named(list)
            || wants.peers.iter().any(|peer| list.is_called(peer))
            || (wants.has(Dataset::AllEntries) && !list.is_aws())
    };
    Ok(with_entries(aws, lists, is_wanted).await)
}

async fn at_rest(session: &Session, matters: impl Fn(&PrefixList) -> bool) -> Result<Vec<PrefixList>, AwsError> {
    let mut patience = Patience::new(session.now(), LONGEST_CHANGE);
    loop {
        let lists = session.aws.prefix_lists().await?;
        let is_busy = lists.iter().any(|list| list.state == ListState::Busy && matters(list));
        match patience.wait(session.now(), &session.aws.pacing).filter(|_| is_busy) {
            Some(wait) => tokio::time::sleep(wait).await,
            None => return Ok(lists),
        }
    }
}

pub async fn with_entries(aws: &Aws, lists: Vec<PrefixList>, is_wanted: impl Fn(&PrefixList) -> bool) -> Lists {
    let fill = |list: PrefixList| {
        let is_wanted = list.entries == Known::Unread && is_wanted(&list);
        async move {
            if !is_wanted {
                return list;
            }
            match aws.list_entries(&list).await {
                Ok(entries) => list.with_entries(entries),
                Err(error) => PrefixList { entries: Known::Failed(error.message.into()), ..list },
            }
        }
    };
    let filled = stream::iter(lists).map(fill).buffer_unordered(SHARDS_AT_ONCE);
    filled.map(|list| (list.id.clone(), list)).collect().await
}
