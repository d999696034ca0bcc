//! `flows`.

mod load;

use clap::{Args, Subcommand};
use jiff::SignedDuration;

use super::args::Format;
use super::list::{ListArgs, Search};
use super::output::Output;
use super::sites::Sites;
use super::{Context, Exit, Outcome};
use crate::analysis::flows::denied::denials;
use crate::analysis::flows::{Judge, Usage, Verdicts};
use crate::engine::Wants;
use crate::model::time::parse_duration;
use crate::model::{Dataset, Failure, Group};
use crate::present::{Tone, flows, json, line, plain};
use crate::store::flows::{Layout, Partitions, TableName, reduction};
use crate::workflow::fleet::Reading;

#[derive(Debug, Subcommand)]
pub enum FlowsCommand {
    /// Read flow logs, and keep what they show
    Load(load::LoadArgs),
    /// List rules as used, idle or unknown
    Rules(ListArgs),
    /// List what was rejected, the most frequent first
    Denied {
        /// Only on the interfaces of this group, by ID, name or VPC/NAME
        #[arg(id = "denying", value_name = "GROUP")]
        group: Option<String>,
    },
    /// Print a query for Athena whose result, as CSV, loads like the logs themselves
    Sql(SqlArgs),
    /// Forget the evidence for this account and region
    Clear,
}

#[derive(Debug, Args)]
pub struct SqlArgs {
    /// DATABASE.TABLE
    #[arg(value_parser = TableName::parse)]
    table: TableName,
    /// How far back to read, such as 30d
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    since: Option<SignedDuration>,
    /// The table's columns, if it lacks some of those in Athena's manual
    #[arg(long, value_name = "FIELDS", value_parser = Layout::parse)]
    format: Option<Layout>,
    /// The table's partition keys, which --since names: such as day or year,month,day, or none
    #[arg(long, value_name = "KEYS", value_parser = Partitions::parse, default_value = "date")]
    partitions: Partitions,
}

pub async fn run(context: &Context, command: FlowsCommand) -> Outcome {
    match command {
        FlowsCommand::Load(args) => load::run(context, args).await,
        FlowsCommand::Rules(args) => context.meanwhile_recovering(rules(Sites::One(context), args)).await,
        FlowsCommand::Denied { group } => context.meanwhile_recovering(denied(context, group)).await,
        FlowsCommand::Sql(args) => Ok(sql(&args, &context.out)),
        FlowsCommand::Clear => {
            let cleared = context.session.workspace().await?.scope.flows().clear()?;
            context.out.prose([plain(flows::cleared(cleared))]);
            context.out.json(|| json::FlowsCleared { cleared });
            Ok(Exit::Done)
        }
    }
}

/// It needs no account.
pub fn sql(args: &SqlArgs, out: &Output) -> Exit {
    let first_second =
        args.since.map(|since| crate::workflow::flows::second_before(crate::clock::Clock::of_system().wall(), since));
    let sql = &reduction(&args.table, args.format.as_ref(), &args.partitions, first_second, None);
    out.prose(sql.lines().map(plain));
    out.json(|| json::FlowsQuery { sql });
    Exit::Done
}

pub async fn rules(sites: Sites<'_>, args: ListArgs) -> Outcome {
    let out = sites.out();
    let now = sites.now();
    let search = Search::load(sites, &args.query, Wants::to_edit_any().with([Dataset::AllEntries])).await?;
    out.gaps(&search.unknown_names());
    let matches = search.with_matches(|matches| Vec::from_iter(matches.map(|(_, group, _)| group.id.clone())));
    let judge = |Reading { snapshot, policy, .. }: &Reading| {
        let groups: Vec<&Group> = matches.iter().filter_map(|id| snapshot.group(id)).collect();
        policy.evidence_or_why().map(|evidence| Judge::new(snapshot, evidence, now).verdicts(&groups))
    };
    // Without evidence every rule is unknown, and says why.
    let unknown = |why: String| Usage { doubt: Some(why), ..Usage::default() };
    let judged: Vec<_> = search
        .read
        .sites
        .iter()
        .map(|read| match judge(read) {
            Ok(verdicts) => (read, verdicts, unknown("it is only staged".to_owned())),
            Err(problem) => (read, Verdicts::default(), unknown(problem.message)),
        })
        .collect();
    search.with_matches(|matches| {
        let rows = matches.filter_map(|(read, group, rows)| {
            let (_, verdicts, otherwise) = judged.iter().find(|(own, ..)| std::ptr::eq(*own, read))?;
            Some(rows.into_iter().map(move |row| {
                let usage = row.live.and_then(|live| verdicts.of(&group.id, &live.id)).unwrap_or(otherwise);
                (read, group, row, usage)
            }))
        });
        if out.format != Format::Table {
            return out.records(
                rows.flatten()
                    .map(|(read, group, row, usage)| json::RuleUse::new(json::Rule::new(&row, group, read), usage)),
            );
        }
        let table: Vec<_> = rows
            .flatten()
            .map(|(Reading { name, snapshot, .. }, group, row, usage)| {
                let [account, region] = sites.cells(name);
                let key = &row.rule.key;
                let [verdict, records, sole, peers, last, observed] = flows::use_cells(usage, now);
                [
                    account,
                    region,
                    plain(snapshot.group_label(&group.id)),
                    plain(format!("{:<3} {}", key.direction, key.traffic)),
                    plain(snapshot.peer_label(row.rule, &group.id)),
                    verdict,
                    records,
                    sole,
                    peers,
                    last,
                    observed,
                    line(Tone::Dim, usage.reason().unwrap_or_default()),
                ]
            })
            .collect();
        if table.is_empty() {
            out.note(plain(search.nothing("rule")));
        }
        let headings = [
            "ACCOUNT", "REGION", "GROUP", "TRAFFIC", "PEER", "VERDICT", "RECORDS", "SOLE", "PEERS", "LAST", "OBSERVED",
            "REASON",
        ];
        out.table(headings, table);
    });
    Ok(search.exit(sites))
}

async fn denied(context: &Context, group: Option<String>) -> Outcome {
    let out = &context.out;
    let now = context.session.now().wall;
    let Reading { snapshot, policy, .. } =
        &Reading::of(&context.session, &Wants::to_edit_any().with([Dataset::AllEntries, Dataset::Acls]), false).await?;
    out.gaps(&snapshot.gaps());
    let only = group.map(|word| snapshot.find_group(&word).map(|group| &group.id)).transpose()?;
    let evidence = policy.evidence_or_why()?;
    let found = denials(snapshot, evidence, only).map_err(Failure::failed)?;
    if out.format != Format::Table {
        out.records(found.iter().map(|denial| json::Denial::new(denial, snapshot)));
        return Ok(Exit::Done);
    }
    out.table(
        ["GROUP", "TRAFFIC", "PEER", "RECORDS", "LAST", "REJECTED BY"],
        flows::denials(&found, snapshot, now).collect(),
    );
    out.note(plain(flows::denials_basis(&found, only, snapshot, evidence, now)));
    Ok(Exit::Done)
}
