//! Reads what a task needs and no more, with independent reads side by side.

mod groups;
mod lists;
mod shards;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use groups::{Found, is_name, name_filter};
use tokio::sync::oneshot;

use super::{Session, Source};
use crate::aws::{Aws, GroupFilter};
use crate::engine::{Groups, Wants};
use crate::model::{AwsError, Dataset, ErrorKind, Failure, Group, GroupId, Interfaces, Known, Now, Patience, Snapshot};

/// A snapshot that edits may be merged with and planned against, unlike one from the cache.
#[derive(Clone, Debug, Default)]
pub struct Read {
    pub snapshot: Snapshot,
    pub began: Now,
}

/// Loads while finding out whose account it is.
pub async fn read(session: &Session, wants: &Wants) -> Result<Read, Failure> {
    let began = session.now();
    let (mut snapshot, workspace) = tokio::try_join!(load(session, wants), session.workspace())?;
    snapshot.account = Some(workspace.identity.account.clone());
    Ok(Read { snapshot, began })
}

/// Works something out from a read, and from new ones for as long as the failure may come of a read that lags.
pub(super) async fn until_settled<T>(
    session: &Session,
    wants: &Wants,
    mut first: Option<Result<Read, Failure>>,
    work: impl Fn(Read) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let pacing = session.aws.pacing;
    let mut patience = Patience::new(session.now(), pacing.read_back);
    loop {
        let read = match first.take() {
            Some(first) => first,
            None => read(session, wants).await,
        };
        match read.and_then(&work) {
            Err(failure) if failure.kind.may_be_lag() => {
                tokio::time::sleep(patience.wait(session.now(), &pacing).ok_or(failure)?).await;
            }
            result => return result,
        }
    }
}

pub async fn load(session: &Session, wants: &Wants) -> Result<Snapshot, Failure> {
    Box::pin(watched(session, wants, &|_| ())).await
}

/// `on_progress` sees the groups and rules that are in so far, the last time when all are.
pub async fn watched(
    session: &Session,
    wants: &Wants,
    on_progress: &(dyn Fn(&Snapshot) + Sync),
) -> Result<Snapshot, Failure> {
    if let Source::Snapshot(frozen) = &session.options.source {
        return Ok((**frozen).clone());
    }
    let aws = &session.aws;
    let taken_at = session.now().wall;
    let mut wants = wants.clone();
    for id in aws.groups_of_rules(&wants.rules.iter().cloned().collect::<Vec<_>>()).await?.iter() {
        wants.add_id(id);
    }
    let wants = &wants;
    let (announce, found) = oneshot::channel::<Found>();
    let found = found.map(Result::unwrap_or_default).shared();
    let lists = lists::read(session, wants, found.clone());
    let remote_uses = async {
        let (references, associations) =
            tokio::try_join!(async { aws.references(&found.clone().await.groups).await }, aws.associations())?;
        Ok([references, associations].concat())
    };
    let optional = async {
        Ok(tokio::try_join!(
            if_wanted(wants, Dataset::Vpcs, aws.vpcs()),
            if_wanted(wants, Dataset::PrefixLists, lists),
            if_wanted(wants, Dataset::Quota, aws.rules_quota()),
            if_wanted(wants, Dataset::Interfaces, interfaces(aws, wants, found.clone())),
            if_wanted(wants, Dataset::RemoteUses, remote_uses),
            if_wanted(wants, Dataset::LaunchTemplates, aws.launch_templates()),
            if_wanted(wants, Dataset::Acls, aws.acls()),
            if_wanted(wants, Dataset::AclQuota, aws.acl_quota()),
        )?)
    };
    let names = async {
        let names =
            wants.has(Dataset::Interfaces).then(|| aws.instance_names(matches!(wants.groups, Groups::Named(_))));
        Ok(OptionFuture::from(names).await.map_or(Known::Unread, Known::from))
    };
    let services = async {
        let services = wants.has(Dataset::ServiceUses).then(|| Box::pin(aws.service_uses()));
        Ok(OptionFuture::from(services).await.unwrap_or_default())
    };
    let groups = groups::with_rules(session, wants, announce, on_progress);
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
    [snapshot.quota, snapshot.acl_quota] =
        [quota, acl_quota].map(|found| Known::if_present(found.get().copied().flatten()));
    snapshot.region = Some(aws.region.clone());
    snapshot.taken_at = Some(taken_at);
    if wants.has(Dataset::Neighbours) {
        let namesakes = namesakes(aws, unchecked_names(&snapshot, wants));
        let (neighbours, namesakes) = tokio::join!(Box::pin(add_neighbours(session, &mut snapshot)), namesakes);
        neighbours?;
        for namesake in namesakes {
            if !snapshot.lacks(&namesake.id) {
                snapshot.insert_if_new(Arc::new(namesake));
            }
        }
    }
    let is_list = |name: &str| snapshot.lists().any(|list| list.name.eq_ignore_ascii_case(name));
    let is_unknown_name = |word: &String| is_name(word) && snapshot.groups_called(word).is_empty() && !is_list(word);
    if !snapshot.has_every_group() && wants.peers.iter().any(is_unknown_name) {
        let mut headers = Vec::new();
        aws.groups(GroupFilter::All, |page| headers.extend(page)).await?;
        for header in headers {
            snapshot.insert_if_new(Arc::new(header.group));
        }
    }
    Ok(snapshot)
}

/// The names of the groups that were found by ID, which a group in another VPC may have too.
fn unchecked_names(snapshot: &Snapshot, wants: &Wants) -> Vec<String> {
    let Groups::Named(words) = &wants.groups else { return Vec::new() };
    if snapshot.has_every_group() || snapshot.vpcs.get().is_some_and(|vpcs| vpcs.len() < 2) {
        return Vec::new();
    }
    let checked = name_filter(words.union(&wants.peers));
    let names = snapshot.groups().map(|group| &group.name);
    BTreeSet::from_iter(names).into_iter().filter(|name| checked.binary_search(name).is_err()).cloned().collect()
}

/// Only labels depend on them, and a review shows each group's ID and VPC in any case.
async fn namesakes(aws: &Aws, names: Vec<String>) -> Vec<Group> {
    let mut found = Vec::new();
    let _ =
        aws.groups(GroupFilter::Names(&names), |page| found.extend(page.into_iter().map(|header| header.group))).await;
    found
}

/// They are asked for beside the listing of groups, and once more by ID if a name was not spelled as EC2 has it.
async fn interfaces(aws: &Aws, wants: &Wants, found: impl Future<Output = Found>) -> Result<Interfaces, AwsError> {
    let Groups::Named(words) = &wants.groups else {
        return Ok(Interfaces::new(aws.interfaces(GroupFilter::All, false).await?, None));
    };
    let names = name_filter(words);
    let ids: Vec<String> = words.iter().filter_map(|id| Some(GroupId::parse(id)?.to_string())).collect();
    let ask = |filter| aws.interfaces(filter, wants.only_adds);
    let named = Vec::from_iter(&wants.interfaces);
    let (by_id, by_name, named, found) =
        tokio::join!(ask(GroupFilter::Ids(&ids)), ask(GroupFilter::Names(&names)), aws.interfaces_by_id(&named), found);
    let all = match by_name {
        Ok(by_name) if found.is_spelled_exactly => [by_id?, by_name].concat(),
        // Only an emulator refuses the filter.
        Err(error) if !matches!(error.kind, ErrorKind::Rejected | ErrorKind::Broken) => return Err(error),
        _ => ask(GroupFilter::Ids(&found.groups.iter().map(ToString::to_string).collect::<Vec<_>>())).await?,
    };
    Ok(Interfaces::new([named?, all].concat(), Some(found.groups.into_iter().collect())))
}

async fn if_wanted<T>(
    wants: &Wants,
    dataset: Dataset,
    read: impl Future<Output = Result<T, AwsError>>,
) -> Result<Known<T>, AwsError> {
    match OptionFuture::from(wants.has(dataset).then_some(read)).await {
        Some(Err(error)) if wants.needed.contains(&dataset) => Err(error),
        read => Ok(read.map_or(Known::Unread, Known::from)),
    }
}

/// The rules of the other groups on the interfaces that were read.
async fn add_neighbours(session: &Session, snapshot: &mut Snapshot) -> Result<(), Failure> {
    let attached = snapshot.all_interfaces().iter().flat_map(|interface| &interface.groups);
    let unread: BTreeSet<_> =
        attached.filter(|id| snapshot.group(id).is_none_or(|group| !group.rules.is_read())).collect();
    if unread.is_empty() || snapshot.has_every_rule() {
        return Ok(());
    }
    let (announce, found) = oneshot::channel();
    let neighbours = groups::with_rules(session, &Wants::groups(unread), announce, &|_| ()).await?;
    let used = found.await.unwrap_or_default().prefix_lists;
    let lists = snapshot.lists().cloned().collect();
    let lists = lists::with_entries(&session.aws, lists, |list| used.contains(&list.id)).await;
    snapshot.absorb(&neighbours);
    snapshot.prefix_lists = std::mem::take(&mut snapshot.prefix_lists).map(|_| Arc::new(lists));
    Ok(())
}

/// Shows one group's rules after a single round trip. By name those lack IDs and tags, which a second brings.
pub async fn glimpse(session: &Session, word: &str, show: impl Fn(Snapshot)) -> Result<(), Failure> {
    let mut wants = Wants::groups([word]);
    if is_name(word) && !word.contains('/') && !session.options.source.is_snapshot() {
        let mut listed = Snapshot::default();
        for group in session.aws.groups_as_listed(word).await? {
            listed.insert(group);
        }
        wants = Wants::groups(listed.groups.keys());
        show(listed);
    }
    load(session, &wants).await.map(show)
}
