//! The lists of the fleet's screen: its sites, and the rules or the findings at all of them.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{ListItem, ListRowEntry, Listing};
use crate::analysis::audit::Fix;
use crate::analysis::query::Query;
use crate::commands::Reply;
use crate::commands::ask::audit::AuditArgs;
use crate::commands::ask::list::RuleTableRow;
use crate::commands::ask::search::Search;
use crate::commands::table::Width::{Name, Number, Spare, Text, Whole};
use crate::commands::table::{Caption, Column, RowSubject};
use crate::engine::RowId;
use crate::model::text::count;
use crate::model::{GroupId, Known, Site};
use crate::present::audit::AuditFindings;
use crate::present::{Line, Tone, fleet, line, plain};
use crate::tui::fleet_state::{FleetState, SiteState};

/// A site, or something at one.
#[derive(Clone, Debug, Default)]
pub struct Location {
    pub site: Site,
    pub group: Option<GroupId>,
    pub row: Option<RowId>,
    /// Of a finding.
    pub code: Option<&'static str>,
    pub fix: Option<Fix>,
}

impl Location {
    pub fn new(site: Site, subject: RowSubject) -> Self {
        let at_site = Self { site, ..Self::default() };
        match subject {
            RowSubject::Group(group) | RowSubject::Reference(group) => Self { group: Some(group), ..at_site },
            RowSubject::Denial(denial) => Self { group: Some(denial.group), ..at_site },
            RowSubject::Rule((group, row)) => Self { group: Some(group), row: Some(row), ..at_site },
            RowSubject::Finding { group, row, code, fix } => {
                Self { group: Some(group), row, code: Some(code), fix, ..at_site }
            }
            RowSubject::OtherFinding(code) => Self { code: Some(code), ..at_site },
            _ => at_site,
        }
    }

    /// What tells it from the others, also in a newer list.
    pub fn key(&self) -> (&Site, &Option<GroupId>, &Option<RowId>, Option<&str>) {
        (&self.site, &self.group, &self.row, self.code)
    }
}

pub fn sites(fleet_state: &FleetState) -> Listing {
    const COLUMNS: &[Column] = &[
        Column("ACCOUNT", Name),
        Column("NUMBER", Spare),
        Column("REGION", Whole),
        Column("GROUPS", Number),
        Column("DANGERS", Number),
        Column("OVERDUE", Number),
        Column("STAGED", Number),
        Column("NOTE", Text),
    ];
    let if_empty = if fleet_state.is_reading { "Signing in…" } else { "No account or region could be read." };
    let entries = fleet_state.ranked().into_iter().map(site_entry);
    Listing::new(sites_title(fleet_state), COLUMNS, entries, if_empty)
        .with_notes(fleet::missed(&fleet_state.missed, "read"))
}

fn sites_title(fleet_state: &FleetState) -> Line {
    let mut dangers = 0;
    let mut overdue = 0;
    let mut unread = fleet_state.missed.len();
    for site_state in fleet_state.site_states.values() {
        match &site_state.summary {
            Known::Read(summary) => {
                dangers += summary.dangers;
                overdue += summary.overdue;
            }
            Known::Failed(_) => unread += 1,
            Known::Unread => {}
        }
    }
    let so_far = if fleet_state.is_reading { " so far" } else { "" };
    let title = line(Tone::Strong, "Accounts and regions  ")
        .and(if dangers > 0 { Tone::Danger } else { Tone::Plain }, count(dangers, "danger"))
        .and(Tone::Plain, format!(", {overdue} overdue{so_far}"));
    if unread > 0 { title.and(Tone::Danger, format!("  {unread} not read")) } else { title }
}

fn number_cell(tone: Tone, number: usize) -> Line {
    line(if number == 0 { Tone::Dim } else { tone }, number.to_string())
}

/// The numbers of groups, dangers and overdue rules.
fn count_cells(site_state: &SiteState) -> Vec<Line> {
    match &site_state.summary {
        Known::Read(summary) => {
            let doubt = if summary.doubt.is_some() { "?" } else { "" };
            vec![
                number_cell(Tone::Plain, summary.reading.snapshot.groups.len()),
                number_cell(Tone::Danger, summary.dangers).and(Tone::Warning, doubt),
                number_cell(Tone::Warning, summary.overdue),
            ]
        }
        Known::Failed(_) => vec![line(Tone::Danger, "?"); 3],
        Known::Unread => vec![line(Tone::Dim, "…"); 3],
    }
}

fn site_remark(site_state: &SiteState) -> Line {
    match &site_state.summary {
        Known::Read(summary) if summary.has_waiting_run => line(Tone::Danger, "a run waits to be kept"),
        Known::Read(summary) if let Some(doubt) = &summary.doubt => {
            line(Tone::Warning, format!("not all was checked: {doubt}"))
        }
        Known::Read(_) if site_state.workspace.is_read_only() => line(Tone::Dim, "read-only"),
        Known::Read(_) => Line::default(),
        Known::Failed(cause) => line(Tone::Danger, format!("not read: {cause}")),
        Known::Unread => line(Tone::Dim, "reading"),
    }
}

fn site_entry(site_state: &SiteState) -> ListRowEntry {
    let name = &site_state.name;
    let number = if name.nickname().is_some() { name.site.account.as_str() } else { "" };
    let remark = site_remark(site_state);
    let mut cells = vec![fleet::account(name), line(Tone::Dim, number), plain(&name.site.region)];
    cells.extend(count_cells(site_state));
    cells.push(number_cell(Tone::Changed, site_state.staged.len()));
    cells.push(remark.clone());
    let caller = line(Tone::Dim, site_state.workspace.identity.arn.as_deref().unwrap_or("unverified"));
    let location = Location::new(name.site.clone(), RowSubject::Nothing);
    ListRowEntry::new(cells, ListItem::There(Box::new(location))).with_details(vec![
        fleet::site_in_full(name),
        caller,
        remark,
    ])
}

/// `text` is the query as it was typed.
pub fn matches(fleet_state: &FleetState, text: &str, query: Query, now: Timestamp) -> Listing {
    let search = Search { query, data: fleet_state.data(), now };
    let listing = Listing::of_reply(|reply| {
        note_doubts(&search, "searched", reply);
        search.with_matches(|matches| {
            let mut rows: Vec<RuleTableRow> = matches.flat_map(|found| RuleTableRow::all(found, now)).collect();
            // Nearly every group lets everything out, and that matches most searches.
            rows.sort_by_key(|rule| rule.row.rule.key.direction);
            let sites: BTreeSet<&Site> = rows.iter().map(|rule| &rule.site.name.site).collect();
            let title = format!("{} in {}", count(rows.len(), "rule"), Site::count(sites));
            reply.table(search.data.spread, Caption::new(title, search.no_match("rule")), rows);
        });
    });
    with_query_in_title(listing, text)
}

pub fn audit(fleet_state: &FleetState, text: &str, query: Query, now: Timestamp) -> Listing {
    let search = Search { query, data: fleet_state.data(), now };
    let findings = AuditFindings::of(&search.data.sites, &search.query, &[], now);
    let listing = Listing::of_reply(|reply| {
        note_doubts(&search, "audited", reply);
        AuditArgs::default().show(&search, &findings, reply);
    });
    with_query_in_title(listing, text)
}

/// All that stands in the way of taking the list for the whole truth.
fn note_doubts(search: &Search, undone: &str, reply: &mut Reply) {
    let missed =
        search.data.missed.iter().map(|site_error| (site_error.place.clone(), site_error.failure.message.clone()));
    for (places, cause) in fleet::group_by_text(missed, 3) {
        reply.note(line(Tone::Danger, format!("Not {undone}: ")).and(Tone::Plain, format!("{places}: {cause}")));
    }
    reply.caveats(search.unknown_names());
    reply.caveats(fleet::gaps(&search.data));
}

fn with_query_in_title(mut listing: Listing, text: &str) -> Listing {
    if !text.is_empty() {
        listing.title = listing.title.and(Tone::Accent, format!("  /{text}"));
    }
    listing
}
