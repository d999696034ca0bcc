//! A plan with its exact bodies, and the consent that sending them takes.

use std::sync::Arc;

use jiff::SignedDuration;
use sha2::{Digest, Sha256};

use super::{Hold, Mark};
use crate::analysis::Finding;
use crate::analysis::{Policy, Severity};
use crate::engine::CUTS_TRAFFIC;
use crate::engine::{Assessment, Call, Change, Intent, Merged, revert};
use crate::model::text::count;
use crate::model::{Failure, FleetRunId, Now, ResourceId, RunId, Site, Snapshot};

/// Where the edits came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    Staged,
    /// Sent without being staged. For an undo, with what its run never got to.
    Alone {
        unsent: Vec<Change>,
    },
    Revert(RunId),
}

impl Selection {
    pub fn alone(intent: &Intent) -> Self {
        Self::Alone { unsent: if let Intent::Undo(undo) = intent { undo.unsent.clone() } else { Vec::new() } }
    }
}

#[derive(Clone, Debug)]
pub struct Payload {
    pub call: Call,
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct Prepared {
    pub site: Site,
    pub selection: Selection,
    pub merged: Merged,
    /// Includes the staged groups.
    pub snapshot: Snapshot,
    pub policy: Policy,
    pub assessment: Assessment,
    pub payloads: Vec<Payload>,
    pub hold: Option<Hold>,
    /// When the read began, and what the journals held then.
    pub read_at: Now,
    pub mark: Mark,
    /// See [`super::Run::is_blind`].
    pub is_blind: bool,
}

#[derive(Clone, Debug)]
pub struct PreparedRevert {
    pub prepared: Prepared,
    /// What it leaves as it is, and why.
    pub skipped: Vec<String>,
    /// Where it vies for room with later runs.
    pub crowded: Vec<ResourceId>,
    /// Why some of it has to wait for another attempt.
    pub held_up: Option<Failure>,
}

#[derive(Clone, Debug, Default)]
pub struct Consent {
    pub accepts_risk: bool,
    /// Given beforehand, so no time passed at a prompt.
    pub is_unattended: bool,
    pub reason: Option<String>,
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
    pub fn within(self, run: FleetRunId) -> Self {
        Self { fleet: Some(run), ..self }
    }

    pub fn site(&self) -> &Site {
        &self.prepared.site
    }
}

impl Prepared {
    /// Of the account, the region and every body in order, blanks and all.
    pub fn digest(&self) -> String {
        let mut digest = Sha256::new_with_prefix(format!("{} {}\n", self.site.account, self.site.region));
        for payload in &self.payloads {
            digest.update(&payload.body);
            digest.update("\n");
        }
        hex::encode(&digest.finalize()[..8])
    }

    pub fn has_blanks(&self) -> bool {
        self.payloads.iter().any(|payload| payload.call.has_blanks())
    }

    pub fn window(&self) -> Option<SignedDuration> {
        self.hold.as_ref().map(|hold| hold.window)
    }

    /// Has the run reverted unless it is kept within `window`. The revert's dangers are then the plan's own.
    pub fn set_window(&mut self, window: Option<SignedDuration>) {
        let findings = &mut self.assessment.findings;
        findings.retain(|finding| !revert::is_about_the_revert(finding));
        self.hold = window.map(|window| {
            let (outlook, dangers) =
                revert::foresee(&self.assessment.plan, &self.snapshot, &self.policy, self.read_at.wall);
            findings.extend(dangers);
            Hold { window, outlook }
        });
        findings.sort_by_key(|finding| finding.severity);
    }

    /// What stands in the way whatever the user says.
    pub fn check(&self, expected_digest: Option<&str>) -> Result<(), Failure> {
        if !self.merged.conflicts.is_empty() {
            let remedy = if self.selection == Selection::Staged {
                "settle with resolve --mine or resolve --theirs"
            } else {
                "stage it without --apply, then resolve"
            };
            let conflicts = count(self.merged.conflicts.len(), "conflict");
            return Err(Failure::refused(format!("{conflicts} with what is live now; {remedy}")));
        }
        if let Some(error) = self.assessment.with(Severity::Error).next() {
            return Err(Failure::refused(format!("{}: {}", self.snapshot.label_of(&error.resource), error.message)));
        }
        expected_digest.map_or(Ok(()), |_| check_digest(&self.digest(), expected_digest))
    }

    pub fn approve(self, consent: Consent) -> Result<Approved, Failure> {
        self.check(consent.expected_digest.as_deref())?;
        if self.assessment.has(Severity::Danger) && !consent.accepts_risk {
            return Err(Failure::refused("the plan has a danger; nothing was sent. Add --accept-risk to go ahead"));
        }
        Ok(Approved { prepared: Arc::new(self), consent, fleet: None })
    }

    /// Whether consent to `reviewed` is consent to this.
    pub(super) fn is_as_reviewed(&self, reviewed: &Prepared) -> bool {
        // How long ago some traffic was seen changes while the question is open.
        let is_same = |one: &Finding, other: &Finding| {
            one == other
                || ([one.code, other.code] == [CUTS_TRAFFIC; 2]
                    && (&one.resource, &one.rule) == (&other.resource, &other.rule))
        };
        let mut serious = self.assessment.findings.iter().filter(|finding| finding.severity != Severity::Warning);
        (&self.site, self.digest()) == (&reviewed.site, reviewed.digest())
            && serious.all(|finding| reviewed.assessment.findings.iter().any(|seen| is_same(seen, finding)))
    }
}

pub fn check_digest(digest: &str, expected: Option<&str>) -> Result<(), Failure> {
    match expected.filter(|expected| !expected.eq_ignore_ascii_case(digest)) {
        Some(expected) => Err(Failure::refused(format!("the plan is now {digest}, not {expected}; review it again"))),
        None => Ok(()),
    }
}

/// Of the plans of several sites, in whatever order they come. That of a single one is its own.
pub fn joint_digest<'a>(digests: impl Iterator<Item = (&'a Site, String)>) -> String {
    match &std::collections::BTreeMap::from_iter(digests).into_values().collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        several => hex::encode(&Sha256::digest(several.join("\n"))[..8]),
    }
}
