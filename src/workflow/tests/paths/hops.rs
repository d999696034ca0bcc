//! Each kind of hop, on the demo.

use std::sync::Arc;

use super::{ask, assert_answer, demo_with};
use crate::analysis::ReviewContext;
use crate::analysis::reach::{Network, Reachability};
use crate::demo::{FakeRegion, FakeRoute, FakeRouteTable};
use crate::engine::ReadSet;
use crate::model::{Known, Snapshot};
use crate::testing::Rig;
use crate::workflow::load;

fn route(to: &str, via: &str) -> FakeRoute {
    FakeRoute { to: to.to_owned(), via: via.to_owned(), ..FakeRoute::default() }
}

fn routes<'a>(region: &'a mut FakeRegion, table: &str) -> &'a mut Vec<FakeRoute> {
    let mut tables = region.routing.route_tables.iter_mut();
    &mut tables.find(|own| own.name.as_deref() == Some(table)).unwrap().routes
}

#[tokio::test(start_paused = true)]
async fn a_missing_rule_is_named() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("bastion db-main postgres", &snapshot, "no", &["Missing in db-main: in tcp 5432 bastion"]);
    assert_answer("app db-main postgres", &snapshot, "yes", &["in tcp 5432 app"]);
}

#[tokio::test(start_paused = true)]
async fn every_obstacle_is_named_with_the_route_that_is_missing() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer(
        "grafana card-vault-1 tcp 9100",
        &snapshot,
        "no",
        &[
            "Missing in network ACL acl-0da7a002: an outbound rule that allows the replies, on tcp 1024-65535, to 10.2.0.12",
            "Missing in route table data (rtb-0da7a0): a route for 10.2.0.0/16 to peering connection pcx-0a0001",
            "acl-0da7a002 out of subnet-data: no rule allows it",
        ],
    );
}

#[tokio::test(start_paused = true)]
async fn a_default_route_does_not_hide_the_route_that_is_missing() {
    let snapshot = demo_with(|region| routes(region, "tools").retain(|route| route.via != "pcx-0a0001")).await;
    assert_answer(
        "grafana app tcp 9100",
        &snapshot,
        "no",
        &["Missing in route table tools (rtb-0a0003): a route for 10.0.0.0/16"],
    );
}

#[tokio::test(start_paused = true)]
async fn vpcs_without_a_link_are_said_to_lack_one() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer(
        "storefront-test grafana syslog",
        &snapshot,
        "no",
        &["a peering connection or a transit gateway between VPC staging and VPC tools"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_peering_that_is_not_accepted_carries_nothing() {
    let snapshot = demo_with(|region| region.routing.peerings[0].state = Some("pending-acceptance".to_owned())).await;
    assert_answer("grafana app tcp 9100", &snapshot, "no", &["has not accepted it yet"]);
}

#[tokio::test(start_paused = true)]
async fn a_group_cannot_be_named_across_regions() {
    let snapshot = demo_with(|region| region.routing.peerings[0].sides[1].2 = "us-east-1".to_owned()).await;
    assert_answer(
        "grafana app tcp 9100",
        &snapshot,
        "no",
        &["the other end is in another region", "Missing in app: in tcp 9100 10.2.0.12/32"],
    );
}

#[tokio::test(start_paused = true)]
async fn traffic_that_leaves_by_a_nat_gateway_is_a_yes() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("app internet https", &snapshot, "yes", &["NAT gateway nat-0a0001", "goes out as 203.0.113.5"]);
}

#[tokio::test(start_paused = true)]
async fn an_internet_gateway_needs_a_public_address() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("grafana 192.0.2.1 https", &snapshot, "no", &["grafana has no public address"]);
    assert_answer("internet WIN-ADMIN01 rdp", &snapshot, "no", &["has no public address"]);
    assert_answer("internet bastion ssh", &snapshot, "yes", &["203.0.113.50"]);
}

#[tokio::test(start_paused = true)]
async fn a_group_as_a_peer_matches_no_public_address() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("jump-1 203.0.113.60 ssh", &snapshot, "no", &["is the public address of proxy"]);
}

#[tokio::test(start_paused = true)]
async fn a_gateway_endpoint_leads_to_its_service() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("billing-jobs 203.0.113.130 https", &snapshot, "yes", &["it leads to com.amazonaws.eu-west-1.s3"]);
}

#[tokio::test(start_paused = true)]
async fn an_interface_endpoint_leads_to_its_service() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("app vpce-0abc1234 https", &snapshot, "yes", &["secretsmanager"]);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_of_another_customers_service_is_unknown() {
    let snapshot =
        demo_with(|region| region.routing.endpoints[0].1 = "com.amazonaws.vpce.eu-west-1.vpce-svc-1".to_owned()).await;
    assert_answer("app endpoints https", &snapshot, "unknown", &["vpce-svc-1"]);
}

#[tokio::test(start_paused = true)]
async fn a_firewall_on_the_path_is_unknown_and_named() {
    let snapshot = demo_with(|region| routes(region, "private").push(route("10.0.2.0/24", "vpce-0f12e"))).await;
    assert_answer("app db-main postgres", &snapshot, "unknown", &["endpoint vpce-0f12e: it leads to a firewall"]);
}

#[tokio::test(start_paused = true)]
async fn a_firewall_behind_the_internet_gateway_is_unknown() {
    let snapshot = demo_with(|region| {
        let routes = vec![route("10.0.0.0/24", "vpce-0f12e")];
        let vpc = region.vpcs[0].id.clone();
        let table = FakeRouteTable {
            id: "rtb-edge".to_owned(),
            name: None,
            vpc,
            serves: vec!["igw-0a0001".to_owned()],
            routes,
        };
        region.routing.route_tables.push(table);
    })
    .await;
    assert_answer("192.0.2.1 bastion ssh", &snapshot, "unknown", &["route table rtb-edge"]);
}

#[tokio::test(start_paused = true)]
async fn a_vpn_is_unknown_and_named() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("10.40.0.9 ledger-api-1 ssh", &snapshot, "unknown", &["the VPN vpn-0ff1ce01"]);
}

#[tokio::test(start_paused = true)]
async fn a_vpc_that_was_not_read_is_unknown_and_named() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer(
        "app 10.8.2.10 postgres",
        &snapshot,
        "unknown",
        &["of account 222233334444, which sgtui has not read"],
    );
}

#[tokio::test(start_paused = true)]
async fn two_prefix_lists_that_tie_are_unknown() {
    let snapshot = demo_with(|region| {
        let twin = crate::demo::FakePrefixList {
            id: "pl-00000009".to_owned(),
            name: "twin".to_owned(),
            entries: vec!["10.40.0.0/20".to_owned()],
            ..Default::default()
        };
        region.prefix_lists.push(twin);
        routes(region, "private").push(route("pl-00000009", "nat-0a0001"));
    })
    .await;
    assert_answer("app 10.40.0.9 https", &snapshot, "unknown", &["AWS picks one of them at random"]);
}

#[tokio::test(start_paused = true)]
async fn block_public_access_stops_what_groups_and_routes_allow() {
    let snapshot = demo_with(|region| region.routing.block_mode = Some("block-ingress".to_owned())).await;
    assert_answer("internet bastion ssh", &snapshot, "no", &["VPC Block Public Access"]);
    assert_answer("app internet https", &snapshot, "yes", &[]);
}

#[tokio::test(start_paused = true)]
async fn amazon_dns_and_the_metadata_service_are_never_filtered() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("db-main 10.0.0.2 dns", &snapshot, "yes", &["Amazon DNS"]);
    assert_answer("db-main 169.254.169.254 http", &snapshot, "yes", &["never filter"]);
    assert_answer("db-main 169.254.169.254 ssh", &snapshot, "no", &["answers only on tcp 80"]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_only_some_client_ports_get_is_unknown() {
    let snapshot = demo_with(|region| region.acls[1].entries[3].ports = Some((32768, 65535))).await;
    assert_answer("app db-main postgres", &snapshot, "unknown", &["which port the client uses"]);
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_is_followed_to_its_targets() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer(
        "internet storefront https",
        &snapshot,
        "yes",
        &["From load balancer storefront (10.0.0.1", "in tcp 8080 web"],
    );
    assert_answer("internet storefront http", &snapshot, "yes", &["redirects by itself"]);
}

#[tokio::test(start_paused = true)]
async fn a_missing_listener_is_named() {
    let snapshot = demo_with(|region| region.balancers[0].listeners.truncate(1)).await;
    assert_answer(
        "internet storefront http",
        &snapshot,
        "no",
        &["Missing in load balancer storefront: a listener on tcp 80"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_target_group_without_targets_is_a_no() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("ansible registry https", &snapshot, "no", &["it has no target in service"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_for_a_network_balancers_group_is_what_its_target_lacks() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("198.51.100.10 partners https", &snapshot, "no", &["Missing in app: in tcp 8080 partner-api"]);
}

#[tokio::test(start_paused = true)]
async fn a_classic_load_balancer_is_unknown() {
    let snapshot = demo_with(|region| region.interfaces[0].description = "ELB old".to_owned()).await;
    assert_answer("internet old https", &snapshot, "unknown", &["sgtui does not know its listeners"]);
}

#[tokio::test(start_paused = true)]
async fn without_routes_a_yes_is_unknown_and_a_missing_rule_is_still_a_no() {
    let snapshot = Snapshot { topology: Arc::default(), ..demo_with(|_| ()).await };
    assert_answer("app db-main postgres", &snapshot, "unknown", &["Take a new snapshot"]);
    assert_answer("bastion db-main postgres", &snapshot, "no", &[]);
}

#[tokio::test(start_paused = true)]
async fn without_acls_the_answer_is_unknown() {
    let snapshot = Snapshot { acls: Known::Unread, ..demo_with(|_| ()).await };
    assert_answer("app db-main postgres", &snapshot, "unknown", &["network ACL out of subnet-app"]);
}

#[tokio::test(start_paused = true)]
async fn a_path_crosses_accounts_through_a_transit_gateway() {
    let rig = Rig::demo().await;
    let ends = ReadSet::to_reach(["etl-1", "db-main"]);
    let mut sites = Vec::new();
    for (member, ()) in rig.sites().await.sites {
        sites.push((member.name, load::read(&member.session, &ends).await.unwrap().snapshot));
    }
    let review_context = ReviewContext::default();
    let network = Network::new(sites.iter().map(|(name, snapshot)| (name.clone(), snapshot, &review_context)));
    let report = ask("etl-1 db-main postgres", &network).unwrap();
    let obstacles: Vec<_> = report.steps.iter().filter(|step| step.answer != Reachability::Yes).collect();
    assert_eq!(obstacles.iter().map(|step| &step.checkpoint).collect::<Vec<_>>(), ["acl-0da7a002 out of subnet-data"]);
    assert!(report.steps.iter().any(|step| step.reason == "10.0.0.0/16 goes to VPC prod"));
}
