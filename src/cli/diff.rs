//! `diff`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::args::{Format, ThenApply};
use super::output::Output;
use super::{Context, Exit, Outcome};
use crate::engine::{Difference, Intent, Wants, compare};
use crate::model::{Dataset, Problem, Snapshot};
use crate::present::{answers, json, plain, review};
use crate::store::snapshot_file;
use crate::workflow::load::read;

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

impl DiffArgs {
    pub fn is_between_files(&self) -> bool {
        self.new.is_some()
    }
}

fn load(path: &Path, out: &Output) -> Result<Snapshot, Problem> {
    snapshot_file::load(path).inspect(|snapshot| out.gaps(&snapshot.gaps()))
}

pub fn between_files(args: &DiffArgs, out: &Output) -> Outcome {
    show(&load(&args.old, out)?, &load(args.new.as_ref().unwrap_or(&args.old), out)?, args, out)
}

pub async fn against_live(context: &Context, args: DiffArgs) -> Outcome {
    let old = load(&args.old, &context.out)?;
    if args.restore {
        return context.stage(&Intent::RestoreSnapshot(old.into()), &ThenApply::default()).await;
    }
    show(&old, &read(&context.session, &Wants::rules().with(Dataset::NAMES)).await?.snapshot, &args, &context.out)
}

fn show(old: &Snapshot, new: &Snapshot, args: &DiffArgs, out: &Output) -> Outcome {
    let differences = compare(old, new)?;
    match out.format {
        Format::Table if differences.is_empty() => out.note(plain("No differences.")),
        Format::Table => out.lines(differences.iter().map(|difference| answers::difference(difference, new))),
        Format::Json => out.json(|| {
            Vec::from_iter(differences.iter().map(|found| json::Change::new(&found.landed.change, &found.name)))
        }),
        Format::Csv => {
            let row = |Difference { name, landed }: &Difference| {
                [landed.change.resource().to_string(), name.clone(), review::change(&landed.change, new).text()]
            };
            out.csv(["group_id", "group_name", "change"], differences.iter().map(row));
        }
    }
    Ok(Exit::differences_if(args.exit_code && !differences.is_empty()))
}
