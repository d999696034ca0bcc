//! Edits for people: a line for each, with the field that changes picked out, and like edits folded.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use jiff::Timestamp;

use super::{Line, Tone, line, name, plain};
use crate::engine::{AttachmentChange, Change, Changeset, Edit, GroupOp, ListOp, RuleOp, Verb};
use crate::model::text::{count, some_of};
use crate::model::{EXPIRES_TAG, GroupId, LiveRule, Peer, PrefixList, ResourceId, Rule, Snapshot, Tags, time};

/// Fewer are quicker to read one by one.
const FOLDED_FROM: usize = 3;

/// A whole rule, with its peer by name.
pub fn rule_text(rule: &Rule, group: &GroupId, snapshot: &Snapshot) -> String {
    snapshot.rule_label(rule, group) + &rule.description.as_ref().map(|text| format!(" \"{text}\"")).unwrap_or_default()
}

fn tag_changes(before: &Tags, after: &Tags) -> String {
    let change = |key| after.get(key).map_or_else(|| format!("-{key}"), |value| format!("{key}={value}"));
    before.differing_keys(after).into_iter().map(change).collect::<Vec<_>>().join(", ")
}

/// What becomes of the tags, with an expiry in words: the time left if `now` is given, or else the instant.
pub fn retagging(before: &Tags, after: &Tags, now: Option<Timestamp>) -> String {
    match (Vec::from_iter(before.differing_keys(after)), after.expiry()) {
        (keys, None) if keys.is_empty() => String::new(),
        (keys, None) if keys == [EXPIRES_TAG] => "  becomes permanent".to_owned(),
        (keys, Some(expiry)) if keys.is_empty() || keys == [EXPIRES_TAG] => match now {
            Some(now) => format!("  {}", time::time_left(expiry, now)),
            None => format!("  until {}", time::rfc3339(expiry)),
        },
        _ => format!("  tags: {}", tag_changes(before, after)),
    }
}

fn rule_change(op: &RuleOp, group: &GroupId, snapshot: &Snapshot, now: Option<Timestamp>) -> Line {
    let (tone, before, after, tags) = match op {
        RuleOp::Add(rule) => {
            (Tone::Added, rule, rule, line(Tone::Warning, retagging(&Tags::default(), &rule.tags, now)))
        }
        RuleOp::Remove(LiveRule { rule, .. }) => {
            (Tone::Removed, rule, rule, line(Tone::Dim, if rule.tags.expiry().is_some() { "  temporary" } else { "" }))
        }
        RuleOp::Update { before, after } => {
            (Tone::Plain, &before.rule, after, line(Tone::Changed, retagging(&before.rule.tags, &after.tags, now)))
        }
    };
    let field = |differs: bool, show: &dyn Fn(&Rule) -> Line| {
        if differs { swap(show(before), show(after)) } else { show(after) }
    };
    let old = &before.key;
    let new = &after.key;
    let is_described_anew = before.description != after.description;
    // A description that only trails along is the first thing to cut.
    let text = |rule: &Rule| match is_described_anew || tags.width() > 0 {
        true => name(tone, rule.description_text()),
        false => line(tone, rule.description_text()),
    };
    let description = field(is_described_anew, &|rule| line(tone, "\"").then(text(rule)).and(tone, "\"")).indented(1);
    field(old.direction != new.direction, &|rule| line(tone, rule.key.direction.to_string()))
        .then(field(old.traffic != new.traffic, &|rule| line(tone, rule.key.traffic.to_string())).indented(1))
        .then(field(old.peer != new.peer, &|rule| name(tone, snapshot.peer_label(rule, group))).indented(1))
        .then(if is_described_anew || after.description.is_some() { description } else { Line::default() })
        .then(tags)
}

fn swap(old: Line, new: Line) -> Line {
    line(Tone::Changed, "[")
        .then(old.in_tone(Tone::Removed))
        .and(Tone::Changed, " -> ")
        .then(new.in_tone(Tone::Added))
        .and(Tone::Changed, "]")
}

fn group_change(op: &GroupOp, snapshot: &Snapshot) -> Line {
    match op {
        GroupOp::Create(new) => {
            let vpc = snapshot.vpc_label(new);
            let tags = retagging(&Tags::default(), &new.tags, None);
            plain("group ")
                .then(name(Tone::Plain, &new.name))
                .and(Tone::Plain, format!(" in {vpc} \"{}\"{tags}", new.description))
        }
        GroupOp::Delete(image) => {
            let rules = count(image.live_rules().len(), "rule");
            plain("group ").then(name(Tone::Plain, &image.name)).and(Tone::Plain, format!(" with {rules}"))
        }
        GroupOp::Tag { before, after } => plain(format!("group tags: {}", tag_changes(before, after))),
    }
}

fn list_change(op: &ListOp) -> Line {
    let whole = |list: &PrefixList, rest: String| {
        plain("prefix list ").then(name(Tone::Plain, &list.name)).and(Tone::Plain, rest)
    };
    match op {
        ListOp::Create(new) => whole(new, format!(", {}, of size {}", new.family, new.size())),
        ListOp::Delete(image) => whole(image, format!(" with {}", count(image.nets().len(), "entry"))),
        ListOp::Resize { before, after } => {
            plain("size ").then(swap(plain(before.to_string()), plain(after.to_string())))
        }
        ListOp::Add(entry) | ListOp::Remove(entry) => plain(format!("entry {entry}")),
    }
}

fn attachment_change(change: &AttachmentChange, snapshot: &Snapshot) -> Line {
    let labels = |groups: Vec<&GroupId>| {
        let labels = groups.into_iter().map(|group| name(Tone::Plain, snapshot.group_label(group)));
        labels.reduce(|all, next| all.and(Tone::Plain, ", ").then(next))
    };
    match (labels(change.detached().collect()), labels(change.attached().collect())) {
        (Some(old), Some(new)) => plain("groups ").then(swap(old, new)),
        (Some(old), None) => plain("detach ").then(old),
        (None, new) => plain("attach ").then(new.unwrap_or_default()),
    }
}

/// One line that starts with `+`, `~` or `-`.
pub fn change(change: &Change, snapshot: &Snapshot) -> Line {
    change_at(change, snapshot, None)
}

/// The same, with an expiry as the time left.
pub fn change_at(change: &Change, snapshot: &Snapshot, now: Option<Timestamp>) -> Line {
    let toned = |line: Line| if change.verb() == Verb::Change { line } else { line.in_tone(tone(change.verb())) };
    sign(change.verb()).and(Tone::Plain, " ").then(match change {
        Change::Rule(change) => rule_change(&change.op, &change.group, snapshot, now),
        Change::Group(made) => group_change(&made.op, snapshot).in_tone(tone(change.verb())),
        Change::List(change) => toned(list_change(&change.op)),
        Change::Attachment(change) => toned(attachment_change(change, snapshot)),
        Change::Acl(change) => toned(plain(change.entry.to_string())),
    })
}

pub fn tone(verb: Verb) -> Tone {
    match verb {
        Verb::Add => Tone::Added,
        Verb::Change => Tone::Changed,
        Verb::Remove => Tone::Removed,
    }
}

pub fn sign(verb: Verb) -> Line {
    let sign = match verb {
        Verb::Add => "+",
        Verb::Change => "~",
        Verb::Remove => "-",
    };
    line(tone(verb), sign)
}

/// `offices holds 192.0.2.0/26, …`, for a peer that is a prefix list.
pub fn entries_of(peer: &Peer, snapshot: &Snapshot) -> Option<String> {
    let list = snapshot.prefix_list(peer.prefix_list()?)?;
    let mut nets = list.entries.get()?.clone();
    nets.sort_by_key(|net| net.prefix_len());
    Some(format!("{} holds {}", list.name, if nets.is_empty() { "nothing".to_owned() } else { some_of(nets, 6) }))
}

/// For JSON and CSV, where no colour picks a field out: the old rule whole, and then what it becomes.
pub fn summary(made: &Change, snapshot: &Snapshot) -> String {
    let (group, before, after) = match made.rule_op() {
        Some((group, RuleOp::Update { before, after })) => (group, before, after),
        Some((group, RuleOp::Remove(before))) => return format!("- {}", rule_text(&before.rule, group, snapshot)),
        _ => return change(made, snapshot).text(),
    };
    let result = match (before.rule.key == after.key, before.rule.description == after.description) {
        (true, true) => String::new(),
        (true, false) => format!(" -> \"{}\"", after.description_text()),
        (false, _) => format!(" -> {}", rule_text(after, group, snapshot)),
    };
    format!("~ {}{result}{}", rule_text(&before.rule, group, snapshot), retagging(&before.rule.tags, &after.tags, None))
}

/// A change after the name of its resource.
pub fn named_change(made: &Change, snapshot: &Snapshot) -> Line {
    name(Tone::Strong, snapshot.label_of(&made.resource())).then(change(made, snapshot).indented(2))
}

/// The edit's ID and age, so that an old experiment stands out.
pub fn stamp(edit: &Edit, now: Timestamp) -> Line {
    let tone = if is_old(edit, now) { Tone::Warning } else { Tone::Dim };
    line(tone, format!("  {} {} ago", edit.id(), time::between(edit.staged_at, now)))
}

pub fn is_old(edit: &Edit, now: Timestamp) -> bool {
    edit.staged_at.duration_until(now).as_hours() >= 1
}

/// Gathers the items that are alike in enough resources. Each of the others stands alone, and the order is kept.
pub fn folded<T, K: Hash + Eq>(items: Vec<T>, likeness: impl Fn(&T) -> (K, ResourceId)) -> Vec<Vec<T>> {
    let keys: Vec<_> = items.iter().map(likeness).collect();
    let mut resources: HashMap<&K, BTreeSet<&ResourceId>> = HashMap::new();
    keys.iter().for_each(|(key, resource)| _ = resources.entry(key).or_default().insert(resource));
    let (mut folds, mut places): (Vec<Vec<T>>, HashMap<&K, usize>) = Default::default();
    for (item, (key, _)) in items.into_iter().zip(&keys) {
        let place =
            if resources[key].len() >= FOLDED_FROM { *places.entry(key).or_insert(folds.len()) } else { folds.len() };
        folds.resize_with(folds.len().max(place + 1), Vec::new);
        folds[place].push(item);
    }
    folds
}

/// Without a description that the edit keeps, in which like edits may differ.
fn essence(made: &Change) -> Change {
    let bare = |live: &LiveRule| LiveRule { rule: live.rule.described(""), ..live.clone() };
    match made.rule_op() {
        Some((group, RuleOp::Update { before, after })) if before.rule.description == after.description => {
            Change::of_rule(group, RuleOp::Update { before: bare(before), after: after.described("") })
        }
        _ => made.clone(),
    }
}

/// The edits by the names of their resources, with like ones together and first.
pub fn in_folds<'a>(changeset: &'a Changeset, snapshot: &Snapshot) -> Vec<Vec<&'a Edit>> {
    let mut edits = Vec::from_iter(changeset.edits());
    edits.sort_by_cached_key(|edit| {
        let resource = edit.change.resource();
        let entry = edit.change.list_op().and_then(ListOp::entry).map(|entry| entry.net);
        (snapshot.label_of(&resource).to_lowercase(), resource.clone(), edit.change.rule().map(|rule| &rule.key), entry)
    });
    let mut folds = folded(edits, |edit| (change(&essence(&edit.change), snapshot).text(), edit.change.resource()));
    folds.sort_by_key(|fold| fold.len() == 1);
    folds
}

/// The line that stands for all the edits of a fold.
pub fn of_fold(fold: &[&Edit], snapshot: &Snapshot, now: Option<Timestamp>) -> Line {
    let description = |edit: &Edit| edit.change.rule().and_then(|rule| rule.description.clone());
    match fold {
        [first, rest @ ..] if rest.iter().all(|edit| description(edit) == description(first)) => {
            change_at(&first.change, snapshot, now)
        }
        [first, ..] => change_at(&essence(&first.change), snapshot, now),
        [] => Line::default(),
    }
}

pub fn fold_title(fold: &[&Edit]) -> String {
    let resources: BTreeSet<_> = fold.iter().map(|edit| edit.change.resource()).collect();
    format!("the same in {}", count(resources.len(), resources.first().map_or("group", ResourceId::noun)))
}
