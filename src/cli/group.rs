//! `group create`, `clone`, `delete` and `tag`.

use clap::Subcommand;

use super::args::ThenApply;
use super::{Context, Outcome, edit};
use crate::engine::{Intent, RuleEdit};

#[derive(Debug, Subcommand)]
pub enum GroupCommand {
    /// Stage a new group; like any new group it allows all outbound traffic
    Create {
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
        #[command(flatten)]
        then: ThenApply,
    },
    /// Stage a new group with the rules and tags of another
    Clone {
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
        #[command(flatten)]
        then: ThenApply,
    },
    /// Stage deleting a group that nothing uses
    Delete {
        /// ID, name or VPC/NAME
        #[arg(value_name = "GROUP")]
        target: String,
        #[command(flatten)]
        then: ThenApply,
    },
    /// Stage tags on a group or a rule
    Tag {
        /// A group's ID or name, or a rule's ID
        #[arg(value_name = "GROUP | RULE_ID")]
        target: String,
        /// KEY=VALUE sets a tag, and KEY- removes one
        #[arg(required = true, value_name = "TAG")]
        tags: Vec<String>,
        #[command(flatten)]
        then: ThenApply,
    },
}

pub async fn run(context: &Context, command: GroupCommand) -> Outcome {
    let (intent, then) = match command {
        GroupCommand::Create { name, description, vpc, tag, then } => {
            (Intent::CreateGroup { name, description, vpc, tags: tag }, then)
        }
        GroupCommand::Clone { source, name, description, vpc, then } => {
            (Intent::CloneGroup { source, name, description, vpc }, then)
        }
        GroupCommand::Delete { target, then } => (Intent::DeleteGroup(target), then),
        GroupCommand::Tag { target, tags, then } if target.starts_with("sgr-") => {
            (Intent::Edit(vec![edit::rule_ref(&target)?], RuleEdit { tags, ..RuleEdit::default() }), then)
        }
        GroupCommand::Tag { target, tags, then } => (Intent::TagGroup { group: target, tags }, then),
    };
    context.stage(&intent, &then).await
}
