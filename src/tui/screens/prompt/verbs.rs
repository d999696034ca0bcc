//! The `:` commands that are written as in a shell, and parsed by the same definitions.

use crate::engine::Intent;
use crate::model::{Direction, Problem, refuse};
use crate::tui::desk::Desk;
use crate::tui::keymap::Action;
use crate::tui::lookups::Lookup;

pub const LIST_VERBS: [&str; 5] = ["add", "remove", "create", "resize", "delete"];

/// The list that `:prefix-list` is to show, which is empty for all; or `None` for an edit.
pub fn shown_list(rest: &str) -> Option<&str> {
    match rest.split_once(' ').unwrap_or((rest, "")) {
        ("show", list) => Some(list.trim()),
        (word, _) => (!LIST_VERBS.contains(&word)).then_some(rest),
    }
}

/// A reason at the end needs no quotes.
pub fn split(text: &str) -> Result<Vec<String>, Problem> {
    let (text, why) = match text.split_once(" --why ") {
        Some((start, why)) if !why.starts_with(['"', '\'']) && !why.contains(" --for ") => {
            (start, Some(format!("--why={why}")))
        }
        _ => (text, None),
    };
    Ok(shlex::split(text).ok_or_else(|| Problem::new("a quote is not closed"))?.into_iter().chain(why).collect())
}

/// `selected` stands in for a group that was left out, and `whole` is run again once a file is read.
pub fn intent(
    name: &str,
    rest: &str,
    selected: impl Fn() -> Result<String, Problem>,
    whole: &str,
    desk: &mut Desk,
) -> Result<Intent, Problem> {
    desk.world.whole_snapshot()?;
    let words = split(rest)?;
    if let Some(flag) = words.iter().find(|word| ["--apply", "--reason", "--confirm", "--yes"].contains(&word.as_str()))
    {
        refuse!(
            "{flag} is for a shell; here {} opens the review, which takes a reason and a timer",
            desk.world.keymap.key(Action::Review)
        );
    }
    let first = words.first().and_then(|word| word.split(' ').next());
    let lacks_group = match name {
        "compact" | "tighten" => first.is_none_or(|word| word.starts_with('-')),
        "follow" => first.and_then(Direction::parse).is_some(),
        _ => false,
    };
    let words = [name.to_owned()].into_iter().chain(lacks_group.then(selected).transpose()?).chain(words);
    crate::verbs::parse(words, &mut |path| desk.look_up(Lookup::File(path.to_owned()), Some(whole)))
}
