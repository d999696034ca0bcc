//! `plan` and `apply` on a fleet: one review, one digest and one consent.

use jiff::SignedDuration;

use super::staging;
use crate::analysis::Severity;
use crate::cli::apply::{ApplyArgs, MOST_ROUNDS};
use crate::cli::args::{ConsentFlags, Format};
use crate::cli::attend::attend;
use crate::cli::plan::{PlanArgs, Which, check_proposal};
use crate::cli::prompt::Prompt;
use crate::cli::sites::{Estate, Sites};
use crate::cli::{Exit, Outcome};
use crate::engine::Intent;
use crate::model::Failure;
use crate::present::payload::View;
use crate::present::verdict::Part;
use crate::present::{self, Tone, fleet_run, json, line, plain, review};
use crate::rollout::FleetRun;
use crate::workflow::fleet::{self, FleetApplied, FleetPlan, RunScope, RunStatus};

async fn prepare(
    estate: &Estate,
    which: &Which,
    files: Option<Intent>,
    window: Option<SignedDuration>,
) -> Result<FleetPlan, Failure> {
    let Some(files) = files else {
        let sites = estate.recovered().await?;
        let chosen = crate::workflow::choose_edits(&sites, &which.only)?;
        estate.out.notes(chosen.notes().iter().map(plain));
        let pick = |site: &_, edit: &_| chosen.includes(site, edit);
        return estate.showing(fleet::prepare_staged(sites, pick, window.or(chosen.terms.window))).await;
    };
    let plan = estate.showing(fleet::prepare_alone(staging::intents(estate, &files).await?, window)).await?;
    if let Intent::Adopt(proposal) = &files {
        check_proposal(proposal, &Vec::from_iter(plan.plans()))?;
    }
    Ok(plan)
}

/// Says whether the review could be written.
fn show(estate: &Estate, plan: &FleetPlan, view: View) -> bool {
    estate.out.notes(fleet_run::notes(&plan.notes));
    estate.out.shows(if plan.parts.is_empty() {
        vec![plain("Nothing to do.")]
    } else {
        fleet_run::review(plan, view, estate.now())
    })
}

pub async fn plan(estate: &Estate, args: PlanArgs) -> Outcome {
    if args.script {
        return Err(Failure::usage("a script is for one site; use --profile and --region"));
    }
    let out = &estate.out;
    let plan = prepare(estate, &args.which, args.which.files()?, None).await?;
    match out.format {
        _ if args.writes_to_stdout() => {
            for prepared in plan.plans() {
                crate::cli::plan::note_findings(prepared, out);
            }
        }
        Format::Table => _ = show(estate, &plan, args.view),
        Format::Json => out.json(|| json::FleetPlan::new(&plan)),
        Format::Csv => {
            let rows = plan.parts.iter().flat_map(|(member, prepared)| {
                prepared.payloads.iter().map(|payload| {
                    let site = &prepared.site;
                    let profile = member.name.profile.clone().unwrap_or_default();
                    [
                        payload.call.action().to_owned(),
                        payload.call.resource().to_string(),
                        payload.body.clone(),
                        site.account.to_string(),
                        profile,
                        site.region.clone(),
                    ]
                })
            });
            out.csv(["action", "group_id", "body", "account_id", "profile", "region"], rows);
        }
    }
    plan.check(None)?;
    args.write(&Vec::from_iter(plan.plans()), estate.now(), out)?;
    if args.out.is_some() {
        for (member, prepared) in &plan.parts {
            member.workspace.mark_handed_over(prepared)?;
        }
    }
    Ok(Exit::differences_if(args.exit_code && !plan.parts.is_empty()))
}

pub async fn run(estate: &Estate, args: ApplyArgs) -> Outcome {
    let files = args.which.files()?;
    let flags = args.flags_for(files.as_ref())?;
    review_and_apply(estate, prepare(estate, &args.which, files, flags.confirm).await?, &flags).await
}

pub async fn review_and_apply(estate: &Estate, plan: FleetPlan, flags: &ConsentFlags) -> Outcome {
    let first = (estate.out.format == Format::Json).then(|| json::FleetPlan::new(&plan));
    let mut run = None;
    let outcome = rounds(estate, plan, flags, &mut run).await;
    if let Some(plan) = first {
        let out = if run.is_none() { estate.out.clone() } else { estate.out.detached() };
        out.json(|| json::FleetApplied { plan, run: json::FleetRun::new(run.as_ref()) });
    }
    outcome
}

async fn rounds(estate: &Estate, mut plan: FleetPlan, flags: &ConsentFlags, ran: &mut Option<FleetRun>) -> Outcome {
    let out = estate.out.detached();
    let mut prompt = Prompt::new()?;
    for _ in 0..MOST_ROUNDS {
        let was_seen = show(estate, &plan, View::Body);
        plan.check(flags.expect.as_deref())?;
        if plan.parts.is_empty() {
            fleet::apply(plan, flags.given(false), RunScope::Fleet, crate::workflow::Link::new().0).await?;
            return Ok(Exit::Done);
        }
        if !was_seen {
            return Ok(Exit::Failed);
        }
        plan.check_writable()?;
        let needs_word = flags.needs_word(plan.has(Severity::Danger));
        out.notes(fleet_run::dangers(&plan).iter().flat_map(Part::lines).filter(|_| !flags.yes));
        out.notes(
            [line(Tone::Strong, "Target:")]
                .into_iter()
                .chain(fleet_run::accounts(&plan).into_iter().map(|account| account.indented(2))),
        );
        if !flags.yes {
            prompt
                .consent(
                    &format!("Apply {} to these {}?", review::counts(plan.plans()), fleet_run::extent(&plan)),
                    needs_word,
                )
                .await?;
        }
        let consent = flags.given(needs_word);
        let (applied, has_quit) =
            attend(Sites::Many(estate), &mut prompt, |link| fleet::apply(plan, consent, RunScope::Fleet, link)).await;
        match applied? {
            FleetApplied::Ran(verdict) => {
                out.prose(fleet_run::verdict(&verdict));
                out.notes(verdict.warnings.iter().map(|warning| line(Tone::Warning, warning)));
                let status = verdict.status();
                *ran = Some(verdict.run);
                return Ok(match status {
                    RunStatus::Done => Exit::Done,
                    RunStatus::Incomplete => Exit::Incomplete,
                    RunStatus::NothingChanged => Exit::Failed,
                });
            }
            FleetApplied::NothingToDo => return Ok(Exit::Done),
            FleetApplied::NeedsReview(..) if has_quit => return Ok(Exit::Failed),
            FleetApplied::NeedsReview(current, overtaken) => {
                out.note(
                    present::run::review_again(overtaken.as_ref().map(|report| &report.run))
                        .and(Tone::Warning, " The plan is now:"),
                );
                plan = current;
            }
        }
    }
    Err(Failure::failed("it keeps being changed by someone else; try again later"))
}
