//! One staged edit: a before/after pair, so that it can be merged, checked and reversed.

use std::fmt;

use jiff::Timestamp;

use super::kinds::{
    AclChange, AttachmentChange, ChangeKind, GroupChange, GroupOp, ListChange, ListOp, MarkChange, RuleChange, RuleOp,
};
use super::{IdBinding, Provenance, fingerprint};
use crate::model::{GroupId, ListEntry, LiveRule, PrefixList, PrefixListId, ResourceId, Rule, RuleId, Snapshot, Tags};

/// One variant for each kind of resource. What a kind does is in its file under `kinds`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Rule(RuleChange),
    Group(GroupChange),
    List(ListChange),
    Attachment(AttachmentChange),
    Acl(AclChange),
    Mark(MarkChange),
}

/// Whether a change adds, alters or removes something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeVerb {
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

    pub fn of_list(list: &PrefixListId, op: ListOp) -> Self {
        Self::List(ListChange { list: list.clone(), op, version: None })
    }

    /// The change that turns one state of a rule into another, if the two differ.
    pub fn between(group: &GroupId, before: Option<LiveRule>, after: Option<Rule>) -> Option<Self> {
        RuleOp::between(before, after).map(|op| Self::of_rule(group, op))
    }

    pub(super) fn kind(&self) -> &dyn ChangeKind {
        match self {
            Self::Rule(change) => change,
            Self::Group(change) => change,
            Self::List(change) => change,
            Self::Attachment(change) => change,
            Self::Acl(change) => change,
            Self::Mark(change) => change,
        }
    }

    pub fn resource(&self) -> ResourceId {
        self.kind().resource()
    }

    pub fn verb(&self) -> ChangeVerb {
        self.kind().verb()
    }

    /// The part of its resource that it changes, for a message.
    pub fn subject(&self) -> String {
        self.kind().subject()
    }

    /// Whether it makes a resource, whose ID AWS will choose.
    pub fn creates(&self) -> bool {
        match self {
            Self::Group(change) => matches!(change.op, GroupOp::Create(_)),
            Self::List(change) => matches!(change.op, ListOp::Create(_)),
            Self::Rule(_) | Self::Attachment(_) | Self::Acl(_) | Self::Mark(_) => false,
        }
    }

    pub fn deletes(&self) -> bool {
        match self {
            Self::Group(change) => matches!(change.op, GroupOp::Delete(_)),
            Self::List(change) => matches!(change.op, ListOp::Delete(_)),
            Self::Rule(_) | Self::Attachment(_) | Self::Acl(_) | Self::Mark(_) => false,
        }
    }

    /// Whether it creates a group or list with the name of the one that `earlier` deleted.
    pub fn remakes(&self, earlier: &Change) -> bool {
        self.creates() && earlier.deletes() && self.kind().builds_on(earlier)
    }

    /// Whether AWS refuses it with this code when the change is already in place.
    pub fn is_noop_error(&self, code: &str) -> bool {
        self.kind().noop_error_codes().contains(&code)
    }

    /// Whether a read shows the very state that it starts from.
    pub fn starts_from(&self, read: &Snapshot) -> bool {
        self.kind().starts_from(read)
    }

    /// Why AWS gave up on it after accepting it, if a read says so.
    pub fn failure_in(&self, read: &Snapshot) -> Option<String> {
        self.kind().failure_in(read)
    }

    /// Whether a read shows this change as made, and if so the IDs of what it made.
    pub fn seen_in(&self, snapshot: &Snapshot) -> Option<super::Receipt> {
        self.kind().seen_in(snapshot)
    }

    pub fn bound(&self, binding: &IdBinding) -> Self {
        self.kind().bound(binding)
    }

    /// Whether the two change the same thing, so that their order matters.
    pub fn clashes_with(&self, other: &Change) -> bool {
        self.kind().builds_on(other) || other.kind().builds_on(self)
    }

    pub fn before(&self) -> Option<&LiveRule> {
        match self {
            Self::Rule(change) => change.op.before(),
            Self::Group(_) | Self::List(_) | Self::Attachment(_) | Self::Acl(_) | Self::Mark(_) => None,
        }
    }

    pub fn after(&self) -> Option<&Rule> {
        match self {
            Self::Rule(change) => change.op.after(),
            Self::Group(_) | Self::List(_) | Self::Attachment(_) | Self::Acl(_) | Self::Mark(_) => None,
        }
    }

    /// The entry of a prefix list that it adds or removes.
    pub fn list_entry(&self) -> Option<&ListEntry> {
        match self {
            Self::List(change) => change.op.entry(),
            Self::Rule(_) | Self::Group(_) | Self::Attachment(_) | Self::Acl(_) | Self::Mark(_) => None,
        }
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

    /// When the rule or block that it results in will end, if that is temporary.
    pub fn expiry(&self) -> Option<Timestamp> {
        match self {
            Self::Rule(change) => change.op.after()?.tags.expiry(),
            Self::Acl(change) if change.adds() => change.until,
            Self::Mark(change) => change.retimed_block()?.1.until,
            Self::Acl(_) | Self::Group(_) | Self::List(_) | Self::Attachment(_) => None,
        }
    }

    /// The temporary rule that it gives a later expiry, as that will be.
    pub fn extended_rule(&self) -> Option<&Rule> {
        let before = &self.before()?.rule;
        let after = self.after()?;
        let is_later = after.tags.expiry()? > before.tags.expiry()?;
        (is_later && before.key == after.key).then_some(after)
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

/// Derived from the edit's content, so two processes agree on it without talking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EditId(u64);

impl fmt::Display for EditId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "e{:012x}", self.0 >> 16)
    }
}

/// How an edit follows from what the user asked for. Some dangers depend on that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum EditOrigin {
    /// Someone asked for this very change.
    #[default]
    Asked,
    /// A removal that only follows from an `exact` file leaving the rule out.
    Pruned,
    /// A resize that only follows from the entries that are staged.
    Implied,
    /// An addition that only follows from what a source says.
    Followed,
    /// A removal that only follows from a source having lost the range, one of so many.
    Dropped { of: usize },
    /// The same, where the source has lost most of its addresses. Joined ranges can hide that from a count.
    Shrunk,
    /// It admits so many addresses more than were asked for, to save room.
    Widened { by: u128 },
    /// A removal of a rule that admits more than the address that was searched for.
    Swept,
    /// An addition by a source that has many times the addresses that it had.
    Grown,
    /// The removal of a source's address that has only moved, as a laptop's does.
    Moved,
    /// It names a public address because flow logs showed that address.
    Pinned,
}

impl EditOrigin {
    pub fn is_added_by_a_source(self) -> bool {
        matches!(self, Self::Followed | Self::Grown)
    }

    pub fn is_removed_by_a_source(self) -> bool {
        matches!(self, Self::Dropped { .. } | Self::Shrunk | Self::Moved)
    }
}

/// A change in a draft or a plan, with when and why it was staged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    id: EditId,
    pub change: Change,
    pub staged_at: Timestamp,
    pub origin: EditOrigin,
    pub provenance: Provenance,
    /// Who wrote the change file that it came from, as that file says.
    pub author: Option<String>,
    /// The client token that a change file's payload has for this creation of a prefix list.
    reviewed_token: Option<u64>,
}

impl Edit {
    /// The start of an ID will do for it, from this many characters.
    pub const SHORTEST_ID: usize = 7;

    pub fn new(change: Change, staged_at: Timestamp) -> Self {
        let id = EditId(fingerprint::of_edit(&change, staged_at));
        Self {
            id,
            change,
            staged_at,
            origin: EditOrigin::Asked,
            provenance: Provenance::ByHand,
            author: None,
            reviewed_token: None,
        }
    }

    pub fn id(&self) -> EditId {
        self.id
    }

    pub fn is_by_hand(&self) -> bool {
        self.provenance == Provenance::ByHand
    }

    pub fn with_origin(self, origin: EditOrigin) -> Self {
        Self { origin, ..self }
    }

    /// The same edit, as old as it was, with other content.
    pub fn revised(&self, change: Change) -> Self {
        if change == self.change {
            return self.clone();
        }
        Self {
            origin: self.origin,
            provenance: self.provenance.clone(),
            author: self.author.clone(),
            reviewed_token: self.reviewed_token,
            ..Self::new(change, self.staged_at)
        }
    }

    pub fn with_client_token(self, token: u64) -> Self {
        Self { reviewed_token: Some(token), ..self }
    }

    /// The idempotency token of the call in which this edit creates `list`.
    pub fn client_token(&self, list: &PrefixList) -> u64 {
        self.reviewed_token.unwrap_or_else(|| fingerprint::of_list_creation(list, self.staged_at))
    }
}
