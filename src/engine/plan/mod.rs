//! Turns a changeset into calls, each after those that it depends on.
//!
//! Across the whole plan, what adds access comes before what removes it. So traffic that is allowed before
//! and after is allowed between any two calls, except where [`Plan::gaps`] says otherwise.

mod call;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

pub use call::{Call, Fact, Phase, Receipt, Request, tag_calls};

use super::{Changeset, kinds};
use crate::analysis::Policy;
use crate::model::{Direction, GroupId, Rule, Snapshot};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub calls: Vec<Call>,
    /// Rules that a full group forces out before whatever replaces them is in.
    pub gaps: Vec<(GroupId, Rule)>,
    /// Groups that briefly hold more rules than the assumed quota.
    pub tight: Vec<(GroupId, Direction)>,
}

impl Plan {
    /// The changeset must have been merged with this snapshot.
    pub fn new(changeset: &Changeset, snapshot: &Snapshot, policy: &Policy) -> Self {
        let mut plan = Plan::default();
        kinds::calls(changeset, snapshot, policy, &mut plan);
        Self { calls: ordered(plan.calls), ..plan }
    }

    /// Gives each change a call of its own, so that a refusal names the one that AWS objects to.
    pub fn unbatch(&mut self) {
        let singly =
            |call: &Call| call.effects.iter().map(|effect| call.with_effects(vec![effect.clone()])).collect::<Vec<_>>();
        self.calls = self.calls.iter().flat_map(singly).collect();
    }
}

/// Of the calls whose needs are met, the one of the earliest phase goes next.
fn ordered(calls: Vec<Call>) -> Vec<Call> {
    let mut givers: HashMap<&Fact, usize> = HashMap::new();
    calls.iter().flat_map(|call| &call.gives).for_each(|fact| *givers.entry(fact).or_default() += 1);
    let (mut waiting, mut unmet): (HashMap<&Fact, Vec<usize>>, _) = (HashMap::new(), vec![0; calls.len()]);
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
