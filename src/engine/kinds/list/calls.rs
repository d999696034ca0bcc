//! Turns changes of lists into calls. EC2 takes one at a time for each list, and each names the version it builds on.

use super::{ListChange, ListOp};
use crate::engine::plan::{ApiRequest, Call, CallPhase, Plan, Precondition};
use crate::engine::{Change, Changeset, Edit};
use crate::model::{ListEntry, PrefixList, Snapshot};

/// For adding, and again for removing.
const ENTRIES_PER_CALL: usize = 100;

/// Returns the snapshot with the sizes that the lists will have while rules are changed.
pub fn calls(changeset: &Changeset, snapshot: &Snapshot, plan: &mut Plan) -> Snapshot {
    let mut sized = snapshot.clone();
    for (resource, edits) in changeset.by_resource() {
        let Some(list) = resource.list().and_then(|id| snapshot.prefix_list(id)) else { continue };
        for (turn, call) in in_turn(list, edits).into_iter().enumerate() {
            if call.phase <= CallPhase::Size {
                for effect in &call.effects {
                    effect.kind().land(None, &mut sized);
                }
            }
            let earlier = turn.checked_sub(1).map(|earlier| Precondition::Turn(resource.clone(), earlier));
            plan.calls.push(call.needing(earlier).giving([Precondition::Turn(resource.clone(), turn)]));
        }
    }
    sized
}

/// The calls on one list, in the order in which they must be sent.
fn in_turn(list: &PrefixList, edits: &[Edit]) -> Vec<Call> {
    let ops = || edits.iter().filter_map(|edit| edit.change.list_op());
    if let Some(delete) = ops().find(|op| matches!(op, ListOp::Delete(_))) {
        let call = list_call(list, ApiRequest::DeleteList, CallPhase::Delete, vec![delete.clone()]);
        return vec![call.needing([Precondition::Released((&list.id).into())])];
    }

    let mut additions: Vec<ListEntry> = ops().filter_map(ListOp::added).cloned().collect();
    let mut removals: Vec<ListEntry> = ops().filter_map(ListOp::removed).cloned().collect();
    additions.sort();
    removals.sort();
    let mut calls = Vec::new();
    let mut size = list.size() as usize;
    let mut held = list.nets().len();
    let mut resize = ops().find_map(|op| if let ListOp::Resize { after, .. } = op { Some(*after) } else { None });

    if let Some(creation) = edits.iter().find(|edit| edit.change.creates()) {
        size = resize.take().map_or(size, |size| size as usize);
        held = additions.len().min(ENTRIES_PER_CALL).min(size);
        let new = PrefixList { max_entries: Some(size as u32), ..list.clone() }.with_entries(additions.drain(..held));
        let request = ApiRequest::CreateList { token: creation.client_token(&new) };
        let call = list_call(list, request, CallPhase::Create, vec![ListOp::Create(Box::new(new))]);
        calls.push(call.giving([Precondition::Exists((&list.id).into())]));
    }

    let resizing = |phase, after| {
        list_call(list, ApiRequest::ResizeList, phase, vec![ListOp::Resize { before: list.size(), after }])
    };
    // Growing charges the groups that use the list, so it waits for their removals unless entries wait for it.
    let peak = held + additions.len();
    let goes_first = |new_size: usize| if new_size > size { peak > size } else { peak <= new_size };
    if let Some(after) = resize.take_if(|after| goes_first(*after as usize)) {
        calls.push(resizing(CallPhase::Size, after).giving([Precondition::Sized(list.id.clone())]));
        size = after as usize;
    }

    let mut version = list.version.unwrap_or(1);
    while !additions.is_empty() || !removals.is_empty() {
        let room = size.saturating_sub(held);
        let wanted = additions.len().min(ENTRIES_PER_CALL);
        let (phase, adding, removing) = if additions.is_empty() {
            (CallPhase::Withdraw, 0, removals.len().min(ENTRIES_PER_CALL))
        } else if removals.is_empty() || wanted <= room {
            (CallPhase::Grant, wanted, 0)
        } else if additions.len() > ENTRIES_PER_CALL && room > 0 {
            (CallPhase::Grant, room, 0)
        } else {
            // The list is full. One call is one step, so entries can trade places in it.
            (CallPhase::Swap, wanted, removals.len().min(ENTRIES_PER_CALL))
        };
        // Once it has taken something away, the list cannot wait for all that adds access: it is part of that itself.
        let phase = calls.last().map_or(phase, |last| phase.max(last.phase));
        let added = additions.drain(..adding).map(ListOp::Add);
        let removed = removals.drain(..removing).map(ListOp::Remove);
        let ops = added.chain(removed).collect();
        calls.push(list_call(list, ApiRequest::ModifyEntries { version }, phase, ops).in_step());
        held = (held + adding).saturating_sub(removing);
        version += 1;
    }
    if let Some(after) = resize {
        calls.push(resizing(CallPhase::Resize, after));
    }
    calls
}

fn list_call(list: &PrefixList, request: ApiRequest, phase: CallPhase, ops: Vec<ListOp>) -> Call {
    let version = if let ApiRequest::ModifyEntries { version } = request { Some(version + 1) } else { None };
    let effects = ops.into_iter().map(|op| Change::List(ListChange { list: list.id.clone(), op, version }));
    Call::new(request, phase, effects.collect())
}

/// The room in a group depends on the sizes of the lists that it uses.
pub fn wait_for_sizes(snapshot: &Snapshot, plan: &mut Plan) {
    if plan.calls.iter().all(|call| call.phase != CallPhase::Size) {
        return;
    }
    for call in
        plan.calls.iter_mut().filter(|call| matches!(call.request, ApiRequest::Authorize(_) | ApiRequest::Modify))
    {
        let group = call.resource().group().and_then(|id| snapshot.group(id));
        let rules = group
            .into_iter()
            .flat_map(|group| group.plain_rules())
            .chain(call.effects.iter().filter_map(Change::after));
        let sizes: Vec<Precondition> =
            rules.filter_map(|rule| rule.key.peer.prefix_list().cloned()).map(Precondition::Sized).collect();
        call.needs.extend(sizes);
    }
}
