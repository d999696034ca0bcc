//! `blame`: who last changed each rule of a group, from CloudTrail and this machine's journals.

use clap::Args;
use jiff::SignedDuration;

use super::list::{RuleRecord, RuleTableRow};
use super::{Question, find_at_each, narrow, read, rules_and_names, timeline};
use crate::analysis::blame::{ApiCall, History, HistoryGap};
use crate::commands::record::record;
use crate::commands::table::Width::{Name, Number, ShellOnly, Spare, Whole};
use crate::commands::table::{Caption, Column, RowSubject, TableRow, traffic_cell};
use crate::commands::{CommandResult, Reply};
use crate::engine::RuleRow;
use crate::model::{Failure, Group, LiveRule, Problem, RuleId, SiteName, Snapshot, refuse, time};
use crate::present::{Line, Tone, blame, line, name, plain};
use crate::workflow::{self, Sites, StagedEdits};

#[derive(Debug, Args)]
pub struct BlameArgs {
    /// A group's ID, name or VPC/NAME, or a rule's ID
    #[arg(value_name = "GROUP | RULE_ID", required_unless_present = "since")]
    pub target: Option<String>,
    /// List every change within this time, such as 12h. Without a group, those of the whole account and region
    #[arg(long, value_name = "TIME", value_parser = time::parse_duration, conflicts_with = "removed")]
    pub since: Option<SignedDuration>,
    /// Add the rules that are gone
    #[arg(long)]
    pub removed: bool,
}

impl Question for BlameArgs {
    const DOING: &'static str = "Asking CloudTrail";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        if let Some(period) = self.since {
            return Box::pin(timeline::answer(period, self.target.as_deref(), sites, reply)).await;
        }
        let target = self.target.as_deref().unwrap_or_default();
        let sites = narrow(sites, target, reply).await?;
        let data = read(&sites, &rules_and_names(), StagedEdits::LeftOut, reply).await?;
        let groups = find_at_each(&data, |site| find_group(target, &site.snapshot))?;
        let mut histories = Vec::new();
        for (site, group) in &groups {
            let session = sites.session_at(&site.name.site).await?;
            histories.push(workflow::blame::history(&session, group).await?);
        }

        let only = RuleId::parse(target);
        let mut gone = Vec::new();
        for ((_, group), history) in groups.iter().zip(&histories) {
            gone.push(if self.removed && only.is_none() { history.removed(group) } else { Vec::new() });
        }
        let now = sites.now();
        let mut rows = Vec::new();
        for ((&(site, group), history), gone) in groups.iter().zip(&histories).zip(&gone) {
            let rule_row = |live| RuleTableRow { site, group, row: live_row(live), now };
            for live in group.live_rules() {
                if only.as_ref().is_none_or(|id| live.id == *id) {
                    let event = history.last_change(live);
                    rows.push(BlameRow { rule: rule_row(live), event, history, is_removed: false });
                }
            }
            for (old, event) in gone {
                rows.push(BlameRow { rule: rule_row(old), event: Some(event), history, is_removed: true });
            }
        }
        let label = groups.first().map(|(site, group)| site.snapshot.group_label(&group.id)).unwrap_or_default();
        let title = line(Tone::Strong, "Who changed ").then(name(Tone::Strong, label));
        reply.table(data.spread, Caption { title, if_empty: "The group has no rules.".to_owned() }, rows);
        reply.note(line(Tone::Dim, blame::REACH));

        let exit = reply.fail_if_missed(&data.missed, "looked at");
        for gap in histories.iter().filter_map(|history| history.gap.as_ref()) {
            match gap {
                HistoryGap::Unread(_) => return Err(Failure::failed(blame::gap(gap))),
                HistoryGap::Before(_) => reply.caveats([blame::gap(gap)]),
            }
        }
        Ok(exit)
    }
}

fn find_group<'a>(target: &str, snapshot: &'a Snapshot) -> Result<&'a Group, Problem> {
    let Some(id) = RuleId::parse(target) else { return snapshot.find_group(target) };
    match snapshot.find_rule(&id) {
        Some((group, _)) => Ok(group),
        None => refuse!("there is no rule {id}; if it is gone, name its group and add --removed"),
    }
}

fn live_row(live: &LiveRule) -> RuleRow<'_> {
    RuleRow { rule: &live.rule, live: Some(live), edit: None }
}

struct BlameRow<'a> {
    rule: RuleTableRow<'a>,
    event: Option<&'a ApiCall>,
    history: &'a History,
    is_removed: bool,
}

record!(BlameRecord<'a> extends rule: RuleRecord {
    /// The call, such as `AuthorizeSecurityGroupIngress`. Null, like the next three, where none is on record.
    event: Option<&'a str>,
    time: Option<String>,
    actor: Option<&'a str>,
    source_ip: Option<&'a str>,
    /// If this machine made the call.
    run: Option<String>,
    reason: Option<&'a str>,
    removed: bool,
});

impl<'a> TableRow for BlameRow<'a> {
    const COLUMNS: &'static [Column] = &[
        Column("RULE", ShellOnly),
        Column("TRAFFIC", Whole),
        Column("PEER", Name),
        Column("DESCRIPTION", ShellOnly),
        Column("LAST CHANGE", Whole),
        Column("AGO", Number),
        Column("BY", Name),
        Column("FROM", Spare),
        Column("JOURNAL", Spare),
    ];

    type Record = BlameRecord<'a>;

    fn site(&self) -> &SiteName {
        self.rule.site()
    }

    fn cells(&self) -> Vec<Line> {
        let rule = self.rule.row.rule;
        let mut cells =
            vec![self.rule.id_cell(), traffic_cell(rule), self.rule.peer_cell(), plain(rule.description_text())];
        cells.extend(blame::cells(self.event, self.history, self.rule.now));
        cells
    }

    fn record(&self) -> BlameRecord<'a> {
        let event = self.event;
        BlameRecord {
            rule: self.rule.record(),
            event: event.map(|event| event.action.as_str()),
            time: event.map(|event| time::rfc3339(event.time)),
            actor: event.map(|event| event.actor.as_str()),
            source_ip: event.and_then(|event| event.source_ip.as_deref()),
            run: event.and_then(|event| event.run).map(|run| run.to_string()),
            reason: event.and_then(|event| event.reason.as_deref()),
            removed: self.is_removed,
        }
    }

    fn details(&self) -> Vec<Line> {
        let mut details = vec![self.rule.text()];
        details.extend(self.event.into_iter().flat_map(blame::facts));
        details
    }

    fn subject(&self) -> RowSubject {
        if self.is_removed { RowSubject::Nothing } else { self.rule.subject() }
    }
}
