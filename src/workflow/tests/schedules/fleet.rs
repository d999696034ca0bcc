//! Schedules of runs over three accounts. Each has an oracle of its own, and the order of all writes is judged too.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;

use super::commands;
use super::oracle::{CommandExit, Oracle, RunStyle, WriteAuthor};
use super::play::seed_of;
use super::steps::{self, Mishap, ScheduledRule};
use crate::analysis::query::Query;
use crate::demo::{FakeRegion, WriteObserver};
use crate::engine::Intent;
use crate::model::Failure;
use crate::present::json;
use crate::rollout::{Decision, Run, WatchRole};
use crate::testing::{ACCOUNTS, Rig, WATCHDOG, command, for_polls};
use crate::workflow::RolloutChannel;
use crate::workflow::fleet::{self, FleetPlan, RunHistory, RunOutcome};

#[derive(Clone, Debug)]
pub enum FleetEdit {
    Replace(String, String),
    Remove(&'static str),
    Block(String),
    /// Whatever an earlier run left staged.
    Rest,
    Undo,
}

#[derive(Clone, Debug)]
pub enum FleetScheduleStep {
    /// The mishap strikes the account at this place.
    Apply {
        change: FleetEdit,
        window: Option<i64>,
        mishap: Option<(usize, Mishap)>,
    },
    Decide(Decision),
    Wait(u64),
    PowerCut,
}

pub type FleetSchedule = ([[Vec<ScheduledRule>; 3]; 3], Vec<FleetScheduleStep>);

pub fn schedule() -> impl Strategy<Value = FleetSchedule> {
    let old_peer = select(&["10.0.0.0/29", "offices", "10.0.0.0/30"][..]);
    let change = prop_oneof![
        3 => (old_peer, steps::peer()).prop_map(|(old, new)| FleetEdit::Replace(old.to_owned(), new)),
        3 => select(&["port:1", "port:2", "dir:out"][..]).prop_map(FleetEdit::Remove),
        3 => steps::cidr().prop_map(FleetEdit::Block),
        2 => Just(FleetEdit::Rest),
        2 => Just(FleetEdit::Undo),
    ];
    let mishap = prop_oneof![
        (steps::fault(), 0..2_usize, 1..3_usize).prop_map(|(kind, skip, times)| Mishap::Fault { kind, skip, times }),
        (1..120_usize).prop_map(Mishap::Crash),
    ];
    let apply = (change, weighted(0.5, 3..30_i64), weighted(0.5, (0..3_usize, mishap)));
    let step = prop_oneof![
        8 => apply.prop_map(|(change, window, mishap)| FleetScheduleStep::Apply { change, window, mishap }),
        2 => prop_oneof![Just(Decision::Kept), Just(Decision::Reverted)].prop_map(FleetScheduleStep::Decide),
        2 => (1..40_u64).prop_map(FleetScheduleStep::Wait),
        1 => Just(FleetScheduleStep::PowerCut),
    ];
    ([steps::rules(), steps::rules(), steps::rules()], vec(step, 1..5))
}

struct Seen {
    oracles: [Oracle; 3],
    /// Of the run that is being sent: the place of each write, and whether it was a dry run.
    writes: Vec<(usize, bool)>,
}

fn place_of(account: &str) -> usize {
    ACCOUNTS.iter().position(|name| *name == account).unwrap()
}

pub async fn play((rules, steps): &FleetSchedule) -> BTreeSet<String> {
    let rig = Rig::of_fleet(rules.each_ref().map(|rules| seed_of(rules, 4))).await;
    let mut cases = BTreeSet::new();
    let seen = Arc::new(Mutex::new(Seen {
        oracles: ACCOUNTS.map(|name| Oracle::new(rig.stand_in.truth_of(name))),
        writes: Vec::new(),
    }));
    let observer = Arc::clone(&seen);
    let see = move |account: &str, body: &str, region: &FakeRegion| {
        let Seen { oracles, writes } = &mut *observer.lock().unwrap();
        let writer = WATCHDOG.try_with(|_| WriteAuthor::Watchdog).unwrap_or(WriteAuthor::Sender);
        oracles[place_of(account)].sees(writer, body, region);
        if writer == WriteAuthor::Sender && !super::oracle::is_mark(body) {
            writes.push((place_of(account), body.contains("DryRun=true")));
        }
    };
    rig.stand_in.observer.set(WriteObserver(Box::new(see))).unwrap();
    for step in steps {
        match step {
            FleetScheduleStep::Apply { change, window, mishap } => {
                let Ok(plan) = plan(&rig, change, *window).await else { continue };
                if plan.check(None).is_ok() && !plan.parts.is_empty() {
                    cases.extend(Box::pin(send(&rig, &seen, plan, *mishap)).await);
                    if matches!(change, FleetEdit::Undo) {
                        cases.insert("undo");
                    }
                }
            }
            FleetScheduleStep::Decide(decision) => decide(&rig, *decision).await,
            FleetScheduleStep::Wait(seconds) => rig.pass(*seconds).await,
            FleetScheduleStep::PowerCut => rig.watchdogs.kill(),
        }
        let sites = rig.sites().await;
        let mut runs = sites.sites.iter().flat_map(|(member, ())| member.workspace.history());
        if runs.any(|run| run.unwrap().decision() == Some(Decision::Kept)) {
            for oracle in &mut seen.lock().unwrap().oracles {
                oracle.gives_up_the_way_back();
            }
        }
    }
    cases.extend(Box::pin(come_to_rest(&rig)).await);
    let oracles = &mut seen.lock().unwrap().oracles;
    for oracle in oracles.iter_mut() {
        oracle.check_at_rest();
    }
    cases.into_iter().map(str::to_owned).chain(oracles.iter().flat_map(|oracle| oracle.cases.clone())).collect()
}

async fn plan(rig: &Rig, change: &FleetEdit, window: Option<i64>) -> Result<FleetPlan, Failure> {
    let intent = match change {
        FleetEdit::Replace(old, new) => Some(commands::replace(old, new)),
        FleetEdit::Remove(query) => Some(Intent::RemoveMatching(Query::parse(query).unwrap())),
        FleetEdit::Block(cidr) => command(&format!("block {cidr}")).ok(),
        FleetEdit::Rest => None,
        FleetEdit::Undo => return rig.plan_undo_across(window).await,
    };
    rig.plan_across(intent.as_ref(), window).await
}

/// Returns the hard case that came up, if one did.
async fn send(rig: &Rig, seen: &Mutex<Seen>, plan: FleetPlan, mishap: Option<(usize, Mishap)>) -> Option<&'static str> {
    let places: Vec<_> = plan.parts.iter().map(|(member, _)| place_of(member.name.label.as_ref().unwrap())).collect();
    for (place, prepared) in places.iter().zip(plan.plans()) {
        let style = prepared.window().map_or(RunStyle::Plain, |_| RunStyle::RevertedUnlessKept);
        seen.lock().unwrap().oracles[*place]
            .begins(serde_json::to_value(json::PlanJson::new(prepared)).unwrap(), style);
    }
    seen.lock().unwrap().writes.clear();
    if let Some((place, Mishap::Fault { kind, skip, times })) = mishap {
        rig.inject_at(ACCOUNTS[place], "write-or-mark", kind, skip, times);
    }
    let polls = if let Some((_, Mishap::Crash(polls))) = mishap { polls } else { usize::MAX };
    let ending = for_polls(&mut Box::pin(rig.send_across(plan)), polls).await;
    rig.stand_in.clear_faults();
    let run = if let Some(Ok(RunOutcome::Ran(verdict))) = &ending { Some(&verdict.run) } else { None };
    let is_done = |part: usize| run.is_some_and(|run| run.parts[part].run().is_some_and(Run::is_complete));
    let Seen { oracles, writes } = &mut *seen.lock().unwrap();
    for (part, place) in places.iter().enumerate() {
        oracles[*place].ends(if is_done(part) { CommandExit::Success } else { CommandExit::Failure });
    }

    let real: Vec<_> = writes.iter().skip_while(|(_, is_dry)| *is_dry).collect();
    assert!(real.iter().all(|(_, is_dry)| !is_dry), "a site was written to before all were dry-run: {writes:?}");
    assert!(real.is_sorted(), "the sites were not written to in turn: {writes:?}");
    if ending.is_none() {
        return Some("crash");
    }
    let failed = (0..places.len()).find(|part| !is_done(*part))?;
    assert!(real.iter().all(|(place, _)| *place <= places[failed]), "the run went on after a failure: {writes:?}");
    (failed > 0).then_some("stopped partway")
}

/// Tells the oldest run that waits.
async fn decide(rig: &Rig, decision: Decision) {
    let sites = rig.sites().await;
    let options = &rig.session.options;
    let waiting = sites.sites.iter().flat_map(|(member, ())| {
        member.workspace.ledger(rig.session.now().wall).waiting().filter_map(|run| run.fleet).collect::<Vec<_>>()
    });
    if let Some(id) = waiting.min() {
        let run = RunHistory::new(options, &sites).waiting(Some(&id.to_string()), decision).unwrap();
        let _ =
            Box::pin(fleet::watch(run, &sites.sites, WatchRole::Messenger(decision), RolloutChannel::new().0)).await;
    }
}

/// No run may end up kept at one site and reverted at another.
async fn come_to_rest(rig: &Rig) -> Vec<&'static str> {
    for _ in 0..5 {
        for _ in 0..40 {
            rig.pass(if rig.watchdogs.alive() > 0 { 10 } else { 0 }).await;
        }
        decide(rig, Decision::Reverted).await;
    }
    rig.outwait_lag().await;
    let sites = rig.sites().await;
    let runs = rig.session.options.folders().fleet_runs().ids();
    assert!(
        sites.sites.iter().all(|(member, ())| !member.workspace.scope.runs().has_open()),
        "a run still needs attention"
    );
    let runs = runs.into_iter().map(|id| RunHistory::new(&rig.session.options, &sites).find(&id.to_string()).unwrap());
    let held =
        runs.filter(|run| run.may_have_changed_anything() && run.site_runs().any(|part| part.confirm_window.is_some()));
    let mut cases = Vec::new();
    for run in held {
        let decision = run.decision().expect("a run ended differently at its sites");
        cases.push(if decision == Decision::Kept { "kept" } else { "reverted" });
    }
    cases
}
