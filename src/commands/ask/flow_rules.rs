//! `flows rules`: each rule as used, idle or unknown, going by the flow logs.

use std::collections::HashMap;

use clap::Args;

use super::Question;
use super::list::{RuleRecord, RuleTableRow};
use super::search::Search;
use crate::analysis::flows::{RuleUsage, UsageAnalyzer, Verdicts};
use crate::commands::record::record;
use crate::commands::table::Width::{Name, Number, ShellOnly, Spare, Whole};
use crate::commands::table::{Caption, Column, RowSubject, TableRow, traffic_cell};
use crate::commands::{CommandResult, Reply};
use crate::engine::ReadSet;
use crate::model::{Dataset, Group, Site, SiteName, time};
use crate::present::{Line, Tone, flows, line};
use crate::workflow::{SiteData, Sites};

#[derive(Debug, Args)]
pub struct FlowRulesArgs {
    /// Terms that must all hold for one rule, such as port:22 is:world
    query: Vec<String>,
}

impl Question for FlowRulesArgs {
    const DOING: &'static str = "Judging";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let read_set = ReadSet::to_edit_any().with([Dataset::AllEntries]);
        let search = Search::read(sites, &self.query, read_set, reply).await?;
        reply.caveats(search.unknown_names());
        let caption = Caption::new("Use of each rule", search.no_match("rule"));
        search.with_matches(|matches| {
            let matches: Vec<_> = matches.collect();
            let mut judged: HashMap<&Site, SiteVerdicts> = HashMap::new();
            for at_site in matches.chunk_by(|a, b| a.site.name.site == b.site.name.site) {
                let site = at_site[0].site;
                let groups: Vec<&Group> = at_site.iter().map(|found| found.group).collect();
                judged.insert(&site.name.site, SiteVerdicts::new(site, &groups, search.now));
            }
            let rules = matches.into_iter().flat_map(|found| RuleTableRow::all(found, search.now));
            let rows = rules.map(|rule| RuleUseRow { usage: judged[&rule.site.name.site].of(&rule), rule });
            reply.table(search.data.spread, caption, rows);
        });
        Ok(search.finish(reply))
    }
}

struct SiteVerdicts {
    verdicts: Verdicts,
    /// For a rule without a verdict. It is unknown, and says why.
    otherwise: RuleUsage,
}

impl SiteVerdicts {
    fn new(site: &SiteData, groups: &[&Group], now: jiff::Timestamp) -> Self {
        let (verdicts, why) = match site.review_context.evidence_or_why() {
            Ok(evidence) => {
                (UsageAnalyzer::new(&site.snapshot, evidence, now).verdicts(groups), "it is only staged".to_owned())
            }
            Err(problem) => (Verdicts::default(), problem.message),
        };
        Self { verdicts, otherwise: RuleUsage { doubt: Some(why), ..RuleUsage::default() } }
    }

    fn of(&self, rule: &RuleTableRow) -> &RuleUsage {
        let verdict = rule.row.live.and_then(|live| self.verdicts.of(&rule.group.id, &live.id));
        verdict.unwrap_or(&self.otherwise)
    }
}

struct RuleUseRow<'a> {
    rule: RuleTableRow<'a>,
    usage: &'a RuleUsage,
}

record!(RuleUseRecord<'a> extends rule: RuleRecord {
    /// `used`, `idle` or `unknown`.
    verdict: &'a str,
    /// Of the end that opened each conversation; replies are not counted.
    records: u64,
    /// Those that no other rule admits.
    sole_records: u64,
    peers: usize,
    last_seen: Option<String>,
    observed_from: Option<String>,
    observed_to: Option<String>,
    /// Why it is unknown, why a used rule may admit more than was seen, or the waiver that keeps an idle one.
    reason: Option<String>,
});

impl<'a> TableRow for RuleUseRow<'a> {
    const COLUMNS: &'static [Column] = &[
        Column("GROUP", Name),
        Column("TRAFFIC", Whole),
        Column("PEER", Name),
        Column("VERDICT", Whole),
        Column("RECORDS", Number),
        Column("ONLY THIS RULE", Spare),
        Column("PEERS", Spare),
        Column("LAST", Whole),
        Column("OBSERVED", Spare),
        Column("REASON", ShellOnly),
    ];

    type Record = RuleUseRecord<'a>;

    fn site(&self) -> &SiteName {
        self.rule.site()
    }

    fn cells(&self) -> Vec<Line> {
        let mut cells = vec![self.rule.group_cell(), traffic_cell(self.rule.row.rule), self.rule.peer_cell()];
        cells.extend(flows::use_cells(self.usage, self.rule.now));
        cells.push(line(Tone::Dim, self.usage.reason().unwrap_or_default()));
        cells
    }

    fn record(&self) -> RuleUseRecord<'a> {
        let usage = self.usage;
        RuleUseRecord {
            rule: self.rule.record(),
            verdict: usage.verdict.word(),
            records: usage.records,
            sole_records: usage.sole_records,
            peers: usage.peers,
            last_seen: usage.last_seen.map(time::rfc3339),
            observed_from: usage.window.map(|window| time::rfc3339(window.from)),
            observed_to: usage.window.map(|window| time::rfc3339(window.to)),
            reason: usage.reason(),
        }
    }

    fn details(&self) -> Vec<Line> {
        vec![self.rule.text(), flows::use_sentence(self.usage, self.rule.now)]
    }

    fn subject(&self) -> RowSubject {
        self.rule.subject()
    }
}
