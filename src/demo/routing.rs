//! The stand-in's subnets, route tables and gateways. They cannot be changed.

use serde::{Deserialize, Serialize};

use super::account::FakeRegion;
use super::describe::Pages;
use super::form::Refusal;
use super::xml::Xml;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakeRouting {
    pub subnets: Vec<FakeSubnet>,
    pub route_tables: Vec<FakeRouteTable>,
    /// Each ID, with the VPC that it is attached to.
    pub internet_gateways: Vec<(String, String)>,
    pub nat_gateways: Vec<FakeNatGateway>,
    pub peerings: Vec<FakePeering>,
    /// Each ID, with the name of its service.
    pub endpoints: Vec<(String, String)>,
    pub transit_gateways: Vec<FakeTransitGateway>,
    pub attachments: Vec<FakeAttachment>,
    /// By the ID of their table.
    pub transit_routes: Vec<(String, FakeRoute)>,
    /// As EC2 writes it; by default `off`.
    pub block_mode: Option<String>,
    /// Each VPC's or subnet's ID, with what it is allowed.
    pub exclusions: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakeSubnet {
    pub id: String,
    pub name: Option<String>,
    pub vpc: String,
    pub cidr: String,
    pub ipv6: Option<String>,
    /// By default `a`.
    pub zone: Option<String>,
    /// If it is another account's.
    pub owner: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakeRouteTable {
    pub id: String,
    pub name: Option<String>,
    pub vpc: String,
    /// Subnets and gateways. Without any, it is the main table.
    pub serves: Vec<String>,
    /// Besides the local ones.
    pub routes: Vec<FakeRoute>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakeRoute {
    /// A range or a prefix list.
    pub to: String,
    pub via: String,
    pub is_blackhole: bool,
    pub is_propagated: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakeNatGateway {
    pub id: String,
    pub subnet: String,
    pub address: String,
    pub public_address: Option<String>,
    /// By default `available`.
    pub state: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakePeering {
    pub id: String,
    /// The requester and the accepter: each one's VPC, range and region.
    pub sides: [(String, String, String); 2],
    /// By default `active`.
    pub state: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakeTransitGateway {
    pub id: String,
    pub name: Option<String>,
    /// If it is another account's, whose routes are then hidden.
    pub owner: Option<String>,
    pub supports_references: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FakeAttachment {
    pub id: String,
    pub gateway: String,
    /// A VPC, a VPN or another transit gateway.
    pub resource: String,
    pub owner: Option<String>,
    pub route_table: Option<String>,
    pub subnets: Vec<String>,
    pub supports_references: bool,
    pub lacks_ipv6: bool,
}

impl FakeSubnet {
    pub fn zone(&self) -> &str {
        self.zone.as_deref().unwrap_or("a")
    }
}

impl FakeRouting {
    pub fn subnet(&self, id: &str) -> Option<&FakeSubnet> {
        self.subnets.iter().find(|subnet| subnet.id == id)
    }
}

fn switch(is_on: bool) -> &'static str {
    if is_on { "enable" } else { "disable" }
}

/// Says whether the action is one of these reads.
pub fn answer(xml: &mut Xml, region: &FakeRegion, account: &str, pages: &Pages) -> Result<bool, Refusal> {
    let routing = &region.routing;
    let block_mode = routing.block_mode.as_deref().unwrap_or("off");
    match pages.form.action() {
        "DescribeSubnets" => pages.write(xml, "subnetSet", &routing.subnets, |xml, subnet| {
            write_subnet(xml, subnet, account, block_mode);
        })?,
        "DescribeRouteTables" => {
            pages.write(xml, "routeTableSet", &routing.route_tables, |xml, table| write_table(xml, table, region))?;
        }
        "DescribeInternetGateways" => {
            pages.write(xml, "internetGatewaySet", &routing.internet_gateways, |xml, (id, vpc)| {
                xml.field("internetGatewayId", id).list("attachmentSet", [vpc], |xml, vpc| {
                    xml.field("vpcId", vpc).field("state", "available");
                });
            })?
        }
        "DescribeNatGateways" => {
            pages.write(xml, "natGatewaySet", &routing.nat_gateways, |xml, gateway| {
                write_nat_gateway(xml, gateway, routing)
            })?;
        }
        "DescribeVpcPeeringConnections" => {
            pages.write(xml, "vpcPeeringConnectionSet", &routing.peerings, write_peering)?
        }
        "DescribeVpcEndpoints" => pages.write(xml, "vpcEndpointSet", &routing.endpoints, |xml, (id, service)| {
            xml.field("vpcEndpointId", id).field("serviceName", service).field("state", "available");
        })?,
        "DescribeVpcBlockPublicAccessOptions" => {
            xml.nest("vpcBlockPublicAccessOptions", |xml| {
                xml.field("internetGatewayBlockMode", block_mode);
            });
        }
        "DescribeVpcBlockPublicAccessExclusions" => {
            pages.write(xml, "vpcBlockPublicAccessExclusionSet", &routing.exclusions, |xml, (id, mode)| {
                let kind = id.split('-').next().unwrap_or_default();
                xml.field("resourceArn", format!("arn:aws:ec2:{}:{account}:{kind}/{id}", super::HOME_REGION));
                xml.field("internetGatewayExclusionMode", mode).field("state", "create-complete");
            })?;
        }
        _ => return answer_about_transit(xml, routing, account, pages),
    }
    Ok(true)
}

fn answer_about_transit(xml: &mut Xml, routing: &FakeRouting, account: &str, pages: &Pages) -> Result<bool, Refusal> {
    match pages.form.action() {
        "DescribeTransitGateways" => {
            pages.write(xml, "transitGatewaySet", &routing.transit_gateways, |xml, gateway| {
                xml.field("transitGatewayId", &gateway.id)
                    .field("ownerId", gateway.owner.as_deref().unwrap_or(account));
                xml.name_tag(gateway.name.as_deref()).nest("options", |xml| {
                    xml.field("securityGroupReferencingSupport", switch(gateway.supports_references));
                });
            })?
        }
        "DescribeTransitGatewayAttachments" => {
            pages.write(xml, "transitGatewayAttachments", &routing.attachments, |xml, own| {
                write_attachment(xml, own, account)
            })?;
        }
        "DescribeTransitGatewayVpcAttachments" => {
            let of_vpcs = routing.attachments.iter().filter(|attachment| attachment.resource.starts_with("vpc-"));
            pages.write(xml, "transitGatewayVpcAttachments", of_vpcs, |xml, attachment| {
                xml.field("transitGatewayAttachmentId", &attachment.id);
                xml.list("subnetIds", &attachment.subnets, |xml, id| xml.raw(id)).nest("options", |xml| {
                    xml.field("securityGroupReferencingSupport", switch(attachment.supports_references));
                    xml.field("ipv6Support", switch(!attachment.lacks_ipv6));
                });
            })?;
        }
        "SearchTransitGatewayRoutes" => {
            pages.form.required("Filter.1.Name")?;
            let table = pages.form.required("TransitGatewayRouteTableId")?;
            let routes = routing.transit_routes.iter().filter(|(own, _)| own == table);
            pages.write(xml, "routeSet", routes, |xml, (_, route)| write_transit_route(xml, route))?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn write_subnet(xml: &mut Xml, subnet: &FakeSubnet, account: &str, block_mode: &str) {
    xml.field("subnetId", &subnet.id).field("vpcId", &subnet.vpc).field("cidrBlock", &subnet.cidr);
    xml.field("availabilityZone", subnet.zone()).field("ownerId", subnet.owner.as_deref().unwrap_or(account));
    xml.name_tag(subnet.name.as_deref()).list("ipv6CidrBlockAssociationSet", &subnet.ipv6, |xml, cidr| {
        xml.field("ipv6CidrBlock", cidr);
    });
    xml.nest("blockPublicAccessStates", |xml| {
        xml.field("internetGatewayBlockMode", block_mode);
    });
}

fn write_table(xml: &mut Xml, table: &FakeRouteTable, region: &FakeRegion) {
    xml.field("routeTableId", &table.id).field("vpcId", &table.vpc).name_tag(table.name.as_deref());
    if table.serves.is_empty() {
        xml.list("associationSet", [true], |xml, is_main| {
            xml.field("main", is_main);
        });
    } else {
        xml.list("associationSet", &table.serves, |xml, id| {
            xml.field(if id.starts_with("igw-") { "gatewayId" } else { "subnetId" }, id).field("main", false);
        });
    }

    let vpc = region.vpcs.iter().filter(|vpc| vpc.id == table.vpc);
    let ranges = vpc.flat_map(|vpc| [Some(&vpc.cidr), vpc.ipv6.as_ref()]).flatten();
    let local = ranges.map(|range| FakeRoute { to: range.clone(), via: "local".to_owned(), ..FakeRoute::default() });
    xml.list("routeSet", local.chain(table.routes.iter().cloned()), |xml, route| {
        let destination = match &route.to {
            list if list.starts_with("pl-") => "destinationPrefixListId",
            range if range.contains(':') => "destinationIpv6CidrBlock",
            _ => "destinationCidrBlock",
        };
        let target = match route.via.split('-').next().unwrap_or_default() {
            "eigw" => "egressOnlyInternetGatewayId",
            "nat" => "natGatewayId",
            "pcx" => "vpcPeeringConnectionId",
            "tgw" => "transitGatewayId",
            "eni" => "networkInterfaceId",
            _ => "gatewayId",
        };
        xml.field(destination, &route.to).field(target, &route.via);
        xml.field("state", if route.is_blackhole { "blackhole" } else { "active" });
        xml.field("origin", if route.is_propagated { "EnableVgwRoutePropagation" } else { "CreateRoute" });
    });
}

fn write_nat_gateway(xml: &mut Xml, gateway: &FakeNatGateway, routing: &FakeRouting) {
    xml.field("natGatewayId", &gateway.id).field("subnetId", &gateway.subnet);
    xml.optional("vpcId", routing.subnet(&gateway.subnet).map(|subnet| &subnet.vpc));
    xml.field("state", gateway.state.as_deref().unwrap_or("available"));
    xml.list("natGatewayAddressSet", [gateway], |xml, gateway| {
        xml.field("privateIp", &gateway.address).optional("publicIp", gateway.public_address.as_ref());
    });
}

fn write_peering(xml: &mut Xml, peering: &FakePeering) {
    xml.field("vpcPeeringConnectionId", &peering.id).nest("status", |xml| {
        xml.field("code", peering.state.as_deref().unwrap_or("active"));
    });
    for (element, (vpc, cidr, region)) in ["requesterVpcInfo", "accepterVpcInfo"].into_iter().zip(&peering.sides) {
        xml.nest(element, |xml| {
            xml.field("vpcId", vpc).field("cidrBlock", cidr).field("region", region);
        });
    }
}

fn write_attachment(xml: &mut Xml, attachment: &FakeAttachment, account: &str) {
    let kind = match attachment.resource.split('-').next().unwrap_or_default() {
        "tgw" => "peering",
        kind => kind,
    };
    xml.field("transitGatewayAttachmentId", &attachment.id).field("transitGatewayId", &attachment.gateway);
    xml.field("resourceType", kind).field("resourceId", &attachment.resource).field("state", "available");
    xml.field("resourceOwnerId", attachment.owner.as_deref().unwrap_or(account));
    if let Some(table) = &attachment.route_table {
        xml.nest("association", |xml| {
            xml.field("transitGatewayRouteTableId", table).field("state", "associated");
        });
    }
}

fn write_transit_route(xml: &mut Xml, route: &FakeRoute) {
    xml.field(if route.to.starts_with("pl-") { "prefixListId" } else { "destinationCidrBlock" }, &route.to);
    xml.field("state", if route.is_blackhole { "blackhole" } else { "active" });
    xml.field("type", if route.is_propagated { "propagated" } else { "static" });
    xml.list("transitGatewayAttachments", route.via.split_whitespace(), |xml, id| {
        xml.field("transitGatewayAttachmentId", id);
    });
}
