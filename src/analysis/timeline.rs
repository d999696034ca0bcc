//! Every change at a site within some time, going by the calls that are on record.

use std::collections::HashMap;

use super::blame::{ApiCall, HistoryGap};
use crate::model::{GroupId, Rule, RuleId};

/// What a call did, as far as its record says.
#[derive(Clone, Debug)]
pub enum RecordedChange {
    /// A record may name the rule by its ID, by what it allows, or both.
    Rule {
        id: Option<RuleId>,
        rule: Option<Rule>,
    },
    /// The groups that an interface or an instance got.
    Groups(Vec<GroupId>),
    Described(String),
}

#[derive(Clone, Debug)]
pub struct TimelineEntry {
    pub call: ApiCall,
    /// The ID of the group, prefix list, interface, instance or network ACL. A new group may have only its name.
    pub resource: String,
    pub change: RecordedChange,
}

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// Oldest first.
    pub entries: Vec<TimelineEntry>,
    pub gap: Option<HistoryGap>,
}

impl Timeline {
    /// A call that both have is told as the journal has it, which knows more, with CloudTrail's caller and address.
    pub fn new(mut trail: Vec<TimelineEntry>, mut journal: Vec<TimelineEntry>, gap: Option<HistoryGap>) -> Self {
        for own in &mut journal {
            if let Some(logged) = trail.iter().find(|logged| logged.call.is_same_call(&own.call)) {
                own.call = ApiCall { run: own.call.run, reason: own.call.reason.take(), ..logged.call.clone() };
            }
        }
        trail.retain(|logged| !journal.iter().any(|own| own.call.is_same_call(&logged.call)));
        let mut entries = [trail, journal].concat();
        // CloudTrail's times are whole seconds.
        entries.sort_by_key(|entry| entry.call.time.as_second());
        fill_in_rules(&mut entries);
        Self { entries, gap }
    }
}

/// A revoke by ID may not say what the rule was, so that is taken from an earlier record of the same ID.
fn fill_in_rules(entries: &mut [TimelineEntry]) {
    let mut known: HashMap<RuleId, Rule> = HashMap::new();
    for entry in entries {
        let RecordedChange::Rule { id: Some(id), rule } = &mut entry.change else { continue };
        match rule {
            Some(rule) => {
                known.insert(id.clone(), rule.clone());
            }
            None if entry.call.action.starts_with("Revoke") => *rule = known.get(id).cloned(),
            None => {}
        }
    }
}
