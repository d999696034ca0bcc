//! The audit's findings on network ACLs.

use super::AuditIssue;
use super::controls::{Control, RDP, SSH};
use crate::analysis::exposure::Exposure;
use crate::analysis::ranges::{Interval, IntervalSet};
use crate::analysis::{Finding, Severity};
use crate::model::text::and_list;
use crate::model::{Acl, AclEntry, Direction, Family, Ports, Snapshot, Traffic};

pub const ACL_ADMIN_PORTS: &str = "acl-admin-ports";
pub const UNUSED_ACL: &str = "unused-acl";

pub fn audit(snapshot: &Snapshot) -> Vec<AuditIssue> {
    let mut issues = Vec::new();
    for acl in snapshot.all_acls() {
        let mut report = |code, control, message: String| {
            let exposure = if acl.subnets.is_empty() { Exposure::Unattached } else { Exposure::Attached };
            let finding = Finding::new(Severity::Warning, code, &acl.id, message);
            issues.push(AuditIssue { controls: vec![control], ..AuditIssue::new(finding, exposure) });
        };
        let openings = admin_openings(acl);
        if !openings.is_empty() {
            let message = format!(
                "This network ACL allows {}. Allow only the addresses that need it, or deny it in an earlier rule.",
                and_list(&openings, 4)
            );
            report(ACL_ADMIN_PORTS, Control::AclAdminPorts, message);
        }
        if is_unused(acl) {
            report(
                UNUSED_ACL,
                Control::UnusedAcl,
                "No subnet uses this network ACL. Delete it, unless it is kept for later.".to_owned(),
            );
        }
    }
    issues
}

/// A VPC's default ACL cannot be deleted.
pub fn is_unused(acl: &Acl) -> bool {
    acl.subnets.is_empty() && !acl.is_default
}

pub fn opens_admin_ports(acl: &Acl) -> bool {
    !admin_openings(acl).is_empty()
}

fn admin_openings(acl: &Acl) -> Vec<String> {
    let mut openings = Vec::new();
    for (port, service) in [(SSH, "SSH"), (RDP, "RDP")] {
        for family in Family::BOTH {
            if let Some(entry) = allow_for_everyone(acl, family, Traffic::Tcp(Ports::one(port))) {
                openings.push(format!("{service} from {} (rule {})", entry.net, entry.number));
            }
        }
    }
    openings
}

/// The rule that allows the traffic from every address, unless earlier rules decide it for all of them.
fn allow_for_everyone(acl: &Acl, family: Family, traffic: Traffic) -> Option<&AclEntry> {
    let mut entries: Vec<&AclEntry> = acl.entries_for(Direction::In, family).collect();
    entries.retain(|entry| entry.traffic.intersection(traffic).is_some());
    entries.sort_by_key(|entry| entry.number);
    let position = entries.iter().position(|entry| entry.allows && entry.net.prefix_len() == 0)?;
    let decided = IntervalSet::of(entries[..position].iter().map(|entry| Interval::of_net(&entry.net)));
    let everyone = IntervalSet::One(Interval::of_net(&entries[position].net));
    if decided == Some(everyone) { None } else { Some(entries[position]) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{AclId, Tags, traffic_syntax};

    fn acl(rules: &[(i32, &str, &str, &str)]) -> Acl {
        let entry = |(number, action, traffic, net): &(i32, &str, &str, &str)| AclEntry {
            number: *number,
            direction: Direction::In,
            allows: *action == "allow",
            traffic: traffic_syntax::parse(traffic).unwrap(),
            net: net.parse().unwrap(),
        };
        let entries = rules.iter().map(entry).collect();
        let id = AclId::new("acl-1");
        Acl { id, vpc: None, owner: None, is_default: false, subnets: Vec::new(), entries, tags: Tags::default() }
    }

    #[test]
    fn only_an_earlier_rule_for_everyone_closes_an_admin_port() {
        let allow = (100, "allow", "tcp 1-1000", "0.0.0.0/0");
        for (deny, is_open) in [
            ((90, "deny", "ssh", "0.0.0.0/0"), false),
            ((110, "deny", "ssh", "0.0.0.0/0"), true),
            ((90, "deny", "ssh", "192.0.2.0/24"), true),
            ((90, "deny", "ssh", "::/0"), true),
            ((90, "deny", "udp 22", "0.0.0.0/0"), true),
        ] {
            assert_eq!(opens_admin_ports(&acl(&[allow, deny])), is_open, "{deny:?}");
        }
    }

    #[test]
    fn the_ephemeral_ports_include_rdp() {
        assert_eq!(admin_openings(&acl(&[(100, "allow", "tcp 1024-65535", "::/0")])), ["RDP from ::/0 (rule 100)"]);
    }

    #[test]
    fn an_acl_without_subnets_is_unused_unless_it_is_a_default() {
        assert!(is_unused(&acl(&[])));
        assert!(!is_unused(&Acl { is_default: true, ..acl(&[]) }));
    }
}
