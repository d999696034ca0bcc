//! Merging rules into fewer, either without loss or by admitting as few more addresses as possible.

mod fit;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use ipnet::IpNet;

use super::coverage::Interval;
use crate::model::{Family, Peer, Ports, Traffic};

pub use fit::fit;

/// What one merged rule admits. `members` are the indexes of the original rules, each of which it includes whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MergedRule {
    pub traffic: Traffic,
    pub peer: Peer,
    pub members: Vec<usize>,
}

impl MergedRule {
    pub fn net(&self) -> Option<IpNet> {
        self.peer.net()
    }
}

/// Pieces that together admit exactly what these do.
pub fn lossless(mut pieces: Vec<MergedRule>) -> Vec<MergedRule> {
    loop {
        let before = pieces.len();
        let SortedPieces { sets, named } = by_traffic(without_included(pieces));
        let mut joined = Vec::new();
        for set in sets {
            let aggregated = IpNet::aggregate(&nets(&set));
            joined.extend(gathered(&aggregated, set));
        }
        joined.extend(named);
        pieces = with_ports_joined(joined);
        if pieces.len() == before {
            return pieces;
        }
    }
}

/// Widens ranges until the classes, each of which is compact, have at most `most` pieces with a CIDR between them.
/// Fails with the fewest that there can be.
pub fn widened(classes: Vec<Vec<MergedRule>>, most: usize) -> Result<Vec<Vec<MergedRule>>, usize> {
    let mut results = Vec::new();
    let mut sets = Vec::new();
    for (class, pieces) in classes.into_iter().enumerate() {
        let sorted = by_traffic(pieces);
        results.push(sorted.named);
        sets.extend(sorted.sets.into_iter().map(|set| (class, set)));
    }

    let ranges: Vec<Vec<IpNet>> = sets.iter().map(|(_, set)| nets(set)).collect();
    let wider = fit(&ranges, most)?;
    for ((class, set), wider) in sets.into_iter().zip(wider) {
        results[class].extend(gathered(&wider, set));
    }
    Ok(results.into_iter().map(lossless).collect())
}

fn nets(pieces: &[MergedRule]) -> Vec<IpNet> {
    pieces.iter().filter_map(MergedRule::net).collect()
}

struct SortedPieces {
    /// The pieces with a CIDR, in a set for each traffic and family.
    sets: Vec<Vec<MergedRule>>,
    /// The pieces whose peer is a group or a prefix list.
    named: Vec<MergedRule>,
}

fn by_traffic(pieces: Vec<MergedRule>) -> SortedPieces {
    let mut sets: BTreeMap<_, Vec<MergedRule>> = BTreeMap::new();
    let mut named = Vec::new();
    for piece in pieces {
        match piece.net() {
            Some(net) => sets.entry((piece.traffic, Family::of(&net))).or_default().push(piece),
            None => named.push(piece),
        }
    }
    SortedPieces { sets: sets.into_values().collect(), named }
}

/// A piece for each of `outer`, which are in order and between them include every piece of the set.
fn gathered(outer: &[IpNet], set: Vec<MergedRule>) -> Vec<MergedRule> {
    let mut pieces: BTreeMap<IpNet, MergedRule> = BTreeMap::new();
    for piece in set {
        let Some(net) = piece.net() else { continue };
        let home = outer[outer.partition_point(|outer| outer.network() <= net.network()) - 1];
        let empty = || MergedRule { traffic: piece.traffic, peer: Peer::Net(home), members: Vec::new() };
        pieces.entry(home).or_insert_with(empty).members.extend(piece.members);
    }
    pieces.into_values().collect()
}

/// Merges each piece into another that includes it, if there is one.
fn without_included(mut pieces: Vec<MergedRule>) -> Vec<MergedRule> {
    let span = |piece: &MergedRule| Interval::of_traffic(piece.traffic);
    // Whatever includes a piece comes before it.
    pieces.sort_by_key(|piece| (piece.net().map(|net| net.prefix_len()), span(piece).low, Reverse(span(piece).high)));
    let lengths: BTreeSet<u8> = pieces.iter().filter_map(|piece| Some(piece.net()?.prefix_len())).collect();

    let mut kept: Vec<MergedRule> = Vec::new();
    let mut by_peer: HashMap<Peer, Vec<usize>> = HashMap::new();
    for piece in pieces {
        let wider = |net: IpNet| {
            let shorter = lengths.range(..net.prefix_len());
            shorter.filter_map(move |length| Some(Peer::Net(IpNet::new(net.addr(), *length).ok()?.trunc())))
        };
        let peers = piece.net().into_iter().flat_map(wider).chain([piece.peer.clone()]);
        let mut candidates = peers.filter_map(|peer| by_peer.get(&peer)).flatten().copied();
        match candidates.find(|index| span(&kept[*index]).contains(span(&piece))) {
            Some(index) => kept[index].members.extend(piece.members),
            None => {
                by_peer.entry(piece.peer.clone()).or_default().push(kept.len());
                kept.push(piece);
            }
        }
    }
    kept
}

/// Merges the pieces of one peer whose port ranges overlap or touch.
fn with_ports_joined(mut pieces: Vec<MergedRule>) -> Vec<MergedRule> {
    let join = |one: Ports, next: Ports| {
        let touches = next.first() <= one.last().saturating_add(1);
        if touches { Ports::new(one.first(), one.last().max(next.last())) } else { None }
    };
    pieces.sort_by_cached_key(|piece| (piece.peer.clone(), Interval::of_traffic(piece.traffic)));
    pieces.dedup_by(|next, kept| {
        let joined = match (kept.traffic, next.traffic) {
            _ if kept.peer != next.peer => None,
            (Traffic::Tcp(one), Traffic::Tcp(next)) => join(one, next).map(Traffic::Tcp),
            (Traffic::Udp(one), Traffic::Udp(next)) => join(one, next).map(Traffic::Udp),
            _ => None,
        };
        if let Some(joined) = joined {
            kept.traffic = joined;
            kept.members.append(&mut next.members);
        }
        joined.is_some()
    });
    pieces
}
