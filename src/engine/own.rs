//! What this machine is known to have written lately. A read that lacks some of it is not believed.
//!
//! Reads can lag, but someone may also have changed the thing back, and no read tells which. So whatever is worked
//! out from such a read is worked out again with the writes put in, and stands only if nothing hangs on them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::merge::merge_holding;
use super::{Change, Changeset, Landed, Merged, merge};
use crate::analysis::ReviewContext;
use crate::analysis::access::Unconfirmed;
use crate::model::{Failure, FailureKind, GroupId, InterfaceId, PrefixListId, ResourceId, Rule, RunId, Snapshot, time};

/// One change that a journal says landed.
#[derive(Clone, Debug)]
pub struct OwnWrite {
    pub run: RunId,
    pub at: Timestamp,
    pub landed: Landed,
}

/// What the recent journals say was written.
#[derive(Clone, Debug, Default)]
pub struct OwnWrites {
    /// Oldest first.
    pub landed: Vec<OwnWrite>,
    /// What runs that are neither kept nor reverted may have done.
    pub waiting: Vec<(RunId, Change)>,
}

/// A read with the writes that it lacks put in.
pub struct Lag {
    pub expected: Snapshot,
    /// The last write that it lacks, for each resource.
    lacking: BTreeMap<ResourceId, (RunId, Timestamp)>,
}

impl OwnWrites {
    /// AWS advises allowing this long for reads to catch up.
    pub const LONGEST_LAG: SignedDuration = SignedDuration::from_mins(5);

    pub fn is_recent(at: Timestamp, now: Timestamp) -> bool {
        at.duration_until(now).abs() < Self::LONGEST_LAG
    }

    /// `None` if the read shows them all, or what has become of them since.
    pub fn lag(&self, read: &Snapshot, now: Timestamp) -> Option<Lag> {
        let mut lag: Option<Lag> = None;
        for OwnWrite { run, at, landed } in self.landed.iter().filter(|write| Self::is_recent(write.at, now)) {
            let kind = landed.change.kind();
            let rule_id = landed.rule_id.as_ref();
            let known = lag.as_ref().map_or(read, |lag| &lag.expected);
            if kind.is_lacking(rule_id, read, known) {
                let lag = lag.get_or_insert_with(|| Lag { expected: read.clone(), lacking: BTreeMap::new() });
                kind.replay(rule_id, read, &mut lag.expected);
                lag.lacking.insert(kind.resource(), (*run, *at));
            }
        }
        // Later writes may have taken the earlier ones back.
        let mut lag = lag?;
        lag.lacking.retain(|resource, _| !read.agrees_on(resource, &lag.expected));
        if lag.lacking.is_empty() { None } else { Some(lag) }
    }

    /// Whether some of the edits may be needed only because the read lags.
    pub fn may_have_done(&self, edits: &Changeset, read: &Snapshot, now: Timestamp) -> bool {
        self.lag(read, now).is_some_and(|lag| merge(edits, &lag.expected).changeset != *edits)
    }

    /// An edit that is done only by a run that waits is held, since the revert would undo it.
    pub fn merge_as_read(&self, changeset: &Changeset, read: &Snapshot) -> Merged {
        merge_holding(changeset, read, |change| self.waiting_run_that_touched(change))
    }

    fn waiting_run_that_touched(&self, change: &Change) -> Option<RunId> {
        let (run, _) = self.waiting.iter().rfind(|(_, done)| change.clashes_with(done))?;
        Some(*run)
    }

    /// Merges with the read, unless that would drop an edit or put one in conflict because the read lags.
    pub fn merge(&self, changeset: &Changeset, read: &Snapshot, now: Timestamp) -> Result<Merged, Failure> {
        let merged = self.merge_as_read(changeset, read);
        if let Some(lag) = self.lag(read, now) {
            let may_wait = without_new_isolations(changeset);
            let expected = merge(&may_wait, &lag.expected);
            lag.check(&expected.changeset, &merged.changeset)?;
            let expected_conflicts = edits_in_conflict(&expected);
            let found_conflicts = edits_in_conflict(&self.merge_as_read(&may_wait, read));
            lag.check(&expected_conflicts, &found_conflicts)?;
            lag.check(&found_conflicts, &expected_conflicts)?;
        }
        Ok(merged)
    }
}

/// An isolation must not wait. If the read does lag, AWS refuses to create its group twice, and nothing is lost.
fn without_new_isolations(changeset: &Changeset) -> Changeset {
    let mut resources = BTreeSet::new();
    for change in changeset.changes().filter_map(Change::attachment).filter(|change| change.is_exclusive) {
        for group in change.after.iter().map(ResourceId::from).filter(ResourceId::is_staged) {
            resources.extend([group, ResourceId::from(&change.interface)]);
        }
    }
    changeset.only(|edit| !resources.contains(&edit.change.resource()))
}

fn edits_in_conflict(merged: &Merged) -> Changeset {
    merged.conflicts.iter().map(|conflict| conflict.edit.clone()).collect()
}

impl Lag {
    /// Fails if `needed` has an edit that `found` does not. The other way round is safe: AWS refuses what is done.
    pub fn check(&self, needed: &Changeset, found: &Changeset) -> Result<(), Failure> {
        let found = found.ids();
        match needed.edits().find(|edit| !found.contains(&edit.id())) {
            Some(missed) => Err(self.failure(Some(&missed.change.resource()))),
            None => Ok(()),
        }
    }

    pub fn failure(&self, about: Option<&ResourceId>) -> Failure {
        let about = about.and_then(|resource| self.lacking.get_key_value(resource));
        let Some((resource, (run, at))) = about.or(self.lacking.first_key_value()) else {
            return Failure::new(FailureKind::Unsettled, "");
        };
        let name = self.expected.label_of(resource);
        let deadline = time::rfc3339(time::after(*at, OwnWrites::LONGEST_LAG));
        let message = format!(
            "AWS does not show yet what run {run} did to {name}. Try again in a moment. If someone has reversed \
             that change, you can go on after {deadline}"
        );
        Failure::new(FailureKind::Unsettled, message)
    }

    /// What the read shows only because it lags must not count as allowing any traffic.
    pub fn mark_unconfirmed(&self, read: &Snapshot, review_context: &mut ReviewContext) {
        for (run, group, rule) in self.only_in(read, &self.expected) {
            review_context.unconfirmed.add_rule(group, &rule.key, Unconfirmed::Lagging(run));
        }
        for (resource, (run, _)) in &self.lacking {
            let doubt = Unconfirmed::Lagging(*run);
            match resource {
                ResourceId::List(id) => self.doubt_entries(id, read, doubt, review_context),
                ResourceId::Interface(id) => self.doubt_attachments(id, read, doubt, review_context),
                ResourceId::Group(_) | ResourceId::Acl(_) => {}
            }
        }
    }

    fn doubt_entries(
        &self,
        id: &PrefixListId,
        read: &Snapshot,
        doubt: Unconfirmed,
        review_context: &mut ReviewContext,
    ) {
        let Some(as_read) = read.prefix_list(id) else { return };
        let expected = self.expected.prefix_list(id);
        for net in as_read.nets() {
            if !expected.is_some_and(|list| list.has(net)) {
                review_context.unconfirmed.add_entry(id, *net, doubt);
            }
        }
    }

    fn doubt_attachments(
        &self,
        id: &InterfaceId,
        read: &Snapshot,
        doubt: Unconfirmed,
        review_context: &mut ReviewContext,
    ) {
        let Some(as_read) = read.interface(id) else { return };
        let expected = self.expected.interface(id);
        let detached = as_read.groups.iter().filter(|group| !expected.is_some_and(|eni| eni.groups.contains(group)));
        review_context.unconfirmed.attachments.extend(detached.map(|group| (group.clone(), doubt)));
    }

    /// The rules that only the journals show, each with its run and group.
    pub fn unseen<'a>(&'a self, read: &'a Snapshot) -> impl Iterator<Item = (RunId, &'a GroupId, &'a Rule)> {
        self.only_in(&self.expected, read).into_iter()
    }

    /// The rules of the lagging groups that `other` lacks, or has with another expiry.
    fn only_in<'a>(&self, one: &'a Snapshot, other: &Snapshot) -> Vec<(RunId, &'a GroupId, &'a Rule)> {
        let mut found = Vec::new();
        for (resource, (run, _)) in &self.lacking {
            let Some(group) = resource.group().and_then(|id| one.group(id)) else { continue };
            for rule in group.plain_rules() {
                let twin = other.group(&group.id).and_then(|group| group.rule_with_key(&rule.key));
                if twin.is_none_or(|twin| twin.rule.tags.expiry() != rule.tags.expiry()) {
                    found.push((*run, &group.id, rule));
                }
            }
        }
        found
    }
}
