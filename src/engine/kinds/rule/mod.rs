//! Changes to one rule of a group. Rules are matched by identity, or else by ID.

mod calls;
mod fit;
mod merge;
mod overlap;

pub use calls::{InPlace, calls};

use super::{ChangeKind, EditedPart, GroupOp, RemainingChange};
use crate::analysis::access_path::AccessPart;
use crate::engine::merge::MergeOutcome;
use crate::engine::reversal::Reversal;
use crate::engine::{Change, ChangeVerb, Edit, IdBinding, ReadSet, Receipt};
use crate::model::{GroupId, LiveRule, ResourceId, Rule, RuleId, RuleKey, Snapshot, Tags};

/// A change to one rule of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleChange {
    pub group: GroupId,
    pub op: RuleOp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RuleOp {
    Add(Rule),
    Update { before: LiveRule, after: Rule },
    Remove(LiveRule),
}

impl RuleOp {
    pub fn between(before: Option<LiveRule>, after: Option<Rule>) -> Option<Self> {
        match (before, after) {
            (None, after) => after.map(Self::Add),
            (Some(before), None) => Some(Self::Remove(before)),
            (Some(before), Some(after)) => (!before.rule.same_as(&after)).then_some(Self::Update { before, after }),
        }
    }

    pub fn before(&self) -> Option<&LiveRule> {
        match self {
            Self::Update { before, .. } | Self::Remove(before) => Some(before),
            Self::Add(_) => None,
        }
    }

    pub fn after(&self) -> Option<&Rule> {
        match self {
            Self::Add(after) | Self::Update { after, .. } => Some(after),
            Self::Remove(_) => None,
        }
    }

    /// The rule whose traffic it admits anew.
    pub fn arrival(&self) -> Option<&Rule> {
        self.after().filter(|after| self.before().is_none_or(|before| before.rule.key != after.key))
    }

    /// The rule whose traffic it no longer admits.
    pub fn departure(&self) -> Option<&LiveRule> {
        self.before().filter(|before| self.after().is_none_or(|after| before.rule.key != after.key))
    }

    fn keys(&self) -> impl Iterator<Item = &RuleKey> {
        self.before().map(|before| &before.rule.key).into_iter().chain(self.after().map(|after| &after.key))
    }
}

/// Whether `live` has the parts that differ between `old` and `new` as `new` has them.
fn shows(live: &Rule, old: &Rule, new: &Rule) -> bool {
    (live.key == new.key || old.key == new.key)
        && (live.description == new.description || old.description == new.description)
        && live.tags.shows(&old.tags, &new.tags)
}

impl RuleChange {
    fn between(&self, before: Option<&LiveRule>, after: Option<&Rule>) -> Option<Change> {
        Change::between(&self.group, before.cloned(), after.cloned())
    }

    fn part(&self, rule: &Rule) -> AccessPart {
        AccessPart::Rule { group: self.group.clone(), rule: rule.clone() }
    }
}

impl ChangeKind for RuleChange {
    fn resource(&self) -> ResourceId {
        (&self.group).into()
    }

    fn verb(&self) -> ChangeVerb {
        match self.op {
            RuleOp::Add(_) => ChangeVerb::Add,
            RuleOp::Update { .. } => ChangeVerb::Change,
            RuleOp::Remove(_) => ChangeVerb::Remove,
        }
    }

    fn subject(&self) -> String {
        self.op.keys().last().map(ToString::to_string).unwrap_or_default()
    }

    fn want(&self, read_set: &mut ReadSet) {
        read_set.add_id(&self.group);
        for key in self.op.keys() {
            read_set.add_peer(&key.peer);
        }
        // The interfaces of a peer group tell whether it came into use after the flow logs were loaded.
        if let Some(peer) = self.op.departure().and_then(|live| live.rule.key.peer.group()) {
            read_set.add_id(peer);
        }
    }

    fn want_seen(&self, read_set: &mut ReadSet) {
        read_set.add_id(&self.group);
    }

    fn without_removals(&self) -> Option<Change> {
        let rule = self.op.arrival()?;
        self.between(None, Some(&rule.tagged(rule.tags.settable())))
    }

    fn noop_error_codes(&self) -> &'static [&'static str] {
        match self.op {
            RuleOp::Add(_) => &["InvalidPermission.Duplicate"],
            RuleOp::Remove(_) => &["InvalidSecurityGroupRuleId.NotFound", "InvalidPermission.NotFound"],
            RuleOp::Update { .. } => &[],
        }
    }

    fn merge(&self, siblings: &[Edit], snapshot: &Snapshot) -> MergeOutcome {
        merge::merge(self, siblings, snapshot)
    }

    fn parts_added(&self) -> Vec<AccessPart> {
        self.op.arrival().map(|rule| self.part(rule)).into_iter().collect()
    }

    fn parts_removed(&self) -> Vec<AccessPart> {
        self.op.departure().map(|live| self.part(&live.rule)).into_iter().collect()
    }

    fn claims(&self) -> Vec<EditedPart> {
        let before = self.op.before().map(|before| EditedPart::Rule(before.id.clone()));
        before.into_iter().chain(self.op.after().map(|after| EditedPart::Identity(after.key.clone()))).collect()
    }

    fn builds_on(&self, earlier: &Change) -> bool {
        match earlier {
            Change::Rule(earlier) => {
                earlier.group == self.group && self.op.keys().any(|key| earlier.op.keys().any(|other| other == key))
            }
            Change::Group(earlier) => {
                let is_named = self.op.keys().any(|key| key.peer.group() == Some(&earlier.group));
                !matches!(earlier.op, GroupOp::Tag { .. }) && (earlier.group == self.group || is_named)
            }
            Change::List(list) => {
                (earlier.creates() || earlier.deletes())
                    && self.op.keys().any(|key| key.peer.prefix_list() == Some(&list.list))
            }
            Change::Attachment(_) | Change::Acl(_) | Change::Mark(_) => false,
        }
    }

    fn seen_in(&self, snapshot: &Snapshot) -> Option<Receipt> {
        let group = snapshot.group(&self.group).filter(|group| group.rules.is_read())?;
        let new_id = match &self.op {
            RuleOp::Add(rule) => {
                let live = group.rule_with_key(&rule.key)?;
                if !live.rule.could_have_description_of(rule) || !live.rule.tags.shows(&Tags::default(), &rule.tags) {
                    return None;
                }
                Some(live.id.clone())
            }
            RuleOp::Update { before, after } => {
                if !shows(&group.rule(&before.id)?.rule, &before.rule, after) {
                    return None;
                }
                None
            }
            RuleOp::Remove(before) => {
                if group.rule(&before.id).is_some() {
                    return None;
                }
                None
            }
        };
        Some(Receipt { rule_ids: vec![new_id], ..Receipt::default() })
    }

    fn is_lacking(&self, rule_id: Option<&RuleId>, read: &Snapshot, known: &Snapshot) -> bool {
        let Some(group) = known.group(&self.group).filter(|group| group.rules.is_read()) else { return false };
        let is_unseen = |live: &LiveRule| read.group(&self.group).and_then(|seen| seen.rule(&live.id)) != Some(live);
        match (&self.op, self.op.before().and_then(|before| group.rule(&before.id))) {
            (RuleOp::Add(rule), _) => {
                rule_id.is_none_or(|id| group.rule(id).is_none())
                    && group.rule_with_key(&rule.key).is_none_or(is_unseen)
            }
            (RuleOp::Update { before, after }, Some(live)) => shows(&live.rule, after, &before.rule) || is_unseen(live),
            (RuleOp::Remove(_), Some(_)) => true,
            (RuleOp::Update { before, .. } | RuleOp::Remove(before), None) => {
                group.rule_with_key(&before.rule.key).is_some_and(is_unseen)
            }
        }
    }

    fn land(&self, rule_id: Option<&RuleId>, snapshot: &mut Snapshot) {
        let Some(group) = snapshot.group_mut(&self.group).filter(|group| group.rules.is_read()) else { return };
        let replaced = match &self.op {
            RuleOp::Add(rule) => group.rule_with_key(&rule.key),
            RuleOp::Update { before, .. } | RuleOp::Remove(before) => group.find(before),
        };
        let replaced = replaced.map(|live| live.id.clone()).and_then(|id| group.take_rule(&id));
        let Some(after) = self.op.after() else { return };
        let id = rule_id.or(self.op.before().map(|before| &before.id)).cloned();
        // What it does not change stays as someone else may have left it.
        let after = match self.op.before().zip(replaced.as_ref()) {
            Some((before, live)) => merge::combined(&before.rule, after, &live.rule).0,
            None => after.clone(),
        };
        // A rule that keeps its identity keeps EC2's spelling of it.
        let kept = replaced.filter(|live| live.rule.key == after.key);
        let has_host_bits = kept.as_ref().is_some_and(|live| live.has_host_bits);
        let link_is_gone = kept.as_ref().is_some_and(|live| live.link_is_gone);
        let id = id.or(kept.map(|live| live.id)).unwrap_or_else(|| group.unused_rule_id());
        group.take_rule(&id);
        group.put_rule(LiveRule { id, rule: after, has_host_bits, link_is_gone });
    }

    /// An addition that AWS refused as a duplicate is replayed without an ID. This change knows that rule by its real ID.
    fn replay(&self, rule_id: Option<&RuleId>, _: &Snapshot, known: &mut Snapshot) {
        if let Some(before) = self.op.before()
            && let Some(group) = known.group_mut(&self.group)
            && let Some(id) = group.rule_with_key(&before.rule.key).map(|live| live.id.clone())
            && id.aws_id().is_none()
        {
            group.take_rule(&id);
        }
        self.land(rule_id, known);
    }

    fn left_after(&self, landed: &Change) -> RemainingChange {
        let landed = match landed {
            Change::Rule(landed) => &landed.op,
            _ if landed.deletes() => return RemainingChange::Nothing,
            _ => return RemainingChange::All,
        };
        let before = self.op.before();
        let after = self.op.after();
        // Whether the call made the rule that this edit leads to, and whether it changed the one that it starts from.
        let reached = landed.after().filter(|reached| after.is_some_and(|after| after.key == reached.key));
        let touched = landed.before().filter(|touched| before.is_some_and(|before| before.is_same_rule(touched)));
        match (touched, reached) {
            (Some(touched), Some(reached)) => {
                // Descriptions and tags go in calls of their own, each of which shows only its own part.
                let so_far = merge::combined(&touched.rule, reached, before.map_or(reached, |before| &before.rule)).0;
                let rest = before.zip(after).map(|(before, after)| merge::combined(&before.rule, after, &so_far).0);
                self.between(Some(&LiveRule { rule: so_far, ..touched.clone() }), rest.as_ref()).into()
            }
            (Some(_), None) if landed.departure().is_some() => self.between(None, after).into(),
            (None, Some(_)) if landed.arrival().is_some() => self.between(self.op.departure(), None).into(),
            _ => RemainingChange::All,
        }
    }

    fn reverse(&self, rule_id: Option<&RuleId>, reversal: &mut Reversal) {
        let reverse = match &self.op {
            RuleOp::Add(rule) => {
                let id = rule_id.cloned().unwrap_or_else(|| reversal.unused_rule_id());
                self.between(Some(&LiveRule::new(id, rule.clone())), None)
            }
            RuleOp::Remove(before) => self.between(None, Some(&before.rule.tagged(before.rule.tags.settable()))),
            RuleOp::Update { before, after } => {
                // One rule can be changed by several calls: it goes back from its last state to its first.
                let earlier =
                    reversal.take(&self.group, |change| change.before().is_some_and(|other| other.id == before.id));
                let first = earlier.as_ref().and_then(Change::after).unwrap_or(&before.rule);
                self.between(Some(&LiveRule::new(before.id.clone(), after.clone())), Some(first))
            }
        };
        reversal.push(reverse);
    }

    fn bound(&self, binding: &IdBinding) -> Change {
        let live = |before| binding.live(&self.group, before);
        let op = match &self.op {
            RuleOp::Add(rule) => RuleOp::Add(binding.rule(rule)),
            RuleOp::Update { before, after } => RuleOp::Update { before: live(before), after: binding.rule(after) },
            RuleOp::Remove(before) => RuleOp::Remove(live(before)),
        };
        Change::of_rule(&binding.group(&self.group), op)
    }
}
