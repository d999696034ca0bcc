//! The Security Hub controls that the audit answers, with their numbers in the CIS AWS Foundations Benchmark v5.0.0.
//!
//! They go by AWS's definitions, and not by the config's `sensitive_ports`.

use super::acls;
use crate::analysis::usage::{GroupVerdict, UsageIndex};
use crate::analysis::{ReviewContext, unknown};
use crate::model::{Direction, Family, Group, Peer, Ports, RuleKey, Snapshot, Traffic};

pub const SSH: u16 = 22;
pub const RDP: u16 = 3389;
const HIGH_RISK_PORTS: [u16; 24] = [
    20, 21, 22, 23, 25, 110, 135, 143, 445, 1433, 1434, 3000, 3306, 3389, 4333, 5000, 5432, 5500, 5601, 8080, 8088,
    8888, 9200, 9300,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Control {
    DefaultGroup,
    Ssh,
    Rdp,
    UnusedAcl,
    AuthorizedPorts,
    HighRiskPorts,
    AclAdminPorts,
    UnusedGroup,
    AdminPortsV4,
    AdminPortsV6,
}

/// How one site fares under one control.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ControlResult {
    /// The groups or network ACLs that fail.
    pub failing: Vec<String>,
    /// What could hide others.
    pub doubt: Option<String>,
}

impl Control {
    pub const ALL: [Self; 10] = [
        Self::DefaultGroup,
        Self::Ssh,
        Self::Rdp,
        Self::UnusedAcl,
        Self::AuthorizedPorts,
        Self::HighRiskPorts,
        Self::AclAdminPorts,
        Self::UnusedGroup,
        Self::AdminPortsV4,
        Self::AdminPortsV6,
    ];

    /// Security Hub's ID, and then CIS's if it has one.
    pub fn ids(self) -> &'static [&'static str] {
        match self {
            Self::DefaultGroup => &["EC2.2", "CIS 5.5"],
            Self::Ssh => &["EC2.13"],
            Self::Rdp => &["EC2.14"],
            Self::UnusedAcl => &["EC2.16"],
            Self::AuthorizedPorts => &["EC2.18"],
            Self::HighRiskPorts => &["EC2.19"],
            Self::AclAdminPorts => &["EC2.21", "CIS 5.2"],
            Self::UnusedGroup => &["EC2.22"],
            Self::AdminPortsV4 => &["EC2.53", "CIS 5.3"],
            Self::AdminPortsV6 => &["EC2.54", "CIS 5.4"],
        }
    }

    pub fn demand(self) -> &'static str {
        match self {
            Self::DefaultGroup => "No default security group has a rule",
            Self::Ssh => "No security group opens port 22 to everyone",
            Self::Rdp => "No security group opens port 3389 to everyone",
            Self::UnusedAcl => "Every network ACL has a subnet, apart from the default ones",
            Self::AuthorizedPorts => "Security groups open only TCP 80 and 443 to everyone",
            Self::HighRiskPorts => "No security group opens a high-risk port to everyone",
            Self::AclAdminPorts => "No network ACL opens TCP 22 or 3389 to everyone",
            Self::UnusedGroup => "Every security group is in use",
            Self::AdminPortsV4 => "No security group opens port 22 or 3389 to 0.0.0.0/0",
            Self::AdminPortsV6 => "No security group opens port 22 or 3389 to ::/0",
        }
    }

    /// The controls that a rule fails. An entry of a prefix list counts like a range in the rule itself.
    pub fn failed_by(key: &RuleKey, snapshot: &Snapshot) -> Vec<Self> {
        let nets = snapshot.nets_of(&key.peer).unwrap_or_default();
        match nets.iter().find(|net| net.prefix_len() == 0) {
            Some(everyone) => Self::failed_if_open(key, Family::of(everyone)),
            None => Vec::new(),
        }
    }

    /// The controls that the rule would fail if its peer were every address of the family.
    fn failed_if_open(key: &RuleKey, family: Family) -> Vec<Self> {
        if key.direction == Direction::Out {
            return Vec::new();
        }
        let opens = |port: u16| key.traffic.ports().is_some_and(|own| own.overlaps(Ports::one(port)));
        let is_authorized = [80, 443].into_iter().any(|port| key.traffic == Traffic::Tcp(Ports::one(port)));
        // ICMP has no ports.
        let has_ports = !matches!(key.traffic, Traffic::Icmp(_) | Traffic::IcmpV6(_));
        let admin_ports = if family == Family::V4 { Self::AdminPortsV4 } else { Self::AdminPortsV6 };
        let checks = [
            (Self::Ssh, opens(SSH)),
            (Self::Rdp, opens(RDP)),
            (Self::AuthorizedPorts, has_ports && !is_authorized),
            (Self::HighRiskPorts, HIGH_RISK_PORTS.into_iter().any(opens)),
            (admin_ports, opens(SSH) || opens(RDP)),
        ];
        checks.into_iter().filter_map(|(control, fails)| fails.then_some(control)).collect()
    }

    /// It goes by the resources themselves, so a waiver or a narrowed audit does not make a control pass.
    pub fn check(self, snapshot: &Snapshot, review_context: &ReviewContext) -> ControlResult {
        match self {
            Self::UnusedAcl | Self::AclAdminPorts => self.check_acls(snapshot),
            Self::UnusedGroup => check_use(snapshot, review_context),
            Self::DefaultGroup => {
                let has_rules = |group: &&Group| group.is_default() && !group.live_rules().is_empty();
                ControlResult {
                    failing: labels(snapshot.groups().filter(has_rules), snapshot),
                    doubt: missing(snapshot),
                }
            }
            _ => self.check_rules(snapshot),
        }
    }

    fn check_acls(self, snapshot: &Snapshot) -> ControlResult {
        let fails = if self == Self::UnusedAcl { acls::is_unused } else { acls::opens_admin_ports };
        let failing = snapshot.all_acls().iter().filter(|acl| fails(acl));
        ControlResult {
            failing: failing.map(|acl| acl.id.to_string()).collect(),
            doubt: (!snapshot.acls.is_read()).then(|| "the network ACLs are unknown".to_owned()),
        }
    }

    fn check_rules(self, snapshot: &Snapshot) -> ControlResult {
        let fails =
            |group: &&Group| group.plain_rules().any(|rule| Self::failed_by(&rule.key, snapshot).contains(&self));
        let could_fail =
            |key: &RuleKey| Family::BOTH.into_iter().any(|family| Self::failed_if_open(key, family).contains(&self));
        let is_unreadable = |group: &&Group| {
            let mut inbound = group.plain_rules().filter(|rule| rule.key.direction == Direction::In);
            inbound.any(|rule| !rule.is_readable() && !matches!(rule.key.peer, Peer::Group(_)))
        };
        let unreadable = snapshot.groups().find(is_unreadable);
        let doubt = missing(snapshot)
            .or_else(|| unknown::entries(snapshot, |rule| could_fail(&rule.key)))
            .or_else(|| unreadable.map(|group| format!("sgtui does not understand a rule of {}", group.name)));
        ControlResult { failing: labels(snapshot.groups().filter(fails), snapshot), doubt }
    }
}

fn check_use(snapshot: &Snapshot, review_context: &ReviewContext) -> ControlResult {
    let usage = UsageIndex::with_evidence(snapshot, review_context);
    let mut result = ControlResult { failing: Vec::new(), doubt: missing(snapshot) };
    for group in snapshot.groups().filter(|group| !group.is_default()) {
        let label = snapshot.group_label(&group.id);
        match usage.of(&group.id).verdict() {
            GroupVerdict::Used => {}
            GroupVerdict::Unused => result.failing.push(label.into_owned()),
            GroupVerdict::Unknown => result.doubt = Some(format!("it is unknown whether {label} is in use")),
        }
    }
    result
}

fn labels<'a>(groups: impl Iterator<Item = &'a Group>, snapshot: &Snapshot) -> Vec<String> {
    groups.map(|group| snapshot.group_label(&group.id).into_owned()).collect()
}

/// Says so if some groups or their rules were not read.
fn missing(snapshot: &Snapshot) -> Option<String> {
    let is_a_part = !snapshot.has_every_group();
    unknown::rules(snapshot).or_else(|| is_a_part.then(|| "only some of the groups were read".to_owned()))
}
