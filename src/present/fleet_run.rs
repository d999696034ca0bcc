//! Plans and runs over many sites, for people.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::fleet::{gathered, site, site_in_full};
use super::payload::{Destination, View};
use super::run::RunStatusLabel;
use super::verdict::{self, Part, Point};
use super::{Line, Tone, line, plain, review, run};
use crate::analysis::Severity;
use crate::model::SiteName;
use crate::model::text::{count, some_of};
use crate::rollout::{Decision, FleetPart, FleetRun, Notice, Recovery, Run, RunName, StopCause};
use crate::workflow::fleet::{self, Fleet, FleetPlan, FleetVerdict, Member, Recovered};
use crate::workflow::{Options, Spread};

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
    let gathered = gathered(notes.iter().cloned(), 3);
    gathered.into_iter().map(|(places, note)| plain(format!("{places}: {note}"))).collect()
}

/// What is said before a review: what the plan leaves out, and what needed no edit.
pub fn preface(plan: &FleetPlan) -> Vec<Line> {
    let mut lines: Vec<Line> = plan.remarks.iter().map(plain).collect();
    lines.extend(notes(&plan.notes, plan.spread));
    lines
}

/// Where an AWS CLI command must be aimed to reach this site.
pub fn destination(member: &Member) -> Destination {
    Destination::of(&member.session)
}

/// The site, as a question before sending names it.
pub fn target(member: &Member) -> String {
    let workspace = &member.workspace;
    let label = workspace.settings.label.as_ref().map(|label| format!("{label} ")).unwrap_or_default();
    let doubt = if workspace.identity.arn.is_none() { " (unverified)" } else { "" };
    let endpoint = member.session.endpoint().map(|url| format!(" at {url}")).unwrap_or_default();
    format!("{label}account {}{doubt}, {}{endpoint}", workspace.identity.account, member.session.region())
}

/// `3 sites in 2 accounts`.
pub fn extent(plan: &FleetPlan) -> String {
    let accounts = BTreeSet::from_iter(plan.plans().map(|prepared| &prepared.site.account));
    format!("{} in {}", count(plan.parts.len(), "site"), count(accounts.len(), "account"))
}

/// Each account on a line, with its regions.
pub fn accounts(plan: &FleetPlan) -> Vec<Line> {
    let of_account = plan.parts.chunk_by(|(a, _), (b, _)| a.name.site.account == b.name.site.account);
    of_account
        .map(|parts| {
            let first = &parts[0].0;
            let regions = some_of(parts.iter().map(|(member, _)| &member.name.site.region), usize::MAX);
            let doubt = if first.workspace.identity.arn.is_none() { " (unverified)" } else { "" };
            let endpoint = first.name.site.endpoint.as_ref().map(|url| format!(" at {url}")).unwrap_or_default();
            super::fleet::account_in_full(&first.name).and(Tone::Plain, format!("{doubt}  {regions}{endpoint}"))
        })
        .collect()
}

/// Joins the parts that have the same label, and puts its site before each point. A remark that several sites share
/// is made once.
pub fn joined(plan: &FleetPlan, parts_of: impl Fn(&crate::rollout::Prepared) -> Vec<Part>) -> Vec<Part> {
    if let Some((_, prepared)) = plan.only_site() {
        return parts_of(prepared);
    }
    type Said<'a> = Vec<(Point, Vec<&'a SiteName>)>;
    let mut all: Vec<(Part, Said)> = Vec::new();
    for (member, prepared) in &plan.parts {
        for mut part in parts_of(prepared) {
            let points = std::mem::take(&mut part.points);
            let place = all.iter().position(|(known, _)| known.label == part.label).unwrap_or(all.len());
            all.extend((place == all.len()).then(|| (part.clone(), Vec::new())));
            for point in points {
                let said = &mut all[place].1;
                let is_remark = part.is_aside || point.line.text() == verdict::NOTHING;
                match is_remark.then(|| said.iter_mut().find(|(known, _)| known.line == point.line)).flatten() {
                    Some((_, sites)) => sites.push(&member.name),
                    None => said.push((point, vec![&member.name])),
                }
            }
        }
    }
    all.sort_by_key(|(part, _)| verdict::ORDER.iter().position(|label| part.label.text().contains(label)));
    let placed = |(mut point, sites): (Point, Vec<&SiteName>)| {
        point.line = match sites[..] {
            _ if point.line.text() == verdict::NOTHING => return (sites.len() == plan.parts.len()).then_some(point),
            [only] => at(only, point.line),
            _ => line(Tone::Strong, count(sites.len(), "site")).then(point.line.indented(2)),
        };
        point.more.extend((sites.len() > 1).then(|| line(Tone::Dim, format!("  at {}", some_of(sites, 20)))));
        Some(point)
    };
    all.into_iter().map(|(part, said)| Part { points: said.into_iter().filter_map(placed).collect(), ..part }).collect()
}

pub fn dangers(plan: &FleetPlan) -> Vec<Part> {
    joined(plan, |prepared| vec![verdict::findings(prepared, Severity::Danger)])
}

pub fn review(plan: &FleetPlan, view: View, now: Timestamp) -> Vec<Line> {
    if plan.parts.is_empty() {
        return vec![plain("Nothing to do.")];
    }
    if let Some((member, prepared)) = plan.only_site() {
        return review::whole(prepared, view, &destination(member), now);
    }
    let mut lines = Vec::new();
    for ((member, prepared), number) in plan.parts.iter().zip(1..) {
        lines.push(
            line(Tone::Strong, format!("Site {number} of {}: ", plan.parts.len())).then(site_in_full(&member.name)),
        );
        lines.extend(review::sections(prepared, view, &destination(member), now));
        lines.push(Line::default());
    }
    lines.push(line(
        Tone::Strong,
        format!("Plan {}: {}, at {}", plan.digest(), review::counts(plan.plans()), extent(plan)),
    ));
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
pub fn status_of(run: &FleetRun) -> RunStatusLabel {
    match status(run.runs()) {
        RunStatusLabel::Applied if !run.is_complete() => RunStatusLabel::PartlyApplied,
        status => status,
    }
}

/// Which sites are done, and what to do about the others.
pub fn report(fleet_run: &FleetRun) -> Vec<Line> {
    let width = fleet_run.parts.iter().map(|part| site_in_full(&part.name).width()).max().unwrap_or_default();
    let mut lines = Vec::new();
    for part in &fleet_run.parts {
        let name = site_in_full(&part.name);
        let gap = 2 + width - name.width();
        lines.push(name.then(outcome_at_site(part).indented(gap)));
    }

    let status = status_of(fleet_run);
    let total = line(Tone::Strong, format!("Run {}: ", fleet_run.id)).and(status.tone(), status.word());
    lines.push(total.and(Tone::Plain, advice(fleet_run, status)));
    lines
}

fn outcome_at_site(part: &FleetPart) -> Line {
    let run = match &part.run {
        Ok(Some(run)) => run,
        Ok(None) => return line(Tone::Danger, "not begun"),
        Err(failure) => return line(Tone::Danger, format!("failed: {failure}")),
    };
    let cause = match &run.stop_cause {
        None | Some(StopCause::CalledOff) => String::new(),
        Some(cause) => format!(": {}", String::from(cause.clone())),
    };
    run::status(run).line().and(Tone::Dim, format!(" (its run {})", run.id)).and(Tone::Plain, cause)
}

/// What to do next, worded to follow the status. It is empty if there is nothing to do.
fn advice(fleet_run: &FleetRun, status: RunStatusLabel) -> String {
    let id = fleet_run.id;
    let began_everywhere = fleet_run.runs().count() == fleet_run.parts.len();
    match status {
        RunStatusLabel::PartlyApplied | RunStatusLabel::Unknown | RunStatusLabel::NotConfirmed => {
            format!(". The rest is staged: with the same flags, apply finishes it and undo {id} takes it back")
        }
        RunStatusLabel::NothingChanged if began_everywhere => {
            ". It is staged: with the same flags, apply tries again and discard drops it".to_owned()
        }
        RunStatusLabel::NothingChanged => ". Give the command again".to_owned(),
        _ => String::new(),
    }
}

/// What a notice from one site comes to.
pub fn told(name: &SiteName, notice: &Notice) -> Vec<Line> {
    let lines = match notice {
        Notice::Progress(progress) => vec![line(Tone::Dim, run::progress(progress))],
        Notice::Preview(revert) => run::preview(revert),
        _ => Vec::new(),
    };
    let mut lines = lines.into_iter();
    lines.next().map(|first| at(name, first)).into_iter().chain(lines).collect()
}

/// How confirm-or-revert ended. There is nothing to say of a run that did not wait.
pub fn verdict(FleetVerdict { run: fleet_run, verdicts, .. }: &FleetVerdict) -> Vec<Line> {
    let id = fleet_run.id;
    let decision = fleet_run.decision();
    let of_site = |(name, verdict): &(SiteName, crate::rollout::Verdict)| {
        let lines = run::verdict(verdict).unwrap_or_else(|message| vec![line(Tone::Danger, message)]);
        let is_plain = decision.is_some() && verdict.run.skipped.is_empty() && verdict.run.notes.is_empty();
        lines.into_iter().filter(|_| !is_plain).map(|told| at(name, told)).collect::<Vec<_>>()
    };
    let total = match decision {
        _ if verdicts.is_empty() => return Vec::new(),
        Some(Decision::Kept) => line(Tone::Added, format!("Run {id} is kept.")),
        Some(Decision::Reverted) => line(
            Tone::Warning,
            format!("Run {id} was not kept, so it was reverted at {}.", count(verdicts.len(), "site")),
        ),
        None => line(Tone::Danger, format!("Run {id} has not ended alike at every site; see sgtui history {id}")),
    };
    verdicts.iter().flat_map(of_site).chain([total]).collect()
}

/// The same for any run. For a site's own run, the error says why its revert has not ended.
pub fn ending(ending: &FleetVerdict) -> Result<Vec<Line>, String> {
    match (ending.run.id, ending.verdicts.first()) {
        (RunName::Own(_), Some((_, own))) => run::verdict(own),
        _ => Ok(verdict(ending)),
    }
}

/// What has become of interrupted runs, and which runs wait to be kept.
pub fn recoveries(options: &Options, recoveries: Fleet<Recovery>) -> Vec<Line> {
    let now = options.environment.clock.wall();
    if recoveries.spread.is_fleet() {
        return recovered(&fleet::recover(options, recoveries).1, now);
    }
    let mut lines = Vec::new();
    for (member, recovery) in &recoveries.sites {
        let identity = &member.workspace.identity;
        if identity.arn.is_none() && !options.source.is_snapshot() {
            let account = &identity.account;
            let doubt = format!("STS did not name the account; using the draft and history of {account} (unverified)");
            lines.push(line(Tone::Warning, "note: ").and(Tone::Plain, doubt));
        }
        lines.extend(run::recovery(recovery));
        lines.extend(recovery.waiting.iter().map(|(run, presence)| run::reminder(run, presence.has_keeper, now)));
    }
    lines
}

fn recovered(Recovered { sites, runs, lacks_keeper }: &Recovered, now: Timestamp) -> Vec<Line> {
    let mut lines = Vec::new();
    for (name, recovery) in sites {
        let reminders = recovery.waiting.iter().map(|(run, presence)| run::reminder(run, presence.has_keeper, now));
        lines.extend(run::recovery(recovery).into_iter().chain(reminders).map(|told| at(name, told)));
    }
    for fleet_run in runs {
        match fleet_run.runs().find(|run| run.revert_due().is_some()) {
            Some(waiting) if fleet_run.is_complete() => lines.push(run::reminder(waiting, !lacks_keeper, now)),
            waiting => {
                lines.push(line(
                    Tone::Warning,
                    format!("Run {} did not end as planned. This is how it stands:", fleet_run.id),
                ));
                lines.extend(
                    report(fleet_run).into_iter().chain(waiting.map(|run| run::reminder(run, !lacks_keeper, now))),
                );
            }
        }
    }
    lines
}

/// Everything about a run, to paste into a ticket.
pub fn summary(fleet_run: &FleetRun) -> Vec<Line> {
    if let (RunName::Own(_), Some(own)) = (fleet_run.id, fleet_run.runs().next()) {
        return run::summary(own);
    }
    let parts = fleet_run
        .parts
        .iter()
        .filter_map(|part| Some([vec![Line::default(), site_in_full(&part.name)], run::summary(part.run()?)].concat()));
    report(fleet_run)
        .into_iter()
        .chain([line(Tone::Dim, format!("Plan {}", fleet_run.digest))])
        .chain(parts.flatten())
        .collect()
}
