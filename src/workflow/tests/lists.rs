//! Editing prefix lists.

use super::{IN_USE, apply_to_the_end, scattered, web_in_use};
use crate::analysis::query::Query;
use crate::demo::{FakeRegion, FakeReply, FaultKind, WriteObserver};
use crate::engine::{InLists, Intent, ReplaceScope};
use crate::model::PeerSpec;
use crate::testing::{Rig, assert_says, for_polls, lines, seed};

/// `offices` is full with two entries, and `web` admits SSH from it.
async fn offices(region_keys: &str) -> Rig {
    web_in_use(&format!("list_delay = 2\n{region_keys}"), &["in ssh offices"]).await
}

fn entries(rig: &Rig, name: &str) -> Vec<String> {
    let lists = rig.stand_in.truth().prefix_lists;
    let mut entries = lists.into_iter().find(|list| list.name == name).unwrap().entries;
    entries.sort();
    entries
}

/// Adds an entry to `roomy` as someone else would, and says whether EC2 accepted that.
fn colleague_adds(rig: &Rig, cidr: &str) -> bool {
    let version = rig.stand_in.truth().prefix_lists[1].version();
    let body = format!(
        "Action=ModifyManagedPrefixList&PrefixListId=pl-00000002&CurrentVersion={version}&AddEntry.1.Cidr={cidr}"
    );
    matches!(rig.stand_in.handle("", &body), FakeReply::Http(200, _))
}

#[tokio::test(start_paused = true)]
async fn an_entry_has_the_effect_and_the_danger_of_every_rule_that_uses_its_list() {
    let groups = [("web", IN_USE, lines(&["in ssh roomy"])), ("app", "", lines(&["in https roomy"]))];
    let rig = Rig::seeded(&seed("", &groups)).await;
    rig.say("prefix-list add roomy 0.0.0.0/0").await.unwrap();
    let verdict = rig.verdict().await;
    assert_says(
        &verdict,
        "danger: web, rule \"in tcp 22 roomy\": Anyone on the internet will be able to reach port 22 (ssh)",
    );
    assert_says(
        &verdict,
        "opens: 0.0.0.0/0 will be allowed to reach app on tcp 443, because it is added to the prefix list roomy",
    );
}

#[tokio::test(start_paused = true)]
async fn a_full_list_grows_first_and_undo_shrinks_it_last() {
    let rig = offices("").await;
    rig.carry_out("prefix-list add offices 192.0.2.9 --description Lisbon").await;
    rig.undo(1).await;
    let writes = rig.writes();
    let sent: Vec<&str> = writes.iter().map(|body| body.split_once("pl-00000001&").unwrap().1).collect();
    let add = "CurrentVersion=1&AddEntry.1.Cidr=192.0.2.9%2F32&AddEntry.1.Description=Lisbon";
    let remove = "CurrentVersion=2&RemoveEntry.1.Cidr=192.0.2.9%2F32";
    assert_eq!(sent, ["MaxEntries=3", add, remove, "MaxEntries=2"]);
}

#[tokio::test(start_paused = true)]
async fn entries_trade_places_in_a_full_list_in_one_call() {
    let rig = offices("quota = 2").await;
    rig.say("prefix-list add offices 10.0.0.0/29").await.unwrap();
    rig.carry_out("prefix-list remove offices 10.0.0.0/30").await;
    assert_eq!(rig.writes().len(), 1);
    assert_eq!(entries(&rig, "offices"), ["10.0.0.0/29", "10.0.0.6/31"]);
}

#[tokio::test(start_paused = true)]
async fn growing_is_checked_against_the_quota_of_each_group_that_uses_the_list() {
    let rig = offices("quota = 4").await;
    rig.say("prefix-list resize offices 4").await.unwrap();
    assert!(rig.codes().await.is_empty());
    rig.say("prefix-list resize offices 5").await.unwrap();
    assert_says(rig.verdict().await, "danger: web: The inbound IPv4 rules would number 5, and the quota is 4");
}

#[tokio::test(start_paused = true)]
async fn a_growth_that_aws_gives_up_on_stops_the_run_with_its_reason() {
    let rig = offices("quota = 2").await;
    rig.say("prefix-list add offices 192.0.2.9").await.unwrap();
    let report = rig.apply().await;
    assert_says(&report.failure.as_ref().unwrap().message, "do not have enough room");
    assert!(!report.run.may_have_changed_anything());
    assert_eq!(rig.writes().len(), 1);
    assert_eq!(rig.draft().await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn more_entries_than_one_call_takes_go_in_several_and_come_back() {
    let rig = offices("").await;
    rig.carry_out(&format!("prefix-list create big {}", scattered(0, 250).join(" "))).await;
    rig.say(&format!("prefix-list remove big {}", scattered(0, 220).join(" "))).await.unwrap();
    rig.carry_out(&format!("prefix-list add big {}", scattered(250, 220).join(" "))).await;
    let sorted = |mut nets: Vec<String>| {
        nets.sort();
        nets
    };
    assert_eq!(entries(&rig, "big"), sorted(scattered(220, 250)));
    assert_eq!(rig.writes().len(), 6);
    rig.undo(2).await;
    assert_eq!(entries(&rig, "big"), sorted(scattered(0, 250)));
}

#[tokio::test(start_paused = true)]
async fn a_colleagues_entry_survives_whenever_it_comes() {
    let mut overtaken = 0;
    for polls in 0..120 {
        let rig = offices("").await;
        rig.say("prefix-list add roomy 10.1.0.0/16").await.unwrap();
        rig.say("prefix-list remove roomy 192.0.2.0/25").await.unwrap();
        let mut applying = Box::pin(apply_to_the_end(&rig, rig.plan().await));
        if for_polls(&mut applying, polls).await.is_some() {
            break;
        }
        let colleague_succeeded = colleague_adds(&rig, "10.9.0.0/16");
        applying.await;
        rig.snapshot().await;
        rig.say("prefix-list resize roomy 40").await.unwrap();
        let expected = if colleague_succeeded {
            vec!["10.1.0.0/16", "10.9.0.0/16", "198.51.100.0/25"]
        } else {
            vec!["10.1.0.0/16", "198.51.100.0/25"]
        };
        assert_eq!(entries(&rig, "roomy"), expected, "after {polls} polls");
        overtaken += rig.workspace().await.history().count() - 1;
    }
    assert!(overtaken > 0);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_is_being_modified_is_waited_for() {
    let rig = offices("").await;
    assert!(colleague_adds(&rig, "10.9.0.0/16"));
    rig.carry_out("prefix-list add roomy 10.1.0.0/16").await;
    assert_says(&rig.writes()[1], "CurrentVersion=2&");
}

#[tokio::test(start_paused = true)]
async fn a_rule_goes_only_once_the_entry_that_replaces_it_is_in() {
    let rig = web_in_use("list_delay = 5", &["in ssh roomy", "in ssh 10.1.0.0/16"]).await;
    rig.change("web", "in ssh 10.1.0.0/16", None).await.unwrap();
    rig.say("prefix-list add roomy 10.1.0.0/16").await.unwrap();
    let check_write = |_: &str, body: &str, region: &FakeRegion| {
        if body.contains("Revoke") && !body.contains("DryRun") {
            assert_eq!(region.prefix_lists[1].entries.len(), 3);
        }
    };
    rig.stand_in.observer.set(WriteObserver(Box::new(check_write))).unwrap();
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(rig.actions(), ["ModifyManagedPrefixList", "RevokeSecurityGroupIngress"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_list_and_a_rule_that_uses_it_are_one_plan_and_one_undo() {
    let rig = offices("").await;
    let before = rig.state().await;
    rig.say("prefix-list create vendor 2001:db8::/48 --size 3").await.unwrap();
    rig.add("web", "in https vendor").await.unwrap();
    rig.inject("CreateManagedPrefixList", FaultKind::LoseReply, 0, 1);
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(rig.rules("web").await, ["in tcp 22 offices", "in tcp 443 vendor"]);
    rig.undo(1).await;
    assert_eq!(rig.state().await, before);
    assert_eq!(rig.stand_in.truth().prefix_lists.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn the_revert_of_a_deletion_brings_back_the_list_and_its_rule() {
    let rig = offices("").await;
    assert_says(rig.refusal("prefix-list delete offices").await, "used by web (in tcp 22)");
    rig.change("web", "in ssh offices", None).await.unwrap();
    rig.say("prefix-list delete offices").await.unwrap();
    assert!(rig.apply_for(30).await.run.is_complete());
    rig.pass(90).await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 offices"]);
    assert_eq!(entries(&rig, "offices"), ["10.0.0.0/30", "10.0.0.6/31"]);
}

#[tokio::test(start_paused = true)]
async fn lists_of_aws_and_of_other_accounts_are_read_only() {
    let rig = Rig::demo().await;
    assert_says(rig.refusal("prefix-list add com.amazonaws.eu-west-1.s3 192.0.2.1").await, "read-only: AWS owns it");
    assert_says(rig.refusal("prefix-list resize card-networks 9").await, "read-only: account 444455556666 owns it");
}

#[tokio::test(start_paused = true)]
async fn a_route_table_that_uses_the_list_is_named() {
    let rig = Rig::demo().await;
    rig.say("prefix-list add engineering 10.42.0.0/20").await.unwrap();
    assert_says(rig.verdict().await, "also used by rtb-0e9f1a2b");
}

#[tokio::test(start_paused = true)]
async fn removing_part_of_an_entry_is_refused() {
    let rig = offices("").await;
    assert_says(rig.refusal("prefix-list remove offices 10.0.0.1").await, "are in the entry 10.0.0.0/30");
}

#[tokio::test(start_paused = true)]
async fn replace_names_the_lists_that_hold_the_range_and_edits_them_if_asked() {
    let rig = offices("").await;
    let replace = |in_lists| {
        let old = PeerSpec::parse("10.0.0.0/30").unwrap();
        let new = PeerSpec::parse("10.5.0.0/30").unwrap();
        rig.stage(Intent::Replace {
            old,
            new,
            among: ReplaceScope::Matches(Query::default()),
            keep_old: false,
            in_lists,
        })
    };
    assert_says(
        replace(InLists::These(Vec::new())).await.unwrap().concat(),
        "The prefix list offices also contains 10.0.0.0/30",
    );
    assert!(rig.draft().await.is_empty());
    replace(InLists::All).await.unwrap();
    rig.apply().await;
    assert_eq!(entries(&rig, "offices"), ["10.0.0.6/31", "10.5.0.0/30"]);
}

#[tokio::test(start_paused = true)]
async fn removing_what_matches_leaves_and_names_a_rule_that_matches_through_an_entry() {
    let rig = web_in_use("", &["in ssh offices", "in https 10.0.0.1", "in https 10.0.9.1"]).await;
    let notes = rig.stage(Intent::RemoveMatching(Query::parse("covers:10.0.0.1").unwrap())).await.unwrap();
    assert_says(notes.concat(), "in tcp 22 offices stays");
    rig.apply().await;
    assert_eq!(rig.rules("web").await, ["in tcp 22 offices", "in tcp 443 10.0.9.1/32"]);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_restores_entries_groups_and_denies() {
    let rig = Rig::demo().await;
    let before = rig.snapshot().await;
    for command in [
        "prefix-list remove offices 192.0.2.0/26",
        "isolate jump-1",
        "block 203.0.113.9",
        "prefix-list create new 192.0.2.1",
    ] {
        rig.carry_out(command).await;
    }
    rig.stage(Intent::RestoreSnapshot(before.clone().into())).await.unwrap();
    assert!(rig.apply().await.run.is_complete());
    assert!(crate::engine::compare(&before, &rig.snapshot().await).unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn removing_more_than_a_bare_address_asked_for_is_a_danger() {
    for (query, codes) in [("10.0.9.1", &["danger wider-than-asked"][..]), ("covers:10.0.9.1", &[])] {
        let rig = web_in_use("", &["in ssh 10.0.9.0/24", "in https 10.0.9.1", "in https 10.0.8.1"]).await;
        rig.stage(Intent::RemoveMatching(Query::parse(query).unwrap())).await.unwrap();
        assert_eq!(rig.codes().await, codes);
    }
}

#[tokio::test(start_paused = true)]
async fn two_who_grow_a_full_list_at_once_both_get_room() {
    let rig = web_in_use("", &[]).await;
    rig.carry_out("prefix-list create few 192.0.2.1").await;
    rig.say("prefix-list add few 192.0.2.3").await.unwrap();
    let mine = rig.draft().await;
    let draft = rig.session.workspace().await.unwrap().scope.draft();
    draft.update(|draft| draft.changeset = Default::default()).unwrap();
    rig.carry_out("prefix-list add few 192.0.2.5").await;
    draft.update(|draft| draft.changeset = mine).unwrap();
    assert!(rig.apply().await.run.is_complete());
    assert_eq!(entries(&rig, "few"), ["192.0.2.1/32", "192.0.2.3/32", "192.0.2.5/32"]);
}

#[tokio::test(start_paused = true)]
async fn undoing_half_a_swap_unstages_the_removal_of_the_entry() {
    let rig = web_in_use("", &["in tcp 22 roomy"]).await;
    rig.say("prefix-list add roomy 203.0.113.0/25").await.unwrap();
    rig.say("prefix-list remove roomy 192.0.2.0/25").await.unwrap();
    rig.inject("write", FaultKind::Deny, 1, 1);
    assert!(!rig.apply().await.run.is_complete());
    rig.undo(1).await;
    assert_eq!(rig.stand_in.truth().settled().prefix_lists[1].entries, ["192.0.2.0/25", "198.51.100.0/25"]);
}

#[tokio::test(start_paused = true)]
async fn changing_a_list_that_a_route_table_uses_is_a_danger() {
    let rig = web_in_use("", &[]).await;
    rig.stand_in.change(|region| region.prefix_lists[1].users = vec!["rtb-0123".to_owned()]);
    rig.say("prefix-list remove roomy 192.0.2.0/25").await.unwrap();
    assert_eq!(rig.codes().await, ["danger other-users"]);
}

#[tokio::test(start_paused = true)]
async fn opening_ssh_to_a_list_whose_entries_are_unknown_is_a_danger() {
    let rig = web_in_use("", &[]).await;
    rig.inject("GetManagedPrefixListEntries", FaultKind::Deny, 0, 99);
    rig.add("web", "in ssh anyone").await.unwrap();
    assert_eq!(rig.codes().await, ["danger unknown-entries"]);
}

#[tokio::test(start_paused = true)]
async fn removing_an_address_that_only_a_list_allows_is_refused() {
    let rig = web_in_use("", &["in ssh roomy"]).await;
    let query = Query::parse("peer:192.0.2.0/25").unwrap();
    let refusal = rig.stage(Intent::RemoveMatching(query)).await.unwrap_err();
    assert_says(refusal.message, "use prefix-list remove");
}
