//! `export`: rules as a rules file, as CSV or JSON, or as Terraform.

use clap::Args;

use super::Question;
use super::list::RuleTableRow;
use super::search::Search;
use crate::commands::table::TableRow;
use crate::commands::{CommandResult, Exit, Format, Reply};
use crate::engine::{DeclareMode, rows};
use crate::model::{Extent, Failure};
use crate::store::rules_file;
use crate::terraform::export::{ExportStyle, Exporter};
use crate::workflow::Sites;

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
    /// How Terraform's code writes this group's rules, if sgtui is not given the code
    #[arg(long, value_enum, requires = "terraform")]
    style: Option<ExportStyle>,
}

impl Question for ExportArgs {
    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        if reply.format != Format::Table && (self.exact || self.terraform) {
            return Err(Failure::usage("--exact and --terraform cannot be written as CSV or JSON"));
        }
        // A rules file is for one account and region.
        let sites = sites.only_one(None).await?;
        let mut search = Search::read_to_list(&sites, &self.query, reply).await?;
        // An export may be imported anywhere, so it names no account.
        for site in &mut search.data.sites {
            site.snapshot.account = None;
            site.name.profile = None;
        }
        for matcher in search.matchers() {
            matcher.check()?;
        }

        if reply.format == Format::Table {
            let text = self.text(&search)?;
            reply.title = "Export".to_owned();
            reply.write(|data| data.write_all(text.as_bytes()));
        } else {
            search.with_matches(|matches| {
                let rows = matches.flat_map(|found| RuleTableRow::all(found, search.now));
                reply.records(rows.map(|row| row.record()));
            });
        }
        Ok(Exit::Done)
    }
}

impl ExportArgs {
    fn text(&self, search: &Search) -> Result<String, Failure> {
        let site = &search.data.sites[0];
        if self.exact && site.snapshot.extent == Extent::CutShort {
            return Err(Failure::refused(
                "the snapshot may lack some rules, and applying an --exact export of it would remove those",
            ));
        }
        search.with_matches(|matches| {
            let mut groups = Vec::new();
            // Writing a group whose rules are unknown as an empty list would, in exact mode, remove them all.
            for found in matches.filter(|found| found.group.rules.is_read()) {
                let group = found.group;
                let exported = if self.exact { rows(group, found.site.staged.of(&group.id)) } else { found.rows };
                groups.push((group, exported));
            }
            if groups.is_empty() {
                return Err(Failure::refused(
                    "no rules match, so nothing was exported. An empty rules file would pass every drift check",
                ));
            }
            if self.terraform {
                let code = site.review_context.code.get().map(|code| &**code);
                return Ok(Exporter { snapshot: &site.snapshot, code, asked_style: self.style }.export(&groups)?);
            }
            let mode = if self.exact { DeclareMode::Exact } else { DeclareMode::Additive };
            Ok(rules_file::write(&groups, mode, &site.snapshot))
        })
    }
}
