//! How two groups differ, for people.

use super::edits::rule_text;
use super::{Line, Tone, line};
use crate::analysis::likeness::{Side, Unlike};

/// Which side has it, and the rule.
pub fn cells<'a>(unlike: &Unlike<'a>, sides: [Side<'a>; 2]) -> [Line; 2] {
    let (side, live) = unlike.shown(sides);
    let rule = rule_text(&live.rule, &side.group.id, side.snapshot);
    let (tone, place, rule) = match unlike {
        Unlike::OnlyInA(_) => (Tone::Added, "only A", rule),
        Unlike::OnlyInB(_) => (Tone::Removed, "only B", rule),
        Unlike::Described(a, b) => {
            let rule = side.snapshot.rule_label(&live.rule, &side.group.id);
            let [a, b] = [a, b].map(|live| live.rule.description_text());
            (Tone::Changed, "both", format!("{rule}, described \"{a}\" in A and \"{b}\" in B"))
        }
    };
    [line(tone, place), line(tone, rule)]
}

pub fn heading(letter: &str, Side { group, snapshot }: Side) -> Line {
    let place =
        [snapshot.account.as_ref().map(|account| account.as_str()), snapshot.region.as_deref()].into_iter().flatten();
    line(Tone::Strong, format!("{letter}  "))
        .then(super::review::group_heading(&group.id, snapshot))
        .and(Tone::Dim, place.flat_map(|part| ["  ", part]).collect::<String>())
}
