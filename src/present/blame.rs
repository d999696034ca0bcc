//! Who changed a rule, for people.

use jiff::Timestamp;

use super::{Line, Tone, line, name, plain};
use crate::analysis::blame::{Event, Gap, History};
use crate::model::{LiveRule, time};

pub const REACH: &str = "CloudTrail keeps only 90 days, and lags by some minutes. Changes to tags are not counted.";

/// The name of a session before its role, since that is often the person.
pub fn actor(event: &Event) -> Line {
    let (user, arn) =
        event.actor.rsplit_once(" as ").map_or((None, event.actor.as_str()), |(user, arn)| (Some(user), arn));
    let resource: Vec<_> = arn.splitn(6, ':').last().unwrap_or(arn).split('/').collect();
    let who = match resource[..] {
        ["assumed-role", role, session] => {
            let permission_set = role.strip_prefix("AWSReservedSSO_").and_then(|rest| Some(rest.rsplit_once('_')?.0));
            format!("{} ({})", user.unwrap_or(session), permission_set.unwrap_or(role))
        }
        _ => resource.last().copied().unwrap_or(arn).to_owned(),
    };
    let service = event.through.as_ref().map(|service| format!(" via {}", service.trim_end_matches(".amazonaws.com")));
    name(Tone::Plain, who).and(Tone::Dim, service.unwrap_or_default())
}

/// What the call did to the rule, in one word.
fn verb(event: &Event) -> Line {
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

fn run(event: &Event) -> Option<String> {
    Some(format!("run {}{}", event.run?, event.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()))
}

/// What was done, when, by whom, from where, and in which run.
pub fn cells(event: Option<&Event>, history: &History, now: Timestamp) -> [Line; 5] {
    let Some(event) = event else {
        return [line(Tone::Dim, nothing(history)), plain(""), plain(""), plain(""), plain("")];
    };
    [
        verb(event),
        plain(time::between(event.time, now)),
        actor(event),
        line(Tone::Dim, event.source_ip.as_deref().filter(|_| event.through.is_none()).unwrap_or_default()),
        plain(run(event).unwrap_or_default()),
    ]
}

fn nothing(history: &History) -> &'static str {
    if history.gap.is_some() { "unknown" } else { "none in 90 days" }
}

/// `added 3d ago by oncall (Admin), from 192.0.2.7`.
pub fn sentence(live: &LiveRule, history: &History, now: Timestamp) -> Line {
    let Some(event) = history.last_change(live) else {
        return line(Tone::Dim, format!("last change: {}", nothing(history)));
    };
    let [deed, ago, actor, source, run] = cells(Some(event), history, now);
    let rest = [source, run]
        .into_iter()
        .filter(|part| part.width() > 0)
        .fold(actor, |all, part| all.and(Tone::Dim, ", ").then(part));
    line(Tone::Dim, format!("{} ", deed.text())).then(ago).and(Tone::Dim, " ago by ").then(rest)
}

pub fn gap(gap: &Gap) -> String {
    match gap {
        Gap::Before(time) => {
            format!("there are too many events, so those before {} were not read", time::rfc3339(*time))
        }
        Gap::Unread(cause) => {
            format!("CloudTrail could not be read, so changes made elsewhere may be missing: {cause}")
        }
    }
}
