//! A managed prefix list: ranges that many rules can share.

use std::collections::BTreeMap;
use std::fmt;

use ipnet::IpNet;

use super::text::contains_ignoring_case;
use super::text::equals_ignoring_case;
use super::{AccountId, Family, Known, PrefixListId, Tags};

/// One range of a prefix list.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ListEntry {
    pub net: IpNet,
    pub description: Option<String>,
}

impl ListEntry {
    /// Descriptions are trimmed, and blank means none.
    pub fn new(net: IpNet, description: &str) -> Self {
        let description = description.trim();
        Self { net, description: (!description.is_empty()).then(|| description.to_owned()) }
    }

    pub fn description_text(&self) -> &str {
        self.description.as_deref().unwrap_or_default()
    }
}

impl fmt::Display for ListEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.net.fmt(f)?;
        if let Some(description) = &self.description {
            write!(f, " \"{description}\"")?;
        }
        Ok(())
    }
}

/// EC2 changes a list in the background, and takes one change at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum ListState {
    #[default]
    Ready,
    Busy,
    /// The last change failed, for this reason. The list is as it was, and takes the next.
    Failed(String),
}

/// A prefix list, which this account, another or AWS may own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PrefixList {
    pub id: PrefixListId,
    pub name: String,
    pub family: Family,
    /// Absent on the lists that AWS manages.
    pub max_entries: Option<u32>,
    /// In order.
    pub entries: Known<Vec<IpNet>>,
    pub descriptions: BTreeMap<IpNet, String>,
    pub owner: Option<AccountId>,
    pub is_filled_by_ipam: bool,
    pub version: Option<i64>,
    pub state: ListState,
    pub tags: Tags,
    /// What uses it beyond this account's groups: route tables, and whatever other accounts have.
    pub other_users: Known<Vec<String>>,
}

impl PrefixList {
    /// AWS's quota.
    pub const MOST_ENTRIES: u32 = 1000;

    pub fn with_entries(self, entries: impl IntoIterator<Item = ListEntry>) -> Self {
        let entries: BTreeMap<_, _> = entries.into_iter().map(|entry| (entry.net, entry.description)).collect();
        let nets = Known::Read(entries.keys().copied().collect());
        let descriptions = entries.into_iter().filter_map(|(net, text)| Some((net, text?))).collect();
        Self { entries: nets, descriptions, ..self }
    }

    /// The entries whose description has this text, which must be in lower case.
    pub fn entries_mentioning<'a>(&'a self, text: &'a str) -> impl Iterator<Item = ListEntry> + 'a {
        let described =
            self.descriptions.iter().filter(move |(_, description)| contains_ignoring_case(description, text));
        described.map(|(net, description)| ListEntry::new(*net, description))
    }

    /// Those that were read.
    pub fn nets(&self) -> &[IpNet] {
        self.entries.get().map_or(&[], Vec::as_slice)
    }

    pub fn has(&self, net: &IpNet) -> bool {
        self.nets().binary_search(net).is_ok()
    }

    pub fn entry(&self, net: &IpNet) -> Option<ListEntry> {
        self.has(net).then(|| ListEntry { net: *net, description: self.descriptions.get(net).cloned() })
    }

    pub fn all_entries(&self) -> impl Iterator<Item = ListEntry> {
        self.nets().iter().map(|net| ListEntry { net: *net, description: self.descriptions.get(net).cloned() })
    }

    pub fn put(&mut self, entry: &ListEntry) {
        if let Known::Read(nets) = &mut self.entries
            && let Err(place) = nets.binary_search(&entry.net)
        {
            nets.insert(place, entry.net);
            if let Some(description) = &entry.description {
                self.descriptions.insert(entry.net, description.clone());
            }
        }
    }

    pub fn take(&mut self, net: &IpNet) {
        if let Known::Read(nets) = &mut self.entries {
            nets.retain(|other| other != net);
            self.descriptions.remove(net);
        }
    }

    pub fn size(&self) -> u32 {
        self.max_entries.unwrap_or_default()
    }

    /// By its ID or its name, in any letter case.
    pub fn is_called(&self, word: &str) -> bool {
        word.eq_ignore_ascii_case(self.id.as_str()) || equals_ignoring_case(&self.name, word)
    }

    pub fn is_aws(&self) -> bool {
        self.name.starts_with("com.amazonaws.")
    }

    /// Why `account` cannot change it, if it cannot.
    pub fn why_read_only(&self, account: Option<&AccountId>) -> Option<String> {
        if self.is_aws() {
            return Some("AWS owns it".to_owned());
        }
        if let Some(owner) = &self.owner
            && account.is_some_and(|own| own != owner)
        {
            return Some(format!("account {owner} owns it"));
        }
        self.is_filled_by_ipam.then(|| "an IPAM resolver fills it".to_owned())
    }

    pub fn has_same_name_as(&self, other: &PrefixList) -> bool {
        self.name.eq_ignore_ascii_case(&other.name) && (self.owner.is_none() || self.owner == other.owner)
    }
}
