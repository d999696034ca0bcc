//! `prefix-list show`: all prefix lists, or one with its entries and the rules that use it.

use std::collections::BTreeMap;

use clap::Args;
use schemars::JsonSchema;
use serde::Serialize;

use super::usage::ReferenceJson;
use super::{Question, find_at_each, read};
use crate::analysis::exposure::is_world;
use crate::commands::record::record;
use crate::commands::table::Width::{Name, Number, Spare, Text, Whole};
use crate::commands::table::{Caption, Column, RowSubject, TableRow};
use crate::commands::{CommandResult, Format, FrontEnd, Reply};
use crate::engine::{Change, ChangeVerb, ReadSet, RowId};
use crate::model::text::{count, some_of};
use crate::model::{Dataset, Group, Known, ListEntry, LiveRule, PrefixList, SiteName, Snapshot};
use crate::present::{Line, Tone, edits, line, lists, name, plain, review};
use crate::workflow::{SiteData, Sites, Spread, StagedEdits};

#[derive(Debug, Args)]
pub struct ShowListArgs {
    /// ID or name
    pub list: Option<String>,
}

impl Question for ShowListArgs {
    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let mut read_set = ReadSet::rules().with([Dataset::Vpcs]);
        read_set.need(Dataset::PrefixLists);
        match &self.list {
            Some(word) => read_set.lists.extend([word.clone()]),
            None => read_set = read_set.with([Dataset::AllEntries]),
        }
        let sites = sites.narrowed(None).await?;
        let data = read(&sites, &read_set, StagedEdits::LeftOut, reply).await?;
        for site in &data.sites {
            site.snapshot.check_lists()?;
        }
        match &self.list {
            Some(word) => show_one(&find_at_each(&data, |site| site.snapshot.find_list(word))?, data.spread, reply),
            None => show_all(&data.sites, data.spread, reply),
        }
        Ok(reply.fail_if_missed(&data.missed, "looked at"))
    }
}

/// The site's lists as its staged edits would leave them.
fn after_staged_edits(site: &SiteData) -> Snapshot {
    site.staged.only(|edit| matches!(edit.change, Change::List(_))).projected(&site.snapshot)
}

pub fn show_all(sites: &[SiteData], spread: Spread, reply: &mut Reply) {
    let projections: Vec<Snapshot> = sites.iter().map(after_staged_edits).collect();
    let mut rows = Vec::new();
    for (site, projected) in sites.iter().zip(&projections) {
        let uses = lists::uses(&site.snapshot);
        for list in lists::by_name(&site.snapshot) {
            let rules = uses.get(&list.id).copied().unwrap_or_default();
            rows.push(ListRow { site, list, after: projected.prefix_list(&list.id), rules });
        }
    }
    if reply.format != Format::Json {
        let unread = sites.iter().find_map(|site| site.snapshot.check_lists().err());
        let if_empty = unread.map_or("There are no prefix lists.".to_owned(), |problem| problem.message);
        reply.table(spread, Caption::new("Prefix lists", if_empty), rows);
        return;
    }
    let documents = rows.iter().map(|row| (&row.site.name, PrefixListJson::new(row.list, &row.site.snapshot)));
    if spread.is_fleet() {
        reply.json_by_site(spread, documents.collect());
    } else {
        reply.json(|| documents.map(|(_, document)| document).collect::<Vec<_>>());
    }
}

/// `found` has the list of that name at each site that has one.
pub fn show_one(found: &[(&SiteData, &PrefixList)], spread: Spread, reply: &mut Reply) {
    if reply.format == Format::Json {
        let documents = found.iter().map(|(site, list)| (&site.name, PrefixListJson::new(list, &site.snapshot)));
        reply.json_by_site(spread, documents.collect());
        return;
    }
    let mut rows = Vec::new();
    let mut title = Line::default();
    for (site, list) in found {
        rows.extend(entry_rows(site, list));
        if reply.format == Format::Csv {
            continue;
        }
        for (group, live) in site.snapshot.rules_using(&list.id) {
            rows.push(ListPartRow { site, part: ListPart::UsedBy(group, live) });
        }
        title = heading(site, list);
        if reply.front_end == FrontEnd::Shell {
            reply.text(vec![title.clone()]);
        }
        reply.text(remarks(list, &site.snapshot));
    }
    let if_empty = "It has no entries, and no rule uses it.".to_owned();
    reply.table(spread, Caption { title, if_empty }, rows);
}

fn heading(site: &SiteData, list: &PrefixList) -> Line {
    let fill = match after_staged_edits(site).prefix_list(&list.id) {
        Some(after) => format!("{} entries", lists::fullness(after)),
        None => "staged to be deleted".to_owned(),
    };
    let mut facts = format!("  {}  {}", list.family, list.id);
    if let Some(version) = list.version {
        facts += &format!("  version {version}");
    }
    name(Tone::Strong, &list.name).and(Tone::Plain, format!("  {fill}")).and(Tone::Dim, facts)
}

fn remarks(list: &PrefixList, snapshot: &Snapshot) -> Vec<Line> {
    let mut remarks = vec![lists::state_note(list, snapshot)];
    if !list.entries.is_read() {
        let unread =
            "no rule uses the list, so they were not read. Run sgtui prefix-list show with its name to read them";
        let cause = list.entries.failure().unwrap_or(unread);
        remarks.push(line(Tone::Warning, format!("Its entries are unknown: {cause}")));
    }
    if !snapshot.has_every_rule() {
        let known = count(snapshot.rules_using(&list.id).count(), "rule");
        remarks.push(line(Tone::Warning, format!("Used by at least {known}")));
    }
    match &list.other_users {
        Known::Read(users) if !users.is_empty() => {
            remarks.push(line(Tone::Strong, "Also used by ").and(Tone::Plain, users.join(", ")));
        }
        Known::Failed(cause) => remarks.push(line(Tone::Warning, format!("What else uses it is unknown: {cause}"))),
        Known::Read(_) | Known::Unread => {}
    }
    remarks.retain(|remark| remark.width() > 0);
    remarks
}

/// The live entries and the staged ones, in the order of their addresses.
fn entry_rows<'a>(site: &'a SiteData, list: &PrefixList) -> Vec<ListPartRow<'a>> {
    let mut parts = BTreeMap::new();
    for entry in list.all_entries() {
        parts.insert(entry.net, ListPart::Entry(entry, None));
    }
    for edit in site.staged.of(&list.id) {
        if let Change::List(change) = &edit.change
            && let Some(entry) = change.op.entry()
        {
            parts.insert(entry.net, ListPart::Entry(entry.clone(), Some(edit.change.verb())));
        }
    }
    parts.into_values().map(|part| ListPartRow { site, part }).collect()
}

struct ListRow<'a> {
    site: &'a SiteData,
    list: &'a PrefixList,
    /// What the staged edits make of it. `None` if they delete it.
    after: Option<&'a PrefixList>,
    /// How many rules use it.
    rules: usize,
}

record!(ListRecord<'a> {
    prefix_list_id: &'a str,
    name: &'a str,
    family: String,
    entries: Option<usize>,
    max_entries: Option<u32>,
    read_only: Option<String>,
});

impl<'a> TableRow for ListRow<'a> {
    const COLUMNS: &'static [Column] = &[
        Column("NAME", Name),
        Column("ENTRIES", Whole),
        Column("RULES", Number),
        Column("NOTE", Text),
        Column("FAMILY", Spare),
        Column("ID", Spare),
    ];

    type Record = ListRecord<'a>;

    fn site(&self) -> &SiteName {
        &self.site.name
    }

    fn cells(&self) -> Vec<Line> {
        vec![
            name(Tone::List, &self.list.name),
            plain(lists::fullness(self.after.unwrap_or(self.list))),
            plain(self.rules.to_string()),
            lists::state_note(self.list, &self.site.snapshot),
            line(Tone::Dim, self.list.family.to_string()),
            line(Tone::Dim, self.list.id.as_str()),
        ]
    }

    fn record(&self) -> ListRecord<'a> {
        let list = self.list;
        ListRecord {
            prefix_list_id: list.id.as_str(),
            name: &list.name,
            family: list.family.to_string(),
            entries: list.entries.get().map(|entries| entries.len()),
            max_entries: list.max_entries,
            read_only: list.why_read_only(self.site.snapshot.account.as_ref()),
        }
    }

    fn sign(&self) -> Line {
        match self.after {
            None => edits::sign(ChangeVerb::Remove),
            Some(_) if self.list.id.is_staged() => edits::sign(ChangeVerb::Add),
            Some(after) if after != self.list => edits::sign(ChangeVerb::Change),
            Some(_) => plain(" "),
        }
    }

    fn details(&self) -> Vec<Line> {
        let snapshot = &self.site.snapshot;
        let mut details = vec![
            review::heading(&(&self.list.id).into(), snapshot),
            lists::state_note(self.list, snapshot),
            plain(some_of(self.after.unwrap_or(self.list).nets(), 24)),
        ];
        details.retain(|detail| detail.width() > 0);
        details
    }

    fn subject(&self) -> RowSubject {
        RowSubject::PrefixList(self.list.id.clone())
    }
}

enum ListPart<'a> {
    /// With what a staged edit does to it.
    Entry(ListEntry, Option<ChangeVerb>),
    UsedBy(&'a Group, &'a LiveRule),
}

struct ListPartRow<'a> {
    site: &'a SiteData,
    part: ListPart<'a>,
}

record!(ListEntryRecord<'a> {
    cidr: String,
    description: Option<std::borrow::Cow<'a, str>>,
});

impl ListEntryRecord<'_> {
    fn new(entry: &ListEntry) -> Self {
        Self { cidr: entry.net.to_string(), description: entry.description.clone().map(Into::into) }
    }
}

impl<'a> TableRow for ListPartRow<'a> {
    const COLUMNS: &'static [Column] = &[Column("KIND", Whole), Column("WHAT", Name), Column("DETAIL", Text)];

    type Record = ListEntryRecord<'a>;

    fn site(&self) -> &SiteName {
        &self.site.name
    }

    fn cells(&self) -> Vec<Line> {
        match &self.part {
            ListPart::Entry(entry, verb) => {
                let tone = match verb {
                    Some(verb) => edits::tone(*verb),
                    None if is_world(&entry.net) => Tone::Warning,
                    None => Tone::Plain,
                };
                vec![line(Tone::Dim, "entry"), name(tone, entry.net.to_string()), line(tone, entry.description_text())]
            }
            ListPart::UsedBy(group, live) => {
                let rule = &live.rule;
                let detail = plain(format!("{} {}", rule.key.direction, rule.key.traffic))
                    .and(Tone::Dim, format!("  {}", rule.description_text()).trim_end());
                vec![line(Tone::Dim, "used by"), name(Tone::Group, self.site.snapshot.group_label(&group.id)), detail]
            }
        }
    }

    fn record(&self) -> ListEntryRecord<'a> {
        match &self.part {
            ListPart::Entry(entry, _) => ListEntryRecord::new(entry),
            ListPart::UsedBy(_, live) => ListEntryRecord {
                cidr: live.rule.peer_text(),
                description: live.rule.description.as_deref().map(Into::into),
            },
        }
    }

    fn sign(&self) -> Line {
        match self.part {
            ListPart::Entry(_, Some(verb)) => edits::sign(verb),
            ListPart::Entry(_, None) | ListPart::UsedBy(..) => plain(" "),
        }
    }

    fn subject(&self) -> RowSubject {
        match &self.part {
            ListPart::Entry(entry, _) => RowSubject::ListEntry(entry.net),
            ListPart::UsedBy(group, live) => RowSubject::Rule((group.id.clone(), RowId::Live(live.id.clone()))),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct PrefixListJson {
    prefix_list_id: String,
    name: String,
    /// `IPv4` or `IPv6`.
    family: String,
    max_entries: Option<u32>,
    version: Option<i64>,
    /// Why it cannot be edited, if it cannot.
    read_only: Option<String>,
    /// Null if they were not read.
    entries: Option<Vec<ListEntryRecord<'static>>>,
    used_by: Vec<ReferenceJson>,
    /// Route tables, and what other accounts have. Read only for a list that was named.
    other_users: Option<Vec<String>>,
}

impl PrefixListJson {
    fn new(list: &PrefixList, snapshot: &Snapshot) -> Self {
        let entries = list.all_entries().map(|entry| ListEntryRecord::new(&entry));
        let rules = snapshot.rules_using(&list.id);
        Self {
            prefix_list_id: list.id.to_string(),
            name: list.name.clone(),
            family: list.family.to_string(),
            max_entries: list.max_entries,
            version: list.version,
            read_only: list.why_read_only(snapshot.account.as_ref()),
            entries: list.entries.is_read().then(|| entries.collect()),
            used_by: rules.map(|(group, live)| ReferenceJson::new(&group.id, &live.rule, snapshot)).collect(),
            other_users: list.other_users.get().cloned(),
        }
    }
}
