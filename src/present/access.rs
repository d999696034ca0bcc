//! Access that is gained or lost, and whom that affects, in words.

use std::collections::BTreeSet;

use super::{Line, Tone, answers, line, name, plain};
use crate::analysis::access::Cover;
use crate::analysis::effect::{AccessChange, Connections, Shift};
use crate::analysis::passage::Via;
use crate::engine::{AclChange, Change};
use crate::model::text::{count, some_of};
use crate::model::{GroupId, ResourceId, Rule, RuleKey, Snapshot};
use crate::rollout::Prepared;

pub const MOST_NAMED: usize = 40;

pub fn rule_line(rule: &Rule, group: &GroupId, snapshot: &Snapshot) -> Line {
    plain(format!("{} {} ", rule.key.direction, rule.key.traffic))
        .then(name(Tone::Plain, snapshot.peer_label(rule, group)))
}

pub fn is_moot(change: &AccessChange) -> bool {
    change.zones.is_empty() && !change.shared_with.is_empty()
}

/// What is gained or lost, to follow that verb.
pub fn extent(change: &AccessChange, snapshot: &Snapshot) -> Line {
    let group = &change.group;
    let label = |rule: &Rule| rule_line(rule, group, snapshot);
    let is_its_list = |cover: &Cover| {
        matches!(change.via, Via::Entries(_)) && cover.group == *group && cover.rule.key == change.rule.key
    };
    let other =
        |cover: &Cover| if is_its_list(cover) { "another entry".to_owned() } else { cover.label(group, snapshot) };
    let others = some_of(change.shared_with.iter().map(other), 2);
    let tense = if change.shift == Shift::Gained { "already" } else { "still" };
    if is_moot(change) {
        let line = plain("nothing by ")
            .then(passage(change, snapshot))
            .and(Tone::Plain, format!(": {others} {tense} admits it"));
        return line.in_tone(Tone::Dim);
    }
    let pieces: Option<Vec<_>> = change.zones.iter().map(|zone| zone.as_rules()).collect();
    let extent = match pieces.map(|pieces| pieces.concat()).filter(|pieces| pieces.len() <= 2) {
        _ if change.shared_with.is_empty() => passage(change, snapshot),
        Some(mut pieces) => {
            pieces.dedup();
            let piece = |(traffic, peer)| Rule::new(RuleKey { direction: change.rule.key.direction, traffic, peer });
            plain(some_of(pieces.into_iter().map(|one| label(&piece(one)).text()), 2))
        }
        None => passage(change, snapshot).and(Tone::Plain, format!(", except what {others} {tense} admits")),
    };
    let stopgap = |cover: &Cover| cover.label(group, snapshot);
    let stopgaps = (!change.stopgaps.is_empty())
        .then(|| format!("; {} admits it only for now", some_of(change.stopgaps.iter().map(stopgap), 2)));
    let spared = (change.spared > 0)
        .then(|| format!("; not on {} where another group admits it", count(change.spared, "interface")));
    let cut =
        if change.connections == Some(Connections::CutAtOnce) { "; open connections are cut at once" } else { "" };
    extent.and(Tone::Plain, stopgaps.into_iter().chain(spared).collect::<String>()).and(Tone::Warning, cut)
}

/// As a sentence that stands alone.
pub fn access_change(change: &AccessChange, snapshot: &Snapshot) -> String {
    let verb = if change.shift == Shift::Gained { "gains" } else { "loses" };
    let outlive = change.connections == Some(Connections::LiveOn) && !is_moot(change);
    format!("{verb} {}{}", extent(change, snapshot).text(), if outlive { "; open connections live on" } else { "" })
}

/// The rule, or the part of it that comes or goes.
fn passage(change: &AccessChange, snapshot: &Snapshot) -> Line {
    let AccessChange { rule, group, via, .. } = change;
    let part = |peers: String, how: &str| {
        let traffic = plain(format!("{} {} {peers}", rule.key.direction, rule.key.traffic));
        traffic.and(Tone::Dim, format!(" {how} ")).then(name(Tone::Dim, snapshot.peer_label(rule, group)))
    };
    match via {
        Via::Whole => rule_line(rule, group, snapshot),
        Via::Entries(nets) => part(some_of(nets, 3), "through"),
        Via::Member(id) => {
            part(snapshot.interface(id).map_or(id.to_string(), |eni| snapshot.holder_of(eni)), "as one of")
        }
        Via::At(_) => {
            rule_line(rule, group, snapshot).and(Tone::Dim, " by ").then(name(Tone::Dim, snapshot.group_label(group)))
        }
    }
}

/// Who gains or loses it.
pub fn subject(change: &AccessChange) -> ResourceId {
    if let Via::At(interface) = &change.via { interface.into() } else { (&change.group).into() }
}

/// What a deny entry takes away, or its removal gives back.
pub fn of_deny(change: &AclChange, directions: &str) -> Line {
    let net = change.entry.net;
    match change.adds() {
        true => {
            plain(format!("all traffic {directions} {net}")).and(Tone::Warning, "; open connections are cut at once")
        }
        false => plain(format!("traffic {directions} {net}, as far as the other entries and the groups admit it")),
    }
}

/// For each ACL and range, with both directions in one line.
pub fn of_denies(prepared: &Prepared, shift: Shift) -> Vec<(ResourceId, Line)> {
    let all = prepared.merged.changeset.changes().filter_map(Change::acl_change);
    let mut changes = Vec::from_iter(all.filter(|change| change.adds() == (shift == Shift::Lost)));
    changes.sort_by_key(|change| (&change.acl, change.entry.net, change.entry.direction));
    let said = |alike: &[&AclChange]| {
        let mut directions: Vec<_> = alike.iter().map(|change| change.entry.direction.pick("from", "to")).collect();
        directions.dedup();
        ((&alike[0].acl).into(), of_deny(alike[0], &directions.join(" and ")))
    };
    changes.chunk_by(|a, b| a.acl == b.acl && a.entry.net == b.entry.net).map(said).collect()
}

pub fn affected(prepared: &Prepared) -> Vec<Line> {
    let snapshot = &prepared.snapshot;
    let changes = prepared.assessment.effects.iter().flat_map(|effect| &effect.changes);
    let felt = BTreeSet::from_iter(changes.filter(|change| !is_moot(change)).map(subject));
    let mut interfaces = Vec::new();
    let mut unknown = Vec::new();
    for subject in &felt {
        match subject {
            ResourceId::Interface(id) => interfaces.extend(snapshot.interface(id)),
            ResourceId::Group(id) if let Some(found) = snapshot.interfaces_of(id) => interfaces.extend(found),
            _ => unknown.push(snapshot.label_of(subject)),
        }
    }
    interfaces.sort_by_key(|interface| &interface.id);
    interfaces.dedup_by_key(|interface| interface.id.clone());
    let acls = prepared.merged.changeset.changes().filter_map(|change| snapshot.acl(&change.acl_change()?.acl));
    let subnets: BTreeSet<_> = acls.flat_map(|acl| &acl.subnets).collect();
    let lines: Vec<_> = [
        (!subnets.is_empty())
            .then(|| plain(format!("{}: {}", count(subnets.len(), "subnet"), some_of(&subnets, usize::MAX)))),
        (!unknown.is_empty()).then(|| line(Tone::Warning, format!("interfaces unknown, of {}", some_of(&unknown, 3)))),
        (!interfaces.is_empty()).then(|| plain(answers::holders(&interfaces, snapshot, MOST_NAMED))),
    ]
    .into_iter()
    .flatten()
    .collect();
    let nobody = if felt.is_empty() { "nobody: no change in access" } else { "nobody yet: 0 interfaces" };
    if lines.is_empty() { vec![line(Tone::Dim, nobody)] } else { lines }
}
