//! The checks on a change to an interface's groups.

use super::Checks;
use super::group::admits;
use crate::analysis::Severity;
use crate::analysis::effect::Connections;
use crate::engine::Edit;
use crate::model::{Direction, Interface, InterfaceId, Problem, Snapshot, refuse};

/// AWS's quota of groups on one interface, unless it was raised, and how far it can be.
const USUAL_GROUPS: usize = 5;
const MOST_GROUPS: usize = 16;

/// The code of the warning that matters most when an instance is isolated.
pub const TRACKED: &str = "tracked-connections";

pub fn check_unmanaged(interface: &Interface) -> Result<(), Problem> {
    match interface.managed_through() {
        Some(way) => refuse!("a service manages {}; change its groups on {way}", interface.id),
        None => Ok(()),
    }
}

impl Checks<'_> {
    pub(super) fn attachment(&mut self, id: &InterfaceId, edits: &[Edit]) {
        let snapshot = self.snapshot;
        let projected = self.projected;
        let Some((before, after)) = snapshot.interface(id).zip(projected.interface(id)) else {
            return self.report(Severity::Error, "not-loaded", id, None, "the interface has not been read; refresh");
        };
        self.owner(id.into(), before.owner.as_ref(), "foreign-interface", "interface");
        if let Err(problem) = check_unmanaged(before) {
            return self.report(Severity::Error, "managed-interface", id, None, problem.message);
        }
        let groups = after.groups.len();
        if groups > MOST_GROUPS {
            self.report(
                Severity::Error,
                "too-many-groups",
                id,
                None,
                format!("would have {groups} groups, and AWS allows {MOST_GROUPS} at most"),
            );
        } else if groups > USUAL_GROUPS.max(before.groups.len()) {
            let message = format!(
                "would have {groups} groups; AWS refuses more than {USUAL_GROUPS} unless that quota was raised"
            );
            self.report(Severity::Warning, "over-assumed-quota", id, None, message);
        }
        for group in after.groups.iter().filter(|group| !before.groups.contains(group)) {
            match projected.group(group) {
                None if projected.lacks(group) => {
                    self.report(Severity::Error, "unknown-group", id, None, format!("{group} will not exist"))
                }
                Some(group) if before.vpc.is_some() && group.vpc != before.vpc => {
                    let message = format!(
                        "{} is in {}; AWS refuses it unless it is associated with this VPC",
                        group.name,
                        snapshot.vpc_label(group)
                    );
                    self.report(Severity::Warning, "other-vpc", id, None, message);
                }
                _ => {}
            }
        }
        let isolates = projected.is_isolated(id);
        if snapshot.is_isolated(id) && groups > 1 && after.groups.contains(&before.groups[0]) {
            let message =
                "it is isolated, and this admits traffic again; undo releases it, and isolate --allow admits a little";
            self.report(Severity::Danger, "ends-isolation", id, None, message);
        }
        for direction in Direction::BOTH.into_iter().filter(|_| !isolates) {
            let is_open = |eni: &Interface, side: &Snapshot| {
                eni.groups.iter().any(|id| {
                    side.group(id).is_none_or(|group| !group.rules.is_read() || admits(group, direction, side))
                })
            };
            if is_open(before, snapshot) && !is_open(after, projected) {
                self.report(
                    Severity::Danger,
                    "empties-direction",
                    id,
                    None,
                    format!("leaves it no {} rule", direction.adjective()),
                );
            }
        }
        self.access(&id.into(), edits);
        let changes = self.effects.iter().filter(|effect| effect.cause == id.into()).flat_map(|effect| &effect.changes);
        if isolates || changes.clone().any(|change| change.connections == Some(Connections::LiveOn)) {
            let message = "open, tracked connections outlive this; block ADDRESS cuts them at the other end";
            self.report(Severity::Warning, TRACKED, id, None, message);
        }
    }
}
