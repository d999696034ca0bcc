//! `confirm`, and the countdown after `--confirm`.

use std::time::Duration;

use clap::Args;
use jiff::Timestamp;

use super::apply::observer;
use super::prompt::{Heard, Prompt};
use super::{Context, Exit, Outcome};
use crate::present::payload::View;
use crate::present::{self, Tone, line, plain, review};
use crate::signals::Interruption;
use crate::store::{Decision, Run};
use crate::workflow::{Failure, Reverted, Stop};

#[derive(Debug, Args)]
pub struct ConfirmArgs {
    /// The run's number, if several wait
    run: Option<String>,
    /// Revert it now instead
    #[arg(long)]
    revert: bool,
}

pub async fn run(context: &Context, args: ConfirmArgs) -> Outcome {
    let (session, out) = (&context.session, context.out.detached());
    let workspace = session.workspace().await?;
    let waiting: Vec<String> = workspace.waiting_runs().map(|run| run.id).collect();
    let run = match (&args.run, &waiting[..]) {
        (Some(id), _) | (None, [id]) => workspace.find_run(Some(id))?,
        // Silence must not pass for "kept" when the countdown has just run out.
        (None, []) => match workspace.history().flatten().take(2).find(|run| run.decision.is_some()) {
            Some(run) => run,
            None => return Err(Failure::refused("no run waits to be kept in this account and region")),
        },
        (None, several) => return Err(Failure::refused(format!("runs {} wait; name one", several.join(", ")))),
    };
    if run.confirm_within.is_none() {
        return Err(Failure::refused(format!(
            "run {0} does not wait to be kept; to take it back, use sgtui undo {0}",
            run.id
        )));
    }
    let mut prompt = Prompt::new()?;
    let decision = if args.revert {
        let reverted = revert(context, &run.id, &mut prompt).await?;
        out.prose(present::run::reverted(&run.id, &reverted));
        reverted.decision
    } else {
        let decision = session.keep(&run.id).await?;
        out.prose([plain(format!(
            "Run {} {}.",
            run.id,
            if decision == Decision::Kept { "is kept" } else { "was reverted already" }
        ))]);
        decision
    };
    out.json(|| serde_json::json!({"run": run.id, "decision": decision}));
    Ok(if (decision == Decision::Reverted) == args.revert { Exit::Done } else { Exit::Incomplete })
}

async fn revert(context: &Context, id: &str, prompt: &mut Prompt) -> Result<Reverted, Failure> {
    let (stop, out) = (Stop::default(), context.out.detached());
    prompt.until_done(context.session.revert(id, &observer(&out), &stop), || stop.request()).await
}

/// Waits for the run to be kept, reverts it otherwise, and says whether it was kept.
pub async fn hold(context: &Context, run: &mut Run, prompt: &mut Prompt, is_quitting: bool) -> bool {
    let (session, out) = (&context.session, context.out.detached());
    let mut decision = None;
    if !is_quitting {
        // The preview must not hold up the countdown if the change has cut this machine off.
        if let Ok(Ok((revert, _))) = tokio::time::timeout(Duration::from_secs(3), session.prepare_revert(run)).await {
            out.prose([line(Tone::Strong, "The revert will send:")].into_iter().chain(review::calls(
                &revert,
                View::Body,
                &context.destination(),
            )));
        }
        out.note(line(Tone::Warning, present::run::TEST_AFRESH));
        decision = tokio::select! {
            decision = session.await_decision(run) => decision,
            wanted = listen(context, run, prompt) => match wanted {
                Decision::Kept => session.keep(&run.id).await.inspect_err(|failure| out.error(&failure.message)).ok(),
                Decision::Reverted => None,
            },
        };
    }
    match decision {
        Some(Decision::Kept) => out.prose([line(Tone::Added, format!("Run {} is kept.", run.id))]),
        Some(Decision::Reverted) => {
            out.prose([line(Tone::Warning, format!("Run {} was reverted from elsewhere.", run.id))])
        }
        None => match revert(context, &run.id, prompt).await {
            Ok(reverted) => {
                out.prose(present::run::reverted(&run.id, &reverted));
                decision = Some(reverted.decision);
            }
            Err(failure) => out.error(&failure.message),
        },
    }
    run.decision = decision;
    decision == Some(Decision::Kept)
}

/// Returns what the user wants. A lost terminal wants nothing: the countdown goes on without it.
async fn listen(context: &Context, run: &Run, prompt: &mut Prompt) -> Decision {
    let mut has_terminal = Prompt::is_possible();
    loop {
        let countdown = present::run::countdown(run, Timestamp::now());
        let heard = if has_terminal {
            let question = format!("{countdown}. Type keep to keep it, or revert: ");
            tokio::time::timeout(Duration::from_secs(30), prompt.ask(&question)).await
        } else {
            context.out.note(plain(format!("{countdown} unless you run: sgtui confirm {}", run.id)));
            tokio::time::timeout(Duration::from_secs(30), prompt.signals.next()).await.map(Heard::Signal)
        };
        match heard {
            Ok(Heard::Line(word)) if word == "keep" => return Decision::Kept,
            Ok(Heard::Line(word)) if word == "revert" => return Decision::Reverted,
            Ok(Heard::Signal(Interruption::Quit)) => return Decision::Reverted,
            Ok(Heard::Nothing | Heard::Signal(Interruption::Hangup)) => has_terminal = false,
            Err(_) if has_terminal => context.out.note(plain("")),
            Ok(Heard::Line(_)) | Err(_) => {}
        }
    }
}
