//! Carries out effects in the background, and sends back what came of them.

mod connect;
mod fleet;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use super::jobs::{Job, JobTarget};
use super::lookups::PeerLookup;
use super::message::{Effect, FleetNews, Message, RunNews, SiteNews, TaskReply, Ticket};
use super::screens::browse::SearchJob;
use crate::analysis::ownership::SourceLine;
use crate::model::{Failure, Group, Peer, PeerSpec};
use crate::present::fleet_run;
use crate::rollout::{Control, RunNotice, WatchRole};
use crate::store::{SiteFiles, peer_file};
use crate::workflow::{self, Patience, RolloutChannel, RolloutHandle, Session, Workspace};

/// A background task's way back to the console, and to the site that was open when the task began.
#[derive(Clone)]
struct Replier {
    epoch: u64,
    sender: mpsc::UnboundedSender<Message>,
    session: Arc<OnceLock<Arc<Session>>>,
}

impl Replier {
    fn site_state(&self, message: Message) {
        // The receiver goes only when the console has ended.
        self.sender.send(message).ok();
    }

    fn send(&self, reply: TaskReply) {
        self.site_state(Message::Reply { epoch: self.epoch, reply: Box::new(reply) });
    }

    fn tell(&self, news: SiteNews) {
        self.send(TaskReply::Site(Box::new(news)));
    }

    fn of_fleet(&self, ticket: Ticket) -> impl Fn(FleetNews) + use<> {
        let replier = self.clone();
        move |news| replier.site_state(Message::Fleet(ticket, news))
    }

    fn session(&self) -> Result<Arc<Session>, Failure> {
        self.session.get().cloned().ok_or_else(|| Failure::failed("not connected"))
    }

    /// Sends what the journals say now. It goes ahead of whatever was read or sent, which is judged by it.
    async fn send_memory(&self) {
        if let Ok(session) = self.session()
            && let Ok(workspace) = session.workspace().await
        {
            let memory = workspace.memory(session.now().wall);
            self.tell(SiteNews::Memory(workspace.scope.clone(), memory));
        }
    }
}

impl Replier {
    /// Waits for Terraform's code, and sends it with what the journals say.
    async fn send_code(&self) {
        if let Ok(session) = self.session()
            && let Ok(workspace) = session.workspace().await
            && workspace.code.is_named()
        {
            workspace.code.wait(Patience::Question).await;
            self.send_memory().await;
        }
    }
}

/// A task of which only the newest matters.
#[derive(Default)]
struct LatestTask(Option<AbortHandle>);

impl LatestTask {
    fn replace(&mut self, task: AbortHandle) {
        if let Some(earlier) = self.0.replace(task) {
            earlier.abort();
        }
    }
}

pub struct Runner {
    replier: Replier,
    pub tasks: JoinSet<()>,
    loading: LatestTask,
    searching: LatestTask,
    reading_fleet: LatestTask,
    reading_history: LatestTask,
    /// A search cannot be stopped once it runs, and several at once would leave no core for drawing.
    search_turn: Arc<Mutex<()>>,
    controls: Option<mpsc::UnboundedSender<Control>>,
    /// The draft's time and size when it was last read.
    draft_seen: Option<(SiteFiles, Option<(SystemTime, u64)>)>,
}

impl Runner {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Message>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let runner = Self {
            replier: Replier { epoch: 0, sender, session: Arc::default() },
            tasks: JoinSet::new(),
            loading: LatestTask::default(),
            searching: LatestTask::default(),
            reading_fleet: LatestTask::default(),
            reading_history: LatestTask::default(),
            search_turn: Arc::default(),
            controls: None,
            draft_seen: None,
        };
        (runner, receiver)
    }

    /// The draft, if it has changed on disk since it was last looked at.
    pub fn changed_draft(&mut self, workspace: Option<&Workspace>) -> Option<Message> {
        let workspace = workspace?;
        let seen = Some((workspace.scope.clone(), workspace.scope.draft().stamp()));
        if self.draft_seen == seen {
            return None;
        }
        self.draft_seen = seen;
        let reply = match workspace.staged() {
            Ok(staged) => TaskReply::Site(Box::new(SiteNews::Draft(staged))),
            Err(failure) => TaskReply::Failed(failure),
        };
        Some(Message::Reply { epoch: self.replier.epoch, reply: Box::new(reply) })
    }

    pub fn perform(&mut self, effect: Effect) {
        while self.tasks.try_join_next().is_some() {}
        let replier = self.replier.clone();
        match effect {
            Effect::Connect { epoch, options, focus, start } => {
                self.replier = Replier { epoch, session: Arc::default(), ..replier };
                let task = self.tasks.spawn(connect::connect(options, focus, start, self.replier.clone()));
                self.loading.replace(task);
            }
            Effect::Search(ticket, job) => {
                let task = self.tasks.spawn(search(ticket, job, Arc::clone(&self.search_turn), replier));
                self.searching.replace(task);
            }
            Effect::Analyze(ticket, snapshot, review_context, now) => {
                self.tasks.spawn_blocking(move || {
                    replier.send(TaskReply::Judged(ticket, review_context.verdicts(&snapshot, now)))
                });
            }
            // Saved before the next key is read, so quitting can never outrun it.
            Effect::Save(scope, delta) => {
                self.draft_seen = None;
                if let Err(error) = scope.draft().save(&delta) {
                    replier.send(TaskReply::Failed(Failure::failed(format!("that was not staged: {error}"))));
                }
            }
            Effect::ReadFleet(ticket, options, span) => {
                let task = self.tasks.spawn(fleet::read(options, span, replier.of_fleet(ticket)));
                self.reading_fleet.replace(task);
            }
            Effect::ReadSites(ticket, sites) => {
                self.tasks.spawn(fleet::read_again(sites, replier.of_fleet(ticket)));
            }
            Effect::List(work) => {
                self.tasks.spawn_blocking(move || replier.site_state(Message::Listed(Box::new(work()))));
            }
            Effect::History(group) => {
                self.reading_history.replace(tokio::spawn(history(group, replier)).abort_handle())
            }
            Effect::Job(ticket, job, aim) => {
                self.tasks.spawn(run_job(ticket, job, *aim, replier));
            }
            Effect::Recover => {
                self.tasks.spawn(recover(replier));
            }
            Effect::LookUp(lookup) => {
                self.tasks.spawn(async move {
                    let found = look_up(&lookup, &replier).await;
                    replier.send(TaskReply::LookedUp(lookup, found));
                });
            }
            Effect::Apply(ticket, plan, consent) => self.follow_run(ticket, |link| async move {
                RunNews::Applied(workflow::fleet::apply(*plan, consent, link).await.map(Box::new))
            }),
            Effect::Watch(ticket, run) => self.follow_run(ticket, |link| async move {
                RunNews::Watched(match replier.session() {
                    Ok(session) => workflow::watch(&session, *run, WatchRole::Visitor, link).await.map(Box::new),
                    Err(failure) => Err(failure),
                })
            }),
            Effect::Control(control) => {
                if let Some(controls) = &self.controls {
                    // The run may have ended meanwhile.
                    controls.send(control).ok();
                }
            }
            // The terminal sees to these.
            Effect::Copy(_) | Effect::Suspend | Effect::OpenEditor(_) => {}
        }
    }

    /// `done` is dropped when the editor has ended. The code is then read again.
    pub fn open_editor(&mut self, line: SourceLine, done: oneshot::Sender<()>) {
        let replier = self.replier.clone();
        self.tasks.spawn(async move {
            if let Err(failure) = super::editor_process::open(&line).await {
                replier.send(TaskReply::Failed(failure));
            }
            drop(done);
            if let Ok(session) = replier.session() {
                session.options.environment.code.forget();
                replier.send_code().await;
            }
        });
    }

    /// Drives a rollout, and passes on its notices as they come.
    fn follow_run<F>(&mut self, ticket: Ticket, rollout: impl FnOnce(RolloutChannel) -> F)
    where
        F: Future<Output = RunNews> + Send + 'static,
    {
        let (link, RolloutHandle { mut notices, controls }) = RolloutChannel::new();
        self.controls = Some(controls);
        let rollout = Box::pin(rollout(link));
        let replier = self.replier.clone();
        self.tasks.spawn(async move {
            let pass_on = async {
                while let Some(notice) = notices.recv().await {
                    if matches!(notice, RunNotice::Ran(_)) {
                        replier.send_memory().await;
                    }
                    replier.send(TaskReply::Run(ticket, RunNews::Told(notice)));
                }
            };
            let (ending, ()) = tokio::join!(rollout, pass_on);
            replier.send_memory().await;
            replier.send(TaskReply::Run(ticket, ending));
        });
    }
}

async fn search(ticket: Ticket, job: Box<SearchJob>, turn: Arc<Mutex<()>>, replier: Replier) {
    let turn = turn.lock_owned().await;
    let search = move || {
        replier.send(TaskReply::Found(ticket, job.run()));
        drop(turn);
    };
    tokio::task::spawn_blocking(search).await.ok();
}

async fn run_job(ticket: Ticket, job: Job, aim: JobTarget, replier: Replier) {
    let is_at_open_site = aim.is_open_site();
    let sites = match aim.into_sites(replier.session()) {
        Ok(sites) => sites,
        Err(failure) => return replier.send(TaskReply::Answer(ticket, Err(failure))),
    };
    let answer = Box::pin(job.run(&sites)).await;
    if answer.is_ok() && is_at_open_site {
        replier.send_memory().await;
    }
    replier.send(TaskReply::Answer(ticket, answer));
    // A backport may have changed the code.
    replier.send_code().await;
    // The console shows the runs that wait all the time, so only an interrupted one is news.
    let recoveries = sites.take_recoveries();
    if recoveries.sites.iter().any(|(_, recovery)| !recovery.recovered.is_empty()) {
        replier.send(TaskReply::SinceLastTime(fleet_run::recoveries(&sites, recoveries)));
    }
}

async fn recover(replier: Replier) {
    let recovery = match replier.session() {
        Ok(session) => workflow::start_up(&session).await,
        Err(failure) => Err(failure),
    };
    replier.send_memory().await;
    replier.send(recovery.map_or_else(TaskReply::Failed, TaskReply::Recovered));
}

/// Waits first, so that groups which the cursor only passes cost no call.
async fn history(group: Arc<Group>, replier: Replier) {
    tokio::time::sleep(Duration::from_millis(400)).await;
    if let Ok(session) = replier.session()
        && let Ok(history) = workflow::blame::history(&session, &group).await
    {
        replier.send(TaskReply::History(group.id.clone(), history));
    }
}

async fn look_up(lookup: &PeerLookup, replier: &Replier) -> Result<Vec<PeerSpec>, Failure> {
    match lookup {
        PeerLookup::MyIp => {
            let address = replier.session()?.my_ip().await?;
            Ok(vec![PeerSpec::Known(Peer::Net(address.into()), None)])
        }
        PeerLookup::File(path) => Ok(peer_file::read_plain(path)?),
    }
}
