//! Reading, applying, recovering and reverting, on the stand-in.

mod advising;
mod applying;
mod attaching;
mod blaming;
mod blocking;
mod compacting;
mod comparing;
mod expiring;
mod exposing;
mod fleets;
mod flows;
mod following;
mod leftovers;
mod lists;
mod lost_replies;
mod naming;
mod paths;
mod properties;
mod reading;
mod relying;
mod reverting;
mod schedules;
mod team;
mod undoing;
mod verdicts;
mod waiting;
mod waiving;

use crate::engine::Intent;
use crate::model::line::RuleLine;
use crate::rollout::{Prepared, SiteOutcome};
use crate::testing::{Rig, lines, seed};

const IN_USE: &str = r#"interfaces = [{ instance = "i-00000001", subnet = "a", address = "10.0.0.1" }]"#;

async fn web() -> Rig {
    Rig::with_groups(&[("web", &["in tcp 22 10.0.0.1/32 \"ann\""]), ("app", &[])]).await
}

/// `web`, on an interface.
async fn web_in_use(region_keys: &str, rules: &[&str]) -> Rig {
    Rig::seeded(&seed(region_keys, &[("web", IN_USE, lines(rules)), ("app", "", Vec::new())])).await
}

fn addition(group: &str, line: &str) -> Intent {
    Intent::Add { group: group.to_owned(), lines: vec![RuleLine::parse(line).unwrap()], lifetime: None }
}

fn removal(group: &str, line: &str) -> Intent {
    Intent::RemoveLines { group: group.to_owned(), lines: vec![RuleLine::parse(line).unwrap()] }
}

/// How many rules the account has, whatever reads show.
fn rules_in_truth(rig: &Rig) -> usize {
    rig.stand_in.truth().groups.values().map(|group| group.rules.len()).sum()
}

async fn colleague_removes_rule(rig: &Rig, index: usize) {
    let snapshot = rig.snapshot().await;
    let group = snapshot.find_group("web").unwrap();
    let rule = &group.live_rules()[index].id;
    rig.outside(&format!("Action=RevokeSecurityGroupIngress&GroupId={}&SecurityGroupRuleId.1={rule}", group.id));
}

async fn colleague_moves_rule(rig: &Rig, index: usize, port: u16) {
    let snapshot = rig.snapshot().await;
    let group = snapshot.find_group("web").unwrap();
    let live = &group.live_rules()[index];
    let entry = "SecurityGroupRule.1.SecurityGroupRule";
    let rule = format!(
        "{entry}.IpProtocol=tcp&{entry}.FromPort={port}&{entry}.ToPort={port}&{entry}.CidrIpv4={}",
        live.rule.key.peer
    );
    rig.outside(&format!("Action=ModifySecurityGroupRules&GroupId={}&{entry}Id={}&{rule}", group.id, live.id));
}

/// Applies what is staged as `--yes` does, with another round whenever someone else was there first.
async fn apply_to_the_end(rig: &Rig, mut prepared: Prepared) {
    while !prepared.payloads.is_empty() {
        match rig.try_send(prepared).await.unwrap() {
            SiteOutcome::Ran(report, _) => {
                assert!(report.run.is_complete(), "{:?}", report.failure);
                return;
            }
            SiteOutcome::NeedsReview(current, _) => prepared = *current,
        }
    }
}

/// `count` addresses of which no two touch, from the `first` on.
fn scattered(first: u32, count: u32) -> Vec<String> {
    (first..first + count)
        .map(|index| format!("{}/32", std::net::Ipv4Addr::from_bits(0xc612_0000 + 2 * index)))
        .collect()
}
