//! `edit` and `remove`.

use clap::Args;

use super::add::{parse_line, parse_lines};
use super::args::{ThenApply, query_text};
use super::{Context, Outcome};
use crate::analysis::query::Query;
use crate::engine::{Intent, RuleEdit, RuleRef};
use crate::model::{Failure, Problem, RuleId, refuse};

#[derive(Debug, Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct EditArgs {
    /// As sgtui list shows it
    pub rule_id: String,
    /// The new rule; without a description it keeps the old one
    #[arg(group = "change")]
    rule: Option<String>,
    /// The new description; "" clears it
    #[arg(long, group = "change", value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
    /// Set a tag on the rule, or remove one with KEY-
    #[arg(long, group = "change", value_name = "KEY=VALUE")]
    tag: Vec<String>,
    #[command(flatten)]
    then: ThenApply,
}

#[derive(Debug, Args)]
pub struct RemoveArgs {
    /// Rule IDs; or a group and then rules; or with --matching a query
    #[arg(required = true, value_name = "RULE_ID | GROUP RULE")]
    pub targets: Vec<String>,
    /// Take the words as a query, and remove every rule that matches
    #[arg(long)]
    pub matching: bool,
    #[command(flatten)]
    then: ThenApply,
}

pub fn rule_ref(word: &str) -> Result<RuleRef, Problem> {
    let Some(id) = RuleId::parse(word) else {
        refuse!("{word} is no rule ID; sgtui list shows them, starting with sgr-")
    };
    Ok(RuleRef::Id(id))
}

pub async fn edit(context: &Context, args: EditArgs) -> Outcome {
    let line = args.rule.as_deref().map(parse_line).transpose()?;
    let edit = RuleEdit { line, description: args.description, tags: args.tag };
    context.stage(&Intent::Edit(vec![rule_ref(&args.rule_id)?], edit), &args.then).await
}

pub fn removal(args: RemoveArgs) -> Result<(Intent, ThenApply), Failure> {
    let intent = match &args.targets[..] {
        words if args.matching => Intent::RemoveMatching(Query::parse(&query_text(words))?),
        [group, rules @ ..] if !group.starts_with("sgr-") => {
            Intent::RemoveLines { group: group.clone(), lines: parse_lines(group, rules)? }
        }
        ids => Intent::Remove(ids.iter().map(|id| rule_ref(id)).collect::<Result<_, _>>()?),
    };
    Ok((intent, args.then))
}
