//! Reads load balancers. Their listeners and targets take several calls each, so those are read only where needed.

use aws_sdk_elasticloadbalancingv2::types as sdk;
use futures_util::future::join_all;

use crate::aws::Aws;
use crate::aws::retry::ReadImportance;
use crate::model::{AwsError, BalancerKind, Known, Listener, LoadBalancer, Target, TargetGroup, TargetHealth, VpcId};

const PAGE_SIZE: i32 = 400;
const KEEPS_CLIENT_ADDRESS: &str = "preserve_client_ip.enabled";
/// A target group's value may also be `use_load_balancer_configuration`.
const CROSSES_ZONES: &str = "load_balancing.cross_zone.enabled";

/// The attributes of a target group that are set to true or false.
#[derive(Clone, Copy)]
struct GroupAttributes {
    keeps_client_address: Option<bool>,
    crosses_zones: Option<bool>,
}

fn port(number: Option<i32>) -> Option<u16> {
    number?.try_into().ok()
}

fn balancer(balancer: &sdk::LoadBalancer) -> Option<LoadBalancer> {
    let zones = balancer.availability_zones().iter();
    Some(LoadBalancer {
        arn: balancer.load_balancer_arn()?.to_owned(),
        name: balancer.load_balancer_name()?.to_owned(),
        kind: match balancer.r#type() {
            Some(sdk::LoadBalancerTypeEnum::Application) => BalancerKind::Application,
            Some(sdk::LoadBalancerTypeEnum::Network) => BalancerKind::Network,
            _ => BalancerKind::Other,
        },
        is_internet_facing: balancer.scheme() == Some(&sdk::LoadBalancerSchemeEnum::InternetFacing),
        vpc: VpcId::new(balancer.vpc_id().unwrap_or_default()),
        subnets: zones.filter_map(|zone| zone.subnet_id().map(str::to_owned)).collect(),
        groups: balancer.security_groups().to_vec(),
        listeners: Known::Unread,
        target_groups: Known::Unread,
    })
}

/// A group with the weight zero gets no traffic.
fn forwarded_to(actions: &[sdk::Action]) -> Vec<String> {
    let mut arns = Vec::new();
    for action in actions {
        let weighted = action.forward_config().map(|config| config.target_groups()).unwrap_or_default();
        let in_use = weighted.iter().filter(|group| weighted.len() == 1 || group.weight() != Some(0));
        arns.extend(
            in_use.filter_map(|group| group.target_group_arn()).chain(action.target_group_arn()).map(str::to_owned),
        );
    }
    arns
}

fn target(description: &sdk::TargetHealthDescription) -> Option<Target> {
    let state = description.target_health().and_then(|health| health.state());
    let health = match state.map_or("", |state| state.as_str()) {
        "unhealthy" | "initial" => TargetHealth::Unhealthy,
        "unused" | "draining" | "unhealthy.draining" => TargetHealth::Unused,
        // Without health checks, every target gets traffic.
        _ => TargetHealth::Healthy,
    };
    let target = description.target()?;
    Some(Target { id: target.id()?.to_owned(), port: port(target.port()), health })
}

/// AWS's default, for a server that does not state the attribute. UDP always keeps the client's address.
fn keeps_client_address_by_default(group: &sdk::TargetGroup) -> bool {
    let is_by_address = group.target_type() == Some(&sdk::TargetTypeEnum::Ip);
    !(is_by_address && matches!(group.protocol(), Some(sdk::ProtocolEnum::Tcp | sdk::ProtocolEnum::Tls)))
}

impl Aws {
    /// With their target groups, but without listeners or targets.
    pub async fn balancers(&self) -> Result<Vec<LoadBalancer>, AwsError> {
        let mut balancers = Vec::new();
        let request = |token| self.balancing.describe_load_balancers().page_size(PAGE_SIZE).set_marker(token).send();
        let listing = self.read_pages("DescribeLoadBalancers", ReadImportance::Optional, request, |page| {
            balancers.extend(page.load_balancers().iter().filter_map(balancer));
            page.next_marker
        });
        let (listed, groups) = tokio::join!(listing, self.target_groups());
        listed?;

        let groups = Known::from(groups);
        for balancer in &mut balancers {
            balancer.target_groups = groups.as_ref().map(|groups| groups_of(balancer, groups));
        }
        Ok(balancers)
    }

    async fn target_groups(&self) -> Result<Vec<sdk::TargetGroup>, AwsError> {
        let mut groups = Vec::new();
        let request = |token| self.balancing.describe_target_groups().page_size(PAGE_SIZE).set_marker(token).send();
        self.read_pages("DescribeTargetGroups", ReadImportance::Optional, request, |page| {
            groups.extend(page.target_groups.unwrap_or_default());
            page.next_marker
        })
        .await?;
        Ok(groups)
    }

    pub async fn with_listeners(&self, mut balancer: LoadBalancer) -> LoadBalancer {
        let mut reads = Vec::new();
        for group in balancer.target_groups.items() {
            reads.push(self.with_targets(group.clone(), balancer.kind));
        }
        let (listeners, crosses_zones, mut groups) =
            tokio::join!(self.listeners(&balancer), self.crosses_zones(&balancer), join_all(reads));
        let crosses_zones = Known::from(crosses_zones);
        for group in groups.iter_mut().filter(|group| group.crosses_zones == Known::Unread) {
            group.crosses_zones = crosses_zones.clone();
        }
        balancer.listeners = listeners.into();
        balancer.target_groups = balancer.target_groups.map(|_| groups);
        balancer
    }

    async fn listeners(&self, balancer: &LoadBalancer) -> Result<Vec<Listener>, AwsError> {
        let mut listed = Vec::new();
        let request =
            |token| self.balancing.describe_listeners().load_balancer_arn(&balancer.arn).set_marker(token).send();
        self.read_pages("DescribeListeners", ReadImportance::Optional, request, |page| {
            listed.extend(page.listeners.unwrap_or_default());
            page.next_marker
        })
        .await?;
        let mut reads = Vec::new();
        for listener in &listed {
            reads.push(self.listener(listener, balancer));
        }
        join_all(reads).await.into_iter().collect()
    }

    async fn listener(&self, listener: &sdk::Listener, balancer: &LoadBalancer) -> Result<Listener, AwsError> {
        let mut arns = forwarded_to(listener.default_actions());
        // Only an application load balancer has rules, and they can only add the balancer's other groups.
        let has_them_all =
            balancer.target_groups.get().is_some_and(|all| all.iter().all(|group| arns.contains(&group.arn)));
        if balancer.kind == BalancerKind::Application && !has_them_all {
            let describe = self.balancing.describe_rules().set_listener_arn(listener.listener_arn.clone());
            let request = |token| describe.clone().set_marker(token).send();
            self.read_pages("DescribeRules", ReadImportance::Optional, request, |page| {
                arns.extend(page.rules().iter().flat_map(|rule| forwarded_to(rule.actions())));
                page.next_marker
            })
            .await?;
        }
        arns.sort();
        arns.dedup();
        Ok(Listener {
            protocol: listener.protocol().map_or("", |protocol| protocol.as_str()).to_owned(),
            port: port(listener.port()).unwrap_or_default(),
            target_groups: arns,
        })
    }

    /// Only a network load balancer can turn it off, and there it is off by default.
    async fn crosses_zones(&self, balancer: &LoadBalancer) -> Result<bool, AwsError> {
        if balancer.kind != BalancerKind::Network {
            return Ok(true);
        }
        let request = || self.balancing.describe_load_balancer_attributes().load_balancer_arn(&balancer.arn).send();
        let reply = self.read("DescribeLoadBalancerAttributes", ReadImportance::Optional, request).await?;
        Ok(reply.attributes().iter().any(|own| own.key() == Some(CROSSES_ZONES) && own.value() == Some("true")))
    }

    /// `crosses_zones` stays unread if the group leaves that to its load balancer.
    async fn with_targets(&self, mut group: TargetGroup, kind: BalancerKind) -> TargetGroup {
        let health = || self.balancing.describe_target_health().target_group_arn(&group.arn).send();
        let health = self.read("DescribeTargetHealth", ReadImportance::Optional, health);
        let (health, attributes) = tokio::join!(health, self.group_attributes(&group.arn));
        group.targets =
            Known::from(health).map(|reply| reply.target_health_descriptions().iter().filter_map(target).collect());

        let attributes = Known::from(attributes);
        if kind == BalancerKind::Network {
            let by_default = group.keeps_client_address == Known::Read(true);
            group.keeps_client_address = attributes.clone().map(|own| own.keeps_client_address.unwrap_or(by_default));
        }
        group.crosses_zones = match attributes {
            Known::Read(attributes) => Known::if_present(attributes.crosses_zones),
            Known::Failed(cause) => Known::Failed(cause),
            Known::Unread => Known::Unread,
        };
        group
    }

    async fn group_attributes(&self, arn: &str) -> Result<GroupAttributes, AwsError> {
        let request = || self.balancing.describe_target_group_attributes().target_group_arn(arn).send();
        let reply = self.read("DescribeTargetGroupAttributes", ReadImportance::Optional, request).await?;
        let flag = |key| reply.attributes().iter().find(|own| own.key() == Some(key))?.value()?.parse().ok();
        Ok(GroupAttributes { keeps_client_address: flag(KEEPS_CLIENT_ADDRESS), crosses_zones: flag(CROSSES_ZONES) })
    }
}

fn groups_of(balancer: &LoadBalancer, all: &[sdk::TargetGroup]) -> Vec<TargetGroup> {
    let mut groups = Vec::new();
    for group in all.iter().filter(|group| group.load_balancer_arns().contains(&balancer.arn)) {
        let keeps_client_address = balancer.kind == BalancerKind::Network && keeps_client_address_by_default(group);
        groups.push(TargetGroup {
            arn: group.target_group_arn().unwrap_or_default().to_owned(),
            name: group.target_group_name().unwrap_or_default().to_owned(),
            port: port(group.port()),
            keeps_client_address: Known::Read(keeps_client_address),
            crosses_zones: Known::Unread,
            targets: Known::Unread,
        });
    }
    groups
}
