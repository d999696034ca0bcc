//! What the internet can reach, and who says so.

use super::demo_with;
use crate::analysis::ReviewContext;
use crate::analysis::audit::audit;
use crate::analysis::exposure::Exposure;
use crate::analysis::reach::exposed::openings;
use crate::analysis::unknown;
use crate::demo::{FakeAclEntry, FakeInterface};
use crate::engine::ReadSet;
use crate::model::{Known, Snapshot};
use crate::testing::{Rig, assert_says, noon};
use crate::workflow::load;

fn exposed_at(name: &str, snapshot: &Snapshot) -> Vec<String> {
    let mut lines = Vec::new();
    for opening in openings(snapshot, &ReviewContext::default()) {
        let via = opening.via.map(|via| format!(" via {via}")).unwrap_or_default();
        let doubt = if opening.doubt.is_some() { "?" } else { "" };
        if snapshot.holder_of_id(&opening.interface) == name {
            lines.push(format!("{} {}{via}{doubt}", opening.traffic, opening.peer));
        }
    }
    lines
}

#[tokio::test(start_paused = true)]
async fn a_private_instance_is_exposed_through_its_load_balancer() {
    assert_eq!(exposed_at("storefront-2", &demo_with(|_| ()).await), ["tcp 8080 0.0.0.0/0 via storefront"]);
}

#[tokio::test(start_paused = true)]
async fn a_rule_for_the_world_exposes_nothing_without_a_public_address() {
    assert_eq!(exposed_at("WIN-ADMIN01", &demo_with(|_| ()).await), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_network_acl_takes_its_ports_out_of_what_is_exposed() {
    let deny = FakeAclEntry {
        number: 1,
        action: "deny".to_owned(),
        protocol: "17".to_owned(),
        ports: Some((60001, 60009)),
        cidr: "0.0.0.0/0".to_owned(),
        egress: false,
    };
    let exposed = exposed_at("jump-1", &demo_with(|region| region.acls[0].entries.push(deny)).await);
    let mosh: Vec<_> = exposed.iter().filter(|line| line.contains("203.0.113.9/")).collect();
    assert_eq!(mosh, ["udp 60000 203.0.113.9/32", "udp 60010 203.0.113.9/32"]);
}

#[tokio::test(start_paused = true)]
async fn without_routes_a_public_address_is_listed_as_unknown() {
    let snapshot = Snapshot { topology: Default::default(), ..demo_with(|_| ()).await };
    assert_eq!(exposed_at("jump-1", &snapshot)[0], "tcp 22 0.0.0.0/0?");
}

#[tokio::test(start_paused = true)]
async fn the_audit_keeps_a_rule_for_the_world_that_has_no_path_and_ranks_it_lower() {
    let rig = Rig::demo().await;
    let snapshot = rig.snapshot().await;
    let issues = audit(&snapshot, &rig.session.config().review_context(), noon());
    let open = issues.iter().filter(|issue| issue.finding.code == "open-to-world");
    let ranked: Vec<_> = open.map(|issue| (snapshot.name_of(&issue.finding.resource), issue.exposure)).collect();
    assert_eq!(ranked[..2], [("bastion", Exposure::Public), ("windows-admin", Exposure::Attached)]);
}

async fn verdict_on(command: &str) -> String {
    let rig = Rig::demo().await;
    rig.say(command).await.unwrap();
    rig.verdict().await
}

#[tokio::test(start_paused = true)]
async fn a_review_says_what_a_rule_newly_exposes() {
    let verdict = verdict_on("add bastion 'in https 0.0.0.0/0'").await;
    assert_says(verdict, "The internet has a path to jump-1 on tcp 443, at 203.0.113.50");
}

#[tokio::test(start_paused = true)]
async fn a_review_says_what_a_rule_newly_exposes_through_a_load_balancer() {
    let rig = Rig::demo().await;
    rig.carry_out("remove app 'in tcp 8080 web'").await;
    rig.add("app", "in tcp 8080 10.0.0.0/24").await.unwrap();
    assert_says(rig.verdict().await, "on tcp 8080, through the load balancer storefront");
}

#[tokio::test(start_paused = true)]
async fn a_review_says_what_attaching_a_group_newly_exposes() {
    assert_says(verdict_on("attach jump-1 web").await, "path to jump-1");
}

#[tokio::test(start_paused = true)]
async fn a_review_claims_no_exposure_where_there_is_no_path() {
    assert!(!verdict_on("add cache 'in https 0.0.0.0/0'").await.contains("[exposes]"));
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_whose_targets_are_unread_leaves_a_doubt() {
    let mut snapshot = demo_with(|_| ()).await;
    assert_eq!(unknown::exposure(&snapshot), None);
    snapshot.balancers = Known::Unread;
    assert_says(unknown::exposure(&snapshot).unwrap(), "the targets of the load balancer");
}

#[tokio::test(start_paused = true)]
async fn an_unhealthy_target_is_exposed_too() {
    let second = "i-0a11ce0000000002".to_owned();
    let snapshot = demo_with(|region| {
        region.balancers[0].target_groups[0].targets.retain(|id| *id != second);
        region.balancers[0].target_groups[0].unhealthy.push(second);
    });
    assert_eq!(exposed_at("storefront-2", &snapshot.await), ["tcp 8080 0.0.0.0/0 via storefront"]);
}

#[tokio::test(start_paused = true)]
async fn an_acl_that_stops_only_the_usual_replies_does_not_clear_a_host() {
    let deny = FakeAclEntry {
        number: 1,
        action: "deny".to_owned(),
        protocol: "17".to_owned(),
        ports: Some((0, 65535)),
        cidr: "0.0.0.0/0".to_owned(),
        egress: true,
    };
    let exposed = exposed_at("jump-1", &demo_with(|region| region.acls[0].entries.push(deny)).await);
    assert!(exposed.contains(&"udp 51820 203.0.113.41/32?".to_owned()), "{exposed:?}");
}

fn entrance(kind: &str) -> FakeInterface {
    FakeInterface {
        id: "eni-0ed9e".to_owned(),
        kind: Some(kind.to_owned()),
        subnet: "subnet-app".to_owned(),
        address: "10.0.1.250".to_owned(),
        ..FakeInterface::default()
    }
}

async fn with_entrance(kind: &str) -> Snapshot {
    demo_with(|region| region.interfaces.push(entrance(kind))).await
}

#[tokio::test(start_paused = true)]
async fn an_internal_load_balancer_may_be_exposed_through_cloudfront_or_api_gateway() {
    let balancer = "load balancer orders-internal";
    assert_eq!(exposed_at(balancer, &with_entrance("interface").await), [""; 0]);
    for kind in ["cloudfront_managed", "api_gateway_managed"] {
        assert_eq!(exposed_at(balancer, &with_entrance(kind).await), ["tcp 443 0.0.0.0/0?"], "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_targets_of_an_internal_load_balancer_may_be_exposed_with_it() {
    let rig = Rig::demo().await;
    rig.stand_in.change(|region| region.interfaces.push(entrance("cloudfront_managed")));
    let snapshot = load::read(&rig.session, &ReadSet::to_audit()).await.unwrap().snapshot;
    let openings = openings(&snapshot, &ReviewContext::default());
    let behind = openings.iter().filter(|opening| opening.via.as_deref() == Some("orders-internal"));
    let found: Vec<String> = behind.map(|opening| format!("{} {}", opening.address, opening.traffic)).collect();
    assert_eq!(found, ["10.0.1.72 tcp 3000", "10.0.1.71 tcp 3000"]);
}

#[tokio::test(start_paused = true)]
async fn global_accelerator_may_expose_a_private_instance_that_allows_public_addresses() {
    let snapshot = with_entrance("global_accelerator_managed").await;
    assert_eq!(exposed_at("WIN-ADMIN01", &snapshot), ["tcp 3389 pl-0c0ffee0000000002?", "tcp 5986 192.0.2.0/26?"]);
    assert_eq!(exposed_at("load balancer orders-internal", &snapshot), [""; 0]);
}
