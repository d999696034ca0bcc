//! Compacting a group, down to the calls.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{IN_USE, scattered, web_in_use};
use crate::demo::{Region, Witness};
use crate::testing::{Rig, assert_says, seed};

/// Those of 10.0.0.0/26 that a rule admits, for each of the ports 1 to 3.
fn admitted(region: &Region) -> [u64; 3] {
    [1, 2, 3].map(|port| {
        let rules = || {
            region.groups.values().flat_map(|group| &group.rules).filter(|rule| (rule.from..=rule.to).contains(&port))
        };
        let is_in = |host: &u8| {
            rules().any(|rule| rule.peer.parse::<ipnet::Ipv4Net>().unwrap().contains(&Ipv4Addr::new(10, 0, 0, *host)))
        };
        (0..64).filter(is_in).map(|host| 1 << host).sum()
    })
}

#[tokio::test(start_paused = true)]
async fn a_full_group_is_compacted_with_no_gap_and_comes_back_whole() {
    for number in 0..60 {
        let mut random = fastrand::Rng::with_seed(number);
        let mut line = |_| {
            let bits = random.u8(..3);
            format!("in tcp {} 10.0.0.{}/{}", random.u8(1..3), random.u8(..32) >> bits << bits, 32 - bits)
        };
        let rules = Vec::from_iter(std::collections::BTreeSet::from_iter((0..14).map(&mut line)));
        let rig = Rig::seeded(&seed(&format!("quota = {}", rules.len()), &[("web", IN_USE, rules.clone())])).await;
        let before = admitted(&rig.stand_in.truth());
        let state = rig.state().await;
        let is_lossless = number % 2 == 0;
        let is_undoing = Arc::new(AtomicBool::new(false));
        let may_gap = Arc::clone(&is_undoing);
        let see = move |_: &str, body: &str, region: &Region| {
            if may_gap.load(Ordering::Relaxed) {
                return;
            }
            let now = admitted(region);
            assert!(before.into_iter().zip(now).all(|(was, is)| was & !is == 0), "seed {number}: {body} leaves a gap");
            assert!(!is_lossless || now == before, "seed {number}: {body} admits more");
        };
        rig.stand_in.witness.set(Witness(Box::new(see))).unwrap();
        rig.carry_out(if is_lossless { "compact web" } else { "compact web --fit 4" }).await;
        assert!(rig.rules("web").await.len() <= if is_lossless { rules.len() - 1 } else { 4 }, "seed {number}");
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
    assert_says(rig.say("compact web").await.unwrap().concat(), "no rules need to merge");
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
    assert_says(rig.verdict().await, "try compact web, if need be with --fit 60");
    rig.say("compact web --fit 60").await.unwrap();
    assert_eq!(std::collections::BTreeSet::from_iter(rig.codes().await), ["danger widens".to_owned()].into());
    assert!(rig.apply().await.run.is_complete());
    assert!(rig.rules("web").await.len() <= 60);
}
