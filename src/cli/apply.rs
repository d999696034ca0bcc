//! `apply`, which `--apply` on a staging command ends in too: show, ask, send, report.

use clap::Args;

use super::args::{ConsentFlags, Format};
use super::attend::attend;
use super::plan::{self, Which};
use super::prompt::{Heard, Prompt};
use super::{Context, Exit, Outcome};
use crate::analysis::Severity;
use crate::model::Failure;
use crate::present::payload::View;
use crate::present::{self, Tone, json, line, plain, review, verdict};
use crate::rollout::{Applied, Consent, Decision, Prepared, Run};
use crate::workflow;

#[derive(Debug, Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    consent: ConsentFlags,
}

pub async fn run(context: &Context, args: ApplyArgs) -> Outcome {
    let prepared = args.which.prepare(context, args.which.files()?, args.consent.confirm).await?;
    review_and_apply(context, prepared, &args.consent).await
}

pub async fn review_and_apply(context: &Context, prepared: Prepared, flags: &ConsentFlags) -> Outcome {
    let plan = (context.out.format == Format::Json).then(|| json::Plan::new(&prepared));
    let outcome = rounds(context, prepared, flags).await;
    let run = outcome.as_ref().ok().and_then(|(_, run)| run.as_ref());
    if let Some(plan) = plan {
        let out = if run.is_some() { context.out.detached() } else { context.out.clone() };
        out.json(|| json::Applied { plan, runs: run.map(json::Run::new).into_iter().collect() });
    }
    outcome.map(|(exit, _)| exit)
}

/// A review and its run, or another review if the groups changed meanwhile.
async fn rounds(
    context: &Context,
    mut prepared: Prepared,
    flags: &ConsentFlags,
) -> Result<(Exit, Option<Run>), Failure> {
    let (session, out) = (&context.session, context.out.detached());
    let mut prompt = Prompt::new()?;
    let (report, verdict) = loop {
        let was_seen = plan::show(context, &prepared, View::Body);
        prepared.check(flags.expect.as_deref())?;
        if prepared.payloads.is_empty() || !was_seen {
            return Ok((if prepared.payloads.is_empty() { Exit::Done } else { Exit::Failed }, None));
        }
        session.workspace().await?.write_access()?;
        let consent = consent(context, &prepared, flags, &mut prompt).await?;
        let approved = prepared.approve(consent)?;
        match attend(context, &mut prompt, |link| workflow::apply(session, approved, link)).await {
            (Err(failure), _) => return Err(failure),
            (Ok(Applied::Ran(report, verdict)), _) => break (report, verdict),
            (Ok(Applied::NeedsReview(_)), true) => return Ok((Exit::Failed, None)),
            (Ok(Applied::NeedsReview(current)), false) => prepared = *current,
        }
        out.note(line(Tone::Warning, "The groups changed since the review, so nothing was sent. The plan is now:"));
    };
    if let Some(told) = verdict.as_deref().map(present::run::verdict) {
        told.map_or_else(|message| out.error(&message), |lines| out.prose(lines));
    }
    let run = verdict.map_or_else(|| report.run.clone(), |verdict| verdict.run);
    let exit = match (run.is_complete(), run.may_have_changed_anything()) {
        (true, _) if run.hold.is_none() || run.decision() == Some(Decision::Kept) => Exit::Done,
        (_, true) => Exit::Incomplete,
        (_, false) => Exit::Failed,
    };
    Ok((exit, Some(run)))
}

async fn consent(
    context: &Context,
    prepared: &Prepared,
    flags: &ConsentFlags,
    prompt: &mut Prompt,
) -> Result<Consent, Failure> {
    let needs_word = prepared.assessment.has(Severity::Danger) && !flags.accept_risk && !flags.yes;
    // The payloads have scrolled them off the screen.
    context.out.notes(verdict::findings(prepared, Severity::Danger).lines().filter(|_| !flags.yes));
    context.ask(prompt, &format!("Apply {} to", review::counts(prepared)), needs_word, flags.yes).await?;
    Ok(Consent {
        accepts_risk: flags.accept_risk || needs_word,
        is_unattended: flags.yes,
        reason: flags.reason.clone(),
        expected_digest: flags.expect.clone(),
    })
}

impl Context {
    /// The question ends with the site. `needs_word` if there is a danger to accept.
    pub(super) async fn ask(
        &self,
        prompt: &mut Prompt,
        question: &str,
        needs_word: bool,
        is_unattended: bool,
    ) -> Result<(), Failure> {
        let workspace = self.session.workspace().await?;
        let label = workspace.settings.label.as_ref().map(|label| format!("{label} ")).unwrap_or_default();
        let doubt = if workspace.identity.arn.is_none() { " (unverified)" } else { "" };
        let endpoint = self.session.endpoint().map(|url| format!(" at {url}")).unwrap_or_default();
        let place =
            format!("{label}account {}{doubt}, {}{endpoint}", workspace.identity.account, self.session.region());
        if is_unattended {
            self.out.note(plain(format!("Target: {place}")));
            return Ok(());
        }
        if !Prompt::is_possible() {
            return Err(Failure::refused("there is no terminal to ask on, so nothing was sent; add --yes to apply"));
        }
        let (how, answers) = if needs_word {
            ("There is a danger. Type accept to go ahead:", &["accept"][..])
        } else {
            ("[y/N]", &["y", "yes"][..])
        };
        Prompt::put(&format!("{question} {place}? {how} "));
        match prompt.listen(true).await {
            Heard::Line(answer) if answers.contains(&answer.as_str()) => Ok(()),
            _ => Err(Failure::refused("not confirmed; nothing was sent")),
        }
    }
}
