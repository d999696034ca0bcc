//! Seeded random plans, with and without faults.

use std::path::Path;

use fastrand::Rng;

use super::super::*;
use crate::demo::FaultKind;
use crate::engine::{Changeset, Mode, Stager};
use crate::model::line::RuleLine;
use crate::model::{Direction, Problem, Snapshot};
use crate::store::Outcome;
use crate::store::rules_file::{self, Parsed};
use crate::testing::{Rig, id, packets, random_line, random_lines, seed, state_of};

const PEERS: [&str; 5] = ["offices", "a", "b", "2001:db8::/32", "::/0"];

/// Two groups, which with `may_be_full` are often at their limit.
fn random_account(rng: &mut Rng, may_be_full: bool) -> String {
    let limit = if may_be_full { format!("quota = {}", rng.u8(3..9)) } else { String::new() };
    seed(&limit, &["a", "b"].map(|name| (name, "", random_lines(rng, 7, &PEERS))))
}

fn random_edits(rng: &mut Rng, stager: &mut Stager, most: usize) -> Result<(), Problem> {
    for _ in 0..rng.usize(1..=most) {
        let (group, line) =
            (id(stager, if rng.bool() { "a" } else { "b" }), RuleLine::parse(&random_line(rng, &PEERS))?);
        let rows = stager.rows(stager.snapshot().group(&group).unwrap());
        let (row, twin) = (rng.choice(&rows).map(|row| row.id()), rng.choice(&rows).map(|row| row.rule.to_string()));
        // Some are refused, as duplicates for one. That is part of the test.
        let _ = match (rng.u8(..12), row, twin) {
            (0..=1, Some(row), _) => stager.remove(&group, &row),
            (2..=4, Some(row), _) => stager.update_line(&group, &row, &line, None),
            (5, Some(row), Some(twin)) => stager.update_line(&group, &row, &RuleLine::parse(&twin)?, None),
            (6, Some(row), _) => stager.describe(&group, &row, line.description.as_deref().unwrap_or_default()),
            (7, Some(row), _) => stager.tag_rule(&group, &row, &[format!("team={}", rng.u8(..3))]),
            (8, ..) => stager.tag_group(&group, &[format!("env={}", rng.u8(..3))]),
            _ => stager.add_line(&group, &line, "2031-01-01T00:00:00Z".parse().ok().filter(|_| rng.u8(..4) == 0), None),
        };
    }
    Ok(())
}

/// For an interface in group a, in b, or in both: which packets pass, in each direction.
fn allowed(snapshot: &Snapshot) -> Vec<bool> {
    let mut allowed = Vec::new();
    for (names, direction) in [&["a"][..], &["b"], &["a", "b"]]
        .into_iter()
        .flat_map(|names| Direction::BOTH.map(|direction| (names, direction)))
    {
        let rules = names
            .iter()
            .flat_map(|name| snapshot.find_group(name).unwrap().plain_rules())
            .filter(|rule| rule.key.direction == direction);
        let rules: Vec<_> = rules.collect();
        allowed.extend(packets().iter().map(|packet| rules.iter().any(|rule| packet.is_admitted_by(rule, snapshot))));
    }
    allowed
}

#[tokio::test]
async fn what_is_previewed_is_sent_and_cuts_nothing_that_stays() {
    let (mut gaps, mut modifies) = (0, 0);
    for number in 0..200 {
        let mut rng = Rng::with_seed(number);
        let account = random_account(&mut rng, true);
        let (rig, replay) = (Rig::seeded(&account).await, Rig::seeded(&account).await);
        rig.stage(|stager| random_edits(&mut rng, stager, 8)).await.unwrap();
        let (edits, prepared) = (rig.draft().await, rig.plan().await);
        if prepared.assessment.findings.iter().any(|finding| finding.code.ends_with("quota")) {
            continue;
        }
        let bodies: Vec<String> = prepared.payloads.iter().map(|payload| payload.body.clone()).collect();
        let (expected, is_flagged) = (
            state_of(&edits.projected(&rig.session.load(&Wants::rules()).await.unwrap())),
            !prepared.assessment.plan.gaps.is_empty(),
        );

        let read_only = Session::open(Options { read_only: true, ..rig.session.options.clone() }).await.unwrap();
        let approved = read_only
            .prepare(&edits, Selection::Staged)
            .await
            .unwrap()
            .approve(Consent { accepts_risk: true, ..Consent::default() })
            .unwrap();
        assert_eq!(read_only.apply(approved, &|_| (), &Stop::default()).await.unwrap_err().kind, FailureKind::Refused);
        assert!(rig.stand_in.writes().is_empty());

        let report = rig.send(prepared, Consent::default()).await;
        assert!(report.run.is_complete(), "seed {number}: {:?}", report.run.stop_cause);
        assert_eq!((rig.writes(), rig.state().await), (bodies.clone(), expected), "seed {number}");
        assert!(rig.draft().await.is_empty(), "seed {number}");
        assert!(rig.session.prepare(&edits, Selection::Alone).await.unwrap().payloads.is_empty(), "seed {number}");

        let with_lists = Wants { peers: ["offices".to_owned()].into(), names: true, ..Wants::rules() };
        let allowed_now = async |rig: &Rig| allowed(&rig.session.load(&with_lists).await.unwrap());
        let (before, after) = (allowed_now(&replay).await, allowed_now(&rig).await);
        for body in &bodies {
            replay.outside(body);
            let is_cut = allowed_now(&replay)
                .await
                .into_iter()
                .enumerate()
                .any(|(packet, passes)| before[packet] && after[packet] && !passes);
            assert!(!is_cut || is_flagged, "seed {number}: {body} cuts traffic");
        }
        gaps += usize::from(is_flagged);
        modifies += bodies.iter().filter(|body| body.contains("=Modify")).count();
    }
    assert!(gaps > 0 && modifies > 20, "too few hard cases: {gaps} gaps, {modifies} modifications");
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Fault(FaultKind),
    /// The process dies before or after the call reaches EC2.
    Crash(FaultKind),
}

const MISHAPS: [Mishap; 11] = [
    Mishap::Fault(FaultKind::Throttle),
    Mishap::Fault(FaultKind::Deny),
    Mishap::Fault(FaultKind::ExpireCredentials),
    Mishap::Fault(FaultKind::FailBefore),
    Mishap::Fault(FaultKind::FailAfter),
    Mishap::Fault(FaultKind::LoseRequest),
    Mishap::Fault(FaultKind::LoseReply),
    Mishap::Fault(FaultKind::HangAfter),
    Mishap::Fault(FaultKind::StaleReads(3)),
    Mishap::Crash(FaultKind::HangBefore),
    Mishap::Crash(FaultKind::HangAfter),
];

async fn survive(account: &str, edits: &Changeset, step: usize, mishap: Mishap, selection: Selection) {
    let (rig, context) = (Rig::seeded(account).await, format!("{mishap:?} at step {step} of {edits:?}"));
    let (workspace, first) = (rig.session.workspace().await.unwrap(), rig.session.load(&Wants::rules()).await.unwrap());
    if selection == Selection::Staged {
        workspace.restage(edits).unwrap();
    }
    let prepared = rig.session.prepare(edits, selection).await.unwrap();
    let (Mishap::Fault(kind) | Mishap::Crash(kind)) = mishap;
    rig.inject("write", kind, step, 1);
    let dies = async {
        while !matches!(mishap, Mishap::Crash(_)) || rig.writes().len() <= step {
            tokio::time::sleep(std::time::Duration::from_micros(1)).await;
        }
    };
    tokio::select! {
        biased;
        () = dies => {}
        _ = rig.send(prepared, Consent::default()) => {}
    }

    rig.session.recover(&|_| ()).await.unwrap();
    let live = rig.session.load(&Wants::rules()).await.unwrap();
    for step in &workspace.find_run(Some("1")).unwrap().steps {
        let has_landed = step.effects.iter().all(|effect| effect.is_visible(&step.group, &live));
        assert_eq!((step.outcome == Outcome::Applied, step.is_unsettled()), (has_landed, false), "{context}");
    }
    if !rig.draft().await.is_empty() {
        assert!(rig.apply().await.run.is_complete(), "{context}");
    }
    assert_eq!((rig.state().await, rig.draft().await.len()), (state_of(&edits.projected(&first)), 0), "{context}");

    let mut writes = rig.writes();
    let had_no_effect =
        !matches!(kind, FaultKind::FailAfter | FaultKind::LoseReply | FaultKind::HangAfter | FaultKind::StaleReads(_));
    if had_no_effect {
        writes.remove(step);
    }
    assert_eq!(
        writes.iter().collect::<std::collections::HashSet<_>>().len(),
        writes.len(),
        "a write was repeated: {context}"
    );

    for run in workspace.history().map(Result::unwrap).filter(|run| run.may_have_changed_anything()).collect::<Vec<_>>()
    {
        rig.stage_undo(&run.id).await;
        assert!(rig.apply().await.run.is_complete(), "{context}");
    }
    assert_eq!(rig.state().await, state_of(&first), "{context}");
}

/// Each mishap at every step of random plans, until there have been this many schedules.
async fn survive_schedules(first_seed: u64, wanted: usize) {
    let (mut schedules, mut rng) = (0, Rng::with_seed(first_seed));
    while schedules < wanted {
        let account = random_account(&mut rng, false);
        let rig = Rig::seeded(&account).await;
        rig.stage(|stager| random_edits(&mut rng, stager, 4)).await.unwrap();
        let edits = rig.draft().await;
        for (step, mishap) in (0..rig.plan().await.payloads.len()).flat_map(|step| MISHAPS.map(|mishap| (step, mishap)))
        {
            Box::pin(survive(
                &account,
                &edits,
                step,
                mishap,
                if rng.bool() { Selection::Staged } else { Selection::Alone },
            ))
            .await;
            schedules += 1;
        }
    }
}

// Two tests, so that the 1,000 schedules use two cores.
#[tokio::test]
async fn every_fault_at_every_step_is_survived() {
    survive_schedules(1, 500).await;
}

#[tokio::test]
async fn every_fault_at_every_step_of_other_plans_is_survived() {
    survive_schedules(2, 500).await;
}

async fn import(rig: &Rig, text: &str) -> usize {
    let mut parsed = Parsed::default();
    rules_file::parse(text, Path::new("-"), &mut parsed);
    rig.stage(|stager| RulesFiles(parsed).stage(stager, None)).await.unwrap();
    rig.plan().await.payloads.len()
}

#[tokio::test]
async fn an_export_plans_nothing_and_a_file_applies_once() {
    for number in 0..40 {
        let mut rng = Rng::with_seed(number);
        let (rig, other) =
            (Rig::seeded(&random_account(&mut rng, false)).await, Rig::seeded(&random_account(&mut rng, false)).await);
        let (snapshot, mode) = (rig.snapshot().await, if rng.bool() { Mode::Exact } else { Mode::Additive });
        let groups: Vec<_> = snapshot.groups().map(|group| (group, group.live_rules().iter().collect())).collect();
        let file = rules_file::write(&groups, mode, &snapshot);
        assert_eq!(import(&rig, &file).await, 0, "{file}");

        import(&other, &file).await;
        assert!(other.apply().await.run.is_complete());
        assert_eq!(import(&other, &file).await, 0, "{file}");
        if mode == Mode::Exact {
            assert_eq!(other.state().await, rig.state().await);
        }
    }
}
