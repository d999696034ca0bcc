//! Runs for people: progress, outcomes, and the summary to paste into a ticket.

use jiff::Timestamp;

use super::payload::{CliTarget, PayloadView};
use super::{Line, Tone, edits, line, plain, review};
use crate::engine::Change;
use crate::engine::policy::PolicyOverride;
use crate::model::text::{count, some_of};
use crate::model::{Failure, Snapshot, time};
use crate::rollout::{
    CallStatus, ConfirmState, Decision, Liveness, Prepared, Recovery, Run, RunProgress, RunStep, WatchResult,
};
use crate::workflow::consequence_of_missing;

pub const TEST_AFRESH: &str = "Test with a NEW connection, because an older one may still work and prove nothing.";

/// How a run stands, as lists, reports and the JSON put it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatusLabel {
    Applied,
    PartlyApplied,
    NotConfirmed,
    Unknown,
    NothingChanged,
    WaitingToBeKept,
    BeingReverted,
    Reverted,
}

impl RunStatusLabel {
    /// Scripts match on these words, so they must not change.
    pub fn word(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::PartlyApplied => "partly applied",
            Self::NotConfirmed => "not confirmed",
            Self::Unknown => "unknown",
            Self::NothingChanged => "nothing changed",
            Self::WaitingToBeKept => "waiting to be kept",
            Self::BeingReverted => "being reverted",
            Self::Reverted => "reverted",
        }
    }

    pub fn tone(self) -> Tone {
        match self {
            Self::Applied => Tone::Added,
            Self::NothingChanged => Tone::Danger,
            _ => Tone::Warning,
        }
    }

    /// The word in its tone.
    pub fn line(self) -> Line {
        line(self.tone(), self.word())
    }

    /// Whether confirm-or-revert has yet to end.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::WaitingToBeKept | Self::BeingReverted)
    }
}

pub fn progress(progress: &RunProgress) -> String {
    match progress {
        RunProgress::Rereading => "Reading the groups again".to_owned(),
        RunProgress::CheckingPermissions => "Checking permissions by dry run".to_owned(),
        RunProgress::Sending { step, of, action } => format!("Sending {} of {of}: {action}", step + 1),
        RunProgress::Throttled { wait } => {
            format!("Throttled by AWS; sending the same call again in {:.1}s", wait.as_secs_f32())
        }
        RunProgress::Reading { again: false } => "Checking that AWS shows the change".to_owned(),
        RunProgress::Reading { again: true } => "AWS does not show the change yet. Checking again".to_owned(),
        RunProgress::Retrying { cause } => {
            format!(
                "The revert has not worked yet: {}. sgtui keeps trying for an hour, even if you quit",
                cause.trim_end_matches('.')
            )
        }
    }
}

pub fn outcome(step: &RunStep) -> (Tone, &'static str) {
    match step.status {
        CallStatus::Confirmed => (Tone::Added, "applied"),
        CallStatus::Accepted => (Tone::Warning, "not confirmed"),
        CallStatus::Unknown => (Tone::Warning, "unknown"),
        CallStatus::Rejected if step.was_noop() => (Tone::Warning, "not needed"),
        CallStatus::Rejected => (Tone::Danger, "rejected"),
        CallStatus::NotApplied => (Tone::Danger, "not applied"),
        CallStatus::NotSent => (Tone::Dim, "not sent"),
    }
}

pub fn status(run: &Run) -> RunStatusLabel {
    let has = |fate| run.steps.iter().any(|step| step.status == fate);
    let has_revert_due = run.revert_due().is_some();
    if run.confirm_state == ConfirmState::Decided(Decision::Reverted) {
        RunStatusLabel::Reverted
    } else if has_revert_due && run.confirm_state == ConfirmState::Reverting {
        RunStatusLabel::BeingReverted
    } else if has_revert_due {
        RunStatusLabel::WaitingToBeKept
    } else if run.is_complete() {
        RunStatusLabel::Applied
    } else if has(CallStatus::Unknown) {
        RunStatusLabel::Unknown
    } else if has(CallStatus::Accepted) {
        RunStatusLabel::NotConfirmed
    } else if has(CallStatus::Confirmed) {
        RunStatusLabel::PartlyApplied
    } else {
        RunStatusLabel::NothingChanged
    }
}

fn step_line(step: &RunStep, number: usize) -> Line {
    let (tone, word) = outcome(step);
    plain(format!("{number}. ")).and(tone, word).and(Tone::Plain, format!("  {}  {}", step.action, step.label))
}

fn status_line(run: &Run) -> Line {
    let status = status(run);
    line(Tone::Strong, format!("Run {}: ", run.id)).and(status.tone(), status.word())
}

/// What a run did, call by call, and what to do about it.
pub fn report(run: &Run) -> Vec<Line> {
    let mut lines: Vec<Line> = run.steps.iter().zip(1..).map(|(step, number)| step_line(step, number)).collect();
    if let Some(cause) = &run.stop_cause {
        lines.push(line(Tone::Danger, "Stopped: ").and(Tone::Plain, cause));
    }
    if run.steps.iter().any(|step| step.status == CallStatus::Accepted) {
        let explanation = "AWS accepted the change, but does not show it yet.";
        lines.push(line(Tone::Warning, "Not confirmed: ").and(Tone::Plain, explanation));
    }

    lines.extend(failed_marks(run));

    let can_be_finished = !run.is_complete()
        && run.reverts().is_none()
        && run.revert_due().is_none()
        && run.confirm_state == ConfirmState::Undecided;
    let finish = format!(
        ". What was not sent is still staged. To finish, run apply --only run:{} for the same account and region",
        run.id
    );
    let advice = if can_be_finished { finish.as_str() } else { "" };
    lines.push(status_line(run).and(Tone::Plain, advice));

    let mut attachments = run.steps.iter().flat_map(|step| &step.effects).filter_map(Change::attachment);
    let isolates = attachments.any(|change| change.is_exclusive);
    if run.is_complete() && run.confirm_window.is_none() && isolates {
        lines.push(plain("To end the isolation, run release with the instance's name or ID."));
    }
    lines
}

/// A line for each mark that could not be set or removed.
pub fn failed_marks(run: &Run) -> Vec<Line> {
    let mut lines = Vec::new();
    for mark in run.marks.iter().filter(|mark| mark.has_failed()) {
        let RunStep { label, error, .. } = &mark.step;
        let cause = error.as_deref().unwrap_or_default();
        let message = match mark.change().and_then(consequence_of_missing) {
            Some(consequence) => format!("sgtui could not tag {label} ({cause}). {consequence}"),
            None => format!("sgtui could not remove its tag from {label} ({cause}). The tag changes no access."),
        };
        lines.push(line(Tone::Warning, "warning: ").and(Tone::Plain, message));
    }
    lines
}

/// For a run that is done and will stay. `flags` choose its account and region.
pub fn undo_advice(run: &Run, flags: &str) -> Option<Line> {
    let will_stay = run.is_complete() && run.confirm_window.is_none() && run.reverts().is_none();
    will_stay.then(|| line(Tone::Dim, format!("To undo it: sgtui undo {}{flags}", run.id)))
}

/// Why a plan is up for review again. `overtaken` is the run that got part of the way, if one began.
pub fn review_again(overtaken: Option<&Run>) -> Line {
    let text = match overtaken {
        Some(run) if run.may_have_changed_anything() => {
            format!("Someone else changed the same thing first, so run {} stopped partway.", run.id)
        }
        _ => "Something changed since the review, so nothing was sent.".to_owned(),
    };
    line(Tone::Warning, text)
}

/// A run on one line.
pub fn headline(run: &Run) -> Line {
    let mut groups: Vec<&str> = run.steps.iter().map(|step| step.label.as_str()).collect();
    groups.sort_unstable();
    groups.dedup();
    let changes = count(run.steps.iter().map(|step| step.effects.len()).sum(), "change");
    let status = status(run);
    line(Tone::Strong, format!("{:>3}  ", run.id))
        .and(Tone::Dim, format!("{}  ", time::rfc3339(run.started)))
        .and(status.tone(), format!("{:<8}", status.word()))
        .and(Tone::Plain, format!("  {changes} to {}", some_of(groups, 3)))
        .and(Tone::Dim, run.fleet.map(|fleet| format!("  part of {fleet}")).unwrap_or_default())
        .and(Tone::Dim, run.reason.as_ref().map(|reason| format!("  {reason}")).unwrap_or_default())
}

/// Everything about a run, to paste into a ticket.
pub fn summary(run: &Run) -> Vec<Line> {
    let fact = |name: &str, value: &str| line(Tone::Dim, format!("{name:<7}")).and(Tone::Plain, value);
    let mut lines = vec![
        status_line(run),
        fact("When", &time::rfc3339(run.started)),
        fact("Who", &run.actor),
        fact("Where", &format!("account {}, {}", run.site.account, run.site.region)),
    ];
    lines.extend(run.authors.iter().map(|author| fact("Author", &format!("{author}, who wrote the change file"))));
    if let Some(PolicyOverride { why, breaches }) = &run.policy_override {
        lines.push(fact("Policy", &format!("overridden: {why}")));
        lines.extend(breaches.iter().map(|breach| fact("", breach)));
    }
    if let Some(whole) = run.fleet {
        lines.push(fact(
            "Part",
            &format!("This is part of run {whole}, which may have changed other accounts and regions too"),
        ));
    }
    if let Some(reason) = &run.reason {
        lines.push(fact("Why", reason));
    }
    lines.push(fact("Plan", &run.digest));

    for (step, number) in run.steps.iter().zip(1..) {
        lines.push(Line::default());
        lines.extend(step_details(step, number));
    }
    for mark in run.marks.iter().filter(|mark| mark.step.status != CallStatus::NotSent) {
        lines.push(Line::default());
        lines.push(line(Tone::Dim, format!("{}  {}", mark.step.action, mark.step.label)));
        lines.push(line(Tone::Dim, format!("   body: {}", mark.step.body)));
    }
    lines.extend(failed_marks(run));
    lines.extend(skipped(run));
    lines
}

fn step_details(step: &RunStep, number: usize) -> Vec<Line> {
    let label_has_id = step.label.contains(step.resource.as_str());
    let id = if label_has_id { String::new() } else { format!(" ({})", step.resource) };
    let mut lines = vec![step_line(step, number).and(Tone::Dim, id)];
    for effect in &step.effects {
        lines.push(edits::change(effect, &Snapshot::default()).indented(3));
    }

    lines.push(line(Tone::Dim, format!("   body: {}", step.body)));
    if let Some(request_id) = &step.request_id {
        lines.push(line(Tone::Dim, format!("   request ID: {request_id}")));
    }
    if let Some(error) = &step.error {
        lines.push(line(Tone::Dim, format!("   error: {error}")));
    }
    lines
}

fn skipped(run: &Run) -> impl Iterator<Item = Line> {
    run.skipped.iter().map(|what| line(Tone::Warning, "Skipped: ").and(Tone::Plain, what))
}

/// What became of the runs that were interrupted.
pub fn recovery(recovery: &Recovery) -> Vec<Line> {
    let mut lines = Vec::new();
    for warning in &recovery.warnings {
        lines.push(line(Tone::Warning, "warning: ").and(Tone::Plain, warning));
    }
    for run in &recovery.recovered {
        lines.push(line(
            Tone::Warning,
            format!("Run {} was interrupted before it knew its result. This is what AWS shows now:", run.id),
        ));
        // The line above already says why it stopped.
        let mut run = run.clone();
        run.stop_cause = None;
        lines.extend(report(&run));
    }
    lines
}

/// `Run 3 reverts in 4m`, or that it should have.
pub fn countdown(run: &Run, now: Timestamp) -> String {
    let title = run.title();
    if run.confirm_state == ConfirmState::Reverting {
        return format!("Run {title} was not kept, and its revert is not finished");
    }
    let due = run.revert_due().unwrap_or(now);
    if due <= now {
        return format!("Run {title} was not kept, and its revert is {}", time::time_left(due, now));
    }
    let seconds = now.duration_until(due).as_secs_f64().ceil() as u64;
    format!("Run {title} reverts in {}:{:02}", seconds / 60, seconds % 60)
}

/// For a run that waits although no watchdog is left, as after a restart of the machine.
pub const NO_WATCHDOG: &str = "The background process that would revert it has ended, so it will NOT revert by itself.";

pub fn preview(revert: &Result<impl AsRef<Prepared>, Failure>) -> Vec<Line> {
    let calls = match revert {
        Ok(revert) => review::calls(revert.as_ref(), PayloadView::Body, &CliTarget::default()),
        Err(failure) => vec![line(Tone::Warning, format!("sgtui cannot work that out yet: {failure}"))],
    };
    let mut lines = vec![line(Tone::Strong, "The revert will send:")];
    lines.extend(calls);
    lines
}

/// How confirm-or-revert ended, or why it has not.
pub fn verdict(verdict: &WatchResult) -> Result<Vec<Line>, String> {
    let id = verdict.run.id;
    match verdict.run.decision() {
        Some(Decision::Kept) => Ok(vec![line(Tone::Added, format!("Run {id} is kept."))]),
        Some(Decision::Reverted) => Ok(revert_report(verdict)),
        None if verdict.run.revert_due().is_none() => {
            Ok(vec![plain(format!("Run {id} changed nothing, so there is nothing to revert."))])
        }
        None => Err(why_not_reverted(verdict)),
    }
}

fn revert_report(verdict: &WatchResult) -> Vec<Line> {
    let run = &verdict.run;
    let exception = if run.skipped.is_empty() { "" } else { ", except for what is listed as skipped" };
    let mut lines = vec![line(Tone::Warning, format!("Run {} was not kept, so it was reverted{exception}.", run.id))];
    lines.extend(skipped(run));
    lines.extend(run.notes.iter().map(plain));
    lines.extend(verdict.attempts.iter().flat_map(report).map(|line| line.indented(2)));
    lines
}

fn why_not_reverted(verdict: &WatchResult) -> String {
    let id = verdict.run.id;
    let cause = match (&verdict.failure, &verdict.run.revert_failure) {
        (Some(failure), _) => format!(": {}", failure.message),
        (None, Some(recorded)) => format!(": {}", recorded.cause),
        (None, None) => String::new(),
    };
    let next = if verdict.has_watchdog {
        "sgtui keeps trying in the background. If you have had to log in again, run"
    } else {
        "To try again, run"
    };
    format!("run {id} is NOT reverted{cause}. {next} confirm {id} --revert for {}", verdict.run.site)
}

/// Whether some process still counts down for a run that waits to be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountdownState {
    Running,
    Dead,
}

impl CountdownState {
    pub fn of(presence: &Liveness) -> Self {
        if presence.has_watchdog { Self::Running } else { Self::Dead }
    }
}

/// For a run that some other process made, and that waits.
pub fn reminder(run: &Run, state: CountdownState, flags: &str, now: Timestamp) -> Line {
    let title = run.title();
    let mut advice = ".".to_owned();
    if state == CountdownState::Dead {
        advice += &format!(" {NO_WATCHDOG}");
    }
    if run.confirm_state == ConfirmState::Undecided {
        advice += &format!(" Keep it: sgtui confirm {title}{flags}.");
    }
    advice += &format!(" Revert it now: sgtui confirm {title} --revert{flags}");
    line(Tone::Warning, countdown(run, now)).and(Tone::Plain, advice)
}
