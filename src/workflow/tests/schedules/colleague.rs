//! What a colleague sends, straight to the stand-in.

use std::collections::BTreeSet;

use super::oracle;
use super::play::{chosen, text};
use super::steps::{Colleague, Pick};
use crate::demo::{Region, Rule};

/// It ends in the name of a field, whose value is to mark the change as theirs.
pub fn request(deed: &Colleague, truth: &Region) -> Option<String> {
    let fields = |at: &str, rule: &Rule| {
        format!("{at}.IpProtocol={}&{at}.FromPort={}&{at}.ToPort={}", rule.protocol, rule.from, rule.to)
    };
    let way = |rule: &Rule| if rule.egress { "Egress" } else { "Ingress" };
    let picked = |pick: &Pick| chosen(oracle::rules(truth).filter(|(_, rule)| rule.peer.contains('/')), *pick);
    let modify = |group: &str, rule: &Rule| {
        let at = "SecurityGroupRule.1.SecurityGroupRule";
        format!(
            "ModifySecurityGroupRules&GroupId={group}&{at}Id={}&{}&{at}.CidrIpv4={}&By=colleague&{at}.Description",
            rule.id,
            fields(at, rule),
            rule.peer
        )
    };
    let offices = truth.prefix_lists.iter().find(|list| list.name == "offices");
    let entries = offices
        .map(|list| format!("ModifyManagedPrefixList&PrefixListId={}&CurrentVersion={}", list.id, list.version()));
    match deed {
        Colleague::AddEntry(cidr) => {
            Some(format!("{}&AddEntry.1.Cidr={cidr}&By=colleague&AddEntry.1.Description", entries?))
        }
        Colleague::RemoveEntry(pick) => {
            Some(format!("{}&RemoveEntry.1.Cidr={}&By=colleague&Note", entries?, chosen(&offices?.entries, *pick)?))
        }
        Colleague::Toggle(interface, group) => {
            let eni = &truth.interfaces[interface % 3];
            let had = BTreeSet::from_iter(&eni.groups);
            let toggled = BTreeSet::from([chosen(truth.groups.keys(), *group)?]);
            let groups: String = had
                .symmetric_difference(&toggled)
                .zip(1..)
                .map(|(id, at)| format!("&SecurityGroupId.{at}={id}"))
                .collect();
            Some(format!("ModifyNetworkInterfaceAttribute&NetworkInterfaceId={}{groups}&By=colleague&Note", eni.id))
        }
        Colleague::Block(pick, cidr) => {
            let entry =
                format!("RuleNumber={}&Egress=false&Protocol=-1&RuleAction=deny&CidrBlock={cidr}", 1 + pick % 3);
            Some(format!("CreateNetworkAclEntry&NetworkAclId=acl-1&{entry}&By=colleague&Note"))
        }
        Colleague::Add(pick, line) => chosen(truth.groups.keys(), *pick).map(|group| {
            let rule = oracle::parse(&text(line));
            let at = "IpPermissions.1";
            let range = format!("{at}.IpRanges.1.CidrIp={}&By=colleague&{at}.IpRanges.1.Description", rule.peer);
            format!("AuthorizeSecurityGroup{}&GroupId={group}&{}&{range}", way(&rule), fields(at, &rule))
        }),
        Colleague::Move(pick, port) => picked(pick).map(|(group, rule)| {
            modify(group, &Rule { protocol: "tcp".into(), from: (*port).into(), to: (*port).into(), ..rule.clone() })
        }),
        Colleague::Describe(pick) => picked(pick).map(|(group, rule)| modify(group, rule)),
        Colleague::Remove(pick) => picked(pick).map(|(group, rule)| {
            format!(
                "RevokeSecurityGroup{}&GroupId={group}&SecurityGroupRuleId.1={}&By=colleague&Note",
                way(rule),
                rule.id
            )
        }),
    }
}
