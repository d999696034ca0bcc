//! Durations and instants as operators type and read them.

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use super::{Problem, refuse};

const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 366);

pub fn parse_duration(text: &str) -> Result<SignedDuration, Problem> {
    let span = text.trim().to_lowercase().parse::<Span>().ok();
    match span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()) {
        Some(duration) if duration > LONGEST => refuse!("{text} is longer than a year"),
        Some(duration) if duration.as_secs() >= 1 => Ok(duration),
        _ => refuse!("{text} is not a duration; write it like 90s, 30m, 2h, 1h30m or 7d"),
    }
}

pub fn after(start: Timestamp, duration: SignedDuration) -> Timestamp {
    start.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// The instant as a tag holds it.
pub fn to_the_second(instant: Timestamp) -> Timestamp {
    Timestamp::from_second(instant.as_second()).unwrap_or(instant)
}

/// RFC 3339 in UTC, to the second.
pub fn rfc3339(instant: Timestamp) -> String {
    format!("{instant:.0}")
}

/// The distance between two instants in at most five characters: `45s`, `12m`, `1h59`, `3d`.
pub fn between(a: Timestamp, b: Timestamp) -> String {
    match a.duration_until(b).as_secs().abs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h{:02}", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn time_left(expiry: Timestamp, now: Timestamp) -> String {
    format!("{} {}", between(now, expiry), if expiry > now { "left" } else { "overdue" })
}
