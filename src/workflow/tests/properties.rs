//! Seeded random plans: every disruption at every step of one run, and rules files.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use crate::demo::FaultKind;
use crate::engine::{DeclareMode, Intent, ReadSet, RuleEdit, RuleRef, RulesFiles, rows};
use crate::model::FailureKind;
use crate::model::line::RuleLine;
use crate::rollout::{CallStatus, Consent, EditSource, Prepared};
use crate::store::rules_file;
use crate::testing::{Rig, for_polls, random_line, random_lines, seed, state_of};
use crate::workflow::{self, RolloutChannel, Session, SessionOptions, load};

const PEERS: [&str; 5] = ["offices", "a", "b", "2001:db8::/32", "::/0"];

/// The seed of two groups with random rules.
fn random_account(rng: &mut Rng, region_keys: &str) -> String {
    let groups = ["a", "b"].map(|name| (name, "", random_lines(rng, 7, &PEERS)));
    seed(region_keys, &groups)
}

async fn stage_random_edits(rng: &mut Rng, rig: &Rig, most: usize) {
    let snapshot = load::load(&rig.session, &ReadSet::rules()).await.unwrap();
    for _ in 0..rng.usize(1..=most) {
        let group = snapshot.find_group(if rng.bool() { "a" } else { "b" }).unwrap();
        let draft = rig.draft().await;
        let line = RuleLine::parse(&random_line(rng, &PEERS)).unwrap();
        let rows = rows(group, draft.of(&group.id));
        let rules = match rng.choice(&rows) {
            Some(row) => vec![RuleRef::Row((group.id.clone(), row.id()))],
            None => Vec::new(),
        };
        let twin = rng.choice(&rows).map(|row| RuleLine::parse(&row.rule.to_string()).unwrap());
        let intent = match rng.u8(..12) {
            0..=1 => Intent::Remove(rules),
            2..=4 => Intent::Edit(rules, RuleEdit { line: Some(line), ..RuleEdit::default() }),
            5 => Intent::Edit(rules, RuleEdit { line: twin, ..RuleEdit::default() }),
            6 => {
                let description = Some(line.description.unwrap_or_default());
                Intent::Edit(rules, RuleEdit { description, ..RuleEdit::default() })
            }
            7 => Intent::Edit(rules, RuleEdit { tags: vec![format!("team={}", rng.u8(..3))], ..RuleEdit::default() }),
            8 => Intent::TagGroup { group: group.name.clone(), tags: vec![format!("env={}", rng.u8(..3))] },
            _ => {
                let lifetime = (rng.u8(..4) == 0).then_some(jiff::SignedDuration::from_hours(1));
                Intent::Add { group: group.name.clone(), lines: vec![line], lifetime }
            }
        };
        // Some are refused, for example as duplicates. That is part of the test.
        let _ = rig.stage(intent).await;
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_previewed_is_sent_unless_the_session_is_read_only_and_then_nothing_is_left_to_plan() {
    for number in 0..100 {
        let mut rng = Rng::with_seed(number);
        // The quota is so low that the groups are often full.
        let quota = format!("quota = {}", rng.u8(3..9));
        let rig = Rig::seeded(&random_account(&mut rng, &quota)).await;
        stage_random_edits(&mut rng, &rig, 8).await;
        let edits = rig.draft().await;
        let prepared = rig.plan().await;
        if prepared.assessment.findings.iter().any(|finding| finding.code.ends_with("quota")) {
            continue;
        }
        let bodies: Vec<String> = prepared.payloads.iter().map(|payload| payload.body.clone()).collect();
        let snapshot = load::load(&rig.session, &ReadSet::rules()).await.unwrap();
        let expected = state_of(&edits.projected(&snapshot));

        let read_only = Session::open(SessionOptions { read_only: true, ..rig.session.options.clone() }).await.unwrap();
        let approved = prepared.clone().approve(Consent { accepts_risk: true, ..Consent::default() }).unwrap();
        let (link, _remote) = RolloutChannel::new();
        let refusal = workflow::apply(&read_only, approved, link).await.unwrap_err();
        assert_eq!(refusal.kind, FailureKind::Refused);
        assert!(rig.stand_in.writes().is_empty());

        let report = rig.send(prepared).await;
        assert!(report.run.is_complete(), "seed {number}: {:?}", report.run.stop_cause);
        assert_eq!(rig.writes(), bodies, "seed {number}");
        assert_eq!(rig.state().await, expected, "seed {number}");
        assert_eq!(rig.draft().await.len(), 0, "seed {number}");
        let again = workflow::prepare(&rig.session, &edits, EditSource::alone(), None, None).await.unwrap();
        assert!(again.merged.changeset.is_empty(), "seed {number}");
    }
}

#[derive(Clone, Copy, Debug)]
enum Disruption {
    /// A fault that keeps its call from taking effect.
    FaultBefore(FaultKind),
    /// A fault that lets its call take effect.
    FaultAfter(FaultKind),
    Crash,
}

const FAULTS: [Disruption; 9] = [
    Disruption::FaultBefore(FaultKind::Throttle),
    Disruption::FaultBefore(FaultKind::Deny),
    Disruption::FaultBefore(FaultKind::ExpireCredentials),
    Disruption::FaultBefore(FaultKind::FailBefore),
    Disruption::FaultBefore(FaultKind::LoseRequest),
    Disruption::FaultAfter(FaultKind::FailAfter),
    Disruption::FaultAfter(FaultKind::LoseReply),
    Disruption::FaultAfter(FaultKind::HangAfter),
    Disruption::FaultAfter(FaultKind::StaleReads(3)),
];

/// Sends a plan with a fault at the call, or a crash at the poll, that `step` numbers.
/// Says whether the plan was long enough for the disruption to happen.
async fn send_with_disruption(rig: &Rig, prepared: Prepared, step: usize, disruption: Disruption) -> bool {
    let calls = prepared.payloads.len();
    let mut sending = Box::pin(rig.try_send(prepared));
    match disruption {
        Disruption::FaultBefore(kind) | Disruption::FaultAfter(kind) => {
            rig.inject("write", kind, step, 1);
            for_polls(&mut sending, usize::MAX).await;
            step < calls
        }
        Disruption::Crash => for_polls(&mut sending, step).await.is_none(),
    }
}

/// Applies a random plan with one disruption, then finishes it and undoes it.
/// Says whether the plan was long enough for that.
async fn survive(number: u64, step: usize, disruption: Disruption) -> bool {
    let mut rng = Rng::with_seed(number);
    let context = format!("{disruption:?} at step {step} of plan {number}");
    let rig = Rig::seeded(&random_account(&mut rng, "")).await;
    let first = load::load(&rig.session, &ReadSet::rules()).await.unwrap();
    stage_random_edits(&mut rng, &rig, 4).await;
    let edits = rig.draft().await;
    let mut prepared = rig.plan().await;
    if number % 2 == 1 {
        rig.stage(Intent::Discard(edits.named(&[]).unwrap())).await.unwrap();
        prepared.selection = EditSource::alone();
    }
    if !send_with_disruption(&rig, prepared, step, disruption).await {
        return false;
    }

    rig.outwait_lag().await;
    let Some(run) = rig.workspace().await.history().next() else { return true };
    let mut landed = rig.writes();
    if matches!(disruption, Disruption::FaultBefore(_)) {
        landed.remove(step);
    }
    for step in run.unwrap().steps {
        assert_eq!(step.status == CallStatus::Confirmed, landed.contains(&step.body), "{context}");
        assert!(!step.status.is_unsettled(), "{context}");
    }
    let sent = rig.writes().len();
    assert!(rig.apply().await.run.is_complete(), "{context}");
    assert_eq!(rig.state().await, state_of(&edits.projected(&first)), "{context}");
    assert_eq!(rig.draft().await.len(), 0, "{context}");
    landed.extend(rig.writes().split_off(sent));
    let distinct: HashSet<&String> = landed.iter().collect();
    assert_eq!(distinct.len(), landed.len(), "a write was repeated: {context}");

    for run in [2, 1] {
        rig.stage_undo(run).await.unwrap();
        assert!(rig.apply().await.run.is_complete(), "{context}");
    }
    assert_eq!(rig.state().await, state_of(&first), "{context}");
    true
}

#[tokio::test(start_paused = true)]
async fn every_fault_at_every_call_is_survived() {
    for number in 0..12 {
        for fault in FAULTS {
            let mut step = 0;
            while Box::pin(survive(number, step, fault)).await {
                step += 1;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_every_step_is_survived() {
    for number in 0..6 {
        let mut step = 1;
        while Box::pin(survive(number, step, Disruption::Crash)).await {
            step += 1;
        }
    }
}

/// Stages a rules file, and returns how many calls its plan has.
async fn import(rig: &Rig, text: &str) -> usize {
    let mut files = RulesFiles::default();
    rules_file::parse(text, Path::new("-"), &mut files);
    rig.stage(Intent::Import(Arc::new(files))).await.unwrap();
    rig.plan().await.payloads.len()
}

#[tokio::test(start_paused = true)]
async fn an_export_plans_nothing_and_a_file_applies_once() {
    for number in 0..40 {
        let mut rng = Rng::with_seed(number);
        let rig = Rig::seeded(&random_account(&mut rng, "")).await;
        let other = Rig::seeded(&random_account(&mut rng, "")).await;
        let snapshot = rig.snapshot().await;
        let mode = if rng.bool() { DeclareMode::Exact } else { DeclareMode::Additive };
        let groups: Vec<_> = snapshot.groups().map(|group| (group, crate::engine::rows(group, &[]))).collect();
        let file = rules_file::write(&groups, mode, &snapshot);
        assert_eq!(import(&rig, &file).await, 0, "{file}");

        import(&other, &file).await;
        assert!(other.apply().await.run.is_complete());
        assert_eq!(import(&other, &file).await, 0, "{file}");
        if mode == DeclareMode::Exact {
            assert_eq!(other.state().await, rig.state().await);
        }
    }
}
