//! What AWS's answer to a dry run or a real call means for the run.

use super::{SendState, Sending};
use crate::analysis::quota;
use crate::engine::{ApiRequest, Change, Receipt};
use crate::model::{AwsError, Direction, ErrorKind, Failure, Pacing};
use crate::rollout::{DraftUpdate, JournalEntry, OnFailure, Outcome, PhaseStep, Prepared};

/// A server error in a dry run proves nothing either way, so after this many the plan goes on.
const MOST_UNCLEAR_DRY_RUNS: u32 = 3;

/// What AWS may say for a while of something that it has just created.
const NOT_THERE_YET: [&str; 4] = [
    "InvalidGroup.NotFound",
    "InvalidSecurityGroupID.NotFound",
    "InvalidPrefixListID.NotFound",
    "InvalidPrefixListId.NotFound",
];

impl Sending {
    /// Only a denial shows that the plan would stop halfway, but no answer at all does not show that it would not.
    pub(super) fn dry_run_answered(&mut self, step: usize, answer: Result<Receipt, AwsError>) -> PhaseStep {
        self.attempts += 1;
        let error = match answer {
            Err(error) => error,
            Ok(receipt) => {
                // This server ignores DryRun. Asking again would make more changes.
                self.dry_runs.clear();
                self.attempts = 0;
                let entries = [
                    JournalEntry::DryRun { step, answer: "ignored".to_owned() },
                    JournalEntry::accepted(step, receipt),
                ];
                return self.wait_for(SendState::Recording, self.run.record(entries));
            }
        };
        let record = self.run.record([JournalEntry::DryRun { step, answer: error.brief() }]);
        let will_retry = match error.kind {
            ErrorKind::Throttled => self.attempts < Pacing::THROTTLED_ATTEMPTS,
            ErrorKind::Unreachable | ErrorKind::TimedOut | ErrorKind::Broken => self.attempts < MOST_UNCLEAR_DRY_RUNS,
            _ => false,
        };
        if will_retry {
            return self.wait_for(SendState::RecordingBeforeRetry, record);
        }

        self.dry_runs.pop_front();
        self.attempts = 0;
        // In a fleet, a site that does not answer stops the whole run before it has begun.
        let is_inconclusive = error.leaves_outcome_unknown() && self.run.fleet.is_none();
        // A dry run that passes is answered with the error DryRunOperation.
        if error.kind != ErrorKind::Rejected && !is_inconclusive {
            let failure = Failure::from(error);
            self.stop(Failure { message: format!("the permission check failed: {failure}"), ..failure });
        }
        self.wait_for(SendState::Recording, record)
    }

    /// A call is made again only after an answer that proves that it did nothing and may yet work.
    pub(super) fn answered(&mut self, step: usize, answer: Result<Receipt, AwsError>) -> PhaseStep {
        self.attempts += 1;
        let error = match answer {
            Err(error) => error,
            Ok(receipt) => {
                self.go_to_step(step + 1);
                return self.wait_for(SendState::Recording, self.run.record([JournalEntry::accepted(step, receipt)]));
            }
        };
        let record = self.run.record([failure_entry(step, &error)]);
        self.is_overtaken = self.failure.is_none() && ApiRequest::OVERTAKEN.iter().any(|code| error.has_code(code));
        if error.has_code("RulesPerSecurityGroupLimitExceeded") {
            self.learned_quota = self.quota_shown_by(step);
        }

        let has_blanks = self.prepared.payloads[step].call.has_blanks();
        let is_too_early = has_blanks && NOT_THERE_YET.iter().any(|code| error.has_code(code));
        if (error.kind == ErrorKind::Throttled || is_too_early) && self.attempts < Pacing::THROTTLED_ATTEMPTS {
            return self.wait_for(SendState::RecordingBeforeRetry, record);
        }

        let concerns_only_this_call = matches!(error.kind, ErrorKind::Rejected | ErrorKind::Denied);
        if concerns_only_this_call && self.on_failure == OnFailure::GoOn {
            self.failure.get_or_insert(error.into());
            self.go_to_step(step + 1);
        } else if !error.leaves_outcome_unknown() {
            self.stop(error.into());
        }
        self.wait_for(SendState::Recording, record)
    }

    /// The limit is at least what the group holds, and below what was refused.
    fn quota_shown_by(&self, step: usize) -> Option<DraftUpdate> {
        let Prepared { snapshot, review_context, payloads, .. } = &*self.prepared;
        let call = &payloads[step].call;
        let ApiRequest::Authorize(direction) = call.request else { return None };
        let group = snapshot.group(call.resource().group()?)?;
        let resource = &self.run.steps[step].resource;

        let earlier_steps = self.run.steps[..step].iter().filter(|earlier| earlier.resource == *resource);
        let effects = earlier_steps.flat_map(|earlier| &earlier.effects).chain(&call.effects);
        let added = effects.filter(|effect| effect.before().is_none()).filter_map(Change::after);
        let refused = quota::fullest(group.plain_rules().chain(added), direction, snapshot);

        let mut limit = quota::limit(group, snapshot, review_context).rules.min(refused.saturating_sub(1));
        for direction in Direction::BOTH {
            limit = limit.max(quota::fullest(group.plain_rules(), direction, snapshot));
        }
        Some(DraftUpdate::LearnQuota(resource.group()?.clone(), limit))
    }
}

fn failure_entry(step: usize, error: &AwsError) -> JournalEntry {
    let outcome = if error.leaves_outcome_unknown() {
        Outcome::Unknown
    } else if error.code.is_some() {
        Outcome::Rejected
    } else {
        Outcome::NotSent
    };
    // What a credential helper printed stays out of the journal.
    let message = if error.kind == ErrorKind::Credentials { error.brief() } else { error.message.clone() };
    JournalEntry::Answered {
        step,
        outcome,
        request_id: error.request_id.clone(),
        error: Some(message),
        made: None,
        code: error.code.clone(),
        rule_ids: Vec::new(),
    }
}
