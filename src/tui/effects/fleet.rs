//! Reads the sites of a fleet for its screen, and tells of each as it answers.

use std::sync::Arc;

use crate::engine::ReadSet;
use crate::model::Failure;
use crate::present::fleet_run;
use crate::store::config::TargetSelector;
use crate::tui::fleet_state::SiteSummary;
use crate::tui::message::FleetNews;
use crate::workflow::fleet::{self, Fleet, Member, VisitEvent};
use crate::workflow::{self, SessionOptions, SiteData, Sites, StagedEdits};

async fn summary(member: &Member) -> Result<Arc<SiteSummary>, Failure> {
    let reading = SiteData::of(&member.session, &ReadSet::to_audit(), StagedEdits::LeftOut).await?;
    Ok(Arc::new(SiteSummary::of(reading, &member.workspace, member.session.now().wall)))
}

fn answered(member: &Member, summary: Result<Arc<SiteSummary>, Failure>) -> FleetNews {
    // A draft that cannot be read is reported by the review.
    let staged = member.workspace.staged().unwrap_or_default();
    FleetNews::Answered(member.name.site.clone(), summary, staged)
}

pub(super) async fn read(options: SessionOptions, span: TargetSelector, tell: impl Fn(FleetNews)) {
    let work = |member: Member| async move {
        let recovery = workflow::start_up(&member.session).await.unwrap_or_default();
        Ok((summary(&member).await?, recovery))
    };
    let found = fleet::visit(&options, &span, Arc::default(), work, |news| {
        tell(match news {
            VisitEvent::Found(member) => FleetNews::Found(Box::new(member.clone())),
            VisitEvent::Answered(member, Ok((summary, _))) => answered(member, Ok(Arc::clone(summary))),
            VisitEvent::Answered(member, Err(failure)) => answered(member, Err(failure.clone())),
            VisitEvent::Missed(site_error) => FleetNews::Missed(site_error.clone()),
        });
    });
    let recoveries = found.await.map(|found| found.filter_map(|_, (_, recovery)| Some(recovery)));
    let sites = Sites::new(options.clone(), Some(span.clone()));
    tell(FleetNews::Done(recoveries.map(|recoveries| fleet_run::recoveries(&sites, recoveries))));
}

pub(super) async fn read_again(sites: Fleet<()>, tell: impl Fn(FleetNews)) {
    let tell = &tell;
    let read = |member: Member, ()| async move {
        tell(answered(&member, summary(&member).await));
        Ok(())
    };
    sites.then(read).await;
}
