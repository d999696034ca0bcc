//! What a colleague sends, straight to the stand-in.

use std::collections::BTreeSet;

use super::packets;
use super::steps::{Colleague, Pick, chosen};
use crate::demo::{FakeInterface, FakeRegion, FakeRule};

/// Marks a body as a colleague's.
pub const SIGNATURE: &str = "&By=colleague";

/// The request ends in the name of a field, whose value is to mark the change as theirs.
pub fn request(audit_event: &Colleague, truth: &FakeRegion) -> Option<String> {
    let rule_for_a_range = |pick: Pick| chosen(packets::rules(truth).filter(|(_, rule)| rule.peer.contains('/')), pick);
    let offices = truth.prefix_lists.iter().find(|list| list.name == "offices");
    let modify_offices = || {
        let list = offices?;
        Some(format!("ModifyManagedPrefixList&PrefixListId={}&CurrentVersion={}", list.id, list.version()))
    };

    let request = match audit_event {
        Colleague::Add(pick, line) => {
            authorize(chosen(truth.groups.keys(), *pick)?, &packets::parse(&line.to_string()))
        }
        Colleague::Move(pick, port) => {
            let (group, rule) = rule_for_a_range(*pick)?;
            let port = i32::from(*port);
            modify(group, &FakeRule { protocol: "tcp".into(), from: port, to: port, ..rule.clone() })
        }
        Colleague::Describe(pick) => {
            let (group, rule) = rule_for_a_range(*pick)?;
            modify(group, rule)
        }
        Colleague::Remove(pick) => {
            let (group, rule) = rule_for_a_range(*pick)?;
            let direction = direction(rule);
            format!("RevokeSecurityGroup{direction}&GroupId={group}&SecurityGroupRuleId.1={}{SIGNATURE}&Note", rule.id)
        }
        Colleague::AddEntry(range) => {
            format!("{}&AddEntry.1.Cidr={range}{SIGNATURE}&AddEntry.1.Description", modify_offices()?)
        }
        Colleague::RemoveEntry(pick) => {
            let range = chosen(&offices?.entries, *pick)?;
            format!("{}&RemoveEntry.1.Cidr={range}{SIGNATURE}&Note", modify_offices()?)
        }
        Colleague::Toggle(interface, group) => {
            toggle(&truth.interfaces[interface % 3], chosen(truth.groups.keys(), *group)?)
        }
        Colleague::Detach(interface, group) => {
            let interface = chosen(truth.interfaces.iter().filter(|eni| eni.groups.len() > 1), *interface)?;
            toggle(interface, chosen(&interface.groups, *group)?)
        }
        Colleague::Block(pick, range) => {
            let number = 1 + pick % 3;
            let entry = format!("RuleNumber={number}&Egress=false&Protocol=-1&RuleAction=deny&CidrBlock={range}");
            format!("CreateNetworkAclEntry&NetworkAclId=acl-1&{entry}{SIGNATURE}&Note")
        }
    };
    Some(request)
}

fn direction(rule: &FakeRule) -> &'static str {
    if rule.egress { "Egress" } else { "Ingress" }
}

fn traffic_fields(prefix: &str, rule: &FakeRule) -> String {
    format!("{prefix}.IpProtocol={}&{prefix}.FromPort={}&{prefix}.ToPort={}", rule.protocol, rule.from, rule.to)
}

fn authorize(group: &str, rule: &FakeRule) -> String {
    let traffic = traffic_fields("IpPermissions.1", rule);
    let (range, field) = if rule.peer.contains(':') {
        ("IpPermissions.1.Ipv6Ranges.1", "CidrIpv6")
    } else {
        ("IpPermissions.1.IpRanges.1", "CidrIp")
    };
    let peer = format!("{range}.{field}={}", rule.peer);
    format!("AuthorizeSecurityGroup{}&GroupId={group}&{traffic}&{peer}{SIGNATURE}&{range}.Description", direction(rule))
}

fn modify(group: &str, rule: &FakeRule) -> String {
    let prefix = "SecurityGroupRule.1.SecurityGroupRule";
    let traffic = traffic_fields(prefix, rule);
    let field = if rule.peer.contains(':') { "CidrIpv6" } else { "CidrIpv4" };
    let fields = format!("{prefix}Id={}&{traffic}&{prefix}.{field}={}", rule.id, rule.peer);
    format!("ModifySecurityGroupRules&GroupId={group}&{fields}{SIGNATURE}&{prefix}.Description")
}

/// Attaches the group, or detaches it if it is there.
fn toggle(interface: &FakeInterface, group: &String) -> String {
    let mut groups: BTreeSet<&String> = interface.groups.iter().collect();
    if !groups.remove(group) {
        groups.insert(group);
    }
    let mut request = format!("ModifyNetworkInterfaceAttribute&NetworkInterfaceId={}", interface.id);
    for (id, number) in groups.into_iter().zip(1..) {
        request += &format!("&SecurityGroupId.{number}={id}");
    }
    format!("{request}{SIGNATURE}&Note")
}
