//! Reads what it takes to follow paths between a few named ends, however large the account is.
//!
//! The topology is read whole. Beside that, each step asks only for what the one before has found: the names, their
//! interfaces, the targets of their load balancers, and the rules of all those interfaces' groups.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::join_all;
use ipnet::IpNet;
use tokio::sync::oneshot;

use super::groups::{self, id_filter, name_filter};
use super::{lists, namesakes, paths};
use crate::analysis::reach::EndWord;
use crate::aws::{Aws, GroupFilter, InterfaceField, PageLimit};
use crate::engine::{GroupsToRead, ReadSet};
use crate::model::{
    AwsError, Dataset, ErrorKind, Extent, Failure, Group, GroupId, Interface, Interfaces, Known, LoadBalancer,
    PrefixList, PrefixListId, Service, Snapshot, is_interface_or_instance_id,
};
use crate::workflow::Session;

/// To pick the narrowest of an interface's groups, this many groups have their members counted.
const MOST_COUNTED_GROUPS: usize = 20;
const MOST_NAMED_INSTANCES: usize = 1000;

/// The words of a question, by what they can be.
#[derive(Default)]
struct EndWords {
    names: BTreeSet<String>,
    ranges: Vec<IpNet>,
}

impl EndWords {
    fn of(read_set: &ReadSet) -> Self {
        let mut words = Self::default();
        for word in &read_set.ends {
            match EndWord::parse(word) {
                Ok(EndWord::Addresses(net)) => words.ranges.push(net),
                // Whatever comes before a colon may say which account or region is meant.
                Ok(EndWord::Name(name)) => {
                    let after_colons = name.match_indices(':').map(|(index, _)| &name[index + 1..]);
                    words.names.extend(after_colons.chain([name]).map(str::to_owned));
                }
                Ok(EndWord::Internet(_)) | Err(_) => {}
            }
        }
        words
    }

    fn starting_with(&self, prefix: &str) -> Vec<String> {
        let ids = self.names.iter().map(|word| word.to_ascii_lowercase());
        ids.filter(|id| id.starts_with(prefix) && (prefix == "vpce-" || is_interface_or_instance_id(id))).collect()
    }
}

/// The interfaces to ask for.
#[derive(Default)]
struct Wanted(BTreeMap<InterfaceField, BTreeSet<String>>);

impl Wanted {
    fn add(&mut self, field: InterfaceField, values: impl IntoIterator<Item = impl ToString>) {
        self.0.entry(field).or_default().extend(values.into_iter().map(|value| value.to_string()));
    }

    async fn read(&self, aws: &Aws) -> Result<Vec<Interface>, AwsError> {
        let mut reads = Vec::new();
        for (field, values) in &self.0 {
            reads.push(aws.interfaces_by(*field, values));
        }
        match join_all(reads).await.into_iter().collect::<Result<Vec<_>, _>>() {
            // An emulator may not know every filter.
            Err(error) if matches!(error.kind, ErrorKind::Rejected | ErrorKind::Broken) => all_interfaces(aws).await,
            found => Ok(found?.concat()),
        }
    }
}

async fn all_interfaces(aws: &Aws) -> Result<Vec<Interface>, AwsError> {
    aws.interfaces(GroupFilter::All, PageLimit::AllPages).await
}

pub async fn load(session: &Session, read_set: &ReadSet) -> Result<Snapshot, Failure> {
    let aws = &session.aws;
    let surroundings = async { tokio::join!(Box::pin(aws.topology()), aws.vpcs(), aws.acls()) };
    let (hosts, (topology, vpcs, acls)) = tokio::join!(Box::pin(hosts(session, read_set)), Box::pin(surroundings));
    let (mut snapshot, used_lists) = hosts?;
    snapshot.topology = Arc::new(topology);
    snapshot.vpcs = Known::from(vpcs).map(|vpcs| Arc::new(vpcs.into_iter().map(|vpc| (vpc.id.clone(), vpc)).collect()));
    snapshot.acls = Known::from(acls).map(Arc::new);

    // The last round trip: what rules and routes refer to.
    let is_used = |list: &PrefixList| {
        used_lists.contains(&list.id)
            || read_set.lists.iter().chain(&read_set.peers).any(|word| list.is_called(word))
            || snapshot.topology.routed_lists().any(|id| *id == list.id)
    };
    let lists = lists::with_entries(aws, snapshot.lists().cloned().collect(), is_used);
    let others =
        async { if read_set.has(Dataset::PeerGroups) { groups_for_labels(aws, &snapshot).await } else { Vec::new() } };
    let (lists, others) = tokio::join!(lists, others);
    snapshot.prefix_lists = snapshot.prefix_lists.map(|_| Arc::new(lists));
    for group in others {
        snapshot.insert_if_new(Arc::new(group));
    }
    Ok(snapshot)
}

/// The groups that rules name, and those that share a name with a group that was read.
async fn groups_for_labels(aws: &Aws, snapshot: &Snapshot) -> Vec<Group> {
    let rules = snapshot.groups().flat_map(Group::plain_rules);
    let peers: BTreeSet<&GroupId> = rules.filter_map(|rule| rule.key.peer.group()).collect();
    let peers: Vec<String> =
        peers.into_iter().filter(|id| snapshot.group(id).is_none()).map(GroupId::to_string).collect();
    let names: BTreeSet<String> = snapshot.groups().map(|group| group.name.clone()).collect();

    let mut groups = Vec::new();
    let by_id = aws.groups(GroupFilter::Ids(&peers), |page| groups.extend(page.into_iter().map(|header| header.group)));
    // Without them, a group is shown by its ID.
    let (_, namesakes) = tokio::join!(by_id, namesakes(aws, names.into_iter().collect()));
    groups.extend(namesakes);
    groups
}

/// The ends with their interfaces and rules, and the prefix lists that those rules use.
async fn hosts(session: &Session, read_set: &ReadSet) -> Result<(Snapshot, BTreeSet<PrefixListId>), Failure> {
    let words = EndWords::of(read_set);
    let named = Box::pin(look_up_names(&session.aws, &words, read_set)).await?;

    let mut known_now = ReadSet::groups(named.groups.keys());
    if let GroupsToRead::Named(others) = &read_set.groups {
        for word in others {
            known_now.add_group(word);
        }
    }
    known_now.peers = read_set.peers.clone();
    let ((mut first, mut lists), (rest, more_lists)) = tokio::try_join!(
        Box::pin(rules_of(session, &known_now)),
        Box::pin(interfaces_with_other_groups(session, &words, read_set, named))
    )?;

    lists.extend(more_lists);
    if let Extent::Part { absent } = &rest.extent {
        for id in absent {
            first.remove(id);
        }
    }
    first.groups.extend(rest.groups.iter().map(|(id, group)| (id.clone(), Arc::clone(group))));
    Ok((Snapshot { groups: first.groups, extent: first.extent, ..rest }, lists))
}

async fn rules_of(session: &Session, read_set: &ReadSet) -> Result<(Snapshot, BTreeSet<PrefixListId>), Failure> {
    let (announce, listed) = oneshot::channel();
    let snapshot = Box::pin(groups::with_rules(session, read_set, announce, &|_| ())).await?;
    Ok((snapshot, listed.await.unwrap_or_default().prefix_lists))
}

/// Adds the interfaces to `named`. In place of its groups, the result has the others that those interfaces have.
async fn interfaces_with_other_groups(
    session: &Session,
    words: &EndWords,
    read_set: &ReadSet,
    mut named: Snapshot,
) -> Result<(Snapshot, BTreeSet<PrefixListId>), Failure> {
    let aws = &session.aws;
    let complete: BTreeSet<GroupId> = named.groups.keys().cloned().collect();
    let found = Box::pin(interfaces_of_ends(aws, words, read_set, &mut named)).await;
    named.interfaces = Known::from(found).map(|found| Arc::new(Interfaces::new(found, Some(complete.clone()))));

    let mut others: BTreeSet<GroupId> = named.all_interfaces().iter().flat_map(|own| &own.groups).cloned().collect();
    for placement in named.placements().iter().filter(|own| words.names.iter().any(|word| own.workload.is_called(word)))
    {
        others.extend(placement.groups.iter().cloned());
    }
    for balancer in named.all_balancers().iter().filter(|balancer| balancer.listeners.is_read()) {
        others.extend(balancer.groups.iter().map(GroupId::new));
    }
    let others = ReadSet::groups(others.difference(&complete));

    let tasks =
        if paths::has_nameless_task(&named) && named.service_uses.0.is_empty() { &[Service::Ecs][..] } else { &[] };
    // Only a path that is shown needs names.
    let names = async {
        if read_set.has(Dataset::PeerGroups) { names_of_instances(aws, &named).await } else { BTreeMap::new() }
    };
    let (rules, names, members, services) = tokio::join!(
        Box::pin(rules_of(session, &others)),
        Box::pin(names),
        Box::pin(members_of_rival_groups(aws, &named)),
        Box::pin(aws.uses_of(tasks))
    );
    let (Snapshot { groups, extent, .. }, lists) = rules?;
    named.service_uses.0.extend(services.0.into_iter().filter(|(_, uses)| uses.is_read()));
    if let Some(known) = named.instance_names.get_mut() {
        Arc::make_mut(known).extend(names);
    }
    if let Some(interfaces) = named.interfaces.get_mut() {
        let (counted, members): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        *interfaces = Arc::new(interfaces.with_members_of(counted, members.concat()));
    }
    Ok((Snapshot { groups, extent, ..named }, lists))
}

/// The groups, instances and workloads that have one of the names. Groups come without their rules.
async fn look_up_names(aws: &Aws, words: &EndWords, read_set: &ReadSet) -> Result<Snapshot, AwsError> {
    let ids = id_filter(&words.names);
    let names = name_filter(&words.names);
    let mut by_id = Vec::new();
    let mut by_name = Vec::new();
    let (listed_by_id, listed_by_name, instances, balancers, databases, lists) = tokio::join!(
        aws.groups(GroupFilter::Ids(&ids), |page| by_id.extend(page)),
        aws.groups(GroupFilter::Names(&names), |page| by_name.extend(page)),
        aws.instances_called(&names),
        aws.balancers(),
        aws.databases(),
        aws.prefix_lists()
    );
    listed_by_id.and(listed_by_name)?;

    let mut snapshot = Snapshot {
        instance_names: Known::from(instances).map(Arc::new),
        balancers: Known::from(balancers).map(Arc::new),
        databases: Known::from(databases).map(Arc::new),
        prefix_lists: Known::from(lists)
            .map(|lists| Arc::new(lists.into_iter().map(|own| (own.id.clone(), own)).collect())),
        ..Snapshot::default()
    };
    for header in by_id.into_iter().chain(by_name) {
        snapshot.insert(header.group);
    }

    // Listing every function and service can take long, so it is the last resort.
    let is_known = |name: &str| {
        let mut instances = snapshot.instance_names.get().into_iter().flat_map(|names| names.values());
        is_interface_or_instance_id(name)
            || name.starts_with("vpce-")
            || snapshot.groups().any(|group| name.ends_with(&group.name) || name.ends_with(group.id.as_str()))
            || instances.any(|instance| name.ends_with(instance))
            || !snapshot.workloads_called(name).is_empty()
    };
    let is_unknown_name = |word: &String| matches!(EndWord::parse(word), Ok(EndWord::Name(name)) if !is_known(name));
    let names_a_service = |word: &String| word.contains("lambda:") || word.contains("ecs:");
    if read_set.ends.iter().any(|word| is_unknown_name(word) || names_a_service(word)) {
        snapshot.service_uses = Box::pin(aws.uses_of(&[Service::Lambda, Service::Ecs])).await;
    }
    Ok(snapshot)
}

/// The interfaces of the ends, and of the targets of any load balancer among them. Adds those balancers' listeners.
async fn interfaces_of_ends(
    aws: &Aws,
    words: &EndWords,
    read_set: &ReadSet,
    named: &mut Snapshot,
) -> Result<Vec<Interface>, AwsError> {
    let is_named = |balancer: &LoadBalancer| {
        let has_name = |word: &String| word.eq_ignore_ascii_case(&balancer.name);
        words.names.iter().any(has_name) || balancer.groups.iter().any(|id| named.group(&GroupId::new(id)).is_some())
    };
    let mut balancers = named.all_balancers().to_vec();
    let mut wanted = Wanted::default();
    wanted.add(InterfaceField::Group, named.groups.keys());
    wanted.add(InterfaceField::Id, words.starting_with("eni-"));
    wanted.add(InterfaceField::Id, &read_set.interfaces);
    wanted.add(InterfaceField::Instance, words.starting_with("i-"));
    wanted.add(InterfaceField::Instance, named.instance_names.get().into_iter().flat_map(|names| names.keys()));
    wanted.add(
        InterfaceField::Description,
        words.starting_with("vpce-").iter().map(|id| format!("VPC Endpoint Interface {id}")),
    );
    wanted.add(
        InterfaceField::Description,
        balancers.iter().filter(|own| is_named(own)).map(LoadBalancer::interface_description),
    );
    for placement in named.placements().iter().filter(|own| words.names.iter().any(|word| own.workload.is_called(word)))
    {
        wanted.add(InterfaceField::Group, placement.groups.first());
    }

    let (of_names, of_ranges, with_listeners) = tokio::join!(
        wanted.read(aws),
        interfaces_in(aws, &words.ranges),
        paths::with_listeners(aws, balancers, is_named)
    );
    let mut interfaces = [of_names?, of_ranges?].concat();
    balancers = with_listeners;

    // A network load balancer can have another balancer as its target, so this takes up to two rounds.
    let mut followed = BTreeSet::new();
    loop {
        let is_reached = |balancer: &LoadBalancer| interfaces.iter().any(|interface| balancer.has_interface(interface));
        balancers = paths::with_listeners(aws, balancers, is_reached).await;
        let unfollowed = balancers.iter().filter(|own| own.listeners.is_read() && followed.insert(own.arn.clone()));
        let targets: Vec<&String> = unfollowed.flat_map(LoadBalancer::targets).map(|target| &target.id).collect();
        if targets.is_empty() {
            break;
        }
        interfaces.extend(interfaces_of_targets(&targets, &balancers).read(aws).await?);
    }
    named.balancers = named.balancers.clone().map(|_| Arc::new(balancers));
    Ok(interfaces)
}

fn interfaces_of_targets(ids: &[&String], balancers: &[LoadBalancer]) -> Wanted {
    let mut wanted = Wanted::default();
    for id in ids {
        match id.parse::<IpAddr>() {
            Ok(ip) if ip.is_ipv4() => wanted.add(InterfaceField::Address, [ip]),
            Ok(ip) => wanted.add(InterfaceField::Ipv6Address, [ip]),
            Err(_) if id.starts_with("i-") => wanted.add(InterfaceField::Instance, [id]),
            Err(_) => {
                let inner = balancers.iter().filter(|balancer| balancer.arn == **id);
                wanted.add(InterfaceField::Description, inner.map(LoadBalancer::interface_description));
            }
        }
    }
    wanted
}

/// No filter finds an address within a delegated prefix, so this asks for whole subnets.
async fn interfaces_in(aws: &Aws, ranges: &[IpNet]) -> Result<Vec<Interface>, AwsError> {
    if ranges.is_empty() {
        return Ok(Vec::new());
    }
    let Ok(subnets) = aws.subnets().await else { return all_interfaces(aws).await };
    let mut wanted = Wanted::default();
    for range in ranges {
        let overlaps = |cidr: &IpNet| cidr.contains(range) || range.contains(cidr);
        let subnets = subnets.iter().filter(|subnet| subnet.cidrs.iter().any(overlaps));
        wanted.add(InterfaceField::Subnet, subnets.map(|subnet| &subnet.id));
        if range.addr().is_ipv4() && range.prefix_len() == range.max_prefix_len() {
            wanted.add(InterfaceField::PublicAddress, [range.addr()]);
        }
    }
    let mut interfaces = wanted.read(aws).await?;
    let is_in = |interface: &Interface, range: &IpNet| {
        let overlaps = |net: &IpNet| net.contains(range) || range.contains(net);
        interface.private_nets().iter().any(overlaps) || interface.public_addresses.contains(&range.addr())
    };
    interfaces.retain(|interface| ranges.iter().any(|range| is_in(interface, range)));
    Ok(interfaces)
}

async fn names_of_instances(aws: &Aws, snapshot: &Snapshot) -> BTreeMap<String, String> {
    let nameless = snapshot.all_interfaces().iter().filter(|interface| snapshot.instance_name(interface).is_none());
    let ids: Vec<&String> =
        nameless.filter_map(|interface| interface.instance.as_ref()).take(MOST_NAMED_INSTANCES).collect();
    aws.names_of_instances(&ids).await.unwrap_or_default()
}

/// The members of the groups that share an interface. A group with more than a page of them is left out.
async fn members_of_rival_groups(aws: &Aws, snapshot: &Snapshot) -> Vec<(GroupId, Vec<Interface>)> {
    let is_in_named_group = |interface: &&Interface| interface.groups.iter().any(|id| snapshot.group(id).is_some());
    let undecided = snapshot.all_interfaces().iter().filter(|own| own.groups.len() > 1 && !is_in_named_group(own));
    let groups: BTreeSet<&GroupId> = undecided.flat_map(|interface| &interface.groups).collect();
    let mut reads = Vec::new();
    for id in groups.into_iter().take(MOST_COUNTED_GROUPS) {
        reads.push(async move {
            let members = aws.interfaces(GroupFilter::Ids(&[id.to_string()]), PageLimit::OnePage).await;
            Some((id.clone(), members.ok()?))
        });
    }
    join_all(reads).await.into_iter().flatten().collect()
}
