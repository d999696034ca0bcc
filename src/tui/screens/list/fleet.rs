//! The lists about a fleet: its sites, the rules that match at any of them, their findings and their runs.

use jiff::Timestamp;

use super::answers::{self, note};
use super::{Entry, Item, Listing};
use crate::analysis::audit::Fix;
use crate::analysis::exposure;
use crate::analysis::query::{self, Matcher, Naming, Query};
use crate::engine::{RowId, search};
use crate::model::text::count;
use crate::model::{GroupId, Site, SiteName};
use crate::present::audit::Findings;
use crate::present::{self, Line, Tone, edits, fleet, fleet_run, line, plain, review};
use crate::tui::estate::{Estate, Post, Survey};
use crate::tui::table::Column;
use crate::tui::table::Width::{Name, Number, Spare, Text, Whole};
use crate::workflow;
use crate::workflow::fleet::{Fleet, Reading};

/// A site, or something at one.
#[derive(Clone, Debug, Default)]
pub struct Spot {
    pub site: Site,
    pub group: Option<GroupId>,
    pub row: Option<RowId>,
    /// Of a finding.
    pub code: Option<&'static str>,
    pub fix: Option<Fix>,
}

impl Spot {
    pub fn key(&self) -> (&Site, &Option<GroupId>, &Option<RowId>, Option<&str>) {
        (&self.site, &self.group, &self.row, self.code)
    }
}

fn place(site: &SiteName) -> [Line; 2] {
    [fleet::account(site), plain(&site.site.region)]
}

fn surveys(estate: &Estate) -> impl Iterator<Item = (&Post, &Survey)> {
    estate.ranked().into_iter().filter_map(|post| Some((post, &**post.survey.get()?)))
}

/// All that stands in the way of taking the list for the whole truth.
fn doubts(estate: &Estate, query: &Query, undone: &str, now: Timestamp) -> Vec<Line> {
    let readings = Vec::from_iter(surveys(estate).map(|(_, survey)| &survey.reading));
    let unknown = readings
        .iter()
        .map(|read| Matcher::new(query, &read.snapshot, &read.policy, now, Naming::Exact).unknown_names());
    let causes = fleet::gathered(estate.misses().into_iter().map(|miss| (miss.place, miss.failure.message)), 3);
    let missed = causes.into_iter().map(|(places, cause)| {
        line(Tone::Danger, format!("Not {undone}: ")).and(Tone::Plain, format!("{places}: {cause}"))
    });
    missed
        .chain([query::unknown_everywhere(unknown), fleet::gaps(readings.clone(), 2)].concat().into_iter().map(note))
        .collect()
}

pub fn sites(estate: &Estate) -> Listing {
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
    let number = |tone, number: usize| line(if number == 0 { Tone::Dim } else { tone }, number.to_string());
    let entry = |Post { member, survey, staged }: &Post| {
        let [account, region] = place(&member.name);
        let (counts, remark) = match (survey.get(), survey.failure()) {
            (Some(found), _) => {
                let dangers =
                    number(Tone::Danger, found.dangers).and(Tone::Warning, found.doubt.as_ref().map_or("", |_| "?"));
                let remark = match &found.doubt {
                    _ if found.has_waiting_run => line(Tone::Danger, "a run waits to be kept"),
                    Some(doubt) => line(Tone::Warning, format!("not all was checked: {doubt}")),
                    None => line(Tone::Dim, if member.workspace.read_only { "read-only" } else { "" }),
                };
                (
                    [
                        number(Tone::Plain, found.reading.snapshot.groups.len()),
                        dangers,
                        number(Tone::Warning, found.overdue),
                    ],
                    remark,
                )
            }
            (None, Some(cause)) => {
                ([(); 3].map(|()| line(Tone::Danger, "?")), line(Tone::Danger, format!("not read: {cause}")))
            }
            (None, None) => ([(); 3].map(|()| line(Tone::Dim, "…")), line(Tone::Dim, "reading")),
        };
        let caller = line(Tone::Dim, member.workspace.identity.arn.as_deref().unwrap_or("unverified"));
        let details = vec![fleet::site_in_full(&member.name), caller, remark.clone()];
        let cells = [
            account,
            line(Tone::Dim, member.name.nickname().map_or("", |_| member.name.site.account.as_str())),
            region,
        ]
        .into_iter()
        .chain(counts)
        .chain([number(Tone::Changed, staged.len()), remark]);
        Entry::new(cells.collect(), Item::There(Box::new(Spot { site: member.name.site.clone(), ..Spot::default() })))
            .with_details(details)
    };
    let (dangers, overdue) =
        surveys(estate).fold((0, 0), |sums, (_, found)| (sums.0 + found.dangers, sums.1 + found.overdue));
    let unread = estate.posts.values().filter(|post| post.survey.failure().is_some()).count() + estate.missed.len();
    let title = line(Tone::Strong, "Sites  ")
        .and(if dangers > 0 { Tone::Danger } else { Tone::Plain }, count(dangers, "danger"))
        .and(Tone::Plain, format!(", {overdue} overdue{}", if estate.is_reading { " so far" } else { "" }))
        .and(Tone::Danger, if unread > 0 { format!("  {unread} not read") } else { String::new() });
    let if_empty = if estate.is_reading { "Signing in…" } else { "No site could be read." };
    Listing::new(title, COLUMNS, estate.ranked().into_iter().map(entry), if_empty)
        .with_notes(fleet::missed(&estate.missed, "read"))
}

pub fn matches(estate: &Estate, text: &str, query: &Query, now: Timestamp) -> Listing {
    const COLUMNS: &[Column] = &[
        Column("", Whole),
        Column("ACCOUNT", Name),
        Column("REGION", Whole),
        Column("GROUP", Name),
        Column("TRAFFIC", Whole),
        Column("PEER", Name),
        Column("DESCRIPTION", Spare),
    ];
    let mut entries = Vec::new();
    let mut sites = 0;
    for (post, Survey { reading: Reading { name, snapshot, policy, .. }, .. }) in surveys(estate) {
        let matcher = Matcher::new(query, snapshot, policy, now, Naming::Exact);
        let before = entries.len();
        for (group, row) in search(&matcher, snapshot, &post.staged)
            .flat_map(|(group, rows)| rows.into_iter().map(move |row| (group, row)))
        {
            let risk = line(Tone::Danger, if exposure::is_risky(&row.rule.key, snapshot, policy) { "!" } else { " " });
            let cells = [row.edit.map_or(risk, |edit| edits::sign(edit.change.verb()))]
                .into_iter()
                .chain(place(name))
                .chain(answers::rule_cells(row.rule, &group.id, snapshot));
            let whole = row.edit.map_or_else(
                || plain(edits::rule_text(row.rule, &group.id, snapshot)),
                |edit| edits::change(&edit.change, snapshot),
            );
            let spot =
                Spot { site: name.site.clone(), group: Some(group.id.clone()), row: Some(row.id()), ..Spot::default() };
            let details = vec![whole, review::group_heading(&group.id, snapshot), fleet::site_in_full(name)];
            entries.push((
                row.rule.key.direction,
                Entry::new(cells.collect(), Item::There(Box::new(spot))).with_details(details),
            ));
        }
        sites += usize::from(entries.len() > before);
    }
    // Nearly every group lets everything out, and that matches most searches.
    entries.sort_by_key(|(direction, _)| *direction);
    let title = line(Tone::Strong, format!("{} at {}", count(entries.len(), "rule"), count(sites, "site")))
        .then(searched(text));
    let if_empty =
        if estate.misses().is_empty() { "No rule matches." } else { "No rule matches in the sites that answered." };
    Listing::new(title, COLUMNS, entries.into_iter().map(|(_, entry)| entry), if_empty)
        .with_notes(doubts(estate, query, "searched", now))
}

fn searched(text: &str) -> Line {
    line(Tone::Accent, if text.is_empty() { String::new() } else { format!("  /{text}") })
}

pub fn audit(estate: &Estate, text: &str, query: &Query, now: Timestamp) -> Listing {
    const COLUMNS: &[Column] = &[
        Column("", Whole),
        Column("ACCOUNT", Name),
        Column("REGION", Whole),
        Column("FINDING", Name),
        Column("GROUP", Name),
        Column("TRAFFIC", Text),
        Column("PEER", Spare),
        Column("EXPOSURE", Spare),
        Column("WHY", Spare),
    ];
    let findings = Findings::of(surveys(estate).map(|(_, survey)| &survey.reading), query, &[], now);
    let entries = findings.open.iter().chain(&findings.waived).filter_map(|(read, issue)| {
        let Entry { mut cells, details, item: Item::Issue { group, row, code, fix }, .. } =
            answers::finding(issue, &read.snapshot)
        else {
            return None;
        };
        cells.splice(1..1, place(&read.name));
        let staged = &estate.posts.get(&read.name.site)?.staged;
        if let Some(edit) = super::view::staged_fix(&group, row.as_ref(), fix.as_ref(), staged) {
            cells[0] = edits::sign(edit.change.verb());
        }
        let spot = Spot { site: read.name.site.clone(), group: Some(group), row, code: Some(code), fix };
        Some(
            Entry::new(cells, Item::There(Box::new(spot)))
                .with_details([details, vec![fleet::site_in_full(&read.name)]].concat()),
        )
    });
    let unchecked = fleet::gathered(
        surveys(estate).filter_map(|(post, survey)| Some((post.member.name.to_string(), survey.doubt.clone()?))),
        2,
    );
    let if_empty =
        if estate.misses().is_empty() { "Nothing to report." } else { "Nothing to report in the sites that answered." };
    Listing::new(answers::audit_title(&findings).then(searched(text)), COLUMNS, entries, if_empty).with_notes(
        doubts(estate, query, "audited", now)
            .into_iter()
            .chain(unchecked.into_iter().map(|(places, doubt)| note(format!("{places}: {doubt}")))),
    )
}

pub fn history(options: &workflow::Options, sites: &Fleet<()>) -> Listing {
    const COLUMNS: &[Column] = &[
        Column("RUN", Number),
        Column("WHEN", Whole),
        Column("STATUS", Whole),
        Column("CHANGES", Number),
        Column("WHERE", Name),
        Column("WHY", Text),
    ];
    let list = workflow::fleet::RunHistory::new(options, sites, workflow::fleet::RunScope::Fleet).list();
    let runs = list.site_runs();
    let entries = fleet_run::by_run(&runs).into_iter().take(answers::MOST_RUNS).map(|parts| {
        let summary = parts
            .iter()
            .map(|(name, run)| [vec![fleet::site_in_full(name)], present::run::summary(run)].concat())
            .collect::<Vec<_>>()
            .join(&Line::default());
        let details = parts.iter().map(|(name, run)| fleet::site(name).then(present::run::headline(run))).collect();
        Entry::new(fleet_run::history_row(&parts).into(), Item::Run(parts[0].1.title(), summary)).with_details(details)
    });
    Listing::new(line(Tone::Strong, "History"), COLUMNS, entries, "No runs yet at these sites.")
        .with_notes(list.unreadable().map(|failure| line(Tone::Danger, &failure.message)))
}
