//! `isolate` and `release`: stage cutting an instance off, and ending that.

use clap::Args;

use super::add::parse_line;
use super::{EditCommand, PeerFiles};
use crate::engine::{Intent, Release};
use crate::model::Failure;

#[derive(Debug, Args)]
pub struct IsolateArgs {
    /// An instance by ID or name, or an interface by ID or address
    #[arg(value_name = "INSTANCE")]
    target: String,
    /// Admit this all the same, such as 'in ssh bastion'; repeatable
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
}

impl EditCommand for IsolateArgs {
    fn intent(self, files: PeerFiles) -> Result<Intent, Failure> {
        let mut allowed = Vec::new();
        for text in &self.allow {
            allowed.push(parse_line(text, files).map_err(|problem| problem.at("--allow"))?);
        }
        Ok(Intent::Isolate { target: self.target, allowed })
    }
}

#[derive(Debug, Args)]
pub struct ReleaseArgs {
    /// An instance by ID or name, or an interface by ID or address
    #[arg(value_name = "INSTANCE")]
    target: String,
    /// Give it this group instead of those that it had; repeatable
    #[arg(long, value_name = "GROUP")]
    to: Vec<String>,
}

impl EditCommand for ReleaseArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::Release(Release { target: self.target, to: self.to, journalled: Vec::new() }))
    }
}
