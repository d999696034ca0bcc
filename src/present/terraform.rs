//! Rules as Terraform resources, one for each rule, with the import blocks that adopt the live ones.

use std::collections::HashSet;

use crate::engine::RuleRow;
use crate::model::text::{printable, steers_terminal};
use crate::model::{Family, Group, Peer, Rule};

pub fn export(groups: &[(&Group, Vec<RuleRow>)]) -> String {
    let mut taken_names = HashSet::new();
    let mut blocks = Vec::new();
    for (group, rows) in groups {
        blocks.push(format!("# {} ({})\n", printable(&group.name), printable(group.id.as_str())));
        for row in rows {
            let key = &row.rule.key;
            if let Some(reason) = why_left_out(row) {
                blocks.push(format!("# {reason}, and left out: {}\n", printable(&key.to_string())));
                continue;
            }

            let kind = format!("aws_vpc_security_group_{}_rule", key.direction.pick("ingress", "egress"));
            let name = claim_name(&identifier(&format!("{} {key}", group.name)), &mut taken_names);
            blocks.push(format!("resource \"{kind}\" \"{name}\" {{\n{}}}\n", arguments(group, row.rule)));
            if let Some(id) = row.live.and_then(|live| live.id.aws_id()) {
                blocks.push(format!("import {{\n  to = {kind}.{name}\n  id = {}\n}}\n", string_literal(id)));
            }
        }
    }
    blocks.join("\n")
}

fn why_left_out(row: &RuleRow) -> Option<&'static str> {
    if row.result().is_none() {
        Some("Staged to go")
    } else if !row.rule.is_readable() {
        Some("Not understood")
    } else if row.rule.tags.expiry().is_some() {
        // Terraform would make it again after it has expired.
        Some("Temporary")
    } else {
        None
    }
}

/// Takes the first free name of `stem`, `stem_2`, `stem_3` and so on.
fn claim_name(stem: &str, taken: &mut HashSet<String>) -> String {
    let mut name = stem.to_owned();
    let mut number = 1;
    while taken.contains(&name) {
        number += 1;
        name = format!("{stem}_{number}");
    }
    taken.insert(name.clone());
    name
}

/// The body of a rule's resource block.
fn arguments(group: &Group, rule: &Rule) -> String {
    let mut arguments = vec![("security_group_id", string_literal(group.id.as_str()))];
    if let Some(description) = &rule.description {
        arguments.push(("description", string_literal(description)));
    }
    arguments.push(("ip_protocol", string_literal(&rule.key.traffic.wire_protocol())));
    if let Some((from, to)) = rule.key.traffic.wire_ports() {
        arguments.push(("from_port", from.to_string()));
        arguments.push(("to_port", to.to_string()));
    }
    arguments.push((peer_argument(&rule.key.peer), string_literal(&rule.peer_text())));
    let mut text = aligned(&arguments, "  ");

    let tags = rule.tags.settable();
    if !tags.is_empty() {
        let pairs: Vec<_> = tags.iter().map(|(key, value)| (string_literal(key), string_literal(value))).collect();
        text += &format!("\n  tags = {{\n{}  }}\n", aligned(&pairs, "    "));
    }
    text
}

fn peer_argument(peer: &Peer) -> &'static str {
    match peer {
        Peer::Net(net) if Family::of(net) == Family::V4 => "cidr_ipv4",
        Peer::Net(_) => "cidr_ipv6",
        Peer::PrefixList(_) => "prefix_list_id",
        Peer::Group(_) | Peer::Unreadable(_) => "referenced_security_group_id",
    }
}

/// Lines of `name = value` with the equals signs lined up, as `terraform fmt` does.
fn aligned(pairs: &[(impl AsRef<str>, String)], indent: &str) -> String {
    let width = pairs.iter().map(|(name, _)| name.as_ref().len()).max().unwrap_or_default();
    pairs.iter().map(|(name, value)| format!("{indent}{:<width$} = {value}\n", name.as_ref())).collect()
}

fn identifier(text: &str) -> String {
    let words: Vec<&str> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("_").to_lowercase();
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("sg_{name}") } else { name }
}

/// A quoted string in which Terraform interpolates nothing.
fn string_literal(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        c if steers_terminal(c) || !c.is_ascii() => format!("\\U{:08X}", u32::from(c)),
        c => c.to_string(),
    };
    let escaped: String = text.chars().map(escape).collect();
    let without_templates = escaped.replace("${", "$${").replace("%{", "%%{");
    format!("\"{without_templates}\"")
}
