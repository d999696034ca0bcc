//! Replays the conversations in the flow logs against a plan.

use std::collections::{BTreeMap, BTreeSet};

use super::{Checks, GroupEffect};
use crate::analysis::Severity;
use crate::analysis::access_path::PathScope;
use crate::analysis::effect::{AccessChange, AccessShift};
use crate::analysis::flows::cuts::{Cuts, ObservedFlow, Replay};
use crate::analysis::flows::{Evidence, Window, instant};
use crate::engine::{Edit, EditOrigin};
use crate::model::text::and_list;
use crate::model::{AclId, GroupId, Interface, InterfaceId, Known, LiveRule, ResourceId, Rule, time};

pub const CUTS_TRAFFIC: &str = "cuts-traffic";
const UNCHECKED_TRAFFIC: &str = "unchecked-traffic";
/// How many of the conversations that are cut a finding names.
const NAMED: usize = 3;

/// What the check against flow logs rests on.
#[derive(Clone, Debug, Default)]
pub struct FlowCheck {
    /// The shortest time for which an interface concerned was observed. If none was, the time of all the logs.
    pub window: Option<Window>,
    /// The interfaces that lose access, and are not in the logs.
    pub unobserved: Vec<InterfaceId>,
    /// A finding says why the logs prove nothing about some removal.
    pub is_inconclusive: bool,
    pub failure: Option<String>,
    /// The traffic that all the dangers on rules have between them, in words that follow "This".
    pub cut_in_all: Option<String>,
}

/// Access that the plan takes away.
struct Loss<'a> {
    /// The resource whose edits bring it about.
    cause: &'a ResourceId,
    change: &'a AccessChange,
}

impl Checks<'_> {
    /// `None` unless flow logs were loaded.
    pub(super) fn traffic(&mut self) -> Option<FlowCheck> {
        let effects = std::mem::take(&mut self.effects);
        let replayed = self.replay(&losses(&effects));
        self.effects = effects;
        replayed
    }

    fn replay(&mut self, losses: &[Loss]) -> Option<FlowCheck> {
        let review_context = self.review_context;
        let denies = self.changeset.acl_changes().filter(|change| change.adds());
        let blocks: BTreeSet<_> = denies.map(|deny| (&deny.acl, deny.entry.net)).collect();
        match &review_context.evidence {
            Known::Unread => return None,
            Known::Read(evidence) if losses.is_empty() && blocks.is_empty() => {
                return Some(FlowCheck { window: evidence.window, ..FlowCheck::default() });
            }
            Known::Read(_) | Known::Failed(_) => {}
        }
        let evidence = match review_context.evidence_or_why() {
            Ok(evidence) => evidence,
            Err(problem) => {
                for loss in losses {
                    self.unchecked(loss, Severity::Danger, &problem.message);
                }
                return Some(FlowCheck { failure: Some(problem.message), ..FlowCheck::default() });
            }
        };
        let mut replay = Replay::new(self.snapshot, self.projected, evidence, self.now);
        let all_cuts = self.replay_losses(losses, &mut replay);
        for (id, net) in blocks {
            self.replay_block(id, net, &mut replay);
        }
        Some(FlowCheck { cut_in_all: self.describe(all_cuts, &replay), ..self.basis(&replay, evidence) })
    }

    /// Returns all the cuts that are dangers.
    fn replay_losses<'r>(&mut self, losses: &[Loss], replay: &mut Replay<'r>) -> Cuts
    where
        Self: 'r,
    {
        let snapshot = self.snapshot;
        let going: BTreeSet<_> = losses.iter().map(|loss| (&loss.change.group, &loss.change.rule.key)).collect();
        let is_going = |group: &GroupId, live: &LiveRule| going.contains(&(group, &live.rule.key));
        // A group loses access at all its interfaces, or at the one that it is detached from.
        let mut places: BTreeMap<(&GroupId, Option<&InterfaceId>), Vec<&Interface>> = BTreeMap::new();
        for loss in losses {
            places.entry(loss.place()).or_insert_with_key(|(group, interface)| match interface {
                Some(id) => snapshot.interface(id).into_iter().collect(),
                None => replay.members(group),
            });
        }
        let interfaces: BTreeMap<_, _> =
            places.values().flatten().map(|interface| (&interface.id, *interface)).collect();
        replay.at_interfaces(&interfaces.into_values().collect::<Vec<_>>(), &is_going);
        for (group, _) in places.keys().filter(|(_, interface)| interface.is_none()) {
            replay.at_departed_interfaces(group, &is_going);
        }

        let mut reported = BTreeSet::new();
        let mut all_cuts = Cuts::default();
        for ((group, id), cuts) in std::mem::take(&mut replay.by_rule) {
            let rule = snapshot.group(&group).and_then(|group| group.rule(&id)).map(|live| &live.rule);
            let is_its_loss =
                |loss: &&Loss| loss.change.group == group && Some(&loss.change.rule.key) == rule.map(|rule| &rule.key);
            let is_due = losses.iter().find(is_its_loss).is_some_and(|loss| self.is_due(loss));
            let severity = if is_due { Severity::Warning } else { Severity::Danger };
            if severity == Severity::Danger {
                all_cuts.include(&cuts);
            }
            if let Some(cut) = self.describe(cuts, replay) {
                let its_losses: Vec<&Loss> = losses.iter().filter(is_its_loss).collect();
                let extent = self.extent_of(&its_losses).unwrap_or_default();
                let message = format!("This {cut}.{extent} If that is still needed, allow it another way first.");
                self.report(severity, CUTS_TRAFFIC, &group, rule, message);
                if let Some(rule) = rule {
                    reported.insert((group, &rule.key));
                }
            }
        }

        let gaps: BTreeMap<_, _> =
            places.iter().map(|(place, at)| (place, replay.why_unchecked(place.0, at))).collect();
        for loss in losses {
            let AccessChange { group, rule, .. } = loss.change;
            if reported.contains(&(group.clone(), &rule.key)) {
                continue;
            }
            let is_attached = places.get(&loss.place()).is_some_and(|interfaces| !interfaces.is_empty());
            if replay.is_newer_than_the_load(group, rule) {
                // The logs are no evidence on this rule at all, as if none were loaded.
                if is_attached {
                    self.unchecked(loss, Severity::Warning, "the rule was added after the logs were loaded");
                }
            } else if let Some(Some(gap)) = gaps.get(&loss.place()) {
                self.unchecked(loss, Severity::Danger, gap);
            } else if is_attached && let Some(cause) = replay.why_needed(group, rule) {
                self.unchecked(loss, Severity::Danger, &cause);
            }
        }
        all_cuts
    }

    fn replay_block(&mut self, id: &AclId, net: ipnet::IpNet, replay: &mut Replay) {
        let Some(acl) = self.snapshot.acl(id) else { return };
        let cuts = replay.by_deny(acl, net);
        if let Some(cut) = self.describe(cuts, replay) {
            let message = format!("This {cut}. Send this only if you mean to cut that traffic.");
            self.report(Severity::Danger, CUTS_TRAFFIC, id, None, message);
        }
    }

    /// A sentence that names the instances which leave the rule's group, since the rest of the group keeps the rule.
    fn extent_of(&self, losses: &[&Loss]) -> Option<String> {
        if !losses.iter().any(|loss| matches!(loss.change.via, PathScope::At(_))) {
            return None;
        }
        let mut holders = BTreeSet::new();
        for loss in losses {
            let (PathScope::At(id) | PathScope::Member(id)) = &loss.change.via else { return None };
            holders.insert(self.snapshot.holder_of_id(id));
        }
        Some(format!(" Only connections to or from {} are cut.", and_list(&Vec::from_iter(holders), NAMED)))
    }

    /// Whether the access was meant to end: its time is up, or its address has moved. Stopping an unattended job for
    /// that would leave the access open.
    fn is_due(&self, loss: &Loss) -> bool {
        loss.change.rule.is_overdue(self.now) || self.edits_behind(loss).any(|edit| edit.origin == EditOrigin::Moved)
    }

    fn edits_behind(&self, loss: &Loss) -> impl Iterator<Item = &Edit> {
        let removes = |rule: &Rule| rule.key == loss.change.rule.key;
        let edits = self.changeset.of(loss.cause.clone()).iter();
        edits.filter(move |edit| edit.change.before().is_none_or(|before| removes(&before.rule)))
    }

    /// Once for each group, since the cause is the same for all its rules.
    fn unchecked(&mut self, loss: &Loss, severity: Severity, cause: &str) {
        let is_isolation = matches!(loss.cause, ResourceId::Interface(id) if self.projected.is_isolated(id));
        if loss.change.zones.is_empty() || is_isolation || self.is_due(loss) {
            return;
        }
        let is_followed = self.edits_behind(loss).any(|edit| edit.origin.is_removed_by_a_source());
        let severity = if is_followed { Severity::Warning } else { severity };
        let message = format!(
            "The flow logs cannot show whether anyone uses this access, because {cause}. Check that nobody needs \
             it, or apply with a timer."
        );
        self.report(severity, UNCHECKED_TRAFFIC, &loss.change.group, None, message);
    }

    fn basis(&self, replay: &Replay, evidence: &Evidence) -> FlowCheck {
        let mut windows = Vec::new();
        let mut unobserved = Vec::new();
        for id in replay.asked.iter().filter(|id| self.snapshot.interface(id).is_some()) {
            match evidence.interfaces.get(id).and_then(|observed| observed.coverage.extent().window()) {
                Some(window) => windows.push(window),
                None => unobserved.push(id.clone()),
            }
        }
        FlowCheck {
            window: windows.into_iter().min_by_key(|window| window.hours).or_else(|| evidence.window()),
            unobserved,
            is_inconclusive: self.findings.iter().any(|finding| finding.code == UNCHECKED_TRAFFIC),
            failure: evidence.why_incomplete().or(replay.unreadable.values().next().cloned()),
            cut_in_all: None,
        }
    }

    fn describe(&self, cuts: Cuts, replay: &Replay) -> Option<String> {
        let cuts = cuts.ranked();
        let verb = if cuts.first()?.is_certain { "cuts" } else { "may cut" };
        let mut flows = Vec::new();
        let mut previous_traffic = String::new();
        for ObservedFlow { flow, .. } in cuts.iter().take(NAMED) {
            let traffic = format!("{} {} ", flow.traffic(), flow.direction.pick("from", "to"));
            let start = if traffic == previous_traffic { "" } else { &traffic };
            flows.push(format!("{start}{}", replay.peer(flow.peer)));
            previous_traffic = traffic;
        }
        let rest = if cuts.len() > NAMED { format!(" and {} more", cuts.len() - NAMED) } else { String::new() };
        let ago = time::between(instant(cuts.iter().map(|cut| cut.last).max()?), self.now);
        Some(format!("{verb} {}{rest}, last used {ago} ago", flows.join(", ")))
    }
}

impl<'a> Loss<'a> {
    fn place(&self) -> (&'a GroupId, Option<&'a InterfaceId>) {
        let interface = if let PathScope::At(id) = &self.change.via { Some(id) } else { None };
        (&self.change.group, interface)
    }
}

fn losses(effects: &[GroupEffect]) -> Vec<Loss<'_>> {
    let mut losses = Vec::new();
    for effect in effects {
        let lost = effect.changes.iter().filter(|change| change.shift == AccessShift::Lost);
        losses.extend(lost.map(|change| Loss { cause: &effect.cause, change }));
    }
    losses
}
