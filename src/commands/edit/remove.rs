//! `remove`: stages the removal of rules, named by ID, by their text or by a query.

use clap::Args;

use super::add::parse_lines;
use super::rule::parse_rule_id;
use super::{EditCommand, PeerFiles};
use crate::analysis::query::Query;
use crate::commands::query_text;
use crate::engine::Intent;
use crate::model::{Failure, RuleId};

#[derive(Debug, Args)]
pub struct RemoveArgs {
    /// Rule IDs; or a group and then rules; or with --matching a query
    #[arg(required = true, value_name = "RULE_ID | GROUP RULE")]
    targets: Vec<String>,
    /// Take the words as a query, and remove every rule that matches
    #[arg(long)]
    matching: bool,
}

impl EditCommand for RemoveArgs {
    fn intent(self, files: PeerFiles) -> Result<Intent, Failure> {
        if self.matching {
            return Ok(Intent::RemoveMatching(Query::parse(&query_text(&self.targets))?));
        }
        if let [group, rules @ ..] = &self.targets[..]
            && RuleId::parse(group).is_none()
        {
            // Alone, a word such as sgr-12 is a mistyped ID. With rules after it, it is a group's name.
            let is_mistyped_id = group.starts_with("sgr-") && !rules.iter().any(|rule| rule.contains(' '));
            if !is_mistyped_id {
                let lines = parse_lines(group, rules, files)?;
                return Ok(Intent::RemoveLines { group: group.clone(), lines });
            }
        }
        let ids = self.targets.iter().map(|word| parse_rule_id(word)).collect::<Result<_, _>>()?;
        Ok(Intent::Remove(ids))
    }
}
