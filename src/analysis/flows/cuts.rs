//! The conversations that were seen and that a change would deny, and where the logs cannot tell.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::Evidence;
use super::conversation::is_host;
use super::directory::InterfaceDirectory;
use super::filter::{InterfaceRules, PreparedRule, RuleFit, TrafficFlow};
use super::needed::needed_later;
use super::observation::LEAST_DAYS;
pub use super::opening::ObservedFlow;
use super::other_half::ProtectedRule;
use super::relevance::InterfaceTraffic;
use super::unlogged;
use super::verdict::UsageAnalyzer;
use crate::analysis::exposure::is_wide_and_public;
use crate::model::{Acl, Direction, Group, GroupId, Interface, InterfaceId, LiveRule, Rule, RuleId, RuleKey, Snapshot};

/// The flows that a change would deny. Each is there once, at however many interfaces it was seen.
#[derive(Default)]
pub struct Cuts(BTreeMap<TrafficFlow, ObservedFlow>);

/// By the rule that admitted the traffic.
pub type CutsByRule = BTreeMap<(GroupId, RuleId), Cuts>;

impl Cuts {
    fn add(&mut self, opening: ObservedFlow) {
        self.0.entry(opening.flow).and_modify(|known| known.add(&opening)).or_insert(opening);
    }

    pub fn include(&mut self, others: &Self) {
        for opening in others.0.values() {
            self.add(*opening);
        }
    }

    /// The certain ones first, and of those the busiest.
    pub fn ranked(self) -> Vec<ObservedFlow> {
        let mut cuts: Vec<_> = self.0.into_values().collect();
        cuts.sort_by_key(|cut| Reverse((cut.is_certain, cut.records)));
        cuts
    }
}

/// Tries the logged traffic on the rules before and after a plan.
pub struct Replay<'a> {
    analyzer: UsageAnalyzer<'a>,
    after: InterfaceDirectory<'a>,
    pub by_rule: CutsByRule,
    /// The rules that cut nothing that was seen, and may be needed soon, each with the reason.
    at_risk: BTreeMap<(GroupId, RuleKey), String>,
    /// The interfaces that were replayed.
    pub asked: BTreeSet<InterfaceId>,
    /// Those whose conversations could not all be read, with the cause.
    pub unreadable: BTreeMap<InterfaceId, String>,
}

impl<'a> Replay<'a> {
    pub fn new(before: &'a Snapshot, after: &'a Snapshot, evidence: &'a Evidence, now: Timestamp) -> Self {
        let analyzer = UsageAnalyzer::with_min_days(LEAST_DAYS, before, after, evidence, now);
        let after = analyzer.directory.after(after);
        Self {
            analyzer,
            after,
            by_rule: CutsByRule::new(),
            at_risk: BTreeMap::new(),
            asked: BTreeSet::new(),
            unreadable: BTreeMap::new(),
        }
    }

    pub fn members(&self, group: &GroupId) -> Vec<&'a Interface> {
        self.analyzer.directory.members(group).collect()
    }

    /// For people to read.
    pub fn peer(&self, peer: IpNet) -> String {
        let directory = &self.analyzer.directory;
        let address = if is_host(&peer) { peer.addr().to_string() } else { format!("peers in {peer}") };
        match directory.holders(peer).next() {
            Some(holder) => format!("{address} ({})", directory.snapshot.holder_of(holder)),
            None => address,
        }
    }

    pub fn is_newer_than_the_load(&self, group: &GroupId, rule: &Rule) -> bool {
        self.analyzer.is_newer_than_the_load(group, rule)
    }

    /// Why this rule may be needed, although none of the traffic in the logs needs it.
    pub fn why_needed(&self, group: &GroupId, rule: &Rule) -> Option<String> {
        if let Some(reason) = self.at_risk.get(&(group.clone(), rule.key.clone())) {
            return Some(reason.clone());
        }
        let snapshot = self.analyzer.directory.snapshot;
        // Closing the world must stay easy, unless a client that was seen depends on the rule.
        if rule.key.direction == Direction::In
            && rule.key.peer.net().is_some_and(|net| is_wide_and_public(&net, snapshot))
        {
            return None;
        }
        let group = snapshot.group(group)?;
        let unlogged = unlogged::why_a_cut_would_not_show(&rule.key, group, snapshot);
        let newcomer = || self.analyzer.why_a_newcomer_may_need(&rule.key, group);
        unlogged.or_else(newcomer).or_else(|| self.why_other_half_needs(&rule.key, group))
    }

    /// Names a protected rule that is left without its other half.
    fn why_other_half_needs(&self, key: &RuleKey, group: &Group) -> Option<String> {
        let directory = &self.analyzer.directory;
        let remaining = self.after.snapshot.group(&group.id)?;
        let is_stranded = |protected: &ProtectedRule| {
            let Some(needed) = protected.traffic_through(key, directory) else { return false };
            let mut kept = remaining.plain_rules().filter_map(|rule| protected.traffic_through(&rule.key, directory));
            !kept.any(|traffic| traffic.intersection(needed) == Some(needed))
        };
        let stranded =
            ProtectedRule::that_admit(&self.analyzer.protected, group, directory).into_iter().find(is_stranded)?;
        Some(stranded.explain(self.after.snapshot))
    }

    /// Why finding no cut at these interfaces of the group is no proof that there is none. They must have been replayed.
    pub fn why_unchecked(&self, group: &GroupId, interfaces: &[&'a Interface]) -> Option<String> {
        let directory = &self.analyzer.directory;
        for interface in interfaces {
            if let Some(cause) = self.unreadable.get(&interface.id) {
                return Some(cause.clone());
            }
            let is_there = directory.snapshot.interface(&interface.id).is_some();
            if is_there && let Err(cause) = self.analyzer.observer.hours(interface, group) {
                return Some(cause);
            }
        }
        if directory.snapshot.interfaces_of(group).is_none() && !directory.snapshot.interfaces.is_read() {
            return Some("the group's interfaces could not be read".to_owned());
        }
        directory.departed.gap.clone()
    }

    /// The traffic of those interfaces that have no logs of their own, as the logs of their peers show it.
    fn at_other_ends(&self, interfaces: &[&Interface]) -> BTreeMap<InterfaceId, Vec<ObservedFlow>> {
        let directory = &self.analyzer.directory;
        let mut owners = FxHashMap::default();
        let unlogged = interfaces.iter().filter(|interface| !directory.evidence.interfaces.contains_key(&interface.id));
        for interface in unlogged {
            for address in interface.addresses.iter().copied().map(IpNet::from) {
                // Two VPCs may have the same addresses.
                if directory.holders(address).count() == 1 {
                    owners.insert(address, &interface.id);
                }
            }
        }

        let mut found: BTreeMap<InterfaceId, Vec<ObservedFlow>> = BTreeMap::new();
        if owners.is_empty() {
            return found;
        }
        for other in directory.interfaces() {
            // What cannot be read here is no loss: an interface without logs of its own counts as unchecked anyway.
            let Ok(traffic) = InterfaceTraffic::read(other, directory) else { continue };
            if !traffic.conversations.iter().any(|(talk, _)| talk.ends.iter().any(|end| owners.contains_key(end))) {
                continue;
            }
            let mirror = |opening: ObservedFlow| {
                let TrafficFlow { direction, peer, .. } = opening.flow;
                let Some(owner) = owners.get(&peer) else { return };
                let address = other.addresses.iter().find(|address| address.is_ipv4() == peer.addr().is_ipv4());
                if let Some(address) = address {
                    let flow = TrafficFlow { direction: direction.opposite(), peer: (*address).into(), ..opening.flow };
                    found.entry((*owner).clone()).or_default().push(ObservedFlow { flow, ..opening });
                }
            };
            traffic.visit_openings(mirror).ok();
        }
        found
    }

    /// Files each cut under a rule that admitted it. Where several did, that is one which the plan removes.
    pub fn at_interfaces(&mut self, interfaces: &[&Interface], is_removed: &impl Fn(&GroupId, &LiveRule) -> bool) {
        let mut elsewhere = self.at_other_ends(interfaces);
        for interface in interfaces {
            self.asked.insert(interface.id.clone());
            let groups_after = &self.after.snapshot.interface(&interface.id).unwrap_or(interface).groups;
            let after = InterfaceRules::new(groups_after, &self.after);
            let traffic = match InterfaceTraffic::read(interface, &self.analyzer.directory) {
                Ok(traffic) => traffic,
                Err(cause) => {
                    self.unreadable.insert(interface.id.clone(), cause);
                    continue;
                }
            };

            let mut replay = |opening: ObservedFlow| {
                file_if_cut(opening, &traffic.filter, &after, is_removed, &mut self.by_rule);
                for (prepared, doubt) in needed_later(&opening, &traffic.filter, &after, is_removed) {
                    let rule = (prepared.group.id.clone(), prepared.live.rule.key.clone());
                    self.at_risk.entry(rule).or_insert_with(|| doubt.explain(prepared, &opening.flow));
                }
            };
            for opening in elsewhere.remove(&interface.id).unwrap_or_default() {
                replay(opening);
            }
            if let Err(cause) = traffic.visit_openings(replay) {
                self.unreadable.insert(interface.id.clone(), cause);
            }
        }
    }

    /// The same for interfaces that have gone, and that may have been in the group. Their replacements will be too.
    pub fn at_departed_interfaces(&mut self, group: &GroupId, is_removed: &impl Fn(&GroupId, &LiveRule) -> bool) {
        let directory = &self.analyzer.directory;
        let Some(before) = directory.snapshot.group(group) else { return };
        let after = InterfaceRules::new(std::slice::from_ref(group), &self.after);
        for live in before.live_rules().iter().filter(|live| is_removed(group, live)) {
            let prepared = PreparedRule::new(before, live);
            for (opening, _) in directory.departed.admitted_by(&prepared, directory) {
                if after.fit(&opening.flow) != RuleFit::Yes && !is_kept(&prepared, &opening.flow, &after) {
                    let cuts = self.by_rule.entry((group.clone(), live.id.clone())).or_default();
                    cuts.add(ObservedFlow { is_certain: false, ..*opening });
                }
            }
        }
    }

    /// A deny either way ends a conversation, unless that stays within its subnet.
    pub fn by_deny(&mut self, acl: &Acl, net: IpNet) -> Cuts {
        let directory = &self.analyzer.directory;
        let is_behind_acl =
            |interface: &&Interface| interface.subnet.as_ref().is_some_and(|own| acl.subnets.contains(own));
        let interfaces: Vec<&Interface> = directory.interfaces().filter(is_behind_acl).collect();
        let mut elsewhere = self.at_other_ends(&interfaces);
        let mut cuts = Cuts::default();
        for interface in interfaces {
            self.asked.insert(interface.id.clone());
            let mut replay = |opening: ObservedFlow| {
                let peer = opening.flow.peer;
                let is_denied = net.contains(&peer) || peer.contains(&net);
                if is_denied && directory.holders(peer).all(|holder| holder.subnet != interface.subnet) {
                    cuts.add(ObservedFlow { is_certain: net.contains(&peer), ..opening });
                }
            };
            for opening in elsewhere.remove(&interface.id).unwrap_or_default() {
                replay(opening);
            }
            if let Err(cause) =
                InterfaceTraffic::read(interface, directory).and_then(|traffic| traffic.visit_openings(replay))
            {
                self.unreadable.insert(interface.id.clone(), cause);
            }
        }
        cuts
    }
}

/// Whether a rule that is there after the plan admits all of the flow that this one does.
fn is_kept(prepared: &PreparedRule, flow: &TrafficFlow, after: &InterfaceRules) -> bool {
    after.rules(flow.direction).iter().any(|new| new.stands_in_for(prepared, flow, after.directory))
}

/// If the plan denies the flow, files it under the rule that admitted it.
fn file_if_cut(
    opening: ObservedFlow,
    before: &InterfaceRules,
    after: &InterfaceRules,
    is_removed: &impl Fn(&GroupId, &LiveRule) -> bool,
    cuts: &mut CutsByRule,
) {
    let flow = &opening.flow;
    if after.fit(flow) == RuleFit::Yes {
        return;
    }

    let prepared_rules = before.rules(flow.direction);
    let mut admitting: Vec<(&PreparedRule, RuleFit)> =
        before.admitting(flow).map(|(index, fit)| (&prepared_rules[index], fit)).collect();
    if admitting.is_empty() {
        // No rule explains it, so any rule for that traffic may be the one that admits it.
        admitting.extend(
            prepared_rules.iter().filter(|prepared| prepared.carries(flow)).map(|prepared| (prepared, RuleFit::Maybe)),
        );
    }
    admitting.retain(|(prepared, fit)| *fit == RuleFit::Yes || !is_kept(prepared, flow, after));
    let culprit =
        admitting.into_iter().max_by_key(|(prepared, fit)| (*fit, is_removed(&prepared.group.id, prepared.live)));
    if let Some((prepared, fit)) = culprit {
        let is_certain = opening.is_certain && fit == RuleFit::Yes;
        cuts.entry((prepared.group.id.clone(), prepared.live.id.clone()))
            .or_default()
            .add(ObservedFlow { is_certain, ..opening });
    }
}
