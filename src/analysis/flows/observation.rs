//! Whether the logs of an interface are long, recent and whole enough for their silence to mean anything.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use jiff::Timestamp;

use super::ages::AgeKey;
use super::hours::{DAY, second_of};
use super::{Coverage, Evidence, Hours, Window, instant};
use crate::model::text::count;
use crate::model::{GroupId, Interface, Snapshot, time};

/// A weekly job must have had its turn.
pub const LEAST_DAYS: u16 = 7;
/// After this long without records, what came before says nothing about today.
const LONGEST_SILENCE: u32 = 7 * DAY;
/// Records that AWS lost matter for this long.
const SKIPS_MATTER_FOR: u32 = 30 * DAY;

/// Finds the hours of an interface's logs that a verdict may rest on.
pub struct CoverageChecker<'a> {
    snapshot: &'a Snapshot,
    evidence: &'a Evidence,
    now: Timestamp,
    least_days: u16,
    /// By their groups, the interfaces that have gone.
    predecessors: OnceLock<HashMap<BTreeSet<&'a GroupId>, Coverage>>,
}

/// Why no rule at all can be idle, so that finding none means nothing.
pub fn why_no_verdicts(evidence: &Evidence, now: Timestamp) -> Option<String> {
    let Some(window) = evidence.window() else { return Some("the flow logs show no accepted traffic".to_owned()) };
    if second_of(window.to).saturating_add(LONGEST_SILENCE) < second_of(now) {
        let ago = time::between(window.to, now);
        return Some(format!("the flow logs ended {ago} ago; load newer ones with flows load"));
    }
    if window.hours < 24 * u32::from(LEAST_DAYS) {
        return Some(format!(
            "the flow logs cover only {}, and sgtui needs {LEAST_DAYS} days to judge a rule",
            window.length_text()
        ));
    }
    evidence.why_incomplete()
}

impl<'a> CoverageChecker<'a> {
    pub fn new(snapshot: &'a Snapshot, evidence: &'a Evidence, now: Timestamp, least_days: u16) -> Self {
        Self { snapshot, evidence, now, least_days, predecessors: OnceLock::new() }
    }

    pub fn is_long_enough(&self, window: Window) -> bool {
        window.hours >= 24 * u32::from(self.least_days)
    }

    pub fn days_needed(&self) -> String {
        count(self.least_days.into(), "day")
    }

    /// The recent hours in which the interface was observed with this group on it, or why they will not do.
    pub fn hours(&self, interface: &'a Interface, group: &GroupId) -> Result<Hours, String> {
        let id = &interface.id;
        if let Some(hole) = self.evidence.why_incomplete() {
            return Err(hole);
        }
        let coverage = self.coverage(interface)?;
        let mut hours = coverage.observed.after_last_gap_of(LONGEST_SILENCE);
        self.check_recent(&hours, interface)?;
        if let Some(skip) = coverage.last_skip {
            if skip.saturating_add(SKIPS_MATTER_FOR) >= hours.last().unwrap_or_default() {
                return Err(format!("AWS skipped some records of {id} on {}", instant(skip).strftime("%F")));
            }
            hours = hours.since(skip + 1);
        }

        if self.evidence.as_loaded(id).is_some_and(|enrolled| !enrolled.groups.contains(group)) {
            return Err(format!("the group was attached to {id} after the flow logs were loaded"));
        }
        let attached = self.evidence.ages.of(AgeKey::attachment(id, group));
        let subject = match attached {
            Some(age) => {
                hours = hours.since(age.since);
                format!("{id} since the group was attached")
            }
            None => id.to_string(),
        };

        let window = hours.window();
        if !window.is_some_and(|window| self.is_long_enough(window)) {
            let length = match window {
                Some(window) => format!("only {}", window.length_text()),
                None => "nothing".to_owned(),
            };
            return Err(format!(
                "the flow logs cover {length} of {subject}, and sgtui needs {} to judge a rule",
                self.days_needed()
            ));
        }
        if self.least_days >= LEAST_DAYS && !hours.has_every_weekday() {
            return Err(format!("the flow logs of {subject} do not cover every day of the week"));
        }
        Ok(hours)
    }

    fn check_recent(&self, hours: &Hours, interface: &Interface) -> Result<(), String> {
        let last = hours.last().unwrap_or_default();
        if last.saturating_add(LONGEST_SILENCE) < second_of(self.now) {
            let ago = time::between(instant(last), self.now);
            return Err(format!("the flow logs of {} ended {ago} ago; load newer ones with flows load", interface.id));
        }
        Ok(())
    }

    /// An interface that replaces others, as in an Auto Scaling group, carries on where their logs end.
    fn coverage(&self, interface: &'a Interface) -> Result<Coverage, String> {
        let id = &interface.id;
        let groups: BTreeSet<&GroupId> = interface.groups.iter().collect();
        let predecessors = self.predecessors().get(&groups);
        let Some(own) = self.evidence.interfaces.get(id).map(|observed| &observed.coverage) else {
            let is_newer_than_the_load = self.evidence.as_loaded(id).is_none();
            return match predecessors {
                Some(earlier) if is_newer_than_the_load && !earlier.observed.is_empty() => Ok(earlier.clone()),
                _ => Err(format!("{id} is not in the flow logs")),
            };
        };
        if own.observed.is_empty() && !own.uncounted.is_empty() {
            return Err(format!(
                "an older sgtui loaded the flow logs of {id}, and did not count their hours; load them again"
            ));
        }
        if own.observed.is_empty() || (own.has_doubtful_rejects && !own.has_accepts) {
            return Err(format!("the flow logs of {id} may record only rejected traffic"));
        }
        self.check_recent(&own.observed, interface)?;
        let mut coverage = own.clone();
        if let Some(earlier) = predecessors {
            coverage.add(earlier);
        }
        Ok(coverage)
    }

    fn predecessors(&self) -> &HashMap<BTreeSet<&'a GroupId>, Coverage> {
        self.predecessors.get_or_init(|| {
            let mut alike: HashMap<BTreeSet<&GroupId>, Vec<&Coverage>> = HashMap::new();
            for old in self.evidence.known_interfaces.iter().filter(|old| self.snapshot.interface(&old.id).is_none()) {
                if let Some(observed) = self.evidence.interfaces.get(&old.id) {
                    alike.entry(old.groups.iter().collect()).or_default().push(&observed.coverage);
                }
            }
            let joined = |all: Vec<&Coverage>| Coverage {
                observed: Hours::union(all.iter().map(|coverage| &coverage.observed)),
                last_skip: all.iter().filter_map(|coverage| coverage.last_skip).max(),
                ..Coverage::default()
            };
            alike.into_iter().map(|(groups, all)| (groups, joined(all))).collect()
        })
    }
}
