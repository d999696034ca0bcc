//! What verdicts and `tighten` promise, checked against the simulator. `SGTUI_ACCOUNTS` tries more accounts.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::simulator::{Crossing, DAY, END_OF_LOGS, GROUPS, SCANNERS, SimulatedFields, Simulation, Timeline, Troubles};
use crate::analysis::flows::RuleVerdict;
use crate::clock::Clock;
use crate::demo::FakeRegion;
use crate::engine::{Intent, RowId, RuleRef};
use crate::model::{GroupId, RuleId};
use crate::testing::{Rig, noon};

/// An account at the end of its logs, with those loaded.
struct ObservedAccount {
    rig: Rig,
    simulation: Simulation,
    /// All that the logs show to have been let through.
    access_paths: Vec<Crossing>,
    /// The IDs of the rules that are too new to have been used.
    new_rules: Vec<String>,
    rng: Rng,
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SGTUI_ACCOUNTS").map_or(24, |seeds| seeds.parse().unwrap())
}

/// Any eight seeds in a row have every set of fields.
fn fields_of(seed: u64) -> SimulatedFields {
    SimulatedFields { has_flags: seed & 1 > 0, has_direction: seed & 2 > 0, has_old_connections: seed & 4 > 0 }
}

fn troubles_of(seed: u64) -> Troubles {
    Troubles::random(&mut Rng::with_seed(!seed))
}

async fn observed(seed: u64, fields: SimulatedFields, troubles: Troubles) -> ObservedAccount {
    let mut rng = Rng::with_seed(seed);
    let rig = Rig::seeded(&Timeline::seed(troubles, &mut rng)).await;
    rig.stand_in.keep_trail(Clock::starting_at(noon()));
    let timeline = Timeline::new(&rig.stand_in.truth(), troubles, &mut rng);
    let simulation = Simulation::new(timeline, troubles, &mut rng);
    let (log, access_paths) = simulation.log(&rig.stand_in.truth(), fields, &mut rng);
    let mut new_rules = Vec::new();
    // Half of the accounts had a load before, which saw the interfaces of that time.
    let has_earlier_load = rng.bool();
    for day in 1..=END_OF_LOGS / DAY {
        rig.pass(DAY as u64).await;
        rig.stand_in.change(|region| region.interfaces = simulation.timeline.interfaces_at(day * DAY - 1));
        if day == 5 && has_earlier_load {
            rig.load("empty.log", "").await;
        }
        if day == 11 && troubles.new_rules {
            new_rules.push(colleague_adds_a_rule(&rig, 7001, &mut rng));
        }
    }
    // The name of a stream says what its flow log captures. A file that someone has put together does not.
    let is_named_by_aws = troubles == Troubles::default() || rng.bool();
    let name = if is_named_by_aws { "eni-0-all/000000" } else { "all.log" };
    assert_eq!(rig.load(name, log).await.refused, []);
    if troubles.new_rules {
        new_rules.push(colleague_adds_a_rule(&rig, 7002, &mut rng));
    }
    ObservedAccount { rig, simulation, access_paths, new_rules, rng }
}

fn colleague_adds_a_rule(rig: &Rig, port: u16, rng: &mut Rng) -> String {
    let name = rng.choice(GROUPS).unwrap();
    rig.colleague_allows(name, port, "172.16.0.0/24");
    let truth = rig.stand_in.truth();
    let mut rules = truth.groups.values().flat_map(|group| &group.rules);
    rules.find(|rule| rule.from == i32::from(port)).unwrap().id.clone()
}

impl ObservedAccount {
    fn needed_rules(&self) -> BTreeSet<String> {
        let truth = self.rig.stand_in.truth();
        let used =
            self.access_paths.iter().flat_map(|access_path| access_path.rules(&truth)).map(|rule| rule.id.clone());
        used.chain(self.new_rules.clone()).collect()
    }

    /// Some groups are applied one by one, and some together. Returns the rules as they were before.
    async fn tighten_every_group(&self, seed: u64) -> FakeRegion {
        let before = self.rig.stand_in.truth();
        for group in GROUPS {
            if let Err(refusal) = self.rig.say(&format!("tighten {group}")).await {
                assert!(refusal.message.contains("cannot be tightened"), "seed {seed}: {refusal}");
            }
            let is_time_to_apply = group == "d" || seed.is_multiple_of(3);
            if is_time_to_apply && !self.rig.draft().await.is_empty() {
                let codes = self.rig.codes().await;
                assert!(
                    !codes.contains(&"danger cuts-traffic".to_owned()),
                    "seed {seed}: {}",
                    self.rig.verdict().await
                );
                let report = self.rig.apply().await;
                assert!(report.run.is_complete(), "seed {seed}: {:?}", report.failure);
            }
        }
        before
    }
}

struct RuleCounts {
    /// The rules that nothing needs.
    unused: usize,
    /// Those of them that are called idle.
    idle: usize,
}

/// Counts over all the accounts, and checks that no needed rule is called idle.
async fn idle_among_unused(troubles_of: impl Fn(u64) -> Troubles) -> RuleCounts {
    let mut unused = 0;
    let mut idle = 0;
    for seed in seeds() {
        let observed = observed(seed, fields_of(seed), troubles_of(seed)).await;
        let needed = observed.needed_rules();
        for (id, usage) in observed.rig.usages().await {
            if needed.contains(&id) {
                assert_ne!(usage.verdict, RuleVerdict::Idle, "seed {seed}: {id}");
                continue;
            }
            unused += 1;
            if usage.verdict == RuleVerdict::Idle {
                idle += 1;
            }
        }
    }
    println!("{idle} of {unused} unused rules are called idle");
    RuleCounts { unused, idle }
}

#[tokio::test(start_paused = true)]
async fn good_evidence_finds_most_unused_rules_and_no_used_one() {
    let RuleCounts { unused, idle } = idle_among_unused(|_| Troubles::default()).await;
    assert!(idle * 100 > unused * 85);
}

#[tokio::test(start_paused = true)]
async fn no_needed_rule_is_idle_whatever_troubles_the_evidence() {
    let RuleCounts { unused, idle } = idle_among_unused(troubles_of).await;
    assert!(idle * 10 > unused * 3);
}

#[tokio::test(start_paused = true)]
async fn with_flags_a_tcp_rule_is_used_exactly_if_it_was() {
    for seed in seeds() {
        let fields = SimulatedFields { has_flags: true, has_old_connections: false, ..fields_of(seed) };
        let observed = observed(seed, fields, Troubles::default()).await;
        let used = observed.needed_rules();
        let usages = observed.rig.usages().await;
        let truth = observed.rig.stand_in.truth();
        for rule in truth.groups.values().flat_map(|group| &group.rules).filter(|rule| rule.protocol == "tcp") {
            assert_eq!(usages[&rule.id].verdict == RuleVerdict::Used, used.contains(&rule.id), "seed {seed}: {rule:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn tighten_denies_nothing_that_was_seen_or_that_comes_in_the_next_two_weeks() {
    let mut writes = 0;
    let mut checked = 0;
    for seed in seeds() {
        let mut observed = observed(seed, fields_of(seed), troubles_of(seed)).await;
        let before = observed.tighten_every_group(seed).await;
        let after = observed.rig.stand_in.truth();
        for access_path in &observed.access_paths {
            assert!(!access_path.rules(&after).is_empty(), "seed {seed}: {access_path:?}");
        }
        for connection in observed.simulation.future(&before, &mut observed.rng) {
            assert_eq!(connection.arrives(&after), connection.arrives(&before), "seed {seed}: {connection:?}");
            if connection.arrives(&before) && !connection.access_paths().is_empty() {
                checked += 1;
            }
        }
        let rules: Vec<_> = after.groups.values().flat_map(|group| &group.rules).collect();
        assert!(observed.new_rules.iter().all(|id| rules.iter().any(|rule| rule.id == *id)), "seed {seed}");
        let scanners = format!("{}.{}.{}.", SCANNERS[0], SCANNERS[1], SCANNERS[2]);
        assert!(rules.iter().all(|rule| !rule.peer.starts_with(&scanners)), "seed {seed}");
        writes += observed.rig.writes().len();
    }
    println!("{checked} later connections got through, after {writes} writes");
    assert!(writes > 3 * seeds().count());
    assert!(checked > 30 * seeds().count());
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_would_deny_a_conversation_is_a_danger() {
    let mut cutting = 0;
    for seed in seeds() {
        let ObservedAccount { rig, access_paths, mut rng, .. } =
            observed(seed, fields_of(seed), troubles_of(seed)).await;
        let truth = rig.stand_in.truth();
        let mut all_rules = Vec::new();
        for group in truth.groups.values() {
            all_rules.extend(group.rules.iter().map(|rule| (&group.id, &rule.id)));
        }

        for _ in 0..4 {
            let removed = rng.choose_multiple(all_rules.iter().copied(), 3);
            let is_removed = |id: &String| removed.iter().any(|(_, removed_id)| *removed_id == id);
            let is_cut = |access_path: &Crossing| access_path.rules(&truth).iter().all(|rule| is_removed(&rule.id));
            if !access_paths.iter().any(is_cut) {
                continue;
            }

            let mut rows = Vec::new();
            for &(group, id) in &removed {
                rows.push(RuleRef::Row((GroupId::new(group), RowId::Live(RuleId::new(id)))));
            }
            let plan = rig.plan_alone(&Intent::Remove(rows)).await.unwrap();
            let codes: Vec<_> = plan.assessment.findings.iter().map(|finding| finding.code).collect();
            assert!(codes.contains(&"cuts-traffic"), "seed {seed}: {removed:?} {codes:?}");
            cutting += 1;
        }
    }
    assert!(cutting > seeds().count());
}
