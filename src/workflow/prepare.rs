//! From edits to the exact bodies, and the consent that sending them takes.

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::{Failure, Read, Session, Wants};
use crate::analysis::Severity;
use crate::engine::{Assessment, Call, Changeset, Merged, assess, merge};
use crate::model::Snapshot;
use crate::model::text::count;

/// Where the edits came from, which decides what becomes of any that do not land.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// They stay in the draft.
    Staged,
    /// They are put in the draft.
    Alone,
    /// The named run goes on waiting for its revert.
    Revert(String),
}

#[derive(Clone, Debug)]
pub struct Payload {
    pub call: Call,
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct Prepared {
    pub selection: Selection,
    pub merged: Merged,
    /// Includes the staged groups.
    pub snapshot: Snapshot,
    pub assessment: Assessment,
    pub payloads: Vec<Payload>,
    /// Of the account, the region and every body in order.
    pub digest: String,
    pub(super) read_at: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Consent {
    pub accepts_risk: bool,
    /// Given beforehand, so no time passed at a prompt.
    pub is_unattended: bool,
    pub reason: Option<String>,
    pub confirm_within: Option<SignedDuration>,
    pub expected_digest: Option<String>,
}

/// The only thing that can be applied.
#[derive(Clone, Debug)]
pub struct Approved {
    pub(super) prepared: Prepared,
    pub(super) consent: Consent,
}

impl Prepared {
    /// What stands in the way whatever the user says.
    pub fn check(&self, expected_digest: Option<&str>) -> Result<(), Failure> {
        if !self.merged.conflicts.is_empty() {
            let remedy = if self.selection == Selection::Staged {
                "settle with resolve --mine or resolve --theirs"
            } else {
                "stage it without --apply, then resolve"
            };
            return Err(Failure::refused(format!(
                "{} with what is live now; {remedy}",
                count(self.merged.conflicts.len(), "conflict")
            )));
        }
        if let Some(error) = self.assessment.with(Severity::Error).next() {
            return Err(Failure::refused(format!("{}: {}", self.snapshot.group_name(&error.group), error.message)));
        }
        match expected_digest.filter(|expected| !expected.eq_ignore_ascii_case(&self.digest)) {
            Some(expected) => {
                Err(Failure::refused(format!("the plan is now {}, not {expected}; review it again", self.digest)))
            }
            None => Ok(()),
        }
    }

    pub fn approve(self, consent: Consent) -> Result<Approved, Failure> {
        self.check(consent.expected_digest.as_deref())?;
        if self.assessment.has(Severity::Danger) && !consent.accepts_risk {
            return Err(Failure::refused("the plan has a danger; nothing was sent. Add --accept-risk to go ahead"));
        }
        Ok(Approved { prepared: self, consent })
    }

    /// Whether consent to `reviewed` is consent to this.
    pub(super) fn is_as_reviewed(&self, reviewed: &Prepared) -> bool {
        let serious = self.assessment.findings.iter().filter(|finding| finding.severity != Severity::Warning);
        self.digest == reviewed.digest
            && serious.into_iter().all(|finding| reviewed.assessment.findings.contains(finding))
    }
}

impl Session {
    /// Reads the groups concerned afresh.
    pub async fn prepare(&self, edits: &Changeset, selection: Selection) -> Result<Prepared, Failure> {
        let read = if edits.is_empty() { Read::default() } else { self.read(&Wants::to_check(edits)).await? };
        self.prepare_against(edits, selection, &read).await
    }

    pub async fn prepare_against(
        &self,
        edits: &Changeset,
        selection: Selection,
        read: &Read,
    ) -> Result<Prepared, Failure> {
        let (snapshot, read_at) = (&read.snapshot, read.started);
        let workspace = self.workspace().await?;
        let merged = if selection == Selection::Staged {
            workspace.merge_into_draft(edits, snapshot)?
        } else {
            merge(edits, snapshot)
        };
        let assessment =
            assess(&merged, snapshot, &self.policy(Some(workspace), &workspace.learned_only()), Timestamp::now());
        let mut digest = Sha256::new_with_prefix(format!("{} {}\n", workspace.identity.account, self.region()));
        let mut payloads = Vec::new();
        for call in &assessment.plan.calls {
            let body = self.aws.preview(call).await?;
            digest.update(format!("{body}\n"));
            payloads.push(Payload { call: call.clone(), body });
        }
        let (snapshot, digest) = (merged.changeset.with_new_groups(snapshot), hex::encode(&digest.finalize()[..8]));
        Ok(Prepared { selection, merged, snapshot, assessment, payloads, digest, read_at })
    }
}
