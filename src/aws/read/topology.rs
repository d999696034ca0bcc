//! Reads subnets, route tables and gateways.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types as sdk;
use futures_util::future::join_all;

use super::{PAGE_SIZE, all_readable, filter};
use crate::aws::retry::ReadImportance;
use crate::aws::{Aws, convert_topology as convert};
use crate::model::topology::{
    BlockMode, Endpoint, Exclusion, InternetGateway, NatGateway, Peering, RouteTable, Subnet, Topology,
    TransitAttachment, TransitGateway, TransitRoute,
};
use crate::model::{AwsError, ErrorKind, Known};

/// Route tables come in smaller pages than anything else.
const ROUTE_TABLES_PER_PAGE: i32 = 100;

/// Every page of one of EC2's listings. The SDK's requests share their method names but no trait.
macro_rules! list_all {
    ($aws:ident, $action:literal, $describe:ident($size:expr), $items:ident, $convert:expr) => {{
        let request = |token| $aws.impatient_ec2.$describe().max_results($size).set_next_token(token).send();
        let mut found = Vec::new();
        $aws.read_pages($action, ReadImportance::Optional, request, |page| {
            found.extend(page.$items().iter().map($convert));
            page.next_token
        })
        .await?;
        all_readable(found, concat!("a reply to ", $action))
    }};
}

impl Aws {
    /// Reads every part side by side.
    pub async fn topology(&self) -> Topology {
        let within_vpcs = async { tokio::join!(self.subnets(), self.route_tables(), self.endpoints()) };
        let gateways = async { tokio::join!(self.internet_gateways(), self.nat_gateways(), self.peerings()) };
        let transit = async { tokio::join!(self.transit_gateways(), self.transit_attachments()) };
        let (within_vpcs, gateways, transit, block_mode) =
            tokio::join!(Box::pin(within_vpcs), Box::pin(gateways), Box::pin(transit), Box::pin(self.block_mode()));

        let mut topology = Topology {
            subnets: within_vpcs.0.into(),
            route_tables: within_vpcs.1.into(),
            endpoints: within_vpcs.2.into(),
            internet_gateways: gateways.0.into(),
            nat_gateways: gateways.1.into(),
            peerings: gateways.2.into(),
            transit_gateways: transit.0.into(),
            transit_attachments: transit.1.into(),
            ..Topology::default()
        };
        topology.block_mode = settle_block_mode(block_mode, &topology);
        let exclusions = async {
            if topology.block_mode == Known::Read(BlockMode::Off) {
                Known::Unread
            } else {
                self.exclusions().await.into()
            }
        };
        let (routes, exclusions) = tokio::join!(Box::pin(self.routes_of_attachments(&topology)), Box::pin(exclusions));
        Topology { transit_routes: routes, exclusions, ..topology }
    }

    pub async fn subnets(&self) -> Result<Vec<Subnet>, AwsError> {
        list_all!(self, "DescribeSubnets", describe_subnets(PAGE_SIZE), subnets, convert::subnet)
    }

    async fn route_tables(&self) -> Result<Vec<RouteTable>, AwsError> {
        list_all!(
            self,
            "DescribeRouteTables",
            describe_route_tables(ROUTE_TABLES_PER_PAGE),
            route_tables,
            convert::route_table
        )
    }

    async fn endpoints(&self) -> Result<Vec<Endpoint>, AwsError> {
        list_all!(self, "DescribeVpcEndpoints", describe_vpc_endpoints(PAGE_SIZE), vpc_endpoints, convert::endpoint)
    }

    async fn internet_gateways(&self) -> Result<Vec<InternetGateway>, AwsError> {
        list_all!(
            self,
            "DescribeInternetGateways",
            describe_internet_gateways(PAGE_SIZE),
            internet_gateways,
            convert::internet_gateway
        )
    }

    async fn nat_gateways(&self) -> Result<Vec<NatGateway>, AwsError> {
        list_all!(self, "DescribeNatGateways", describe_nat_gateways(PAGE_SIZE), nat_gateways, convert::nat_gateway)
    }

    async fn peerings(&self) -> Result<Vec<Peering>, AwsError> {
        list_all!(
            self,
            "DescribeVpcPeeringConnections",
            describe_vpc_peering_connections(PAGE_SIZE),
            vpc_peering_connections,
            convert::peering
        )
    }

    async fn transit_gateways(&self) -> Result<Vec<TransitGateway>, AwsError> {
        list_all!(
            self,
            "DescribeTransitGateways",
            describe_transit_gateways(PAGE_SIZE),
            transit_gateways,
            convert::transit_gateway
        )
    }

    /// One listing has each attachment's route table, and another the subnets and options of those for a VPC.
    async fn transit_attachments(&self) -> Result<Vec<TransitAttachment>, AwsError> {
        let general = async {
            list_all!(
                self,
                "DescribeTransitGatewayAttachments",
                describe_transit_gateway_attachments(PAGE_SIZE),
                transit_gateway_attachments,
                convert::attachment
            )
        };
        let of_vpcs = async {
            list_all!(
                self,
                "DescribeTransitGatewayVpcAttachments",
                describe_transit_gateway_vpc_attachments(PAGE_SIZE),
                transit_gateway_vpc_attachments,
                convert::vpc_attachment
            )
        };
        let (mut attachments, of_vpcs) = tokio::try_join!(general, of_vpcs)?;
        for details in of_vpcs {
            if let Some(attachment) = attachments.iter_mut().find(|own| own.id == details.id) {
                attachment.subnets = details.subnets;
                attachment.supports_references = details.supports_references;
                attachment.supports_ipv6 = details.supports_ipv6;
            }
        }
        Ok(attachments)
    }

    /// A table that no attachment is associated with routes nothing.
    async fn routes_of_attachments(&self, topology: &Topology) -> BTreeMap<String, Known<Vec<TransitRoute>>> {
        let attachments = topology.transit_attachments.items();
        let tables: BTreeSet<&String> = attachments.filter_map(|attachment| attachment.route_table.as_ref()).collect();
        let mut reads = Vec::new();
        for table in tables {
            reads.push(async move { (table.clone(), Known::from(self.transit_routes(table).await)) });
        }
        join_all(reads).await.into_iter().collect()
    }

    async fn transit_routes(&self, table: &str) -> Result<Vec<TransitRoute>, AwsError> {
        // The call needs a filter. Without `MaxResults` it returns as many routes as it can.
        let search = self.impatient_ec2.search_transit_gateway_routes().transit_gateway_route_table_id(table);
        let search = search.filters(filter("state", ["active", "blackhole"]));
        let request = |token| search.clone().set_next_token(token).send();
        let mut routes = Vec::new();
        let mut is_cut_short = false;
        self.pace.wait().await;
        self.read_pages("SearchTransitGatewayRoutes", ReadImportance::Optional, request, |page| {
            routes.extend(page.routes().iter().map(convert::transit_route));
            is_cut_short = page.additional_routes_available == Some(true);
            page.next_token
        })
        .await?;
        if is_cut_short {
            return Err(AwsError::new(ErrorKind::Broken, format!("AWS returns only some of the routes of {table}")));
        }
        all_readable(routes, "a route of a transit gateway")
    }

    async fn block_mode(&self) -> Result<BlockMode, AwsError> {
        let request = || self.impatient_ec2.describe_vpc_block_public_access_options().send();
        let reply = self.read("DescribeVpcBlockPublicAccessOptions", ReadImportance::Optional, request).await?;
        let mode = reply
            .vpc_block_public_access_options()
            .and_then(sdk::VpcBlockPublicAccessOptions::internet_gateway_block_mode);
        Ok(mode.map_or(BlockMode::Off, |mode| convert::block_mode(mode.as_str())))
    }

    async fn exclusions(&self) -> Result<Vec<Exclusion>, AwsError> {
        list_all!(
            self,
            "DescribeVpcBlockPublicAccessExclusions",
            describe_vpc_block_public_access_exclusions(PAGE_SIZE),
            vpc_block_public_access_exclusions,
            convert::exclusion
        )
    }
}

/// A server that neither knows the call nor says anything of the setting in its subnets has no Block Public Access.
fn settle_block_mode(read: Result<BlockMode, AwsError>, topology: &Topology) -> Known<BlockMode> {
    let no_subnet_has_it = topology.subnets.get().is_some_and(|all| all.iter().all(|own| own.block_mode.is_none()));
    match read {
        Err(error) if no_subnet_has_it && matches!(error.kind, ErrorKind::Rejected | ErrorKind::Broken) => {
            Known::Read(BlockMode::Off)
        }
        read => read.into(),
    }
}
