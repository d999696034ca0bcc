//! Tells a request from its reply. Where TCP flags do not, it weighs the two readings, and keeps both if in doubt.

use ipnet::IpNet;
use rustc_hash::FxHashMap;

use super::conversation::is_host;
use super::conversation::{Conversation, ConversationStats, FlowAction, LocalEnd, has_ports};
use super::filter::{InterfaceRules, TrafficFlow};
use crate::model::{Direction, Ports};

const RESERVED_FOR_CLIENTS: u16 = 512;
const WELL_KNOWN: u16 = 1024;
const EPHEMERAL: u16 = 32_768;

/// A conversation, read as connections that one end opened to the other.
#[derive(Clone, Copy, Debug)]
pub struct ObservedFlow {
    pub flow: TrafficFlow,
    /// Those of the requests. Replies count only if no request was logged.
    pub records: u64,
    pub first: u32,
    pub last: u32,
    /// Otherwise it may just as well be a reply, or stands for too much to tell.
    pub is_certain: bool,
}

impl ObservedFlow {
    /// For another of the same flow.
    pub fn add(&mut self, other: &Self) {
        self.records += other.records;
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
        self.is_certain |= other.is_certain;
    }
}

/// Works out which end opened each conversation of one interface.
pub struct ConversationReader<'a> {
    /// Its addresses.
    nets: Vec<IpNet>,
    /// Without one, the rules are unknown.
    filter: Option<&'a InterfaceRules<'a>>,
    /// For each port, all the ports at the other end that it was seen with.
    partners: FxHashMap<EndPort, ConversationStats>,
}

/// A port at one end of the interface's conversations.
#[derive(PartialEq, Eq, Hash)]
struct EndPort {
    protocol: u8,
    /// It is at the interface's own end.
    is_own: bool,
    port: u16,
}

/// How the rules of the interface treat a flow.
struct RuleMatch {
    is_admitted: bool,
    /// A rule that was written for this service admits it.
    is_named: bool,
}

/// One way to read a conversation.
struct Interpretation {
    flow: TrafficFlow,
    server: usize,
    is_admitted: bool,
    /// A rule names its port.
    is_named: bool,
    /// Its port stays the same while the other changes.
    is_steady: bool,
    /// How much its port looks like a server's, beside the other.
    port_score: u8,
}

impl Interpretation {
    /// Whether its ports alone suggest that it is the request.
    fn is_plausible(&self) -> bool {
        self.is_steady || self.port_score > 0
    }

    /// How much speaks for it, apart from whether a rule admits it.
    fn points(&self, tally: &ConversationStats) -> u8 {
        let server_is_silent = tally.records[self.server] == 0;
        4 * u8::from(self.is_steady) + 4 * u8::from(self.is_named) + 2 * self.port_score + u8::from(server_is_silent)
    }
}

impl<'a> ConversationReader<'a> {
    pub fn new(
        nets: Vec<IpNet>,
        filter: Option<&'a InterfaceRules<'a>>,
        conversations: &[(Conversation, ConversationStats)],
    ) -> Self {
        let mut reader = Self { nets, filter, partners: FxHashMap::default() };
        for (talk, tally) in conversations {
            let protocol = talk.protocol;
            if talk.outcome != FlowAction::Accepted || !has_ports(protocol) {
                continue;
            }
            let Some(own) = reader.own_end(talk) else { continue };
            let Some(port) = talk.port else { continue };

            reader.note_partners(EndPort { protocol, is_own: own == 0, port }, *tally);
            if !tally.has_more_partners && !tally.is_sure {
                for partner in tally.partners {
                    let other_end = EndPort { protocol, is_own: own == 1, port: partner };
                    reader.note_partners(other_end, ConversationStats { partners: [port; 2], ..*tally });
                }
            }
        }
        reader
    }

    fn note_partners(&mut self, port: EndPort, tally: ConversationStats) {
        self.partners.entry(port).and_modify(|known| known.add(&tally)).or_insert(tally);
    }

    /// The index of the end that is the interface's.
    pub fn own_end(&self, talk: &Conversation) -> Option<usize> {
        // An address that has moved may be at the other end now, so the earlier in `nets` wins.
        let by_address = self.nets.iter().find_map(|net| talk.ends.iter().position(|end| net.contains(end)));
        match (talk.own, by_address) {
            (LocalEnd::Logged(end), _) | (LocalEnd::Implied(end), None) => Some(end.into()),
            (_, found) => found,
        }
    }

    fn is_steady(&self, port: &EndPort) -> bool {
        self.partners.get(port).is_some_and(|seen| seen.has_more_partners || seen.is_sure)
    }

    /// Calls `found` for each way in which the conversation may have been opened. `own` is the interface's end.
    pub fn read(
        &self,
        talk: &Conversation,
        tally: &ConversationStats,
        own: usize,
        found: &mut impl FnMut(ObservedFlow),
    ) {
        let [low, high] = tally.partners;
        let Some(port) = talk.port else {
            for server in 0..2 {
                found(uncertain_opening(flow(talk, own, server, [0, u16::MAX]), server, tally));
            }
            return;
        };
        if tally.is_sure && talk.ends.iter().all(is_host) {
            let opening = uncertain_opening(flow(talk, own, 0, [port; 2]), 0, tally);
            found(ObservedFlow { is_certain: true, ..opening });
        } else if tally.has_more_partners || low == high {
            self.weigh(talk, tally, own, port, found);
        } else {
            // With only two ports at the other end, each is weighed on its own, with half of the records.
            let halves = [tally.records.map(|records| records.div_ceil(2)), tally.records.map(|records| records / 2)];
            for (partner, records) in [low, high].into_iter().zip(halves) {
                self.weigh(talk, &ConversationStats { partners: [partner; 2], records, ..*tally }, own, port, found);
            }
        }
    }

    fn match_rules(&self, flow: &TrafficFlow) -> RuleMatch {
        let Some(filter) = self.filter else { return RuleMatch { is_admitted: true, is_named: false } };
        let prepared_rules = filter.rules(flow.direction);
        let mut found = RuleMatch { is_admitted: false, is_named: false };
        for (index, _) in filter.admitting(flow) {
            found.is_admitted = true;
            found.is_named = found.is_named || prepared_rules[index].is_narrow(flow);
        }
        found
    }

    /// Reads the conversation with the end `server` as the server, on one of `ports`.
    fn reading(
        &self,
        talk: &Conversation,
        tally: &ConversationStats,
        own: usize,
        server: usize,
        ports: [u16; 2],
    ) -> Interpretation {
        let [low, high] = ports;
        let whole = flow(talk, own, server, ports);
        let rules = self.match_rules(&whole);
        // Clients' ports cross any rule's by chance, so both ends of their range must be named.
        let is_port_named = |port| self.match_rules(&flow(talk, own, server, [port; 2])).is_named;
        let is_named = rules.is_named && (low == high || (is_port_named(low) && is_port_named(high)));

        let end_port = EndPort { protocol: talk.protocol, is_own: server == own, port: low };
        let is_steady = has_ports(talk.protocol) && low == high && self.is_steady(&end_port);
        let port_score = if !has_ports(talk.protocol) {
            // Without ports, whoever alone has sent something began it.
            2 * u8::from(tally.records[server] == 0)
        } else if server == 0 {
            port_score(low, tally.partners)
        } else {
            0
        };
        Interpretation { flow: whole, server, is_admitted: rules.is_admitted, is_named, is_steady, port_score }
    }

    /// Reports the likelier of the two readings, and the other too if it cannot be ruled out.
    fn weigh(
        &self,
        talk: &Conversation,
        tally: &ConversationStats,
        own: usize,
        port: u16,
        found: &mut impl FnMut(ObservedFlow),
    ) {
        let first = self.reading(talk, tally, own, 0, [port; 2]);
        let second = self.reading(talk, tally, own, 1, tally.partners);
        let weight = |reading: &Interpretation| (reading.is_admitted, reading.points(tally));
        let is_tie = weight(&first) == weight(&second);
        let (best, other) = if weight(&first) >= weight(&second) { (first, second) } else { (second, first) };

        // The rule that admitted the plausible reading may be gone.
        let wins_by_default = !other.is_admitted && other.is_plausible() && !best.is_plausible() && !best.is_named;
        let is_range = tally.has_more_partners;
        let is_certain = !(is_tie || wins_by_default || (is_range && best.server == 1));
        found(ObservedFlow { is_certain, ..uncertain_opening(best.flow, best.server, tally) });

        // One client with a port of its own may have called on several servers.
        let may_be_servers = is_range && port >= WELL_KNOWN && tally.partners[1] < EPHEMERAL;
        // The lower port need not be the server's: NAT gives a client any from 1024 up, and NFS takes one below.
        let is_clear = best.is_steady || (best.port_score > 0 && (best.is_named || port < RESERVED_FOR_CLIENTS));
        let is_possible = is_tie || other.is_named || other.is_steady || !is_clear || may_be_servers;
        // It looks the more like a request, so something that sgtui does not know of may have admitted it.
        let is_unexplained = !other.is_admitted && (wins_by_default || other.points(tally) > best.points(tally));
        if is_unexplained || (is_possible && (other.is_admitted || !best.is_admitted || is_tie)) {
            found(uncertain_opening(other.flow, other.server, tally));
        }
    }
}

/// From 0 to 2: how much `port` looks like a server's, beside the lowest and the highest port of the other end.
fn port_score(port: u16, [low, high]: [u16; 2]) -> u8 {
    let alone_is_well_known = port < WELL_KNOWN && low >= WELL_KNOWN;
    let faces_ephemeral_ports = port < EPHEMERAL && high >= EPHEMERAL;
    u8::from(alone_is_well_known) + u8::from(faces_ephemeral_ports)
}

/// The flow at the end `own`, if the end `server` is the server and has a port from `low` to `high`.
pub fn flow(talk: &Conversation, own: usize, server: usize, [low, high]: [u16; 2]) -> TrafficFlow {
    let ports = if has_ports(talk.protocol) { Ports::new(low, high).unwrap_or(Ports::ALL) } else { Ports::ALL };
    TrafficFlow {
        direction: Direction::from_egress(server != own),
        protocol: talk.protocol,
        ports,
        peer: talk.ends[1 - own],
    }
}

fn uncertain_opening(flow: TrafficFlow, server: usize, tally: &ConversationStats) -> ObservedFlow {
    let requests = tally.records[1 - server];
    let records = if requests > 0 { requests } else { tally.records[server] };
    ObservedFlow { flow, records: records.into(), first: tally.first, last: tally.last, is_certain: false }
}
