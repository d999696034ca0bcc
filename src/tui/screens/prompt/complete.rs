//! Completes the word being typed on the `:` line.

use super::commands::COMMANDS;
use crate::model::traffic_syntax;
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
        "reach" | "usage" | "copy" | "replace" if !["tcp", "udp", "icmp"].contains(&word) => {
            let groups = world.snapshot.groups().map(|group| {
                let text = if group.name.contains([' ', ',']) || group.is_default() {
                    group.id.to_string()
                } else {
                    group.name.clone()
                };
                (group.name.clone(), text, format!("{}  {}", group.id, world.snapshot.vpc_label(group)))
            });
            Suggestions::matching(word, groups)
        }
        _ => Suggestions::default(),
    }
}
