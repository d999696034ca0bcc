//! Staging from a list of the rules that a group should have: rules files and the console's text editor.

use std::collections::HashMap;

use super::Stager;
use crate::engine::{Change, Edit, Origin, RuleOp};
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

/// Returns every problem with the place that caused it, or `None` for the group as a whole.
pub fn declare<Place: Clone + std::fmt::Display>(
    stager: &mut Stager,
    declaration: &Declaration<Place>,
) -> Vec<(Option<Place>, Problem)> {
    let Declaration { group, mode, rules, removals } = declaration;
    let current = stager.results(group);
    // Declaring a group that cannot be edited is fine for as long as it needs no change.
    let obstacle = stager.check_editable(group).err();
    let staged_before = stager.changeset.of(group).to_vec();
    let mut problems = Vec::new();
    let mut wanted: HashMap<&RuleKey, (&Place, &Rule)> = HashMap::new();
    for (place, rule) in rules {
        match wanted.get(&rule.key) {
            Some((first_place, first)) if first.description != rule.description => {
                if *mode == Mode::Exact || (first.description.is_some() && rule.description.is_some()) {
                    let one = first.description_text();
                    let other = rule.description_text();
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
        if let Ok(before) = stager.live(group, row) {
            if stager.unstage(group, row).is_some() && *removals == Origin::Pruned {
                stager.notes.push(format!(
                    "{}: unstaged {rule}, which the exact file leaves out",
                    stager.snapshot.group_label(group)
                ));
            }
            if let Some(before) = before {
                let removal = Edit::new(Change::of_rule(group, RuleOp::Remove(before)), stager.now());
                stager.changeset.push(removal.with_origin(*removals));
            }
        }
    }
    for (place, rule) in rules.iter().filter_map(|(_, rule)| wanted.remove(&rule.key)) {
        let staged = match stager.find(group, &rule.key) {
            None if *mode == Mode::Exact => stager
                .check(group, rule, stager.vacated(group, &rule.key).map(|live| &live.rule))
                .map(|()| stager.put(group, None, Some(rule.clone()))),
            None => stager.add(group, rule.clone()),
            Some((_, existing)) if existing.description == rule.description => Ok(()),
            Some(_) if *mode == Mode::Additive && rule.description.is_none() => Ok(()),
            Some((row, existing)) => stager.update(group, &row, existing.described(rule.description_text())),
        };
        problems.extend(staged.err().map(|problem| (Some(place.clone()), problem)));
    }
    match obstacle.filter(|_| !problems.is_empty() || stager.changeset.of(group) != staged_before) {
        Some(obstacle) => vec![(None, obstacle)],
        None => problems,
    }
}
