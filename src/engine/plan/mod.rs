//! Turns a changeset into calls, each after those that it depends on.
//!
//! Across the whole plan, what adds access comes before what removes it. So traffic that is allowed before
//! and after is allowed between any two calls, except where [`Plan::gaps`] says otherwise.

mod call;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

pub use call::{Call, Fact, Phase, Receipt, Request, tag_calls};

use super::{Change, Changeset, kinds};
use crate::analysis::{Policy, passage};
use crate::model::{Direction, GroupId, ResourceId, Rule, Snapshot};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub calls: Vec<Call>,
    /// Where some of a rule's traffic has to go before whatever admits it again is in.
    pub gaps: Vec<(ResourceId, Rule)>,
    /// Groups that briefly hold more rules than the assumed quota.
    pub tight: Vec<(GroupId, Direction)>,
}

impl Plan {
    /// The changeset must have been merged with this snapshot.
    pub fn new(changeset: &Changeset, snapshot: &Snapshot, policy: &Policy) -> Self {
        let mut plan = Plan::default();
        kinds::calls(changeset, snapshot, policy, &mut plan);
        plan.calls = ordered(plan.calls);
        // Among rules alone, whatever makes their calls has found the gaps.
        if changeset.changes().any(|change| matches!(change, Change::List(_) | Change::Attachment(_))) {
            plan.find_gaps(changeset, snapshot, policy);
        }
        plan
    }

    /// Plays the calls, and looks at what each of those that cannot wait takes away.
    fn find_gaps(&mut self, changeset: &Changeset, snapshot: &Snapshot, policy: &Policy) {
        let end = changeset.projected(snapshot);
        let moved = changeset.moved_interfaces();
        let mut state = snapshot.clone();
        for call in &self.calls {
            let was = matches!(call.phase, Phase::MakeRoom | Phase::Adjust | Phase::Swap).then(|| state.clone());
            for effect in call.effects.iter() {
                effect.kind().land(None, &mut state);
            }
            let Some(was) = was.filter(|_| !call.resource().is_staged()) else { continue };
            for lost in passage::only_in(&call.resource(), &was, &state) {
                let gap = (call.resource(), lost.rule.clone());
                if !self.gaps.contains(&gap) && lost.leaves_a_gap(&was, [&state, &end], &moved, policy) {
                    self.gaps.push(gap);
                }
            }
        }
    }

    /// Gives each change a call of its own, so that a refusal names the one that AWS objects to.
    pub fn unbatch(&mut self) {
        // A list's calls count on each other's versions.
        let size = |call: &Call| if call.resource().list().is_some() { call.effects.len() } else { 1 };
        let singly =
            |call: &Call| Vec::from_iter(call.effects.chunks(size(call)).map(|part| call.with_effects(part.to_vec())));
        self.calls = self.calls.iter().flat_map(singly).collect();
    }
}

/// Of the calls whose needs are met, the one of the earliest phase goes next.
fn ordered(calls: Vec<Call>) -> Vec<Call> {
    let mut givers: HashMap<&Fact, usize> = HashMap::new();
    for fact in calls.iter().flat_map(|call| &call.gives) {
        *givers.entry(fact).or_default() += 1;
    }
    let mut waiting: HashMap<&Fact, Vec<usize>> = HashMap::new();
    let mut unmet = vec![0; calls.len()];
    for (index, call) in calls.iter().enumerate() {
        for fact in call.needs.iter().filter(|fact| givers.contains_key(fact)) {
            waiting.entry(fact).or_default().push(index);
            unmet[index] += 1;
        }
    }
    let rank = |index: usize| Reverse((calls[index].phase, index));
    let mut ready: BinaryHeap<_> = (0..calls.len()).filter(|index| unmet[*index] == 0).map(rank).collect();
    // Should needs ever form a circle, its calls come last and are never sent, rather than dropped unseen.
    let mut places = vec![usize::MAX; calls.len()];
    for place in 0..calls.len() {
        let Some(Reverse((_, index))) = ready.pop() else { break };
        places[index] = place;
        for fact in &calls[index].gives {
            if givers.get_mut(fact).is_some_and(|left| std::mem::replace(left, *left - 1) == 1) {
                for next in waiting.remove(fact).unwrap_or_default() {
                    unmet[next] -= 1;
                    ready.extend((unmet[next] == 0).then(|| rank(next)));
                }
            }
        }
    }
    let mut placed: Vec<_> = places.into_iter().zip(calls).collect();
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, call)| call).collect()
}
