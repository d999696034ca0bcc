//! `confirm`.

use clap::Args;

use super::attend::attend;
use super::prompt::Prompt;
use super::sites::Sites;
use super::{Context, Exit, Outcome};
use crate::model::Failure;
use crate::present::{self, json, plain};
use crate::rollout::{Decision, Role, Run, Standing};
use crate::workflow;
use crate::workflow::fleet::{Fleet, RunHistory, RunScope};

#[derive(Debug, Args)]
pub struct ConfirmArgs {
    /// The run's number, if several wait
    pub run: Option<String>,
    /// Revert it now instead
    #[arg(long)]
    pub revert: bool,
}

async fn find(context: &Context, number: Option<&str>) -> Result<Run, Failure> {
    let sites = Fleet::of_session(&context.session).await?;
    let waiting = RunHistory::new(&context.session.options, &sites, RunScope::OneSite).waiting(number)?;
    Ok(waiting.runs().next().cloned().unwrap_or_default())
}

pub async fn run(context: &Context, args: ConfirmArgs) -> Outcome {
    let run = find(context, args.run.as_deref()).await?;
    let out = context.out.detached();
    let id = run.id;
    let wanted = if args.revert { Decision::Reverted } else { Decision::Kept };
    let watch = |link| workflow::watch(&context.session, run, Role::Messenger(wanted), link);
    let verdict = attend(Sites::One(context), &mut Prompt::new()?, watch).await.0?;
    let run = &verdict.run;
    let decision = verdict.run.decision();
    match (present::run::verdict(&verdict), wanted, decision) {
        (_, Decision::Kept, Some(Decision::Reverted)) => out.prose([plain(format!("Run {id} was reverted already."))]),
        (_, Decision::Reverted, Some(Decision::Kept)) => out.prose([plain(format!("Run {id} was kept."))]),
        (Ok(lines), ..) => out.prose(lines),
        (Err(_), Decision::Kept, _) if run.standing == Standing::Reverting => {
            out.error(&format!(
                "run {id} cannot be kept: its revert has begun. To see that through: sgtui confirm {id} --revert"
            ));
        }
        (Err(message), Decision::Kept, _) => return Err(verdict.failure.unwrap_or_else(|| Failure::failed(message))),
        (Err(message), Decision::Reverted, _) => {
            let is_refused =
                run.revert_failure.as_ref().is_some_and(|failure| failure.is_lasting) || !verdict.has_keeper;
            if is_refused && !verdict.attempts.iter().any(Run::may_have_changed_anything) {
                return Err(Failure::failed(message));
            }
            out.error(&message);
        }
    }
    if let Some(decision) = decision {
        out.json(|| json::Confirmed { run: id.to_string(), decision, skipped: run.skipped.clone() });
    }
    Ok(if decision == Some(wanted) { Exit::Done } else { Exit::Incomplete })
}
