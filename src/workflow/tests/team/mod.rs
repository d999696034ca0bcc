//! Two people at two machines, who share nothing but the account.

mod blocks;
mod expirer;
mod isolations;
mod marks;
mod waiting_runs;

use std::sync::Arc;

use crate::present::status::{facts, what_it_is};
use crate::testing::{Rig, lines, seed};
use crate::workflow::SiteStatus;
use crate::workflow::fleet::Member;

const ACL: &str = r#"acls = [{ id = "acl-1", vpc = "vpc-00000001", subnets = ["a"], entries = [
  { number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0" },
  { number = 100, action = "allow", protocol = "-1", cidr = "0.0.0.0/0", egress = true },
] }]"#;
const HOST: &str = r#"interfaces = [{ instance = "i-host", name = "host", subnet = "a", address = "10.0.0.1" }]"#;

/// The machines of ann and bob, each with the default config.
async fn team() -> (Rig, Rig) {
    let groups = [("web", HOST, lines(&["in https 10.0.0.0/8"])), ("metrics", "", lines(&["in tcp 9100 10.0.0.0/16"]))];
    let account = Rig::seeded(&seed(ACL, &groups)).await;
    (account.colleague("ann").await, account.colleague("bob").await)
}

async fn carry_out_because(rig: &Rig, command: &str, reason: &str) {
    rig.say(command).await.unwrap();
    let prepared = rig.with_terms(rig.plan().await, None, Some(reason)).await;
    assert!(rig.send(prepared).await.run.is_complete());
}

/// One line for each item.
async fn status(rig: &Rig) -> String {
    let status = SiteStatus::of(&Member::of(Arc::clone(&rig.session)).await.unwrap()).await.unwrap();
    let line = |item| format!("{}. {}\n", what_it_is(item, &status.snapshot), facts(item));
    status.items.iter().map(line).collect()
}

fn has_ssh(rig: &Rig) -> bool {
    rig.stand_in.truth().groups.values().flat_map(|group| &group.rules).any(|rule| rule.from == 22)
}

fn denies(rig: &Rig) -> usize {
    rig.stand_in.truth().acls[0].entries.iter().filter(|entry| entry.action == "deny").count()
}

fn groups_of_host(rig: &Rig) -> Vec<String> {
    let truth = rig.stand_in.truth();
    let mut names: Vec<String> = truth.interfaces[0].groups.iter().map(|id| truth.groups[id].name.clone()).collect();
    names.sort();
    names
}
