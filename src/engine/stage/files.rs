//! Stages what rules files declare. A file with any error stages nothing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::declare::{Declaration, declare};
use super::{Mode, Stager, lines};
use crate::engine::{Groups, Origin, RowId, Wants};
use crate::model::line::RuleLine;
use crate::model::{Extent, Group, GroupId, PeerSpec, Problem, Rule, RuleId, Snapshot, possible_names, refuse, time};

/// EC2 allows at most 1,000 in each direction and address family.
pub(super) const MOST_RULES_IN_A_GROUP: usize = 4000;
const MOST_RULES: usize = 1_000_000;
/// Of groups, and of lines for one of them, which may repeat.
const MOST_MENTIONS: usize = 50_000;
const MOST_PROBLEMS: usize = 1000;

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

/// All that a file says of which group it means.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Address {
    /// An ID or a name.
    pub group: String,
    /// A name given beside an ID.
    pub name: Option<String>,
    /// Each names its VPC, as by ID and by name.
    pub vpcs: Vec<String>,
    pub region: Option<String>,
    pub account: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ask {
    /// The expiry is for a rule that has to be added, and `rule` is the one that the line stands for.
    Have {
        expiry: Option<Timestamp>,
        rule: Option<RuleId>,
    },
    Remove,
}

/// Whose a line's description is. In a spreadsheet, a column of that name may be the group's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Describes {
    Rule,
    LikelyRule,
    LikelyGroup,
}

#[derive(Clone, Debug)]
pub struct Declared {
    pub place: Place,
    pub line: RuleLine,
    pub ask: Ask,
    pub describes: Describes,
}

/// One mention of a group.
#[derive(Clone, Debug)]
pub struct Entry {
    pub place: Place,
    pub address: Address,
    pub mode: Mode,
    pub lines: Vec<Declared>,
}

/// What could be read, and everything that was wrong, so that all errors can be shown at once.
#[derive(Clone, Debug, Default)]
pub struct RulesFiles {
    pub entries: Vec<Entry>,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    rules: usize,
    /// The most lines in one entry.
    longest: usize,
}

impl Address {
    fn find<'a>(&self, snapshot: &'a Snapshot) -> Result<&'a Group, Problem> {
        let account = snapshot.account.as_ref().map(|account| account.as_str());
        for (what, given, actual) in
            [("region", &self.region, snapshot.region.as_deref()), ("account", &self.account, account)]
        {
            // A spreadsheet drops the leading zeros of an account.
            let differs = |(given, actual): &(&str, &str)| {
                !given.trim_start_matches('0').eq_ignore_ascii_case(actual.trim_start_matches('0'))
            };
            if let Some((given, actual)) = given.as_deref().zip(actual).filter(differs) {
                refuse!("the row's {what} is {given}, and this is {actual}");
            }
        }
        let group = snapshot.find_group_in(&self.group, self.vpcs.first().map(String::as_str))?;
        for vpc in self.vpcs.iter().skip(1) {
            if snapshot.find_group_in(&self.group, Some(vpc))?.id != group.id {
                refuse!("{} are different VPCs", self.vpcs.join(" and "));
            }
        }
        // A file from the AWS CLI's list of rules has IDs for names.
        let is_its = |name: &str| possible_names(name).any(|name| name.eq_ignore_ascii_case(&group.name));
        match self.name.as_ref().filter(|name| !is_its(name) && *name != group.id.as_str()) {
            Some(name) => refuse!("{} is {}, not {name}; keep the ID or the name", group.id, group.name),
            None => Ok(group),
        }
    }
}

impl RulesFiles {
    pub fn complain(&mut self, place: &Place, message: impl Into<String>) {
        if !self.is_hopeless() {
            self.problems.push(Problem::new(message).at(place));
        }
    }

    /// Adds a line to the entry with this index.
    pub fn declare(&mut self, entry: usize, declared: Declared) {
        self.rules += declared.line.rule_count();
        self.entries[entry].lines.push(declared);
        self.longest = self.longest.max(self.entries[entry].lines.len());
    }

    fn excess(&self) -> Option<(usize, &str)> {
        let counts = [
            (self.rules, MOST_RULES, "rules"),
            (self.entries.len(), MOST_MENTIONS, "groups"),
            (self.longest, MOST_MENTIONS, "lines for one group"),
        ];
        counts.into_iter().find(|(count, most, _)| count > most).map(|(_, most, what)| (most, what))
    }

    /// Whether there is no point in reading on.
    pub fn is_hopeless(&self) -> bool {
        self.excess().is_some() || self.problems.len() >= MOST_PROBLEMS
    }

    /// Fails if there is nothing to go on with. Other errors wait for those that need the account.
    pub fn check(&self) -> Result<(), Problem> {
        if let Some((most, what)) = self.excess() {
            refuse!("the files are beyond the limit of {most} {what}");
        }
        Problem::all(if self.entries.is_empty() || self.is_hopeless() { self.problems.clone() } else { Vec::new() })
    }

    pub fn peers(&self) -> impl Iterator<Item = &PeerSpec> {
        self.entries.iter().flat_map(|entry| &entry.lines).flat_map(|declared| &declared.line.peers)
    }

    pub fn wants(&self) -> Wants {
        let wants = Wants::to_edit(self.entries.iter().map(|entry| &entry.address.group));
        match &wants.groups {
            Groups::Named(words) if words.len() > 200 => Wants { groups: Groups::All, ..wants },
            _ => wants,
        }
    }

    pub fn stage(&self, stager: &mut Stager) -> Result<(), Problem> {
        let mut problems = self.problems.clone();
        let mut by_group: BTreeMap<GroupId, Vec<&Entry>> = BTreeMap::new();
        for entry in &self.entries {
            match entry.address.find(stager.snapshot()) {
                Ok(group) => by_group.entry(group.id.clone()).or_default().push(entry),
                Err(problem) => problems.push(problem.at(&entry.place)),
            }
            if problems.len() >= MOST_PROBLEMS {
                return Problem::all(problems);
            }
        }
        for note in self.notes.iter() {
            stager.note(note.clone());
        }
        for (id, entries) in by_group {
            let Some(group) = stager.snapshot().groups.get(&id).cloned() else { continue };
            match check_entries(&group, &entries, stager.snapshot()) {
                Ok(()) => stage_group(stager, &group, &entries, &mut problems),
                Err(problem) => problems.push(problem),
            }
        }
        Problem::all(problems)
    }
}

fn check_entries(group: &Group, entries: &[&Entry], snapshot: &Snapshot) -> Result<(), Problem> {
    let name = &group.name;
    let is_exact = entries.iter().any(|entry| entry.mode == Mode::Exact);
    match entries {
        [first, second, ..] if is_exact => refuse!(
            "{}: {name} is also named at {}, and a group that is exact can have only one owner",
            second.place,
            first.place
        ),
        [first, ..] if !group.rules.is_read() || (is_exact && snapshot.extent == Extent::CutShort) => {
            refuse!("{}: not all the rules of {name} are known, so they cannot be compared with the file", first.place)
        }
        _ => Ok(()),
    }
}

fn stage_group(stager: &mut Stager, group: &Group, entries: &[&Entry], problems: &mut Vec<Problem>) {
    let Some(Entry { place: first, mode, .. }) = entries.first() else { return };
    let mut lines: Vec<(&Declared, Rule)> = Vec::new();
    for declared in entries.iter().flat_map(|entry| &entry.lines) {
        match declared.line.rules(group, &stager.names()) {
            Ok(rules) => lines.extend(rules.into_iter().map(|rule| (declared, rule))),
            Err(problem) if problems.len() < MOST_PROBLEMS => problems.push(problem.at(&declared.place)),
            Err(_) => return,
        }
    }
    let (removals, mut wanted): (Vec<_>, Vec<_>) =
        lines.into_iter().partition(|(declared, _)| declared.ask == Ask::Remove);
    let places: HashMap<_, _> = wanted.iter().map(|(declared, rule)| (rule.key.clone(), &declared.place)).collect();
    if places.len() > MOST_RULES_IN_A_GROUP {
        let message = format!("no group can hold {} rules; the limit is {MOST_RULES_IN_A_GROUP}", places.len());
        return problems.push(Problem::new(message).at(first));
    }
    let mut removed = HashSet::new();
    for (Declared { place, .. }, rule) in removals.iter().filter(|(_, rule)| removed.insert(&rule.key)) {
        let staged = match places.get(&rule.key) {
            Some(other) => Err(Problem::new(format!("{} is removed here and added at {other}", rule.key))),
            None => lines::remove_if_there(stager, &group.id, &rule.key),
        };
        problems.extend(staged.err().map(|problem| problem.at(place)));
    }
    let is_doubtful = may_describe_group(group, &wanted);
    wanted.retain_mut(|(declared, rule)| fit_to_live(stager, group, declared, is_doubtful, rule));
    for (Declared { place, ask, .. }, rule) in &wanted {
        // The row stood for a live rule and has been changed, and no other row keeps that rule.
        let Ask::Have { rule: Some(id), .. } = ask else { continue };
        let is_outdated = |live: &Rule| !places.contains_key(&live.key) && stager.find(&group.id, &rule.key).is_none();
        let row = RowId::Live(id.clone());
        if let Some(live) = stager.row(&group.id, &row).filter(|row| row.edit.is_none() && is_outdated(row.rule)) {
            let described = rule.described(rule.description.as_deref().unwrap_or(live.rule.description_text()));
            let edited = described.tagged(live.rule.tags.clone());
            problems.extend(stager.update(&group.id, &row, edited).err().map(|problem| problem.at(place)));
        }
    }
    let rules = wanted.into_iter().map(|(declared, rule)| (declared.place.clone(), rule)).collect();
    let declaration = Declaration { group: group.id.clone(), mode: *mode, rules, removals: Origin::Pruned };
    let found = declare(stager, &declaration).into_iter();
    problems.extend(found.map(|(place, problem)| problem.at(place.as_ref().unwrap_or(first))));
}

/// A group's description is the same in all its rows. Beyond that, it shows by where it stands, by being the one that
/// the group has, or by being about to flatten several different ones.
fn may_describe_group(group: &Group, wanted: &[(&Declared, Rule)]) -> bool {
    let open: Vec<_> = wanted.iter().filter(|(declared, _)| declared.describes != Describes::Rule).collect();
    let Some((first, Rule { description, .. })) = open.first() else { return false };
    let live = open.iter().filter_map(|(_, rule)| group.rule_with_key(&rule.key)?.rule.description.as_ref());
    let replaced: HashSet<_> = live.filter(|live| Some(*live) != description.as_ref()).collect();
    let is_groups = description.as_deref() == Some(&group.description);
    open.iter().all(|(_, rule)| rule.description == *description)
        && (first.describes == Describes::LikelyGroup || replaced.len() > usize::from(!is_groups))
}

/// Gives the rule its expiry, and takes off a description that is not its own. Says whether it is still wanted.
fn fit_to_live(stager: &mut Stager, group: &Group, declared: &Declared, is_doubtful: bool, rule: &mut Rule) -> bool {
    let place = &declared.place;
    let live = group.rule_with_key(&rule.key);
    let is_groups = rule.description_text() == group.description;
    if is_doubtful && declared.describes != Describes::Rule && (live.is_some() || is_groups) {
        if !is_groups
            && rule.description.is_some()
            && live.is_some_and(|live| live.rule.description != rule.description)
        {
            stager.note(format!(
                "{place}: {} keeps its description; call the column rule_description to change that",
                rule.key
            ));
        }
        rule.description = None;
    }
    let Ask::Have { expiry: Some(expiry), .. } = declared.ask else { return true };
    if live.is_none() && expiry <= stager.now() {
        stager.note(format!("{place}: {} expired at {}, so it is not added", rule.key, time::rfc3339(expiry)));
        return false;
    }
    if live.is_some_and(|live| live.rule.tags.expiry() != Some(expiry)) {
        stager.note(format!("{place}: {} is there with another expiry or none, and keeps that", rule.key));
    }
    rule.tags = rule.tags.expiring(Some(expiry));
    true
}
