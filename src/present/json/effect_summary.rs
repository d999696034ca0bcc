//! The `summary` of an effect. Scripts read it, so it keeps its terse form, whatever the review says.

use crate::analysis::access::CoveringRule;
use crate::analysis::access_path::PathScope;
use crate::analysis::effect::{AccessChange, AccessShift, OpenConnections};
use crate::engine::AclChange;
use crate::model::Snapshot;
use crate::model::text::{count, some_of};

pub fn of_access(change: &AccessChange, snapshot: &Snapshot) -> String {
    let verb = if change.shift == AccessShift::Gained { "gains" } else { "loses" };
    if change.has_no_effect() {
        return format!("{verb} nothing by {}: {} it", changed_rule(change, snapshot), others_admit(change, snapshot));
    }

    let mut summary = format!("{verb} {}", changed_traffic(change, snapshot));
    if !change.temporary_covers.is_empty() {
        let stopgaps = change.temporary_covers.iter().map(|cover| cover.label(&change.group, snapshot));
        summary += &format!("; {} admits it only for now", some_of(stopgaps, 2));
    }
    if change.spared > 0 {
        summary += &format!("; not on {} where another group admits it", count(change.spared, "interface"));
    }
    match change.connections {
        Some(OpenConnections::CutAtOnce) => summary += "; open connections are cut at once",
        Some(OpenConnections::LiveOn) => summary += "; open connections live on",
        None => {}
    }
    summary
}

pub fn of_deny(change: &AclChange) -> String {
    let way = change.entry.direction.pick("from", "to");
    let net = change.entry.net;
    if change.adds() {
        format!("loses all traffic {way} {net}; open connections are cut at once")
    } else {
        format!("gains traffic {way} {net}, as far as the other entries and the groups admit it")
    }
}

/// The traffic of the changed rule, less what other rules admit.
fn changed_traffic(change: &AccessChange, snapshot: &Snapshot) -> String {
    if change.shared_with.is_empty() {
        return changed_rule(change, snapshot);
    }
    match change.remainder_as_rules() {
        Some(rules) => some_of(rules.iter().map(|rule| snapshot.rule_label(rule, &change.group)), 2),
        None => format!("{}, except what {}", changed_rule(change, snapshot), others_admit(change, snapshot)),
    }
}

/// Names the other rules that admit the traffic, followed by "already admits" or "still admits".
fn others_admit(change: &AccessChange, snapshot: &Snapshot) -> String {
    let label = |cover: &CoveringRule| {
        if change.is_another_entry(cover) { "another entry".to_owned() } else { cover.label(&change.group, snapshot) }
    };
    let others = some_of(change.shared_with.iter().map(label), 2);
    let tense = if change.shift == AccessShift::Gained { "already" } else { "still" };
    format!("{others} {tense} admits")
}

/// The rule, or the part of it that comes or goes.
fn changed_rule(change: &AccessChange, snapshot: &Snapshot) -> String {
    let AccessChange { rule, group, via, .. } = change;
    let traffic = format!("{} {}", rule.key.direction, rule.key.traffic);
    let peer = snapshot.peer_label(rule, group);
    match via {
        PathScope::Whole => format!("{traffic} {peer}"),
        PathScope::Entries(nets) => format!("{traffic} {} through {peer}", some_of(nets, 3)),
        PathScope::Member(id) => format!("{traffic} {} as one of {peer}", snapshot.holder_of_id(id)),
        PathScope::At(_) => format!("{traffic} {peer} by {}", snapshot.group_label(group)),
    }
}
