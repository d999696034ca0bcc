//! Staging deny entries in network ACLs.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::Stager;
use super::groups::find_vpc;
use crate::analysis::quota;
use crate::engine::validate::acl_overflow;
use crate::engine::{AclChange, AclOp, Change, Origin};
use crate::model::text::some_of;
use crate::model::{Acl, AclEntry, AclId, Direction, Family, Problem, Snapshot, Traffic, refuse};

/// Says so if the site is known to have nothing to block in.
pub fn lack(snapshot: &Snapshot, vpc: Option<&str>) -> Option<String> {
    match vpc {
        Some(word) => snapshot
            .vpcs
            .get()?
            .values()
            .all(|vpc| vpc.id.as_str() != word && vpc.name.as_deref() != Some(word))
            .then(|| format!("there is no VPC {word}")),
        None => snapshot.acls.get()?.is_empty().then(|| "there is no network ACL".to_owned()),
    }
}

/// The ACLs, as they will be, of one VPC or of all.
fn acls(stager: &mut Stager, vpc: Option<&str>) -> Result<Vec<Acl>, Problem> {
    if !stager.snapshot.acls.is_read() {
        refuse!("the network ACLs are unknown: {}", stager.snapshot.acls.failure().unwrap_or("they were not read"));
    }
    let vpc = vpc.map(|word| find_vpc(&stager.snapshot, Some(word))).transpose()?;
    let projected = stager.changeset.only(|edit| edit.change.acl_change().is_some()).projected(&stager.snapshot);
    let is_foreign = |acl: &Acl| acl.owner.as_ref().zip(stager.account()).is_some_and(|(owner, own)| owner != own);
    let in_vpc = projected.all_acls().iter().filter(|acl| vpc.is_none() || acl.vpc == vpc).cloned();
    let (foreign, own): (Vec<Acl>, Vec<Acl>) = in_vpc.partition(is_foreign);
    let foreign = some_of(foreign.iter().map(|acl| &acl.id), 5);
    match (own.is_empty(), foreign.is_empty()) {
        (true, true) => refuse!("there is no network ACL there"),
        (true, false) => refuse!("another account owns {foreign}, and only it can edit them"),
        (false, false) => stager.note(format!("Another account owns {foreign}, so their subnets are left out")),
        (false, true) => {}
    }
    Ok(own)
}

/// Stages it, or unstages its opposite.
fn stage(stager: &mut Stager, acl: &Acl, entry: AclEntry, op: AclOp) {
    if stager
        .changeset
        .take(&acl.id, |edit| edit.change.acl_change().is_some_and(|other| other.entry == entry))
        .is_none()
    {
        stager.stage(Change::Acl(AclChange { acl: acl.id.clone(), entry, op }), Origin::Asked);
    }
}

pub fn block(stager: &mut Stager, net: IpNet, vpc: Option<&str>) -> Result<(), Problem> {
    if let IpNet::V6(mapped) = net
        && let Some(address) = mapped.addr().to_ipv4_mapped()
    {
        refuse!(
            "{net} is how a server logs an IPv4 client, and no packet has it; block {address}/{}",
            mapped.prefix_len().saturating_sub(96)
        );
    }
    // An ACL without subnets filters nothing, but the default one gets each new subnet.
    for mut acl in acls(stager, vpc)?.into_iter().filter(|acl| acl.is_default || !acl.subnets.is_empty()) {
        let live = stager.snapshot.acl(&acl.id).unwrap_or(&acl).clone();
        for direction in Direction::BOTH {
            // A wider block does not stand in for this one, since it may be lifted first.
            if let Some(there) = acl.blocks_of(direction, net).find(|entry| entry.net == net) {
                let doubt = stager.unless_kept(|change| {
                    change.acl_change().is_some_and(|made| made.acl == acl.id && made.entry == *there)
                });
                stager.note(format!("{}: {net} is blocked already, by {there}{doubt}", acl.id));
                continue;
            }
            let leaving = live.blocks_of(direction, net).find(|entry| entry.net == net).map(|entry| entry.number);
            let Some(number) = leaving
                .or(acl.free_numbers(direction, Family::of(&net)).find(|number| live.at(direction, *number).is_none()))
            else {
                let first = acl.first_allow(direction, Family::of(&net));
                refuse!(
                    "{}: no {} number is free ahead of the allow at {first}; give that entry a higher number first",
                    acl.id,
                    direction.adjective()
                )
            };
            let entry = AclEntry { number, direction, allows: false, traffic: Traffic::All, net };
            acl.entries.push(entry.clone());
            if let Some(overflow) = acl_overflow(&acl, &entry, quota::acl_limit(&live, &stager.snapshot)) {
                refuse!("{}: {overflow}", acl.id);
            }
            stage(stager, &acl, entry, AclOp::Block);
        }
    }
    Ok(())
}

pub fn unblock(stager: &mut Stager, net: IpNet, vpc: Option<&str>) -> Result<(), Problem> {
    let acls = acls(stager, vpc)?;
    let before = stager.changeset.clone();
    for acl in &acls {
        for entry in acl.entries.iter().filter(|entry| entry.is_block() && entry.net == net) {
            stage(stager, acl, entry.clone(), AclOp::Remove);
        }
    }
    let mut wider_blocks: BTreeMap<IpNet, BTreeSet<&AclId>> = BTreeMap::new();
    for acl in &acls {
        let denies = Direction::BOTH.into_iter().flat_map(|direction| acl.blocks_of(direction, net));
        for entry in denies.filter(|entry| entry.net != net) {
            wider_blocks.entry(entry.net).or_default().insert(&acl.id);
        }
    }
    let wider: Vec<String> =
        wider_blocks.iter().map(|(range, acls)| format!("{range} in {}", some_of(acls, 5))).collect();
    let wider = (!wider.is_empty()).then(|| wider.join(", and of "));
    match (wider, stager.changeset == before) {
        (Some(wider), true) => refuse!("{net} is blocked only as a part of {wider}; unblock that range"),
        (Some(wider), false) => stager.note(format!("{net} stays blocked, as a part of {wider}")),
        (None, true) => {
            let doubt = stager.unless_kept(|change| change.acl_change().is_some_and(|made| made.entry.net == net));
            let blocked =
                acls.iter().flat_map(|acl| &acl.entries).filter(|entry| entry.is_block()).map(|entry| entry.net);
            let blocked = some_of(BTreeSet::from_iter(blocked), 10);
            let others = if blocked.is_empty() {
                "No range is blocked".to_owned()
            } else {
                format!("Blocked ranges: {blocked}")
            };
            stager.note(format!("{net} is not blocked{doubt}. {others}"));
        }
        (None, false) => {}
    }
    Ok(())
}
