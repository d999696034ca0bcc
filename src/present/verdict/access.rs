//! Turns the access that a plan gains and loses into sentences. What does not change is left out.

use std::collections::{BTreeSet, HashSet};

use super::sentence::{AccessOutcome, Mover, Phrasing, Sentence, joined};
use super::{SitePlan, VerdictItem};
use crate::analysis::access::CoveringRule;
use crate::analysis::access_path::PathScope;
use crate::analysis::effect::{AccessChange, AccessShift, OpenConnections};
use crate::analysis::exposure;
use crate::analysis::overlap::StillAllowed;
use crate::engine::Change;
use crate::model::text::{and_list, count, some_of};
use crate::model::{Family, GroupId, Interface, InterfaceId, Peer, ResourceId, Rule, RuleKey, Snapshot, time};
use crate::present::{Tone, line, plain};
use crate::rollout::Prepared;

pub fn access_changes(prepared: &Prepared) -> impl Iterator<Item = &AccessChange> {
    prepared.assessment.effects.iter().flat_map(|effect| &effect.changes)
}

pub fn isolated_interfaces(prepared: &Prepared) -> Vec<&InterfaceId> {
    let mut interfaces = Vec::new();
    for change in prepared.merged.changeset.changes() {
        if let Change::Attachment(attachment) = change
            && attachment.is_exclusive
        {
            interfaces.push(&attachment.interface);
        }
    }
    interfaces
}

/// A point for each instance that the plan isolates, with what it is still allowed.
pub fn isolations(prepared: &Prepared) -> Vec<VerdictItem> {
    let interfaces = isolated_interfaces(prepared);
    if interfaces.is_empty() {
        return Vec::new();
    }
    let after = prepared.merged.changeset.projected(&prepared.snapshot);
    let mut points = Vec::new();
    for interface in interfaces.into_iter().filter(|id| after.is_isolated(id)).filter_map(|id| after.interface(id)) {
        let mut allowed = Vec::new();
        for group in interface.groups.iter().filter_map(|id| after.group(id)) {
            allowed.extend(group.plain_rules().map(|rule| after.rule_label(rule, &group.id)));
        }
        let what = if allowed.is_empty() {
            "No new connection can go in or out.".to_owned()
        } else {
            format!("Its new group allows only: {}.", some_of(allowed, usize::MAX))
        };
        let holder = after.holder_of(interface);
        let is_connected_sibling = |other: &&Interface| {
            other.instance.is_some() && other.instance == interface.instance && !after.is_isolated(&other.id)
        };
        let siblings: Vec<_> =
            after.all_interfaces().iter().filter(is_connected_sibling).map(|other| &other.id).collect();
        let sentence = if siblings.is_empty() {
            line(Tone::Strong, holder).and(Tone::Plain, format!(" will be isolated. {what}"))
        } else {
            let part = format!("Only the interface {} of {holder} will be isolated. ", interface.id);
            plain(part)
                .and(Tone::Warning, format!("{holder} stays connected through {}.", some_of(siblings, usize::MAX)))
        };
        points.push(VerdictItem::of(sentence));
    }
    points
}

/// A point for each temporary rule that will stay for longer. Its access is not new, but it would have ended.
pub fn extensions(prepared: &Prepared) -> Vec<VerdictItem> {
    let snapshot = &prepared.snapshot;
    let mut points = Vec::new();
    for change in prepared.merged.changeset.changes() {
        let (Some(before), Some(after)) = (change.before(), change.after()) else { continue };
        let resource = change.resource();
        let (Some(group), Some(old_end)) = (resource.group(), before.rule.tags.expiry()) else { continue };
        let Some(new_end) = after.tags.expiry().filter(|new_end| *new_end > old_end) else { continue };
        points.push(VerdictItem::of(plain(format!(
            "The rule \"{}\" of {} will stay until {}, instead of {}.",
            snapshot.rule_label(after, group),
            snapshot.group_label(group),
            time::rfc3339(new_end),
            time::rfc3339(old_end)
        ))));
    }
    points
}

/// The sentences on the access that has this outcome, with what matters most first.
pub fn points(plans: &[SitePlan], outcome: AccessOutcome) -> Vec<VerdictItem> {
    let mut sentences = Vec::new();
    for plan in plans {
        let isolated = isolated_interfaces(plan.prepared);
        for change in sorted_changes(plan.prepared, outcome, &isolated) {
            sentences.extend(sentences_of(change, outcome, plan, &isolated));
        }
    }
    joined(sentences)
}

fn sorted_changes<'a>(
    prepared: &'a Prepared,
    outcome: AccessOutcome,
    isolated: &[&InterfaceId],
) -> Vec<&'a AccessChange> {
    let gains = access_changes(prepared).filter(|change| change.shift == AccessShift::Gained);
    let gained: HashSet<(&GroupId, &RuleKey)> = gains.map(|change| (&change.group, &change.rule.key)).collect();
    let outcome_of = |change: &AccessChange| match change.shift {
        AccessShift::Gained if change.has_no_effect() => None,
        AccessShift::Gained => Some(AccessOutcome::Opens),
        AccessShift::Lost if change.full_covers().is_empty() => Some(AccessOutcome::Closes),
        // Whoever removes a rule means to close its access, unless the same plan brings a rule in its place.
        AccessShift::Lost => {
            let is_new = |cover: &CoveringRule| gained.contains(&(&cover.group, &cover.rule.key));
            let takes_its_place = |cover: &CoveringRule| is_new(cover) && cover.rule.key.includes(&change.rule.key);
            let covers = change.full_covers();
            let is_replaced = covers.iter().copied().all(is_new) || covers.iter().copied().any(takes_its_place);
            (!is_replaced && !is_of_isolation(change, isolated)).then_some(AccessOutcome::Stays)
        }
    };

    let mut changes: Vec<_> = access_changes(prepared).filter(|change| outcome_of(change) == Some(outcome)).collect();
    changes.sort_by_cached_key(|change| {
        let is_cut = change.connections == Some(OpenConnections::CutAtOnce);
        let is_sensitive = exposure::is_sensitive(&change.rule.key, &prepared.review_context);
        let subject = change.subject();
        let is_of_group = subject.group().is_some();
        let subject_name = prepared.snapshot.label_of(&subject).to_lowercase();
        // False sorts before true.
        (!is_cut, is_of_group, !is_sensitive, subject_name)
    });
    changes
}

fn is_of_isolation(change: &AccessChange, isolated: &[&InterfaceId]) -> bool {
    matches!(&change.via, PathScope::At(id) | PathScope::Member(id) if isolated.contains(&id))
}

/// One sentence, or two if other rules leave only two parts of the traffic to speak of.
fn sentences_of<'a>(
    change: &AccessChange,
    outcome: AccessOutcome,
    plan: &SitePlan<'a>,
    isolated: &[&InterfaceId],
) -> Vec<Sentence<'a>> {
    let snapshot = &plan.prepared.snapshot;
    let is_partial = outcome != AccessOutcome::Stays && !change.shared_with.is_empty();
    let remainder = if is_partial { change.remainder_as_rules() } else { None };
    let has_other_reason = outcome == AccessOutcome::Stays || is_of_isolation(change, isolated);

    let mut proviso = String::new();
    if outcome == AccessOutcome::Stays {
        proviso = format!(", through {}", other_rules(change.full_covers(), change, snapshot));
    } else if is_partial && remainder.is_none() {
        let rules = other_rules(&change.shared_with, change, snapshot);
        proviso = if outcome == AccessOutcome::Opens {
            format!(". A part of that was already allowed by {rules}")
        } else {
            format!(", apart from what is still allowed by {rules}")
        };
    }
    if outcome == AccessOutcome::Closes {
        proviso += &overlaps(change, snapshot);
    }
    let phrasing = Phrasing {
        outcome,
        direction: change.rule.key.direction,
        movement: if has_other_reason { None } else { movement(change, snapshot) },
        proviso: proviso + &exceptions(change, snapshot),
        cuts_connections: outcome == AccessOutcome::Closes && change.connections == Some(OpenConnections::CutAtOnce),
    };
    let holder = match change.subject() {
        ResourceId::Interface(id) => snapshot.holder_of_id(&id),
        group => snapshot.label_of(&group).into_owned(),
    };
    let sentence = |traffic, peers| Sentence {
        phrasing: phrasing.clone(),
        peers,
        holders: vec![holder.clone()],
        traffic: vec![traffic],
        sites: plan.site.into_iter().collect(),
    };

    let Some(rules) = remainder else { return vec![sentence(change.rule.key.traffic, peers(change, snapshot))] };
    let of_part = |rule: &Rule| match change.via {
        PathScope::Member(_) => sentence(rule.key.traffic, peers(change, snapshot)),
        _ => sentence(rule.key.traffic, vec![peer_words(rule, change, snapshot)]),
    };
    rules.iter().map(of_part).collect()
}

fn peers(change: &AccessChange, snapshot: &Snapshot) -> Vec<String> {
    match &change.via {
        PathScope::Whole | PathScope::At(_) => vec![peer_words(&change.rule, change, snapshot)],
        PathScope::Entries(nets) => nets.iter().map(ToString::to_string).collect(),
        PathScope::Member(id) => vec![snapshot.holder_of_id(id)],
    }
}

fn peer_words(rule: &Rule, change: &AccessChange, snapshot: &Snapshot) -> String {
    let label = snapshot.peer_label(rule, &change.group);
    match &rule.key.peer {
        Peer::Net(net) if net.prefix_len() == 0 => format!("any {} address ({net})", Family::of(net)),
        Peer::Group(id) if *id == change.group => format!("other members of {}", snapshot.group_label(id)),
        Peer::PrefixList(_) => format!("the prefix list {label}"),
        Peer::Net(_) | Peer::Group(_) | Peer::Unreadable(_) => label,
    }
}

fn movement(change: &AccessChange, snapshot: &Snapshot) -> Option<(Mover, String)> {
    let group = |id: &GroupId| format!("the group {}", snapshot.group_label(id));
    match &change.via {
        PathScope::Whole => None,
        PathScope::Entries(_) => Some((Mover::Peer, peer_words(&change.rule, change, snapshot))),
        PathScope::Member(_) => Some((Mover::Peer, group(change.rule.key.peer.group()?))),
        PathScope::At(_) => Some((Mover::Holder, group(&change.group))),
    }
}

/// The rules that allow some or all of the traffic too.
fn other_rules<'a>(
    covers: impl IntoIterator<Item = &'a CoveringRule>,
    change: &AccessChange,
    snapshot: &Snapshot,
) -> String {
    let words = |cover: &CoveringRule| {
        if change.is_another_entry(cover) {
            "another entry of the prefix list".to_owned()
        } else {
            rule_words(cover, change, snapshot)
        }
    };
    and_list(&covers.into_iter().map(words).collect::<Vec<_>>(), 2)
}

fn rule_words(cover: &CoveringRule, change: &AccessChange, snapshot: &Snapshot) -> String {
    let rule = snapshot.rule_label(&cover.rule, &cover.group);
    let is_own = cover.group == change.group && change.subject().group().is_some();
    if is_own {
        format!("the rule \"{rule}\"")
    } else {
        format!("the rule \"{rule}\" of {}", snapshot.group_label(&cover.group))
    }
}

/// Sentences on the peers that keep their access under another name.
fn overlaps(change: &AccessChange, snapshot: &Snapshot) -> String {
    const MOST_SAID: usize = 3;
    let mut sentences = String::new();
    for overlap in change.overlaps.iter().take(MOST_SAID) {
        let rule = rule_words(&overlap.cover, change, snapshot);
        sentences += &match &overlap.allowed {
            StillAllowed::Interfaces(ids) => {
                let holders: BTreeSet<String> = ids.iter().map(|id| snapshot.holder_of_id(id)).collect();
                format!(". But {rule} still allows {}", and_list(&Vec::from_iter(holders), MOST_SAID))
            }
            StillAllowed::Everyone | StillAllowed::Unknown => {
                format!(". But {rule} may still allow some or all of those hosts, so check each host with `reach`")
            }
            StillAllowed::AtSomeInterfaces => {
                format!(". But {rule} still allows it on the interfaces that have that group")
            }
            StillAllowed::OtherFamily => format!(". But {rule} stays open"),
        };
    }
    if change.overlaps.len() > MOST_SAID {
        sentences +=
            &format!(". Some may also be allowed by {}", count(change.overlaps.len() - MOST_SAID, "other rule"));
    }
    sentences
}

/// Where or until when the sentence does not hold.
fn exceptions(change: &AccessChange, snapshot: &Snapshot) -> String {
    let mut exceptions = String::new();
    if !change.temporary_covers.is_empty() {
        let covers: Vec<String> =
            change.temporary_covers.iter().map(|cover| rule_words(cover, change, snapshot)).collect();
        exceptions += &format!(
            ". For now, some or all of that is still allowed by {}, which will not last",
            and_list(&covers, 2)
        );
    }
    if change.spared > 0 {
        exceptions +=
            &format!(". Nothing changes on {}, where another group allows this", count(change.spared, "interface"));
    }
    exceptions
}
