//! Sending a plan from a shell: show it, ask, send it, and report. `apply` and every `--apply` end here.

use super::attend::attend;
use super::output::{Output, terminal_width};
use super::prompt::{Agreement, TerminalPrompt};
use super::shell::Shell;
use crate::analysis::Severity;
use crate::commands::run::apply::ConsentFlags;
use crate::commands::run::confirm::ConfirmArgs;
use crate::commands::{CommandResult, Exit, Format};
use crate::engine::RunTerms;
use crate::model::Failure;
use crate::present::payload::PayloadView;
use crate::present::verdict::{self, SitePlan};
use crate::present::{self, Tone, fleet_run, json, line, plain, review};
use crate::rollout::{Consent, RunRecord};
use crate::workflow::RolloutChannel;
use crate::workflow::fleet::{self, FinishedRun, FleetPlan, RunOutcome, RunStatus};

/// Others may keep getting there first, and nobody may be watching.
const MOST_ROUNDS: usize = 6;

pub async fn review_and_apply(shell: &Shell, plan: FleetPlan, flags: &ConsentFlags) -> CommandResult {
    let out = &shell.out;
    let terms = RunTerms {
        window: plan.window(),
        reason: flags.reason.clone(),
        policy_override: flags.override_policy.clone(),
    };
    let plan = plan.ready_to_send(&terms).await?;
    let first_plan = (out.format == Format::Json).then(|| json::AnyPlan::new(&plan));
    let mut runs = Vec::new();
    let missed = plan.missed.clone();
    let shortfalls = fleet_run::notes(&plan.shortfalls, plan.spread);
    let mut outcome = rounds(shell, plan, flags, &mut runs).await;
    if !missed.is_empty() {
        out.notes(present::fleet::missed(&missed, "changed"));
        outcome = outcome.and(Ok(Exit::Failed));
    }
    if let Some(first_plan) = first_plan {
        let out = if runs.is_empty() { out.clone() } else { out.detached() };
        out.json(|| first_plan.applied(&runs));
    }
    match outcome {
        Ok(Exit::Done) if shortfalls.is_empty() => Ok(Exit::Done),
        Ok(Exit::Done) => {
            // The payloads have scrolled them off the screen.
            if !runs.is_empty() {
                out.notes(shortfalls);
            }
            Ok(Exit::Incomplete)
        }
        outcome if runs.iter().any(RunRecord::may_have_changed_anything) => {
            if let Err(failure) = outcome {
                out.failure(&failure);
            }
            Ok(Exit::Incomplete)
        }
        outcome => outcome,
    }
}

/// A review and its run, and another review for as long as something changed meanwhile.
async fn rounds(shell: &Shell, mut plan: FleetPlan, flags: &ConsentFlags, runs: &mut Vec<RunRecord>) -> CommandResult {
    let out = shell.out.detached();
    let mut prompt = TerminalPrompt::new()?;
    for _ in 0..MOST_ROUNDS {
        out.notes(fleet_run::preface(&plan));
        shell.out.review(fleet_run::review(&plan, PayloadView::Body, shell.sites.now(), out.review_width()));
        plan.check(flags.expect.as_deref())?;
        if !plan.has_calls() {
            // The request may still make staged edits obsolete.
            fleet::apply(plan, Consent::default(), RolloutChannel::new().0).await?;
            return Ok(Exit::Done);
        }
        if !shell.out.is_intact() {
            return Ok(Exit::Failed);
        }
        plan.check_writable()?;
        let consent = ask(&plan, flags, &mut prompt, &out).await?;
        let attended = attend(shell, &mut prompt, |link| fleet::apply(plan, consent, link)).await;

        match attended.result? {
            RunOutcome::NothingToDo => return Ok(Exit::Done),
            RunOutcome::Ran(ending) => {
                let exit = report(&ending, &out);
                runs.push(ending.run);
                return Ok(exit);
            }
            RunOutcome::NeedsReview(current, overtaken) => {
                let overtaken = overtaken.map(|report| report.run.clone());
                let why = present::run::review_again(overtaken.as_ref());
                if let (Some(run), Some((member, _))) = (overtaken, current.only_site()) {
                    runs.push(RunRecord::of_site(member.name.clone(), run));
                }
                if attended.has_quit {
                    out.note(why);
                    return Ok(Exit::Failed);
                }
                out.note(why.and(Tone::Warning, " The plan is now:"));
                plan = current;
            }
        }
    }
    Err(Failure::failed("someone else keeps changing the same resources, so sgtui has stopped. Try again later"))
}

/// Names every account that the plan goes to, and unless `--yes` was given asks whether to send it.
async fn ask(
    plan: &FleetPlan,
    flags: &ConsentFlags,
    prompt: &mut TerminalPrompt,
    out: &Output,
) -> Result<Consent, Failure> {
    if !flags.yes {
        // The payloads have scrolled them off the screen.
        for section in verdict::reminder(&SitePlan::all_of(plan)) {
            out.notes(section.lines(terminal_width(std::io::stderr())));
        }
        if let Some(window) = flags.confirm {
            out.note(plain(format!(
                "A timer is set: this machine reverts the change after {window:#}, even if your session is cut. You \
                 will be asked whether to keep it."
            )));
        }
    }
    let target = match plan.only_site() {
        Some((member, _)) => {
            let target = fleet_run::target(member);
            if flags.yes {
                out.note(plain(format!("Target: {target}")));
            }
            target
        }
        None => {
            out.note(line(Tone::Strong, "Target:"));
            out.notes(fleet_run::accounts(plan).into_iter().map(|account| account.indented(2)));
            fleet_run::extent(plan)
        }
    };

    let mut accepts_risk = flags.accept_risk;
    if !flags.yes {
        let needs_accepting = plan.has(Severity::Danger) && !flags.accept_risk;
        let agreement = if needs_accepting { Agreement::AcceptDanger } else { Agreement::Yes };
        prompt.consent(&format!("Apply this plan ({}) to {target}?", review::counts(plan.plans())), agreement).await?;
        accepts_risk |= needs_accepting;
    }
    Ok(Consent { accepts_risk, is_unattended: flags.yes, expected_digest: flags.expect.clone() })
}

fn report(ending: &FinishedRun, out: &Output) -> Exit {
    match fleet_run::ending(ending) {
        Ok(lines) => out.prose(lines),
        Err(message) => out.error(&message),
    }
    out.notes(ending.warnings.iter().map(|warning| line(Tone::Warning, warning)));
    match ending.status() {
        RunStatus::Done => Exit::Done,
        RunStatus::Incomplete => Exit::Incomplete,
        RunStatus::NothingChanged => Exit::Failed,
    }
}

pub async fn confirm(shell: &Shell, args: &ConfirmArgs) -> CommandResult {
    let decision = args.find(&shell.sites).await;
    // The run that is being decided needs no reminder.
    if decision.is_err() || shell.sites.spread().is_fleet() {
        shell.report_recoveries();
    }
    let decision = decision?;
    let ending = attend(shell, &mut TerminalPrompt::new()?, |link| decision.make(link)).await.result?;
    shell.out.detached().reply(|reply| decision.show(&ending, reply))
}
