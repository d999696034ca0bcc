//! `diff`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::args::{Format, ThenApply};
use super::output::Output;
use super::{Context, Exit, Outcome, unless_blind};
use crate::analysis::unknown;
use crate::engine::{Difference, Intent, Wants, compare, uncompared};
use crate::model::{Problem, Snapshot};
use crate::present::{answers, edits, json, plain};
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
    let live = read(&context.session, &Wants::to_compare()).await?.snapshot;
    context.out.gaps(&live.gaps());
    show(&old, &live, &args, &context.out)
}

fn show(old: &Snapshot, new: &Snapshot, args: &DiffArgs, out: &Output) -> Outcome {
    let differences = compare(old, new)?;
    let is_same = differences.is_empty();
    let left_out = uncompared(old, new);
    out.gaps(left_out.as_slice());
    match out.format {
        Format::Table if is_same => out.note(plain("No differences.")),
        Format::Table => out.lines(differences.iter().map(|difference| answers::difference(difference, new))),
        Format::Json => out.json(|| {
            differences.iter().map(|found| json::Change::new(&found.landed.change, &found.name)).collect::<Vec<_>>()
        }),
        Format::Csv => {
            let row = |Difference { name, landed }: &Difference| {
                [landed.change.resource().to_string(), name.clone(), edits::summary(&landed.change, new)]
            };
            out.csv(["group_id", "group_name", "change"], differences.iter().map(row));
        }
    }
    if args.exit_code && is_same {
        let in_old = unknown::in_comparison(old).map(|cause| format!("in {} {cause}", args.old.display()));
        let in_old = in_old.or(left_out);
        let is_of_file = in_old.is_some() || args.is_between_files();
        return unless_blind(in_old.or_else(|| unknown::in_comparison(new)), is_of_file);
    }
    Ok(Exit::differences_if(args.exit_code))
}
