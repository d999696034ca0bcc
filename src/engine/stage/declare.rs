//! Staging from a list of the rules that a group should have: rules files and the console's text editor.

use std::collections::HashMap;
use std::fmt::Display;

use super::Stager;
use crate::engine::{Change, EditOrigin, RowId, RuleOp};
use crate::model::{GroupId, Problem, Rule, RuleKey};

/// What becomes of the rules that a declaration leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeclareMode {
    /// At least these rules. A rule without a description keeps the one it has.
    #[default]
    Additive,
    /// Only these rules, with only these descriptions.
    Exact,
}

/// Rules for one group, each with the place that it came from.
pub struct Declaration<Place> {
    pub group: GroupId,
    pub mode: DeclareMode,
    pub rules: Vec<(Place, Rule)>,
    /// How the removals of exact mode are recorded.
    pub removals: EditOrigin,
}

/// Something wrong with a declaration.
pub struct DeclarationError<Place> {
    /// `None` if it is about the group as a whole.
    pub place: Option<Place>,
    pub problem: Problem,
}

/// Stages what it can of the declaration, and returns everything that is wrong with the rest.
pub fn declare<Place: Clone + Display>(
    stager: &mut Stager,
    declaration: &Declaration<Place>,
) -> Vec<DeclarationError<Place>> {
    let Declaration { group, mode, rules, removals } = declaration;
    let obstacle = stager.check_editable(group).err();
    let staged_before = stager.changeset.of(group).to_vec();
    let mut errors = Vec::new();
    let mut wanted = distinct_rules(declaration, &mut errors);

    if *mode == DeclareMode::Exact {
        for (row, rule) in stager.resulting_rules(group) {
            if rule.is_readable() && !wanted.contains_key(&rule.key) {
                remove_undeclared(stager, group, &row, &rule, *removals);
            }
        }
    }
    for (_, mention) in rules {
        let Some((place, rule)) = wanted.remove(&mention.key) else { continue };
        if let Err(problem) = stage_declared(stager, group, rule, *mode) {
            errors.push(DeclarationError { place: Some(place.clone()), problem });
        }
    }

    // Declaring a group that cannot be edited is fine for as long as it needs no change.
    if let Some(problem) = obstacle
        && (!errors.is_empty() || stager.changeset.of(group) != staged_before)
    {
        return vec![DeclarationError { place: None, problem }];
    }
    errors
}

/// Like [`declare`], for callers that report the problems without their places.
pub fn declare_or_refuse<Place: Clone + Display>(
    stager: &mut Stager,
    declaration: &Declaration<Place>,
) -> Result<(), Problem> {
    let errors = declare(stager, declaration);
    Problem::all(errors.into_iter().map(|error| error.problem).collect())
}

/// One rule for each identity. Repeats whose descriptions contradict each other are added to `errors`.
fn distinct_rules<'a, Place: Clone + Display>(
    declaration: &'a Declaration<Place>,
    errors: &mut Vec<DeclarationError<Place>>,
) -> HashMap<&'a RuleKey, (&'a Place, &'a Rule)> {
    let mut wanted = HashMap::new();
    for (place, rule) in &declaration.rules {
        let (first_place, first) = *wanted.entry(&rule.key).or_insert((place, rule));
        if first.description == rule.description {
            continue;
        }
        let both_are_described = first.description.is_some() && rule.description.is_some();
        if declaration.mode == DeclareMode::Exact || both_are_described {
            let here = rule.description_text();
            let there = first.description_text();
            let message = format!("{} has the description \"{here}\" here and \"{there}\" at {first_place}", rule.key);
            errors.push(DeclarationError { place: Some(place.clone()), problem: Problem::new(message) });
        } else if rule.description.is_some() {
            wanted.insert(&rule.key, (place, rule));
        }
    }
    wanted
}

fn remove_undeclared(stager: &mut Stager, group: &GroupId, row: &RowId, rule: &Rule, origin: EditOrigin) {
    let Ok(before) = stager.before_image(group, row) else { return };
    let was_staged = stager.unstage(group, row).is_some();
    if was_staged && origin == EditOrigin::Pruned {
        let name = stager.snapshot.group_label(group);
        stager.notes.push(format!(
            "{name}: the staged rule {rule} was unstaged, because the file has mode = \"exact\" and does not \
             list it"
        ));
    }
    if let Some(before) = before {
        stager.stage(Change::of_rule(group, RuleOp::Remove(before)), origin);
    }
}

fn stage_declared(stager: &mut Stager, group: &GroupId, rule: &Rule, mode: DeclareMode) -> Result<(), Problem> {
    match stager.find(group, &rule.key) {
        None if mode == DeclareMode::Exact => {
            let vacated = stager.vacated(group, &rule.key).map(|live| &live.rule);
            stager.check_rule(group, rule, vacated)?;
            stager.put(group, None, Some(rule.clone()));
            Ok(())
        }
        None => stager.add(group, rule.clone()),
        Some((_, existing)) if existing.description == rule.description => Ok(()),
        Some(_) if mode == DeclareMode::Additive && rule.description.is_none() => Ok(()),
        Some((row, existing)) => stager.update(group, &row, existing.described(rule.description_text())),
    }
}
