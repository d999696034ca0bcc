//! Builds the lists and pages that the console shows on top of its panes.

use std::path::Path;

use jiff::Timestamp;

use super::{Item, ListKind, Listing};
use crate::analysis::query::{Matcher, Naming, Query};
use crate::analysis::{self, Policy, unknown};
use crate::engine::{Changeset, Conflict, RowId, RowRef, compare, compare_lists, search, uncompared};
use crate::model::text::count;
use crate::model::{Failure, Group, PeerSpec, Problem, Snapshot, Traffic};
use crate::present::{self, Line, Tone, answers, line, plain, review};
use crate::rollout::Run;
use crate::tui::keymap::{Context, Keymap};
use crate::tui::screens::prompt::commands::COMMANDS;
use crate::tui::world::World;
use crate::workflow::doctor::Check;

pub const MOST_RUNS: usize = 200;

pub const SEARCH_HELP: [(&str, &str); 8] = [
    ("word  \"some words\"", "Names, IDs, descriptions and tags"),
    ("10.1.2.3  eni-…  i-…", "Rules that cover an address; groups of an interface or instance"),
    ("port:22  proto:udp", "Also inside ranges and all"),
    ("dir:in  peer:app", "By direction; by exactly this peer"),
    ("covers:IP  within:CIDR", "The peer includes it; lies inside it"),
    ("group:  vpc:  tag:K=V", "By name or ID; * at either end is anything"),
    ("is:world  is:risky", "Also is:unused, is:stale, is:expired and is:staged"),
    ("!term", "Not"),
];

fn note(text: String) -> (Line, Item) {
    (line(Tone::Warning, "note: ").and(Tone::Plain, text), Item::Text)
}

pub fn help(keymap: &Keymap) -> Listing {
    let entry = |(keys, help): (&str, &str), width: usize| {
        line(Tone::Changed, format!("  {keys:<width$} ")).and(Tone::Plain, help)
    };
    let heading = |title| [Line::default(), line(Tone::Strong, title)];
    let mut lines = vec![plain("Edits are only staged. Nothing is sent until you review and confirm it.")];
    lines.push(line(Tone::Dim, "+ added  ~ changed  - removed  ! risky  × conflict  ● marked  * has edits"));
    for (context, title) in Context::TITLES {
        lines.extend(heading(title));
        lines.extend(keymap.bindings(context).map(|binding| entry((&binding.keys.join(" "), binding.help), 11)));
    }
    lines.extend(heading("Search"));
    lines.extend(SEARCH_HELP.map(|help| entry(help, 23)));
    lines.extend(heading("Commands"));
    lines.extend(COMMANDS.iter().map(|(_, name, arguments, help)| entry((&format!(":{name} {arguments}"), help), 29)));
    Listing::page("Help", ListKind::Help, lines)
}

pub fn usage(group: &Group, snapshot: &Snapshot) -> Listing {
    let tree =
        answers::usage(group, snapshot).into_iter().map(|(line, link)| (line, link.map_or(Item::Text, Item::Group)));
    Listing::of(format!("Usage of {}", group.name), ListKind::Usage(group.id.clone()), tree, "")
}

pub fn audit(snapshot: &Snapshot, policy: &Policy, now: Timestamp) -> Listing {
    let issues = analysis::audit::audit(snapshot, policy, now);
    let title = format!("Audit: {}", count(issues.len(), "finding"));
    let entries = issues.into_iter().map(|issue| {
        (
            review::finding(&issue.finding, snapshot),
            Item::Issue {
                group: issue.finding.resource.group().cloned().unwrap_or_default(),
                row: issue.rule_id.map(RowId::Live),
                fix: issue.fix,
            },
        )
    });
    Listing::of(
        title,
        ListKind::Audit,
        snapshot.gaps().into_iter().chain(unknown::in_audit(snapshot, policy)).map(note).chain(entries),
        "Nothing to report.",
    )
}

/// The live answer, and the one after the staged edits where that differs.
pub fn reach(
    source: &str,
    target: &str,
    traffic: Traffic,
    live: &Snapshot,
    staged: &Changeset,
    policy: &Policy,
) -> Result<Listing, Problem> {
    let projected = staged.projected(live);
    let (now, then) = (
        analysis::reach::reach(source, target, traffic, live, policy)?,
        analysis::reach::reach(source, target, traffic, &projected, policy)?,
    );
    let mut lines = answers::reach(&now, live);
    if then.steps != now.steps {
        lines.extend([Line::default(), line(Tone::Strong, "With the staged edits:")]);
        lines.extend(answers::reach(&then, &projected));
    }
    Ok(Listing::page("Reach", ListKind::Reach(then.missing), lines))
}

pub fn diff(path: &Path, old: &Snapshot, live: &Snapshot) -> Result<Listing, Problem> {
    let entries = compare(old, live)?
        .into_iter()
        .map(|found| (answers::difference(&found, live), Item::Difference(Box::new(found))));
    let of_lists = compare_lists(old, live).into_iter().map(|found| (answers::entry_difference(&found), Item::Text));
    let doubts = [old, live].map(unknown::in_comparison).into_iter().chain([uncompared(old, live)]).flatten();
    let entries = doubts.map(note).chain(entries).chain(of_lists);
    Ok(Listing::of(format!("Changed since {}", path.display()), ListKind::Diff, entries, "No differences."))
}

pub fn all_regions(
    query: &Query,
    policy: &Policy,
    regions: Vec<(String, Result<Snapshot, Failure>)>,
    now: Timestamp,
) -> Listing {
    let (mut failed, mut entries) = (Vec::new(), Vec::new());
    for (region, loaded) in regions {
        match loaded {
            Err(failure) => failed.push((
                line(Tone::Danger, format!("{region} was not searched: ")).and(Tone::Plain, failure.message),
                Item::Text,
            )),
            Ok(snapshot) => {
                let matcher = Matcher::new(query, &snapshot, policy, now, Naming::Exact);
                for (group, rows) in search(&matcher, &snapshot, &Changeset::default()) {
                    let place =
                        || line(Tone::Dim, format!("{region}  ")).and(Tone::Strong, format!("{}  ", group.name));
                    let item = || Item::Elsewhere { region: region.clone(), group: group.id.clone() };
                    entries.extend(rows.iter().map(|row| {
                        (place().and(Tone::Plain, review::rule_text(row.rule, &group.id, &snapshot)), item())
                    }));
                }
            }
        }
    }
    Listing::of("All regions", ListKind::Choice, failed.into_iter().chain(entries), "No rule matches in any region.")
}

pub fn history(runs: impl Iterator<Item = Result<Run, Failure>>) -> Listing {
    let entries = runs.take(MOST_RUNS).map(|run| match run {
        Ok(run) => (present::run::headline(&run), Item::Run(run.id, present::run::summary(&run))),
        Err(failure) => (line(Tone::Danger, failure.message), Item::Text),
    });
    Listing::of("History", ListKind::History, entries, "No runs yet in this account and region.")
}

pub fn doctor(checks: &[Check]) -> Listing {
    Listing::page("Doctor", ListKind::Page, answers::checks(checks))
}

pub fn log(requests: Vec<String>) -> Listing {
    Listing::page("Requests, newest first", ListKind::Page, requests.into_iter().rev().map(plain).collect())
}

pub fn conflicts(conflicts: &[Conflict], snapshot: &Snapshot) -> Listing {
    let entries = conflicts.iter().flat_map(|conflict| {
        review::conflict(conflict, snapshot).into_iter().map(|line| (line, Item::Conflict(conflict.edit.id())))
    });
    Listing::of(count(conflicts.len(), "conflict"), ListKind::Conflicts, entries, "No staged edit is in conflict.")
}

pub fn choice(command: &str, names: &[String]) -> Listing {
    let entries = names.iter().map(|name| (plain(name), Item::Command(format!("{command} {name}"))));
    Listing::of(
        format!("Switch {command}"),
        ListKind::Choice,
        entries,
        &format!("None are known; type :{command} NAME."),
    )
}

/// The rows whose peer is the first of `peers`, all ticked.
pub fn replacement(title: &str, rows: Vec<RowRef>, peers: [PeerSpec; 2], keep_old: bool, world: &World) -> Listing {
    let title = format!("{title} in {}", count(rows.len(), "rule"));
    let entries = rows.into_iter().filter_map(|row| {
        let (group, found) = world.find(&row)?;
        let rule = review::rule_text(found.rule, &group.id, &world.snapshot);
        Some((line(Tone::Strong, format!("{}  ", group.name)).and(Tone::Plain, rule), Item::Row(row)))
    });
    let listing = Listing::of(title, ListKind::Replace { peers, keep_old }, entries, "No rule has that peer.");
    Listing { marks: (0..listing.items.len()).collect(), ..listing }
}
