//! How rules, groups and edits are stored. Drafts, journals and snapshots share these shapes, so a field
//! may be added here with a default, but never renamed or removed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, ToSmolStr};

use crate::engine::{Change, Edit, Origin};
use crate::model::{AccountId, Direction, Group, GroupId, Known, LiveRule, Rule, RuleId, Tags, VpcId, WireRule};

type TagMap = BTreeMap<String, String>;

fn tag_map(tags: &Tags) -> TagMap {
    tags.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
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
    fn read(self) -> LiveRule {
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
}

impl From<&Change> for ChangeShape {
    fn from(change: &Change) -> Self {
        match change {
            Change::Add(rule) => Self::Add(rule.into()),
            Change::Update { before, after } => Self::Update { before: before.into(), after: after.into() },
            Change::Remove(before) => Self::Remove(before.into()),
            Change::CreateGroup(group) => Self::CreateGroup((&**group).into()),
            Change::DeleteGroup(group) => Self::DeleteGroup((&**group).into()),
            Change::TagGroup { before, after } => Self::TagGroup { before: tag_map(before), after: tag_map(after) },
        }
    }
}

impl From<ChangeShape> for Change {
    fn from(shape: ChangeShape) -> Self {
        match shape {
            ChangeShape::Add(rule) => Self::Add(rule.read().rule),
            ChangeShape::Update { before, after } => Self::Update { before: before.read(), after: after.read().rule },
            ChangeShape::Remove(before) => Self::Remove(before.read()),
            ChangeShape::CreateGroup(group) => Self::CreateGroup(Box::new(group.into())),
            ChangeShape::DeleteGroup(group) => Self::DeleteGroup(Box::new(group.into())),
            ChangeShape::TagGroup { before, after } => {
                Self::TagGroup { before: before.into_iter().collect(), after: after.into_iter().collect() }
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct EditShape {
    group: String,
    staged_at: Timestamp,
    change: ChangeShape,
    #[serde(default, skip_serializing_if = "is_default")]
    pruned: bool,
}

impl From<&Edit> for EditShape {
    fn from(edit: &Edit) -> Self {
        Self {
            group: edit.group.to_string(),
            staged_at: edit.staged_at,
            change: (&edit.change).into(),
            pruned: edit.origin == Origin::Pruned,
        }
    }
}

impl From<EditShape> for Edit {
    fn from(shape: EditShape) -> Self {
        let origin = if shape.pruned { Origin::Pruned } else { Origin::Asked };
        Edit::new(GroupId::new(shape.group), shape.change.into(), shape.staged_at).with_origin(origin)
    }
}
