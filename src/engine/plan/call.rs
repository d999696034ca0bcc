//! One API call as data. Its request is built from its effects, so what is previewed, sent, journalled and looked
//! for afterwards is one value.

use crate::engine::Change;
use crate::model::marks::Marks;
use crate::model::{Direction, GroupId, PrefixListId, ResourceId, RuleId, Tags};

/// The kind of API call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiRequest {
    CreateGroup,
    Authorize(Direction),
    Modify,
    DescribeByProperties(Direction),
    DescribeById(Direction),
    SetTags,
    RemoveTags,
    Revoke(Direction),
    DeleteGroup,
    /// AWS makes one list for one token, however often it is sent.
    CreateList {
        token: u64,
    },
    /// AWS refuses it unless the list is at this version.
    ModifyEntries {
        version: i64,
    },
    ResizeList,
    DeleteList,
    SetGroups,
    CreateAclEntry,
    DeleteAclEntry,
}

impl ApiRequest {
    pub fn action(self) -> &'static str {
        match self {
            Self::CreateGroup => "CreateSecurityGroup",
            Self::Authorize(direction) => {
                direction.pick("AuthorizeSecurityGroupIngress", "AuthorizeSecurityGroupEgress")
            }
            Self::Modify => "ModifySecurityGroupRules",
            Self::DescribeByProperties(direction) | Self::DescribeById(direction) => direction
                .pick("UpdateSecurityGroupRuleDescriptionsIngress", "UpdateSecurityGroupRuleDescriptionsEgress"),
            Self::SetTags => "CreateTags",
            Self::RemoveTags => "DeleteTags",
            Self::Revoke(direction) => direction.pick("RevokeSecurityGroupIngress", "RevokeSecurityGroupEgress"),
            Self::DeleteGroup => "DeleteSecurityGroup",
            Self::CreateList { .. } => "CreateManagedPrefixList",
            Self::ModifyEntries { .. } | Self::ResizeList => "ModifyManagedPrefixList",
            Self::DeleteList => "DeleteManagedPrefixList",
            Self::SetGroups => "ModifyNetworkInterfaceAttribute",
            Self::CreateAclEntry => "CreateNetworkAclEntry",
            Self::DeleteAclEntry => "DeleteNetworkAclEntry",
        }
    }

    /// Whether AWS would overwrite what someone else has put there, so that it takes a read just before.
    pub fn overwrites(self) -> bool {
        matches!(self, Self::SetGroups | Self::DeleteAclEntry)
    }

    /// The refusals that only mean that someone else was there first, so that a new plan may work.
    pub const OVERTAKEN: [&str; 3] = ["PrefixListVersionMismatch", "IncorrectState", "NetworkAclEntryAlreadyExists"];
}

/// Something that calls bring about, and that others must wait for. It holds once every call that gives it has landed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Precondition {
    /// AWS has made the resource, so its blank can be filled.
    Exists(ResourceId),
    /// The resource has room for what is to come.
    Room(ResourceId),
    /// All that only adds access is in.
    Granted,
    /// All that moves access in one step has moved.
    Adjusted,
    /// Nothing refers to the resource any more.
    Released(ResourceId),
    /// The resource's calls have landed, up to the one with this number.
    Turn(ResourceId, usize),
    /// The list has the size that the calls on groups count on.
    Sized(PrefixListId),
    /// The group's rules admit what the removals that make room will stop admitting.
    Widened(GroupId),
    /// The group has the rules that it is meant to have, and no others.
    Complete(GroupId),
}

impl Precondition {
    /// Whether a read must show it, or AWS's word will do. Waiting to see room would lengthen a gap in access.
    pub fn must_be_seen(&self) -> bool {
        !matches!(self, Self::Room(_))
    }
}

/// Orders the calls that do not depend on each other: what is hardest to take back goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallPhase {
    Block,
    Create,
    Size,
    Widen,
    MakeRoom,
    Grant,
    Unblock,
    Adjust,
    Swap,
    Label,
    TagRule,
    Tag,
    Withdraw,
    Resize,
    Delete,
}

/// One API call, with what it changes and where it stands in the plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub request: ApiRequest,
    /// What it changes if it lands: at least one thing, and all of one resource.
    pub effects: Vec<Change>,
    pub phase: CallPhase,
    pub needs: Vec<Precondition>,
    pub gives: Vec<Precondition>,
    /// The marks that it sets or removes, beside any tags that its effects change.
    pub marks: Marks,
}

impl Call {
    /// The call needs every staged group and list that its rules name.
    pub fn new(request: ApiRequest, phase: CallPhase, effects: Vec<Change>) -> Self {
        let own = effects.first().filter(|effect| !effect.creates()).map(Change::resource);
        let peers = effects.iter().filter_map(|effect| effect.after()?.key.peer.resource());
        let blanks: Vec<Precondition> =
            own.into_iter().chain(peers).filter(ResourceId::is_staged).map(Precondition::Exists).collect();
        Self { request, effects, phase, needs: Vec::new(), gives: Vec::new(), marks: Marks::new() }.needing(blanks)
    }

    pub fn needing(self, facts: impl IntoIterator<Item = Precondition>) -> Self {
        Self { needs: joined(self.needs, facts), ..self }
    }

    pub fn giving(self, facts: impl IntoIterator<Item = Precondition>) -> Self {
        Self { gives: joined(self.gives, facts), ..self }
    }

    /// Ties it to the order of the whole plan: what adds access, then what moves it, then what removes it.
    pub fn in_step(self) -> Self {
        match self.phase {
            CallPhase::Grant => self.giving([Precondition::Granted]),
            CallPhase::Adjust | CallPhase::Swap => {
                self.needing([Precondition::Granted]).giving([Precondition::Adjusted])
            }
            CallPhase::Withdraw => self.needing([Precondition::Granted, Precondition::Adjusted]),
            _ => self,
        }
    }

    pub fn with_effects(&self, effects: Vec<Change>) -> Self {
        Self {
            request: self.request,
            effects,
            phase: self.phase,
            needs: self.needs.clone(),
            gives: self.gives.clone(),
            marks: self.marks.clone(),
        }
    }

    pub fn resource(&self) -> ResourceId {
        self.effects.first().map(Change::resource).unwrap_or_default()
    }

    pub fn action(&self) -> &'static str {
        self.request.action()
    }

    /// Whether its body has a blank, for an ID that an earlier call will bring.
    pub fn has_blanks(&self) -> bool {
        self.needs.iter().any(|fact| matches!(fact, Precondition::Exists(_)))
    }

    /// Description updates are never dry-run: some emulators ignore the flag and make the change.
    pub fn can_dry_run(&self) -> bool {
        !self.has_blanks() && !matches!(self.request, ApiRequest::DescribeByProperties(_) | ApiRequest::DescribeById(_))
    }
}

fn joined(mut facts: Vec<Precondition>, more: impl IntoIterator<Item = Precondition>) -> Vec<Precondition> {
    facts.extend(more);
    facts.sort_unstable();
    facts.dedup();
    facts
}

/// What a reply or a read tells of a call.
#[derive(Clone, Debug, Default)]
pub struct Receipt {
    pub request_id: Option<String>,
    /// The group or list that it created.
    pub made: Option<ResourceId>,
    /// One for each effect; or for a new group, one for each rule that it was expected to come with.
    pub rule_ids: Vec<Option<RuleId>>,
}

/// The calls that turn one set of tags into another. `effect` makes the change between two such sets.
pub fn tag_calls(before: &Tags, after: &Tags, effect: impl Fn(Tags, Tags) -> Change) -> Vec<Call> {
    // Removing comes first, so that a resource at its limit of tags has room.
    let between: Tags = before.iter().filter(|(key, _)| after.get(key).is_some()).collect();
    let steps = [(ApiRequest::RemoveTags, before, &between), (ApiRequest::SetTags, &between, after)];
    let mut calls = Vec::new();
    for (request, old, new) in steps {
        if old != new {
            let effect = effect(old.clone(), new.clone());
            let phase = if effect.rule().is_some() { CallPhase::TagRule } else { CallPhase::Tag };
            calls.push(Call::new(request, phase, vec![effect]));
        }
    }
    calls
}
