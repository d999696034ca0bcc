//! Carries out effects in the background, and sends back what came of them.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use super::listings;
use super::message::{Effect, ListJob, Message, Reply};
use super::overlay::Listing;
use super::state::State;
use crate::model::PeerSpec;
use crate::present::payload::{self, View};
use crate::present::{Tone, line, review};
use crate::store::{Run, Scope, snapshot_file};
use crate::workflow::{Destination, Failure, Options, RulesFiles, Selection, Session, Staged, Stop, Wants};

#[derive(Clone)]
struct Replier {
    epoch: u64,
    sender: mpsc::UnboundedSender<Message>,
}

impl Replier {
    fn send(&self, reply: Reply) {
        // The receiver goes only when the console has ended.
        let _ = self.sender.send(Message::Reply { epoch: self.epoch, reply: Box::new(reply) });
    }
}

pub struct Runner {
    replier: Replier,
    pub tasks: JoinSet<()>,
    session: Arc<OnceLock<Arc<Session>>>,
    loading: Option<AbortHandle>,
    watching: Option<AbortHandle>,
    searching: Option<AbortHandle>,
    stop: Stop,
    draft_seen: Option<(Scope, Option<(SystemTime, u64)>)>,
}

impl Runner {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Message>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (replier, tasks) = (Replier { epoch: 0, sender }, JoinSet::new());
        let runner = Self {
            replier,
            tasks,
            session: Arc::default(),
            loading: None,
            watching: None,
            searching: None,
            stop: Stop::default(),
            draft_seen: None,
        };
        (runner, receiver)
    }

    /// The draft, if it has changed on disk since it was last looked at.
    pub fn changed_draft(&mut self, state: &State) -> Option<Message> {
        let scope = &state.account.workspace.as_ref()?.scope;
        let seen = Some((scope.clone(), scope.draft().stamp()));
        if std::mem::replace(&mut self.draft_seen, seen.clone()) == seen {
            return None;
        }
        let reply = scope.draft().load().map_or_else(|error| Reply::Failed(error.into()), Reply::Draft);
        Some(Message::Reply { epoch: state.epoch, reply: Box::new(reply) })
    }

    /// Runs `work` with the session, and replies with its result wrapped by `reply`.
    fn ask<T, F>(
        &mut self,
        reply: fn(Result<T, Failure>) -> Reply,
        work: impl FnOnce(Arc<Session>, Replier) -> F + Send + 'static,
    ) where
        T: 'static,
        F: Future<Output = Result<T, Failure>> + Send,
    {
        let (session, replier) = (self.session.get().cloned(), self.replier.clone());
        self.tasks.spawn(async move {
            let result = match session {
                Some(session) => work(session, replier.clone()).await,
                None => Err(Failure::failed("not connected")),
            };
            replier.send(reply(result));
        });
    }

    pub fn perform(&mut self, effect: Effect) {
        while self.tasks.try_join_next().is_some() {}
        match effect {
            Effect::Connect { epoch, options, focus, from_cache } => {
                (self.replier.epoch, self.session) = (epoch, Arc::default());
                let task = self.tasks.spawn(connect(
                    options,
                    focus,
                    from_cache,
                    Arc::clone(&self.session),
                    self.replier.clone(),
                ));
                self.loading.replace(task).inspect(|earlier| earlier.abort());
            }
            Effect::Search(generation, job) => {
                let replier = self.replier.clone();
                let task = self.tasks.spawn_blocking(move || replier.send(Reply::Found(generation, job.run())));
                self.searching.replace(task).inspect(|earlier| earlier.abort());
            }
            // Saved before the next key is read, so quitting can never outrun it.
            Effect::Save(scope, delta) => {
                self.draft_seen = None;
                if let Err(error) = scope.draft().save(&delta) {
                    self.replier.send(Reply::Failed(Failure::failed(format!("that was not staged: {error}"))));
                }
            }
            Effect::Copy(_) => {}
            Effect::List(job) => self.ask(Reply::Listing, |session, _| list(job, session)),
            Effect::Import(paths) => self.ask(Reply::Staged, |session, _| import(paths, session)),
            Effect::StageUndo(id) => self.ask(Reply::Staged, |session, _| async move {
                session.recover(&|_| ()).await?;
                session.stage_undo(&session.workspace().await?.find_run(id.as_deref())?, Destination::Draft).await
            }),
            Effect::AskMyIp => self.ask(Reply::MyIp, |session, _| async move {
                session.my_ip_for([&PeerSpec::MyIp]).await?.ok_or_else(|| Failure::failed("myip is unknown"))
            }),
            Effect::Prepare(edits) => {
                self.ask(Reply::Prepared, |session, _| async move { session.prepare(&edits, Selection::Staged).await })
            }
            Effect::Apply(approved) => {
                let stop = self.new_stop();
                self.ask(Reply::Applied, |session, replier| async move {
                    session.apply(*approved, &|progress| replier.send(Reply::Progress(progress)), &stop).await
                });
            }
            Effect::StopApplying => self.stop.request(),
            Effect::Watch { run, counts_down } => self.watch(*run, counts_down),
            Effect::Keep(id) => self.ask(Reply::Kept, |session, _| async move { session.keep(&id).await }),
            Effect::Revert(id) => {
                let stop = self.new_stop();
                self.ask(Reply::Reverted, |session, replier| async move {
                    session.revert(&id, &|progress| replier.send(Reply::Progress(progress)), &stop).await
                });
            }
        }
    }

    fn new_stop(&mut self) -> Stop {
        self.stop = Stop::default();
        self.stop.clone()
    }

    fn watch(&mut self, run: Run, counts_down: bool) {
        let Some(session) = self.session.get().cloned() else { return };
        let (replier, shared) = (self.replier.clone(), (Arc::clone(&session), self.replier.clone(), run.clone()));
        self.tasks.spawn(async move {
            let (session, replier, run) = shared;
            replier.send(Reply::RevertPreview(match session.prepare_revert(&run).await {
                Ok((revert, _)) => review::calls(&revert, View::Body, &payload::Destination::of(&session)),
                Err(failure) => vec![line(Tone::Warning, format!("unknown for now: {failure}"))],
            }));
        });
        if counts_down {
            let task =
                tokio::spawn(async move { replier.send(Reply::CountdownEnded(session.await_decision(&run).await)) });
            self.watching.replace(task.abort_handle()).inspect(|earlier| earlier.abort());
        }
    }
}

async fn connect(
    options: Options,
    focus: Option<String>,
    from_cache: bool,
    slot: Arc<OnceLock<Arc<Session>>>,
    replier: Replier,
) {
    let profiles = options.profile_names().await;
    replier.send(Reply::Choices { regions: Vec::new(), profiles });
    let session = match Session::open(options).await {
        Ok(session) => Arc::clone(slot.get_or_init(|| Arc::new(session))),
        Err(failure) => return replier.send(Reply::Loaded(Err(failure))),
    };
    replier.send(Reply::Opened(payload::Destination::of(&session)));
    let announce = |workspace: &crate::workflow::Workspace| {
        replier.send(Reply::Workspace(workspace.clone(), session.policy(Some(workspace), &Default::default())));
    };
    let reading_cache = session.last_workspace().filter(|_| from_cache).map(|last| {
        announce(&last);
        let (session, replier) = (Arc::clone(&session), replier.clone());
        tokio::task::spawn_blocking(move || {
            session.cached(&last).map(|snapshot| replier.send(Reply::Cached(last.scope, snapshot)))
        })
    });
    let identify = async {
        announce(session.workspace().await?);
        replier.send(session.recover(&|_| ()).await.map_or_else(Reply::Failed, Reply::Recovered));
        Ok::<_, Failure>(())
    };
    let load = async {
        if let Some(group) = focus {
            // Whatever goes wrong here goes wrong again below, and is reported there.
            let _ = session.glimpse(&group, |snapshot| replier.send(Reply::Partial(snapshot))).await;
        }
        // Parsing the cache and the replies at once would make both late.
        futures_util::future::OptionFuture::from(reading_cache).await;
        let loaded = session.refresh(&|snapshot| replier.send(Reply::Partial(snapshot.clone()))).await;
        replier.send(Reply::Loaded(loaded.clone()));
        loaded
    };
    let (_, loaded, regions) = tokio::join!(identify, load, session.enabled_regions());
    replier.send(Reply::Choices { regions: regions.unwrap_or_default(), profiles: Vec::new() });
    if let (Ok((snapshot, _)), Ok(workspace)) = (loaded, session.workspace().await.cloned()) {
        tokio::task::spawn_blocking(move || session.cache(&workspace, &snapshot));
    }
}

async fn import(paths: Vec<PathBuf>, session: Arc<Session>) -> Result<Staged, Failure> {
    let files = RulesFiles::read(&paths)?;
    let my_ip = session.my_ip_for(&files.peers().cloned().collect::<Vec<_>>()).await?;
    session.stage(session.read(&files.wants()).await?, Destination::Draft, |stager| files.stage(stager, my_ip)).await
}

async fn list(job: ListJob, session: Arc<Session>) -> Result<Listing, Failure> {
    Ok(match job {
        ListJob::Audit(snapshot, policy, now) => listings::audit(&snapshot, &policy, now),
        ListJob::Reach { source, target, traffic, snapshot, staged } => {
            listings::reach(&source, &target, traffic, &snapshot, &staged)?
        }
        ListJob::Diff(path, live) => listings::diff(&path, &snapshot_file::load(&path)?, &live)?,
        ListJob::AllRegions(query, policy) => {
            let wants = Wants { names: true, ..Wants::to_answer(&query) };
            listings::all_regions(&query, &policy, session.load_all_regions(&wants).await?)
        }
        ListJob::History => listings::history(session.workspace().await?.history()),
        ListJob::Log => listings::log(session.options.environment.log.recent()),
    })
}
