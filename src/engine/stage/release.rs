//! Staging the end of an isolation.

use super::attachments::{find_group_for, find_interfaces, interface_label};
use super::{Stager, groups};
use crate::analysis::access_path::AccessPart;
use crate::engine::{AttachmentChange, Edit, EditOrigin};
use crate::model::marks::FormerGroups;
use crate::model::text::some_of;
use crate::model::{Group, GroupId, Interface, Problem, refuse};

/// A request to give an isolated instance or interface its groups back.
#[derive(Clone, Debug)]
pub struct Release {
    pub target: String,
    /// The groups to give it, in place of those that it had.
    pub to: Vec<String>,
    /// The isolations that this machine's journals have, newest first. They stand in where AWS has no record.
    pub journalled: Vec<AttachmentChange>,
}

impl Release {
    pub fn stage(&self, stager: &mut Stager) -> Result<(), Problem> {
        let mut isolation_groups = Vec::new();
        for interface in find_interfaces(stager, &self.target)? {
            let staged = stager.changeset.take(&interface.id, is_isolation);
            if let Some(isolation) = stager.snapshot.isolation_of(&interface).cloned() {
                self.give_back(stager, &interface, &isolation)?;
                isolation_groups.push(isolation.id);
            } else if let Some(staged) = staged.as_ref().and_then(|edit| edit.change.attachment()) {
                isolation_groups.extend(staged.attached().filter(|id| id.is_staged()).cloned());
            } else {
                note_not_isolated(stager, &interface);
            }
        }

        isolation_groups.dedup();
        for id in &isolation_groups {
            if !stager.changeset.deletes(id)
                && let Err(problem) = groups::delete(stager, id)
            {
                stager.note(format!("The isolation group stays. {problem}"));
            }
        }
        Ok(())
    }

    /// A group that someone has attached during the isolation stays.
    fn give_back(&self, stager: &mut Stager, interface: &Interface, isolation: &Group) -> Result<(), Problem> {
        let former = self.groups_to_give(stager, interface, isolation)?;
        let staying = interface.groups.iter().filter(|id| **id != isolation.id);
        let change = AttachmentChange::between(&interface.id, &interface.groups, staying.chain(&former));
        stager.changeset.take(&interface.id, |edit| edit.change.attachment().is_some());
        if let Some(change) = change {
            stager.stage(change, EditOrigin::Asked);
        }
        Ok(())
    }

    fn groups_to_give(
        &self,
        stager: &Stager,
        interface: &Interface,
        isolation: &Group,
    ) -> Result<Vec<GroupId>, Problem> {
        if !self.to.is_empty() {
            return self.to.iter().map(|word| find_group_for(stager, interface, word)).collect();
        }
        let name = interface_label(stager, &interface.id);
        let Some(former) = self.former_groups(interface, isolation) else {
            refuse!(
                "AWS has no record of the groups that {name} had before it was isolated. Run release on the machine \
                 that isolated it, or name the groups with --to"
            )
        };
        let deleted = some_of(former.iter().filter(|id| stager.snapshot.lacks(id)), 5);
        if !deleted.is_empty() {
            let had = some_of(former.iter().map(|id| stager.snapshot.group_label(id)), usize::MAX);
            refuse!("{name} had the groups {had}, but someone has deleted {deleted}. Name its groups with --to");
        }
        Ok(former)
    }

    fn former_groups(&self, interface: &Interface, isolation: &Group) -> Option<Vec<GroupId>> {
        if let Some(FormerGroups(recorded)) = FormerGroups::find(isolation, &interface.id) {
            return Some(recorded);
        }
        let is_this_isolation = |change: &&AttachmentChange| {
            change.interface == interface.id && change.attached().any(|id| *id == isolation.id)
        };
        Some(self.journalled.iter().find(is_this_isolation)?.before.clone())
    }
}

fn is_isolation(edit: &Edit) -> bool {
    edit.change.attachment().is_some_and(|change| change.is_exclusive)
}

/// A release that waits to be kept has attached every group that the interface has now.
fn note_not_isolated(stager: &mut Stager, interface: &Interface) {
    let name = interface_label(stager, &interface.id);
    let mut caveat = String::new();
    if let Some(group) = interface.groups.first() {
        caveat = stager.unless_kept(&AccessPart::Attachment { interface: interface.id.clone(), group: group.clone() });
    }
    stager.note(format!("{name} is not isolated{caveat}"));
}
