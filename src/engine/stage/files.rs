//! Stages what rules files declare. A file with any error stages nothing.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::declare::{Declaration, declare};
use super::{Mode, Stager};
use crate::engine::{Groups, Origin, Wants};
use crate::model::line::RuleLine;
use crate::model::{GroupId, PeerSpec, Problem};

/// EC2 allows at most 1,000 in each direction and address family.
const MOST_RULES_IN_A_GROUP: usize = 4000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// One mention of a group.
#[derive(Clone, Debug)]
pub struct Entry {
    pub place: Place,
    /// An ID or a name.
    pub group: String,
    /// A name given beside an ID, which must agree with it.
    pub name: Option<String>,
    pub vpc: Option<String>,
    pub mode: Mode,
    pub lines: Vec<(Place, RuleLine)>,
}

/// What could be read, and everything that was wrong, so that all errors can be shown at once.
#[derive(Clone, Debug, Default)]
pub struct RulesFiles {
    pub entries: Vec<Entry>,
    pub problems: Vec<Problem>,
}

impl RulesFiles {
    pub fn complain(&mut self, place: &Place, message: impl Into<String>) {
        self.problems.push(Problem::new(message).at(place));
    }

    pub fn peers(&self) -> impl Iterator<Item = &PeerSpec> {
        self.entries.iter().flat_map(|entry| &entry.lines).flat_map(|(_, line)| &line.peers)
    }

    pub fn wants(&self) -> Wants {
        let wants = Wants::to_edit(self.entries.iter().map(|entry| &entry.group));
        match &wants.groups {
            Groups::Named(words) if words.len() > 200 => Wants { groups: Groups::All, ..wants },
            _ => wants,
        }
    }

    pub fn stage(&self, stager: &mut Stager) -> Result<(), Problem> {
        let mut problems = self.problems.clone();
        let mut declarations: BTreeMap<GroupId, (&Place, Declaration<Place>)> = BTreeMap::new();
        let names = stager.names();
        for entry in &self.entries {
            let group = match names.snapshot.find_group_in(&entry.group, entry.vpc.as_deref()) {
                Ok(group) => group,
                Err(problem) => {
                    problems.push(problem.at(&entry.place));
                    continue;
                }
            };
            // A file from the AWS CLI's list of rules has IDs for names.
            if let Some(name) =
                entry.name.as_ref().filter(|name| !name.eq_ignore_ascii_case(&group.name) && *name != group.id.as_str())
            {
                problems.push(
                    Problem::new(format!("{} is {}, not {name}; keep the ID or the name", group.id, group.name))
                        .at(&entry.place),
                );
                continue;
            }
            if let Some((first, _)) = declarations
                .get(&group.id)
                .filter(|(_, earlier)| earlier.mode == Mode::Exact || entry.mode == Mode::Exact)
            {
                let message = format!(
                    "{} is also named at {first}, and a group that is exact can have only one owner",
                    group.name
                );
                problems.push(Problem::new(message).at(&entry.place));
                continue;
            }
            let empty = || Declaration {
                group: group.id.clone(),
                mode: entry.mode,
                rules: Vec::new(),
                removals: Origin::Pruned,
            };
            let (_, declaration) = declarations.entry(group.id.clone()).or_insert_with(|| (&entry.place, empty()));
            for (place, line) in &entry.lines {
                match line.rules(group, &names) {
                    Ok(rules) => declaration.rules.extend(rules.into_iter().map(|rule| (place.clone(), rule))),
                    Err(problem) => problems.push(problem.at(place)),
                }
            }
        }
        for (first, declaration) in declarations.values() {
            let distinct: std::collections::HashSet<_> = declaration.rules.iter().map(|(_, rule)| &rule.key).collect();
            if distinct.len() > MOST_RULES_IN_A_GROUP {
                problems.push(
                    Problem::new(format!(
                        "no group can hold {} rules; the limit is {MOST_RULES_IN_A_GROUP}",
                        distinct.len()
                    ))
                    .at(first),
                );
                continue;
            }
            problems.extend(
                declare(stager, declaration)
                    .into_iter()
                    .map(|(place, problem)| problem.at(place.as_ref().unwrap_or(first))),
            );
        }
        Problem::all(problems)
    }
}
