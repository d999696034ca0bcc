//! What a plan's deny rules in network ACLs block, or no longer block.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use jiff::Timestamp;

use super::sentence::AccessOutcome;
use super::{MOST_NAMED, SitePlan, VerdictItem, sites_in_brief};
use crate::engine::{AclChange, Change};
use crate::model::marks::BlockMark;
use crate::model::text::{count, some_of};
use crate::model::{AclEntry, AclId, Direction, ResourceId, SiteName, time};
use crate::present::{Tone, line, plain};
use crate::rollout::Prepared;

/// The ACLs that get or lose the same denies.
#[derive(Default)]
struct BlockedRange<'a> {
    acls: Vec<String>,
    sites: Vec<&'a SiteName>,
    /// When the first of them ends, if any is temporary.
    until: Option<Timestamp>,
}

/// A point for each range, which covers both directions and every ACL.
pub fn points(plans: &[SitePlan], outcome: AccessOutcome) -> Vec<VerdictItem> {
    let mut ranges: BTreeMap<(IpNet, BTreeSet<Direction>), BlockedRange> = BTreeMap::new();
    for plan in plans {
        let mut directions: BTreeMap<(&AclId, IpNet), BTreeSet<Direction>> = BTreeMap::new();
        for change in plan.prepared.merged.changeset.acl_changes() {
            if change.adds() == (outcome == AccessOutcome::Closes) && wider_block(change, plan.prepared).is_none() {
                directions.entry((&change.acl, change.entry.net)).or_default().insert(change.entry.direction);
            }
        }
        for ((acl, net), directions) in directions {
            let range = ranges.entry((net, directions)).or_default();
            range.acls.push(plan.prepared.snapshot.label_of(&ResourceId::from(acl)).into_owned());
            let denies = plan.prepared.merged.changeset.acl_changes().filter(|deny| deny.entry.net == net);
            range.until = denies.filter_map(|deny| deny.until).chain(range.until).min();
            range.sites.extend(plan.site);
            range.sites.dedup();
        }
    }
    ranges.iter().map(|((net, directions), range)| point(*net, directions, range, outcome)).collect()
}

/// A point for each temporary block that will last longer, or end sooner.
pub fn retimed(prepared: &Prepared) -> Vec<VerdictItem> {
    let mut sentences = BTreeSet::new();
    for change in prepared.merged.changeset.changes() {
        let Change::Mark(change) = change else { continue };
        let Some((_, BlockMark { net, until, .. })) = change.retimed_block() else { continue };
        sentences.insert(match until {
            Some(until) => format!("{net} will stay blocked until {}.", time::rfc3339(until)),
            None => format!("The block of {net} will no longer end by itself. It stays until someone lifts it."),
        });
    }
    sentences.into_iter().map(|sentence| VerdictItem::of(plain(sentence))).collect()
}

/// For a deny that goes, the wider range that stays blocked in its place.
fn wider_block(change: &AclChange, prepared: &Prepared) -> Option<IpNet> {
    if change.adds() {
        return None;
    }
    let is_lifted = |entry: &AclEntry| {
        let mut changes = prepared.merged.changeset.acl_changes();
        changes.any(|other| !other.adds() && other.acl == change.acl && other.entry == *entry)
    };
    let mut blocks = prepared.snapshot.acl(&change.acl)?.blocks_of(change.entry.direction, change.entry.net);
    blocks.find(|entry| !is_lifted(entry)).map(|entry| entry.net)
}

/// A point for each range that is unblocked to no effect.
pub fn still_blocked(prepared: &Prepared) -> Vec<VerdictItem> {
    let mut acls: BTreeMap<(IpNet, IpNet), BTreeSet<&AclId>> = BTreeMap::new();
    for change in prepared.merged.changeset.acl_changes() {
        if let Some(wider) = wider_block(change, prepared) {
            acls.entry((change.entry.net, wider)).or_default().insert(&change.acl);
        }
    }
    let mut points = Vec::new();
    for ((net, wider), acls) in acls {
        let acls = count(acls.len(), "network ACL");
        points.push(VerdictItem::of(plain(format!("{net} stays blocked in {acls}, as a part of {wider}."))));
    }
    points
}

fn point(net: IpNet, directions: &BTreeSet<Direction>, range: &BlockedRange, outcome: AccessOutcome) -> VerdictItem {
    let ways: Vec<&str> = directions.iter().map(|direction| direction.pick("from", "to")).collect();
    let ways = ways.join(" and ");
    let mut more = Vec::new();
    let acls = match &range.acls[..] {
        [only] => format!("the network ACL {only}"),
        several => {
            more.push(line(Tone::Dim, format!("  The ACLs are {}.", some_of(several, MOST_NAMED))));
            count(several.len(), "network ACL")
        }
    };

    let is_blocked = outcome == AccessOutcome::Closes;
    let mut sentence = if is_blocked {
        plain(format!("All traffic {ways} {net} will be blocked by {acls}"))
    } else {
        plain(format!("Traffic {ways} {net} will no longer be blocked by {acls}"))
    };
    if !range.sites.is_empty() {
        sentence = sentence.and(Tone::Plain, ", in ").then(sites_in_brief(&range.sites));
    }
    if let Some(until) = range.until.filter(|_| is_blocked) {
        sentence = sentence.and(Tone::Plain, format!(", until {}", time::rfc3339(until)));
    }
    let ending = if is_blocked {
        plain(". ").and(Tone::Warning, "Open connections are cut at once.")
    } else {
        plain(". The other ACL rules and the security groups decide what gets through.")
    };
    VerdictItem { line: sentence.then(ending), code: None, more }
}
