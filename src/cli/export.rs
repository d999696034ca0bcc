//! `export` and `snapshot`.

use std::io::Write;
use std::path::Path;

use clap::Args;

use super::args::Format;
use super::list::{Search, rule_records};
use super::sites::Sites;
use super::{Context, Exit, Outcome};
use crate::engine::{Mode, Wants, rows};
use crate::model::text::count;
use crate::model::{Extent, Failure};
use crate::present::{plain, terraform};
use crate::store::{rules_file, snapshot_file};
use crate::workflow::fleet::Reading;
use crate::workflow::load::read;

#[derive(Debug, Args)]
pub struct ExportArgs {
    /// Only rules that match, such as group:web
    query: Vec<String>,
    /// Write whole groups in exact mode: only these rules
    #[arg(long)]
    exact: bool,
    /// Write Terraform resources with import blocks
    #[arg(long)]
    terraform: bool,
}

pub async fn run(context: &Context, args: ExportArgs) -> Outcome {
    let out = &context.out;
    if out.format != Format::Table && (args.exact || args.terraform) {
        return Err(Failure::usage("--exact and --terraform cannot be written as CSV or JSON"));
    }
    let mut search = Search::to_show(Sites::One(context), &args.query).await?;
    // An export may be imported anywhere, so it names no account.
    for read in search.read.sites.iter_mut() {
        (read.snapshot.account, read.name.profile) = (None, None);
    }
    let Reading { snapshot, staged, .. } = &search.read.sites[0];
    search.check()?;
    if args.exact && snapshot.extent == Extent::CutShort {
        return Err(Failure::refused("this file may lack rules, and an exact export of it would remove them"));
    }
    search.with_matches(|matches| {
        if out.format != Format::Table {
            out.records(matches.flat_map(rule_records));
            return Ok(Exit::Done);
        }
        // Writing a group whose rules are unknown as an empty list would, in exact mode, remove them all.
        let known = matches.filter(|(_, group, _)| group.rules.is_read());
        let groups: Vec<_> = known
            .map(|(_, group, found)| (group, if args.exact { rows(group, staged.of(&group.id)) } else { found }))
            .collect();
        if groups.is_empty() {
            return Err(Failure::refused("no rules match, and an empty file would pass every check"));
        }
        let mode = if args.exact { Mode::Exact } else { Mode::Additive };
        let text = if args.terraform { terraform::export(&groups) } else { rules_file::write(&groups, mode, snapshot) };
        out.write(|stdout| stdout.write_all(text.as_bytes()));
        Ok(Exit::Done)
    })
}

pub async fn snapshot(context: &Context, file: &Path) -> Outcome {
    let snapshot = read(&context.session, &Wants::everything()).await?.snapshot;
    if file == Path::new("-") {
        context.out.write(|stdout| snapshot_file::write(&snapshot, stdout));
    } else {
        crate::store::write_output(file, |mut file| snapshot_file::write(&snapshot, &mut file))?;
    }
    let rules = snapshot.groups().map(|group| group.live_rules().len()).sum();
    context.out.gaps(&snapshot.gaps());
    context.out.note(plain(format!("Saved {} with {}.", count(snapshot.groups.len(), "group"), count(rules, "rule"))));
    Ok(Exit::Done)
}
