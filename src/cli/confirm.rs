//! `confirm`.

use clap::Args;

use super::attend::attend;
use super::prompt::Prompt;
use super::sites::Sites;
use super::{Context, Exit, Outcome};
use crate::model::Failure;
use crate::model::text::some_of;
use crate::present::{self, json, plain};
use crate::rollout::{Decision, Role, Run, Standing};
use crate::workflow;

#[derive(Debug, Args)]
pub struct ConfirmArgs {
    /// The run's number, if several wait
    pub run: Option<String>,
    /// Revert it now instead
    #[arg(long)]
    pub revert: bool,
}

async fn find(context: &Context, number: Option<&str>) -> Result<Run, Failure> {
    let workspace = context.session.workspace().await?;
    let ledger = workspace.ledger(context.session.now().wall);
    let run = match (number, &Vec::from_iter(ledger.waiting())[..]) {
        (Some(_), _) => workspace.find_run(number)?,
        (None, [only]) => (*only).clone(),
        // Silence must not pass for "kept" when the countdown has just run out.
        (None, []) => {
            let last = workspace
                .history()
                .flatten()
                .filter(|run| run.reverts().is_none())
                .take(2)
                .find(|run| run.decision().is_some());
            last.ok_or_else(|| Failure::refused("no run waits to be kept in this account and region"))?
        }
        (None, several) => {
            return Err(Failure::refused(format!(
                "runs {} wait; name one",
                some_of(several.iter().map(|run| run.id), 20)
            )));
        }
    };
    if run.hold.is_none() {
        return Err(Failure::refused(format!(
            "run {0} does not wait to be kept; to take it back, use sgtui undo {0}",
            run.id
        )));
    }
    Ok(ledger.run(run.id).cloned().unwrap_or(run))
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
