//! Staging changes to the groups of interfaces.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::declare::{Declaration, Mode, declare};
use super::{Stager, groups};
use crate::engine::validate::check_unmanaged;
use crate::engine::{AttachmentChange, Change, Origin, Wants};
use crate::model::line::RuleLine;
use crate::model::text::{count, some_of, suggestion};
use crate::model::{Dataset, Group, GroupId, Interface, Problem, VpcId, refuse};

pub fn wants() -> Wants {
    let mut wants = Wants::to_edit_any();
    wants.need(Dataset::Interfaces);
    wants
}

/// The interfaces of the one instance with this ID or name, or the one interface with this ID or address.
fn target(stager: &Stager, word: &str) -> Result<Vec<Interface>, Problem> {
    let snapshot = stager.snapshot();
    if !snapshot.interfaces.is_read() {
        refuse!(
            "the network interfaces are unknown: {}",
            snapshot.interfaces.failure().unwrap_or("they were not read")
        );
    }
    let found = match word.parse::<IpAddr>() {
        Ok(address) => snapshot.all_interfaces().iter().filter(|eni| eni.has_address(address)).collect(),
        Err(_) => snapshot.interfaces_called(word),
    };
    let holders: BTreeSet<&str> = found.iter().map(|eni| eni.instance.as_deref().unwrap_or(eni.id.as_str())).collect();
    match holders.len() {
        0 => {
            let names = snapshot.all_interfaces().iter().filter_map(|eni| snapshot.instance_name(eni));
            refuse!("there is no instance or interface {word}{}", suggestion(word, names))
        }
        1 => found.into_iter().map(|eni| check_editable(stager, eni).map(|()| eni.clone())).collect(),
        several => refuse!("{word} names {several} instances or interfaces; give one of {}", some_of(holders, 20)),
    }
}

fn check_editable(stager: &Stager, interface: &Interface) -> Result<(), Problem> {
    if let (Some(owner), Some(caller)) = (&interface.owner, &stager.policy().verified_account)
        && owner != caller
    {
        refuse!("account {owner} owns {}, and only that account can change its groups", interface.id);
    }
    check_unmanaged(interface)
}

/// The groups that the interface was seen with, and those that it will have.
fn unstage(stager: &mut Stager, interface: &Interface) -> (Vec<GroupId>, Vec<GroupId>) {
    match stager.changeset.take(&interface.id, |_| true).map(|edit| edit.change) {
        Some(Change::Attachment(earlier)) => (earlier.before, earlier.after),
        _ => (interface.groups.clone(), interface.groups.clone()),
    }
}

pub fn change(stager: &mut Stager, word: &str, attach: &[String], detach: &[String]) -> Result<(), Problem> {
    let interface = match &target(stager, word)?[..] {
        [only] => only.clone(),
        several => refuse!(
            "{word} has {}; give one of {}",
            count(several.len(), "interface"),
            some_of(several.iter().map(|eni| &eni.id), 20)
        ),
    };
    let name = stager.snapshot.label_of(&(&interface.id).into()).into_owned();
    let (before, mut after) = unstage(stager, &interface);
    for (word, comes) in attach.iter().map(|word| (word, true)).chain(detach.iter().map(|word| (word, false))) {
        // A name means the group in the interface's own VPC, if there is one.
        let nearby = stager.snapshot.find_group_in(word, interface.vpc.as_ref().map(VpcId::as_str));
        let id = nearby.or_else(|_| stager.snapshot.find_group(word))?.id.clone();
        let label = stager.snapshot.group_label(&id).into_owned();
        let doubt = stager.unless_kept(|change| {
            change.attachment().is_some_and(|moved| moved.interface == interface.id && moved.moves(&id))
        });
        match (comes, after.contains(&id)) {
            (true, _) if stager.changeset.deletes(&id) => {
                refuse!("{label} is staged to be deleted; discard that first")
            }
            (true, true) => stager.note(format!("{name} has {label} already{doubt}")),
            (true, false) => after.push(id),
            (false, true) => after.retain(|other| *other != id),
            (false, false) => stager.note(format!("{name} does not have {label}{doubt}")),
        }
    }
    if after.is_empty() {
        refuse!("{name} must keep one group; attach another in its place, or isolate it");
    }
    if let Some(change) = AttachmentChange::between(&interface.id, &before, &after, false) {
        stager.stage(change, Origin::Asked);
    }
    Ok(())
}

pub fn isolate(stager: &mut Stager, word: &str, allowed: &[RuleLine]) -> Result<(), Problem> {
    let interfaces = target(stager, word)?;
    for interface in &interfaces {
        let group = isolation_group(stager, interface, &interfaces, allowed)?;
        let (before, _) = unstage(stager, interface);
        match AttachmentChange::between(&interface.id, &before, [&group], true) {
            Some(change) => stager.stage(change, Origin::Asked),
            None if !stager.changeset.of(&group).is_empty() => {}
            None => {
                let doubt = stager.unless_kept(|change| change.resource() == (&interface.id).into());
                stager
                    .note(format!("{} is isolated already{doubt}", stager.snapshot.label_of(&(&interface.id).into())));
            }
        }
    }
    let is_sibling = |eni: &&Interface| {
        eni.instance.is_some() && eni.instance == interfaces[0].instance && !interfaces.contains(eni)
    };
    let siblings = some_of(stager.snapshot.all_interfaces().iter().filter(is_sibling).map(|eni| &eni.id), 5);
    if !siblings.is_empty() {
        stager.note(format!(
            "Its instance also has {siblings}, which this leaves open; give the instance to isolate them all"
        ));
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
    let holder = interface.instance.as_deref().unwrap_or(interface.id.as_str());
    let vpc = interface.vpc.clone().or_else(|| stager.snapshot.group(interface.groups.first()?)?.vpc.clone());
    let name = format!("{}{holder}", Group::ISOLATION);
    let description = format!("Isolates {holder}");
    let wanted = Group { name, description, vpc, ..Group::default() }.with_rules(Vec::new());
    let earlier = stager.snapshot.groups().find(|group| group.is_namesake_of(&wanted)).map(|group| group.id.clone());
    let id = earlier.map_or_else(|| groups::stage_creation(stager, wanted), Ok)?;
    let is_stranger =
        |eni: &&Interface| !target.contains(eni) && (eni.instance.is_none() || eni.instance != interface.instance);
    if let Some(stranger) = stager.snapshot.interfaces_of(&id).into_iter().flatten().find(is_stranger) {
        refuse!("{} is on {} too; detach it there first", stager.snapshot.group_label(&id), stranger.id);
    }
    let mut rules = Vec::new();
    for line in allowed {
        rules.extend(super::lines::rules_of(stager, &id, line)?.into_iter().map(|rule| ("--allow", rule)));
    }
    let problems =
        declare(stager, &Declaration { group: id.clone(), mode: Mode::Exact, rules, removals: Origin::Asked });
    Problem::all(problems.into_iter().map(|(_, problem)| problem).collect()).map(|()| id)
}
