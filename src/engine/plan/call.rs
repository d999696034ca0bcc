//! One API call as data: the same value is previewed, sent, journalled and checked afterwards.

use crate::engine::Change;
use crate::model::{Direction, Group, GroupId, LiveRule, Rule, Tags};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rewrite {
    pub before: LiveRule,
    pub after: Rule,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    CreateGroup(Box<Group>),
    /// EC2 takes tags per call, so every rule here has these.
    Authorize {
        direction: Direction,
        rules: Vec<Rule>,
        tags: Tags,
    },
    Modify(Vec<Rewrite>),
    DescribeByProperties(Direction, Vec<Rewrite>),
    DescribeById(Direction, Vec<Rewrite>),
    SetTags {
        resource: String,
        tags: Tags,
        effect: Box<Change>,
    },
    RemoveTags {
        resource: String,
        keys: Vec<String>,
        effect: Box<Change>,
    },
    Revoke(Direction, Vec<LiveRule>),
    DeleteGroup(Box<Group>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub group: GroupId,
    pub request: Request,
}

impl Call {
    pub fn action(&self) -> &'static str {
        match &self.request {
            Request::CreateGroup(_) => "CreateSecurityGroup",
            Request::Authorize { direction, .. } => {
                direction.pick("AuthorizeSecurityGroupIngress", "AuthorizeSecurityGroupEgress")
            }
            Request::Modify(_) => "ModifySecurityGroupRules",
            Request::DescribeByProperties(direction, _) | Request::DescribeById(direction, _) => direction
                .pick("UpdateSecurityGroupRuleDescriptionsIngress", "UpdateSecurityGroupRuleDescriptionsEgress"),
            Request::SetTags { .. } => "CreateTags",
            Request::RemoveTags { .. } => "DeleteTags",
            Request::Revoke(direction, _) => direction.pick("RevokeSecurityGroupIngress", "RevokeSecurityGroupEgress"),
            Request::DeleteGroup(_) => "DeleteSecurityGroup",
        }
    }

    /// What the call changes if it lands.
    pub fn effects(&self) -> Vec<Change> {
        match &self.request {
            Request::CreateGroup(group) => vec![Change::CreateGroup(group.clone())],
            Request::Authorize { rules, .. } => rules.iter().cloned().map(Change::Add).collect(),
            Request::Modify(rewrites)
            | Request::DescribeByProperties(_, rewrites)
            | Request::DescribeById(_, rewrites) => {
                rewrites.iter().cloned().map(|Rewrite { before, after }| Change::Update { before, after }).collect()
            }
            Request::SetTags { effect, .. } | Request::RemoveTags { effect, .. } => vec![(**effect).clone()],
            Request::Revoke(_, rules) => rules.iter().cloned().map(Change::Remove).collect(),
            Request::DeleteGroup(group) => vec![Change::DeleteGroup(group.clone())],
        }
    }

    /// Whether the call can take access away, so that what replaces that access must be there first.
    pub fn can_cut_access(&self) -> bool {
        matches!(self.request, Request::Modify(_) | Request::Revoke(..))
    }

    /// Whether the call can grant access that a later one relies on.
    pub fn can_grant_access(&self) -> bool {
        matches!(self.request, Request::Modify(_) | Request::Authorize { .. })
    }

    /// Description updates are never dry-run: some emulators ignore the flag and make the change.
    pub fn can_dry_run(&self) -> bool {
        !matches!(self.request, Request::DescribeByProperties(..) | Request::DescribeById(..))
    }
}
