//! The parts of a review that follow its verdict: the edits and the calls.

use jiff::Timestamp;

use super::payload::{CliTarget, PayloadView};
use super::{Line, Tone, edits, line, plain};
use crate::engine::marking::MarkTiming;
use crate::engine::{ChangeVerb, Edit};
use crate::model::text::{count, some_of};
use crate::model::{GroupId, ResourceId, Snapshot};
use crate::rollout::{EditSource, MarkPayload, Prepared};

/// A group's name, ID and VPC.
pub fn group_heading(group: &GroupId, snapshot: &Snapshot) -> Line {
    let vpc = snapshot.group(group).map(|group| snapshot.vpc_label(group)).unwrap_or_default();
    line(Tone::Strong, snapshot.group_label(group)).and(Tone::Dim, format!("  {group}  {vpc}"))
}

/// A resource's name, with a few words that tell which one it is.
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

/// The folded edits first, each with its resources, and then the other edits under their resources' headings.
pub fn changes(prepared: &Prepared, now: Timestamp) -> Vec<Line> {
    let snapshot = &prepared.snapshot;
    let mut lines = Vec::new();
    let mut last_heading = None;
    // Edits that are sent with `--apply` were never staged.
    let is_staged = prepared.selection == EditSource::Staged;
    let stamp = |edit: &Edit| if is_staged { edits::stamp(edit, now) } else { Line::default() };
    for fold in edits::in_folds(&prepared.merged.changeset, snapshot) {
        let change = edits::of_fold(&fold, snapshot, None).indented(2);
        if let [only] = fold[..] {
            let resource = only.change.resource();
            if last_heading.as_ref() != Some(&resource) {
                lines.push(heading(&resource, snapshot));
                last_heading = Some(resource);
            }
            lines.push(change.then(stamp(only)));
        } else {
            lines.push(line(Tone::Strong, edits::fold_title(&fold)));
            lines.push(change);
            for edit in fold {
                let resource = plain(snapshot.label_of(&edit.change.resource()));
                lines.push(resource.indented(4).then(stamp(edit)));
            }
        }
    }
    lines
}

/// The plan's calls, each under a numbered heading. Those for marks have no number.
pub fn calls(prepared: &Prepared, view: PayloadView, destination: &CliTarget) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut number = 0;
    for payload in prepared.all_payloads() {
        let action = payload.call.action();
        let label = prepared.snapshot.label_of(&payload.call.resource()).into_owned();
        let heading = match prepared.marks.iter().find(|mark| std::ptr::eq(&mark.payload, payload)) {
            Some(mark) => line(Tone::Dim, format!("{}: {action}  {label}", purpose_of(mark))),
            None => {
                number += 1;
                line(Tone::Strong, format!("{number}. {action}")).and(Tone::Dim, format!("  {label}"))
            }
        };
        lines.push(heading);
        lines.extend(view.lines(&payload.body, destination));
    }
    lines
}

fn purpose_of(mark: &MarkPayload) -> &'static str {
    match mark.timing {
        MarkTiming::Before(_) => "A tag for colleagues",
        MarkTiming::After(_) => "Afterwards",
        MarkTiming::WhenDecided => "Once the run is kept or reverted",
    }
}

/// `2 to add, 1 to remove, in 2 calls`.
pub fn counts<'a>(plans: impl IntoIterator<Item = &'a Prepared>) -> String {
    let plans: Vec<&Prepared> = plans.into_iter().collect();

    let mut text = String::new();
    for (verb, words) in
        [(ChangeVerb::Add, "to add"), (ChangeVerb::Change, "to change"), (ChangeVerb::Remove, "to remove")]
    {
        let changes = plans.iter().flat_map(|prepared| prepared.merged.changeset.changes());
        let number = changes.filter(|change| change.verb() == verb).count();
        if number > 0 {
            text += &format!("{number} {words}, ");
        }
    }
    let calls = plans.iter().map(|prepared| prepared.payloads.len()).sum();
    format!("{text}in {}", count(calls, "call"))
}

/// The edits and the calls, with a blank line between them.
pub fn edits_and_calls(prepared: &Prepared, view: PayloadView, destination: &CliTarget, now: Timestamp) -> Vec<Line> {
    let mut lines = changes(prepared, now);
    lines.push(Line::default());
    lines.extend(calls(prepared, view, destination));
    lines
}
