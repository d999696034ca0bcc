//! `plan`: shows what an `apply` would send, and writes it to a change file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;
use jiff::SignedDuration;

use super::apply::parse_why;
use crate::analysis::Severity;
use crate::commands::edit::prepare_alone;
use crate::commands::record::record;
use crate::commands::{CommandResult, Exit, Format, Reply};
use crate::engine::{ChangeFile, Edit, Intent};
use crate::model::{Failure, Hint, Site};
use crate::present::payload::{self, PayloadView};
use crate::present::verdict::SitePlan;
use crate::present::{Line, fleet_run, json, plain, verdict};
use crate::rollout::{Payload, Prepared, check_digest};
use crate::store::{change_file, is_stdout, rules_file};
use crate::workflow::fleet::{self, Fleet, FleetPlan};
use crate::workflow::{CodeSource, EarlyRead, Patience, Sites, choose_edits};

// Which edits a plan is made of.
#[derive(Debug, Args)]
pub struct EditSelection {
    /// Use this rules file or change file instead of what is staged; repeatable, and - is stdin
    #[arg(long, short, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Use only this staged edit, by its ID or its rule's, or with run:N what that run did not send; repeatable
    #[arg(long, value_name = "ID", conflicts_with = "file")]
    pub only: Vec<String>,
}

#[derive(Debug, Args)]
pub struct PlanArgs {
    #[command(flatten)]
    pub selection: EditSelection,
    /// Exit with 5 if there is anything to do
    #[arg(long)]
    exit_code: bool,
    /// How to show each payload
    #[arg(long, value_enum, default_value_t)]
    view: PayloadView,
    /// Print only a shell script of equivalent AWS CLI commands
    #[arg(long, conflicts_with = "view")]
    script: bool,
    /// Also write the change to a file, for someone else to read and apply
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the file or the script even if the plan breaks the team's policy
    #[arg(long, value_name = "WHY", value_parser = parse_why)]
    override_policy: Option<String>,
}

impl EditSelection {
    pub fn read_files(&self) -> Result<Option<Intent>, Failure> {
        if self.file.is_empty() { Ok(None) } else { Ok(Some(rules_file::read(&self.file)?)) }
    }

    pub async fn read_early(
        &self,
        sites: &Sites,
        window: Option<SignedDuration>,
    ) -> Result<Option<EarlyRead>, Failure> {
        let is_whole_draft = self.file.is_empty() && self.only.is_empty();
        if is_whole_draft { Box::pin(EarlyRead::of_staged(sites, window)).await } else { Ok(None) }
    }

    /// `window` is that of confirm-or-revert.
    pub async fn prepare(
        &self,
        sites: &Sites,
        files: Option<Intent>,
        window: Option<SignedDuration>,
        early: Option<&EarlyRead>,
    ) -> Result<FleetPlan, Failure> {
        if let Some(files) = files {
            let plan = prepare_alone(sites, &files, window).await?;
            if let Intent::Adopt(proposal) = &files {
                check_proposal(proposal, &plan)?;
            }
            return Ok(plan);
        }
        of_staged(sites.members().await?, &self.only, window, early).await
    }
}

/// The plan of the staged edits that `only` names, or without names of those that belong together.
pub async fn of_staged(
    members: Fleet<()>,
    only: &[String],
    window: Option<SignedDuration>,
    early: Option<&EarlyRead>,
) -> Result<FleetPlan, Failure> {
    let chosen = choose_edits(&members, only)?;
    let shortfalls = chosen.unsent_elsewhere(&members);
    let is_chosen = |site: &Site, edit: &Edit| chosen.includes(site, edit);
    let plan = fleet::prepare_staged(members, is_chosen, window, early).await?;
    Ok(FleetPlan { remarks: chosen.notes(), shortfalls, ..plan })
}

/// Refuses a plan that is not the very one in a change file.
fn check_proposal(proposal: &ChangeFile, plan: &FleetPlan) -> Result<(), Failure> {
    let bodies_at = |site: &Site| {
        let payloads = plan.plans().filter(|prepared| prepared.site == *site).flat_map(|prepared| &prepared.payloads);
        payloads.map(Payload::shared_body).collect()
    };
    proposal.check_bodies(bodies_at)?;
    check_digest(&plan.digest(), Some(&proposal.digest))
}

impl PlanArgs {
    pub async fn run(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let files = self.selection.read_files()?;
        if let Some(Intent::Import(rules)) = &files
            && self.exit_code
            && rules.entries.is_empty()
        {
            return Err(Failure::refused("the files name no group, so there is nothing to check"));
        }
        let sites = if self.script { sites.only_one(None).await? } else { sites.clone() };
        // Nothing is sent, so there is time to wait for a slow backend.
        let code = CodeSource::new(&sites.options, None, sites.options.named_profile().as_deref());
        code.wait(Patience::Question).await;
        let early = self.selection.read_early(&sites, None).await?;
        if !sites.spread().is_fleet() {
            sites.member().await?.workspace.code.wait(Patience::Question).await;
        }
        let mut plan = self.selection.prepare(&sites, files, None, early.as_ref()).await?;
        for (_, prepared) in &mut plan.parts {
            // A script is sent without sgtui, so this is the last moment at which the policy has a say.
            if self.script {
                prepared.hold_to_policy(self.override_policy.clone());
            } else {
                prepared.show_policy_findings(Vec::new(), self.override_policy.clone());
            }
        }
        reply.notes(fleet_run::preface(&plan));

        if self.out.as_deref().is_some_and(is_stdout) {
            note_findings(&plan, reply);
        } else if self.script {
            note_findings(&plan, reply);
            write_script(&plan, reply)?;
        } else {
            self.show(&plan, &sites, reply);
        }
        plan.check(None)?;
        if self.out.is_none() && !self.script {
            reply.notes(terms_to_meet(&plan));
        }
        if let Some(path) = &self.out {
            hand_over(&plan, path, &sites, reply)?;
        }
        let differs = plan.has_calls() || !plan.shortfalls.is_empty();
        Ok(if self.exit_code && differs { Exit::Differences } else { Exit::Done })
    }

    fn show(&self, plan: &FleetPlan, sites: &Sites, reply: &mut Reply) {
        match reply.format {
            Format::Table => reply.text(fleet_run::review(plan, self.view, sites.now(), reply.width)),
            Format::Json => reply.json(|| json::AnyPlan::new(plan)),
            Format::Csv => {
                let mut rows = Vec::new();
                for (member, prepared) in &plan.parts {
                    rows.extend(
                        prepared.all_payloads().into_iter().map(|payload| (&member.name, CallRecord::new(payload))),
                    );
                }
                reply.records_by_site(plan.spread, rows);
            }
        }
    }
}

/// What the policy will ask of whoever sends the plan.
fn terms_to_meet(plan: &FleetPlan) -> Vec<Line> {
    let unmet: BTreeSet<String> = plan.plans().flat_map(Prepared::unmet_terms).map(|(_, detail)| detail).collect();
    unmet.into_iter().map(|detail| plain(format!("Before you send this: {detail}"))).collect()
}

/// For when stdout holds something else than the review.
fn note_findings(plan: &FleetPlan, reply: &mut Reply) {
    let plans = SitePlan::all_of(plan);
    for severity in [Severity::Error, Severity::Danger, Severity::Warning] {
        reply.notes(verdict::findings(&plans, severity).lines(reply.width));
    }
}

fn write_script(plan: &FleetPlan, reply: &mut Reply) -> Result<(), Failure> {
    plan.check(None)?;
    let Some((member, prepared)) = plan.only_site() else {
        return Err(Failure::usage("--script works on one account and region at a time").with_hint(Hint::ChooseOneSite));
    };
    if prepared.has_blanks() {
        return Err(Failure::refused(
            "a script cannot hold this plan, because some calls need the ID of a group or prefix list that does \
             not exist yet. Create that first",
        ));
    }
    let bodies = prepared.all_payloads().into_iter().map(|payload| payload.body.as_str());
    let script: Vec<Line> = payload::script(bodies, &prepared.digest(), &fleet_run::destination(member));
    reply.write(|data| data.write_all(crate::present::as_text(&script).as_bytes()));
    Ok(())
}

fn hand_over(plan: &FleetPlan, path: &Path, sites: &Sites, reply: &mut Reply) -> Result<(), Failure> {
    if !plan.has_calls() {
        return Err(Failure::refused("there is nothing to do, so no change file was written"));
    }
    let plans: Vec<&Prepared> = plan.plans().collect();
    change_file::save(path, &plans, sites.now())?;
    for (member, prepared) in &plan.parts {
        member.workspace.mark_handed_over(prepared)?;
    }
    if !is_stdout(path) {
        let path = path.display();
        // A change file holds no timer.
        let timer = plan.window().map(|window| format!(" --confirm {}s", window.as_secs())).unwrap_or_default();
        reply.note(plain(format!(
            "The change is in {path}. sgtui plan -f {path} shows its review, and sgtui apply -f {path}{timer} sends it."
        )));
    }
    Ok(())
}

record!(CallRecord<'a> {
    action: &'a str,
    group_id: String,
    body: &'a str,
});

impl<'a> CallRecord<'a> {
    fn new(Payload { call, body, .. }: &'a Payload) -> Self {
        Self { action: call.action(), group_id: call.resource().to_string(), body }
    }
}
