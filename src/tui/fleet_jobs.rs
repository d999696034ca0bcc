//! The console's I/O on a fleet.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::estate::Survey;
use super::message::Answer;
use super::reviewed::Reviewed;
use super::screens::list::fleet as lists;
use crate::engine::{Changeset, EditId, Intent, Wants};
use crate::model::{Failure, Site};
use crate::present::{Line, fleet_run};
use crate::store::config::Span;
use crate::workflow::fleet::{self, Fleet, Member, Miss, News, Reading, RunHistory, RunScope};
use crate::workflow::{self, Options};

pub enum FleetNews {
    Found(Box<Member>),
    Answered(Site, Result<Arc<Survey>, Failure>, Changeset),
    Missed(Miss),
    /// With what has become of interrupted runs.
    Done(Result<Vec<Line>, Failure>),
}

pub enum FleetJob {
    Stage(Fleet<Intent>),
    StageEverywhere(Fleet<()>, Box<Intent>),
    Undo(Fleet<()>, Option<String>),
    History(Fleet<()>),
    /// Of these edits, or of all.
    Prepare(Fleet<()>, Option<BTreeSet<(Site, EditId)>>),
}

async fn survey(member: &Member) -> Result<Arc<Survey>, Failure> {
    let reading = Reading::of(&member.session, &Wants::to_delete(), false).await?;
    let now = member.session.now().wall;
    Ok(Arc::new(Survey::of(reading, member.workspace.ledger(now).waiting().next().is_some(), now)))
}

fn answered(member: &Member, survey: Result<Arc<Survey>, Failure>) -> FleetNews {
    // A draft that cannot be read is reported by the review.
    FleetNews::Answered(member.name.site.clone(), survey, member.workspace.staged().unwrap_or_default())
}

pub async fn read(options: Options, span: Span, tell: impl Fn(FleetNews)) {
    let work = |member: Member| async move {
        let recovery = workflow::recover(&member.session).await.unwrap_or_default();
        Ok((survey(&member).await?, recovery))
    };
    let found = fleet::visit(&options, &span, Arc::default(), work, |news| {
        tell(match news {
            News::Found(member) => FleetNews::Found(Box::new(member.clone())),
            News::Answered(member, answer) => {
                answered(member, answer.as_ref().map(|(survey, _)| Arc::clone(survey)).map_err(Failure::clone))
            }
            News::Missed(miss) => FleetNews::Missed(miss.clone()),
        });
    });
    let recovered =
        found.await.map(|found| fleet::recover(&options, found.filter_map(|_, (_, recovery)| Some(recovery))).1);
    tell(FleetNews::Done(
        recovered.map(|recovered| fleet_run::recovered(&recovered, options.environment.clock.wall())),
    ));
}

pub async fn read_again(sites: Fleet<()>, tell: impl Fn(FleetNews)) {
    let tell = &tell;
    let read = |member: Member, ()| async move {
        tell(answered(&member, survey(&member).await));
        Ok(())
    };
    sites.then(read).await;
}

pub async fn answer(job: FleetJob, options: Options) -> Result<Answer, Failure> {
    let intents = match job {
        FleetJob::Stage(intents) => intents,
        FleetJob::StageEverywhere(sites, intent) => fleet::with_intent(sites, &intent).await?,
        FleetJob::Undo(sites, name) => {
            RunHistory::new(&options, &sites, RunScope::Fleet).undoing(name.as_deref())?.intents
        }
        FleetJob::History(sites) => return Ok(Answer::Screen(Box::new(lists::history(&options, &sites)))),
        FleetJob::Prepare(sites, only) => {
            let plan = fleet::prepare_staged(
                sites,
                |site, edit| only.as_ref().is_none_or(|only| only.contains(&(site.clone(), edit.id()))),
                None,
            );
            return Ok(Answer::Prepared(Reviewed::Fleet(plan.await?)));
        }
    };
    Ok(Answer::StagedAcross(fleet::stage(intents).await?))
}
