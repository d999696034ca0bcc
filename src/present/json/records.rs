//! Flat records, which have the same fields as JSON and as CSV.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Serialize;

use crate::analysis::{audit, flows, likeness};
use crate::engine::{Row, Status};
use crate::model::{self, AccountId, Direction, time};
use crate::store::csv_file::harmless;
use crate::workflow::doctor::{self, Health};
use crate::workflow::fleet::Reading;

pub trait Record: Serialize {
    fn columns() -> Vec<&'static str>;

    fn cells(&self) -> impl IntoIterator<Item = Cow<'_, str>>;
}

trait Cell {
    fn cell(&self) -> Cow<'_, str>;
}

macro_rules! cells {
    ($($kind:ty),* => $value:ident => $cell:expr) => {$(
        impl Cell for $kind {
            fn cell(&self) -> Cow<'_, str> {
                let $value = self;
                $cell
            }
        }
    )*};
}
cells!(&str, String, Cow<'_, str> => text => harmless(text));
cells!(u16, i32, u64, usize, bool => number => number.to_string().into());

impl<T: Cell> Cell for Option<T> {
    fn cell(&self) -> Cow<'_, str> {
        self.as_ref().map(Cell::cell).unwrap_or_default()
    }
}

/// With `after`, its fields follow those of another record.
macro_rules! record {
    ($name:ident<$life:lifetime> $(after $base:ident: $base_kind:ident)? { $($(#[$about:meta])* $field:ident: $kind:ty,)* }) => {
        #[derive(Serialize, JsonSchema)]
        pub struct $name<$life> {
            $(#[serde(flatten)] $base: $base_kind<$life>,)?
            $($(#[$about])* $field: $kind,)*
        }

        impl Record for $name<'_> {
            fn columns() -> Vec<&'static str> {
                [$($base_kind::columns(),)? vec![$(stringify!($field)),*]].concat()
            }

            fn cells(&self) -> impl IntoIterator<Item = Cow<'_, str>> {
                std::iter::empty()$(.chain(self.$base.cells()))?.chain([$(self.$field.cell()),*])
            }
        }
    };
}

record!(Rule<'a> {
    group_id: &'a str,
    group_name: &'a str,
    rule_id: Option<&'a str>,
    /// `in` or `out`.
    direction: &'a str,
    /// `all`, `tcp`, `udp`, `icmp`, `icmpv6`, a number as text, or `unknown`.
    protocol: Cow<'a, str>,
    /// For ICMP the type, with -1 for any.
    from_port: Option<i32>,
    /// For ICMP the code, with -1 for any.
    to_port: Option<i32>,
    peer: String,
    description: Option<&'a str>,
    expires: Option<String>,
    /// `add`, `edit` or `remove`. Set only if the query has `is:staged`.
    staged: Option<&'a str>,
    vpc_id: Option<&'a str>,
    region: Option<&'a str>,
    account_id: Option<&'a str>,
    profile: Option<&'a str>,
});

pub fn staged_word(row: &Row) -> Option<&'static str> {
    match row.status() {
        Status::Unchanged => None,
        Status::Added => Some("add"),
        Status::Changed => Some("edit"),
        Status::Removed => Some("remove"),
    }
}

impl<'a> Rule<'a> {
    pub fn new(row: &Row<'a>, group: &'a model::Group, Reading { name, snapshot, .. }: &'a Reading) -> Self {
        let rule = row.rule;
        let (from_port, to_port) = row.rule.key.traffic.wire_ports().unzip();
        Self {
            group_id: group.id.as_str(),
            group_name: &group.name,
            rule_id: row.live.and_then(|live| live.id.named()),
            direction: rule.key.direction.pick("in", "out"),
            protocol: rule.key.traffic.protocol(),
            from_port,
            to_port,
            peer: rule.peer_text(),
            description: rule.description.as_deref(),
            expires: rule.tags.expiry().map(time::rfc3339),
            staged: staged_word(row),
            vpc_id: group.vpc.as_ref().map(|vpc| vpc.as_str()),
            region: snapshot.region.as_deref(),
            account_id: snapshot.account.as_ref().map(AccountId::as_str),
            profile: name.profile.as_deref(),
        }
    }
}

record!(Group<'a> {
    group_id: &'a str,
    group_name: &'a str,
    vpc_id: Option<&'a str>,
    owner_id: Option<&'a str>,
    description: &'a str,
    inbound_rules: Option<usize>,
    outbound_rules: Option<usize>,
    managed_by: Option<String>,
    region: Option<&'a str>,
    account_id: Option<&'a str>,
    profile: Option<&'a str>,
});

impl<'a> Group<'a> {
    pub fn new(group: &'a model::Group, Reading { name, snapshot, .. }: &'a Reading) -> Self {
        Self {
            group_id: group.id.as_str(),
            group_name: &group.name,
            vpc_id: group.vpc.as_ref().map(|vpc| vpc.as_str()),
            owner_id: group.owner.as_ref().map(|owner| owner.as_str()),
            description: &group.description,
            inbound_rules: group.rule_count(Direction::In),
            outbound_rules: group.rule_count(Direction::Out),
            managed_by: group.automation(),
            region: snapshot.region.as_deref(),
            account_id: snapshot.account.as_ref().map(AccountId::as_str),
            profile: name.profile.as_deref(),
        }
    }
}

record!(Issue<'a> {
    /// `danger` or `warning`.
    severity: String,
    code: &'a str,
    group_id: &'a str,
    group_name: &'a str,
    rule_id: Option<&'a str>,
    rule: Option<String>,
    message: &'a str,
    account_id: Option<&'a str>,
    profile: Option<&'a str>,
    region: Option<&'a str>,
    vpc_id: Option<&'a str>,
    /// Of the group: `public`, `attached`, `unattached` or `unknown`.
    exposure: &'a str,
    /// The reason of its waiver.
    waived: Option<&'a str>,
    waived_until: Option<String>,
});

impl<'a> Issue<'a> {
    pub fn new(
        audit::Issue { finding, rule_id, exposure, waiver, .. }: &'a audit::Issue,
        Reading { name, snapshot, .. }: &'a Reading,
    ) -> Self {
        let vpc = finding.resource.group().and_then(|id| snapshot.group(id)?.vpc.as_ref());
        Self {
            severity: finding.severity.to_string(),
            code: finding.code,
            group_id: finding.resource.as_str(),
            group_name: snapshot.name_of(&finding.resource),
            rule_id: rule_id.as_ref().and_then(|id| id.named()),
            rule: finding.rule.as_ref().map(ToString::to_string),
            message: &finding.message,
            account_id: snapshot.account.as_ref().map(AccountId::as_str),
            profile: name.profile.as_deref(),
            region: snapshot.region.as_deref(),
            vpc_id: vpc.map(|vpc| vpc.as_str()),
            exposure: exposure.word(),
            waived: waiver.as_ref().map(|waiver| waiver.why.as_str()),
            waived_until: waiver.as_ref().and_then(|waiver| waiver.until).map(time::rfc3339),
        }
    }
}

record!(Check<'a> {
    check: &'a str,
    ok: bool,
    detail: &'a str,
});

impl<'a> Check<'a> {
    pub fn new(check: &'a doctor::Check) -> Self {
        Self { check: &check.name, ok: check.health == Health::Well, detail: &check.detail }
    }
}

record!(Blame<'a> after rule: Rule {
    /// The call, such as `AuthorizeSecurityGroupIngress`. Null, like the next three, where none is on record.
    event: Option<&'a str>,
    time: Option<String>,
    actor: Option<&'a str>,
    source_ip: Option<&'a str>,
    /// If this machine made the call.
    run: Option<String>,
    reason: Option<&'a str>,
    removed: bool,
});

impl<'a> Blame<'a> {
    pub fn new(rule: Rule<'a>, event: Option<&'a crate::analysis::blame::Event>, removed: bool) -> Self {
        Self {
            rule,
            event: event.map(|event| event.action.as_str()),
            time: event.map(|event| time::rfc3339(event.time)),
            actor: event.map(|event| event.actor.as_str()),
            source_ip: event.and_then(|event| event.source_ip.as_deref()),
            run: event.and_then(|event| Some(event.run?.to_string())),
            reason: event.and_then(|event| event.reason.as_deref()),
            removed,
        }
    }
}

record!(Unlike<'a> {
    /// `only_a`, `only_b` or `description`.
    difference: &'a str,
    direction: &'a str,
    protocol: Cow<'a, str>,
    from_port: Option<i32>,
    to_port: Option<i32>,
    /// By name, where it has one.
    peer: String,
    rule_id_a: Option<&'a str>,
    rule_id_b: Option<&'a str>,
    description_a: Option<&'a str>,
    description_b: Option<&'a str>,
});

impl<'a> Unlike<'a> {
    pub fn new(unlike: &likeness::Unlike<'a>, sides: [likeness::Side<'a>; 2]) -> Self {
        let (side, live) = unlike.shown(sides);
        let [a, b] = unlike.rules();
        let key = &live.rule.key;
        let (from_port, to_port) = live.rule.key.traffic.wire_ports().unzip();
        Self {
            difference: match unlike {
                likeness::Unlike::OnlyInA(_) => "only_a",
                likeness::Unlike::OnlyInB(_) => "only_b",
                likeness::Unlike::Described(..) => "description",
            },
            direction: key.direction.pick("in", "out"),
            protocol: key.traffic.protocol(),
            from_port,
            to_port,
            peer: side
                .snapshot
                .peer_name(&key.peer, &side.group.id)
                .map_or_else(|| live.rule.peer_text(), str::to_owned),
            rule_id_a: a.and_then(|live| live.id.named()),
            rule_id_b: b.and_then(|live| live.id.named()),
            description_a: a.and_then(|live| live.rule.description.as_deref()),
            description_b: b.and_then(|live| live.rule.description.as_deref()),
        }
    }
}

record!(Link<'a> {
    /// The end that may open connections: a group's or a list's ID, or a range.
    from: String,
    from_name: &'a str,
    to: String,
    to_name: &'a str,
    /// As in a rule, and joined by commas.
    traffic: String,
});

impl<'a> Link<'a> {
    pub fn new(graph: &'a crate::present::graph::Graph, ([from, to], traffic): (&[model::Peer; 2], String)) -> Self {
        Self {
            from: from.to_string(),
            from_name: graph.label(from),
            to: to.to_string(),
            to_name: graph.label(to),
            traffic,
        }
    }
}

record!(RuleUse<'a> after rule: Rule {
    /// `used`, `idle` or `unknown`.
    verdict: &'a str,
    /// Of the end that opened each conversation; replies are not counted.
    records: u64,
    /// Those that no other rule admits.
    sole_records: u64,
    peers: usize,
    last_seen: Option<String>,
    observed_from: Option<String>,
    observed_to: Option<String>,
    /// Why it is unknown, why a used rule may admit more than was seen, or the waiver that keeps an idle one.
    reason: Option<String>,
});

impl<'a> RuleUse<'a> {
    pub fn new(rule: Rule<'a>, usage: &'a flows::Usage) -> Self {
        Self {
            rule,
            verdict: usage.verdict.word(),
            records: usage.records,
            sole_records: usage.sole_records,
            peers: usage.peers,
            last_seen: usage.last_seen.map(time::rfc3339),
            observed_from: usage.window.map(|window| time::rfc3339(window.from)),
            observed_to: usage.window.map(|window| time::rfc3339(window.to)),
            reason: usage.reason(),
        }
    }
}

record!(Denial<'a> {
    group_id: &'a str,
    group_name: &'a str,
    direction: &'a str,
    protocol: Cow<'a, str>,
    /// Null for a protocol without ports, and for a row that stands for many.
    port: Option<u16>,
    /// An address, or a range if there were too many to keep apart.
    peer: String,
    records: u64,
    last_seen: String,
    /// `group`, `acl` or `unknown`.
    cause: &'a str,
});

impl<'a> Denial<'a> {
    pub fn new(denial: &'a flows::denied::Denial, snapshot: &'a model::Snapshot) -> Self {
        Self {
            group_id: denial.group.as_str(),
            group_name: snapshot.group(&denial.group).map_or("", |group| &group.name),
            direction: denial.flow.direction.pick("in", "out"),
            protocol: denial.flow.traffic().protocol().into_owned().into(),
            port: denial.flow.port(),
            peer: crate::present::flows::address(&denial.flow.peer),
            records: denial.records,
            last_seen: time::rfc3339(denial.last_seen),
            cause: denial.cause.word(),
        }
    }
}
