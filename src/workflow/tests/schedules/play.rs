//! Has the product play a schedule, as its commands would, in front of the oracle.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::SignedDuration;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::oracle::{self, Oracle, Terms, Writer};
use super::steps::{Colleague, Edit, Line, Mishap, Pick, Schedule, Step};
use crate::demo::{FaultKind, Region, Rule, Witness};
use crate::engine::{Among, InLists, Intent, RuleEdit, RuleRef, Side, Verb};
use crate::model::line::RuleLine;
use crate::model::{Failure, FailureKind, PeerSpec, RuleId};
use crate::present::json;
use crate::rollout::{Applied, Decision, Mark, Prepared, Run};
use crate::testing::{KEEPER_OF, Rig, for_polls, seed};
use crate::workflow;

const INTERFACES: [&str; 3] = [
    r#"interfaces = [{ instance = "i-1", subnet = "s", address = "10.0.0.1" }, { instance = "i-3", subnet = "s", address = "10.0.0.3", groups = ["b"] }]"#,
    r#"interfaces = [{ instance = "i-2", subnet = "s", address = "10.0.0.2" }]"#,
    "",
];
const ACL: &str = r#"acl_quota = 4
acls = [{ id = "acl-1", vpc = "vpc-00000001", subnets = ["s"], entries = [
  { number = 2, action = "deny", protocol = "-1", cidr = "10.0.0.7/32" },
  { number = 4, action = "allow", protocol = "-1", cidr = "0.0.0.0/0" },
  { number = 4, action = "allow", protocol = "-1", cidr = "0.0.0.0/0", egress = true },
] }]"#;
/// Ends every body that a colleague sends.
const THEIRS: &str = "=theirs";

pub fn chosen<T>(items: impl IntoIterator<Item = T>, pick: Pick) -> Option<T> {
    let mut items = Vec::from_iter(items);
    pick.checked_rem(items.len()).map(|index| items.swap_remove(index))
}

pub fn text(line: &Line) -> String {
    format!("{} {} {}", if line.is_out { "out" } else { "in" }, line.traffic, line.peer)
}

/// A live rule's line, with another peer.
fn with_peer(rule: &Rule, peer: &str) -> String {
    let traffic =
        if rule.protocol == "-1" { "all".to_owned() } else { format!("{} {}-{}", rule.protocol, rule.from, rule.to) };
    format!("{} {traffic} {peer}", if rule.egress { "out" } else { "in" })
}

/// What the stand-in shows of itself, between the product's reads and writes.
struct Shared {
    oracle: Oracle,
    /// The states before this machine's last writes. Reads never lag behind a colleague's: no client could tell.
    past: Vec<(Instant, Region)>,
    last: Region,
    story: Vec<String>,
}

impl Drop for Player {
    /// Tells a failing schedule's steps and writes. The last story is that of the shrunk one.
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!(
                "Story:\n{}\nEnd",
                self.shared.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).story.join("\n")
            );
        }
    }
}

struct Player {
    rig: Rig,
    shared: Arc<Mutex<Shared>>,
    lag: Option<JoinHandle<()>>,
    lags_until: Instant,
    has_lost_power: bool,
    marks: usize,
}

pub fn seed_of(rules: &[Vec<Line>; 3], quota: u32) -> String {
    let lines = rules.each_ref().map(|lines| Vec::from_iter(lines.iter().map(text).collect::<BTreeSet<_>>()));
    let groups = [0, 1, 2].map(|at| (["a", "b", "c"][at], INTERFACES[at], lines[at].clone()));
    let weight = |lines: &Vec<String>| lines.iter().map(|line| if line.ends_with("offices") { 2 } else { 1 }).sum();
    seed(&format!("quota = {}\n{ACL}", lines.iter().map(weight).fold(quota, u32::max)), &groups)
}

/// Returns the hard cases that came up.
pub async fn play(schedule: &Schedule) -> BTreeSet<String> {
    let rig = Rig::seeded(&seed_of(&schedule.rules, schedule.quota)).await;
    let first = rig.stand_in.truth();
    let shared = Arc::new(Mutex::new(Shared {
        oracle: Oracle::new(first.clone()),
        past: Vec::new(),
        last: first,
        story: Vec::new(),
    }));
    let witness = Arc::clone(&shared);
    let see = move |_: &str, body: &str, region: &Region| {
        let is_theirs = body.contains("&By=colleague");
        let writer = if is_theirs {
            Writer::Colleague
        } else {
            KEEPER_OF.try_with(|_| Writer::Keeper).unwrap_or(Writer::Sender)
        };
        let Shared { oracle, past, last, story } = &mut *witness.lock().unwrap();
        story.push(format!("  {writer:?}: {body}"));
        oracle.sees(writer, body, region);
        past.push((Instant::now(), std::mem::replace(last, region.settled())));
        past.retain(|_| !is_theirs);
    };
    rig.stand_in.witness.set(Witness(Box::new(see))).unwrap();
    let mut player = Player { rig, shared, lag: None, lags_until: Instant::now(), has_lost_power: false, marks: 0 };
    for step in &schedule.steps {
        player.shared().story.push(format!("{:.1?}: {step:?}", player.rig.session.now().steady));
        Box::pin(player.step(step)).await;
    }
    Box::pin(player.finish()).await;
    std::mem::take(&mut player.shared().oracle.cases)
}

impl Player {
    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap()
    }

    fn note(&self, case: &str) {
        self.shared().oracle.cases.insert(case.to_owned());
    }

    /// A refusal is a fine answer to a random edit.
    fn tolerate<T>(&self, result: Result<T, Failure>) -> Option<T> {
        result
            .inspect_err(|failure| {
                self.note(if failure.kind == FailureKind::Unsettled { "unsettled" } else { "refused" })
            })
            .ok()
    }

    async fn waiting(&self) -> Vec<u64> {
        self.rig.workspace().await.ledger(self.rig.session.now().wall).waiting().map(|run| run.id.0).collect()
    }

    fn catch_up(&mut self) {
        self.lag.take().inspect(|timer| timer.abort());
        self.rig.stand_in.lag(None);
    }

    async fn step(&mut self, step: &Step) {
        let rig = &self.rig;
        match step {
            Step::Apply { edits, is_alone, window, mishap } => self.apply(edits, *is_alone, *window, *mishap).await,
            Step::Stage(edit) => {
                for (intent, _) in self.intents(edit).await.unwrap_or_default() {
                    self.tolerate(rig.stage(intent).await);
                }
            }
            Step::Expire => {
                if let Some(prepared) = self.tolerate(rig.plan_alone(&Intent::Expire).await) {
                    self.send(prepared, Terms::Unread, None).await;
                }
            }
            Step::Resolve { mine } => {
                let ids = rig.draft().await.named(&[]).unwrap();
                let side = if *mine { Side::Mine } else { Side::Theirs };
                self.tolerate(rig.stage(Intent::Resolve(ids, side)).await);
            }
            Step::Keep(run) | Step::Revert(run) => {
                let Some(run) = chosen(self.waiting().await, *run) else { return };
                let wanted = if matches!(step, Step::Keep(_)) { Decision::Kept } else { Decision::Reverted };
                if rig.decide(run, wanted).await.run.decision() == Some(Decision::Kept) {
                    self.shared().oracle.gives_up_the_way_back();
                }
            }
            Step::Wait(seconds) => rig.pass(*seconds).await,
            // EC2 has no conditional write, so nothing protects a change that comes in the middle of a revert.
            Step::Colleague(_)
                if rig.workspace().await.ledger(rig.session.now().wall).waiting().any(Run::is_taken_back) => {}
            Step::Colleague(deed) => self.colleague(deed),
            Step::Lag { writes, seconds } if self.lag.as_ref().is_none_or(JoinHandle::is_finished) => {
                let is_settled = rig.workspace().await.ledger(rig.session.now().wall).mark != Mark::Busy;
                self.lags_until = Instant::now() + Duration::from_secs(*seconds);
                let view = {
                    let Shared { past, last, .. } = &*self.shared();
                    let recent =
                        past.iter().rev().take(*writes).take_while(|(at, _)| is_settled && at.elapsed().as_secs() < 60);
                    recent.last().map_or(last, |(_, region)| region).clone()
                };
                let stand_in = Arc::clone(&rig.stand_in);
                let timer = tokio::time::sleep(Duration::from_secs(*seconds));
                stand_in.lag(Some(view));
                self.lag = Some(tokio::spawn(async move {
                    timer.await;
                    stand_in.lag(None);
                }));
            }
            Step::Lag { .. } => {}
            Step::Fault(kind, times) => rig.inject("write", *kind, 0, *times),
            Step::PowerCut(seconds, steps) => {
                tokio::time::sleep(Duration::from_secs(*seconds)).await;
                for _ in 0..*steps {
                    tokio::task::yield_now().await;
                }
                rig.keepers.kill();
                self.has_lost_power = true;
            }
        }
    }

    /// With each intent that adds or removes one rule goes what its success claims.
    async fn intents(&self, edit: &Edit) -> Option<Vec<(Intent, Option<(String, String, bool)>)>> {
        let truth = self.rig.stand_in.truth();
        let group = |pick| chosen(truth.groups.values(), pick);
        let rule = |pick| chosen(oracle::rules(&truth), pick);
        let id = |rule: &Rule| vec![RuleRef::Id(RuleId::new(&rule.id))];
        let add = |group: &str, line: String, seconds: Option<i64>| {
            let lines = vec![RuleLine::parse(&line).unwrap()];
            let lifetime = seconds.map(SignedDuration::from_secs);
            (
                Intent::Add { group: group.to_owned(), lines, lifetime },
                line.contains('/').then(|| (group.to_owned(), line, true)),
            )
        };
        let change = |rule: &Rule, line: String| {
            (Intent::Edit(id(rule), RuleEdit { line: RuleLine::parse(&line).ok(), ..RuleEdit::default() }), None)
        };
        let name = "d".to_owned();
        let description = None;
        let vpc = None;
        let intent = match edit {
            Edit::Add { group: pick, line, seconds } => {
                return Some(vec![add(&group(*pick)?.id, text(line), *seconds)]);
            }
            Edit::Cover { rule: pick, seconds } => {
                return rule(*pick).map(|(group, rule)| vec![add(group, with_peer(rule, "10.0.0.0/28"), *seconds)]);
            }
            Edit::Change(pick, line) => change(rule(*pick)?.1, text(line)).0,
            Edit::ChangePeer(pick, peer) => rule(*pick).map(|(_, rule)| change(rule, with_peer(rule, peer)).0)?,
            Edit::Split(pick) => {
                let (group, rule) = rule(*pick)?;
                let net: ipnet::Ipv4Net = rule.peer.parse().ok()?;
                let mut halves = net.subnets(net.prefix_len() + 1).ok()?.map(|half| with_peer(rule, &half.to_string()));
                return Some(vec![change(rule, halves.next()?), add(group, halves.next()?, None)]);
            }
            Edit::Remove(pick) => {
                let (group, rule) = rule(*pick)?;
                let line = with_peer(rule, &rule.peer);
                let intent =
                    Intent::RemoveLines { group: group.to_owned(), lines: vec![RuleLine::parse(&line).unwrap()] };
                return Some(vec![(intent, Some((group.to_owned(), line, false)))]);
            }
            Edit::Describe(pick) => Intent::Edit(
                id(rule(*pick)?.1),
                RuleEdit { description: Some(format!("mine {pick}")), ..RuleEdit::default() },
            ),
            Edit::Tag(pick) if pick % 2 == 0 => {
                Intent::TagGroup { group: group(pick / 2)?.id.clone(), tags: vec![format!("team={pick}")] }
            }
            Edit::Tag(pick) => Intent::Edit(
                id(rule(pick / 2)?.1),
                RuleEdit { tags: vec![format!("team={pick}")], ..RuleEdit::default() },
            ),
            Edit::Replace(old, new) => {
                let [old, new] = [old, new].map(|peer| PeerSpec::parse(peer).unwrap());
                Intent::Replace {
                    old,
                    new,
                    among: Among::Matches(Default::default()),
                    keep_old: false,
                    in_lists: InLists::All,
                }
            }
            Edit::Create => Intent::CreateGroup { name, description, vpc, tags: Vec::new() },
            Edit::Clone(pick) => Intent::CloneGroup { source: group(*pick)?.id.clone(), name, description, vpc },
            Edit::Delete(pick) => {
                let doomed = &chosen(truth.groups.values().filter(|group| group.name.as_str() >= "c"), *pick)?.id;
                let holding =
                    oracle::rules(&truth).filter(|(_, rule)| rule.peer == *doomed).flat_map(|(_, rule)| id(rule));
                return Some(vec![
                    (Intent::Remove(holding.collect()), None),
                    (Intent::DeleteGroup(doomed.clone()), None),
                ]);
            }
            Edit::Say(command, pick) => {
                let entry = truth
                    .prefix_lists
                    .iter()
                    .find(|list| list.name == "offices")
                    .and_then(|list| chosen(&list.entries, *pick));
                let denied = chosen(truth.acls[0].entries.iter().filter(|entry| entry.action == "deny"), *pick)
                    .map(|entry| &entry.cidr);
                let blanks = [("ENI", Some(&truth.interfaces[pick % 3].id)), ("ENTRY", entry), ("DENIED", denied)];
                let fill = |text: String, (blank, word): (&str, Option<&String>)| {
                    text.replace(blank, word.map_or(blank, String::as_str))
                };
                crate::testing::command(&blanks.into_iter().fold(command.clone(), fill)).ok()?
            }
            Edit::NewList(pick, cidr) => {
                let list = crate::testing::command(&format!("prefix-list create new {cidr}")).unwrap();
                return Some(vec![(list, None), add(&group(*pick)?.id, "in tcp 1 new".to_owned(), None)]);
            }
            Edit::Compact(pick, cidr, fits) => {
                let (group, rule) = rule(*pick)?;
                let fit = if *fits { format!("--fit {}", truth.groups[group].rules.len()) } else { String::new() };
                let compact = crate::testing::command(&format!("compact {group} {fit}")).unwrap();
                return Some(vec![add(group, with_peer(rule, cidr), None), (compact, None)]);
            }
            Edit::DeleteList(pick) => {
                let doomed = &chosen(
                    truth.prefix_lists.iter().filter(|list| ["offices", "new"].contains(&list.name.as_str())),
                    *pick,
                )?
                .id;
                let using =
                    oracle::rules(&truth).filter(|(_, rule)| rule.peer == *doomed).flat_map(|(_, rule)| id(rule));
                let deletion = crate::testing::command(&format!("prefix-list delete {doomed}")).unwrap();
                return Some(vec![(Intent::Remove(using.collect()), None), (deletion, None)]);
            }
            Edit::Undo(pick) => {
                self.tolerate(workflow::recover(&self.rig.session).await)?;
                let workspace = self.rig.workspace().await;
                workspace.undo_of(&chosen(workspace.history(), *pick)?.unwrap(), self.rig.session.now().wall)
            }
        };
        Some(vec![(intent, None)])
    }

    async fn apply(&self, edits: &[Edit], is_alone: bool, window: Option<i64>, mishap: Option<Mishap>) {
        let rig = &self.rig;
        let mut intents = Vec::new();
        for edit in edits {
            intents.extend(self.intents(edit).await.unwrap_or_default());
        }
        let writes = rig.stand_in.writes().len();
        let (planned, claim) = match &intents[..] {
            [(intent, claim)] if is_alone => (rig.plan_alone(intent).await, claim.clone()),
            _ => {
                for (intent, _) in intents {
                    self.tolerate(rig.stage(intent).await);
                }
                (rig.try_plan().await, None)
            }
        };
        let Some(mut prepared) = self.tolerate(planned) else { return };
        prepared.set_window(window.map(SignedDuration::from_secs));
        let is_quiet = window.is_none() && self.waiting().await.is_empty() && rig.stand_in.writes().len() == writes;
        let has_succeeded =
            self.send(prepared, window.map_or(Terms::Plain, |_| Terms::RevertedUnlessKept), mishap).await;
        if let Some((group, line, is_there)) = claim.filter(|_| has_succeeded && is_quiet) {
            self.shared().oracle.check_claim(&group, &line, is_there);
        }
    }

    /// Says whether the command would exit with 0.
    async fn send(&self, prepared: Prepared, terms: Terms, mishap: Option<Mishap>) -> bool {
        if !prepared.merged.conflicts.is_empty() {
            self.note("conflict");
        }
        if prepared.check(None).is_err() || prepared.payloads.is_empty() {
            return prepared.check(None).is_ok();
        }
        self.shared().oracle.begins(serde_json::to_value(json::Plan::new(&prepared)).unwrap(), terms);
        // An edit that only a lagging read makes seem needed is harmless, but its reverse leads to what that read showed.
        if self.lags_until > Instant::now()
            && prepared.merged.changeset.changes().any(|change| change.verb() == Verb::Change)
        {
            self.shared().oracle.gives_up_the_way_back();
        }
        // No client can learn the fate of a lost call from reads that lag for longer than it waits.
        let cannot_tell = self.lags_until > Instant::now() + Duration::from_secs(3);
        if cannot_tell {
            self.rig.stand_in.clear_faults();
        }
        let mishap = mishap.filter(|mishap| {
            !cannot_tell || matches!(mishap, Mishap::Fault { kind: FaultKind::Deny | FaultKind::Throttle, .. })
        });
        let mut sender = Box::pin(self.rig.try_send(prepared));
        let polls = match mishap {
            Some(Mishap::Crash(polls) | Mishap::Stop(polls)) => polls,
            Some(Mishap::Fault { kind, skip, times }) => {
                self.rig.inject("write", kind, skip, times);
                usize::MAX
            }
            None => usize::MAX,
        };
        let ending = match (for_polls(&mut sender, polls).await, mishap) {
            (None, Some(Mishap::Stop(_))) => {
                self.rig.pass(40).await;
                Some(sender.await)
            }
            (ending, _) => ending,
        };
        self.note(if ending.is_none() { "crash" } else { "end" });
        let has_succeeded = matches!(ending, Some(Ok(Applied::Ran(report, _))) if report.run.is_complete());
        self.shared().oracle.ends(has_succeeded);
        has_succeeded
    }

    fn colleague(&mut self, deed: &Colleague) {
        self.catch_up();
        self.marks += 1;
        let stand_in = &self.rig.stand_in;
        let settle = || stand_in.handle("", "Action=DescribeManagedPrefixLists");
        settle();
        // EC2 may refuse a colleague too.
        super::colleague::request(deed, &stand_in.truth())
            .map(|request| stand_in.handle("", &format!("Action={request}{THEIRS}{}", self.marks)));
        settle();
    }

    /// A revert can be held up until a read that lacks an own write is believed.
    async fn outwait_keepers(&self) {
        for _ in 0..40 {
            self.rig.pass(if self.rig.keepers.alive() > 0 { 10 } else { 0 }).await;
        }
        assert_eq!(self.rig.keepers.alive(), 0, "a keeper is still at work");
    }

    /// Once AWS is well again, every run must come to rest: by itself, unless its keeper was killed.
    async fn finish(&mut self) {
        self.catch_up();
        self.rig.stand_in.clear_faults();
        self.outwait_keepers().await;
        for (run, _) in workflow::recover(&self.rig.session).await.unwrap().waiting {
            assert!(self.has_lost_power, "run {} was never reverted", run.id);
            self.rig.decide(run.id.0, Decision::Reverted).await;
            self.outwait_keepers().await;
            assert_eq!(self.rig.run(run.id.0).await.decision(), Some(Decision::Reverted));
        }
        workflow::recover(&self.rig.session).await.unwrap();
        let workspace = self.rig.workspace().await;
        assert!(!workspace.scope.runs().has_open(), "a run still needs attention");
        if workspace.history().any(|run| !run.unwrap().skipped.is_empty()) {
            self.note("skipped");
        }
        self.shared().oracle.is_at_rest();
    }
}
