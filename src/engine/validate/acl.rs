//! The checks on a network ACL's deny entries.

use std::collections::BTreeSet;

use ipnet::IpNet;

use super::Checks;
use crate::analysis::{Severity, exposure, quota};
use crate::engine::Edit;
use crate::model::text::some_of;
use crate::model::{Acl, AclEntry, AclId, Family, Rule};

/// Says how an ACL has more entries than it takes, in the direction and family of `new`.
pub fn acl_overflow(acl: &Acl, new: &AclEntry, limit: usize) -> Option<String> {
    let held = acl.entries_for(new.direction, Family::of(&new.net)).count();
    (held > limit).then(|| {
        format!(
            "the ACL is full: it takes {limit} {} entries; remove one, or raise the quota",
            new.direction.adjective()
        )
    })
}

impl Checks<'_> {
    pub(super) fn acl(&mut self, id: &AclId, edits: &[Edit]) {
        let Some((before, after)) = self.snapshot.acl(id).zip(self.projected.acl(id)) else {
            return self.report(Severity::Error, "not-loaded", id, None, "the ACL has not been read; refresh");
        };
        self.owner(id.into(), before.owner.as_ref(), "foreign-acl", "ACL");
        let added = || edits.iter().filter_map(|edit| edit.change.acl_change()).filter(|change| change.adds());
        let limit = quota::acl_limit(before, self.snapshot);
        if let Some(message) = added().find_map(|change| acl_overflow(after, &change.entry, limit)) {
            self.report(Severity::Error, "acl-full", id, None, message);
        }
        for net in BTreeSet::from_iter(added().map(|change| change.entry.net)) {
            if net.prefix_len() <= if Family::of(&net) == Family::V4 { 8 } else { 16 } {
                self.report(
                    Severity::Danger,
                    "wide-block",
                    id,
                    None,
                    format!("{net} is a large part of all addresses; narrow it"),
                );
            }
            if let Some(user) = self.user_of(net) {
                self.report(
                    Severity::Danger,
                    "blocks-own-network",
                    id,
                    None,
                    format!("{net} {user}, so this cuts your own traffic"),
                );
            } else if let Some(rules) = self.rules_naming(before, net) {
                self.report(
                    Severity::Warning,
                    "blocks-named-peer",
                    id,
                    None,
                    format!("{net} has addresses that a rule names: {rules}"),
                );
            }
        }
    }

    /// The rules behind the ACL that are for some of these addresses in particular.
    fn rules_naming(&self, acl: &Acl, net: IpNet) -> Option<String> {
        let snapshot = self.snapshot;
        let is_named = |own: &IpNet| !exposure::is_world(own) && (net.contains(own) || own.contains(&net));
        let rules = snapshot.groups().filter(|group| group.vpc == acl.vpc).flat_map(|group| {
            let naming =
                group.plain_rules().filter(|rule| snapshot.nets_of(&rule.key.peer).into_iter().flatten().any(is_named));
            naming.map(|rule| format!("{} ({})", snapshot.group_label(&group.id), snapshot.rule_label(rule, &group.id)))
        });
        Some(some_of(rules, 3)).filter(|rules| !rules.is_empty())
    }

    /// Says how some of the range is in use.
    fn user_of(&self, net: IpNet) -> Option<String> {
        let snapshot = self.snapshot;
        let meets = |other: &IpNet| net.contains(other) || other.contains(&net);
        let Some(vpcs) = snapshot.vpcs.get() else {
            return exposure::has_private_part(&net).then(|| "is private and may be in use".to_owned());
        };
        if let Some(vpc) = vpcs.values().find(|vpc| vpc.cidrs.iter().any(meets)) {
            return Some(format!("has addresses of the VPC {}", vpc.name.as_deref().unwrap_or(vpc.id.as_str())));
        }
        let names_it = |rule: &Rule| {
            snapshot.nets_of(&rule.key.peer).into_iter().flatten().any(|own| exposure::is_private(own) && meets(own))
        };
        let group = snapshot.groups().find(|group| group.plain_rules().any(names_it))?;
        Some(format!("is private space that a rule of {} names", snapshot.group_label(&group.id)))
    }
}
