//! Completes the word being typed on the `:` line.

use std::collections::BTreeMap;

use super::commands::COMMANDS;
use super::verbs::LIST_VERBS;
use crate::model::{Direction, Snapshot, traffic_syntax};
use crate::tui::input::{Field, Suggestions};
use crate::tui::screens::browse::Focus;
use crate::tui::world::World;

pub fn command(field: &Field, focus: &Focus, world: &World) -> Suggestions {
    let word = field.last_word();
    let Some((name, _)) = field.text().trim_start().split_once(' ') else {
        let commands = COMMANDS.iter().map(|(_, name, arguments, help)| {
            ((*name).to_owned(), format!("{name}{}", if arguments.is_empty() { "" } else { " " }), (*help).to_owned())
        });
        return Suggestions::matching(word, commands);
    };
    let plain = |names: &[String]| {
        Suggestions::matching(word, names.iter().map(|name| (name.clone(), name.clone(), String::new())))
    };
    let place = field.text().split_whitespace().count() - 1;
    match name {
        "region" => plain(&world.regions),
        "profile" => plain(&world.profiles),
        _ if word.is_empty() || field.text().contains('"') || traffic_syntax::parse(word).is_ok() => {
            Suggestions::default()
        }
        "add" if field.text().split_whitespace().count() > 3 => focus
            .group
            .as_ref()
            .and_then(|id| world.snapshot.group(id))
            .map(|group| Suggestions::of_peers(word, group, &world.snapshot))
            .unwrap_or_default(),
        "attach" | "detach" | "isolate" if place == 1 => Suggestions::matching(word, instances(&world.snapshot)),
        "prefix-list" | "follow" if place <= 2 && Direction::parse(word).is_none() => {
            let verbs =
                LIST_VERBS.into_iter().filter(|_| name == "prefix-list" && place == 1).map(|verb| candidate(verb, ""));
            Suggestions::matching(
                word,
                verbs.chain(world.snapshot.lists().map(|list| candidate(&list.name, list.id.as_str()))),
            )
        }
        "flows" if place == 1 => Suggestions::matching(word, super::flows::VERBS.map(|verb| candidate(verb, ""))),
        "flows" if field.text().contains(" denied ") => Suggestions::matching(word, groups(word, &world.snapshot)),
        "instance" => Suggestions::matching(word, instances(&world.snapshot)),
        "reach" if !["tcp", "udp", "icmp"].contains(&word) => {
            Suggestions::matching(word, groups(word, &world.snapshot).chain(instances(&world.snapshot)))
        }
        "usage" | "blame" | "compare" | "graph" | "copy" | "replace" | "doctor" | "attach" | "detach" | "compact"
        | "tighten" => Suggestions::matching(word, groups(word, &world.snapshot)),
        _ => Suggestions::default(),
    }
}

/// What has a name that is no single word is put in by its ID.
fn candidate(name: &str, id: &str) -> (String, String, String) {
    (name.to_owned(), if name.contains([' ', ',']) { id } else { name }.to_owned(), id.to_owned())
}

fn groups(word: &str, snapshot: &Snapshot) -> impl Iterator<Item = (String, String, String)> {
    snapshot.groups().map(move |group| {
        let label =
            if word.contains('/') { snapshot.qualified_name(group).into() } else { snapshot.group_label(&group.id) };
        candidate(&label, group.id.as_str())
    })
}

fn instances(snapshot: &Snapshot) -> impl Iterator<Item = (String, String, String)> {
    let by_name = snapshot.instance_names.get().into_iter().flat_map(|names| names.iter().map(|(id, name)| (name, id)));
    BTreeMap::from_iter(by_name).into_iter().map(|(name, id)| candidate(name, id))
}
