//! State-machine tests: random schedules of runs, reverts, expiry, undo, colleagues, lagging reads, faults and
//! crashes, on small groups that are often full.
//!
//! [`steps`] says what can happen, [`play`] has the product do it, and [`oracle`] judges every write.
//! [`acts`] judges whether `undo` and `apply` do what their user meant.
//! [`fleet`] does the same over three accounts. [`team`] has two machines share an account.
//! `SGTUI_SCHEDULES` sets how many there are, and `SGTUI_SEED` which.

mod acts;
mod colleague;
mod commands;
mod fleet;
pub mod oracle;
mod packets;
mod play;
mod steps;
mod team;
mod wiring;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use steps::ScheduleScope;

/// The hard cases, each of which must come up.
const WANTED: [&str; 17] = [
    "bare undo",
    "undone",
    "leftovers stay behind",
    "IPv6",
    "ICMP",
    "repeated",
    "covered removal",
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
const WANTED_BEYOND_GROUPS: [&str; 6] = [
    "covered detachment",
    "CreateManagedPrefixList",
    "DeleteManagedPrefixList",
    "ModifyNetworkInterfaceAttribute",
    "DeleteNetworkAclEntry",
    "widens",
];

/// Plays one in `share` of the schedules, in which each of the `wanted` cases must come up.
fn play_all<S: Strategy>(
    number: u32,
    share: u32,
    schedule: S,
    play: impl AsyncFn(&S::Value) -> BTreeSet<String>,
    wanted: &[&str],
) {
    let schedules = setting("SGTUI_SCHEDULES", 2000);
    let seed = u64::from(setting("SGTUI_SEED", 0) * 2 + number);
    let config = Config {
        cases: schedules / share,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    };
    let seen = RefCell::new(BTreeMap::<String, usize>::new());
    let result = TestRunner::new(config).run(&schedule, |schedule| {
        fastrand::seed(seed);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        for case in runtime.block_on(play(&schedule)) {
            *seen.borrow_mut().entry(case).or_default() += 1;
        }
        Ok(())
    });
    if let Err(failure) = result {
        panic!("{failure}");
    }
    println!("Seen: {:?}", seen.borrow());
    let unseen: Vec<_> = wanted.iter().filter(|case| !seen.borrow().contains_key(**case)).collect();
    assert!(unseen.is_empty(), "some hard cases never came up: {unseen:?}");
}

#[test]
fn the_promises_hold_in_random_schedules_on_groups() {
    play_all(1, 2, steps::schedule(ScheduleScope::Groups), play::play, &WANTED);
}

#[test]
fn the_promises_hold_in_random_schedules_on_every_kind() {
    play_all(
        2,
        2,
        steps::schedule(ScheduleScope::Everything),
        play::play,
        &[&WANTED[..], &WANTED_BEYOND_GROUPS].concat(),
    );
}

#[test]
fn the_promises_hold_in_random_schedules_on_a_fleet() {
    play_all(
        3,
        8,
        fleet::schedule(),
        fleet::play,
        &["crash", "stopped partway", "undo", "kept", "reverted", "restored"],
    );
}

#[test]
fn the_promises_hold_in_random_schedules_on_two_machines() {
    let wanted = ["expired rule", "expired block", "released by the other", "power cut", "reverted", "extended"];
    play_all(4, 8, team::schedule(), team::play, &wanted);
}
