//! The SDK's shapes as model values. Every field is optional on the wire, and none is trusted to be there.

use aws_sdk_ec2::types as sdk;

use super::GroupHeader;
use crate::model::{
    AccountId, Acl, AclEntry, AclId, Direction, Family, Group, GroupId, Interface, InterfaceId, Known, LaunchTemplate,
    ListState, LiveRule, PrefixList, PrefixListId, RuleId, Tags, Traffic, Vpc, VpcId, WireRule,
};

fn tags(tags: &[sdk::Tag]) -> Tags {
    tags.iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default()))).collect()
}

/// A group and the rules that its listing shows.
pub fn group_with_rules(group: sdk::SecurityGroup) -> Option<GroupHeader> {
    let listed_rules = Some(listed_rules(&group));
    Some(GroupHeader { listed_rules, ..group_header(group)? })
}

pub fn group_header(group: sdk::SecurityGroup) -> Option<GroupHeader> {
    let permissions = || group.ip_permissions().iter().chain(group.ip_permissions_egress());
    let rule_count = permissions().map(peer_count).sum();
    let lists = permissions().flat_map(|permission| permission.prefix_list_ids());
    let prefix_lists = lists.filter_map(|list| list.prefix_list_id().map(PrefixListId::new)).collect();

    let group = Group {
        id: GroupId::new(group.group_id()?),
        tags: tags(group.tags()),
        vpc: group.vpc_id().map(VpcId::new),
        owner: group.owner_id().map(AccountId::new),
        max_rules: group.max_rules().and_then(|limit| limit.try_into().ok()).filter(|limit| *limit > 0),
        name: group.group_name.unwrap_or_default(),
        description: group.description.unwrap_or_default(),
        rules: Known::Unread,
    };
    Some(GroupHeader { group, rule_count, prefix_lists, listed_rules: None })
}

/// Each peer of a permission is one rule.
fn peer_count(permission: &sdk::IpPermission) -> usize {
    permission.ip_ranges().len()
        + permission.ipv6_ranges().len()
        + permission.prefix_list_ids().len()
        + permission.user_id_group_pairs().len()
}

/// One source or destination of a permission.
struct ListedPeer<'a> {
    peer: Option<&'a str>,
    account: Option<&'a str>,
    description: Option<&'a str>,
}

fn listed_peers(permission: &sdk::IpPermission) -> Vec<ListedPeer<'_>> {
    let mut peers = Vec::new();
    for range in permission.ip_ranges() {
        peers.push(ListedPeer { peer: range.cidr_ip(), account: None, description: range.description() });
    }
    for range in permission.ipv6_ranges() {
        peers.push(ListedPeer { peer: range.cidr_ipv6(), account: None, description: range.description() });
    }
    for list in permission.prefix_list_ids() {
        peers.push(ListedPeer { peer: list.prefix_list_id(), account: None, description: list.description() });
    }
    for pair in permission.user_id_group_pairs() {
        peers.push(ListedPeer { peer: pair.group_id(), account: pair.user_id(), description: pair.description() });
    }
    peers
}

/// A group's listing has no rule IDs or rule tags.
fn listed_rules(group: &sdk::SecurityGroup) -> Vec<LiveRule> {
    let mut rules = Vec::new();
    for direction in Direction::BOTH {
        let permissions = match direction {
            Direction::In => group.ip_permissions(),
            Direction::Out => group.ip_permissions_egress(),
        };
        for permission in permissions {
            for listed in listed_peers(permission) {
                let id = RuleId::Unnamed(rules.len()).to_string();
                let wire = WireRule {
                    id: &id,
                    direction,
                    protocol: permission.ip_protocol().unwrap_or_default(),
                    from_port: permission.from_port(),
                    to_port: permission.to_port(),
                    peer: listed.peer.unwrap_or_default(),
                    peer_account: listed.account,
                    description: listed.description,
                    ..WireRule::default()
                };
                rules.push(wire.read());
            }
        }
    }
    rules
}

pub fn rule(rule: &sdk::SecurityGroupRule) -> LiveRule {
    let referenced = rule.referenced_group_info();
    let peer = rule
        .cidr_ipv4()
        .or(rule.cidr_ipv6())
        .or(rule.prefix_list_id())
        .or(referenced.and_then(|group| group.group_id()));
    let wire = WireRule {
        id: rule.security_group_rule_id().unwrap_or_default(),
        direction: Direction::from_egress(rule.is_egress().unwrap_or_default()),
        protocol: rule.ip_protocol().unwrap_or_default(),
        from_port: rule.from_port(),
        to_port: rule.to_port(),
        peer: peer.unwrap_or_default(),
        peer_account: referenced.and_then(|group| group.user_id()),
        peering_status: referenced.and_then(|group| group.peering_status()),
        description: rule.description(),
        tags: tags(rule.tags()),
    };
    wire.read()
}

pub fn vpc(vpc: &sdk::Vpc) -> Option<Vpc> {
    let is_live = |state: Option<&sdk::VpcCidrBlockState>| {
        state.and_then(|state| state.state()).is_none_or(|state| *state == sdk::VpcCidrBlockStateCode::Associated)
    };
    let v4 = vpc
        .cidr_block_association_set()
        .iter()
        .filter(|block| is_live(block.cidr_block_state()))
        .map(|block| block.cidr_block());
    let v6 = vpc
        .ipv6_cidr_block_association_set()
        .iter()
        .filter(|block| is_live(block.ipv6_cidr_block_state()))
        .map(|block| block.ipv6_cidr_block());
    let mut cidrs: Vec<_> = v4.chain(v6).chain([vpc.cidr_block()]).filter_map(|cidr| cidr?.parse().ok()).collect();
    cidrs.sort();
    cidrs.dedup();
    let name = tags(vpc.tags()).get("Name").map(str::to_owned);
    Some(Vpc { id: VpcId::new(vpc.vpc_id()?), name, cidrs, is_default: vpc.is_default().unwrap_or_default() })
}

/// A deleted list stays in the listing for a while.
pub fn prefix_list(list: &sdk::ManagedPrefixList) -> Option<PrefixList> {
    let state = match list.state().map_or("", |state| state.as_str()) {
        "delete-complete" => return None,
        state if state.ends_with("-in-progress") => ListState::Busy,
        state if state.ends_with("-failed") => ListState::Failed(list.state_message().unwrap_or(state).to_owned()),
        _ => ListState::Ready,
    };
    let is_ipv6 = list.address_family().is_some_and(|family| family.eq_ignore_ascii_case("ipv6"));
    Some(PrefixList {
        id: PrefixListId::new(list.prefix_list_id()?),
        name: list.prefix_list_name().filter(|name| !name.is_empty()).or(list.prefix_list_id())?.to_owned(),
        family: if is_ipv6 { Family::V6 } else { Family::V4 },
        max_entries: list.max_entries().and_then(|limit| limit.try_into().ok()),
        owner: list.owner_id().and_then(AccountId::parse),
        is_filled_by_ipam: list.ipam_prefix_list_resolver_target_id().is_some_and(|id| !id.is_empty()),
        version: list.version(),
        state,
        tags: tags(list.tags()),
        ..PrefixList::default()
    })
}

pub fn launch_template(version: &sdk::LaunchTemplateVersion) -> Option<LaunchTemplate> {
    let mut groups = Vec::new();
    if let Some(data) = version.launch_template_data() {
        groups.extend_from_slice(data.security_group_ids());
        groups.extend_from_slice(data.security_groups());
        for interface in data.network_interfaces() {
            groups.extend_from_slice(interface.groups());
        }
    }
    Some(LaunchTemplate {
        id: version.launch_template_id()?.to_owned(),
        name: version.launch_template_name().unwrap_or_default().to_owned(),
        version: version.version_number().unwrap_or_default(),
        groups,
    })
}

pub fn interface(eni: &sdk::NetworkInterface) -> Option<Interface> {
    let secondary =
        eni.private_ip_addresses().iter().filter(|address| address.private_ip_address() != eni.private_ip_address());
    let private =
        [eni.private_ip_address()].into_iter().chain(secondary.clone().map(|address| address.private_ip_address()));
    let addresses = private.chain(eni.ipv6_addresses().iter().map(|address| address.ipv6_address()));
    let associations = [eni.association()].into_iter().chain(secondary.clone().map(|address| address.association()));
    let with_public = |address: &sdk::NetworkInterfacePrivateIpAddress| {
        Some((address.private_ip_address()?.parse().ok()?, address.association()?.public_ip()?.parse().ok()?))
    };
    let position = eni.attachment().map(|own| (own.device_index(), own.network_card_index()));
    let v4_prefixes = eni.ipv4_prefixes().iter().map(|prefix| prefix.ipv4_prefix());
    let v6_prefixes = eni.ipv6_prefixes().iter().map(|prefix| prefix.ipv6_prefix());
    let is_managed_by_operator = eni.operator().and_then(|operator| operator.managed()) == Some(true);
    let instance = eni.attachment().and_then(|attachment| attachment.instance_id());

    Some(Interface {
        id: InterfaceId::new(eni.network_interface_id()?),
        vpc: eni.vpc_id().map(VpcId::new),
        owner: eni.owner_id().and_then(AccountId::parse),
        forwards_traffic: eni.source_dest_check() == Some(false),
        is_managed: eni.requester_managed() == Some(true) || is_managed_by_operator,
        kind: eni.interface_type().map(|kind| kind.as_str().to_owned()).unwrap_or_default(),
        description: eni.description().unwrap_or_default().to_owned(),
        instance: instance.filter(|id| !id.is_empty()).map(str::to_owned),
        subnet: eni.subnet_id().map(str::to_owned),
        addresses: addresses.filter_map(|address| address?.parse().ok()).collect(),
        prefixes: v4_prefixes.chain(v6_prefixes).filter_map(|prefix| prefix?.parse().ok()).collect(),
        public_addresses: associations.filter_map(|association| association?.public_ip()?.parse().ok()).collect(),
        secondary_public_addresses: secondary.filter_map(with_public).collect(),
        is_secondary: position
            .is_some_and(|(device, card)| device.unwrap_or_default() > 0 || card.unwrap_or_default() > 0),
        groups: eni.groups().iter().filter_map(|group| group.group_id().map(GroupId::new)).collect(),
        tags: tags(eni.tag_set()),
    })
}

fn acl_entry(entry: &sdk::NetworkAclEntry) -> Option<AclEntry> {
    let protocol = entry.protocol().unwrap_or_default();
    let range = match Traffic::named_protocol(protocol) {
        Some(Traffic::Icmp(_) | Traffic::IcmpV6(_)) => entry.icmp_type_code().map(|icmp| (icmp.r#type(), icmp.code())),
        _ => entry.port_range().map(|ports| (ports.from(), ports.to())),
    };
    let (from, to) = range.unwrap_or_default();
    Some(AclEntry {
        number: entry.rule_number()?,
        direction: Direction::from_egress(entry.egress().unwrap_or_default()),
        allows: entry.rule_action() == Some(&sdk::RuleAction::Allow),
        traffic: Traffic::from_wire(protocol, from, to).unwrap_or(Traffic::Unreadable),
        net: entry.cidr_block().or(entry.ipv6_cidr_block())?.parse().ok()?,
    })
}

pub fn acl(acl: &sdk::NetworkAcl) -> Option<Acl> {
    Some(Acl {
        id: AclId::new(acl.network_acl_id()?),
        vpc: acl.vpc_id().map(VpcId::new),
        owner: acl.owner_id().and_then(AccountId::parse),
        is_default: acl.is_default().unwrap_or_default(),
        subnets: acl
            .associations()
            .iter()
            .filter_map(|association| association.subnet_id().map(str::to_owned))
            .collect(),
        entries: acl.entries().iter().map(acl_entry).collect::<Option<_>>()?,
        tags: tags(acl.tags()),
    })
}
