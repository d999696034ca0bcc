//! Gathers a group's history from CloudTrail and the journals, asking CloudTrail only for what is new.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Session;
use crate::analysis::blame::{Deed, Event, Gap, History};
use crate::engine::{Landed, Verb};
use crate::model::{Failure, FailureKind, Group, RuleId, time};
use crate::rollout::Run;
use crate::store::{LookedUp, TrailCache, trail_event};

/// Looking a group up may not find these.
const BY_ACTION: [&str; 3] = [
    "ModifySecurityGroupRules",
    "UpdateSecurityGroupRuleDescriptionsIngress",
    "UpdateSecurityGroupRuleDescriptionsEgress",
];
const KEPT: SignedDuration = SignedDuration::from_hours(90 * 24);
/// Events arrive late, so this much of what was read is read again.
const OVERLAP: SignedDuration = SignedDuration::from_hours(1);
const FRESH: SignedDuration = SignedDuration::from_mins(1);
const MOST_PAGES: usize = 40;

/// What a session has looked up.
#[derive(Debug, Default)]
pub(super) struct Lookups {
    found: HashMap<String, LookedUp>,
    /// Asking again would only fill the trail with denials.
    refusal: Option<Failure>,
}

/// If CloudTrail cannot be read, it has what the journals know, and says so.
pub async fn history(session: &Session, group: &Group) -> Result<History, Failure> {
    if session.options.source.is_snapshot() {
        return Err(Failure::usage("a snapshot holds no history"));
    }
    let workspace = session.workspace().await?;
    let mut turn = session.lookups.lock().await;
    let values: Vec<_> = [group.id.as_str()].into_iter().chain(BY_ACTION).collect();
    let mut failure = turn.refusal.clone();
    let mut trail = Vec::new();
    let mut seen = HashSet::new();
    let cache = workspace.trail_cache();
    // The last process may have used up this second.
    if turn.found.is_empty()
        && let Some(last) = cache.as_ref().and_then(TrailCache::last_saved)
    {
        tokio::time::sleep(
            session.aws.pacing.between_lookups.saturating_sub(last.duration_until(session.now().wall).unsigned_abs()),
        )
        .await;
    }
    for value in &values {
        let known = turn.found.get(*value).cloned();
        if known.as_ref().is_some_and(|known| known.until.duration_until(session.now().wall).abs() < FRESH) {
            continue;
        }
        let earlier = known.or_else(|| cache.as_ref()?.load(value));
        let found = if let Some(failure) = failure.take() {
            Err(failure)
        } else {
            look_up(session, value, earlier.clone()).await
        };
        for (cache, found) in cache.iter().zip(&found) {
            cache.save(value, found);
        }
        turn.found.extend(
            found.map_err(|cause| failure = Some(cause)).ok().or(earlier).map(|found| ((*value).to_owned(), found)),
        );
    }
    turn.refusal = failure.clone().filter(|failure| failure.kind != FailureKind::Connection);
    let gap = failure.map(|failure| Gap::Unread(failure.message));
    let lookups: Vec<_> = values.iter().filter_map(|value| turn.found.get(*value)).collect();
    for (_, record) in
        lookups.iter().flat_map(|lookup| lookup.records.iter().rev()).filter(|(_, record)| seen.insert(record))
    {
        trail.extend(trail_event::deeds(record, group));
    }
    let runs = Vec::from_iter(workspace.history().flatten());
    let journal = runs.iter().rev().flat_map(|run| journaled(run, group)).collect();
    Ok(History::new(trail, journal, gap.or(lookups.iter().filter_map(|lookup| lookup.cut_at).max().map(Gap::Before))))
}

async fn look_up(session: &Session, value: &str, earlier: Option<LookedUp>) -> Result<LookedUp, Failure> {
    let now = session.now().wall;
    let earlier = earlier.filter(|earlier| earlier.until <= now && earlier.until.duration_until(now) < KEPT - OVERLAP);
    let since = earlier.as_ref().map(|earlier| time::after(earlier.until, -OVERLAP));
    let (mut records, is_whole) = session.aws.trail(value, since, MOST_PAGES).await?;
    let oldest = time::after(now, -KEPT);
    let earlier = earlier.filter(|_| is_whole).unwrap_or_default();
    let cut_at =
        if is_whole { earlier.cut_at.filter(|cut| *cut > oldest) } else { records.last().map(|(time, _)| *time) };
    let again = HashSet::<(Timestamp, String)>::from_iter(records.clone());
    records.extend(earlier.records.into_iter().filter(|record| record.0 > oldest && !again.contains(record)));
    Ok(LookedUp { until: now, cut_at, records })
}

fn journaled(run: &Run, group: &Group) -> Vec<Deed> {
    let steps = run.steps.iter().filter(|step| step.fate.has_landed() && step.resource.group() == Some(&group.id));
    // CloudTrail is not asked about tags either.
    let deeds = steps.filter(|step| !step.action.ends_with("Tags")).flat_map(|step| {
        let event = Arc::new(Event {
            action: step.action.clone(),
            time: step.answered_at,
            actor: run.actor.clone(),
            request_id: step.request_id.clone(),
            run: Some(run.id),
            reason: run.reason.clone(),
            ..Event::default()
        });
        step.landed().filter_map(move |Landed { change, rule_id }| {
            let rule_id =
                rule_id.or(change.before().map(|before| before.id.clone())).filter(|id| matches!(id, RuleId::Aws(_)));
            Some(Deed {
                event: Arc::clone(&event),
                rule_id,
                rule: Some(change.rule()?.clone()),
                removes: change.verb() == Verb::Remove,
            })
        })
    });
    deeds.collect()
}
