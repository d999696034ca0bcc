//! The query language: the terms that a rule can be tested for.

mod grammar;
mod matcher;
mod names;
#[cfg(test)]
mod tests;

use grammar::Condition;
use ipnet::IpNet;
pub use matcher::{Candidate, Matcher, NameMatching};
pub use names::QueryName;

use crate::model::text::some_of;
use crate::model::text::{contains_ignoring_case, nearest, suggestion};
use crate::model::{
    Direction, Group, Interface, Peer, PeerSpec, Ports, Problem, RuleKey, Snapshot, Traffic,
    is_interface_or_instance_id, refuse, traffic_syntax,
};

pub const FIELDS: [&str; 11] =
    ["port", "proto", "dir", "covers", "within", "peer", "group", "vpc", "instance", "tag", "is"];

const STATES: [(&str, RuleState); 11] = [
    ("idle", RuleState::Idle),
    ("world", RuleState::World),
    ("risky", RuleState::Risky),
    ("exposed", RuleState::Exposed),
    ("hand-made", RuleState::HandMade),
    ("unused", RuleState::Unused),
    ("stale", RuleState::Stale),
    ("temporary", RuleState::Temporary),
    ("expired", RuleState::Expired),
    ("overdue", RuleState::Expired),
    ("staged", RuleState::Staged),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RuleState {
    Idle,
    World,
    Risky,
    Exposed,
    HandMade,
    Unused,
    Stale,
    Temporary,
    Expired,
    Staged,
}

/// Text is in lower case, but for a group name, which EC2 filters on as typed.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Predicate {
    Word(String),
    /// An address, which also finds the groups of the interface that has it.
    Address(IpNet),
    /// An interface's ID, or an instance's ID or name.
    Resource(String),
    Port(Ports),
    Protocol(Traffic),
    Direction(Direction),
    Covers(IpNet),
    Within(IpNet),
    Peer(Peer),
    PeerNamed(String),
    Group(String),
    Vpc(String),
    Tag(String, Option<String>),
    Is(RuleState),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    negated: bool,
    test: Predicate,
}

/// A parsed search: its terms, and the condition that combines them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    terms: Vec<Term>,
    condition: Condition,
    /// It is put to many sites, so a name that one of them lacks is no mistake.
    pub spans_sites: bool,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let (condition, terms) = grammar::parse(text)?;
        Ok(Self { terms, condition, spans_sites: false })
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    /// Whether the query has a bare address that is not exactly the rule's peer. Such a rule matches only because it
    /// admits a wider range, or is on the address's interface.
    pub fn matches_by_wider_peer(&self, key: &RuleKey) -> bool {
        self.terms
            .iter()
            .any(|term| matches!(term.test, Predicate::Address(net) if !term.negated && key.peer != Peer::Net(net)))
    }

    /// Each word and tag that it looks for, other than ports, as it would be written and as a query of its own.
    pub fn texts(&self) -> Vec<(String, Self)> {
        let mut texts = Vec::new();
        for term in self.terms.iter().filter(|term| !term.negated) {
            let text = match &term.test {
                test if !test.is_a_name() => continue,
                Predicate::Word(word) => word.clone(),
                Predicate::Tag(key, Some(value)) => format!("tag:{key}={value}"),
                Predicate::Tag(key, None) => format!("tag:{key}"),
                _ => continue,
            };
            texts.push((text, Self { terms: vec![term.clone()], condition: Condition::Term(0), ..*self }));
        }
        texts
    }

    /// A word that it searches for as text although it was probably meant as a term, with that term.
    pub fn mistaken_word(&self) -> Option<(&str, &'static str)> {
        self.terms.iter().find_map(|term| {
            let Predicate::Word(word) = &term.test else { return None };
            let meant = match word.as_str() {
                "in" | "inbound" | "ingress" => "dir:in",
                "out" | "outbound" | "egress" => "dir:out",
                "public" | "world" | "internet" | "open" => "is:world",
                _ => return None,
            };
            Some((word.as_str(), meant))
        })
    }

    /// Whether it demands two words at once that are not ports, such as the names of two groups.
    pub fn requires_two_names(&self) -> bool {
        let is_required_name = |(index, term): &(usize, &Term)| {
            matches!(&term.test, Predicate::Word(word) if !is_a_port(word))
                && !term.negated
                && self.condition.requires(*index)
        };
        self.terms.iter().enumerate().filter(is_required_name).count() > 1
    }

    /// A field of which it demands two values at once, where a rule usually has one.
    pub fn repeated_field(&self) -> Option<&'static str> {
        let mut fields = Vec::new();
        for (index, term) in self.terms.iter().enumerate().filter(|(_, term)| !term.negated) {
            let field = match &term.test {
                Predicate::Port(_) => "port",
                Predicate::Word(word) if is_a_port(word) => "port",
                Predicate::Protocol(_) => "proto",
                Predicate::Direction(_) => "dir",
                Predicate::Peer(_) | Predicate::PeerNamed(_) => "peer",
                Predicate::Address(_) => "address",
                Predicate::Resource(_) => "instance",
                Predicate::Group(name) if !name.contains('*') => "group",
                Predicate::Vpc(name) if !name.contains('*') => "vpc",
                _ => continue,
            };
            if self.condition.requires(index) {
                if fields.contains(&field) {
                    return Some(field);
                }
                fields.push(field);
            }
        }
        None
    }

    pub fn concerns_staged_edits(&self) -> bool {
        self.terms.iter().any(|term| term.test == Predicate::Is(RuleState::Staged))
    }

    /// Whether the answer depends on the addresses behind a rule's peer.
    pub fn asks_addresses(&self) -> bool {
        self.terms.iter().any(|term| {
            matches!(
                term.test,
                Predicate::Address(_)
                    | Predicate::Covers(_)
                    | Predicate::Within(_)
                    | Predicate::Peer(Peer::Net(_))
                    | Predicate::Is(RuleState::World | RuleState::Risky)
            )
        })
    }

    /// The name of a state that it asks for, and that a rule does not have before it is sent.
    pub fn state_of_a_live_rule(&self) -> Option<&'static str> {
        let is_known_beforehand = |state| matches!(state, RuleState::World | RuleState::Risky | RuleState::Temporary);
        let is_asked = |state| self.terms.iter().any(|term| term.test == Predicate::Is(state));
        STATES.iter().find(|(_, state)| !is_known_beforehand(*state) && is_asked(*state)).map(|(name, _)| *name)
    }

    pub fn needs_evidence(&self) -> bool {
        self.terms.iter().any(|term| term.test == Predicate::Is(RuleState::Idle))
    }

    pub fn needs_paths(&self) -> bool {
        self.terms.iter().any(|term| term.test == Predicate::Is(RuleState::Exposed))
    }

    pub fn needs_code(&self) -> bool {
        self.terms.iter().any(|term| term.test == Predicate::Is(RuleState::HandMade))
    }

    /// Whether the answer depends on interfaces and remote references.
    pub fn needs_usage(&self) -> bool {
        self.terms.iter().any(|term| {
            matches!(
                term.test,
                Predicate::Resource(_) | Predicate::Address(_) | Predicate::Is(RuleState::Unused | RuleState::Idle)
            )
        })
    }

    /// A sentence on each prefix list whose entries' descriptions have one of its words. A rule's row does not show those.
    pub fn entries_found(&self, snapshot: &Snapshot) -> Vec<String> {
        let mut found = Vec::new();
        for term in self.terms.iter().filter(|term| !term.negated) {
            let Predicate::Word(word) = &term.test else { continue };
            for list in snapshot.lists() {
                let entries = some_of(list.entries_mentioning(word), 10);
                if !entries.is_empty() {
                    found.push(format!("The prefix list {} contains {entries}", list.name));
                }
            }
        }
        found
    }

    /// Whether a word in it may turn out to be the name of an instance.
    pub fn has_words(&self) -> bool {
        self.terms.iter().any(|term| matches!(term.test, Predicate::Word(_)))
    }

    /// Whether the answer depends on the names of VPCs, or on the names or entries of prefix lists.
    pub fn needs_names(&self) -> bool {
        let is_plain = |test: &Predicate| match test {
            Predicate::Group(name) => !name.contains('/'),
            _ => matches!(
                test,
                Predicate::Port(_) | Predicate::Protocol(_) | Predicate::Direction(_) | Predicate::Tag(..)
            ),
        };
        !self.terms.iter().all(|term| is_plain(&term.test))
    }

    /// The group that the query is confined to by an exact name or ID, so that no other need be read.
    pub fn only_group(&self) -> Option<&str> {
        let looks_beyond = |term: &Term| {
            matches!(
                term.test,
                Predicate::Is(RuleState::Unused | RuleState::Stale | RuleState::Idle) | Predicate::Word(_)
            )
        };
        // Whether any other name is known can only be told from every group.
        let is_name = |term: &&Term| {
            matches!(
                term.test,
                Predicate::Group(_) | Predicate::Vpc(_) | Predicate::Resource(_) | Predicate::PeerNamed(_)
            )
        };
        if self.terms.iter().any(looks_beyond) || self.terms.iter().filter(is_name).count() > 1 {
            return None;
        }
        self.terms.iter().enumerate().find_map(|(index, term)| match &term.test {
            Predicate::Group(name) if !term.negated && !name.contains('*') && self.condition.requires(index) => {
                Some(name.as_str())
            }
            _ => None,
        })
    }

    /// Ranks a match, the closest lowest: by how many of the query's words the group's name lacks, then by how many
    /// host bits and how many ports the rule admits.
    pub fn breadth(&self, group: &Group, key: &RuleKey, snapshot: &Snapshot) -> (u8, u8, u16) {
        let mut missing_words: u8 = 0;
        let mut host_bits = 0;
        let mut ports = 0;
        for term in self.terms.iter().filter(|term| !term.negated) {
            match &term.test {
                Predicate::Address(net) | Predicate::Covers(net) => {
                    let covering = snapshot.nets_of(&key.peer).into_iter().flatten().filter(|own| own.contains(net));
                    host_bits = covering.map(|own| own.max_prefix_len() - own.prefix_len()).min().unwrap_or(u8::MAX);
                }
                Predicate::Word(word) if !is_a_port(word) => {
                    let is_missing = !contains_ignoring_case(&group.name, word);
                    missing_words = missing_words.saturating_add(is_missing.into());
                }
                Predicate::Port(_) | Predicate::Word(_) => {
                    ports = key.traffic.ports().map_or(0, |own| own.last() - own.first())
                }
                _ => {}
            }
        }
        (missing_words, host_bits, ports)
    }

    /// The interfaces that it names, by themselves or by their instance.
    pub fn interfaces<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Interface> {
        let called = |term: &Term| match &term.test {
            Predicate::Resource(word) | Predicate::Word(word) if !term.negated => snapshot.interfaces_called(word),
            _ => Vec::new(),
        };
        self.terms.iter().flat_map(called).collect()
    }

    /// What may follow `is:`.
    pub fn state_names() -> Vec<&'static str> {
        STATES.iter().map(|(name, _)| *name).collect()
    }

    /// Whole terms to offer while one is being typed.
    pub fn vocabulary() -> impl Iterator<Item = String> {
        let fields = FIELDS.iter().map(|field| format!("{field}:"));
        fields.chain(STATES.iter().map(|(name, _)| format!("is:{name}"))).chain(["dir:in", "dir:out"].map(String::from))
    }
}

/// The terms of one word, of which any may hold. Commas outside quotes separate values, as in `port:22,3389`.
fn parse_terms(word: &str) -> Result<Vec<Term>, Problem> {
    let mut words = Vec::new();
    match word.split_once(':') {
        _ if word.contains('"') || !word.contains(',') => words.push(word.to_owned()),
        Some((field, values)) if field.eq_ignore_ascii_case("tag") => {
            // A tag's own value may have commas.
            words.push(word.to_owned());
            let start = values.find('=').map_or(0, |at| at + 1);
            let (key, values) = values.split_at(start);
            words.extend(between_commas(values).map(|value| format!("tag:{key}{value}")));
        }
        Some((field, values)) if FIELDS.contains(&field.to_lowercase().as_str()) => {
            words.extend(between_commas(values).map(|value| format!("{field}:{}", without_field(value, field))));
        }
        _ => words.extend(between_commas(word).map(str::to_owned)),
    }
    if words.is_empty() {
        refuse!("a value is missing");
    }
    words.iter().map(|word| Ok(Term { negated: false, test: parse_test(word)? })).collect()
}

fn is_a_port(word: &str) -> bool {
    word.parse::<u16>().is_ok() || traffic_syntax::service(word).is_some()
}

fn between_commas(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').filter(|value| !value.is_empty())
}

/// People also write `port:22,port:3389`.
fn without_field<'a>(value: &'a str, field: &str) -> &'a str {
    value.strip_prefix(field).and_then(|rest| rest.strip_prefix(':')).unwrap_or(value)
}

fn parse_test(word: &str) -> Result<Predicate, Problem> {
    let is_quoted = word.starts_with('"');
    let word = word.replace('"', "");
    if word.is_empty() {
        refuse!("a term is missing");
    }
    let lower = word.to_lowercase();
    if is_quoted {
        return Ok(Predicate::Word(lower));
    }
    if let Ok(net) = loose_net(&word) {
        return Ok(Predicate::Address(net));
    }
    if let Some((field, value)) = word.split_once(':')
        && !PeerSpec::looks_like_address(&word)
    {
        return parse_field(&field.to_lowercase(), value);
    }

    Ok(if is_interface_or_instance_id(&lower) { Predicate::Resource(lower) } else { Predicate::Word(lower) })
}

/// Searching changes nothing, so host bits are simply dropped.
fn loose_net(word: &str) -> Result<IpNet, Problem> {
    word.parse::<IpNet>().map(|net| net.trunc()).or_else(|_| PeerSpec::parse_net(word))
}

fn parse_field(field: &str, value: &str) -> Result<Predicate, Problem> {
    if !FIELDS.contains(&field) {
        // `prot:22` is one letter from `proto:22`, but the value shows that a port is meant.
        let is_number = value.starts_with(|first: char| first.is_ascii_digit());
        let meant = nearest(field, FIELDS).map(|meant| if meant == "proto" && is_number { "port" } else { meant });
        match meant {
            Some(meant) => refuse!("there is no search field {field}:. Did you mean {meant}:{value}?"),
            None => refuse!(
                "there is no search field {field}:. Use one of {}. To search for this as text, put it in double \
                 quotes",
                FIELDS.join(", ")
            ),
        }
    }
    if value.is_empty() {
        refuse!("{field}: needs a value");
    }
    let lower = value.to_lowercase();
    Ok(match field {
        "port" => match traffic_syntax::service(value).and_then(Traffic::ports) {
            Some(ports) => Predicate::Port(ports),
            None => Predicate::Port(traffic_syntax::parse_ports(value)?),
        },
        "proto" => match Traffic::named_protocol(value) {
            Some(protocol) => Predicate::Protocol(protocol),
            None => refuse!("there is no protocol called {value}{}", suggestion(value, Traffic::protocol_names())),
        },
        "dir" => Predicate::Direction(Direction::parse(value).ok_or_else(|| Problem::new("write dir:in or dir:out"))?),
        "covers" => Predicate::Covers(loose_net(value)?),
        "within" => Predicate::Within(loose_net(value)?),
        "peer" => match PeerSpec::parse(value)? {
            PeerSpec::Known(peer, _) => Predicate::Peer(peer),
            PeerSpec::MyIp => refuse!("a query cannot look up myip; write the address"),
            PeerSpec::OwnGroup | PeerSpec::Name(_) => Predicate::PeerNamed(lower),
        },
        "group" => Predicate::Group(value.to_owned()),
        "instance" => Predicate::Resource(lower),
        "vpc" => Predicate::Vpc(lower),
        "tag" => match lower.split_once('=') {
            Some((key, value)) => Predicate::Tag(key.to_owned(), Some(value.to_owned())),
            None => Predicate::Tag(lower, None),
        },
        _ => Predicate::Is(parse_state(value)?),
    })
}

fn parse_state(value: &str) -> Result<RuleState, Problem> {
    let lower = value.to_lowercase();
    if let Some((_, state)) = STATES.iter().find(|(name, _)| *name == lower) {
        return Ok(*state);
    }
    let names = Query::state_names();
    match nearest(value, names.iter().copied()) {
        Some(meant) => refuse!("there is no search term is:{value}. Did you mean is:{meant}?"),
        None => refuse!("is: must be followed by one of {}", names.join(", ")),
    }
}

/// Of the notes on unknown names that each site has, those that all of them have.
pub fn unknown_everywhere(mut each: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let mut shared = each.next().unwrap_or_default();
    for notes in each {
        shared.retain(|note| notes.iter().any(|other| without_suggestion(other) == without_suggestion(note)));
    }
    shared
}

/// Each site suggests names of its own.
fn without_suggestion(note: &str) -> &str {
    note.split_once(';').map_or(note, |(start, _)| start)
}
