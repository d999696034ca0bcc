//! The reads about paths and workloads that go beside those of the groups.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::lists;
use crate::analysis::reach::vpcs_with_entrance;
use crate::aws::Aws;
use crate::engine::{GroupsToRead, ReadSet};
use crate::model::topology::Topology;
use crate::model::{AwsError, Database, Dataset, Known, LoadBalancer, Service, Snapshot, WorkloadKind};

/// A review only mentions what these reads tell, so it does not wait long for them.
const TIME_LIMIT: Duration = Duration::from_secs(2);
/// Elastic Load Balancing allows far fewer calls a second than EC2 does.
const BALANCERS_AT_ONCE: usize = 4;

pub async fn topology(aws: &Aws, read_set: &ReadSet) -> Topology {
    if read_set.has(Dataset::Topology) { Box::pin(aws.topology()).await } else { Topology::default() }
}

pub async fn balancers(aws: &Aws, read_set: &ReadSet) -> Known<Arc<Vec<LoadBalancer>>> {
    if !read_set.has(Dataset::Balancers) {
        return Known::Unread;
    }
    if !read_set.has(Dataset::Topology) {
        return Known::if_present(timeout(TIME_LIMIT, aws.balancers()).await.ok().and_then(Result::ok)).map(Arc::new);
    }
    let is_wanted = |balancer: &LoadBalancer| {
        read_set.has(Dataset::AllListeners) || (read_set.has(Dataset::PublicListeners) && balancer.is_internet_facing)
    };
    match aws.balancers().await {
        Ok(all) => Known::Read(Arc::new(with_listeners(aws, all, is_wanted).await)),
        Err(error) => Known::Failed(error.message.into()),
    }
}

/// Adds the listeners and targets of the wanted balancers that do not have them yet.
pub async fn with_listeners(
    aws: &Aws,
    all: Vec<LoadBalancer>,
    is_wanted: impl Fn(&LoadBalancer) -> bool,
) -> Vec<LoadBalancer> {
    let (wanted, mut balancers): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|balancer| balancer.listeners == Known::Unread && is_wanted(balancer));
    let reads = stream::iter(wanted).map(|balancer| Box::pin(aws.with_listeners(balancer)));
    balancers.extend(reads.buffer_unordered(BALANCERS_AT_ONCE).collect::<Vec<_>>().await);
    balancers.sort_by(|a, b| a.arn.cmp(&b.arn));
    balancers
}

/// Adds the listeners of the internal load balancers that a service such as CloudFront may stand in front of.
pub async fn add_fronted_listeners(aws: &Aws, read_set: &ReadSet, snapshot: &mut Snapshot) {
    let entered = vpcs_with_entrance(snapshot);
    if !read_set.has(Dataset::PublicListeners) || entered.is_empty() {
        return;
    }
    let balancers = with_listeners(aws, snapshot.all_balancers().to_vec(), |own| entered.contains(&own.vpc)).await;
    snapshot.balancers = snapshot.balancers.clone().map(|_| Arc::new(balancers));
}

/// Adds the entries of the prefix lists that routes lead to.
pub async fn add_routed_lists(aws: &Aws, snapshot: &mut Snapshot) {
    let routed: BTreeSet<_> = snapshot.topology.routed_lists().collect();
    if routed.is_empty() || !snapshot.prefix_lists.is_read() {
        return;
    }
    let lists = lists::with_entries(aws, snapshot.lists().cloned().collect(), |list| routed.contains(&list.id)).await;
    snapshot.prefix_lists = Known::Read(Arc::new(lists));
}

/// Finds out what the workloads behind some interfaces are called.
///
/// RDS is asked from the start, so that a fix for a database takes no extra round trip. Its answer is awaited only if
/// an interface turns out to be a database's.
pub struct WorkloadNames(JoinSet<Result<Vec<Database>, AwsError>>);

impl WorkloadNames {
    pub fn start(aws: &Arc<Aws>, read_set: &ReadSet) -> Self {
        let mut reads = JoinSet::new();
        if read_set.has(Dataset::WorkloadNames) {
            let aws = Arc::clone(aws);
            reads.spawn(async move { aws.databases().await });
        }
        Self(reads)
    }

    pub async fn add_to(mut self, snapshot: &mut Snapshot, aws: &Aws, read_set: &ReadSet) {
        if !read_set.has(Dataset::WorkloadNames) {
            return;
        }
        let reads_all = matches!(read_set.groups, GroupsToRead::All);
        let limit = if reads_all { Duration::MAX } else { TIME_LIMIT };
        let has = |kind| snapshot.all_interfaces().iter().any(|interface| WorkloadKind::of(interface) == Some(kind));
        let databases = async {
            if !has(WorkloadKind::Database) && !read_set.has(Dataset::Topology) {
                return Known::Unread;
            }
            match timeout(limit, self.0.join_next()).await {
                Ok(Some(Ok(answer))) => Known::from(answer).map(Arc::new),
                _ => Known::Unread,
            }
        };
        let mut services = Vec::new();
        if !read_set.only_adds && has_nameless_task(snapshot) {
            services.push(Service::Ecs);
        }
        // An interface names only the first of the functions that share it.
        if reads_all && has(WorkloadKind::Function) {
            services.push(Service::Lambda);
        }
        services.retain(|service| !snapshot.service_uses.0.contains_key(service));

        let (databases, uses) = tokio::join!(databases, timeout(limit, Box::pin(aws.uses_of(&services))));
        snapshot.databases = databases;
        // Without these names nothing is wrong, so a failure is not worth a note.
        snapshot.service_uses.0.extend(uses.unwrap_or_default().0.into_iter().filter(|(_, uses)| uses.is_read()));
    }
}

pub fn has_nameless_task(snapshot: &Snapshot) -> bool {
    let mut tasks =
        snapshot.all_interfaces().iter().filter(|own| WorkloadKind::of(own) == Some(WorkloadKind::EcsService));
    tasks.any(|task| snapshot.workloads_of(task).is_empty())
}
