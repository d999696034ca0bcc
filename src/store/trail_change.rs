//! Reads what one record of CloudTrail changed, on whatever kind of resource.

use super::trail_event::{self, JsonNode};
use crate::analysis::timeline::{RecordedChange, TimelineEntry};
use crate::model::{Group, GroupId};

/// The calls that change who can reach what through groups, prefix lists and network ACLs.
pub const ACTIONS: [&str; 19] = [
    "AuthorizeSecurityGroupIngress",
    "AuthorizeSecurityGroupEgress",
    "RevokeSecurityGroupIngress",
    "RevokeSecurityGroupEgress",
    "ModifySecurityGroupRules",
    "UpdateSecurityGroupRuleDescriptionsIngress",
    "UpdateSecurityGroupRuleDescriptionsEgress",
    "CreateSecurityGroup",
    "DeleteSecurityGroup",
    "ModifyNetworkInterfaceAttribute",
    "ModifyInstanceAttribute",
    "CreateNetworkAclEntry",
    "ReplaceNetworkAclEntry",
    "DeleteNetworkAclEntry",
    "ReplaceNetworkAclAssociation",
    "CreateManagedPrefixList",
    "ModifyManagedPrefixList",
    "RestoreManagedPrefixListVersion",
    "DeleteManagedPrefixList",
];

/// A call that failed, or that set some other attribute, has no entries.
pub fn entries(record: &str) -> Vec<TimelineEntry> {
    let value = serde_json::from_str(record).unwrap_or_default();
    let node = JsonNode(&value);
    let Some(call) = trail_event::event(node).filter(|_| node.text("errorCode").is_none()) else { return Vec::new() };
    let parameters = node.at("requestParameters");
    let request = parameters.at(&format!("{}Request", call.action)).or(parameters);
    let elements = node.at("responseElements");
    let response = elements.at(&format!("{}Response", call.action)).or(elements);

    let described = |text: &str| vec![RecordedChange::Described(text.to_owned())];
    let list = request.text("prefixListId").or(response.at("prefixList").text("prefixListId"));
    let subject = trail_event::subject(record);
    let group = subject.as_deref().or(response.text("groupId")).or(request.text("groupName"));
    let acl = request.text("networkAclId");
    let (resource, changes) = match call.action.as_str() {
        "CreateSecurityGroup" => (group, described("created the group")),
        "DeleteSecurityGroup" => (group, described("deleted the group")),
        "ModifyNetworkInterfaceAttribute" => (request.text("networkInterfaceId"), attached_groups(request)),
        "ModifyInstanceAttribute" => (request.text("instanceId"), attached_groups(request)),
        "CreateNetworkAclEntry" => (acl, described(&format!("added {}", acl_rule(request)))),
        "ReplaceNetworkAclEntry" => (acl, described(&format!("replaced {}", acl_rule(request)))),
        "DeleteNetworkAclEntry" => (acl, described(&format!("removed {}", acl_rule(request)))),
        "ReplaceNetworkAclAssociation" => (acl, described("put a subnet behind this network ACL")),
        "CreateManagedPrefixList" => (list.or(request.text("prefixListName")), described("created the prefix list")),
        "ModifyManagedPrefixList" => (list, list_entries(request)),
        "RestoreManagedPrefixListVersion" => (list, described("restored an earlier version")),
        "DeleteManagedPrefixList" => (list, described("deleted the prefix list")),
        _ => (group, rules(record, group.unwrap_or_default())),
    };
    let resource = resource.unwrap_or("unknown");
    changes
        .into_iter()
        .map(|change| TimelineEntry { call: call.clone(), resource: resource.to_owned(), change })
        .collect()
}

/// `group` is an ID, or a name in the default VPC.
fn rules(record: &str, group: &str) -> Vec<RecordedChange> {
    let group = Group { id: GroupId::new(group), name: group.to_owned(), ..Group::default() };
    let events = trail_event::audit_events(record, &group).into_iter();
    events.map(|event| RecordedChange::Rule { id: event.rule_id, rule: event.rule }).collect()
}

fn attached_groups(request: JsonNode) -> Vec<RecordedChange> {
    let groups: Vec<GroupId> =
        request.list("groupSet").into_iter().filter_map(|group| group.text("groupId")).map(GroupId::new).collect();
    if groups.is_empty() { Vec::new() } else { vec![RecordedChange::Groups(groups)] }
}

fn acl_rule(request: JsonNode) -> String {
    let direction = if request.at("egress").0 == true { "outbound" } else { "inbound" };
    let number = request.number("ruleNumber").unwrap_or_default();
    let mut text = format!("the {direction} ACL rule {number}");
    let range = request.text("cidrBlock").or(request.text("ipv6CidrBlock"));
    if let Some((action, range)) = request.text("ruleAction").zip(range) {
        text += &format!(": {action} {range}");
    }
    let ports = request.at("portRange");
    if let Some((from, to)) = ports.number("from").zip(ports.number("to")).filter(|(from, _)| *from >= 0) {
        text += &format!(" on ports {from}-{to}");
    }
    text
}

fn list_entries(request: JsonNode) -> Vec<RecordedChange> {
    let mut changes = Vec::new();
    for (field, verb) in [("AddEntry", "added"), ("RemoveEntry", "removed")] {
        for range in request.list(field).into_iter().filter_map(|entry| entry.text("cidr")) {
            changes.push(RecordedChange::Described(format!("{verb} the entry {range}")));
        }
    }
    if changes.is_empty() {
        changes.push(RecordedChange::Described("changed its name or size".to_owned()));
    }
    changes
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(action: &str, request: Value) -> Vec<String> {
        let record = json!({"eventName": action, "eventTime": "2100-01-01T10:00:00Z", "requestParameters": request});
        entries(&record.to_string()).iter().map(|entry| format!("{} {:?}", entry.resource, entry.change)).collect()
    }

    #[test]
    fn a_call_that_sets_another_attribute_is_no_change_of_groups() {
        assert_eq!(
            read("ModifyInstanceAttribute", json!({"instanceId": "i-1", "instanceType": {"value": "x"}})),
            [""; 0]
        );
    }

    #[test]
    fn a_lone_entry_of_a_prefix_list_is_read_like_a_list_of_them() {
        let request =
            json!({"PrefixListId": "pl-1", "AddEntry": {"Cidr": "10.0.0.0/8"}, "RemoveEntry": [{"Cidr": "::/0"}]});
        assert_eq!(
            read("ModifyManagedPrefixList", json!({"ModifyManagedPrefixListRequest": request})),
            [r#"pl-1 Described("added the entry 10.0.0.0/8")"#, r#"pl-1 Described("removed the entry ::/0")"#]
        );
    }
}
