//! Rules as Terraform resources, one for each rule, with the import blocks that adopt the live ones.

use std::collections::HashSet;

use crate::engine::Row;
use crate::model::text::{printable, steers_terminal};
use crate::model::{Family, Group, Peer, Rule};

pub fn export(groups: &[(&Group, Vec<Row>)]) -> String {
    let mut taken = HashSet::new();
    let mut blocks = Vec::new();
    for (group, rules) in groups {
        blocks.push(format!("# {} ({})\n", printable(&group.name), printable(group.id.as_str())));
        for row in rules {
            let key = &row.rule.key;
            if row.result().is_none() {
                blocks.push(format!("# Staged to go, and left out: {}\n", printable(&key.to_string())));
                continue;
            }
            if !row.rule.is_readable() {
                blocks.push(format!("# Not understood, and left out: {}\n", printable(&key.to_string())));
                continue;
            }
            if row.rule.tags.expiry().is_some() {
                // Terraform would make it again after it has expired.
                blocks.push(format!("# Temporary, and left out: {}\n", printable(&key.to_string())));
                continue;
            }
            let stem = identifier(&format!("{} {key}", group.name));
            let name = (1..)
                .map(|number| if number == 1 { stem.clone() } else { format!("{stem}_{number}") })
                .find(|name| taken.insert(name.clone()));
            let kind = format!("aws_vpc_security_group_{}_rule", key.direction.pick("ingress", "egress"));
            let name = name.unwrap_or_default();
            blocks.push(format!("resource \"{kind}\" \"{name}\" {{\n{}}}\n", arguments(group, row.rule)));
            if let Some(id) = row.live.and_then(|live| live.id.named()) {
                blocks.push(format!("import {{\n  to = {kind}.{name}\n  id = {}\n}}\n", string(id)));
            }
        }
    }
    blocks.join("\n")
}

fn arguments(group: &Group, rule: &Rule) -> String {
    let (from, to) = rule.key.traffic.wire_ports().unzip();
    let peer_argument = match &rule.key.peer {
        Peer::Net(net) if Family::of(net) == Family::V4 => "cidr_ipv4",
        Peer::Net(_) => "cidr_ipv6",
        Peer::PrefixList(_) => "prefix_list_id",
        Peer::Group(_) | Peer::Unreadable(_) => "referenced_security_group_id",
    };
    let arguments = [
        ("security_group_id", Some(string(group.id.as_str()))),
        ("description", rule.description.as_deref().map(string)),
        ("ip_protocol", Some(string(&rule.key.traffic.wire_protocol()))),
        ("from_port", from.map(|port| port.to_string())),
        ("to_port", to.map(|port| port.to_string())),
        (peer_argument, Some(string(&rule.peer_text()))),
    ];
    let mut text =
        aligned(arguments.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect(), "  ");
    let tags = rule.tags.settable();
    if !tags.is_empty() {
        text += &format!(
            "\n  tags = {{\n{}  }}\n",
            aligned(tags.iter().map(|(key, value)| (string(key), string(value))).collect(), "    ")
        );
    }
    text
}

/// Lines up the equals signs, as `terraform fmt` does.
fn aligned(pairs: Vec<(String, String)>, indent: &str) -> String {
    let width = pairs.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    pairs.iter().map(|(name, value)| format!("{indent}{name:<width$} = {value}\n")).collect()
}

fn identifier(text: &str) -> String {
    let words: Vec<&str> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("_").to_lowercase();
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("sg_{name}") } else { name }
}

/// A literal in which nothing is interpolated.
fn string(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        c if steers_terminal(c) || !c.is_ascii() => format!("\\U{:08X}", u32::from(c)),
        c => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>().replace("${", "$${").replace("%{", "%%{"))
}
