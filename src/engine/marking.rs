//! Works out the [marks](crate::model::marks) that go with a plan.
//!
//! They depend on who sends the plan and why, so they are no part of its edits or its digest. A run does not depend on
//! them either: it goes on if one cannot be set.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::{AclChange, AclOp, ApiRequest, AttachmentChange, Call, Change, Landed, MarkChange};
use crate::analysis::access_path::AccessPart;
use crate::analysis::waiver::Waiver;
use crate::model::marks::{BlockMark, FormerGroups, Marks, Note, TouchedParts, WaitingMark};
use crate::model::{Acl, AclEntry, AclId, Group, ResourceId, Snapshot};

/// When a mark's call is sent. The numbers are those of the plan's calls, from zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MarkTiming {
    /// Just before this call, so that the change is never without its mark.
    Before(usize),
    /// At the end of the run, if all these calls have landed.
    After(Vec<usize>),
    /// Once the run is kept or reverted. It removes what an earlier mark's call has set.
    WhenDecided,
}

/// A mark that takes a call of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedMark {
    pub change: MarkChange,
    pub timing: MarkTiming,
}

/// The notes that a call sets or removes together with the tags that they explain.
pub fn notes_within(call: &Call, note: &Note, snapshot: &Snapshot) -> Marks {
    let Some(first) = call.effects.first() else { return Marks::new() };
    if matches!(call.request, ApiRequest::Authorize(_)) && first.expiry().is_some() {
        return Marks::from([(Note::KEY.to_owned(), note.value())]);
    }
    if let Change::Mark(change) = first
        && let Some((_, block)) = change.retimed_block()
    {
        return signed_again(block, note);
    }
    let Some((_, before, after)) = first.retagging() else { return Marks::new() };

    let mut keys = Vec::new();
    if first.rule().is_some() && before.expiry() != after.expiry() {
        keys.push(Note::KEY.to_owned());
    }
    let waived_codes = before.differing_keys(after).into_iter().filter_map(Waiver::code_in_key);
    keys.extend(waived_codes.map(Note::key_for_waiver));

    // Whoever extends a rule without a reason leaves the first reason standing.
    let live = first.before().and_then(|before| snapshot.find_rule(&before.id));
    let live_tags = live.map_or(before, |(_, live)| &live.rule.tags);
    let note_for = |key: &str| {
        let earlier_reason = Note::find(live_tags.marks(), key).and_then(|earlier| earlier.why);
        Note { why: note.why.clone().or(earlier_reason), ..note.clone() }.value()
    };
    match call.request {
        ApiRequest::SetTags => keys.into_iter().map(|key| (key.clone(), note_for(&key))).collect(),
        ApiRequest::RemoveTags => keys.into_iter().map(|key| (key, String::new())).collect(),
        _ => Marks::new(),
    }
}

/// Whoever extends a block answers for its new end. Without a reason, the first reason stands.
fn signed_again(block: BlockMark, note: &Note) -> Marks {
    let why = note.why.clone().or(block.note.why.clone());
    let block = BlockMark { note: Note { why, ..note.clone() }, ..block };
    Marks::from([(BlockMark::key(block.net), block.value())])
}

/// The marks of the plan's blocks and isolations. `snapshot` includes the staged groups.
pub fn lasting_marks(calls: &[Call], snapshot: &Snapshot, note: &Note) -> Vec<PlannedMark> {
    let mut marks = Vec::new();
    let mut denies: BTreeMap<(&AclId, IpNet), Vec<(usize, &AclChange)>> = BTreeMap::new();
    for (index, call) in calls.iter().enumerate() {
        match call.effects.first() {
            Some(Change::Acl(change)) => {
                denies.entry((&change.acl, change.entry.net)).or_default().push((index, change))
            }
            Some(Change::Attachment(change)) => {
                marks.extend(mark_of_isolation(index, change, snapshot, note));
                marks.extend(unmarking_of_release(index, change, calls, snapshot));
            }
            _ => {}
        }
    }
    for ((acl, net), changes) in denies {
        marks.extend(snapshot.acl(acl).and_then(|acl| mark_of_block(acl, net, &changes, note)));
    }
    marks
}

/// `changes` are those of one range in one ACL, each with the number of its call.
fn mark_of_block(acl: &Acl, net: IpNet, changes: &[(usize, &AclChange)], note: &Note) -> Option<PlannedMark> {
    let key = BlockMark::key(net);
    let is_removed = |entry: &AclEntry| changes.iter().any(|(_, change)| !change.adds() && change.entry == *entry);
    let mut mark = acl.marked_block_of(net);
    if let Some(mark) = &mut mark {
        let staying = acl.entries.iter().filter(|entry| mark.claims(entry) && !is_removed(entry));
        mark.numbers = staying.map(|entry| (entry.direction, entry.number)).collect();
    }
    let had_mark = mark.is_some();
    let mut mark = mark.filter(|mark| !mark.numbers.is_empty());

    let mut first_call = None;
    for (index, change) in changes {
        let own_note = match change.op {
            AclOp::Block => Some(note),
            // Putting back a deny rule that someone else made does not make it sgtui's.
            AclOp::Restore => change.note.as_ref(),
            AclOp::Remove => None,
        };
        let Some(own_note) = own_note else { continue };
        let new = || BlockMark { net, numbers: BTreeMap::new(), until: change.until, note: own_note.clone() };
        let mark = mark.get_or_insert_with(new);
        mark.numbers.insert(change.entry.direction, change.entry.number);
        // A block never ends sooner than anyone asked for.
        mark.until = mark.until.zip(change.until).map(|(old, new)| old.max(new));
        first_call.get_or_insert(*index);
    }

    let resource = ResourceId::from(&acl.id);
    match (mark, first_call) {
        (Some(mark), Some(index)) => {
            let change = MarkChange::setting(resource, Marks::from([(key, mark.value())]));
            Some(PlannedMark { change, timing: MarkTiming::Before(index) })
        }
        (None, _) if had_mark => {
            let change = MarkChange::removing(resource, Marks::from([(key, String::new())]));
            Some(PlannedMark { change, timing: MarkTiming::After(changes.iter().map(|(index, _)| *index).collect()) })
        }
        _ => None,
    }
}

fn mark_of_isolation(index: usize, change: &AttachmentChange, snapshot: &Snapshot, note: &Note) -> Option<PlannedMark> {
    let isolation = change.attached().filter_map(|id| snapshot.group(id)).find(|group| group.isolates())?;
    let former = FormerGroups(change.detached().cloned().collect());
    if former.0.is_empty() {
        return None;
    }
    let mut marks = former.marks(&change.interface);
    marks.insert(Note::KEY.to_owned(), note.value());
    Some(PlannedMark { change: MarkChange::setting((&isolation.id).into(), marks), timing: MarkTiming::Before(index) })
}

/// An isolation group that stays after its interface has left must not keep a record that is out of date.
fn unmarking_of_release(
    index: usize,
    change: &AttachmentChange,
    calls: &[Call],
    snapshot: &Snapshot,
) -> Option<PlannedMark> {
    let isolation: &Group = change.detached().filter_map(|id| snapshot.group(id)).find(|group| group.isolates())?;
    let resource = ResourceId::from(&isolation.id);
    if calls.iter().any(|call| call.request == ApiRequest::DeleteGroup && call.resource() == resource) {
        return None;
    }
    let marks = FormerGroups::find(isolation, &change.interface)?.marks(&change.interface);
    Some(PlannedMark { change: MarkChange::removing(resource, marks), timing: MarkTiming::After(vec![index]) })
}

/// A revert leaves an interface alone that was isolated during the countdown. It corrects the record of the former
/// groups instead, or a release would bring back what was never kept.
pub fn records_without(reverted: &[Landed], snapshot: &Snapshot) -> Vec<MarkChange> {
    let changes = reverted.iter().filter_map(|landed| landed.change.attachment());
    changes.filter_map(|change| record_without(change, snapshot)).collect()
}

fn record_without(reverted: &AttachmentChange, snapshot: &Snapshot) -> Option<MarkChange> {
    let isolation = snapshot.isolation_of(snapshot.interface(&reverted.interface)?)?;
    if reverted.before.contains(&isolation.id) || reverted.after.contains(&isolation.id) {
        return None;
    }
    let recorded = FormerGroups::find(isolation, &reverted.interface)?;
    let mut corrected = FormerGroups(reverted.taken_back_from(&recorded.0));
    // Taking back a release would record an earlier isolation group, which is nothing to go back to.
    corrected.0.retain(|id| !snapshot.lacks(id) && !snapshot.group(id).is_some_and(Group::isolates));
    if corrected == recorded || corrected.0.is_empty() {
        return None;
    }
    let after = corrected.marks(&reverted.interface);
    let mut before = isolation.tags.marks().clone();
    before.retain(|key, _| after.contains_key(key));
    Some(MarkChange { resource: (&isolation.id).into(), before, after })
}

/// The marks that show colleagues a run that waits to be kept. `token` tells the run from any other.
pub fn waiting_marks(calls: &[Call], token: &str, note: &Note) -> Vec<PlannedMark> {
    let mut by_resource: BTreeMap<ResourceId, (usize, Vec<&Change>)> = BTreeMap::new();
    for (index, call) in calls.iter().enumerate() {
        let (_, effects) = by_resource.entry(call.resource()).or_insert((index, Vec::new()));
        effects.extend(&call.effects);
    }
    // What the run deletes can have no tag, and what it creates matters only through what uses it.
    by_resource
        .retain(|resource, (_, effects)| !resource.is_staged() && !effects.iter().any(|effect| effect.deletes()));

    let key = format!("{}{token}", WaitingMark::PREFIX);
    let mut marks = Vec::new();
    for (resource, (first_call, effects)) in by_resource {
        let value = WaitingMark::value(&touched_parts(&effects), note);
        let mark = Marks::from([(key.clone(), value)]);
        let setting = MarkChange::setting(resource.clone(), mark.clone());
        marks.push(PlannedMark { change: setting, timing: MarkTiming::Before(first_call) });
        marks.push(PlannedMark { change: MarkChange::removing(resource, mark), timing: MarkTiming::WhenDecided });
    }
    marks
}

fn touched_parts(effects: &[&Change]) -> TouchedParts {
    let mut parts = Vec::new();
    for effect in effects {
        parts.extend(effect.parts_added());
        parts.extend(effect.parts_removed());
        if let Change::Rule(change) = effect
            && let Some((before, after)) = change.op.before().zip(change.op.after())
            && before.rule.tags.expiry() != after.tags.expiry()
        {
            parts.push(AccessPart::Rule { group: change.group.clone(), rule: after.clone() });
        }
    }
    if parts.iter().any(AccessPart::has_blank) {
        return TouchedParts::Any;
    }
    let names: BTreeSet<String> = parts.iter().map(AccessPart::name).collect();
    TouchedParts::named(&Vec::from_iter(names))
}
