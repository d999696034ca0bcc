//! Who last changed each rule of a group, going by the calls that are on record.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::{Direction, Group, LiveRule, Rule, RuleId, RunId, Traffic, WireRule};

/// One call that succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApiCall {
    pub action: String,
    pub time: Timestamp,
    /// An ARN where there is one.
    pub actor: String,
    /// The service that called on the actor's behalf.
    pub through: Option<String>,
    pub source_ip: Option<String>,
    pub request_id: Option<String>,
    /// If this machine's journal has it.
    pub run: Option<RunId>,
    pub reason: Option<String>,
}

/// What an event did to one rule. A record may name the rule by its ID, by what it admits, or both.
#[derive(Clone, Debug)]
pub struct AuditEvent {
    pub event: Arc<ApiCall>,
    pub rule_id: Option<RuleId>,
    pub rule: Option<Rule>,
    pub removes: bool,
}

/// The recorded changes to the rules of one group.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// Oldest first.
    audit_events: Vec<AuditEvent>,
    /// Why some calls may be missing.
    pub gap: Option<HistoryGap>,
}

/// Why a history may be incomplete.
#[derive(Clone, Debug)]
pub enum HistoryGap {
    /// There were too many events to read those before.
    Before(Timestamp),
    Unread(String),
}

impl ApiCall {
    pub(super) fn is_same_call(&self, other: &ApiCall) -> bool {
        self.request_id.is_some() && self.request_id == other.request_id && self.action == other.action
    }
}

impl History {
    /// Joins CloudTrail's records and the journal's. A call that both have keeps CloudTrail's details, with the
    /// journal's run and reason.
    pub fn new(mut trail: Vec<AuditEvent>, mut journal: Vec<AuditEvent>, gap: Option<HistoryGap>) -> Self {
        for audit_event in &mut trail {
            if let Some(own) = journal.iter().find(|own| own.event.is_same_call(&audit_event.event)) {
                audit_event.event = Arc::new(ApiCall {
                    run: own.event.run,
                    reason: own.event.reason.clone(),
                    ..ApiCall::clone(&audit_event.event)
                });
            }
        }
        journal.retain(|own| trail.iter().all(|audit_event| !own.event.is_same_call(&audit_event.event)));
        let mut audit_events = [trail, journal].concat();
        // CloudTrail's times are whole seconds.
        audit_events.sort_by_key(|audit_event| audit_event.event.time.as_second());
        Self { audit_events, gap }
    }

    pub fn last_change(&self, live: &LiveRule) -> Option<&ApiCall> {
        let is_about = |audit_event: &&AuditEvent| match (&audit_event.rule_id, live.id.aws_id()) {
            (Some(id), Some(_)) => *id == live.id,
            _ => audit_event.rule.as_ref().is_some_and(|rule| rule.key == live.rule.key),
        };
        self.audit_events
            .iter()
            .filter(|audit_event| !audit_event.removes)
            .rfind(is_about)
            .map(|audit_event| &*audit_event.event)
    }

    /// The rules that the group no longer has, the last to go first.
    pub fn removed(&self, group: &Group) -> Vec<(LiveRule, &ApiCall)> {
        let mut removed = Vec::new();
        let mut seen = HashSet::new();
        for (index, audit_event) in self.audit_events.iter().enumerate().rev() {
            if !audit_event.removes {
                continue;
            }
            let id = audit_event.rule_id.clone().unwrap_or(RuleId::Unnamed(0));
            let old = LiveRule::new(id, removed_rule(audit_event, &self.audit_events[..index]));
            if group.find(&old).is_none() && seen.insert((old.id.clone(), old.rule.key.clone())) {
                removed.push((old, &*audit_event.event));
            }
        }
        removed
    }
}

/// A revoke by ID does not say what the rule was, so that is taken from the last earlier record of the same ID.
fn removed_rule(removal: &AuditEvent, earlier: &[AuditEvent]) -> Rule {
    if let Some(rule) = &removal.rule {
        return rule.clone();
    }
    let mut of_same_rule = earlier.iter().rev().filter(|other| other.rule_id == removal.rule_id);
    let mut rule = of_same_rule.find_map(|other| other.rule.clone()).unwrap_or_else(unknown_rule);
    rule.key.direction = Direction::from_egress(removal.event.action.ends_with("Egress"));
    rule
}

fn unknown_rule() -> Rule {
    WireRule { protocol: &Traffic::Unreadable.protocol(), peer: "unknown", ..WireRule::default() }.read().rule
}
