//! `reach`.

use clap::Args;
use serde_json::json;

use super::args::{Format, ThenApply};
use super::output::text;
use super::{Context, Exit, Outcome};
use crate::analysis::reach::{Answer, reach};
use crate::model::traffic_syntax;
use crate::present::answers;
use crate::workflow::Wants;

#[derive(Debug, Args)]
pub struct ReachArgs {
    /// An address, group, interface or instance
    source: String,
    /// An address, group, interface or instance
    target: String,
    /// As in a rule: tcp 5432, ssh, icmp 8
    #[arg(required = true)]
    traffic: Vec<String>,
    /// Answer as if the staged edits were applied
    #[arg(long)]
    staged: bool,
    /// Exit with 5 unless the answer is yes
    #[arg(long)]
    exit_code: bool,
    /// Stage the rules that are missing
    #[arg(long, conflicts_with = "exit_code")]
    fix: bool,
}

pub async fn run(context: &Context, args: ReachArgs) -> Outcome {
    let (out, traffic) = (&context.out, traffic_syntax::parse(&args.traffic.join(" "))?);
    let mut snapshot = context.session.load(&Wants { remote_uses: false, ..Wants::everything() }).await?;
    if args.staged {
        snapshot = context.session.workspace().await?.scope.draft().load()?.changeset.projected(&snapshot);
    }
    let reach = reach(&args.source, &args.target, traffic, &snapshot)?;
    out.gaps(&snapshot.gaps());
    if args.fix {
        out.prose(answers::reach(&reach, &snapshot));
        let wants = Wants::to_edit(
            reach.missing.iter().flat_map(|(group, rule)| [Some(group), rule.key.peer.group()]).flatten(),
        );
        return context
            .stage(&wants, &ThenApply::default(), |stager| {
                reach.missing.iter().try_for_each(|(group, rule)| stager.add(group, rule.clone()))
            })
            .await;
    }
    match out.format {
        Format::Table => out.lines(answers::reach(&reach, &snapshot)),
        Format::Csv => out.records(&["answer", "checkpoint", "reason"], reach.steps.iter().map(|step| [text(step.answer.to_string()), text(&step.checkpoint), text(&step.reason)])),
        Format::Json => out.json(|| {
            let steps = reach.steps.iter().map(|step| json!({"checkpoint": step.checkpoint, "answer": step.answer.to_string(), "reason": step.reason}));
            let missing = reach.missing.iter().map(|(group, rule)| json!({"group_id": group.as_str(), "rule": rule.to_string()}));
            json!({"answer": reach.answer.to_string(), "steps": steps.collect::<Vec<_>>(), "missing": missing.collect::<Vec<_>>(), "notes": reach.notes})
        }),
    }
    Ok(Exit::differences_if(args.exit_code && reach.answer != Answer::Yes))
}
