//! Completes the word that is being typed on the `:` line.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog;
use crate::model::{Direction, Snapshot, traffic_syntax};
use crate::tui::input::{Completion, Suggestions, TextField};
use crate::tui::screens::browse::BrowseSelection;
use crate::tui::state::AppState;

pub fn suggestions(field: &TextField, focus: &BrowseSelection, app: &AppState) -> Suggestions {
    let text = field.text();
    let word = field.last_word();
    let Some((name, _)) = text.trim_start().split_once(' ') else {
        return Suggestions::matching(word, command_names());
    };
    let snapshot = &app.snapshot;
    // The command's name is word 0.
    let position = text.split_whitespace().count() - 1;
    let candidates: Vec<Completion> = match name {
        "region" => names(&app.regions),
        "profile" => names(&app.profiles),
        _ if word.is_empty() || text.contains('"') || traffic_syntax::parse(word).is_ok() => Vec::new(),
        "add" if position >= 3 => {
            let group = focus.group.as_ref().and_then(|id| snapshot.group(id));
            return group.map(|group| Suggestions::of_peers(word, group, snapshot)).unwrap_or_default();
        }
        "attach" | "detach" | "isolate" if position == 1 => instances(snapshot),
        "instance" => instances(snapshot),
        "prefix-list" if position == 1 => [subcommands(name), lists(snapshot)].concat(),
        "prefix-list" | "follow" if position <= 2 && Direction::parse(word).is_none() => lists(snapshot),
        "flows" | "group" if position == 1 => subcommands(name),
        "flows" if text.contains(" denied ") => groups(word, snapshot),
        "reach" if !["tcp", "udp", "icmp"].contains(&word) => {
            [groups(word, snapshot), instances(snapshot), other_ends(snapshot)].concat()
        }
        "compare" | "replace" | "group" => groups(word, snapshot),
        _ if takes_a_group(name) => groups(word, snapshot),
        _ => Vec::new(),
    };
    Suggestions::matching(word, candidates)
}

fn takes_a_group(name: &str) -> bool {
    catalog().iter().any(|entry| entry.name == name && entry.arguments.contains("GROUP") && name != "waive")
}

fn command_names() -> impl Iterator<Item = Completion> {
    catalog().iter().map(|entry| {
        let space = if entry.arguments.is_empty() { "" } else { " " };
        Completion { name: entry.name.clone(), text: format!("{}{space}", entry.name), about: entry.help.clone() }
    })
}

fn subcommands(name: &str) -> Vec<Completion> {
    let entry = catalog().iter().find(|entry| entry.name == name);
    entry.map(|entry| names(&entry.subcommands)).unwrap_or_default()
}

fn names(names: &[String]) -> Vec<Completion> {
    names.iter().map(|name| Completion::word(name, "")).collect()
}

/// A name that is not a single word is put in as its ID.
fn named(name: &str, id: &str) -> Completion {
    let inserted = if name.contains([' ', ',']) { id } else { name };
    Completion { name: name.to_owned(), text: inserted.to_owned(), about: id.to_owned() }
}

fn groups(word: &str, snapshot: &Snapshot) -> Vec<Completion> {
    let mut candidates = Vec::new();
    for group in snapshot.groups() {
        let label =
            if word.contains('/') { snapshot.qualified_name(group).into() } else { snapshot.group_label(&group.id) };
        candidates.push(named(&label, group.id.as_str()));
    }
    candidates
}

fn lists(snapshot: &Snapshot) -> Vec<Completion> {
    snapshot.lists().map(|list| named(&list.name, list.id.as_str())).collect()
}

fn other_ends(snapshot: &Snapshot) -> Vec<Completion> {
    let workloads: BTreeSet<_> = snapshot.placements().into_iter().map(|placement| placement.workload).collect();
    let workloads = workloads.into_iter().map(|workload| named(workload.name, workload.kind.noun()));
    workloads.chain([named("internet", "any public address")]).collect()
}

fn instances(snapshot: &Snapshot) -> Vec<Completion> {
    let Some(names) = snapshot.instance_names.get() else { return Vec::new() };
    let ids_by_name: BTreeMap<_, _> = names.iter().map(|(id, name)| (name, id)).collect();
    ids_by_name.into_iter().map(|(name, id)| named(name, id)).collect()
}
