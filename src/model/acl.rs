//! A network ACL: numbered entries at the edge of some subnets, of which the lowest that matches decides.

use std::fmt;

use ipnet::IpNet;

use super::{AccountId, AclId, Direction, Family, Tags, Traffic, VpcId};

/// A network ACL, with the subnets that it guards.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Acl {
    pub id: AclId,
    pub vpc: Option<VpcId>,
    pub owner: Option<AccountId>,
    /// A new subnet gets this one.
    pub is_default: bool,
    pub subnets: Vec<String>,
    pub entries: Vec<AclEntry>,
    pub tags: Tags,
}

/// One numbered rule of a network ACL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AclEntry {
    pub number: i32,
    pub direction: Direction,
    pub allows: bool,
    pub traffic: Traffic,
    pub net: IpNet,
}

impl AclEntry {
    /// EC2's number for the final entry that denies everything. The IPv6 one follows it.
    pub const FINAL: i32 = 32767;

    /// Whether it is of the sort that `block` makes.
    pub fn is_block(&self) -> bool {
        !self.allows && self.traffic == Traffic::All && self.number < Self::FINAL
    }
}

impl fmt::Display for AclEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { number, direction, traffic, net, .. } = self;
        let action = if self.allows { "allow" } else { "deny" };
        write!(f, "{action} {direction} {traffic} {net} at {number}")
    }
}

impl Acl {
    pub fn at(&self, direction: Direction, number: i32) -> Option<&AclEntry> {
        self.entries.iter().find(|entry| entry.direction == direction && entry.number == number)
    }

    /// The entries of one direction and family, without the final deny.
    pub fn entries_for(&self, direction: Direction, family: Family) -> impl Iterator<Item = &AclEntry> {
        self.entries.iter().filter(move |entry| {
            entry.direction == direction && Family::of(&entry.net) == family && entry.number < AclEntry::FINAL
        })
    }

    pub fn first_allow(&self, direction: Direction, family: Family) -> i32 {
        let allows = self.entries_for(direction, family).filter(|entry| entry.allows);
        allows.map(|entry| entry.number).min().unwrap_or(AclEntry::FINAL)
    }

    /// The free numbers ahead of every allow, lowest first.
    pub fn free_numbers(&self, direction: Direction, family: Family) -> impl Iterator<Item = i32> {
        (1..self.first_allow(direction, family)).filter(move |number| self.at(direction, *number).is_none())
    }

    /// The entries that deny all of `net` ahead of every allow.
    pub fn blocks_of(&self, direction: Direction, net: IpNet) -> impl Iterator<Item = &AclEntry> {
        let first_allow = self.first_allow(direction, Family::of(&net));
        self.entries_for(direction, Family::of(&net))
            .filter(move |entry| entry.is_block() && entry.number < first_allow && entry.net.contains(&net))
    }
}
