//! Carries out effects in the background, and sends back what came of them.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use tokio::sync::{Mutex, mpsc};
use tokio::task::{AbortHandle, JoinSet};

use super::fleet_jobs;
use super::fleet_jobs::FleetNews;
use super::lookups::Lookup;
use super::message::{Answer, Effect, Job, Message, Reply, Ticket};
use super::reviewed::Reviewed;
use super::screens::list::answers;
use super::screens::page::Page;
use super::world::LastChange;
use crate::engine::{Changeset, Intent};
use crate::model::{Failure, Group, Peer, PeerSpec, refuse};
use crate::present::{self, Line, Tone, line, payload, plain};
use crate::rollout::{Notice, Role, Selection, Wish};
use crate::store::flows::Progress;
use crate::store::{Scope, peer_file, rules_file};
use crate::workflow::fleet::{Fleet, RunHistory, RunScope};
use crate::workflow::{self, Destination, Link, Options, Remote, Session, Workspace, flows, load};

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

    fn of_fleet(&self, ticket: Ticket) -> impl Fn(FleetNews) + use<> {
        let sender = self.sender.clone();
        move |news| _ = sender.send(Message::Fleet(ticket, news))
    }

    /// Goes ahead of whatever was read or sent, which is judged by it.
    async fn remind(&self, session: &Session) {
        if let Ok(workspace) = session.workspace().await {
            self.send(Reply::Memory(workspace.scope.clone(), workspace.memory(session.now().wall)));
        }
    }
}

pub struct Runner {
    replier: Replier,
    pub tasks: JoinSet<()>,
    session: Arc<OnceLock<Arc<Session>>>,
    loading: Option<AbortHandle>,
    searching: Option<AbortHandle>,
    reading_fleet: Option<AbortHandle>,
    reading_history: Option<AbortHandle>,
    /// A search cannot be stopped once it runs, and several at once would leave no core for drawing.
    search_turn: Arc<Mutex<()>>,
    wishes: Option<mpsc::UnboundedSender<Wish>>,
    draft_seen: Option<(Scope, Option<(SystemTime, u64)>)>,
}

impl Runner {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Message>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (tasks, session, loading, searching, reading_fleet, reading_history, search_turn, wishes, draft_seen) =
            Default::default();
        (
            Self {
                replier: Replier { epoch: 0, sender },
                tasks,
                session,
                loading,
                searching,
                reading_fleet,
                reading_history,
                search_turn,
                wishes,
                draft_seen,
            },
            receiver,
        )
    }

    /// The draft, if it has changed on disk since it was last looked at.
    pub fn changed_draft(&mut self, workspace: Option<&Workspace>) -> Option<Message> {
        let scope = &workspace?.scope;
        let seen = Some((scope.clone(), scope.draft().stamp()));
        if std::mem::replace(&mut self.draft_seen, seen.clone()) == seen {
            return None;
        }
        let reply = workspace?.staged().map_or_else(Reply::Failed, Reply::Draft);
        Some(Message::Reply { epoch: self.replier.epoch, reply: Box::new(reply) })
    }

    /// Runs `work` with the session, and replies with its result wrapped by `reply`.
    fn ask<T, F>(
        &mut self,
        reply: impl FnOnce(Result<T, Failure>) -> Reply + Send + 'static,
        work: impl FnOnce(Arc<Session>, Replier) -> F + Send + 'static,
    ) where
        T: Send + 'static,
        F: Future<Output = Result<T, Failure>> + Send,
    {
        let session = self.session.get().cloned();
        let replier = self.replier.clone();
        self.tasks.spawn(async move {
            let Some(session) = session else { return replier.send(reply(Err(Failure::failed("not connected")))) };
            let result = work(Arc::clone(&session), replier.clone()).await;
            if result.is_ok() {
                replier.remind(&session).await;
            }
            replier.send(reply(result));
        });
    }

    /// The same for a rollout, whose notices are passed on as they come.
    fn roll<T, F>(
        &mut self,
        ticket: Ticket,
        reply: fn(Ticket, Result<T, Failure>) -> Reply,
        rollout: impl FnOnce(Arc<Session>, Link) -> F + Send + 'static,
    ) where
        T: Send + 'static,
        F: Future<Output = Result<T, Failure>> + Send,
    {
        let (link, Remote { mut notices, wishes }) = Link::new();
        self.wishes = Some(wishes);
        self.ask(
            move |ending| reply(ticket, ending),
            move |session, replier| async move {
                let pass_on = async {
                    while let Some(notice) = notices.recv().await {
                        if matches!(notice, Notice::Ran(_)) {
                            replier.remind(&session).await;
                        }
                        replier.send(Reply::Told(ticket, notice));
                    }
                };
                tokio::join!(Box::pin(rollout(Arc::clone(&session), link)), pass_on).0
            },
        );
    }

    pub fn perform(&mut self, effect: Effect) {
        while self.tasks.try_join_next().is_some() {}
        match effect {
            Effect::Connect { epoch, options, focus, from_cache } => {
                self.replier.epoch = epoch;
                self.session = Arc::default();
                let task = self.tasks.spawn(connect(
                    options,
                    focus,
                    from_cache,
                    Arc::clone(&self.session),
                    self.replier.clone(),
                ));
                self.loading.replace(task).inspect(|earlier| earlier.abort());
            }
            Effect::Search(ticket, job) => {
                let replier = self.replier.clone();
                let turn = Arc::clone(&self.search_turn);
                let task = self.tasks.spawn(async move {
                    let turn = turn.lock_owned().await;
                    let search = move || {
                        replier.send(Reply::Found(ticket, job.run()));
                        drop(turn);
                    };
                    let _ = tokio::task::spawn_blocking(search).await;
                });
                self.searching.replace(task).inspect(|earlier| earlier.abort());
            }
            Effect::Judge(ticket, snapshot, policy, now) => {
                let replier = self.replier.clone();
                self.tasks.spawn_blocking(move || replier.send(Reply::Judged(ticket, policy.verdicts(&snapshot, now))));
            }
            // Saved before the next key is read, so quitting can never outrun it.
            Effect::Save(scope, delta) => {
                self.draft_seen = None;
                if let Err(error) = scope.draft().save(&delta) {
                    self.replier.send(Reply::Failed(Failure::failed(format!("that was not staged: {error}"))));
                }
            }
            Effect::Copy(_) | Effect::Suspend => {}
            Effect::ReadFleet(ticket, options, span) => {
                let task = self.tasks.spawn(fleet_jobs::read(options, span, self.replier.of_fleet(ticket)));
                self.reading_fleet.replace(task).inspect(|earlier| earlier.abort());
            }
            Effect::ReadSites(ticket, sites) => {
                _ = self.tasks.spawn(fleet_jobs::read_again(sites, self.replier.of_fleet(ticket)))
            }
            Effect::List(work) => {
                let sender = self.replier.sender.clone();
                self.tasks.spawn_blocking(move || _ = sender.send(Message::Listed(Box::new(work()))));
            }
            Effect::History(group) => {
                let task = tokio::spawn(history(group, self.session.get().cloned(), self.replier.clone()));
                self.reading_history.replace(task.abort_handle()).inspect(|earlier| earlier.abort());
            }
            Effect::Job(ticket, Job::Fleet(options, job)) => {
                let replier = self.replier.clone();
                self.tasks.spawn(async move {
                    replier.send(Reply::Answer(ticket, fleet_jobs::answer(*job, *options).await))
                });
            }
            Effect::ApplyAcross(ticket, plan, consent) => {
                let (link, Remote { mut notices, wishes }) = Link::new();
                let replier = self.replier.clone();
                self.wishes = Some(wishes);
                self.tasks.spawn(async move {
                    let pass_on = async {
                        while let Some(notice) = notices.recv().await {
                            replier.send(Reply::Told(ticket, notice));
                        }
                    };
                    let (applied, ()) =
                        tokio::join!(Box::pin(workflow::fleet::apply(plan, consent, RunScope::Fleet, link)), pass_on);
                    replier.send(Reply::AppliedAcross(ticket, applied));
                });
            }
            Effect::Job(ticket, job) => {
                self.ask(move |answer| Reply::Answer(ticket, answer), |session, _| answer(job, session))
            }
            Effect::Recover => self.ask(
                |recovery| recovery.map_or_else(Reply::Failed, Reply::Recovered),
                |session, _| async move { workflow::recover(&session).await },
            ),
            Effect::LookUp(lookup) => {
                let asked = lookup.clone();
                self.ask(|found| Reply::LookedUp(asked, found), |session, _| look_up(lookup, session));
            }
            Effect::Apply(ticket, approved) => {
                self.roll(ticket, Reply::Applied, |session, link| async move {
                    workflow::apply(&session, *approved, link).await
                });
            }
            Effect::Watch(ticket, run) => {
                self.roll(ticket, Reply::Watched, |session, link| async move {
                    workflow::watch(&session, *run, Role::Visitor, link).await
                });
            }
            Effect::Wish(wish) => _ = self.wishes.as_ref().map(|wishes| wishes.send(wish)),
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
    replier.send(Reply::Profiles(options.profile_names()));
    let session = match Session::open(options).await {
        Ok(session) => Arc::clone(slot.get_or_init(|| Arc::new(session))),
        Err(failure) => return replier.send(Reply::Loaded(Err(failure))),
    };
    replier.send(Reply::Opened(payload::Destination::of(&session)));
    let reading_cache = session.last_workspace().filter(|_| from_cache).map(|last| {
        let replier = replier.clone();
        replier.send(Reply::Workspace(last.clone()));
        tokio::task::spawn_blocking(move || {
            last.cached().map(|snapshot| replier.send(Reply::Cached(last.scope, snapshot)))
        })
    });
    let identify = async {
        replier.send(Reply::Workspace(session.workspace().await?.clone()));
        let recovery = workflow::recover(&session).await;
        replier.remind(&session).await;
        replier.send(recovery.map_or_else(Reply::Failed, Reply::Recovered));
        let workspace = session.workspace().await?.clone();
        let replier = replier.clone();
        tokio::task::spawn_blocking(move || {
            let newest_first = Vec::from_iter(workspace.history().take(answers::MOST_RUNS).flatten());
            replier.send(Reply::LastChanges(newest_first.iter().rev().flat_map(LastChange::of).collect()));
        });
        Ok::<_, Failure>(())
    };
    let load = async {
        if let Some(group) = focus {
            // Whatever goes wrong here goes wrong again below, and is reported there.
            let _ = load::glimpse(&session, &group, |snapshot| replier.send(Reply::Partial(snapshot))).await;
        }
        // Parsing the cache and the replies at once would make both late.
        futures_util::future::OptionFuture::from(reading_cache).await;
        let loaded = workflow::refresh(&session, &|snapshot| replier.send(Reply::Partial(snapshot.clone()))).await;
        replier.send(Reply::Loaded(loaded.clone()));
        loaded
    };
    let (_, loaded, regions) = tokio::join!(identify, load, session.enabled_regions());
    replier.send(Reply::Regions(regions.unwrap_or_default()));
    if let (Ok((snapshot, _)), Ok(workspace)) = (loaded, session.workspace().await.cloned()) {
        tokio::task::spawn_blocking(move || workspace.cache(&snapshot));
    }
}

/// Waits first, so that groups which the cursor only passes cost no call.
async fn history(group: Arc<Group>, session: Option<Arc<Session>>, replier: Replier) -> Option<()> {
    tokio::time::sleep(Duration::from_millis(400)).await;
    replier.send(Reply::History(group.id.clone(), workflow::blame::history(&*session?, &group).await.ok()?));
    Some(())
}

async fn look_up(lookup: Lookup, session: Arc<Session>) -> Result<Vec<PeerSpec>, Failure> {
    match lookup {
        Lookup::MyIp => Ok(vec![PeerSpec::Known(Peer::Net(session.my_ip().await?.into()), None)]),
        Lookup::File(path) => Ok(peer_file::read_plain(&path)?),
    }
}

async fn stage(session: &Session, intent: Intent) -> Result<Answer, Failure> {
    let wants = intent.wants(&Changeset::default());
    Ok(Answer::Staged(Box::new(workflow::stage(session, &intent, &wants, Destination::Draft, async { Ok(()) }).await?)))
}

async fn load_flows(session: &Session, order: flows::Order, progress: Arc<Progress>) -> Result<Vec<Line>, Failure> {
    let load = match flows::plan(session, order, progress).await? {
        flows::Planned::Ready(load) => load,
        flows::Planned::Unlogged(_) => {
            refuse!("there are no flow logs here; sgtui flows load in a shell prints the command that turns them on")
        }
    };
    if load.download.is_large() {
        refuse!(
            "{} That much is for a shell, which asks first: sgtui flows load",
            present::flows::download(&load.download).join(" ")
        );
    }
    let earlier = load.notes.clone();
    let (loaded, later) = load.run().await?;
    let doubts = present::flows::left_out(&loaded).chain(earlier).chain(later).map(|doubt| line(Tone::Warning, doubt));
    Ok(present::flows::loaded(&loaded, session.now().wall).into_iter().map(plain).chain(doubts).collect())
}

async fn answer(job: Job, session: Arc<Session>) -> Result<Answer, Failure> {
    let now = session.now().wall;
    Ok(Answer::Screen(Box::new(match job {
        Job::Screen(work) => return Ok(Answer::Screen(work()?)),
        Job::Fleet(options, job) => return fleet_jobs::answer(*job, *options).await,
        Job::Blame(snapshot, id) => {
            let group = snapshot.find_group(id.as_str())?;
            answers::blame(group, &workflow::blame::history(&session, group).await?, &snapshot, now)
        }
        Job::Compare(snapshot, id, other) => {
            let model = Box::pin(workflow::locate(&session.options, None, &other)).await?;
            return Ok(Answer::Screen(Box::new(Page::comparison(
                &model,
                snapshot.find_group(id.as_str())?,
                &snapshot,
            )?)));
        }
        Job::History(snapshot) => answers::history(session.workspace().await?.history(), &snapshot, now),
        Job::Doctor(group) => answers::doctor(&Box::pin(workflow::doctor::examine(&session, group.as_deref())).await?),
        Job::Log => answers::log(session.options.environment.log.recent()),
        Job::LoadFlows(order, progress) => {
            let said = Box::pin(load_flows(&session, *order, progress)).await;
            return Ok(Answer::Said(
                said.unwrap_or_else(|failure| failure.message.lines().map(|text| line(Tone::Danger, text)).collect()),
            ));
        }
        Job::ClearFlows => {
            let had_any = session.workspace().await?.scope.flows().clear()?;
            return Ok(Answer::Said(vec![plain(present::flows::cleared(had_any))]));
        }
        Job::Import(path) => return stage(&session, rules_file::read(&[path])?).await,
        Job::Stage(intent) => return stage(&session, *intent).await,
        Job::Undo(number) => {
            workflow::recover(&session).await?;
            let sites = Fleet::of_session(&session).await?;
            let undoing = RunHistory::new(&session.options, &sites, RunScope::OneSite).undoing(number.as_deref())?;
            let Some((_, intent)) = undoing.intents.sites.into_iter().next() else {
                refuse!("there is nothing to undo")
            };
            return stage(&session, intent).await;
        }
        Job::Prepare(edits) => {
            let prepared = workflow::prepare(&session, &edits, Selection::Staged, None, None).await?;
            return Ok(Answer::Prepared(Reviewed::Site(Box::new(prepared))));
        }
    })))
}
