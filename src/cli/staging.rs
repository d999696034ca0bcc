//! What every staging command does with its intent: stage it and say so, or apply it alone.

use jiff::{SignedDuration, Timestamp};

use super::args::ThenApply;
use super::output::Output;
use super::{Context, Exit, Outcome, apply};
use crate::engine::{Changeset, Intent, news};
use crate::model::Failure;
use crate::model::text::count;
use crate::present::{Line, Tone, edits, json, plain, verdict};
use crate::rollout::Prepared;
use crate::workflow::fleet::{self, Fleet};
use crate::workflow::{self, Destination, Staged};

impl ThenApply {
    pub fn destination(&self) -> Result<Destination, Failure> {
        let flags = &self.consent;
        let gives_consent = flags.yes
            || flags.accept_risk
            || flags.expect.is_some()
            || flags.reason.is_some()
            || flags.confirm.is_some();
        match (self.apply, gives_consent) {
            (true, _) => Ok(Destination::Alone),
            (false, false) => Ok(Destination::Draft),
            (false, true) => {
                Err(Failure::usage("--yes, --accept-risk, --expect, --reason and --confirm go with --apply"))
            }
        }
    }
}

impl Context {
    /// Stages into the draft, and leaves the telling to the caller.
    pub(super) async fn stage_quietly(&self, intent: &Intent, staged: &Changeset) -> Result<Staged, Failure> {
        workflow::stage(&self.session, intent, &intent.wants(staged), Destination::Draft, self.recover()).await
    }

    /// `window` is that of confirm-or-revert.
    pub(super) async fn prepare_alone(
        &self,
        intent: &Intent,
        window: Option<SignedDuration>,
    ) -> Result<Prepared, Failure> {
        let wants = intent.wants_alone().with_revert_if(window.is_some());
        let Staged { staging, read, selection, .. } =
            workflow::stage(&self.session, intent, &wants, Destination::Alone, self.recover()).await?;
        self.out.notes(staging.notes.iter().map(plain));
        workflow::prepare(&self.session, &staging.changeset, selection, window, Some(read)).await
    }

    pub(super) async fn take(&self, (intent, then): (Intent, ThenApply)) -> Outcome {
        self.stage(&intent, &then).await
    }

    pub(super) async fn stage(&self, intent: &Intent, then: &ThenApply) -> Outcome {
        if then.destination()? == Destination::Alone {
            let prepared = Box::pin(self.prepare_alone(intent, then.consent.confirm)).await?;
            return Box::pin(apply::review_and_apply(self, prepared, &then.consent)).await;
        }
        let staged = Box::pin(self.stage_quietly(intent, &Changeset::default())).await?;
        let staging = &staged.staging;
        let (lines, json) = told(&staged, self.session.now().wall);
        self.out.notes(staging.notes.iter().map(plain));
        self.out.prose(lines);
        self.out.json(|| json);
        self.out.note(plain(match (staging.delta.is_empty(), staging.changeset.len()) {
            (true, _) => "Nothing to do.".to_owned(),
            (false, 0) => "That cancels out: nothing is staged now.".to_owned(),
            (false, staged) => {
                format!(
                    "{} staged; nothing was sent. Review with sgtui plan, send with sgtui apply.",
                    count(staged, "edit")
                )
            }
        }));
        staged.check_conflicts()?;
        Ok(Exit::Done)
    }
}

/// The new edits, and the findings that concern them.
pub fn told(Staged { staging, read, policy, .. }: &Staged, now: Timestamp) -> (Vec<Line>, json::Staged) {
    let snapshot = staging.changeset.with_new_resources(&read.snapshot);
    let findings = news(&staging.delta, &staging.changeset, &snapshot, policy, now);
    let new = Changeset::from_iter(staging.delta.added.iter().cloned());
    let shown = edits::in_folds(&new, &snapshot)
        .into_iter()
        .flatten()
        .map(|edit| edits::named_change(&edit.change, &snapshot).and(Tone::Dim, format!("  {}", edit.id())));
    let lines =
        shown.chain(verdict::condensed(&findings).iter().map(|finding| verdict::finding(finding, &snapshot))).collect();
    (lines, json::Staged::new(staging, &findings, &snapshot))
}

/// Whoever set an expiry agreed to the removal then, so from cron `--yes` is consent enough.
pub fn expiry(mut then: ThenApply) -> (Intent, ThenApply) {
    then.apply |= then.consent.yes;
    then.consent.accept_risk |= then.consent.yes;
    (Intent::Expire, then)
}

pub async fn expire(context: &Context, then: ThenApply) -> Outcome {
    let (intent, then) = expiry(then);
    let reverted = revert_overdue(Fleet::of_session(&context.session).await?, &then, &context.out).await;
    let exit = context.stage(&intent, &then).await?;
    Ok(if exit == Exit::Done { reverted } else { exit })
}

/// Sends the reverts that a restart of the machine has cut off.
pub async fn revert_overdue(sites: Fleet<()>, then: &ThenApply, out: &Output) -> Exit {
    if !then.apply {
        return Exit::Done;
    }
    let resumed = fleet::resume_countdowns(sites).await;
    let mut errors: Vec<String> =
        resumed.missed.iter().map(|miss| format!("{}: {}", miss.place, miss.failure)).collect();
    for verdict in resumed.sites.iter().flat_map(|(_, verdicts)| verdicts) {
        match crate::present::run::verdict(verdict) {
            Ok(lines) => out.notes(lines),
            Err(message) => errors.push(message),
        }
    }
    for message in &errors {
        out.error(message);
    }
    if errors.is_empty() { Exit::Done } else { Exit::Incomplete }
}
