//! Reads load balancers. Their listeners and targets take several calls each, so those are read only where needed.

use aws_sdk_elasticloadbalancingv2::types as sdk;
use futures_util::future::join_all;

use crate::aws::Aws;
use crate::aws::retry::ReadImportance;
use crate::model::{AwsError, BalancerKind, Known, Listener, LoadBalancer, Target, TargetGroup, TargetHealth, VpcId};

const PAGE_SIZE: i32 = 400;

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
        let (listeners, groups) = tokio::join!(self.listeners(&balancer), join_all(reads));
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

    async fn with_targets(&self, group: TargetGroup, kind: BalancerKind) -> TargetGroup {
        let health = || self.balancing.describe_target_health().target_group_arn(&group.arn).send();
        let health = self.read("DescribeTargetHealth", ReadImportance::Optional, health);
        let attribute = async {
            if kind == BalancerKind::Network { self.client_address_attribute(&group.arn).await } else { Ok(None) }
        };
        let (health, attribute) = tokio::join!(health, attribute);
        TargetGroup {
            targets: Known::from(health)
                .map(|reply| reply.target_health_descriptions().iter().filter_map(target).collect()),
            keeps_client_address: match attribute {
                Ok(None) => group.keeps_client_address.clone(),
                Ok(Some(is_kept)) => Known::Read(is_kept),
                Err(error) => Known::Failed(error.message.into()),
            },
            ..group
        }
    }

    async fn client_address_attribute(&self, arn: &str) -> Result<Option<bool>, AwsError> {
        let request = || self.balancing.describe_target_group_attributes().target_group_arn(arn).send();
        let reply = self.read("DescribeTargetGroupAttributes", ReadImportance::Optional, request).await?;
        let attribute = reply.attributes().iter().find(|own| own.key() == Some("preserve_client_ip.enabled"));
        Ok(attribute.and_then(|attribute| attribute.value()?.parse().ok()))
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
            targets: Known::Unread,
        });
    }
    groups
}
