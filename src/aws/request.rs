//! Builds each write, in one place for the preview, the dry run and the real call.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use aws_sdk_ec2::types as sdk;
use aws_types::request_id::RequestId;

use super::guard::RequestPurpose;
use super::{Aws, Permit, convert};
use crate::engine::{
    AclChange, ApiRequest, Call, Change, ChangeVerb, GroupChange, GroupOp, ListChange, ListOp, Receipt,
};
use crate::model::marks::Marks;
use crate::model::{
    AwsError, Direction, ErrorKind, Family, GroupId, ListEntry, LiveRule, Peer, PrefixListId, ResourceId, Rule, RuleId,
    Tags,
};

/// The exact body, from the SDK's own serializer. Needs no credentials and no network.
pub async fn preview(aws: &Aws, call: &Call) -> Result<String, AwsError> {
    let slot = Arc::new(OnceLock::new());
    // The request always fails: the interceptor stops it once it has the body.
    let _ = Box::pin(dispatch(aws, call, RequestPurpose::Preview(Arc::clone(&slot)))).await;
    slot.get().cloned().ok_or_else(|| unbuildable(call))
}

/// Sends the call once, or once more if that met an expired session.
pub async fn send(aws: &Aws, call: &Call, permit: Permit) -> Result<Receipt, AwsError> {
    aws.renewing(|| Box::pin(dispatch(aws, call, RequestPurpose::Send(permit.clone())))).await
}

fn unbuildable(call: &Call) -> AwsError {
    AwsError::new(ErrorKind::Setup, format!("{} could not be built", call.action()))
}

async fn dispatch(aws: &Aws, call: &Call, purpose: RequestPurpose) -> Result<Receipt, AwsError> {
    let permit = match &purpose {
        RequestPurpose::Send(permit) => Some(permit.clone()),
        RequestPurpose::Preview(_) => None,
    };
    let is_dry_run = permit.as_ref().is_some_and(|permit| permit.is_dry_run);
    let ec2 = &aws.ec2;
    let resource = call.resource();

    // These are macros because the SDK's builders share their method names but no trait.
    // `send!(builder, output => field: value)` sends the request, and sets one field of the receipt from the reply.
    macro_rules! send {
        ($builder:expr $(, $output:ident => $field:ident: $value:expr)?) => {{
            let request = $builder.set_dry_run(is_dry_run.then_some(true)).customize().interceptor(purpose).send();
            let Some(permit) = permit else {
                let _ = Box::pin(request).await;
                return Ok(Receipt::default());
            };
            let label = format!("{}{}", call.action(), if is_dry_run { "(DryRun)" } else { "" });
            let output = aws.attempt(call.action(), &label, Some(&permit.body), Box::pin(request)).await?;
            let request_id = output.request_id().map(str::to_owned);
            Ok(Receipt { request_id, $($field: { let $output = &output; $value },)? ..Receipt::default() })
        }};
    }
    // Like `send!`, for an action that has an ingress and an egress form.
    macro_rules! send_for_direction {
        ($direction:expr, $ingress:ident, $egress:ident, $($rest:tt)*) => {
            match $direction {
                Direction::In => send!(ec2.$ingress().group_id(resource.as_str())$($rest)*),
                Direction::Out => send!(ec2.$egress().group_id(resource.as_str())$($rest)*),
            }
        };
    }

    let first = call.effects.first().ok_or_else(|| unbuildable(call))?;
    let permissions = || Some(call.effects.iter().filter_map(Change::after).map(permission).collect());
    let rewrites = || call.effects.iter().filter_map(|effect| effect.before().zip(effect.after()));
    match call.request {
        ApiRequest::CreateGroup => {
            let Change::Group(GroupChange { op: GroupOp::Create(new), .. }) = first else {
                return Err(unbuildable(call));
            };
            send!(
                ec2.create_security_group()
                    .group_name(&new.name)
                    .description(&new.description)
                    .set_max_rules(new.max_rules.and_then(|limit| limit.try_into().ok()))
                    .set_vpc_id(new.vpc.as_ref().map(ToString::to_string))
                    .set_tag_specifications(tag_specifications(sdk::ResourceType::SecurityGroup, &sdk_tags(new.tags.iter()))),
                output => made: output.group_id().map(|id| ResourceId::Group(GroupId::new(id)))
            )
        }
        ApiRequest::Authorize(direction) => {
            let tags = &with_marks(first.after().ok_or_else(|| unbuildable(call))?.tags.iter(), &call.marks);
            send_for_direction!(
                direction, authorize_security_group_ingress, authorize_security_group_egress,
                .set_ip_permissions(permissions())
                .set_tag_specifications(tag_specifications(sdk::ResourceType::SecurityGroupRule, tags)),
                output => rule_ids: new_rule_ids(&call.effects, output.security_group_rules())
            )
        }
        ApiRequest::Modify => {
            let updates = Some(rewrites().map(update).collect());
            send!(ec2.modify_security_group_rules().group_id(resource.as_str()).set_security_group_rules(updates))
        }
        ApiRequest::DescribeByProperties(direction) => send_for_direction!(
            direction, update_security_group_rule_descriptions_ingress, update_security_group_rule_descriptions_egress,
            .set_ip_permissions(permissions())
        ),
        ApiRequest::DescribeById(direction) => {
            let descriptions = rewrites().map(description_by_id).collect();
            send_for_direction!(
                direction, update_security_group_rule_descriptions_ingress, update_security_group_rule_descriptions_egress,
                .set_security_group_rule_descriptions(Some(descriptions))
            )
        }
        ApiRequest::SetTags => {
            let (id, before, after) = retagging(first).ok_or_else(|| unbuildable(call))?;
            let changed = after.iter().filter(|(key, value)| before.get(key) != Some(value));
            send!(ec2.create_tags().resources(id).set_tags(Some(with_marks(changed, &call.marks))))
        }
        ApiRequest::RemoveTags => {
            let (id, before, after) = retagging(first).ok_or_else(|| unbuildable(call))?;
            let keys = before.differing_keys(&after).into_iter().chain(call.marks.keys().map(String::as_str));
            let keys = keys.map(|key| sdk::Tag::builder().key(key).build());
            send!(ec2.delete_tags().resources(id).set_tags(Some(keys.collect())))
        }
        ApiRequest::Revoke(direction) => {
            let ids = call.effects.iter().filter_map(Change::before).map(|live| live.id.to_string()).collect();
            send_for_direction!(
                direction, revoke_security_group_ingress, revoke_security_group_egress,
                .set_security_group_rule_ids(Some(ids))
            )
        }
        ApiRequest::DeleteGroup => send!(ec2.delete_security_group().group_id(resource.as_str())),
        ApiRequest::CreateList { token } => {
            let Change::List(ListChange { op: ListOp::Create(new), .. }) = first else { return Err(unbuildable(call)) };
            send!(
                ec2.create_managed_prefix_list()
                    .prefix_list_name(&new.name)
                    .address_family(new.family.to_string())
                    .max_entries(new.size().cast_signed())
                    .set_entries(unless_empty(new.all_entries().map(|entry| new_entry(&entry))))
                    .set_tag_specifications(tag_specifications(sdk::ResourceType::PrefixList, &sdk_tags(new.tags.iter())))
                    .client_token(format!("sgtui-{token:016x}")),
                output => made: output.prefix_list().and_then(new_list_id)
            )
        }
        ApiRequest::ModifyEntries { version } => {
            let entries =
                |verb| call.effects.iter().filter(move |effect| effect.verb() == verb).filter_map(Change::list_entry);
            let old_entry =
                |entry: &ListEntry| sdk::RemovePrefixListEntry::builder().cidr(entry.net.to_string()).build();
            send!(
                ec2.modify_managed_prefix_list()
                    .prefix_list_id(resource.as_str())
                    .current_version(version)
                    .set_add_entries(unless_empty(entries(ChangeVerb::Add).map(new_entry)))
                    .set_remove_entries(unless_empty(entries(ChangeVerb::Remove).map(old_entry)))
            )
        }
        ApiRequest::ResizeList => {
            let Change::List(ListChange { op: ListOp::Resize { after, .. }, .. }) = first else {
                return Err(unbuildable(call));
            };
            send!(ec2.modify_managed_prefix_list().prefix_list_id(resource.as_str()).max_entries(after.cast_signed()))
        }
        ApiRequest::DeleteList => send!(ec2.delete_managed_prefix_list().prefix_list_id(resource.as_str())),
        ApiRequest::SetGroups => {
            let Change::Attachment(change) = first else { return Err(unbuildable(call)) };
            let groups = change.after.iter().map(ToString::to_string);
            send!(
                ec2.modify_network_interface_attribute()
                    .network_interface_id(resource.as_str())
                    .set_groups(Some(groups.collect()))
            )
        }
        ApiRequest::CreateAclEntry => {
            let Change::Acl(AclChange { entry, .. }) = first else { return Err(unbuildable(call)) };
            if !entry.is_block() {
                return Err(unbuildable(call));
            }
            let cidr = |family| (Family::of(&entry.net) == family).then(|| entry.net.to_string());
            send!(
                ec2.create_network_acl_entry()
                    .network_acl_id(resource.as_str())
                    .rule_number(entry.number)
                    .egress(entry.direction == Direction::Out)
                    .protocol("-1")
                    .rule_action(sdk::RuleAction::Deny)
                    .set_cidr_block(cidr(Family::V4))
                    .set_ipv6_cidr_block(cidr(Family::V6))
            )
        }
        ApiRequest::DeleteAclEntry => {
            let Change::Acl(AclChange { entry, .. }) = first else { return Err(unbuildable(call)) };
            send!(
                ec2.delete_network_acl_entry()
                    .network_acl_id(resource.as_str())
                    .rule_number(entry.number)
                    .egress(entry.direction == Direction::Out)
            )
        }
    }
}

fn new_list_id(list: &sdk::ManagedPrefixList) -> Option<ResourceId> {
    Some(ResourceId::List(PrefixListId::new(list.prefix_list_id()?)))
}

/// The ID that AWS gave to each addition. The reply lists the new rules in no particular order.
fn new_rule_ids(additions: &[Change], made: &[sdk::SecurityGroupRule]) -> Vec<Option<RuleId>> {
    let named = made.iter().filter(|rule| rule.security_group_rule_id().is_some()).map(convert::rule);
    let mut ids: HashMap<_, _> = named.map(|live| (live.rule.key, live.id)).collect();
    additions.iter().map(|addition| ids.remove(&addition.after()?.key)).collect()
}

/// The SDK would send an empty list as an empty field.
fn unless_empty<T>(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
    let items: Vec<T> = items.collect();
    if items.is_empty() { None } else { Some(items) }
}

fn new_entry(entry: &ListEntry) -> sdk::AddPrefixListEntry {
    sdk::AddPrefixListEntry::builder().cidr(entry.net.to_string()).set_description(entry.description.clone()).build()
}

/// The ID of what is tagged, and its tags before and after. A change of marks alone leaves those as they are.
fn retagging(change: &Change) -> Option<(String, Tags, Tags)> {
    if let Change::Mark(change) = change {
        return Some((change.resource.to_string(), Tags::default(), Tags::default()));
    }
    let (id, before, after) = change.retagging()?;
    Some((id, before.clone(), after.clone()))
}

fn sdk_tags<'a>(tags: impl Iterator<Item = (&'a str, &'a str)>) -> Vec<sdk::Tag> {
    tags.map(|(key, value)| sdk::Tag::builder().key(key).value(value).build()).collect()
}

fn with_marks<'a>(tags: impl Iterator<Item = (&'a str, &'a str)>, marks: &'a Marks) -> Vec<sdk::Tag> {
    sdk_tags(tags.chain(marks.iter().map(|(key, value)| (key.as_str(), value.as_str()))))
}

fn tag_specifications(kind: sdk::ResourceType, tags: &[sdk::Tag]) -> Option<Vec<sdk::TagSpecification>> {
    if tags.is_empty() {
        return None;
    }
    let specification = sdk::TagSpecification::builder().resource_type(kind).set_tags(Some(tags.to_vec())).build();
    Some(vec![specification])
}

fn description(rule: &Rule) -> Option<String> {
    rule.description.as_ref().map(ToString::to_string)
}

fn permission(rule: &Rule) -> sdk::IpPermission {
    let (from, to) = rule.key.traffic.wire_ports().unzip();
    let permission =
        sdk::IpPermission::builder().ip_protocol(rule.key.traffic.wire_protocol()).set_from_port(from).set_to_port(to);
    let peer = rule.key.peer.to_string();
    let text = description(rule);
    let permission = match &rule.key.peer {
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
    };
    permission.build()
}

/// Modify replaces the whole rule, so the description goes along even when it stays, and as "" to clear it.
fn update((before, after): (&LiveRule, &Rule)) -> sdk::SecurityGroupRuleUpdate {
    let (from, to) = after.key.traffic.wire_ports().unzip();
    let text = match description(after) {
        None if before.rule.description.is_some() => Some(String::new()),
        text => text,
    };
    let rule = sdk::SecurityGroupRuleRequest::builder()
        .ip_protocol(after.key.traffic.wire_protocol())
        .set_from_port(from)
        .set_to_port(to)
        .set_description(text);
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

fn description_by_id((before, after): (&LiveRule, &Rule)) -> sdk::SecurityGroupRuleDescription {
    sdk::SecurityGroupRuleDescription::builder()
        .security_group_rule_id(before.id.to_string())
        .set_description(description(after))
        .build()
}
