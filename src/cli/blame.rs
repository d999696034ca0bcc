//! `blame`.

use clap::Args;

use super::args::Format;
use super::sites::Sites;
use super::{Context, Exit, Outcome};
use crate::analysis::blame::Gap;
use crate::engine::{Row, Wants};
use crate::model::{Dataset, Failure, RuleId};
use crate::present::{Tone, blame, json, line, plain};
use crate::workflow;

#[derive(Debug, Args)]
pub struct BlameArgs {
    /// A group's ID, name or VPC/NAME, or a rule's ID
    #[arg(value_name = "GROUP | RULE_ID")]
    pub target: String,
    /// Add the rules that are gone
    #[arg(long)]
    removed: bool,
}

pub async fn run(context: &Context, args: BlameArgs) -> Outcome {
    let out = &context.out;
    let only = RuleId::parse(&args.target);
    let names = [Dataset::Vpcs, Dataset::PrefixLists];
    let read = &Sites::One(context).read(&Wants::rules().with(names), false).await?.sites[0];
    let unknown = || {
        Failure::refused(format!("there is no rule {}; if it is gone, name its group and add --removed", args.target))
    };
    let group = match &only {
        Some(id) => read.snapshot.find_rule(id).ok_or_else(unknown)?.0,
        None => read.snapshot.find_group(&args.target)?,
    };
    let history = workflow::blame::history(&context.session, group).await?;
    let now = context.session.now().wall;
    let removed = if args.removed && only.is_none() { history.removed(group) } else { Vec::new() };
    let live = group.live_rules().iter().filter(|live| only.as_ref().is_none_or(|id| live.id == *id));
    let rows = live
        .map(|live| (live, history.last_change(live), false))
        .chain(removed.iter().map(|(old, event)| (old, Some(*event), true)));
    if out.format == Format::Table {
        let table = rows.map(|(live, event, _)| {
            let [deed, ago, actor, source, run] = blame::cells(event, &history, now);
            let rule = &live.rule;
            let id = line(Tone::Dim, live.id.named().unwrap_or_default());
            let traffic = plain(format!("{:<3} {}", rule.key.direction, rule.key.traffic));
            [
                id,
                traffic,
                plain(read.snapshot.peer_label(rule, &group.id)),
                plain(rule.description_text()),
                deed,
                ago,
                actor,
                source,
                run,
            ]
        });
        out.table(
            ["RULE", "TRAFFIC", "PEER", "DESCRIPTION", "LAST CHANGE", "AGO", "BY", "FROM", "JOURNAL"],
            table.collect(),
        );
    } else {
        out.records(rows.map(|(live, event, is_removed)| {
            json::Blame::new(
                json::Rule::new(&Row { rule: &live.rule, live: Some(live), edit: None }, group, read),
                event,
                is_removed,
            )
        }));
    }
    out.note(line(Tone::Dim, blame::REACH));
    match &history.gap {
        Some(gap @ Gap::Unread(_)) => return Err(Failure::failed(blame::gap(gap))),
        gap => out.gaps(gap.as_ref().map(blame::gap).as_slice()),
    }
    Ok(Exit::Done)
}
