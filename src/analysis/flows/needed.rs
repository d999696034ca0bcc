//! The rules that a plan takes away, and that some traffic may need although it gets through without them today.

use super::conversation::is_host;
use super::filter::{InterfaceRules, PreparedRule, RuleFit, TrafficFlow};
use super::opening::ObservedFlow;
use super::relevance::PossibleUse;
use super::replacement::AddressPool;
use crate::model::{Direction, GroupId, LiveRule, Peer};

/// The rules that the plan removes and that the two ends of this flow may need later, each with the reason.
pub fn needed_later<'f, 'a>(
    opening: &ObservedFlow,
    before: &'f InterfaceRules<'a>,
    after: &InterfaceRules,
    is_removed: &impl Fn(&GroupId, &LiveRule) -> bool,
) -> Vec<(&'f PreparedRule<'a>, PossibleUse)> {
    let flow = &opening.flow;
    let companions = flow.companions();
    let mut needed = Vec::new();
    for prepared in before.rules(flow.direction).iter().filter(|prepared| is_removed(&prepared.group.id, prepared.live))
    {
        let serves_a_companion = companions.iter().any(|companion| {
            prepared.fit(companion, before.directory) == RuleFit::Yes && after.fit(companion) == RuleFit::No
        });
        if serves_a_companion {
            needed.push((prepared, PossibleUse::Companion));
        } else if !prepared.carries(flow) || has_a_successor(prepared, flow, after) {
            continue;
        } else if would_serve_a_replacement(prepared, flow, before, after) {
            needed.push((prepared, PossibleUse::MayServeReplacement));
        } else if may_have_served_an_earlier_holder(prepared, opening, after) {
            needed.push((prepared, PossibleUse::MayBeItsPeer));
        }
    }
    needed
}

/// Whether a rule with the same peer carries the flow after the plan.
fn has_a_successor(prepared: &PreparedRule, flow: &TrafficFlow, after: &InterfaceRules) -> bool {
    let peer = &prepared.live.rule.key.peer;
    after.rules(flow.direction).iter().any(|new| new.live.rule.key.peer == *peer && new.carries(flow))
}

fn would_serve_a_replacement(
    prepared: &PreparedRule,
    flow: &TrafficFlow,
    before: &InterfaceRules,
    after: &InterfaceRules,
) -> bool {
    let directory = before.directory;
    let Some(pool) = AddressPool::at_risk(flow, after) else { return pins_a_destination(prepared, flow, after) };
    match (&prepared.live.rule.key.peer, &pool) {
        (Peer::Group(_), AddressPool::Anywhere) => true,
        (Peer::Group(_), _) => prepared.fit(flow, directory) == RuleFit::Yes,
        // Entries come and go one by one, and the list goes on serving the pool.
        (Peer::PrefixList(_) | Peer::Unreadable(_), _) => false,
        // Whoever narrows such a rule to a range knows better than a guess.
        (Peer::Net(net), AddressPool::Guessed(_)) if net.contains(&flow.peer) => {
            pins_a_destination(prepared, flow, after)
        }
        (Peer::Net(net), AddressPool::Anywhere) if net.contains(&flow.peer) => false,
        // A replacement is unlikely to get an address that no interface has now.
        (Peer::Net(net), AddressPool::Vpc(_)) if is_host(net) && directory.holders(*net).next().is_none() => false,
        (Peer::Net(_), _) => pool.is_served_by(prepared, flow, directory),
    }
}

/// Whether a range gives way to rules for single addresses. A server may fail over to another address.
fn pins_a_destination(prepared: &PreparedRule, flow: &TrafficFlow, after: &InterfaceRules) -> bool {
    let was_a_range = prepared.live.rule.key.peer.net().is_some_and(|net| net.contains(&flow.peer) && !is_host(&net));
    let prepared_rules = after.rules(flow.direction);
    let is_for_one_address =
        |(index, _): (usize, RuleFit)| prepared_rules[index].live.rule.key.peer.net().is_some_and(|net| is_host(&net));
    flow.direction == Direction::Out && was_a_range && after.admitting(flow).all(is_for_one_address)
}

/// The groups of the interface that has the address now say nothing about the one that had it then.
fn may_have_served_an_earlier_holder(prepared: &PreparedRule, opening: &ObservedFlow, after: &InterfaceRules) -> bool {
    let flow = &opening.flow;
    let prepared_rules = after.rules(flow.direction);
    let is_by_address = |(index, fit): (usize, RuleFit)| {
        fit == RuleFit::Yes && prepared_rules[index].live.rule.key.peer.group().is_none()
    };
    prepared.live.rule.key.peer.group().is_some()
        && after.directory.is_held_only_after(flow.peer, opening.first)
        && !after.admitting(flow).any(is_by_address)
}
