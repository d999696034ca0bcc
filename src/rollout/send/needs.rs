//! Which earlier calls a call still has to wait for.

use std::collections::HashMap;

use crate::engine::Precondition;
use crate::rollout::{CallStatus, Payload, RunStep};

/// Whether a call can be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// A call that it needs has gone out, and a read must show that first.
    Unconfirmed,
    /// A call that it needs has failed, or was never sent.
    Blocked,
}

/// For each fact that is not yet known to hold, the steps that bring it about.
pub struct PendingFacts(HashMap<Precondition, Vec<usize>>);

impl PendingFacts {
    pub fn new(payloads: &[Payload]) -> Self {
        let mut givers: HashMap<Precondition, Vec<usize>> = HashMap::new();
        for (index, payload) in payloads.iter().enumerate() {
            for fact in &payload.call.gives {
                givers.entry(fact.clone()).or_default().push(index);
            }
        }
        Self(givers)
    }

    pub fn readiness(&mut self, needs: &[Precondition], steps: &[RunStep]) -> Readiness {
        for fact in needs {
            let mut readiness = Readiness::Ready;
            for &giver in self.0.get(fact).into_iter().flatten() {
                let step = &steps[giver];
                let has_given = step.is_verified() || (step.status == CallStatus::Accepted && !fact.must_be_seen());
                if has_given {
                    continue;
                }
                if !step.status.is_unsettled() {
                    return Readiness::Blocked;
                }
                readiness = Readiness::Unconfirmed;
            }
            if readiness != Readiness::Ready {
                return readiness;
            }
            // Thousands of calls can need one fact, which is checked only until it holds.
            self.0.remove(fact);
        }
        Readiness::Ready
    }
}
