//! Staging deny entries in network ACLs.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;

use super::Stager;
use super::groups::find_vpc;
use crate::analysis::access_path::AccessPart;
use crate::analysis::quota;
use crate::engine::validate::acl_overflow;
use crate::engine::{AclChange, AclOp, Change, Edit, EditOrigin};
use crate::model::text::some_of;
use crate::model::{Acl, AclEntry, AclId, Direction, Family, Problem, Snapshot, Traffic, refuse};

/// Why nothing can be blocked here, if the site is known to lack the VPC or to have no ACL.
pub fn why_nowhere_to_block(snapshot: &Snapshot, vpc: Option<&str>) -> Option<String> {
    let Some(word) = vpc else {
        let acls = snapshot.acls.get()?;
        return acls.is_empty().then(|| "there is no network ACL".to_owned());
    };
    let vpcs = snapshot.vpcs.get()?;
    let exists = vpcs.values().any(|vpc| vpc.id.as_str() == word || vpc.name.as_deref() == Some(word));
    if exists { None } else { Some(format!("there is no VPC {word}")) }
}

/// The ACLs, as they will be, of one VPC or of all.
fn editable_acls(stager: &mut Stager, vpc: Option<&str>) -> Result<Vec<Acl>, Problem> {
    if !stager.snapshot.acls.is_read() {
        refuse!("the network ACLs are unknown: {}", stager.snapshot.acls.failure().unwrap_or("they were not read"));
    }
    let vpc = vpc.map(|word| find_vpc(&stager.snapshot, Some(word))).transpose()?;
    let acl_edits = stager.changeset.only(|edit| matches!(edit.change, Change::Acl(_)));
    let projected = acl_edits.projected(&stager.snapshot);

    let is_foreign = |acl: &Acl| match (&acl.owner, stager.account()) {
        (Some(owner), Some(caller)) => owner != caller,
        _ => false,
    };
    let in_vpc = projected.all_acls().iter().filter(|acl| vpc.is_none() || acl.vpc == vpc).cloned();
    let (foreign, own): (Vec<Acl>, Vec<Acl>) = in_vpc.partition(is_foreign);
    let foreign = some_of(foreign.iter().map(|acl| &acl.id), 5);
    if own.is_empty() && foreign.is_empty() {
        refuse!("that VPC has no network ACL");
    }
    if own.is_empty() {
        refuse!("another account owns {foreign}, and only that account can change them");
    }
    if !foreign.is_empty() {
        stager.note(format!("Another account owns {foreign}, so the subnets behind them are not changed"));
    }
    Ok(own)
}

/// Stages the change to an entry. If the opposite change is staged, the two cancel out.
fn stage(stager: &mut Stager, acl: &Acl, entry: AclEntry, op: AclOp) {
    let is_of_same_entry = |edit: &Edit| matches!(&edit.change, Change::Acl(other) if other.entry == entry);
    let opposite = stager.changeset.take(&acl.id, is_of_same_entry);
    if opposite.is_none() {
        stager.stage(Change::Acl(AclChange { op, ..AclChange::removal(acl, &entry) }), EditOrigin::Asked);
    }
}

/// Denies all traffic with `net`, in both directions, in the ACLs of one VPC or of all.
pub fn block(stager: &mut Stager, net: IpNet, vpc: Option<&str>) -> Result<(), Problem> {
    if let IpNet::V6(mapped) = net
        && let Some(address) = mapped.addr().to_ipv4_mapped()
    {
        let length = mapped.prefix_len().saturating_sub(96);
        refuse!("{net} is an IPv4 address written as IPv6, as some servers log it. Block {address}/{length} instead");
    }
    for acl in editable_acls(stager, vpc)? {
        // An ACL without subnets filters nothing, but the default one gets each new subnet.
        if acl.is_default || !acl.subnets.is_empty() {
            block_in(stager, acl, net)?;
        }
    }
    Ok(())
}

/// `acl` is as it will be after the staged edits.
fn block_in(stager: &mut Stager, mut acl: Acl, net: IpNet) -> Result<(), Problem> {
    let live = stager.snapshot.acl(&acl.id).unwrap_or(&acl).clone();
    for direction in Direction::BOTH {
        // A wider block does not stand in for this one, since it may be lifted first.
        if let Some(existing) = acl.blocks_of(direction, net).find(|entry| entry.net == net) {
            let deny = AccessPart::Deny { acl: acl.id.clone(), direction, net };
            let caveat = stager.unless_kept(|part| *part == deny);
            stager.note(format!("{}: {net} is blocked already, by {existing}{caveat}", acl.id));
            continue;
        }

        let number = number_for_block(&acl, &live, direction, net)?;
        let entry = AclEntry { number, direction, allows: false, traffic: Traffic::All, net };
        acl.entries.push(entry.clone());
        let limit = quota::acl_limit(&live, &stager.snapshot);
        if let Some(overflow) = acl_overflow(&acl, &entry, limit) {
            refuse!("{}: {overflow}", acl.id);
        }
        stage(stager, &acl, entry, AclOp::Block);
    }
    Ok(())
}

/// A block that is staged to be removed keeps its number. A new one gets the lowest that is free now and afterwards.
fn number_for_block(staged: &Acl, live: &Acl, direction: Direction, net: IpNet) -> Result<i32, Problem> {
    if let Some(being_removed) = live.blocks_of(direction, net).find(|entry| entry.net == net) {
        return Ok(being_removed.number);
    }
    let family = Family::of(&net);
    let free = staged.free_numbers(direction, family).find(|number| live.at(direction, *number).is_none());
    let Some(number) = free else {
        let first = staged.first_allow(direction, family);
        refuse!(
            "{} has no free {} rule number before its allow rule {first}, so a deny rule would have no effect. \
             Give that allow rule a higher number first",
            staged.id,
            direction.adjective()
        )
    };
    Ok(number)
}

/// Removes the blocks of exactly `net`, and says if a wider block still covers it.
pub fn unblock(stager: &mut Stager, net: IpNet, vpc: Option<&str>) -> Result<(), Problem> {
    let acls = editable_acls(stager, vpc)?;
    let before = stager.changeset.clone();
    for acl in &acls {
        for entry in acl.entries.iter().filter(|entry| entry.is_block() && entry.net == net) {
            stage(stager, acl, entry.clone(), AclOp::Remove);
        }
    }

    let is_unchanged = stager.changeset == before;
    match describe_wider_blocks(&acls, net) {
        Some(wider) if is_unchanged => {
            refuse!("{net} is blocked as a part of the wider range {wider}. To let it in, unblock that range")
        }
        Some(wider) => stager.note(format!("{net} stays blocked, as a part of {wider}")),
        None if is_unchanged => {
            let caveat =
                stager.unless_kept(|part| matches!(part, AccessPart::Deny { net: denied, .. } if *denied == net));
            stager.note(format!("{net} is not blocked{caveat}. {}", describe_blocked_ranges(&acls)));
        }
        None => {}
    }
    Ok(())
}

/// The blocked ranges that contain `net` and more, each with its ACLs.
fn describe_wider_blocks(acls: &[Acl], net: IpNet) -> Option<String> {
    let mut acls_by_range: BTreeMap<IpNet, BTreeSet<&AclId>> = BTreeMap::new();
    for acl in acls {
        for direction in Direction::BOTH {
            for entry in acl.blocks_of(direction, net).filter(|entry| entry.net != net) {
                acls_by_range.entry(entry.net).or_default().insert(&acl.id);
            }
        }
    }
    if acls_by_range.is_empty() {
        return None;
    }
    let ranges: Vec<String> =
        acls_by_range.iter().map(|(range, acls)| format!("{range} in {}", some_of(acls, 5))).collect();
    Some(ranges.join(", and of "))
}

fn describe_blocked_ranges(acls: &[Acl]) -> String {
    let entries = acls.iter().flat_map(|acl| &acl.entries);
    let blocked: BTreeSet<IpNet> = entries.filter(|entry| entry.is_block()).map(|entry| entry.net).collect();
    if blocked.is_empty() {
        return "No range is blocked".to_owned();
    }
    format!("Blocked ranges: {}", some_of(blocked, 10))
}
