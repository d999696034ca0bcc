//! What can be an end of a path.

use super::{ask, assert_answer, demo_with, report};
use crate::analysis::ReviewContext;
use crate::analysis::reach::Network;
use crate::demo::{FakeInterface, FakeRegion};
use crate::engine::ReadSet;
use crate::testing::{Rig, assert_says};
use crate::workflow::load;

fn interface<'a>(region: &'a mut FakeRegion, address: &str) -> &'a mut FakeInterface {
    region.interfaces.iter_mut().find(|own| own.address == address).unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_address_that_nothing_holds_cannot_connect() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("app 10.0.2.99 postgres", &snapshot, "no", &["no interface there has the address 10.0.2.99"]);
    assert_answer("10.0.1.99 endpoints https", &snapshot, "no", &["no interface there has"]);
}

#[tokio::test(start_paused = true)]
async fn in_a_shared_vpc_an_address_may_be_another_accounts() {
    let snapshot = demo_with(|region| region.routing.subnets[2].owner = Some("777788889999".to_owned())).await;
    assert_answer("app 10.0.2.99 postgres", &snapshot, "unknown", &["cannot see which interface"]);
}

#[tokio::test(start_paused = true)]
async fn an_address_in_a_delegated_prefix_is_its_interfaces() {
    let snapshot = demo_with(|region| interface(region, "10.0.1.21").prefixes.push("10.0.1.224/28".to_owned())).await;
    assert_answer("10.0.1.230 db-main postgres", &snapshot, "yes", &["storefront-1"]);
}

#[tokio::test(start_paused = true)]
async fn a_range_of_which_some_get_through_is_partly() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("10.0.1.0/24 db-main postgres", &snapshot, "partly", &["Gets through:", "Does not get through:"]);
}

#[tokio::test(start_paused = true)]
async fn ports_of_which_some_get_through_are_partly() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("app db-main tcp 5432-5433", &snapshot, "partly", &["on tcp 5433"]);
}

#[tokio::test(start_paused = true)]
async fn an_interface_without_groups_is_an_end() {
    let snapshot = demo_with(|region| interface(region, "10.0.1.60").groups.clear()).await;
    assert_answer("bastion WIN-ADMIN01 tcp 1", &snapshot, "yes", &["it has no security groups"]);
}

#[tokio::test(start_paused = true)]
async fn a_group_without_interfaces_is_answered_for_a_future_member() {
    let snapshot = demo_with(|_| ()).await;
    assert_answer("prod/default endpoints https", &snapshot, "unknown", &["future member"]);
    assert_answer("prod/default cache redis", &snapshot, "no", &[]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_function_is_an_end() {
    let snapshot = demo_with(|region| region.interfaces.retain(|own| own.address != "10.0.1.90")).await;
    assert_answer(
        "invoice-run shop-db postgres",
        &snapshot,
        "yes",
        &["Lambda function invoice-run to database shop-db"],
    );
}

#[tokio::test(start_paused = true)]
async fn the_internet_is_both_ip_versions() {
    let snapshot = demo_with(|region| {
        interface(region, "10.0.0.10").ipv6 = Some("2001:db8:100::10".to_owned());
        interface(region, "10.0.0.11").ipv6 = Some("2001:db8:100::11".to_owned());
    })
    .await;
    assert_answer("internet storefront http", &snapshot, "partly", &[]);
    assert_answer("::/0 storefront https", &snapshot, "yes", &[]);
}

#[tokio::test(start_paused = true)]
async fn workloads_are_found_by_name_without_reading_everything() {
    let rig = Rig::demo().await;
    for (source, target, traffic) in
        [("orders", "orders-db", "mysql"), ("settlement", "db:ledger", "postgres"), ("app", "orders-internal", "https")]
    {
        let snapshot = load::read(&rig.session, &ReadSet::to_reach([source, target])).await.unwrap().snapshot;
        assert!(snapshot.all_interfaces().len() < 10);
        assert_answer(&format!("{source} {target} {traffic}"), &snapshot, "yes", &["ECS service"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_mistyped_name_gets_a_suggestion() {
    let snapshot = demo_with(|_| ()).await;
    let refusal = ask("app shop-bd postgres", &Network::of_one(&snapshot, &ReviewContext::default())).unwrap_err();
    assert_says(refusal.message, "did you mean shop-db?");
}

#[tokio::test(start_paused = true)]
async fn a_review_calls_a_database_by_its_name() {
    let rig = Rig::demo().await;
    rig.add("db-main", "in postgres bastion").await.unwrap();
    assert_says(rig.verdict().await, "1 interface: database shop-db");
}

#[tokio::test(start_paused = true)]
async fn no_rule_for_everyone_is_suggested_to_someone_who_asks_about_the_internet() {
    let snapshot = demo_with(|_| ()).await;
    for words in [
        "internet jump-1 https",
        "internet partners https",
        "card-vault-1 internet https",
        "0.0.0.0/0 db-main postgres",
    ] {
        let rules = report(words, &snapshot).missing_rules;
        assert!(rules.iter().all(|missing| missing.rule.key.peer.net().is_none()), "{words}: {rules:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fix_does_not_open_every_group_in_a_range() {
    let snapshot = demo_with(|_| ()).await;
    assert_eq!(report("bastion 10.0.0.0/16 tcp 2222", &snapshot).missing_rules, []);
    assert_eq!(report("10.0.0.0/16 db-main tcp 2222", &snapshot).missing_rules.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_public_load_balancer_connects_from_its_private_addresses() {
    assert_answer("lb:storefront storefront-1 tcp 8080", &demo_with(|_| ()).await, "yes", &[]);
}

#[tokio::test(start_paused = true)]
async fn a_function_accepts_no_connections() {
    assert_answer("bastion lambda:invoice-run https", &demo_with(|_| ()).await, "no", &["accepts no connections"]);
}

#[tokio::test(start_paused = true)]
async fn a_range_takes_in_the_interfaces_whose_public_address_it_has() {
    assert_answer("bastion 203.0.113.48/28 tcp 3306", &demo_with(|_| ()).await, "partly", &["jump-1"]);
}
