//! Staging a group's rules in fewer. It takes the rules as they will be, so what is staged is compacted too.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Stager;
use super::wholesale::Successor;
use crate::analysis::compact::{Piece, lossless, widened};
use crate::analysis::coverage::Zone;
use crate::analysis::quota;
use crate::engine::{Origin, RowId};
use crate::model::text::count;
use crate::model::{Direction, Family, GroupId, Peer, Problem, Rule, RuleKey, Snapshot, Traffic};

#[derive(Clone, Copy, Debug, Default)]
pub struct Compaction {
    /// The most rules that each direction may have.
    pub fit: Option<usize>,
    pub merges_descriptions: bool,
}

type Rows = Vec<(RowId, Rule)>;

pub fn compact(stager: &mut Stager, id: &GroupId, how: Compaction) -> Result<(), Problem> {
    stager.check_editable(id)?;
    let name = stager.snapshot.group_label(id).into_owned();
    let rows = stager.results(id);
    let mut old = HashSet::new();
    let mut new = Vec::new();
    let mut taken = HashSet::<RuleKey>::from_iter(rows.iter().map(|(_, rule)| rule.key.clone()));
    for direction in Direction::BOTH {
        let mut classes = classes(stager, id, &rows, direction, how);
        let exact: HashSet<(Traffic, Peer, usize)> = classes.iter().flatten().map(identity).collect();
        if let Some(most) = how.fit {
            let fixed = fixed_weight(&stager.snapshot, &rows, direction, &classes);
            let too_few = |fewest| {
                Problem::new(format!(
                    "{name}: {} cannot have fewer than {}, since only ranges with the same traffic, description and tags merge{}",
                    direction.adjective(),
                    count(fixed + fewest, "rule"),
                    if how.merges_descriptions { "" } else { "; try --merge-descriptions" }
                ))
            };
            classes = widened(classes, most.saturating_sub(fixed)).map_err(too_few)?;
            if fixed > most {
                return Err(too_few(0));
            }
        }
        for piece in classes.into_iter().flatten().filter(|piece| piece.members.len() > 1) {
            let members = || piece.members.iter().map(|index| &rows[*index]);
            let key = RuleKey { direction, traffic: piece.traffic, peer: piece.peer.clone() };
            // EC2 takes one rule of an identity, whatever its description.
            if !taken.insert(key.clone()) && members().all(|(_, rule)| rule.key != key) {
                stager.note(format!(
                    "{name}: {} stay apart, since {key} is there with another description or tags",
                    count(piece.members.len(), "rule")
                ));
                continue;
            }
            let mut descriptions =
                Vec::from_iter(members().filter_map(|(_, rule)| rule.description.as_deref()).collect::<BTreeSet<_>>())
                    .join("; ");
            descriptions.truncate(descriptions.floor_char_boundary(255));
            let first = &rows[piece.members[0]].1;
            let peer_account = first.peer_account.clone().filter(|_| first.key.peer == key.peer);
            let rule = Rule { key, peer_account, ..first.described(&descriptions) };
            let of = members()
                .filter_map(|(row, _)| if let RowId::Live(id) = row { Some(id.clone()) } else { None })
                .collect();
            let origin = match piece.net().filter(|_| !exact.contains(&identity(&piece))) {
                Some(net) => Origin::Widened {
                    by: Zone::beyond(&net, &members().filter_map(|(_, rule)| rule.key.peer.net()).collect::<Vec<_>>()),
                },
                None => Origin::Asked,
            };
            new.push(Successor { rule, of, origin });
            old.extend(members().map(|(row, _)| row.clone()));
        }
    }
    if new.is_empty() {
        let hint = if how.merges_descriptions || how.fit.is_some() {
            ""
        } else {
            "; --merge-descriptions or --fit N may find some"
        };
        stager.note(format!("{name}: no rules need to merge{hint}"));
    }
    for direction in Direction::BOTH {
        let own = || rows.iter().filter(|(_, rule)| rule.key.direction == direction);
        let going = own().filter(|(row, _)| old.contains(row)).count();
        let coming = new.iter().filter(|new| new.rule.key.direction == direction).count();
        if going > 0 {
            stager.note(format!(
                "{name}: {} {} rules become {}",
                own().count(),
                direction.adjective(),
                own().count() - going + coming
            ));
        }
    }
    stager.succeed(id, &old, new, |_| Origin::Asked);
    Ok(())
}

fn identity(piece: &Piece) -> (Traffic, Peer, usize) {
    (piece.traffic, piece.peer.clone(), piece.members.len())
}

/// The rules that may merge, each class as compact as it can be without loss.
fn classes(stager: &Stager, id: &GroupId, rows: &Rows, direction: Direction, how: Compaction) -> Vec<Vec<Piece>> {
    let mut classes: BTreeMap<_, Vec<Piece>> = BTreeMap::new();
    for (index, (_, rule)) in rows.iter().enumerate().filter(|(_, (_, rule))| rule.key.direction == direction) {
        // A controller knows its rules as they are, and a revert those of its run.
        if rule.is_readable() && rule.automation().is_none() && stager.policy().doubt(id, &rule.key).is_none() {
            let class = (&rule.tags, rule.description.as_ref().filter(|_| !how.merges_descriptions));
            classes.entry(class).or_default().push(Piece {
                traffic: rule.key.traffic,
                peer: rule.key.peer.clone(),
                members: vec![index],
            });
        }
    }
    classes.into_values().map(lossless).collect()
}

/// The room taken by the rules that no widening can merge. A prefix list counts as its size.
fn fixed_weight(snapshot: &Snapshot, rows: &Rows, direction: Direction, classes: &[Vec<Piece>]) -> usize {
    let weight = |peer: &Peer| {
        Family::BOTH.map(|family| quota::weight(peer, family, snapshot) as usize).into_iter().max().unwrap_or(1)
    };
    let pieces = || classes.iter().flatten();
    let merging: HashSet<usize> = pieces().flat_map(|piece| piece.members.iter().copied()).collect();
    let apart = rows
        .iter()
        .enumerate()
        .filter(|(index, (_, rule))| rule.key.direction == direction && !merging.contains(index));
    let named = pieces().map(|piece| &piece.peer).filter(|peer| !matches!(peer, Peer::Net(_)));
    apart.map(|(_, (_, rule))| &rule.key.peer).chain(named).map(weight).sum()
}
