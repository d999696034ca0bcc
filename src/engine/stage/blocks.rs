//! Staging deny entries in network ACLs.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};

use super::Stager;
use super::groups::find_vpc;
use crate::analysis::access_path::AccessPart;
use crate::analysis::quota;
use crate::engine::kinds::extension_of_block;
use crate::engine::validate::acl_overflow;
use crate::engine::{AclChange, Change, Edit, EditOrigin, Landed, MarkChange};
use crate::model::marks::{BlockMark, Marks};
use crate::model::text::some_of;
use crate::model::{Acl, AclEntry, AclId, Direction, Family, Problem, Snapshot, Traffic, refuse, time};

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

pub(super) fn is_foreign(stager: &Stager, acl: &Acl) -> bool {
    acl.owner.as_ref().zip(stager.account()).is_some_and(|(owner, caller)| owner != caller)
}

/// The ACLs, as they will be, of one VPC or of all.
fn editable_acls(stager: &mut Stager, vpc: Option<&str>) -> Result<Vec<Acl>, Problem> {
    if !stager.snapshot.acls.is_read() {
        refuse!("the network ACLs are unknown: {}", stager.snapshot.acls.failure().unwrap_or("they were not read"));
    }
    let vpc = vpc.map(|word| find_vpc(&stager.snapshot, Some(word))).transpose()?;
    let acl_edits = stager.changeset.only(|edit| matches!(edit.change, Change::Acl(_)));
    let projected = acl_edits.projected(&stager.snapshot);

    let in_vpc = projected.all_acls().iter().filter(|acl| vpc.is_none() || acl.vpc == vpc).cloned();
    let (foreign, own): (Vec<Acl>, Vec<Acl>) = in_vpc.partition(|acl| is_foreign(stager, acl));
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
fn stage(stager: &mut Stager, change: AclChange) {
    let is_of_same_entry = |edit: &Edit| matches!(&edit.change, Change::Acl(other) if other.entry == change.entry);
    let opposite = stager.changeset.take(&change.acl, is_of_same_entry);
    if opposite.is_none() {
        stager.stage(Change::Acl(change), EditOrigin::Asked);
    }
}

/// Takes back a staged extension of the block, and returns when that would have ended it.
fn unstage_extension(stager: &mut Stager, acl: &AclId, net: IpNet) -> Option<Option<Timestamp>> {
    let key = BlockMark::key(net);
    let is_its_extension = |edit: &Edit| matches!(&edit.change, Change::Mark(mark) if mark.after.contains_key(&key));
    Some(stager.changeset.take(acl, is_its_extension)?.change.expiry())
}

/// The later of two ends. `None` is never.
fn later(one: Option<Timestamp>, other: Option<Timestamp>) -> Option<Timestamp> {
    Some(one?.max(other?))
}

/// Which deny rules `unblock` may remove.
#[derive(Clone, Debug)]
pub enum UnblockScope {
    /// Those that have the mark of `block`, and those that this machine's journals say it made.
    MadeByBlock {
        journalled: Vec<AclChange>,
    },
    Any,
}

impl UnblockScope {
    /// `live` is the ACL as it was read. An entry that it lacks is only staged.
    fn includes(&self, live: &Acl, entry: &AclEntry) -> bool {
        let Self::MadeByBlock { journalled } = self else { return true };
        let is_journalled = journalled.iter().any(|block| block.acl == live.id && block.entry == *entry);
        is_journalled || live.mark_on(entry).is_some() || !live.entries.contains(entry)
    }
}

/// Denies all traffic with `net`, in both directions, in the ACLs of one VPC or of all.
pub fn block(
    stager: &mut Stager,
    net: IpNet,
    vpc: Option<&str>,
    lifetime: Option<SignedDuration>,
) -> Result<(), Problem> {
    if let IpNet::V6(mapped) = net
        && let Some(address) = mapped.addr().to_ipv4_mapped()
    {
        let length = mapped.prefix_len().saturating_sub(96);
        refuse!("{net} is an IPv4 address written as IPv6, as some servers log it. Block {address}/{length} instead");
    }
    let until = lifetime.map(|lifetime| time::to_the_second(time::after(stager.now(), lifetime)));
    for acl in editable_acls(stager, vpc)? {
        // An ACL without subnets filters nothing, but the default one gets each new subnet.
        if acl.is_default || !acl.subnets.is_empty() {
            block_in(stager, acl, net, until)?;
        }
    }
    Ok(())
}

/// `acl` is as it will be after the staged edits.
fn block_in(stager: &mut Stager, mut acl: Acl, net: IpNet, until: Option<Timestamp>) -> Result<(), Problem> {
    let live = stager.snapshot.acl(&acl.id).unwrap_or(&acl).clone();
    let before = stager.changeset.clone();
    let mut notes = Vec::new();
    for direction in Direction::BOTH {
        // A wider block does not stand in for this one, since it may be lifted first.
        if let Some(existing) = acl.blocks_of(direction, net).find(|entry| entry.net == net) {
            let deny = AccessPart::Deny { acl: acl.id.clone(), direction, net };
            let caveat = stager.unless_kept(&deny);
            let end = match live.mark_on(existing).and_then(|mark| mark.until) {
                Some(end) => format!(", until {}", time::rfc3339(end)),
                None if until.is_some() => ", and stays blocked permanently".to_owned(),
                None => String::new(),
            };
            notes.push(format!("{}: {net} is blocked already, by {existing}{end}{caveat}", acl.id));
            continue;
        }

        let number = number_for_block(&acl, &live, &numbers_to_avoid(stager, &live, direction, net), direction, net)?;
        let entry = AclEntry { number, direction, allows: false, traffic: Traffic::All, net };
        acl.entries.push(entry.clone());
        let limit = quota::acl_limit(&live, &stager.snapshot);
        if let Some(overflow) = acl_overflow(&acl, &entry, limit) {
            refuse!("{}: {overflow}", acl.id);
        }
        stage(stager, AclChange::block(&acl.id, entry, until));
    }

    prolong(stager, &live, net, until);
    if stager.changeset == before {
        stager.notes.extend(notes);
    }
    Ok(())
}

/// Makes the block of `net` last until then, whether it is live or staged. It never ends one sooner.
pub(super) fn prolong(stager: &mut Stager, live: &Acl, net: IpNet, mut until: Option<Timestamp>) {
    if let Some(staged_end) = unstage_extension(stager, &live.id, net) {
        until = later(until, staged_end);
    }

    let is_staged_deny = |change: &&AclChange| change.acl == live.id && change.entry.net == net && change.adds();
    let staged: Vec<AclChange> = stager.changeset.acl_changes().filter(is_staged_deny).cloned().collect();
    for deny in &staged {
        let end = later(deny.until, until);
        if end != deny.until {
            stager.changeset.take(&live.id, |edit| edit.change.acl_change() == Some(deny));
            stager.stage(Change::Acl(AclChange { until: end, ..deny.clone() }), EditOrigin::Asked);
        }
    }

    // A new deny rule brings a new mark with it.
    if staged.is_empty()
        && let Some(extension) = extension_of_block(live, net, until)
    {
        stager.stage(Change::Mark(extension), EditOrigin::Asked);
    }
}

/// Removes the deny rules that the mark claims. If they are gone already, it removes the mark.
pub(super) fn lift(stager: &mut Stager, live: &Acl, mark: &BlockMark) {
    let key = BlockMark::key(mark.net);
    let entries: Vec<&AclEntry> = live.entries.iter().filter(|entry| mark.claims(entry)).collect();
    let mut removals: Vec<Change> = entries.iter().map(|entry| Change::Acl(AclChange::removal(live, entry))).collect();
    if let Some(value) = live.tags.marks().get(&key)
        && entries.is_empty()
    {
        let marks = Marks::from([(key, value.clone())]);
        removals.push(Change::Mark(MarkChange::removing((&live.id).into(), marks)));
    }
    for removal in removals {
        if !stager.changeset.changes().any(|staged| *staged == removal) {
            stager.stage(removal, EditOrigin::Asked);
        }
    }
}

/// Numbers that are free, but may not be in a moment, or would tie a new block to the mark of an old one.
fn numbers_to_avoid(stager: &Stager, live: &Acl, direction: Direction, net: IpNet) -> Vec<i32> {
    let old_mark = live.block_marks().find(|mark| mark.net == net);
    let mut numbers = Vec::from_iter(old_mark.and_then(|mark| mark.numbers.get(&direction).copied()));
    if let Some(lag) = stager.basis.own.lag(stager.basis.snapshot, stager.now()) {
        let expected = lag.expected.acl(&live.id).into_iter().flat_map(|acl| &acl.entries);
        numbers.extend(expected.filter(|entry| entry.direction == direction).map(|entry| entry.number));
    }
    numbers
}

/// A block that is staged to be removed keeps its number. A new one gets the lowest that is free now and afterwards.
fn number_for_block(
    staged: &Acl,
    live: &Acl,
    avoided: &[i32],
    direction: Direction,
    net: IpNet,
) -> Result<i32, Problem> {
    if let Some(being_removed) = live.blocks_of(direction, net).find(|entry| entry.net == net) {
        return Ok(being_removed.number);
    }
    let family = Family::of(&net);
    let free = || staged.free_numbers(direction, family).filter(|number| live.at(direction, *number).is_none());
    let Some(number) = free().find(|number| !avoided.contains(number)).or_else(|| free().next()) else {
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

/// Refuses to undo a block that someone has made anew since `ended`. It has the same deny rules, but it is theirs.
pub fn check_not_blocked_again(landed: &[Landed], ended: Timestamp, snapshot: &Snapshot) -> Result<(), Problem> {
    for block in landed.iter().filter_map(|landed| landed.change.acl_change()).filter(|change| change.adds()) {
        let mark = snapshot.acl(&block.acl).and_then(|acl| acl.mark_on(&block.entry));
        if let Some(BlockMark { net, note, .. }) = mark.filter(|mark| mark.note.since > ended) {
            let why = note.why.map(|why| format!(" ({why})")).unwrap_or_default();
            refuse!("{} has blocked {net} again since that run{why}. To lift that block, run unblock", note.by);
        }
    }
    Ok(())
}

/// Removes the blocks of exactly `net`, and says if a wider block still covers it.
pub fn unblock(stager: &mut Stager, net: IpNet, vpc: Option<&str>, scope: &UnblockScope) -> Result<(), Problem> {
    let acls = editable_acls(stager, vpc)?;
    let before = stager.changeset.clone();
    let mut left_alone = BTreeSet::new();
    for acl in &acls {
        let live = stager.snapshot.acl(&acl.id).unwrap_or(acl).clone();
        unstage_extension(stager, &acl.id, net);
        for entry in acl.entries.iter().filter(|entry| entry.is_block() && entry.net == net) {
            if scope.includes(&live, entry) {
                stage(stager, AclChange::removal(&live, entry));
            } else {
                left_alone.insert(&acl.id);
            }
        }
    }

    let is_unchanged = stager.changeset == before;
    if !left_alone.is_empty() {
        let message = format!(
            "{net} stays blocked in {}, because sgtui has no record that `block` made those deny rules. They may be \
             someone's lasting policy. To remove them anyway, add --any",
            some_of(left_alone, 5)
        );
        if is_unchanged {
            refuse!("{message}");
        }
        stager.note(message);
    }
    match describe_wider_blocks(&acls, net) {
        Some(wider) if is_unchanged => {
            refuse!("{net} is blocked as a part of the wider range {wider}. To let it in, unblock that range")
        }
        Some(wider) => stager.note(format!("{net} stays blocked, as a part of {wider}")),
        None if is_unchanged => {
            let mut caveats = BTreeSet::new();
            for acl in &acls {
                for direction in Direction::BOTH {
                    caveats.insert(stager.unless_kept(&AccessPart::Deny { acl: acl.id.clone(), direction, net }));
                }
            }
            let caveat = caveats.pop_last().unwrap_or_default();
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
