//! What the unit tests share. Those that use a [`Rig`] run on paused time, so they wait for nothing.

mod fleet;
mod random;
mod rig;

use std::collections::BTreeSet;

pub use fleet::{ACCOUNTS, organisation};
use jiff::Timestamp;
pub use random::{Packet, packets, random_line, random_lines};
pub use rig::{Rig, WATCHDOG, WatchdogKind, for_polls};
use tempfile::TempDir;

use crate::model::line::{NameResolver, RuleLine};
use crate::model::{AccountId, Group, GroupId, LiveRule, Rule, RuleId, RunId, Site, Snapshot};
use crate::rollout::Run;
use crate::store::Folders;

/// When every rig's clock starts.
pub fn noon() -> Timestamp {
    "2100-01-01T12:00:00Z".parse().unwrap()
}

pub fn demo_site() -> Site {
    Site::new(AccountId::new("111122223333"), "eu-west-1", None)
}

pub fn rule(line: &str) -> Rule {
    let names = NameResolver { snapshot: &Snapshot::default(), my_ip: None };
    RuleLine::parse(line).unwrap().rules(&Group::default(), &names).unwrap().remove(0)
}

/// The intent of an edit command, written as in a shell.
pub fn command(text: &str) -> Result<crate::engine::Intent, crate::model::Failure> {
    match parse(text).into_task(&mut crate::store::peer_file::read)? {
        crate::commands::Task::Edit(request) => Ok(request.intent),
        _ => panic!("{text} stages nothing"),
    }
}

pub fn parse(text: &str) -> crate::commands::Command {
    #[derive(clap::Parser)]
    #[command(no_binary_name = true)]
    struct CommandLine {
        #[command(subcommand)]
        command: crate::commands::Command,
    }
    <CommandLine as clap::Parser>::try_parse_from(shlex::split(text).unwrap()).unwrap().command
}

#[track_caller]
pub fn assert_says(text: impl AsRef<str>, wanted: &str) {
    assert!(text.as_ref().contains(wanted), "no {wanted:?} in\n{}", text.as_ref());
}

pub fn group_of(id: &str, rules: impl IntoIterator<Item = Rule>) -> Group {
    let live =
        rules.into_iter().enumerate().map(|(index, rule)| LiveRule::new(RuleId::new(format!("sgr-{index:08}")), rule));
    Group { id: GroupId::new(id), name: id.to_owned(), ..Group::default() }.with_rules(live.collect())
}

/// Compares a page with what the program generates. `UPDATE_DOCS=1` rewrites it.
pub fn assert_generated(path: &str, expected: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == expected,
        "{} is out of date; run UPDATE_DOCS=1 cargo test",
        path.display()
    );
}

/// A seed for one VPC with these groups, each given as its name, extra keys and rule lines.
pub fn seed(region_keys: &str, groups: &[(&str, &str, Vec<String>)]) -> String {
    let mut seed = format!(
        r#"[eu-west-1]
        {region_keys}
        vpcs = [{{ id = "vpc-00000001", name = "main", cidr = "10.0.0.0/16" }}]
        prefix_lists = [
          {{ id = "pl-00000001", name = "offices", max_entries = 2, entries = ["10.0.0.0/30", "10.0.0.6/31"] }},
          {{ id = "pl-00000002", name = "roomy", max_entries = 40, entries = ["192.0.2.0/25", "198.51.100.0/25"] }},
          {{ id = "pl-00000003", name = "anyone", max_entries = 1, entries = ["0.0.0.0/0"] }},
        ]
        "#
    );
    for (name, keys, rules) in groups {
        seed += &format!("[[eu-west-1.group]]\nname = {name:?}\ndescription = \"test\"\n{keys}\nrules = {rules:?}\n");
    }
    seed
}

pub fn lines(lines: &[&str]) -> Vec<String> {
    lines.iter().map(ToString::to_string).collect()
}

/// Every group and rule with its tags, by name, so that it compares across changes of ID.
pub fn state_of(snapshot: &Snapshot) -> BTreeSet<String> {
    let mut state = BTreeSet::new();
    for group in snapshot.groups() {
        state.insert(format!("{} [{}]", group.name, group.tags));
        for rule in group.plain_rules() {
            let text = crate::present::edits::rule_text(rule, &group.id, snapshot);
            state.insert(format!("{}: {text} [{}]", group.name, rule.tags));
        }
    }
    state
}

/// The run in the version 1 fixture.
pub fn stored_run() -> Run {
    let home = TempDir::new().unwrap();
    let folder = home.path().join("sgtui/111122223333-eu-west-1/runs");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("1.jsonl"), include_str!("../../tests/fixtures/v1/runs/1.jsonl")).unwrap();
    Folders::at(home.path(), home.path(), home.path()).scope(demo_site()).runs().read(RunId(1)).unwrap()
}
