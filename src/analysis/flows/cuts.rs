//! The conversations that were seen, and that a change would deny.

use std::collections::BTreeMap;

use ipnet::IpNet;
use rustc_hash::FxHashMap;

use super::Evidence;
use super::filter::{Directory, Door, Filter, Fit, Flow};
use super::opening::Opening;
use super::verdict::Judge;
use crate::model::{Acl, Direction, GroupId, Interface, InterfaceId, LiveRule, Snapshot};

/// One flow, at however many interfaces.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub flow: Flow,
    pub records: u64,
    pub last: u32,
    /// Otherwise its records may be replies, or its peer may not be one that the rule admitted.
    pub is_certain: bool,
}

#[derive(Default)]
pub struct Cuts(BTreeMap<Flow, Cut>);

impl Cuts {
    fn add(&mut self, &Opening { flow, records, last, is_certain }: &Opening) {
        let cut = self.0.entry(flow).or_insert(Cut { flow, records: 0, last, is_certain });
        *cut = Cut {
            flow,
            records: cut.records + records,
            last: cut.last.max(last),
            is_certain: cut.is_certain || is_certain,
        };
    }

    /// The certain ones first, and of those the busiest.
    pub fn ranked(self) -> Vec<Cut> {
        let mut cuts = Vec::from_iter(self.0.into_values());
        cuts.sort_by_key(|cut| std::cmp::Reverse((cut.is_certain, cut.records)));
        cuts
    }
}

pub struct Replay<'a> {
    before: Judge<'a>,
    after: Directory<'a>,
    evidence: &'a Evidence,
    /// Of the interfaces that were asked about, whether each is in the logs.
    pub asked: BTreeMap<InterfaceId, bool>,
    pub failure: Option<String>,
}

impl<'a> Replay<'a> {
    pub fn new(before: &'a Snapshot, after: &'a Snapshot, evidence: &'a Evidence) -> Self {
        Self {
            before: Judge::new(before, evidence),
            after: Directory::new(after, evidence),
            evidence,
            asked: BTreeMap::new(),
            failure: evidence.hole(),
        }
    }

    pub fn members(&self, group: &GroupId) -> Vec<&'a Interface> {
        self.before.directory.members(group).collect()
    }

    /// For people to read.
    pub fn peer(&self, peer: IpNet) -> String {
        let holder =
            self.before.directory.holders(peer).next().map(|holder| self.before.directory.snapshot.holder_of(holder));
        let address = if super::table::is_host(&peer) { peer.addr().to_string() } else { format!("peers in {peer}") };
        holder.map_or(address.clone(), |holder| format!("{address} ({holder})"))
    }

    fn note(&mut self, interface: &Interface, read: Result<(), String>) {
        let is_logged =
            self.evidence.interfaces.get(&interface.id).is_some_and(|observed| !observed.coverage.spans.is_empty());
        self.asked.insert(interface.id.clone(), is_logged);
        self.failure = self.failure.take().or(read.err());
    }

    /// A review reads only some, so the others are as they were at the last load.
    fn known_interfaces(&self) -> impl Iterator<Item = &'a Interface> + use<'a> {
        let snapshot = self.before.directory.snapshot;
        snapshot
            .all_interfaces()
            .iter()
            .chain(self.evidence.roster.iter().filter(|old| snapshot.interface(&old.id).is_none()))
    }

    /// For those that are not in the logs, what the interfaces that are have shown of them.
    fn at_other_ends(&self, interfaces: &[&Interface]) -> BTreeMap<InterfaceId, Vec<Opening>> {
        let (directory, mut found) = (&self.before.directory, BTreeMap::<_, Vec<_>>::new());
        let unlogged = interfaces.iter().filter(|interface| !self.evidence.interfaces.contains_key(&interface.id));
        let addresses = unlogged
            .flat_map(|interface| interface.addresses.iter().map(|address| (IpNet::from(*address), &interface.id)));
        // Two VPCs may have the same addresses.
        let owners = FxHashMap::from_iter(addresses.filter(|(address, _)| directory.holders(*address).count() == 1));
        for other in self.known_interfaces().filter(|_| !owners.is_empty()) {
            let conversations =
                self.evidence.interfaces.get(&other.id).and_then(|observed| (observed.conversations)().ok());
            if conversations.iter().flatten().any(|(talk, _)| talk.ends.iter().any(|end| owners.contains_key(end))) {
                let _ = self.before.openings(other, &Filter::new(&other.groups, directory), |opening| {
                    let Flow { direction, peer, .. } = opening.flow;
                    let address = other.addresses.iter().find(|address| address.is_ipv4() == peer.addr().is_ipv4());
                    if let Some((owner, address)) = owners.get(&peer).zip(address) {
                        let flow = Flow {
                            direction: direction.pick(Direction::Out, Direction::In),
                            peer: (*address).into(),
                            ..opening.flow
                        };
                        found.entry((*owner).clone()).or_default().push(Opening { flow, ..opening });
                    }
                });
            }
        }
        found
    }

    /// Each under a rule that admitted it. Where several did, that is one which `is_going`.
    pub fn by_rules(
        &mut self,
        interfaces: &[&Interface],
        is_going: impl Fn(&GroupId, &LiveRule) -> bool,
    ) -> BTreeMap<(GroupId, crate::model::RuleId), Cuts> {
        let mut cuts: BTreeMap<_, Cuts> = BTreeMap::new();
        let mut elsewhere = self.at_other_ends(interfaces);
        for interface in interfaces {
            let groups = &self.after.snapshot.interface(&interface.id).unwrap_or(interface).groups;
            let (before, after) =
                (Filter::new(&interface.groups, &self.before.directory), Filter::new(groups, &self.after));
            let mut replay = |opening: Opening| {
                let flow = &opening.flow;
                if after.fit(flow) == Fit::Yes {
                    return;
                }
                let is_kept = |door: &Door| {
                    after
                        .admitting(flow)
                        .any(|(new, _)| after.doors(flow.direction)[new].stands_in_for(door, flow, &self.after))
                };
                let admitting = before.admitting(flow).map(|(door, fit)| (&before.doors(flow.direction)[door], fit));
                let lost = admitting.filter(|(door, fit)| *fit == Fit::Yes || !is_kept(door));
                if let Some((door, fit)) = lost.max_by_key(|(door, fit)| (*fit, is_going(&door.group.id, door.live))) {
                    let is_certain = opening.is_certain && fit == Fit::Yes;
                    cuts.entry((door.group.id.clone(), door.live.id.clone()))
                        .or_default()
                        .add(&Opening { is_certain, ..opening });
                }
            };
            elsewhere.remove(&interface.id).into_iter().flatten().for_each(&mut replay);
            let read = self.before.openings(interface, &before, replay);
            self.note(interface, read);
        }
        cuts
    }

    /// A deny either way ends a conversation, unless that stays within its subnet.
    pub fn by_deny(&mut self, acl: &Acl, net: IpNet) -> Cuts {
        let (mut cuts, all) = (Cuts::default(), self.known_interfaces());
        for interface in
            all.filter(|interface| interface.subnet.as_ref().is_some_and(|subnet| acl.subnets.contains(subnet)))
        {
            let filter = Filter::new(&interface.groups, &self.before.directory);
            let read = self.before.openings(interface, &filter, |opening| {
                let (peer, directory) = (opening.flow.peer, &self.before.directory);
                if (net.contains(&peer) || peer.contains(&net))
                    && directory.holders(peer).all(|holder| holder.subnet != interface.subnet)
                {
                    cuts.add(&Opening { is_certain: net.contains(&peer), ..opening });
                }
            });
            self.note(interface, read);
        }
        cuts
    }
}
