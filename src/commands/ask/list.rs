//! `list`: the rules that match a query, one row for each peer.

use std::borrow::Cow;

use clap::Args;
use jiff::Timestamp;

use super::Question;
use super::search::{GroupMatch, Search};
use crate::analysis::exposure;
use crate::analysis::ownership::{NextApply, Outlook, PartKey, Source};
use crate::commands::record::record;
use crate::commands::table::Width::{Aside, Name, ShellOnly, Spare, Whole};
use crate::commands::table::{Caption, Column, RowSubject, TableRow, traffic_cell};
use crate::commands::{CommandResult, Exit, Reply};
use crate::engine::{RowStatus, RuleRow};
use crate::model::{AccountId, Group, SiteName, time};
use crate::present::{self, Line, Tone, edits, line, name, plain, review};
use crate::workflow::{SiteData, Sites};

#[derive(Debug, Args)]
pub struct ListArgs {
    /// Terms that must all hold for one rule, such as port:22 is:world
    query: Vec<String>,
}

impl Question for ListArgs {
    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let search = Search::read_to_list(sites, &self.query, reply).await?;
        Ok(show(&search, reply))
    }
}

pub fn show(search: &Search, reply: &mut Reply) -> Exit {
    reply.caveats(search.unknown_names());
    reply.caveats(present::fleet::of_each_site(&search.data, |site| search.query.entries_found(&site.snapshot)));
    let caption = Caption::new("Rules", search.no_match("rule"));
    search.with_matches(|matches| {
        let rows = matches.flat_map(|found| RuleTableRow::all(found, search.now));
        reply.table(search.data.spread, caption, rows);
    });
    search.finish(reply)
}

pub struct RuleTableRow<'a> {
    pub site: &'a SiteData,
    pub group: &'a Group,
    pub row: RuleRow<'a>,
    pub now: Timestamp,
}

impl<'a> RuleTableRow<'a> {
    pub fn all(GroupMatch { site, group, rows }: GroupMatch<'a>, now: Timestamp) -> impl Iterator<Item = Self> {
        rows.into_iter().map(move |row| Self { site, group, row, now })
    }

    pub fn group_cell(&self) -> Line {
        name(Tone::Plain, self.site.snapshot.group_label(&self.group.id))
    }

    pub fn id_cell(&self) -> Line {
        line(Tone::Dim, self.row.live.and_then(|live| live.id.aws_id()).unwrap_or_default())
    }

    pub fn peer_cell(&self) -> Line {
        present::peer(self.row.rule, &self.group.id, &self.site.snapshot)
    }

    /// The whole rule, as it would be typed.
    pub fn text(&self) -> Line {
        plain(edits::rule_text(self.row.rule, &self.group.id, &self.site.snapshot))
    }

    fn is_risky(&self) -> bool {
        exposure::is_risky(&self.row.rule.key, &self.site.snapshot, &self.site.review_context)
    }

    fn staged_word(&self) -> Option<&'static str> {
        match self.row.status() {
            RowStatus::Unchanged => None,
            RowStatus::Added => Some("add"),
            RowStatus::Changed => Some("edit"),
            RowStatus::Removed => Some("remove"),
        }
    }

    fn note_cell(&self) -> Line {
        let mut notes = Vec::new();
        if self.is_risky() {
            notes.push("risky".to_owned());
        }
        if let Some(word) = self.staged_word() {
            notes.push(format!("staged: {word}"));
        }
        line(Tone::Warning, notes.join(", "))
    }

    fn outlook(&self) -> Option<Outlook<'a>> {
        Some(self.site.review_context.code.get()?.of_rule(self.group, self.row.live?, &self.site.snapshot))
    }

    fn declared_at(&self) -> Option<Source> {
        Some(self.outlook()?.declared_by?.source_of(&PartKey::Rule(self.row.live?.rule.key.clone())))
    }

    fn code_cell(&self) -> Line {
        let is_in_code = self.site.review_context.code.get().is_some_and(|code| code.knows(&(&self.group.id).into()));
        match (self.outlook(), self.declared_at()) {
            (Some(outlook), source) if is_in_code => present::ownership::in_brief(&outlook, source.as_ref()),
            (Some(_), _) => line(Tone::Dim, "group not in the code"),
            (None, _) => Line::default(),
        }
    }

    fn expiry_cell(&self) -> Line {
        let Some(expiry) = self.row.rule.tags.expiry() else { return Line::default() };
        line(Tone::Warning, time::time_left(expiry, self.now))
    }
}

record!(RuleRecord<'a> {
    group_id: &'a str,
    group_name: &'a str,
    rule_id: Option<&'a str>,
    /// `in` or `out`.
    direction: &'a str,
    /// `all`, `tcp`, `udp`, `icmp`, `icmpv6`, a number as text, or `unknown`.
    protocol: Cow<'a, str>,
    /// For ICMP the type, with -1 for any.
    from_port: Option<i32>,
    /// For ICMP the code, with -1 for any.
    to_port: Option<i32>,
    peer: String,
    description: Option<&'a str>,
    expires: Option<String>,
    /// `add`, `edit` or `remove`. Set only if the query has `is:staged`.
    staged: Option<&'a str>,
    vpc_id: Option<&'a str>,
    region: Option<&'a str>,
    account_id: Option<&'a str>,
    profile: Option<&'a str>,
    /// With Terraform's code: the resource that declares the rule.
    code_address: Option<String>,
    /// `FILE:LINE`.
    code_line: Option<String>,
    /// `keeps`, `removes`, `reverts`, `fails` or `unknown`.
    next_apply: Option<&'a str>,
});

impl<'a> TableRow for RuleTableRow<'a> {
    const COLUMNS: &'static [Column] = &[
        Column("GROUP", Name),
        Column("RULE", ShellOnly),
        Column("TRAFFIC", Whole),
        Column("PEER", Name),
        Column("DESCRIPTION", Spare),
        Column("NOTE", Spare),
        Column("EXPIRY", Aside),
        Column("CODE", Spare),
    ];

    type Record = RuleRecord<'a>;

    fn site(&self) -> &SiteName {
        &self.site.name
    }

    fn cells(&self) -> Vec<Line> {
        let rule = self.row.rule;
        let description = plain(rule.description_text());
        vec![
            self.group_cell(),
            self.id_cell(),
            traffic_cell(rule),
            self.peer_cell(),
            description,
            self.note_cell(),
            self.expiry_cell(),
            self.code_cell(),
        ]
    }

    fn record(&self) -> RuleRecord<'a> {
        let rule = self.row.rule;
        let snapshot = &self.site.snapshot;
        let (from_port, to_port) = rule.key.traffic.wire_ports().unzip();
        let source = self.declared_at();
        let is_code_unread = self.site.review_context.code.failure().is_some();
        let next_apply =
            self.outlook().map(|outlook| outlook.next_apply).or(is_code_unread.then_some(NextApply::Unknown));
        RuleRecord {
            code_line: source.as_ref().and_then(|source| source.line.as_ref()).map(ToString::to_string),
            code_address: source.map(|source| source.address),
            next_apply: next_apply.map(NextApply::word),
            group_id: self.group.id.as_str(),
            group_name: &self.group.name,
            rule_id: self.row.live.and_then(|live| live.id.aws_id()),
            direction: rule.key.direction.pick("in", "out"),
            protocol: rule.key.traffic.protocol(),
            from_port,
            to_port,
            peer: rule.peer_text(),
            description: rule.description.as_deref(),
            expires: rule.tags.expiry().map(time::rfc3339),
            staged: self.staged_word(),
            vpc_id: self.group.vpc.as_ref().map(|vpc| vpc.as_str()),
            region: snapshot.region.as_deref(),
            account_id: snapshot.account.as_ref().map(AccountId::as_str),
            profile: self.site.name.profile.as_deref(),
        }
    }

    fn sign(&self) -> Line {
        match self.row.edit {
            Some(edit) => edits::sign(edit.change.verb()),
            None if self.is_risky() => line(Tone::Danger, "!"),
            None => plain(" "),
        }
    }

    fn details(&self) -> Vec<Line> {
        let snapshot = &self.site.snapshot;
        let whole = match self.row.edit {
            Some(edit) => edits::change(&edit.change, snapshot),
            None => self.text(),
        };
        vec![whole, review::group_heading(&self.group.id, snapshot)]
    }

    fn subject(&self) -> RowSubject {
        RowSubject::Rule((self.group.id.clone(), self.row.id()))
    }
}
