//! The evidence that the demo comes with.

use std::sync::Arc;

use super::DAY;
use crate::analysis::flows::RuleVerdict;
use crate::demo::StandIn;
use crate::engine::ReadSet;
use crate::testing::Rig;
use crate::workflow::{DataSource, Session, SessionOptions, load};

/// Opens the demo as a new command would, and counts its idle rules.
async fn idle_rules(rig: &Rig) -> usize {
    let options = &rig.session.options;
    let stand_in = StandIn::stored_in(rig.home.path().join("demo.json"), options.environment.clock);
    let session = Session::open(SessionOptions { source: DataSource::Demo(Arc::new(stand_in)), ..options.clone() })
        .await
        .unwrap();
    let snapshot = load::read(&session, &ReadSet::everything()).await.unwrap().snapshot;
    let now = session.now().wall;
    let verdicts = session.workspace().await.unwrap().memory(now).review_context.verdicts(&snapshot, now);
    verdicts.0.values().flat_map(|usages| usages.values()).filter(|usage| usage.verdict == RuleVerdict::Idle).count()
}

#[tokio::test(start_paused = true)]
async fn it_is_fresh_however_long_ago_the_demo_was_first_opened() {
    let rig = Rig::demo().await;
    let at_first = idle_rules(&rig).await;
    assert!(at_first > 5);
    for days in [9, 300] {
        rig.pass(days * DAY as u64).await;
        assert!(idle_rules(&rig).await >= at_first, "after {days} days");
    }
}
