//! Who changed a rule, for people.

use jiff::Timestamp;

use super::{Line, Tone, fact, line, name, plain};
use crate::analysis::blame::{ApiCall, History, HistoryGap};
use crate::model::{LiveRule, time};

pub const REACH: &str = "CloudTrail keeps only 90 days, and lags by some minutes. Changes to tags are not counted.";

/// The name of a session before its role, since that is often the person.
pub fn actor(event: &ApiCall) -> Line {
    let (user, arn) = match event.actor.rsplit_once(" as ") {
        Some((user, arn)) => (Some(user), arn),
        None => (None, event.actor.as_str()),
    };
    let resource: Vec<_> = arn.splitn(6, ':').last().unwrap_or(arn).split('/').collect();
    let who = match resource[..] {
        ["assumed-role", role, session] => {
            format!("{} ({})", user.unwrap_or(session), permission_set(role).unwrap_or(role))
        }
        _ => resource.last().copied().unwrap_or(arn).to_owned(),
    };
    let service = event.through.as_ref().map(|service| format!(" via {}", service.trim_end_matches(".amazonaws.com")));
    name(Tone::Plain, who).and(Tone::Dim, service.unwrap_or_default())
}

/// IAM Identity Center names its roles `AWSReservedSSO_NAME_SUFFIX`.
fn permission_set(role: &str) -> Option<&str> {
    let (name, _suffix) = role.strip_prefix("AWSReservedSSO_")?.rsplit_once('_')?;
    Some(name)
}

/// What the call did to the rule, in one word.
pub fn verb(event: &ApiCall) -> Line {
    let action = &event.action;
    if action.starts_with("Authorize") || action.starts_with("Create") {
        plain("added")
    } else if action.starts_with("Revoke") {
        line(Tone::Removed, "removed")
    } else if action.starts_with("Update") {
        plain("described")
    } else {
        plain("changed")
    }
}

pub fn run(event: &ApiCall) -> Option<String> {
    let id = event.run?;
    let reason = event.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    Some(format!("run {id}{reason}"))
}

/// What was done, when, by whom, from where, and in which run.
pub fn cells(event: Option<&ApiCall>, history: &History, now: Timestamp) -> [Line; 5] {
    let Some(event) = event else {
        return [line(Tone::Dim, why_no_event(history)), plain(""), plain(""), plain(""), plain("")];
    };
    // A call through a service comes from that service's address, which says nothing about the person.
    let source_ip = if event.through.is_none() { event.source_ip.as_deref() } else { None };
    [
        verb(event),
        plain(time::between(event.time, now)),
        actor(event),
        line(Tone::Dim, source_ip.unwrap_or_default()),
        plain(run(event).unwrap_or_default()),
    ]
}

/// The call in full, for the details of a row.
pub fn facts(event: &ApiCall) -> Vec<Line> {
    let mut facts = vec![fact("call", format!("{} at {}", event.action, time::rfc3339(event.time)))];
    facts.push(fact("by", &event.actor));
    facts.extend(event.source_ip.as_ref().map(|source| fact("from", source)));
    facts.extend(event.reason.as_ref().map(|reason| fact("why", reason)));
    facts
}

fn why_no_event(history: &History) -> &'static str {
    if history.gap.is_some() { "unknown" } else { "none in 90 days" }
}

/// `added 3d ago by oncall (Admin), from 192.0.2.7`.
pub fn sentence(live: &LiveRule, history: &History, now: Timestamp) -> Line {
    let Some(event) = history.last_change(live) else {
        return line(Tone::Dim, format!("last change: {}", why_no_event(history)));
    };
    let [verb, ago, actor, source, run] = cells(Some(event), history, now);
    let mut sentence = line(Tone::Dim, format!("{} ", verb.text())).then(ago).and(Tone::Dim, " ago by ").then(actor);
    for detail in [source, run] {
        if detail.width() > 0 {
            sentence = sentence.and(Tone::Dim, ", ").then(detail);
        }
    }
    sentence
}

pub fn gap(gap: &HistoryGap) -> String {
    match gap {
        HistoryGap::Before(time) => {
            format!("CloudTrail has too many events, so sgtui did not read those before {}", time::rfc3339(*time))
        }
        HistoryGap::Unread(cause) => {
            format!("CloudTrail could not be read, so changes made elsewhere may be missing: {cause}")
        }
    }
}
