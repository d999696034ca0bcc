//! State-machine tests: random schedules of runs, reverts, expiry, undo, colleagues, lagging reads, faults and
//! crashes, on small groups that are often full.
//!
//! [`steps`] says what can happen, [`play`] has the product do it, and [`oracle`] judges every write.
//! `SGTUI_SCHEDULES` sets how many there are, and `SGTUI_SEED` which.

mod colleague;
mod oracle;
mod play;
mod steps;
mod wiring;

use std::cell::RefCell;
use std::collections::BTreeMap;

use proptest::test_runner::{Config, RngSeed, TestRunner};
use steps::Reach;

/// The hard cases, each of which must come up.
const WANTED: [&str; 10] = [
    "access-gap",
    "revert-gap",
    "temporary-cover",
    "unsettled",
    "conflict",
    "crash",
    "skipped",
    "restored",
    "restored several",
    "CreateSecurityGroup",
];

fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

/// Those that come of lists, attachments and ACLs.
const WANTED_BEYOND_GROUPS: [&str; 5] = [
    "CreateManagedPrefixList",
    "DeleteManagedPrefixList",
    "ModifyNetworkInterfaceAttribute",
    "DeleteNetworkAclEntry",
    "widens",
];

fn play_half(half: u32, reach: Reach) {
    let (schedules, seed) = (setting("SGTUI_SCHEDULES", 2000), u64::from(setting("SGTUI_SEED", 0) * 2 + half));
    let config =
        Config { cases: schedules / 2, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
    let seen = RefCell::new(BTreeMap::<String, usize>::new());
    let result = TestRunner::new(config).run(&steps::schedule(reach), |schedule| {
        fastrand::seed(seed);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        for case in runtime.block_on(play::play(&schedule)) {
            *seen.borrow_mut().entry(case).or_default() += 1;
        }
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    println!("Seen: {:?}", seen.borrow());
    let more = WANTED_BEYOND_GROUPS.iter().filter(|_| reach == Reach::Everything);
    assert!(WANTED.iter().chain(more).all(|case| seen.borrow().contains_key(*case)), "some hard cases never came up");
}

#[test]
fn the_promises_hold_in_random_schedules_on_groups() {
    play_half(1, Reach::Groups);
}

#[test]
fn the_promises_hold_in_random_schedules_on_every_kind() {
    play_half(2, Reach::Everything);
}
