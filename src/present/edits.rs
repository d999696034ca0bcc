//! Staged edits as text: a line for each, with the changed field highlighted. The same edit in several resources is
//! folded into one line.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use jiff::Timestamp;

use super::{Line, Tone, line, name, plain};
use crate::engine::{
    AclChange, AttachmentChange, Change, ChangeVerb, Changeset, Edit, GroupOp, ListOp, MarkChange, RuleChange, RuleOp,
};
use crate::model::text::{count, some_of};
use crate::model::{AclEntry, EXPIRES_TAG, GroupId, LiveRule, Peer, ResourceId, Rule, Snapshot, Tags, time};

/// Items are folded if they are alike in at least this many resources. Fewer are quicker to read one by one.
const FOLDED_FROM: usize = 3;

/// A whole rule, with its peer by name.
pub fn rule_text(rule: &Rule, group: &GroupId, snapshot: &Snapshot) -> String {
    let label = snapshot.rule_label(rule, group);
    match &rule.description {
        Some(description) => format!("{label} \"{description}\""),
        None => label,
    }
}

/// `key=value` for each tag that is set, and `-key` for each that is removed.
fn tag_changes(before: &Tags, after: &Tags) -> String {
    let mut changes = Vec::new();
    for key in before.differing_keys(after) {
        match after.get(key) {
            Some(value) => changes.push(format!("{key}={value}")),
            None => changes.push(format!("-{key}")),
        }
    }
    changes.join(", ")
}

/// What becomes of the tags, with an expiry in words: the time left if `now` is given, or else the instant.
pub fn retagging(before: &Tags, after: &Tags, now: Option<Timestamp>) -> String {
    let changed_keys = before.differing_keys(after);
    if changed_keys.iter().any(|key| *key != EXPIRES_TAG) {
        return format!("  tags: {}", tag_changes(before, after));
    }
    match (after.expiry(), now) {
        (Some(expiry), Some(now)) => format!("  {}", time::time_left(expiry, now)),
        (Some(expiry), None) => format!("  until {}", time::rfc3339(expiry)),
        (None, _) if changed_keys.is_empty() => String::new(),
        (None, _) => "  becomes permanent".to_owned(),
    }
}

/// A rule before and after an edit. For an addition or a removal, both are the same rule.
struct RuleDiff<'a> {
    before: &'a Rule,
    after: &'a Rule,
    tone: Tone,
    /// What follows the rule, about its tags.
    tags: Line,
}

impl<'a> RuleDiff<'a> {
    fn of(RuleChange { group, op }: &'a RuleChange, now: Option<Timestamp>) -> Self {
        match op {
            RuleOp::Add(rule) => {
                let tags = line(Tone::Warning, retagging(&Tags::default(), &rule.tags, now));
                Self { before: rule, after: rule, tone: Tone::Added, tags }
            }
            RuleOp::Remove(LiveRule { rule, .. }) => {
                let remark = match rule.tags.expiry() {
                    _ if group.is_staged() => "  AWS adds it to new groups",
                    Some(_) => "  temporary",
                    None => "",
                };
                Self { before: rule, after: rule, tone: Tone::Removed, tags: line(Tone::Dim, remark) }
            }
            RuleOp::Update { before, after } => {
                let tags = line(Tone::Changed, retagging(&before.rule.tags, &after.tags, now));
                Self { before: &before.rule, after, tone: Tone::Plain, tags }
            }
        }
    }

    fn into_line(self, group: &GroupId, snapshot: &Snapshot) -> Line {
        let tone = self.tone;
        let direction = self.field(|rule| &rule.key.direction, |rule| line(tone, rule.key.direction.to_string()));
        let traffic = self.field(|rule| &rule.key.traffic, |rule| line(tone, rule.key.traffic.to_string()));
        let peer = self.field(|rule| &rule.key.peer, |rule| name(tone, snapshot.peer_label(rule, group)));

        let mut whole = direction.then(traffic.indented(1)).then(peer.indented(1));
        if self.before.description.is_some() || self.after.description.is_some() {
            whole = whole.then(self.description().indented(1));
        }
        whole.then(self.tags)
    }

    /// Shows one field of the rule. If its `value` changes, both the old and the new one show.
    fn field<T: PartialEq>(&self, value: impl Fn(&Rule) -> &T, show: impl Fn(&Rule) -> Line) -> Line {
        if value(self.before) == value(self.after) {
            show(self.after)
        } else {
            old_to_new(show(self.before), show(self.after))
        }
    }

    fn description(&self) -> Line {
        // An unchanged description at the end of the line is simply cut off where room is short. Any other is
        // abbreviated like a name, so that what follows it still shows.
        let is_trailing = self.before.description == self.after.description && self.tags.width() == 0;
        let quoted = |rule: &Rule| {
            let description = rule.description_text();
            let text = if is_trailing { line(self.tone, description) } else { name(self.tone, description) };
            line(self.tone, "\"").then(text).and(self.tone, "\"")
        };
        self.field(|rule| &rule.description, quoted)
    }
}

/// `[old -> new]`.
fn old_to_new(old: Line, new: Line) -> Line {
    line(Tone::Changed, "[")
        .then(old.in_tone(Tone::Removed))
        .and(Tone::Changed, " -> ")
        .then(new.in_tone(Tone::Added))
        .and(Tone::Changed, "]")
}

/// A resource's kind, its name, and then some words about it.
fn named_resource(kind: &str, resource_name: &str, about: String) -> Line {
    plain(kind).then(name(Tone::Plain, resource_name)).and(Tone::Plain, about)
}

fn group_change(op: &GroupOp, snapshot: &Snapshot) -> Line {
    match op {
        GroupOp::Create(group) => {
            let vpc = snapshot.vpc_label(group);
            let tags = retagging(&Tags::default(), &group.tags, None);
            named_resource("group ", &group.name, format!(" in {vpc} \"{}\"{tags}", group.description))
        }
        GroupOp::Delete(group) => {
            let rules = count(group.live_rules().len(), "rule");
            named_resource("group ", &group.name, format!(" with {rules}"))
        }
        GroupOp::Tag { before, after } => plain(format!("group tags: {}", tag_changes(before, after))),
    }
}

fn list_change(op: &ListOp) -> Line {
    match op {
        ListOp::Create(list) => {
            named_resource("prefix list ", &list.name, format!(", {}, of size {}", list.family, list.size()))
        }
        ListOp::Delete(list) => {
            let entries = count(list.nets().len(), "entry");
            named_resource("prefix list ", &list.name, format!(" with {entries}"))
        }
        ListOp::Resize { before, after } => {
            plain("size ").then(old_to_new(plain(before.to_string()), plain(after.to_string())))
        }
        ListOp::Add(entry) | ListOp::Remove(entry) => plain(format!("entry {entry}")),
    }
}

fn acl_entry(AclEntry { number, direction, allows, traffic, net }: &AclEntry) -> Line {
    let action = if *allows { "allow" } else { "deny" };
    let way = direction.pick("from", "to");
    plain(format!("{action} {traffic} {} traffic {way} {net} (ACL rule {number})", direction.adjective()))
}

fn end_of_block(change: &AclChange, now: Option<Timestamp>) -> String {
    match (change.until, now) {
        (None, _) => String::new(),
        (Some(_), _) if !change.adds() => "  temporary".to_owned(),
        (Some(until), Some(now)) => format!("  {}", time::time_left(until, now)),
        (Some(until), None) => format!("  until {}", time::rfc3339(until)),
    }
}

fn mark_change(change: &MarkChange) -> Line {
    if let Some((before, after)) = change.retimed_block() {
        let end = |until: Option<Timestamp>| plain(until.map_or("never".to_owned(), time::rfc3339));
        return plain(format!("block of {} ends ", after.net)).then(old_to_new(end(before.until), end(after.until)));
    }
    let verb = if change.after.is_empty() { "remove" } else { "set" };
    plain(format!("{verb} the tag {}", some_of(change.keys(), 3)))
}

fn attachment_change(change: &AttachmentChange, snapshot: &Snapshot) -> Line {
    let detached = group_names(change.detached(), snapshot);
    let attached = group_names(change.attached(), snapshot);
    match (detached, attached) {
        (Some(detached), Some(attached)) => plain("groups ").then(old_to_new(detached, attached)),
        (Some(detached), None) => plain("detach ").then(detached),
        (None, attached) => plain("attach ").then(attached.unwrap_or_default()),
    }
}

/// The groups' names with commas between them, or `None` if there are no groups.
fn group_names<'a>(groups: impl Iterator<Item = &'a GroupId>, snapshot: &Snapshot) -> Option<Line> {
    let names = groups.map(|group| name(Tone::Plain, snapshot.group_label(group)));
    names.reduce(|all, next| all.and(Tone::Plain, ", ").then(next))
}

/// A change as one line that starts with `+`, `~` or `-`.
pub fn change(change: &Change, snapshot: &Snapshot) -> Line {
    change_at(change, snapshot, None)
}

/// Like [`change`], but if `now` is given an expiry is shown as the time left.
pub fn change_at(change: &Change, snapshot: &Snapshot, now: Option<Timestamp>) -> Line {
    let verb = change.verb();
    // A modification keeps the tones that pick out its old and new values.
    let toned = |line: Line| if verb == ChangeVerb::Change { line } else { line.in_tone(tone(verb)) };
    let text = match change {
        Change::Rule(change) => RuleDiff::of(change, now).into_line(&change.group, snapshot),
        Change::Group(change) => group_change(&change.op, snapshot).in_tone(tone(verb)),
        Change::List(change) => toned(list_change(&change.op)),
        Change::Attachment(change) => toned(attachment_change(change, snapshot)),
        Change::Acl(change) => toned(acl_entry(&change.entry)).and(Tone::Warning, end_of_block(change, now)),
        Change::Mark(change) => mark_change(change),
    };
    sign(verb).and(Tone::Plain, " ").then(text)
}

pub fn tone(verb: ChangeVerb) -> Tone {
    match verb {
        ChangeVerb::Add => Tone::Added,
        ChangeVerb::Change => Tone::Changed,
        ChangeVerb::Remove => Tone::Removed,
    }
}

pub fn sign(verb: ChangeVerb) -> Line {
    let sign = match verb {
        ChangeVerb::Add => "+",
        ChangeVerb::Change => "~",
        ChangeVerb::Remove => "-",
    };
    line(tone(verb), sign)
}

/// A sentence on the entries of a peer that is a prefix list.
pub fn entries_of(peer: &Peer, snapshot: &Snapshot) -> Option<String> {
    let list = snapshot.prefix_list(peer.prefix_list()?)?;
    let mut nets = list.entries.get()?.clone();
    nets.sort_by_key(|net| net.prefix_len());
    let entries = if nets.is_empty() { "nothing".to_owned() } else { some_of(nets, 6) };
    Some(format!("The prefix list {} contains {entries}.", list.name))
}

/// A change for JSON and CSV, where no colour can pick out a field: the whole old rule, and then what it becomes.
pub fn summary(change: &Change, snapshot: &Snapshot) -> String {
    match change {
        Change::Rule(RuleChange { group, op: RuleOp::Update { before, after } }) => {
            update_summary(&before.rule, after, group, snapshot)
        }
        Change::Rule(RuleChange { group, op: RuleOp::Remove(before) }) => {
            format!("- {}", rule_text(&before.rule, group, snapshot))
        }
        Change::Acl(acl) => format!("{} {}", sign(change.verb()).text(), acl.entry),
        Change::Rule(_) | Change::Group(_) | Change::List(_) | Change::Attachment(_) | Change::Mark(_) => {
            change_at(change, snapshot, None).text()
        }
    }
}

fn update_summary(before: &Rule, after: &Rule, group: &GroupId, snapshot: &Snapshot) -> String {
    let old = rule_text(before, group, snapshot);
    let new = if before.key != after.key {
        format!(" -> {}", rule_text(after, group, snapshot))
    } else if before.description != after.description {
        format!(" -> \"{}\"", after.description_text())
    } else {
        String::new()
    };
    let tags = retagging(&before.tags, &after.tags, None);
    format!("~ {old}{new}{tags}")
}

/// A change after the name of its resource.
pub fn named_change(change: &Change, snapshot: &Snapshot) -> Line {
    let resource = name(Tone::Strong, snapshot.label_of(&change.resource()));
    resource.then(change_at(change, snapshot, None).indented(2))
}

/// The edit's ID and age, so that an old experiment stands out.
pub fn stamp(edit: &Edit, now: Timestamp) -> Line {
    let tone = if is_old(edit, now) { Tone::Warning } else { Tone::Dim };
    line(tone, format!("  edit {}  staged {} ago", edit.id(), time::between(edit.staged_at, now)))
}

pub fn is_old(edit: &Edit, now: Timestamp) -> bool {
    edit.staged_at.duration_until(now).as_hours() >= 1
}

/// Gathers items with the same key into one fold, if they concern enough resources. Every other item is a fold of its
/// own. The order is kept.
pub fn folded<T, K: Hash + Eq>(items: Vec<T>, key_and_resource: impl Fn(&T) -> (K, ResourceId)) -> Vec<Vec<T>> {
    let keys: Vec<_> = items.iter().map(key_and_resource).collect();
    let mut resources_by_key: HashMap<&K, BTreeSet<&ResourceId>> = HashMap::new();
    for (key, resource) in &keys {
        resources_by_key.entry(key).or_default().insert(resource);
    }

    let mut folds: Vec<Vec<T>> = Vec::new();
    let mut fold_by_key: HashMap<&K, usize> = HashMap::new();
    for (item, (key, _)) in items.into_iter().zip(&keys) {
        if let Some(&index) = fold_by_key.get(key) {
            folds[index].push(item);
            continue;
        }
        if resources_by_key[key].len() >= FOLDED_FROM {
            fold_by_key.insert(key, folds.len());
        }
        folds.push(vec![item]);
    }
    folds
}

/// Drops a description that the change leaves as it is. Edits that differ only in that still count as the same.
fn without_kept_description(change: &Change) -> Change {
    match change {
        Change::Rule(RuleChange { group, op: RuleOp::Update { before, after } })
            if before.rule.description == after.description =>
        {
            let before = LiveRule { rule: before.rule.described(""), ..before.clone() };
            Change::of_rule(group, RuleOp::Update { before, after: after.described("") })
        }
        Change::Rule(_)
        | Change::Group(_)
        | Change::List(_)
        | Change::Attachment(_)
        | Change::Acl(_)
        | Change::Mark(_) => change.clone(),
    }
}

/// Edits that have the same key read alike.
pub fn fold_key(edit: &Edit, snapshot: &Snapshot) -> String {
    change(&without_kept_description(&edit.change), snapshot).text()
}

/// The edits in folds, in the order of their resources' names. Folds of several edits come first.
pub fn in_folds<'a>(changeset: &'a Changeset, snapshot: &Snapshot) -> Vec<Vec<&'a Edit>> {
    let mut edits: Vec<&Edit> = changeset.edits().collect();
    edits.sort_by_cached_key(|edit| {
        let resource = edit.change.resource();
        let resource_name = snapshot.label_of(&resource).to_lowercase();
        let rule_key = edit.change.rule().map(|rule| &rule.key);
        let list_entry = edit.change.list_entry().map(|entry| entry.net);
        (resource_name, resource, rule_key, list_entry)
    });

    let mut folds = folded(edits, |edit| (fold_key(edit, snapshot), edit.change.resource()));
    folds.sort_by_key(|fold| fold.len() == 1);
    folds
}

/// The line that stands for all the edits of a fold. It has a description only if they all have the same.
pub fn of_fold(fold: &[&Edit], snapshot: &Snapshot, now: Option<Timestamp>) -> Line {
    let [first, rest @ ..] = fold else { return Line::default() };
    if rest.iter().all(|edit| description_of(edit) == description_of(first)) {
        change_at(&first.change, snapshot, now)
    } else {
        change_at(&without_kept_description(&first.change), snapshot, now)
    }
}

fn description_of(edit: &Edit) -> Option<&str> {
    edit.change.rule()?.description.as_deref()
}

/// `The same edit in 4 groups`.
pub fn fold_title(fold: &[&Edit]) -> String {
    let resources: BTreeSet<_> = fold.iter().map(|edit| edit.change.resource()).collect();
    let noun = resources.first().map_or("group", ResourceId::noun);
    format!("The same edit in {}", count(resources.len(), noun))
}
