//! Runs for people: progress, outcomes, and the summary to paste into a ticket.

use jiff::Timestamp;

use super::{Line, Tone, line, plain, review};
use crate::model::text::{count, some_of};
use crate::model::{Snapshot, time};
use crate::store::{Decision, Outcome, Run, Step};
use crate::workflow::{Progress, Recovery, Reverted};

pub const TEST_AFRESH: &str = "Test with a NEW connection: open ones can outlive their rule.";

pub fn progress(progress: &Progress) -> String {
    match progress {
        Progress::Rereading => "Reading the groups again".to_owned(),
        Progress::CheckingRights => "Checking permissions by dry run".to_owned(),
        Progress::Sending { step, of, action } => format!("Sending {} of {of}: {action}", step + 1),
        Progress::Throttled { wait } => {
            format!("Throttled by AWS; sending the same call again in {:.1}s", wait.as_secs_f32())
        }
        Progress::Reading { again: false } => "Reading back".to_owned(),
        Progress::Reading { again: true } => "Not visible yet; reading again".to_owned(),
        Progress::Retrying { cause, attempts_left } => {
            format!("Not reverted yet: {cause}. {attempts_left} more tries; Ctrl-C gives up")
        }
    }
}

pub fn outcome(step: &Step) -> (Tone, &'static str) {
    match step.outcome {
        Outcome::Applied if step.is_confirmed => (Tone::Added, "applied"),
        Outcome::Applied => (Tone::Warning, "not confirmed"),
        Outcome::Unknown => (Tone::Warning, "unknown"),
        Outcome::Rejected => (Tone::Danger, "rejected"),
        Outcome::NotApplied => (Tone::Danger, "not applied"),
        Outcome::NotSent => (Tone::Dim, "not sent"),
    }
}

pub fn status(run: &Run) -> (Tone, &'static str) {
    let has = |outcome| run.steps.iter().any(|step| step.outcome == outcome);
    match run.decision {
        Some(Decision::Reverted) => (Tone::Warning, "reverted"),
        _ if run.revert_due().is_some() => (Tone::Warning, "waiting to be kept"),
        _ if run.is_complete() => (Tone::Added, "applied"),
        _ if has(Outcome::Unknown) => (Tone::Warning, "unknown"),
        _ if run.steps.iter().any(Step::is_unsettled) => (Tone::Warning, "not confirmed"),
        _ if has(Outcome::Applied) => (Tone::Warning, "partly applied"),
        _ => (Tone::Danger, "nothing changed"),
    }
}

fn step_line(step: &Step, number: usize) -> Line {
    let (tone, word) = outcome(step);
    plain(format!("{number}. ")).and(tone, word).and(Tone::Plain, format!("  {}  {}", step.action, step.group_name))
}

fn verdict(run: &Run) -> Line {
    let (tone, status) = status(run);
    line(Tone::Strong, format!("Run {}: ", run.id)).and(tone, status)
}

/// What a run did, call by call, and what to do about it.
pub fn report(run: &Run) -> Vec<Line> {
    let mut lines: Vec<Line> = run.steps.iter().zip(1..).map(|(step, number)| step_line(step, number)).collect();
    lines.extend(run.stop_cause.as_ref().map(|cause| line(Tone::Danger, "Stopped: ").and(Tone::Plain, cause)));
    if run.steps.iter().any(|step| step.outcome == Outcome::Applied && !step.is_confirmed) {
        lines.push(
            line(Tone::Warning, "Not confirmed: ")
                .and(Tone::Plain, "AWS reported success, but reading does not show the change yet."),
        );
    }
    let advice = if run.is_complete() || run.reverts.is_some() || run.revert_due().is_some() {
        ""
    } else {
        ". What did not land is staged; apply again to finish"
    };
    lines.push(verdict(run).and(Tone::Plain, advice));
    lines
}

pub fn headline(run: &Run) -> Line {
    let mut groups: Vec<&str> = run.steps.iter().map(|step| step.group_name.as_str()).collect();
    groups.sort_unstable();
    groups.dedup();
    let changes = count(run.steps.iter().map(|step| step.effects.len()).sum(), "change");
    let (tone, status) = status(run);
    line(Tone::Strong, format!("{:>3}  ", run.id))
        .and(Tone::Dim, format!("{}  ", time::rfc3339(run.started)))
        .and(tone, format!("{status:<8}"))
        .and(Tone::Plain, format!("  {changes} to {}", some_of(groups, 3)))
        .and(Tone::Dim, run.reason.as_ref().map(|reason| format!("  {reason}")).unwrap_or_default())
}

/// Everything about a run, to paste into a ticket.
pub fn summary(run: &Run) -> Vec<Line> {
    let fact = |name: &str, value: &str| line(Tone::Dim, format!("{name:<7}")).and(Tone::Plain, value);
    let mut lines = vec![verdict(run), fact("When", &time::rfc3339(run.started)), fact("Who", &run.actor)];
    lines.push(fact("Where", &format!("account {}, {}", run.account, run.region)));
    lines.extend(run.reason.as_ref().map(|reason| fact("Why", reason)));
    lines.push(fact("Plan", &run.digest));
    for (step, number) in run.steps.iter().zip(1..) {
        lines.extend([
            Line::default(),
            step_line(step, number).and(Tone::Dim, format!(" ({})", step.new_group.as_ref().unwrap_or(&step.group))),
        ]);
        lines.extend(
            step.effects.iter().map(|effect| review::change(effect, &step.group, &Snapshot::default()).indented(3)),
        );
        let details =
            [("body", Some(&step.body)), ("request ID", step.request_id.as_ref()), ("error", step.error.as_ref())];
        lines.extend(
            details.into_iter().filter_map(|(name, value)| Some(line(Tone::Dim, format!("   {name}: {}", value?)))),
        );
    }
    lines
}

pub fn recovery(recovery: &Recovery) -> Vec<Line> {
    let warnings = recovery.warnings.iter().map(|warning| line(Tone::Warning, "warning: ").and(Tone::Plain, warning));
    let recovered = recovery.recovered.iter().flat_map(|run| {
        let opening = line(Tone::Warning, format!("Run {} ended without knowing its outcome. Reading shows:", run.id));
        [opening].into_iter().chain(report(&Run { stop_cause: None, ..run.clone() }))
    });
    warnings.chain(recovered).collect()
}

/// `Run 3 reverts in 4m`, or that it should have.
pub fn countdown(run: &Run, now: Timestamp) -> String {
    match run.revert_due() {
        Some(due) if due > now => {
            let seconds = now.duration_until(due).as_secs_f64().ceil() as u64;
            format!("Run {} reverts in {}:{:02}", run.id, seconds / 60, seconds % 60)
        }
        due => format!("Run {} was not kept, and its revert is {}", run.id, time::time_left(due.unwrap_or(now), now)),
    }
}

pub fn reverted(id: &str, reverted: &Reverted) -> Vec<Line> {
    if reverted.decision == Decision::Kept {
        return vec![line(Tone::Added, format!("Run {id} was kept."))];
    }
    let skipped = reverted.skipped.iter().map(|what| line(Tone::Warning, "Skipped: ").and(Tone::Plain, what));
    let but = if reverted.skipped.is_empty() { "" } else { ", but for what was skipped" };
    let verdict = line(Tone::Warning, format!("Run {id} was not kept, so it was reverted{but}."));
    [verdict]
        .into_iter()
        .chain(skipped)
        .chain(reverted.notes.iter().map(plain))
        .chain(reverted.runs.iter().flat_map(report).map(|line| line.indented(2)))
        .collect()
}
