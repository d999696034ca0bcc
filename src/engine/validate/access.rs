//! The checks on access that is gained or lost, whatever kind of change brings that about.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Checks, GroupEffect};
use crate::analysis::access::CoveringRule;
use crate::analysis::access_path::PathScope;
use crate::analysis::coverage::Zone;
use crate::analysis::effect::{self, AccessChange, AccessShift, OpenConnections};
use crate::analysis::{Finding, Severity, exposure};
use crate::engine::{Change, Edit, EditOrigin};
use crate::model::text::{count, some_of};
use crate::model::{FOLLOWS_TAG, Group, GroupId, Peer, Ports, ResourceId, RuleKey};

const OPEN_TO_WORLD: &str = "open-to-world";
const MASS_ADDITION: &str = "mass-addition";

impl Checks<'_> {
    /// Adds the effects of the changes to `cause`, a group at a time, and reports their dangers.
    pub(super) fn access(&mut self, cause: &ResourceId, edits: &[Edit]) {
        let mut by_group: BTreeMap<GroupId, Vec<AccessChange>> = BTreeMap::new();
        if let Some(id) = cause.group() {
            by_group.insert(id.clone(), Vec::new());
        }
        let mut widened: HashMap<&RuleKey, u128> = HashMap::new();
        for edit in edits {
            if let (EditOrigin::Widened { by }, Some(rule)) = (edit.origin, edit.change.after()) {
                widened.insert(&rule.key, by);
            }
        }

        // Cutting traffic is what isolating is for.
        let isolates = match cause {
            ResourceId::Interface(id) => self.projected.is_isolated(id),
            ResourceId::Group(id) => self.snapshot.group(id).is_some_and(Group::isolates),
            ResourceId::List(_) | ResourceId::Acl(_) => false,
        };
        for change in effect::of_change(cause, self.snapshot, self.projected, self.review_context) {
            match (change.shift, &change.via) {
                // A new group's rules were judged as that group's.
                (AccessShift::Gained, PathScope::At(_)) if change.group.is_staged() => {}
                (AccessShift::Gained, _) => self.gain(cause, &change, widened.get(&change.rule.key).copied()),
                (AccessShift::Lost, _) if cause.is_staged() || isolates => {}
                (AccessShift::Lost, _) => self.loss(&change, edits),
            }
            by_group.entry(change.group.clone()).or_default().push(change);
        }

        for edit in edits {
            self.extension(&edit.change);
        }

        // A group that does not exist yet has no traffic to affect.
        if cause.is_staged() {
            return;
        }
        for (group, changes) in by_group {
            let interfaces = self.snapshot.interfaces_of(&group).map(|found| found.len());
            self.effects.push(GroupEffect { cause: cause.clone(), group, changes, interfaces });
        }
    }

    /// A later expiry gains no access, but it keeps open what would have closed.
    fn extension(&mut self, change: &Change) {
        let Some(rule) = change.extended_rule() else { return };
        if exposure::is_risky(&rule.key, self.projected, self.review_context) {
            let message = "This keeps a sensitive port open to the whole internet for longer. Allow only the addresses \
                 that need it instead.";
            self.report(Severity::Danger, OPEN_TO_WORLD, change.resource(), Some(rule), message);
        }
    }

    /// What a source may do to a group or a list, since nobody has looked at what it says.
    pub(super) fn followed(&mut self, resource: &ResourceId, edits: &[Edit]) {
        let mut lost = 0;
        let mut of = 0;
        for edit in edits {
            if let EditOrigin::Dropped { of: ranges } = edit.origin {
                lost += 1;
                of = of.max(ranges);
            }
        }
        if lost * 2 > of {
            let message = format!(
                "The followed source no longer lists {lost} of its {}, and those lose access. Check that the \
                 source is complete.",
                count(of, "range")
            );
            self.report(Severity::Danger, "mass-removal", resource.clone(), None, message);
        } else if edits.iter().any(|edit| edit.origin == EditOrigin::Shrunk) {
            let message = "The followed source no longer lists over half of its addresses, and those lose access. Check \
                 that the source is complete.";
            self.report(Severity::Danger, "mass-removal", resource.clone(), None, message);
        }

        let mut is_reported = false;
        for edit in edits.iter().filter(|edit| edit.origin.is_added_by_a_source()) {
            is_reported |= self.followed_range(resource, &edit.change);
        }
        if !is_reported && edits.iter().any(|edit| edit.origin == EditOrigin::Grown) {
            let message = "The followed source lists many times more addresses than before, and they all get access. Check \
                 that the source is right.";
            self.report(Severity::Danger, MASS_ADDITION, resource.clone(), None, message);
        }
    }

    /// Says whether the range that a source adds is a danger in itself.
    fn followed_range(&mut self, resource: &ResourceId, change: &Change) -> bool {
        let rule = change.after();
        let added = match change {
            Change::Rule(_) => rule.and_then(|rule| rule.key.peer.net()),
            Change::List(list) => list.op.added().map(|entry| entry.net),
            Change::Group(_) | Change::Attachment(_) | Change::Acl(_) | Change::Mark(_) => None,
        };
        let Some(net) = added else { return false };
        if exposure::is_world(&net) {
            let is_known =
                |found: &Finding| found.code == OPEN_TO_WORLD && rule.is_some() && found.rule.as_ref() == rule;
            if !self.findings.iter().any(is_known) {
                let message = format!(
                    "The followed source lists {net}, which lets in most of the internet. Check that the source \
                     is right."
                );
                self.report(Severity::Danger, OPEN_TO_WORLD, resource.clone(), rule, message);
            }
            return true;
        }
        if !exposure::is_wide_and_public(&net, self.snapshot) {
            return false;
        }
        let through_list = resource.list().into_iter().flat_map(|list| self.projected.rules_using(list));
        let mut rules = rule.into_iter().chain(through_list.map(|(_, live)| &live.rule));
        if !rules.any(|rule| exposure::is_sensitive(&rule.key, self.review_context)) {
            return false;
        }
        let message = format!(
            "The followed source opens a sensitive port to {net}, a very wide public range. Check that the \
                 source is right."
        );
        self.report(Severity::Danger, MASS_ADDITION, resource.clone(), rule, message);
        true
    }

    fn loss(&mut self, change: &AccessChange, edits: &[Edit]) {
        let id = &change.group;
        let rule = &change.rule;
        if change.connections == Some(OpenConnections::CutAtOnce) {
            self.untracked_connections(change);
        }
        // It does no harm if other rules keep up for a while what was meant to end now.
        if !change.temporary_covers.is_empty() && !rule.is_overdue(self.now) && !is_dropped_by_a_source(change, edits) {
            let stopgap = |cover: &CoveringRule| {
                format!(
                    "{}, which {}",
                    cover.label(id, self.snapshot),
                    cover.lifetime.describe_end().unwrap_or_default()
                )
            };
            let message = format!(
                "This traffic will then depend on the rule {}. When that rule goes, the traffic is cut. Make \
                 that rule permanent first, or keep this one.",
                some_of(change.temporary_covers.iter().map(stopgap), 2)
            );
            self.report(Severity::Danger, "temporary-cover", id, Some(rule), message);
        }
    }

    fn untracked_connections(&mut self, change: &AccessChange) {
        let (severity, message) = match self.rule_that_needs_its_replies(change) {
            Some(other) => (
                Severity::Danger,
                format!(
                    "This rule lets through the replies for the rule {other}. Removing it cuts those connections \
                     at once. Keep it, or remove that rule too."
                ),
            ),
            None => (
                Severity::Warning,
                "Connections that are open through this rule are cut at once. EC2 does not track them, because the \
                 rules allow every address in both directions. Only those that pass a network load balancer or a NAT \
                 gateway stay open."
                    .to_owned(),
            ),
        };
        self.report(severity, "cuts-connections", &change.group, Some(&change.rule), message);
    }

    /// A rule that stays, and whose connections the user therefore means to keep.
    fn rule_that_needs_its_replies(&self, change: &AccessChange) -> Option<RuleKey> {
        let lost = &change.rule.key;
        if lost.traffic.ports() != Some(Ports::ALL) {
            return None;
        }
        let mut groups = BTreeSet::new();
        if let PathScope::At(id) = &change.via {
            groups.extend(&self.projected.interface(id)?.groups);
        } else {
            groups.insert(&change.group);
            for interface in self.projected.interfaces_of(&change.group).unwrap_or_default() {
                groups.extend(&interface.groups);
            }
        }
        let rules = groups.into_iter().filter_map(|id| self.projected.group(id)).flat_map(Group::plain_rules);
        let is_other_half =
            |key: &&RuleKey| key.direction != lost.direction && key.peer == lost.peer && key.traffic.ports().is_some();
        rules.map(|rule| &rule.key).find(is_other_half).cloned()
    }

    /// An isolation group may allow a few addresses. A rule for the whole internet defeats its purpose.
    fn hole_in_isolation(&mut self, change: &AccessChange) {
        let is_isolation_group = self.snapshot.group(&change.group).is_some_and(Group::isolates);
        let is_for_the_world = change.rule.key.peer.net().is_some_and(|net| exposure::is_world(&net));
        if is_isolation_group && is_for_the_world {
            let message = "This group isolates an instance, and the rule connects that instance to the whole internet \
                 again. Allow only the addresses that it needs.";
            self.report(Severity::Danger, "ends-isolation", &change.group, Some(&change.rule), message);
        }
    }

    /// Judged for the group alone, since it brings the rule to whatever it is attached to next.
    fn gain(&mut self, cause: &ResourceId, change: &AccessChange, widened_by: Option<u128>) {
        let snapshot = self.projected;
        let id = &change.group;
        let rule = &change.rule;
        let added = change.alone.zones.iter().map(Zone::addresses).max().unwrap_or_default();
        if let Some(by) = widened_by
            && added > 0
        {
            // If it has no address too many, it has its members' addresses on ports that they did not have.
            let added = if by == 0 { added } else { by.min(added) };
            let noun = if added == 1 { "address" } else { "addresses" };
            let message = format!(
                "To save rules, this lets in {added} {noun} that you did not ask for. Use a second group or a \
                 higher quota instead."
            );
            self.report(Severity::Danger, "widens", id, Some(rule), message);
        }
        self.hole_in_isolation(change);
        if let Some(what) = exposure::exposed(&rule.key, &change.alone.zones, snapshot, self.review_context) {
            let message = match &change.via {
                PathScope::At(_) => format!(
                    "Anyone on the internet will be able to reach {what} of {}. Attach a group that allows only \
                     the addresses that need it.",
                    snapshot.label_of(cause)
                ),
                PathScope::Entries(_) => {
                    format!(
                        "Anyone on the internet will be able to reach {what}, through the prefix list {}. Add a \
                         narrower range instead.",
                        snapshot.label_of(cause)
                    )
                }
                PathScope::Whole | PathScope::Member(_) => format!(
                    "Anyone on the internet will be able to reach {what}. Allow only the addresses that need it \
                     instead."
                ),
            };
            return self.report(Severity::Danger, OPEN_TO_WORLD, id, Some(rule), message);
        }

        let stays = |cover: &CoveringRule| {
            snapshot.group(id).is_some_and(|after| after.rule_with_key(&cover.rule.key).is_some())
        };
        let wide = |peer: Peer| exposure::public_access(&RuleKey { peer, ..rule.key.clone() }, snapshot);
        let how_wide = match &change.via {
            _ if change.alone.zones.is_empty() => None,
            PathScope::Whole | PathScope::At(_) => wide(rule.key.peer.clone()),
            PathScope::Entries(nets) => nets.iter().find_map(|net| wide(Peer::Net(*net))),
            PathScope::Member(_) => None,
        };
        if change.via == PathScope::Whole && change.alone.is_covered() && change.alone.shared_with.iter().all(stays) {
            let covers = &change.alone.shared_with;
            let wider = match covers.iter().find(|other| other.rule.key.includes(&rule.key)) {
                Some(whole) => whole.label(id, snapshot),
                None => some_of(covers.iter().map(|other| other.label(id, snapshot)), 2),
            };
            self.report(
                Severity::Warning,
                "covered",
                id,
                Some(rule),
                format!("This rule adds nothing, because the rule {wider} already allows all of its traffic."),
            );
        } else if let Some((code, how)) = how_wide {
            self.report(Severity::Warning, code, id, Some(rule), how);
        }
    }
}

/// Whether the access is lost only because a followed source no longer names the range.
fn is_dropped_by_a_source(lost: &AccessChange, edits: &[Edit]) -> bool {
    let mut causes = Vec::new();
    for edit in edits {
        match &edit.change {
            Change::Rule(change) if change.op.before().is_some_and(|before| before.rule == lost.rule) => {
                // A rule that someone has also added for a time is not removed. It becomes a temporary rule.
                let keeps_its_identity = change.op.departure().is_none();
                if keeps_its_identity && lost.rule.tags.get(FOLLOWS_TAG).is_some() {
                    return true;
                }
                causes.push(edit);
            }
            Change::List(change) if change.op.removed().is_some() => causes.push(edit),
            Change::Rule(_)
            | Change::List(_)
            | Change::Group(_)
            | Change::Attachment(_)
            | Change::Acl(_)
            | Change::Mark(_) => {}
        }
    }
    !causes.is_empty() && causes.iter().all(|edit| edit.origin.is_removed_by_a_source())
}
