//! Works out from one log in which hours each interface was observed.
//!
//! An hour with a record counts only if accepted traffic would have shown too. A log of rejected traffic alone has
//! records, and NODATA among them, for interfaces that it says nothing else about.

use super::source::LoggedTraffic;
use crate::analysis::flows::Hours;
use crate::analysis::flows::hours::{DAY, HOUR, are_adjacent};

/// A log with rejects for this long, and nothing accepted, was probably of rejects only at the time.
const LONGEST_RUN_OF_REJECTS: u32 = DAY + 2 * HOUR;

/// Collects [`Hours`]. It is quick for records that come roughly in order.
#[derive(Clone, Debug, Default)]
pub struct HourLog {
    current: Option<[u32; 2]>,
    earlier: Vec<[u32; 2]>,
}

/// The first and the last second of something. While there is none, the first is after the last.
#[derive(Clone, Copy, Debug)]
pub struct TimeBounds([u32; 2]);

/// One interface in one log.
#[derive(Default)]
pub struct InterfaceActivity {
    pub hours: HourLog,
    pub accepts: TimeBounds,
    pub rejects: TimeBounds,
    pub last_skip: Option<u32>,
    pub has_undated_skip: bool,
}

/// One interface in all the logs of a pass.
#[derive(Default)]
pub struct InterfaceHours {
    /// From logs that are known to show its accepted traffic.
    pub certain: HourLog,
    /// From logs that show the accepted traffic of other interfaces.
    pub presumed: HourLog,
    pub last_skip: Option<u32>,
    pub has_accepts: bool,
    pub has_doubtful_rejects: bool,
}

impl HourLog {
    #[inline]
    pub fn note(&mut self, second: u32) {
        match &mut self.current {
            Some([from, to]) if second >= *from && are_adjacent(*to, second) => *to = second.max(*to),
            _ => self.note_span([second; 2]),
        }
    }

    #[inline(never)]
    fn note_span(&mut self, [from, to]: [u32; 2]) {
        if let Some([start, end]) = &mut self.current
            && are_adjacent(*end, from)
            && are_adjacent(to, *start)
        {
            *start = from.min(*start);
            *end = to.max(*end);
            return;
        }
        // Records in any order must not take room without bound.
        if self.earlier.len() == self.earlier.capacity() && self.earlier.len() >= 64 {
            self.earlier = Hours::from_spans(std::mem::take(&mut self.earlier)).spans().to_vec();
            self.earlier.reserve(self.earlier.len().max(64));
        }
        self.earlier.extend(self.current.replace([from, to]));
    }

    pub fn into_hours(mut self) -> Hours {
        self.earlier.extend(self.current);
        Hours::from_spans(self.earlier)
    }
}

impl Default for TimeBounds {
    fn default() -> Self {
        Self([u32::MAX, 0])
    }
}

impl TimeBounds {
    #[inline]
    pub fn note(&mut self, [start, end]: [u32; 2]) {
        let [first, last] = self.0;
        self.0 = [first.min(start), last.max(end)];
    }

    fn span(self) -> Option<[u32; 2]> {
        let [first, last] = self.0;
        (first <= last).then_some(self.0)
    }
}

/// The time in which accepted traffic was being logged, as far as the records themselves tell.
fn time_of_full_logging(accepts: TimeBounds, rejects: TimeBounds) -> Option<[u32; 2]> {
    let [first, last] = accepts.span()?;
    let [first_reject, last_reject] = rejects.span().unwrap_or([first, last]);
    let start = if first.saturating_sub(first_reject) > LONGEST_RUN_OF_REJECTS { first } else { 0 };
    let end = if last_reject.saturating_sub(last) > LONGEST_RUN_OF_REJECTS { last } else { u32::MAX };
    Some([start, end])
}

/// Adds the sightings of one log to `gathered`, which is indexed by the number of each interface.
pub fn gather(activities: Vec<(u32, InterfaceActivity)>, logged: LoggedTraffic, gathered: &mut [InterfaceHours]) {
    let mut all_accepts = TimeBounds::default();
    let mut all_rejects = TimeBounds::default();
    for (_, activity) in &activities {
        all_accepts.note(activity.accepts.0);
        all_rejects.note(activity.rejects.0);
    }
    let span_of_log = time_of_full_logging(all_accepts, all_rejects);

    for (number, activity) in activities {
        let into = &mut gathered[number as usize];
        let hours = activity.hours.into_hours();
        into.last_skip = into.last_skip.max(activity.last_skip);
        if activity.has_undated_skip {
            let end_of_the_log = all_accepts.span().map(|[_, last]| last);
            into.last_skip = into.last_skip.max(hours.last()).max(end_of_the_log);
        }
        into.has_accepts |= activity.accepts.span().is_some();
        into.has_doubtful_rejects |= logged != LoggedTraffic::AcceptedTraffic && activity.rejects.span().is_some();

        let span_of_interface = time_of_full_logging(activity.accepts, activity.rejects);
        let (target, [start, end]) = match (logged, span_of_log, span_of_interface) {
            (LoggedTraffic::AcceptedTraffic, ..) => (&mut into.certain, [0, u32::MAX]),
            (LoggedTraffic::RejectsOnly, ..) | (LoggedTraffic::Unknown, None, _) => continue,
            (LoggedTraffic::Unknown, Some(log), Some(own)) => {
                (&mut into.certain, [log[0].max(own[0]), log[1].min(own[1])])
            }
            (LoggedTraffic::Unknown, Some(log), None) => (&mut into.presumed, log),
        };
        for span in hours.between(start, end).spans() {
            target.note_span(*span);
        }
    }
}
