//! Has the product play a schedule, as its commands would, in front of the oracle.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::SignedDuration;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::acts::{self, Acts};
use super::colleague;
use super::commands::{self, UserCommand};
use super::oracle::{self, CommandExit, Oracle, RunStyle, WriteAuthor};
use super::steps::{Colleague, Mishap, Schedule, ScheduleStep, ScheduledEdit, ScheduledRule, chosen};
use crate::demo::{FakeRegion, FaultKind, WriteObserver};
use crate::engine::{Change, ChangeVerb, Intent};
use crate::model::{Failure, FailureKind};
use crate::present::json;
use crate::rollout::{Decision, JournalVersion, Prepared, Run, SiteOutcome};
use crate::testing::{Rig, WATCHDOG, for_polls, seed};
use crate::workflow;
use crate::workflow::fleet::RunHistory;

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

/// What the stand-in shows of itself, between the product's reads and writes.
struct WriteLog {
    oracle: Oracle,
    acts: Acts,
    /// The states before this machine's last writes. Reads never lag behind a colleague's: no client could tell.
    past: Vec<(Instant, FakeRegion)>,
    last: FakeRegion,
    story: Vec<String>,
}

impl Drop for Player {
    /// Tells a failing schedule's steps and writes. The last story is that of the shrunk one.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let shared = self.shared.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
            println!("Story:\n{}\nEnd", shared.story.join("\n"));
        }
    }
}

struct Player {
    rig: Rig,
    shared: Arc<Mutex<WriteLog>>,
    lag: Option<JoinHandle<()>>,
    lags_until: Instant,
    has_lagged: bool,
    has_lost_power: bool,
    /// How often colleagues have written, so that each write has a description of its own.
    marks: usize,
    last_apply: Option<Application>,
}

/// The commands of one `ScheduleStep::Apply`.
#[derive(Clone)]
struct Application {
    commands: Vec<UserCommand>,
    /// A single command is given with `--apply`.
    is_alone: bool,
}

pub fn seed_of(rules: &[Vec<ScheduledRule>; 3], quota: u32) -> String {
    let mut groups = Vec::new();
    let mut quota = quota;
    for (at, name) in ["a", "b", "c"].into_iter().enumerate() {
        let lines: BTreeSet<String> = rules[at].iter().map(ScheduledRule::to_string).collect();
        let weight = lines.iter().map(|line| if line.ends_with("offices") { 2 } else { 1 }).sum();
        quota = quota.max(weight);
        groups.push((name, INTERFACES[at], lines.into_iter().collect()));
    }
    seed(&format!("quota = {quota}\n{ACL}"), &groups)
}

/// Returns the hard cases that came up.
pub async fn play(schedule: &Schedule) -> BTreeSet<String> {
    let rig = Rig::seeded(&seed_of(&schedule.rules, schedule.quota)).await;
    let first = rig.stand_in.truth();
    let shared = Arc::new(Mutex::new(WriteLog {
        oracle: Oracle::new(first.clone()),
        acts: Acts::default(),
        past: Vec::new(),
        last: first,
        story: Vec::new(),
    }));
    let observer = Arc::clone(&shared);
    let see = move |_: &str, body: &str, region: &FakeRegion| {
        let is_theirs = body.contains(colleague::SIGNATURE);
        let writer = if is_theirs {
            WriteAuthor::Colleague
        } else {
            WATCHDOG.try_with(|_| WriteAuthor::Watchdog).unwrap_or(WriteAuthor::Sender)
        };
        let WriteLog { oracle, acts, past, last, story } = &mut *observer.lock().unwrap();
        story.push(format!("  {writer:?}: {body}"));
        oracle.sees(writer, body, region);
        let before = std::mem::replace(last, region.settled());
        acts.sees(writer, &before, last);
        past.push((Instant::now(), before));
        if is_theirs {
            past.clear();
        }
    };
    rig.stand_in.observer.set(WriteObserver(Box::new(see))).unwrap();
    let mut player = Player {
        rig,
        shared,
        lag: None,
        lags_until: Instant::now(),
        has_lagged: false,
        has_lost_power: false,
        marks: 0,
        last_apply: None,
    };
    for step in &schedule.steps {
        player.shared().story.push(format!("{:.1?}: {step:?}", player.rig.session.now().steady));
        Box::pin(player.step(step)).await;
    }
    Box::pin(player.finish()).await;
    std::mem::take(&mut player.shared().oracle.cases)
}

impl Player {
    fn shared(&self) -> MutexGuard<'_, WriteLog> {
        self.shared.lock().unwrap()
    }

    fn note(&self, case: &str) {
        self.shared().oracle.cases.insert(case.to_owned());
    }

    /// A refusal is a fine answer to a random edit.
    fn tolerate<T>(&self, result: Result<T, Failure>) -> Option<T> {
        if let Err(failure) = &result {
            self.note(if failure.kind == FailureKind::Unsettled { "unsettled" } else { "refused" });
        }
        result.ok()
    }

    async fn waiting(&self) -> Vec<u64> {
        self.rig.workspace().await.ledger(self.rig.session.now().wall).waiting().map(|run| run.id.0).collect()
    }

    fn catch_up(&mut self) {
        if let Some(timer) = self.lag.take() {
            timer.abort();
        }
        self.rig.stand_in.lag(None);
    }

    async fn step(&mut self, step: &ScheduleStep) {
        let rig = &self.rig;
        match step {
            ScheduleStep::Apply { edits, is_alone, window, mishap } => {
                let mut commands = Vec::new();
                for edit in edits {
                    commands.extend(self.commands(edit).await.unwrap_or_default());
                }
                let application = Application { is_alone: *is_alone && commands.len() == 1, commands };
                self.apply(&application, *window, *mishap).await;
                self.last_apply = Some(application);
            }
            ScheduleStep::Repeat { window } => {
                if let Some(application) = &self.last_apply {
                    self.note("repeated");
                    self.apply(application, *window, None).await;
                }
            }
            ScheduleStep::UndoLast { window } => self.undo_last(*window).await,
            ScheduleStep::Stage(edit) => {
                for command in self.commands(edit).await.unwrap_or_default() {
                    self.stage(command.intent).await;
                }
            }
            ScheduleStep::Expire => {
                if let Some(prepared) = self.tolerate(rig.plan_alone(&Intent::Expire).await) {
                    self.send(prepared, RunStyle::Unread, None).await;
                }
            }
            ScheduleStep::Resolve(side) => {
                let ids = rig.draft().await.named(&[]).unwrap();
                self.stage(Intent::Resolve(ids, *side)).await;
            }
            ScheduleStep::Keep(run) | ScheduleStep::Revert(run) => {
                let Some(run) = chosen(self.waiting().await, *run) else { return };
                let wanted = if matches!(step, ScheduleStep::Keep(_)) { Decision::Kept } else { Decision::Reverted };
                if rig.decide(run, wanted).await.run.decision() == Some(Decision::Kept) {
                    self.shared().oracle.gives_up_the_way_back();
                }
            }
            ScheduleStep::Wait(seconds) => rig.pass(*seconds).await,
            // EC2 has no conditional write, so nothing protects a change that comes in the middle of a revert.
            ScheduleStep::Colleague(_)
                if rig.workspace().await.ledger(rig.session.now().wall).waiting().any(Run::revert_has_begun) => {}
            ScheduleStep::Colleague(audit_event) => self.colleague(audit_event),
            ScheduleStep::Lag { writes, seconds } => self.lag_behind(*writes, Duration::from_secs(*seconds)).await,
            ScheduleStep::Fault(kind, times) => rig.inject("write-or-mark", *kind, 0, *times),
            ScheduleStep::PowerCut(seconds, steps) => {
                tokio::time::sleep(Duration::from_secs(*seconds)).await;
                for _ in 0..*steps {
                    tokio::task::yield_now().await;
                }
                rig.watchdogs.kill();
                self.has_lost_power = true;
            }
        }
    }

    /// Has reads show the state before the last few writes, unless they lag already.
    async fn lag_behind(&mut self, writes: usize, time: Duration) {
        if self.lag.as_ref().is_some_and(|timer| !timer.is_finished()) {
            return;
        }
        let rig = &self.rig;
        let is_settled = rig.workspace().await.ledger(rig.session.now().wall).mark != JournalVersion::Busy;
        let view = {
            let WriteLog { past, last, .. } = &*self.shared();
            let recent = past.iter().rev().take(writes).take_while(|(at, _)| is_settled && at.elapsed().as_secs() < 60);
            recent.last().map_or(last, |(_, region)| region).clone()
        };
        let stand_in = Arc::clone(&rig.stand_in);
        let timer = tokio::time::sleep(time);
        stand_in.lag(Some(view));
        self.lags_until = Instant::now() + time;
        self.has_lagged = true;
        self.lag = Some(tokio::spawn(async move {
            timer.await;
            stand_in.lag(None);
        }));
    }

    async fn commands(&self, edit: &ScheduledEdit) -> Option<Vec<UserCommand>> {
        let ScheduledEdit::Undo(pick) = edit else { return commands::for_edit(edit, &self.rig.stand_in.truth()) };
        self.tolerate(workflow::recover(&self.rig.session).await)?;
        let workspace = self.rig.workspace().await;
        let run = chosen(workspace.history(), *pick)?.unwrap();
        Some(vec![Intent::Undo(workspace.undo_of(&run, self.rig.session.now().wall)).into()])
    }

    async fn stage(&self, intent: Intent) {
        if self.tolerate(self.rig.stage(intent).await).is_some() {
            self.shared().acts.has_staged_by_hand = true;
        }
    }

    async fn undo_last(&self, window: Option<i64>) {
        let rig = &self.rig;
        if self.tolerate(workflow::recover(&rig.session).await).is_none() {
            return;
        }
        let site = rig.own_site().await;
        let history = RunHistory::new(&rig.session.options, &site);
        let Some(undoing) = self.tolerate(history.undoing(None)) else { return };
        self.note("bare undo");
        let run = undoing.runs.last().unwrap().site_runs().next().unwrap();
        assert!(run.reverts().is_none(), "a bare undo takes back a revert");
        assert_ne!(run.decision(), Some(Decision::Reverted), "a bare undo takes back what is reverted already");
        let state_before = self.shared().acts.check_undo_of(run.id.0);

        let is_simple = undoing.runs.len() == 1 && !self.has_lagged && self.waiting().await.is_empty();
        let (_, intent) = &undoing.intents.sites[0];
        let application = Application { commands: vec![intent.clone().into()], is_alone: true };
        let exit = self.apply(&application, window, None).await;
        if let Some(expected) = state_before
            && is_simple
            && window.is_none()
            && exit == CommandExit::Success
        {
            assert_eq!(oracle::state(&rig.stand_in.truth().settled()), expected, "a bare undo led somewhere else");
            self.note("undone");
        }
    }

    async fn apply(&self, application: &Application, window: Option<i64>, mishap: Option<Mishap>) -> CommandExit {
        let rig = &self.rig;
        let writes = rig.stand_in.writes().len();
        let mut claim = None;
        let planned = if application.is_alone {
            claim = application.commands[0].claim.clone();
            rig.plan_alone(&application.commands[0].intent).await
        } else {
            for command in &application.commands {
                self.stage(command.intent.clone()).await;
            }
            rig.try_plan().await
        };
        let Some(prepared) = self.tolerate(planned) else { return CommandExit::Failure };
        // What a run has left over brings that run's window with it.
        let window = window.map(SignedDuration::from_secs).or(prepared.window());
        let prepared = rig.with_terms(prepared, window.map(|window| window.as_secs()), None).await;
        let takes_up_the_draft = !application.is_alone && prepared.merged.held.is_empty();
        let runs_before = self.last_run().await;

        let has_nothing_to_send = prepared.payloads.is_empty();
        let is_quiet = window.is_none() && self.waiting().await.is_empty() && rig.stand_in.writes().len() == writes;
        let style = if window.is_some() { RunStyle::RevertedUnlessKept } else { RunStyle::Plain };
        let exit = self.send(prepared, style, mishap).await;
        let has_begun =
            rig.workspace().await.history().flatten().any(|run| run.id.0 > runs_before && run.reverts().is_none());
        if takes_up_the_draft && (has_begun || exit == CommandExit::Success) {
            self.shared().acts.has_staged_by_hand = false;
        }
        if let (Some(claim), CommandExit::Success) = (claim, exit) {
            if is_quiet {
                self.shared().oracle.check_claim(&claim);
            }
            if has_nothing_to_send {
                self.shared().oracle.holds_to(claim);
            }
        }
        exit
    }

    async fn last_run(&self) -> u64 {
        self.rig.workspace().await.scope.runs().ids().last().map_or(0, |id| id.0)
    }

    async fn send(&self, prepared: Prepared, style: RunStyle, mishap: Option<Mishap>) -> CommandExit {
        if !prepared.merged.conflicts.is_empty() {
            self.note("conflict");
        }
        if prepared.check(None).is_err() {
            return CommandExit::Failure;
        }
        if prepared.payloads.is_empty() {
            self.rig.workspace().await.unstage_obsolete(&prepared).unwrap();
            return CommandExit::Success;
        }
        let previous_run = self.last_run().await;
        {
            let WriteLog { acts, last, .. } = &mut *self.shared();
            acts.begins(previous_run, style, last);
        }
        let isolates = |change: &Change| matches!(change, Change::Attachment(change) if change.is_exclusive);
        if prepared.merged.changeset.changes().any(isolates) && !self.waiting().await.is_empty() {
            self.shared().acts.expects_no_state_from_its_undo();
        }
        self.shared().oracle.begins(serde_json::to_value(json::PlanJson::new(&prepared)).unwrap(), style);
        if self.lags_until > Instant::now() {
            self.shared().oracle.excuses_a_lagging_review();
            // An edit that only a lagging read makes seem needed is harmless, but its reverse leads to what that read showed.
            if prepared.merged.changeset.changes().any(|change| change.verb() == ChangeVerb::Change) {
                self.shared().oracle.gives_up_the_way_back();
            }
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
                self.rig.inject("write-or-mark", kind, skip, times);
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
        let exit = match ending {
            Some(Ok(SiteOutcome::Ran(report, _))) if report.run.is_complete() => CommandExit::Success,
            _ => CommandExit::Failure,
        };
        self.shared().oracle.ends(exit);
        self.shared().acts.ends(exit);
        exit
    }

    fn colleague(&mut self, audit_event: &Colleague) {
        self.catch_up();
        self.marks += 1;
        let stand_in = &self.rig.stand_in;
        let settle = || stand_in.handle("", "Action=DescribeManagedPrefixLists");
        settle();
        if let Some(request) = colleague::request(audit_event, &stand_in.truth()) {
            // EC2 may refuse a colleague too.
            stand_in.handle("", &format!("Action={request}{THEIRS}{}", self.marks));
        }
        settle();
    }

    /// A revert can be held up until a read that lacks an own write is believed.
    async fn outwait_watchdogs(&self) {
        for _ in 0..40 {
            self.rig.pass(if self.rig.watchdogs.alive() > 0 { 10 } else { 0 }).await;
        }
        assert_eq!(self.rig.watchdogs.alive(), 0, "a watchdog is still at work");
    }

    /// Once AWS is well again, every run must come to rest: by itself, unless its watchdog was killed.
    async fn finish(&mut self) {
        self.catch_up();
        self.rig.stand_in.clear_faults();
        self.outwait_watchdogs().await;
        for (run, _) in workflow::recover(&self.rig.session).await.unwrap().waiting {
            assert!(self.has_lost_power, "run {} was never reverted", run.id);
            self.rig.decide(run.id.0, Decision::Reverted).await;
            self.outwait_watchdogs().await;
            // A run whose only call was lost turns out to have nothing to revert.
            let run = self.rig.run(run.id.0).await;
            assert!(run.decision() == Some(Decision::Reverted) || !run.may_have_changed_anything(), "run {}", run.id);
        }
        self.rig.outwait_lag().await;
        let workspace = self.rig.workspace().await;
        assert!(!workspace.scope.runs().has_open(), "a run still needs attention");
        if workspace.history().any(|run| !run.unwrap().skipped.is_empty()) {
            self.note("skipped");
        }
        self.shared().oracle.check_at_rest();
        self.plan_something_unrelated().await;
    }

    async fn plan_something_unrelated(&self) {
        let has_staged_by_hand = self.shared().acts.has_staged_by_hand;
        if has_staged_by_hand || self.rig.draft().await.is_empty() {
            return;
        }
        let name = "unrelated".to_owned();
        self.rig.stage(Intent::CreateGroup { name, description: None, vpc: None, tags: Vec::new() }).await.unwrap();
        acts::check_only_creates_a_group(&serde_json::to_value(json::PlanJson::new(&self.rig.plan().await)).unwrap());
        self.note("leftovers stay behind");
    }
}
