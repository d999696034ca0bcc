//! `reach` and `exposed`: examples on the demo and on small networks, and random networks against a simulator.

mod ends;
mod exposing;
mod generator;
mod hops;
mod random;
mod simulator;
mod zones;

use crate::analysis::ReviewContext;
use crate::analysis::reach::{Network, ReachQuestion, ReachReport, reach};
use crate::demo::FakeRegion;
use crate::engine::ReadSet;
use crate::model::{Problem, Snapshot, traffic_syntax};
use crate::present::{self, as_text};
use crate::testing::Rig;
use crate::workflow::load;

async fn rig_with(region: &FakeRegion) -> Rig {
    let rig = Rig::with_groups(&[]).await;
    rig.stand_in.change(|own| *own = region.clone());
    rig
}

/// The demo, with a change that sgtui itself cannot make.
async fn demo_with(change: impl FnOnce(&mut FakeRegion)) -> Snapshot {
    let rig = Rig::demo().await;
    rig.stand_in.change(change);
    load::read(&rig.session, &ReadSet::to_save()).await.unwrap().snapshot
}

/// `words` are the arguments of the command.
fn ask(words: &str, network: &Network) -> Result<ReachReport, Problem> {
    let [source, target, traffic] = words.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{words}") };
    let question = ReachQuestion { source, target, traffic: traffic_syntax::parse(traffic).unwrap(), family: None };
    Ok(reach(question, network)?.remove(0))
}

fn report(words: &str, snapshot: &Snapshot) -> ReachReport {
    ask(words, &Network::of_one(snapshot, &ReviewContext::default())).unwrap()
}

/// Checks the answer, and that its text has each of `phrases`.
#[track_caller]
fn assert_answer(words: &str, snapshot: &Snapshot, answer: &str, phrases: &[&str]) {
    let review_context = ReviewContext::default();
    let network = Network::of_one(snapshot, &review_context);
    let text = as_text(&present::reach::lines(&ask(words, &network).unwrap(), &network));
    assert!(text.starts_with(&format!("{answer}: ")), "{text}");
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in\n{text}");
    }
}
