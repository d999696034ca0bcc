//! One staged edit: a before/after pair, so that it can be merged, checked and reversed.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;

use super::kinds::{GroupChange, GroupOp, Kind, RuleChange, RuleOp};
use crate::model::{GroupId, LiveRule, Peer, ResourceId, Rule, RuleId, Snapshot, Tags};

/// One variant for each kind of resource. What a kind does is in its file under `kinds`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Rule(RuleChange),
    Group(GroupChange),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Add,
    Change,
    Remove,
}

impl Change {
    pub fn of_rule(group: &GroupId, op: RuleOp) -> Self {
        Self::Rule(RuleChange { group: group.clone(), op })
    }

    pub fn of_group(group: &GroupId, op: GroupOp) -> Self {
        Self::Group(GroupChange { group: group.clone(), op })
    }

    /// The change that turns one state of a rule into another, if they differ.
    pub fn between(group: &GroupId, before: Option<LiveRule>, after: Option<Rule>) -> Option<Self> {
        RuleOp::between(before, after).map(|op| Self::of_rule(group, op))
    }

    pub(super) fn kind(&self) -> &dyn Kind {
        match self {
            Self::Rule(change) => change,
            Self::Group(change) => change,
        }
    }

    pub fn resource(&self) -> ResourceId {
        self.kind().resource()
    }

    pub fn verb(&self) -> Verb {
        self.kind().verb()
    }

    /// Whether a read shows this change as made, and if so the IDs of what it made.
    pub fn seen_in(&self, snapshot: &Snapshot) -> Option<super::Receipt> {
        self.kind().seen_in(snapshot)
    }

    pub fn bound(&self, binding: &Binding) -> Self {
        self.kind().bound(binding)
    }

    /// Whether the two change the same thing, so that their order matters.
    pub fn clashes_with(&self, other: &Change) -> bool {
        self.kind().builds_on(other) || other.kind().builds_on(self)
    }

    pub fn rule_op(&self) -> Option<(&GroupId, &RuleOp)> {
        if let Self::Rule(RuleChange { group, op }) = self { Some((group, op)) } else { None }
    }

    pub fn group_op(&self) -> Option<&GroupOp> {
        if let Self::Group(change) = self { Some(&change.op) } else { None }
    }

    pub fn before(&self) -> Option<&LiveRule> {
        self.rule_op()?.1.before()
    }

    pub fn after(&self) -> Option<&Rule> {
        self.rule_op()?.1.after()
    }

    /// The ID of the rule or resource that it changes, with its tags before and after.
    pub fn retagging(&self) -> Option<(String, &Tags, &Tags)> {
        match self {
            Self::Rule(RuleChange { op: RuleOp::Update { before, after }, .. }) => {
                Some((before.id.to_string(), &before.rule.tags, &after.tags))
            }
            Self::Group(GroupChange { group, op: GroupOp::Tag { before, after } }) => {
                Some((group.to_string(), before, after))
            }
            _ => None,
        }
    }

    /// The rule concerned, as it will be or last was.
    pub fn rule(&self) -> Option<&Rule> {
        self.after().or(self.before().map(|before| &before.rule))
    }
}

/// A change that took effect, with the ID that it gave a new rule where that is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Landed {
    pub change: Change,
    pub rule_id: Option<RuleId>,
}

/// Puts one group in the place of another: the one that AWS made for a blank, or a blank for one that is gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    pub old: GroupId,
    pub new: GroupId,
    /// The same for the rules that EC2 gave the new group.
    pub rules: Vec<(RuleId, RuleId)>,
}

impl Binding {
    pub fn new(old: &GroupId, new: &GroupId) -> Self {
        Self { old: old.clone(), new: new.clone(), rules: Vec::new() }
    }

    pub fn group(&self, id: &GroupId) -> GroupId {
        if *id == self.old { self.new.clone() } else { id.clone() }
    }

    pub fn rule(&self, rule: &Rule) -> Rule {
        let mut rule = rule.clone();
        if let Peer::Group(peer) = &mut rule.key.peer {
            *peer = self.group(peer);
        }
        rule
    }

    /// `live` is a rule of `group`.
    pub(super) fn live(&self, group: &GroupId, live: &LiveRule) -> LiveRule {
        let named = self.rules.iter().find(|(blank, _)| *group == self.old && *blank == live.id);
        LiveRule { id: named.map_or(&live.id, |(_, id)| id).clone(), rule: self.rule(&live.rule), ..live.clone() }
    }

    /// Fills the blanks in the reviewed body of a call on `resource`. Only fields that hold an ID are touched, so
    /// a description that reads like a blank stays as it is.
    pub fn body(&self, resource: &ResourceId, body: &str) -> String {
        let rules = self.rules.iter().filter(|_| resource.group() == Some(&self.old));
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

/// Derived from the edit's content, so two processes agree on it without talking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EditId(u64);

impl fmt::Display for EditId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "e{:012x}", self.0 >> 16)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Someone asked for this very change.
    #[default]
    Asked,
    /// A removal that only follows from an `exact` file leaving the rule out.
    Pruned,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    id: EditId,
    pub change: Change,
    pub staged_at: Timestamp,
    pub origin: Origin,
}

impl Edit {
    /// The start of an ID will do for it, from this many characters.
    pub const SHORTEST_ID: usize = 7;

    pub fn new(change: Change, staged_at: Timestamp) -> Self {
        let mut hasher = DefaultHasher::new();
        change.kind().fingerprint(&mut hasher);
        staged_at.hash(&mut hasher);
        Self { id: EditId(hasher.finish()), change, staged_at, origin: Origin::Asked }
    }

    pub fn id(&self) -> EditId {
        self.id
    }

    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// The same edit, as old as it was, with other content.
    pub fn revised(&self, change: Change) -> Self {
        Self { origin: self.origin, ..Self::new(change, self.staged_at) }
    }
}
