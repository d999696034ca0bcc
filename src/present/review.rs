//! A plan for people, as one document: the verdict, the edits and the calls.

use jiff::Timestamp;

use super::payload::{Destination, View};
use super::verdict::{self, Part};
use super::{Line, Tone, edits, line, plain};
use crate::engine::{Edit, Verb};
use crate::model::text::{count, some_of};
use crate::model::{GroupId, ResourceId, Snapshot};
use crate::rollout::Prepared;

pub fn group_heading(group: &GroupId, snapshot: &Snapshot) -> Line {
    let place = snapshot.group(group).map(|group| snapshot.vpc_label(group)).unwrap_or_default();
    line(Tone::Strong, snapshot.group_label(group)).and(Tone::Dim, format!("  {group}  {place}"))
}

pub fn heading(resource: &ResourceId, snapshot: &Snapshot) -> Line {
    let about = match resource {
        ResourceId::Group(id) => return group_heading(id, snapshot),
        ResourceId::List(id) => Some(format!("{id}  prefix list")),
        ResourceId::Interface(id) => snapshot.interface(id).map(|eni| some_of(&eni.addresses, 2)),
        ResourceId::Acl(id) => {
            snapshot.acl(id).map(|acl| format!("network ACL of {}", count(acl.subnets.len(), "subnet")))
        }
    };
    line(Tone::Strong, snapshot.label_of(resource)).then(line(Tone::Dim, about.unwrap_or_default()).indented(2))
}

/// Like edits first, each with its groups, and then the others under their resources.
fn changes(prepared: &Prepared, now: Timestamp) -> Vec<Line> {
    let snapshot = &prepared.snapshot;
    let mut lines = Vec::new();
    let mut last = None;
    for fold in edits::in_folds(&prepared.merged.changeset, snapshot) {
        let change = edits::of_fold(&fold, snapshot, None);
        if let [only] = fold[..] {
            let resource = only.change.resource();
            lines.extend(
                (last.replace(resource.clone()).as_ref() != Some(&resource)).then(|| heading(&resource, snapshot)),
            );
            lines.push(change.indented(2).then(edits::stamp(only, now)));
        } else {
            let member = |edit: &&Edit| {
                plain(snapshot.label_of(&edit.change.resource())).indented(4).then(edits::stamp(edit, now))
            };
            lines.extend(
                [line(Tone::Strong, edits::fold_title(&fold)), change.indented(2)]
                    .into_iter()
                    .chain(fold.iter().map(member)),
            );
        }
    }
    lines
}

pub fn calls(prepared: &Prepared, view: View, destination: &Destination) -> Vec<Line> {
    let numbered = prepared.payloads.iter().zip(1..).flat_map(|(payload, number)| {
        let heading = line(Tone::Strong, format!("{number}. {}", payload.call.action()))
            .and(Tone::Dim, format!("  {}", prepared.snapshot.label_of(&payload.call.resource())));
        [heading].into_iter().chain(view.lines(&payload.body, destination))
    });
    numbered.collect()
}

/// `2 to add, 1 to remove, in 2 calls`.
pub fn counts<'a>(plans: impl IntoIterator<Item = &'a Prepared>) -> String {
    let plans = Vec::from_iter(plans);
    let part = |(verb, words)| {
        let number = plans
            .iter()
            .flat_map(|prepared| prepared.merged.changeset.changes())
            .filter(|change| change.verb() == verb)
            .count();
        (number > 0).then(|| format!("{number} {words}, "))
    };
    let verbs = [(Verb::Add, "to add"), (Verb::Change, "to change"), (Verb::Remove, "to remove")];
    let calls = plans.iter().map(|prepared| prepared.payloads.len()).sum();
    format!("{}in {}", verbs.into_iter().filter_map(part).collect::<String>(), count(calls, "call"))
}

pub fn sections(prepared: &Prepared, view: View, destination: &Destination, now: Timestamp) -> Vec<Line> {
    let verdict: Vec<_> = verdict::parts(prepared).iter().flat_map(Part::lines).collect();
    [verdict, changes(prepared, now), calls(prepared, view, destination)].join(&Line::default())
}

pub fn whole(prepared: &Prepared, view: View, destination: &Destination, now: Timestamp) -> Vec<Line> {
    let total = vec![line(Tone::Strong, format!("Plan {}: {}", prepared.digest(), counts([prepared])))];
    [sections(prepared, view, destination, now), total].join(&Line::default())
}
