//! Reads one record of CloudTrail. Their keys differ in case from call to call, and a list may be a lone object.

use std::sync::Arc;

use serde_json::Value;

use crate::analysis::blame::{ApiCall, AuditEvent};
use crate::model::{Direction, Group, Rule, RuleId, WireRule};

/// A part of a record, which may be missing.
#[derive(Clone, Copy)]
pub(super) struct JsonNode<'a>(pub &'a Value);

impl<'a> JsonNode<'a> {
    pub fn at(self, name: &str) -> Self {
        let found = self.0.as_object().and_then(|fields| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)));
        Self(found.map_or(&Value::Null, |(_, value)| value))
    }

    pub fn or(self, other: Self) -> Self {
        if self.0.is_null() { other } else { self }
    }

    pub fn text(self, name: &str) -> Option<&'a str> {
        self.at(name).0.as_str().filter(|text| !text.is_empty())
    }

    pub fn number(self, name: &str) -> Option<i32> {
        self.at(name).0.as_i64().and_then(|number| number.try_into().ok()).or_else(|| self.text(name)?.parse().ok())
    }

    pub fn list(self, name: &str) -> Vec<Self> {
        match self.at(name).at("items").or(self.at(name)).0 {
            Value::Array(items) => items.iter().map(JsonNode).collect(),
            only @ Value::Object(fields) if !fields.is_empty() => vec![JsonNode(only)],
            _ => Vec::new(),
        }
    }

    /// A rule with the protocol and ports of this node, and with this peer and description.
    fn rule_with(self, peer: &str, description: Option<&str>, direction: Direction) -> Option<Rule> {
        let protocol = match self.text("ipProtocol") {
            Some(name) => name.to_owned(),
            None => self.number("ipProtocol")?.to_string(),
        };
        let from_port = self.number("fromPort");
        let to_port = self.number("toPort");
        let wire =
            WireRule { direction, protocol: &protocol, from_port, to_port, peer, description, ..WireRule::default() };
        Some(wire.read().rule)
    }

    fn peer(self) -> Option<&'a str> {
        let names = ["cidrIpv4", "cidrIp", "cidrIpv6", "prefixListId", "referencedGroupId"];
        names.into_iter().find_map(|name| self.text(name)).or(self.at("referencedGroupInfo").text("groupId"))
    }

    /// For a node that holds a whole rule.
    fn rule(self, direction: Direction) -> Option<Rule> {
        self.rule_with(self.peer()?, self.text("description"), direction)
    }

    fn permissions(self, name: &str, direction: Direction) -> Vec<Rule> {
        let mut rules = Vec::new();
        for permission in self.list(name) {
            for kind in ["ipRanges", "ipv6Ranges", "prefixListIds", "groups", "userIdGroupPairs"] {
                for item in permission.list(kind) {
                    // Here `groupId` is the peer. In a whole rule it is the group that has the rule.
                    let Some(peer) = item.peer().or(item.text("groupId")) else { continue };
                    rules.extend(permission.rule_with(peer, item.text("description"), direction));
                }
            }
        }
        rules
    }

    fn rule_id(self) -> Option<RuleId> {
        self.text("securityGroupRuleId").or(self.0.as_str()).and_then(RuleId::parse)
    }
}

pub(super) fn event(record: JsonNode) -> Option<ApiCall> {
    let caller = record.at("userIdentity");
    let owned = |text: Option<&str>| text.map(str::to_owned);
    let actor = ["arn", "userName", "invokedBy", "principalId", "type"].into_iter().find_map(|name| caller.text(name));
    Some(ApiCall {
        action: owned(record.text("eventName"))?,
        time: record.text("eventTime")?.parse().ok()?,
        actor: actor.unwrap_or("unknown").to_owned(),
        through: owned(caller.text("invokedBy").filter(|service| Some(*service) != actor)),
        source_ip: owned(record.text("sourceIPAddress")),
        request_id: owned(record.text("requestID")),
        ..ApiCall::default()
    })
}

/// The group or the prefix list that a call was made on, unless the call failed.
pub fn subject(record: &str) -> Option<String> {
    let record = serde_json::from_str(record).unwrap_or_default();
    let record = JsonNode(&record);
    if record.text("errorCode").is_some() {
        return None;
    }
    let request = record.at("requestParameters");
    let mut nodes = vec![request, request.at(&format!("{}Request", record.text("eventName")?))];
    nodes.extend(record.at("responseElements").list("securityGroupRuleSet"));
    let group = nodes.iter().find_map(|node| node.text("groupId"));
    group.or_else(|| nodes.iter().find_map(|node| node.text("prefixListId"))).map(str::to_owned)
}

/// What the call did to this group's rules. One that failed did nothing, and a dry run is logged as such.
pub fn audit_events(record: &str, group: &Group) -> Vec<AuditEvent> {
    let record = serde_json::from_str(record).unwrap_or_default();
    let record = JsonNode(&record);
    if record.text("errorCode").is_some() {
        return Vec::new();
    }
    let Some(event) = event(record).map(Arc::new) else { return Vec::new() };

    let action = event.action.as_str();
    let request = record.at("requestParameters");
    let response = record.at("responseElements");
    let request = request.at(&format!("{action}Request")).or(request);

    let in_response = [response.list("securityGroupRuleSet"), response.list("revokedSecurityGroupRuleSet")].concat();
    let id = in_response.iter().chain([&request, &response]).find_map(|node| node.text("groupId"));
    let is_about_group = match id {
        Some(id) => id == group.id.as_str(),
        None => request.text("groupName") == Some(&group.name),
    };
    if !is_about_group || request.at("dryRun").0 == true {
        return Vec::new();
    }

    let direction = Direction::from_egress(action.ends_with("Egress"));
    let touched = match action.trim_end_matches("Ingress").trim_end_matches("Egress") {
        "CreateSecurityGroup" => default_egress_rules(),
        "ModifySecurityGroupRules" => modified_rules(request, direction),
        "AuthorizeSecurityGroup" | "RevokeSecurityGroup" if !in_response.is_empty() => {
            in_response.iter().map(|node| TouchedRule { id: node.rule_id(), rule: node.rule(direction) }).collect()
        }
        "AuthorizeSecurityGroup" | "RevokeSecurityGroup" | "UpdateSecurityGroupRuleDescriptions" => {
            requested_rules(request, response, direction)
        }
        _ => Vec::new(),
    };

    let removes = action.starts_with("Revoke");
    let mut audit_events = Vec::new();
    for TouchedRule { id, rule } in touched {
        if id.is_some() || rule.is_some() {
            audit_events.push(AuditEvent { event: Arc::clone(&event), rule_id: id, rule, removes });
        }
    }
    audit_events
}

/// A record names a rule by its ID, by its properties, or by both.
struct TouchedRule {
    id: Option<RuleId>,
    rule: Option<Rule>,
}

/// The rules that AWS gives to a new group.
fn default_egress_rules() -> Vec<TouchedRule> {
    let mut touched = Vec::new();
    for peer in ["0.0.0.0/0", "::/0"] {
        let wire = WireRule { direction: Direction::Out, protocol: "-1", peer, ..WireRule::default() };
        touched.push(TouchedRule { id: None, rule: Some(wire.read().rule) });
    }
    touched
}

fn modified_rules(request: JsonNode, direction: Direction) -> Vec<TouchedRule> {
    let mut touched = Vec::new();
    for name in ["SecurityGroupRule", "SecurityGroupRules"] {
        for update in request.list(name) {
            touched.push(TouchedRule { id: update.rule_id(), rule: update.at("SecurityGroupRule").rule(direction) });
        }
    }
    touched
}

/// The rules that a request names, without those that the response says were not found.
fn requested_rules(request: JsonNode, response: JsonNode, direction: Direction) -> Vec<TouchedRule> {
    let mut touched = Vec::new();
    for name in ["securityGroupRuleIds", "SecurityGroupRuleDescription", "SecurityGroupRuleDescriptions"] {
        for node in request.list(name) {
            touched.push(TouchedRule { id: node.rule_id(), rule: None });
        }
    }

    let not_found = response.permissions("unknownIpPermissionSet", direction);
    let mut rules = request.permissions("ipPermissions", direction);
    rules.extend(request.rule(direction));
    for rule in rules {
        if not_found.iter().all(|other| other.key != rule.key) {
            touched.push(TouchedRule { id: None, rule: Some(rule) });
        }
    }
    touched
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::analysis::blame::History;
    use crate::testing::{group_of, rule};

    const GROUP: &str = "sg-00000001";

    fn record(minute: u8, name: &str, request: Value, response: Value) -> Value {
        json!({"eventName": name, "eventTime": format!("2100-01-01T10:{minute:02}:00Z"), "userIdentity": {"userName": format!("user-{minute}")},
            "requestParameters": request, "responseElements": response})
    }

    fn by_properties(port: u16) -> Value {
        json!({"groupId": GROUP, "ipPermissions": {"items": [{"ipProtocol": "tcp", "fromPort": port, "toPort": port, "groups": {},
            "ipRanges": {"items": [{"cidrIp": "10.0.0.0/8"}]}}]}})
    }

    /// Who last changed the one live rule, and the rules that are gone.
    fn judged(records: &[Value]) -> (Option<String>, Vec<String>) {
        let group = group_of(GROUP, [rule("in tcp 22 10.0.0.0/8")]);
        let all_events = records.iter().flat_map(|record| audit_events(&record.to_string(), &group)).collect();
        let history = History::new(all_events, Vec::new(), None);
        let removed = history
            .removed(&group)
            .into_iter()
            .map(|(old, event)| format!("{} by {}", old.rule, event.actor))
            .collect();
        (history.last_change(&group.live_rules()[0]).map(|event| event.actor.clone()), removed)
    }

    #[test]
    fn each_shape_of_record_finds_its_rule() {
        let update = json!({"SecurityGroupRuleId": "sgr-00000000", "SecurityGroupRule": {"IpProtocol": "tcp"}});
        let in_response =
            json!({"securityGroupRuleSet": {"items": [{"groupId": GROUP, "securityGroupRuleId": "sgr-00000000"}]}});
        let described = json!({"GroupId": GROUP, "IpPermissions": {"IpProtocol": "tcp", "FromPort": "22", "ToPort": "22", "IpRanges": {"CidrIp": "10.0.0.0/8"}}});
        for (name, request, response) in [
            ("AuthorizeSecurityGroupIngress", by_properties(22), Value::Null),
            ("AuthorizeSecurityGroupIngress", Value::Null, in_response),
            (
                "AuthorizeSecurityGroupIngress",
                json!({"groupName": GROUP, "ipProtocol": "6", "fromPort": 22, "toPort": 22, "cidrIp": "10.0.0.0/8"}),
                Value::Null,
            ),
            (
                "ModifySecurityGroupRules",
                json!({"ModifySecurityGroupRulesRequest": {"GroupId": GROUP, "SecurityGroupRule": update}}),
                Value::Null,
            ),
            (
                "ModifySecurityGroupRules",
                json!({"ModifySecurityGroupRulesRequest": {"GroupId": GROUP, "SecurityGroupRule": [update]}}),
                Value::Null,
            ),
            (
                "UpdateSecurityGroupRuleDescriptionsIngress",
                json!({"UpdateSecurityGroupRuleDescriptionsIngressRequest": described}),
                Value::Null,
            ),
        ] {
            let record = record(1, name, request, response);
            assert_eq!(judged(std::slice::from_ref(&record)).0.as_deref(), Some("user-1"), "{record}");
        }
    }

    #[test]
    fn failed_calls_dry_runs_and_calls_on_other_rules_are_not_blamed() {
        let with = |field: &str, value: Value| {
            let mut later = record(2, "AuthorizeSecurityGroupIngress", by_properties(22), Value::Null);
            later[field] = value;
            later
        };
        let mut elsewhere = by_properties(22);
        elsewhere["groupId"] = json!("sg-00000002");
        for later in [
            with("errorCode", json!("Client.InvalidPermission.Duplicate")),
            with("errorCode", json!("Client.DryRunOperation")),
            with("eventName", json!("AuthorizeSecurityGroupEgress")),
            with("requestParameters", elsewhere),
            with(
                "responseElements",
                json!({"securityGroupRuleSet": {"items": [{"securityGroupRuleId": "sgr-00000009"}]}}),
            ),
        ] {
            let records = [later, record(1, "AuthorizeSecurityGroupIngress", by_properties(22), Value::Null)];
            assert_eq!(judged(&records).0.as_deref(), Some("user-1"), "{}", records[0]);
        }
    }

    #[test]
    fn a_rule_that_was_removed_by_its_id_is_known_from_its_addition() {
        let added = json!({"securityGroupRuleSet": {"items": [{"groupId": GROUP, "securityGroupRuleId": "sgr-00000009",
            "ipProtocol": "tcp", "fromPort": 80, "toPort": 80, "referencedGroupId": "sg-00000002"}]}});
        let by_id =
            |id: &str| json!({"groupId": GROUP, "securityGroupRuleIds": {"items": [{"securityGroupRuleId": id}]}});
        let records = [
            record(1, "AuthorizeSecurityGroupIngress", Value::Null, added),
            record(2, "RevokeSecurityGroupIngress", by_id("sgr-00000009"), Value::Null),
            record(3, "RevokeSecurityGroupEgress", by_id("sgr-00000008"), Value::Null),
        ];
        assert_eq!(judged(&records).1, ["out unknown unknown by user-3", "in tcp 80 sg-00000002 by user-2"]);
    }

    #[test]
    fn a_revoke_that_found_no_rule_removed_none() {
        let unknown = json!({"unknownIpPermissionSet": by_properties(80)["ipPermissions"]});
        assert_eq!(judged(&[record(1, "RevokeSecurityGroupIngress", by_properties(80), unknown)]).1, [""; 0]);
        assert_eq!(
            judged(&[record(1, "RevokeSecurityGroupIngress", by_properties(80), Value::Null)]).1,
            ["in tcp 80 10.0.0.0/8 by user-1"]
        );
    }
}
