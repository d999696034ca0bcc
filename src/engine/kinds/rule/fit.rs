//! Makes a plan fit a full group, where adding first would be refused.

use std::collections::HashSet;

use super::calls::{Rewrite, RuleWork, WorkByGroup, can_modify};
use super::overlap::{hands_over, only_widens};
use crate::analysis::access::{Access, Grant, Remainder, RuleLifetime};
use crate::analysis::{ReviewContext, quota};
use crate::engine::{Change, Plan};
use crate::model::{Direction, Family, Group, LiveRule, Rule, RuleId, Snapshot};

/// Reorders and pairs up the work of each full group, and notes in the plan any gap that this leaves.
pub fn within_quotas(works: &mut WorkByGroup, plan: &mut Plan, snapshot: &Snapshot, review_context: &ReviewContext) {
    let snapshot = &widen_first(works, snapshot, review_context);
    let mut modifications: Vec<Rewrite> = works.values().flat_map(|work| work.modifications.clone()).collect();
    for ((id, direction), work) in works.iter_mut() {
        let Some(group) = snapshot.group(id) else { continue };
        let limit = quota::limit(group, snapshot, review_context);
        let room = GroupQuota { group, direction: *direction, limit: limit.rules, snapshot };
        if room.family_over_quota(work).is_none() || !room.fits_in_the_end(work) {
            continue;
        }
        work.split_those(|rewrite| !room.weigh_the_same(&rewrite.before.rule, &rewrite.after));
        room.pair_up(work, &mut modifications);
        if limit.is_known {
            room.remove_early(work, review_context);
        } else if room.family_over_quota(work).is_some() {
            plan.tight.push((id.clone(), *direction));
        }
    }
    // A group that does not exist yet has no traffic to cut.
    for ((id, _), work) in works.iter().filter(|((id, _), work)| !work.early_removals.is_empty() && !id.is_staged()) {
        let Some(group) = snapshot.group(id) else { continue };
        let access = Access::of_groups([id], snapshot, review_context);
        let arriving = traffic_of(works.values().flat_map(arrivals), group, snapshot);
        let leaving = leaving(work);
        let gaps =
            work.early_removals.iter().filter(|live| leaves_gap(live, &leaving, &access, &arriving, group, snapshot));
        plan.gaps.extend(gaps.map(|live| (id.into(), live.rule.clone())));
    }
}

/// In a full group a rule that only widens goes first, since it may admit what has to be removed for room. Returns
/// the snapshot with that done.
fn widen_first(works: &mut WorkByGroup, snapshot: &Snapshot, review_context: &ReviewContext) -> Snapshot {
    let mut widened = snapshot.clone();
    for ((id, direction), work) in works.iter_mut() {
        let Some(group) = snapshot.group(id) else { continue };
        let room = GroupQuota {
            group,
            direction: *direction,
            limit: quota::limit(group, snapshot, review_context).rules,
            snapshot,
        };
        if room.family_over_quota(work).is_some() {
            work.widenings = work.modifications.extract_if(.., |rewrite| only_widens(rewrite)).collect();
            for rewrite in &work.widenings {
                Change::of_rule(id, rewrite.without_retagging()).kind().land(None, &mut widened);
            }
        }
    }
    widened
}

fn arrivals(work: &RuleWork) -> impl Iterator<Item = &Rule> {
    work.additions.iter().chain(work.modifications.iter().map(|rewrite| &rewrite.after))
}

fn leaving(work: &RuleWork) -> HashSet<&RuleId> {
    let modified = work.modifications.iter().map(|rewrite| &rewrite.before);
    work.early_removals.iter().chain(&work.removals).chain(modified).map(|live| &live.id).collect()
}

fn traffic_of<'a>(rules: impl Iterator<Item = &'a Rule>, group: &Group, snapshot: &Snapshot) -> Vec<Remainder> {
    rules.map(|rule| Remainder::whole(&rule.key, group, snapshot)).collect()
}

/// Whether some of a rule's traffic is to be admitted again, and no lasting rule admits it meanwhile. The run may
/// stop in between, so cover that is about to go will not do.
fn leaves_gap(
    live: &LiveRule,
    leaving: &HashSet<&RuleId>,
    access: &Access,
    arriving: &[Remainder],
    group: &Group,
    snapshot: &Snapshot,
) -> bool {
    let stays = |grant: &Grant| grant.lifetime >= RuleLifetime::of(&live.rule) && !leaving.contains(&grant.live.id);
    let left = Remainder::whole(&live.rule.key, group, snapshot).subtract(access, stays);
    arriving.iter().any(|new| left.may_meet(new, snapshot))
}

/// The quota of one group in one direction.
struct GroupQuota<'a> {
    group: &'a Group,
    direction: Direction,
    limit: u32,
    snapshot: &'a Snapshot,
}

impl GroupQuota<'_> {
    fn weight(&self, rule: &Rule, family: Family) -> u32 {
        quota::weight(&rule.key.peer, family, self.snapshot)
    }

    fn total<'r>(&self, rules: impl Iterator<Item = &'r Rule>, family: Family) -> u32 {
        quota::used(rules, self.direction, family, self.snapshot)
    }

    fn weigh_the_same(&self, one: &Rule, other: &Rule) -> bool {
        Family::BOTH.into_iter().all(|family| self.weight(one, family) == self.weight(other, family))
    }

    /// A group that is already past its limit proves that the limit is at least that.
    fn capacity(&self, family: Family) -> u32 {
        self.limit.max(self.total(self.group.plain_rules(), family))
    }

    /// A family whose quota the plan would pass at some point.
    fn family_over_quota(&self, work: &RuleWork) -> Option<Family> {
        Family::BOTH.into_iter().find(|&family| {
            let growth = |rewrite: &Rewrite| {
                self.weight(&rewrite.after, family).saturating_sub(self.weight(&rewrite.before.rule, family))
            };
            let peak = self.total(self.group.plain_rules().chain(&work.additions), family)
                + work.modifications.iter().map(growth).sum::<u32>();
            peak > self.capacity(family) + self.total(work.early_removals.iter().map(|live| &live.rule), family)
        })
    }

    fn fits_in_the_end(&self, work: &RuleWork) -> bool {
        let leaving = || {
            work.removals.iter().chain(work.modifications.iter().map(|rewrite| &rewrite.before)).map(|live| &live.rule)
        };
        Family::BOTH.into_iter().all(|family| {
            self.total(self.group.plain_rules().chain(arrivals(work)), family)
                <= self.capacity(family) + self.total(leaving(), family)
        })
    }

    /// Turns a removal and an addition into one modification, which needs no room. Modify keeps a rule's
    /// tags and cannot set any, so both must have the same.
    fn pair_up(&self, work: &mut RuleWork, modifications: &mut Vec<Rewrite>) {
        while let Some(family) = self.family_over_quota(work) {
            let Some((removal, addition, rewrite)) = self.find_pair(work, family, modifications) else { return };
            work.removals.remove(removal);
            work.additions.remove(addition);
            modifications.push(rewrite.clone());
            work.modifications.push(rewrite);
        }
    }

    /// The places of a removal and an addition that can be one modification, without a gap until another one lands.
    fn find_pair(&self, work: &RuleWork, family: Family, modifications: &[Rewrite]) -> Option<(usize, usize, Rewrite)> {
        for (addition, new) in work.additions.iter().enumerate().filter(|(_, new)| self.weight(new, family) > 0) {
            for (removal, old) in work.removals.iter().enumerate() {
                if old.rule.tags != new.tags || !can_modify(&old.rule, new) || !self.weigh_the_same(&old.rule, new) {
                    continue;
                }
                let rewrite = Rewrite { before: old.clone(), after: new.clone() };
                let depends_on =
                    |other: &Rewrite| hands_over(&rewrite, &other.after.key) || hands_over(other, &new.key);
                if !modifications.iter().any(depends_on) {
                    return Some((removal, addition, rewrite));
                }
            }
        }
        None
    }

    /// Moves as few removals as possible to the front: first those that leave no gap, and the heaviest of them.
    fn remove_early(&self, work: &mut RuleWork, review_context: &ReviewContext) {
        let Self { group, snapshot, .. } = *self;
        let access = Access::of_groups([&group.id], snapshot, review_context);
        let arriving = traffic_of(arrivals(work), group, snapshot);
        let leaving = leaving(work);
        let is_harmless = |live| !leaves_gap(live, &leaving, &access, &arriving, group, snapshot);
        let harmless: HashSet<RuleId> =
            work.removals.iter().filter(|live| is_harmless(live)).map(|live| live.id.clone()).collect();
        while let Some(family) = self.family_over_quota(work) {
            let useful = work.removals.iter().enumerate().filter(|(_, live)| self.weight(&live.rule, family) > 0);
            let Some((best, _)) =
                useful.max_by_key(|(_, live)| (harmless.contains(&live.id), self.weight(&live.rule, family)))
            else {
                return;
            };
            let removal = work.removals.remove(best);
            work.early_removals.push(removal);
        }
    }
}
