//! The stand-in's Elastic Load Balancing. A balancer's subnets and groups are those of its interfaces.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::account::FakeRegion;
use super::form::{Refusal, RequestForm};
use super::xml::Xml;

pub const ACTIONS: [&str; 7] = [
    "DescribeLoadBalancerAttributes",
    "DescribeLoadBalancers",
    "DescribeTargetGroups",
    "DescribeListeners",
    "DescribeRules",
    "DescribeTargetHealth",
    "DescribeTargetGroupAttributes",
];
const CROSSES_ZONES: &str = "load_balancing.cross_zone.enabled";
const ARN: &str = "arn:aws:elasticloadbalancing:eu-west-1:111122223333";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakeBalancer {
    /// As in its interfaces' descriptions: `app/NAME/ID` or `net/NAME/ID`.
    pub path: String,
    pub is_internal: bool,
    /// It matters only to a network load balancer.
    pub crosses_zones: bool,
    pub listeners: Vec<FakeListener>,
    pub target_groups: Vec<FakeTargetGroup>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakeListener {
    pub protocol: String,
    pub port: u16,
    /// The target group of the default action, and then those of the rules. Without any, it redirects.
    pub to: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakeTargetGroup {
    pub name: String,
    pub port: u16,
    pub keeps_client_address: bool,
    /// `None` leaves it to the load balancer.
    pub crosses_zones: Option<bool>,
    /// Instances, addresses, or the paths of balancers.
    pub targets: Vec<String>,
    pub unhealthy: Vec<String>,
}

fn balancer_arn(path: &str) -> String {
    format!("{ARN}:loadbalancer/{path}")
}

fn group_arn(name: &str) -> String {
    format!("{ARN}:targetgroup/{name}")
}

impl FakeBalancer {
    fn listener_arn(&self, listener: &FakeListener) -> String {
        format!("{ARN}:listener/{}/{}-{}", self.path, listener.protocol, listener.port)
    }
}

pub fn answer(region: &FakeRegion, form: &RequestForm) -> Result<String, Refusal> {
    let balancers = &region.balancers;
    let groups =
        || balancers.iter().flat_map(|balancer| balancer.target_groups.iter().map(move |group| (balancer, group)));
    let listeners = || balancers.iter().flat_map(|balancer| balancer.listeners.iter().map(move |own| (balancer, own)));
    let asked_group = || {
        let found = groups().find(|(_, group)| form.get("TargetGroupArn") == Some(&group_arn(&group.name)));
        found
            .map(|(_, group)| group)
            .ok_or_else(|| Refusal::new("TargetGroupNotFound", "There is no such target group"))
    };

    let mut xml = Xml::default();
    match form.action() {
        "DescribeLoadBalancers" => xml.members("LoadBalancers", balancers, |xml, own| write_balancer(xml, own, region)),
        "DescribeTargetGroups" => xml.members("TargetGroups", groups(), |xml, (balancer, group)| {
            xml.field("TargetGroupArn", group_arn(&group.name))
                .field("TargetGroupName", &group.name)
                .field("Port", group.port);
            xml.members("LoadBalancerArns", [balancer_arn(&balancer.path)], |xml, arn| xml.raw(&arn));
        }),
        "DescribeListeners" => {
            let arn = form.required("LoadBalancerArn")?;
            let asked = listeners().filter(|(balancer, _)| balancer_arn(&balancer.path) == arn);
            xml.members("Listeners", asked, |xml, (balancer, listener)| {
                xml.field("ListenerArn", balancer.listener_arn(listener));
                xml.field("Protocol", &listener.protocol).field("Port", listener.port);
                write_action(xml, "DefaultActions", listener.to.first());
            })
        }
        "DescribeRules" => {
            let arn = form.required("ListenerArn")?;
            let asked = listeners().filter(|(balancer, listener)| balancer.listener_arn(listener) == arn);
            xml.members("Rules", asked.flat_map(|(_, listener)| &listener.to), |xml, to| {
                write_action(xml, "Actions", Some(to))
            })
        }
        "DescribeTargetHealth" => {
            let group = asked_group()?;
            let healthy = group.targets.iter().map(|id| (id, "healthy"));
            let all = healthy.chain(group.unhealthy.iter().map(|id| (id, "unhealthy")));
            xml.members("TargetHealthDescriptions", all, |xml, (id, state)| write_target(xml, id, group.port, state))
        }
        "DescribeLoadBalancerAttributes" => {
            let arn = form.required("LoadBalancerArn")?;
            let crosses_zones = balancers.iter().any(|own| balancer_arn(&own.path) == arn && own.crosses_zones);
            xml.members("Attributes", [(CROSSES_ZONES, crosses_zones.to_string())], write_attribute)
        }
        _ => {
            let group = asked_group()?;
            let crosses_zones = match group.crosses_zones {
                Some(is_on) => is_on.to_string(),
                None => "use_load_balancer_configuration".to_owned(),
            };
            let keeps_client_address = group.keeps_client_address.to_string();
            let attributes = [("preserve_client_ip.enabled", keeps_client_address), (CROSSES_ZONES, crosses_zones)];
            xml.members("Attributes", attributes, write_attribute)
        }
    };
    Ok(xml.into_result_of(form.action()))
}

fn write_balancer(xml: &mut Xml, balancer: &FakeBalancer, region: &FakeRegion) {
    let description = format!("ELB {}", balancer.path);
    let interfaces = || region.interfaces.iter().filter(|interface| interface.description == description);
    let subnets: BTreeSet<&String> = interfaces().map(|interface| &interface.subnet).collect();
    let groups: BTreeSet<&String> = interfaces().flat_map(|interface| &interface.groups).collect();

    xml.field("LoadBalancerArn", balancer_arn(&balancer.path));
    xml.optional("LoadBalancerName", balancer.path.split('/').nth(1));
    xml.field("Type", if balancer.path.starts_with("net/") { "network" } else { "application" });
    xml.field("Scheme", if balancer.is_internal { "internal" } else { "internet-facing" });
    xml.optional("VpcId", interfaces().next().and_then(|interface| region.vpc_of(interface)));
    xml.members("SecurityGroups", groups, |xml, id| xml.raw(id));
    xml.members("AvailabilityZones", subnets, |xml, id| {
        xml.field("SubnetId", id);
    });
}

fn write_attribute(xml: &mut Xml, (key, value): (&str, String)) {
    xml.field("Key", key).field("Value", value);
}

fn write_action(xml: &mut Xml, element: &str, target_group: Option<&String>) {
    xml.members(element, [target_group], |xml, target_group| {
        xml.field("Type", if target_group.is_some() { "forward" } else { "redirect" });
        xml.optional("TargetGroupArn", target_group.map(|name| group_arn(name)));
    });
}

fn write_target(xml: &mut Xml, id: &str, port: u16, state: &str) {
    xml.nest("Target", |xml| {
        xml.field("Id", if id.starts_with("app/") { balancer_arn(id) } else { id.to_owned() }).field("Port", port);
    });
    xml.nest("TargetHealth", |xml| {
        xml.field("State", state);
    });
}
