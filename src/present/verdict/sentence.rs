//! Sentences on who can reach what. Those that differ in only one part are joined.

use std::collections::HashMap;
use std::hash::Hash;

use super::{MOST_NAMED, VerdictItem, sites_in_brief};
use crate::model::text::{and_list, some_of};
use crate::model::{Direction, Ports, SiteName, Traffic};
use crate::present::{Line, Tone, fleet, line, plain};

/// How many names a sentence has for either end before it counts the rest.
const NAMED_IN_A_SENTENCE: usize = 3;

/// What a plan does to some access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessOutcome {
    Closes,
    Opens,
    /// A rule goes, and another rule still allows its traffic.
    Stays,
}

/// The end of a connection that joins or leaves a group or a prefix list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mover {
    Peer,
    Holder,
}

/// The words that joined sentences must have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Phrasing {
    pub outcome: AccessOutcome,
    pub direction: Direction,
    /// Who moves, and into or out of what, such as `the group app`.
    pub movement: Option<(Mover, String)>,
    /// The end of the sentence, before its full stop.
    pub proviso: String,
    pub cuts_connections: bool,
}

#[derive(Clone, Debug)]
pub struct Sentence<'a> {
    pub phrasing: Phrasing,
    pub peers: Vec<String>,
    /// The groups or instances that have the rule.
    pub holders: Vec<String>,
    pub traffic: Vec<Traffic>,
    pub sites: Vec<&'a SiteName>,
}

/// Joins the sentences that have the same key, in the place of the first of them.
fn joined_by<'a, K: Hash + Eq>(sentences: Vec<Sentence<'a>>, key: impl Fn(&Sentence) -> K) -> Vec<Sentence<'a>> {
    let mut joined: Vec<Sentence> = Vec::new();
    let mut positions: HashMap<(Phrasing, K), usize> = HashMap::new();
    for sentence in sentences {
        let position = *positions.entry((sentence.phrasing.clone(), key(&sentence))).or_insert(joined.len());
        let Some(first) = joined.get_mut(position) else {
            joined.push(sentence);
            continue;
        };
        first.peers.extend(sentence.peers);
        first.holders.extend(sentence.holders);
        first.traffic.extend(sentence.traffic);
        first.sites.extend(sentence.sites);
    }
    for sentence in &mut joined {
        sentence.drop_repeats();
    }
    joined
}

/// Joining never changes the meaning, since only one part differs at a time.
pub fn joined(sentences: Vec<Sentence>) -> Vec<VerdictItem> {
    let places = |sentence: &Sentence| {
        let sites: Vec<_> = sentence.sites.iter().map(|name| name.site.clone()).collect();
        (sentence.holders.clone(), sites)
    };
    let sentences = joined_by(sentences, |sentence| (sentence.peers.clone(), sentence.traffic.clone()));
    let sentences = joined_by(sentences, |sentence| (places(sentence), sentence.traffic.clone()));
    let sentences = joined_by(sentences, |sentence| (places(sentence), sentence.peers.clone()));
    sentences.iter().map(Sentence::point).collect()
}

fn keep_first_of_each<T, K: Hash + Eq>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    let mut seen = std::collections::HashSet::new();
    items.retain(|item| seen.insert(key(item)));
}

fn traffic_words(traffic: Traffic) -> String {
    match traffic {
        Traffic::All => "any port".to_owned(),
        Traffic::Tcp(Ports::ALL) | Traffic::Udp(Ports::ALL) => format!("any {} port", traffic.protocol()),
        _ => traffic.to_string(),
    }
}

impl Sentence<'_> {
    fn drop_repeats(&mut self) {
        keep_first_of_each(&mut self.peers, String::clone);
        keep_first_of_each(&mut self.holders, String::clone);
        keep_first_of_each(&mut self.traffic, |traffic| *traffic);
        keep_first_of_each(&mut self.sites, |name| name.site.clone());
    }

    fn point(&self) -> VerdictItem {
        let Phrasing { outcome, direction, proviso, cuts_connections, .. } = &self.phrasing;
        let peers = line(Tone::Strong, and_list(&self.peers, NAMED_IN_A_SENTENCE));
        let holders = line(Tone::Strong, and_list(&self.holders, NAMED_IN_A_SENTENCE));
        let traffic: Vec<String> = self.traffic.iter().copied().map(traffic_words).collect();
        let can = match outcome {
            AccessOutcome::Closes => "will no longer",
            AccessOutcome::Opens => "will be allowed to",
            AccessOutcome::Stays => "can still",
        };

        let mut text = match direction {
            Direction::In => peers.and(Tone::Plain, format!(" {can} reach ")).then(holders),
            Direction::Out => holders.and(Tone::Plain, format!(" {can} connect out to ")).then(peers),
        };
        text = text.and(Tone::Plain, format!(" on {}", and_list(&traffic, NAMED_IN_A_SENTENCE)));
        // The same group may lose access at one site and keep it at another, so a count alone would not do.
        let site_names: Vec<String> = self.sites.iter().map(|site| fleet::site(site).text()).collect();
        let names_sites = *outcome == AccessOutcome::Stays && site_names.len() <= NAMED_IN_A_SENTENCE;
        if !self.sites.is_empty() {
            let sites = if names_sites {
                line(Tone::Strong, and_list(&site_names, NAMED_IN_A_SENTENCE))
            } else {
                sites_in_brief(&self.sites)
            };
            text = text.and(Tone::Plain, ", in ").then(sites);
        }
        text = text.then(self.reason()).and(Tone::Plain, format!("{proviso}."));
        if *cuts_connections {
            text = text.and(Tone::Warning, " Open connections are cut at once.");
        }

        let mut more = Vec::new();
        for names in [&self.peers, &self.holders, &traffic] {
            if names.len() > NAMED_IN_A_SENTENCE + 1 {
                let rest = some_of(&names[NAMED_IN_A_SENTENCE..], MOST_NAMED);
                more.push(line(Tone::Dim, format!("  The others are {rest}.")));
            }
        }
        if site_names.len() > 1 && !names_sites {
            more.push(line(Tone::Dim, format!("  That is in {}.", some_of(&site_names, MOST_NAMED))));
        }
        VerdictItem { line: text, code: None, more }
    }

    /// `, because it is removed from the group app`.
    fn reason(&self) -> Line {
        let Some((mover, container)) = &self.phrasing.movement else { return Line::default() };
        let movers = if *mover == Mover::Peer { &self.peers } else { &self.holders };
        let starts_the_sentence = *mover == self.phrasing.direction.pick(Mover::Peer, Mover::Holder);
        let others = if *mover == Mover::Peer { &self.holders } else { &self.peers };
        let verb = if self.phrasing.outcome == AccessOutcome::Opens { "added to" } else { "removed from" };
        let clause = match &movers[..] {
            [_] if starts_the_sentence && others.len() == 1 => format!("it is {verb}"),
            [only] => format!("{only} is {verb}"),
            _ => format!("they are {verb}"),
        };
        plain(format!(", because {clause} {container}"))
    }
}
