//! The account as it will be once its isolated interfaces are released. The policy has no say in a release.

use std::sync::Arc;

use crate::model::marks::FormerGroups;
use crate::model::{GroupId, Snapshot};

/// The states without and with some edits. `None` if no interface is isolated in both.
pub fn once_released(before: &Snapshot, after: &Snapshot) -> Option<[Snapshot; 2]> {
    let mut released = None;
    for interface in before.all_interfaces() {
        let Some(isolation) = before.isolation_of(interface) else { continue };
        let Some(FormerGroups(former)) = FormerGroups::find(isolation, &interface.id) else { continue };
        let Some(edited) = after.interface(&interface.id).filter(|edited| edited.groups.contains(&isolation.id)) else {
            continue;
        };
        let states = released.get_or_insert_with(|| [before.clone(), after.clone()]);
        for (state, current) in states.iter_mut().zip([&interface.groups, &edited.groups]) {
            // A release keeps the groups that were attached during the isolation.
            let kept = current.iter().filter(|id| **id != isolation.id && !former.contains(id));
            let groups: Vec<GroupId> = former.iter().chain(kept).cloned().collect();
            if let Some(interfaces) = state.interfaces.get_mut() {
                Arc::make_mut(interfaces).set_groups(&interface.id, groups);
            }
        }
    }
    released
}
