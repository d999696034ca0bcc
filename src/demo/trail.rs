//! The stand-in's CloudTrail: a made-up past, the calls since, and looking them up.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::{Group, PeerKind, Region, Rule};
use super::form::{Form, Refusal};

const DAY: i64 = 86_400;
const PAGE_SIZE: usize = 50;
/// The role and the session.
const PIPELINE: &str = "deploy/pipeline";
const CALLERS: [&str; 4] =
    [PIPELINE, "AWSReservedSSO_NetworkAdmin_5f1c0de2a97b4e36/network-team", PIPELINE, "developer/release"];
const ON_CALL: &str = "oncall/demo";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    second: i64,
    action: String,
    caller: String,
    request_id: String,
    group: String,
    /// As it left them, or as they were if it removed them.
    rules: Vec<Rule>,
    error: Option<String>,
}

/// Most rules were added within the 90 days, the careless ones by hand, and some groups have lost one.
pub fn seed(region: &mut Region, now: Timestamp) {
    for (place, group) in region.groups.values().enumerate() {
        let mut call = |verb: &str, rule: &Rule, caller: &str, age: i64| {
            let way = if verb.starts_with("Modify") {
                ""
            } else if rule.egress {
                "Egress"
            } else {
                "Ingress"
            };
            let action = format!("{verb}{way}");
            let request_id = format!("de300000-0000-4000-9000-{:012x}", region.trail.len());
            let second = now.as_second() - age;
            let rules = vec![rule.clone()];
            region.trail.push(Call {
                second,
                action,
                caller: caller.to_owned(),
                request_id,
                group: group.id.clone(),
                rules,
                error: None,
            });
        };
        for (index, rule) in group.rules.iter().enumerate().filter(|(_, rule)| !rule.egress).take(12) {
            let mix = place * 7 + index * 13;
            let expiry = rule.tags.get("sgtui:expires").and_then(|time| time.parse::<Timestamp>().ok());
            let age = (mix as i64 * 37 % 110 + 9) * DAY + mix as i64 * 600;
            match expiry {
                Some(expiry) => call(
                    "AuthorizeSecurityGroup",
                    rule,
                    ON_CALL,
                    (now.as_second() - expiry.as_second()).max(0) + DAY / 12,
                ),
                None if rule.peer.ends_with("/0") && rule.from != 443 => {
                    call("AuthorizeSecurityGroup", rule, CALLERS[3], age / 9)
                }
                None if mix % 5 == 0 => call("ModifySecurityGroupRules", rule, CALLERS[1], age / 2),
                None => call("AuthorizeSecurityGroup", rule, CALLERS[mix % 3], age),
            }
            if index == 1 {
                let id = format!("sgr-0dead{place:012x}");
                let description = Some("old office".to_owned());
                call(
                    "RevokeSecurityGroup",
                    &Rule { id, peer: "198.51.100.192/26".to_owned(), description, ..rule.clone() },
                    CALLERS[1],
                    age / 3,
                );
            }
        }
    }
}

/// Failed calls and dry runs are logged too.
pub fn record(
    region: &mut Region,
    before: &Group,
    form: &Form,
    error: Option<&Refusal>,
    request_id: String,
    now: Timestamp,
) {
    let Some(after) = region.groups.get(&before.id).filter(|_| form.action().contains("SecurityGroup")) else { return };
    let (one, other) = if form.action().starts_with("Revoke") { (before, &**after) } else { (&**after, before) };
    let is_same = |rule: &Rule, twin: &Rule| {
        (&rule.id, rule.identity(), &rule.description) == (&twin.id, twin.identity(), &twin.description)
    };
    let rules = one.rules.iter().filter(|rule| !other.rules.iter().any(|twin| is_same(rule, twin))).cloned().collect();
    let action = form.action().to_owned();
    let error = error.map(|refusal| format!("Client.{}", refusal.code));
    region.trail.push(Call {
        second: now.as_second(),
        action,
        caller: ON_CALL.to_owned(),
        request_id,
        group: before.id.clone(),
        rules,
        error,
    });
}

impl Call {
    /// Looking a group up does not find these.
    fn is_in_pascal_case(&self) -> bool {
        self.action.starts_with("Modify") || self.action.starts_with("Update")
    }

    fn record(&self, account: &str) -> Value {
        let told = |rule: &Rule| {
            let field = match rule.peer_kind() {
                PeerKind::V4 => "cidrIpv4",
                PeerKind::V6 => "cidrIpv6",
                PeerKind::List => "prefixListId",
                PeerKind::Group => "referencedGroupId",
            };
            json!({"groupId": self.group, "securityGroupRuleId": rule.id, "isEgress": rule.egress, "ipProtocol": rule.protocol,
                "fromPort": rule.from, "toPort": rule.to, field: rule.peer, "description": rule.description})
        };
        let (request, response) = if self.is_in_pascal_case() {
            let list =
                if self.action.starts_with("Modify") { "SecurityGroupRule" } else { "SecurityGroupRuleDescription" };
            let ids: Vec<_> = self.rules.iter().map(|rule| json!({"SecurityGroupRuleId": rule.id})).collect();
            (json!({format!("{}Request", self.action): {"GroupId": self.group, list: ids}}), Value::Null)
        } else {
            let list =
                if self.action.starts_with("Revoke") { "revokedSecurityGroupRuleSet" } else { "securityGroupRuleSet" };
            (json!({"groupId": self.group}), json!({list: {"items": Vec::from_iter(self.rules.iter().map(told))}}))
        };
        json!({
            "eventName": self.action, "eventTime": Timestamp::from_second(self.second).ok(), "requestID": self.request_id,
            "userIdentity": {"type": "AssumedRole", "arn": format!("arn:aws:sts::{account}:assumed-role/{}", self.caller)},
            "sourceIPAddress": if self.caller == ON_CALL { super::MY_ADDRESS.to_owned() } else { Ipv4Addr::new(192, 0, 2, self.caller.len() as u8).to_string() },
            "errorCode": self.error, "requestParameters": request, "responseElements": response,
        })
    }
}

pub fn look_up(region: &Region, account: &str, form: &Form, now: Option<Timestamp>) -> Result<String, Refusal> {
    let attributes: Value = serde_json::from_str(form.required("LookupAttributes")?).unwrap_or_default();
    let key = &attributes[0]["AttributeKey"];
    let value = &attributes[0]["AttributeValue"];
    let since =
        form.get("StartTime").and_then(|second| second.parse().ok()).max(now.map(|now| now.as_second() - 90 * DAY));
    let is_found = |call: &&Call| {
        if key == "EventName" { *value == call.action } else { *value == call.group && !call.is_in_pascal_case() }
    };
    let mut calls: Vec<_> =
        region.trail.iter().rev().filter(is_found).filter(|call| Some(call.second) >= since).collect();
    calls.sort_by_key(|call| -call.second);
    let first = form.number("NextToken")?.unwrap_or_default() as usize;
    let event = |call: &&Call| json!({"EventName": call.action, "EventTime": call.second, "CloudTrailEvent": call.record(account).to_string()});
    let next = Some(first + PAGE_SIZE).filter(|next| *next < calls.len()).map(|next| next.to_string());
    Ok(json!({"Events": Vec::from_iter(calls.iter().skip(first).take(PAGE_SIZE).map(event)), "NextToken": next})
        .to_string())
}
