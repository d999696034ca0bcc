//! `import`: stages what a rules file declares, or the edits of a change file.

use std::path::PathBuf;

use clap::Args;

use super::{EditRequest, ThenApply};
use crate::model::Failure;
use crate::store::rules_file;

#[derive(Debug, Args)]
pub struct ImportArgs {
    /// TOML or CSV files, or one change file; - is stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    then: ThenApply,
}

impl ImportArgs {
    pub fn read(self) -> Result<EditRequest, Failure> {
        Ok(EditRequest { intent: rules_file::read(&self.files)?, then: self.then })
    }
}
