//! Two people with a home folder each, on one served demo account.

use crate::support::{User, eventually};

fn named(mut user: User, name: &str) -> User {
    user.variables.insert("USER", name.to_owned());
    user
}

fn night_and_day() -> (User, User) {
    let night = named(User::of_stand_in(), "night");
    let day = named(night.colleague(), "day");
    (night, day)
}

/// The commands of the runbook's code block that starts with this comment.
fn runbook_block(comment: &str) -> Vec<&'static str> {
    let (_, rest) = include_str!("../../docs/emergency.md").split_once(comment).unwrap();
    rest.lines().skip(1).take_while(|line| *line != "```").collect()
}

fn carry_out(user: &User, commands: &[&str]) {
    for command in commands {
        // A reader answers the question that `--yes` answers here.
        let consent = if command.contains("--apply") { " --yes" } else { "" };
        user.ok(&format!("{command}{consent}"));
    }
}

fn kinds_and_people(user: &User) -> Vec<String> {
    let rows = user.ok("sgtui status --output json").rows();
    let by_someone = rows.iter().filter_map(|row| Some(format!("{} {}", row["kind"].as_str()?, row["by"].as_str()?)));
    let mut found: Vec<String> = by_someone.collect();
    found.dedup();
    found
}

#[test]
fn the_runbooks_handover_works_between_two_home_folders() {
    let (night, day) = night_and_day();
    carry_out(&night, &runbook_block("# The night shift"));
    assert_eq!(kinds_and_people(&day), ["isolation night", "block night", "temporary night"]);
    assert_eq!(day.ok("sgtui status --output json").out, night.ok("sgtui status --output json").out);

    carry_out(&day, &runbook_block("# The day shift"));
    assert_eq!(kinds_and_people(&night), ["temporary day"]);
    night.ok("sgtui status").says("INC-42");
}

#[test]
fn a_temporary_rule_goes_after_its_command_has_ended_and_so_does_the_process() {
    let user = User::of_stand_in();
    user.ok("sgtui add db-main 'in postgres 192.0.2.7' --for 4s --apply --yes").says("This machine will remove");
    eventually(|| "the process is still there".to_owned(), || user.watchdogs().is_empty());
    assert_eq!(user.rules("group:db-main peer:192.0.2.7"), [""; 0]);
}

#[test]
fn status_exits_with_5_for_as_long_as_something_is_overdue() {
    let user = User::of_stand_in();
    user.sh("sgtui status --exit-code").exits(5).says("overdue");
    user.ok("sgtui expire --yes");
    user.ok("sgtui status --exit-code");
}

#[test]
fn status_gives_no_all_clear_if_it_could_not_read_the_acls() {
    let user = User::of_stand_in();
    user.ok("sgtui expire --yes");
    user.inject("DescribeNetworkAcls", "deny", 9);
    user.sh("sgtui status --exit-code").exits(1).says("could not read the network ACLs");
}

#[test]
fn the_approver_sees_the_author_of_a_change_file_in_the_review_and_in_history() {
    let (night, day) = night_and_day();
    let file = night.ok("sgtui add db-main 'in postgres 192.0.2.7' > /dev/null && sgtui plan --out -").out;
    day.save("change.json", &file);
    day.ok("sgtui import change.json && sgtui apply --yes").says("The change file names night as its author.");
    day.ok("sgtui history 1").says("night, who wrote the change file");
}

#[test]
fn blame_since_lists_a_colleagues_changes_of_every_kind_oldest_first() {
    let (night, day) = night_and_day();
    let commands = [
        "sgtui add db-main 'in postgres 192.0.2.7' --apply",
        "sleep 1; sgtui block 203.0.113.9 --vpc tools --apply",
        "sleep 1; sgtui attach storefront-1 endpoints --apply",
        "sleep 1; sgtui prefix-list add offices 203.0.113.8 --apply",
    ];
    carry_out(&night, &commands);
    let rows = day.ok("sgtui blame --since 10m --output json").rows();
    let summaries: Vec<&str> = rows.iter().map(|row| row["summary"].as_str().unwrap()).collect();
    let position = |text: &str| summaries.iter().position(|summary| summary.contains(text)).unwrap();
    let wanted = ["added in tcp 5432 192.0.2.7/32", "deny 203.0.113.9/32", "endpoints", "the entry 203.0.113.8/32"];
    assert!(wanted.map(position).is_sorted(), "{summaries:?}");
}

const ADD_FOR: &str = "sgtui add db-main --apply --yes --for";

#[test]
fn other_credentials_do_not_take_the_place_of_those_that_will_remove_a_rule() {
    let user = User::of_stand_in();
    user.ok(&format!("{ADD_FOR} 8h 'in postgres 192.0.2.7'"));
    let first = user.watchdogs().remove(0);
    user.ok(&format!("AWS_ACCESS_KEY_ID=pasted {ADD_FOR} 2s 'in postgres 192.0.2.8'"));
    eventually(|| "the second rule is still there".to_owned(), || user.rules("peer:192.0.2.8/32").is_empty());
    assert!(user.watchdogs().contains(&first));
    eventually(|| format!("the processes are {:?}", user.watchdogs()), || user.watchdogs().len() == 2);
}

#[test]
fn any_command_with_new_credentials_lends_them_to_the_removal() {
    let user = User::of_stand_in();
    user.ok(&format!("{ADD_FOR} 8h 'in postgres 192.0.2.7'"));
    for (key, processes) in [("", 1), ("AWS_ACCESS_KEY_ID=new", 2), ("AWS_ACCESS_KEY_ID=new", 2)] {
        user.ok(&format!("{key} sgtui status"));
        assert_eq!(user.watchdogs().len(), processes);
    }
}

#[test]
fn expire_removes_the_rules_and_exits_with_4_if_it_could_not_look_for_blocks() {
    let user = User::of_stand_in();
    user.inject("DescribeNetworkAcls", "deny", 9);
    user.sh("sgtui expire --yes").exits(4).says("could not look for overdue blocks");
    assert_eq!(user.rules("is:overdue"), [""; 0]);
    user.sh("sgtui expire --yes").exits(4);
}

#[test]
fn a_block_that_failed_and_was_then_finished_can_be_undone() {
    let user = User::of_stand_in();
    user.inject("write", "deny", 1);
    user.sh("sgtui block 203.0.113.80 --vpc prod --apply --yes --accept-risk").exits(1);
    user.ok("sleep 2; sgtui apply --yes --accept-risk");
    user.ok("sgtui undo --apply --yes --accept-risk");
    assert!(!user.ok("sgtui status").out.contains("203.0.113.80"));
}
