//! `snapshot`: saves one account and region for offline use.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use clap::Args;

use super::{Question, read};
use crate::commands::{CommandResult, Exit, Reply};
use crate::engine::ReadSet;
use crate::model::text::count;
use crate::present::plain;
use crate::store::{is_stdout, snapshot_file, write_output};
use crate::workflow::{Sites, StagedEdits};

#[derive(Debug, Args)]
pub struct SnapshotArgs {
    /// Where to save it; - is stdout
    file: PathBuf,
}

impl Question for SnapshotArgs {
    const DOING: &'static str = "Saving";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        // What the console has on screen may be old, and includes the groups that are only staged.
        let sites = sites.only_one(None).await?.read_afresh();
        let snapshot = read(&sites, &ReadSet::to_save(), StagedEdits::LeftOut, reply).await?.into_only()?.snapshot;
        // A snapshot must say whose it is.
        sites.member().await?;
        let write = |file: &mut dyn Write| {
            let mut file = BufWriter::new(file);
            snapshot_file::write(&snapshot, &mut file)?;
            file.flush()
        };
        if is_stdout(&self.file) {
            reply.write(write);
        } else {
            write_output(&self.file, write)?;
        }
        let groups = count(snapshot.groups.len(), "group");
        let rules = count(snapshot.groups().map(|group| group.live_rules().len()).sum(), "rule");
        reply.note(plain(format!("Saved {groups} with {rules}.")));
        Ok(Exit::Done)
    }
}
