//! Turns a changeset into calls, each after those that it depends on.
//!
//! Across the whole plan, what adds access comes before what removes it. So traffic that is allowed before
//! and after is allowed between any two calls, except where [`Plan::gaps`] says otherwise.

mod call;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

pub use call::{ApiRequest, Call, CallPhase, Precondition, Receipt, tag_calls};

use super::{Change, Changeset, kinds};
use crate::analysis::{ReviewContext, access_path};
use crate::model::{Direction, GroupId, ResourceId, Rule, Snapshot};

/// The calls that carry out a changeset, in the order in which they are sent.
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
    pub fn new(changeset: &Changeset, snapshot: &Snapshot, review_context: &ReviewContext) -> Self {
        let mut plan = Plan::default();
        kinds::calls(changeset, snapshot, review_context, &mut plan);
        plan.calls = ordered(plan.calls);
        // Among rules alone only a full group leaves a gap, and fitting the plan to the quota has found those.
        let may_leave_other_gaps = |change: &Change| match change {
            Change::List(_) | Change::Attachment(_) => true,
            Change::Rule(_) | Change::Group(_) | Change::Acl(_) | Change::Mark(_) => false,
        };
        if changeset.changes().any(may_leave_other_gaps) {
            plan.find_gaps(changeset, snapshot, review_context);
        }
        plan
    }

    /// Plays the calls, and checks what each takes away if it has to go before all the additions are in.
    fn find_gaps(&mut self, changeset: &Changeset, snapshot: &Snapshot, review_context: &ReviewContext) {
        let end = changeset.projected(snapshot);
        let moved = changeset.moved_interfaces();
        let mut state = snapshot.clone();
        for call in &self.calls {
            let goes_early = matches!(call.phase, CallPhase::MakeRoom | CallPhase::Adjust | CallPhase::Swap);
            let was = (goes_early && !call.resource().is_staged()).then(|| state.clone());
            for effect in &call.effects {
                effect.kind().land(None, &mut state);
            }
            let Some(was) = was else { continue };
            for lost in access_path::only_in(&call.resource(), &was, &state) {
                let gap = (call.resource(), lost.rule.clone());
                if !self.gaps.contains(&gap) && lost.leaves_a_gap(&was, [&state, &end], &moved, review_context) {
                    self.gaps.push(gap);
                }
            }
        }
    }

    /// Gives each change a call of its own, so that a refusal names the one that AWS objects to.
    pub fn unbatch(&mut self) {
        for call in std::mem::take(&mut self.calls) {
            // A list's calls count on each other's versions.
            if call.resource().list().is_some() {
                self.calls.push(call);
                continue;
            }
            for effect in &call.effects {
                self.calls.push(call.with_effects(vec![effect.clone()]));
            }
        }
    }
}

/// Of the calls whose needs are met, the one of the earliest phase goes next.
fn ordered(calls: Vec<Call>) -> Vec<Call> {
    // How many calls have yet to give each fact, which calls wait for it, and for how many facts each call waits.
    let mut givers: HashMap<&Precondition, usize> = HashMap::new();
    for fact in calls.iter().flat_map(|call| &call.gives) {
        *givers.entry(fact).or_default() += 1;
    }
    let mut waiting: HashMap<&Precondition, Vec<usize>> = HashMap::new();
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
            let Some(givers_left) = givers.get_mut(fact) else { continue };
            *givers_left -= 1;
            if *givers_left > 0 {
                continue;
            }
            for next in waiting.remove(fact).unwrap_or_default() {
                unmet[next] -= 1;
                if unmet[next] == 0 {
                    ready.push(rank(next));
                }
            }
        }
    }

    let mut placed: Vec<_> = places.into_iter().zip(calls).collect();
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, call)| call).collect()
}
