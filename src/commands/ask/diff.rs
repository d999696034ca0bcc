//! `diff`: what changed between a snapshot and now, or between two snapshots.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{Question, all_clear_unless, read};
use crate::analysis::unknown;
use crate::commands::edit::ThenApply;
use crate::commands::record::record;
use crate::commands::table::Width::{Main, Name};
use crate::commands::table::{Caption, Column, RowSubject, TableRow};
use crate::commands::{CommandResult, Exit, FollowUp, Format, FrontEnd, Reply};
use crate::engine::{Difference, Intent, ReadSet, compare, uncompared};
use crate::model::{FailureKind, Problem, SiteName, Snapshot};
use crate::present::{Line, Tone, edits, json, name};
use crate::store::snapshot_file;
use crate::workflow::{Sites, Spread, StagedEdits};

#[derive(Debug, Args)]
pub struct DiffArgs {
    /// The earlier snapshot, or the AWS CLI's JSON
    old: PathBuf,
    /// The later one; by default what is live
    new: Option<PathBuf>,
    /// Exit with 5 if anything differs
    #[arg(long)]
    exit_code: bool,
    /// Stage the edits that bring the earlier state back
    #[arg(long, conflicts_with_all = ["new", "exit_code"])]
    restore: bool,
}

impl Question for DiffArgs {
    const DOING: &'static str = "Comparing";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let old = load(&self.old, reply)?;
        if let Some(path) = &self.new {
            let new = load(path, reply)?;
            return self.show(&old, &new, reply);
        }
        // A snapshot holds one account and region.
        let sites = sites.only_one(None).await?;
        if self.restore {
            let intent = Intent::RestoreSnapshot(old.into());
            reply.follow_up = Some(FollowUp { sites, intent, then: ThenApply::default() });
            return Ok(Exit::Done);
        }
        let live = read(&sites, &ReadSet::to_compare(), StagedEdits::LeftOut, reply).await?.into_only()?;
        // Without the account, a snapshot of another one would not be noticed.
        sites.member().await?;
        self.show(&old, &live.snapshot, reply)
    }
}

fn load(path: &Path, reply: &mut Reply) -> Result<Snapshot, Problem> {
    let snapshot = snapshot_file::load(path)?;
    reply.caveats(snapshot.gaps());
    Ok(snapshot)
}

impl DiffArgs {
    fn show(&self, old: &Snapshot, new: &Snapshot, reply: &mut Reply) -> CommandResult {
        let differences = compare(old, new)?;
        let left_out = uncompared(old, new);
        reply.caveats(left_out.clone());
        let doubt_of_old = unknown::in_comparison(old).map(|cause| format!("in {} {cause}", self.old.display()));
        let doubt_of_new = unknown::in_comparison(new);
        if reply.front_end == FrontEnd::Console {
            reply.caveats(doubt_of_old.iter().chain(&doubt_of_new).cloned());
        }

        if reply.format == Format::Json {
            let changes = differences.iter().map(|found| json::ChangeJson::new(&found.landed.change, &found.name));
            reply.json(|| changes.collect::<Vec<_>>());
        } else {
            let site = SiteName::default();
            let is_live = self.new.is_none();
            let rows = differences.iter().map(|difference| DifferenceRow { site: &site, difference, new, is_live });
            let file = self.old.file_name().unwrap_or_default().display();
            let caption = Caption::new(format!("Changed since {file}"), "No differences.");
            reply.table(Spread::OneSite, caption, rows);
        }

        if !self.exit_code {
            return Ok(Exit::Done);
        }
        if !differences.is_empty() {
            return Ok(Exit::Differences);
        }
        let doubt_of_file = doubt_of_old.or(left_out);
        let is_of_file = doubt_of_file.is_some() || self.new.is_some();
        let kind = if is_of_file { FailureKind::Refused } else { FailureKind::Failed };
        all_clear_unless(doubt_of_file.or(doubt_of_new), kind)
    }
}

struct DifferenceRow<'a> {
    site: &'a SiteName,
    difference: &'a Difference,
    new: &'a Snapshot,
    /// Only a difference from what is live can be taken back.
    is_live: bool,
}

record!(DifferenceRecord<'a> {
    group_id: String,
    group_name: &'a str,
    change: String,
});

impl<'a> TableRow for DifferenceRow<'a> {
    const COLUMNS: &'static [Column] = &[Column("WHERE", Name), Column("CHANGE", Main)];

    type Record = DifferenceRecord<'a>;

    fn site(&self) -> &SiteName {
        self.site
    }

    fn cells(&self) -> Vec<Line> {
        let change = &self.difference.landed.change;
        let label = name(Tone::Plain, self.new.label_or(&change.resource(), &self.difference.name));
        vec![label, edits::change(change, self.new)]
    }

    fn record(&self) -> DifferenceRecord<'a> {
        let change = &self.difference.landed.change;
        DifferenceRecord {
            group_id: change.resource().to_string(),
            group_name: &self.difference.name,
            change: edits::summary(change, self.new),
        }
    }

    fn subject(&self) -> RowSubject {
        if self.is_live { RowSubject::Difference(Box::new(self.difference.clone())) } else { RowSubject::Nothing }
    }
}
