//! Gives a plan its request bodies, and the marks that tell colleagues who sends it and why.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use sha2::{Digest, Sha256};

use super::Session;
use crate::analysis::{Finding, Severity};
use crate::aws::{preview, send};
use crate::engine::marking::{self, PlannedMark};
use crate::engine::{Call, Change, MarkChange, RunTerms};
use crate::model::marks::{BlockMark, FormerGroups, Marks, Note};
use crate::model::{ErrorKind, Failure, ResourceId, time};
use crate::rollout::{MarkPayload, Payload, Prepared, Remover};

const CANNOT_TAG: &str = "cannot-tag";
const OUTLASTS_CREDENTIALS: &str = "outlasts-credentials";

/// The same plan with this timer and reason, for someone who is about to send it.
///
/// If it has marks, this asks by dry run whether they can be set, so that the review can say what colleagues will miss.
pub async fn ready_to_send(session: &Session, mut prepared: Prepared, terms: &RunTerms) -> Result<Prepared, Failure> {
    if prepared.window() != terms.window {
        prepared.set_window(terms.window);
    }
    let reason = terms.reason.clone().or_else(|| prepared.merged.changeset.terms().reason);
    prepared.signature.why = reason.or_else(|| terms.policy_override.clone());
    prepared.hold_to_policy(terms.policy_override.clone());

    let untried = resources_to_try(&prepared);
    let tries = untried.into_iter().map(|(noun, resource)| async move { (noun, may_tag(session, resource).await) });
    prepared.may_tag.extend(join_all(tries).await);

    prepared.assessment.findings.retain(|finding| finding.code != OUTLASTS_CREDENTIALS);
    let warning = if_it_outlasts_credentials(session, &prepared).await;
    prepared.assessment.findings.extend(warning);
    sign(session, prepared).await
}

async fn if_it_outlasts_credentials(session: &Session, prepared: &Prepared) -> Option<Finding> {
    if prepared.remover != Remover::ThisMachine {
        return None;
    }
    let last = prepared.merged.changeset.changes().max_by_key(|change| change.expiry())?;
    let lifetime = session.now().wall.duration_until(last.expiry()?);
    let end = session.aws.end_of_unattended_credentials(lifetime).await?;
    let message = format!(
        "Your credentials expire at {}, so this machine may be unable to remove this on time. Run any sgtui command \
         with new credentials before the end, or set up expiry-job.",
        time::rfc3339(end)
    );
    Some(Finding::new(Severity::Warning, OUTLASTS_CREDENTIALS, last.resource(), message))
}

/// Works out every body, as the plan's signature and timer have it.
pub(super) async fn sign(session: &Session, mut prepared: Prepared) -> Result<Prepared, Failure> {
    prepared.payloads.clear();
    for call in &prepared.assessment.plan.calls {
        let mut payload = payload_of(session, call.clone()).await?;
        let notes = notes_for(call, &prepared);
        if !notes.is_empty() {
            let signed = payload_of(session, Call { marks: notes, ..call.clone() }).await?;
            payload = Payload { unsigned_body: Some(payload.body), ..signed };
        }
        prepared.payloads.push(payload);
    }

    prepared.marks.clear();
    prepared.assessment.findings.retain(|finding| finding.code != CANNOT_TAG);
    for PlannedMark { change, timing } in planned_marks(&prepared) {
        if prepared.may_tag.get(change.resource.noun()) == Some(&false) {
            prepared.assessment.findings.extend(what_colleagues_miss(&change));
        } else {
            prepared.marks.push(MarkPayload { payload: payload_of(session, change.into_call()).await?, timing });
        }
    }
    Ok(prepared)
}

async fn payload_of(session: &Session, call: Call) -> Result<Payload, Failure> {
    let body = preview(&session.aws, &call).await?;
    Ok(Payload { call, body, unsigned_body: None })
}

/// A revert gives a rule or a block back the note that it had.
fn notes_for(call: &Call, prepared: &Prepared) -> Marks {
    let former_note = match call.effects.first() {
        Some(Change::Mark(change)) => change.retimed_block().map(|(_, block)| block.note),
        change => change.and_then(Change::after).and_then(|rule| Note::find(rule.tags.marks(), Note::KEY)),
    };
    match former_note {
        Some(note) if prepared.selection.is_revert() => marking::notes_within(call, &note, &prepared.snapshot),
        _ => marking::notes_within(call, &prepared.signature, &prepared.snapshot),
    }
}

fn planned_marks(prepared: &Prepared) -> Vec<PlannedMark> {
    let calls = &prepared.assessment.plan.calls;
    let note = &prepared.signature;
    let mut marks = marking::lasting_marks(calls, &prepared.snapshot, note);
    if prepared.window().is_some() {
        let run = format!("{} {} {}", prepared.digest(), note.by, note.since);
        let token = hex::encode(&Sha256::digest(run)[..4]);
        marks.extend(marking::waiting_marks(calls, &token, note));
    }
    marks
}

/// One resource of each kind that is to get a mark, unless that kind was tried already.
fn resources_to_try(prepared: &Prepared) -> BTreeMap<&'static str, ResourceId> {
    // An isolation group does not exist yet, so a group that its interface has now stands in for it.
    let attachments = prepared.merged.changeset.changes().filter_map(Change::attachment);
    let existing_group = attachments.flat_map(|change| &change.before).next().map(ResourceId::from);

    let mut resources = BTreeMap::new();
    for PlannedMark { change, .. } in planned_marks(prepared) {
        let noun = change.resource.noun();
        let resource = if change.resource.is_staged() { existing_group.clone() } else { Some(change.resource) };
        if !prepared.may_tag.contains_key(noun)
            && let Some(resource) = resource
        {
            resources.entry(noun).or_insert(resource);
        }
    }
    resources
}

/// Only a denial counts as no. A mark that could be set but never removed would mislead, so both rights are needed.
async fn may_tag(session: &Session, resource: ResourceId) -> bool {
    let marks = Marks::from([(format!("{}:dry-run", Note::KEY), String::new())]);
    let setting = MarkChange::setting(resource.clone(), marks.clone());
    let removal = MarkChange::removing(resource, marks);
    let (cannot_set, cannot_remove) = tokio::join!(is_denied(session, setting), is_denied(session, removal));
    !cannot_set && !cannot_remove
}

async fn is_denied(session: &Session, change: MarkChange) -> bool {
    let Ok(workspace) = session.workspace().await else { return false };
    let Ok(access) = workspace.write_access() else { return false };
    let Ok(Payload { call, body, .. }) = payload_of(session, change.into_call()).await else { return false };
    let permit = access.permit_dry_run(workspace.site().clone(), &body);
    Box::pin(send(&session.aws, &call, permit)).await.is_err_and(|error| error.kind == ErrorKind::Denied)
}

fn what_colleagues_miss(change: &MarkChange) -> Option<Finding> {
    let noun = change.resource.noun();
    let message = format!("You have no permission to tag this {noun}. {}", consequence_of_missing(change)?);
    Some(Finding::new(Severity::Warning, CANNOT_TAG, change.resource.clone(), message))
}

/// What follows if the marks of this change are not set. `None` for a removal.
pub fn consequence_of_missing(change: &MarkChange) -> Option<String> {
    let (key, value) = change.after.first_key_value()?;
    let consequence = match BlockMark::parse(key, value) {
        Some(BlockMark { net, until: Some(_), .. }) => format!(
            "The block will NOT end by itself, and colleagues will not see who made it or why. To lift it, run \
             `unblock {net}` on this machine."
        ),
        Some(_) => "Colleagues will not see who made the block or why, and need `unblock --any` to lift it.".to_owned(),
        None if key.starts_with(FormerGroups::PREFIX) => {
            "Colleagues will not see who isolated the instance, or which groups it had. `release` will know those only \
             on this machine."
                .to_owned()
        }
        None => "Colleagues will not see that this change may be reverted.".to_owned(),
    };
    Some(consequence)
}
