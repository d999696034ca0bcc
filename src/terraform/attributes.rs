//! The AWS provider's resource types, and the rules that their attributes stand for.
//!
//! Code, state and plans all use the same names for attributes.

use std::collections::BTreeMap;
use std::fmt;

use ipnet::IpNet;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::analysis::ownership::{Part, PartKey};
use crate::model::{AclEntry, AclId, Direction, GroupId, InterfaceId, PrefixListId, ResourceId, Traffic, WireRule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceType {
    Group,
    /// `aws_security_group_rule`.
    OlderRule,
    /// `aws_vpc_security_group_ingress_rule`, or the same for egress.
    Rule(Direction),
    Exclusive,
    List,
    Entry,
    Acl,
    DefaultAcl,
    AclRule,
    Interface,
    Instance,
    Attachment,
    /// A VPC or a subnet, whose range a rule may use.
    Network,
}

/// The attribute or the blocks in which a resource lists its own parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Section {
    pub name: &'static str,
    pub direction: Option<Direction>,
}

const fn section(name: &'static str, direction: Option<Direction>) -> Section {
    Section { name, direction }
}

const RULES: [Section; 2] = [section("ingress", Some(Direction::In)), section("egress", Some(Direction::Out))];
const ENTRIES: [Section; 1] = [section("entry", None)];
const GROUPS_OF_INTERFACE: [Section; 1] = [section("security_groups", None)];
const GROUPS_OF_INSTANCE: [Section; 1] = [section("vpc_security_group_ids", None)];
pub const RULE_IDS: [Section; 2] =
    [section("ingress_rule_ids", Some(Direction::In)), section("egress_rule_ids", Some(Direction::Out))];

/// The attributes that say who the other end is. Some are lists.
pub const PEERS: [&str; 12] = [
    "cidr_blocks",
    "ipv6_cidr_blocks",
    "prefix_list_ids",
    "security_groups",
    "source_security_group_id",
    "cidr_ipv4",
    "cidr_ipv6",
    "prefix_list_id",
    "referenced_security_group_id",
    "cidr",
    "cidr_block",
    "ipv6_cidr_block",
];
pub const TRAFFIC: [&str; 6] = ["protocol", "ip_protocol", "from_port", "to_port", "icmp_type", "icmp_code"];
const OTHER_PARTS_OF_A_RULE: [&str; 8] =
    ["description", "self", "type", "egress", "rule_no", "rule_number", "action", "rule_action"];
const OF_A_RESOURCE: [&str; 18] = [
    "id",
    "name",
    "name_prefix",
    "vpc_id",
    "tags",
    "tags_all",
    "max_entries",
    "address_family",
    "subnet_ids",
    "ingress",
    "entry",
    "ingress_rule_ids",
    "egress_rule_ids",
    "vpc_security_group_ids",
    "security_group_id",
    "network_acl_id",
    "network_interface_id",
    "primary_network_interface_id",
];

/// Whether the attribute has a bearing on which part a resource or a block stands for.
pub fn is_of_a_part(name: &str) -> bool {
    PEERS.contains(&name) || TRAFFIC.contains(&name) || OTHER_PARTS_OF_A_RULE.contains(&name)
}

impl ResourceType {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "aws_security_group" | "aws_default_security_group" => Self::Group,
            "aws_security_group_rule" => Self::OlderRule,
            "aws_vpc_security_group_ingress_rule" => Self::Rule(Direction::In),
            "aws_vpc_security_group_egress_rule" => Self::Rule(Direction::Out),
            "aws_vpc_security_group_rules_exclusive" => Self::Exclusive,
            "aws_ec2_managed_prefix_list" => Self::List,
            "aws_ec2_managed_prefix_list_entry" => Self::Entry,
            "aws_network_acl" => Self::Acl,
            "aws_default_network_acl" => Self::DefaultAcl,
            "aws_network_acl_rule" => Self::AclRule,
            "aws_network_interface" => Self::Interface,
            "aws_instance" => Self::Instance,
            "aws_network_interface_sg_attachment" => Self::Attachment,
            "aws_vpc" | "aws_default_vpc" | "aws_subnet" | "aws_prefix_list" => Self::Network,
            _ => return None,
        })
    }

    /// Empty unless it is itself a group, list, network ACL, interface or instance.
    pub fn sections(self) -> &'static [Section] {
        match self {
            Self::Group | Self::Acl | Self::DefaultAcl => &RULES,
            Self::List => &ENTRIES,
            Self::Interface => &GROUPS_OF_INTERFACE,
            Self::Instance => &GROUPS_OF_INSTANCE,
            _ => &[],
        }
    }

    pub fn is_separate(self) -> bool {
        matches!(self, Self::OlderRule | Self::Rule(_) | Self::Entry | Self::AclRule | Self::Attachment)
    }

    /// The attribute that has the ID of the group, list, network ACL or interface that it is about.
    pub fn target_attribute(self) -> &'static str {
        match self {
            Self::Group | Self::List | Self::Acl | Self::DefaultAcl | Self::Interface | Self::Network => "id",
            Self::OlderRule | Self::Rule(_) | Self::Exclusive => "security_group_id",
            Self::Entry => "prefix_list_id",
            Self::AclRule => "network_acl_id",
            Self::Instance => "primary_network_interface_id",
            Self::Attachment => "network_interface_id",
        }
    }

    pub fn target_with_id(self, id: &str) -> Option<ResourceId> {
        Some(match self {
            Self::Group | Self::OlderRule | Self::Rule(_) | Self::Exclusive => ResourceId::Group(GroupId::new(id)),
            Self::List | Self::Entry => ResourceId::List(PrefixListId::new(id)),
            Self::Acl | Self::DefaultAcl | Self::AclRule => ResourceId::Acl(AclId::new(id)),
            Self::Interface | Self::Instance | Self::Attachment => ResourceId::Interface(InterfaceId::new(id)),
            Self::Network => return None,
        })
    }

    pub fn target(self, attributes: Fields) -> Option<ResourceId> {
        self.target_with_id(attributes.text(self.target_attribute())?)
    }

    /// The parts of a separate resource.
    pub fn own_parts(self, attributes: Fields, target: &ResourceId) -> Vec<Part> {
        match self {
            Self::Rule(direction) => attributes.rules(direction, target),
            Self::OlderRule => {
                let direction = attributes.text("type").and_then(Direction::parse);
                direction.map(|direction| attributes.rules(direction, target)).unwrap_or_default()
            }
            Self::Entry => attributes.entry().into_iter().collect(),
            Self::AclRule => {
                attributes.acl_rule(Direction::from_egress(attributes.is_true("egress"))).into_iter().collect()
            }
            Self::Attachment => attributes.text("security_group_id").map(attachment).into_iter().collect(),
            _ => Vec::new(),
        }
    }
}

impl Section {
    /// The parts that one block or list item stands for.
    pub fn parts_of(self, element: &Value, target: &ResourceId) -> Vec<Part> {
        let fields = Fields(element);
        match (target, self.direction) {
            (ResourceId::Group(_), Some(direction)) => fields.rules(direction, target),
            (ResourceId::Acl(_), Some(direction)) => fields.acl_rule(direction).into_iter().collect(),
            (ResourceId::List(_), _) => fields.entry().into_iter().collect(),
            _ => element.as_str().map(attachment).into_iter().collect(),
        }
    }

    /// One list for each block or list item.
    pub fn elements_in(self, attributes: Fields, target: &ResourceId) -> Vec<Vec<Part>> {
        attributes.list(self.name).iter().map(|element| self.parts_of(element, target)).collect()
    }
}

fn attachment(group: &str) -> Part {
    Part::plain(PartKey::Attachment(GroupId::new(group)))
}

/// A resource's attributes, without any that sgtui has no use for. The others may be secrets, and are never kept.
#[derive(Debug, Default)]
pub struct Attributes(pub Value);

impl Attributes {
    pub fn fields(&self) -> Fields<'_> {
        Fields(&self.0)
    }
}

impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(NeededAttributes)
    }
}

struct NeededAttributes;

impl<'de> Visitor<'de> for NeededAttributes {
    type Value = Attributes;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("attributes")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut entries: M) -> Result<Attributes, M::Error> {
        let mut kept = Map::new();
        while let Some(name) = entries.next_key::<String>()? {
            if !is_of_a_part(&name) && !OF_A_RESOURCE.contains(&name.as_str()) {
                entries.next_value::<IgnoredAny>()?;
            } else if let Some(value) = entries.next_value::<Option<Value>>()? {
                kept.insert(name, value);
            }
        }
        Ok(Attributes(Value::Object(kept)))
    }
}

/// The attributes of a resource or a block. Terraform converts between text and numbers, and so does this.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a Value);

impl<'a> Fields<'a> {
    /// The provider writes nothing as `null`, `""` or `[]`.
    pub fn text(self, name: &str) -> Option<&'a str> {
        self.0[name].as_str().filter(|text| !text.is_empty())
    }

    pub fn number(self, name: &str) -> Option<i32> {
        match &self.0[name] {
            Value::String(text) => text.parse().ok(),
            other => other.as_i64()?.try_into().ok(),
        }
    }

    pub fn is_true(self, name: &str) -> bool {
        self.0[name] == true || self.0[name] == "true"
    }

    pub fn list(self, name: &str) -> &'a [Value] {
        self.0[name].as_array().map_or(&[], Vec::as_slice)
    }

    /// Of a list, or of an attribute that has one value.
    pub fn texts(self, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.list(name).iter().filter_map(Value::as_str).chain(self.text(name))
    }

    pub fn tags(self, name: &str) -> BTreeMap<String, String> {
        let text_of = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let tags = self.0[name].as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        tags.map(|(key, value)| (key.clone(), text_of(value))).collect()
    }

    fn protocol(self) -> Option<String> {
        let name = if self.0["ip_protocol"].is_null() { "protocol" } else { "ip_protocol" };
        let number = self.number(name).map(|number| number.to_string());
        number.or_else(|| self.text(name).map(str::to_ascii_lowercase))
    }

    pub fn traffic(self) -> Option<Traffic> {
        Traffic::from_wire(&self.protocol()?, self.number("from_port"), self.number("to_port"))
    }

    fn description(self) -> String {
        self.text("description").unwrap_or_default().trim().to_owned()
    }

    /// One for each peer.
    fn rules(self, direction: Direction, group: &ResourceId) -> Vec<Part> {
        let Some(protocol) = self.protocol() else { return Vec::new() };
        let own_group = self.is_true("self").then_some(group.as_str());
        let mut parts = Vec::new();
        for peer in PEERS.iter().flat_map(|name| self.texts(name)).chain(own_group) {
            let wire = WireRule {
                direction,
                protocol: &protocol,
                from_port: self.number("from_port"),
                to_port: self.number("to_port"),
                peer: without_account(peer),
                ..WireRule::default()
            };
            let part = Part { key: PartKey::Rule(wire.read().rule.key), description: self.description() };
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        parts
    }

    fn entry(self) -> Option<Part> {
        let net: IpNet = self.text("cidr")?.parse().ok()?;
        Some(Part { key: PartKey::Entry(net.trunc()), description: self.description() })
    }

    fn acl_rule(self, direction: Direction) -> Option<Part> {
        let net: IpNet = self.text("cidr_block").or(self.text("ipv6_cidr_block"))?.parse().ok()?;
        let protocol = self.protocol()?;
        let traffic = match Traffic::named_protocol(&protocol)? {
            Traffic::Icmp(_) | Traffic::IcmpV6(_) => {
                let [kind, code] = ["icmp_type", "icmp_code"].map(|name| self.number(name).unwrap_or_default());
                Traffic::from_wire(&protocol, Some(kind), Some(code))
            }
            _ => self.traffic(),
        };
        let entry = AclEntry {
            number: self.number("rule_no").or(self.number("rule_number"))?,
            direction,
            allows: self.text("action").or(self.text("rule_action"))?.eq_ignore_ascii_case("allow"),
            traffic: traffic.unwrap_or(Traffic::Unreadable),
            net: net.trunc(),
        };
        Some(Part::plain(PartKey::AclRule(entry)))
    }
}

/// A group of another account is written `ACCOUNT/sg-…`.
pub fn without_account(peer: &str) -> &str {
    match peer.split_once('/') {
        Some((_, group)) if group.starts_with("sg-") => group,
        _ => peer,
    }
}
