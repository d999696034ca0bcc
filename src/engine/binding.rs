//! Puts one resource in the place of another: the one that AWS made for a blank, or a blank for one that is gone.

use crate::model::{GroupId, LiveRule, Peer, PrefixListId, ResourceId, Rule, RuleId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    pub old: ResourceId,
    pub new: ResourceId,
    /// The same for the rules that EC2 gave the new group.
    pub rules: Vec<(RuleId, RuleId)>,
}

impl Binding {
    pub fn new(old: impl Into<ResourceId>, new: impl Into<ResourceId>) -> Self {
        Self { old: old.into(), new: new.into(), rules: Vec::new() }
    }

    pub fn group(&self, id: &GroupId) -> GroupId {
        self.new.group().filter(|_| self.old.group() == Some(id)).unwrap_or(id).clone()
    }

    pub fn list(&self, id: &PrefixListId) -> PrefixListId {
        self.new.list().filter(|_| self.old.list() == Some(id)).unwrap_or(id).clone()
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
        let named = self.rules.iter().find(|(blank, _)| self.old.group() == Some(group) && *blank == live.id);
        LiveRule { id: named.map_or(&live.id, |(_, id)| id).clone(), rule: self.rule(&live.rule), ..live.clone() }
    }

    /// Fills the blanks in the reviewed body of a call on `resource`. Only fields that hold an ID are touched, so
    /// a description that reads like a blank stays as it is.
    pub fn body(&self, resource: &ResourceId, body: &str) -> String {
        let rules = self.rules.iter().filter(|_| *resource == self.old);
        let mut blanks: Vec<_> = rules.map(|(blank, id)| (blank.to_string(), id.to_string())).collect();
        blanks.push((self.old.to_string(), self.new.to_string()));
        let fill = |field: &str| {
            let (name, value) = field.split_once('=')?;
            let holds_id = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').ends_with("Id");
            blanks.iter().find(|(blank, _)| holds_id && blank == value).map(|(_, id)| format!("{name}={id}"))
        };
        body.split('&').map(|field| fill(field).unwrap_or_else(|| field.to_owned())).collect::<Vec<_>>().join("&")
    }
}
