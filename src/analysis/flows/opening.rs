//! Tells a request from its reply. Where TCP flags do not, it weighs the two readings, and keeps both if in doubt.

use ipnet::IpNet;
use rustc_hash::FxHashMap;

use super::conversation::is_host;
use super::conversation::{Conversation, Outcome, Own, Tally, has_ports};
use super::filter::{Filter, Flow};
use crate::model::{Direction, Ports};

const RESERVED_FOR_CLIENTS: u16 = 512;
const WELL_KNOWN: u16 = 1024;
const EPHEMERAL: u16 = 32_768;

#[derive(Clone, Copy, Debug)]
pub struct Opening {
    pub flow: Flow,
    /// Those of the requests. Replies count only if no request was logged.
    pub records: u64,
    pub first: u32,
    pub last: u32,
    /// Otherwise it may just as well be a reply, or stands for too much to tell.
    pub is_certain: bool,
}

impl Opening {
    /// For another of the same flow.
    pub fn add(&mut self, other: &Self) {
        self.records += other.records;
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
        self.is_certain |= other.is_certain;
    }
}

/// The conversations of one interface.
pub struct Reader<'a> {
    /// Its addresses.
    nets: Vec<IpNet>,
    /// Without one, the rules are unknown.
    filter: Option<&'a Filter<'a>>,
    /// For each protocol, side and port, all the ports that it was seen with.
    company: FxHashMap<(u8, bool, u16), Tally>,
}

/// One way to read a conversation.
struct Reading {
    flow: Flow,
    server: usize,
    is_admitted: bool,
    /// A rule names its port.
    is_named: bool,
    /// Its port stays the same while the other changes.
    is_steady: bool,
    /// How much its port looks like a server's, beside the other.
    looks: u8,
}

impl Reading {
    fn is_plain(&self) -> bool {
        self.is_steady || self.looks > 0
    }
}

impl<'a> Reader<'a> {
    pub fn new(nets: Vec<IpNet>, filter: Option<&'a Filter<'a>>, conversations: &[(Conversation, Tally)]) -> Self {
        let mut reader = Self { nets, filter, company: FxHashMap::default() };
        let is_telling =
            |(talk, _): &&(Conversation, Tally)| talk.outcome == Outcome::Accepted && has_ports(talk.protocol);
        for (talk, tally) in conversations.iter().filter(is_telling) {
            let (Some(own), Some(port)) = (reader.own_end(talk), talk.port) else { continue };
            let mut note = |is_own, port, tally: Tally| {
                _ = reader
                    .company
                    .entry((talk.protocol, is_own, port))
                    .and_modify(|known| known.add(&tally))
                    .or_insert(tally)
            };
            note(own == 0, port, *tally);
            for partner in tally.partners.into_iter().filter(|_| !tally.has_more_partners && !tally.is_sure) {
                note(own == 1, partner, Tally { partners: [port; 2], ..*tally });
            }
        }
        reader
    }

    pub fn own_end(&self, talk: &Conversation) -> Option<usize> {
        // An address that has moved may be at the other end now, so the earlier in `nets` wins.
        let by_address = self.nets.iter().find_map(|net| talk.ends.iter().position(|end| net.contains(end)));
        match (talk.own, by_address) {
            (Own::Logged(end), _) | (Own::Implied(end), None) => Some(end.into()),
            (_, found) => found,
        }
    }

    fn is_steady(&self, protocol: u8, is_own: bool, port: u16) -> bool {
        self.company.get(&(protocol, is_own, port)).is_some_and(|seen| seen.has_more_partners || seen.is_sure)
    }

    pub fn read(&self, talk: &Conversation, tally: &Tally, own: usize, found: &mut impl FnMut(Opening)) {
        let [low, high] = tally.partners;
        let Some(port) = talk.port else {
            return (0..2)
                .for_each(|server| found(opening(flow(talk, own, server, [0, u16::MAX]), server, tally, false)));
        };
        if tally.is_sure && talk.ends.iter().all(is_host) {
            found(opening(flow(talk, own, 0, [port; 2]), 0, tally, true));
        } else if tally.has_more_partners || low == high {
            self.weigh(talk, tally, own, port, found);
        } else {
            let halves = [tally.records.map(|records| records.div_ceil(2)), tally.records.map(|records| records / 2)];
            for (partner, records) in [low, high].into_iter().zip(halves) {
                self.weigh(talk, &Tally { partners: [partner; 2], records, ..*tally }, own, port, found);
            }
        }
    }

    /// Whether any rule admits it, and whether one that was written for it does.
    fn rules_for(&self, flow: &Flow) -> (bool, bool) {
        let Some(filter) = self.filter else { return (true, false) };
        let doors = filter.doors(flow.direction);
        filter
            .admitting(flow)
            .fold((false, false), |(_, is_named), (door, _)| (true, is_named || doors[door].is_narrow(flow)))
    }

    fn weigh(&self, talk: &Conversation, tally: &Tally, own: usize, port: u16, found: &mut impl FnMut(Opening)) {
        let [low, high] = tally.partners;
        let is_range = tally.has_more_partners;
        let reading = |server: usize, ports: [u16; 2], looks: u8| {
            let flow = flow(talk, own, server, ports);
            let (is_admitted, is_named) = self.rules_for(&flow);
            // Clients' ports cross any rule's by chance, so both ends of their range must be named.
            let is_named = is_named
                && (ports[0] == ports[1]
                    || ports.iter().all(|port| self.rules_for(&self::flow(talk, own, server, [*port; 2])).1));
            let is_steady = has_ports(talk.protocol)
                && ports[0] == ports[1]
                && self.is_steady(talk.protocol, server == own, ports[0]);
            // Without ports, whoever alone has sent something began it.
            let looks = if has_ports(talk.protocol) { looks } else { 2 * u8::from(tally.records[server] == 0) };
            Reading { flow, server, is_admitted, is_named, is_steady, looks }
        };
        let looks = u8::from(port < WELL_KNOWN && low >= WELL_KNOWN) + u8::from(port < EPHEMERAL && high >= EPHEMERAL);
        let [first, second] = [reading(0, [port; 2], looks), reading(1, [low, high], 0)];
        let weight = |reading: &Reading| {
            let points = 4 * u8::from(reading.is_steady) + 4 * u8::from(reading.is_named) + 2 * reading.looks;
            (reading.is_admitted, points + u8::from(tally.records[reading.server] == 0))
        };
        let is_tie = weight(&first) == weight(&second);
        // One client with a port of its own may have called on several servers.
        let may_be_servers = is_range && port >= WELL_KNOWN && high < EPHEMERAL;
        let (best, other) = if weight(&first) >= weight(&second) { (first, second) } else { (second, first) };
        // The rule that admitted the plain reading may be gone.
        let is_by_default = !other.is_admitted && other.is_plain() && !best.is_plain() && !best.is_named;
        let is_certain = !(is_tie || is_by_default || (is_range && best.server == 1));
        found(opening(best.flow, best.server, tally, is_certain));
        // The lower port need not be the server's: NAT gives a client any from 1024 up, and NFS takes one below.
        let is_clear = best.is_steady || (best.looks > 0 && (best.is_named || port < RESERVED_FOR_CLIENTS));
        let is_possible = is_tie || other.is_named || other.is_steady || !is_clear || may_be_servers;
        // It looks the more like a request, so something that sgtui does not know of may have admitted it.
        let is_unexplained = !other.is_admitted && (is_by_default || weight(&other).1 > weight(&best).1);
        if is_unexplained || (is_possible && (other.is_admitted || !best.is_admitted || is_tie)) {
            found(opening(other.flow, other.server, tally, false));
        }
    }
}

pub fn flow(talk: &Conversation, own: usize, server: usize, [low, high]: [u16; 2]) -> Flow {
    let ports = Ports::new(low, high).filter(|_| has_ports(talk.protocol)).unwrap_or(Ports::ALL);
    Flow { direction: Direction::from_egress(server != own), protocol: talk.protocol, ports, peer: talk.ends[1 - own] }
}

fn opening(flow: Flow, server: usize, tally: &Tally, is_certain: bool) -> Opening {
    let records = Some(tally.records[1 - server]).filter(|requests| *requests > 0).unwrap_or(tally.records[server]);
    Opening { flow, records: records.into(), first: tally.first, last: tally.last, is_certain }
}
