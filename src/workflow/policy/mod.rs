//! Holds a plan to the team's policy, with the reads that this takes.

mod names;
mod paths;
mod source;

pub(super) use names::every_name;
pub(super) use paths::{PathsRead, can_read_early, read_paths, read_paths_early};
pub use source::PolicySource;

use super::Session;
use crate::engine::policy;
use crate::rollout::Prepared;

/// Adds all that the policy has against the plan's edits.
pub(super) async fn judge(session: &Session, prepared: &mut Prepared, early: Option<PathsRead>) {
    let Some(edits) = prepared.judged_edits() else { return };
    let context = &prepared.review_context;
    let mut findings = edits.check_rules(&prepared.snapshot, context, prepared.read_at.wall);
    let names_in_doubt = edits.names_in_doubt(&prepared.snapshot, context, prepared.read_at.wall);
    findings.extend(Box::pin(names::check(session, names_in_doubt, context)).await);
    if findings.is_empty() && edits.may_concern_an_instance(&prepared.snapshot, context, prepared.read_at.wall) {
        findings = Box::pin(names::check_isolated(session, &edits, context)).await;
    }

    let changeset = prepared.merged.clean();
    let paths = match early {
        Some(early) if can_read_early(&changeset) && early.has_the_ends_of(&context.policy) => Some(early),
        _ => Box::pin(read_paths(session, &context.policy, &changeset)).await,
    };
    if let Some(PathsRead { mut snapshot, .. }) = paths {
        if let (Ok(snapshot), Ok(workspace)) = (&mut snapshot, session.workspace().await) {
            // A read that still shows a rule which this machine has just removed would let its twin go too.
            let now = session.now().wall;
            if let Some(lag) = workspace.ledger(now).own_writes().lag(snapshot, now) {
                *snapshot = lag.expected;
            }
        }
        findings.extend(match &snapshot {
            Ok(paths) => edits.check_expectations(paths, context),
            Err(cause) => policy::unchecked_expectations(context, cause),
        });
    }
    prepared.add_policy_findings(findings);
}

/// Like [`judge`], where the paths that the edits would leave are unknown for this `cause`.
pub(super) fn judge_without_paths(prepared: &mut Prepared, cause: &str) {
    let context = &prepared.review_context;
    let mut findings = Vec::new();
    if let Some(edits) = prepared.judged_edits() {
        findings = edits.check_rules(&prepared.snapshot, context, prepared.read_at.wall);
        let unknown = edits.names_in_doubt(&prepared.snapshot, context, prepared.read_at.wall);
        findings.extend(unknown.iter().map(|name| name.finding_for_terraform(&prepared.snapshot)));
    }
    findings.extend(policy::unchecked_expectations(context, cause));
    prepared.add_policy_findings(findings);
}
