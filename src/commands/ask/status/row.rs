//! One row of `status`.

use jiff::Timestamp;

use super::{StatusActions, staged_summary};
use crate::analysis::status::{Measure, StatusItem};
use crate::commands::record::record;
use crate::commands::table::Width::{Main, Name, Spare, Text, Whole};
use crate::commands::table::{Column, RowSubject, TableRow};
use crate::model::{ExpiryJob, Known, SiteName, time};
use crate::present::status::{facts, place, reason, summary, what_it_is};
use crate::present::{self, Line, Tone, line, name, plain};
use crate::workflow::SiteStatus;
use crate::workflow::fleet::Member;

pub enum StatusSubject {
    Item(Box<StatusItem>),
    /// This machine's draft.
    Staged,
    ExpiryJob,
}

pub struct StatusRow<'a> {
    pub member: &'a Member,
    pub status: &'a SiteStatus,
    pub subject: StatusSubject,
    pub now: Timestamp,
}

record!(StatusRecord<'a> {
    /// `temporary`, `overdue`, `isolation`, `block`, `waiting_run`, `waiver`, `staged` or `expiry_job`.
    kind: &'a str,
    /// A rule, group, prefix list, interface or network ACL. For `expiry_job`, the function's name if it is installed.
    resource_id: Option<String>,
    name: String,
    summary: String,
    by: Option<String>,
    reason: Option<String>,
    since: Option<String>,
    until: Option<String>,
    account_id: &'a str,
    region: &'a str,
});

impl StatusRow<'_> {
    pub fn rank(&self) -> (u8, Option<Timestamp>) {
        self.item().map_or((u8::MAX, None), StatusItem::rank)
    }

    fn item(&self) -> Option<&StatusItem> {
        match &self.subject {
            StatusSubject::Item(item) => Some(item),
            StatusSubject::Staged | StatusSubject::ExpiryJob => None,
        }
    }

    /// For programs, and for people.
    fn kind(&self) -> (&'static str, Line) {
        let item = match &self.subject {
            StatusSubject::Item(item) => item,
            StatusSubject::Staged => return ("staged", line(Tone::Dim, "staged")),
            StatusSubject::ExpiryJob => return ("expiry_job", plain("job")),
        };
        match item.measure {
            _ if item.is_overdue => ("overdue", line(Tone::Danger, "overdue")),
            Measure::WaitingRun { .. } => ("waiting_run", line(Tone::Warning, "waiting")),
            Measure::Isolation { .. } => ("isolation", line(Tone::Warning, "isolated")),
            Measure::Block { .. } | Measure::UnreadableBlock { .. } => ("block", plain("block")),
            Measure::Rule { .. } => ("temporary", plain("temporary")),
            Measure::Waiver { .. } => ("waiver", line(Tone::Dim, "waiver")),
        }
    }

    fn resource_id(&self) -> Option<String> {
        let item = match &self.subject {
            StatusSubject::Item(item) => item,
            StatusSubject::Staged => return None,
            StatusSubject::ExpiryJob => {
                let is_installed =
                    matches!(self.status.snapshot.expiry_job, Known::Read(ExpiryJob::Working | ExpiryJob::Stalled));
                return is_installed.then(|| ExpiryJob::FUNCTION_NAME.to_owned());
            }
        };
        match &item.measure {
            Measure::Rule { live, .. } | Measure::Waiver { rule: Some(live), .. } => Some(live.id.to_string()),
            Measure::Waiver { group, .. } => Some(group.to_string()),
            Measure::Block { acls, .. } => acls.first().map(ToString::to_string),
            Measure::UnreadableBlock { acl, .. } => Some(acl.to_string()),
            Measure::Isolation { interface, .. } => Some(interface.id.to_string()),
            Measure::WaitingRun { resources, .. } => resources.first().map(ToString::to_string),
        }
    }

    fn place(&self) -> String {
        match &self.subject {
            StatusSubject::Item(item) => place(item, &self.status.snapshot),
            StatusSubject::Staged => "this machine".to_owned(),
            StatusSubject::ExpiryJob => ExpiryJob::FUNCTION_NAME.to_owned(),
        }
    }

    fn summary(&self) -> String {
        match (&self.subject, &self.status.snapshot.expiry_job) {
            (StatusSubject::Item(item), _) => summary(item, &self.status.snapshot),
            (StatusSubject::Staged, _) => staged_summary(self.status),
            (StatusSubject::ExpiryJob, Known::Read(ExpiryJob::Working)) => "working".to_owned(),
            (StatusSubject::ExpiryJob, Known::Read(ExpiryJob::Stalled)) => "not working".to_owned(),
            (StatusSubject::ExpiryJob, Known::Read(ExpiryJob::Absent)) => "not installed".to_owned(),
            (StatusSubject::ExpiryJob, Known::Unread | Known::Failed(_)) => "unknown".to_owned(),
        }
    }

    /// What it is, as a sentence.
    fn headline(&self) -> String {
        let text = match self.item() {
            Some(item) => what_it_is(item, &self.status.snapshot),
            None => format!("on the machine of {}: {}", self.member.workspace.person(), self.summary()),
        };
        let mut characters = text.chars();
        let first = characters.next().unwrap_or_default().to_ascii_uppercase();
        format!("{first}{}.", characters.as_str())
    }

    /// The row's lines in a handover note. They stand alone, so they name the account and the region.
    fn handover(&self) -> Vec<Line> {
        let site = present::fleet::site_in_full(&self.member.name);
        let mut lines = vec![plain(format!("- {} In ", self.headline())).then(site).and(Tone::Plain, ".")];
        lines.extend(self.item().map(|item| plain(facts(item)).indented(2)));
        lines
    }
}

impl<'a> TableRow for StatusRow<'a> {
    const COLUMNS: &'static [Column] = &[
        Column("KIND", Whole),
        Column("WHERE", Name),
        Column("WHAT", Main),
        Column("ENDS", Whole),
        Column("BY", Name),
        Column("SINCE", Spare),
        Column("WHY", Text),
    ];

    const NARROWER_ON_FLEET: &'static [Column] = &[Column("WHAT", Text), Column("BY", Spare), Column("WHY", Spare)];

    type Record = StatusRecord<'a>;

    fn site(&self) -> &SiteName {
        &self.member.name
    }

    fn cells(&self) -> Vec<Line> {
        let item = self.item();
        let note = item.and_then(|item| item.note.as_ref());
        let ends = match item.and_then(|item| item.until) {
            Some(until) if until > self.now => plain(format!("in {}", time::between(self.now, until))),
            Some(until) => line(Tone::Warning, format!("{} ago", time::between(until, self.now))),
            None if item.is_some() => line(Tone::Dim, "never"),
            None => Line::default(),
        };
        let since = note.map(|note| format!("{} ago", time::between(note.since, self.now)));
        vec![
            self.kind().1,
            name(Tone::Strong, self.place()),
            plain(self.summary()),
            ends,
            name(Tone::Plain, note.map(|note| note.by.as_str()).unwrap_or_default()),
            line(Tone::Dim, since.unwrap_or_default()),
            plain(item.and_then(reason).unwrap_or_default()),
        ]
    }

    fn record(&self) -> StatusRecord<'a> {
        let item = self.item();
        let note = item.and_then(|item| item.note.as_ref());
        let site = &self.member.name.site;
        StatusRecord {
            kind: self.kind().0,
            resource_id: self.resource_id(),
            name: self.place(),
            summary: self.summary(),
            by: note.map(|note| note.by.clone()),
            reason: item.and_then(reason).map(str::to_owned),
            since: note.map(|note| time::rfc3339(note.since)),
            until: item.and_then(|item| item.until).map(time::rfc3339),
            account_id: site.account.as_str(),
            region: &site.region,
        }
    }

    fn details(&self) -> Vec<Line> {
        let mut details = vec![plain(self.headline())];
        details.extend(self.item().map(|item| plain(facts(item))));
        details
    }

    fn subject(&self) -> RowSubject {
        let site = self.member.name.site.clone();
        RowSubject::Status(Box::new(StatusActions::new(site, self.item(), self.status, self.handover(), self.now)))
    }
}
