//! Makes a plan fit a full group, where adding first would be refused.

use super::overlap::{hands_over, may_overlap};
use super::{Plan, Rewrite, Work, Works, can_modify};
use crate::analysis::coverage::Admitted;
use crate::analysis::{Policy, quota};
use crate::model::{Direction, Family, Group, Rule, Snapshot};

pub fn within_quotas(works: &mut Works, plan: &mut Plan, snapshot: &Snapshot, policy: &Policy) {
    let mut modifications: Vec<Rewrite> = works.values().flat_map(|work| work.modifications.clone()).collect();
    for ((id, direction), work) in works.iter_mut() {
        let Some(group) = snapshot.group(id) else { continue };
        let limit = quota::limit(group, snapshot, policy);
        let room = Room { group, direction: *direction, limit: limit.rules, snapshot };
        if room.short_family(work).is_none() || !room.fits_in_the_end(work) {
            continue;
        }
        work.split_those(|rewrite| !room.weigh_the_same(&rewrite.before.rule, &rewrite.after));
        room.pair_up(work, &mut modifications);
        if limit.is_known {
            room.remove_early(work);
        } else if room.short_family(work).is_some() {
            plan.tight.push((id.clone(), *direction));
        }
    }
    for ((id, _), work) in works.iter().filter(|(_, work)| !work.early_removals.is_empty()) {
        let Some(group) = snapshot.group(id) else { continue };
        let leaves_gap =
            |rule: &&Rule| works.values().any(|other| arrivals(other).any(|new| may_overlap(&rule.key, &new.key)));
        let early = work.early_removals.iter().map(|live| &live.rule);
        let lasting = lasting(group, work, snapshot);
        let gaps = early.filter(leaves_gap).filter(|rule| !lasting.remainder(&rule.key).is_covered());
        plan.gaps.extend(gaps.map(|rule| (id.clone(), rule.clone())));
    }
}

fn arrivals(work: &Work) -> impl Iterator<Item = &Rule> {
    work.additions.iter().chain(work.modifications.iter().map(|rewrite| &rewrite.after))
}

/// The rules that the plan leaves in force throughout.
fn lasting<'a>(group: &'a Group, work: &Work, snapshot: &'a Snapshot) -> Admitted<'a> {
    let leaving = || {
        work.early_removals.iter().chain(&work.removals).chain(work.modifications.iter().map(|rewrite| &rewrite.before))
    };
    let staying = group.live_rules().iter().filter(|live| leaving().all(|other| other.id != live.id));
    Admitted::new(staying.map(|live| &live.rule), group, snapshot)
}

struct Room<'a> {
    group: &'a Group,
    direction: Direction,
    limit: u32,
    snapshot: &'a Snapshot,
}

impl Room<'_> {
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
    fn short_family(&self, work: &Work) -> Option<Family> {
        Family::BOTH.into_iter().find(|&family| {
            let growth = |rewrite: &Rewrite| {
                self.weight(&rewrite.after, family).saturating_sub(self.weight(&rewrite.before.rule, family))
            };
            let peak = self.total(self.group.plain_rules().chain(&work.additions), family)
                + work.modifications.iter().map(growth).sum::<u32>();
            peak > self.capacity(family) + self.total(work.early_removals.iter().map(|live| &live.rule), family)
        })
    }

    fn fits_in_the_end(&self, work: &Work) -> bool {
        let leaving = || {
            work.removals.iter().chain(work.modifications.iter().map(|rewrite| &rewrite.before)).map(|live| &live.rule)
        };
        Family::BOTH.into_iter().all(|family| {
            self.total(self.group.plain_rules().chain(arrivals(work)), family)
                <= self.capacity(family) + self.total(leaving(), family)
        })
    }

    /// Turns a removal and an addition into one modification, which needs no room. Modify keeps a rule's
    /// tags and cannot set any, so both must be untagged.
    fn pair_up(&self, work: &mut Work, modifications: &mut Vec<Rewrite>) {
        while let Some(family) = self.short_family(work) {
            let additions = work
                .additions
                .iter()
                .enumerate()
                .filter(|(_, new)| new.tags.is_empty() && self.weight(new, family) > 0);
            let pairs = additions.flat_map(|new| work.removals.iter().enumerate().map(move |old| (old, new)));
            let mut possible = pairs.filter(|((_, old), (_, new))| {
                old.rule.tags.is_empty() && can_modify(&old.rule, new) && self.weigh_the_same(&old.rule, new)
            });
            let safe = possible.find_map(|((removal, old), (addition, new))| {
                let rewrite = Rewrite { before: old.clone(), after: new.clone() };
                let entangled = modifications
                    .iter()
                    .any(|other| hands_over(&rewrite, &other.after.key) || hands_over(other, &new.key));
                (!entangled).then_some((removal, addition, rewrite))
            });
            let Some((removal, addition, rewrite)) = safe else { return };
            work.removals.remove(removal);
            work.additions.remove(addition);
            modifications.push(rewrite.clone());
            work.modifications.push(rewrite);
        }
    }

    /// Moves as few removals as possible to the front: first those that leave no gap, and the heaviest of them.
    fn remove_early(&self, work: &mut Work) {
        while let Some(family) = self.short_family(work) {
            let lasting = lasting(self.group, work, self.snapshot);
            let is_harmless = |rule: &Rule| {
                arrivals(work).all(|new| !may_overlap(&rule.key, &new.key)) || lasting.remainder(&rule.key).is_covered()
            };
            let useful = work.removals.iter().enumerate().filter(|(_, live)| self.weight(&live.rule, family) > 0);
            let Some((best, _)) =
                useful.max_by_key(|(_, live)| (is_harmless(&live.rule), self.weight(&live.rule, family)))
            else {
                return;
            };
            let removal = work.removals.remove(best);
            work.early_removals.push(removal);
        }
    }
}
