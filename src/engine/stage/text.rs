//! A whole group as text, one rule a line. What is not in the text is removed.

use std::fmt;

use super::declare::{Declaration, declare};
use super::{Mode, Stager, lines};
use crate::engine::Origin;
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

#[derive(Clone, Debug)]
pub struct GroupText {
    pub group: GroupId,
    /// The rules that the text showed when it was opened.
    opened: Vec<Rule>,
    lines: Vec<(LineIndex, Result<RuleLine, Problem>)>,
}

impl GroupText {
    pub fn parse(group: &GroupId, opened: &[Rule], text: &[String]) -> Self {
        let lines =
            text.iter().enumerate().filter(|(_, line)| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
        let lines = lines.map(|(index, line)| (LineIndex(index), RuleLine::parse(line))).collect();
        Self { group: group.clone(), opened: opened.to_vec(), lines }
    }

    pub fn peers(&self) -> impl Iterator<Item = &PeerSpec> {
        self.lines.iter().flat_map(|(_, line)| line).flat_map(|line| &line.peers)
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
        let rules = self.with_arrivals(typed, stager);
        let declaration = Declaration { group: self.group.clone(), mode: Mode::Exact, rules, removals: Origin::Asked };
        recognise_edits(stager, &declaration);
        let problems = declare(stager, &declaration).into_iter();
        errors.extend(problems.map(|(place, problem)| (place.map_or(0, |place| place.0), problem.message)));
        errors.sort();
        errors
    }

    /// Only what the user changed counts. Whatever a refresh has brought since the text was opened stands.
    fn with_arrivals(&self, typed: Vec<(LineIndex, Rule)>, stager: &Stager) -> Vec<(LineIndex, Rule)> {
        let current: Vec<Rule> =
            stager.results(&self.group).into_iter().map(|(_, rule)| rule).filter(Rule::is_readable).collect();
        let as_it_is_now = |(place, typed): (LineIndex, Rule)| {
            let is_untouched =
                self.opened.iter().any(|seen| seen.key == typed.key && seen.description == typed.description);
            Some((place, if is_untouched { current.iter().find(|rule| rule.key == typed.key)?.clone() } else { typed }))
        };
        let mut rules: Vec<_> = typed.into_iter().filter_map(as_it_is_now).collect();
        let is_arrival = |rule: &&Rule| {
            self.opened.iter().chain(rules.iter().map(|(_, typed)| typed)).all(|known| known.key != rule.key)
        };
        let arrivals: Vec<_> = current.iter().filter(is_arrival).map(|rule| (LineIndex(0), rule.clone())).collect();
        rules.extend(arrivals);
        rules
    }
}

/// A rule that differs from a vanished one in only its traffic or only its peer is that rule edited, and keeps its
/// ID, tags and expiry.
fn recognise_edits(stager: &mut Stager, Declaration { group, rules, .. }: &Declaration<LineIndex>) {
    let mut vanished = stager.results(group);
    vanished.retain(|(_, old)| old.is_readable() && rules.iter().all(|(_, rule)| rule.key != old.key));
    for (_, rule) in rules {
        let resembles = |old: &Rule| {
            old.key.direction == rule.key.direction
                && (old.key.peer == rule.key.peer || old.key.traffic == rule.key.traffic)
        };
        let candidates = vanished
            .iter()
            .enumerate()
            .filter(|(_, (_, old))| resembles(old) && stager.find(group, &rule.key).is_none());
        let best =
            candidates.max_by_key(|(_, (_, old))| (old.description == rule.description, old.key.peer == rule.key.peer));
        if let Some((_, old)) = best.map(|(index, _)| index).map(|index| vanished.remove(index)) {
            // Whatever is wrong with the rule, declaring it says so, with its place.
            let _ = stager.find(group, &old.key).map(|(row, _)| stager.update(group, &row, rule.tagged(old.tags)));
        }
    }
}
