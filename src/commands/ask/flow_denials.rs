//! `flows denied`: the attempts that the flow logs show as rejected.

use std::borrow::Cow;

use clap::Args;
use jiff::Timestamp;

use super::{Question, find_at_each, read};
use crate::analysis::flows::denied::{RejectCause, RejectedFlow, denials};
use crate::commands::record::record;
use crate::commands::table::Width::{Name, Number, Whole};
use crate::commands::table::{Caption, Column, RowSubject, TableRow};
use crate::commands::{CommandResult, Format, Reply};
use crate::engine::ReadSet;
use crate::model::text::grouped;
use crate::model::{Dataset, Failure, GroupId, SiteName, time};
use crate::present::flows::AddressLabels;
use crate::present::{Line, Tone, edits, fleet_run, flows, line, name, plain};
use crate::workflow::fleet::SiteError;
use crate::workflow::{SiteData, Sites, StagedEdits};

#[derive(Debug, Args)]
pub struct DeniedArgs {
    /// Only on the interfaces of this group, by ID, name or VPC/NAME
    #[arg(id = "denying", value_name = "GROUP")]
    pub group: Option<String>,
}

impl Question for DeniedArgs {
    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let word = self.group.as_deref();
        let sites = sites.narrowed(word).await?;
        let read_set = ReadSet::to_edit_any().with([Dataset::AllEntries, Dataset::Acls]);
        let data = read(&sites, &read_set, StagedEdits::LeftOut, reply).await?;
        let now = sites.now();
        let mut missed = data.missed.clone();
        let mut found = Vec::new();
        for (site, group) in find_at_each(&data, |site| word.map(|word| site.snapshot.find_group(word)).transpose())? {
            match SiteDenials::new(site, group.map(|group| &group.id), now) {
                Ok(denials) => found.push(denials),
                Err(failure) if data.spread.is_fleet() => {
                    missed.push(SiteError { place: site.name.to_string(), failure })
                }
                Err(failure) => return Err(failure),
            }
        }

        let rows = found.iter().flat_map(|at| at.denials.iter().map(move |denial| DenialRow { at, denial, now }));
        reply.table(data.spread, Caption::new("Rejected attempts", ""), rows);
        if reply.format == Format::Table {
            for at in &found {
                let basis = line(Tone::Dim, &at.basis);
                reply.note(if data.spread.is_fleet() { fleet_run::at(&at.site.name, basis) } else { basis });
            }
        }
        Ok(reply.fail_if_missed(&missed, "looked at"))
    }
}

struct SiteDenials<'a> {
    site: &'a SiteData,
    denials: Vec<RejectedFlow>,
    holders: AddressLabels<'a>,
    /// Which logs they come from, and what those leave out.
    basis: String,
}

impl<'a> SiteDenials<'a> {
    fn new(site: &'a SiteData, only: Option<&GroupId>, now: Timestamp) -> Result<Self, Failure> {
        let snapshot = &site.snapshot;
        let evidence = site.review_context.evidence_or_why()?;
        let denials = denials(snapshot, evidence, only).map_err(Failure::failed)?;
        let basis = flows::denials_basis(&denials, only, snapshot, evidence, now);
        Ok(Self { site, denials, holders: AddressLabels::new(snapshot, |_| true), basis })
    }
}

struct DenialRow<'a> {
    at: &'a SiteDenials<'a>,
    denial: &'a RejectedFlow,
    now: Timestamp,
}

record!(DenialRecord<'a> {
    group_id: &'a str,
    group_name: &'a str,
    direction: &'a str,
    protocol: Cow<'a, str>,
    /// Null for a protocol without ports, and for a row that stands for many.
    port: Option<u16>,
    /// An address, or a range if there were too many to keep apart.
    peer: String,
    records: u64,
    last_seen: String,
    /// `group`, `acl` or `unknown`.
    cause: &'a str,
});

impl<'a> TableRow for DenialRow<'a> {
    const COLUMNS: &'static [Column] = &[
        Column("GROUP", Name),
        Column("TRAFFIC", Whole),
        Column("PEER", Name),
        Column("RECORDS", Number),
        Column("LAST", Whole),
        Column("REJECTED BY", Whole),
    ];

    type Record = DenialRecord<'a>;

    fn site(&self) -> &SiteName {
        &self.at.site.name
    }

    fn cells(&self) -> Vec<Line> {
        let denial = self.denial;
        vec![
            name(Tone::Plain, self.at.site.snapshot.group_label(&denial.group)),
            plain(format!("{:<3} {}", denial.flow.direction, denial.flow.traffic())),
            plain(self.at.holders.label(&denial.flow.peer)),
            plain(grouped(denial.records)),
            plain(flows::ago(denial.last_seen, self.now)),
            line(if denial.cause == RejectCause::Group { Tone::Plain } else { Tone::Dim }, denial.cause.word()),
        ]
    }

    fn record(&self) -> DenialRecord<'a> {
        let denial = self.denial;
        DenialRecord {
            group_id: denial.group.as_str(),
            group_name: self.at.site.snapshot.group(&denial.group).map_or("", |group| &group.name),
            direction: denial.flow.direction.pick("in", "out"),
            protocol: Cow::Owned(denial.flow.traffic().protocol().into_owned()),
            port: denial.flow.port(),
            peer: flows::address(&denial.flow.peer),
            records: denial.records,
            last_seen: time::rfc3339(denial.last_seen),
            cause: denial.cause.word(),
        }
    }

    fn details(&self) -> Vec<Line> {
        let remedy = match self.denial.rule() {
            Ok(rule) => {
                let rule = edits::rule_text(&rule, &self.denial.group, &self.at.site.snapshot);
                format!("The narrowest rule that would allow it: {rule}")
            }
            Err(why) => format!("sgtui suggests no rule, because {why}."),
        };
        vec![plain(remedy)]
    }

    fn subject(&self) -> RowSubject {
        RowSubject::Denial(Box::new(self.denial.clone()))
    }
}
