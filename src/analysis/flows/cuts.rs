//! The conversations that were seen, and that a change would deny.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::Evidence;
use super::filter::{Directory, Filter, Fit, Flow};
use super::opening::Opening;
use super::verdict::Judge;
use crate::model::{Acl, GroupId, Interface, InterfaceId, LiveRule, Snapshot};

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
            failure: None,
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

    /// Each under a rule that admitted it. Where several did, that is one which `is_going`.
    pub fn by_rules(
        &mut self,
        interfaces: &[&Interface],
        is_going: impl Fn(&GroupId, &LiveRule) -> bool,
    ) -> BTreeMap<(GroupId, crate::model::RuleId), Cuts> {
        let mut cuts: BTreeMap<_, Cuts> = BTreeMap::new();
        for interface in interfaces {
            let groups = &self.after.snapshot.interface(&interface.id).unwrap_or(interface).groups;
            let (before, after) =
                (Filter::new(&interface.groups, &self.before.directory), Filter::new(groups, &self.after));
            let read = self.before.openings(interface, &before, |opening| {
                let (doors, left) = (before.doors(opening.flow.direction), after.fit(&opening.flow));
                let lost = (left < Fit::Yes).then(|| {
                    before
                        .admitting(&opening.flow)
                        .filter(|(_, fit)| *fit > left)
                        .max_by_key(|(door, fit)| (*fit, is_going(&doors[*door].group.id, doors[*door].live)))
                });
                if let Some((door, fit)) = lost.flatten().map(|(door, fit)| (&doors[door], fit)) {
                    cuts.entry((door.group.id.clone(), door.live.id.clone()))
                        .or_default()
                        .add(&Opening { is_certain: opening.is_certain && fit == Fit::Yes, ..opening });
                }
            });
            self.note(interface, read);
        }
        cuts
    }

    /// A deny either way ends a conversation, unless that stays within its subnet.
    pub fn by_deny(&mut self, acl: &Acl, net: IpNet) -> Cuts {
        let (mut cuts, snapshot) = (Cuts::default(), self.before.directory.snapshot);
        let all = snapshot
            .all_interfaces()
            .iter()
            .chain(self.evidence.roster.iter().filter(|old| snapshot.interface(&old.id).is_none()));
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
