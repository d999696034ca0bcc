//! The traffic of interfaces that had gone before any load, so that their groups are unknown. Any group of their VPC may
//! have been among those.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ipnet::IpNet;

use super::conversation::Outcome;
use super::filter::{Directory, Door, Fit, Flow};
use super::opening::Reader;
use super::{Conversations, Evidence};
use crate::model::{Direction, InterfaceId, Ports, Snapshot, VpcId};

/// Each flow with an interface that had it. One whose port is unknown is filed under none.
type Flows<'a> = BTreeMap<(Direction, Option<u16>), BTreeMap<Flow, &'a InterfaceId>>;

pub struct Strangers<'a>(HashMap<&'a VpcId, Flows<'a>>);

/// Those that are in every conversation, or failing that in any.
fn likely_addresses(conversations: &Conversations) -> BTreeSet<IpNet> {
    let is_common = |net: &IpNet| conversations.iter().all(|(talk, _)| talk.ends.contains(net));
    let common =
        BTreeSet::from_iter(conversations.first().into_iter().flat_map(|(talk, _)| talk.ends).filter(is_common));
    if common.is_empty() { conversations.iter().flat_map(|(talk, _)| talk.ends).collect() } else { common }
}

impl<'a> Strangers<'a> {
    pub fn new(snapshot: &'a Snapshot, evidence: &'a Evidence) -> Self {
        let (mut by_vpc, known) =
            (HashMap::<_, Flows>::new(), HashSet::<&InterfaceId>::from_iter(evidence.roster.iter().map(|old| &old.id)));
        let vpcs = Vec::from_iter(snapshot.vpcs.get().into_iter().flat_map(|vpcs| vpcs.values()));
        for (id, observed) in
            evidence.interfaces.iter().filter(|(id, _)| snapshot.interface(id).is_none() && !known.contains(id))
        {
            let conversations = (observed.conversations)().unwrap_or_default();
            let likely = likely_addresses(&conversations);
            let reader = Reader::new(likely.iter().copied().take(2).collect(), None, &conversations);
            for (talk, tally) in conversations.iter().filter(|(talk, _)| talk.outcome == Outcome::Accepted) {
                let told = if let super::Own::Logged(end) = talk.own { Some(usize::from(end)) } else { None };
                for own in (0..2).filter(|end| told.map_or(likely.contains(&talk.ends[*end]), |told| told == *end)) {
                    for vpc in vpcs.iter().filter(|vpc| vpc.cidrs.iter().any(|cidr| cidr.contains(&talk.ends[own]))) {
                        let flows = by_vpc.entry(&vpc.id).or_default();
                        reader.read(talk, tally, own, &mut |opening| {
                            _ = flows
                                .entry((opening.flow.direction, opening.flow.port()))
                                .or_default()
                                .insert(opening.flow, id)
                        });
                    }
                }
            }
        }
        Self(by_vpc)
    }

    /// One whose traffic the rule would have admitted.
    pub fn admitted_by(&self, door: &Door, directory: &Directory) -> Option<&'a InterfaceId> {
        let (flows, key) = (self.0.get(door.group.vpc.as_ref()?)?, &door.live.rule.key);
        let on_ports = key.traffic.ports().into_iter().flat_map(|ports: Ports| {
            flows.range((key.direction, Some(ports.first()))..=(key.direction, Some(ports.last())))
        });
        let mut candidates = on_ports.map(|(_, flows)| flows).chain(flows.get(&(key.direction, None))).flatten();
        candidates.find(|(flow, _)| door.fit(flow, directory) > Fit::No).map(|(_, id)| *id)
    }
}
