//! `export` and `snapshot`.

use std::io::Write;
use std::path::Path;

use clap::Args;

use super::args::Format;
use super::list::{Search, rule_records};
use super::{Context, Exit, Outcome};
use crate::engine::{Mode, Row, Wants, rows};
use crate::model::text::count;
use crate::model::{Extent, Failure, Group};
use crate::present::{plain, terraform};
use crate::store::{rules_file, snapshot_file};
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

/// An exact export has the whole of each group that matches.
fn written<'a>(group: &'a Group, matching: Vec<Row<'a>>, args: &ExportArgs) -> Vec<Row<'a>> {
    if args.exact { rows(group, &[]) } else { matching }
}

pub async fn run(context: &Context, args: ExportArgs) -> Outcome {
    let out = &context.out;
    if out.format != Format::Table && (args.exact || args.terraform) {
        return Err(Failure::usage("--exact and --terraform cannot be written as CSV or JSON"));
    }
    let search = Search::load(context, &args.query, false, out.format == Format::Table).await?;
    if args.exact && search.snapshots[0].extent == Extent::CutShort {
        return Err(Failure::refused("this file may lack rules, and an exact export of it would remove them"));
    }
    let temporary = search.with_matches(|matches| {
        matches
            .flat_map(|(_, group, found)| written(group, found, &args))
            .filter(|row| row.rule.tags.expiry().is_some())
            .count()
    });
    if temporary > 0 {
        out.gaps(&[format!(
            "the export has {}; applying it after the expiry adds them for good",
            count(temporary, "temporary rule")
        )]);
    }
    search.with_matches(|matches| {
        if out.format != Format::Table {
            return out.records(matches.flat_map(rule_records));
        }
        let groups = matches.map(|(_, group, found)| (group, written(group, found, &args)));
        // Writing a group whose rules are unknown as an empty list would, in exact mode, remove them all.
        let groups: Vec<_> = groups
            .filter(|(group, _)| group.rules.is_read())
            .map(|(group, rows)| (group, rows.iter().filter_map(|row| row.live).collect()))
            .collect();
        let mode = if args.exact { Mode::Exact } else { Mode::Additive };
        let text = if args.terraform {
            terraform::export(&groups)
        } else {
            rules_file::write(&groups, mode, &search.snapshots[0])
        };
        out.write(|stdout| stdout.write_all(text.as_bytes()));
    });
    Ok(Exit::Done)
}

pub async fn snapshot(context: &Context, file: &Path) -> Outcome {
    let snapshot = read(&context.session, &Wants::everything()).await?.snapshot;
    if file == Path::new("-") {
        context.out.write(|stdout| snapshot_file::write(&snapshot, stdout));
    } else {
        snapshot_file::save(&snapshot, file)?;
    }
    let rules = snapshot.groups().map(|group| group.live_rules().len()).sum();
    context.out.gaps(&snapshot.gaps());
    context.out.note(plain(format!("Saved {} with {}.", count(snapshot.groups.len(), "group"), count(rules, "rule"))));
    Ok(Exit::Done)
}
