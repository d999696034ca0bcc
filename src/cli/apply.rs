//! `apply`, which `--apply` on a staging command ends in too: show, ask, send, report.

use clap::Args;

use super::args::{ConsentFlags, Format};
use super::attend::attend;
use super::plan::{self, Which};
use super::prompt::Prompt;
use super::sites::Sites;
use super::{Context, Exit, Outcome};
use crate::analysis::Severity;
use crate::engine::Intent;
use crate::model::Failure;
use crate::present::payload::View;
use crate::present::{self, Tone, json, plain, review, verdict};
use crate::rollout::{Applied, Consent, Decision, Prepared, Run};
use crate::workflow;

#[derive(Debug, Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub which: Which,
    #[command(flatten)]
    pub consent: ConsentFlags,
}

impl ApplyArgs {
    /// A change file's digest holds through every round, unless another is expected.
    pub fn flags_for(&self, files: Option<&Intent>) -> Result<ConsentFlags, Failure> {
        let mut flags = self.consent.clone();
        if let Some(Intent::Adopt(proposal)) = files {
            if flags.expect.is_some() && proposal.has_unchecked_text {
                return Err(Failure::refused(
                    "this change file has a summary that --expect cannot check. Read the real review with \
                     sgtui plan -f FILE --out NEW, and then apply NEW",
                ));
            }
            flags.expect.get_or_insert_with(|| proposal.digest.clone());
        }
        Ok(flags)
    }
}

pub async fn run(context: &Context, args: ApplyArgs) -> Outcome {
    let files = args.which.files()?;
    let flags = args.flags_for(files.as_ref())?;
    review_and_apply(context, args.which.prepare(context, files, flags.confirm).await?, &flags).await
}

/// Others may keep getting there first, and nobody may be watching.
pub const MOST_ROUNDS: usize = 6;

pub async fn review_and_apply(context: &Context, prepared: Prepared, flags: &ConsentFlags) -> Outcome {
    let plan = (context.out.format == Format::Json).then(|| json::Plan::new(&prepared));
    let mut runs = Vec::new();
    let outcome = rounds(context, prepared, flags, &mut runs).await;
    if let Some(plan) = plan {
        let out = if runs.is_empty() { context.out.clone() } else { context.out.detached() };
        out.json(|| json::Applied { plan, runs: runs.iter().map(json::Run::new).collect() });
    }
    match outcome {
        Ok(Exit::Done) => Ok(Exit::Done),
        _ if runs.iter().any(Run::may_have_changed_anything) => {
            outcome.err().inspect(|failure| context.out.error(&failure.message));
            Ok(Exit::Incomplete)
        }
        outcome => outcome,
    }
}

/// A review and its run, and another review for as long as something changed meanwhile.
async fn rounds(context: &Context, mut prepared: Prepared, flags: &ConsentFlags, runs: &mut Vec<Run>) -> Outcome {
    let session = &context.session;
    let out = context.out.detached();
    let mut prompt = Prompt::new()?;
    for _ in 0..MOST_ROUNDS {
        let was_seen = plan::show(context, &prepared, View::Body);
        prepared.check(flags.expect.as_deref())?;
        if prepared.payloads.is_empty() {
            session.workspace().await?.unstage_obsolete(&prepared)?;
        }
        if prepared.payloads.is_empty() || !was_seen {
            return Ok(if prepared.payloads.is_empty() { Exit::Done } else { Exit::Failed });
        }
        session.workspace().await?.write_access()?;
        let consent = consent(context, &prepared, flags, &mut prompt).await?;
        let approved = prepared.approve(consent)?;
        let (applied, has_quit) =
            attend(Sites::One(context), &mut prompt, |link| workflow::apply(session, approved, link)).await;
        match applied? {
            Applied::Ran(report, verdict) => {
                if let Some(told) = verdict.as_deref().map(present::run::verdict) {
                    told.map_or_else(|message| out.error(&message), |lines| out.prose(lines));
                }
                let run = verdict.map_or_else(|| report.run.clone(), |verdict| verdict.run);
                let is_done = run.is_complete() && (run.hold.is_none() || run.decision() == Some(Decision::Kept));
                runs.push(run);
                return Ok(if is_done { Exit::Done } else { Exit::Failed });
            }
            Applied::NeedsReview(current, overtaken) => {
                let overtaken = overtaken.map(|report| report.run.clone());
                let why = present::run::review_again(overtaken.as_ref());
                runs.extend(overtaken);
                out.note(why.and(Tone::Warning, if has_quit { "" } else { " The plan is now:" }));
                if has_quit {
                    return Ok(Exit::Failed);
                }
                prepared = *current;
            }
        }
    }
    Err(Failure::failed("it keeps being changed by someone else; try again later"))
}

async fn consent(
    context: &Context,
    prepared: &Prepared,
    flags: &ConsentFlags,
    prompt: &mut Prompt,
) -> Result<Consent, Failure> {
    let needs_word = flags.needs_word(prepared.assessment.has(Severity::Danger));
    // The payloads have scrolled them off the screen.
    context.out.notes(verdict::findings(prepared, Severity::Danger).lines().filter(|_| !flags.yes));
    context.ask(prompt, &format!("Apply {} to", review::counts([prepared])), needs_word, flags.yes).await?;
    Ok(flags.given(needs_word))
}

impl ConsentFlags {
    pub fn needs_word(&self, has_danger: bool) -> bool {
        has_danger && !self.accept_risk && !self.yes
    }

    /// Once the question has been answered.
    pub fn given(&self, has_typed_accept: bool) -> Consent {
        Consent {
            accepts_risk: self.accept_risk || has_typed_accept,
            is_unattended: self.yes,
            reason: self.reason.clone(),
            expected_digest: self.expect.clone(),
        }
    }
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
        prompt.consent(&format!("{question} {place}?"), needs_word).await
    }
}
