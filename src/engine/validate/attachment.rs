//! The checks on a change to an interface's groups.

use super::Checks;
use super::group::admits;
use crate::analysis::Severity;
use crate::analysis::effect::OpenConnections;
use crate::engine::Edit;
use crate::model::{Direction, GroupId, Interface, InterfaceId, Problem, Snapshot, refuse};

/// AWS's quota of groups on one interface, unless it was raised, and how far it can be.
const USUAL_GROUPS: usize = 5;
const MOST_GROUPS: usize = 16;

/// The code of the warning that matters most when an instance is isolated.
pub const TRACKED: &str = "tracked-connections";

pub fn check_unmanaged(interface: &Interface) -> Result<(), Problem> {
    match interface.managed_through() {
        Some(way) => {
            refuse!("an AWS service manages the interface {}. Change the groups on {way} instead", interface.id)
        }
        None => Ok(()),
    }
}

impl Checks<'_> {
    pub(super) fn attachment(&mut self, id: &InterfaceId, edits: &[Edit]) {
        let snapshot = self.snapshot;
        let projected = self.projected;
        let Some((before, after)) = snapshot.interface(id).zip(projected.interface(id)) else {
            return self.report(
                Severity::Error,
                "not-loaded",
                id,
                None,
                "sgtui has not read this interface. Refresh, and try again.",
            );
        };
        self.owner(id.into(), before.owner.as_ref(), "foreign-interface", "interface");
        if let Err(problem) = check_unmanaged(before) {
            return self.report(
                Severity::Error,
                "managed-interface",
                id,
                None,
                format!("This cannot be sent, because {problem}."),
            );
        }
        self.number_of_groups(before, after);
        for group in after.groups.iter().filter(|group| !before.groups.contains(group)) {
            self.attached_group(before, group);
        }

        if snapshot.is_isolated(id) && after.groups.len() > 1 && after.groups.contains(&before.groups[0]) {
            let message = "This instance is isolated, and attaching a group lets traffic in again. To allow only a little, \
                 use isolate --allow. To end the isolation, use release.";
            self.report(Severity::Danger, "ends-isolation", id, None, message);
        }
        let isolates = projected.is_isolated(id);
        for direction in Direction::BOTH {
            if !isolates && may_admit(before, direction, snapshot) && !may_admit(after, direction, projected) {
                let message = format!(
                    "This leaves the interface with no {} rule, so it can have no new connections in that \
                     direction. Attach a group that has the rules it needs.",
                    direction.adjective()
                );
                self.report(Severity::Danger, "empties-direction", id, None, message);
            }
        }

        self.access(&id.into(), edits);
        let own_effects = self.effects.iter().filter(|effect| effect.cause == id.into());
        let leaves_connections_open = own_effects
            .flat_map(|effect| &effect.changes)
            .any(|change| change.connections == Some(OpenConnections::LiveOn));
        if isolates || leaves_connections_open {
            let message = "Connections that are already open stay open, an attacker's too. To cut them, run `block ADDRESS` \
                 with the remote address. That blocks it for whole subnets.";
            self.report(Severity::Warning, TRACKED, id, None, message);
        }
    }

    fn number_of_groups(&mut self, before: &Interface, after: &Interface) {
        let groups = after.groups.len();
        if groups > MOST_GROUPS {
            let message = format!(
                "The interface would have {groups} groups, and AWS allows at most {MOST_GROUPS}. Detach some first."
            );
            self.report(Severity::Error, "too-many-groups", &before.id, None, message);
        } else if groups > USUAL_GROUPS.max(before.groups.len()) {
            let message = format!(
                "The interface would have {groups} groups. AWS refuses more than {USUAL_GROUPS}, unless that \
                 quota was raised."
            );
            self.report(Severity::Warning, "over-assumed-quota", &before.id, None, message);
        }
    }

    fn attached_group(&mut self, interface: &Interface, id: &GroupId) {
        if self.projected.lacks(id) {
            self.report(
                Severity::Error,
                "unknown-group",
                &interface.id,
                None,
                format!("The group {id} will not exist. Discard this edit, or the edit that deletes the group."),
            );
        }
        if let Some(group) = self.projected.group(id)
            && interface.vpc.is_some()
            && group.vpc != interface.vpc
        {
            let vpc = self.snapshot.vpc_label(group);
            let message = format!(
                "{} is in the VPC {vpc}. AWS refuses it unless that group is associated with this interface's VPC.",
                group.name
            );
            self.report(Severity::Warning, "other-vpc", &interface.id, None, message);
        }
    }
}

/// Whether some group of the interface admits traffic in this direction. One that was not read may.
fn may_admit(interface: &Interface, direction: Direction, state: &Snapshot) -> bool {
    let may_admit = |id| state.group(id).is_none_or(|group| !group.rules.is_read() || admits(group, direction, state));
    interface.groups.iter().any(may_admit)
}
