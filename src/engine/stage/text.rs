//! A whole group as text, one rule a line. What is not in the text is removed.

use std::fmt;

use super::declare::{Declaration, declare};
use super::{DeclareMode, Stager, lines};
use crate::engine::EditOrigin;
use crate::model::line::RuleLine;
use crate::model::{GroupId, PeerSpec, Problem, Rule};

/// Counted from zero.
#[derive(Clone, Copy, Debug)]
struct LineIndex(usize);

impl fmt::Display for LineIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.0 + 1)
    }
}

/// A group's rules as the user left them in the text editor.
#[derive(Clone, Debug)]
pub struct GroupText {
    pub group: GroupId,
    /// The rules that the text showed when it was opened.
    opened: Vec<Rule>,
    lines: Vec<(LineIndex, Result<RuleLine, Problem>)>,
}

impl GroupText {
    pub fn parse(group: &GroupId, opened: &[Rule], text: &[String]) -> Self {
        let mut lines = Vec::new();
        for (index, line) in text.iter().enumerate() {
            let content = line.trim();
            if !content.is_empty() && !content.starts_with('#') {
                lines.push((LineIndex(index), RuleLine::parse(line)));
            }
        }
        Self { group: group.clone(), opened: opened.to_vec(), lines }
    }

    pub fn peers(&self) -> impl Iterator<Item = &PeerSpec> {
        let parsed = self.lines.iter().filter_map(|(_, line)| line.as_ref().ok());
        parsed.flat_map(|line| &line.peers)
    }

    pub fn stage(&self, stager: &mut Stager) -> Result<(), Problem> {
        let errors = self.errors(stager).into_iter();
        Problem::all(errors.map(|(index, message)| Problem::new(message).at(LineIndex(index))).collect())
    }

    /// Stages what it can, and returns what is wrong, in the order of its lines.
    pub fn errors(&self, stager: &mut Stager) -> Vec<(usize, String)> {
        let mut errors = Vec::new();
        let mut typed = Vec::new();
        for (place, line) in &self.lines {
            match line.clone().and_then(|line| lines::rules_of(stager, &self.group, &line)) {
                Ok(rules) => typed.extend(rules.into_iter().map(|rule| (*place, rule))),
                Err(problem) => errors.push((place.0, problem.message)),
            }
        }

        let rules = self.with_refreshed_rules(typed, stager);
        let declaration =
            Declaration { group: self.group.clone(), mode: DeclareMode::Exact, rules, removals: EditOrigin::Asked };
        recognise_edits(stager, &declaration);
        for error in declare(stager, &declaration) {
            let index = error.place.map_or(0, |place| place.0);
            errors.push((index, error.problem.message));
        }
        errors.sort();
        errors
    }

    /// Only what the user changed counts. Whatever a refresh has brought since the text was opened stands.
    fn with_refreshed_rules(&self, typed: Vec<(LineIndex, Rule)>, stager: &Stager) -> Vec<(LineIndex, Rule)> {
        let rows = stager.resulting_rules(&self.group);
        let current: Vec<Rule> = rows.into_iter().map(|(_, rule)| rule).filter(Rule::is_readable).collect();

        let mut rules = Vec::new();
        for (place, typed) in typed {
            let is_untouched =
                self.opened.iter().any(|seen| seen.key == typed.key && seen.description == typed.description);
            if !is_untouched {
                rules.push((place, typed));
            } else if let Some(refreshed) = current.iter().find(|rule| rule.key == typed.key) {
                rules.push((place, refreshed.clone()));
            }
        }

        let mut arrived = Vec::new();
        for rule in current {
            let was_shown = self.opened.iter().any(|seen| seen.key == rule.key);
            let was_typed = rules.iter().any(|(_, typed)| typed.key == rule.key);
            if !was_shown && !was_typed {
                arrived.push((LineIndex(0), rule));
            }
        }
        rules.extend(arrived);
        rules
    }
}

/// A rule that differs from a vanished one in only its traffic or only its peer is that rule edited, and keeps its
/// ID, tags and expiry.
fn recognise_edits(stager: &mut Stager, declaration: &Declaration<LineIndex>) {
    let Declaration { group, rules, .. } = declaration;
    let mut vanished: Vec<Rule> = stager.resulting_rules(group).into_iter().map(|(_, rule)| rule).collect();
    vanished.retain(|old| old.is_readable() && rules.iter().all(|(_, rule)| rule.key != old.key));

    for (_, rule) in rules {
        let Some(index) = most_similar(&vanished, rule) else { continue };
        if stager.find(group, &rule.key).is_some() {
            continue;
        }
        let old = vanished.remove(index);
        if let Some((row, _)) = stager.find(group, &old.key) {
            // An error can be dropped here: declaring the rule reports it again, with its line.
            stager.update(group, &row, rule.tagged(old.tags)).ok();
        }
    }
}

/// The index of the vanished rule that `rule` is most likely an edit of.
fn most_similar(vanished: &[Rule], rule: &Rule) -> Option<usize> {
    let resembles = |old: &Rule| {
        old.key.direction == rule.key.direction
            && (old.key.peer == rule.key.peer || old.key.traffic == rule.key.traffic)
    };
    let similarity = |old: &Rule| (old.description == rule.description, old.key.peer == rule.key.peer);
    let candidates = (0..vanished.len()).filter(|&index| resembles(&vanished[index]));
    candidates.max_by_key(|&index| similarity(&vanished[index]))
}
