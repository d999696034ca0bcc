//! The work that takes I/O or a pass over every rule, while the user waits. Commands run here as they do in a shell.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::fleet_state::FleetState;
use super::screens::Screen;
use super::screens::list::{Listing, pickers};
use super::screens::page::{Page, PageSubject};
use super::state::AppState;
use crate::commands::ask::AnyQuestion;
use crate::commands::edit::import::ImportArgs;
use crate::commands::run::confirm::ConfirmArgs;
use crate::commands::run::{self, undo};
use crate::commands::{Format, FrontEnd, Reply, ReplyPart, edit};
use crate::engine::{Edit, EditId, Intent, ReadSet, RunTerms};
use crate::model::{Failure, Problem, Site, refuse};
use crate::present::{self, Line, Tone, line, plain};
use crate::store::config::TargetSelector;
use crate::store::flows::LoadProgress;
use crate::workflow::fleet::{self, Fleet, FleetPlan};
use crate::workflow::{
    FleetData, RolloutChannel, Session, SessionOptions, SiteData, Sites, Spread, StagedIntent, flows,
};

pub type ScreenWork = dyn FnOnce() -> Result<Box<dyn Screen>, Problem> + Send;

pub enum Job {
    Screen(Box<ScreenWork>),
    Ask(Box<dyn AnyQuestion>),
    Log,
    LoadFlows(Box<flows::FlowLoadOptions>, Arc<LoadProgress>),
    Stage(Box<Intent>),
    /// An intent of its own at each site.
    StageAt(Vec<(Site, Intent)>),
    Import(ImportArgs),
    Undo(Option<String>),
    /// Of these edits, or of those that a plain `apply` would send.
    Review(Option<BTreeSet<(Site, EditId)>>, RunTerms),
    /// Gives the plan under review another timer or reason, which changes its marks.
    SetTerms(Arc<FleetPlan>, RunTerms),
    Confirm(ConfirmArgs),
}

pub enum JobAnswer {
    Screen(Box<dyn Screen>),
    /// With what else there is to say of it.
    Staged(Fleet<StagedIntent>, Vec<Line>),
    Review(Box<FleetPlan>),
    NewTerms(Arc<FleetPlan>),
    Said(Vec<Line>),
    /// A run was kept or reverted.
    Decided(Vec<Line>),
}

/// The sites that a job is about, and what the console has read of them.
pub struct JobTarget {
    options: SessionOptions,
    flags: Option<(SessionOptions, TargetSelector)>,
    shown: ShownSites,
}

enum ShownSites {
    /// With its data, once all of that is in.
    OpenSite(Option<Box<SiteData>>),
    Fleet(Fleet<()>, FleetState),
}

impl JobTarget {
    pub fn at_open_site(app: &AppState, flags: Option<(SessionOptions, TargetSelector)>) -> Self {
        let data = app.whole_snapshot().is_ok().then(|| Box::new(app.site_data()));
        Self { options: app.options.clone(), flags, shown: ShownSites::OpenSite(data) }
    }

    pub fn at_fleet(app: &AppState, members: Fleet<()>, flags: Option<(SessionOptions, TargetSelector)>) -> Self {
        Self { options: app.options.clone(), flags, shown: ShownSites::Fleet(members, app.fleet_state.clone()) }
    }

    pub fn is_open_site(&self) -> bool {
        matches!(self.shown, ShownSites::OpenSite(_))
    }

    /// `session` is that of the open site.
    pub fn into_sites(self, session: Result<Arc<Session>, Failure>) -> Result<Sites, Failure> {
        let sites = match self.shown {
            ShownSites::OpenSite(None) => Sites::of_session(session?),
            ShownSites::OpenSite(Some(site)) => {
                let data = FleetData { sites: vec![*site], missed: Vec::new(), spread: Spread::OneSite };
                Sites::of_session(session?).with_data(data, ReadSet::everything())
            }
            ShownSites::Fleet(members, fleet_state) => {
                Sites::of_members(self.options, members).with_data(fleet_state.data(), ReadSet::to_audit())
            }
        };
        Ok(sites.with_flags(self.flags))
    }
}

impl Job {
    pub async fn run(self, sites: &Sites) -> Result<JobAnswer, Failure> {
        let staged = match self {
            Self::Stage(intent) => edit::stage(sites, &intent).await?,
            Self::StageAt(intents) => run::stage_at(sites.members().await?, intents).await?,
            Self::Import(args) => edit::stage(sites, &args.read()?.intent).await?,
            Self::Undo(name) => {
                let (intents, lines) = undo::intents(sites, name.as_deref()).await?;
                return Ok(JobAnswer::Staged(fleet::stage(intents).await?, lines));
            }
            Self::Screen(work) => return Ok(JobAnswer::Screen(work()?)),
            Self::Ask(question) => return ask(question, sites).await,
            Self::Log => {
                let requests = sites.options.environment.log.recent();
                return Ok(JobAnswer::Screen(Box::new(pickers::request_log(requests))));
            }
            // The user may have left it to go on unseen, and must still hear that it failed.
            Self::LoadFlows(order, progress) => {
                let said = Box::pin(load_flows(sites, *order, progress)).await;
                return Ok(JobAnswer::Said(said.unwrap_or_else(|failure| in_red(&failure))));
            }
            Self::Review(only, mut terms) => {
                let plan = review(sites, only).await?;
                // Without a choice, edits that a run left over keep the timer of that run.
                terms.window = terms.window.or(plan.window());
                return Ok(JobAnswer::Review(Box::new(plan.ready_to_send(&terms).await?)));
            }
            Self::SetTerms(plan, terms) => {
                return Ok(JobAnswer::NewTerms(Arc::new(FleetPlan::clone(&plan).ready_to_send(&terms).await?)));
            }
            Self::Confirm(args) => return Ok(JobAnswer::Decided(decide(&args, sites).await?)),
        };
        Ok(JobAnswer::Staged(staged, Vec::new()))
    }
}

fn in_red(failure: &Failure) -> Vec<Line> {
    super::hints::message(failure).lines().map(|text| line(Tone::Danger, text)).collect()
}

fn all_lines(parts: Vec<ReplyPart>) -> Vec<Line> {
    let mut lines = Vec::new();
    for part in parts {
        match part {
            ReplyPart::Note(note) => lines.push(note),
            ReplyPart::Text(text) => lines.extend(text),
            ReplyPart::Table(table) => lines.extend(table.into_lines()),
        }
    }
    lines
}

/// A table becomes a list, an answer with a title a page, and anything else a notice.
async fn ask(question: Box<dyn AnyQuestion>, sites: &Sites) -> Result<JobAnswer, Failure> {
    let mut data = Vec::new();
    let mut reply = Reply::new(FrontEnd::Console, Format::Table, &mut data);
    let outcome = question.ask(sites, &mut reply).await;
    let Reply { mut parts, title, offer, follow_up, .. } = reply;

    if parts.iter().any(|part| matches!(part, ReplyPart::Table(_))) {
        if let Err(failure) = &outcome {
            parts.push(ReplyPart::Text(in_red(failure)));
        }
        return Ok(JobAnswer::Screen(Box::new(Listing::of_parts(parts, offer))));
    }
    outcome?;
    if let Some(follow_up) = follow_up {
        parts.retain(|part| matches!(part, ReplyPart::Note(_)));
        let staged = edit::stage(&follow_up.sites, &follow_up.intent).await?;
        return Ok(JobAnswer::Staged(staged, all_lines(parts)));
    }
    let mut lines = all_lines(parts);
    lines.extend(String::from_utf8_lossy(&data).lines().map(plain));
    if title.is_empty() {
        return Ok(JobAnswer::Said(lines));
    }
    let subject = offer.map_or(PageSubject::Nothing, |offer| PageSubject::Offer(Box::new(offer)));
    Ok(JobAnswer::Screen(Box::new(Page::new(title, lines).about(subject))))
}

async fn review(sites: &Sites, only: Option<BTreeSet<(Site, EditId)>>) -> Result<FleetPlan, Failure> {
    let members = sites.members().await?;
    let Some(only) = only else { return run::plan::of_staged(members, &[], None, None).await };
    let is_chosen = move |site: &Site, edit: &Edit| only.contains(&(site.clone(), edit.id()));
    fleet::prepare_staged(members, is_chosen, None, None).await
}

async fn decide(args: &ConfirmArgs, sites: &Sites) -> Result<Vec<Line>, Failure> {
    let decision = args.find(sites).await?;
    let (link, _remote) = RolloutChannel::new();
    let ending = decision.make(link).await?;
    let mut no_data = std::io::sink();
    let mut reply = Reply::new(FrontEnd::Console, Format::Table, &mut no_data);
    decision.show(&ending, &mut reply)?;
    Ok(all_lines(reply.parts))
}

async fn load_flows(
    sites: &Sites,
    order: flows::FlowLoadOptions,
    progress: Arc<LoadProgress>,
) -> Result<Vec<Line>, Failure> {
    let session = sites.only_one(None).await?.session().await?;
    let load = match flows::plan(&session, order, progress).await? {
        flows::FlowLoadPlan::Ready(load) => load,
        flows::FlowLoadPlan::NoFlowLogs(_) => {
            refuse!(
                "this account and region have no flow logs. To see the command that turns them on, run sgtui \
                 flows load in a shell"
            )
        }
    };
    if load.download.is_large() {
        let size = present::flows::download(&load.download).join(" ");
        refuse!("{size} To download that much, run sgtui flows load in a shell, which asks first");
    }
    let earlier_notes = load.notes.clone();
    let (loaded, later_notes) = load.run().await?;
    let mut lines: Vec<Line> = present::flows::loaded(&loaded, sites.now()).into_iter().map(plain).collect();
    let doubts = present::flows::left_out(&loaded).chain(earlier_notes).chain(later_notes);
    lines.extend(doubts.map(|doubt| line(Tone::Warning, doubt)));
    Ok(lines)
}
