//! A map of groups by ID, which also knows which groups share a name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use super::{Group, GroupId};

type ById = BTreeMap<GroupId, Arc<Group>>;

/// The groups of a snapshot. It derefs to the map by ID.
#[derive(Clone, Debug, Default)]
pub struct GroupMap {
    by_id: ById,
    /// Worked out when first asked for, and forgotten on any change.
    namesakes: OnceLock<Arc<HashSet<GroupId>>>,
}

impl GroupMap {
    /// Whether another group has this one's name. EC2 treats names that differ only in case as one.
    pub fn has_namesake(&self, id: &GroupId) -> bool {
        self.namesakes.get_or_init(|| Arc::new(self.find_namesakes())).contains(id)
    }

    fn find_namesakes(&self) -> HashSet<GroupId> {
        let mut by_name = HashMap::new();
        let mut namesakes = HashSet::new();
        for group in self.by_id.values() {
            if let Some(other) = by_name.insert(group.name.to_ascii_lowercase(), &group.id) {
                namesakes.insert(other.clone());
                namesakes.insert(group.id.clone());
            }
        }
        namesakes
    }
}

impl Deref for GroupMap {
    type Target = ById;

    fn deref(&self) -> &ById {
        &self.by_id
    }
}

impl DerefMut for GroupMap {
    fn deref_mut(&mut self) -> &mut ById {
        self.namesakes.take();
        &mut self.by_id
    }
}

impl PartialEq for GroupMap {
    fn eq(&self, other: &Self) -> bool {
        self.by_id == other.by_id
    }
}

impl FromIterator<Arc<Group>> for GroupMap {
    fn from_iter<I: IntoIterator<Item = Arc<Group>>>(groups: I) -> Self {
        Self { by_id: groups.into_iter().map(|group| (group.id.clone(), group)).collect(), ..Self::default() }
    }
}

/// The ways to read a word as `VPC/NAME`. Either part may have slashes of its own.
pub fn qualified_readings(word: &str) -> impl Iterator<Item = (&str, &str)> {
    const MOST: usize = 8;
    word.match_indices('/').take(MOST).map(|(at, _)| (&word[..at], &word[at + 1..]))
}

/// The names that a group may have if this word means it.
pub fn possible_names(word: &str) -> impl Iterator<Item = &str> {
    [word].into_iter().chain(qualified_readings(word).map(|(_, name)| name)).filter(|name| !name.is_empty())
}
