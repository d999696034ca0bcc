//! `attach` and `detach`: stage a change to the groups on a network interface.

use clap::Args;

use super::{EditCommand, PeerFiles};
use crate::engine::Intent;
use crate::model::Failure;

#[derive(Debug, Args)]
pub struct AttachArgs {
    /// An interface by ID or address, or an instance with one interface by ID or name
    #[arg(value_name = "INSTANCE")]
    target: String,
    /// ID, name or VPC/NAME
    #[arg(required = true, value_name = "GROUP")]
    groups: Vec<String>,
    /// Take this group off in the same call; repeatable
    #[arg(long, value_name = "GROUP")]
    instead_of: Vec<String>,
}

impl EditCommand for AttachArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::Attach { target: self.target, attach: self.groups, detach: self.instead_of })
    }
}

#[derive(Debug, Args)]
pub struct DetachArgs {
    /// An interface by ID or address, or an instance with one interface by ID or name
    #[arg(value_name = "INSTANCE")]
    target: String,
    /// ID, name or VPC/NAME
    #[arg(required = true, value_name = "GROUP")]
    groups: Vec<String>,
}

impl EditCommand for DetachArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::Attach { target: self.target, attach: Vec::new(), detach: self.groups })
    }
}
