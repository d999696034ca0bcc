//! The engine against the stand-in, through the real SDK.

use super::*;
use crate::demo::FaultKind;
use crate::model::{PeerSpec, time};
use crate::testing::{Rig, lines, seed};

const IN_USE: &str = r#"interfaces = [{ instance = "i-00000001", subnet = "a", address = "10.0.0.1" }]"#;

async fn one_group(rules: &[&str]) -> Rig {
    Rig::with_groups(&[("web", rules), ("app", &[])]).await
}

fn replace(old: &str, new: &str) -> Intent {
    let [old, new] = [old, new].map(|peer| PeerSpec::parse(peer).unwrap());
    Intent::Replace {
        old,
        new,
        among: ReplaceScope::Matches(Default::default()),
        keep_old: false,
        in_lists: InLists::All,
    }
}

async fn rule_ids(rig: &Rig) -> Vec<String> {
    rig.snapshot().await.find_group("web").unwrap().live_rules().iter().map(|live| live.id.to_string()).collect()
}

#[tokio::test(start_paused = true)]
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

#[tokio::test(start_paused = true)]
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

#[tokio::test(start_paused = true)]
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

#[tokio::test(start_paused = true)]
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

#[tokio::test(start_paused = true)]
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

#[tokio::test(start_paused = true)]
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

#[tokio::test(start_paused = true)]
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

#[tokio::test(start_paused = true)]
async fn a_prefix_list_weighs_its_maximum_size() {
    for (region_keys, expected) in [("quota = 60", "danger over-quota"), ("", "warning over-assumed-quota")] {
        let rig = Rig::seeded(&seed(region_keys, &[("web", "", Vec::new())])).await;
        rig.add("web", "in http roomy").await.unwrap();
        rig.add("web", "in https roomy").await.unwrap();
        assert_eq!(rig.codes().await, [expected]);
        assert!(rig.plan().await.assessment.findings[0].message.contains("would number 80, and the quota is 60"));
        assert!(rig.stand_in.writes().is_empty());
    }
}

fn hosts(count: usize) -> Vec<String> {
    (0..count).map(|host| format!("in tcp 22 10.0.1.{host}/32")).collect()
}

#[tokio::test(start_paused = true)]
async fn a_full_group_swaps_a_peer_in_one_modify() {
    let rig = Rig::seeded(&seed("", &[("web", "", hosts(60))])).await;
    rig.change("web", "in ssh 10.0.1.7", None).await.unwrap();
    rig.add("web", "in ssh 10.0.2.7").await.unwrap();
    assert!(rig.codes().await.is_empty());
    assert!(rig.apply().await.run.is_complete());
    assert_eq!((rig.actions(), rig.draft().await.len()), (lines(&["ModifySecurityGroupRules"]), 0));
}

#[tokio::test(start_paused = true)]
async fn only_a_known_limit_puts_a_revoke_first_and_a_refusal_makes_it_known() {
    let rig = Rig::seeded(&seed("", &[("web", "", hosts(60)), ("app", "", Vec::new())])).await;
    rig.change("web", "in ssh 10.0.1.7", Some("in ssh app")).await.unwrap();
    assert_eq!(rig.codes().await, ["warning over-assumed-quota"]);
    assert!(!rig.apply().await.run.may_have_changed_anything());
    assert_eq!(rig.codes().await, ["danger access-gap"]);
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(rig.actions()[1..], ["RevokeSecurityGroupIngress", "AuthorizeSecurityGroupIngress"]);
}

#[tokio::test(start_paused = true)]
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
    assert!(
        rig.add("shared", "in ssh 10.0.0.1").await.unwrap_err().message.contains("belongs to account 777788889999")
    );
}

#[tokio::test(start_paused = true)]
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

#[tokio::test(start_paused = true)]
async fn an_expiry_is_tagged_in_the_same_call_and_never_on_a_permanent_rule() {
    let rig = one_group(&["in tcp 22 10.0.0.1/32"]).await;
    let notes = rig.add_for("web", "in ssh 10.0.0.1, 10.0.0.2", Some(60)).await.unwrap();
    assert!(notes[0].contains("stays permanent"));
    rig.apply().await;
    let snapshot = rig.snapshot().await;
    let expiries: Vec<_> =
        snapshot.find_group("web").unwrap().plain_rules().map(|rule| rule.tags.expiry().map(time::rfc3339)).collect();
    assert_eq!((expiries, rig.writes().len()), (vec![None, Some("2100-01-01T13:00:00Z".to_owned())], 1));
}

#[tokio::test(start_paused = true)]
async fn the_office_moves() {
    let mut groups: Vec<_> =
        (0..10).map(|number| (format!("g{number}"), lines(&["in ssh 192.0.2.0/24 \"office\""]))).collect();
    groups.push(("outbound".into(), lines(&["out https 192.0.2.0/24 \"intranet\""])));
    groups.push(("both".into(), lines(&["in ssh 192.0.2.0/24 \"old\"", "in ssh 198.51.100.0/24 \"new\""])));
    let groups: Vec<_> = groups.iter().map(|(name, rules)| (name.as_str(), "", rules.clone())).collect();
    let rig = Rig::seeded(&seed("", &groups)).await;
    rig.stage(replace("192.0.2.0/24", "198.51.100.0/24")).await.unwrap();
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(rig.actions().iter().filter(|action| *action == "ModifySecurityGroupRules").count(), 11);
    assert_eq!(rig.rules("g9").await, ["in tcp 22 198.51.100.0/24 \"office\""]);
    assert_eq!(rig.rules("outbound").await, ["out tcp 443 198.51.100.0/24 \"intranet\""]);
    assert_eq!(rig.rules("both").await, ["in tcp 22 198.51.100.0/24 \"new\""]);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_group_comes_back_in_one_review_with_its_references() {
    let rig = Rig::with_groups(&[
        ("web", &["in tcp 1 self \"own\"", "out https 10.0.0.0/8"]),
        ("app", &["in tcp 2 web \"from web\""]),
        ("default", &[]),
    ])
    .await;
    let before = rig.state().await;
    for (name, holder) in [("web", "referenced by app"), ("default", "default group")] {
        assert!(rig.stage(Intent::DeleteGroup(name.to_owned())).await.unwrap_err().message.contains(holder));
    }
    rig.change("app", "in tcp 2 web", None).await.unwrap();
    rig.stage(Intent::DeleteGroup("web".to_owned())).await.unwrap();
    assert!(rig.apply().await.run.is_complete());
    rig.stage_undo(1).await.unwrap();
    assert!(rig.apply().await.run.is_complete());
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
    let update = RuleOp::Update { before: before.clone(), after: moved.clone() };
    let remove = RuleOp::Remove(before);
    for (change, live, expected) in [
        (&update, vec![&old], "~ in tcp 2 ::/0 \"a\""),
        (&update, vec![&moved], "done"),
        (&update, vec![&old, &moved], "- in tcp 1 ::/0 \"a\""),
        (&update, vec![&relabelled], "~ in tcp 2 ::/0 \"b\""),
        (&update, vec![&other], "conflict"),
        (&update, vec![], "conflict"),
        (&remove, vec![], "done"),
        (&remove, vec![&relabelled], "conflict"),
        (&RuleOp::Add(moved.clone()), vec![&both], "conflict"),
        (&RuleOp::Add(moved.described("")), vec![&both], "done"),
    ] {
        let mut snapshot = Snapshot::default();
        snapshot.insert(group_of("g", live.iter().copied().cloned()));
        let edit = Edit::new(Change::of_rule(&GroupId::new("g"), change.clone()), Default::default());
        let merged = merge(&[edit].into_iter().collect(), &snapshot);
        let outcome = match (merged.conflicts.first(), merged.changeset.edits().next()) {
            (Some(conflict), _) => {
                let settled = |side| merge(&conflict.resolve(side, &merged.changeset).unwrap(), &snapshot);
                assert!(settled(ConflictSide::Theirs).changeset.is_empty());
                assert_eq!(
                    (settled(ConflictSide::Mine).conflicts.len(), settled(ConflictSide::Mine).changeset.len()),
                    (0, 1)
                );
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

#[tokio::test(start_paused = true)]
async fn permanent_access_never_comes_to_rest_on_a_temporary_rule() {
    for by_replacing in [true, false] {
        let rig =
            Rig::seeded(&seed("", &[("web", r#"temporary = [["in ssh 10.0.0.2", -5]]"#, lines(&["in ssh 10.0.0.1"]))]))
                .await;
        if by_replacing {
            rig.stage(replace("10.0.0.1", "10.0.0.2")).await.unwrap();
        } else {
            rig.add("web", "in ssh 10.0.0.2").await.unwrap();
        }
        rig.apply().await;
        assert!(rig.state().await.contains("web: in tcp 22 10.0.0.2/32 []"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_removal_is_of_one_rule_id_where_ec2_kept_host_bits() {
    let raw = ["10.0.0.5/24", "10.0.0.0/24"]
        .map(|peer| format!("{{ protocol = 'tcp', from = 22, to = 22, peer = '{peer}' }}"));
    for goes in 0..2 {
        let rig = Rig::seeded(&seed("", &[("web", &format!("raw = [{}]", raw.join(",")), Vec::new())])).await;
        let mut ids = rule_ids(&rig).await;
        let gone = crate::model::RuleId::new(ids.remove(goes));
        rig.stage(Intent::Remove(vec![RuleRef::Id(gone)])).await.unwrap();
        let staged = rig.draft().await;
        assert!(rig.apply().await.run.is_complete());
        assert!(rig.draft().await.is_empty() && merge(&staged, &rig.snapshot().await).changeset.is_empty());
        assert_eq!(rule_ids(&rig).await, ids);
    }
}

#[test]
fn edit_ids_are_unique_and_the_start_of_one_will_do() {
    let edit = |host: u32| {
        let rule = crate::testing::rule(&format!("in ssh 10.0.{}.{}", host / 256, host % 256));
        Edit::new(Change::of_rule(&Default::default(), RuleOp::Add(rule)), crate::testing::noon())
    };
    let staged: Changeset = (0..15_000).map(edit).collect();
    let mut ids: Vec<String> = staged.edits().map(|edit| edit.id().to_string()).collect();
    ids.sort();
    assert!(ids.windows(2).all(|pair| pair[0] != pair[1]));
    let named = |word: &str| staged.named(&[word.to_owned()]).map(|named| named.len());
    let alike = ids.windows(2).find(|pair| pair[0][..7] == pair[1][..7]).unwrap();
    assert!(named(&alike[0][..7]).unwrap_err().message.contains("several edits"));
    assert_eq!((named(&alike[0]), named(&ids[0][..7])), (Ok(1), Ok(1)));
}

#[tokio::test(start_paused = true)]
async fn a_staged_expiry_outlives_a_shorter_one_that_is_applied_alone() {
    let rig = one_group(&[]).await;
    rig.add_for("web", "in ssh 10.0.0.1", Some(8 * 60)).await.unwrap();
    let lines = vec![crate::model::line::RuleLine::parse("in ssh 10.0.0.1").unwrap()];
    let shorter = Intent::Add { group: "web".to_owned(), lines, lifetime: Some(jiff::SignedDuration::from_hours(1)) };
    rig.send(rig.plan_alone(&shorter).await.unwrap()).await;
    rig.apply().await;
    assert_eq!(rig.actions(), ["AuthorizeSecurityGroupIngress", "CreateTags"]);
    assert!(rig.state().await.contains("web: in tcp 22 10.0.0.1/32 [sgtui:expires=2100-01-01T20:00:00Z]"));
}

#[tokio::test(start_paused = true)]
async fn replacing_a_peer_back_is_staged() {
    let rig = one_group(&["in ssh 10.0.0.2", "in https 10.0.0.1"]).await;
    rig.change("web", "in ssh 10.0.0.2", Some("in ssh 10.0.0.1")).await.unwrap();
    rig.stage(replace("10.0.0.1", "10.0.0.2")).await.unwrap();
    rig.apply().await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 10.0.0.2/32", "in tcp 443 10.0.0.2/32"]);
}

#[tokio::test(start_paused = true)]
async fn groups_that_name_each_other_are_deleted_and_brought_back_whole() {
    let rig =
        Rig::with_groups(&[("a", &["in ssh b", "in https self"]), ("b", &["in ssh a", "out all 10.0.0.0/8"])]).await;
    let before = rig.state().await;
    rig.change("a", "in ssh b", None).await.unwrap();
    rig.change("b", "in ssh a", None).await.unwrap();
    for name in ["a", "b"] {
        rig.stage(Intent::DeleteGroup(name.to_owned())).await.unwrap();
    }
    assert!(rig.apply().await.run.is_complete() && rig.state().await.is_empty());
    rig.stage_undo(1).await.unwrap();
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(rig.state().await, before);
    rig.stage_undo(2).await.unwrap();
    assert!(rig.apply().await.run.is_complete() && rig.state().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn another_group_on_every_interface_is_cover_and_on_some_is_counted() {
    let shared = r#"{ subnet = "a", address = "10.0.0.1", groups = ["app"] }"#;
    for (interfaces, expected) in [
        (shared.to_owned(), "can still reach web on tcp 22, through the rule \"in tcp 22 10.0.0.0/16\" of app"),
        (
            format!(r#"{shared}, {{ subnet = "a", address = "10.0.0.2" }}"#),
            "of app still allows it on the interfaces that have that group. Nothing changes on 1 interface, where",
        ),
    ] {
        let keys = format!("interfaces = [{interfaces}]");
        let groups =
            [("web", keys.as_str(), lines(&["in ssh 10.0.0.0/24"])), ("app", "", lines(&["in ssh 10.0.0.0/16"]))];
        let rig = Rig::seeded(&seed("", &groups)).await;
        rig.change("web", "in ssh 10.0.0.0/24", None).await.unwrap();
        let effect = rig.verdict().await;
        assert!(effect.contains(expected), "{effect}");
    }
}
