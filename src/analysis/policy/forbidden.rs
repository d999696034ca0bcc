//! Finds the rules that `public_ports` or a `[[forbid]]` does not allow.

use ipnet::IpNet;
use jiff::Timestamp;

use super::{Demand, Section};
use crate::analysis::query::{Matcher, NameMatching};
use crate::analysis::ranges::{self, Interval, IntervalSet};
use crate::analysis::{ReviewContext, exposure};
use crate::model::text::some_of;
use crate::model::{Direction, Family, Group, LiveRule, RuleKey, Snapshot, Traffic};

/// A section, prepared for testing the rules of one snapshot.
pub struct RuleTest<'a> {
    snapshot: &'a Snapshot,
    kind: TestKind<'a>,
}

enum TestKind<'a> {
    PublicPorts(&'a [Traffic]),
    Query { matcher: Box<Matcher<'a>>, text: &'a str },
}

/// A forbidden rule. Each entry of a prefix list is judged by itself, so that an allowed entry cannot hide another.
pub struct ForbiddenAccess<'a> {
    pub live: &'a LiveRule,
    /// `None` if the peer is a group, or a list whose entries are unknown.
    pub net: Option<IpNet>,
}

impl<'a> RuleTest<'a> {
    /// `None` for a section that forbids no rules.
    pub fn of(
        section: &'a Section,
        snapshot: &'a Snapshot,
        context: &'a ReviewContext,
        now: Timestamp,
    ) -> Option<Self> {
        let kind = match &section.demand {
            Demand::PublicPorts(allowed) => TestKind::PublicPorts(allowed),
            Demand::Forbid { query, text, .. } => {
                let matcher = Box::new(Matcher::new(query, snapshot, context, now, NameMatching::Exact));
                TestKind::Query { matcher, text }
            }
            _ => return None,
        };
        Some(Self { snapshot, kind })
    }

    pub fn forbidden_in(&self, group: &'a Group) -> Vec<ForbiddenAccess<'a>> {
        match &self.kind {
            TestKind::PublicPorts(allowed) => self.accesses_where(group, |live, net| {
                let key = &live.rule.key;
                let is_public =
                    net.is_some_and(|net| exposure::is_world(net) && !exposure::is_in_a_vpc(net, self.snapshot));
                key.direction == Direction::In && is_public && !is_among(key.traffic, allowed)
            }),
            TestKind::Query { matcher, .. } => self.accesses_where(group, matcher.by_address_within(group)),
        }
    }

    fn accesses_where(
        &self,
        group: &'a Group,
        is_forbidden: impl Fn(&LiveRule, Option<&IpNet>) -> bool,
    ) -> Vec<ForbiddenAccess<'a>> {
        let mut found = Vec::new();
        for live in group.live_rules() {
            match self.snapshot.nets_of(&live.rule.key.peer) {
                Some(nets) => {
                    let forbidden = nets.iter().filter(|net| is_forbidden(live, Some(net)));
                    found.extend(forbidden.map(|net| ForbiddenAccess { live, net: Some(*net) }));
                }
                None if is_forbidden(live, None) => found.push(ForbiddenAccess { live, net: None }),
                None => {}
            }
        }
        found
    }

    /// Why the test could miss one of these rules of the group.
    pub fn doubt<'r>(&self, group: &Group, rules: impl Iterator<Item = &'r LiveRule>) -> Option<String> {
        let mut keys = rules.map(|live| &live.rule.key).peekable();
        keys.peek()?;
        let depends_on_addresses = |key: &RuleKey| match &self.kind {
            TestKind::PublicPorts(allowed) => key.direction == Direction::In && !is_among(key.traffic, allowed),
            TestKind::Query { matcher, .. } => matcher.query().asks_addresses(),
        };
        let lacks_entries =
            |key: &RuleKey| key.peer.prefix_list().is_some() && self.snapshot.nets_of(&key.peer).is_none();
        if let Some(key) = keys.find(|key| lacks_entries(key) && depends_on_addresses(key)) {
            return Some(format!("the entries of {} are unknown", key.peer));
        }
        let TestKind::Query { matcher, .. } = &self.kind else { return None };
        matcher.doubt_about(group)
    }

    /// Each rule that these parts belong to, with the explanation.
    pub fn explained(&self, forbidden: &[ForbiddenAccess<'a>]) -> Vec<(&'a LiveRule, String)> {
        let by_rule = forbidden.chunk_by(|one, other| std::ptr::eq(one.live, other.live));
        by_rule.map(|parts| (parts[0].live, self.explain(parts))).collect()
    }

    /// Why these parts of one rule are forbidden, in sentences.
    fn explain(&self, parts: &[ForbiddenAccess]) -> String {
        let mut text = match &self.kind {
            TestKind::PublicPorts([]) => "Nothing may be open to the world.".to_owned(),
            TestKind::PublicPorts(allowed) => format!("Only {} may be open to the world.", some_of(*allowed, 8)),
            TestKind::Query { text, .. } => format!("No rule may match {text}."),
        };
        if parts.iter().any(|part| part.live.rule.key.peer.prefix_list().is_some()) {
            let entries = some_of(parts.iter().filter_map(|part| part.net), 5);
            if !entries.is_empty() {
                text += &format!(" That is because of {entries} in the prefix list.");
            }
        }
        text
    }
}

fn is_among(traffic: Traffic, allowed: &[Traffic]) -> bool {
    let as_set = |traffic: &Traffic| [IntervalSet::One(Interval::of_traffic(*traffic))];
    let allowed: Vec<_> = allowed.iter().map(as_set).collect();
    ranges::is_covered(as_set(&traffic), &allowed)
}

impl<'a> ForbiddenAccess<'a> {
    /// Tells it from the others of its group.
    pub fn identity(&self) -> (&'a RuleKey, Option<IpNet>) {
        (&self.live.rule.key, self.net)
    }

    /// Whether `old` let the same traffic in or out already, and for as long. Narrowing a breach is no new breach.
    pub fn is_within(&self, old: &[ForbiddenAccess]) -> bool {
        let rule = &self.live.rule;
        let is_comparable = |other: &&ForbiddenAccess| {
            let other_rule = &other.live.rule;
            let has_like_peer = match (self.net, other.net) {
                (Some(own), Some(others)) => Family::of(&own) == Family::of(&others),
                (None, None) => rule.key.peer == other_rule.key.peer,
                _ => false,
            };
            let lasts_as_long = match (rule.tags.expiry(), other_rule.tags.expiry()) {
                (_, None) => true,
                (own, others) => own.is_some() && own <= others,
            };
            has_like_peer && lasts_as_long && rule.key.direction == other_rule.key.direction
        };
        let covers: Vec<_> = old.iter().filter(is_comparable).map(ForbiddenAccess::packets).collect();
        ranges::is_covered(self.packets(), &covers)
    }

    fn packets(&self) -> [IntervalSet; 2] {
        let addresses = self.net.as_ref().map_or(Interval { low: 0, high: 0 }, Interval::of_net);
        [Interval::of_traffic(self.live.rule.key.traffic), addresses].map(IntervalSet::One)
    }
}
