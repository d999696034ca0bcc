//! The checks on a network ACL's deny entries.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::Checks;
use crate::analysis::{Severity, exposure, quota};
use crate::engine::{AclChange, AclOp};
use crate::model::text::some_of;
use crate::model::{Acl, AclEntry, AclId, Family, Interface, Rule, time};

/// Says how an ACL has more entries than it takes, in the direction and family of `new`.
pub fn acl_overflow(acl: &Acl, new: &AclEntry, limit: usize) -> Option<String> {
    let held = acl.entries_for(new.direction, Family::of(&new.net)).count();
    let direction = new.direction.adjective();
    (held > limit).then(|| {
        format!("The network ACL is full, with {limit} {direction} rules. Remove one, or ask AWS for a higher quota.")
    })
}

impl Checks<'_> {
    pub(super) fn acl(&mut self, id: &AclId) {
        let Some((before, after)) = self.snapshot.acl(id).zip(self.projected.acl(id)) else {
            return self.report(
                Severity::Error,
                "not-loaded",
                id,
                None,
                "sgtui has not read this network ACL. Refresh, and try again.",
            );
        };
        self.owner(id.into(), before.owner.as_ref(), "foreign-acl", "ACL");
        let added: Vec<&AclChange> =
            self.changeset.acl_changes().filter(|change| change.acl == *id && change.adds()).collect();
        let limit = quota::acl_limit(before, self.snapshot);
        if let Some(message) = added.iter().find_map(|change| acl_overflow(after, &change.entry, limit)) {
            self.report(Severity::Error, "acl-full", id, None, message);
        }
        self.blocks_that_have_ended(id);
        let blocked: BTreeSet<IpNet> = added.iter().map(|change| change.entry.net).collect();
        for net in blocked {
            self.blocked_range(before, net);
        }
    }

    /// Such a block would pass for done, and be lifted again at once.
    fn blocks_that_have_ended(&mut self, id: &AclId) {
        for edit in self.changeset.of(id) {
            let Some(change) = edit.change.acl_change().filter(|change| change.adds()) else { continue };
            let Some(end) = change.until.filter(|end| *end <= self.now) else { continue };
            let net = change.entry.net;
            let ago = time::between(end, self.now);
            if change.op == AclOp::Block {
                let message =
                    format!("The block of {net} ended {ago} ago, before it was sent. Run block again with --for.");
                self.report(Severity::Error, "expiry-passed", id, None, message);
            } else {
                let message = format!("The block of {net} ended {ago} ago, so it will be lifted again.");
                self.report(Severity::Warning, "expiry-passed", id, None, message);
            }
        }
    }

    fn blocked_range(&mut self, acl: &Acl, net: IpNet) {
        let longest_wide_prefix = if Family::of(&net) == Family::V4 { 8 } else { 16 };
        if net.prefix_len() <= longest_wide_prefix {
            let message = format!(
                "{net} is a large part of the internet, so this may cut off real users. Block a narrower range \
                 instead."
            );
            self.report(Severity::Danger, "wide-block", &acl.id, None, message);
        }
        let has_address =
            |interface: &&Interface| interface.public_addresses.iter().any(|address| net.contains(address));
        if let Some(interface) = self.snapshot.all_interfaces().iter().find(has_address) {
            let message = format!(
                "{net} has the public address of your own {}. Blocking that does not cut it off, because its network \
                 ACL sees only its private address. To cut off an instance, use `isolate`.",
                self.snapshot.holder_of(interface)
            );
            self.report(Severity::Danger, "blocks-own-network", &acl.id, None, message);
        }
        if let Some(user) = self.user_of(net) {
            let message = format!("{net} {user}, so this may cut your own traffic. Block a narrower range instead.");
            self.report(Severity::Danger, "blocks-own-network", &acl.id, None, message);
        } else if let Some(rules) = self.rules_naming(acl, net) {
            let message = format!(
                "This blocks {net}, although it is allowed on purpose in {rules}. Whoever needs that access will be \
                 cut off, so check who has the address first."
            );
            self.report(Severity::Danger, "blocks-named-peer", &acl.id, None, message);
        }
    }

    /// The rules behind the ACL that are for some of these addresses in particular.
    fn rules_naming(&self, acl: &Acl, net: IpNet) -> Option<String> {
        let snapshot = self.snapshot;
        let is_named = |own: &IpNet| !exposure::is_world(own) && (net.contains(own) || own.contains(&net));
        let mut labels = Vec::new();
        for group in snapshot.groups().filter(|group| group.vpc == acl.vpc) {
            for rule in group.plain_rules() {
                if snapshot.nets_of(&rule.key.peer).unwrap_or_default().iter().any(is_named) {
                    let rule = snapshot.rule_label(rule, &group.id);
                    labels.push(format!("{} ({rule})", snapshot.group_label(&group.id)));
                }
            }
        }
        (!labels.is_empty()).then(|| some_of(labels, 3))
    }

    /// Says how some of the range is in use.
    fn user_of(&self, net: IpNet) -> Option<String> {
        let snapshot = self.snapshot;
        let meets = |other: &IpNet| net.contains(other) || other.contains(&net);
        let Some(vpcs) = snapshot.vpcs.get() else {
            return exposure::has_private_part(&net).then(|| "is a private range that may be in use".to_owned());
        };
        if let Some(vpc) = vpcs.values().find(|vpc| vpc.cidrs.iter().any(meets)) {
            return Some(format!("overlaps the VPC {}", vpc.name.as_deref().unwrap_or(vpc.id.as_str())));
        }
        let names_it = |rule: &Rule| {
            snapshot.nets_of(&rule.key.peer).into_iter().flatten().any(|own| exposure::is_private(own) && meets(own))
        };
        let group = snapshot.groups().find(|group| group.plain_rules().any(names_it))?;
        Some(format!("overlaps a private range that a rule of {} allows", snapshot.group_label(&group.id)))
    }
}
