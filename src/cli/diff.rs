//! `diff`.

use std::path::{Path, PathBuf};

use clap::Args;
use jiff::Timestamp;

use super::args::{Format, ThenApply};
use super::output::{Output, text};
use super::{Context, Exit, Outcome, plan};
use crate::engine::{Stager, compare, restoration};
use crate::model::{Problem, Snapshot};
use crate::present::{answers, plain, review};
use crate::store::snapshot_file;
use crate::workflow::Wants;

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
        let stage = |stager: &mut Stager| {
            stager.include(&restoration(&compare(&old, stager.snapshot())?, stager.snapshot(), Timestamp::now()));
            Ok(())
        };
        return context.stage(&Wants::to_edit_any(), &ThenApply::default(), stage).await;
    }
    show(&old, &context.session.read(&Wants { names: true, ..Wants::rules() }).await?.snapshot, &args, &context.out)
}

fn show(old: &Snapshot, new: &Snapshot, args: &DiffArgs, out: &Output) -> Outcome {
    let differences = compare(old, new)?;
    match out.format {
        Format::Table if differences.is_empty() => out.note(plain("No differences.")),
        Format::Table => out.lines(differences.iter().map(|difference| answers::difference(difference, new))),
        Format::Json => out.json(|| {
            differences.iter().map(|found| plan::change_json(&found.change, &found.group, &found.group_name)).collect()
        }),
        Format::Csv => {
            let records = differences.iter().map(|found| {
                [
                    text(found.group.as_str()),
                    text(&found.group_name),
                    text(review::change(&found.change, &found.group, new).text()),
                ]
            });
            out.records(&["group_id", "group_name", "change"], records);
        }
    }
    Ok(Exit::differences_if(args.exit_code && !differences.is_empty()))
}
