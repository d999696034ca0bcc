//! Gathers every change at a site since some time, from CloudTrail and the journals.

use jiff::Timestamp;

use super::Session;
use crate::analysis::blame::HistoryGap;
use crate::analysis::timeline::{RecordedChange, Timeline, TimelineEntry};
use crate::engine::{Change, ChangeVerb, Landed};
use crate::model::Failure;
use crate::rollout::Run;
use crate::store::trail_change;

const MOST_PAGES: usize = 40;

/// If CloudTrail cannot be read, it holds what the journals know, and says so.
pub async fn timeline(session: &Session, since: Timestamp) -> Result<Timeline, Failure> {
    if session.options.source.is_snapshot() {
        return Err(Failure::usage("a snapshot holds no history"));
    }
    let workspace = session.workspace().await?;
    // Lookups take turns, because CloudTrail allows only two a second.
    let _turn = session.lookups.lock().await;

    let mut trail = Vec::new();
    let mut cut_at = None;
    let mut failure = None;
    for action in trail_change::ACTIONS {
        match session.aws.trail(action, Some(since), MOST_PAGES).await {
            Ok((records, is_whole)) => {
                if !is_whole {
                    cut_at = cut_at.max(records.last().map(|(time, _)| *time));
                }
                trail.extend(records.iter().rev().flat_map(|(_, record)| trail_change::entries(record)));
            }
            Err(error) => {
                failure = Some(HistoryGap::Unread(error.message));
                break;
            }
        }
    }

    let is_recent = |run: &Run| run.ended_at.is_none_or(|ended| ended >= since);
    let runs: Vec<Run> = workspace.history().flatten().take_while(is_recent).collect();
    let mut journal: Vec<TimelineEntry> = runs.iter().rev().flat_map(entries_of).collect();
    journal.retain(|entry| entry.call.time >= since);
    Ok(Timeline::new(trail, journal, failure.or(cut_at.map(HistoryGap::Before))))
}

/// Changes of tags are left out, since CloudTrail is not asked about them either.
fn entries_of(run: &Run) -> Vec<TimelineEntry> {
    let mut entries = Vec::new();
    for step in run.steps.iter().filter(|step| step.status.has_landed() && !step.action.ends_with("Tags")) {
        let call = super::blame::call_of(run, step);
        let entry = |change| TimelineEntry { call: call.clone(), resource: step.resource.to_string(), change };
        entries.extend(step.landed().map(recorded).map(entry));
    }
    entries
}

fn recorded(Landed { change, rule_id }: Landed) -> RecordedChange {
    let verb = match change.verb() {
        ChangeVerb::Add if change.creates() => "created",
        ChangeVerb::Remove if change.deletes() => "deleted",
        ChangeVerb::Add => "added",
        ChangeVerb::Remove => "removed",
        ChangeVerb::Change => "changed",
    };
    match &change {
        Change::Rule(_) => {
            let id = rule_id.or_else(|| change.before().map(|before| before.id.clone()));
            RecordedChange::Rule { id, rule: change.rule().cloned() }
        }
        Change::Attachment(change) => RecordedChange::Groups(change.after.clone()),
        Change::Group(_) | Change::List(_) | Change::Acl(_) | Change::Mark(_) => {
            RecordedChange::Described(format!("{verb} {}", change.subject()))
        }
    }
}
