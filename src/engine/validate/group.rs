//! The checks on a group and its rules.

use super::{Checks, OVER_QUOTA};
use crate::analysis::access::Unconfirmed;
use crate::analysis::usage::{RECENT_USE, UsageIndex};
use crate::analysis::{Severity, exposure, quota};
use crate::engine::{Edit, EditOrigin};
use crate::model::text::{count, some_of};
use crate::model::{Direction, Family, Group, GroupId, PeerKind, Rule, Snapshot, Traffic, time};

/// What keeps a group from being deleted, as far as is known.
pub fn holders(group: &Group, snapshot: &Snapshot) -> Option<String> {
    let usage = UsageIndex::new(snapshot).of(&group.id);
    let mut holders = Vec::new();
    if group.is_default() {
        holders.push("it is its VPC's default group".to_owned());
    }
    if let Some(interfaces) = usage.interfaces.filter(|interfaces| !interfaces.is_empty()) {
        let labels = interfaces.iter().map(|eni| format!("{} ({})", snapshot.holder_of(eni), eni.id));
        holders.push(format!("it is used by {}", some_of(labels, 3)));
    }
    if !usage.isolated.is_empty() {
        let isolated = some_of(usage.isolated.iter().map(|eni| snapshot.holder_of(eni)), 3);
        holders.push(format!("it goes back to {isolated} when the isolation ends"));
    }
    if !usage.referenced_by.is_empty() {
        let rules = usage.referenced_by.iter().map(|(other, live)| {
            format!("{} ({} {})", snapshot.group_label(&other.id), live.rule.key.direction, live.rule.key.traffic)
        });
        holders.push(format!("it is referenced by {}", some_of(rules, 3)));
    }
    if !usage.remote.is_empty() {
        holders.push(format!("it is used from {}", some_of(usage.remote.iter().map(|remote| &remote.vpc), 3)));
    }
    if !usage.templates.is_empty() {
        holders.push(format!("it is named by the launch template {}", some_of(usage.templates, 3)));
    }
    if !usage.services.is_empty() {
        holders.push(format!("it is named by the {}", some_of(usage.services, 3)));
    }
    (!holders.is_empty()).then(|| holders.join("; "))
}

pub(super) fn admits(group: &Group, direction: Direction, snapshot: &Snapshot) -> bool {
    let has_peers = |rule: &Rule| snapshot.nets_of(&rule.key.peer).is_none_or(|nets| !nets.is_empty());
    group.plain_rules().any(|rule| rule.key.direction == direction && has_peers(rule))
}

impl Checks<'_> {
    pub(super) fn group(&mut self, id: &GroupId, edits: &[Edit]) {
        let Some(before) = self.snapshot.group(id).filter(|group| group.rules.is_read()) else {
            return self.report(
                Severity::Error,
                "not-loaded",
                id,
                None,
                "sgtui has not read this group's rules. Refresh, and try again.",
            );
        };
        self.ownership(before, edits);
        let Some(after) = self.projected.group(id) else { return self.deletion(before) };
        for edit in edits {
            self.rule(before, edit);
        }
        self.quota(before, after);
        self.removals(before, after, edits);
        self.access(&id.into(), edits);
        self.followed(&id.into(), edits);
    }

    fn ownership(&mut self, group: &Group, edits: &[Edit]) {
        self.owner((&group.id).into(), group.owner.as_ref(), "foreign-group", "group");
        for before in edits.iter().filter_map(|edit| edit.change.before()) {
            if let Some(tool) = before.rule.automation() {
                let message = format!("This rule belongs to {tool}, which may put it back. Make the change there too.");
                self.report(Severity::Warning, "automation", &group.id, Some(&before.rule), message);
            }
        }
    }

    fn deletion(&mut self, group: &Group) {
        let usage = UsageIndex::with_evidence(self.projected, self.review_context).of(&group.id);
        if let Some(holders) = holders(group, self.projected) {
            self.report(
                Severity::Error,
                "group-in-use",
                &group.id,
                None,
                format!("The group cannot be deleted, because {holders}."),
            );
        } else if !usage.unknown.is_empty() {
            let message = if usage.unknown.contains(&RECENT_USE) {
                "A deleted interface recently used this group, so a scheduled job may still need it. Check your \
                 jobs before you delete it."
                    .to_owned()
            } else {
                format!(
                    "The group may still be in use, and deleting it would break whatever names it. sgtui could \
                     not check {}. Check that first.",
                    usage.unknown.join(", ")
                )
            };
            // No service is set up with a group that `isolate` made, and releasing an instance must not be held up.
            let severity = if group.isolates() { Severity::Warning } else { Severity::Danger };
            self.report(severity, "usage-unknown", &group.id, None, message);
        }
    }

    fn rule(&mut self, group: &Group, edit: &Edit) {
        let mut touched = edit.change.before().map(|before| &before.rule).into_iter().chain(edit.change.after());
        if let Some(Unconfirmed::Waiting(run)) =
            touched.find_map(|rule| self.review_context.unconfirmed.of_rule(&group.id, &rule.key))
        {
            let message = format!(
                "Run {run} added this rule, and still has a timer running. If that run is reverted, this \
                     edit may be lost too."
            );
            self.report(Severity::Warning, "waiting-run", &group.id, edit.change.rule(), message);
        }
        let Some(rule) = edit.change.after() else { return };
        let before = edit.change.before().map(|before| &before.rule);
        if !rule.is_readable() {
            let message = "sgtui does not understand this rule, so it cannot create it. Discard the edit.";
            return self.report(Severity::Error, "unreadable-rule", &group.id, Some(rule), message);
        }
        if edit.origin == EditOrigin::Pinned {
            let message = "This gives a lasting rule to an address only because the flow logs show it. Check who owns the \
                 address, and that it will not change.";
            self.report(Severity::Danger, "pins-address", &group.id, Some(rule), message);
        }
        self.expiry(group, edit, rule);
        if before.is_none_or(|before| before.key != rule.key) {
            self.protocol(group, rule);
            self.peer_group(group, rule);
            self.peer_list(group, rule);
        }
    }

    /// `rule` is the result of the edit.
    fn expiry(&mut self, group: &Group, edit: &Edit, rule: &Rule) {
        let Some(expiry) = rule.tags.expiry().filter(|expiry| *expiry <= self.now) else { return };
        let ago = time::between(expiry, self.now);
        // An undo or a restore puts back a rule that was overdue already.
        let was_overdue_when_staged = expiry <= edit.staged_at;
        // A revert must be able to take back an extension, or the rule would stay for longer than anyone agreed to.
        let old_expiry = edit.change.before().map(|old| old.rule.tags.expiry());
        let extends_nothing = old_expiry.is_some_and(|old| old.is_none_or(|old| expiry <= old));
        if was_overdue_when_staged || extends_nothing {
            let message = format!("This rule expired {ago} ago, so it will be removed again.");
            self.report(Severity::Warning, "expiry-passed", &group.id, Some(rule), message);
        } else {
            let message = format!(
                "This temporary rule expired {ago} ago, before it was sent. Discard the edit, and add the \
                     rule again with --for."
            );
            self.report(Severity::Error, "expiry-passed", &group.id, Some(rule), message);
        }
    }

    fn protocol(&mut self, group: &Group, rule: &Rule) {
        let traffic = rule.key.traffic;
        let (code, message) = match (traffic, rule.key.peer.kind()) {
            (Traffic::Icmp(_), PeerKind::Net(Family::V6)) => {
                ("icmp-family", "This rule allows nothing, because icmp is only for IPv4. Use icmpv6.".to_owned())
            }
            (Traffic::IcmpV6(_), PeerKind::Net(Family::V4)) => {
                ("icmp-family", "This rule allows nothing, because icmpv6 is only for IPv6. Use icmp.".to_owned())
            }
            (Traffic::Tcp(ports) | Traffic::Udp(ports), _) if ports.last() == 0 => {
                ("port-zero", format!("This opens only port 0. To open every port, write {} all.", traffic.protocol()))
            }
            _ => return,
        };
        self.report(Severity::Warning, code, &group.id, Some(rule), message);
    }

    fn peer_group(&mut self, group: &Group, rule: &Rule) {
        let Some(id) = rule.key.peer.group() else { return };
        let Some(peer) = self.snapshot.group(id) else {
            let message = format!(
                "There is no group {id} in this account and region. AWS refuses the rule unless the group is in \
                 a connected VPC."
            );
            return self.report(Severity::Warning, "unknown-peer", &group.id, Some(rule), message);
        };
        if peer.vpc != group.vpc {
            let vpc = self.snapshot.vpc_label(peer);
            let message =
                format!("{} is in the VPC {vpc}. AWS refuses the rule unless the two VPCs are connected.", peer.name);
            self.report(Severity::Warning, "other-vpc", &group.id, Some(rule), message);
        }
    }

    fn peer_list(&mut self, group: &Group, rule: &Rule) {
        let Some(id) = rule.key.peer.prefix_list() else { return };
        if self.snapshot.lacks_list(id) {
            self.report(
                Severity::Warning,
                "unknown-peer",
                &group.id,
                Some(rule),
                format!("There is no prefix list {id} in this account and region. Check the ID."),
            );
        } else if self.snapshot.prefix_list(id).is_none_or(|list| !list.entries.is_read()) {
            // The list may hold the whole world.
            let severity = if exposure::is_sensitive(&rule.key, self.review_context) {
                Severity::Danger
            } else {
                Severity::Warning
            };
            let message = format!(
                "sgtui could not read the entries of {id}, so this rule may let in anyone. Check the prefix list \
                 first."
            );
            self.report(severity, "unknown-entries", &group.id, Some(rule), message);
        }
    }

    pub(super) fn quota(&mut self, before: &Group, after: &Group) {
        let limit = quota::limit(before, self.snapshot, self.review_context);
        for direction in Direction::BOTH {
            let used = |group: &Group, family, side| quota::used(group.plain_rules(), direction, family, side);
            // A list that grows for its entries does so before any rule goes.
            let peak = |family| used(before, family, self.sized).max(used(after, family, self.projected));
            let is_over = |family: &Family| peak(*family) > limit.rules.max(used(before, *family, self.snapshot));
            let Some(family) = Family::BOTH.into_iter().find(is_over) else { continue };

            let need = format!(
                "The {} {family} rules would number {}, and the quota is {}",
                direction.adjective(),
                peak(family),
                limit.rules
            );
            let names_a_list = |rule: &Rule| rule.key.direction == direction && rule.key.peer.prefix_list().is_some();
            let why =
                if after.plain_rules().any(names_a_list) { " (a prefix list counts as its maximum size)" } else { "" };
            let (severity, code, verdict) = if limit.is_known {
                (Severity::Danger, OVER_QUOTA, "AWS will refuse this")
            } else {
                (
                    Severity::Warning,
                    "over-assumed-quota",
                    "sgtui only assumes that quota, so AWS may or may not refuse this",
                )
            };
            let remedy = self.how_to_make_room(after, direction, limit.rules);
            self.report(severity, code, &before.id, None, format!("{need}{why}. {verdict}. {remedy}"));
        }
    }

    /// Reports a group that no longer admits anything in some direction. A rule whose list is empty admits nothing.
    pub(super) fn emptied(&mut self, before: &Group, after: &Group) {
        let interfaces = self.projected.interfaces_of(&before.id).map(|found| found.len());
        for direction in Direction::BOTH {
            if admits(before, direction, self.snapshot)
                && !admits(after, direction, self.projected)
                && interfaces != Some(0)
            {
                let usage = match interfaces {
                    Some(number) => format!("is attached to {}", count(number, "interface")),
                    None => "may be in use".to_owned(),
                };
                let what = if after.rule_count(direction) == Some(0) {
                    "This removes the last"
                } else {
                    "This empties the prefix list of the last"
                };
                let message = format!(
                    "{what} {} rule of a group that {usage}. The group will then allow no new connections in \
                     that direction. If some are needed, add a rule for them first.",
                    direction.adjective()
                );
                self.report(Severity::Danger, "empties-direction", &before.id, None, message);
            }
        }
    }

    fn removals(&mut self, before: &Group, after: &Group, edits: &[Edit]) {
        // A group that is only now being attached has no traffic to lose.
        if !before.id.is_staged()
            && !before.isolates()
            && self.snapshot.interfaces_of(&before.id).is_none_or(|found| !found.is_empty())
        {
            self.emptied(before, after);
        }
        for edit in edits.iter().filter(|edit| edit.origin == EditOrigin::Swept) {
            let message = "This rule also allows other addresses than the one you searched for, and they lose access too. \
                 To match only rules for exactly that address, search for peer:ADDRESS.";
            self.report(Severity::Danger, "wider-than-asked", &before.id, edit.change.rule(), message);
        }
        let pruned = edits.iter().filter(|edit| edit.origin == EditOrigin::Pruned).count();
        let total = before.live_rules().len();
        if pruned * 2 > total {
            let message = format!(
                "The file removes {pruned} of this group's {}. Check that the file lists every rule that should \
                 stay.",
                count(total, "rule")
            );
            self.report(Severity::Danger, "mass-removal", &before.id, None, message);
        }
    }
}
