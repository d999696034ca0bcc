//! `plan`.

use std::path::PathBuf;

use clap::Args;
use jiff::{SignedDuration, Timestamp};

use super::args::Format;
use super::output::Output;
use super::{Context, Exit, Outcome};
use crate::analysis::Severity;
use crate::engine::{Intent, Proposal};
use crate::model::{Failure, Site};
use crate::present::payload::{self, View};
use crate::present::{json, plain, review, verdict};
use crate::rollout::{Payload, Prepared, Selection, check_digest, joint_digest};
use crate::store::{change_file, rules_file};
use crate::workflow;
use crate::workflow::fleet::Fleet;

/// Which edits a plan is made of.
#[derive(Debug, Args)]
pub struct Which {
    /// Use this rules file or change file instead of what is staged; repeatable, and - is stdin
    #[arg(long, short, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Use only this staged edit, by its ID or its rule's; repeatable
    #[arg(long, value_name = "ID", conflicts_with = "file")]
    pub only: Vec<String>,
}

#[derive(Debug, Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub which: Which,
    /// Exit with 5 if there is anything to do
    #[arg(long)]
    pub exit_code: bool,
    /// How to show each payload
    #[arg(long, value_enum, default_value_t)]
    pub view: View,
    /// Print only a shell script of equivalent AWS CLI commands
    #[arg(long, conflicts_with = "view")]
    pub script: bool,
    /// Also write the change to a file, for someone else to read and apply
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

impl Which {
    pub fn files(&self) -> Result<Option<Intent>, Failure> {
        Ok((!self.file.is_empty()).then(|| rules_file::read(&self.file)).transpose()?)
    }

    pub async fn prepare(
        &self,
        context: &Context,
        files: Option<Intent>,
        window: Option<SignedDuration>,
    ) -> Result<Prepared, Failure> {
        if let Some(files) = files {
            let prepared = context.prepare_alone(&files, window).await?;
            if let Intent::Adopt(proposal) = &files {
                check_proposal(proposal, &[&prepared])?;
            }
            return Ok(prepared);
        }
        context.recover().await?;
        let chosen = workflow::choose_edits(&Fleet::of_session(&context.session).await?, &self.only)?;
        context.out.notes(chosen.notes().iter().map(plain));
        let workspace = context.session.workspace().await?;
        let edits = workspace.staged()?.only(|edit| chosen.includes(workspace.site(), edit));
        workflow::prepare(&context.session, &edits, Selection::Staged, window.or(chosen.terms.window), None).await
    }
}

/// Refuses plans that are not the very ones in a change file.
pub fn check_proposal(proposal: &Proposal, plans: &[&Prepared]) -> Result<(), Failure> {
    let bodies = |site: &Site| {
        plans
            .iter()
            .filter(|plan| plan.site == *site)
            .flat_map(|plan| &plan.payloads)
            .map(|payload| payload.body.as_str())
            .collect()
    };
    proposal.check_bodies(bodies)?;
    check_digest(&joint_digest(plans.iter().map(|plan| (&plan.site, plan.digest()))), Some(&proposal.digest))
}

impl PlanArgs {
    /// The change file then has stdout to itself.
    pub fn writes_to_stdout(&self) -> bool {
        self.out.as_deref().is_some_and(crate::store::is_stdout)
    }

    /// Writes the change file, if one was asked for.
    pub fn write(&self, plans: &[&Prepared], now: Timestamp, out: &Output) -> Result<(), Failure> {
        let Some(path) = &self.out else { return Ok(()) };
        if plans.iter().all(|plan| plan.payloads.is_empty()) {
            return Err(Failure::refused("there is nothing to do, so no change file was written"));
        }
        change_file::save(path, plans, now)?;
        if self.writes_to_stdout() {
            return Ok(());
        }
        out.note(plain(format!(
            "The change is in {0}. sgtui plan -f {0} shows its review, and sgtui apply -f {0} sends it.",
            path.display()
        )));
        Ok(())
    }
}

pub async fn run(context: &Context, args: PlanArgs) -> Outcome {
    let out = &context.out;
    let prepared = match args.which.files()? {
        Some(Intent::Import(files)) if args.exit_code && files.entries.is_empty() => {
            return Err(Failure::refused("the files name no group, so there is nothing to check"));
        }
        files => args.which.prepare(context, files, None).await?,
    };
    match out.format {
        _ if args.writes_to_stdout() => note_findings(&prepared, out),
        _ if args.script => {
            note_findings(&prepared, out);
            prepared.check(None)?;
            if prepared.has_blanks() {
                return Err(Failure::refused(
                    "some calls need the ID of a new group or list, so no script can hold them; apply that first",
                ));
            }
            let bodies = prepared.payloads.iter().map(|payload| payload.body.as_str());
            out.lines(payload::script(bodies, &prepared.digest(), &context.destination()));
        }
        Format::Table => _ = show(context, &prepared, args.view),
        Format::Json => out.json(|| json::Plan::new(&prepared)),
        Format::Csv => {
            let row = |Payload { call, body }: &Payload| {
                [call.action().to_owned(), call.resource().to_string(), body.clone()]
            };
            out.csv(["action", "group_id", "body"], prepared.payloads.iter().map(row));
        }
    }
    prepared.check(None)?;
    args.write(&[&prepared], context.session.now().wall, out)?;
    if args.out.is_some() {
        context.session.workspace().await?.mark_handed_over(&prepared)?;
    }
    Ok(Exit::differences_if(args.exit_code && !prepared.payloads.is_empty()))
}

/// On stderr, for when stdout holds something else than the review.
pub fn note_findings(prepared: &Prepared, out: &Output) {
    for severity in [Severity::Error, Severity::Danger, Severity::Warning] {
        out.notes(verdict::findings(prepared, severity).lines());
    }
}

/// Says whether the review could be written.
pub fn show(context: &Context, prepared: &Prepared, view: View) -> bool {
    if prepared.merged.changeset.is_empty() {
        context.out.notes(prepared.merged.notes.iter().map(plain));
        return context.out.shows([plain("Nothing to do.")]);
    }
    context.out.shows(review::whole(prepared, view, &context.destination(), context.session.now().wall))
}
