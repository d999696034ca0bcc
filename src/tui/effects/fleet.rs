//! Reads the sites of a fleet for its screen, and tells of each as it answers.

use std::sync::Arc;

use crate::engine::Wants;
use crate::model::Failure;
use crate::present::fleet_run;
use crate::store::config::Span;
use crate::tui::estate::Survey;
use crate::tui::message::FleetNews;
use crate::workflow::fleet::{self, Fleet, Member, News};
use crate::workflow::{self, Options, Reading, StagedEdits};

async fn survey(member: &Member) -> Result<Arc<Survey>, Failure> {
    let reading = Reading::of(&member.session, &Wants::to_delete(), StagedEdits::LeftOut).await?;
    Ok(Arc::new(Survey::of(reading, &member.workspace, member.session.now().wall)))
}

fn answered(member: &Member, survey: Result<Arc<Survey>, Failure>) -> FleetNews {
    // A draft that cannot be read is reported by the review.
    let staged = member.workspace.staged().unwrap_or_default();
    FleetNews::Answered(member.name.site.clone(), survey, staged)
}

pub(super) async fn read(options: Options, span: Span, tell: impl Fn(FleetNews)) {
    let work = |member: Member| async move {
        let recovery = workflow::recover(&member.session).await.unwrap_or_default();
        Ok((survey(&member).await?, recovery))
    };
    let found = fleet::visit(&options, &span, Arc::default(), work, |news| {
        tell(match news {
            News::Found(member) => FleetNews::Found(Box::new(member.clone())),
            News::Answered(member, Ok((survey, _))) => answered(member, Ok(Arc::clone(survey))),
            News::Answered(member, Err(failure)) => answered(member, Err(failure.clone())),
            News::Missed(miss) => FleetNews::Missed(miss.clone()),
        });
    });
    let recoveries = found.await.map(|found| found.filter_map(|_, (_, recovery)| Some(recovery)));
    tell(FleetNews::Done(recoveries.map(|recoveries| fleet_run::recoveries(&options, recoveries))));
}

pub(super) async fn read_again(sites: Fleet<()>, tell: impl Fn(FleetNews)) {
    let tell = &tell;
    let read = |member: Member, ()| async move {
        tell(answered(&member, survey(&member).await));
        Ok(())
    };
    sites.then(read).await;
}
