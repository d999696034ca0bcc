//! The lists of what flow logs show: the use of each rule, and the rejected attempts.

use jiff::Timestamp;

use super::answers::rule_cells;
use super::{Entry, Item, Listing};
use crate::analysis::Policy;
use crate::analysis::flows::denied::{Denial, denials};
use crate::analysis::query::{Matcher, Naming, Query};
use crate::engine::{Changeset, Row, search};
use crate::model::{Group, GroupId, Problem, Snapshot};
use crate::present::{Tone, edits, flows, line, plain};
use crate::tui::table::Column;
use crate::tui::table::Width::{Name, Number, Spare, Whole};

pub fn rules(query: &Query, snapshot: &Snapshot, policy: &Policy, now: Timestamp) -> Result<Listing, Problem> {
    const COLUMNS: &[Column] = &[
        Column("GROUP", Name),
        Column("TRAFFIC", Whole),
        Column("PEER", Name),
        Column("VERDICT", Whole),
        Column("RECORDS", Number),
        Column("SOLE", Spare),
        Column("PEERS", Spare),
        Column("LAST", Whole),
        Column("OBSERVED", Spare),
    ];
    policy.evidence_or_why()?;
    let verdicts = policy.verdicts(snapshot, now);
    let matcher = Matcher::new(query, snapshot, policy, now, Naming::Exact);
    let unstaged = Changeset::default();
    let entry = |group: &Group, row: Row| {
        let usage = verdicts.of(&group.id, &row.live?.id)?;
        let mut cells = rule_cells(row.rule, &group.id, snapshot);
        cells.splice(3.., flows::use_cells(usage, now));
        let details = [plain(edits::rule_text(row.rule, &group.id, snapshot)), flows::use_sentence(usage, now)];
        Some(Entry::new(cells, Item::Row((group.id.clone(), row.id()))).with_details(details.into()))
    };
    let entries = search(&matcher, snapshot, &unstaged)
        .flat_map(|(group, rows)| rows.into_iter().filter_map(move |row| entry(group, row)));
    Ok(Listing::new(line(Tone::Strong, "Use of each rule"), COLUMNS, entries, "No rule matches."))
}

pub fn denied(
    only: Option<&GroupId>,
    snapshot: &Snapshot,
    policy: &Policy,
    now: Timestamp,
) -> Result<Listing, Problem> {
    const COLUMNS: &[Column] = &[
        Column("GROUP", Name),
        Column("TRAFFIC", Whole),
        Column("PEER", Name),
        Column("RECORDS", Number),
        Column("LAST", Whole),
        Column("REJECTED BY", Whole),
    ];
    let evidence = policy.evidence_or_why()?;
    let found = denials(snapshot, evidence, only).map_err(Problem::new)?;
    let entry = |(denial, cells): (&Denial, [_; 6])| {
        let remedy = match denial.rule() {
            Ok(rule) => {
                format!("The narrowest rule that would admit it: {}", edits::rule_text(&rule, &denial.group, snapshot))
            }
            Err(why) => format!("No rule is offered: {why}."),
        };
        Entry::new(cells.into(), Item::Denial(Box::new(denial.clone()))).with_details(vec![plain(remedy)])
    };
    let entries = found.iter().zip(flows::denials(&found, snapshot, now)).map(entry);
    let basis = line(Tone::Dim, flows::denials_basis(&found, only, snapshot, evidence, now));
    Ok(Listing::new(line(Tone::Strong, "Rejected attempts"), COLUMNS, entries, "").with_notes([basis]))
}
