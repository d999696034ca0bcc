//! Staging the merging of a group's rules into fewer. It starts from the rules as they will be, so what is staged is
//! compacted too.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Stager;
use super::wholesale::ReplacementRule;
use crate::analysis::compact::{MergedRule, lossless, widened};
use crate::analysis::coverage::Zone;
use crate::analysis::quota;
use crate::engine::{EditOrigin, RowId};
use crate::model::text::count;
use crate::model::{Direction, Family, GroupId, Peer, Problem, Rule, RuleId, RuleKey, Snapshot, Traffic};

/// The options of `compact`.
#[derive(Clone, Copy, Debug, Default)]
pub struct CompactOptions {
    /// The most rules that each direction may have.
    pub fit: Option<usize>,
    pub merges_descriptions: bool,
}

const MERGE_DESCRIPTIONS: &str = ". To merge rules whose descriptions differ, add --merge-descriptions";

type ResultingRules = [(RowId, Rule)];

pub fn compact(stager: &mut Stager, id: &GroupId, how: CompactOptions) -> Result<(), Problem> {
    stager.check_editable(id)?;
    let name = stager.snapshot.group_label(id).into_owned();
    let rows = stager.resulting_rules(id);
    let mut old = HashSet::new();
    let mut new = Vec::new();
    let mut taken: HashSet<RuleKey> = rows.iter().map(|(_, rule)| rule.key.clone()).collect();

    for direction in Direction::BOTH {
        let mut classes = classes(stager, id, &rows, direction, how);
        let lossless_pieces: HashSet<_> = classes.iter().flatten().map(identity).collect();
        if let Some(most) = how.fit {
            let fixed = fixed_weight(&stager.snapshot, &rows, direction, &classes);
            let widest = widened(classes, most.saturating_sub(fixed));
            let refusal = |fewest| {
                let would_help = fits_with_merged_descriptions(stager, id, &rows, direction, most);
                cannot_fit(&name, direction, fewest, if would_help { MERGE_DESCRIPTIONS } else { "" })
            };
            classes = widest.map_err(|fewest| refusal(fixed + fewest))?;
            if fixed > most {
                return Err(refusal(fixed));
            }
        }

        for piece in classes.into_iter().flatten().filter(|piece| piece.members.len() > 1) {
            let members: Vec<&(RowId, Rule)> = piece.members.iter().map(|index| &rows[*index]).collect();
            let key = RuleKey { direction, traffic: piece.traffic, peer: piece.peer.clone() };

            // EC2 takes one rule of an identity, whatever its description.
            let is_free = taken.insert(key.clone());
            if !is_free && members.iter().all(|(_, rule)| rule.key != key) {
                let rules = count(members.len(), "rule");
                stager.note(format!(
                    "{name}: {rules} were not merged, because the rule {key} already exists with another \
                         description or other tags"
                ));
                continue;
            }

            let origin = match piece.net() {
                Some(net) if !lossless_pieces.contains(&identity(&piece)) => {
                    let nets: Vec<_> = members.iter().filter_map(|(_, rule)| rule.key.peer.net()).collect();
                    EditOrigin::Widened { by: Zone::count_uncovered(&net, &nets) }
                }
                _ => EditOrigin::Asked,
            };
            new.push(ReplacementRule { rule: merged_rule(key, &members), replaces: live_ids(&members), origin });
            old.extend(members.iter().map(|(row, _)| row.clone()));
        }
    }

    if new.is_empty() {
        let hint = if helps_to_merge_descriptions(stager, id, &rows, how) { MERGE_DESCRIPTIONS } else { "" };
        stager.note(format!("{name}: no rules can be merged{hint}"));
    }
    note_rule_counts(stager, &name, &rows, &old, &new);
    stager.replace_rows(id, &old, new, |_| EditOrigin::Asked);
    Ok(())
}

/// How much of its quota the group would use after `compact`. `None` if that would be refused.
pub fn room_used_after(mut stager: Stager, id: &GroupId, direction: Direction, how: CompactOptions) -> Option<u32> {
    compact(&mut stager, id, how).ok()?;
    let rules = stager.resulting_rules(id);
    let projected = stager.changeset.projected(&stager.snapshot);
    Some(quota::fullest(rules.iter().map(|(_, rule)| rule), direction, &projected))
}

/// Whether there would be fewer rules with `--merge-descriptions`.
fn helps_to_merge_descriptions(stager: &Stager, id: &GroupId, rows: &ResultingRules, how: CompactOptions) -> bool {
    let rules_with = |how| -> usize {
        let of_direction = |direction| classes(stager, id, rows, direction, how).iter().map(Vec::len).sum::<usize>();
        Direction::BOTH.into_iter().map(of_direction).sum()
    };
    rules_with(CompactOptions { merges_descriptions: true, ..how }) < rules_with(how)
}

/// Whether `--merge-descriptions` would get the direction down to `most` rules.
fn fits_with_merged_descriptions(
    stager: &Stager,
    id: &GroupId,
    rows: &ResultingRules,
    direction: Direction,
    most: usize,
) -> bool {
    let how = CompactOptions { fit: Some(most), merges_descriptions: true };
    let classes = classes(stager, id, rows, direction, how);
    let fixed = fixed_weight(&stager.snapshot, rows, direction, &classes);
    fixed <= most && widened(classes, most - fixed).is_ok()
}

fn cannot_fit(name: &str, direction: Direction, fewest: usize, hint: &str) -> Problem {
    Problem::new(format!(
        "{name}: the {} rules cannot be merged into fewer than {}. Only ranges with the same ports, description \
         and tags can merge{hint}",
        direction.adjective(),
        count(fewest, "rule"),
    ))
}

/// The one rule that takes the place of `members`, with all their descriptions.
fn merged_rule(key: RuleKey, members: &[&(RowId, Rule)]) -> Rule {
    let descriptions: BTreeSet<&str> = members.iter().filter_map(|(_, rule)| rule.description.as_deref()).collect();
    let mut description = descriptions.into_iter().collect::<Vec<_>>().join("; ");
    description.truncate(description.floor_char_boundary(255));

    let (_, first) = members[0];
    let peer_account = if first.key.peer == key.peer { first.peer_account.clone() } else { None };
    Rule { key, peer_account, ..first.described(&description) }
}

fn live_ids(members: &[&(RowId, Rule)]) -> Vec<RuleId> {
    let mut ids = Vec::new();
    for (row, _) in members {
        if let RowId::Live(id) = row {
            ids.push(id.clone());
        }
    }
    ids
}

fn note_rule_counts(
    stager: &mut Stager,
    name: &str,
    rows: &ResultingRules,
    old: &HashSet<RowId>,
    new: &[ReplacementRule],
) {
    for direction in Direction::BOTH {
        let in_direction = rows.iter().filter(|(_, rule)| rule.key.direction == direction);
        let before = in_direction.clone().count();
        let removed = in_direction.filter(|(row, _)| old.contains(row)).count();
        let added = new.iter().filter(|successor| successor.rule.key.direction == direction).count();
        if removed > 0 {
            let after = before - removed + added;
            stager.note(format!("{name}: {before} {} rules become {after}", direction.adjective()));
        }
    }
}

/// Enough of a piece to tell whether widening has changed it.
fn identity(piece: &MergedRule) -> (Traffic, Peer, usize) {
    (piece.traffic, piece.peer.clone(), piece.members.len())
}

/// The rules that may merge, each class as compact as it can be without loss.
fn classes(
    stager: &Stager,
    id: &GroupId,
    rows: &ResultingRules,
    direction: Direction,
    how: CompactOptions,
) -> Vec<Vec<MergedRule>> {
    let mut classes: BTreeMap<_, Vec<MergedRule>> = BTreeMap::new();
    for (index, (_, rule)) in rows.iter().enumerate() {
        if rule.key.direction != direction || !rule.is_readable() {
            continue;
        }
        // A controller would not recognise its rule once merged, nor would the revert of a run that is not yet kept.
        if rule.automation().is_some() || stager.review_context().unconfirmed.of_rule(id, &rule.key).is_some() {
            continue;
        }
        let description = if how.merges_descriptions { None } else { rule.description.as_ref() };
        let piece = MergedRule { traffic: rule.key.traffic, peer: rule.key.peer.clone(), members: vec![index] };
        classes.entry((&rule.tags, description)).or_default().push(piece);
    }
    classes.into_values().map(lossless).collect()
}

/// The room taken by the rules that no widening can merge. A prefix list counts as its size.
fn fixed_weight(
    snapshot: &Snapshot,
    rows: &ResultingRules,
    direction: Direction,
    classes: &[Vec<MergedRule>],
) -> usize {
    let weight = |peer: &Peer| {
        let ipv4 = quota::weight(peer, Family::V4, snapshot);
        let ipv6 = quota::weight(peer, Family::V6, snapshot);
        ipv4.max(ipv6) as usize
    };

    let mut total = 0;
    let mut in_pieces: HashSet<usize> = HashSet::new();
    for piece in classes.iter().flatten() {
        in_pieces.extend(&piece.members);
        if piece.net().is_none() {
            total += weight(&piece.peer);
        }
    }
    for (index, (_, rule)) in rows.iter().enumerate() {
        if rule.key.direction == direction && !in_pieces.contains(&index) {
            total += weight(&rule.key.peer);
        }
    }
    total
}
