//! `blame --since`: every change in the account and region, or to one group, oldest first.

use jiff::{SignedDuration, Timestamp};

use super::rules_and_names;
use crate::analysis::blame::HistoryGap;
use crate::analysis::timeline::{RecordedChange, Timeline, TimelineEntry};
use crate::commands::record::record;
use crate::commands::table::Width::{Main, Name, Number, Spare};
use crate::commands::table::{Caption, Column, RowSubject, TableRow};
use crate::commands::{CommandResult, Exit, Reply};
use crate::model::text::some_of;
use crate::model::{Dataset, Failure, GroupId, ResourceId, SiteName, Snapshot, time};
use crate::present::{Line, Tone, blame, line, name, plain};
use crate::workflow::blame::TRAIL_RETENTION;
use crate::workflow::fleet::Member;
use crate::workflow::{self, Sites, load};

/// With `group`, only the changes to the rules of the groups that are called so.
pub async fn answer(
    period: SignedDuration,
    group: Option<&str>,
    sites: &Sites,
    reply: &mut Reply<'_>,
) -> CommandResult {
    if period > TRAIL_RETENTION {
        return Err(Failure::usage("CloudTrail keeps only 90 days, so --since can be at most 90d"));
    }
    let now = sites.now();
    let since = time::after(now, -period);
    let read_at = |member: Member, ()| async move {
        let read_set = rules_and_names().with([Dataset::Interfaces, Dataset::Acls]);
        let timeline = Box::pin(workflow::timeline(&member.session, since));
        tokio::try_join!(load::load(&member.session, &read_set), timeline)
    };
    let fleet = sites.members().await?.then(read_at).await.unless_alone()?;

    let mut rows = Vec::new();
    let mut has_the_group = false;
    for (member, (snapshot, Timeline { entries, .. })) in &fleet.sites {
        let groups = group.map(|word| snapshot.groups_called(word)).unwrap_or_default();
        let is_wanted = |entry: &&TimelineEntry| {
            group.is_none_or(|word| word == entry.resource)
                || groups.iter().any(|own| own.id.as_str() == entry.resource)
        };
        has_the_group |= !groups.is_empty();
        rows.extend(entries.iter().filter(is_wanted).map(|entry| ChangeRow {
            site: &member.name,
            snapshot,
            entry,
            now,
        }));
    }
    if let Some(word) = group.filter(|_| !has_the_group && rows.is_empty() && fleet.missed.is_empty()) {
        return Err(Failure::refused(format!("there is no group {word}")));
    }
    rows.sort_by_key(|row| row.entry.call.time.as_second());
    let start = time::rfc3339(since);
    let caption = Caption::new(format!("Changes since {start}"), format!("No change is on record since {start}."));
    reply.table(fleet.spread, caption, rows);
    reply.note(line(Tone::Dim, "CloudTrail lags by some minutes. Changes to tags are not counted."));

    let mut exit = reply.fail_if_missed(&fleet.missed, "looked at");
    for (member, (_, timeline)) in &fleet.sites {
        let Some(gap) = &timeline.gap else { continue };
        let place = if fleet.spread.is_fleet() { format!("{}: ", member.name) } else { String::new() };
        let message = format!("{place}{}", blame::gap(gap));
        match gap {
            HistoryGap::Before(_) => reply.caveats([message]),
            HistoryGap::Unread(_) => {
                reply.error(&message);
                exit = Exit::Failed;
            }
        }
    }
    Ok(exit)
}

struct ChangeRow<'a> {
    site: &'a SiteName,
    snapshot: &'a Snapshot,
    entry: &'a TimelineEntry,
    now: Timestamp,
}

record!(ChangeRecord<'a> {
    time: String,
    /// The call, such as `AuthorizeSecurityGroupIngress`.
    event: &'a str,
    resource_id: &'a str,
    name: String,
    summary: String,
    actor: &'a str,
    source_ip: Option<&'a str>,
    /// If this machine made the call.
    run: Option<String>,
    reason: Option<&'a str>,
    account_id: &'a str,
    region: &'a str,
});

impl ChangeRow<'_> {
    fn name(&self) -> String {
        let id = self.entry.resource.as_str();
        let instance = self.snapshot.all_interfaces().iter().find(|eni| eni.instance.as_deref() == Some(id));
        match (instance, ResourceId::of_any_kind(id)) {
            (Some(interface), _) => self.snapshot.holder_of(interface),
            (None, ResourceId::Interface(interface)) => self.snapshot.holder_of_id(&interface),
            (None, resource) => self.snapshot.label_of(&resource).into_owned(),
        }
    }

    fn summary(&self) -> String {
        let snapshot = self.snapshot;
        let verb = blame::verb(&self.entry.call).text();
        match &self.entry.change {
            RecordedChange::Rule { rule: Some(rule), .. } => {
                format!("{verb} {}", snapshot.rule_label(rule, &GroupId::new(&self.entry.resource)))
            }
            RecordedChange::Rule { id: Some(id), .. } => match snapshot.find_rule(id) {
                Some((group, live)) => {
                    format!("{verb} a rule that is now {}", snapshot.rule_label(&live.rule, &group.id))
                }
                None => format!("{verb} the rule {id}"),
            },
            RecordedChange::Rule { .. } => format!("{verb} a rule"),
            RecordedChange::Groups(groups) => {
                format!("set its groups to {}", some_of(groups.iter().map(|id| snapshot.group_label(id)), usize::MAX))
            }
            RecordedChange::Described(text) => text.clone(),
        }
    }
}

impl<'a> TableRow for ChangeRow<'a> {
    const COLUMNS: &'static [Column] = &[
        Column("AGO", Number),
        Column("WHERE", Name),
        Column("CHANGE", Main),
        Column("BY", Name),
        Column("JOURNAL", Spare),
        Column("WHEN", Spare),
    ];

    type Record = ChangeRecord<'a>;

    fn site(&self) -> &SiteName {
        self.site
    }

    fn cells(&self) -> Vec<Line> {
        let call = &self.entry.call;
        vec![
            plain(time::between(call.time, self.now)),
            name(Tone::Strong, self.name()),
            plain(self.summary()),
            blame::actor(call),
            plain(blame::run(call).unwrap_or_default()),
            line(Tone::Dim, time::rfc3339(call.time)),
        ]
    }

    fn record(&self) -> ChangeRecord<'a> {
        let call = &self.entry.call;
        ChangeRecord {
            time: time::rfc3339(call.time),
            event: &call.action,
            resource_id: &self.entry.resource,
            name: self.name(),
            summary: self.summary(),
            actor: &call.actor,
            source_ip: call.source_ip.as_deref(),
            run: call.run.map(|run| run.to_string()),
            reason: call.reason.as_deref(),
            account_id: self.site.site.account.as_str(),
            region: &self.site.site.region,
        }
    }

    fn details(&self) -> Vec<Line> {
        let mut details = vec![plain(format!("{}: {}", self.name(), self.summary()))];
        details.extend(blame::facts(&self.entry.call));
        details
    }

    fn subject(&self) -> RowSubject {
        match self.snapshot.group(&GroupId::new(&self.entry.resource)) {
            Some(group) => RowSubject::Group(group.id.clone()),
            None => RowSubject::Nothing,
        }
    }
}
