//! `:flows`.

use std::sync::Arc;

use clap::Parser;

use super::verbs::split;
use crate::analysis::query::Query;
use crate::model::{Problem, refuse};
use crate::present::plain;
use crate::store::flows::{Partitions, TableName, reduction};
use crate::store::peer_file;
use crate::tui::desk::{Desk, Request};
use crate::tui::message::Job;
use crate::tui::screens::list::flows;
use crate::tui::screens::page::Page;
use crate::workflow::flows::{Order, Origin};

pub const VERBS: [&str; 5] = ["rules", "denied", "load", "clear", "sql"];

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Typed {
    #[command(flatten)]
    order: Order,
}

pub fn run(text: &str, desk: &mut Desk) -> Result<(), Problem> {
    let (verb, rest) = text.split_once(' ').map_or((text, ""), |(verb, rest)| (verb, rest.trim()));
    let world = desk.world;
    let policy = desk.world.policy.clone();
    let now = desk.world.now;
    match verb {
        "" | "rules" => {
            let query = Query::parse(rest)?;
            let snapshot = world.whole_snapshot()?;
            desk.work_out("Judging", move || flows::rules(&query, &snapshot, &policy, now));
        }
        "denied" => {
            let snapshot = world.whole_snapshot()?;
            let only =
                (!rest.is_empty()).then(|| snapshot.find_group(rest).map(|group| group.id.clone())).transpose()?;
            desk.work_out("Looking", move || flows::denied(only.as_ref(), &snapshot, &policy, now));
        }
        "load" => {
            desk.ask(Request::WaitFor("Loading flow logs", Job::LoadFlows(Box::new(order(rest)?), Arc::default())))
        }
        "clear" if rest.is_empty() => desk.ask(Request::WaitFor("Forgetting", Job::ClearFlows)),
        "sql" => {
            let sql = reduction(&TableName::parse(rest)?, None, &Partitions::documented(), None, None);
            desk.open(Page::new("The query for Athena", sql.lines().map(plain).collect()));
        }
        _ => refuse!("write :flows with rules [QUERY], denied [GROUP], load [SOURCE...], clear or sql TABLE"),
    }
    Ok(())
}

fn order(text: &str) -> Result<Order, Problem> {
    let Typed { mut order } = Typed::try_parse_from(split(text)?).map_err(crate::verbs::in_one_line)?;
    for origin in &mut order.origins {
        match origin {
            Origin::Athena(_) => refuse!("a query costs money, so it is for a shell: sgtui flows load {text}"),
            Origin::Path(path) if path == "-" => refuse!("the console cannot read from stdin; name a file"),
            Origin::Path(path) => *path = peer_file::with_home(&path.to_string_lossy()),
            Origin::Bucket { .. } | Origin::LogGroup(_) => {}
        }
    }
    Ok(order)
}
