//! The commands that stage edits. Each has a file, and only turns its arguments into an [`Intent`].

pub mod add;
pub mod attach;
pub mod block;
pub mod compact;
pub mod dismiss;
pub mod expire;
pub mod follow;
pub mod group;
pub mod import;
pub mod isolate;
pub mod prefix_list;
pub mod remove;
pub mod replace;
pub mod rule;
mod staging;
pub mod tighten;
pub mod waive;

use clap::Args;

use super::Task;
use super::run::apply::ConsentFlags;
use crate::engine::Intent;
use crate::model::{Failure, PeerSpec, Problem};
pub use staging::{new_findings, prepare_alone, show_staged, stage};

/// Reads the peers in a file that an argument names as `@FILE`.
pub type PeerFiles<'a> = &'a mut dyn FnMut(&str) -> Result<Vec<PeerSpec>, Problem>;

/// The arguments of a command that stages edits.
pub trait EditCommand: Args {
    fn intent(self, files: PeerFiles) -> Result<Intent, Failure>;
}

/// What the user asked to stage, and whether to apply it at once.
#[derive(Debug)]
pub struct EditRequest {
    pub intent: Intent,
    pub then: ThenApply,
}

// An edit's own arguments, followed by `--apply` and its flags. A doc comment here would end up in the help.
#[derive(Debug, Args)]
pub struct WithApply<T: EditCommand> {
    #[command(flatten)]
    pub edit: T,
    #[command(flatten)]
    pub then: ThenApply,
}

impl<T: EditCommand> WithApply<T> {
    pub fn into_task(self, files: PeerFiles) -> Result<Task, Failure> {
        let intent = self.edit.intent(files)?;
        Ok(Task::Edit(Box::new(EditRequest { intent, then: self.then })))
    }
}

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Applying")]
pub struct ThenApply {
    /// Review and apply this edit now. Other staged edits stay staged
    #[arg(long)]
    pub apply: bool,
    #[command(flatten)]
    pub consent: ConsentFlags,
}

impl ThenApply {
    /// Refuses flags that would have no effect.
    pub fn check(&self) -> Result<(), Failure> {
        if !self.apply && self.consent != ConsentFlags::default() {
            return Err(Failure::usage(
                "--yes, --accept-risk, --expect, --reason and --confirm work only with --apply. Add --apply to \
                 send this edit now",
            ));
        }
        Ok(())
    }
}
