//! Staging changes to the groups of interfaces.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::declare::{Declaration, DeclareMode, declare_or_refuse};
use super::{Stager, groups};
use crate::analysis::access_path::AccessPart;
use crate::engine::validate::check_unmanaged;
use crate::engine::{AttachmentChange, Change, EditOrigin, Landed, ReadSet};
use crate::model::line::RuleLine;
use crate::model::text::{count, some_of, suggestion};
use crate::model::{Dataset, Group, GroupId, Interface, InterfaceId, Problem, Snapshot, VpcId, refuse};

/// What must be read to change the groups of an interface.
pub fn read_set() -> ReadSet {
    let mut read_set = ReadSet::to_edit_any();
    read_set.need(Dataset::Interfaces);
    read_set
}

/// The interfaces of the one instance with this ID or name, or the one interface with this ID or address.
pub(super) fn find_interfaces(stager: &Stager, word: &str) -> Result<Vec<Interface>, Problem> {
    let snapshot = stager.snapshot();
    if !snapshot.interfaces.is_read() {
        let cause = snapshot.interfaces.failure().unwrap_or("they were not read");
        refuse!("sgtui could not read the network interfaces: {cause}");
    }

    let found = match word.parse::<IpAddr>() {
        Ok(address) => snapshot.all_interfaces().iter().filter(|eni| eni.has_address(address)).collect(),
        Err(_) => snapshot.interfaces_called(word),
    };
    let holders: BTreeSet<&str> = found.iter().map(|eni| instance_or_own_id(eni)).collect();
    if holders.is_empty() {
        let names = snapshot.all_interfaces().iter().filter_map(|eni| snapshot.instance_name(eni));
        refuse!("there is no instance or interface {word}{}", suggestion(word, names));
    }
    if holders.len() > 1 {
        refuse!("{} instances or interfaces are called {word}. Give one of {}", holders.len(), some_of(&holders, 20));
    }

    for interface in &found {
        check_editable(stager, interface)?;
    }
    Ok(found.into_iter().cloned().collect())
}

fn instance_or_own_id(interface: &Interface) -> &str {
    interface.instance.as_deref().unwrap_or(interface.id.as_str())
}

pub(super) fn interface_label(stager: &Stager, id: &InterfaceId) -> String {
    stager.snapshot.label_of(&id.into()).into_owned()
}

fn check_editable(stager: &Stager, interface: &Interface) -> Result<(), Problem> {
    if let (Some(owner), Some(caller)) = (&interface.owner, &stager.review_context().settings.verified_account)
        && owner != caller
    {
        refuse!("account {owner} owns {}, and only that account can change its groups", interface.id);
    }
    check_unmanaged(interface)
}

/// The groups of one interface.
struct AttachedGroups {
    /// As they were read.
    before: Vec<GroupId>,
    /// As they will be.
    after: Vec<GroupId>,
}

#[derive(Clone, Copy)]
enum AttachAction {
    Attach,
    Detach,
}

/// Takes the interface's edit out of the changeset, so that a new edit can build on it.
fn unstage(stager: &mut Stager, interface: &Interface) -> AttachedGroups {
    let earlier = stager.changeset.take(&interface.id, |_| true);
    match earlier.map(|edit| edit.change) {
        Some(Change::Attachment(earlier)) => AttachedGroups { before: earlier.before, after: earlier.after },
        _ => AttachedGroups { before: interface.groups.clone(), after: interface.groups.clone() },
    }
}

/// A name means the group in the interface's own VPC, if there is one.
pub(super) fn find_group_for(stager: &Stager, interface: &Interface, word: &str) -> Result<GroupId, Problem> {
    let vpc = interface.vpc.as_ref().map(VpcId::as_str);
    match stager.snapshot.find_group_in(word, vpc) {
        Ok(group) => Ok(group.id.clone()),
        Err(_) => stager.group_id(word),
    }
}

/// Attaches groups to one interface, and detaches others.
pub fn change(stager: &mut Stager, word: &str, attach: &[String], detach: &[String]) -> Result<(), Problem> {
    let interfaces = find_interfaces(stager, word)?;
    let [interface] = &interfaces[..] else {
        let choices = some_of(interfaces.iter().map(|eni| &eni.id), 20);
        refuse!("{word} has {}. Give one of {choices}", count(interfaces.len(), "interface"))
    };
    let name = interface_label(stager, &interface.id);
    let AttachedGroups { before, mut after } = unstage(stager, interface);

    let attachments = attach.iter().map(|word| (AttachAction::Attach, word));
    let detachments = detach.iter().map(|word| (AttachAction::Detach, word));
    for (action, word) in attachments.chain(detachments) {
        let id = find_group_for(stager, interface, word)?;
        let label = stager.snapshot.group_label(&id).into_owned();
        let needs_no_edit = after.contains(&id) == matches!(action, AttachAction::Attach);
        let caveat = if needs_no_edit { unless_kept(stager, interface, &id) } else { String::new() };
        match action {
            AttachAction::Attach if stager.changeset.deletes(&id) => {
                refuse!("{label} is staged to be deleted; discard that first")
            }
            AttachAction::Attach if after.contains(&id) => {
                stager.note(format!("{name} already has the group {label}{caveat}"))
            }
            AttachAction::Attach => after.push(id),
            AttachAction::Detach if after.contains(&id) => after.retain(|other| *other != id),
            AttachAction::Detach => stager.note(format!("{name} does not have the group {label}{caveat}")),
        }
    }

    if after.is_empty() {
        refuse!(
            "{name} would have no group left, which AWS does not allow. To swap groups, run `attach {0} NEW-GROUP \
             --instead-of OLD-GROUP`. To cut it off, run `isolate {0}`",
            interface.id
        );
    }
    if let Some(change) = AttachmentChange::between(&interface.id, &before, &after) {
        stager.stage(change, EditOrigin::Asked);
    }
    Ok(())
}

/// Replaces all the groups of an instance or an interface with one that has only the `allowed` rules.
pub fn isolate(stager: &mut Stager, word: &str, allowed: &[RuleLine]) -> Result<(), Problem> {
    let interfaces = find_interfaces(stager, word)?;
    for interface in &interfaces {
        let group = isolation_group(stager, interface, &interfaces, allowed)?;
        let before = unstage(stager, interface).before;
        if let Some(change) = AttachmentChange::to_only(&interface.id, &before, &group) {
            stager.stage(change, EditOrigin::Asked);
            continue;
        }
        // This also refuses to rely on a colleague's isolation that may be reverted.
        let caveat = unless_kept(stager, interface, &group);
        if stager.changeset.of(&group).is_empty() {
            let name = interface_label(stager, &interface.id);
            stager.note(format!("{name} is isolated already{caveat}"));
        }
    }

    let is_sibling = |eni: &&Interface| {
        eni.instance.is_some() && eni.instance == interfaces[0].instance && !interfaces.contains(eni)
    };
    let siblings = stager.snapshot.all_interfaces().iter().filter(is_sibling);
    let siblings = some_of(siblings.map(|eni| &eni.id), 5);
    if !siblings.is_empty() {
        stager.note(format!(
            "The same instance also has {siblings}, which will not be isolated. To isolate them all, name the \
             instance instead"
        ));
    }
    Ok(())
}

/// Refuses to undo a change of groups beneath an isolation. It would pass for undone, and the release would bring it back.
pub fn check_not_isolated_since(landed: &[Landed], snapshot: &Snapshot) -> Result<(), Problem> {
    let changes: Vec<&AttachmentChange> = landed.iter().filter_map(|landed| landed.change.attachment()).collect();
    for change in &changes {
        let Some(interface) = snapshot.interface(&change.interface) else { continue };
        let isolation = interface.groups.iter().find(|id| snapshot.group(id).is_some_and(Group::isolates));
        let Some(isolation) = isolation else { continue };
        if !changes.iter().any(|change| change.interface == interface.id && change.after.contains(isolation)) {
            refuse!(
                "{} has been isolated since that run. Run release first, and then undo this run",
                snapshot.holder_of(interface)
            );
        }
    }
    Ok(())
}

/// Each target has a group of its own, so that what one is allowed does not reach another.
fn isolation_group(
    stager: &mut Stager,
    interface: &Interface,
    target: &[Interface],
    allowed: &[RuleLine],
) -> Result<GroupId, Problem> {
    let holder = instance_or_own_id(interface);
    let vpc = interface.vpc.clone().or_else(|| {
        let first_group = stager.snapshot.group(interface.groups.first()?)?;
        first_group.vpc.clone()
    });
    let name = format!("{}{holder}", Group::ISOLATION);
    let description = format!("Isolates {holder}");
    let wanted = Group { name, description, vpc, ..Group::default() }.with_rules(Vec::new());

    let existing = stager.snapshot.groups().find(|group| group.has_same_name_as(&wanted));
    let id = match existing {
        Some(group) => group.id.clone(),
        None => groups::stage_creation(stager, wanted)?,
    };

    // A staged release would delete the group.
    stager.changeset.take(&id, |edit| edit.change.deletes());

    let is_unrelated =
        |eni: &&Interface| !target.contains(eni) && (eni.instance.is_none() || eni.instance != interface.instance);
    let members = stager.snapshot.interfaces_of(&id).unwrap_or_default();
    if let Some(unrelated) = members.into_iter().find(is_unrelated) {
        refuse!("{} is also attached to {}. Detach it there first", stager.snapshot.group_label(&id), unrelated.id);
    }

    let mut rules = Vec::new();
    for line in allowed {
        for rule in super::lines::rules_of(stager, &id, line)? {
            rules.push(("--allow", rule));
        }
    }
    let declaration = Declaration { group: id.clone(), mode: DeclareMode::Exact, rules, removals: EditOrigin::Asked };
    declare_or_refuse(stager, &declaration)?;
    Ok(id)
}

/// The end of a note about a group on an interface, if a run that is not yet kept attached or detached that group.
fn unless_kept(stager: &mut Stager, interface: &Interface, group: &GroupId) -> String {
    let attachment = AccessPart::Attachment { interface: interface.id.clone(), group: group.clone() };
    stager.unless_kept(&attachment)
}
