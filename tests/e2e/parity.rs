//! Each command does the same in a shell and in the console, and for one site and a fleet of one.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{CommandOutput, User};

/// Each with something that its answer has on a screen of 80 by 24.
const QUESTIONS: [(&str, &str); 20] = [
    ("groups group:bastion", "bastion"),
    ("list port:22 dir:in is:world", "tcp 0-1024"),
    ("audit --ignore overdue", "open-to-world"),
    ("reach bastion db-main postgres", "Missing in db-main"),
    ("exposed port:22", "jump-1"),
    ("usage app", "referenced by"),
    ("blame bastion", "LAST CHANGE"),
    ("compare app staging-app", "only A"),
    ("graph app", "db-main"),
    ("export group:vpn", "udp 500"),
    ("snapshot saved.json", "Saved 60 groups"),
    ("diff saved.json", "No differences."),
    ("doctor app", "CHECK"),
    ("prefix-list show offices", "192.0.2.0/26"),
    ("flows rules group:vpn", "VERDICT"),
    ("flows denied", "REJECTED BY"),
    ("flows sql logs.flows", "SELECT"),
    ("status", "KIND"),
    ("blame --since 30d", "CHANGE"),
    ("history", "No runs yet"),
];

/// Each stages something that the others leave alone. `RULE` is the ID of a rule.
const EDITS: [&str; 23] = [
    "add web 'in tcp 8443 192.0.2.7 \"for a test\"'",
    "edit RULE --description renamed",
    "remove vpn 'in udp 500 198.51.100.200/32'",
    "replace 192.0.2.0/26 203.0.113.0/26 group:bastion",
    "group create spare --vpc prod",
    "group clone vpn vpn-2",
    "group delete launch-wizard-3",
    "group tag app Team=shop",
    "prefix-list add offices 203.0.113.8",
    "prefix-list remove offices 192.0.2.0/26",
    "prefix-list create partners 198.51.100.0/28",
    "prefix-list resize vendor-support 20",
    "attach storefront-1 endpoints",
    "isolate jump-1",
    "block 203.0.113.9 --vpc tools",
    "compact partner-api --merge-descriptions",
    "tighten db-main",
    "follow endpoints 'in tcp 8444' ranges.txt --name partners",
    "waive prod/default default-group-rules --why unused",
    "import rules.toml",
    "expire",
    "diff saved.json --restore",
    "reach bastion cache redis --fix",
];

/// These follow the edits, and need them.
const LATER: [&str; 17] = [
    "detach storefront-1 endpoints",
    "unblock 203.0.113.9 --vpc tools",
    "release jump-1",
    "prefix-list delete partners",
    "resolve --theirs",
    "discard RULE",
    "plan",
    "apply --yes --accept-risk",
    "history",
    "undo",
    "confirm",
    "dismiss bastion",
    "flows load",
    "flows clear",
    "plan -f empty.toml --exit-code",
    "backport --import-all",
    "review plan.json --refreshed",
];

/// A user of the demo, with the files that the commands name.
fn demo_user() -> User {
    let user = User::at("http://127.0.0.1:9", "eu-west-1");
    user.save("ranges.txt", "198.51.100.16/28\n");
    user.save("empty.toml", "version = 1\n");
    user.save("plan.json", r#"{"format_version": "1.2", "resource_changes": []}"#);
    user.ok("sgtui --demo export group:web port:443 | sed 's/443/9443/' > rules.toml");
    user.ok("sgtui --demo snapshot saved.json");
    user
}

fn with_rule_id(command: &str, user: &User) -> String {
    if !command.contains("RULE") {
        return command.to_owned();
    }
    let rules = user.ok("sgtui --demo list group:db-main peer:app --output json").rows();
    command.replace("RULE", rules[0]["rule_id"].as_str().unwrap())
}

/// What is staged, without what depends on the time of staging.
fn staged_changes(user: &User) -> BTreeSet<String> {
    let plan = user.sh("sgtui --demo plan --output json").json();
    let changes = plan["changes"].as_array().unwrap().iter();
    changes.map(|change| format!("{} {} {}", change["group_name"], change["kind"], change["after"])).collect()
}

#[test]
fn every_command_is_compared() {
    let reference = include_str!("../../docs/commands.md");
    let compared = QUESTIONS.iter().map(|(command, _)| command).chain(&EDITS).chain(&LATER);
    let needs_no_account = ["reset", "serve", "completions", "man", "explain", "expiry-job"];
    for name in reference.lines().filter_map(|line| line.strip_prefix("## sgtui ")) {
        let is_compared = compared.clone().any(|command| command.starts_with(name));
        assert!(is_compared || needs_no_account.contains(&name), "{name} is not in the tables of this file");
    }
}

#[test]
fn a_question_has_the_same_answer_in_the_console() {
    let user = demo_user();
    let mut console = user.in_terminal(&["--demo"]);
    console.step("", "overdue");
    for (command, answer) in QUESTIONS {
        user.ok(&format!("sgtui --demo {command}")).says(answer);
        console.step(&format!(":{command}"), command).step("\r", answer);
        // A notice goes with any key, and a list or a page with this one.
        console.step("\x1b", "Groups").wait_until_gone(if command.starts_with("graph") {
            "Who may"
        } else {
            "esc back"
        });
    }
}

#[test]
fn an_edit_stages_the_same_in_the_console() {
    let in_shell = demo_user();
    let in_console = demo_user();
    let mut console = in_console.in_terminal(&["--demo"]);
    console.step("", "overdue");
    for command in EDITS.iter().chain(&LATER[..6]) {
        in_shell.ok(&format!("sgtui --demo {}", with_rule_id(command, &in_shell)));
        let line = with_rule_id(command, &in_console);
        console.step(&format!(":{line}"), &line[line.len().saturating_sub(10)..]).step("\r", "");
        console.wait_until_any(&["Nothing is sent yet", "Unstaged", "Nothing to change"]);
    }
    assert_eq!(staged_changes(&in_console), staged_changes(&in_shell));
}

/// Undoes what a fleet's JSON adds: the list of sites, and which site each part is about.
fn as_for_one_site(mut document: Value) -> Value {
    if let Some([only]) = document.get("sites").and_then(Value::as_array).map(Vec::as_slice) {
        document = only.clone();
    }
    document
}

/// The parts of an answer that do not depend on the time, or on how a run is named.
fn essence(ran: &CommandOutput) -> (i32, Vec<Value>) {
    let Ok(document) = serde_json::from_str(&ran.out) else { return (ran.code, Vec::new()) };
    let fields = ["group_name", "peer", "code", "answer", "usage", "check", "status", "discarded", "resolved", "name"];
    let mut found = Vec::new();
    let mut unseen = vec![as_for_one_site(document)];
    while let Some(value) = unseen.pop() {
        match value {
            Value::Array(items) => unseen.extend(items),
            Value::Object(object) => {
                found.extend(fields.iter().filter_map(|field| object.get(*field).cloned()));
                unseen.extend(object.get("changes").cloned());
            }
            _ => {}
        }
    }
    (ran.code, found)
}

#[test]
fn a_fleet_of_one_does_what_one_site_does() {
    let on_site = demo_user();
    let on_fleet = demo_user();
    for command in QUESTIONS.iter().map(|(command, _)| command).chain(&EDITS).chain(&LATER) {
        let alone = on_site.sh(&format!("sgtui --demo {} --output json", with_rule_id(command, &on_site)));
        let line = format!("sgtui --demo --regions eu-west-1 {} --output json", with_rule_id(command, &on_fleet));
        let as_fleet = on_fleet.sh(&line);
        let is_refused = ["confirm", "dismiss bastion", "plan -f empty.toml --exit-code"].contains(command);
        let alone = alone.exits(if is_refused { 3 } else { 0 });
        assert_eq!(essence(&as_fleet), essence(&alone), "{command}: {}", as_fleet.err);
    }
    let rules = |user: &User| user.ok("sgtui --demo export").out;
    assert_eq!(rules(&on_fleet).lines().count(), rules(&on_site).lines().count());
    assert_eq!(staged_changes(&on_fleet), staged_changes(&on_site));
}
