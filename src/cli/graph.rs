//! `graph`.

use std::io::Write;

use clap::Args;

use super::args::Format;
use super::sites::Sites;
use super::{Context, Exit, Outcome};
use crate::engine::Wants;
use crate::model::{Dataset, Failure};
use crate::present::graph::{Graph, Notation};
use crate::present::{Line, json, neighbours};

#[derive(Debug, Args)]
pub struct GraphArgs {
    /// Only this group and its neighbours, by ID, name or VPC/NAME
    #[arg(value_name = "GROUP")]
    around: Option<String>,
    /// Write it for one of these, instead of drawing it here
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Notation>,
}

pub async fn run(context: &Context, args: GraphArgs) -> Outcome {
    let out = &context.out;
    if args.format.is_some() && out.format != Format::Table {
        return Err(Failure::usage("--format cannot be written as CSV or JSON"));
    }
    let snapshot =
        &Sites::One(context).read(&Wants::rules().with([Dataset::Vpcs, Dataset::PrefixLists]), false).await?.sites[0]
            .snapshot;
    let around = args.around.map(|word| snapshot.find_group(&word)).transpose()?;
    let graph = Graph::new(snapshot, around.map(|group| &group.id));
    match args.format {
        Some(notation) => out.write(|stdout| stdout.write_all(graph.write(notation).as_bytes())),
        None if out.format != Format::Table => {
            out.records(graph.links(usize::MAX).map(|link| json::Link::new(&graph, link)))
        }
        None => {
            let groups = around.map_or_else(|| snapshot.groups_by_name(), |group| vec![group]);
            out.lines(
                groups
                    .into_iter()
                    .map(|group| neighbours::around(group, snapshot))
                    .collect::<Vec<_>>()
                    .join(&Line::default()),
            );
        }
    }
    Ok(Exit::Done)
}
