//! The differences between two groups, as text.

use super::edits::rule_text;
use super::{Line, Tone, line};
use crate::analysis::likeness::{ComparedGroup, RuleDifference};

/// One difference as two cells: which side has the rule, and the rule.
pub fn cells<'a>(unlike: &RuleDifference<'a>, sides: [ComparedGroup<'a>; 2]) -> [Line; 2] {
    let (side, live) = unlike.shown(sides);
    let whole_rule = || rule_text(&live.rule, &side.group.id, side.snapshot);
    match unlike {
        RuleDifference::OnlyInA(_) => [line(Tone::Added, "only A"), line(Tone::Added, whole_rule())],
        RuleDifference::OnlyInB(_) => [line(Tone::Removed, "only B"), line(Tone::Removed, whole_rule())],
        RuleDifference::Described(a, b) => {
            let rule = side.snapshot.rule_label(&live.rule, &side.group.id);
            let in_a = a.rule.description_text();
            let in_b = b.rule.description_text();
            let text = format!("{rule}, described \"{in_a}\" in A and \"{in_b}\" in B");
            [line(Tone::Changed, "both"), line(Tone::Changed, text)]
        }
    }
}

/// Names the group that is side A or B, with its account and region.
pub fn heading(letter: &str, ComparedGroup { group, snapshot, .. }: ComparedGroup) -> Line {
    let mut place = String::new();
    if let Some(account) = &snapshot.account {
        place += &format!("  {}", account.as_str());
    }
    if let Some(region) = &snapshot.region {
        place += &format!("  {region}");
    }
    line(Tone::Strong, format!("{letter}  "))
        .then(super::review::group_heading(&group.id, snapshot))
        .and(Tone::Dim, place)
}
