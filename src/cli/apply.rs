//! `apply`, which `--apply` on a staging command ends in too: show, ask, send, report.

use clap::Args;

use super::args::{ConsentFlags, Format};
use super::output::Output;
use super::plan::{self, Which};
use super::prompt::{Heard, Prompt};
use super::{Context, Exit, Outcome, confirm, history};
use crate::analysis::Severity;
use crate::present::payload::View;
use crate::present::{self, Tone, line, plain, review};
use crate::store::Run;
use crate::workflow::{Applied, Consent, Failure, Prepared, Progress, Selection, Stop};

#[derive(Debug, Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    consent: ConsentFlags,
}

pub async fn run(context: &Context, args: ApplyArgs) -> Outcome {
    review_and_apply(context, args.which.prepare(context).await?, &args.consent).await
}

pub fn observer(out: &Output) -> impl Fn(Progress) + Sync {
    |progress| out.note(line(Tone::Dim, present::run::progress(&progress)))
}

pub async fn review_and_apply(context: &Context, prepared: Prepared, flags: &ConsentFlags) -> Outcome {
    let json = (context.out.format == Format::Json).then(|| plan::plan_json(&prepared));
    let mut runs = Vec::new();
    let outcome = rounds(context, prepared, flags, &mut runs).await;
    let out = if runs.is_empty() { context.out.clone() } else { context.out.detached() };
    if let Some(mut json) = json {
        json["runs"] = runs.iter().map(history::run_json).collect();
        out.json(|| json);
    }
    match outcome {
        Err(failure) if runs.iter().any(Run::may_have_changed_anything) => {
            out.error(&failure.message);
            Ok(Exit::Incomplete)
        }
        outcome => outcome,
    }
}

/// One review and run, and another if the groups changed meanwhile or some edits waited for a new group.
async fn rounds(context: &Context, mut prepared: Prepared, flags: &ConsentFlags, runs: &mut Vec<Run>) -> Outcome {
    let (session, out) = (&context.session, context.out.detached());
    let mut prompt = Prompt::new()?;
    loop {
        plan::show(context, &prepared, View::Body);
        prepared.check(flags.expect.as_deref())?;
        if prepared.payloads.is_empty() {
            return Ok(Exit::Done);
        }
        // The payloads were not seen, so they are not sent.
        if context.out.is_broken() && runs.is_empty() {
            return Ok(Exit::Failed);
        }
        session.workspace().await?.write_access()?;
        let (deferred, consent) =
            (prepared.assessment.plan.deferred, consent(context, &prepared, flags, &mut prompt).await?);

        let (stop, observer) = (Stop::default(), observer(&out));
        let mut is_quitting = false;
        let on_quit = || {
            out.note(plain("Stopping before the next call."));
            stop.request();
            is_quitting = true;
        };
        let applied = prompt.until_done(session.apply(prepared.approve(consent)?, &observer, &stop), on_quit).await?;
        let report = match applied {
            Applied::Ran(report) => report,
            Applied::NeedsReview(_) if is_quitting => return Ok(Exit::Failed),
            Applied::NeedsReview(current) => {
                out.note(line(
                    Tone::Warning,
                    "The groups changed since the review, so nothing was sent. The plan is now:",
                ));
                prepared = *current;
                continue;
            }
        };
        let mut run = report.run;
        out.prose(present::run::report(&run));
        let mut exit = match (run.is_complete(), run.may_have_changed_anything()) {
            (true, _) => Exit::Done,
            (false, true) => Exit::Incomplete,
            (false, false) => Exit::Failed,
        };
        if run.revert_due().is_some() && !confirm::hold(context, &mut run, &mut prompt, is_quitting).await {
            exit = Exit::Incomplete;
        }
        runs.push(run);
        if exit != Exit::Done || deferred == 0 {
            return Ok(exit);
        }
        if is_quitting {
            return Ok(Exit::Incomplete);
        }
        prepared = session.prepare(&report.remainder, Selection::Staged).await?;
    }
}

async fn consent(
    context: &Context,
    prepared: &Prepared,
    flags: &ConsentFlags,
    prompt: &mut Prompt,
) -> Result<Consent, Failure> {
    let mut consent = Consent {
        accepts_risk: flags.accept_risk,
        is_unattended: flags.yes,
        reason: flags.reason.clone(),
        confirm_within: flags.confirm,
        expected_digest: flags.expect.clone(),
    };
    let workspace = context.session.workspace().await?;
    let label = workspace.settings.label.as_ref().map(|label| format!("{label} ")).unwrap_or_default();
    let doubt = if workspace.identity.arn.is_none() { " (unverified)" } else { "" };
    let endpoint = context.session.endpoint().map(|url| format!(" at {url}")).unwrap_or_default();
    let place = format!("{label}account {}{doubt}, {}{endpoint}", workspace.identity.account, context.session.region());
    if flags.yes {
        context.out.note(plain(format!("Target: {place}")));
        return Ok(consent);
    }
    if !Prompt::is_possible() {
        return Err(Failure::refused("there is no terminal to ask on, so nothing was sent; add --yes to apply"));
    }
    let needs_word = prepared.assessment.has(Severity::Danger) && !flags.accept_risk;
    let (how, answers) = if needs_word {
        ("There is a danger. Type accept to go ahead:", &["accept"][..])
    } else {
        ("[y/N]", &["y", "yes"][..])
    };
    match prompt.ask(&format!("Apply {} to {place}? {how} ", review::counts(prepared))).await {
        Heard::Line(answer) if answers.contains(&answer.as_str()) => consent.accepts_risk |= needs_word,
        _ => return Err(Failure::refused("not confirmed; nothing was sent")),
    }
    Ok(consent)
}
