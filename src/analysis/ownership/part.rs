//! The things within a resource that code can declare one by one: rules, entries, ACL rules and attachments.

use ipnet::IpNet;

use crate::model::{
    AclEntry, Direction, GroupId, ListEntry, LiveRule, ResourceId, Rule, RuleId, RuleKey, Snapshot, Tags, Traffic,
};

/// What tells a part from the others of its resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum PartKey {
    Rule(RuleKey),
    Entry(IpNet),
    AclRule(AclEntry),
    Attachment(GroupId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Part {
    pub key: PartKey,
    pub description: String,
}

/// Terraform knows some rules by their ID, so the same rule under a new ID is another rule to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RuleIdentity {
    Id(RuleId),
    /// AWS is about to give it a new ID.
    New,
    Unknown,
}

/// A part as AWS has it, or will have it.
#[derive(Clone, Debug)]
pub struct LivePart {
    pub part: Part,
    pub identity: RuleIdentity,
    pub tags: Tags,
}

impl PartKey {
    pub fn direction(&self) -> Option<Direction> {
        match self {
            Self::Rule(key) => Some(key.direction),
            Self::AclRule(entry) => Some(entry.direction),
            Self::Entry(_) | Self::Attachment(_) => None,
        }
    }

    pub fn traffic(&self) -> Option<Traffic> {
        match self {
            Self::Rule(key) => Some(key.traffic),
            Self::AclRule(entry) => Some(entry.traffic),
            Self::Entry(_) | Self::Attachment(_) => None,
        }
    }

    pub fn noun(&self) -> &'static str {
        match self {
            Self::Rule(_) => "rule",
            Self::Entry(_) => "entry",
            Self::AclRule(_) => "ACL rule",
            Self::Attachment(_) => "attachment",
        }
    }

    /// Such as `the rule "in tcp 22 bastion"`.
    pub fn label(&self, resource: &ResourceId, snapshot: &Snapshot) -> String {
        let text = match self {
            Self::Rule(key) => snapshot.rule_label(&Rule::new(key.clone()), &GroupId::new(resource.as_str())),
            Self::Entry(net) => net.to_string(),
            Self::AclRule(entry) => entry.to_string(),
            Self::Attachment(group) => return format!("the group {}", snapshot.group_label(group)),
        };
        format!("the {} \"{text}\"", self.noun())
    }

    pub fn is_in(&self, resource: &ResourceId, snapshot: &Snapshot) -> bool {
        match (self, resource) {
            (Self::Rule(key), ResourceId::Group(id)) => {
                snapshot.group(id).is_some_and(|group| group.rule_with_key(key).is_some())
            }
            (Self::Entry(net), ResourceId::List(id)) => snapshot.prefix_list(id).is_some_and(|list| list.has(net)),
            (Self::AclRule(entry), ResourceId::Acl(id)) => {
                snapshot.acl(id).is_some_and(|acl| acl.entries.contains(entry))
            }
            (Self::Attachment(group), ResourceId::Interface(id)) => {
                snapshot.interface(id).is_some_and(|interface| interface.groups.contains(group))
            }
            _ => false,
        }
    }
}

impl Part {
    pub fn plain(key: PartKey) -> Self {
        Self { key, description: String::new() }
    }

    pub fn of_rule(rule: &Rule) -> Self {
        Self { key: PartKey::Rule(rule.key.clone()), description: rule.description_text().to_owned() }
    }

    pub fn of_entry(entry: &ListEntry) -> Self {
        Self { key: PartKey::Entry(entry.net), description: entry.description_text().to_owned() }
    }

    pub fn as_rule(&self) -> Option<Rule> {
        let PartKey::Rule(key) = &self.key else { return None };
        Some(Rule::new(key.clone()).described(&self.description))
    }
}

impl LivePart {
    pub fn untagged(part: Part) -> Self {
        Self { part, identity: RuleIdentity::Unknown, tags: Tags::default() }
    }

    pub fn of_rule(live: &LiveRule) -> Self {
        let identity = match live.id.aws_id() {
            Some(_) => RuleIdentity::Id(live.id.clone()),
            None => RuleIdentity::Unknown,
        };
        Self { part: Part::of_rule(&live.rule), identity, tags: live.rule.tags.clone() }
    }
}

/// `None` if the snapshot does not have the resource's parts.
pub fn live_parts(resource: &ResourceId, snapshot: &Snapshot) -> Option<Vec<LivePart>> {
    let parts: Vec<Part> = match resource {
        ResourceId::Group(id) => return Some(snapshot.group(id)?.rules.get()?.iter().map(LivePart::of_rule).collect()),
        ResourceId::List(id) => {
            let list = snapshot.prefix_list(id).filter(|list| list.entries.is_read())?;
            list.all_entries().map(|entry| Part::of_entry(&entry)).collect()
        }
        ResourceId::Acl(id) => {
            let numbered = snapshot.acl(id)?.entries.iter().filter(|entry| entry.number < AclEntry::FINAL);
            numbered.cloned().map(PartKey::AclRule).map(Part::plain).collect()
        }
        ResourceId::Interface(id) => {
            snapshot.interface(id)?.groups.iter().cloned().map(PartKey::Attachment).map(Part::plain).collect()
        }
    };
    Some(parts.into_iter().map(LivePart::untagged).collect())
}
