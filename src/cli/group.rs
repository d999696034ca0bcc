//! `group create`, `clone`, `delete` and `tag`.

use clap::Subcommand;

use super::args::ThenApply;
use super::{Context, Outcome, edit};
use crate::engine::Stager;
use crate::model::{GroupId, Problem};
use crate::workflow::Wants;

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
        /// ID or name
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
        /// ID or name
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

fn id(stager: &Stager, word: &str) -> Result<GroupId, Problem> {
    Ok(stager.snapshot().find_group(word)?.id.clone())
}

pub async fn run(context: &Context, command: GroupCommand) -> Outcome {
    match command {
        GroupCommand::Create { name, description, vpc, tag, then } => {
            let description = description.as_ref().unwrap_or(&name);
            context
                .stage(&Wants::to_edit([&name]), &then, |stager| {
                    stager.create_group(&name, description, vpc.as_deref(), &tag).map(drop)
                })
                .await
        }
        GroupCommand::Clone { source, name, description, vpc, then } => {
            let stage = |stager: &mut Stager| {
                stager.clone_group(&id(stager, &source)?, &name, description.as_deref(), vpc.as_deref()).map(drop)
            };
            context.stage(&Wants::to_edit([&source, &name]), &then, stage).await
        }
        GroupCommand::Delete { target, then } => {
            context
                .stage(&Wants { remote_uses: true, ..Wants::to_edit_any() }, &then, |stager| {
                    stager.delete_group(&id(stager, &target)?)
                })
                .await
        }
        GroupCommand::Tag { target, tags, then } if target.starts_with("sgr-") => {
            let (ids, wants) = edit::locate(context, &[target]).await?;
            context
                .stage(&wants, &then, |stager| {
                    edit::find(stager, &ids[0]).and_then(|(group, row)| stager.tag_rule(&group, &row, &tags))
                })
                .await
        }
        GroupCommand::Tag { target, tags, then } => {
            context
                .stage(&Wants::to_edit([&target]), &then, |stager| stager.tag_group(&id(stager, &target)?, &tags))
                .await
        }
    }
}
