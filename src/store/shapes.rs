//! How rules, groups and edits are stored. Drafts, journals and snapshots share these shapes, so a field
//! may be added here with a default, but never renamed or removed.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, ToSmolStr};

use super::StoreError;
use super::network_shapes::{AclEntryShape, ListEntryShape, ListShape};
use crate::engine::{
    AclChange, AclOp, AttachmentChange, Change, Edit, EditOrigin, GroupOp, ListChange, ListOp, MarkChange, Provenance,
    RuleOp, RunCause, RunTerms, UnfinishedRun,
};
use crate::model::marks::Note;
use crate::model::{
    AccountId, AclId, Direction, FleetRunId, Group, GroupId, InterfaceId, Known, LiveRule, PrefixListId, ResourceId,
    Rule, RuleId, RunId, Site, Tags, VpcId, WireRule,
};

pub type TagMap = BTreeMap<String, String>;

pub fn tag_map(tags: &Tags) -> TagMap {
    tags.with_marks().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(remote = "Direction", rename_all = "lowercase")]
pub enum DirectionShape {
    In,
    Out,
}

#[derive(Serialize, Deserialize)]
pub struct RuleShape {
    #[serde(default, skip_serializing_if = "is_default")]
    id: SmolStr,
    #[serde(with = "DirectionShape")]
    direction: Direction,
    protocol: SmolStr,
    #[serde(default, skip_serializing_if = "is_default")]
    ports: Option<(i32, i32)>,
    peer: SmolStr,
    #[serde(default, skip_serializing_if = "is_default")]
    peer_account: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    description: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "is_default")]
    tags: TagMap,
    #[serde(default, skip_serializing_if = "is_default")]
    host_bits: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    link_gone: bool,
}

impl From<&LiveRule> for RuleShape {
    fn from(LiveRule { id, rule, has_host_bits, link_is_gone }: &LiveRule) -> Self {
        Self {
            id: id.to_smolstr(),
            direction: rule.key.direction,
            protocol: rule.key.traffic.protocol().into(),
            ports: rule.key.traffic.wire_ports(),
            peer: rule.key.peer.to_smolstr(),
            peer_account: rule.peer_account.as_ref().map(|account| account.as_str().into()),
            description: rule.description.clone(),
            tags: tag_map(&rule.tags),
            host_bits: *has_host_bits,
            link_gone: *link_is_gone,
        }
    }
}

impl From<&Rule> for RuleShape {
    fn from(rule: &Rule) -> Self {
        Self::from(&LiveRule::new(RuleId::new(""), rule.clone()))
    }
}

impl RuleShape {
    pub fn read(self) -> LiveRule {
        let (from_port, to_port) = self.ports.unzip();
        let wire = WireRule {
            id: &self.id,
            direction: self.direction,
            protocol: &self.protocol,
            from_port,
            to_port,
            peer: &self.peer,
            peer_account: self.peer_account.as_deref(),
            peering_status: None,
            description: self.description.as_deref(),
            tags: self.tags.into_iter().collect(),
        };
        LiveRule { has_host_bits: self.host_bits, link_is_gone: self.link_gone, ..wire.read() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct GroupShape {
    id: String,
    name: String,
    description: String,
    vpc: Option<String>,
    owner: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    tags: TagMap,
    #[serde(default, skip_serializing_if = "is_default")]
    max_rules: Option<u32>,
    rules: Option<Vec<RuleShape>>,
}

impl From<&Group> for GroupShape {
    fn from(group: &Group) -> Self {
        Self {
            id: group.id.to_string(),
            name: group.name.clone(),
            description: group.description.clone(),
            vpc: group.vpc.as_ref().map(ToString::to_string),
            owner: group.owner.as_ref().map(ToString::to_string),
            tags: tag_map(&group.tags),
            max_rules: group.max_rules,
            rules: group.rules.get().map(|rules| rules.iter().map(RuleShape::from).collect()),
        }
    }
}

impl From<GroupShape> for Group {
    fn from(shape: GroupShape) -> Self {
        let group = Group {
            id: GroupId::new(shape.id),
            name: shape.name,
            description: shape.description,
            vpc: shape.vpc.map(VpcId::new),
            owner: shape.owner.map(AccountId::new),
            tags: shape.tags.into_iter().collect(),
            max_rules: shape.max_rules,
            rules: Known::Unread,
        };
        match shape.rules {
            Some(rules) => group.with_rules(rules.into_iter().map(RuleShape::read).collect()),
            None => group,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeShape {
    Add(RuleShape),
    Update { before: RuleShape, after: RuleShape },
    Remove(RuleShape),
    CreateGroup(GroupShape),
    DeleteGroup(GroupShape),
    TagGroup { before: TagMap, after: TagMap },
    CreateList(ListShape),
    DeleteList(ListShape),
    ResizeList { before: u32, after: u32 },
    AddEntry { entry: ListEntryShape, version: Option<i64> },
    RemoveEntry { entry: ListEntryShape, version: Option<i64> },
    SetGroups { before: Vec<String>, after: Vec<String>, exclusive: bool },
    Block(DenyShape),
    RestoreBlock(DenyShape),
    Unblock(DenyShape),
    Mark { before: TagMap, after: TagMap },
}

#[derive(Serialize, Deserialize)]
pub struct DenyShape {
    #[serde(flatten)]
    entry: AclEntryShape,
    #[serde(default, skip_serializing_if = "is_default")]
    until: Option<Timestamp>,
    /// As the value of a mark.
    #[serde(default, skip_serializing_if = "is_default")]
    note: Option<String>,
}

impl From<&AclChange> for DenyShape {
    fn from(change: &AclChange) -> Self {
        Self { entry: (&change.entry).into(), until: change.until, note: change.note.as_ref().map(Note::value) }
    }
}

impl From<&Change> for ChangeShape {
    fn from(change: &Change) -> Self {
        match change {
            Change::Rule(change) => match &change.op {
                RuleOp::Add(rule) => Self::Add(rule.into()),
                RuleOp::Update { before, after } => Self::Update { before: before.into(), after: after.into() },
                RuleOp::Remove(before) => Self::Remove(before.into()),
            },
            Change::Group(change) => match &change.op {
                GroupOp::Create(group) => Self::CreateGroup((&**group).into()),
                GroupOp::Delete(group) => Self::DeleteGroup((&**group).into()),
                GroupOp::Tag { before, after } => Self::TagGroup { before: tag_map(before), after: tag_map(after) },
            },
            Change::List(change) => match &change.op {
                ListOp::Create(list) => Self::CreateList((&**list).into()),
                ListOp::Delete(list) => Self::DeleteList((&**list).into()),
                &ListOp::Resize { before, after } => Self::ResizeList { before, after },
                ListOp::Add(entry) => Self::AddEntry { entry: entry.into(), version: change.version },
                ListOp::Remove(entry) => Self::RemoveEntry { entry: entry.into(), version: change.version },
            },
            Change::Attachment(change) => Self::SetGroups {
                before: change.before.iter().map(ToString::to_string).collect(),
                after: change.after.iter().map(ToString::to_string).collect(),
                exclusive: change.is_exclusive,
            },
            Change::Acl(change) => match change.op {
                AclOp::Block => Self::Block(change.into()),
                AclOp::Restore => Self::RestoreBlock(change.into()),
                AclOp::Remove => Self::Unblock(change.into()),
            },
            Change::Mark(change) => Self::Mark { before: change.before.clone(), after: change.after.clone() },
        }
    }
}

impl ChangeShape {
    /// The ID of its resource is stored beside it.
    pub fn read(self, resource: &str) -> Change {
        let id = GroupId::new(resource);
        let of_rule = |op| Change::of_rule(&id, op);
        let of_group = |op| Change::of_group(&id, op);
        let of_entry = |op, version| Change::List(ListChange { list: PrefixListId::new(resource), op, version });
        let of_list = |op| of_entry(op, None);
        let of_acl = |DenyShape { entry, until, note }, op| {
            let note = note.as_deref().and_then(Note::parse);
            Change::Acl(AclChange { acl: AclId::new(resource), entry: entry.into(), op, until, note })
        };
        match self {
            Self::Add(rule) => of_rule(RuleOp::Add(rule.read().rule)),
            Self::Update { before, after } => {
                of_rule(RuleOp::Update { before: before.read(), after: after.read().rule })
            }
            Self::Remove(before) => of_rule(RuleOp::Remove(before.read())),
            Self::CreateGroup(group) => of_group(GroupOp::Create(Box::new(group.into()))),
            Self::DeleteGroup(group) => of_group(GroupOp::Delete(Box::new(group.into()))),
            Self::CreateList(list) => of_list(ListOp::Create(Box::new(list.into()))),
            Self::DeleteList(list) => of_list(ListOp::Delete(Box::new(list.into()))),
            Self::ResizeList { before, after } => of_list(ListOp::Resize { before, after }),
            Self::AddEntry { entry, version } => of_entry(ListOp::Add(entry.into()), version),
            Self::RemoveEntry { entry, version } => of_entry(ListOp::Remove(entry.into()), version),
            Self::SetGroups { before, after, exclusive } => Change::Attachment(AttachmentChange {
                interface: InterfaceId::new(resource),
                before: before.into_iter().map(GroupId::new).collect(),
                after: after.into_iter().map(GroupId::new).collect(),
                is_exclusive: exclusive,
            }),
            Self::Block(entry) => of_acl(entry, AclOp::Block),
            Self::RestoreBlock(entry) => of_acl(entry, AclOp::Restore),
            Self::Unblock(entry) => of_acl(entry, AclOp::Remove),
            Self::Mark { before, after } => {
                Change::Mark(MarkChange { resource: ResourceId::of_any_kind(resource), before, after })
            }
            Self::TagGroup { before, after } => {
                of_group(GroupOp::Tag { before: before.into_iter().collect(), after: after.into_iter().collect() })
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "EditOrigin", rename_all = "snake_case")]
enum OriginShape {
    Asked,
    Pruned,
    Implied,
    Followed,
    Dropped { of: usize },
    Shrunk,
    Widened { by: u128 },
    Swept,
    Grown,
    Moved,
    Pinned,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunCauseShape {
    User,
    Revert,
    Expiry,
    Follow,
}

impl From<RunCause> for RunCauseShape {
    fn from(cause: RunCause) -> Self {
        match cause {
            RunCause::User => Self::User,
            RunCause::Revert => Self::Revert,
            RunCause::Expiry => Self::Expiry,
            RunCause::Follow => Self::Follow,
        }
    }
}

impl From<RunCauseShape> for RunCause {
    fn from(shape: RunCauseShape) -> Self {
        match shape {
            RunCauseShape::User => Self::User,
            RunCauseShape::Revert => Self::Revert,
            RunCauseShape::Expiry => Self::Expiry,
            RunCauseShape::Follow => Self::Follow,
        }
    }
}

/// An edit that was staged by hand has none.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ProvenanceShape {
    LeftOver(UnfinishedRunShape),
    HandedOver,
}

#[derive(Serialize, Deserialize)]
struct UnfinishedRunShape {
    run: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    fleet_run: Option<u64>,
    started: Timestamp,
    cause: RunCauseShape,
    #[serde(default, skip_serializing_if = "is_default")]
    confirm_seconds: Option<i64>,
    #[serde(default, skip_serializing_if = "is_default")]
    reason: Option<String>,
}

impl From<&UnfinishedRun> for UnfinishedRunShape {
    fn from(run: &UnfinishedRun) -> Self {
        Self {
            run: run.id.0,
            fleet_run: run.fleet.map(|fleet| fleet.0),
            started: run.started,
            cause: run.cause.into(),
            confirm_seconds: run.terms.window.map(|window| window.as_secs()),
            reason: run.terms.reason.clone(),
        }
    }
}

impl From<UnfinishedRunShape> for UnfinishedRun {
    fn from(shape: UnfinishedRunShape) -> Self {
        Self {
            id: RunId(shape.run),
            fleet: shape.fleet_run.map(FleetRunId),
            started: shape.started,
            cause: shape.cause.into(),
            terms: RunTerms {
                window: shape.confirm_seconds.map(SignedDuration::from_secs),
                reason: shape.reason,
                policy_override: None,
            },
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct EditShape {
    /// The ID of the resource, of whatever kind.
    group: String,
    staged_at: Timestamp,
    change: ChangeShape,
    #[serde(default, with = "OriginShape", skip_serializing_if = "is_default")]
    origin: EditOrigin,
    /// Version 1 has this in place of the origin.
    #[serde(default, skip_serializing)]
    pruned: bool,
    /// Only a draft has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provenance: Option<ProvenanceShape>,
    /// Only a draft has this too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    author: Option<String>,
}

impl EditShape {
    pub fn for_draft(edit: &Edit) -> Self {
        let provenance = match &edit.provenance {
            Provenance::ByHand => None,
            Provenance::LeftOver(run) => Some(ProvenanceShape::LeftOver(run.as_ref().into())),
            Provenance::HandedOver => Some(ProvenanceShape::HandedOver),
        };
        Self { provenance, author: edit.author.clone(), ..Self::from(edit) }
    }

    pub fn has_fields_of_a_draft(&self) -> bool {
        self.provenance.is_some() || self.author.is_some()
    }
}

impl From<&Edit> for EditShape {
    fn from(edit: &Edit) -> Self {
        Self {
            group: edit.change.resource().to_string(),
            staged_at: edit.staged_at,
            change: (&edit.change).into(),
            origin: edit.origin,
            pruned: false,
            provenance: None,
            author: None,
        }
    }
}

impl From<EditShape> for Edit {
    fn from(shape: EditShape) -> Self {
        let mut edit = Edit::new(shape.change.read(&shape.group), shape.staged_at);
        edit.origin = if shape.pruned { EditOrigin::Pruned } else { shape.origin };
        edit.author = shape.author;
        edit.provenance = match shape.provenance {
            None => Provenance::ByHand,
            Some(ProvenanceShape::LeftOver(run)) => Provenance::LeftOver(Arc::new(run.into())),
            Some(ProvenanceShape::HandedOver) => Provenance::HandedOver,
        };
        edit
    }
}

#[derive(Serialize, Deserialize)]
pub struct SiteShape {
    pub account: String,
    pub region: String,
    #[serde(default, skip_serializing_if = "is_default")]
    endpoint: Option<String>,
}

impl From<&Site> for SiteShape {
    fn from(site: &Site) -> Self {
        Self {
            account: site.account.to_string(),
            region: site.region.clone(),
            endpoint: site.endpoint.as_deref().map(without_login),
        }
    }
}

/// No stored file holds a secret.
fn without_login(endpoint: &str) -> String {
    if let Some((scheme, rest)) = endpoint.split_once("://")
        && let Some((_login, place)) = rest.rsplit_once('@')
    {
        return format!("{scheme}://{place}");
    }
    endpoint.to_owned()
}

impl SiteShape {
    pub fn read(&self) -> Site {
        Site::new(AccountId::new(&self.account), &self.region, self.endpoint.as_deref())
    }

    /// Refuses a file that was copied into the folder of another site.
    pub fn check(&self, expected: &Site, path: &Path) -> Result<(), StoreError> {
        let found = self.read();
        let expected = Self::from(expected).read();
        if found == expected {
            return Ok(());
        }
        Err(StoreError(format!("{} belongs to {found}, not to {expected}; move it away", path.display())))
    }
}
