//! The stand-in's writes to rules. Each call is all or nothing.

use std::collections::HashSet;

use ipnet::IpNet;

use super::account::{FakeGroup, FakePeerKind, FakeRegion, FakeRule};
use super::form::{Refusal, RequestForm};
use super::groups::check_text;
use super::lists;
use super::tags::specified_tags;
use super::xml::Xml;
use crate::model::Direction;

pub fn write(region: &mut FakeRegion, caller: &str, form: &RequestForm) -> Result<String, Refusal> {
    let action = form.action();
    let direction = if action.ends_with("Egress") { Direction::Out } else { Direction::In };
    let mut group = region.checkout(form.required("GroupId")?, caller)?;
    let usage_before = usage(&group, region);
    let existing = group.rules.len();
    match action.trim_end_matches("Ingress").trim_end_matches("Egress") {
        "AuthorizeSecurityGroup" => authorize(region, &mut group, direction, form)?,
        "RevokeSecurityGroup" => revoke(&mut group, direction, form)?,
        "ModifySecurityGroupRules" => modify(region, &mut group, form)?,
        "UpdateSecurityGroupRuleDescriptions" => describe(&mut group, direction, form)?,
        _ => return Err(Refusal::invalid_action(action)),
    }

    let limit = region.rule_limit(&group);
    if usage(&group, region).into_iter().zip(usage_before).any(|(after, before)| after > limit.max(before)) {
        return Err(Refusal::new(
            "RulesPerSecurityGroupLimitExceeded",
            "The maximum number of rules per security group has been reached.",
        ));
    }

    let mut xml = Xml::default();
    xml.field("return", true);
    if action.starts_with("Authorize") {
        xml.list("securityGroupRuleSet", &group.rules[existing..], |xml, rule| {
            super::describe::write_rule(xml, rule, &group, region)
        });
    }
    region.store(group);
    Ok(xml.finish())
}

/// How much of the quota a group uses: inbound IPv4, inbound IPv6, outbound IPv4 and outbound IPv6.
pub fn usage(group: &FakeGroup, region: &FakeRegion) -> [u32; 4] {
    let mut used = [0; 4];
    for rule in &group.rules {
        let v4 = if rule.egress { 2 } else { 0 };
        let v6 = v4 + 1;
        match rule.peer_kind() {
            FakePeerKind::V4 => used[v4] += 1,
            FakePeerKind::V6 => used[v6] += 1,
            FakePeerKind::Group => {
                used[v4] += 1;
                used[v6] += 1;
            }
            FakePeerKind::List => {
                if let Ok(list) = lists::find(region, &rule.peer) {
                    let bucket = if list.is_ipv6() { v6 } else { v4 };
                    used[bucket] += list.max_entries;
                }
            }
        }
    }
    used
}

fn duplicate(rule: &FakeRule) -> Refusal {
    let FakeRule { peer, protocol, from, to, .. } = rule;
    let message = format!(
        "the specified rule \"peer: {peer}, {protocol}, from port: {from}, to port: {to}, ALLOW\" already exists"
    );
    Refusal::new("InvalidPermission.Duplicate", message)
}

fn authorize(
    region: &mut FakeRegion,
    group: &mut FakeGroup,
    direction: Direction,
    form: &RequestForm,
) -> Result<(), Refusal> {
    let tags = specified_tags(form, "security-group-rule")?;
    let rules = permissions(form, direction, PortsOnAll::Ignored)?;
    if rules.iter().map(FakeRule::identity).collect::<HashSet<_>>().len() < rules.len() {
        return Err(Refusal::invalid("The same permission must not appear multiple times"));
    }
    for rule in rules {
        check_peer(region, group, &rule)?;
        if group.rules.iter().any(|other| other.identity() == rule.identity()) {
            return Err(duplicate(&rule));
        }
        group.rules.push(FakeRule { id: region.new_id("sgr"), tags: tags.clone(), ..rule });
    }
    Ok(())
}

fn position(group: &FakeGroup, id: &str) -> Result<usize, Refusal> {
    let found = group.rules.iter().position(|rule| rule.id == id);
    found.ok_or_else(|| {
        Refusal::new("InvalidSecurityGroupRuleId.NotFound", format!("The security group rule ID '{id}' does not exist"))
    })
}

fn direction_of(rule: &FakeRule) -> Direction {
    if rule.egress { Direction::Out } else { Direction::In }
}

fn position_in_direction(group: &FakeGroup, id: &str, direction: Direction) -> Result<usize, Refusal> {
    let index = position(group, id)?;
    if direction_of(&group.rules[index]) != direction {
        return Err(Refusal::invalid(format!("The rule '{id}' has the other direction")));
    }
    Ok(index)
}

fn position_by_properties(group: &FakeGroup, wanted: &FakeRule) -> Result<usize, Refusal> {
    let found = group.rules.iter().position(|rule| rule.identity() == wanted.identity());
    found.ok_or_else(|| {
        Refusal::new("InvalidPermission.NotFound", "The specified rule does not exist in this security group.")
    })
}

fn revoke(group: &mut FakeGroup, direction: Direction, form: &RequestForm) -> Result<(), Refusal> {
    let ids = form.values("SecurityGroupRuleId");
    if ids.is_empty() {
        for wanted in permissions(form, direction, PortsOnAll::Ignored)? {
            group.rules.remove(position_by_properties(group, &wanted)?);
        }
    }
    for id in ids {
        group.rules.remove(position_in_direction(group, id, direction)?);
    }
    Ok(())
}

fn modify(region: &FakeRegion, group: &mut FakeGroup, form: &RequestForm) -> Result<(), Refusal> {
    // Judged against the rules as they were, so that nothing can rely on a swap within one call.
    let original = group.rules.clone();
    for update in form.structures("SecurityGroupRule") {
        let index = position(group, update.required("SecurityGroupRuleId")?)?;
        let fields = update.structure("SecurityGroupRule");
        let (field, kind) = peer_field(&fields)?;
        let old = &group.rules[index];
        if kind != old.peer_kind() {
            return Err(Refusal::invalid("You may not specify another kind of peer for an existing rule."));
        }
        let template = traffic(&fields, direction_of(old), PortsOnAll::Refused)?;
        let rule = with_peer(&template, &fields, field, kind)?;
        let peer_account = if old.peer == rule.peer { old.peer_account.clone() } else { None };
        let rule = FakeRule { id: old.id.clone(), tags: old.tags.clone(), peer_account, ..rule };
        if rule.peer != old.peer {
            check_peer(region, group, &rule)?;
        }
        if original.iter().chain(&group.rules).any(|other| other.id != rule.id && other.identity() == rule.identity()) {
            return Err(duplicate(&rule));
        }
        group.rules[index] = rule;
    }
    Ok(())
}

/// The one field of an update that names the peer.
fn peer_field(fields: &RequestForm) -> Result<(&'static str, FakePeerKind), Refusal> {
    let kinds = [
        ("CidrIpv4", FakePeerKind::V4),
        ("CidrIpv6", FakePeerKind::V6),
        ("PrefixListId", FakePeerKind::List),
        ("ReferencedGroupId", FakePeerKind::Group),
    ];
    let given: Vec<_> = kinds.into_iter().filter(|(field, _)| fields.get(field).is_some()).collect();
    match given[..] {
        [one] => Ok(one),
        [] => Err(Refusal::new(
            "MissingParameter",
            "The request must contain exactly one of: cidrIp, cidrIpv6, prefixListId, or referencedGroupId",
        )),
        _ => Err(Refusal::new(
            "InvalidParameterCombination",
            "Only one of cidrIp, cidrIpv6, prefixListId, or referencedGroupId can be specified",
        )),
    }
}

fn describe(group: &mut FakeGroup, direction: Direction, form: &RequestForm) -> Result<(), Refusal> {
    let by_id = form.structures("SecurityGroupRuleDescription");
    if by_id.is_empty() {
        for wanted in permissions(form, direction, PortsOnAll::Refused)? {
            let index = position_by_properties(group, &wanted)?;
            group.rules[index].description = wanted.description;
        }
    }
    for entry in by_id {
        let index = position_in_direction(group, entry.required("SecurityGroupRuleId")?, direction)?;
        group.rules[index].description = description(&entry)?;
    }
    Ok(())
}

/// What a call does with ports on protocol -1. Ignoring them opens every port.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PortsOnAll {
    Ignored,
    Refused,
}

fn permissions(form: &RequestForm, direction: Direction, ports_on_all: PortsOnAll) -> Result<Vec<FakeRule>, Refusal> {
    let mut rules = Vec::new();
    for permission in form.structures("IpPermissions") {
        let template = traffic(&permission, direction, ports_on_all)?;
        for (list, field, kind) in [
            ("IpRanges", "CidrIp", FakePeerKind::V4),
            ("Ipv6Ranges", "CidrIpv6", FakePeerKind::V6),
            ("PrefixListIds", "PrefixListId", FakePeerKind::List),
            ("Groups", "GroupId", FakePeerKind::Group),
        ] {
            for peer in permission.structures(list) {
                rules.push(with_peer(&template, &peer, field, kind)?);
            }
        }
    }
    if rules.is_empty() {
        Err(Refusal::new("MissingParameter", "The request must contain a rule with a peer"))
    } else {
        Ok(rules)
    }
}

fn traffic(fields: &RequestForm, direction: Direction, ports_on_all: PortsOnAll) -> Result<FakeRule, Refusal> {
    let given = fields.get("IpProtocol").unwrap_or("null").to_ascii_lowercase();
    let protocol = match given.as_str() {
        "-1" | "all" => "-1",
        "tcp" | "6" => "tcp",
        "udp" | "17" => "udp",
        "icmp" | "1" => "icmp",
        "icmpv6" | "58" => "icmpv6",
        number if number.parse::<u8>().is_ok() => number,
        other => return Err(Refusal::invalid(format!("Invalid value '{other}' for IP protocol. Unknown protocol."))),
    };
    let (from, to) = match (protocol, fields.number("FromPort")?, fields.number("ToPort")?) {
        ("tcp" | "udp", Some(from), Some(to)) if 0 <= from && from <= to && to <= 65535 => (from, to),
        ("icmp" | "icmpv6", Some(kind), Some(code)) if is_valid_icmp(kind, code) => (kind, code),
        ("icmpv6", None, None) => (-1, -1),
        ("tcp" | "udp" | "icmp" | "icmpv6", from, to) => {
            return Err(Refusal::invalid(format!("Invalid value for portRange ({from:?}:{to:?}) with {protocol}.")));
        }
        ("-1", from, to) if ports_on_all == PortsOnAll::Refused && (from.is_some() || to.is_some()) => {
            return Err(Refusal::invalid("When protocol is ALL, you cannot specify from-port."));
        }
        _ => (-1, -1),
    };
    Ok(FakeRule { egress: direction == Direction::Out, protocol: protocol.to_owned(), from, to, ..FakeRule::default() })
}

/// -1 stands for all, and all types cannot go with one code.
fn is_valid_icmp(kind: i32, code: i32) -> bool {
    let is_code_without_type = kind == -1 && code >= 0;
    (-1..=255).contains(&kind) && (-1..=255).contains(&code) && !is_code_without_type
}

fn description(fields: &RequestForm) -> Result<Option<String>, Refusal> {
    let Some(text) = fields.get("Description").filter(|text| !text.is_empty()) else { return Ok(None) };
    check_text("rule description", text)?;
    Ok(Some(text.to_owned()))
}

fn with_peer(template: &FakeRule, fields: &RequestForm, field: &str, kind: FakePeerKind) -> Result<FakeRule, Refusal> {
    let given = fields.required(field)?;
    let peer = match (kind, given.parse::<IpNet>()) {
        (FakePeerKind::V4, Ok(net @ IpNet::V4(_))) | (FakePeerKind::V6, Ok(net @ IpNet::V6(_))) => {
            net.trunc().to_string()
        }
        (FakePeerKind::V4 | FakePeerKind::V6, _) => {
            return Err(Refusal::invalid(format!("CIDR block {given} is malformed")));
        }
        _ => given.to_owned(),
    };
    let rule = FakeRule {
        peer,
        peer_account: fields.get("UserId").map(str::to_owned),
        description: description(fields)?,
        ..template.clone()
    };
    if rule.peer_kind() != kind {
        return Err(Refusal::new("InvalidGroupId.Malformed", format!("Invalid id: \"{given}\"")));
    }
    if rule.protocol == "icmpv6" && kind == FakePeerKind::V4 && rule.from != -1 {
        return Err(Refusal::invalid(
            "When protocol is 58 and remote-ip-range is specified, port range must be from=-1 and to=-1.",
        ));
    }
    Ok(rule)
}

fn check_peer(region: &FakeRegion, group: &FakeGroup, rule: &FakeRule) -> Result<(), Refusal> {
    match rule.peer_kind() {
        FakePeerKind::List => match &lists::find(region, &rule.peer)?.pending {
            Some(pending) if pending.verb != "modify" => Err(lists::not_found(&rule.peer)),
            _ => Ok(()),
        },
        // Another account's groups cannot be seen from here, so any is taken to be peered.
        FakePeerKind::Group if rule.peer_account.as_ref().is_none_or(|account| *account == group.owner) => {
            let peer_vpc = &region.group(&rule.peer)?.vpc;
            let is_linked = *peer_vpc == group.vpc
                || region.vpcs.iter().any(|vpc| vpc.id == group.vpc && vpc.peers.contains(peer_vpc));
            if !is_linked {
                let message = "You have specified two resources that belong to different networks.";
                return Err(Refusal::new("InvalidGroup.NotFound", message));
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
