//! Stages what rules files declare. A file with any error stages nothing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::claims::Claims;
use super::declare::{Declaration, declare};
use super::{DeclareMode, Stager, lines};
use crate::engine::{EditOrigin, GroupsToRead, ReadSet, RowId};
use crate::model::line::RuleLine;
use crate::model::{
    Extent, Group, GroupId, PeerSpec, Problem, Rule, RuleId, RuleKey, Snapshot, possible_names, refuse, time,
};

/// EC2 allows at most 1,000 in each direction and address family.
pub(super) const MOST_RULES_IN_A_GROUP: usize = 4000;
const MOST_RULES: usize = 1_000_000;
/// Of groups, and of lines for one of them, which may repeat.
const MOST_MENTIONS: usize = 50_000;
const MOST_PROBLEMS: usize = 1000;

/// A line of a rules file, for error messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileLine {
    pub file: Arc<str>,
    pub line: usize,
}

impl fmt::Display for FileLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// All that a file says of which group it means.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GroupLocator {
    /// An ID or a name.
    pub group: String,
    /// A name given beside an ID.
    pub name: Option<String>,
    /// Every way in which the file names the group's VPC, such as by ID and by name.
    pub vpcs: Vec<String>,
    pub region: Option<String>,
    pub account: Option<String>,
}

/// What a line of a file asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LineAction {
    /// The rule is to last at least until the expiry, or without one for good. `rule_id` names the live rule that the line stands for.
    Have {
        expiry: Option<Timestamp>,
        rule_id: Option<RuleId>,
    },
    Remove,
}

/// Whether a line's description is the rule's or the group's. In a spreadsheet, a column of that name may be either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DescriptionOwner {
    Rule,
    LikelyRule,
    LikelyGroup,
}

/// One rule line of a file.
#[derive(Clone, Debug)]
pub struct DeclaredLine {
    pub place: FileLine,
    pub line: RuleLine,
    pub action: LineAction,
    pub description_owner: DescriptionOwner,
}

/// One mention of a group.
#[derive(Clone, Debug)]
pub struct GroupDeclaration {
    pub place: FileLine,
    pub address: GroupLocator,
    pub mode: DeclareMode,
    pub lines: Vec<DeclaredLine>,
}

/// What could be read, and everything that was wrong, so that all errors can be shown at once.
#[derive(Clone, Debug, Default)]
pub struct RulesFiles {
    pub entries: Vec<GroupDeclaration>,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    rule_count: usize,
    /// The most lines in one entry.
    longest_entry: usize,
}

impl GroupLocator {
    fn find<'a>(&self, snapshot: &'a Snapshot) -> Result<&'a Group, Problem> {
        let account = snapshot.account.as_ref().map(|account| account.as_str());
        check_same_site("region", self.region.as_deref(), snapshot.region.as_deref())?;
        check_same_site("account", self.account.as_deref(), account)?;

        let group = snapshot.find_group_in(&self.group, self.vpcs.first().map(String::as_str))?;
        for vpc in self.vpcs.iter().skip(1) {
            if snapshot.find_group_in(&self.group, Some(vpc))?.id != group.id {
                refuse!("{} are different VPCs", self.vpcs.join(" and "));
            }
        }

        if let Some(name) = &self.name {
            let is_its_name = possible_names(name).any(|name| name.eq_ignore_ascii_case(&group.name));
            // A file from the AWS CLI's list of rules has IDs for names.
            if !is_its_name && name != group.id.as_str() {
                refuse!(
                    "the group {} is called {}, not {name}. Give only the ID or only the name",
                    group.id,
                    group.name
                );
            }
        }
        Ok(group)
    }
}

/// Refuses a row that names another region or account than the one that was read.
fn check_same_site(what: &str, given: Option<&str>, actual: Option<&str>) -> Result<(), Problem> {
    let Some(given) = given else { return Ok(()) };
    let Some(actual) = actual else { return Ok(()) };
    // A spreadsheet drops the leading zeros of an account.
    if !given.trim_start_matches('0').eq_ignore_ascii_case(actual.trim_start_matches('0')) {
        refuse!("the row is for the {what} {given}, but this command is for {actual}");
    }
    Ok(())
}

impl RulesFiles {
    /// Records an error, unless there are too many already.
    pub fn report_error(&mut self, place: &FileLine, message: impl Into<String>) {
        if !self.should_stop_reading() {
            self.problems.push(Problem::new(message).at(place));
        }
    }

    /// Adds a line to the entry with this index.
    pub fn declare(&mut self, entry: usize, declared: DeclaredLine) {
        self.rule_count += declared.line.rule_count();
        self.entries[entry].lines.push(declared);
        self.longest_entry = self.longest_entry.max(self.entries[entry].lines.len());
    }

    /// The first limit that the files exceed, and what that limit counts.
    fn exceeded_limit(&self) -> Option<(usize, &str)> {
        let counts = [
            (self.rule_count, MOST_RULES, "rules"),
            (self.entries.len(), MOST_MENTIONS, "groups"),
            (self.longest_entry, MOST_MENTIONS, "lines for one group"),
        ];
        counts.into_iter().find(|(count, most, _)| count > most).map(|(_, most, what)| (most, what))
    }

    /// Whether there is no point in reading on.
    pub fn should_stop_reading(&self) -> bool {
        self.exceeded_limit().is_some() || self.problems.len() >= MOST_PROBLEMS
    }

    /// Fails if there is nothing to go on with. Other errors wait for those that need the account.
    pub fn fail_if_unusable(&self) -> Result<(), Problem> {
        if let Some((most, what)) = self.exceeded_limit() {
            refuse!("the files have more than the limit of {most} {what}");
        }
        if self.entries.is_empty() || self.should_stop_reading() {
            return Problem::all(self.problems.clone());
        }
        Ok(())
    }

    pub fn peers(&self) -> impl Iterator<Item = &PeerSpec> {
        self.entries.iter().flat_map(|entry| &entry.lines).flat_map(|declared| &declared.line.peers)
    }

    pub fn read_set(&self) -> ReadSet {
        let read_set = ReadSet::to_edit(self.entries.iter().map(|entry| &entry.address.group));
        match &read_set.groups {
            GroupsToRead::Named(words) if words.len() > 200 => ReadSet { groups: GroupsToRead::All, ..read_set },
            _ => read_set,
        }
    }

    pub fn stage(&self, stager: &mut Stager) -> Result<(), Problem> {
        let mut problems = self.problems.clone();
        let mut by_group: BTreeMap<GroupId, Vec<&GroupDeclaration>> = BTreeMap::new();
        for entry in &self.entries {
            match entry.address.find(stager.snapshot()) {
                Ok(group) => by_group.entry(group.id.clone()).or_default().push(entry),
                Err(problem) => problems.push(problem.at(&entry.place)),
            }
            if problems.len() >= MOST_PROBLEMS {
                return Problem::all(problems);
            }
        }

        stager.notes.extend_from_slice(&self.notes);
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

fn check_entries(group: &Group, entries: &[&GroupDeclaration], snapshot: &Snapshot) -> Result<(), Problem> {
    let name = &group.name;
    let is_exact = entries.iter().any(|entry| entry.mode == DeclareMode::Exact);
    match entries {
        [first, second, ..] if is_exact => refuse!(
            "{}: {name} is also listed at {}. A group with mode = \"exact\" can be listed only once",
            second.place,
            first.place
        ),
        [first, ..] if !group.rules.is_read() || (is_exact && snapshot.extent == Extent::CutShort) => {
            refuse!("{}: not all the rules of {name} are known, so they cannot be compared with the file", first.place)
        }
        _ => Ok(()),
    }
}

/// One rule that a line of a file stands for.
struct FileRule<'a> {
    declared: &'a DeclaredLine,
    rule: Rule,
}

/// Where the files ask for each rule that they want.
type WantedAt<'a> = HashMap<RuleKey, &'a FileLine>;

fn stage_group(stager: &mut Stager, group: &Group, entries: &[&GroupDeclaration], problems: &mut Vec<Problem>) {
    let Some(first) = entries.first() else { return };
    let mut removals = Vec::new();
    let mut wanted = Vec::new();
    for declared in entries.iter().flat_map(|entry| &entry.lines) {
        let list = if declared.action == LineAction::Remove { &mut removals } else { &mut wanted };
        match declared.line.rules(group, &stager.names()) {
            Ok(rules) => list.extend(rules.into_iter().map(|rule| FileRule { declared, rule })),
            Err(problem) if problems.len() < MOST_PROBLEMS => problems.push(problem.at(&declared.place)),
            Err(_) => return,
        }
    }

    let wanted_at: WantedAt = wanted.iter().map(|line| (line.rule.key.clone(), &line.declared.place)).collect();
    if wanted_at.len() > MOST_RULES_IN_A_GROUP {
        let message = format!("no group can hold {} rules; the limit is {MOST_RULES_IN_A_GROUP}", wanted_at.len());
        problems.push(Problem::new(message).at(&first.place));
        return;
    }

    let mut removed = HashSet::new();
    for FileRule { declared, rule } in &removals {
        let is_new = removed.insert(&rule.key);
        if is_new && let Err(problem) = stage_removal(stager, &group.id, &rule.key, &wanted_at) {
            problems.push(problem.at(&declared.place));
        }
    }

    let may_be_group_description = may_describe_group(group, &wanted);
    wanted.retain_mut(|line| {
        if may_be_group_description {
            drop_group_description(stager, group, line);
        }
        apply_expiry(stager, group, line)
    });
    for line in &wanted {
        if let Err(problem) = stage_edited_row(stager, &group.id, line, &wanted_at) {
            problems.push(problem.at(&line.declared.place));
        }
    }

    let rules = wanted.iter().map(|line| (line.declared.place.clone(), line.rule.clone())).collect();
    let declaration = Declaration { group: group.id.clone(), mode: first.mode, rules, removals: EditOrigin::Pruned };
    for error in declare(stager, &declaration) {
        let place = error.place.as_ref().unwrap_or(&first.place);
        problems.push(error.problem.at(place));
    }
    for line in &wanted {
        if let Err(problem) = make_last(stager, &group.id, &line.rule) {
            problems.push(problem.at(&line.declared.place));
        }
    }
}

/// Makes a rule that is there last as long as its line says, as `add` would. Otherwise `expire` or `follow` would remove
/// a rule that the file asks for.
fn make_last(stager: &mut Stager, group: &GroupId, wanted: &Rule) -> Result<(), Problem> {
    let Some((_, existing)) = stager.find(group, &wanted.key) else { return Ok(()) };
    let ends_too_soon = match (existing.tags.expiry(), wanted.tags.expiry()) {
        (Some(live), Some(asked)) => live < asked && stager.now() < asked,
        (Some(_), None) => true,
        (None, _) => false,
    };
    // An export lists a followed rule with the description that `follow` gave it. That is no claim of the user's.
    let live = stager.snapshot().group(group).and_then(|group| group.rule_with_key(&wanted.key));
    let is_exported = live.is_some_and(|live| live.rule.description == wanted.description);
    let is_only_followed = Claims::on(&existing).is_followed() && !is_exported && wanted.tags.expiry().is_none();
    if ends_too_soon || is_only_followed {
        stager.add(group, Rule { description: None, ..wanted.clone() })?;
    }
    Ok(())
}

fn stage_removal(stager: &mut Stager, group: &GroupId, key: &RuleKey, wanted_at: &WantedAt) -> Result<(), Problem> {
    if let Some(other) = wanted_at.get(key) {
        refuse!("{key} is removed here and added at {other}");
    }
    lines::remove_if_there(stager, group, key)
}

/// Edits a live rule in place if the row with its ID has been changed, and no other row keeps the rule as it is.
fn stage_edited_row(
    stager: &mut Stager,
    group: &GroupId,
    line: &FileRule,
    wanted_at: &WantedAt,
) -> Result<(), Problem> {
    let LineAction::Have { rule_id: Some(id), .. } = &line.declared.action else { return Ok(()) };
    let row = RowId::Live(id.clone());
    let Some(live) = stager.row(group, &row) else { return Ok(()) };
    if live.edit.is_some() || wanted_at.contains_key(&live.rule.key) || stager.find(group, &line.rule.key).is_some() {
        return Ok(());
    }

    let description = line.rule.description.as_deref().unwrap_or(live.rule.description_text());
    let edited = line.rule.described(description).tagged(live.rule.tags.clone());
    stager.update(group, &row, edited)
}

/// Whether a spreadsheet's description column seems to hold the group's description and not the rules'.
///
/// It must be the same in every row. Then it counts as the group's if the column's position suggests so, or if it would
/// overwrite the descriptions of live rules: any at all if it equals the group's description, or else several different
/// ones.
fn may_describe_group(group: &Group, wanted: &[FileRule]) -> bool {
    let unclear: Vec<_> =
        wanted.iter().filter(|line| line.declared.description_owner != DescriptionOwner::Rule).collect();
    let Some(first) = unclear.first() else { return false };
    let description = &first.rule.description;
    if unclear.iter().any(|line| line.rule.description != *description) {
        return false;
    }
    if first.declared.description_owner == DescriptionOwner::LikelyGroup {
        return true;
    }

    let live_rules = unclear.iter().filter_map(|line| group.rule_with_key(&line.rule.key));
    let live_descriptions = live_rules.filter_map(|live| live.rule.description.as_ref());
    let overwritten: HashSet<_> = live_descriptions.filter(|live| Some(*live) != description.as_ref()).collect();
    if description.as_deref() == Some(&group.description) { !overwritten.is_empty() } else { overwritten.len() > 1 }
}

/// Takes a description that may be the group's off a rule. A new rule keeps it, unless it is the group's for certain.
fn drop_group_description(stager: &mut Stager, group: &Group, line: &mut FileRule) {
    let FileRule { declared, rule } = line;
    if declared.description_owner == DescriptionOwner::Rule {
        return;
    }
    if rule.description_text() == group.description {
        rule.description = None;
        return;
    }

    let Some(live) = group.rule_with_key(&rule.key) else { return };
    if rule.description.is_some() && live.rule.description != rule.description {
        stager.note(format!(
            "{}: the description of {} was not changed. To change it, name the column rule_description",
            declared.place, rule.key
        ));
    }
    rule.description = None;
}

/// Gives the rule the expiry of its line. Returns false if the rule has expired and is not to be added.
fn apply_expiry(stager: &mut Stager, group: &Group, line: &mut FileRule) -> bool {
    let FileRule { declared, rule } = line;
    let LineAction::Have { expiry: Some(expiry), .. } = declared.action else { return true };
    let place = &declared.place;
    let live = group.rule_with_key(&rule.key);
    if live.is_none() && expiry <= stager.now() {
        stager.note(format!("{place}: {} expired at {}, so it is not added", rule.key, time::rfc3339(expiry)));
        return false;
    }
    if live.is_some_and(|live| live.rule.tags.expiry().is_none_or(|own| own > expiry)) {
        stager.note(format!(
            "{place}: {} already exists, and is permanent or expires later. It was left as it is",
            rule.key
        ));
    }
    rule.tags = rule.tags.expiring(Some(expiry));
    true
}
