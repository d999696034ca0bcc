//! `reach`.

use clap::Args;

use super::args::{Format, ThenApply};
use super::{Context, Exit, Outcome};
use crate::analysis::reach::{Answer, reach};
use crate::engine::{Intent, Wants};
use crate::model::{Dataset, Failure, traffic_syntax};
use crate::present::{answers, json};
use crate::workflow::load::load;

#[derive(Debug, Args)]
pub struct ReachArgs {
    /// An address, a group, an interface, or an instance by ID or name
    source: String,
    /// An address, a group, an interface, or an instance by ID or name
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
    let out = &context.out;
    let traffic = traffic_syntax::parse(&args.traffic.join(" "))?;
    let wants = Wants::everything().without(Dataset::RemoteUses);
    let (mut snapshot, policy) =
        tokio::try_join!(load(&context.session, &wants), async { Ok(context.policy().await) })?;
    if args.staged {
        snapshot = context.session.workspace().await?.staged()?.projected(&snapshot);
    }
    let reach = reach(&args.source, &args.target, traffic, &snapshot, &policy)?;
    out.gaps(&snapshot.gaps());
    if args.fix {
        out.prose(answers::reach(&reach, &snapshot));
        let obstacle = match &reach.denial {
            Some(step) => Some(format!(
                "a network ACL is in the way, and no rule can mend that: {}: {}",
                step.checkpoint, step.reason
            )),
            None => (reach.answer != Answer::Yes && reach.missing.is_empty())
                .then(|| "no rule can be named that would make it a yes".to_owned()),
        };
        match obstacle {
            Some(obstacle) if reach.missing.is_empty() => return Err(Failure::refused(obstacle)),
            obstacle => out.gaps(obstacle.as_slice()),
        }
        return context.stage(&Intent::Admit(reach.missing), &ThenApply::default()).await;
    }
    match out.format {
        Format::Table => out.lines(answers::reach(&reach, &snapshot)),
        Format::Csv => {
            let rows =
                reach.steps.iter().map(|step| [step.answer.to_string(), step.checkpoint.clone(), step.reason.clone()]);
            out.csv(["answer", "checkpoint", "reason"], rows);
        }
        Format::Json => out.json(|| json::Reach::new(&reach)),
    }
    Ok(Exit::differences_if(args.exit_code && reach.answer != Answer::Yes))
}
