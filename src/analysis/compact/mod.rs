//! Saying the same with fewer rules, and saying a little more with fewer still.

mod fit;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ipnet::IpNet;

use super::coverage::Interval;
use crate::model::{Family, Peer, Ports, Traffic};

pub use fit::fit;

/// What one rule admits, and which of the rules that were given it stands for. It includes each of those whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub traffic: Traffic,
    pub peer: Peer,
    pub members: Vec<usize>,
}

impl Piece {
    pub fn net(&self) -> Option<IpNet> {
        self.peer.net()
    }
}

/// Pieces that together admit exactly what these do.
pub fn lossless(mut pieces: Vec<Piece>) -> Vec<Piece> {
    loop {
        let before = pieces.len();
        let (sets, named) = by_traffic(without_included(pieces));
        let joined = sets.into_iter().flat_map(|set| gathered(&IpNet::aggregate(&nets(&set)), set));
        pieces = with_ports_joined(joined.chain(named).collect());
        if pieces.len() == before {
            return pieces;
        }
    }
}

/// Widens ranges until the classes, each of which is compact, have at most `most` pieces with a CIDR between them.
/// Fails with the fewest that there can be.
pub fn widened(classes: Vec<Vec<Piece>>, most: usize) -> Result<Vec<Vec<Piece>>, usize> {
    let (sets, mut results): (Vec<_>, Vec<_>) = classes.into_iter().map(by_traffic).unzip();
    let sets: Vec<(usize, Vec<Piece>)> =
        sets.into_iter().enumerate().flat_map(|(class, sets)| sets.into_iter().map(move |set| (class, set))).collect();
    let wider = fit(&sets.iter().map(|(_, set)| nets(set)).collect::<Vec<_>>(), most)?;
    for ((class, set), wider) in sets.into_iter().zip(wider) {
        results[class].extend(gathered(&wider, set));
    }
    Ok(results.into_iter().map(lossless).collect())
}

fn nets(pieces: &[Piece]) -> Vec<IpNet> {
    pieces.iter().filter_map(Piece::net).collect()
}

/// The pieces with a CIDR, in a set for each traffic and family, and the rest.
fn by_traffic(pieces: Vec<Piece>) -> (Vec<Vec<Piece>>, Vec<Piece>) {
    let mut sets: BTreeMap<_, Vec<Piece>> = BTreeMap::new();
    let mut named = Vec::new();
    for piece in pieces {
        match piece.net() {
            Some(net) => sets.entry((piece.traffic, Family::of(&net))).or_default().push(piece),
            None => named.push(piece),
        }
    }
    (sets.into_values().collect(), named)
}

/// A piece for each of `outer`, which are in order and between them include every piece of the set.
fn gathered(outer: &[IpNet], set: Vec<Piece>) -> Vec<Piece> {
    let mut pieces: BTreeMap<IpNet, Piece> = BTreeMap::new();
    for (net, piece) in set.into_iter().filter_map(|piece| Some((piece.net()?, piece))) {
        let home = outer[outer.partition_point(|outer| outer.network() <= net.network()) - 1];
        let empty = || Piece { traffic: piece.traffic, peer: Peer::Net(home), members: Vec::new() };
        pieces.entry(home).or_insert_with(empty).members.extend(piece.members);
    }
    pieces.into_values().collect()
}

fn without_included(mut pieces: Vec<Piece>) -> Vec<Piece> {
    let span = |piece: &Piece| Interval::of_traffic(piece.traffic);
    // Whatever includes a piece comes before it.
    pieces.sort_by_key(|piece| (piece.net().map(|net| net.prefix_len()), span(piece).low, !span(piece).high));
    let lengths: BTreeSet<u8> = pieces.iter().filter_map(|piece| Some(piece.net()?.prefix_len())).collect();
    let (mut kept, mut by_peer): (Vec<Piece>, HashMap<Peer, Vec<usize>>) = Default::default();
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

fn with_ports_joined(mut pieces: Vec<Piece>) -> Vec<Piece> {
    let join = |one: Ports, next: Ports| {
        Ports::new(one.first(), one.last().max(next.last())).filter(|_| next.first() <= one.last().saturating_add(1))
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
