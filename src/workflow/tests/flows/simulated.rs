//! The promises, against the simulator's truth. `SGTUI_ACCOUNTS` tries more accounts.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::simulator::{Fields, Passage, account, traffic};
use crate::analysis::flows::Verdict;
use crate::engine::{Intent, RowId, RuleRef};
use crate::model::{GroupId, RuleId};
use crate::testing::Rig;

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SGTUI_ACCOUNTS").map_or(24, |seeds| seeds.parse().unwrap())
}

/// Any eight seeds in a row have every set of fields.
fn fields_of(seed: u64) -> Fields {
    Fields { has_flags: seed & 1 > 0, has_direction: seed & 2 > 0, has_old_connections: seed & 4 > 0 }
}

async fn observed(seed: u64, fields: Fields) -> (Rig, Vec<Passage>) {
    let rng = &mut Rng::with_seed(seed);
    let rig = Rig::seeded(&account(rng)).await;
    let (log, passages) = traffic(&rig.stand_in.truth(), fields, rng);
    assert_eq!(rig.load("all.log", log).await.refused, []);
    (rig, passages)
}

fn used_rules(rig: &Rig, passages: &[Passage]) -> BTreeSet<String> {
    let truth = rig.stand_in.truth();
    passages.iter().flat_map(|passage| passage.rules(&truth)).map(|rule| rule.id.clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn no_used_rule_is_ever_idle() {
    let (mut unused, mut idle) = (0, 0);
    for seed in seeds() {
        let (rig, passages) = observed(seed, fields_of(seed)).await;
        let used = used_rules(&rig, &passages);
        for (id, usage) in rig.usages().await {
            assert!(usage.verdict != Verdict::Idle || !used.contains(&id), "seed {seed}: {id}");
            unused += usize::from(!used.contains(&id));
            idle += usize::from(usage.verdict == Verdict::Idle);
        }
    }
    println!("{idle} of {unused} unused rules are called idle");
    assert!(idle * 10 > unused * 7, "only {idle} of {unused} unused rules are called idle");
}

#[tokio::test(start_paused = true)]
async fn with_flags_a_tcp_rule_is_used_exactly_if_it_was() {
    for seed in seeds() {
        let (rig, passages) =
            observed(seed, Fields { has_flags: true, has_old_connections: false, ..fields_of(seed) }).await;
        let (used, usages, truth) = (used_rules(&rig, &passages), rig.usages().await, rig.stand_in.truth());
        for rule in truth.groups.values().flat_map(|group| &group.rules).filter(|rule| rule.protocol == "tcp") {
            assert_eq!(usages[&rule.id].verdict == Verdict::Used, used.contains(&rule.id), "seed {seed}: {rule:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn tighten_never_denies_a_conversation_that_was_seen() {
    let mut writes = 0;
    for seed in seeds() {
        let (rig, passages) = observed(seed, fields_of(seed)).await;
        for group in ["a", "b", "c", "d"] {
            rig.say(&format!("tighten {group}")).await.unwrap();
            // Some are applied one by one, and some together.
            if !rig.draft().await.is_empty() && (group == "d" || seed % 3 == 0) {
                assert!(
                    !rig.codes().await.contains(&"danger cuts-traffic".to_owned()),
                    "seed {seed}: {}",
                    rig.verdict().await
                );
                let report = rig.apply().await;
                assert!(report.run.is_complete(), "seed {seed}: {:?}", report.failure);
            }
        }
        let truth = rig.stand_in.truth();
        for passage in passages {
            assert!(!passage.rules(&truth).is_empty(), "seed {seed}: {passage:?}");
        }
        writes += rig.writes().len();
    }
    assert!(writes > 4 * seeds().count());
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_would_deny_a_conversation_is_a_danger() {
    let mut cutting = 0;
    for seed in seeds() {
        let ((rig, passages), mut rng) = (observed(seed, fields_of(seed)).await, Rng::with_seed(seed));
        let truth = rig.stand_in.truth();
        let all = Vec::from_iter(
            truth.groups.values().flat_map(|group| group.rules.iter().map(move |rule| (&group.id, &rule.id))),
        );
        for _ in 0..4 {
            let going = rng.choose_multiple(all.iter(), 3);
            let is_cut = |passage: &Passage| {
                passage.rules(&truth).iter().all(|rule| going.iter().any(|(_, id)| **id == rule.id))
            };
            if passages.iter().any(is_cut) {
                let rows =
                    going.iter().map(|(group, id)| RuleRef::Row((GroupId::new(*group), RowId::Live(RuleId::new(*id)))));
                let plan = rig.plan_alone(&Intent::Remove(rows.collect())).await.unwrap();
                assert!(
                    plan.assessment.findings.iter().any(|finding| finding.code == "cuts-traffic"),
                    "seed {seed}: {going:?}"
                );
                cutting += 1;
            }
        }
    }
    assert!(cutting > seeds().count());
}
