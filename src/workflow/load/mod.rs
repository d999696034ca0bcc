//! Reads what a task needs and no more, with independent reads side by side.

mod ends;
mod groups;
mod lists;
mod paths;
mod peers;
mod shards;
mod temporary;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::FutureExt;

use groups::{ListedGroups, id_filter, is_name, name_filter};
use tokio::sync::oneshot;

use super::policy::PathsRead;
use super::{DataSource, Session};
use crate::aws::{Aws, GroupFilter, PageLimit};
use crate::engine::{GroupsToRead, ReadSet};
use crate::model::{
    AwsError, Dataset, ErrorKind, Failure, Group, GroupId, Interfaces, Known, Now, ReadRetry, Service, Snapshot,
};

/// A snapshot that edits may be merged with and planned against, unlike one from the cache.
#[derive(Clone, Debug, Default)]
pub struct LiveRead {
    pub snapshot: Snapshot,
    pub began: Now,
    /// What the policy's expectations need, if that was read beside it.
    pub(super) paths: Option<PathsRead>,
}

/// Loads while finding out whose account it is.
pub async fn read(session: &Session, read_set: &ReadSet) -> Result<LiveRead, Failure> {
    let began = session.now();
    let (mut snapshot, workspace) = tokio::try_join!(load(session, read_set), session.workspace())?;
    snapshot.account = Some(workspace.identity.account.clone());
    Ok(LiveRead { snapshot, began, paths: None })
}

/// Runs `work` on a read. While its failure may come of a read that lags, this reads and runs it again.
pub(super) async fn until_settled<T>(
    session: &Session,
    read_set: &ReadSet,
    mut first: Option<Result<LiveRead, Failure>>,
    work: impl Fn(LiveRead) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let pacing = session.aws.pacing;
    let mut patience = ReadRetry::new(session.now(), pacing.read_back);
    loop {
        let read = match first.take() {
            Some(first) => first,
            None => read(session, read_set).await,
        };
        match read.and_then(&work) {
            Err(failure) if failure.kind.may_be_lag() => {
                let Some(wait) = patience.wait(session.now(), &pacing) else { return Err(failure) };
                tokio::time::sleep(wait).await;
            }
            result => return result,
        }
    }
}

/// Reads what `wants` names, without asking whose account it is.
pub async fn load(session: &Session, read_set: &ReadSet) -> Result<Snapshot, Failure> {
    Box::pin(load_with_progress(session, read_set, &|_| ())).await
}

/// Like [`load`], but calls `on_progress` with the groups and rules that have arrived, the last time with all of them.
pub async fn load_with_progress(
    session: &Session,
    read_set: &ReadSet,
    on_progress: &(dyn Fn(&Snapshot) + Sync),
) -> Result<Snapshot, Failure> {
    if let DataSource::Snapshot(frozen) = &session.options.source {
        return Ok((**frozen).clone());
    }

    let taken_at = session.now().wall;
    let region = Some(session.aws.region.clone());
    if !read_set.ends.is_empty() {
        return Ok(Snapshot { region, taken_at: Some(taken_at), ..Box::pin(ends::load(session, read_set)).await? });
    }

    let workload_names = paths::WorkloadNames::start(&session.aws, read_set);
    let mut read_set = read_set.clone();
    let rule_ids: Vec<_> = read_set.rules.iter().cloned().collect();
    for id in &session.aws.groups_of_rules(&rule_ids).await? {
        read_set.add_id(id);
    }

    let tagged = Box::pin(temporary::tagged(&session.aws, &read_set)).map(Ok);
    let expiry_job = Box::pin(temporary::expiry_job(&session.aws, &read_set, taken_at)).map(Ok);
    let topology = paths::topology(&session.aws, &read_set).map(Ok);
    let balancers = Box::pin(paths::balancers(&session.aws, &read_set)).map(Ok);
    let (mut snapshot, tagged, expiry_job, topology, balancers) =
        tokio::try_join!(read_datasets(session, &read_set, on_progress), tagged, expiry_job, topology, balancers)?;
    snapshot.topology = Arc::new(topology);
    snapshot.balancers = balancers;
    Box::pin(paths::add_fronted_listeners(&session.aws, &read_set, &mut snapshot)).await;
    paths::add_routed_lists(&session.aws, &mut snapshot).await;
    snapshot.temporary = Arc::new(tagged);
    snapshot.expiry_job = expiry_job;
    snapshot.region = region;
    snapshot.taken_at = Some(taken_at);
    let peer_groups = peers::unread(&read_set, &snapshot);
    let neighbours = async {
        if !read_set.has(Dataset::Neighbours) {
            return Ok(());
        }
        add_neighbours_and_namesakes(session, &read_set, &mut snapshot).await
    };
    let (neighbours, peer_groups) = tokio::join!(neighbours, Box::pin(peers::read(&session.aws, peer_groups)));
    neighbours?;
    peer_groups.add_to(&mut snapshot);
    Box::pin(workload_names.add_to(&mut snapshot, &session.aws, &read_set)).await;
    if !snapshot.has_every_group() && read_set.peers.iter().any(|peer| is_unknown_name(peer, &snapshot)) {
        add_every_group(&session.aws, &mut snapshot).await?;
    }
    Ok(snapshot)
}

/// Reads the groups and each wanted dataset side by side.
async fn read_datasets(
    session: &Session,
    read_set: &ReadSet,
    on_progress: &(dyn Fn(&Snapshot) + Sync),
) -> Result<Snapshot, Failure> {
    let aws = &session.aws;
    // Some reads can only go on when the listing has told which groups there are.
    let (announce, found) = oneshot::channel::<ListedGroups>();
    let found = found.map(Result::unwrap_or_default).shared();
    let lists = lists::read(session, read_set, found.clone());
    let remote_uses = async {
        let references = async {
            let found = found.clone().await;
            aws.references(&found.groups).await
        };
        let (references, associations) = tokio::try_join!(references, aws.associations())?;
        Ok([references, associations].concat())
    };
    let optional = async {
        Ok(tokio::try_join!(
            if_wanted(read_set, Dataset::Vpcs, aws.vpcs()),
            if_wanted(read_set, Dataset::PrefixLists, lists),
            if_wanted(read_set, Dataset::Quota, aws.rules_quota()),
            if_wanted(read_set, Dataset::Interfaces, interfaces(aws, read_set, found.clone())),
            if_wanted(read_set, Dataset::RemoteUses, remote_uses),
            if_wanted(read_set, Dataset::LaunchTemplates, aws.launch_templates()),
            if_wanted(read_set, Dataset::Acls, aws.acls()),
            if_wanted(read_set, Dataset::AclQuota, aws.acl_quota()),
        )?)
    };
    let names = async {
        if !read_set.has(Dataset::Interfaces) {
            return Ok(Known::Unread);
        }
        let limit =
            if matches!(read_set.groups, GroupsToRead::Named(_)) { PageLimit::OnePage } else { PageLimit::AllPages };
        Ok(Known::from(aws.instance_names(limit).await))
    };
    let services = async {
        if !read_set.has(Dataset::ServiceUses) {
            return Ok(Default::default());
        }
        Ok(Box::pin(aws.uses_of(&Service::ALL)).await)
    };
    let groups = groups::with_rules(session, read_set, announce, on_progress);
    let (mut snapshot, optional, instance_names, service_uses) =
        tokio::try_join!(Box::pin(groups), Box::pin(optional), names, services)?;
    let (vpcs, lists, quota, interfaces, remote_uses, templates, acls, acl_quota) = optional;

    snapshot.service_uses = service_uses;
    snapshot.vpcs = vpcs.map(|vpcs| Arc::new(vpcs.into_iter().map(|vpc| (vpc.id.clone(), vpc)).collect()));
    snapshot.prefix_lists = lists.map(Arc::new);
    snapshot.interfaces = interfaces.map(Arc::new);
    snapshot.remote_uses = remote_uses.map(Arc::new);
    snapshot.acls = acls.map(Arc::new);
    snapshot.instance_names = instance_names.map(Arc::new);
    snapshot.launch_templates = templates.map(Arc::new);
    snapshot.quota = Known::if_present(quota.get().copied().flatten());
    snapshot.acl_quota = Known::if_present(acl_quota.get().copied().flatten());
    Ok(snapshot)
}

async fn add_neighbours_and_namesakes(
    session: &Session,
    read_set: &ReadSet,
    snapshot: &mut Snapshot,
) -> Result<(), Failure> {
    let names = unchecked_names(snapshot, read_set);
    let (added, namesakes) = tokio::join!(Box::pin(add_neighbours(session, snapshot)), namesakes(&session.aws, names));
    added?;
    for namesake in namesakes {
        if !snapshot.lacks(&namesake.id) {
            snapshot.insert_if_new(Arc::new(namesake));
        }
    }
    Ok(())
}

/// Whether a word is a name that no group or prefix list in the snapshot has.
fn is_unknown_name(word: &str, snapshot: &Snapshot) -> bool {
    is_name(word)
        && snapshot.groups_called(word).is_empty()
        && !snapshot.lists().any(|list| list.name.eq_ignore_ascii_case(word))
}

/// Adds the groups that the snapshot does not have yet, without their rules.
async fn add_every_group(aws: &Aws, snapshot: &mut Snapshot) -> Result<(), AwsError> {
    let mut headers = Vec::new();
    aws.groups(GroupFilter::All, |page| headers.extend(page)).await?;
    for header in headers {
        snapshot.insert_if_new(Arc::new(header.group));
    }
    Ok(())
}

/// The names of the groups that were found by ID, which a group in another VPC may have too.
fn unchecked_names(snapshot: &Snapshot, read_set: &ReadSet) -> Vec<String> {
    let GroupsToRead::Named(words) = &read_set.groups else { return Vec::new() };
    if snapshot.has_every_group() || snapshot.vpcs.get().is_some_and(|vpcs| vpcs.len() < 2) {
        return Vec::new();
    }
    let checked = name_filter(words.union(&read_set.peers));
    let names: BTreeSet<&String> = snapshot.groups().map(|group| &group.name).collect();
    names.into_iter().filter(|name| checked.binary_search(name).is_err()).cloned().collect()
}

/// The groups that have one of these names.
async fn namesakes(aws: &Aws, names: Vec<String>) -> Vec<Group> {
    let mut headers = Vec::new();
    // A failure is ignored. Only labels depend on namesakes, and a review shows each group's ID and VPC in any case.
    let _ = aws.groups(GroupFilter::Names(&names), |page| headers.extend(page)).await;
    headers.into_iter().map(|header| header.group).collect()
}

/// Reads the interfaces of the wanted groups while those are being listed. If a name was not spelled as EC2 has it,
/// this asks once more, by ID.
async fn interfaces(
    aws: &Aws,
    read_set: &ReadSet,
    found: impl Future<Output = ListedGroups>,
) -> Result<Interfaces, AwsError> {
    let GroupsToRead::Named(words) = &read_set.groups else {
        let all = aws.interfaces(GroupFilter::All, PageLimit::AllPages).await?;
        return Ok(Interfaces::new(all, None));
    };

    let group_names = name_filter(words);
    let group_ids = id_filter(words);
    let interface_ids: Vec<_> = read_set.interfaces.iter().collect();
    let limit = if read_set.only_adds { PageLimit::OnePage } else { PageLimit::AllPages };
    let (by_group_id, by_group_name, by_own_id, found) = tokio::join!(
        aws.interfaces(GroupFilter::Ids(&group_ids), limit),
        aws.interfaces(GroupFilter::Names(&group_names), limit),
        aws.interfaces_by_id(&interface_ids),
        found
    );

    let of_groups = match by_group_name {
        Ok(by_group_name) if found.is_spelled_exactly => [by_group_id?, by_group_name].concat(),
        // An emulator may reject the filter by name, and is then asked by ID. Any other error stands.
        Err(error) if !matches!(error.kind, ErrorKind::Rejected | ErrorKind::Broken) => return Err(error),
        _ => {
            let found_ids: Vec<String> = found.groups.iter().map(GroupId::to_string).collect();
            aws.interfaces(GroupFilter::Ids(&found_ids), limit).await?
        }
    };
    let all = [by_own_id?, of_groups].concat();
    Ok(Interfaces::new(all, Some(found.groups.into_iter().collect())))
}

/// Runs `read` if the dataset is wanted. Its error fails the load only if the task cannot do without the dataset.
async fn if_wanted<T>(
    read_set: &ReadSet,
    dataset: Dataset,
    read: impl Future<Output = Result<T, AwsError>>,
) -> Result<Known<T>, AwsError> {
    if !read_set.has(dataset) {
        return Ok(Known::Unread);
    }
    match read.await {
        Err(error) if read_set.needed.contains(&dataset) => Err(error),
        answer => Ok(Known::from(answer)),
    }
}

/// Adds the rules of the other groups on the interfaces that were read.
async fn add_neighbours(session: &Session, snapshot: &mut Snapshot) -> Result<(), Failure> {
    let attached = snapshot.all_interfaces().iter().flat_map(|interface| &interface.groups);
    let unread: BTreeSet<_> =
        attached.filter(|id| snapshot.group(id).is_none_or(|group| !group.rules.is_read())).collect();
    if unread.is_empty() || snapshot.has_every_rule() {
        return Ok(());
    }

    let (announce, found) = oneshot::channel();
    let neighbours = groups::with_rules(session, &ReadSet::groups(unread), announce, &|_| ()).await?;
    let used = found.await.unwrap_or_default().prefix_lists;
    let lists = snapshot.lists().cloned().collect();
    let lists = lists::with_entries(&session.aws, lists, |list| used.contains(&list.id)).await;

    snapshot.absorb(&neighbours);
    if snapshot.prefix_lists.is_read() {
        snapshot.prefix_lists = Known::Read(Arc::new(lists));
    }
    Ok(())
}

/// Shows one group's rules after a single round trip. Rules that were found by the group's name lack IDs and tags, so
/// `show` is called again when a second round trip has brought those.
pub async fn preview_group(session: &Session, word: &str, show: impl Fn(Snapshot)) -> Result<(), Failure> {
    let mut read_set = ReadSet::groups([word]);
    if is_name(word) && !word.contains('/') && !session.options.source.is_snapshot() {
        let mut listed = Snapshot::default();
        for group in session.aws.groups_as_listed(word).await? {
            listed.insert(group);
        }
        read_set = ReadSet::groups(listed.groups.keys());
        show(listed);
    }
    show(load(session, &read_set).await?);
    Ok(())
}
