//! The two reads that sgtui cannot do without: the listing of groups, and their rules.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::shards::Shards;
use crate::aws::{Aws, GroupFilter, GroupHeader};
use crate::engine::{Groups, Wants};
use crate::model::text::count;
use crate::model::{
    AwsError, Extent, Failure, FailureKind, Group, GroupId, Known, LiveRule, PrefixListId, Snapshot, possible_names,
};
use crate::workflow::Session;

/// How often a group is read again if it has fewer rules than its listing shows.
const REREADS: u32 = 3;

/// Which groups and prefix lists the listing turned up, for other reads to ask about.
#[derive(Clone, Default)]
pub struct Found {
    pub groups: Vec<GroupId>,
    pub prefix_lists: BTreeSet<PrefixListId>,
    /// Whether filters with the very words that were asked for find all those groups.
    pub is_spelled_exactly: bool,
}

pub fn is_name(word: &str) -> bool {
    GroupId::parse(word).is_none() && PrefixListId::parse(word).is_none()
}

/// What to put in a filter by name, to find the groups that these words may mean.
pub fn name_filter<'a>(words: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let names = words.into_iter().filter(|word| is_name(word)).flat_map(|word| possible_names(word));
    BTreeSet::from_iter(names).into_iter().map(str::to_owned).collect()
}

pub async fn with_rules(
    session: &Session,
    wants: &Wants,
    announce: oneshot::Sender<Found>,
    on_progress: &(dyn Fn(&Snapshot) + Sync),
) -> Result<Snapshot, Failure> {
    let (mut snapshot, mut short) = read_once(&session.aws, wants, announce, on_progress).await?;
    for attempt in 0..REREADS {
        if short.is_empty() {
            break;
        }
        tokio::time::sleep(session.aws.pacing.wait(attempt)).await;
        let again = Wants::groups(short.keys());
        let (newer, still_short) = read_once(&session.aws, &again, oneshot::channel().0, &|_| ()).await?;
        for id in short.keys().filter(|id| newer.lacks(id)) {
            snapshot.remove(id);
        }
        snapshot.absorb(&newer);
        short = still_short;
    }
    for (id, listed) in short {
        let account = &session.workspace().await?.identity.account;
        let Some(group) = snapshot.group_mut(&id) else { continue };
        let listed = count(listed, "rule");
        let returned = group.live_rules().len();
        let cause = format!("AWS lists {listed} in {} but returns {returned}", group.name);
        // The rules of another account's group may well be withheld, and must not keep the rest from being read.
        if group.owner.as_ref().is_none_or(|owner| owner == account) {
            return Err(Failure::new(FailureKind::Inconsistent, format!("{cause}; try again, and check any proxy")));
        }
        group.rules = Known::Failed(cause.into());
    }
    on_progress(&snapshot);
    Ok(snapshot)
}

/// Sends each page of groups down `pages`, and says whether that was every group.
async fn list(aws: &Aws, wants: &Wants, pages: mpsc::UnboundedSender<Vec<GroupHeader>>) -> Result<bool, AwsError> {
    // The receiver outlives this function.
    let send = |page| drop(pages.send(page));
    // Asking for very many by name would take longer than listing all.
    if let Groups::Named(groups) = &wants.groups
        && wants.peers.len() <= 5 * Aws::FILTER_VALUES
    {
        let words = || groups.union(&wants.peers);
        let ids: Vec<String> = words().filter_map(|word| Some(GroupId::parse(word)?.to_string())).collect();
        let names = name_filter(words());
        let mut unseen: BTreeSet<String> = groups.iter().filter(|word| is_name(word)).cloned().collect();
        let by_name = aws.groups(GroupFilter::Names(&names), |page| {
            unseen.retain(|word| possible_names(word).all(|name| page.iter().all(|header| header.group.name != name)));
            send(page);
        });
        tokio::try_join!(aws.groups(GroupFilter::Ids(&ids), send), by_name)?;
        // EC2's filter minds letter case, and a suggestion needs the other names.
        if unseen.is_empty() {
            return Ok(false);
        }
    }
    aws.groups(GroupFilter::All, send).await.map(|()| true)
}

/// Also returns the groups that came with fewer rules than their listing shows, and how many that is.
async fn read_once(
    aws: &Arc<Aws>,
    wants: &Wants,
    announce: oneshot::Sender<Found>,
    on_progress: &(dyn Fn(&Snapshot) + Sync),
) -> Result<(Snapshot, HashMap<GroupId, usize>), AwsError> {
    let ids = |words: &BTreeSet<String>| words.iter().filter_map(|word| GroupId::parse(word)).collect::<Vec<_>>();
    let asked_ids = if let Groups::Named(words) = &wants.groups { ids(words) } else { Vec::new() };
    let mut shards = Shards::new(aws);
    let mut listed = HashMap::new();
    // A few IDs need not wait for their groups to be listed.
    if asked_ids.len() <= 20 {
        shards.request(asked_ids.iter().map(|id| (id.clone(), 0)));
    }
    let (sender, mut pages) = mpsc::unbounded_channel::<Vec<GroupHeader>>();
    let collect = async {
        let mut snapshot = Snapshot::default();
        let mut found = Found::default();
        let mut announce = Some(announce);
        let mut arrived: HashMap<GroupId, Vec<LiveRule>> = HashMap::new();
        found.is_spelled_exactly = true;
        let mut last_shown = Instant::now();
        loop {
            tokio::select! {
                biased;
                page = pages.recv(), if announce.is_some() => match page {
                    Some(page) => {
                        let wanted: Vec<&GroupHeader> = page.iter().filter(|header| wants.wants_rules_of(&header.group)).collect();
                        let sizes = || wanted.iter().map(|header| (header.group.id.clone(), header.rule_count));
                        found.groups.extend(sizes().map(|(id, _)| id));
                        found.prefix_lists.extend(wanted.iter().flat_map(|header| header.prefix_lists.clone()));
                        found.is_spelled_exactly &= wanted.iter().all(|header| wants.names_exactly(&header.group));
                        listed.extend(sizes());
                        for header in &wanted {
                            let rules = header.listed_rules.clone().filter(|rules| wants.can_do_with_listed(rules));
                            arrived.extend(rules.map(|rules| (header.group.id.clone(), rules)));
                        }
                        shards.request(sizes().filter(|(id, _)| !arrived.contains_key(id)));
                        page.into_iter().for_each(|header| snapshot.insert_if_new(Arc::new(header.group)));
                    }
                    None => _ = announce.take().map(|announce| announce.send(found.clone())),
                },
                Some(shard) = shards.next() => arrived.extend(shard?),
                else => return Ok(snapshot),
            }
            for (id, rules) in arrived.extract_if(|id, _| snapshot.groups.contains_key(id)).collect::<Vec<_>>() {
                snapshot.groups.entry(id).and_modify(|group| *group = Arc::new(Group::clone(group).with_rules(rules)));
            }
            if last_shown.elapsed() > Duration::from_millis(150) {
                on_progress(&snapshot);
                last_shown = Instant::now();
            }
        }
    };
    let (has_every_group, mut snapshot) = tokio::try_join!(list(aws, wants, sender), collect)?;
    let absent = asked_ids.into_iter().chain(ids(&wants.peers)).filter(|id| snapshot.group(id).is_none()).collect();
    snapshot.extent = if has_every_group { Extent::Everything } else { Extent::Part { absent } };
    listed.retain(|id, listed| snapshot.group(id).is_some_and(|group| group.live_rules().len() < *listed));
    Ok((snapshot, listed))
}
