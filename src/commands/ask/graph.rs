//! `graph`: who may talk to whom.

use clap::Args;

use super::{Question, find_at_each, read, rules_and_names};
use crate::commands::record::record;
use crate::commands::{CommandResult, Format, Reply};
use crate::model::{Failure, Group, Peer};
use crate::present::graph::{Graph, Notation};
use crate::present::{self, Line, neighbours};
use crate::workflow::{SiteData, Sites, Spread, StagedEdits};

#[derive(Debug, Args)]
pub struct GraphArgs {
    /// Only this group and its neighbours, by ID, name or VPC/NAME
    #[arg(value_name = "GROUP")]
    around: Option<String>,
    /// Write it for one of these, instead of drawing it here
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Notation>,
}

impl Question for GraphArgs {
    const DOING: &'static str = "Drawing";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let around = self.around.as_deref();
        let sites = match self.format {
            Some(_) if reply.format != Format::Table => {
                return Err(Failure::usage("--format cannot be written as CSV or JSON"));
            }
            // A diagram file holds one graph.
            Some(_) => sites.only_one(around).await?,
            None => sites.narrowed(around).await?,
        };
        let data = read(&sites, &rules_and_names(), StagedEdits::LeftOut, reply).await?;
        let centres = find_at_each(&data, |site| around.map(|word| site.snapshot.find_group(word)).transpose())?;
        reply.title = "Who can reach whom".to_owned();
        if self.format.is_none() && reply.format == Format::Table {
            reply.text(drawings(&centres, data.spread));
            return Ok(reply.fail_if_missed(&data.missed, "drawn"));
        }

        let mut graphs = Vec::new();
        for (site, centre) in centres {
            graphs.push((&site.name, Graph::new(&site.snapshot, centre.map(|group| &group.id))));
        }
        if let Some(notation) = self.format {
            for (_, graph) in &graphs {
                reply.write(|data| data.write_all(graph.write(notation).as_bytes()));
            }
        } else {
            let mut links = Vec::new();
            for (site, graph) in &graphs {
                links.extend(
                    graph.links(usize::MAX).map(|(ends, traffic)| (*site, LinkRecord::new(graph, ends, traffic))),
                );
            }
            reply.records_by_site(data.spread, links);
        }
        Ok(reply.fail_if_missed(&data.missed, "drawn"))
    }
}

/// Each group among its neighbours. A site without a centre has all its groups drawn.
fn drawings(centres: &[(&SiteData, Option<&Group>)], spread: Spread) -> Vec<Line> {
    let mut drawings = Vec::new();
    for (site, centre) in centres {
        if spread.is_fleet() {
            drawings.push(vec![present::fleet::site_in_full(&site.name)]);
        }
        let groups = match centre {
            Some(group) => vec![*group],
            None => site.snapshot.groups_by_name(),
        };
        drawings.extend(groups.into_iter().map(|group| neighbours::around(group, &site.snapshot)));
    }
    drawings.join(&Line::default())
}

record!(LinkRecord<'a> {
    /// The end that may open connections: a group's or a list's ID, or a range.
    from: String,
    from_name: &'a str,
    to: String,
    to_name: &'a str,
    /// As in a rule, and joined by commas.
    traffic: String,
});

impl<'a> LinkRecord<'a> {
    fn new(graph: &'a Graph, [from, to]: &[Peer; 2], traffic: String) -> Self {
        Self {
            from: from.to_string(),
            from_name: graph.label(from),
            to: to.to_string(),
            to_name: graph.label(to),
            traffic,
        }
    }
}
