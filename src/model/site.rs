//! Where edits go. Every plan, permit, draft and journal names its site, and is good for no other.

use std::fmt;

use super::AccountId;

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
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "account {}, {}", self.account, self.region)?;
        self.endpoint.as_ref().map_or(Ok(()), |url| write!(f, " at {url}"))
    }
}

/// The regions that are commonly known, each with where it is.
pub fn regions() -> impl Iterator<Item = (&'static str, &'static str)> {
    let rows = include_str!("../../assets/regions.txt").lines().filter(|line| !line.starts_with('#'));
    rows.filter_map(|row| row.split_once(' ')).map(|(name, place)| (name, place.trim()))
}
