//! Judges what a changeset does. What is already wrong in a group never blocks, and neither does a guess.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{Change, Changeset, Conflict, Delta, Edit, GroupOp, Merged, Origin, Plan, merge};
use crate::analysis::access::{Cover, Doubt, company};
use crate::analysis::effect::{self, AccessChange, Connections, Shift};
use crate::analysis::usage::UsageIndex;
use crate::analysis::{Finding, Policy, Severity, exposure, quota};
use crate::model::text::{count, some_of};
use crate::model::{Direction, Family, Group, GroupId, PeerKind, ResourceId, Rule, Snapshot, Traffic, time};

// The codes of the dangers that a revert steers around.
pub const ACCESS_GAP: &str = "access-gap";
pub const OVER_QUOTA: &str = "over-quota";

#[derive(Clone, Debug)]
pub struct GroupEffect {
    pub group: GroupId,
    pub changes: Vec<AccessChange>,
    pub interfaces: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Assessment {
    pub plan: Plan,
    /// Most serious first.
    pub findings: Vec<Finding>,
    pub effects: Vec<GroupEffect>,
}

impl Assessment {
    pub fn with(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.severity == severity)
    }

    pub fn has(&self, severity: Severity) -> bool {
        self.with(severity).next().is_some()
    }
}

/// Plans the edits that are not in conflict, and checks them.
pub fn assess(merged: &Merged, snapshot: &Snapshot, policy: &Policy, now: Timestamp) -> Assessment {
    let changeset = merged.clean();
    let snapshot = &changeset.with_new_groups(snapshot);
    let projected = &changeset.projected(snapshot);
    let plan = Plan::new(&changeset, snapshot, policy);
    let mut checks = Checks { snapshot, projected, policy, now, findings: Vec::new() };
    for Conflict { edit, cause, .. } in &merged.conflicts {
        let message = format!("{cause}; choose mine or theirs with resolve");
        checks.report(Severity::Error, "conflict", edit.change.resource(), edit.change.rule(), message);
    }
    let mut effects = Vec::new();
    for (resource, edits) in changeset.by_resource() {
        match resource {
            ResourceId::Group(id) => effects.extend(checks.group(id, edits)),
        }
    }
    for (group, rule) in &plan.gaps {
        let message = "the group is full, so this goes before its replacement comes: traffic is cut in between";
        checks.report(Severity::Danger, ACCESS_GAP, group, Some(rule), message);
    }
    for (group, direction) in &plan.tight {
        let message =
            format!("{} briefly passes the assumed quota; if AWS refuses, apply again", direction.adjective());
        checks.report(Severity::Warning, "over-assumed-quota", group, None, message);
    }
    checks.findings.sort_by_key(|finding| finding.severity);
    Assessment { plan, findings: checks.findings, effects }
}

/// The findings that concern what `delta` has just staged.
pub fn news(
    delta: &Delta,
    changeset: &Changeset,
    snapshot: &Snapshot,
    policy: &Policy,
    now: Timestamp,
) -> Vec<Finding> {
    let added = || delta.added.iter().map(|edit| &edit.change);
    let resources: HashSet<ResourceId> = added().map(Change::resource).collect();
    let rules: HashSet<_> = added().filter_map(|change| Some((change.resource(), &change.rule()?.key))).collect();
    let deletes = added().any(|change| matches!(change.group_op(), Some(GroupOp::Delete(_))));
    let groups = resources.iter().filter_map(ResourceId::group);
    let neighbours: HashSet<ResourceId> =
        groups.flat_map(|group| company(group, snapshot).into_keys().flatten()).map(Into::into).collect();
    let is_concerned =
        |resource| deletes || resources.contains(&resource) || neighbours.contains(&resource) || resource.is_staged();
    let concerned = changeset.only(|edit| is_concerned(edit.change.resource()));
    let mut findings = assess(&merge(&concerned, snapshot), snapshot, policy, now).findings;
    let was_left = |found: &Finding, rule: &Rule| {
        added().any(|change| {
            change.before().is_some_and(|before| before.rule == *rule) && change.resource() == found.resource
        })
    };
    findings.retain(|found| match &found.rule {
        Some(rule) => rules.contains(&(found.resource.clone(), &rule.key)) || was_left(found, rule),
        None => resources.contains(&found.resource),
    });
    findings
}

/// What keeps a group from being deleted, as far as is known.
pub fn holders(group: &Group, snapshot: &Snapshot) -> Option<String> {
    let usage = UsageIndex::new(snapshot).of(&group.id);
    let mut holders = Vec::new();
    if group.is_default() {
        holders.push("it is its VPC's default group".to_owned());
    }
    if let Some(interfaces) = usage.interfaces.filter(|interfaces| !interfaces.is_empty()) {
        holders.push(format!(
            "it is used by {}",
            some_of(interfaces.iter().map(|eni| format!("{} ({})", snapshot.holder_of(eni), eni.id)), 3)
        ));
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
    (!holders.is_empty()).then(|| holders.join("; "))
}

struct Checks<'a> {
    snapshot: &'a Snapshot,
    projected: &'a Snapshot,
    policy: &'a Policy,
    now: Timestamp,
    findings: Vec<Finding>,
}

impl Checks<'_> {
    fn report(
        &mut self,
        severity: Severity,
        code: &'static str,
        resource: impl Into<ResourceId>,
        rule: Option<&Rule>,
        message: impl Into<String>,
    ) {
        self.findings.push(Finding { rule: rule.cloned(), ..Finding::new(severity, code, resource, message) });
    }

    fn group(&mut self, id: &GroupId, edits: &[Edit]) -> Option<GroupEffect> {
        let Some(before) = self.snapshot.group(id).filter(|group| group.rules.is_read()) else {
            self.report(Severity::Error, "not-loaded", id, None, "its rules have not been read; refresh");
            return None;
        };
        self.ownership(before, edits);
        let Some(after) = self.projected.group(id) else {
            self.deletion(before);
            return None;
        };
        edits.iter().for_each(|edit| self.rule(before, edit));
        self.quota(before, after);
        self.removals(before, after, edits);
        let changes = effect::of_change(id, self.snapshot, self.projected, self.policy);
        for change in &changes {
            match change.shift {
                Shift::Gained => self.gain(id, change),
                Shift::Lost if id.is_staged() => {}
                Shift::Lost => self.loss(id, change),
            }
        }
        // A group that does not exist yet has no traffic to affect.
        let interfaces = self.snapshot.interfaces_of(id).map(|found| found.len());
        (!id.is_staged()).then(|| GroupEffect { group: id.clone(), changes, interfaces })
    }

    fn ownership(&mut self, group: &Group, edits: &[Edit]) {
        let caller = self.policy.verified_account.as_ref().or(self.snapshot.account.as_ref());
        if let Some(owner) = group.owner.as_ref().filter(|owner| caller.is_some_and(|caller| caller != *owner)) {
            let severity = if self.policy.verified_account.is_some() { Severity::Error } else { Severity::Warning };
            self.report(
                severity,
                "foreign-group",
                &group.id,
                None,
                format!("account {owner} owns this group, and only it can edit it"),
            );
        }
        if let Some(tool) = group.automation().filter(|_| !group.id.is_staged()) {
            let message = format!("managed by {tool}, which may undo this; make the change there too");
            self.report(Severity::Warning, "automation", &group.id, None, message);
        }
        for before in edits.iter().filter_map(|edit| edit.change.before()) {
            if let Some(tool) = before.rule.automation() {
                let message = format!("belongs to {tool}, which finds it by its description and may put it back");
                self.report(Severity::Warning, "automation", &group.id, Some(&before.rule), message);
            }
        }
    }

    fn deletion(&mut self, group: &Group) {
        let usage = UsageIndex::new(self.projected).of(&group.id);
        if let Some(holders) = holders(group, self.projected) {
            self.report(Severity::Error, "group-in-use", &group.id, None, format!("cannot be deleted: {holders}"));
        } else if !usage.unknown.is_empty() {
            let message = format!("may still be in use; unknown: {}", usage.unknown.join(", "));
            self.report(Severity::Warning, "usage-unknown", &group.id, None, message);
        }
    }

    fn rule(&mut self, group: &Group, edit: &Edit) {
        let mut touched = edit.change.before().map(|before| &before.rule).into_iter().chain(edit.change.after());
        if let Some(Doubt::Waiting(run)) = touched.find_map(|rule| self.policy.doubt(&group.id, &rule.key)) {
            let message =
                format!("run {run} made this rule and waits to be kept; its revert may take this edit back too");
            self.report(Severity::Warning, "waiting-run", &group.id, edit.change.rule(), message);
        }
        let Some(rule) = edit.change.after() else { return };
        let before = edit.change.before().map(|before| &before.rule);
        let (snapshot, now, key) = (self.snapshot, self.now, &rule.key);
        if !rule.is_readable() {
            return self.report(
                Severity::Error,
                "unreadable-rule",
                &group.id,
                Some(rule),
                "sgtui cannot create this rule; discard the edit",
            );
        }
        let mut warn = |code, message: String| self.report(Severity::Warning, code, &group.id, Some(rule), message);
        if let Some(expiry) = rule.tags.expiry().filter(|expiry| *expiry <= now) {
            warn(
                "expiry-passed",
                format!("its expiry passed {} ago; stage it again for a new one", time::between(expiry, now)),
            );
        }
        if before.is_some_and(|before| before.key == *key) {
            return;
        }
        match (key.traffic, key.peer.kind()) {
            (Traffic::Icmp(_), PeerKind::Net(Family::V6)) => {
                warn("icmp-family", "icmp admits nothing over IPv6; use icmpv6".into())
            }
            (Traffic::IcmpV6(_), PeerKind::Net(Family::V4)) => {
                warn("icmp-family", "icmpv6 admits nothing over IPv4; use icmp".into())
            }
            (Traffic::Tcp(ports) | Traffic::Udp(ports), _) if ports.last() == 0 => {
                warn(
                    "port-zero",
                    format!("port 0 is only port 0; for every port write {} all", key.traffic.protocol()),
                );
            }
            _ => {}
        }
        match key.peer.group().map(|id| (id, snapshot.group(id))) {
            Some((id, None)) => {
                warn("unknown-peer", format!("{id} was not found here; AWS refuses it unless it is in a linked VPC"))
            }
            Some((_, Some(peer))) if peer.vpc != group.vpc => {
                warn(
                    "other-vpc",
                    format!(
                        "{} is in {}; AWS refuses it unless the VPCs are linked",
                        peer.name,
                        snapshot.vpc_label(peer)
                    ),
                );
            }
            _ => {}
        }
        if let Some(id) = key.peer.prefix_list() {
            match snapshot.prefix_list(id) {
                None if snapshot.prefix_lists.is_read() => warn("unknown-peer", format!("{id} was not found here")),
                list if list.is_none_or(|list| !list.entries.is_read()) => {
                    warn(
                        "unknown-entries",
                        format!("the entries of {id} are unknown, so what it opens was not checked"),
                    );
                }
                _ => {}
            }
        }
    }

    fn loss(&mut self, id: &GroupId, change: &AccessChange) {
        let rule = &change.rule;
        if change.connections == Some(Connections::CutAtOnce) {
            let message = "EC2 does not track connections that are open to everywhere both ways, so they are cut at once, \
                           unless they pass a network load balancer or a NAT gateway";
            self.report(Severity::Warning, "cuts-connections", id, Some(rule), message);
        }
        // An overdue rule's traffic was meant to have ended already.
        if !change.stopgaps.is_empty() && !rule.is_overdue(self.now) {
            let stopgap = |cover: &Cover| {
                format!("{}, which {}", cover.label(id, self.snapshot), cover.tenure.fate().unwrap_or_default())
            };
            let message =
                format!("leaves its traffic to {}; then it is cut", some_of(change.stopgaps.iter().map(stopgap), 2));
            self.report(Severity::Danger, "temporary-cover", id, Some(rule), message);
        }
    }

    /// Judged for the group alone, since it brings the rule to whatever it is attached to next.
    fn gain(&mut self, id: &GroupId, change: &AccessChange) {
        let (snapshot, rule) = (self.snapshot, &change.rule);
        if let Some(what) = exposure::exposed(&rule.key, &change.alone.zones, snapshot, self.policy) {
            let message = format!("opens {what} to the world; narrow the peer");
            return self.report(Severity::Danger, "open-to-world", id, Some(rule), message);
        }
        let stays = |cover: &Cover| {
            self.projected.group(id).is_some_and(|after| after.rule_with_key(&cover.rule.key).is_some())
        };
        if change.alone.is_covered() && change.alone.shared_with.iter().all(stays) {
            let wider = some_of(change.alone.shared_with.iter().map(|other| other.label(id, snapshot)), 2);
            self.report(Severity::Warning, "covered", id, Some(rule), format!("already covered by {wider}"));
        } else if let Some(how) = exposure::very_wide(&rule.key, snapshot).filter(|_| !change.alone.zones.is_empty()) {
            self.report(Severity::Warning, "wide-range", id, Some(rule), how);
        }
    }

    fn quota(&mut self, before: &Group, after: &Group) {
        let limit = quota::limit(before, self.snapshot, self.policy);
        for direction in Direction::BOTH {
            let used = |group: &Group, family| quota::used(group.plain_rules(), direction, family, self.snapshot);
            let over =
                Family::BOTH.into_iter().find(|&family| used(after, family) > limit.rules.max(used(before, family)));
            let Some(family) = over else { continue };
            let need =
                format!("{} {family} would use {} of {}", direction.adjective(), used(after, family), limit.rules);
            let has_list = after
                .plain_rules()
                .any(|rule| rule.key.direction == direction && rule.key.peer.prefix_list().is_some());
            let why = if has_list { " (a prefix list counts as its maximum size)" } else { "" };
            let (severity, code, verdict) = match limit.is_known {
                true => (Severity::Danger, OVER_QUOTA, "AWS will refuse it: remove rules or raise the quota"),
                false => (Severity::Warning, "over-assumed-quota", "that quota is assumed, and AWS may refuse it"),
            };
            self.report(severity, code, &before.id, None, format!("{need} rules{why}; {verdict}"));
        }
    }

    fn removals(&mut self, before: &Group, after: &Group, edits: &[Edit]) {
        let interfaces = self.snapshot.interfaces_of(&before.id).map(|found| found.len());
        let has_rules = |group: &Group, direction| group.plain_rules().any(|rule| rule.key.direction == direction);
        for direction in Direction::BOTH {
            if has_rules(before, direction) && !has_rules(after, direction) && interfaces != Some(0) {
                let usage = interfaces
                    .map_or("may be in use".to_owned(), |number| format!("is on {}", count(number, "interface")));
                let message = format!("removes the last {} rule of a group that {usage}", direction.adjective());
                self.report(Severity::Danger, "empties-direction", &before.id, None, message);
            }
        }
        let (pruned, total) =
            (edits.iter().filter(|edit| edit.origin == Origin::Pruned).count(), before.live_rules().len());
        if pruned * 2 > total {
            let message = format!(
                "the file removes {pruned} of its {}; check that it lists the whole group",
                count(total, "rule")
            );
            self.report(Severity::Danger, "mass-removal", &before.id, None, message);
        }
    }
}
