//! A plan with its exact bodies, and the consent that sending them takes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use sha2::{Digest, Sha256};

use super::{ConfirmWindow, JournalVersion, OnFailure, Run, RunMark, RunSource, RunStep};
use crate::analysis::{Finding, ReviewContext, Severity};
use crate::engine::marking::MarkTiming;
use crate::engine::{Assessment, CUTS_TRAFFIC, Call, Edit, Merged, RunCause, revert};
use crate::model::marks::Note;
use crate::model::text::count;
use crate::model::{Failure, FleetRunId, Hint, Now, ResourceId, RunId, Site, Snapshot};

/// A read that is younger than this need not be made again before sending.
const FRESH: Duration = Duration::from_secs(1);

/// Where the edits of a plan came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EditSource {
    Staged,
    /// Sent without being staged.
    Alone {
        cause: RunCause,
        /// Staged edits that the request replaces. They are unstaged once the run begins.
        obsolete: Vec<Edit>,
    },
    Revert(RunId),
}

impl EditSource {
    /// For a user's request that leaves the draft alone.
    #[cfg(test)]
    pub fn alone() -> Self {
        Self::Alone { cause: RunCause::User, obsolete: Vec::new() }
    }

    pub fn is_revert(&self) -> bool {
        matches!(self, Self::Revert(_))
    }

    pub fn obsolete_edits(&self) -> &[Edit] {
        match self {
            Self::Alone { obsolete, .. } => obsolete,
            Self::Staged | Self::Revert(_) => &[],
        }
    }

    pub fn on_failure(&self) -> OnFailure {
        match self {
            Self::Revert(_) | Self::Alone { cause: RunCause::Expiry, .. } => OnFailure::GoOn,
            Self::Staged | Self::Alone { .. } => OnFailure::Stop,
        }
    }
}

/// A call, and the request body that the SDK makes of it.
#[derive(Clone, Debug)]
pub struct Payload {
    pub call: Call,
    pub body: String,
    /// The body without the note on who sends it and why, if it has such a note.
    pub unsigned_body: Option<String>,
}

impl Payload {
    /// What digests and change files go by, since those must be the same for everyone.
    pub fn shared_body(&self) -> &str {
        self.unsigned_body.as_deref().unwrap_or(&self.body)
    }
}

/// The call for one of sgtui's own marks, and when it is sent.
#[derive(Clone, Debug)]
pub struct MarkPayload {
    pub payload: Payload,
    pub timing: MarkTiming,
}

/// What removes a temporary rule or block when its time is up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remover {
    /// The Lambda function that `expiry-job` sets up.
    JobInAws,
    ThisMachine,
    /// The config has turned off this machine's part.
    Nobody,
}

/// A plan for one site, ready for review.
#[derive(Clone, Debug)]
pub struct Prepared {
    pub site: Site,
    pub selection: EditSource,
    pub merged: Merged,
    /// Includes the staged groups.
    pub snapshot: Snapshot,
    pub review_context: ReviewContext,
    pub assessment: Assessment,
    pub payloads: Vec<Payload>,
    pub marks: Vec<MarkPayload>,
    /// Who will remove what the plan makes temporary.
    pub remover: Remover,
    /// Who sends it and why, for its marks and its journal.
    pub signature: Note,
    /// What dry runs have shown: whether this caller may tag each kind of resource, by its noun.
    pub may_tag: BTreeMap<&'static str, bool>,
    pub confirm_window: Option<ConfirmWindow>,
    /// What the policy has against the edits, whatever the terms of the run.
    pub policy_findings: Vec<Finding>,
    /// Why the user overrides the policy, if they do.
    pub policy_override: Option<String>,
    /// When the read began.
    pub read_at: Now,
    /// What the journals held then.
    pub mark: JournalVersion,
    /// See [`super::Run::read_was_stale`].
    pub read_was_stale: bool,
}

/// The plan for one attempt at a revert.
#[derive(Clone, Debug)]
pub struct PreparedRevert {
    pub prepared: Prepared,
    /// What it leaves as it is, and why.
    pub skipped: Vec<String>,
    /// Where it competes for room with later runs.
    pub lacks_room: Vec<ResourceId>,
    /// Why some of it has to wait for another attempt.
    pub held_up: Option<Failure>,
    /// Names a call of the run that got no answer, and that reads may yet show.
    pub unknown_call: Option<String>,
}

/// What the user has agreed to.
#[derive(Clone, Debug, Default)]
pub struct Consent {
    pub accepts_risk: bool,
    /// Given beforehand with `--yes`, so no time passed at a prompt.
    pub is_unattended: bool,
    pub expected_digest: Option<String>,
}

/// The only thing that can be applied.
#[derive(Clone, Debug)]
pub struct Approved {
    pub(super) prepared: Arc<Prepared>,
    pub(super) consent: Consent,
    pub(super) fleet: Option<FleetRunId>,
}

impl Approved {
    /// Makes it a part of a run over many sites.
    pub fn within(self, run: FleetRunId) -> Self {
        Self { fleet: Some(run), ..self }
    }

    pub fn site(&self) -> &Site {
        &self.prepared.site
    }

    pub fn window(&self) -> Option<SignedDuration> {
        self.prepared.window()
    }

    /// The run before its journal is begun, and so without a number.
    pub(super) fn to_run(&self, actor: String) -> Run {
        let prepared = &self.prepared;
        let edits = &prepared.merged.changeset;
        let mut run = Run::default();
        run.site = prepared.site.clone();
        run.actor = actor;
        run.person = Some(prepared.signature.by.clone());
        run.authors = edits.authors();
        run.reason = prepared.signature.why.clone();
        run.policy_override = prepared.overridden_policy();
        run.digest = prepared.digest();
        run.confirm_window = prepared.confirm_window.clone();
        run.steps = prepared.payloads.iter().map(|payload| prepared.step_for(payload)).collect();
        for mark in &prepared.marks {
            run.marks.push(RunMark { step: prepared.step_for(&mark.payload), timing: mark.timing.clone() });
        }
        run.purpose = match prepared.selection {
            EditSource::Staged => RunSource::Staged,
            EditSource::Alone { .. } => RunSource::Alone(edits.clone()),
            EditSource::Revert(reverted) => RunSource::Revert(reverted),
        };
        run.cause = self.cause();
        run.finishes = edits.unfinished_run().map(|earlier| earlier.id);
        run.read_was_stale = prepared.read_was_stale;
        run.fleet = self.fleet;
        run
    }

    pub fn cause(&self) -> RunCause {
        match self.prepared.selection {
            EditSource::Revert(_) => RunCause::Revert,
            EditSource::Alone { cause, .. } if self.consent.is_unattended => cause,
            // Whatever someone has read and agreed to at a prompt is their own act.
            EditSource::Alone { .. } | EditSource::Staged => RunCause::User,
        }
    }
}

impl Prepared {
    /// The hash of the account, the region and every body in order, blanks and all.
    pub fn digest(&self) -> String {
        let mut digest = Sha256::new_with_prefix(format!("{} {}\n", self.site.account, self.site.region));
        for payload in &self.payloads {
            digest.update(payload.shared_body());
            digest.update("\n");
        }
        hex::encode(&digest.finalize()[..8])
    }

    /// Every request that the plan may send, in order.
    pub fn all_payloads(&self) -> Vec<&Payload> {
        let mut placed: Vec<(usize, &Payload)> = Vec::new();
        for mark in &self.marks {
            let place = match mark.timing {
                MarkTiming::Before(index) => index,
                MarkTiming::After(_) => usize::MAX - 1,
                MarkTiming::WhenDecided => usize::MAX,
            };
            placed.push((place, &mark.payload));
        }
        placed.extend(self.payloads.iter().enumerate());
        placed.sort_by_key(|(place, _)| *place);
        placed.into_iter().map(|(_, payload)| payload).collect()
    }

    pub fn has_blanks(&self) -> bool {
        self.payloads.iter().any(|payload| payload.call.has_blanks())
    }

    pub fn window(&self) -> Option<SignedDuration> {
        self.confirm_window.as_ref().map(|hold| hold.window)
    }

    /// Has the run reverted unless it is kept within `window`. The revert's dangers are then the plan's own.
    pub fn set_window(&mut self, window: Option<SignedDuration>) {
        let findings = &mut self.assessment.findings;
        findings.retain(|finding| !revert::is_about_the_revert(finding));
        self.confirm_window = None;
        if let Some(window) = window {
            let (forecast, dangers) =
                revert::foresee(&self.assessment.plan, &self.snapshot, &self.review_context, self.read_at.wall);
            findings.extend(dangers);
            self.confirm_window = Some(ConfirmWindow { window, forecast });
        }
        findings.sort_by_key(|finding| finding.severity);
    }

    /// Refuses for whatever stands in the way, no matter what the user says.
    pub fn check(&self, expected_digest: Option<&str>) -> Result<(), Failure> {
        if !self.merged.conflicts.is_empty() {
            let remedy = if self.selection == EditSource::Staged {
                "Keep your edits with resolve --mine, or drop them with resolve --theirs"
            } else {
                "Run the command without --apply, and then use resolve"
            };
            let conflicts = count(self.merged.conflicts.len(), "conflict");
            return Err(Failure::refused(format!(
                "someone else has changed the same things, which gives {conflicts}. {remedy}"
            )));
        }
        // An override would not help against any other error, so those come first.
        if let Some(error) = self.assessment.with(Severity::Error).min_by_key(|error| error.is_about_policy()) {
            let failure = Failure::refused(format!("{}: {}", self.snapshot.label_of(&error.resource), error.message));
            return Err(if error.is_about_policy() { failure.with_hint(Hint::OverridePolicy) } else { failure });
        }
        if expected_digest.is_some() {
            check_digest(&self.digest(), expected_digest)?;
        }
        Ok(())
    }

    pub fn approve(self, consent: Consent) -> Result<Approved, Failure> {
        self.check(consent.expected_digest.as_deref())?;
        if self.assessment.has(Severity::Danger) && !consent.accepts_risk {
            return Err(Failure::refused(
                "nothing was sent, because the plan has a danger. Read it above. To send the plan anyway, add \
                 --accept-risk",
            ));
        }
        Ok(Approved { prepared: Arc::new(self), consent, fleet: None })
    }

    pub(super) fn is_fresh(&self, now: Now) -> bool {
        now.steady.saturating_sub(self.read_at.steady) < FRESH
    }

    /// Whether consent to `reviewed` is consent to this.
    pub(super) fn is_as_reviewed(&self, reviewed: &Prepared) -> bool {
        let bodies =
            |plan: &Prepared| plan.all_payloads().iter().map(|payload| payload.body.clone()).collect::<Vec<_>>();
        if self.site != reviewed.site || bodies(self) != bodies(reviewed) {
            return false;
        }
        let was_seen =
            |finding: &Finding| reviewed.assessment.findings.iter().any(|seen| is_same_finding(seen, finding));
        // An overridden breach is only a warning, but the override was for the breaches that were shown.
        let matters = |finding: &&Finding| finding.severity != Severity::Warning || finding.is_about_policy();
        self.assessment.findings.iter().filter(matters).all(was_seen)
    }

    fn step_for(&self, payload: &Payload) -> RunStep {
        let resource = payload.call.resource();
        RunStep {
            action: payload.call.action().to_owned(),
            body: payload.body.clone(),
            name: self.snapshot.name_of(&resource).to_owned(),
            label: self.snapshot.label_of(&resource).into_owned(),
            resource,
            effects: payload.call.effects.clone(),
            ..RunStep::default()
        }
    }
}

fn is_same_finding(one: &Finding, other: &Finding) -> bool {
    // This message says how long ago the traffic was seen, which changes while the user reads the review.
    if one.code == CUTS_TRAFFIC && other.code == CUTS_TRAFFIC {
        return one.resource == other.resource && one.rule == other.rule;
    }
    one == other
}

pub fn check_digest(digest: &str, expected: Option<&str>) -> Result<(), Failure> {
    match expected {
        Some(expected) if !expected.eq_ignore_ascii_case(digest) => Err(Failure::refused(format!(
            "nothing was sent, because the plan has changed. Its digest is now {digest}, not {expected}. \
                 Review it again"
        ))),
        _ => Ok(()),
    }
}

/// The digest of the plans of several sites, in whatever order they come. That of a single plan is its own.
pub fn joint_digest<'a>(digests: impl Iterator<Item = (&'a Site, String)>) -> String {
    let by_site: BTreeMap<&Site, String> = digests.collect();
    let in_order: Vec<String> = by_site.into_values().collect();
    match &in_order[..] {
        [only] => only.clone(),
        several => hex::encode(&Sha256::digest(several.join("\n"))[..8]),
    }
}
