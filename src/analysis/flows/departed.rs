//! The traffic of interfaces that came and went between loads, so that their groups are unknown. Any group of their VPC
//! may have been among those.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ipnet::IpNet;
use rustc_hash::FxHashSet;

use super::conversation::{FlowAction, LocalEnd};
use super::directory::InterfaceDirectory;
use super::filter::{PreparedRule, RuleFit, TrafficFlow};
use super::opening::{ConversationReader, ObservedFlow};
use super::{Conversation, ConversationStats, Conversations};
use crate::model::{Direction, InterfaceId, Vpc, VpcId};

/// Each flow, with one of the interfaces that had it.
type Flows<'a> = BTreeMap<TrafficFlow, (ObservedFlow, &'a InterfaceId)>;

/// The flows of those interfaces, by VPC.
#[derive(Default)]
pub struct DepartedInterfaces<'a> {
    /// By direction and port. A flow whose port is unknown is filed under none.
    flows: HashMap<&'a VpcId, BTreeMap<(Direction, Option<u16>), Flows<'a>>>,
    addresses: FxHashSet<IpNet>,
    /// Why some of their traffic is missing here.
    pub gap: Option<String>,
}

/// The addresses that the interface probably had: those in every conversation, or failing that in any.
fn likely_addresses(conversations: &Conversations) -> BTreeSet<IpNet> {
    let is_common = |net: &IpNet| conversations.iter().all(|(talk, _)| talk.ends.contains(net));
    let common: BTreeSet<IpNet> =
        conversations.iter().take(1).flat_map(|(talk, _)| talk.ends).filter(is_common).collect();
    if common.is_empty() { conversations.iter().flat_map(|(talk, _)| talk.ends).collect() } else { common }
}

/// Whether a known interface had the address, and was being logged all through the conversation.
fn was_taken(address: IpNet, tally: &ConversationStats, directory: &InterfaceDirectory) -> bool {
    let logged = directory.holders(address).filter_map(|holder| directory.evidence.interfaces.get(&holder.id));
    logged.map(|observed| observed.coverage.extent()).any(|hours| {
        hours.first().is_some_and(|first| first <= tally.first) && hours.last().is_some_and(|last| last >= tally.first)
    })
}

/// The ends of the conversation that may have been the departed interface's.
fn possible_own_ends(
    talk: &Conversation,
    tally: &ConversationStats,
    likely: &BTreeSet<IpNet>,
    directory: &InterfaceDirectory,
) -> Vec<usize> {
    if let LocalEnd::Logged(end) = talk.own {
        return vec![end.into()];
    }
    let mut ends: Vec<usize> = (0..2).filter(|end| likely.contains(&talk.ends[*end])).collect();
    let is_free = |end: &usize| !was_taken(talk.ends[*end], tally, directory);
    if ends.len() > 1 && ends.iter().any(is_free) {
        ends.retain(is_free);
    }
    ends
}

impl<'a> DepartedInterfaces<'a> {
    pub fn new(directory: &InterfaceDirectory<'a>) -> Self {
        let InterfaceDirectory { snapshot, evidence, .. } = *directory;
        let mut departed = Self::default();
        for (id, observed) in &evidence.interfaces {
            if snapshot.interface(id).is_some() || evidence.as_loaded(id).is_some() {
                continue;
            }
            if !snapshot.vpcs.is_read() {
                departed.gap =
                    Some("some interfaces in the flow logs have gone, and the VPCs could not be read".to_owned());
                break;
            }
            match (observed.conversations)() {
                Ok(conversations) => departed.add(id, &conversations, directory),
                Err(cause) => departed.gap = Some(cause),
            }
        }
        departed
    }

    fn add(&mut self, id: &'a InterfaceId, conversations: &Conversations, directory: &InterfaceDirectory<'a>) {
        let likely = likely_addresses(conversations);
        let reader = ConversationReader::new(likely.iter().copied().take(2).collect(), None, conversations);
        for (talk, tally) in conversations.iter().filter(|(talk, _)| talk.outcome == FlowAction::Accepted) {
            for own in possible_own_ends(talk, tally, &likely, directory) {
                let address = talk.ends[own];
                self.addresses.insert(address);
                let has_address = |vpc: &&Vpc| vpc.cidrs.iter().any(|cidr| cidr.contains(&address));
                for vpc in directory.snapshot.all_vpcs().filter(has_address) {
                    let of_vpc = self.flows.entry(&vpc.id).or_default();
                    reader.read(talk, tally, own, &mut |opening| {
                        let on_port = of_vpc.entry((opening.flow.direction, opening.flow.port())).or_default();
                        let entry = on_port.entry(opening.flow);
                        entry.and_modify(|(known, _)| known.add(&opening)).or_insert((opening, id));
                    });
                }
            }
        }
    }

    pub fn may_have_held(&self, address: IpNet) -> bool {
        self.addresses.contains(&address)
    }

    /// The traffic that the rule would have admitted.
    pub fn admitted_by(
        &self,
        prepared: &PreparedRule,
        directory: &InterfaceDirectory,
    ) -> impl Iterator<Item = &(ObservedFlow, &'a InterfaceId)> {
        let key = &prepared.live.rule.key;
        let mut candidates = Vec::new();
        if let Some(of_vpc) = prepared.group.vpc.as_ref().and_then(|vpc| self.flows.get(vpc)) {
            if let Some(ports) = key.traffic.ports() {
                let on_ports = of_vpc.range((key.direction, Some(ports.first()))..=(key.direction, Some(ports.last())));
                candidates.extend(on_ports.map(|(_, flows)| flows));
            }
            candidates.extend(of_vpc.get(&(key.direction, None)));
        }
        let all = candidates.into_iter().flat_map(BTreeMap::values);
        all.filter(move |(opening, _)| prepared.fit(&opening.flow, directory) > RuleFit::No)
    }
}
