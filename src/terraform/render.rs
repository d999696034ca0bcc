//! Writes Terraform code, formatted as `terraform fmt` would.

use crate::analysis::ownership::{Part, PartKey};
use crate::model::text::steers_terminal;
use crate::model::{AclEntry, Family, Peer, ResourceId, Rule, Tags, Traffic};

pub type Arguments = Vec<(&'static str, String)>;

/// Gives the expression for an ID: a reference, or the ID in quotes.
pub type NameOf<'a> = &'a dyn Fn(&str) -> String;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleResource {
    /// `aws_security_group_rule`.
    Older,
    Newer,
}

/// A resource of its own for one part.
pub struct NewResource {
    pub type_name: String,
    pub body: String,
}

/// A quoted string in which Terraform interpolates nothing.
pub fn string_literal(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        c if steers_terminal(c) || !c.is_ascii() => format!("\\U{:08X}", u32::from(c)),
        c => c.to_string(),
    };
    let escaped: String = text.chars().map(escape).collect();
    let without_templates = escaped.replace("${", "$${").replace("%{", "%%{");
    format!("\"{without_templates}\"")
}

/// Lines of `name = value` with the equals signs lined up.
pub fn aligned(pairs: &[(impl AsRef<str>, String)], indent: &str) -> String {
    let width = pairs.iter().map(|(name, _)| name.as_ref().len()).max().unwrap_or_default();
    pairs.iter().map(|(name, value)| format!("{indent}{:<width$} = {value}\n", name.as_ref())).collect()
}

pub fn block(heading: &str, arguments: &Arguments, indent: &str) -> String {
    format!("{indent}{heading} {{\n{}{indent}}}\n", aligned(arguments, &format!("{indent}  ")))
}

pub fn import(address: &str, id: &str) -> String {
    block("import", &vec![("to", address.to_owned()), ("id", string_literal(id))], "")
}

/// The first of `stem`, `stem_2`, `stem_3` and so on that is free, as an identifier.
pub fn free_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let words: Vec<&str> = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut stem = words.join("_").to_lowercase();
    if stem.starts_with(|c: char| c.is_ascii_digit()) {
        stem = format!("sg_{stem}");
    }
    let mut name = stem.clone();
    let mut number = 1;
    while is_taken(&name) {
        number += 1;
        name = format!("{stem}_{number}");
    }
    name
}

fn description(text: &str) -> Option<(&'static str, String)> {
    (!text.is_empty()).then(|| ("description", string_literal(text)))
}

/// As inline blocks and the older resource write it.
pub fn older_traffic(traffic: Traffic) -> Arguments {
    let (from, to) = traffic.wire_ports().unwrap_or_default();
    let protocol = string_literal(&traffic.wire_protocol());
    vec![("protocol", protocol), ("from_port", from.to_string()), ("to_port", to.to_string())]
}

/// The provider imports an ICMP type or code of -1 as null, and would then plan an update.
pub fn newer_traffic(traffic: Traffic) -> Arguments {
    let mut arguments = vec![("ip_protocol", string_literal(&traffic.wire_protocol()))];
    if let Some((from, to)) = traffic.wire_ports() {
        let ports = [("from_port", from), ("to_port", to)].into_iter().filter(|(_, port)| *port != -1);
        arguments.extend(ports.map(|(name, port)| (name, port.to_string())));
    }
    arguments
}

pub fn peer_expression(rule: &Rule, name_of: NameOf) -> String {
    match &rule.key.peer {
        Peer::Group(_) | Peer::PrefixList(_) if rule.peer_account.is_none() => name_of(&rule.peer_text()),
        _ => string_literal(&rule.peer_text()),
    }
}

/// The list of an inline block that takes this peer.
pub fn inline_peer_list(peer: &Peer) -> &'static str {
    match peer {
        Peer::Net(net) if Family::of(net) == Family::V4 => "cidr_blocks",
        Peer::Net(_) => "ipv6_cidr_blocks",
        Peer::PrefixList(_) => "prefix_list_ids",
        Peer::Group(_) | Peer::Unreadable(_) => "security_groups",
    }
}

pub fn newer_peer_attribute(peer: &Peer) -> &'static str {
    match peer {
        Peer::Net(net) if Family::of(net) == Family::V4 => "cidr_ipv4",
        Peer::Net(_) => "cidr_ipv6",
        Peer::PrefixList(_) => "prefix_list_id",
        Peer::Group(_) | Peer::Unreadable(_) => "referenced_security_group_id",
    }
}

pub fn is_own_group(rule: &Rule, group: &ResourceId) -> bool {
    rule.key.peer.resource().as_ref() == Some(group)
}

pub fn inline_rule(rule: &Rule, group: &ResourceId, name_of: NameOf) -> Arguments {
    let mut arguments: Arguments = description(rule.description_text()).into_iter().collect();
    arguments.extend(older_traffic(rule.key.traffic));
    arguments.push(if is_own_group(rule, group) {
        ("self", "true".to_owned())
    } else {
        (inline_peer_list(&rule.key.peer), format!("[{}]", peer_expression(rule, name_of)))
    });
    arguments
}

pub fn newer_rule(rule: &Rule, name_of: NameOf) -> Arguments {
    let mut arguments: Arguments = description(rule.description_text()).into_iter().collect();
    arguments.extend(newer_traffic(rule.key.traffic));
    arguments.push((newer_peer_attribute(&rule.key.peer), peer_expression(rule, name_of)));
    arguments
}

fn acl_traffic(entry: &AclEntry) -> Arguments {
    let mut arguments = match (entry.traffic, entry.traffic.wire_ports()) {
        (Traffic::Icmp(_) | Traffic::IcmpV6(_), Some((kind, code))) => {
            let mut arguments = older_traffic(Traffic::All);
            arguments[0].1 = string_literal(&entry.traffic.protocol_number().unwrap_or_default().to_string());
            arguments.extend([("icmp_type", kind.to_string()), ("icmp_code", code.to_string())]);
            arguments
        }
        _ => older_traffic(entry.traffic),
    };
    let name = if Family::of(&entry.net) == Family::V4 { "cidr_block" } else { "ipv6_cidr_block" };
    arguments.push((name, string_literal(&entry.net.to_string())));
    arguments
}

fn action(entry: &AclEntry) -> String {
    string_literal(if entry.allows { "allow" } else { "deny" })
}

/// For a part that is no rule of a group. An attachment has no block.
pub fn inline_part(part: &Part) -> Arguments {
    match &part.key {
        PartKey::Entry(net) => {
            [("cidr", string_literal(&net.to_string()))].into_iter().chain(description(&part.description)).collect()
        }
        PartKey::AclRule(entry) => {
            [vec![("rule_no", entry.number.to_string()), ("action", action(entry))], acl_traffic(entry)].concat()
        }
        PartKey::Rule(_) | PartKey::Attachment(_) => Vec::new(),
    }
}

pub fn rule_resource(rule: &Rule, group: &ResourceId, style: RuleResource, name_of: NameOf) -> NewResource {
    let direction = rule.key.direction.pick("ingress", "egress");
    let mut arguments = vec![("security_group_id", name_of(group.as_str()))];
    if style == RuleResource::Older {
        arguments.insert(0, ("type", string_literal(direction)));
        arguments.extend(inline_rule(rule, group, name_of));
        if let Some(peer) = arguments.iter_mut().find(|(name, _)| *name == "security_groups") {
            *peer = ("source_security_group_id", peer_expression(rule, name_of));
        }
        return NewResource { type_name: "aws_security_group_rule".to_owned(), body: aligned(&arguments, "  ") };
    }
    arguments.extend(newer_rule(rule, name_of));
    let body = aligned(&arguments, "  ") + &tags(&rule.tags.settable());
    NewResource { type_name: format!("aws_vpc_security_group_{direction}_rule"), body }
}

fn tags(tags: &Tags) -> String {
    if tags.is_empty() {
        return String::new();
    }
    let pairs: Vec<_> = tags.iter().map(|(key, value)| (string_literal(key), string_literal(value))).collect();
    format!("\n  tags = {{\n{}  }}\n", aligned(&pairs, "    "))
}

/// The resource for an entry or an ACL rule, and the ID to import it by.
pub fn part_resource(part: &Part, resource: &ResourceId, name_of: NameOf) -> Option<(NewResource, String)> {
    let (type_name, arguments, id) = match &part.key {
        PartKey::Entry(net) => {
            let arguments = [vec![("prefix_list_id", name_of(resource.as_str()))], inline_part(part)].concat();
            ("aws_ec2_managed_prefix_list_entry", arguments, format!("{resource},{net}"))
        }
        PartKey::AclRule(entry) => {
            let is_egress = entry.direction.pick(false, true);
            let mut arguments = vec![
                ("network_acl_id", name_of(resource.as_str())),
                ("egress", is_egress.to_string()),
                ("rule_number", entry.number.to_string()),
                ("rule_action", action(entry)),
            ];
            arguments.extend(acl_traffic(entry));
            let protocol = entry.traffic.protocol_number().map_or(-1, i32::from);
            ("aws_network_acl_rule", arguments, format!("{resource}:{}:{protocol}:{is_egress}", entry.number))
        }
        PartKey::Rule(_) | PartKey::Attachment(_) => return None,
    };
    Some((NewResource { type_name: type_name.to_owned(), body: aligned(&arguments, "  ") }, id))
}

/// The ID by which an `aws_security_group_rule` with these rules is imported.
pub fn older_import_id(rules: &[Rule], group: &ResourceId) -> Option<String> {
    let key = &rules.first()?.key;
    let (from, to) = key.traffic.wire_ports().unwrap_or_default();
    let protocol = if key.traffic == Traffic::All { "all".into() } else { key.traffic.wire_protocol() };
    let peer = |rule: &Rule| if is_own_group(rule, group) { "self".to_owned() } else { rule.peer_text() };
    let peers: Vec<String> = rules.iter().map(peer).collect();
    Some(format!("{group}_{}_{protocol}_{from}_{to}_{}", key.direction.pick("ingress", "egress"), peers.join("_")))
}

impl NewResource {
    pub fn named(&self, name: &str) -> String {
        format!("resource \"{}\" \"{name}\" {{\n{}}}\n", self.type_name, self.body)
    }
}
