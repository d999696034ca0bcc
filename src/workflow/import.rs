//! Stages what rules files declare. A file with any error stages nothing.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use super::Wants;
use crate::engine::{Declaration, Mode, Origin, Stager};
use crate::model::line::Names;
use crate::model::{GroupId, PeerSpec, Problem};
use crate::store::rules_file::{self, Parsed, Place};

/// EC2 allows at most 1,000 in each direction and address family.
const MOST_RULES_IN_A_GROUP: usize = 4000;

#[derive(Clone, Debug)]
pub struct RulesFiles(pub Parsed);

impl RulesFiles {
    /// Fails only if there is nothing to go on with. Other errors wait for those that need the account.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Problem> {
        let parsed = rules_file::read(paths);
        if parsed.entries.is_empty() {
            Problem::all(parsed.problems.clone())?;
        }
        Ok(Self(parsed))
    }

    pub fn peers(&self) -> impl Iterator<Item = &PeerSpec> {
        self.0.entries.iter().flat_map(|entry| &entry.lines).flat_map(|(_, line)| &line.peers)
    }

    pub fn wants(&self) -> Wants {
        let wants = Wants::to_edit(self.0.entries.iter().map(|entry| &entry.group)).with_peers(self.peers());
        Wants { all_groups: wants.groups.len() > 200, ..wants }
    }

    pub fn stage(&self, stager: &mut Stager, my_ip: Option<IpAddr>) -> Result<(), Problem> {
        let mut problems = self.0.problems.clone();
        let mut declarations: BTreeMap<GroupId, (&Place, Declaration<Place>)> = BTreeMap::new();
        let names = Names { snapshot: stager.snapshot(), my_ip };
        for entry in &self.0.entries {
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
                stager
                    .declare(declaration)
                    .into_iter()
                    .map(|(place, problem)| problem.at(place.as_ref().unwrap_or(first))),
            );
        }
        Problem::all(problems)
    }
}
