//! Groups whose names repeat, and instances by their names.

use crate::analysis::reach::{Network, ReachQuestion, ReachReport, Reachability, reach};
use crate::demo::FaultKind;
use crate::engine::Intent;
use crate::model::{Problem, traffic_syntax};
use crate::present::payload::{CliTarget, PayloadView};
use crate::present::{as_text, review};
use crate::store::snapshot_file;
use crate::testing::{Rig, assert_says, noon};

async fn review_of(rig: &Rig) -> String {
    let edits = review::edits_and_calls(&rig.plan().await, PayloadView::Body, &CliTarget::default(), noon());
    rig.verdict().await + &as_text(&edits)
}

#[tokio::test(start_paused = true)]
async fn a_group_can_be_given_with_its_vpc_by_name_or_id() {
    let rig = Rig::demo().await;
    rig.add("staging/redis", "in tcp 1 10.0.0.1").await.unwrap();
    rig.add("VPC-0A1B2C3D4E5F60002/Redis", "in tcp 2 10.0.0.1").await.unwrap();
    rig.apply().await;
    assert_eq!(rig.rules("staging/redis").await[..2], ["in tcp 1 10.0.0.1/32", "in tcp 2 10.0.0.1/32"]);
    assert_eq!(rig.rules("prod/redis").await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_ambiguous_or_misspelt_name_is_refused_with_what_to_write() {
    let rig = Rig::demo().await;
    for (group, line, advice) in [
        ("redis", "in ssh 10.0.0.1", "3 groups are called redis. Give one of prod/redis (sg-"),
        ("stagng/redis", "in ssh 10.0.0.1", "did you mean staging/redis?"),
        ("app", "in ssh monitoring", "write tools/monitoring or sg-"),
    ] {
        let message = rig.add(group, line).await.unwrap_err().message;
        assert!(message.contains(advice), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_tells_namesakes_apart_though_it_reads_by_id() {
    let rig = Rig::demo().await;
    rig.add("prod/ssh-access", "in tcp 1 redis, tools/redis, app").await.unwrap();
    let review = review_of(&rig).await;
    for text in ["prod/ssh-access", "in tcp 1 prod/redis", "in tcp 1 tools/redis", "in tcp 1 app"] {
        assert!(review.contains(text), "no {text} in\n{review}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_with_a_slash_of_its_own_is_that_group() {
    let rig = Rig::with_groups(&[("web", &[])]).await;
    let name = "main/web".to_owned();
    rig.stage(Intent::CreateGroup { name, description: None, vpc: None, tags: Vec::new() }).await.unwrap();
    rig.apply().await;
    for word in ["main/web", "main/main/web"] {
        assert_eq!(rig.snapshot().await.find_group(word).unwrap().name, "main/web");
    }
}

#[tokio::test(start_paused = true)]
async fn vpcs_that_share_a_name_go_by_their_ids() {
    let vpcs = r#"vpcs = [{ id = "vpc-00000001", name = "main" }, { id = "vpc-00000002", name = "main" }]"#;
    let group = "[[eu-west-1.group]]\nname = 'web'";
    let rig = Rig::seeded(&format!("[eu-west-1]\n{vpcs}\n{group}")).await;
    let name = "web".to_owned();
    let vpc = Some("vpc-00000002".to_owned());
    rig.stage(Intent::CreateGroup { name, description: None, vpc, tags: Vec::new() }).await.unwrap();
    rig.apply().await;
    let snapshot = rig.snapshot().await;
    let mut labels: Vec<_> = snapshot.groups.keys().map(|id| snapshot.group_label(id)).collect();
    labels.sort();
    assert_eq!(labels, ["vpc-00000001/web", "vpc-00000002/web"]);
}

async fn reach_from(rig: &Rig, source: &str) -> Result<ReachReport, Problem> {
    let traffic = traffic_syntax::parse("postgres").unwrap();
    let question = ReachQuestion { source, target: "db-main", traffic, family: None };
    let review_context = rig.session.config().review_context();
    Ok(reach(question, &Network::of_one(&rig.snapshot().await, &review_context))?.remove(0))
}

#[tokio::test(start_paused = true)]
async fn reach_takes_and_shows_the_names_of_instances() {
    let rig = Rig::demo().await;
    assert_eq!(reach_from(&rig, "storefront-2").await.unwrap().answer, Reachability::Yes);
    let by_id = reach_from(&rig, "i-0ba5710000000001").await.unwrap();
    assert_eq!(by_id.question, "jump-1 (i-0ba5710000000001) to db-main on tcp 5432");
}

#[tokio::test(start_paused = true)]
async fn a_name_that_could_not_be_read_is_not_said_to_be_nobodys() {
    let rig = Rig::demo().await;
    rig.inject("DescribeTags", FaultKind::Deny, 0, usize::MAX);
    let problem = reach_from(&rig, "storefront-2").await.unwrap_err();
    assert_says(problem.message, "the names of instances are unknown");
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_keeps_the_names_of_instances() {
    let rig = Rig::demo().await;
    let path = rig.home.path().join("snapshot.json");
    snapshot_file::save(&rig.snapshot().await, &path).unwrap();
    assert_eq!(snapshot_file::load(&path).unwrap().interfaces_called("jump-1").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_history_tells_namesakes_apart() {
    let rig = Rig::demo().await;
    rig.add("staging/redis", "in tcp 1 10.0.0.1").await.unwrap();
    rig.apply().await;
    let headline = crate::present::run::headline(&rig.run(1).await);
    assert!(headline.text().ends_with("1 change to staging/redis"));
}

#[tokio::test(start_paused = true)]
async fn a_group_and_a_prefix_list_of_one_name_are_told_apart() {
    let rig = Rig::with_groups(&[("offices", &[]), ("a", &[]), ("b", &[]), ("c", &[])]).await;
    let group = rig.group_id("offices").await.to_string();
    for (to, peer) in [("a", "pl-00000001"), ("b", "pl-00000001"), ("c", &group)] {
        rig.add(to, &format!("in ssh {peer}")).await.unwrap();
    }
    let review = review_of(&rig).await;
    assert!(review.contains("main/offices will be allowed to reach c on tcp 22"), "{review}");
    assert!(!review.contains("the same in"), "{review}");
}
