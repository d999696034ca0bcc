//! One staged edit: a before/after pair, so that it can be merged, checked and reversed.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;

use crate::model::{Group, GroupId, LiveRule, Rule, Snapshot, Tags};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    Add(Rule),
    Update {
        before: LiveRule,
        after: Rule,
    },
    Remove(LiveRule),
    /// The group holds the rules that EC2 will give it.
    CreateGroup(Box<Group>),
    /// The group as it was when staged, rules and all.
    DeleteGroup(Box<Group>),
    TagGroup {
        before: Tags,
        after: Tags,
    },
}

impl Change {
    /// The change that turns one state of a rule into another, if they differ.
    pub fn between(before: Option<LiveRule>, after: Option<Rule>) -> Option<Self> {
        match (before, after) {
            (None, after) => after.map(Self::Add),
            (Some(before), None) => Some(Self::Remove(before)),
            (Some(before), Some(after)) => (!before.rule.same_as(&after)).then_some(Self::Update { before, after }),
        }
    }

    pub fn before(&self) -> Option<&LiveRule> {
        match self {
            Self::Update { before, .. } | Self::Remove(before) => Some(before),
            _ => None,
        }
    }

    pub fn after(&self) -> Option<&Rule> {
        match self {
            Self::Add(after) | Self::Update { after, .. } => Some(after),
            _ => None,
        }
    }

    /// The rule concerned, as it will be or last was.
    pub fn rule(&self) -> Option<&Rule> {
        self.after().or(self.before().map(|before| &before.rule))
    }

    /// The real group that a read shows for a creation.
    pub fn created_group<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a Group> {
        if let Self::CreateGroup(new) = self { twin_of(new, snapshot) } else { None }
    }

    /// Whether a read shows this change as made. Only the parts that it changes are compared.
    pub fn is_visible(&self, group: &GroupId, snapshot: &Snapshot) -> bool {
        let tags_match = |live: &Tags, before: &Tags, after: &Tags| {
            before.differing_keys(after).into_iter().all(|key| live.get(key) == after.get(key))
        };
        match (self, snapshot.group(group).filter(|group| group.rules.is_read())) {
            (Self::CreateGroup(_), _) => self.created_group(snapshot).is_some(),
            (Self::DeleteGroup(_), _) => snapshot.lacks(group),
            (_, None) => false,
            (Self::Add(rule), Some(group)) => group.rule_with_key(&rule.key).is_some_and(|live| {
                live.rule.could_have_description_of(rule) && tags_match(&live.rule.tags, &Tags::default(), &rule.tags)
            }),
            (Self::Update { before, after }, Some(group)) => group.rule(&before.id).is_some_and(|live| {
                (live.rule.key == after.key || before.rule.key == after.key)
                    && (live.rule.description == after.description || before.rule.description == after.description)
                    && tags_match(&live.rule.tags, &before.rule.tags, &after.tags)
            }),
            (Self::Remove(before), Some(group)) => group.rule(&before.id).is_none(),
            (Self::TagGroup { before, after }, Some(group)) => tags_match(&group.tags, before, after),
        }
    }
}

/// The real group with the name and VPC of a staged one.
pub fn twin_of<'a>(new: &Group, snapshot: &'a Snapshot) -> Option<&'a Group> {
    snapshot.groups_called(&new.name).into_iter().find(|live| !live.id.is_staged() && live.vpc == new.vpc)
}

/// Derived from the edit's content, so two processes agree on it without talking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EditId(u64);

impl fmt::Display for EditId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "e{:06x}", self.0 >> 40)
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
    pub group: GroupId,
    pub change: Change,
    pub staged_at: Timestamp,
    pub origin: Origin,
}

impl Edit {
    pub fn new(group: GroupId, change: Change, staged_at: Timestamp) -> Self {
        let id = EditId(fingerprint(&(&group, &change, staged_at)));
        Self { id, group, change, staged_at, origin: Origin::Asked }
    }

    pub fn id(&self) -> EditId {
        self.id
    }

    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// The same edit, as old as it was, with other content.
    pub fn revised(&self, group: GroupId, change: Change) -> Self {
        Self { origin: self.origin, ..Self::new(group, change, self.staged_at) }
    }

    /// Whether `word` is this edit's ID, or that of the rule it changes.
    pub fn is_called(&self, word: &str) -> bool {
        self.id.to_string() == word || self.change.before().is_some_and(|before| before.id.named() == Some(word))
    }

    /// Whether the edit cannot be sent until a staged group has its real ID.
    pub fn awaits_group(&self) -> bool {
        let peer = self.change.after().and_then(|after| after.key.peer.group());
        peer.is_some_and(GroupId::is_staged)
            || (self.group.is_staged() && !matches!(self.change, Change::CreateGroup(_)))
    }
}

pub fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
