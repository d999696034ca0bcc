//! The rule line, `DIRECTION TRAFFIC PEER[, PEER...] ["description"]`: one syntax for every way in.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::text::{some_of, suggestion};
use super::{
    AccountId, Direction, Group, Peer, PeerSpec, Problem, Rule, RuleKey, Snapshot, Traffic, refuse, traffic_syntax,
};

/// Ten times what any group can hold.
pub const MOST_RULES: usize = 10_000;
pub const PEER_SEPARATORS: [char; 3] = [',', ';', ' '];

/// A parsed line whose peers are not yet resolved. It stands for one rule for each traffic and peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleLine {
    pub direction: Direction,
    pub traffic: Vec<Traffic>,
    pub peers: Vec<PeerSpec>,
    /// `Some("")` for empty quotes, which clear a description in an edit.
    pub description: Option<String>,
}

impl RuleLine {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let (head, description) = split_description(text)?;
        let words: Vec<&str> = head.split_whitespace().collect();
        let [first, rest @ ..] = &words[..] else {
            refuse!("the rule is empty: write one like in tcp 22 192.0.2.0/24")
        };
        let Some(direction) = Direction::parse(first) else { refuse!("a rule starts with in or out, not {first}") };
        let (traffic, rest) = traffic_syntax::take(rest)?;

        let peers = rest.join(" ");
        let peers: Vec<&str> = peers.split(',').map(str::trim).filter(|peer| !peer.is_empty()).collect();
        // Only the path of a file may have spaces.
        let mut plain_peers = peers.iter().filter(|peer| !peer.starts_with('@'));
        if let Some((peer, extra)) = plain_peers.find_map(|peer| peer.split_once(' ')) {
            refuse!(
                "{extra} does not belong after {peer}: put commas between peers, and a description in \"double quotes\""
            );
        }
        Ok(Self { direction, traffic, peers: parse_peers(peers)?, description: description.map(str::to_owned) })
    }

    /// With each `@FILE` replaced by the peers that `read` finds there.
    pub fn with_files(mut self, mut read: impl FnMut(&str) -> Result<Vec<PeerSpec>, Problem>) -> Result<Self, Problem> {
        for peer in std::mem::take(&mut self.peers) {
            match peer.file() {
                Some(path) => self.peers.extend(read(path)?),
                None => self.peers.push(peer),
            }
        }
        Ok(self)
    }

    pub fn rule_count(&self) -> usize {
        self.traffic.len() * self.peers.len()
    }

    /// A rule for each peer and each kind of traffic, in `group`. Identical repeats collapse.
    pub fn rules(&self, group: &Group, names: &NameResolver) -> Result<Vec<Rule>, Problem> {
        if self.traffic.len() > 1 && self.rule_count() > MOST_RULES {
            refuse!("that line would make {} rules; the limit is {MOST_RULES}", self.rule_count());
        }
        let mut seen = HashSet::new();
        let mut rules = Vec::new();
        for spec in &self.peers {
            let (peer, peer_account) = names.resolve(spec, group)?;
            for &traffic in &self.traffic {
                let is_new = seen.insert((traffic, peer.clone()));
                if !is_new {
                    continue;
                }
                let key = RuleKey { direction: self.direction, traffic, peer: peer.clone() };
                let rule = Rule { peer_account: peer_account.clone(), ..Rule::new(key) };
                rules.push(rule.described(self.description.as_deref().unwrap_or_default()));
            }
        }
        Ok(rules)
    }
}

pub fn parse_peers<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<Vec<PeerSpec>, Problem> {
    let peers = words.into_iter().map(PeerSpec::parse).collect::<Result<Vec<_>, _>>()?;
    if peers.is_empty() {
        refuse!("the peer is missing: give a CIDR, an address, a group, a prefix list, self or myip");
    }
    Ok(peers)
}

/// Takes everything between the first and the last quote. The characters are checked when the description
/// is staged, so that a line can repeat whatever a live rule already holds.
fn split_description(text: &str) -> Result<(&str, Option<&str>), Problem> {
    let Some((head, quoted)) = text.split_once('"') else {
        if text.contains(['“', '”']) {
            refuse!("the description is in curly quotes; use straight ones: \"...\"");
        }
        return Ok((text, None));
    };
    match quoted.rsplit_once('"') {
        Some((description, tail)) if tail.trim().is_empty() => Ok((head, Some(description.trim()))),
        Some((_, tail)) => refuse!("{} comes after the description, which must be last", tail.trim()),
        None => refuse!("the description has no closing quote"),
    }
}

/// What it takes to turn the names in a line into IDs.
pub struct NameResolver<'a> {
    pub snapshot: &'a Snapshot,
    pub my_ip: Option<IpAddr>,
}

impl NameResolver<'_> {
    /// The peer in a rule of `group`, with its account if that is not the group's own.
    pub fn resolve(&self, spec: &PeerSpec, group: &Group) -> Result<(Peer, Option<AccountId>), Problem> {
        let peer = match spec {
            PeerSpec::Known(peer, account) => {
                return Ok((peer.clone(), account.clone().filter(|account| Some(account) != group.owner.as_ref())));
            }
            PeerSpec::OwnGroup => Peer::Group(group.id.clone()),
            PeerSpec::MyIp => match self.my_ip {
                Some(address) => Peer::Net(address.into()),
                None => refuse!("myip is not known here; write the address"),
            },
            PeerSpec::Name(name) => self.named(name, group)?,
        };
        let owner = peer.group().and_then(|id| self.snapshot.group(id)?.owner.clone());
        Ok((peer, owner.filter(|owner| group.owner.as_ref().is_some_and(|own| own != owner))))
    }

    /// The range that a peer is, if it is one.
    pub fn net_of(&self, spec: &PeerSpec) -> Option<IpNet> {
        match spec {
            PeerSpec::Known(Peer::Net(net), _) => Some(*net),
            PeerSpec::MyIp => self.my_ip.map(IpNet::from),
            _ => None,
        }
    }

    fn named(&self, name: &str, group: &Group) -> Result<Peer, Problem> {
        let matching = self.candidates(group).filter(|(known, _)| known.eq_ignore_ascii_case(name));
        let found: Vec<Peer> = matching.map(|(_, peer)| peer).collect();
        match &found[..] {
            [peer] => Ok(peer.clone()),
            [] => self.group_in_any_vpc(name, group),
            several => refuse!("several groups or prefix lists are called {name}. Give one of {}", some_of(several, 5)),
        }
    }

    /// A group outside the rule's VPC must be given as `VPC/NAME` or by its ID, and never by its bare name.
    fn group_in_any_vpc(&self, name: &str, group: &Group) -> Result<Peer, Problem> {
        match self.snapshot.groups_called(name)[..] {
            [staged] if staged.id.as_str() == name => Ok(Peer::Group(staged.id.clone())),
            [other, ..] if other.name.eq_ignore_ascii_case(name) => {
                let qualified = self.snapshot.qualified_name(other);
                refuse!("{name} is in another VPC. If the two VPCs are connected, write {qualified} or {}", other.id)
            }
            [_, ..] => Ok(Peer::Group(self.snapshot.find_group(name)?.id.clone())),
            [] => Err(self.unknown_name(name, group)),
        }
    }

    fn unknown_name(&self, name: &str, group: &Group) -> Problem {
        if name.starts_with('@') {
            return Problem::new(format!(
                "{name}: a file of addresses works only in add, edit, remove and the console's form"
            ));
        }
        let unread = if self.snapshot.prefix_lists.is_read() { "" } else { " (prefix lists are unknown)" };
        let hint = if name.ends_with(".txt") || name.ends_with(".csv") {
            format!("; for a file of peers write @{name}")
        } else {
            suggestion(name, self.candidates(group).map(|(known, _)| known))
        };
        Problem::new(format!("{name} is not an address, a group in this VPC or a prefix list{unread}{hint}"))
    }

    /// Whether a line would read this as a name, and as one word.
    pub fn can_be_written(name: &str) -> bool {
        !name.is_empty()
            && !name.contains([' ', ',', ';', '"'])
            && name.is_ascii()
            && !name.starts_with('@')
            && matches!(PeerSpec::parse(name), Ok(PeerSpec::Name(_)))
    }

    /// The rule's peer by name, where that reads back as the same peer.
    pub fn spelling(&self, rule: &Rule, group: &Group) -> String {
        if rule.key.peer.group() == Some(&group.id) {
            return "self".to_owned();
        }
        let bare = self.snapshot.peer_name(&rule.key.peer, &group.id).map(str::to_owned);
        let reads_back = |name: &String| {
            Self::can_be_written(name) && self.named(name, group).is_ok_and(|peer| peer == rule.key.peer)
        };
        let mut spellings = bare.into_iter().chain([self.snapshot.peer_label(rule, &group.id)]);
        spellings.find(reads_back).unwrap_or_else(|| rule.peer_text())
    }

    /// Every name that a rule in `group` can use as its peer.
    pub fn candidates<'a>(&'a self, group: &'a Group) -> impl Iterator<Item = (&'a str, Peer)> {
        let neighbours = self.snapshot.groups().filter(|other| other.vpc == group.vpc);
        let lists = self.snapshot.lists();
        neighbours
            .map(|other| (other.name.as_str(), Peer::Group(other.id.clone())))
            .chain(lists.map(|list| (list.name.as_str(), Peer::PrefixList(list.id.clone()))))
    }
}
