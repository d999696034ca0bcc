//! `audit`.

use std::path::PathBuf;

use clap::Args;

use super::args::{Format, query_text};
use super::list::Search;
use super::sites::{Readings, Sites};
use super::{Exit, Outcome, unless_blind};
use crate::analysis::audit::Issue;
use crate::analysis::query::Matcher;
use crate::analysis::unknown;
use crate::engine::Wants;
use crate::model::Failure;
use crate::model::text::count;
use crate::present;
use crate::present::audit::Findings;
use crate::present::report::Report;
use crate::present::{Line, Tone, json, plain};
use crate::store::{is_stdout, write_output};
use crate::workflow::fleet::Reading;

#[derive(Debug, Args)]
pub struct AuditArgs {
    /// Only the findings on rules and groups that match, such as vpc:prod port:22
    query: Vec<String>,
    /// Exit with 5 if there is a finding
    #[arg(long)]
    exit_code: bool,
    /// Leave out the findings with this code; repeatable
    #[arg(long, value_name = "CODE", value_parser = crate::analysis::audit::CODES)]
    ignore: Vec<String>,
    /// List the findings that are waived instead
    #[arg(long, conflicts_with = "exit_code")]
    waived: bool,
    /// Also write it as one page of HTML; with - only that page goes to stdout
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

pub async fn run(sites: Sites<'_>, args: AuditArgs) -> Outcome {
    let out = sites.out();
    let now = sites.now();
    let search = Search::load(sites, &args.query, Wants::to_delete()).await?;
    let Readings { sites: readings, missed } = &search.read;
    if readings.iter().any(|read| unknown::has_no_rules(&read.snapshot)) {
        return Err(Failure::refused("the file has no rules, so there is nothing to audit"));
    }
    // A mistyped name must not pass for a clean result.
    if let Some(unknown) = search.unknown_names().first().filter(|_| missed.is_empty()) {
        return Err(Failure::refused(unknown));
    }
    if let Some((word, term)) = search.query.mistaken_word() {
        return Err(Failure::refused(format!(
            "{word} would be searched for as text. Write {term} for such rules, or 'group:*{word}*' for groups with that name"
        )));
    }
    if missed.is_empty()
        && let Some(text) = search.unmatched_text()
    {
        return Err(Failure::refused(format!(
            "no rule or group matches {text}. Check its spelling, or use a term such as port:22 or is:idle"
        )));
    }
    let has_matches = search.query.is_empty() || search.with_matches(|matches| matches.next().is_some());
    let has_exclusive_names = search.query.requires_two_names() && !has_matches;
    if let Some(field) = search.query.repeated_field().or(has_exclusive_names.then_some("name")) {
        return Err(Failure::refused(format!(
            "the query has more than one {field}, and a space means AND. To audit each of them, put OR between them"
        )));
    }
    search.note_evidence(out);
    let findings = Findings::of(readings, &search.query, &args.ignore, now);
    if let Some(path) = &args.report {
        let page = Report {
            readings,
            missed,
            findings: &findings,
            query: &query_text(&args.query),
            ignored: &args.ignore,
            now,
        }
        .html();
        write_output(path, |file| file.write_all(page.as_bytes()))?;
    }
    let report_file = args.report.as_deref().filter(|path| !is_stdout(path));
    if args.report.is_none() || report_file.is_some() {
        show(if args.waived { &findings.waived } else { &findings.open }, sites);
    }
    if !has_matches {
        out.note(plain(search.nothing("rule or group")));
    }
    let mut groups = count(readings.iter().map(|read| read.snapshot.groups.len()).sum(), "group");
    if !search.query.is_empty() {
        groups = format!("what the query matches among {groups}");
    }
    let at = if let Sites::Many(_) = sites { format!(" at {}", count(readings.len(), "site")) } else { String::new() };
    let waived = if findings.waived.is_empty() {
        String::new()
    } else {
        format!(", not counting {} waived", findings.waived.len())
    };
    out.note(plain(format!("{} in {groups}{at}{waived}.", findings.counts())));
    out.notes(report_file.map(|path| plain(format!("The report is in {}.", path.display()))));
    match out.missed(missed, "audited") {
        Exit::Done if args.exit_code && findings.open.is_empty() => {
            let doubt = |(read, matcher): (&Reading, Matcher)| {
                unknown::in_audit(&read.snapshot, &read.policy)
                    .or(matcher.check_known().err().map(|problem| problem.message))
            };
            unless_blind(readings.iter().zip(search.matchers()).find_map(doubt), sites.options().source.is_snapshot())
        }
        Exit::Done => Ok(Exit::differences_if(args.exit_code)),
        failed => Ok(failed),
    }
}

fn show(issues: &[(&Reading, Issue)], sites: Sites<'_>) {
    let out = sites.out();
    if out.format != Format::Table {
        return out.records(issues.iter().map(|(read, issue)| json::Issue::new(issue, read)));
    }
    let place = |read: &Reading| match sites {
        Sites::Many(_) => present::fleet::site(&read.name).and(Tone::Plain, "  "),
        Sites::One(_) => Line::default(),
    };
    out.lines(issues.iter().map(|(read, issue)| place(read).then(present::audit::issue(issue, &read.snapshot))));
}
