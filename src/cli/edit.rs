//! `edit` and `remove`.

use clap::Args;

use super::add::parse_lines;
use super::args::ThenApply;
use super::{Context, Outcome};
use crate::engine::{RowId, Stager};
use crate::model::line::RuleLine;
use crate::model::{GroupId, Problem, RuleId, refuse};
use crate::workflow::{Failure, Wants};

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
    #[command(flatten)]
    then: ThenApply,
}

#[derive(Debug, Args)]
pub struct RemoveArgs {
    /// Rule IDs; or a group and then rules
    #[arg(required = true, value_name = "RULE_ID | GROUP RULE")]
    targets: Vec<String>,
    #[command(flatten)]
    then: ThenApply,
}

/// The IDs, and what it takes to edit their rules.
pub async fn locate(context: &Context, words: &[String]) -> Result<(Vec<RuleId>, Wants), Failure> {
    let parse = |word: &String| {
        RuleId::parse(word)
            .ok_or_else(|| Failure::refused(format!("{word} is no rule ID; sgtui list shows them, starting with sgr-")))
    };
    let ids = words.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    let groups = context.session.groups_of_rules(&ids).await?;
    Ok((ids, Wants::to_edit(groups)))
}

pub fn find(stager: &Stager, id: &RuleId) -> Result<(GroupId, RowId), Problem> {
    let Some((group, _)) = stager.snapshot().find_rule(id) else { refuse!("there is no rule {id}") };
    Ok((group.id.clone(), RowId::Live(id.clone())))
}

pub async fn edit(context: &Context, args: EditArgs) -> Outcome {
    let line = args.rule.as_deref().map(RuleLine::parse).transpose()?;
    let peers = || line.iter().flat_map(|line| &line.peers);
    let my_ip = context.session.my_ip_for(peers()).await?;
    let (ids, wants) = locate(context, std::slice::from_ref(&args.rule_id)).await?;
    let stage = |stager: &mut Stager| {
        let (group, row) = find(stager, &ids[0])?;
        if !args.tag.is_empty() {
            stager.tag_rule(&group, &row, &args.tag)?;
        }
        match (line.clone(), args.description) {
            (Some(line), description) => stager.update_line(
                &group,
                &row,
                &RuleLine { description: description.or(line.description), ..line },
                my_ip,
            ),
            (None, Some(description)) => stager.describe(&group, &row, &description),
            (None, None) => Ok(()),
        }
    };
    context.stage(&wants.with_peers(peers()), &args.then, stage).await
}

pub async fn remove(context: &Context, args: RemoveArgs) -> Outcome {
    let (first, rest) = (&args.targets[0], &args.targets[1..]);
    if first.starts_with("sgr-") {
        let (ids, wants) = locate(context, &args.targets).await?;
        let stage = |stager: &mut Stager| {
            ids.iter().try_for_each(|id| find(stager, id).and_then(|(group, row)| stager.remove(&group, &row)))
        };
        return context.stage(&wants, &args.then, stage).await;
    }
    let lines = parse_lines(first, rest)?;
    let peers = || lines.iter().flat_map(|line| &line.peers);
    let my_ip = context.session.my_ip_for(peers()).await?;
    let stage = |stager: &mut Stager| {
        let group = stager.snapshot().find_group(first)?.id.clone();
        for line in &lines {
            stager.rules_of(&group, line, my_ip)?.iter().try_for_each(|rule| stager.remove_key(&group, &rule.key))?;
        }
        Ok(())
    };
    context.stage(&Wants::to_edit([first]).with_peers(peers()), &args.then, stage).await
}
