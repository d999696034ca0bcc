//! The behaviours of prefix lists that the engine relies on, as calls on a scratch list.

use std::net::{IpAddr, Ipv4Addr};

use super::{Expect, Probe};
use crate::engine::plan::CallPhase;
use crate::engine::{ApiRequest, Call, Change, ListOp};
use crate::model::{Known, ListEntry, PrefixList, PrefixListId, Snapshot};

/// The first creates the list, which has a blank for its ID, and the last deletes it.
pub fn list_probes(name: &str, seed: u32) -> Vec<Probe> {
    let entry = |last_byte| ListEntry::new(IpAddr::from(Ipv4Addr::new(192, 0, 2, last_byte)).into(), "probe");
    let one = entry(1);
    let two = entry(2);
    let three = entry(3);
    let id = PrefixListId::staged(name, seed.into());
    let new = PrefixList { id: id.clone(), name: name.to_owned(), max_entries: Some(2), ..PrefixList::default() };
    let new = Box::new(new.with_entries([one.clone()]));
    let probe = |name, claim, request, ops: &[ListOp]| {
        let changes = ops.iter().map(|op| Change::of_list(&id, op.clone())).collect();
        let call = Call::new(request, CallPhase::Grant, changes);
        Probe { name, claim, call, expect: Expect::Done }
    };
    let modify_version = |version| ApiRequest::ModifyEntries { version };
    let without_two = [ListOp::Remove(two.clone())];
    let stale =
        probe("list-version", "A write to an older version of a list is refused", modify_version(1), &without_two);
    vec![
        probe(
            "list-create",
            "A new list has its entries, at version 1",
            ApiRequest::CreateList { token: seed.into() },
            &[ListOp::Create(new.clone())],
        ),
        probe("list-add", "Adding entries raises the version by one", modify_version(1), &[ListOp::Add(two)]),
        Probe { expect: Expect::Refused(&["PrefixListVersionMismatch"]), ..stale },
        probe(
            "list-swap",
            "Entries can trade places in a full list",
            modify_version(2),
            &[ListOp::Add(three), ListOp::Remove(one)],
        ),
        probe(
            "list-resize",
            "Resizing keeps the version",
            ApiRequest::ResizeList,
            &[ListOp::Resize { before: 2, after: 3 }],
        ),
        probe("list-remove", "An entry is removed by its range", modify_version(3), &without_two),
        probe("list-delete", "A deleted list is gone from reads", ApiRequest::DeleteList, &[ListOp::Delete(new)]),
    ]
}

impl Expect {
    /// How the list differs from what the call should have made of it.
    pub fn fault_in_list(self, call: &Call, before: Option<&PrefixList>, after: Option<&PrefixList>) -> Option<String> {
        let lists = before.map(|list| (list.id.clone(), list.clone())).into_iter().collect();
        let mut expected = Snapshot { prefix_lists: Known::Read(std::sync::Arc::new(lists)), ..Snapshot::default() };
        let mut version = before.and_then(|list| list.version).unwrap_or(1);
        if self == Self::Done {
            for effect in call.effects.iter() {
                effect.kind().land(None, &mut expected);
            }
            if matches!(call.request, ApiRequest::ModifyEntries { .. }) {
                version += 1;
            }
        }

        let content = |list: &PrefixList| (list.size(), list.all_entries().collect::<Vec<_>>());
        if expected.lists().next().map(content) != after.map(content) {
            return Some("reads show another list than expected".to_owned());
        }
        if after.is_some_and(|list| list.version != Some(version)) {
            return Some("reads show another version than expected".to_owned());
        }
        None
    }
}
