//! The two reads that sgtui cannot do without: the listing of groups, and their rules.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::shards::RuleShards;
use crate::aws::{Aws, GroupFilter, GroupHeader};
use crate::engine::{GroupsToRead, ReadSet};
use crate::model::text::count;
use crate::model::{
    AwsError, Extent, Failure, FailureKind, Group, GroupId, Known, LiveRule, PrefixListId, Snapshot, possible_names,
};
use crate::workflow::Session;

/// How often a group is read again if it has fewer rules than its listing shows.
const REREADS: u32 = 3;
/// The rules of up to this many group IDs are asked for without waiting for the listing.
const MOST_EARLY_IDS: usize = 20;
/// Asking for more peers than this by name would take longer than listing all groups.
const MOST_NAMED_PEERS: usize = 5 * Aws::FILTER_VALUES;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(150);

/// Which groups and prefix lists the listing turned up, for other reads to ask about.
#[derive(Clone, Default)]
pub struct ListedGroups {
    pub groups: Vec<GroupId>,
    pub prefix_lists: BTreeSet<PrefixListId>,
    /// Whether filters with the very words that were asked for find all those groups.
    pub is_spelled_exactly: bool,
}

/// The outcome of one pass over the groups and their rules.
struct GroupsRead {
    snapshot: Snapshot,
    /// The groups that came with fewer rules than their listing shows, each with the number that it shows.
    incomplete: HashMap<GroupId, usize>,
}

/// Whether a word is a name, and not the ID of a group or a prefix list.
pub fn is_name(word: &str) -> bool {
    GroupId::parse(word).is_none() && PrefixListId::parse(word).is_none()
}

/// What to put in a filter by name, to find the groups that these words may mean. It is sorted.
pub fn name_filter<'a>(words: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let names = words.into_iter().filter(|word| is_name(word));
    let distinct: BTreeSet<&str> = names.flat_map(|word| possible_names(word)).collect();
    distinct.into_iter().map(str::to_owned).collect()
}

/// What to put in a filter by ID, to find the groups whose IDs are among these words.
pub fn id_filter<'a>(words: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    group_ids(words).iter().map(GroupId::to_string).collect()
}

fn group_ids<'a>(words: impl IntoIterator<Item = &'a String>) -> Vec<GroupId> {
    words.into_iter().filter_map(|word| GroupId::parse(word)).collect()
}

/// Reads the wanted groups and their rules. `announce` gets what was found as soon as the listing has ended.
pub async fn with_rules(
    session: &Session,
    read_set: &ReadSet,
    announce: oneshot::Sender<ListedGroups>,
    on_progress: &(dyn Fn(&Snapshot) + Sync),
) -> Result<Snapshot, Failure> {
    let GroupsRead { mut snapshot, mut incomplete } = read_once(&session.aws, read_set, announce, on_progress).await?;
    for attempt in 0..REREADS {
        if incomplete.is_empty() {
            break;
        }
        tokio::time::sleep(session.aws.pacing.wait(attempt)).await;
        let wanted_again = ReadSet::groups(incomplete.keys());
        let (unheard, _) = oneshot::channel();
        let newer = read_once(&session.aws, &wanted_again, unheard, &|_| ()).await?;
        for id in incomplete.keys() {
            if newer.snapshot.lacks(id) {
                snapshot.remove(id);
            }
        }
        snapshot.absorb(&newer.snapshot);
        incomplete = newer.incomplete;
    }

    for (id, listed) in incomplete {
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
async fn list(aws: &Aws, read_set: &ReadSet, pages: mpsc::UnboundedSender<Vec<GroupHeader>>) -> Result<bool, AwsError> {
    let send = |page| {
        // This cannot fail, because the receiver outlives this function.
        let _ = pages.send(page);
    };
    if let GroupsToRead::Named(groups) = &read_set.groups
        && read_set.peers.len() <= MOST_NAMED_PEERS
    {
        let ids = id_filter(groups.union(&read_set.peers));
        let names = name_filter(groups.union(&read_set.peers));
        let mut unseen: BTreeSet<String> = groups.iter().filter(|word| is_name(word)).cloned().collect();
        let by_name = aws.groups(GroupFilter::Names(&names), |page| {
            unseen.retain(|word| !has_group_called(&page, word));
            send(page);
        });
        tokio::try_join!(aws.groups(GroupFilter::Ids(&ids), send), by_name)?;
        if unseen.is_empty() {
            return Ok(false);
        }
        // A name was not found. EC2's filter minds letter case, and a suggestion needs the other names, so list all.
    }
    aws.groups(GroupFilter::All, send).await?;
    Ok(true)
}

fn has_group_called(page: &[GroupHeader], word: &str) -> bool {
    possible_names(word).any(|name| page.iter().any(|header| header.group.name == name))
}

/// Lists the groups, and reads their rules while the listing goes on.
async fn read_once(
    aws: &Arc<Aws>,
    read_set: &ReadSet,
    announce: oneshot::Sender<ListedGroups>,
    on_progress: &(dyn Fn(&Snapshot) + Sync),
) -> Result<GroupsRead, AwsError> {
    let asked_ids = if let GroupsToRead::Named(words) = &read_set.groups { group_ids(words) } else { Vec::new() };
    let mut collector = GroupCollector::new(aws, read_set);
    if asked_ids.len() <= MOST_EARLY_IDS {
        collector.shards.request(asked_ids.iter().map(|id| (id.clone(), 0)));
    }

    let (sender, pages) = mpsc::unbounded_channel();
    let (has_every_group, ()) =
        tokio::try_join!(list(aws, read_set, sender), collector.run(pages, announce, on_progress))?;
    let GroupCollector { mut snapshot, listed_counts, .. } = collector;

    snapshot.extent = if has_every_group {
        Extent::Everything
    } else {
        let all_asked = asked_ids.into_iter().chain(group_ids(&read_set.peers));
        Extent::Part { absent: all_asked.filter(|id| snapshot.group(id).is_none()).collect() }
    };
    let mut incomplete = listed_counts;
    incomplete.retain(|id, listed| snapshot.group(id).is_some_and(|group| group.live_rules().len() < *listed));
    Ok(GroupsRead { snapshot, incomplete })
}

/// Puts the pages of the listing and the shards of rules together, in whichever order they arrive.
struct GroupCollector<'a> {
    read_set: &'a ReadSet,
    shards: RuleShards,
    snapshot: Snapshot,
    found: ListedGroups,
    /// How many rules the listing shows for each wanted group.
    listed_counts: HashMap<GroupId, usize>,
    /// Rules that have arrived and are not in the snapshot yet. They wait here until their group is listed.
    pending_rules: HashMap<GroupId, Vec<LiveRule>>,
}

impl<'a> GroupCollector<'a> {
    fn new(aws: &Arc<Aws>, read_set: &'a ReadSet) -> Self {
        Self {
            read_set,
            shards: RuleShards::new(aws),
            snapshot: Snapshot::default(),
            found: ListedGroups { is_spelled_exactly: true, ..ListedGroups::default() },
            listed_counts: HashMap::new(),
            pending_rules: HashMap::new(),
        }
    }

    /// Ends when the listing has ended and every shard has arrived.
    async fn run(
        &mut self,
        mut pages: mpsc::UnboundedReceiver<Vec<GroupHeader>>,
        announce: oneshot::Sender<ListedGroups>,
        on_progress: &(dyn Fn(&Snapshot) + Sync),
    ) -> Result<(), AwsError> {
        // This is `None` once the listing has ended.
        let mut announce = Some(announce);
        let mut last_shown = Instant::now();
        loop {
            tokio::select! {
                biased;
                page = pages.recv(), if announce.is_some() => {
                    if let Some(page) = page {
                        self.add_page(page);
                    } else if let Some(announce) = announce.take() {
                        // It is no fault if no other read waits for this.
                        let _ = announce.send(self.found.clone());
                    }
                }
                Some(shard) = self.shards.next() => self.pending_rules.extend(shard?),
                else => return Ok(()),
            }
            self.attach_pending_rules();
            if last_shown.elapsed() > PROGRESS_INTERVAL {
                on_progress(&self.snapshot);
                last_shown = Instant::now();
            }
        }
    }

    fn add_page(&mut self, page: Vec<GroupHeader>) {
        let mut to_request = Vec::new();
        for header in &page {
            if !self.read_set.wants_rules_of(&header.group) {
                continue;
            }
            let id = &header.group.id;
            self.found.groups.push(id.clone());
            self.found.prefix_lists.extend(header.prefix_lists.iter().cloned());
            self.found.is_spelled_exactly &= self.read_set.names_exactly(&header.group);
            self.listed_counts.insert(id.clone(), header.rule_count);

            if let Some(rules) = &header.listed_rules
                && self.read_set.can_do_with_listed(rules)
            {
                self.pending_rules.insert(id.clone(), rules.clone());
            }
            if !self.pending_rules.contains_key(id) {
                to_request.push((id.clone(), header.rule_count));
            }
        }
        self.shards.request(to_request.into_iter());

        for header in page {
            self.snapshot.insert_if_new(Arc::new(header.group));
        }
    }

    fn attach_pending_rules(&mut self) {
        let groups = &mut self.snapshot.groups;
        let ready: Vec<_> = self.pending_rules.extract_if(|id, _| groups.contains_key(id)).collect();
        for (id, rules) in ready {
            if let Some(group) = groups.get_mut(&id) {
                *group = Arc::new(Group::clone(group).with_rules(rules));
            }
        }
    }
}
