//! The mark on a network ACL that says which of its deny rules `block` made. An ACL rule can have no tags of its own.

use std::collections::BTreeMap;

use ipnet::IpNet;
use jiff::Timestamp;

use super::{Note, Terms};
use crate::model::{Acl, AclEntry, Direction, time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockMark {
    pub net: IpNet,
    /// With these, a mark that was left behind cannot claim a deny rule that someone else makes later.
    pub numbers: BTreeMap<Direction, i32>,
    pub until: Option<Timestamp>,
    pub note: Note,
}

impl BlockMark {
    pub const PREFIX: &str = "sgtui:block:";

    pub fn key(net: IpNet) -> String {
        format!("{}{net}", Self::PREFIX)
    }

    pub fn parse(key: &str, value: &str) -> Option<Self> {
        let net = key.strip_prefix(Self::PREFIX)?.parse().ok()?;
        let terms = Terms::parse(value)?;
        let mut numbers = BTreeMap::new();
        for direction in Direction::BOTH {
            if let Some(number) = terms.get(&direction.to_string()) {
                numbers.insert(direction, number.parse().ok()?);
            }
        }
        let until = terms.get("until").map(str::parse).transpose().ok()?;
        Some(Self { net, numbers, until, note: terms.note()? })
    }

    pub fn value(&self) -> String {
        let mut terms: Vec<String> =
            self.numbers.iter().map(|(direction, number)| format!("{direction}={number}")).collect();
        terms.extend(self.until.map(|until| format!("until={}", time::rfc3339(until))));
        self.note.value_with(&terms)
    }

    pub fn claims(&self, entry: &AclEntry) -> bool {
        entry.is_block() && entry.net == self.net && self.numbers.get(&entry.direction) == Some(&entry.number)
    }

    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= now)
    }
}

impl Acl {
    /// The marks that can be read, whether or not their deny rules are still there.
    pub fn block_marks(&self) -> impl Iterator<Item = BlockMark> {
        self.tags.marks().iter().filter_map(|(key, value)| BlockMark::parse(key, value))
    }

    /// The marks that have a deny rule left.
    pub fn marked_blocks(&self) -> impl Iterator<Item = BlockMark> {
        self.block_marks().filter(|mark| self.entries.iter().any(|entry| mark.claims(entry)))
    }

    pub fn marked_block_of(&self, net: IpNet) -> Option<BlockMark> {
        self.marked_blocks().find(|mark| mark.net == net)
    }

    pub fn mark_on(&self, entry: &AclEntry) -> Option<BlockMark> {
        self.block_marks().find(|mark| mark.claims(entry))
    }

    /// The keys of the marks that someone has mistyped, or that a later version wrote.
    pub fn unreadable_block_marks(&self) -> impl Iterator<Item = &str> {
        let marks = self.tags.marks().iter().filter(|(key, _)| key.starts_with(BlockMark::PREFIX));
        marks.filter(|(key, value)| BlockMark::parse(key, value).is_none()).map(|(key, _)| key.as_str())
    }
}
