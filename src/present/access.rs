//! Access that is gained or lost, and whom that affects, in words.

use std::collections::BTreeSet;

use super::{Line, Tone, line, name, plain, usage};
use crate::analysis::access::CoveringRule;
use crate::analysis::access_path::PathScope;
use crate::analysis::effect::{AccessChange, AccessShift, OpenConnections};
use crate::engine::AclChange;
use crate::model::text::{count, some_of};
use crate::model::{GroupId, Interface, ResourceId, Rule, RuleKey, Snapshot};
use crate::rollout::Prepared;

/// How many resources a line names before it only counts the rest.
pub const MOST_NAMED: usize = 40;

/// A rule's direction, traffic and peer.
pub fn rule_line(rule: &Rule, group: &GroupId, snapshot: &Snapshot) -> Line {
    plain(format!("{} {} ", rule.key.direction, rule.key.traffic))
        .then(name(Tone::Plain, snapshot.peer_label(rule, group)))
}

/// Whether the change makes no difference, because other rules admit all of its traffic.
pub fn has_no_effect(change: &AccessChange) -> bool {
    change.zones.is_empty() && !change.shared_with.is_empty()
}

/// What is gained or lost, worded to follow "gains" or "loses".
pub fn extent(change: &AccessChange, snapshot: &Snapshot) -> Line {
    if has_no_effect(change) {
        let reason = format!(": {} it", others_admit(change, snapshot));
        return plain("nothing by ").then(changed_rule(change, snapshot)).and(Tone::Plain, reason).in_tone(Tone::Dim);
    }

    let mut extent = changed_traffic(change, snapshot);
    let mut remarks = String::new();
    if !change.temporary_covers.is_empty() {
        let stopgaps = change.temporary_covers.iter().map(|cover| cover.label(&change.group, snapshot));
        remarks += &format!("; {} admits it only for now", some_of(stopgaps, 2));
    }
    if change.spared > 0 {
        remarks += &format!("; not on {} where another group admits it", count(change.spared, "interface"));
    }
    extent = extent.and(Tone::Plain, remarks);

    if change.connections == Some(OpenConnections::CutAtOnce) {
        extent = extent.and(Tone::Warning, "; open connections are cut at once");
    }
    extent
}

/// The traffic of the changed rule, less what other rules admit.
fn changed_traffic(change: &AccessChange, snapshot: &Snapshot) -> Line {
    if change.shared_with.is_empty() {
        return changed_rule(change, snapshot);
    }
    if let Some(rules) = remainder_as_rules(change) {
        let texts = rules.iter().map(|rule| rule_line(rule, &change.group, snapshot).text());
        return plain(some_of(texts, 2));
    }
    changed_rule(change, snapshot).and(Tone::Plain, format!(", except what {}", others_admit(change, snapshot)))
}

/// What no other rule admits, if that can be written as one or two rules.
fn remainder_as_rules(change: &AccessChange) -> Option<Vec<Rule>> {
    let mut pieces = Vec::new();
    for zone in &change.zones {
        pieces.extend(zone.as_rules()?);
    }
    if pieces.len() > 2 {
        return None;
    }
    pieces.dedup();

    let direction = change.rule.key.direction;
    Some(pieces.into_iter().map(|(traffic, peer)| Rule::new(RuleKey { direction, traffic, peer })).collect())
}

/// Names the other rules that admit the traffic, followed by "already admits" or "still admits".
fn others_admit(change: &AccessChange, snapshot: &Snapshot) -> String {
    let label = |cover: &CoveringRule| {
        let is_same_rule = cover.group == change.group && cover.rule.key == change.rule.key;
        if is_same_rule && matches!(change.via, PathScope::Entries(_)) {
            "another entry".to_owned()
        } else {
            cover.label(&change.group, snapshot)
        }
    };
    let others = some_of(change.shared_with.iter().map(label), 2);
    let tense = if change.shift == AccessShift::Gained { "already" } else { "still" };
    format!("{others} {tense} admits")
}

/// The change as a sentence that stands alone.
pub fn access_change(change: &AccessChange, snapshot: &Snapshot) -> String {
    let verb = if change.shift == AccessShift::Gained { "gains" } else { "loses" };
    let mut sentence = format!("{verb} {}", extent(change, snapshot).text());
    if change.connections == Some(OpenConnections::LiveOn) && !has_no_effect(change) {
        sentence += "; open connections live on";
    }
    sentence
}

/// The rule, or the part of it that comes or goes.
fn changed_rule(change: &AccessChange, snapshot: &Snapshot) -> Line {
    let AccessChange { rule, group, via, .. } = change;
    let part_of_peer = |part: String, relation: &str| {
        plain(format!("{} {} {part}", rule.key.direction, rule.key.traffic))
            .and(Tone::Dim, format!(" {relation} "))
            .then(name(Tone::Dim, snapshot.peer_label(rule, group)))
    };
    match via {
        PathScope::Whole => rule_line(rule, group, snapshot),
        PathScope::Entries(nets) => part_of_peer(some_of(nets, 3), "through"),
        PathScope::Member(id) => {
            let member = match snapshot.interface(id) {
                Some(interface) => snapshot.holder_of(interface),
                None => id.to_string(),
            };
            part_of_peer(member, "as one of")
        }
        PathScope::At(_) => {
            rule_line(rule, group, snapshot).and(Tone::Dim, " by ").then(name(Tone::Dim, snapshot.group_label(group)))
        }
    }
}

/// The interface or group that gains or loses the access.
pub fn subject(change: &AccessChange) -> ResourceId {
    match &change.via {
        PathScope::At(interface) => interface.into(),
        _ => (&change.group).into(),
    }
}

/// What a deny entry takes away, or its removal gives back.
pub fn of_deny(change: &AclChange, directions: &str) -> Line {
    let net = change.entry.net;
    if change.adds() {
        plain(format!("all traffic {directions} {net}")).and(Tone::Warning, "; open connections are cut at once")
    } else {
        plain(format!("traffic {directions} {net}, as far as the other entries and the groups admit it"))
    }
}

/// The access that a plan's deny entries take away or give back. There is one line for each ACL and range, which
/// covers both directions.
pub fn of_denies(prepared: &Prepared, shift: AccessShift) -> Vec<(ResourceId, Line)> {
    let acl_changes = prepared.merged.changeset.acl_changes();
    let shift_of = |change: &AclChange| if change.adds() { AccessShift::Lost } else { AccessShift::Gained };
    let mut changes: Vec<_> = acl_changes.filter(|change| shift_of(change) == shift).collect();
    changes.sort_by_key(|change| (&change.acl, change.entry.net, change.entry.direction));

    let mut lines = Vec::new();
    for same_range in changes.chunk_by(|a, b| a.acl == b.acl && a.entry.net == b.entry.net) {
        let mut directions: Vec<_> =
            same_range.iter().map(|change| change.entry.direction.pick("from", "to")).collect();
        directions.dedup();
        let first = same_range[0];
        lines.push(((&first.acl).into(), of_deny(first, &directions.join(" and "))));
    }
    lines
}

/// The subnets and interfaces whose access a plan changes.
pub fn affected(prepared: &Prepared) -> Vec<Line> {
    let snapshot = &prepared.snapshot;
    let changes = prepared.assessment.effects.iter().flat_map(|effect| &effect.changes);
    let subjects: BTreeSet<_> = changes.filter(|change| !has_no_effect(change)).map(subject).collect();

    let mut interfaces: Vec<&Interface> = Vec::new();
    let mut unknown = Vec::new();
    for subject in &subjects {
        match subject {
            ResourceId::Interface(id) => interfaces.extend(snapshot.interface(id)),
            ResourceId::Group(id) if let Some(found) = snapshot.interfaces_of(id) => interfaces.extend(found),
            _ => unknown.push(snapshot.label_of(subject)),
        }
    }
    interfaces.sort_by_key(|interface| &interface.id);
    interfaces.dedup_by(|a, b| a.id == b.id);

    let acl_changes = prepared.merged.changeset.acl_changes();
    let acls = acl_changes.filter_map(|change| snapshot.acl(&change.acl));
    let subnets: BTreeSet<_> = acls.flat_map(|acl| &acl.subnets).collect();

    let mut lines = Vec::new();
    if !subnets.is_empty() {
        lines.push(plain(format!("{}: {}", count(subnets.len(), "subnet"), some_of(&subnets, usize::MAX))));
    }
    if !unknown.is_empty() {
        lines.push(line(Tone::Warning, format!("interfaces unknown, of {}", some_of(&unknown, 3))));
    }
    if !interfaces.is_empty() {
        lines.push(plain(usage::holders(&interfaces, snapshot, MOST_NAMED)));
    }
    if lines.is_empty() {
        let nobody = if subjects.is_empty() { "nobody: no change in access" } else { "nobody yet: 0 interfaces" };
        lines.push(line(Tone::Dim, nobody));
    }
    lines
}
