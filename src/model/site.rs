//! Where edits go. Every plan, permit, draft and journal names its site, and is good for no other.

use std::collections::BTreeSet;
use std::fmt;

use super::AccountId;
use super::text::count;

/// One account and region, at one endpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    pub account: AccountId,
    pub region: String,
    /// An override, without a slash at the end.
    pub endpoint: Option<String>,
}

impl Site {
    pub fn new(account: AccountId, region: &str, endpoint: Option<&str>) -> Self {
        Self { account, region: region.to_owned(), endpoint: endpoint.map(|url| url.trim_end_matches('/').to_owned()) }
    }

    /// `3 accounts and 2 regions`. Users do not know the word "site".
    pub fn count<'a>(sites: impl IntoIterator<Item = &'a Site>) -> String {
        let mut accounts = BTreeSet::new();
        let mut regions = BTreeSet::new();
        for site in sites {
            accounts.insert(&site.account);
            regions.insert(&site.region);
        }
        match (accounts.len(), regions.len()) {
            (accounts, 0 | 1) => count(accounts, "account"),
            (1, regions) => count(regions, "region"),
            (accounts, regions) => format!("{accounts} accounts and {regions} regions"),
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "account {}, {}", self.account, self.region)?;
        if let Some(url) = &self.endpoint {
            write!(f, " at {url}")?;
        }
        Ok(())
    }
}

/// The regions that are commonly known, each with where it is.
pub fn regions() -> impl Iterator<Item = (&'static str, &'static str)> {
    let rows = include_str!("../../assets/regions.txt").lines().filter(|line| !line.starts_with('#'));
    rows.filter_map(|row| row.split_once(' ')).map(|(name, place)| (name, place.trim()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LabelColor {
    Red,
    Yellow,
    Green,
    Blue,
    Magenta,
    Cyan,
}

/// A site as people know it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SiteName {
    pub site: Site,
    pub profile: Option<String>,
    /// From the config, or else the organisation's name for the account.
    pub label: Option<String>,
    pub color: Option<LabelColor>,
}

impl SiteName {
    /// What people call the account, if not by its number.
    pub fn nickname(&self) -> Option<&str> {
        self.label.as_deref().or(self.profile.as_deref())
    }

    /// The order in which sites are listed, and applied.
    pub fn rank(&self) -> (String, Site) {
        (self.nickname().unwrap_or_default().to_lowercase(), self.site.clone())
    }
}

impl fmt::Display for SiteName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(nickname) = self.nickname() {
            write!(f, "{nickname} ")?;
        }
        write!(f, "{} {}", self.site.account, self.site.region)
    }
}
