use fastrand::Rng;

use super::access::{Access, Remainder};
use super::effect::{self, AccessShift};
use super::query::{Matcher, NameMatching, Query};
use super::usage::{GroupVerdict, UsageIndex};
use super::*;
use crate::demo::FaultKind;
use crate::engine::Intent;
use crate::model::{Direction, Group, Rule, Snapshot, Traffic};
use crate::testing::{Packet, Rig, group_of, lines, noon, packets, random_lines, rule, seed};

fn random_rules(rng: &mut Rng, peers: &[&str]) -> Vec<Rule> {
    random_lines(rng, 10, peers).iter().map(|line| rule(line)).collect()
}

fn admits(group: &Group, direction: Direction, packet: &Packet, snapshot: &Snapshot) -> bool {
    group.plain_rules().any(|rule| rule.key.direction == direction && packet.is_admitted_by(rule, snapshot))
}

#[tokio::test(start_paused = true)]
async fn coverage_and_effect_agree_with_checking_every_packet() {
    let snapshot = Rig::with_groups(&[("lists", &["in ssh offices"])]).await.snapshot().await;
    let mut rng = Rng::with_seed(2);
    let packets = packets();
    let mut covered = 0;
    for _ in 0..300 {
        let before = group_of("g", random_rules(&mut rng, &["pl-00000001"]));
        let after = group_of("g", random_rules(&mut rng, &["pl-00000001"]));
        let mut was = snapshot.clone();
        was.insert(before.clone());
        let mut is = snapshot.clone();
        is.insert(after.clone());

        let access = Access::of_groups([&before.id], &was, &ReviewContext::default());
        for rule in after.plain_rules() {
            let is_covered = packets.iter().all(|packet| {
                !packet.is_admitted_by(rule, &snapshot) || admits(&before, rule.key.direction, packet, &snapshot)
            });
            assert_eq!(
                Remainder::whole(&rule.key, &before, &was).subtract(&access, |_| true).is_covered(),
                is_covered,
                "{rule} by {before:?}"
            );
            covered += usize::from(is_covered);
        }
        let changes = effect::of_change(&(&before.id).into(), &was, &is, &ReviewContext::default());
        for (packet, direction) in
            packets.iter().flat_map(|packet| Direction::BOTH.map(|direction| (packet, direction)))
        {
            let traffic =
                Traffic::from_wire(&packet.protocol.to_string(), Some(packet.port.0), Some(packet.port.1)).unwrap();
            let point = coverage::Zone::new(traffic, &packet.address.into());
            let reported = |shift| {
                changes.iter().any(|change| {
                    (change.shift, change.rule.key.direction) == (shift, direction)
                        && change.zones.iter().any(|zone| point.intersection(zone).is_some())
                })
            };
            let was = admits(&before, direction, packet, &snapshot);
            let is = admits(&after, direction, packet, &snapshot);
            assert_eq!(
                (reported(AccessShift::Gained), reported(AccessShift::Lost)),
                (is && !was, was && !is),
                "{packet:?}"
            );
        }
    }
    assert!(covered > 100, "only {covered} covered rules were tried");
}

fn groups_matching(rig: &Rig, snapshot: &Snapshot, query: &str, naming: NameMatching) -> Vec<String> {
    let query = Query::parse(query).unwrap();
    let review_context = rig.session.config().review_context();
    let staged = Default::default();
    let matcher = Matcher::new(&query, snapshot, &review_context, noon(), naming);
    crate::engine::search(&matcher, snapshot, &staged).map(|(group, _)| group.name.clone()).collect()
}

#[tokio::test(start_paused = true)]
async fn who_exposes_22() {
    let rig = Rig::with_groups(&[
        ("a", &["in tcp 22 0.0.0.0/0"]),
        ("b", &["in all 0.0.0.0/0"]),
        ("c", &["in tcp 0-1024 0.0.0.0/0"]),
        ("d", &["in tcp 22 ::/0"]),
        ("e", &["in tcp 22 0.0.0.0/1, 128.0.0.0/1"]),
        ("f", &["in tcp 22 anyone"]),
        ("decoy-udp", &["in udp 22 0.0.0.0/0"]),
        ("decoy-split", &["in tcp 443 0.0.0.0/0", "in tcp 22 10.0.0.0/8, fd00::/8", "out all 0.0.0.0/0"]),
    ])
    .await;
    assert_eq!(
        groups_matching(&rig, &rig.snapshot().await, "proto:tcp port:22 dir:in is:world", NameMatching::Exact),
        ["a", "b", "c", "d", "e", "f"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_bare_service_or_port_finds_the_ranges_that_hold_it() {
    let rig = Rig::with_groups(&[
        ("exact", &["in tcp 22 10.0.0.0/8"]),
        ("range", &["in tcp 0-1024 10.0.0.0/8"]),
        ("whole", &["in all 10.0.0.0/8"]),
        ("udp", &["in udp 20-30 10.0.0.0/8"]),
        ("decoy", &["in tcp 23-30 10.0.0.0/8", "out all 0.0.0.0/0"]),
    ])
    .await;
    let snapshot = rig.snapshot().await;
    assert_eq!(groups_matching(&rig, &snapshot, "ssh", NameMatching::Exact), ["exact", "range", "whole"]);
    assert_eq!(groups_matching(&rig, &snapshot, "22", NameMatching::Exact), ["exact", "range", "udp", "whole"]);
}

#[tokio::test(start_paused = true)]
async fn each_term_finds_its_groups_in_the_demo() {
    let rig = Rig::demo().await;
    let snapshot = rig.snapshot().await;
    for (query, expected) in [
        ("is:risky", &["bastion", "launch-wizard-3", "windows-admin"][..]),
        ("is:unused", &["launch-wizard-3"]),
        ("is:stale", &["cache"]),
        ("is:expired", &["bastion"]),
        ("is:temporary", &["bastion"]),
        ("is:temporary !is:expired port:51820", &["bastion"]),
        ("is:temporary port:22", &[]),
        ("peer:app !group:web dir:in", &["app", "cache", "db-main"]),
        ("within:10.8.0.0/16", &["db-main"]),
        ("covers:198.51.100.130 vpc:staging dir:in tag:team=storefront", &["staging-app"]),
        ("tag:team=data", &["db-main", "kafka-brokers", "kafka-brokers"]),
        ("\"RDP from\"", &["windows-admin"]),
        ("i-0a11ce0000000002", &["app"]),
        ("group:staging/redis", &["redis"]),
        ("peer:tools/monitoring", &["app"]),
        ("Ledger-API-1", &["node-exporter", "payments-platform-prod-ledger-api", "ssh-access"]),
        ("instance:storefront-*", &["app", "staging-app"]),
        ("jump-", &[]),
        ("dbmn", &[]),
    ] {
        assert_eq!(groups_matching(&rig, &snapshot, query, NameMatching::Exact), expected, "{query}");
    }
    assert_eq!(groups_matching(&rig, &snapshot, "jump-", NameMatching::Partial), ["bastion"]);
    assert_eq!(groups_matching(&rig, &snapshot, "dbmn", NameMatching::Fuzzy), ["db-main"]);
    for (query, advice) in [
        ("dir:in prot:tcp", "in \"prot:tcp\": there is no search field prot:. Did you mean proto:tcp?"),
        ("prot:22", "Did you mean port:22?"),
        ("is:wrold", "Did you mean is:world?"),
    ] {
        assert!(Query::parse(query).unwrap_err().message.contains(advice));
    }
}

#[tokio::test(start_paused = true)]
async fn the_demo_shows_every_kind_of_audit_finding_and_the_fixes_clear_them() {
    let rig = Rig::demo().await;
    let audit = async || audit::audit(&rig.snapshot().await, &rig.session.config().review_context(), noon());
    let codes = |issues: &[audit::AuditIssue]| {
        audit::CODES
            .into_iter()
            .filter(|code| issues.iter().any(|issue| issue.finding.code == *code))
            .collect::<Vec<_>>()
    };
    let issues = audit().await;
    assert_eq!(
        codes(&issues),
        [
            "open-to-world",
            "overdue",
            "wide-range",
            "stale-reference",
            "nearly-full",
            "default-group-rules",
            "acl-admin-ports",
            "covered",
            "unused-group",
            "no-description"
        ]
    );
    for issue in issues {
        if let Some((group, fix)) = issue.finding.resource.group().zip(issue.fix) {
            // An earlier fix may have staged deleting the group.
            rig.stage(Intent::Fix(vec![(group.clone(), fix)])).await.ok();
        }
    }
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(codes(&audit().await), ["wide-range", "nearly-full", "acl-admin-ports"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_lookup_is_unknown_and_never_unused() {
    for (denied, expected) in [
        ("Nothing", GroupVerdict::Unused),
        ("DescribeNetworkInterfaces", GroupVerdict::Unknown),
        ("DescribeSecurityGroupReferences", GroupVerdict::Unknown),
        ("ListFunctions", GroupVerdict::Unknown),
        ("ListClusters", GroupVerdict::Unknown),
        ("DescribeComputeEnvironments", GroupVerdict::Unknown),
        ("ListProjects", GroupVerdict::Unknown),
        ("DescribeAutoScalingGroups", GroupVerdict::Unknown),
    ] {
        let rig = Rig::with_groups(&[("idle", &["in all self"])]).await;
        rig.inject(denied, FaultKind::Deny, 0, 9);
        let snapshot = rig.snapshot().await;
        assert_eq!(UsageIndex::new(&snapshot).of(&rig.group_id("idle").await).verdict(), expected);
        assert_eq!(snapshot.gaps().len(), usize::from(expected == GroupVerdict::Unknown));
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_that_only_a_dormant_service_names_cannot_be_deleted() {
    for (kind, holder) in [
        ("function", "Lambda function nightly"),
        ("ecs_service", "ECS service nightly"),
        ("compute_environment", "Batch compute environment nightly"),
        ("build_project", "CodeBuild project nightly"),
        ("launch_configuration", "launch configuration nightly"),
        ("auto_scaling_group", "Auto Scaling group nightly"),
    ] {
        let rig =
            Rig::seeded(&seed("", &[("jobs", &format!(r#"named_by = [["{kind}", "nightly"]]"#), Vec::new())])).await;
        let refusal = rig.stage(Intent::DeleteGroup("jobs".to_owned())).await.unwrap_err();
        crate::testing::assert_says(refusal.message, holder);
    }
}

#[tokio::test(start_paused = true)]
async fn deleting_a_group_whose_users_cannot_be_read_is_a_danger() {
    let rig = Rig::with_groups(&[("jobs", &[])]).await;
    rig.inject("ListFunctions", FaultKind::Deny, 0, 9);
    rig.stage(Intent::DeleteGroup("jobs".to_owned())).await.unwrap();
    assert_eq!(rig.codes().await, ["danger usage-unknown"]);
}

#[tokio::test(start_paused = true)]
async fn deleting_an_isolation_group_whose_users_cannot_be_read_is_only_a_warning() {
    let rig = Rig::with_groups(&[("sgtui-isolated-i-0123", &[])]).await;
    rig.inject("ListFunctions", FaultKind::Deny, 0, 9);
    rig.stage(Intent::DeleteGroup("sgtui-isolated-i-0123".to_owned())).await.unwrap();
    assert_eq!(rig.codes().await, ["warning usage-unknown"]);
}

#[tokio::test(start_paused = true)]
async fn untracked_flows_are_cut_when_either_of_their_two_rules_goes() {
    for (kind, inbound, goes, is_cut) in [
        ("interface", "in https 0.0.0.0/0", "out all 0.0.0.0/0", true),
        ("interface", "in https 0.0.0.0/0", "in https 0.0.0.0/0", true),
        ("interface", "in https 10.0.0.0/8", "out all 0.0.0.0/0", false),
        ("interface", "in https ::/0", "out all 0.0.0.0/0", false),
        ("network_load_balancer", "in https 0.0.0.0/0", "out all 0.0.0.0/0", false),
    ] {
        let interface = format!(r#"interfaces = [{{ kind = "{kind}", subnet = "a", address = "10.0.0.1" }}]"#);
        let rig = Rig::seeded(&seed("", &[("web", &interface, lines(&[inbound, "out all 0.0.0.0/0"]))])).await;
        rig.change("web", goes, None).await.unwrap();
        assert_eq!(
            rig.codes().await.iter().any(|code| code.ends_with("cuts-connections")),
            is_cut,
            "{kind} {inbound} {goes}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn cutting_the_replies_of_a_rule_that_stays_is_a_danger() {
    for (old, new, expected) in [
        ("out all 0.0.0.0/0", "out https 0.0.0.0/0", "danger cuts-connections"),
        ("in https 0.0.0.0/0", "in https 10.0.0.0/8", "warning cuts-connections"),
    ] {
        let interface = r#"interfaces = [{ subnet = "a", address = "10.0.0.1" }]"#;
        let rig =
            Rig::seeded(&seed("", &[("web", interface, lines(&["in https 0.0.0.0/0", "out all 0.0.0.0/0"]))])).await;
        rig.change("web", old, Some(new)).await.unwrap();
        assert_eq!(rig.codes().await, [expected]);
    }
}

#[test]
fn clusters_and_remote_management_are_sensitive_by_default() {
    let review_context = crate::store::config::Config::default().review_context();
    for port in [10250, 5985, 2049, 5439, 9042, 2375, 2379] {
        assert!(
            exposure::is_risky(&rule(&format!("in tcp {port} 0.0.0.0/0")).key, &Snapshot::default(), &review_context),
            "{port}"
        );
    }
}

#[test]
fn sets_of_ranges_agree_with_sets_of_bits() {
    use ranges::{Interval, IntervalSet};
    let of = |bits: u16| {
        IntervalSet::of((0..16).rev().filter(|bit| bits >> bit & 1 == 1).map(|bit| Interval { low: bit, high: bit }))
    };
    let mut rng = Rng::with_seed(4);
    for _ in 0..2000 {
        let one = rng.u16(1..);
        let other = (rng.u16(1..) >> rng.u8(..12)) | (1 << rng.u8(..16));
        let a = of(one).unwrap();
        let b = of(other).unwrap();
        assert_eq!(
            (a.intersection(&b), a.without(&b), a.intersects(&b)),
            (of(one & other), of(one & !other), one & other != 0)
        );
    }
}
