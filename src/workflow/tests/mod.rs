//! Reading, applying, recovering and reverting, on the stand-in.

mod applying;
mod naming;
mod properties;
mod reading;
mod reverting;
mod schedules;

use crate::testing::{Rig, lines, seed};

const IN_USE: &str = r#"interfaces = [{ instance = "i-00000001", subnet = "a", address = "10.0.0.1" }]"#;

async fn web() -> Rig {
    Rig::with_groups(&[("web", &["in tcp 22 10.0.0.1/32 \"ann\""]), ("app", &[])]).await
}

/// `web`, on an interface.
async fn web_in_use(region_keys: &str, rules: &[&str]) -> Rig {
    Rig::seeded(&seed(region_keys, &[("web", IN_USE, lines(rules)), ("app", "", Vec::new())])).await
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
    let (live, entry) = (&group.live_rules()[index], "SecurityGroupRule.1.SecurityGroupRule");
    let rule = format!(
        "{entry}.IpProtocol=tcp&{entry}.FromPort={port}&{entry}.ToPort={port}&{entry}.CidrIpv4={}",
        live.rule.key.peer
    );
    rig.outside(&format!("Action=ModifySecurityGroupRules&GroupId={}&{entry}Id={}&{rule}", group.id, live.id));
}
