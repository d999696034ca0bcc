//! `edit`: stages a change to one rule.

use clap::Args;

use super::add::parse_line;
use super::{EditCommand, PeerFiles};
use crate::engine::{Intent, RuleEdit, RuleRef};
use crate::model::{Failure, Problem, RuleId, refuse};

#[derive(Debug, Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct EditArgs {
    /// As sgtui list shows it
    rule_id: String,
    /// The new rule; without a description it keeps the old one
    #[arg(group = "change")]
    rule: Option<String>,
    /// The new description; "" clears it
    #[arg(long, group = "change", value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
    /// Set a tag on the rule, or remove one with KEY-
    #[arg(long, group = "change", value_name = "KEY=VALUE")]
    tag: Vec<String>,
}

impl EditCommand for EditArgs {
    fn intent(self, files: PeerFiles) -> Result<Intent, Failure> {
        let line = self.rule.as_deref().map(|text| parse_line(text, files)).transpose()?;
        let edit = RuleEdit { line, description: self.description, tags: self.tag };
        Ok(Intent::Edit(vec![parse_rule_id(&self.rule_id)?], edit))
    }
}

pub fn parse_rule_id(word: &str) -> Result<RuleRef, Problem> {
    match RuleId::parse(word) {
        Some(id) => Ok(RuleRef::Id(id)),
        None => refuse!("{word} is not a rule ID. Rule IDs start with sgr-, and sgtui list shows them"),
    }
}
