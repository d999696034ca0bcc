//! Plans and runs over many sites, for people.

use jiff::Timestamp;

use super::fleet::{account_in_full, group_by_text, site, site_in_full};
use super::payload::{CliTarget, PayloadView};
use super::run::{CountdownState, RunStatusLabel};
use super::verdict::{self, SitePlan};
use super::{Line, Tone, line, plain, review, run};
use crate::model::text::some_of;
use crate::model::{Site, SiteName};
use crate::rollout::{Decision, Recovery, Run, RunName, RunNotice, RunRecord, SitePart, StopCause};
use crate::workflow::fleet::{self, FinishedRun, Fleet, FleetPlan, Member, Recovered};
use crate::workflow::{Sites, Spread};

/// Puts the site before the line.
pub fn at(name: &SiteName, told: Line) -> Line {
    site(name).then(told.indented(2))
}

/// On a fleet, puts the site before each line.
pub fn at_each(name: &SiteName, lines: Vec<Line>, spread: Spread) -> Vec<Line> {
    if spread.is_fleet() { lines.into_iter().map(|told| at(name, told)).collect() } else { lines }
}

/// Notes, each with the name of its site. On a fleet, what several sites say alike is said once.
pub fn notes(notes: &[(String, String)], spread: Spread) -> Vec<Line> {
    if !spread.is_fleet() {
        return notes.iter().map(|(_, note)| plain(note)).collect();
    }
    let gathered = group_by_text(notes.iter().cloned(), 3);
    gathered.into_iter().map(|(places, note)| plain(format!("{places}: {note}"))).collect()
}

/// What is said before a review: what the plan leaves out, and what needed no edit.
pub fn preface(plan: &FleetPlan) -> Vec<Line> {
    let mut lines: Vec<Line> = plan.remarks.iter().map(plain).collect();
    lines.extend(notes(&plan.notes, plan.spread));
    lines.extend(notes(&plan.shortfalls, plan.spread));
    lines
}

/// Where an AWS CLI command must be aimed to reach this site.
pub fn destination(member: &Member) -> CliTarget {
    CliTarget::of(&member.session)
}

/// The site, as a question before sending names it.
pub fn target(member: &Member) -> String {
    let workspace = &member.workspace;
    let label = workspace.settings.label.as_ref().map(|label| format!("{label} ")).unwrap_or_default();
    let doubt = if workspace.identity.arn.is_none() { " (unverified)" } else { "" };
    let endpoint = member.session.endpoint().map(|url| format!(" at {url}")).unwrap_or_default();
    format!("{label}account {}{doubt}, {}{endpoint}", workspace.identity.account, member.session.region())
}

/// `2 accounts and 3 regions`.
pub fn extent(plan: &FleetPlan) -> String {
    Site::count(plan.plans().map(|prepared| &prepared.site))
}

/// Each account on a line, with its regions.
pub fn accounts(plan: &FleetPlan) -> Vec<Line> {
    let of_account = plan.parts.chunk_by(|(a, _), (b, _)| a.name.site.account == b.name.site.account);
    let mut lines = Vec::new();
    for parts in of_account {
        let first = &parts[0].0;
        let regions = some_of(parts.iter().map(|(member, _)| &member.name.site.region), usize::MAX);
        let doubt = if first.workspace.identity.arn.is_none() { " (unverified)" } else { "" };
        let endpoint = first.name.site.endpoint.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
        lines.push(account_in_full(&first.name).and(Tone::Plain, format!("{doubt}  {regions}{endpoint}")));
    }
    lines
}

/// The verdict on the whole plan, then each site's edits and calls, and last the digest. The verdict is wrapped to
/// `width`. The payloads never are, so that they can be copied.
pub fn review(plan: &FleetPlan, view: PayloadView, now: Timestamp, width: Option<usize>) -> Vec<Line> {
    if plan.parts.is_empty() {
        return vec![plain("Nothing to do.")];
    }
    let mut lines = vec![line(Tone::Strong, "If you send this:")];
    lines.extend(verdict::sections(&SitePlan::all_of(plan)).iter().flat_map(|section| section.lines(width)));
    for ((member, prepared), number) in plan.parts.iter().zip(1..) {
        lines.push(Line::default());
        if plan.spread.is_fleet() {
            let heading = line(Tone::Strong, format!("Part {number} of {}: ", plan.parts.len()));
            lines.push(heading.then(site_in_full(&member.name)));
        }
        lines.extend(review::edits_and_calls(prepared, view, &destination(member), now));
    }

    let mut total = format!("Plan {}: {}", plan.digest(), review::counts(plan.plans()));
    if plan.spread.is_fleet() {
        total += &format!(" to {}", extent(plan));
    }
    lines.push(Line::default());
    lines.push(line(Tone::Strong, total));
    lines
}

/// The status of these parts of one run, taken together.
pub fn status<'a>(runs: impl Iterator<Item = &'a Run>) -> RunStatusLabel {
    let statuses: Vec<_> = runs.map(run::status).collect();
    let changed: Vec<_> = statuses.iter().copied().filter(|status| *status != RunStatusLabel::NothingChanged).collect();
    let Some(&first) = changed.first() else { return RunStatusLabel::NothingChanged };
    if let Some(&pending) = changed.iter().find(|status| status.is_pending()) {
        return pending;
    }

    let are_all_alike = statuses.iter().all(|status| *status == first);
    let are_all_changes_reverted = changed.iter().all(|status| *status == RunStatusLabel::Reverted);
    if are_all_alike || are_all_changes_reverted { first } else { RunStatusLabel::PartlyApplied }
}

/// The status of a whole run, which counts the sites at which it never began.
pub fn status_of(run: &RunRecord) -> RunStatusLabel {
    match status(run.site_runs()) {
        RunStatusLabel::Applied if !run.is_complete() => RunStatusLabel::PartlyApplied,
        status => status,
    }
}

/// Which sites are done, and what to do about the others.
pub fn report(fleet_run: &RunRecord) -> Vec<Line> {
    let width = fleet_run.parts.iter().map(|part| site_in_full(&part.name).width()).max().unwrap_or_default();
    let mut lines = Vec::new();
    for part in &fleet_run.parts {
        let name = site_in_full(&part.name);
        let gap = 2 + width - name.width();
        lines.push(name.then(outcome_at_site(part).indented(gap)));
        lines.extend(part.run().into_iter().flat_map(run::failed_marks).map(|warning| warning.indented(2)));
    }

    let status = status_of(fleet_run);
    let total = line(Tone::Strong, format!("Run {}: ", fleet_run.id)).and(status.tone(), status.word());
    lines.push(total.and(Tone::Plain, advice(fleet_run, status)));
    lines
}

/// For a run that is done and will stay. `flags` choose its accounts and regions.
pub fn undo_advice(run: &RunRecord, flags: &str) -> Option<Line> {
    let will_stay = run.is_complete() && !run.has_window();
    will_stay.then(|| line(Tone::Dim, format!("To undo it: sgtui undo {}{flags}", run.id)))
}

fn outcome_at_site(part: &SitePart) -> Line {
    let run = match &part.run {
        Ok(Some(run)) => run,
        Ok(None) => return line(Tone::Danger, "not begun"),
        Err(failure) => return line(Tone::Danger, format!("failed: {failure}")),
    };
    let cause = match &run.stop_cause {
        None | Some(StopCause::CalledOff) => String::new(),
        Some(cause) => format!(": {}", String::from(cause.clone())),
    };
    run::status(run).line().and(Tone::Plain, cause)
}

/// What to do next, worded to follow the status. It is empty if there is nothing to do.
fn advice(fleet_run: &RunRecord, status: RunStatusLabel) -> String {
    let id = fleet_run.id;
    let began_everywhere = fleet_run.site_runs().count() == fleet_run.parts.len();
    match status {
        RunStatusLabel::PartlyApplied | RunStatusLabel::Unknown | RunStatusLabel::NotConfirmed => {
            format!(
                ". The rest is still staged. To finish, run apply --only run:{id}. To take the run back, run \
                 undo {id}. Use the same account and region flags"
            )
        }
        RunStatusLabel::NothingChanged if began_everywhere => {
            format!(
                ". The edits are still staged. To try again, run apply --only run:{id}. To drop them, run \
                 discard run:{id}. Use the same account and region flags"
            )
        }
        RunStatusLabel::NothingChanged => ". To try again, repeat the command".to_owned(),
        _ => String::new(),
    }
}

/// The lines for a notice from one site. Only the first names the site.
pub fn notice_lines(name: &SiteName, notice: &RunNotice) -> Vec<Line> {
    let mut lines = match notice {
        RunNotice::Progress(progress) => vec![line(Tone::Dim, run::progress(progress))],
        RunNotice::Preview(revert) => run::preview(revert),
        _ => Vec::new(),
    };
    if let Some(first) = lines.first_mut() {
        *first = at(name, std::mem::take(first));
    }
    lines
}

/// How confirm-or-revert ended. There is nothing to say of a run that did not wait.
pub fn verdict(FinishedRun { run: fleet_run, verdicts, .. }: &FinishedRun) -> Vec<Line> {
    if verdicts.is_empty() {
        return Vec::new();
    }
    let decision = fleet_run.decision();

    let mut lines = Vec::new();
    for (name, verdict) in verdicts {
        let total_says_it_all = decision.is_some() && verdict.run.skipped.is_empty() && verdict.run.notes.is_empty();
        if total_says_it_all {
            continue;
        }
        let of_site = run::verdict(verdict).unwrap_or_else(|message| vec![line(Tone::Danger, message)]);
        lines.extend(of_site.into_iter().map(|told| at(name, told)));
    }

    let id = fleet_run.id;
    let total = match decision {
        Some(Decision::Kept) => line(Tone::Added, format!("Run {id} is kept.")),
        Some(Decision::Reverted) => line(
            Tone::Warning,
            format!(
                "Run {id} was not kept, so it was reverted in {}.",
                Site::count(verdicts.iter().map(|(name, _)| &name.site))
            ),
        ),
        None => line(
            Tone::Danger,
            format!(
                "Run {id} was kept in some accounts or regions and not in others. For details, run sgtui history {id}"
            ),
        ),
    };
    lines.push(total);
    lines
}

/// How confirm-or-revert ended, for a run at one site or at many.
/// For a site's own run, the error says why its revert has not ended.
pub fn ending(ending: &FinishedRun) -> Result<Vec<Line>, String> {
    match (ending.run.id, ending.verdicts.first()) {
        (RunName::Own(_), Some((_, own))) => run::verdict(own),
        _ => Ok(verdict(ending)),
    }
}

/// What has become of interrupted runs, and which runs wait to be kept.
pub fn recoveries(sites: &Sites, recoveries: Fleet<Recovery>) -> Vec<Line> {
    let options = &sites.options;
    if recoveries.spread.is_fleet() {
        let (_, recovered) = fleet::recover(options, recoveries);
        return fleet_recovery(&recovered, sites);
    }
    let mut lines = Vec::new();
    for (member, recovery) in &recoveries.sites {
        let identity = &member.workspace.identity;
        if identity.arn.is_none() && !options.source.is_snapshot() {
            let account = &identity.account;
            let doubt = format!(
                "AWS STS did not confirm which account this is. sgtui assumes {account} (unverified), and uses its staged \
                 edits and history"
            );
            lines.push(line(Tone::Warning, "note: ").and(Tone::Plain, doubt));
        }
        lines.extend(site_recovery(recovery, sites));
    }
    lines
}

fn site_recovery(recovery: &Recovery, sites: &Sites) -> Vec<Line> {
    let mut lines = run::recovery(recovery);
    for (waiting, presence) in &recovery.waiting {
        let flags = sites.flags_for(&waiting.site);
        lines.push(run::reminder(waiting, CountdownState::of(presence), &flags, sites.now()));
    }
    lines
}

fn fleet_recovery(recovered: &Recovered, sites: &Sites) -> Vec<Line> {
    let mut lines = Vec::new();
    for (name, recovery) in &recovered.sites {
        lines.extend(site_recovery(recovery, sites).into_iter().map(|told| at(name, told)));
    }

    let countdown = if recovered.lacks_watchdog { CountdownState::Dead } else { CountdownState::Running };
    for fleet_run in &recovered.runs {
        let waiting = fleet_run.site_runs().find(|run| run.revert_due().is_some());
        let only_waits = waiting.is_some() && fleet_run.is_complete();
        if !only_waits {
            let opening = format!("Run {} did not end as planned. This is how it stands:", fleet_run.id);
            lines.push(line(Tone::Warning, opening));
            lines.extend(report(fleet_run));
        }
        if let Some(waiting) = waiting {
            lines.push(run::reminder(waiting, countdown, &sites.flags_for_all(), sites.now()));
        }
    }
    lines
}

/// Everything about a run, to paste into a ticket.
pub fn summary(fleet_run: &RunRecord) -> Vec<Line> {
    if let (RunName::Own(_), Some(own)) = (fleet_run.id, fleet_run.site_runs().next()) {
        return run::summary(own);
    }
    let mut lines = report(fleet_run);
    lines.push(line(Tone::Dim, format!("Plan {}", fleet_run.digest)));
    for part in &fleet_run.parts {
        let Some(run) = part.run() else { continue };
        lines.push(Line::default());
        lines.push(site_in_full(&part.name));
        lines.extend(run::summary(run));
    }
    lines
}
