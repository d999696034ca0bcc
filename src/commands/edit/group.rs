//! `group create`, `clone`, `delete` and `tag`.

use clap::{Args, Subcommand};

use super::{EditCommand, PeerFiles, WithApply};
use crate::commands::Task;
use crate::engine::{Intent, RuleEdit, RuleRef};
use crate::model::{Failure, RuleId};

#[derive(Debug, Subcommand)]
pub enum GroupCommand {
    /// Stage a new group; like any new group it allows all outbound traffic
    Create(WithApply<CreateGroupArgs>),
    /// Stage a new group with the rules and tags of another
    Clone(WithApply<CloneGroupArgs>),
    /// Stage deleting a group that nothing uses
    Delete(WithApply<DeleteGroupArgs>),
    /// Stage tags on a group or a rule
    Tag(WithApply<TagArgs>),
}

impl GroupCommand {
    pub fn into_task(self, files: PeerFiles) -> Result<Task, Failure> {
        match self {
            Self::Create(args) => args.into_task(files),
            Self::Clone(args) => args.into_task(files),
            Self::Delete(args) => args.into_task(files),
            Self::Tag(args) => args.into_task(files),
        }
    }
}

#[derive(Debug, Args)]
pub struct CreateGroupArgs {
    /// It cannot be changed later
    name: String,
    /// It cannot be changed later; by default the name
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// ID or name; by default the default VPC, or the only one
    #[arg(long)]
    vpc: Option<String>,
    /// A tag for the group
    #[arg(long, value_name = "KEY=VALUE")]
    tag: Vec<String>,
}

impl EditCommand for CreateGroupArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::CreateGroup { name: self.name, description: self.description, vpc: self.vpc, tags: self.tag })
    }
}

#[derive(Debug, Args)]
pub struct CloneGroupArgs {
    /// ID, name or VPC/NAME
    source: String,
    /// The new group's name
    name: String,
    /// By default "Copy of" the source
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// ID or name; by default the source's
    #[arg(long)]
    vpc: Option<String>,
}

impl EditCommand for CloneGroupArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::CloneGroup { source: self.source, name: self.name, description: self.description, vpc: self.vpc })
    }
}

#[derive(Debug, Args)]
pub struct DeleteGroupArgs {
    /// ID, name or VPC/NAME
    #[arg(value_name = "GROUP")]
    target: String,
}

impl EditCommand for DeleteGroupArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::DeleteGroup(self.target))
    }
}

#[derive(Debug, Args)]
pub struct TagArgs {
    /// A group's ID or name, or a rule's ID
    #[arg(value_name = "GROUP | RULE_ID")]
    target: String,
    /// KEY=VALUE sets a tag, and KEY- removes one
    #[arg(required = true, value_name = "TAG")]
    tags: Vec<String>,
}

impl EditCommand for TagArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        let tags = self.tags;
        Ok(match RuleId::parse(&self.target) {
            Some(id) => Intent::Edit(vec![RuleRef::Id(id)], RuleEdit { tags, ..RuleEdit::default() }),
            None => Intent::TagGroup { group: self.target, tags },
        })
    }
}
