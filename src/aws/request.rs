//! Builds each write, in one place for the preview, the dry run and the real call.

use std::sync::{Arc, OnceLock};

use aws_sdk_ec2::types as sdk;
use aws_types::request_id::RequestId;

use super::guard::Purpose;
use super::{Aws, AwsError, ErrorKind, Permit};
use crate::engine::{Call, Request, Rewrite};
use crate::model::{Direction, Family, GroupId, Peer, Rule, Tags};

#[derive(Clone, Debug, Default)]
pub struct Receipt {
    pub request_id: Option<String>,
    pub new_group: Option<GroupId>,
}

impl Aws {
    /// The exact body, from the SDK's own serializer. Needs no credentials and no network.
    pub async fn preview(&self, call: &Call) -> Result<String, AwsError> {
        let slot = Arc::new(OnceLock::new());
        // The request always fails: the interceptor stops it once it has the body.
        let _ = Box::pin(self.dispatch(call, Purpose::Preview(Arc::clone(&slot)))).await;
        slot.get()
            .cloned()
            .ok_or_else(|| AwsError::new(ErrorKind::Setup, format!("{} could not be built", call.action())))
    }

    /// Sends the call once.
    pub async fn send(&self, call: &Call, permit: Permit) -> Result<Receipt, AwsError> {
        Box::pin(self.dispatch(call, Purpose::Send(permit))).await
    }

    async fn dispatch(&self, call: &Call, purpose: Purpose) -> Result<Receipt, AwsError> {
        let permit = if let Purpose::Send(permit) = &purpose { Some(permit.clone()) } else { None };
        let is_dry_run = permit.as_ref().is_some_and(|permit| permit.is_dry_run);
        let (ec2, group) = (&self.ec2, call.group.as_str());
        // The SDK's builders share their method names but no trait.
        macro_rules! send {
            ($builder:expr) => {
                send!($builder, |_| None)
            };
            ($builder:expr, $new_group:expr) => {{
                let request =
                    Box::pin($builder.set_dry_run(is_dry_run.then_some(true)).customize().interceptor(purpose).send());
                let Some(permit) = permit else {
                    let _ = request.await;
                    return Ok(Receipt::default());
                };
                let label = format!("{}{}", call.action(), if is_dry_run { "(DryRun)" } else { "" });
                let output = self.attempt(call.action(), &label, Some(&permit.body), request).await?;
                Ok(Receipt { request_id: output.request_id().map(str::to_owned), new_group: ($new_group)(&output) })
            }};
        }
        macro_rules! either_way {
            ($direction:expr, $ingress:ident, $egress:ident, $($fields:tt)*) => {
                match $direction {
                    Direction::In => send!(ec2.$ingress().group_id(group)$($fields)*),
                    Direction::Out => send!(ec2.$egress().group_id(group)$($fields)*),
                }
            };
        }
        match &call.request {
            Request::CreateGroup(new) => send!(
                ec2.create_security_group()
                    .group_name(&new.name)
                    .description(&new.description)
                    .set_vpc_id(new.vpc.as_ref().map(ToString::to_string))
                    .set_tag_specifications(tag_specifications(sdk::ResourceType::SecurityGroup, &new.tags)),
                |output: &aws_sdk_ec2::operation::create_security_group::CreateSecurityGroupOutput| output
                    .group_id()
                    .map(GroupId::new)
            ),
            Request::Authorize { direction, rules, tags } => either_way!(
                direction, authorize_security_group_ingress, authorize_security_group_egress,
                .set_ip_permissions(Some(rules.iter().map(permission).collect()))
                .set_tag_specifications(tag_specifications(sdk::ResourceType::SecurityGroupRule, tags))
            ),
            Request::Modify(rewrites) => {
                send!(
                    ec2.modify_security_group_rules()
                        .group_id(group)
                        .set_security_group_rules(Some(rewrites.iter().map(update).collect()))
                )
            }
            Request::DescribeByProperties(direction, rewrites) => either_way!(
                direction, update_security_group_rule_descriptions_ingress, update_security_group_rule_descriptions_egress,
                .set_ip_permissions(Some(rewrites.iter().map(|rewrite| permission(&rewrite.after)).collect()))
            ),
            Request::DescribeById(direction, rewrites) => either_way!(
                direction, update_security_group_rule_descriptions_ingress, update_security_group_rule_descriptions_egress,
                .set_security_group_rule_descriptions(Some(rewrites.iter().map(description_by_id).collect()))
            ),
            Request::SetTags { resource, tags, .. } => {
                send!(ec2.create_tags().resources(resource).set_tags(Some(sdk_tags(tags))))
            }
            Request::RemoveTags { resource, keys, .. } => {
                let keys = keys.iter().map(|key| sdk::Tag::builder().key(key).build());
                send!(ec2.delete_tags().resources(resource).set_tags(Some(keys.collect())))
            }
            Request::Revoke(direction, rules) => either_way!(
                direction, revoke_security_group_ingress, revoke_security_group_egress,
                .set_security_group_rule_ids(Some(rules.iter().map(|live| live.id.to_string()).collect()))
            ),
            Request::DeleteGroup(_) => send!(ec2.delete_security_group().group_id(group)),
        }
    }
}

fn sdk_tags(tags: &Tags) -> Vec<sdk::Tag> {
    tags.iter().map(|(key, value)| sdk::Tag::builder().key(key).value(value).build()).collect()
}

fn tag_specifications(kind: sdk::ResourceType, tags: &Tags) -> Option<Vec<sdk::TagSpecification>> {
    (!tags.is_empty())
        .then(|| vec![sdk::TagSpecification::builder().resource_type(kind).set_tags(Some(sdk_tags(tags))).build()])
}

fn description(rule: &Rule) -> Option<String> {
    rule.description.as_ref().map(ToString::to_string)
}

fn permission(rule: &Rule) -> sdk::IpPermission {
    let (from, to) = rule.key.traffic.wire_ports().unzip();
    let permission =
        sdk::IpPermission::builder().ip_protocol(rule.key.traffic.wire_protocol()).set_from_port(from).set_to_port(to);
    let (peer, text) = (rule.key.peer.to_string(), description(rule));
    match &rule.key.peer {
        Peer::Net(net) if Family::of(net) == Family::V4 => {
            permission.ip_ranges(sdk::IpRange::builder().cidr_ip(peer).set_description(text).build())
        }
        Peer::Net(_) => permission.ipv6_ranges(sdk::Ipv6Range::builder().cidr_ipv6(peer).set_description(text).build()),
        Peer::PrefixList(_) => {
            permission.prefix_list_ids(sdk::PrefixListId::builder().prefix_list_id(peer).set_description(text).build())
        }
        Peer::Group(_) => {
            let account = rule.peer_account.as_ref().map(ToString::to_string);
            permission.user_id_group_pairs(
                sdk::UserIdGroupPair::builder().group_id(peer).set_user_id(account).set_description(text).build(),
            )
        }
        // Validation blocks any plan that would create such a rule.
        Peer::Unreadable(_) => permission,
    }
    .build()
}

/// Modify replaces the whole rule, so the description goes along even when it stays, and as "" to clear it.
fn update(Rewrite { before, after }: &Rewrite) -> sdk::SecurityGroupRuleUpdate {
    let (from, to) = after.key.traffic.wire_ports().unzip();
    let rule = sdk::SecurityGroupRuleRequest::builder()
        .ip_protocol(after.key.traffic.wire_protocol())
        .set_from_port(from)
        .set_to_port(to)
        .set_description(description(after).or_else(|| before.rule.description.as_ref().map(|_| String::new())));
    let peer = after.key.peer.to_string();
    let rule = match &after.key.peer {
        Peer::Net(net) if Family::of(net) == Family::V4 => rule.cidr_ipv4(peer),
        Peer::Net(_) => rule.cidr_ipv6(peer),
        Peer::PrefixList(_) => rule.prefix_list_id(peer),
        Peer::Group(_) => rule.referenced_group_id(peer),
        Peer::Unreadable(_) => rule,
    };
    sdk::SecurityGroupRuleUpdate::builder()
        .security_group_rule_id(before.id.to_string())
        .security_group_rule(rule.build())
        .build()
}

fn description_by_id(Rewrite { before, after }: &Rewrite) -> sdk::SecurityGroupRuleDescription {
    sdk::SecurityGroupRuleDescription::builder()
        .security_group_rule_id(before.id.to_string())
        .set_description(description(after))
        .build()
}
