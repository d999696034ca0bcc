//! A session on a stand-in, with a temporary home, a clock of its own, and watchdogs that are tasks.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::SignedDuration;
use tempfile::TempDir;
use tokio::task::{AbortHandle, JoinHandle};

use super::{lines, noon, seed, state_of};
use crate::aws::{ConnectOptions, RequestLog};
use crate::clock::Clock;
use crate::demo::{FakeAccount, FakeReply, FaultKind, InjectedFault, StandIn};
use crate::engine::{Changeset, Intent, OwnWrites, ReadSet, RuleEdit, RuleRef, RunTerms, rows};
use crate::model::line::{NameResolver, RuleLine};
use crate::model::{Failure, GroupId, Pacing, RunId, Snapshot};
use crate::present::verdict::{self, SitePlan};
use crate::rollout::{
    Consent, Control, Decision, EditSource, Prepared, Run, SendReport, SiteOutcome, WatchResult, WatchRole,
};
use crate::store::Folders;
use crate::store::config::Config;
use crate::workflow::fleet::{Fleet, Member};
use crate::workflow::{
    self, DataSource, Environment, PolicySource, RolloutChannel, Session, SessionOptions, StageTarget, StagedIntent,
    Watchdog, WatchdogLauncher, WatchdogOrder, Workspace, load,
};

tokio::task_local! {
    /// Set within a watchdog.
    pub static WATCHDOG: WatchdogKind;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchdogKind {
    Reverter,
    Expirer,
}

/// Runs watchdogs as tasks of the test.
#[derive(Debug, Default)]
pub struct TaskLauncher(Mutex<Vec<AbortHandle>>);

impl TaskLauncher {
    pub fn alive(&self) -> usize {
        self.0.lock().unwrap().iter().filter(|watchdog| !watchdog.is_finished()).count()
    }

    pub fn kill(&self) {
        for watchdog in self.0.lock().unwrap().drain(..) {
            watchdog.abort();
        }
    }
}

impl WatchdogLauncher for TaskLauncher {
    fn launch<'a>(
        &'a self,
        session: &'a Session,
        order: WatchdogOrder,
    ) -> BoxFuture<'a, Result<JoinHandle<()>, Failure>> {
        Box::pin(async move {
            let watchdog = Watchdog::new(session.options.clone(), &order).await?;
            let kind = if watchdog.is_expirer() { WatchdogKind::Expirer } else { WatchdogKind::Reverter };
            let task =
                tokio::spawn(WATCHDOG.scope(kind, async { watchdog.work(RolloutChannel::new().0).await.unwrap() }));
            self.0.lock().unwrap().push(task.abort_handle());
            Ok(task)
        })
    }
}

/// Lets the work get this far. The driver yields after every effect, so some number stops it at any step.
pub async fn for_polls<T>(work: &mut (impl Future<Output = T> + Unpin), mut polls: usize) -> Option<T> {
    std::future::poll_fn(|context| {
        if polls == 0 {
            return Poll::Ready(None);
        }
        polls -= 1;
        std::pin::Pin::new(&mut *work).poll(context).map(Some)
    })
    .await
}

/// One user at one machine, and the account that they work on.
pub struct Rig {
    pub session: Arc<Session>,
    pub stand_in: Arc<StandIn>,
    pub watchdogs: Arc<TaskLauncher>,
    pub home: TempDir,
}

impl Rig {
    /// Its machine has no expirer, so that a test can let a rule become overdue.
    pub async fn new(account: FakeAccount) -> Self {
        let mut config = Config::default();
        config.expire_in_background = false;
        Self::machine("dana", Arc::new(StandIn::new(account)), Clock::starting_at(noon()), config).await
    }

    /// Another user at another machine, with the default config, who works on the same account.
    pub async fn colleague(&self, user: &str) -> Self {
        Self::machine(user, Arc::clone(&self.stand_in), self.session.options.environment.clock, Config::default()).await
    }

    async fn machine(user: &str, stand_in: Arc<StandIn>, clock: Clock, config: Config) -> Self {
        // Every journal line is synced, which on a disk would be most of the tests' time.
        let home = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let watchdogs = Arc::new(TaskLauncher::default());
        let environment = Arc::new(Environment {
            policy: PolicySource::default(),
            folders: Folders::at(home.path(), home.path(), home.path()),
            config,
            user: Some(user.to_owned()),
            log: RequestLog::default(),
            log_file: None,
            pacing: Pacing { poll: Duration::from_secs(1), read_back: Duration::from_secs(4), ..Pacing::default() },
            clock,
            launcher: watchdogs.clone(),
            sign_ins: Default::default(),
            connections: Default::default(),
            code: Default::default(),
        });
        let options = SessionOptions {
            environment,
            source: DataSource::Demo(Arc::clone(&stand_in)),
            target: ConnectOptions::default(),
            read_only: false,
        };
        Self { session: Arc::new(Session::open(options).await.unwrap()), stand_in, watchdogs, home }
    }

    pub async fn demo() -> Self {
        Self::new(FakeAccount::demo(noon())).await
    }

    pub async fn seeded(seed: &str) -> Self {
        Self::new(FakeAccount::from_seeds(&[seed], noon()).unwrap()).await
    }

    pub async fn with_groups(groups: &[(&str, &[&str])]) -> Self {
        let groups: Vec<_> = groups.iter().map(|(name, rules)| (*name, "", lines(rules))).collect();
        Self::seeded(&seed("", &groups)).await
    }

    pub async fn snapshot(&self) -> Snapshot {
        load::load(&self.session, &ReadSet::to_save()).await.unwrap()
    }

    pub async fn group_id(&self, name: &str) -> GroupId {
        load::load(&self.session, &ReadSet::rules()).await.unwrap().find_group(name).unwrap().id.clone()
    }

    pub async fn rules(&self, group: &str) -> Vec<String> {
        let snapshot = self.snapshot().await;
        let group = snapshot.find_group(group).unwrap();
        group.plain_rules().map(|rule| crate::present::edits::rule_text(rule, &group.id, &snapshot)).collect()
    }

    /// Every group and rule with its tags, by name, so that it compares across changes of ID.
    pub async fn state(&self) -> BTreeSet<String> {
        state_of(&load::load(&self.session, &ReadSet::rules()).await.unwrap())
    }

    /// The writes received, without dry runs.
    pub fn writes(&self) -> Vec<String> {
        self.stand_in.writes().into_iter().filter(|body| !body.contains("DryRun=true")).collect()
    }

    /// The writes, without those that tell colleagues about a timer.
    pub fn changes_sent(&self) -> Vec<String> {
        self.writes().into_iter().filter(|body| !body.contains("sgtui%3Awaiting")).collect()
    }

    pub fn actions(&self) -> Vec<String> {
        self.writes().iter().map(|body| body[7..body.find('&').unwrap()].to_owned()).collect()
    }

    pub fn inject(&self, on: &str, kind: FaultKind, skip: usize, times: usize) {
        self.stand_in.inject(InjectedFault { on: on.to_owned(), kind, skip, at: None, times });
    }

    /// Sends a body as someone else would.
    pub fn outside(&self, body: &str) {
        let FakeReply::Http(status, reply) = self.stand_in.handle("", body) else { panic!("no reply") };
        assert_eq!(status, 200, "{body}: {reply}");
    }

    pub async fn pass(&self, seconds: u64) {
        tokio::time::sleep(Duration::from_secs(seconds) + Duration::from_millis(1)).await;
    }

    /// Waits until a call that got no answer and does not show is known not to have landed, and settles its run.
    pub async fn outwait_lag(&self) {
        self.pass(OwnWrites::LONGEST_LAG.unsigned_abs().as_secs() + 60).await;
        workflow::recover(&self.session).await.unwrap();
    }

    pub async fn own_site(&self) -> Fleet<()> {
        Fleet::of_one(Member::of(Arc::clone(&self.session)).await.unwrap(), ())
    }

    pub async fn workspace(&self) -> &Workspace {
        self.session.workspace().await.unwrap()
    }

    pub async fn draft(&self) -> Changeset {
        self.workspace().await.staged().unwrap()
    }

    pub async fn run(&self, number: u64) -> Run {
        self.workspace().await.scope.runs().read(RunId(number)).unwrap()
    }

    /// As a command does.
    pub async fn stage_into(&self, destination: StageTarget, intent: &Intent) -> Result<StagedIntent, Failure> {
        self.pass(0).await;
        let read_set = intent.read_set(&self.draft().await).with([crate::model::Dataset::Neighbours]);
        let recovery = async { workflow::start_up(&self.session).await.map(drop) };
        Box::pin(workflow::stage(&self.session, intent, &read_set, destination, recovery)).await
    }

    pub async fn stage(&self, intent: Intent) -> Result<Vec<String>, Failure> {
        Ok(self.stage_into(StageTarget::Draft, &intent).await?.staging.notes)
    }

    /// Stages a command such as `block 192.0.2.1`.
    pub async fn say(&self, command: &str) -> Result<Vec<String>, Failure> {
        self.stage(super::command(command)?).await
    }

    /// Stages and applies it, which must work whole.
    pub async fn carry_out(&self, command: &str) {
        self.say(command).await.unwrap();
        let report = self.apply().await;
        assert!(report.run.is_complete(), "{command}: {:?}", report.failure);
    }

    pub async fn refusal(&self, command: &str) -> String {
        self.say(command).await.unwrap_err().message
    }

    pub async fn undo(&self, run: u64) {
        self.stage_undo(run).await.unwrap();
        assert!(self.apply().await.run.is_complete());
    }

    /// The verdict on what is staged.
    pub async fn verdict(&self) -> String {
        let prepared = self.plan().await;
        let parts = verdict::sections(&[SitePlan { site: None, prepared: &prepared }]);
        crate::present::as_text(&parts.iter().flat_map(|part| part.lines(None)).collect::<Vec<_>>())
    }

    pub async fn add(&self, group: &str, line: &str) -> Result<Vec<String>, Failure> {
        self.add_for(group, line, None).await
    }

    pub async fn add_for(&self, group: &str, line: &str, minutes: Option<i64>) -> Result<Vec<String>, Failure> {
        let lines = vec![RuleLine::parse(line)?];
        let lifetime = minutes.map(SignedDuration::from_mins);
        self.stage(Intent::Add { group: group.to_owned(), lines, lifetime }).await
    }

    /// Edits the rule that `old` names into `new`, or removes it.
    pub async fn change(&self, group: &str, old: &str, new: Option<&str>) -> Result<Vec<String>, Failure> {
        let snapshot = self.snapshot().await;
        let draft = self.draft().await;
        let group = snapshot.find_group(group)?;
        let key = RuleLine::parse(old)?.rules(group, &NameResolver { snapshot: &snapshot, my_ip: None })?.remove(0).key;
        let row = rows(group, draft.of(&group.id)).iter().find(|row| row.rule.key == key).unwrap().id();
        let rules = vec![RuleRef::Row((group.id.clone(), row))];
        self.stage(match new {
            Some(new) => Intent::Edit(rules, RuleEdit { line: Some(RuleLine::parse(new)?), ..RuleEdit::default() }),
            None => Intent::Remove(rules),
        })
        .await
    }

    pub async fn stage_undo(&self, run: u64) -> Result<Vec<String>, Failure> {
        workflow::recover(&self.session).await?;
        let undo = self.workspace().await.undo_of(&self.run(run).await, self.session.now().wall);
        self.stage(Intent::Undo(undo)).await
    }

    /// As a plain `plan` does.
    pub async fn try_plan(&self) -> Result<Prepared, Failure> {
        self.pass(0).await;
        workflow::recover(&self.session).await?;
        let chosen = workflow::choose_edits(&self.own_site().await, &[])?;
        let site = self.workspace().await.site();
        let edits = self.draft().await.only(|edit| chosen.includes(site, edit));
        Box::pin(workflow::prepare(&self.session, &edits, EditSource::Staged, chosen.terms.window, None)).await
    }

    pub async fn plan(&self) -> Prepared {
        self.try_plan().await.unwrap()
    }

    pub async fn plan_alone(&self, intent: &Intent) -> Result<Prepared, Failure> {
        let StagedIntent { staging, read, selection, .. } = self.stage_into(StageTarget::Alone, intent).await?;
        Box::pin(workflow::prepare(&self.session, &staging.changeset, selection, None, Some(read))).await
    }

    pub async fn codes(&self) -> Vec<String> {
        self.plan()
            .await
            .assessment
            .findings
            .iter()
            .map(|finding| format!("{} {}", finding.severity, finding.code))
            .collect()
    }

    /// Accepts any danger, and leaves a run that waits to its watchdog.
    pub async fn try_send(&self, prepared: Prepared) -> Result<SiteOutcome, Failure> {
        let approved = prepared.approve(Consent { accepts_risk: true, is_unattended: true, ..Consent::default() })?;
        let (link, remote) = RolloutChannel::new();
        remote.controls.send(Control::Leave).unwrap();
        Box::pin(workflow::apply(&self.session, approved, link)).await
    }

    pub async fn send(&self, prepared: Prepared) -> Arc<SendReport> {
        match self.try_send(prepared).await.unwrap() {
            SiteOutcome::Ran(report, _) => report,
            SiteOutcome::NeedsReview(..) => panic!("the plan changed"),
        }
    }

    pub async fn apply(&self) -> Arc<SendReport> {
        self.send(self.plan().await).await
    }

    pub async fn with_terms(&self, prepared: Prepared, seconds: Option<i64>, reason: Option<&str>) -> Prepared {
        let terms = RunTerms {
            window: seconds.map(SignedDuration::from_secs),
            reason: reason.map(str::to_owned),
            policy_override: None,
        };
        Box::pin(workflow::ready_to_send(&self.session, prepared, &terms)).await.unwrap()
    }

    pub async fn with_timer(&self, prepared: Prepared, seconds: i64) -> Prepared {
        self.with_terms(prepared, Some(seconds), None).await
    }

    /// Applies what is staged, to be reverted unless it is kept within that many seconds.
    pub async fn apply_for(&self, seconds: i64) -> Arc<SendReport> {
        let prepared = self.with_timer(self.plan().await, seconds).await;
        self.send(prepared).await
    }

    /// As `confirm` does.
    pub async fn decide(&self, run: u64, decision: Decision) -> WatchResult {
        Box::pin(workflow::watch(
            &self.session,
            self.run(run).await,
            WatchRole::Messenger(decision),
            RolloutChannel::new().0,
        ))
        .await
        .unwrap()
    }
}
