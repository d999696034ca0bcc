//! Replays the conversations in the flow logs against a plan.

use std::collections::{BTreeMap, BTreeSet};

use super::Checks;
use crate::analysis::Severity;
use crate::analysis::effect::Shift;
use crate::analysis::flows::cuts::{Cut, Cuts, Replay};
use crate::analysis::flows::{Window, instant};
use crate::analysis::passage::Via;
use crate::engine::Change;
use crate::model::text::grouped;
use crate::model::{Direction, InterfaceId, Known, Rule, time};

pub const CUTS_TRAFFIC: &str = "cuts-traffic";
const NAMED: usize = 3;

/// What the check rests on.
#[derive(Clone, Debug)]
pub struct Replayed {
    /// Of the interface concerned that was observed for the shortest time, or if none is, of all.
    pub window: Option<Window>,
    /// Those that lose access, and are not in the logs.
    pub unobserved: Vec<InterfaceId>,
    pub failure: Option<String>,
}

impl Checks<'_> {
    /// `None` unless flow logs were loaded.
    pub(super) fn traffic(&mut self) -> Option<Replayed> {
        let (snapshot, policy) = (self.snapshot, self.policy);
        let evidence = match &policy.evidence {
            Known::Read(evidence) => evidence,
            other => {
                return other.failure().map(|cause| Replayed {
                    window: None,
                    unobserved: Vec::new(),
                    failure: Some(cause.to_owned()),
                });
            }
        };
        let lost = Vec::from_iter(
            self.effects.iter().flat_map(|effect| &effect.changes).filter(|change| change.shift == Shift::Lost),
        );
        let denies = BTreeSet::from_iter(
            self.changeset
                .changes()
                .filter_map(Change::acl_change)
                .filter(|deny| deny.adds())
                .map(|deny| (&deny.acl, deny.entry.net)),
        );
        if lost.is_empty() && denies.is_empty() {
            return Some(Replayed { window: evidence.window(), unobserved: Vec::new(), failure: None });
        }
        let mut replay = Replay::new(snapshot, self.projected, evidence);
        let places =
            BTreeSet::from_iter(lost.iter().map(|change| {
                if let Via::At(id) = &change.via { (None, Some(id)) } else { (Some(&change.group), None) }
            }));
        let interfaces = places.into_iter().flat_map(|(group, id)| {
            group
                .map(|group| replay.members(group))
                .into_iter()
                .flatten()
                .chain(id.and_then(|id| snapshot.interface(id)))
        });
        let interfaces =
            Vec::from_iter(BTreeMap::from_iter(interfaces.map(|interface| (&interface.id, interface))).into_values());
        let going = BTreeSet::from_iter(lost.iter().map(|change| (&change.group, &change.rule.key)));
        let by_rules = replay.by_rules(&interfaces, |group, live| going.contains(&(group, &live.rule.key)));
        for ((group, id), cuts) in by_rules {
            let rule: Option<&Rule> = snapshot.group(&group).and_then(|group| group.rule(&id)).map(|live| &live.rule);
            self.told(cuts, &replay)
                .into_iter()
                .for_each(|told| self.report(Severity::Danger, CUTS_TRAFFIC, &group, rule, told));
        }
        for (acl, net) in denies.into_iter().filter_map(|(id, net)| Some((snapshot.acl(id)?, net))) {
            let cuts = replay.by_deny(acl, net);
            self.told(cuts, &replay)
                .into_iter()
                .for_each(|told| self.report(Severity::Danger, CUTS_TRAFFIC, &acl.id, None, told));
        }
        let windows = replay
            .asked
            .keys()
            .filter(|id| snapshot.interface(id).is_some())
            .filter_map(|id| evidence.interfaces.get(id)?.coverage.window());
        let unobserved = replay
            .asked
            .iter()
            .filter(|(id, is_logged)| !**is_logged && snapshot.interface(id).is_some())
            .map(|(id, _)| id.clone());
        Some(Replayed {
            window: windows.min_by_key(|window| window.length).or_else(|| evidence.window()),
            unobserved: unobserved.collect(),
            failure: replay.failure.clone(),
        })
    }

    fn told(&self, cuts: Cuts, replay: &Replay) -> Option<String> {
        let cuts = cuts.ranked();
        let one = |Cut { flow, records, last, .. }: &Cut| {
            let (way, ago) =
                (if flow.direction == Direction::In { "from" } else { "to" }, time::between(instant(*last), self.now));
            format!(
                "{} {way} {}, in {} record{}, last {ago} ago",
                flow.traffic(),
                replay.peer(flow.peer),
                grouped(*records),
                if *records == 1 { "" } else { "s" }
            )
        };
        let more = cuts.len().checked_sub(NAMED + 1).map(|more| format!("; and {} more", more + 1)).unwrap_or_default();
        let verb = if cuts.first()?.is_certain { "cuts" } else { "may cut" };
        Some(format!("{verb} {}{more}", Vec::from_iter(cuts.iter().take(NAMED).map(one)).join("; ")))
    }
}
