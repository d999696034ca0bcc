//! What this machine is known to have written lately. A read that lacks some of it is not believed.
//!
//! Reads can lag, but someone may also have changed the thing back, and no read tells which. So whatever is worked
//! out from such a read is worked out again with the writes put in, and stands only if nothing hangs on them.

use std::collections::{BTreeMap, HashSet};

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};

use super::merge::merge_holding;
use super::{Change, Changeset, Edit, Landed, Merged, merge};
use crate::analysis::Policy;
use crate::analysis::access::Doubt;
use crate::model::{Failure, FailureKind, GroupId, ResourceId, Rule, RunId, Snapshot, time};

#[derive(Clone, Debug)]
pub struct OwnWrite {
    pub run: RunId,
    pub at: Timestamp,
    pub landed: Landed,
}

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
            if kind.is_lacking(rule_id, read, lag.as_ref().map_or(read, |lag| &lag.expected)) {
                let lag = lag.get_or_insert_with(|| Lag { expected: read.clone(), lacking: BTreeMap::new() });
                kind.land(rule_id, &mut lag.expected);
                lag.lacking.insert(kind.resource(), (*run, *at));
            }
        }
        // Later writes may have taken the earlier ones back.
        let mut lag = lag?;
        lag.lacking.retain(|resource, _| !read.agrees_on(resource, &lag.expected));
        (!lag.lacking.is_empty()).then_some(lag)
    }

    /// Whether some of the edits may be needed only because the read lags.
    pub fn may_have_done(&self, edits: &Changeset, read: &Snapshot, now: Timestamp) -> bool {
        self.lag(read, now).is_some_and(|lag| merge(edits, &lag.expected).changeset != *edits)
    }

    /// An edit that is done only by a run that waits is held, since the revert would undo it.
    pub fn merge_as_read(&self, changeset: &Changeset, read: &Snapshot) -> Merged {
        let doer = |change: &Change| self.waiting.iter().rfind(|(_, done)| change.clashes_with(done));
        merge_holding(changeset, read, |change| doer(change).map(|(run, _)| *run))
    }

    /// Merges with the read, unless that would drop an edit or put one in conflict because the read lags.
    pub fn merge(&self, changeset: &Changeset, read: &Snapshot, now: Timestamp) -> Result<Merged, Failure> {
        let merged = self.merge_as_read(changeset, read);
        if let Some(lag) = self.lag(read, now) {
            let expected = merge(changeset, &lag.expected);
            lag.check(&expected.changeset, &merged.changeset)?;
            let conflicts = |merged: &Merged| merged.conflicts.iter().map(|conflict| conflict.edit.clone()).collect();
            lag.check(&conflicts(&expected), &conflicts(&merged))?;
            lag.check(&conflicts(&merged), &conflicts(&expected))?;
        }
        Ok(merged)
    }
}

impl Lag {
    /// Fails if `needed` has an edit that `found` does not. The other way round is safe: AWS refuses what is done.
    pub fn check(&self, needed: &Changeset, found: &Changeset) -> Result<(), Failure> {
        let found: HashSet<_> = found.edits().map(Edit::id).collect();
        let missed = needed.edits().find(|edit| !found.contains(&edit.id()));
        missed.map_or(Ok(()), |edit| Err(self.failure(Some(&edit.change.resource()))))
    }

    pub fn failure(&self, about: Option<&ResourceId>) -> Failure {
        let lacking =
            about.and_then(|resource| self.lacking.get_key_value(resource)).or(self.lacking.first_key_value());
        let message = lacking.map(|(resource, (run, at))| {
            format!(
                "reads do not show what run {run} did to {}. Either they lag, or someone has changed it back, which \
                 sgtui will believe from {}; try again",
                self.expected.label_of(resource),
                time::rfc3339(time::after(*at, OwnWrites::LONGEST_LAG))
            )
        });
        Failure::new(FailureKind::Unsettled, message.unwrap_or_default())
    }

    /// What the read shows only because it lags must not pass for cover.
    pub fn cast_doubt(&self, read: &Snapshot, policy: &mut Policy) {
        for (run, group, rule) in self.only_in(read, &self.expected) {
            policy.cast_doubt(group, &rule.key, Doubt::Lagging(run));
        }
        for (resource, (run, _)) in &self.lacking {
            match resource {
                ResourceId::List(id) => {
                    let is_gone = |net: &&IpNet| self.expected.prefix_list(id).is_none_or(|list| !list.has(net));
                    let gone = read.prefix_list(id).into_iter().flat_map(|list| list.nets()).filter(is_gone);
                    for net in gone {
                        policy.doubt_entry(id, *net, Doubt::Lagging(*run));
                    }
                }
                ResourceId::Interface(id) => {
                    let is_gone =
                        |group: &&GroupId| self.expected.interface(id).is_none_or(|eni| !eni.groups.contains(group));
                    let gone = read.interface(id).into_iter().flat_map(|eni| &eni.groups).filter(is_gone);
                    policy.attachment_doubts.extend(gone.map(|group| (group.clone(), Doubt::Lagging(*run))));
                }
                ResourceId::Group(_) | ResourceId::Acl(_) => {}
            }
        }
    }

    /// The rules that are there only by the journals' word, each with its run and group.
    pub fn unseen<'a>(&'a self, read: &'a Snapshot) -> impl Iterator<Item = (RunId, &'a GroupId, &'a Rule)> {
        self.only_in(&self.expected, read)
    }

    fn only_in<'a>(
        &'a self,
        one: &'a Snapshot,
        other: &'a Snapshot,
    ) -> impl Iterator<Item = (RunId, &'a GroupId, &'a Rule)> {
        let groups = self.lacking.iter().filter_map(|(resource, (run, _))| Some((*run, one.group(resource.group()?)?)));
        let rules = groups.flat_map(|(run, group)| group.plain_rules().map(move |rule| (run, &group.id, rule)));
        rules.filter(|(_, group, rule)| {
            let twin = other.group(group).and_then(|group| group.rule_with_key(&rule.key));
            twin.is_none_or(|twin| twin.rule.tags.expiry() != rule.tags.expiry())
        })
    }
}
