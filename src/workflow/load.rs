//! Reads what a task needs and no more, with independent reads side by side.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use futures_util::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::shards::{SHARDS_AT_ONCE, Shards};
use super::{Failure, Session, Source, Wants};
use crate::aws::{Aws, AwsError, GroupFilter, GroupHeader};
use crate::model::{Extent, Group, GroupId, Interfaces, Known, LiveRule, PrefixList, PrefixListId, RuleId, Snapshot};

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

        snapshot.vpcs = known(vpcs).map(|vpcs| Arc::new(vpcs.into_iter().map(|vpc| (vpc.id.clone(), vpc)).collect()));
        snapshot.prefix_lists = known(lists).map(Arc::new);
        snapshot.interfaces = known(interfaces).map(Arc::new);
        snapshot.remote_uses = known(remote_uses).map(Arc::new);
        snapshot.acls = known(acls).map(Arc::new);
        snapshot.quota = known(quota.and_then(Result::transpose));
        (snapshot.region, snapshot.taken_at) = (Some(aws.region.clone()), Some(taken_at));

        let is_list = |name: &str| snapshot.lists().any(|list| list.name.eq_ignore_ascii_case(name));
        let is_unknown_name =
            |word: &String| is_name(word) && snapshot.groups_called(word).is_empty() && !is_list(word);
        if !snapshot.has_every_group() && wants.peers.iter().any(is_unknown_name) {
            let mut headers = Vec::new();
            aws.groups(GroupFilter::All, |page| headers.extend(page)).await?;
            headers.into_iter().for_each(|header| snapshot.insert_if_new(Arc::new(header.group)));
        }
        Ok(snapshot)
    }

    /// Shows one group's rules after a single round trip. By name those lack IDs and tags, which a second brings.
    pub async fn glimpse(&self, word: &str, show: impl Fn(Snapshot)) -> Result<(), Failure> {
        let mut groups = BTreeSet::from([word.to_owned()]);
        if is_name(word) && !matches!(self.options.source, Source::Snapshot(_)) {
            let mut listed = Snapshot::default();
            self.aws.groups_as_listed(word).await?.into_iter().for_each(|group| listed.insert(group));
            groups = listed.groups.keys().map(ToString::to_string).collect();
            show(listed);
        }
        self.load(&Wants { groups, ..Wants::default() }).await.map(show)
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

fn known<T>(read: Option<Result<T, AwsError>>) -> Known<T> {
    read.map_or(Known::Unread, Known::from)
}

fn is_name(word: &str) -> bool {
    GroupId::parse(word).is_none() && PrefixListId::parse(word).is_none()
}

/// The lists, with the entries of those in use.
async fn prefix_lists(
    aws: &Aws,
    wants: &Wants,
    found: impl Future<Output = Found>,
) -> Result<BTreeMap<PrefixListId, PrefixList>, AwsError> {
    let (lists, found) = (aws.prefix_lists().await?, found.await);
    let is_peer = |list: &PrefixList| {
        wants.peers.iter().any(|peer| peer == list.id.as_str() || peer.eq_ignore_ascii_case(&list.name))
    };
    let fill = |mut list: PrefixList| {
        let is_wanted = found.prefix_lists.contains(&list.id) || is_peer(&list);
        async move {
            list.entries = known(OptionFuture::from(is_wanted.then(|| aws.prefix_list_entries(&list.id))).await);
            (list.id.clone(), list)
        }
    };
    Ok(stream::iter(lists).map(fill).buffer_unordered(SHARDS_AT_ONCE).collect().await)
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
    let (has_every_group, mut snapshot) = tokio::try_join!(list_groups(aws, wants, sender), collect)?;
    let absent = asked_ids.iter().filter(|id| snapshot.group(id).is_none()).cloned().collect();
    snapshot.extent = if has_every_group { Extent::Everything } else { Extent::Part { absent } };
    on_progress(&snapshot);
    Ok(snapshot)
}
