//! The lists that answer a question: audit, usage, history and the like.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;

use super::{Entry, Item, Kind, Listing};
use crate::analysis::audit::Issue;
use crate::analysis::blame::{Event, History};
use crate::analysis::query::{Matcher, Naming, Query};
use crate::analysis::usage::{NOT_CHECKED, UsageIndex};
use crate::analysis::{Severity, unknown};
use crate::engine::{Conflict, RowId, RowRef, compare, uncompared};
use crate::model::line::Names;
use crate::model::text::{count, some_of};
use crate::model::{Failure, Group, GroupId, LiveRule, PeerSpec, Problem, Rule, Snapshot, time};
use crate::present::audit::Findings;
use crate::present::{self, Line, Tone, answers, edits, line, name, plain, review, verdict};
use crate::rollout::Run;
use crate::tui::desk::{Place, Request};
use crate::tui::surroundings::fact;
use crate::tui::table::Column;
use crate::tui::table::Width::{Main, Name, Number, Spare, Text, Whole};
use crate::tui::world::World;
use crate::workflow::doctor::Check;
use crate::workflow::fleet::Reading;

pub const MOST_RUNS: usize = 200;

pub(super) fn note(text: String) -> Line {
    line(Tone::Warning, "note: ").and(Tone::Plain, text)
}

fn traffic(rule: &Rule) -> Line {
    plain(format!("{:<3} {}", rule.key.direction, rule.key.traffic))
}

/// The group, the traffic, the peer and the description.
pub(super) fn rule_cells(rule: &Rule, group: &GroupId, snapshot: &Snapshot) -> Vec<Line> {
    let label = name(Tone::Plain, snapshot.group_label(group));
    vec![label, traffic(rule), present::peer(rule, group, snapshot), plain(rule.description_text())]
}

const FINDINGS: &[Column] = &[
    Column("", Whole),
    Column("FINDING", Whole),
    Column("GROUP", Name),
    Column("TRAFFIC", Whole),
    Column("PEER", Name),
    Column("EXPOSURE", Spare),
    Column("WHY", Spare),
];

/// One that is waived recedes.
pub(super) fn finding(issue: &Issue, snapshot: &Snapshot) -> Entry {
    let Issue { finding, rule_id, fix, exposure, waiver } = issue;
    let group = finding.resource.group().cloned().unwrap_or_default();
    let tone = Tone::from(finding.severity);
    let mut cells = vec![
        line(tone, if tone == Tone::Danger && waiver.is_none() { "!" } else { " " }),
        line(tone, if waiver.is_some() { "waived" } else { finding.code }),
        name(Tone::Plain, snapshot.label_of(&finding.resource)),
        finding.rule.as_ref().map(traffic).unwrap_or_default(),
        finding.rule.as_ref().map(|rule| present::peer(rule, &group, snapshot)).unwrap_or_default(),
        present::audit::exposure(*exposure),
        line(Tone::Dim, waiver.as_ref().map_or(&finding.message, |waiver| &waiver.why)),
    ];
    cells.iter_mut().filter(|_| waiver.is_some()).for_each(|cell| *cell = cell.clone().in_tone(Tone::Dim));
    let heading = review::group_heading(&group, snapshot).then(present::audit::exposure(*exposure).indented(2));
    let rule = finding.rule.as_ref().map(|rule| plain(edits::rule_text(rule, &group, snapshot)));
    let entries = finding.rule.as_ref().and_then(|rule| edits::entries_of(&rule.key.peer, snapshot));
    let details = [present::audit::remark(issue, &finding.message), heading]
        .into_iter()
        .chain(rule)
        .chain(entries.map(plain))
        .collect();
    Entry::new(
        cells,
        Item::Issue { group, row: rule_id.clone().map(RowId::Live), code: finding.code, fix: fix.clone() },
    )
    .with_details(details)
}

pub(super) fn audit_title(Findings { open, waived }: &Findings) -> Line {
    let dangers = open.iter().filter(|(_, issue)| issue.finding.severity == Severity::Danger).count();
    line(Tone::Strong, "Audit  ")
        .and(if dangers > 0 { Tone::Danger } else { Tone::Plain }, count(dangers, "danger"))
        .and(Tone::Plain, format!(", {}", count(open.len() - dangers, "warning")))
        .and(Tone::Dim, if waived.is_empty() { String::new() } else { format!(", {} waived", waived.len()) })
}

pub fn audit(read: &Reading, query: &Query, now: Timestamp) -> Listing {
    let findings = Findings::of([read], query, &[], now);
    let Reading { snapshot, policy, .. } = read;
    let entries = findings.open.iter().chain(&findings.waived).map(|(_, issue)| finding(issue, snapshot));
    let unknown = Matcher::new(query, snapshot, policy, now, Naming::Exact).unknown_names();
    Listing::new(audit_title(&findings), FINDINGS, entries, "Nothing to report.")
        .with_notes(snapshot.gaps().into_iter().chain(unknown::in_audit(snapshot, policy)).chain(unknown).map(note))
}

/// Starts the command, for the reason to be typed.
pub fn waiving(group: &GroupId, row: Option<&RowId>, code: &str) -> Request {
    let target = if let Some(RowId::Live(id)) = row { id.to_string() } else { group.to_string() };
    Request::Show(Place::Command(format!("waive {target} {code} --for 90d --why ")))
}

pub fn blame(group: &Group, history: &History, snapshot: &Snapshot, now: Timestamp) -> Listing {
    const COLUMNS: &[Column] = &[
        Column("TRAFFIC", Whole),
        Column("PEER", Name),
        Column("LAST CHANGE", Whole),
        Column("AGO", Number),
        Column("BY", Name),
        Column("FROM", Spare),
        Column("JOURNAL", Spare),
    ];
    let entry = |live: &LiveRule, event: Option<&Event>| {
        let cells = [traffic(&live.rule), present::peer(&live.rule, &group.id, snapshot)]
            .into_iter()
            .chain(present::blame::cells(event, history, now));
        let facts = event.into_iter().flat_map(|event| {
            let call = format!("{} at {}", event.action, time::rfc3339(event.time));
            let source = event.source_ip.as_ref();
            [
                Some(fact("call", call)),
                Some(fact("by", &event.actor)),
                source.map(|source| fact("from", source)),
                event.reason.as_ref().map(|why| fact("why", why)),
            ]
        });
        let item =
            group.rule(&live.id).map_or(Item::Text, |live| Item::Row((group.id.clone(), RowId::Live(live.id.clone()))));
        Entry::new(cells.collect(), item).with_details(
            [plain(edits::rule_text(&live.rule, &group.id, snapshot))].into_iter().chain(facts.flatten()).collect(),
        )
    };
    let live = group.live_rules().iter().map(|live| entry(live, history.last_change(live)));
    let removed = history.removed(group);
    let title = line(Tone::Strong, "Who changed ").then(name(Tone::Strong, snapshot.group_label(&group.id)));
    Listing::new(
        title,
        COLUMNS,
        live.chain(removed.iter().map(|(old, event)| entry(old, Some(event)))),
        "It has no rules.",
    )
    .with_notes(history.gap.iter().map(present::blame::gap).map(note).chain([line(Tone::Dim, present::blame::REACH)]))
}

pub fn usage(group: &Group, snapshot: &Snapshot, policy: &crate::analysis::Policy) -> Listing {
    const COLUMNS: &[Column] =
        &[Column("HOW", Whole), Column("WHAT", Name), Column("DETAIL", Text), Column("ID", Spare)];
    let usage = UsageIndex::with_evidence(snapshot, policy).of(&group.id);
    let mut interfaces = usage.interfaces.clone().unwrap_or_default();
    interfaces.sort_by_cached_key(|eni| snapshot.holder_of(eni));
    let interfaces = interfaces.into_iter().map(|eni| {
        let addresses = plain(some_of(eni.addresses.iter().chain(&eni.public_addresses), 8));
        let ids = line(Tone::Dim, eni.ids());
        Entry::new(
            vec![plain("is on"), name(Tone::Plain, snapshot.holder_of(eni)), addresses, ids],
            Item::Search(eni.id.to_string()),
        )
    });
    let link = |how: &str, other: &GroupId, rule: &Rule| {
        let detail = traffic(rule).and(Tone::Dim, format!("  {}", rule.description_text()));
        let cells =
            vec![plain(how), name(Tone::Group, snapshot.group_label(other)), detail, line(Tone::Dim, other.as_str())];
        Entry::new(cells, snapshot.group(other).map_or(Item::Text, |other| Item::Usage(other.id.clone())))
    };
    let referrers = usage.referenced_by.iter().map(|(other, live)| link("referenced by", &other.id, &live.rule));
    let peers = group.plain_rules().filter_map(|rule| {
        rule.key.peer.group().filter(|peer| **peer != group.id).map(|peer| link("refers to", peer, rule))
    });
    let remote = usage.remote.iter().map(|remote| {
        let how = plain(if remote.is_association { "associated with" } else { "referenced from" });
        Entry::new(vec![how, name(Tone::Plain, remote.vpc.as_str()), plain("another VPC"), Line::default()], Item::Text)
    });
    let templates = usage.templates.iter().map(|template| {
        let about = plain(format!("launch template, version {}", template.version));
        Entry::new(
            vec![plain("named by"), name(Tone::Plain, &template.name), about, line(Tone::Dim, &template.id)],
            Item::Text,
        )
    });
    let services = usage.services.iter().map(|service| {
        let cells = vec![plain("named by"), name(Tone::Plain, &service.name), Line::default(), Line::default()];
        Entry::new(cells, Item::Text)
    });
    let itself = vec![
        plain("itself"),
        name(Tone::Strong, snapshot.group_label(&group.id)),
        plain(&group.description),
        line(Tone::Dim, group.id.as_str()),
    ];
    let entries = [Entry::new(itself, Item::Group(group.id.clone()))]
        .into_iter()
        .chain(interfaces)
        .chain(referrers)
        .chain(peers)
        .chain(remote)
        .chain(templates)
        .chain(services);
    let title = line(Tone::Strong, "Usage of ").then(name(Tone::Strong, snapshot.group_label(&group.id)));
    let unknown =
        (!usage.unknown.is_empty()).then(|| line(Tone::Warning, format!("Unknown: {}.", usage.unknown.join(", "))));
    Listing::new(title.and(Tone::Plain, format!("  {}", answers::verdict(usage.verdict()))), COLUMNS, entries, "")
        .with_notes(unknown.into_iter().chain([line(Tone::Dim, format!("Not checked: {NOT_CHECKED}."))]))
}

pub fn diff(path: &Path, old: &Snapshot, live: &Snapshot) -> Result<Listing, Problem> {
    const COLUMNS: &[Column] = &[Column("IN", Name), Column("CHANGE", Main)];
    let entries = compare(old, live)?.into_iter().map(|found| {
        let label = name(Tone::Plain, live.label_or(&found.landed.change.resource(), &found.name));
        Entry::new(vec![label, edits::change(&found.landed.change, live)], Item::Difference(Box::new(found)))
    });
    let doubts = [old, live].map(unknown::in_comparison).into_iter().chain([uncompared(old, live)]).flatten();
    let title = line(Tone::Strong, format!("Changed since {}", path.display()));
    Ok(Listing::new(title, COLUMNS, entries, "No differences.").with_notes(doubts.map(note)))
}

pub fn history(runs: impl Iterator<Item = Result<Run, Failure>>, snapshot: &Snapshot, now: Timestamp) -> Listing {
    const COLUMNS: &[Column] = &[
        Column("RUN", Number),
        Column("AGO", Number),
        Column("STATUS", Whole),
        Column("CHANGES", Number),
        Column("TO", Name),
        Column("WHY", Text),
        Column("WHEN", Spare),
    ];
    let entry = |run: &Run| {
        let labelled = || run.steps.iter().map(|step| (&step.label, &step.effects));
        let resources = BTreeSet::from_iter(labelled().map(|(label, _)| label));
        let (tone, status) = present::run::status(run);
        let others = if resources.len() > 1 { format!(" +{}", resources.len() - 1) } else { String::new() };
        let cells = vec![
            line(Tone::Strong, run.id.to_string()),
            line(Tone::Dim, time::between(run.started, now)),
            line(tone, status),
            plain(labelled().map(|(_, effects)| effects.len()).sum::<usize>().to_string()),
            name(Tone::Plain, some_of(resources.first(), 1)).and(Tone::Dim, others),
            plain(run.reason.as_deref().unwrap_or_default()),
            line(Tone::Dim, time::rfc3339(run.started)),
        ];
        let changes = labelled().flat_map(|(label, effects)| {
            effects
                .iter()
                .map(move |change| line(Tone::Strong, format!("{label}  ")).then(edits::change(change, snapshot)))
        });
        let who = line(Tone::Dim, format!("{} by {}", time::rfc3339(run.started), run.actor));
        let details = run.reason.iter().map(plain).chain(changes.take(50)).chain([who]).collect();
        Entry::new(cells, Item::Run(run.id.to_string(), present::run::summary(run))).with_details(details)
    };
    let runs = Vec::from_iter(runs.take(MOST_RUNS));
    let unreadable = runs.iter().filter_map(|run| Some(line(Tone::Danger, &run.as_ref().err()?.message)));
    Listing::new(
        line(Tone::Strong, "History"),
        COLUMNS,
        runs.iter().flatten().map(entry),
        "No runs yet in this account and region.",
    )
    .with_notes(unreadable)
}

pub fn doctor(checks: &[Check]) -> Listing {
    const COLUMNS: &[Column] = &[Column("STATE", Whole), Column("CHECK", Whole), Column("DETAIL", Text)];
    let entry = |check: &Check| {
        Entry::new(vec![answers::health(check.health), plain(&check.name), plain(&check.detail)], Item::Text)
    };
    Listing::new(line(Tone::Strong, "Doctor"), COLUMNS, checks.iter().map(entry), "")
}

pub fn log(requests: Vec<String>) -> Listing {
    let entries = requests.into_iter().rev().map(|request| Entry::new(vec![plain(request)], Item::Text));
    Listing::new(line(Tone::Strong, "Requests, newest first"), &[Column("REQUEST", Text)], entries, "None yet.")
}

pub fn conflicts(conflicts: &[Conflict], snapshot: &Snapshot) -> Listing {
    const COLUMNS: &[Column] = &[Column("GROUP", Name), Column("STAGED", Main), Column("CAUSE", Text)];
    let entry = |conflict: &Conflict| {
        let change = &conflict.edit.change;
        let resource = conflict.edit.change.resource();
        let cells = vec![
            name(Tone::Plain, snapshot.label_of(&resource)),
            edits::change(change, snapshot),
            plain(conflict.cause),
        ];
        Entry::new(cells, Item::Conflict(conflict.edit.id())).with_details(verdict::conflict(conflict, snapshot))
    };
    let title = line(Tone::Strong, count(conflicts.len(), "conflict"));
    Listing::new(title, COLUMNS, conflicts.iter().map(entry), "No staged edit is in conflict.")
}

/// The rows whose peer is the first of `peers`, all ticked, and the lists that hold it, which are if `in_lists`.
pub fn replacement(
    title: &str,
    rows: Vec<RowRef>,
    peers: [PeerSpec; 2],
    keep_old: bool,
    in_lists: bool,
    world: &World,
) -> Listing {
    const COLUMNS: &[Column] =
        &[Column("IN", Name), Column("TRAFFIC", Whole), Column("PEER", Name), Column("DESCRIPTION", Text)];
    let snapshot = &*world.snapshot;
    let rules = rows.len();
    let entries = rows.into_iter().filter_map(|row| {
        let (group, found) = world.find(&row)?;
        Some(Entry::new(rule_cells(found.rule, &group.id, snapshot), Item::Row(row)))
    });
    let old = Names { snapshot, my_ip: world.lookups.my_ip() }.net_of(&peers[0]);
    let lists = snapshot.lists().filter(|list| list.why_read_only(snapshot.account.as_ref()).is_none());
    let lists: Vec<_> = lists
        .filter_map(|list| {
            let entry = list.entry(&old?)?;
            let cells = vec![
                name(Tone::List, &list.name),
                line(Tone::Dim, "list entry"),
                plain(entry.net.to_string()),
                plain(entry.description_text()),
            ];
            Some(Entry::new(cells, Item::PrefixList(list.id.clone())))
        })
        .collect();
    let also = if lists.is_empty() { String::new() } else { format!(" and {}", count(lists.len(), "list")) };
    let title = line(Tone::Strong, format!("{title} in {}{also}", count(rules, "rule")));
    let mut listing = Listing::new(title, COLUMNS, entries.chain(lists), "No rule has that peer.");
    listing.table.mark_all();
    listing.table.marks.retain(|row| *row < rules || in_lists || rules == 0);
    Listing { kind: Kind::Replace { peers, keep_old }, ..listing }
}
