//! What each task needs to have read.

use std::collections::BTreeSet;

use super::{Change, ChangeVerb, Changeset};
use crate::analysis::coverage::Interval;
use crate::analysis::query::Query;
use crate::model::line::RuleLine;
use crate::model::{Dataset, Group, GroupId, InterfaceId, LiveRule, Peer, PeerSpec, RuleId, RuleKey, possible_names};

/// The groups to read with their rules.
#[derive(Clone, Debug)]
pub enum GroupsToRead {
    All,
    /// By ID, name or `VPC/NAME`.
    Named(BTreeSet<String>),
}

impl Default for GroupsToRead {
    fn default() -> Self {
        Self::Named(BTreeSet::new())
    }
}

/// What to read from AWS.
#[derive(Clone, Debug, Default)]
pub struct ReadSet {
    pub groups: GroupsToRead,
    /// The groups of these rules, too.
    pub rules: BTreeSet<RuleId>,
    /// These groups and prefix lists, by ID or name, to use as peers.
    pub peers: BTreeSet<String>,
    /// These prefix lists, by ID or name, to change: with their entries, and once they are at rest.
    pub lists: BTreeSet<String>,
    pub interfaces: BTreeSet<InterfaceId>,
    /// The ends of paths, as `reach` takes them. With any, all that lies between them is read. Of the datasets, only
    /// [`Dataset::PeerGroups`] then counts.
    pub ends: BTreeSet<String>,
    pub datasets: BTreeSet<Dataset>,
    /// The datasets without which the read fails.
    pub needed: BTreeSet<Dataset>,
    /// Interfaces can only make an addition matter less, so it does not wait for a long list of them.
    pub only_adds: bool,
    /// These and nothing else are to be added, and at once. See [`Self::can_do_with_listed`].
    pub urgent: Vec<RuleLine>,
}

impl ReadSet {
    /// Every group with its rules, and nothing else.
    pub fn rules() -> Self {
        Self { groups: GroupsToRead::All, ..Self::default() }
    }

    pub fn everything() -> Self {
        Self::to_audit().with([Dataset::AclQuota, Dataset::AllEntries])
    }

    /// A snapshot must answer any question, so it also has the targets of internal load balancers.
    pub fn to_save() -> Self {
        Self::everything().with([Dataset::AllListeners])
    }

    pub fn to_audit() -> Self {
        Self::to_delete().with(Dataset::EXPOSURE).with([Dataset::WorkloadNames])
    }

    pub fn to_reach<T: ToString>(ends: impl IntoIterator<Item = T>) -> Self {
        let ends = ends.into_iter().map(|word| word.to_string()).collect();
        Self { ends, ..Self::default() }.with([Dataset::PeerGroups])
    }

    /// What it takes to follow paths as they will be after these edits. Only an attached group can bring in rules that
    /// the ends do not have now.
    pub fn with_attachments_of(mut self, changeset: &Changeset) -> Self {
        for change in changeset.changes() {
            if let Some(attachment) = change.attachment() {
                self.interfaces.insert(attachment.interface.clone());
                for group in &attachment.after {
                    self.add_id(group);
                }
            }
            if let Some(rule) = change.after() {
                self.add_peer(&rule.key.peer);
            }
        }
        self
    }

    /// What only the person who reads a review needs.
    pub fn for_a_reader(self) -> Self {
        self.with([Dataset::Temporary, Dataset::WorkloadNames, Dataset::Balancers])
    }

    pub fn groups<T: ToString>(words: impl IntoIterator<Item = T>) -> Self {
        Self {
            groups: GroupsToRead::Named(words.into_iter().map(|word| word.to_string()).collect()),
            ..Self::default()
        }
    }

    /// What checking an edit of these groups takes.
    pub fn to_edit<T: ToString>(groups: impl IntoIterator<Item = T>) -> Self {
        Self::groups(groups).with(Dataset::NAMES).with([Dataset::Interfaces, Dataset::Neighbours, Dataset::PeerGroups])
    }

    pub fn to_edit_any() -> Self {
        Self::rules().with(Dataset::NAMES).with([Dataset::Interfaces])
    }

    /// Whatever could hold on to a group.
    pub fn to_delete() -> Self {
        Self::to_edit_any().with(Dataset::USAGE)
    }

    /// Only the rules and the interfaces tell which addresses beyond the VPCs are in use.
    pub fn to_block() -> Self {
        let mut read_set = Self::to_edit_any();
        read_set.add(Self::to_unblock());
        read_set
    }

    pub fn to_unblock() -> Self {
        let mut read_set = Self::default();
        read_set.need(Dataset::Acls);
        read_set.with([Dataset::Vpcs, Dataset::AclQuota])
    }

    /// All that two snapshots can differ in.
    pub fn to_compare() -> Self {
        Self::to_edit_any().with([Dataset::Acls, Dataset::AllEntries])
    }

    pub fn to_check(changeset: &Changeset) -> Self {
        let mut read_set = Self::to_edit::<&str>([]);
        for change in changeset.changes() {
            change.kind().want(&mut read_set);
        }
        read_set.only_adds =
            changeset.changes().all(|change| change.rule().is_some() && change.verb() == ChangeVerb::Add);
        read_set
    }

    /// What a person's review of these edits takes.
    pub fn to_review(changeset: &Changeset) -> Self {
        let mut read_set = Self::to_check(changeset).for_a_reader();
        if changeset.changes().any(|change| change.expiry().is_some()) {
            read_set.datasets.insert(Dataset::ExpiryJob);
        }
        read_set
    }

    /// A revert must know all else that admits the same traffic.
    pub fn with_revert(self) -> Self {
        Self { only_adds: false, urgent: Vec::new(), ..self.with([Dataset::Neighbours]) }
    }

    /// A group's listing has its rules a round trip sooner, but without IDs or tags. Those matter only for a rule that
    /// shares traffic with an addition, or whose place it is to take.
    pub fn can_do_with_listed(&self, rules: &[LiveRule]) -> bool {
        let may_overlap_a_rule = |line: &RuleLine| rules.iter().any(|live| may_overlap(line, &live.rule.key));
        !self.urgent.is_empty() && !self.urgent.iter().any(may_overlap_a_rule)
    }

    /// Whether the group was asked for by its ID, or by its name in the right letter case.
    pub fn names_exactly(&self, group: &Group) -> bool {
        let names_it = |word: &String| {
            word.eq_ignore_ascii_case(group.id.as_str()) || possible_names(word).any(|name| name == group.name)
        };
        matches!(&self.groups, GroupsToRead::Named(words) if words.contains(&group.name) || words.iter().any(names_it))
    }

    /// Only what shows whether these changes were made.
    pub fn to_see<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Self {
        let mut read_set = Self::default();
        for change in changes {
            change.kind().want_seen(&mut read_set);
        }
        read_set
    }

    pub fn to_answer(query: &Query) -> Self {
        let mut read_set = match query.only_group() {
            Some(group) => Self::groups([group]),
            None => Self::rules(),
        };
        if query.needs_names() {
            read_set.datasets.extend(Dataset::NAMES);
        }
        if query.has_words() {
            read_set.datasets.extend([Dataset::Interfaces, Dataset::AllEntries, Dataset::WorkloadNames]);
        }
        if query.needs_paths() {
            // A rule of one group can be reached through a load balancer that has another.
            read_set.groups = GroupsToRead::All;
            read_set.datasets.extend(Dataset::EXPOSURE);
        }
        if query.needs_usage() {
            read_set.datasets.extend(Dataset::USAGE);
            read_set.datasets.insert(Dataset::WorkloadNames);
        }
        read_set
    }

    pub fn with(mut self, datasets: impl IntoIterator<Item = Dataset>) -> Self {
        self.datasets.extend(datasets);
        self
    }

    pub fn without(mut self, dataset: Dataset) -> Self {
        self.datasets.remove(&dataset);
        self
    }

    pub fn with_peers<'a>(mut self, peers: impl IntoIterator<Item = &'a PeerSpec>) -> Self {
        for peer in peers {
            match peer {
                PeerSpec::Name(name) => {
                    self.peers.insert(name.clone());
                }
                PeerSpec::Known(peer, _) => self.add_peer(peer),
                PeerSpec::OwnGroup | PeerSpec::MyIp => {}
            }
        }
        self
    }

    pub fn add(&mut self, other: Self) {
        match other.groups {
            GroupsToRead::All => self.groups = GroupsToRead::All,
            GroupsToRead::Named(words) => {
                for word in &words {
                    self.add_group(word);
                }
            }
        }
        self.rules.extend(other.rules);
        self.peers.extend(other.peers);
        self.lists.extend(other.lists);
        self.interfaces.extend(other.interfaces);
        self.ends.extend(other.ends);
        self.datasets.extend(other.datasets);
        self.needed.extend(other.needed);
    }

    pub fn add_group(&mut self, word: &str) {
        if let GroupsToRead::Named(words) = &mut self.groups {
            words.insert(word.to_owned());
        }
    }

    pub fn add_id(&mut self, group: &GroupId) {
        if !group.is_staged() {
            self.add_group(group.as_str());
        }
    }

    pub fn add_peer(&mut self, peer: &Peer) {
        if peer.resource().is_some_and(|named| !named.is_staged()) {
            self.peers.insert(peer.to_string());
        }
    }

    pub fn add_list(&mut self, word: &str) {
        self.lists.insert(word.to_owned());
        self.need(Dataset::PrefixLists);
    }

    pub fn add_interface(&mut self, interface: &InterfaceId) {
        self.interfaces.insert(interface.clone());
        self.need(Dataset::Interfaces);
    }

    /// Asks for a dataset without which the read fails.
    pub fn need(&mut self, dataset: Dataset) {
        self.datasets.insert(dataset);
        self.needed.insert(dataset);
    }

    pub fn has(&self, dataset: Dataset) -> bool {
        let names_a_vpc =
            || matches!(&self.groups, GroupsToRead::Named(words) if words.iter().any(|word| word.contains('/')));
        self.datasets.contains(&dataset) || (dataset == Dataset::Vpcs && names_a_vpc())
    }

    pub fn wants_rules_of(&self, group: &Group) -> bool {
        match &self.groups {
            GroupsToRead::All => true,
            GroupsToRead::Named(words) => {
                words.contains(group.id.as_str())
                    || words.iter().any(|word| {
                        word.eq_ignore_ascii_case(group.id.as_str())
                            || possible_names(word).any(|name| name.eq_ignore_ascii_case(&group.name))
                    })
            }
        }
    }
}

/// Whether a rule that the line would add may share traffic with this one. A peer whose addresses are unknown may.
fn may_overlap(line: &RuleLine, key: &RuleKey) -> bool {
    let is_apart = |peer: &PeerSpec| match (peer, &key.peer) {
        (PeerSpec::Known(Peer::Net(new), _), Peer::Net(old)) => !new.contains(old) && !old.contains(new),
        (PeerSpec::Known(Peer::Net(_), _), Peer::Group(_)) => true,
        _ => false,
    };
    let shares_ports =
        |traffic| Interval::of_traffic(traffic).intersection(Interval::of_traffic(key.traffic)).is_some();
    line.direction == key.direction
        && line.traffic.iter().copied().any(shares_ports)
        && !line.peers.iter().all(is_apart)
}
