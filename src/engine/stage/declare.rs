//! Staging from a list of the rules that a group should have: rules files and the console's text editor.

use std::collections::HashMap;

use super::Stager;
use crate::engine::{Change, Edit, Origin, RowId};
use crate::model::{GroupId, Problem, Rule, RuleKey};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// At least these rules. A rule without a description keeps the one it has.
    #[default]
    Additive,
    /// Only these rules, with only these descriptions.
    Exact,
}

/// Rules for one group, each with the place that it came from.
pub struct Declaration<Place> {
    pub group: GroupId,
    pub mode: Mode,
    pub rules: Vec<(Place, Rule)>,
    /// How the removals of exact mode are recorded.
    pub removals: Origin,
}

impl Stager {
    /// For text that was edited by hand: a rule that differs from a vanished one in only its traffic or only
    /// its peer is that rule edited, and keeps its ID, tags and expiry. Call this before [`Self::declare`].
    pub fn recognise_edits<Place>(&mut self, Declaration { group, rules, .. }: &Declaration<Place>) {
        let mut vanished = self.results(group);
        vanished.retain(|(_, old)| old.is_readable() && rules.iter().all(|(_, rule)| rule.key != old.key));
        for (_, rule) in rules {
            let resembles = |old: &Rule| {
                old.key.direction == rule.key.direction
                    && (old.key.peer == rule.key.peer || old.key.traffic == rule.key.traffic)
            };
            let candidates = vanished
                .iter()
                .enumerate()
                .filter(|(_, (_, old))| resembles(old) && self.find(group, &rule.key).is_none());
            if let Some((index, _)) = candidates
                .max_by_key(|(_, (_, old))| (old.description == rule.description, old.key.peer == rule.key.peer))
            {
                let (row, old) = vanished.remove(index);
                // Whatever is wrong with the rule, declaring it says so, with its place.
                let _ = self.update(group, &row, rule.tagged(old.tags));
            }
        }
    }

    /// The rules that the group will have.
    fn results(&self, group: &GroupId) -> Vec<(RowId, Rule)> {
        let rows = self.snapshot.group(group).map(|live| self.rows(live)).unwrap_or_default();
        rows.iter().filter_map(|row| Some((row.id(), row.result()?.clone()))).collect()
    }

    /// Returns every problem with the place that caused it, or `None` for the group as a whole.
    pub fn declare<Place: Clone + std::fmt::Display>(
        &mut self,
        declaration: &Declaration<Place>,
    ) -> Vec<(Option<Place>, Problem)> {
        let Declaration { group, mode, rules, removals } = declaration;
        let current = self.results(group);
        // Declaring a group that cannot be edited is fine for as long as it needs no change.
        let obstacle = self.check_editable(group).err();
        let staged_before = self.changeset.of(group).to_vec();
        let mut problems = Vec::new();
        let mut wanted: HashMap<&RuleKey, (&Place, &Rule)> = HashMap::new();
        for (place, rule) in rules {
            match wanted.get(&rule.key) {
                Some((first_place, first)) if first.description != rule.description => {
                    if *mode == Mode::Exact || (first.description.is_some() && rule.description.is_some()) {
                        let (one, other) = (first.description_text(), rule.description_text());
                        let message =
                            format!("{} has the description \"{other}\" here and \"{one}\" at {first_place}", rule.key);
                        problems.push((Some(place.clone()), Problem::new(message)));
                    } else if rule.description.is_some() {
                        wanted.insert(&rule.key, (place, rule));
                    }
                }
                Some(_) => {}
                None => _ = wanted.insert(&rule.key, (place, rule)),
            }
        }
        let unwanted = current
            .iter()
            .filter(|(_, rule)| *mode == Mode::Exact && rule.is_readable() && !wanted.contains_key(&rule.key));
        for (row, rule) in unwanted {
            if let Ok(before) = self.live(group, row) {
                if self.unstage(group, row).is_some() && *removals == Origin::Pruned {
                    self.notes.push(format!(
                        "{}: unstaged {rule}, which the exact file leaves out",
                        self.snapshot.group_name(group)
                    ));
                }
                if let Some(before) = before {
                    let removal = Edit::new(group.clone(), Change::Remove(before), self.now);
                    self.changeset.push(removal.with_origin(*removals));
                }
            }
        }
        for (place, rule) in rules.iter().filter_map(|(_, rule)| wanted.remove(&rule.key)) {
            let staged = match self.find(group, &rule.key) {
                None if *mode == Mode::Exact => self
                    .check(group, rule, self.vacated(group, &rule.key).map(|live| &live.rule))
                    .map(|()| self.put(group, None, Some(rule.clone()))),
                None => self.add(group, rule.clone()),
                Some((_, existing)) if existing.description == rule.description => Ok(()),
                Some(_) if *mode == Mode::Additive && rule.description.is_none() => Ok(()),
                Some((row, existing)) => self.update(group, &row, existing.described(rule.description_text())),
            };
            problems.extend(staged.err().map(|problem| (Some(place.clone()), problem)));
        }
        match obstacle.filter(|_| !problems.is_empty() || self.changeset.of(group) != staged_before) {
            Some(obstacle) => vec![(None, obstacle)],
            None => problems,
        }
    }
}
