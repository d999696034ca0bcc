//! What every edit does with its intent: stage it and say so, or make a plan of it alone.

use jiff::{SignedDuration, Timestamp};

use crate::analysis::{Finding, Severity};
use crate::commands::{CommandResult, Exit, Reply};
use crate::engine::{Changeset, Edit, Intent, findings_added};
use crate::model::text::count;
use crate::model::{Failure, Site, Snapshot};
use crate::present::{Line, Tone, edits, fleet_run, json, plain, verdict};
use crate::workflow::fleet::{self, Fleet, FleetPlan};
use crate::workflow::{Sites, StageTarget, StagedIntent};

/// Saves the edits in the draft of each site that they belong to.
pub async fn stage(sites: &Sites, intent: &Intent) -> Result<Fleet<StagedIntent>, Failure> {
    let tried = fleet::try_intent(sites, intent, StageTarget::Trial, None).await?;
    fleet::save(tried).await
}

/// Saves nothing. `window` is that of confirm-or-revert.
pub async fn prepare_alone(
    sites: &Sites,
    intent: &Intent,
    window: Option<SignedDuration>,
) -> Result<FleetPlan, Failure> {
    let tried = fleet::try_intent(sites, intent, StageTarget::Alone, window).await?;
    fleet::prepare_tried(tried, window).await
}

/// The findings on what was just staged at one site.
pub struct NewFindings {
    findings: Vec<Finding>,
    /// With the groups and lists that are only staged.
    snapshot: Snapshot,
}

impl NewFindings {
    pub fn lines(&self) -> Vec<(Severity, Line)> {
        let findings = verdict::condensed(&self.findings);
        findings.iter().map(|finding| (finding.severity, verdict::finding(finding, &self.snapshot))).collect()
    }
}

pub fn new_findings(StagedIntent { staging, read, review_context, .. }: &StagedIntent, now: Timestamp) -> NewFindings {
    let snapshot = staging.changeset.with_new_resources(&read.snapshot);
    NewFindings {
        findings: findings_added(&staging.delta, &staging.changeset, &snapshot, review_context, now),
        snapshot,
    }
}

/// Lists the new edits and their findings, and says what to do next.
pub fn show_staged(staged: &Fleet<StagedIntent>, sites: &Sites, reply: &mut Reply) -> CommandResult {
    let spread = staged.spread;
    reply.notes(fleet_run::notes(&staged.notes(|staged| &staged.staging.notes), spread));
    let shortfalls = staged.notes(|staged| &staged.staging.shortfalls);
    reply.notes(fleet_run::notes(&shortfalls, spread));
    let mut documents = Vec::new();
    for (member, at_site) in &staged.sites {
        let staging = &at_site.staging;
        if spread.is_fleet() && staging.delta.is_empty() {
            continue;
        }
        let found = new_findings(at_site, sites.now());
        let added: Changeset = staging.delta.added.iter().cloned().collect();
        let mut lines = Vec::new();
        for edit in edits::in_folds(&added, &found.snapshot).into_iter().flatten() {
            lines.push(edits::named_change(&edit.change, &found.snapshot).and(Tone::Dim, format!("  {}", edit.id())));
        }
        lines.extend(found.lines().into_iter().map(|(_, line)| line));
        reply.text(fleet_run::at_each(&member.name, lines, spread));
        documents.push((&member.name, json::Staged::new(staging, &found.findings, &found.snapshot)));
    }
    if spread.is_fleet() {
        let sites = documents.into_iter().map(|(site, document)| json::AtSite::new(site, document)).collect();
        reply.json(|| json::FleetStaged { sites });
    } else {
        reply.json_by_site(spread, documents);
    }
    reply.note(plain(next_step(staged, sites)));
    let exit = reply.fail_if_missed(&staged.missed, "changed");
    for (_, at_site) in &staged.sites {
        at_site.check_conflicts()?;
    }
    Ok(if exit == Exit::Done && !shortfalls.is_empty() { Exit::Incomplete } else { exit })
}

fn next_step(staged: &Fleet<StagedIntent>, sites: &Sites) -> String {
    let stagings = || staged.sites.iter().map(|(_, staged)| &staged.staging);
    if stagings().all(|staging| staging.delta.is_empty()) {
        let place = if staged.missed.is_empty() { "" } else { " in the accounts and regions that answered" };
        return format!("Nothing new was staged{place}.");
    }
    // Leftover and handed-over edits are not counted, because the next `apply` leaves them out.
    let by_hand = stagings().map(|staging| staging.changeset.edits().filter(|edit| edit.is_by_hand()).count());
    let drafts: Vec<usize> = by_hand.filter(|edits| *edits > 0).collect();
    let has_others = stagings().any(|staging| !staging.changeset.is_empty());
    let edits = count(drafts.iter().sum(), "edit");
    let flags = match &staged.sites[..] {
        [(member, _)] if !staged.spread.is_fleet() => sites.flags_for(&member.name.site),
        _ => sites.flags_for_all(),
    };
    if drafts.is_empty() && has_others {
        format!("Nothing new is staged, but earlier edits still are. To see them: sgtui plan{flags}")
    } else if drafts.is_empty() {
        "This cancels the edit that was staged before, so nothing is staged now.".to_owned()
    } else if staged.spread.is_fleet() {
        let with_edits =
            staged.sites.iter().filter(|(_, staged)| staged.staging.changeset.edits().any(Edit::is_by_hand));
        let sites = Site::count(with_edits.map(|(member, _)| &member.name.site));
        format!("{edits} staged in {sites}. Nothing was sent yet. To review and send: sgtui apply{flags}")
    } else {
        format!("{edits} staged. Nothing was sent yet. To review and send: sgtui apply{flags}")
    }
}
