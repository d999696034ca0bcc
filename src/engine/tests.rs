//! The engine against the stand-in, through the real SDK.

use super::*;
use crate::demo::FaultKind;
use crate::model::line::RuleLine;
use crate::model::{PeerSpec, time};
use crate::testing::{Rig, id, lines, seed};

const IN_USE: &str = r#"interfaces = [{ instance = "i-00000001", subnet = "a", address = "10.0.0.1" }]"#;

async fn one_group(rules: &[&str]) -> Rig {
    Rig::with_groups(&[("web", rules), ("app", &[])]).await
}

async fn rule_ids(rig: &Rig) -> Vec<String> {
    rig.snapshot().await.find_group("web").unwrap().live_rules().iter().map(|live| live.id.to_string()).collect()
}

#[tokio::test]
async fn rules_without_ports_are_described_without_ports() {
    for target in ["out all 0.0.0.0/0", "in proto 50 203.0.113.9/32"] {
        let rig = one_group(&[target, "out all ::/0"]).await;
        let ids = rule_ids(&rig).await;
        for (done, description) in [" \"one\"", " \"two\"", " \"\""].into_iter().enumerate() {
            rig.change("web", target, Some(&format!("{target}{description}"))).await.unwrap();
            assert!(rig.apply().await.run.is_complete());
            assert_eq!(rig.writes().len(), done + 1);
            assert_eq!(
                rig.rules("web").await,
                [format!("{target}{}", description.replace(" \"\"", "")), "out all ::/0".to_owned()]
            );
        }
        assert!(
            rig.writes()
                .iter()
                .all(|body| body.starts_with("Action=UpdateSecurityGroupRuleDescriptions") && !body.contains("Port"))
        );
        assert_eq!(rule_ids(&rig).await, ids);
    }
}

#[tokio::test]
async fn descriptions_belong_to_peers() {
    let live = [
        "in all 192.0.2.1/32 \"x\"",
        "in all self",
        "in tcp 3389 10.0.0.0/8 \"RDP\"",
        "in tcp 3389 172.16.0.0/16 \"RDP from desktops\"",
    ];
    for name in ["web", "default"] {
        let rig = Rig::with_groups(&[(name, &live)]).await;
        assert_eq!(rig.rules(name).await, live);
        for line in live {
            assert!(rig.add(name, line).await.unwrap()[0].contains("already there"));
        }
        assert!(rig.draft().await.is_empty());
        rig.change(name, live[2], Some("in tcp 3389 10.0.0.0/8 \"servers\"")).await.unwrap();
        rig.change(name, live[0], None).await.unwrap();
        rig.apply().await;
        assert_eq!(rig.rules(name).await, [live[1], "in tcp 3389 10.0.0.0/8 \"servers\"", live[3]]);
    }
}

#[tokio::test]
async fn other_spellings_are_already_there() {
    let rig = one_group(&[
        "in tcp 22 ::/0",
        "in tcp 22 2001:db8:1:0:2:3:4:5/128",
        "in tcp 7000 web",
        "out icmp 252/86 255.255.255.255/32",
    ])
    .await;
    for line in ["in ssh ::0/0", "in ssh 2001:DB8:1::2:3:4:5", "in tcp 7000 self", "out 1 252/86 255.255.255.255"] {
        assert!(rig.add("web", line).await.unwrap()[0].contains("already there"), "{line}");
    }
    assert!(rig.plan().await.payloads.is_empty());
}

#[tokio::test]
async fn descriptions_are_checked_and_never_overwritten() {
    let rig = one_group(&["in tcp 22 203.0.113.5/32 \"ann\""]).await;
    rig.add("web", "in ssh 10.0.0.1 \"R&D + ops=1\"").await.unwrap();
    for (description, cause) in [
        ("Ann's laptop", "character '"),
        ("lb -> app", "character >"),
        ("Büro", "character ü"),
        (&"x".repeat(256), "256 characters"),
    ] {
        let refusal = rig.add("web", &format!("in ssh 10.0.0.2, 10.0.0.3 \"{description}\"")).await.unwrap_err();
        assert!(refusal.message.contains(cause), "{refusal}");
    }
    assert!(rig.add("web", "in ssh 203.0.113.5 \"bob\"").await.unwrap_err().message.contains("--description"));
    rig.apply().await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.0.1/32 \"R&D + ops=1\"", "in tcp 22 203.0.113.5/32 \"ann\""]);
}

#[tokio::test]
async fn another_kind_of_peer_is_authorized_before_the_old_is_revoked() {
    for peer in ["app", "2001:db8::/32"] {
        let rig = one_group(&["in tcp 5432 10.0.0.0/16 \"apps\""]).await;
        rig.change("web", "in postgres 10.0.0.0/16", Some(&format!("in postgres {peer}"))).await.unwrap();
        rig.inject("Authorize", FaultKind::ExpireCredentials, 0, 1);
        assert!(!rig.apply().await.run.may_have_changed_anything());
        assert_eq!((rig.actions(), rig.draft().await.len()), (lines(&["AuthorizeSecurityGroupIngress"]), 1));
        rig.apply().await;
        assert_eq!(rig.actions()[1..], ["AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress"]);
        assert_eq!(rig.rules("web").await, [format!("in tcp 5432 {peer} \"apps\"")]);
    }
}

#[tokio::test]
async fn removing_a_rule_revokes_its_id_alone() {
    let rig = Rig::seeded(&seed(
        "",
        &[("web", IN_USE, lines(&["in tcp 22 0.0.0.0/0", "in tcp 22 10.1.0.2/32", "out all 0.0.0.0/0"]))],
    ))
    .await;
    let ids = rule_ids(&rig).await;
    rig.change("web", "in ssh 0.0.0.0/0", None).await.unwrap();
    assert_eq!(rig.codes().await, ["warning cuts-connections"]);
    rig.apply().await;
    let group = rig.group_id("web").await;
    assert_eq!(
        rig.writes(),
        [format!(
            "Action=RevokeSecurityGroupIngress&Version=2016-11-15&GroupId={group}&SecurityGroupRuleId.1={}",
            ids[0]
        )]
    );
}

#[tokio::test]
async fn swaps_and_remove_then_add_shrink_to_what_changes() {
    let rig = one_group(&["in tcp 1 10.0.0.1/32 \"one\"", "in tcp 2 10.0.0.1/32 \"two\""]).await;
    rig.change("web", "in tcp 1 10.0.0.1", None).await.unwrap();
    rig.add("web", "in tcp 1 10.0.0.1").await.unwrap();
    assert!(rig.draft().await.is_empty());
    for (old, new) in [(1, 3), (2, 1), (3, 2)] {
        rig.change("web", &format!("in tcp {old} 10.0.0.1"), Some(&format!("in tcp {new} 10.0.0.1"))).await.unwrap();
    }
    rig.apply().await;
    assert_eq!(rig.actions(), ["UpdateSecurityGroupRuleDescriptionsIngress"]);
    assert_eq!(rig.rules("web").await, ["in tcp 1 10.0.0.1/32 \"two\"", "in tcp 2 10.0.0.1/32 \"one\""]);
}

#[tokio::test]
async fn a_prefix_list_weighs_its_maximum_size() {
    for (region_keys, expected) in [("quota = 60", "danger over-quota"), ("", "warning over-assumed-quota")] {
        let rig = Rig::seeded(&seed(region_keys, &[("web", "", Vec::new())])).await;
        rig.add("web", "in http roomy").await.unwrap();
        rig.add("web", "in https roomy").await.unwrap();
        assert_eq!(rig.codes().await, [expected]);
        assert!(rig.plan().await.assessment.findings[0].message.contains("80 of 60"));
        assert!(rig.stand_in.writes().is_empty());
    }
}

fn hosts(count: usize) -> Vec<String> {
    (0..count).map(|host| format!("in tcp 22 10.0.1.{host}/32")).collect()
}

#[tokio::test]
async fn a_full_group_swaps_a_peer_in_one_modify() {
    let rig = Rig::seeded(&seed("", &[("web", "", hosts(60))])).await;
    rig.change("web", "in ssh 10.0.1.7", None).await.unwrap();
    rig.add("web", "in ssh 10.0.2.7").await.unwrap();
    assert!(rig.codes().await.is_empty());
    assert!(rig.apply().await.run.is_complete());
    assert_eq!((rig.actions(), rig.draft().await.len()), (lines(&["ModifySecurityGroupRules"]), 0));
}

#[tokio::test]
async fn only_a_known_limit_puts_a_revoke_first_and_a_refusal_makes_it_known() {
    let rig = Rig::seeded(&seed("", &[("web", "", hosts(60)), ("app", "", Vec::new())])).await;
    rig.change("web", "in ssh 10.0.1.7", Some("in ssh app")).await.unwrap();
    assert_eq!(rig.codes().await, ["warning over-assumed-quota"]);
    assert!(!rig.apply().await.run.may_have_changed_anything());
    assert_eq!(rig.codes().await, ["danger access-gap"]);
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(rig.actions()[1..], ["RevokeSecurityGroupIngress", "AuthorizeSecurityGroupIngress"]);
}

#[tokio::test]
async fn findings_judge_the_edit_and_not_the_group() {
    for (line, expected) in [
        ("in tcp 9000 10.0.0.0/8", &[][..]),
        ("in rdp 0.0.0.0/1", &["danger open-to-world"]),
        ("in all ::/0", &["danger open-to-world"]),
        ("in redis anyone", &["danger open-to-world"]),
        ("in ssh 0.0.0.0/1", &["warning covered"]),
        ("in icmp all ::/0", &["warning icmp-family"]),
        ("in tcp 0 10.0.0.0/8", &["warning port-zero"]),
        ("in https 198.18.0.0/15", &["warning wide-range"]),
        ("in https sg-0123abcd", &["warning unknown-peer"]),
    ] {
        let rig = Rig::seeded(&seed("", &[("web", IN_USE, lines(&["in ssh 0.0.0.0/0"]))])).await;
        rig.add("web", line).await.unwrap();
        assert_eq!(rig.codes().await, expected, "{line}");
    }
    let rig = Rig::seeded(&seed(
        "",
        &[("web", IN_USE, hosts(1)), ("idle", "", hosts(1)), ("shared", "owner = \"777788889999\"", hosts(1))],
    ))
    .await;
    rig.change("idle", "in ssh 10.0.1.0", None).await.unwrap();
    rig.change("web", "in ssh 10.0.1.0", None).await.unwrap();
    assert_eq!(rig.codes().await, ["danger empties-direction"]);
    assert!(rig.add("shared", "in ssh 10.0.0.1").await.unwrap_err().message.contains("777788889999 owns"));
}

#[tokio::test]
async fn automation_is_named_and_the_edit_allowed() {
    let rules = lines(&["in tcp 80 10.0.0.0/8 \"elbv2.k8s.aws/targetGroupBinding=shared\""]);
    let rig =
        Rig::seeded(&seed("", &[("web", "tags = { \"aws:cloudformation:stack-name\" = \"data\" }", rules)])).await;
    rig.change("web", "in http 10.0.0.0/8", Some("in tcp 81 10.0.0.0/8")).await.unwrap();
    let findings = rig.plan().await.assessment.findings;
    assert_eq!(rig.codes().await, ["warning automation"; 2]);
    assert!(
        findings[0].message.contains("CloudFormation: data")
            && findings[1].message.contains("Load Balancer Controller")
    );
    assert!(rig.apply().await.run.is_complete());
}

#[tokio::test]
async fn an_expiry_is_tagged_in_the_same_call_and_never_on_a_permanent_rule() {
    let rig = one_group(&["in tcp 22 10.0.0.1/32"]).await;
    let expiry = "2031-01-01T00:00:00Z".parse().ok();
    let notes = rig
        .stage(|stager| {
            stager.add_line(&id(stager, "web"), &RuleLine::parse("in ssh 10.0.0.1, 10.0.0.2")?, expiry, None)
        })
        .await
        .unwrap();
    assert!(notes[0].contains("stays permanent"));
    rig.apply().await;
    let snapshot = rig.snapshot().await;
    let expiries: Vec<_> =
        snapshot.find_group("web").unwrap().plain_rules().map(|rule| rule.tags.expiry().map(time::rfc3339)).collect();
    assert_eq!((expiries, rig.writes().len()), (vec![None, Some("2031-01-01T00:00:00Z".to_owned())], 1));
}

#[tokio::test]
async fn the_office_moves() {
    let mut groups: Vec<_> =
        (0..10).map(|number| (format!("g{number}"), lines(&["in ssh 192.0.2.0/24 \"office\""]))).collect();
    groups.push(("outbound".into(), lines(&["out https 192.0.2.0/24 \"intranet\""])));
    groups.push(("both".into(), lines(&["in ssh 192.0.2.0/24 \"old\"", "in ssh 198.51.100.0/24 \"new\""])));
    let rig = Rig::seeded(&seed(
        "",
        &groups.iter().map(|(name, rules)| (name.as_str(), "", rules.clone())).collect::<Vec<_>>(),
    ))
    .await;
    let (old, new) = (PeerSpec::parse("192.0.2.0/24").unwrap(), PeerSpec::parse("198.51.100.0/24").unwrap());
    rig.stage(|stager| {
        stager
            .rows_with_peer(&old, None)?
            .iter()
            .try_for_each(|(group, row)| stager.replace_peer(group, row, &new, false, None))
    })
    .await
    .unwrap();
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(rig.actions().iter().filter(|action| *action == "ModifySecurityGroupRules").count(), 11);
    assert_eq!(rig.rules("g9").await, ["in tcp 22 198.51.100.0/24 \"office\""]);
    assert_eq!(rig.rules("outbound").await, ["out tcp 443 198.51.100.0/24 \"intranet\""]);
    assert_eq!(rig.rules("both").await, ["in tcp 22 198.51.100.0/24 \"new\""]);
}

#[tokio::test]
async fn a_deleted_group_comes_back_in_two_reviews_with_its_references() {
    let rig = Rig::with_groups(&[
        ("web", &["in tcp 1 self \"own\"", "out https 10.0.0.0/8"]),
        ("app", &["in tcp 2 web \"from web\""]),
        ("default", &[]),
    ])
    .await;
    let before = rig.state().await;
    for (name, holder) in [("web", "referenced by app"), ("default", "default group")] {
        assert!(rig.stage(|stager| stager.delete_group(&id(stager, name))).await.unwrap_err().message.contains(holder));
    }
    rig.change("app", "in tcp 2 web", None).await.unwrap();
    rig.stage(|stager| stager.delete_group(&id(stager, "web"))).await.unwrap();
    assert!(rig.apply().await.run.is_complete());
    rig.stage_undo("1").await;
    let first = rig.plan().await;
    assert_eq!((first.payloads.len(), first.assessment.plan.deferred), (1, 4));
    rig.apply().await;
    rig.apply().await;
    assert_eq!((rig.state().await, rig.draft().await.len()), (before, 0));
}

#[test]
fn the_merge_table() {
    use crate::model::{GroupId, LiveRule, RuleId, Snapshot};
    use crate::testing::{group_of, rule};
    let [old, moved, relabelled, both, other] =
        ["tcp 1 ::/0 \"a\"", "tcp 2 ::/0 \"a\"", "tcp 1 ::/0 \"b\"", "tcp 2 ::/0 \"b\"", "tcp 3 ::/0 \"a\""]
            .map(|text| rule(&format!("in {text}")));
    let before = LiveRule::new(RuleId::new("sgr-00000000"), old.clone());
    let (update, remove) = (Change::Update { before: before.clone(), after: moved.clone() }, Change::Remove(before));
    for (change, live, expected) in [
        (&update, vec![&old], "~ in tcp 2 ::/0 \"a\""),
        (&update, vec![&moved], "done"),
        (&update, vec![&old, &moved], "- in tcp 1 ::/0 \"a\""),
        (&update, vec![&relabelled], "~ in tcp 2 ::/0 \"b\""),
        (&update, vec![&other], "conflict"),
        (&update, vec![], "conflict"),
        (&remove, vec![], "done"),
        (&remove, vec![&relabelled], "conflict"),
        (&Change::Add(moved.clone()), vec![&both], "conflict"),
        (&Change::Add(moved.described("")), vec![&both], "done"),
    ] {
        let mut snapshot = Snapshot::default();
        snapshot.insert(group_of("g", live.iter().copied().cloned()));
        let merged =
            merge(&[Edit::new(GroupId::new("g"), change.clone(), Default::default())].into_iter().collect(), &snapshot);
        let outcome = match (merged.conflicts.first(), merged.changeset.edits().next()) {
            (Some(conflict), _) => {
                let settled = |side| merge(&conflict.resolve(side, &merged.changeset).unwrap(), &snapshot);
                assert!(settled(Side::Theirs).changeset.is_empty());
                assert_eq!((settled(Side::Mine).conflicts.len(), settled(Side::Mine).changeset.len()), (0, 1));
                "conflict".to_owned()
            }
            (None, Some(edit)) => {
                format!("{} {}", if edit.change.after().is_some() { "~" } else { "-" }, edit.change.rule().unwrap())
            }
            (None, None) => "done".to_owned(),
        };
        assert_eq!(outcome, expected, "{change:?} against {live:?}");
    }
}

#[tokio::test]
async fn permanent_access_never_comes_to_rest_on_a_temporary_rule() {
    for by_replacing in [true, false] {
        let rig =
            Rig::seeded(&seed("", &[("web", r#"temporary = [["in ssh 10.0.0.2", -5]]"#, lines(&["in ssh 10.0.0.1"]))]))
                .await;
        let (old, new) = (PeerSpec::parse("10.0.0.1").unwrap(), PeerSpec::parse("10.0.0.2").unwrap());
        let replace = |stager: &mut Stager| {
            stager
                .rows_with_peer(&old, None)?
                .iter()
                .try_for_each(|(group, row)| stager.replace_peer(group, row, &new, false, None))
        };
        if by_replacing { rig.stage(replace).await } else { rig.add("web", "in ssh 10.0.0.2").await }.unwrap();
        rig.apply().await;
        assert!(rig.state().await.contains("web: in tcp 22 10.0.0.2/32 []"));
    }
}
