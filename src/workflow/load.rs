//! Reads what a task needs and no more, with independent reads side by side.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::OptionFuture;
use futures_util::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::{Failure, Session, Source};
use crate::analysis::query::Query;
use crate::aws::{Aws, AwsError, GroupFilter, GroupHeader};
use crate::engine::{Change, Changeset};
use crate::model::{Group, GroupId, Interfaces, LiveRule, Peer, PeerSpec, PrefixList, PrefixListId, RuleId, Snapshot};

/// Few enough rules for a quick reply, and enough for a large account to stay within the rate limit.
const RULES_PER_SHARD: usize = 2500;
const SHARDS_AT_ONCE: usize = 8;
/// EC2 allows a burst of 100 reads and then 20 a second. Some of both is left for others.
const BURST: u32 = 80;
const TIME_PER_READ: Duration = Duration::from_millis(55);

#[derive(Clone, Debug, Default)]
pub struct Wants {
    /// Every group, with its rules.
    pub all_groups: bool,
    /// These groups, by ID or name, with their rules.
    pub groups: BTreeSet<String>,
    /// These groups and prefix lists, by ID or name, to use as peers.
    pub peers: BTreeSet<String>,
    /// VPCs, prefix lists with the entries of those in use, and the quota.
    pub names: bool,
    pub interfaces: bool,
    pub remote_uses: bool,
    pub acls: bool,
}

impl Wants {
    pub fn rules() -> Self {
        Self { all_groups: true, ..Self::default() }
    }

    pub fn everything() -> Self {
        Self { names: true, interfaces: true, remote_uses: true, acls: true, ..Self::rules() }
    }

    /// What checking an edit of these groups takes.
    pub fn to_edit<T: ToString>(groups: impl IntoIterator<Item = T>) -> Self {
        Self {
            groups: groups.into_iter().map(|group| group.to_string()).collect(),
            names: true,
            interfaces: true,
            ..Self::default()
        }
    }

    pub fn to_edit_any() -> Self {
        Self { names: true, interfaces: true, ..Self::rules() }
    }

    pub fn to_check(changeset: &Changeset) -> Self {
        if changeset.edits().any(|edit| matches!(edit.change, Change::DeleteGroup(_))) {
            return Self { remote_uses: true, ..Self::to_edit_any() };
        }
        let existing =
            changeset.by_group().map(|(id, _)| id).filter(|id| !id.is_placeholder()).map(ToString::to_string);
        let peers = changeset
            .edits()
            .filter_map(|edit| edit.change.rule())
            .map(|rule| PeerSpec::Known(rule.key.peer.clone(), None));
        Self::to_edit(existing.chain(changeset.new_groups().map(|group| group.name.clone())))
            .with_peers(&peers.collect::<Vec<_>>())
    }

    pub fn to_answer(query: &Query) -> Self {
        let (names, usage) = (query.needs_names(), query.needs_usage());
        let wants = Self { names, interfaces: usage, remote_uses: usage, ..Self::rules() };
        match query.only_group() {
            Some(group) => Self { all_groups: false, groups: BTreeSet::from([group.to_owned()]), ..wants },
            None => wants,
        }
    }

    pub fn with_peers<'a>(mut self, peers: impl IntoIterator<Item = &'a PeerSpec>) -> Self {
        self.peers.extend(peers.into_iter().filter_map(|peer| match peer {
            PeerSpec::Name(name) => Some(name.clone()),
            PeerSpec::Known(Peer::Group(id), _) if !id.is_placeholder() => Some(id.to_string()),
            PeerSpec::Known(Peer::PrefixList(id), _) => Some(id.to_string()),
            _ => None,
        }));
        self
    }

    fn wants_rules_of(&self, group: &Group) -> bool {
        self.all_groups
            || self.groups.contains(group.id.as_str())
            || self.groups.iter().any(|name| name.eq_ignore_ascii_case(&group.name))
    }
}

/// A snapshot that edits may be merged with and planned against, unlike one from the cache.
#[derive(Clone, Debug, Default)]
pub struct Read {
    pub snapshot: Snapshot,
    pub(super) started: Timestamp,
}

/// Which groups and prefix lists the first round of reads turned up, for the second round to ask about.
#[derive(Clone, Default)]
struct Found {
    groups: Vec<GroupId>,
    prefix_lists: BTreeSet<PrefixListId>,
}

impl Session {
    pub async fn load(&self, wants: &Wants) -> Result<Snapshot, Failure> {
        Box::pin(self.load_watched(wants, &|_| ())).await
    }

    /// `on_progress` sees the groups and rules that are in so far, the last time when all are.
    pub async fn load_watched(
        &self,
        wants: &Wants,
        on_progress: &(dyn Fn(&Snapshot) + Sync),
    ) -> Result<Snapshot, Failure> {
        if let Source::Snapshot(frozen) = &self.options.source {
            return Ok((**frozen).clone());
        }
        let (aws, taken_at) = (&self.aws, Timestamp::now());
        let (announce, found) = oneshot::channel::<Found>();
        let found = found.map(Result::unwrap_or_default).shared();
        let interfaces = async {
            let only_of = match wants.groups.iter().map(|word| GroupId::parse(word)).collect() {
                _ if wants.all_groups => None,
                Some(ids) => Some(ids),
                None => Some(found.clone().await.groups),
            };
            Ok(Interfaces::new(aws.interfaces(only_of.as_deref()).await?, only_of.map(BTreeSet::from_iter)))
        };
        let remote_uses = async { aws.remote_uses(&found.clone().await.groups).await };
        let optional = async {
            Ok(tokio::join!(
                OptionFuture::from(wants.names.then(|| aws.vpcs())),
                OptionFuture::from(wants.names.then(|| prefix_lists(aws, wants, found.clone()))),
                OptionFuture::from(wants.names.then(|| aws.rules_quota())),
                OptionFuture::from(wants.interfaces.then_some(interfaces)),
                OptionFuture::from(wants.remote_uses.then_some(remote_uses)),
                OptionFuture::from(wants.acls.then(|| aws.acls())),
            ))
        };
        let (mut snapshot, (vpcs, lists, quota, interfaces, remote_uses, acls)) =
            tokio::try_join!(Box::pin(groups_and_rules(aws, wants, announce, on_progress)), Box::pin(optional))?;

        let gaps = &mut snapshot.gaps;
        snapshot.vpcs = known("VPC names", vpcs, gaps)
            .map(|vpcs| Arc::new(vpcs.into_iter().map(|vpc| (vpc.id.clone(), vpc)).collect()));
        snapshot.prefix_lists = known("prefix lists", lists, gaps).map(|(lists, unread)| {
            known::<()>("the entries of some prefix lists", unread.map(Err), gaps);
            Arc::new(lists)
        });
        snapshot.interfaces = known("network interfaces", interfaces, gaps).map(Arc::new);
        snapshot.remote_uses = known("references from other VPCs", remote_uses, gaps).map(Arc::new);
        snapshot.acls = known("network ACLs", acls, gaps).map(Arc::new);
        // Wherever the quota shows, it says whether it is assumed.
        snapshot.quota = quota.and_then(Result::ok).flatten();
        (snapshot.region, snapshot.taken_at) = (Some(aws.region.clone()), Some(taken_at));

        let is_list = |name: &str| {
            snapshot
                .prefix_lists
                .iter()
                .flat_map(|lists| lists.values())
                .any(|list| list.name.eq_ignore_ascii_case(name))
        };
        let is_unknown_name =
            |word: &String| is_name(word) && snapshot.groups_called(word).is_empty() && !is_list(word);
        if !snapshot.has_every_group && wants.peers.iter().any(is_unknown_name) {
            let mut headers = Vec::new();
            aws.groups(GroupFilter::All, |page| headers.extend(page)).await?;
            headers.into_iter().for_each(|header| snapshot.insert_if_new(Arc::new(header.group)));
        }
        Ok(snapshot)
    }

    /// The groups that hold these rules.
    pub async fn groups_of_rules(&self, rules: &[RuleId]) -> Result<Vec<GroupId>, Failure> {
        Ok(if matches!(self.options.source, Source::Snapshot(_)) {
            Vec::new()
        } else {
            self.aws.groups_of_rules(rules).await?
        })
    }

    /// Every enabled region at once, each with its own result.
    pub async fn load_all_regions(&self, wants: &Wants) -> Result<Vec<(String, Result<Snapshot, Failure>)>, Failure> {
        if matches!(self.options.source, Source::Snapshot(_)) {
            return Err(Failure::usage("a snapshot holds one region"));
        }
        let load = |region: String| async move {
            let snapshot = async { Session::open(self.options.in_region(&region)).await?.load(wants).await }.await;
            (region, snapshot)
        };
        Ok(futures_util::future::join_all(self.enabled_regions().await?.into_iter().map(load)).await)
    }

    /// Loads while finding out whose account it is.
    pub async fn read(&self, wants: &Wants) -> Result<Read, Failure> {
        let started = Timestamp::now();
        let (mut snapshot, workspace) = tokio::try_join!(self.load(wants), self.workspace())?;
        snapshot.account = Some(workspace.identity.account.clone());
        Ok(Read { snapshot, started })
    }
}

fn known<T>(what: &str, read: Option<Result<T, AwsError>>, gaps: &mut Vec<String>) -> Option<T> {
    read?.inspect_err(|error| gaps.push(format!("{what} are unknown: {error}"))).ok()
}

fn is_name(word: &str) -> bool {
    GroupId::parse(word).is_none() && PrefixListId::parse(word).is_none()
}

/// The lists, and the first failure to read the entries of one in use.
async fn prefix_lists(
    aws: &Aws,
    wants: &Wants,
    found: impl Future<Output = Found>,
) -> Result<(BTreeMap<PrefixListId, PrefixList>, Option<AwsError>), AwsError> {
    let (lists, found) = (aws.prefix_lists().await?, found.await);
    let is_peer = |list: &PrefixList| {
        wants.peers.iter().any(|peer| peer == list.id.as_str() || peer.eq_ignore_ascii_case(&list.name))
    };
    let fill = |mut list: PrefixList| {
        let is_wanted = found.prefix_lists.contains(&list.id) || is_peer(&list);
        async move {
            let entries = OptionFuture::from(is_wanted.then(|| aws.prefix_list_entries(&list.id))).await.transpose();
            list.entries = entries.clone().unwrap_or_default();
            (list, entries.err())
        }
    };
    let (lists, errors): (Vec<_>, Vec<_>) =
        stream::iter(lists).map(fill).buffer_unordered(SHARDS_AT_ONCE).unzip().await;
    Ok((lists.into_iter().map(|list| (list.id.clone(), list)).collect(), errors.into_iter().flatten().next()))
}

/// Sends each page of groups down `pages`, and says whether that was every group.
async fn list_groups(
    aws: &Aws,
    wants: &Wants,
    pages: mpsc::UnboundedSender<Vec<GroupHeader>>,
) -> Result<bool, AwsError> {
    // The receiver outlives this function.
    let send = |page| drop(pages.send(page));
    if !wants.all_groups {
        let words = || wants.groups.iter().chain(&wants.peers);
        let ids: Vec<String> = words().filter_map(|word| Some(GroupId::parse(word)?.to_string())).collect();
        let names: Vec<String> = words().filter(|word| is_name(word)).cloned().collect();
        let mut unseen: BTreeSet<String> = wants.groups.iter().filter(|word| is_name(word)).cloned().collect();
        let by_name = aws.groups(GroupFilter::Names(&names), |page| {
            unseen.retain(|name| page.iter().all(|header| header.group.name != *name));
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

async fn groups_and_rules(
    aws: &Arc<Aws>,
    wants: &Wants,
    announce: oneshot::Sender<Found>,
    on_progress: &(dyn Fn(&Snapshot) + Sync),
) -> Result<Snapshot, AwsError> {
    let mut shards = Shards::new(aws);
    let asked_ids: Vec<GroupId> = wants.groups.iter().filter_map(|word| GroupId::parse(word)).collect();
    // A few IDs need not wait for their groups to be listed.
    if !wants.all_groups && asked_ids.len() <= 20 {
        shards.request(asked_ids.iter().map(|id| (id.clone(), 0)));
    }
    let (sender, mut pages) = mpsc::unbounded_channel::<Vec<GroupHeader>>();
    let collect = async {
        let (mut snapshot, mut found, mut announce) = (Snapshot::default(), Found::default(), Some(announce));
        let mut arrived: HashMap<GroupId, Vec<LiveRule>> = HashMap::new();
        let mut last_shown = Instant::now();
        loop {
            tokio::select! {
                page = pages.recv(), if announce.is_some() => match page {
                    Some(page) => {
                        let is_wanted = |header: &&GroupHeader| wants.wants_rules_of(&header.group) || asked_ids.contains(&header.group.id);
                        let wanted: Vec<&GroupHeader> = page.iter().filter(is_wanted).collect();
                        found.groups.extend(wanted.iter().map(|header| header.group.id.clone()));
                        found.prefix_lists.extend(wanted.iter().flat_map(|header| header.prefix_lists.clone()));
                        shards.request(wanted.iter().map(|header| (header.group.id.clone(), header.rule_count)));
                        page.into_iter().for_each(|header| snapshot.insert_if_new(Arc::new(header.group)));
                    }
                    None => _ = announce.take().map(|announce| announce.send(found.clone())),
                },
                Some(shard) = shards.tasks.join_next() => match shard {
                    Ok(rules) => arrived.extend(rules?),
                    Err(failed) => std::panic::resume_unwind(failed.into_panic()),
                },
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
    let (has_every_group, mut snapshot) = tokio::try_join!(list_groups(aws, wants, sender), collect)?;
    snapshot.has_every_group = has_every_group;
    snapshot.missing = asked_ids.iter().filter(|id| snapshot.group(id).is_none()).cloned().collect();
    on_progress(&snapshot);
    Ok(snapshot)
}

/// Reads of rules, a batch of groups each, on as many threads as there are.
struct Shards {
    aws: Arc<Aws>,
    tasks: JoinSet<Result<HashMap<GroupId, Vec<LiveRule>>, AwsError>>,
    requested: BTreeSet<GroupId>,
    slots: Arc<Semaphore>,
    sent: Arc<AtomicU32>,
    started: Instant,
}

impl Shards {
    fn new(aws: &Arc<Aws>) -> Self {
        let slots = Arc::new(Semaphore::new(SHARDS_AT_ONCE));
        Self {
            aws: Arc::clone(aws),
            tasks: JoinSet::new(),
            requested: BTreeSet::new(),
            slots,
            sent: Arc::default(),
            started: Instant::now(),
        }
    }

    /// Takes each group with its expected number of rules.
    fn request(&mut self, groups: impl Iterator<Item = (GroupId, usize)>) {
        let (mut batch, mut size) = (Vec::new(), 0);
        for (id, rule_count) in groups {
            if self.requested.insert(id.clone()) {
                batch.push(id);
                size += rule_count;
            }
            if size >= RULES_PER_SHARD || batch.len() == Aws::FILTER_VALUES {
                self.spawn(std::mem::take(&mut batch));
                size = 0;
            }
        }
        if !batch.is_empty() {
            self.spawn(batch);
        }
    }

    fn spawn(&mut self, groups: Vec<GroupId>) {
        let (aws, slots, sent, started) =
            (Arc::clone(&self.aws), Arc::clone(&self.slots), Arc::clone(&self.sent), self.started);
        self.tasks.spawn(async move {
            let _slot = slots.acquire().await;
            tokio::time::sleep_until(
                started + TIME_PER_READ * sent.fetch_add(1, Ordering::Relaxed).saturating_sub(BURST),
            )
            .await;
            aws.rules(&groups).await
        });
    }
}
