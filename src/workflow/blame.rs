//! Gathers a group's history from CloudTrail and the journals, asking CloudTrail only for what is new.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Session;
use crate::analysis::blame::{ApiCall, AuditEvent, History, HistoryGap};
use crate::engine::{ChangeVerb, Landed};
use crate::model::{Failure, FailureKind, Group, RuleId, time};
use crate::rollout::{Run, RunStep};
use crate::store::{TrailCache, TrailLookup, trail_event};

/// These actions are looked up by name, because a lookup by the group's ID may not find them.
const BY_ACTION: [&str; 3] = [
    "ModifySecurityGroupRules",
    "UpdateSecurityGroupRuleDescriptionsIngress",
    "UpdateSecurityGroupRuleDescriptionsEgress",
];
pub const TRAIL_RETENTION: SignedDuration = SignedDuration::from_hours(90 * 24);
/// Events arrive late, so this much of what was read is read again.
const OVERLAP: SignedDuration = SignedDuration::from_hours(1);
/// A lookup that is younger than this is not repeated.
const FRESH_FOR: SignedDuration = SignedDuration::from_mins(1);
const MOST_PAGES: usize = 40;

/// What a session has looked up.
#[derive(Debug, Default)]
pub(super) struct TrailLookups {
    /// By the group ID or the action that was looked up.
    found: HashMap<String, TrailLookup>,
    /// Why CloudTrail refused. Asking again would only fill the trail with denials.
    refusal: Option<Failure>,
}

/// The history of a group. If CloudTrail cannot be read, it holds what the journals know, and says so.
pub async fn history(session: &Session, group: &Group) -> Result<History, Failure> {
    if session.options.source.is_snapshot() {
        return Err(Failure::usage("a snapshot holds no history"));
    }
    let workspace = session.workspace().await?;
    let mut lookups = session.lookups.lock().await;
    let mut values = vec![group.id.as_str()];
    values.extend(BY_ACTION);
    let failure = lookups.refresh(session, &values, workspace.trail_cache().as_ref()).await;

    let found: Vec<&TrailLookup> = values.iter().filter_map(|value| lookups.found.get(*value)).collect();
    let trail = events_in_trail(&found, group);
    let runs: Vec<_> = workspace.history().flatten().collect();
    let journal = runs.iter().rev().flat_map(|run| events_in_run(run, group)).collect();
    let gap = match failure {
        Some(failure) => Some(HistoryGap::Unread(failure.message)),
        None => found.iter().filter_map(|lookup| lookup.cut_at).max().map(HistoryGap::Before),
    };
    Ok(History::new(trail, journal, gap))
}

impl TrailLookups {
    /// Brings the lookup of each value up to date. After a failure, which it returns, it only reads the cache.
    async fn refresh(&mut self, session: &Session, values: &[&str], cache: Option<&TrailCache>) -> Option<Failure> {
        // The last process may have used up CloudTrail's rate limit for this second.
        if self.found.is_empty()
            && let Some(last_saved) = cache.and_then(TrailCache::last_saved)
        {
            let elapsed = last_saved.duration_until(session.now().wall).unsigned_abs();
            tokio::time::sleep(session.aws.pacing.between_lookups.saturating_sub(elapsed)).await;
        }

        let mut failure = self.refusal.clone();
        for &value in values {
            let mut latest = match self.found.get(value) {
                Some(known) if known.until.duration_until(session.now().wall).abs() < FRESH_FOR => continue,
                Some(known) => Some(known.clone()),
                None => cache.and_then(|cache| cache.load(value)),
            };
            if failure.is_none() {
                match look_up(session, value, latest.clone()).await {
                    Ok(found) => {
                        if let Some(cache) = cache {
                            cache.save(value, &found);
                        }
                        latest = Some(found);
                    }
                    Err(cause) => failure = Some(cause),
                }
            }
            if let Some(latest) = latest {
                self.found.insert(value.to_owned(), latest);
            }
        }

        // A lost connection is worth another try.
        self.refusal = failure.clone().filter(|failure| failure.kind != FailureKind::Connection);
        failure
    }
}

/// Asks CloudTrail for the events since the earlier lookup, and joins the two.
async fn look_up(session: &Session, value: &str, earlier: Option<TrailLookup>) -> Result<TrailLookup, Failure> {
    let now = session.now().wall;
    let can_be_continued =
        |earlier: &TrailLookup| earlier.until <= now && earlier.until.duration_until(now) < TRAIL_RETENTION - OVERLAP;
    let earlier = earlier.filter(can_be_continued);
    let since = earlier.as_ref().map(|earlier| time::after(earlier.until, -OVERLAP));

    let (mut records, is_complete) = session.aws.trail(value, since, MOST_PAGES).await?;
    if !is_complete {
        // The earlier records are dropped, because events between them and these may be missing.
        let cut_at = records.last().map(|(time, _)| *time);
        return Ok(TrailLookup { until: now, cut_at, records });
    }

    let earlier = earlier.unwrap_or_default();
    let oldest = time::after(now, -TRAIL_RETENTION);
    let just_read: HashSet<(Timestamp, String)> = records.iter().cloned().collect();
    for record in earlier.records {
        let (time, _) = record;
        if time > oldest && !just_read.contains(&record) {
            records.push(record);
        }
    }
    let cut_at = earlier.cut_at.filter(|cut| *cut > oldest);
    Ok(TrailLookup { until: now, cut_at, records })
}

/// What CloudTrail says was done to the group. A record that several lookups found counts once.
fn events_in_trail(lookups: &[&TrailLookup], group: &Group) -> Vec<AuditEvent> {
    let mut audit_events = Vec::new();
    let mut seen = HashSet::new();
    for lookup in lookups {
        for (_, record) in lookup.records.iter().rev() {
            if seen.insert(record) {
                audit_events.extend(trail_event::audit_events(record, group));
            }
        }
    }
    audit_events
}

/// What a run's journal says was done to the group.
fn events_in_run(run: &Run, group: &Group) -> Vec<AuditEvent> {
    let mut audit_events = Vec::new();
    for step in &run.steps {
        let has_changed_group = step.status.has_landed() && step.resource.group() == Some(&group.id);
        // Changes of tags are left out, since CloudTrail is not asked about them either.
        if !has_changed_group || step.action.ends_with("Tags") {
            continue;
        }

        let event = Arc::new(call_of(run, step));
        for Landed { change, rule_id } in step.landed() {
            let Some(rule) = change.rule() else { continue };
            let rule_id = rule_id.or(change.before().map(|before| before.id.clone()));
            audit_events.push(AuditEvent {
                event: Arc::clone(&event),
                rule_id: rule_id.filter(|id| matches!(id, RuleId::Aws(_))),
                rule: Some(rule.clone()),
                removes: change.verb() == ChangeVerb::Remove,
            });
        }
    }
    audit_events
}

pub(super) fn call_of(run: &Run, step: &RunStep) -> ApiCall {
    ApiCall {
        action: step.action.clone(),
        time: step.answered_at,
        actor: run.actor.clone(),
        request_id: step.request_id.clone(),
        run: Some(run.id),
        reason: run.reason.clone(),
        ..ApiCall::default()
    }
}
