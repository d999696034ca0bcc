//! Runs for people: progress, outcomes, and the summary to paste into a ticket.

use jiff::Timestamp;

use super::payload::{Destination, View};
use super::{Line, Tone, edits, line, plain, review};
use crate::engine::Change;
use crate::model::text::{count, some_of};
use crate::model::{Failure, Snapshot, time};
use crate::rollout::{Decision, Fate, Prepared, Progress, Recovery, Run, Standing, Step, Verdict};

pub const TEST_AFRESH: &str = "Test with a NEW connection: open ones can outlive their rule.";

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
        Progress::Retrying { cause } => {
            format!(
                "Not reverted yet: {}. It is tried again for an hour, even if you quit",
                cause.trim_end_matches('.')
            )
        }
    }
}

pub fn outcome(step: &Step) -> (Tone, &'static str) {
    match step.fate {
        Fate::Confirmed => (Tone::Added, "applied"),
        Fate::Accepted => (Tone::Warning, "not confirmed"),
        Fate::Unknown => (Tone::Warning, "unknown"),
        Fate::Rejected if step.was_moot() => (Tone::Warning, "rejected, being so already"),
        Fate::Rejected => (Tone::Danger, "rejected"),
        Fate::NotApplied => (Tone::Danger, "not applied"),
        Fate::NotSent => (Tone::Dim, "not sent"),
    }
}

pub fn status(run: &Run) -> RunStatusLabel {
    let has = |fate| run.steps.iter().any(|step| step.fate == fate);
    let has_revert_due = run.revert_due().is_some();
    if run.standing == Standing::Decided(Decision::Reverted) {
        RunStatusLabel::Reverted
    } else if has_revert_due && run.standing == Standing::Reverting {
        RunStatusLabel::BeingReverted
    } else if has_revert_due {
        RunStatusLabel::WaitingToBeKept
    } else if run.is_complete() {
        RunStatusLabel::Applied
    } else if has(Fate::Unknown) {
        RunStatusLabel::Unknown
    } else if has(Fate::Accepted) {
        RunStatusLabel::NotConfirmed
    } else if has(Fate::Confirmed) {
        RunStatusLabel::PartlyApplied
    } else {
        RunStatusLabel::NothingChanged
    }
}

fn step_line(step: &Step, number: usize) -> Line {
    let (tone, word) = outcome(step);
    plain(format!("{number}. ")).and(tone, word).and(Tone::Plain, format!("  {}  {}", step.action, step.label))
}

fn standing(run: &Run) -> Line {
    let status = status(run);
    line(Tone::Strong, format!("Run {}: ", run.id)).and(status.tone(), status.word())
}

/// What a run did, call by call, and what to do about it.
pub fn report(run: &Run) -> Vec<Line> {
    let mut lines: Vec<Line> = run.steps.iter().zip(1..).map(|(step, number)| step_line(step, number)).collect();
    lines.extend(run.stop_cause.as_ref().map(|cause| line(Tone::Danger, "Stopped: ").and(Tone::Plain, cause)));
    if run.steps.iter().any(|step| step.fate == Fate::Accepted) {
        lines.push(
            line(Tone::Warning, "Not confirmed: ")
                .and(Tone::Plain, "AWS reported success, but reading does not show the change yet."),
        );
    }
    let advice = if run.is_complete()
        || run.reverts().is_some()
        || run.revert_due().is_some()
        || run.standing != Standing::Undecided
    {
        ""
    } else {
        ". What did not land is staged; apply again to finish"
    };
    lines.push(standing(run).and(Tone::Plain, advice));
    let mut effects = run.steps.iter().flat_map(|step| &step.effects);
    let isolates = effects.any(|change| matches!(change, Change::Attachment(moved) if moved.is_exclusive));
    if run.is_complete() && run.hold.is_none() && isolates {
        lines.push(plain(format!("To release it: sgtui undo {}", run.id)));
    }
    lines
}

/// Why a plan is up for review again. `overtaken` is the run that got part of the way, if one began.
pub fn review_again(overtaken: Option<&Run>) -> Line {
    line(
        Tone::Warning,
        match overtaken.filter(|run| run.may_have_changed_anything()) {
            Some(run) => format!("Someone else was there first, so run {} stopped partway.", run.id),
            None => "Something changed since the review, so nothing was sent.".to_owned(),
        },
    )
}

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
    let mut lines = vec![standing(run), fact("When", &time::rfc3339(run.started)), fact("Who", &run.actor)];
    lines.push(fact("Where", &format!("account {}, {}", run.site.account, run.site.region)));
    lines.extend(run.reason.as_ref().map(|reason| fact("Why", reason)));
    lines.push(fact("Plan", &run.digest));
    for (step, number) in run.steps.iter().zip(1..) {
        let id = (!step.label.contains(step.resource.as_str())).then(|| format!(" ({})", step.resource));
        lines.extend([Line::default(), step_line(step, number).and(Tone::Dim, id.unwrap_or_default())]);
        lines.extend(step.effects.iter().map(|effect| edits::change(effect, &Snapshot::default()).indented(3)));
        let details =
            [("body", Some(&step.body)), ("request ID", step.request_id.as_ref()), ("error", step.error.as_ref())];
        lines.extend(
            details.into_iter().filter_map(|(name, value)| Some(line(Tone::Dim, format!("   {name}: {}", value?)))),
        );
    }
    lines.extend(skipped(run));
    lines
}

fn skipped(run: &Run) -> impl Iterator<Item = Line> {
    run.skipped.iter().map(|what| line(Tone::Warning, "Skipped: ").and(Tone::Plain, what))
}

pub fn recovery(recovery: &Recovery) -> Vec<Line> {
    let warnings = recovery.warnings.iter().map(|warning| line(Tone::Warning, "warning: ").and(Tone::Plain, warning));
    let recovered = recovery.recovered.iter().flat_map(|run| {
        let opening = line(Tone::Warning, format!("Run {} ended without knowing its outcome. Reading shows:", run.id));
        let mut run = run.clone();
        run.stop_cause = None;
        [opening].into_iter().chain(report(&run))
    });
    warnings.chain(recovered).collect()
}

/// `Run 3 reverts in 4m`, or that it should have.
pub fn countdown(run: &Run, now: Timestamp) -> String {
    match run.revert_due() {
        _ if run.standing == Standing::Reverting => {
            format!("Run {} was not kept, and its revert is not finished", run.title())
        }
        Some(due) if due > now => {
            let seconds = now.duration_until(due).as_secs_f64().ceil() as u64;
            format!("Run {} reverts in {}:{:02}", run.title(), seconds / 60, seconds % 60)
        }
        due => {
            format!("Run {} was not kept, and its revert is {}", run.title(), time::time_left(due.unwrap_or(now), now))
        }
    }
}

/// For a run that waits although no keeper is left, as after a restart of the machine.
pub const NO_KEEPER: &str = "Its countdown has died, so nothing reverts it by itself.";

pub fn preview(revert: &Result<impl AsRef<Prepared>, Failure>) -> Vec<Line> {
    let calls = match revert {
        Ok(revert) => review::calls(revert.as_ref(), View::Body, &Destination::default()),
        Err(failure) => vec![line(Tone::Warning, format!("unknown for now: {failure}"))],
    };
    [line(Tone::Strong, "The revert will send:")].into_iter().chain(calls).collect()
}

/// How confirm-or-revert ended, or why it has not.
pub fn verdict(Verdict { run, attempts, has_keeper, failure }: &Verdict) -> Result<Vec<Line>, String> {
    let id = run.id;
    match run.decision() {
        Some(Decision::Kept) => Ok(vec![line(Tone::Added, format!("Run {id} is kept."))]),
        Some(Decision::Reverted) => {
            let but = if run.skipped.is_empty() { "" } else { ", but for what was skipped" };
            let opening = line(Tone::Warning, format!("Run {id} was not kept, so it was reverted{but}."));
            let reports = attempts.iter().flat_map(report).map(|line| line.indented(2));
            Ok([opening].into_iter().chain(skipped(run)).chain(run.notes.iter().map(plain)).chain(reports).collect())
        }
        None if run.revert_due().is_none() => {
            Ok(vec![plain(format!("Run {id} changed nothing, so there is nothing to revert."))])
        }
        None => {
            let cause = failure
                .as_ref()
                .map(|failure| &failure.message)
                .or(run.revert_failure.as_ref().map(|failure| &failure.cause));
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            let next = match has_keeper {
                true => "It is tried again in the background. To try with a new login",
                false => "Try again with",
            };
            Err(format!("run {id} is NOT reverted{cause}. {next}: sgtui confirm {id} --revert"))
        }
    }
}

/// For a run that some other process made, and that waits.
pub fn reminder(run: &Run, has_keeper: bool, now: Timestamp) -> Line {
    let title = run.title();
    let orphan = (!has_keeper).then(|| format!(" {NO_KEEPER}"));
    let keep = (run.standing == Standing::Undecided).then(|| format!(" Keep it: sgtui confirm {title}."));
    let advice: String = orphan.into_iter().chain(keep).collect();
    line(Tone::Warning, countdown(run, now))
        .and(Tone::Plain, format!(".{advice} Revert it now: sgtui confirm {title} --revert"))
}
