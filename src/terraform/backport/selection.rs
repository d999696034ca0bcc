//! Decides which differences between the code and AWS go into the patch.

use super::Scope;
use super::claims::{Claims, OtherOwner};
use super::drift::Drift;
use crate::analysis::ReviewContext;
use crate::analysis::ownership::{NextApply, Ownership};
use crate::model::{ResourceId, Snapshot};

pub struct Selection<'a> {
    /// The parts that a run has changed. Without a run, the backport is for all that the code manages.
    pub run: Option<Scope>,
    pub claims: Claims,
    pub snapshot: &'a Snapshot,
    pub review_context: &'a ReviewContext,
}

/// What becomes of one drift.
pub(super) enum Treatment<'a> {
    Patch,
    Ignore,
    /// With the reason.
    LeaveOutAsTemporary(&'static str),
    /// The code may be ahead of AWS on purpose.
    MayAwaitAnApply,
    OfOtherCode(OtherOwner<'a>),
    /// The run did not make it, but the next apply undoes it in a resource that the run changed.
    BesideTheRun,
}

impl Selection<'_> {
    pub(super) fn concerns(&self, resource: &ResourceId) -> bool {
        self.run.as_ref().is_none_or(|scope| scope.iter().any(|(changed, _)| changed == resource))
    }

    pub(super) fn is_asked(&self, drift: &Drift, ownership: &Ownership) -> bool {
        match &self.run {
            // Removing one peer of a resource can make the apply fail on the others.
            Some(_) if drift.next_apply == NextApply::Fails => self.concerns(&drift.resource),
            Some(scope) => scope.contains(&drift.id()),
            None => drift.is_the_codes_business(ownership),
        }
    }

    pub(super) fn treatment(&self, drift: &Drift, ownership: &Ownership) -> Treatment<'_> {
        let why_temporary = self.why_temporary(drift);
        let may_await_an_apply = drift.may_await_an_apply(ownership, self.snapshot);
        if !self.is_asked(drift, ownership) {
            let is_undone = !matches!(drift.next_apply, NextApply::Keeps | NextApply::Unknown);
            let is_meant_to_stay = why_temporary.is_none() && !may_await_an_apply;
            let is_beside_the_run = self.concerns(&drift.resource) && is_undone && is_meant_to_stay;
            return if is_beside_the_run { Treatment::BesideTheRun } else { Treatment::Ignore };
        }
        if let Some(why) = why_temporary {
            return Treatment::LeaveOutAsTemporary(why);
        }
        // A run says what was done by hand, which leaves no such doubt.
        if self.run.is_none() && may_await_an_apply {
            return Treatment::MayAwaitAnApply;
        }
        match self.claims.other_owner(drift, ownership, self.snapshot) {
            Some(OtherOwner::In(_)) if self.run.is_none() && drift.next_apply == NextApply::Keeps => Treatment::Ignore,
            Some(owner) => Treatment::OfOtherCode(owner),
            None => Treatment::Patch,
        }
    }

    fn why_temporary(&self, drift: &Drift) -> Option<&'static str> {
        let has_lost_its_end = self.claims.is_an_unmarked_temporary_block(drift, self.snapshot);
        let by_tags = drift.why_temporary(self.snapshot, self.review_context);
        by_tags.or(has_lost_its_end.then_some("it was meant to be temporary"))
    }
}
