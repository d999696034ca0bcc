//! Two machines that add, extend, block, isolate, release and lose power. The checks look only at the stand-in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use crate::clock::Clock;
use crate::demo::{FakeRegion, WriteObserver};
use crate::rollout::{Decision, SiteOutcome};
use crate::testing::{Rig, WATCHDOG, WatchdogKind, command, lines, seed};
use crate::workflow;

const ACL: &str = r#"acls = [{ id = "acl-1", vpc = "vpc-00000001", subnets = ["s"], entries = [
  { number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0" },
  { number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0", egress = true },
] }]"#;
const HOST: &str = r#"interfaces = [{ instance = "i-1", subnet = "s", address = "10.0.0.1" }]"#;
/// A machine does not believe a colleague's reversal of its own write for five minutes.
const LONGEST_DELAY: SignedDuration = SignedDuration::from_mins(7);
const RELEASE: &str = "release i-1";

#[derive(Clone, Debug)]
pub enum TeamStep {
    Apply { machine: usize, command: String, timer: Option<i64> },
    Keep { machine: usize },
    Wait(u64),
    PowerCut { machine: usize },
}

#[derive(Debug)]
pub struct TeamSchedule(Vec<TeamStep>);

fn any_command() -> impl Strategy<Value = String> {
    let lifetime = || prop::sample::select(vec!["", " --for 30s", " --for 2m", " --for 10m"]);
    prop_oneof![
        4 => (1..3u8, lifetime()).prop_map(|(port, lifetime)| format!("add a 'in tcp {port} 10.9.0.0/16'{lifetime}")),
        1 => (1..3u8).prop_map(|port| format!("remove a 'in tcp {port} 10.9.0.0/16'")),
        3 => (1..3u8, lifetime()).prop_map(|(host, lifetime)| format!("block 203.0.113.{host}{lifetime}")),
        1 => (1..3u8).prop_map(|host| format!("unblock 203.0.113.{host}")),
        2 => Just("isolate i-1".to_owned()),
        2 => Just(RELEASE.to_owned()),
        1 => Just("expire".to_owned()),
    ]
}

pub fn schedule() -> impl Strategy<Value = TeamSchedule> {
    let apply = (0..2usize, any_command(), prop::option::weighted(0.2, Just(60)));
    let step = prop_oneof![
        8 => apply.prop_map(|(machine, command, timer)| TeamStep::Apply { machine, command, timer }),
        1 => (0..2usize).prop_map(|machine| TeamStep::Keep { machine }),
        3 => prop::sample::select(vec![5, 45, 130]).prop_map(TeamStep::Wait),
        1 => (0..2usize).prop_map(|machine| TeamStep::PowerCut { machine }),
    ];
    prop::collection::vec(step, 3..12).prop_map(TeamSchedule)
}

/// Every rule and every deny, by a name of its own, with the end that its tag gives it.
fn ends(region: &FakeRegion) -> BTreeMap<String, Option<Timestamp>> {
    let mut ends = BTreeMap::new();
    for rule in region.groups.values().filter(|group| group.name == "a").flat_map(|group| &group.rules) {
        let end = rule.tags.get("sgtui:expires").map(|time| time.parse().unwrap());
        ends.insert(format!("rule {}", rule.id), end);
    }
    let acl = &region.acls[0];
    for entry in acl.entries.iter().filter(|entry| entry.action == "deny") {
        let mark = acl.tags.get(&format!("sgtui:block:{}", entry.cidr));
        let until = mark.and_then(|mark| mark.split(' ').find_map(|term| term.strip_prefix("until=")));
        ends.insert(format!("block {} {}", entry.cidr, entry.egress), until.map(|time| time.parse().unwrap()));
    }
    ends
}

fn groups_of_the_host(region: &FakeRegion) -> BTreeSet<&str> {
    region.interfaces[0].groups.iter().map(|id| region.groups[id].name.as_str()).collect()
}

/// Judges every write.
struct Referee {
    clock: Clock,
    last: FakeRegion,
    cases: BTreeSet<String>,
    faults: Vec<String>,
}

impl Referee {
    fn sees(&mut self, body: &str, region: &FakeRegion) {
        let before = ends(&self.last);
        let after = ends(region);
        let writer = WATCHDOG.try_with(|kind| *kind).ok();
        for (name, end) in &before {
            match after.get(name) {
                None if writer == Some(WatchdogKind::Expirer) => {
                    if end.is_none_or(|end| end > self.clock.wall()) {
                        self.faults.push(format!("the expirer removed {name}, which ends {end:?}: {body}"));
                    }
                    self.cases.insert(format!("expired {}", name.split(' ').next().unwrap()));
                }
                Some(new_end) if writer.is_none() && new_end != end => {
                    if end.is_none() || new_end.is_some_and(|new_end| Some(new_end) < *end) {
                        self.faults.push(format!("{name} now ends sooner: {body}"));
                    }
                    self.cases.insert("extended".to_owned());
                }
                _ => {}
            }
        }
        if writer == Some(WatchdogKind::Expirer) && after.len() > before.len() {
            self.faults.push(format!("the expirer added something: {body}"));
        }
        if writer == Some(WatchdogKind::Reverter) && before != after {
            self.cases.insert("reverted".to_owned());
        }
        self.last = region.clone();
    }
}

/// Returns whether the command was carried out. A refusal is a fine answer to a random one.
async fn apply(rig: &Rig, text: &str, timer: Option<i64>) -> bool {
    let Ok(prepared) = rig.plan_alone(&command(text).unwrap()).await else { return false };
    if prepared.payloads.is_empty() {
        return false;
    }
    let prepared = rig.with_terms(prepared, timer, None).await;
    matches!(rig.try_send(prepared).await, Ok(SiteOutcome::Ran(report, _)) if report.run.is_complete())
}

/// Returns the hard cases that came up.
pub async fn play(TeamSchedule(steps): &TeamSchedule) -> BTreeSet<String> {
    let account = Rig::seeded(&seed(ACL, &[("a", HOST, lines(&["in https 10.0.0.0/8"]))])).await;
    let machines = [account.colleague("ann").await, account.colleague("bob").await];
    let clock = account.session.options.environment.clock;
    let referee = Referee { clock, last: account.stand_in.truth(), cases: BTreeSet::new(), faults: Vec::new() };
    let referee = Arc::new(Mutex::new(referee));
    let observer = Arc::clone(&referee);
    let see = move |_: &str, body: &str, region: &FakeRegion| observer.lock().unwrap().sees(body, region);
    account.stand_in.observer.set(WriteObserver(Box::new(see))).unwrap();

    let mut cases = BTreeSet::new();
    let mut isolated_by = None;
    for step in steps {
        match step {
            TeamStep::Apply { machine, command, timer } => {
                let is_done = apply(&machines[*machine], command, *timer).await;
                if is_done && command.starts_with("isolate") {
                    isolated_by = Some(*machine);
                }
                if is_done && command == RELEASE {
                    assert_eq!(groups_of_the_host(&account.stand_in.truth()), BTreeSet::from(["a"]));
                    cases.extend((isolated_by != Some(*machine)).then(|| "released by the other".to_owned()));
                }
            }
            TeamStep::Keep { machine } => {
                let rig = &machines[*machine];
                let waiting = rig.workspace().await.ledger(clock.wall()).waiting().next().map(|run| run.id.0);
                if let Some(run) = waiting {
                    rig.decide(run, Decision::Kept).await;
                }
            }
            TeamStep::Wait(seconds) => account.pass(*seconds).await,
            TeamStep::PowerCut { machine } => {
                machines[*machine].watchdogs.kill();
                cases.insert("power cut".to_owned());
            }
        }
    }

    Box::pin(check_that_everything_ends(&machines)).await;
    if cases.contains("power cut") {
        for (resource, _) in account.snapshot().await.waiting_marks() {
            apply(&machines[1], &format!("dismiss {resource}"), None).await;
        }
    }
    assert_eq!(account.snapshot().await.waiting_marks(), []);
    let referee = referee.lock().unwrap();
    assert_eq!(referee.faults, [""; 0]);
    cases.union(&referee.cases).cloned().collect()
}

/// Once both machines are on again, nothing temporary stays, and either can end the isolation.
async fn check_that_everything_ends([ann, bob]: &[Rig; 2]) {
    ann.pass(1).await;
    for rig in [ann, bob] {
        workflow::start_up(&rig.session).await.unwrap();
        workflow::fleet::resume_countdowns(rig.own_site().await).await;
    }
    ann.pass(600 + 2 * LONGEST_DELAY.unsigned_abs().as_secs()).await;

    let truth = ann.stand_in.truth();
    let temporary: Vec<_> = ends(&truth).into_iter().filter(|(_, end)| end.is_some()).collect();
    assert_eq!(temporary, []);
    assert_eq!(ann.watchdogs.alive() + bob.watchdogs.alive(), 0, "a process has outlived its work");

    apply(bob, RELEASE, None).await;
    assert_eq!(groups_of_the_host(&bob.stand_in.truth()), BTreeSet::from(["a"]));
}
