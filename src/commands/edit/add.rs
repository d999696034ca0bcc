//! `add`: stages new rules.

use clap::Args;
use jiff::SignedDuration;

use super::{EditCommand, PeerFiles};
use crate::engine::Intent;
use crate::model::line::RuleLine;
use crate::model::{Failure, Problem, refuse, time};

#[derive(Debug, Args)]
pub struct AddArgs {
    /// ID, name or VPC/NAME
    #[arg(id = "target", value_name = "GROUP")]
    group: String,
    /// Each one shell argument, such as 'in tcp 22 192.0.2.0/24 "office"' or 'in tcp 80,443 @peers.txt'
    #[arg(value_name = "RULE")]
    rules: Vec<String>,
    /// Mark the rules to expire after this time, such as 2h; sgtui expire removes them
    #[arg(long = "for", value_name = "TIME", value_parser = time::parse_duration)]
    lifetime: Option<SignedDuration>,
}

impl EditCommand for AddArgs {
    fn intent(self, files: PeerFiles) -> Result<Intent, Failure> {
        let lines = parse_lines(&self.group, &self.rules, files)?;
        Ok(Intent::Add { group: self.group, lines, lifetime: self.lifetime })
    }
}

pub fn parse_line(text: &str, files: PeerFiles) -> Result<RuleLine, Problem> {
    RuleLine::parse(text)?.with_files(files)
}

/// Reports every wrong rule at once.
pub fn parse_lines(group: &str, texts: &[String], files: PeerFiles) -> Result<Vec<RuleLine>, Problem> {
    if RuleLine::parse(group).is_ok() {
        refuse!("the group is missing: name it before the rule");
    }
    if texts.is_empty() {
        refuse!("the rule is missing: write one like sgtui add {group} 'in tcp 22 192.0.2.0/24'");
    }
    let are_single_words = texts.iter().all(|text| !text.trim().contains(' '));
    if texts.len() > 1 && are_single_words {
        refuse!("each rule is one argument, so put it in quotes: '{}'", texts.join(" "));
    }
    let mut lines = Vec::new();
    let mut problems = Vec::new();
    for text in texts {
        match parse_line(text, files) {
            Ok(line) => lines.push(line),
            Err(problem) => problems.push(problem.at(group)),
        }
    }
    Problem::all(problems)?;
    Ok(lines)
}
