//! Load balancers with and without cross-zone load balancing.

use super::{assert_answer, demo_with};
use crate::demo::{FakeInterface, FakeRegion};
use crate::model::Known;

/// The demo's `storefront` has its nodes in one zone, and its targets in another.
fn split_zones(region: &mut FakeRegion) {
    let subnet = region.routing.subnets.iter_mut().find(|subnet| subnet.id == "subnet-app").unwrap();
    subnet.zone = Some("b".to_owned());
}

fn as_network_balancer(region: &mut FakeRegion) {
    split_zones(region);
    let old = format!("ELB {}", region.balancers[0].path);
    region.balancers[0].path = "net/storefront/1".to_owned();
    for node in region.interfaces.iter_mut().filter(|interface| interface.description == old) {
        node.description = "ELB net/storefront/1".to_owned();
    }
}

fn with_a_node_in_each_zone(region: &mut FakeRegion) {
    as_network_balancer(region);
    region.balancers[0].is_internal = true;
    for node in region.interfaces.iter_mut().filter(|interface| interface.description == "ELB net/storefront/1") {
        node.public_address = None;
    }
    let first = region.interfaces.iter().find(|own| own.address == "10.0.0.10").unwrap().clone();
    region.interfaces.push(FakeInterface {
        id: "eni-0b".to_owned(),
        subnet: "subnet-app".to_owned(),
        address: "10.0.1.10".to_owned(),
        ..first
    });
}

#[tokio::test(start_paused = true)]
async fn by_default_a_network_balancer_does_not_use_a_target_in_another_zone() {
    let snapshot = demo_with(as_network_balancer).await;
    assert_answer("internet storefront https", &snapshot, "no", &["cross-zone load balancing is off"]);
}

#[tokio::test(start_paused = true)]
async fn a_network_balancer_can_turn_cross_zone_load_balancing_on() {
    let snapshot = demo_with(|region| {
        as_network_balancer(region);
        region.balancers[0].crosses_zones = true;
    });
    assert_answer("internet storefront https", &snapshot.await, "yes", &[]);
}

#[tokio::test(start_paused = true)]
async fn a_target_group_can_turn_cross_zone_load_balancing_off_for_an_application_balancer() {
    assert_answer("internet storefront https", &demo_with(split_zones).await, "yes", &[]);
    let snapshot = demo_with(|region| {
        split_zones(region);
        region.balancers[0].target_groups[0].crosses_zones = Some(false);
    });
    assert_answer("internet storefront https", &snapshot.await, "no", &["no target in the zone a"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_uses_the_name_does_not_come_to_a_node_without_targets() {
    let snapshot = demo_with(with_a_node_in_each_zone).await;
    assert_answer("bastion lb:storefront https", &snapshot, "yes", &["10.0.1.10"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_uses_the_address_does_come_to_a_node_without_targets() {
    let snapshot = demo_with(with_a_node_in_each_zone).await;
    assert_answer("bastion 10.0.0.10 https", &snapshot, "no", &["no target in the zone a"]);
}

#[tokio::test(start_paused = true)]
async fn a_target_in_another_zone_is_unknown_while_the_setting_is() {
    let mut snapshot = demo_with(as_network_balancer).await;
    let mut balancers = snapshot.all_balancers().to_vec();
    for balancer in &mut balancers {
        let mut groups: Vec<_> = balancer.target_groups.items().cloned().collect();
        for group in &mut groups {
            group.crosses_zones = Known::Unread;
        }
        balancer.target_groups = Known::Read(groups);
    }
    snapshot.balancers = Known::Read(balancers.into());
    assert_answer("internet storefront https", &snapshot, "unknown", &["whether cross-zone load balancing is on"]);
}
