//! The stand-in's CloudTrail: a made-up past, the calls since, and looking them up.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::{FakeGroup, FakePeerKind, FakeRegion, FakeRule};
use super::form::{Refusal, RequestForm};

const DAY: i64 = 86_400;
const PAGE_SIZE: usize = 50;
/// The role and the session.
const PIPELINE: &str = "deploy/pipeline";
const CALLERS: [&str; 4] =
    [PIPELINE, "AWSReservedSSO_NetworkAdmin_5f1c0de2a97b4e36/network-team", PIPELINE, "developer/release"];
const ON_CALL: &str = "oncall/demo";

/// One API call in the stand-in's trail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FakeTrailEvent {
    second: i64,
    action: String,
    caller: String,
    request_id: String,
    group: String,
    /// The rules as the call left them, or as they were if it removed them.
    rules: Vec<FakeRule>,
    error: Option<String>,
    /// The request as CloudTrail logs it, for a call that is not about rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    request: Option<Value>,
}

/// Makes up a past. Most rules were added within the 90 days, the careless ones by hand, and some groups have lost one.
pub fn seed(region: &mut FakeRegion, now: Timestamp) {
    const AUTHORIZE: &str = "AuthorizeSecurityGroupIngress";
    for (group_index, group) in region.groups.values().enumerate() {
        let mut add_call = |action: &str, rule: &FakeRule, caller: &str, age: i64| {
            let request_id = format!("de300000-0000-4000-9000-{:012x}", region.trail.len());
            region.trail.push(FakeTrailEvent {
                second: now.as_second() - age,
                action: action.to_owned(),
                caller: caller.to_owned(),
                request_id,
                group: group.id.clone(),
                rules: vec![rule.clone()],
                error: None,
                request: None,
            });
        };
        for (index, rule) in group.rules.iter().enumerate().filter(|(_, rule)| !rule.egress).take(12) {
            let mix = group_index * 7 + index * 13;
            let expiry = rule.tags.get("sgtui:expires").and_then(|time| time.parse::<Timestamp>().ok());
            let age = (mix as i64 * 37 % 110 + 9) * DAY + mix as i64 * 600;
            let is_careless = rule.peer.ends_with("/0") && rule.from != 443;
            match expiry {
                Some(expiry) => {
                    let overdue = (now.as_second() - expiry.as_second()).max(0);
                    add_call(AUTHORIZE, rule, ON_CALL, overdue + DAY / 12);
                }
                None if is_careless => add_call(AUTHORIZE, rule, CALLERS[3], age / 9),
                None if mix % 5 == 0 => add_call("ModifySecurityGroupRules", rule, CALLERS[1], age / 2),
                None => add_call(AUTHORIZE, rule, CALLERS[mix % 3], age),
            }
            if index == 1 {
                let removed = FakeRule {
                    id: format!("sgr-0dead{group_index:012x}"),
                    peer: "198.51.100.192/26".to_owned(),
                    description: Some("old office".to_owned()),
                    ..rule.clone()
                };
                add_call("RevokeSecurityGroupIngress", &removed, CALLERS[1], age / 3);
            }
        }
    }
}

/// Failed calls and dry runs are logged too.
pub fn record(
    region: &mut FakeRegion,
    before: &FakeGroup,
    form: &RequestForm,
    error: Option<&Refusal>,
    request_id: String,
    now: Timestamp,
) {
    if !form.action().contains("SecurityGroup") {
        return;
    }
    let Some(after) = region.groups.get(&before.id) else { return };
    let rules =
        if form.action().starts_with("Revoke") { rules_only_in(before, after) } else { rules_only_in(after, before) };
    let action = form.action().to_owned();
    let error = error.map(|refusal| format!("Client.{}", refusal.code));
    region.trail.push(FakeTrailEvent {
        second: now.as_second(),
        action,
        caller: ON_CALL.to_owned(),
        request_id,
        group: before.id.clone(),
        rules,
        error,
        request: None,
    });
}

/// Logs a call that is not about the rules of a group, if it is one that sgtui looks up.
pub fn record_other(
    region: &mut FakeRegion,
    form: &RequestForm,
    error: Option<&Refusal>,
    request_id: String,
    now: Timestamp,
) {
    let Some(request) = logged_request(form) else { return };
    region.trail.push(FakeTrailEvent {
        second: now.as_second(),
        action: form.action().to_owned(),
        caller: ON_CALL.to_owned(),
        request_id,
        group: String::new(),
        rules: Vec::new(),
        error: error.map(|refusal| format!("Client.{}", refusal.code)),
        request: Some(request),
    });
}

fn logged_request(form: &RequestForm) -> Option<Value> {
    let action = form.action();
    let entries = |name| Value::from_iter(form.structures(name).iter().map(|entry| json!({"Cidr": entry.get("Cidr")})));
    Some(match action {
        "CreateSecurityGroup" => json!({"groupName": form.get("GroupName")}),
        "DeleteSecurityGroup" => json!({"groupId": form.get("GroupId")}),
        "ModifyNetworkInterfaceAttribute" => {
            let groups: Vec<_> = form.values("SecurityGroupId").into_iter().map(|id| json!({"groupId": id})).collect();
            json!({"networkInterfaceId": form.get("NetworkInterfaceId"), "groupSet": {"items": groups}})
        }
        "CreateNetworkAclEntry" | "DeleteNetworkAclEntry" => json!({
            "networkAclId": form.get("NetworkAclId"), "ruleNumber": form.number("RuleNumber").ok()?,
            "egress": form.get("Egress") == Some("true"), "ruleAction": form.get("RuleAction"),
            "cidrBlock": form.get("CidrBlock"), "ipv6CidrBlock": form.get("Ipv6CidrBlock"),
        }),
        "CreateManagedPrefixList" | "ModifyManagedPrefixList" | "DeleteManagedPrefixList" => json!({
            format!("{action}Request"): {
                "PrefixListId": form.get("PrefixListId"), "PrefixListName": form.get("PrefixListName"),
                "AddEntry": entries("AddEntry"), "RemoveEntry": entries("RemoveEntry"),
            }
        }),
        _ => return None,
    })
}

/// The rules of `group` that `other` lacks, or has with other properties.
fn rules_only_in(group: &FakeGroup, other: &FakeGroup) -> Vec<FakeRule> {
    let is_in_other = |rule: &FakeRule| {
        other.rules.iter().any(|twin| {
            twin.id == rule.id && twin.identity() == rule.identity() && twin.description == rule.description
        })
    };
    group.rules.iter().filter(|rule| !is_in_other(rule)).cloned().collect()
}

impl FakeTrailEvent {
    /// CloudTrail logs these calls in another format, and a lookup by group does not find them.
    fn is_in_pascal_case(&self) -> bool {
        self.action.starts_with("Modify") || self.action.starts_with("Update")
    }

    fn record(&self, account: &str) -> Value {
        let rule_json = |rule: &FakeRule| {
            let field = match rule.peer_kind() {
                FakePeerKind::V4 => "cidrIpv4",
                FakePeerKind::V6 => "cidrIpv6",
                FakePeerKind::List => "prefixListId",
                FakePeerKind::Group => "referencedGroupId",
            };
            json!({"groupId": self.group, "securityGroupRuleId": rule.id, "isEgress": rule.egress, "ipProtocol": rule.protocol,
                "fromPort": rule.from, "toPort": rule.to, field: rule.peer, "description": rule.description})
        };
        let (request, response) = if let Some(request) = &self.request {
            (request.clone(), Value::Null)
        } else if self.is_in_pascal_case() {
            let list =
                if self.action.starts_with("Modify") { "SecurityGroupRule" } else { "SecurityGroupRuleDescription" };
            let ids: Vec<_> = self.rules.iter().map(|rule| json!({"SecurityGroupRuleId": rule.id})).collect();
            (json!({format!("{}Request", self.action): {"GroupId": self.group, list: ids}}), Value::Null)
        } else {
            let list =
                if self.action.starts_with("Revoke") { "revokedSecurityGroupRuleSet" } else { "securityGroupRuleSet" };
            let items: Vec<_> = self.rules.iter().map(rule_json).collect();
            (json!({"groupId": self.group}), json!({list: {"items": items}}))
        };
        let source_address = if self.caller == ON_CALL {
            super::MY_ADDRESS.to_owned()
        } else {
            Ipv4Addr::new(192, 0, 2, self.caller.len() as u8).to_string()
        };
        json!({
            "eventName": self.action, "eventTime": Timestamp::from_second(self.second).ok(), "requestID": self.request_id,
            "userIdentity": {"type": "AssumedRole", "arn": format!("arn:aws:sts::{account}:assumed-role/{}", self.caller)},
            "sourceIPAddress": source_address,
            "errorCode": self.error, "requestParameters": request, "responseElements": response,
        })
    }
}

pub fn look_up(
    region: &FakeRegion,
    account: &str,
    form: &RequestForm,
    now: Option<Timestamp>,
) -> Result<String, Refusal> {
    let attributes: Value = serde_json::from_str(form.required("LookupAttributes")?).unwrap_or_default();
    let key = &attributes[0]["AttributeKey"];
    let value = &attributes[0]["AttributeValue"];
    let start_time = form.get("StartTime").and_then(|second| second.parse().ok());
    let oldest_kept = now.map(|now| now.as_second() - 90 * DAY);
    let since = start_time.max(oldest_kept);
    let is_found = |call: &&FakeTrailEvent| {
        if key == "EventName" { *value == call.action } else { *value == call.group && !call.is_in_pascal_case() }
    };
    let mut calls: Vec<_> =
        region.trail.iter().rev().filter(is_found).filter(|call| Some(call.second) >= since).collect();
    calls.sort_by_key(|call| -call.second);

    let first = form.number("NextToken")?.unwrap_or_default() as usize;
    let mut events = Vec::new();
    for call in calls.iter().skip(first).take(PAGE_SIZE) {
        let record = call.record(account).to_string();
        events.push(json!({"EventName": call.action, "EventTime": call.second, "CloudTrailEvent": record}));
    }
    let next = first + PAGE_SIZE;
    let next_token = if next < calls.len() { Some(next.to_string()) } else { None };
    Ok(json!({"Events": events, "NextToken": next_token}).to_string())
}
