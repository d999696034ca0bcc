//! `history`: the past runs, or everything about one of them.

use std::collections::BTreeSet;

use clap::Args;
use jiff::Timestamp;

use super::{history_of, sites_of_run};
use crate::commands::ask::Question;
use crate::commands::record::record;
use crate::commands::table::Width::{Name, Number, Spare, Text, Whole};
use crate::commands::table::{Caption, Column, RowSubject, TableRow};
use crate::commands::{CommandResult, Format, FrontEnd, Reply};
use crate::model::Site;
use crate::model::{SiteName, Snapshot, time};
use crate::present::gist::Gist;
use crate::present::{self, Line, Tone, edits, fleet_run, json, line, name, plain};
use crate::rollout::{Run, RunName, RunRecord, RunStep};
use crate::workflow::fleet::RunList;
use crate::workflow::{Sites, Spread};

/// The console lists only the latest runs, since it works out the summary of each.
pub const MOST_IN_CONSOLE: usize = 200;
const MOST_CHANGES_IN_DETAILS: usize = 50;

#[derive(Debug, Args)]
pub struct HistoryArgs {
    /// A run's number, or a name such as f1 for a run over many accounts or regions
    pub run: Option<String>,
}

impl Question for HistoryArgs {
    const DOING: &'static str = "Reading the journals";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let members = sites_of_run(sites, self.run.as_deref()).await?;
        let history = history_of(sites, &members);
        match &self.run {
            Some(name) => show_one(history.find(name)?, members.spread, reply),
            None => show_all(&history.list(), members.spread, sites, reply),
        }
        Ok(reply.fail_if_missed(&members.missed, "looked at"))
    }
}

fn show_one(run: RunRecord, spread: Spread, reply: &mut Reply) {
    reply.title = format!("Run {}", run.id);
    match (reply.format, run.site_runs().next()) {
        (Format::Table, _) => reply.text(fleet_run::summary(&run)),
        (Format::Json, Some(own)) if !spread.is_fleet() => reply.json(|| json::RunJson::new(own)),
        (Format::Json, _) => reply.json(|| json::FleetRunJson::new(Some(&run))),
        (Format::Csv, _) => write_csv(&RunList(vec![Ok(run.clone())]).site_runs(), spread, reply),
    }
}

fn show_all(list: &RunList, spread: Spread, sites: &Sites, reply: &mut Reply) {
    for failure in list.unreadable() {
        reply.error(&failure.message);
    }
    match reply.format {
        Format::Csv => write_csv(&list.site_runs(), spread, reply),
        Format::Json if spread.is_fleet() => {
            reply.json(|| {
                list.site_runs().iter().map(|(site, run)| json::RunAtSite::new(site, run)).collect::<Vec<_>>()
            });
        }
        Format::Json => {
            reply.json(|| list.runs().flat_map(RunRecord::site_runs).map(json::RunJson::new).collect::<Vec<_>>())
        }
        Format::Table => {
            let most = if reply.front_end == FrontEnd::Console { MOST_IN_CONSOLE } else { usize::MAX };
            let rows = rows(list, spread, sites).into_iter().take(most);
            let place = if spread.is_fleet() { "in these accounts and regions" } else { "in this account and region" };
            // `Spread::OneSite` suppresses the automatic account and region columns. A run may be over many sites, so
            // the WHERE column takes their place.
            reply.table(Spread::OneSite, Caption::new("History", format!("No runs yet {place}.")), rows);
        }
    }
}

/// Reverts of a fleet run's parts get no rows, because its status shows them.
fn rows<'a>(list: &'a RunList, spread: Spread, sites: &'a Sites) -> Vec<RunRow<'a>> {
    let fleet_runs = list.runs().filter(|run| matches!(run.id, RunName::Fleet(_)));
    let runs_in_fleets: BTreeSet<_> =
        fleet_runs.flat_map(RunRecord::site_runs).map(|site_run| (&site_run.site, site_run.id)).collect();
    let mut rows = Vec::new();
    for run in list.runs() {
        let Some((site, first)) = run.parts.iter().find_map(|part| Some((&part.name, part.run()?))) else { continue };
        let reverts_a_part = first.reverts().is_some_and(|reverted| runs_in_fleets.contains(&(&first.site, reverted)));
        if !reverts_a_part {
            rows.push(RunRow { run, site, first, spread, names: sites.loaded_snapshot(&site.site), now: sites.now() });
        }
    }
    rows
}

fn write_csv(runs: &[(SiteName, Run)], spread: Spread, reply: &mut Reply) {
    if !spread.is_fleet() {
        return reply.records(runs.iter().map(|(_, run)| RunCsvRecord::new(run)));
    }
    reply.records(runs.iter().map(|(site, run)| FleetRunCsvRecord {
        own: RunCsvRecord::new(run),
        fleet_run: run.fleet.map(|id| id.to_string()),
        account_id: run.site.account.as_str(),
        profile: site.profile.as_deref(),
        region: &run.site.region,
    }));
}

record!(RunCsvRecord<'a> {
    run: String,
    started: String,
    status: &'a str,
    actor: &'a str,
    reason: Option<&'a str>,
    digest: &'a str,
});

impl<'a> RunCsvRecord<'a> {
    fn new(run: &'a Run) -> Self {
        let status = present::run::status(run).word();
        Self {
            run: run.id.to_string(),
            started: time::rfc3339(run.started),
            status,
            actor: &run.actor,
            reason: run.reason.as_deref(),
            digest: &run.digest,
        }
    }
}

record!(FleetRunCsvRecord<'a> extends own: RunCsvRecord {
    fleet_run: Option<String>,
    account_id: &'a str,
    profile: Option<&'a str>,
    region: &'a str,
});

struct RunRow<'a> {
    run: &'a RunRecord,
    /// The first site at which the run began, and the `Run` there.
    site: &'a SiteName,
    first: &'a Run,
    spread: Spread,
    /// To show peers by name, if the console has read the site.
    names: Option<&'a Snapshot>,
    now: Timestamp,
}

impl RunRow<'_> {
    fn where_cell(&self) -> Line {
        match (self.spread.is_fleet(), self.run.parts.len(), self.first.fleet) {
            (true, 1, _) => present::fleet::site(self.site),
            (true, ..) => plain(Site::count(self.run.parts.iter().map(|part| &part.name.site))),
            (false, _, Some(whole)) => line(Tone::Dim, format!("part of {whole}")),
            (false, _, None) => Line::default(),
        }
    }

    fn why_cell(&self) -> Line {
        let reason = self.first.reason.as_deref().unwrap_or_default();
        let Some(overridden) = self.run.site_runs().find_map(|part| part.policy_override.as_ref()) else {
            return plain(reason);
        };
        let rest = if reason.is_empty() || reason == overridden.why { String::new() } else { format!(" ({reason})") };
        line(Tone::Warning, "policy overridden: ").and(Tone::Plain, format!("{}{rest}", overridden.why))
    }

    /// Empty unless two people had a part in the run.
    fn who_cell(&self) -> Line {
        if self.first.authors.is_empty() {
            return Line::default();
        }
        plain(format!("written by {}, applied by {}", self.first.authors.join(" and "), self.first.sender()))
    }

    fn change_count(&self) -> usize {
        let steps = self.run.site_runs().flat_map(|site_run| &site_run.steps);
        steps.map(|step| step.effects.len()).sum()
    }

    /// A few words on what the run was, such as `block 192.0.2.1/32` or `add to web +2`.
    fn gist_cell(&self) -> Line {
        let steps: Vec<&RunStep> = self.run.site_runs().flat_map(|site_run| &site_run.steps).collect();
        let Gist { verb, targets } = Gist::of(&steps);
        let first = targets.first().map(|label| name(Tone::Plain, label)).unwrap_or_default();
        let others = if targets.len() > 1 { format!(" +{}", targets.len() - 1) } else { String::new() };
        plain(format!("{verb} ")).then(first).and(Tone::Dim, others)
    }
}

impl<'a> TableRow for RunRow<'a> {
    const COLUMNS: &'static [Column] = &[
        Column("RUN", Number),
        Column("AGO", Number),
        Column("STATUS", Whole),
        Column("CHANGES", Spare),
        Column("WHERE", Name),
        Column("WHAT", Name),
        Column("WHY", Text),
        Column("WHO", Spare),
        Column("WHEN", Spare),
    ];

    type Record = RunCsvRecord<'a>;

    fn site(&self) -> &SiteName {
        self.site
    }

    fn cells(&self) -> Vec<Line> {
        let status = fleet_run::status(self.run.site_runs());
        vec![
            line(Tone::Strong, self.run.id.to_string()),
            line(Tone::Dim, time::between(self.first.started, self.now)),
            status.line(),
            plain(self.change_count().to_string()),
            self.where_cell(),
            self.gist_cell(),
            self.why_cell(),
            self.who_cell(),
            line(Tone::Dim, time::rfc3339(self.first.started)),
        ]
    }

    fn record(&self) -> RunCsvRecord<'a> {
        RunCsvRecord::new(self.first)
    }

    fn details(&self) -> Vec<Line> {
        let no_names = Snapshot::default();
        let why = self.why_cell();
        let mut details = if why.width() > 0 { vec![why] } else { Vec::new() };
        let mut changes = Vec::new();
        for part in &self.run.parts {
            for step in part.run().iter().flat_map(|site_run| &site_run.steps) {
                let label = line(Tone::Strong, format!("{}  ", step.label));
                let effects = step.effects.iter().take(MOST_CHANGES_IN_DETAILS.saturating_sub(changes.len()));
                let lines =
                    effects.map(|change| label.clone().then(edits::change(change, self.names.unwrap_or(&no_names))));
                changes.extend(fleet_run::at_each(&part.name, lines.collect(), self.spread));
            }
        }
        let left_out = self.change_count() - changes.len();
        details.extend(changes);
        if left_out > 0 {
            details.push(line(Tone::Dim, format!("and {left_out} more")));
        }
        details.push(line(Tone::Dim, format!("{} by {}", time::rfc3339(self.first.started), self.first.actor)));
        details.extend(self.first.authors.iter().map(|author| line(Tone::Dim, format!("written by {author}"))));
        details
    }

    fn subject(&self) -> RowSubject {
        RowSubject::Run(self.run.id.to_string(), fleet_run::summary(self.run))
    }
}
