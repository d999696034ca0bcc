//! Since when each rule has been there. Logs from before that say nothing about it, and EC2 keeps no such date.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use crate::model::{GroupId, Interface, InterfaceId, PrefixList, PrefixListId, RuleKey, Snapshot};

/// Stands for a rule, the entries of a list, an interface, or a group on an interface. Stored, so it must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AgeKey(pub u64);

/// How long a subject is known to have been there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Age {
    /// It has been there at least since this Unix second.
    pub since: u32,
    /// Otherwise `since` is only when a load first found it, and it may be much older.
    pub is_dated: bool,
}

/// The age of every subject, as it is stored with the flow logs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ages {
    /// All that was there at the last load that could read the rules.
    pub subjects: BTreeMap<AgeKey, Age>,
    /// When CloudTrail was last read.
    pub trail_read_at: Option<u32>,
}

/// What CloudTrail and the journals tell.
#[derive(Clone, Debug, Default)]
pub struct RecordedChanges {
    /// When each was last made or changed.
    made: BTreeMap<AgeKey, u32>,
    lists: BTreeMap<PrefixListId, u32>,
    /// Whatever has no change here is older than this.
    pub complete_since: Option<u32>,
    pub trail_read_at: Option<u32>,
}

impl AgeKey {
    fn of(text: &str) -> Self {
        Self(Sha256::digest(text).first_chunk().copied().map_or(0, u64::from_le_bytes))
    }

    pub fn rule(group: &GroupId, key: &RuleKey) -> Self {
        Self::of(&format!("{group} {key}"))
    }

    pub fn interface(interface: &InterfaceId) -> Self {
        Self::of(interface.as_str())
    }

    pub fn attachment(interface: &InterfaceId, group: &GroupId) -> Self {
        Self::of(&format!("{interface} {group}"))
    }

    pub fn entries(list: &PrefixList) -> Self {
        let nets: BTreeSet<String> = list.nets().iter().map(ToString::to_string).collect();
        Self::of(&format!("{} {}", list.id, nets.into_iter().collect::<Vec<_>>().join(" ")))
    }
}

impl RecordedChanges {
    pub fn note(&mut self, subject: AgeKey, second: u32) {
        let latest = self.made.entry(subject).or_default();
        *latest = second.max(*latest);
    }

    pub fn note_list(&mut self, list: &PrefixListId, second: u32) {
        let latest = self.lists.entry(list.clone()).or_default();
        *latest = second.max(*latest);
    }
}

impl Ages {
    pub fn of(&self, subject: AgeKey) -> Option<Age> {
        self.subjects.get(&subject).copied()
    }

    /// Whether no load has read the rules.
    pub fn is_empty(&self) -> bool {
        self.subjects.is_empty()
    }

    /// The ages at a load that finds `snapshot`. `roster` has the interfaces as earlier loads found them.
    pub fn updated(&self, snapshot: &Snapshot, roster: &[Interface], changes: &RecordedChanges, now: u32) -> Self {
        let mut subjects = BTreeMap::new();
        for group in snapshot.groups() {
            for rule in group.plain_rules() {
                let subject = AgeKey::rule(&group.id, &rule.key);
                subjects.insert(subject, self.age(subject, changes.made.get(&subject).copied(), changes, now));
            }
        }

        for list in snapshot.lists().filter(|list| list.entries.is_read()) {
            let subject = AgeKey::entries(list);
            // AWS changes its own lists often, and they go on meaning the same service.
            let age = if list.is_aws() {
                Age { since: 0, is_dated: true }
            } else {
                self.age(subject, changes.lists.get(&list.id).copied(), changes, now)
            };
            subjects.insert(subject, age);
        }

        let earlier_groups: BTreeMap<_, _> = roster.iter().map(|old| (&old.id, &old.groups)).collect();
        for interface in snapshot.all_interfaces() {
            // Only an interface that came after the first load has an age.
            let subject = AgeKey::interface(&interface.id);
            if !roster.is_empty() && !earlier_groups.contains_key(&interface.id) {
                subjects.insert(subject, Age { since: now, is_dated: true });
            } else if let Some(age) = self.of(subject) {
                subjects.insert(subject, age);
            }

            for group in &interface.groups {
                // Only a group that came after its interface has an age of its own.
                let subject = AgeKey::attachment(&interface.id, group);
                let is_new = earlier_groups.get(&interface.id).is_some_and(|groups| !groups.contains(group));
                let known = changes.made.get(&subject).copied().max(self.of(subject).map(|age| age.since));
                let since = if is_new { Some(now) } else { known };
                if let Some(since) = since {
                    subjects.insert(subject, Age { since, is_dated: true });
                }
            }
        }
        Self { subjects, trail_read_at: changes.trail_read_at.or(self.trail_read_at) }
    }

    fn age(&self, subject: AgeKey, changed: Option<u32>, changes: &RecordedChanges, now: u32) -> Age {
        let dated = |since| Age { since, is_dated: true };
        match (self.of(subject), changed) {
            (Some(earlier), Some(changed)) if earlier.is_dated => dated(changed.max(earlier.since)),
            (_, Some(changed)) => dated(changed),
            (Some(earlier), None) if earlier.is_dated => earlier,
            (Some(earlier), None) => changes.complete_since.map_or(earlier, |since| dated(since.min(earlier.since))),
            // The last load did not find it, so it came after that.
            (None, None) if !self.is_empty() => dated(now),
            (None, None) => changes.complete_since.map_or(Age { since: now, is_dated: false }, dated),
        }
    }
}
