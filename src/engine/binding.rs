//! Puts one resource in the place of another: the one that AWS made for a blank, or a blank for one that is gone.

use std::collections::HashMap;

use crate::model::{GroupId, LiveRule, Peer, PrefixListId, ResourceId, Rule, RuleId};

/// A replacement of one ID by another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdBinding {
    pub old: ResourceId,
    pub new: ResourceId,
    /// The same for the rules that EC2 gave the new group.
    pub rules: Vec<(RuleId, RuleId)>,
}

impl IdBinding {
    pub fn new(old: impl Into<ResourceId>, new: impl Into<ResourceId>) -> Self {
        Self { old: old.into(), new: new.into(), rules: Vec::new() }
    }

    pub fn group(&self, id: &GroupId) -> GroupId {
        match (&self.old, &self.new) {
            (ResourceId::Group(old), ResourceId::Group(new)) if old == id => new.clone(),
            _ => id.clone(),
        }
    }

    pub fn list(&self, id: &PrefixListId) -> PrefixListId {
        match (&self.old, &self.new) {
            (ResourceId::List(old), ResourceId::List(new)) if old == id => new.clone(),
            _ => id.clone(),
        }
    }

    pub fn rule(&self, rule: &Rule) -> Rule {
        let mut rule = rule.clone();
        match &mut rule.key.peer {
            Peer::Group(peer) => *peer = self.group(peer),
            Peer::PrefixList(peer) => *peer = self.list(peer),
            Peer::Net(_) | Peer::Unreadable(_) => {}
        }
        rule
    }

    /// `live` is a rule of `group`.
    pub(super) fn live(&self, group: &GroupId, live: &LiveRule) -> LiveRule {
        let mut bound = LiveRule { rule: self.rule(&live.rule), ..live.clone() };
        if self.old.group() == Some(group)
            && let Some((_, id)) = self.rules.iter().find(|(blank, _)| *blank == live.id)
        {
            bound.id = id.clone();
        }
        bound
    }

    /// Fills the blanks in the reviewed body of a call on `resource`. Only fields that hold an ID are touched, so
    /// a description that reads like a blank stays as it is.
    pub fn body(&self, resource: &ResourceId, body: &str) -> String {
        let mut ids = HashMap::from([(self.old.to_string(), self.new.to_string())]);
        if *resource == self.old {
            ids.extend(self.rules.iter().map(|(blank, id)| (blank.to_string(), id.to_string())));
        }
        let mut fields = Vec::new();
        for field in body.split('&') {
            if let Some((name, value)) = field.split_once('=')
                && holds_an_id(name)
                && let Some(id) = ids.get(value)
            {
                fields.push(format!("{name}={id}"));
            } else {
                fields.push(field.to_owned());
            }
        }
        fields.join("&")
    }
}

/// Such as `GroupId` or `SecurityGroupRuleId.1`.
fn holds_an_id(field_name: &str) -> bool {
    field_name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').ends_with("Id")
}
