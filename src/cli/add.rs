//! `add`.

use clap::Args;
use jiff::SignedDuration;

use super::args::ThenApply;
use super::{Context, Outcome};
use crate::engine::Intent;
use crate::model::line::RuleLine;
use crate::model::{Failure, Problem, time};
use crate::store::peer_file;

#[derive(Debug, Args)]
pub struct AddArgs {
    /// ID, name or VPC/NAME
    #[arg(id = "target", value_name = "GROUP")]
    pub group: String,
    /// Each one shell argument, such as 'in tcp 22 192.0.2.0/24 "office"' or 'in tcp 80,443 @peers.txt'
    #[arg(value_name = "RULE")]
    rules: Vec<String>,
    /// Mark the rules to expire after this time, such as 2h; sgtui expire removes them
    #[arg(long = "for", value_name = "TIME", value_parser = time::parse_duration)]
    lifetime: Option<SignedDuration>,
    #[command(flatten)]
    then: ThenApply,
}

pub fn parse_line(text: &str) -> Result<RuleLine, Problem> {
    RuleLine::parse(text)?.with_files(peer_file::read)
}

/// Parses before anything is read, and reports every wrong rule at once.
pub fn parse_lines(group: &str, texts: &[String]) -> Result<Vec<RuleLine>, Failure> {
    if RuleLine::parse(group).is_ok() {
        return Err(Failure::refused("the group is missing: name it before the rule"));
    }
    if texts.is_empty() {
        return Err(Failure::refused(format!(
            "the rule is missing: write one like sgtui add {group} 'in tcp 22 192.0.2.0/24'"
        )));
    }
    if texts.len() > 1 && texts.iter().all(|text| !text.trim().contains(' ')) {
        return Err(Failure::refused(format!("each rule is one argument, so put it in quotes: '{}'", texts.join(" "))));
    }
    let (lines, problems): (Vec<_>, Vec<_>) =
        texts.iter().map(|text| parse_line(text).map_err(|problem| problem.at(group))).partition(Result::is_ok);
    Problem::all(problems.into_iter().filter_map(Result::err).collect())?;
    Ok(lines.into_iter().flatten().collect())
}

pub async fn run(context: &Context, args: AddArgs) -> Outcome {
    let lines = parse_lines(&args.group, &args.rules)?;
    context.stage(&Intent::Add { group: args.group, lines, lifetime: args.lifetime }, &args.then).await
}
