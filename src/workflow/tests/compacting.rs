//! Compacting a group, down to the calls.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{IN_USE, scattered, web_in_use};
use crate::demo::{FakeRegion, WriteObserver};
use crate::testing::{Rig, assert_says, seed};

/// For each of the ports 1 to 3, a bit for each address of 10.0.0.0/26 that a rule admits.
fn admitted(region: &FakeRegion) -> [u64; 3] {
    [1, 2, 3].map(|port| admitted_on(port, region))
}

fn admitted_on(port: i32, region: &FakeRegion) -> u64 {
    let mut hosts = 0;
    for rule in region.groups.values().flat_map(|group| &group.rules) {
        if !(rule.from..=rule.to).contains(&port) {
            continue;
        }
        let peer: ipnet::Ipv4Net = rule.peer.parse().unwrap();
        for host in 0..64 {
            if peer.contains(&Ipv4Addr::new(10, 0, 0, host)) {
                hosts |= 1 << host;
            }
        }
    }
    hosts
}

/// Up to 14 rules for small ranges, many of which touch or overlap.
fn random_rules(seed: u64) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut rules = BTreeSet::new();
    for _ in 0..14 {
        let host_bits = rng.u8(..3);
        let port = rng.u8(1..3);
        let first_host = rng.u8(..32) >> host_bits << host_bits;
        rules.insert(format!("in tcp {port} 10.0.0.{first_host}/{}", 32 - host_bits));
    }
    rules.into_iter().collect()
}

#[tokio::test(start_paused = true)]
async fn a_full_group_is_compacted_with_no_gap_and_comes_back_whole() {
    for number in 0..60 {
        let rules = random_rules(number);
        let quota = format!("quota = {}", rules.len());
        let rig = Rig::seeded(&seed(&quota, &[("web", IN_USE, rules.clone())])).await;
        let before = admitted(&rig.stand_in.truth());
        let state = rig.state().await;
        let is_lossless = number % 2 == 0;

        let is_undoing = Arc::new(AtomicBool::new(false));
        let may_leave_gap = Arc::clone(&is_undoing);
        let check_write = move |_: &str, body: &str, region: &FakeRegion| {
            if may_leave_gap.load(Ordering::Relaxed) {
                return;
            }
            let now = admitted(region);
            let keeps_all = before.into_iter().zip(now).all(|(was, is)| was & !is == 0);
            assert!(keeps_all, "seed {number}: {body} leaves a gap");
            if is_lossless {
                assert_eq!(now, before, "seed {number}: {body} admits more");
            }
        };
        rig.stand_in.observer.set(WriteObserver(Box::new(check_write))).unwrap();

        rig.carry_out(if is_lossless { "compact web" } else { "compact web --fit 4" }).await;
        let most_rules = if is_lossless { rules.len() - 1 } else { 4 };
        assert!(rig.rules("web").await.len() <= most_rules, "seed {number}");

        is_undoing.store(true, Ordering::Relaxed);
        rig.undo(1).await;
        assert_eq!(rig.state().await, state, "seed {number}");
    }
}

#[tokio::test(start_paused = true)]
async fn rules_with_other_descriptions_or_expiries_stay_apart() {
    let rig = web_in_use("", &["in ssh 10.0.0.0 \"ann\"", "in ssh 10.0.0.1 \"bob\"", "in https 10.0.0.0"]).await;
    rig.add_for("web", "in https 10.0.0.1", Some(5)).await.unwrap();
    rig.apply().await;
    assert_says(rig.say("compact web").await.unwrap().concat(), "no rules can be merged");
    rig.carry_out("compact web --merge-descriptions").await;
    assert_eq!(
        rig.rules("web").await,
        ["in tcp 22 10.0.0.0/31 \"ann; bob\"", "in tcp 443 10.0.0.0/32", "in tcp 443 10.0.0.1/32"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_plan_over_the_quota_offers_compact_which_then_makes_it_fit_as_a_danger() {
    let rig = web_in_use("quota = 60", &[]).await;
    rig.add("web", &format!("in https {}", scattered(0, 70).join(","))).await.unwrap();
    assert_says(rig.verdict().await, "`compact web --fit 60` fits");
    rig.say("compact web --fit 60").await.unwrap();
    let codes: BTreeSet<String> = rig.codes().await.into_iter().collect();
    assert_eq!(codes, ["danger widens".to_owned()].into());
    assert!(rig.apply().await.run.is_complete());
    assert!(rig.rules("web").await.len() <= 60);
}

#[tokio::test(start_paused = true)]
async fn undoing_an_addition_that_was_merged_since_names_the_rule_that_still_allows_it() {
    let rig = web_in_use("", &["in ssh 10.0.0.0/25"]).await;
    rig.add("web", "in ssh 10.0.0.128/25").await.unwrap();
    rig.apply().await;
    rig.carry_out("compact web").await;
    let mut notes = rig.stage_undo(1).await.unwrap();
    notes.extend(rig.plan().await.merged.notes);
    assert_says(notes.join("\n"), "in tcp 22 10.0.0.0/24 still allows its traffic");
}
