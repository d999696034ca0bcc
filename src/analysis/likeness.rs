//! Two groups side by side, which may be in different VPCs, regions or accounts. Peers are matched by name.

use std::collections::{BTreeSet, HashSet};

use super::renaming::{Renaming, renamed};
use crate::model::{Group, LiveRule, Peer, PrefixList, Problem, Rule, RuleKey, Snapshot, Tags, refuse};

/// One of the two groups, with the snapshot that names its peers.
#[derive(Clone, Copy)]
pub struct ComparedGroup<'a> {
    pub group: &'a Group,
    pub snapshot: &'a Snapshot,
    /// How the names of its peers turn into those of the other group's.
    pub renamings: &'a [Renaming],
}

/// A rule in which the two groups differ.
pub enum RuleDifference<'a> {
    OnlyInA(&'a LiveRule),
    OnlyInB(&'a LiveRule),
    Described(&'a LiveRule, &'a LiveRule),
}

impl<'a> RuleDifference<'a> {
    pub fn rules(&self) -> [Option<&'a LiveRule>; 2] {
        match *self {
            Self::OnlyInA(a) => [Some(a), None],
            Self::OnlyInB(b) => [None, Some(b)],
            Self::Described(a, b) => [Some(a), Some(b)],
        }
    }

    /// A rule of it, with the side that has the names for that.
    pub fn shown(&self, [a, b]: [ComparedGroup<'a>; 2]) -> (ComparedGroup<'a>, &'a LiveRule) {
        match *self {
            Self::OnlyInA(live) | Self::Described(live, _) => (a, live),
            Self::OnlyInB(live) => (b, live),
        }
    }
}

/// AWS puts the region in the names of its own lists.
fn list_name(list: &PrefixList, snapshot: &Snapshot) -> String {
    let name = list.name.to_lowercase();
    match &snapshot.region {
        Some(region) if list.is_aws() => name.replace(region, ""),
        _ => name,
    }
}

/// The groups of `to` that may stand for `peer`, a group of `from`. They all have `name`.
///
/// A peer in the group's own VPC stands for its namesake in the other group's VPC. A peer in another VPC stands for
/// the first that exists of: itself, a namesake in a VPC of the same name, one in the other group's VPC, and any.
fn counterpart_groups<'a>(peer: &Group, name: &str, from: ComparedGroup, to: ComparedGroup<'a>) -> Vec<&'a Group> {
    let namesakes: Vec<&Group> = to.snapshot.groups().filter(|other| other.name.eq_ignore_ascii_case(name)).collect();
    let in_own_vpc: Vec<&Group> = namesakes.iter().copied().filter(|other| other.vpc == to.group.vpc).collect();
    if peer.vpc == from.group.vpc {
        return in_own_vpc;
    }

    let is_same_region = from.snapshot.region == to.snapshot.region;
    let is_itself = |other: &&Group| is_same_region && other.id == peer.id;
    let is_in_like_vpc =
        |other: &&Group| to.snapshot.vpc_name(other).is_some_and(|vpc| from.snapshot.is_in_vpc(peer, vpc));
    let itself: Vec<&Group> = namesakes.iter().copied().filter(is_itself).collect();
    let in_like_vpc: Vec<&Group> = namesakes.iter().copied().filter(is_in_like_vpc).collect();
    [itself, in_like_vpc, in_own_vpc].into_iter().find(|found| !found.is_empty()).unwrap_or(namesakes)
}

/// What a peer of `from` stands for in `to`.
fn counterpart(peer: &Peer, from: ComparedGroup, to: ComparedGroup) -> Result<Peer, Problem> {
    let is_same_region = from.snapshot.region == to.snapshot.region;
    let is_used_there = is_same_region && to.group.plain_rules().any(|rule| rule.key.peer == *peer);
    let (name, found): (String, Vec<Peer>) = match peer {
        Peer::Group(id) if *id == from.group.id => return Ok(Peer::Group(to.group.id.clone())),
        Peer::Group(id) if let Some(group) = from.snapshot.group(id) => {
            let name = renamed(&group.name, from.renamings).unwrap_or_else(|| group.name.clone());
            let namesakes = counterpart_groups(group, &name, from, to);
            (name, namesakes.iter().map(|other| Peer::Group(other.id.clone())).collect())
        }
        Peer::PrefixList(id)
            if let Some(list) = from.snapshot.prefix_list(id)
                && let Some(name) = renamed(&list.name, from.renamings) =>
        {
            let namesakes = to.snapshot.lists().filter(|other| other.name.eq_ignore_ascii_case(&name));
            let found = namesakes.map(|other| Peer::PrefixList(other.id.clone())).collect();
            (name, found)
        }
        Peer::PrefixList(id) if is_same_region && to.snapshot.prefix_list(id).is_some() => return Ok(peer.clone()),
        Peer::PrefixList(id) if let Some(list) = from.snapshot.prefix_list(id) => {
            let namesakes =
                to.snapshot.lists().filter(|other| list_name(other, to.snapshot) == list_name(list, from.snapshot));
            (list.name.clone(), namesakes.map(|other| Peer::PrefixList(other.id.clone())).collect())
        }
        Peer::PrefixList(id) => (id.to_string(), Vec::new()),
        Peer::Group(_) | Peer::Net(_) | Peer::Unreadable(_) => return Ok(peer.clone()),
    };
    match &found[..] {
        [only] => Ok(only.clone()),
        _ if is_used_there => Ok(peer.clone()),
        [] if peer.group().is_some() => refuse!(
            "the VPC of {} has no group called {name}. If it has another name there, add --map OLD=NEW, where OLD is a \
             part of that name",
            to.group.name
        ),
        [] => refuse!("the account and region of {} have no prefix list called {name}", to.group.name),
        _ => refuse!("the account and region of {} have several groups or prefix lists called {name}", to.group.name),
    }
}

/// The `--map` that the two groups' names suggest, if with it every peer has a counterpart, and without it some have none.
pub fn helpful_renaming([a, b]: [ComparedGroup; 2]) -> Option<Renaming> {
    let matches_all =
        |from: ComparedGroup| a.group.plain_rules().all(|rule| counterpart(&rule.key.peer, from, b).is_ok());
    let renamings = [Renaming::between(&a.group.name, &b.group.name)?];
    let helps = a.renamings.is_empty() && !matches_all(a) && matches_all(ComparedGroup { renamings: &renamings, ..a });
    let [renaming] = renamings;
    helps.then_some(renaming)
}

/// The rule of `from` as `to` would have it. Of its tags only an expiry goes with it.
pub fn translated(rule: &Rule, from: ComparedGroup, to: ComparedGroup) -> Result<Rule, Problem> {
    let peer = counterpart(&rule.key.peer, from, to)?;
    let peer_owner = peer.group().and_then(|id| match to.snapshot.group(id) {
        Some(group) => group.owner.clone(),
        None => rule.peer_account.clone().or(from.group.owner.clone()),
    });
    let peer_account = peer_owner.filter(|owner| to.group.owner.as_ref().is_some_and(|own| own != owner));
    let tags = Tags::default().expiring(rule.tags.expiry());
    Ok(Rule { key: RuleKey { peer, ..rule.key.clone() }, peer_account, description: rule.description.clone(), tags })
}

pub fn differences<'a>([a, b]: [ComparedGroup<'a>; 2]) -> Result<Vec<RuleDifference<'a>>, Problem> {
    if let Some(side) = [a, b].into_iter().find(|side| !side.group.rules.is_read()) {
        refuse!("the rules of {} are unknown", side.group.name);
    }
    let mut unlike = Vec::new();
    let mut matched = HashSet::new();
    for live in a.group.live_rules() {
        match translated(&live.rule, a, b).ok().and_then(|rule| b.group.rule_with_key(&rule.key)) {
            Some(twin) => {
                matched.insert(&twin.rule.key);
                if twin.rule.description != live.rule.description {
                    unlike.push(RuleDifference::Described(live, twin));
                }
            }
            None => unlike.push(RuleDifference::OnlyInA(live)),
        }
    }
    unlike.extend(
        b.group.live_rules().iter().filter(|live| !matched.contains(&live.rule.key)).map(RuleDifference::OnlyInB),
    );
    unlike.sort_by_key(|difference| {
        let (_, live) = difference.shown([a, b]);
        (live.rule.key.direction, live.rule.key.traffic)
    });
    Ok(unlike)
}

/// What a match by name does not show: peers without a counterpart, and lists that differ in their entries.
pub fn remarks([a, b]: [ComparedGroup; 2]) -> BTreeSet<String> {
    let remark = |rule: &Rule| match counterpart(&rule.key.peer, a, b) {
        Err(problem) => Some(problem.message),
        Ok(twin) => {
            let list = a.snapshot.prefix_list(rule.key.peer.prefix_list()?).filter(|list| !list.is_aws())?;
            let own: BTreeSet<_> = a.snapshot.nets_of(&rule.key.peer)?.iter().collect();
            let theirs: BTreeSet<_> = b.snapshot.nets_of(&twin)?.iter().collect();
            (own != theirs).then(|| format!("the two lists called {} have different entries", list.name))
        }
    };
    let mut remarks: BTreeSet<String> = a.group.plain_rules().filter_map(remark).collect();
    if let Some(renaming) = helpful_renaming([a, b]) {
        remarks.insert(format!("to match groups whose names differ in one word, add --map {renaming}"));
    }
    remarks
}
