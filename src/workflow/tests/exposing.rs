//! The findings on what is open to the internet, in a plan and in the audit.

use super::web_in_use;
use crate::analysis::audit::audit;
use crate::testing::{Rig, noon, seed};

/// Adds one rule, and checks its findings: first in its plan, then in the audit once it is live.
async fn assert_findings(rig: &Rig, line: &str, expected: &[&str]) {
    rig.add("web", &format!("{line} \"described\"")).await.unwrap();
    assert_eq!(rig.codes().await, expected, "the plan of {line}");
    rig.apply().await;
    let review_context = rig.workspace().await.memory(noon()).review_context;
    let issues = audit(&rig.snapshot().await, &review_context, noon());
    let on_rules = issues.iter().filter(|issue| issue.rule_id.is_some());
    let audited: Vec<String> =
        on_rules.map(|issue| format!("{} {}", issue.finding.severity, issue.finding.code)).collect();
    assert_eq!(audited, expected, "the audit of {line}");
}

#[tokio::test(start_paused = true)]
async fn any_other_port_that_is_open_to_the_world_is_a_warning() {
    for line in ["in tcp 4444 0.0.0.0/0", "in udp 51820 ::/0", "in tcp 443-444 0.0.0.0/0", "in esp anyone"] {
        let rig = web_in_use("", &[]).await;
        assert_findings(&rig, line, &["warning public-port"]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_public_website_is_no_finding() {
    for line in ["in tcp 80,443 0.0.0.0/0", "in udp 443 ::/0", "in ping 0.0.0.0/0", "out tcp 4444 0.0.0.0/0"] {
        let rig = web_in_use("", &[]).await;
        assert_findings(&rig, line, &[]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn directory_remote_desktop_and_management_services_are_sensitive() {
    for traffic in ["ldap", "ldaps", "tcp 88", "tcp 3268", "tcp 5900", "snmp", "udp 623", "tcp 6443"] {
        let rig = web_in_use("", &[]).await;
        let line = format!("in {traffic} 0.0.0.0/0");
        assert_findings(&rig, &line, &["danger open-to-world"]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_vpcs_own_range_in_public_space_is_not_wide() {
    let seed = seed("", &[("web", "", Vec::new())]).replace("10.0.0.0/16", "11.0.0.0/16");
    let rig = Rig::seeded(&seed).await;
    assert_findings(&rig, "in ssh 11.0.0.0/16", &[]).await;
    assert_findings(&rig, "in ssh 11.1.0.0/16", &["warning wide-range"]).await;
}
