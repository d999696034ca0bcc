//! The SDK's shapes of subnets, routes and gateways as model values.

use aws_sdk_ec2::types as sdk;
use ipnet::IpNet;

use crate::model::topology::{
    BlockMode, Endpoint, Exclusion, InternetGateway, NatGateway, Peering, PeeringSide, Route, RouteDestination,
    RouteState, RouteTable, RouteTarget, Subnet, TransitAttachment, TransitGateway, TransitRoute,
};
use crate::model::{AccountId, PrefixListId, VpcId};

fn name(tags: &[sdk::Tag]) -> Option<String> {
    let tag = tags.iter().find(|tag| tag.key() == Some("Name"))?;
    text(tag.value())
}

/// Some servers send an empty element for a field that has no value.
fn text(field: Option<&str>) -> Option<String> {
    field.filter(|text| !text.is_empty()).map(str::to_owned)
}

fn word(field: Option<&impl AsRef<str>>) -> &str {
    field.map_or("", AsRef::as_ref)
}

fn nets<'a>(blocks: impl IntoIterator<Item = Option<&'a str>>) -> Vec<IpNet> {
    let mut nets: Vec<IpNet> = blocks.into_iter().filter_map(|block| block?.parse().ok()).collect();
    nets.sort();
    nets.dedup();
    nets
}

/// A mode that sgtui does not know counts as the strictest.
pub fn block_mode(word: &str) -> BlockMode {
    match word {
        "off" => BlockMode::Off,
        "block-ingress" => BlockMode::Ingress,
        _ => BlockMode::Bidirectional,
    }
}

pub fn subnet(subnet: &sdk::Subnet) -> Option<Subnet> {
    let is_live = |block: &&sdk::SubnetIpv6CidrBlockAssociation| {
        !word(block.ipv6_cidr_block_state().and_then(|state| state.state())).starts_with("disassociat")
    };
    let v6 = subnet.ipv6_cidr_block_association_set().iter().filter(is_live).map(|block| block.ipv6_cidr_block());
    let mode = subnet.block_public_access_states().and_then(|states| states.internet_gateway_block_mode());
    Some(Subnet {
        id: text(subnet.subnet_id())?,
        name: name(subnet.tags()),
        vpc: VpcId::new(subnet.vpc_id()?),
        cidrs: nets(v6.chain([subnet.cidr_block()])),
        zone: text(subnet.availability_zone_id()).or(text(subnet.availability_zone())).unwrap_or_default(),
        owner: subnet.owner_id().and_then(AccountId::parse),
        block_mode: mode.map(|mode| block_mode(mode.as_str())),
    })
}

fn destination(ranges: &[Option<&str>], list: Option<&str>) -> Option<RouteDestination> {
    match nets(ranges.iter().copied()).first() {
        Some(net) => Some(RouteDestination::Range(net.trunc())),
        None => Some(RouteDestination::List(PrefixListId::new(text(list)?))),
    }
}

fn route(route: &sdk::Route) -> Option<Route> {
    let targets = [
        route.gateway_id(),
        route.egress_only_internet_gateway_id(),
        route.nat_gateway_id(),
        route.vpc_peering_connection_id(),
        route.transit_gateway_id(),
        route.instance_id(),
        route.network_interface_id(),
        route.local_gateway_id(),
        route.carrier_gateway_id(),
        route.core_network_arn(),
        route.odb_network_arn(),
        route.ip_address(),
    ];
    let target = targets.into_iter().find_map(text).unwrap_or_else(|| "of an unknown kind".to_owned());
    let ranges = [route.destination_cidr_block(), route.destination_ipv6_cidr_block()];
    Some(Route {
        destination: destination(&ranges, route.destination_prefix_list_id())?,
        target: RouteTarget::of(&target),
        state: route.state().map_or(RouteState::Active, |state| RouteState::of(state.as_str())),
        is_propagated: route.origin() == Some(&sdk::RouteOrigin::EnableVgwRoutePropagation),
        is_inspected: route.igw_firewall().is_some(),
    })
}

pub fn route_table(table: &sdk::RouteTable) -> Option<RouteTable> {
    let is_live = |association: &&sdk::RouteTableAssociation| {
        !["disassociated", "failed"].contains(&word(association.association_state().and_then(|state| state.state())))
    };
    let associations = || table.associations().iter().filter(is_live);
    Some(RouteTable {
        id: text(table.route_table_id())?,
        name: name(table.tags()),
        vpc: VpcId::new(table.vpc_id()?),
        is_main: associations().any(|association| association.main() == Some(true)),
        subnets: associations().filter_map(|association| text(association.subnet_id())).collect(),
        gateways: associations().filter_map(|association| text(association.gateway_id())).collect(),
        routes: table.routes().iter().map(route).collect::<Option<_>>()?,
    })
}

pub fn internet_gateway(gateway: &sdk::InternetGateway) -> Option<InternetGateway> {
    let mut attachments = gateway.attachments().iter();
    let attachment = attachments.find(|attachment| !word(attachment.state()).starts_with("detach"));
    let vpc = attachment.and_then(|attachment| attachment.vpc_id()).map(VpcId::new);
    Some(InternetGateway { id: text(gateway.internet_gateway_id())?, vpc })
}

pub fn nat_gateway(gateway: &sdk::NatGateway) -> Option<NatGateway> {
    let parse = |ip: Option<&str>| ip?.parse().ok();
    let addresses = gateway.nat_gateway_addresses().iter().filter(|address| word(address.status()) != "failed");
    Some(NatGateway {
        id: text(gateway.nat_gateway_id())?,
        name: name(gateway.tags()),
        vpc: VpcId::new(gateway.vpc_id().unwrap_or_default()),
        subnet: text(gateway.subnet_id()),
        state: word(gateway.state()).to_owned(),
        addresses: addresses.map(|address| (parse(address.private_ip()), parse(address.public_ip()))).collect(),
        route_table: text(gateway.route_table_id()),
        is_inspected: !gateway.attached_appliances().is_empty(),
    })
}

fn peering_side(side: Option<&sdk::VpcPeeringConnectionVpcInfo>) -> PeeringSide {
    let Some(side) = side else { return PeeringSide::default() };
    let v4 = side.cidr_block_set().iter().map(|block| block.cidr_block());
    let v6 = side.ipv6_cidr_block_set().iter().map(|block| block.ipv6_cidr_block());
    PeeringSide {
        vpc: VpcId::new(side.vpc_id().unwrap_or_default()),
        owner: side.owner_id().and_then(AccountId::parse),
        region: text(side.region()),
        cidrs: nets(v4.chain(v6).chain([side.cidr_block()])),
    }
}

pub fn peering(peering: &sdk::VpcPeeringConnection) -> Option<Peering> {
    Some(Peering {
        id: text(peering.vpc_peering_connection_id())?,
        state: word(peering.status().and_then(|status| status.code())).to_owned(),
        sides: [peering.requester_vpc_info(), peering.accepter_vpc_info()].map(peering_side),
    })
}

pub fn endpoint(endpoint: &sdk::VpcEndpoint) -> Option<Endpoint> {
    Some(Endpoint {
        id: text(endpoint.vpc_endpoint_id())?,
        service: endpoint.service_name().unwrap_or_default().to_owned(),
        state: word(endpoint.state()).to_lowercase(),
    })
}

pub fn exclusion(exclusion: &sdk::VpcBlockPublicAccessExclusion) -> Option<Exclusion> {
    let is_in_force = ["create-complete", "update-complete"].contains(&word(exclusion.state()));
    let still_blocked = match word(exclusion.internet_gateway_exclusion_mode()) {
        "allow-bidirectional" if is_in_force => BlockMode::Off,
        "allow-egress" if is_in_force => BlockMode::Ingress,
        _ => BlockMode::Bidirectional,
    };
    Some(Exclusion { resource: exclusion.resource_arn()?.rsplit('/').next()?.to_owned(), still_blocked })
}

pub fn transit_gateway(gateway: &sdk::TransitGateway) -> Option<TransitGateway> {
    let references = gateway.options().and_then(|options| options.security_group_referencing_support());
    Some(TransitGateway {
        id: text(gateway.transit_gateway_id())?,
        name: name(gateway.tags()),
        owner: gateway.owner_id().and_then(AccountId::parse),
        supports_references: word(references) == "enable",
    })
}

pub fn attachment(attachment: &sdk::TransitGatewayAttachment) -> Option<TransitAttachment> {
    let association = attachment.association().filter(|own| !word(own.state()).starts_with("disassociat"));
    Some(TransitAttachment {
        id: text(attachment.transit_gateway_attachment_id())?,
        gateway: text(attachment.transit_gateway_id())?,
        kind: word(attachment.resource_type()).to_owned(),
        resource: attachment.resource_id().unwrap_or_default().to_owned(),
        resource_owner: attachment.resource_owner_id().and_then(AccountId::parse),
        state: word(attachment.state()).to_owned(),
        route_table: association.and_then(|own| text(own.transit_gateway_route_table_id())),
        ..TransitAttachment::default()
    })
}

/// Only what the general listing lacks.
pub fn vpc_attachment(attachment: &sdk::TransitGatewayVpcAttachment) -> Option<TransitAttachment> {
    let options = attachment.options();
    Some(TransitAttachment {
        id: text(attachment.transit_gateway_attachment_id())?,
        subnets: attachment.subnet_ids().to_vec(),
        supports_references: word(options.and_then(|own| own.security_group_referencing_support())) == "enable",
        supports_ipv6: word(options.and_then(|own| own.ipv6_support())) == "enable",
        ..TransitAttachment::default()
    })
}

pub fn transit_route(route: &sdk::TransitGatewayRoute) -> Option<TransitRoute> {
    let attachments = route.transit_gateway_attachments().iter();
    Some(TransitRoute {
        destination: destination(&[route.destination_cidr_block()], route.prefix_list_id())?,
        attachments: attachments.filter_map(|own| text(own.transit_gateway_attachment_id())).collect(),
        state: RouteState::of(word(route.state())),
        is_propagated: word(route.r#type()) == "propagated",
    })
}
