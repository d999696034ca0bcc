//! Holds a plan to the team's policy. Only a new breach counts, so an old one never stands in the way of a repair.

mod expectations;
mod isolation;
mod names;
mod planned;
mod rules;

use jiff::Timestamp;
pub use planned::{PlannedAttachment, check_planned};

use super::{AttachmentChange, Change, Changeset};
use crate::analysis::policy::{Demand, POLICY, Policy, Section};
use crate::analysis::{Finding, ReviewContext, Severity};
use crate::model::marks::{FormerGroups, Note};
use crate::model::{Group, GroupId, Known, Snapshot};

/// A changeset, split by whether the policy has a say.
pub struct JudgedEdits {
    /// Those that end something temporary.
    exempt: Changeset,
    judged: Changeset,
}

/// Someone's decision to send a plan that breaks the policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyOverride {
    pub why: String,
    /// What the review said about each breach.
    pub breaches: Vec<String>,
}

/// What `expire`, `release` and `dismiss` stage. It goes by the change, because staged edits can be applied much later.
fn ends_something_temporary(change: &Change, snapshot: &Snapshot, now: Timestamp) -> bool {
    let isolates = |id: &GroupId| snapshot.group(id).is_some_and(|group| group.isolates());
    match change {
        Change::Rule(_) => change.after().is_none() && change.before().is_some_and(|live| live.rule.is_overdue(now)),
        Change::Acl(acl) => !acl.adds() && acl.until.is_some_and(|until| until <= now),
        Change::Attachment(attachment) => is_a_release(attachment, snapshot),
        Change::Group(group) => change.deletes() && isolates(&group.group),
        Change::Mark(mark) => mark.retimed_block().is_none(),
        Change::List(_) => false,
    }
}

/// `release --to` can name any group. That is an ordinary attachment, unless the former groups are not on record.
fn is_a_release(attachment: &AttachmentChange, snapshot: &Snapshot) -> bool {
    let detached = attachment.detached().filter_map(|id| snapshot.group(id));
    let isolations: Vec<&Group> = detached.filter(|group| group.isolates()).collect();
    if attachment.is_exclusive || isolations.is_empty() {
        return false;
    }
    let former = isolations.iter().find_map(|group| FormerGroups::find(group, &attachment.interface));
    former.is_none_or(|FormerGroups(former)| attachment.attached().all(|id| former.contains(id)))
}

fn unreadable(cause: &str) -> Finding {
    let stop = if cause.ends_with('?') { "" } else { "." };
    let message = format!("sgtui cannot read the policy, so it cannot check this change: {cause}{stop}");
    Finding::new(Severity::Error, POLICY, Policy::as_resource(), message)
}

impl JudgedEdits {
    /// `None` if the policy has no say in any of the edits.
    pub fn of(changeset: &Changeset, snapshot: &Snapshot, now: Timestamp) -> Option<Self> {
        let exempt = changeset.only(|edit| ends_something_temporary(&edit.change, snapshot, now));
        let judged = changeset.only(|edit| !ends_something_temporary(&edit.change, snapshot, now));
        if judged.is_empty() { None } else { Some(Self { exempt, judged }) }
    }

    /// The state without and with the judged edits.
    fn states(&self, snapshot: &Snapshot) -> (Snapshot, Snapshot) {
        let before = self.exempt.projected(snapshot);
        let after = self.judged.projected(&before);
        (before, after)
    }

    /// What can be told from the edited resources alone, and so is quick enough for the form.
    pub fn check_rules(&self, snapshot: &Snapshot, review_context: &ReviewContext, now: Timestamp) -> Vec<Finding> {
        match &review_context.policy {
            Known::Unread => Vec::new(),
            Known::Failed(cause) => vec![unreadable(cause)],
            Known::Read(policy) => {
                let (before, after) = self.states(snapshot);
                rules::check(policy, &self.judged, [&before, &after], review_context, now)
            }
        }
    }

    /// `paths` has all that lies between the ends of the expectations.
    pub fn check_expectations(&self, paths: &Snapshot, review_context: &ReviewContext) -> Vec<Finding> {
        let Some(policy) = review_context.policy.get() else { return Vec::new() };
        let (before, after) = self.states(paths);
        expectations::check(policy, &before, &after, review_context)
    }

    /// The demands on who sends the edits, and why. Each unmet one comes with what to do about it.
    pub fn unmet_terms<'a>(&self, policy: &'a Policy, sender: &Note) -> Vec<(&'a Section, String)> {
        let mut unmet = Vec::new();
        for section in &policy.sections {
            let detail = match &section.demand {
                Demand::Reason(pattern) if !sender.why.as_ref().is_some_and(|why| pattern.is_match(why)) => {
                    Some(format!("The run needs a reason (--reason) that matches {pattern}."))
                }
                Demand::SecondPerson => self.lack_of_second_person(&sender.by),
                _ => None,
            };
            unmet.extend(detail.map(|detail| (&**section, detail)));
        }
        unmet
    }

    fn lack_of_second_person(&self, sender: &str) -> Option<String> {
        if self.judged.edits().any(|edit| edit.author.is_none()) {
            return Some(
                "A second person must apply this change. Save it with plan --out FILE, and ask a colleague to run apply -f FILE."
                    .to_owned(),
            );
        }
        let sender = Note::as_name(sender);
        let is_own = self.judged.authors().iter().any(|author| author.eq_ignore_ascii_case(&sender));
        is_own.then(|| format!("The change file was written by {sender}, and so someone else has to apply it."))
    }
}

/// For when the paths are unknown, for this `cause`.
pub fn unchecked_expectations(review_context: &ReviewContext, cause: &str) -> Vec<Finding> {
    let expectations = review_context.policy.get().into_iter().flat_map(|policy| policy.expectations());
    expectations.map(|(section, _)| section.unchecked(Severity::Danger, Policy::as_resource(), cause)).collect()
}

/// [`JudgedEdits::check_rules`] for a whole changeset.
pub fn check_rules(
    changeset: &Changeset,
    snapshot: &Snapshot,
    review_context: &ReviewContext,
    now: Timestamp,
) -> Vec<Finding> {
    if matches!(review_context.policy, Known::Unread) {
        return Vec::new();
    }
    let edits = JudgedEdits::of(changeset, snapshot, now);
    edits.map(|edits| edits.check_rules(snapshot, review_context, now)).unwrap_or_default()
}
