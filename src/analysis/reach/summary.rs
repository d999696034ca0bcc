//! Sums up the paths of a question's packets in one answer.

use std::collections::BTreeMap;

use super::path::{MissingRule, Path, ReachStep, Reachability};
use super::{CaseResult, ReachReport};

/// How many examples and further obstacles are kept.
const MOST_KEPT: usize = 6;

#[derive(Default)]
pub struct Summary {
    by_answer: BTreeMap<Reachability, Outcome>,
    obstacles: Vec<ReachStep>,
    missing_rules: Vec<MissingRule>,
    missing_parts: Vec<String>,
    notes: Vec<String>,
    pub cases: Vec<CaseResult>,
}

/// The cases that have one answer.
struct Outcome {
    first_path: Path,
    examples: Vec<String>,
    count: usize,
}

fn push_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

impl Summary {
    /// `answer` may be weaker than the path's own. `describe` says which packets the path is for.
    pub fn add(&mut self, path: Path, answer: Reachability, describe: impl FnOnce(&Path) -> String) {
        push_new(&mut self.notes, path.notes.iter().cloned());
        push_new(&mut self.missing_rules, path.missing_rules.iter().cloned());
        if self.missing_parts.len() < MOST_KEPT {
            push_new(&mut self.missing_parts, path.missing_parts.iter().cloned());
        }
        if path.fails_only_behind_balancer() {
            self.note("The load balancer accepts the connection, but cannot reach every target.");
        }
        for step in path.steps.iter().filter(|step| step.answer != Reachability::Yes) {
            if self.obstacles.len() < 10 * MOST_KEPT && !self.obstacles.iter().any(|known| known.is_like(step)) {
                self.obstacles.push(step.clone());
            }
        }

        let is_full = self.by_answer.get(&answer).is_some_and(|outcome| outcome.examples.len() == MOST_KEPT);
        let example = if is_full { None } else { Some(describe(&path)) };
        let outcome =
            self.by_answer.entry(answer).or_insert(Outcome { first_path: path, examples: Vec::new(), count: 0 });
        if example.as_ref().is_none_or(|example| !outcome.examples.contains(example)) {
            outcome.examples.extend(example);
            outcome.count += 1;
        }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        push_new(&mut self.notes, [note.into()]);
    }

    pub fn answer(&self) -> Reachability {
        let has = |answer| self.by_answer.contains_key(&answer);
        match (has(Reachability::Yes), has(Reachability::No), has(Reachability::Unknown)) {
            (true, true, _) => Reachability::Partly,
            (true, false, false) => Reachability::Yes,
            (false, true, false) => Reachability::No,
            _ => Reachability::Unknown,
        }
    }

    fn examples(&self, answer: Reachability) -> Vec<String> {
        let Some(outcome) = self.by_answer.get(&answer) else { return Vec::new() };
        let mut examples = outcome.examples.clone();
        if outcome.count > examples.len() {
            examples.push(format!("and {} more", outcome.count - examples.len()));
        }
        examples
    }

    /// The path that is shown is one that explains the answer.
    pub fn into_report(mut self, question: String, site: usize, answer: Reachability) -> ReachReport {
        let is_mixed = self.by_answer.len() > 1;
        let [passing, failing] =
            [Reachability::Yes, Reachability::No].map(|own| if is_mixed { self.examples(own) } else { Vec::new() });
        let telling = self.by_answer.remove(&answer).or_else(|| self.by_answer.pop_first().map(|(_, outcome)| outcome));
        let steps = telling.map(|outcome| outcome.first_path.steps).unwrap_or_default();
        self.obstacles.retain(|obstacle| !steps.iter().any(|shown| shown.is_like(obstacle)));
        self.obstacles.truncate(MOST_KEPT);
        ReachReport {
            question,
            site,
            answer,
            steps,
            other_obstacles: self.obstacles,
            passing,
            failing,
            missing_rules: self.missing_rules,
            missing_parts: self.missing_parts,
            notes: self.notes,
            cases: self.cases,
        }
    }
}
