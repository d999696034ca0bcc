//! `dismiss`: stages clearing the marks that a dead machine has left of its waiting run.

use clap::Args;

use super::{EditCommand, PeerFiles};
use crate::engine::Intent;
use crate::model::Failure;

#[derive(Debug, Args)]
pub struct DismissArgs {
    /// A group, prefix list, interface or network ACL that status names for the run
    resource: String,
}

impl EditCommand for DismissArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::Dismiss(self.resource))
    }
}
