//! The hash behind edit IDs, the placeholders of new resources, and idempotency tokens.
//!
//! People and files hold on to these values, so the encoding is defined here and must never change. It is a sequence of
//! fields. A field is its length in bytes, as a big-endian 64-bit number, followed by its UTF-8 text. A list is a field
//! with its length in decimal, followed by its items, and an optional value is a list of at most one item. The first
//! field says what is being hashed. The result is the first eight bytes of the SHA-256, read as a big-endian number.

use std::fmt::Display;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::{AclChange, AclOp, AttachmentChange, Change, GroupOp, ListOp, MarkChange, RuleOp};
use crate::model::{Family, Group, ListEntry, LiveRule, PrefixList, Rule, Tags, Traffic};

pub(super) fn of_edit(change: &Change, staged_at: Timestamp) -> u64 {
    let mut encoder = Encoder::new("edit");
    encoder.field(staged_at.as_nanosecond());
    encoder.field(change.resource());
    match change {
        Change::Rule(change) => encoder.rule_op(&change.op),
        Change::Group(change) => encoder.group_op(&change.op),
        Change::List(change) => encoder.list_op(&change.op),
        Change::Attachment(change) => encoder.attachment(change),
        Change::Acl(change) => encoder.acl_change(change),
        Change::Mark(change) => encoder.mark_change(change),
    }
    encoder.finish()
}

/// For the placeholder ID of a new group. EC2 ignores the letter case of a group's name.
pub(super) fn of_new_group(group: &Group) -> u64 {
    let mut encoder = Encoder::new("new group");
    encoder.field(group.name.to_ascii_lowercase());
    encoder.list(&group.vpc);
    encoder.finish()
}

/// For the placeholder ID of a new prefix list.
pub(super) fn of_new_list(list: &PrefixList) -> u64 {
    let mut encoder = Encoder::new("new list");
    encoder.field(list.name.to_ascii_lowercase());
    encoder.finish()
}

/// For the client token of CreateManagedPrefixList. Without the time, AWS would answer a second creation of the same
/// list with the first list, even if that has been deleted since.
pub(super) fn of_list_creation(list: &PrefixList, staged_at: Timestamp) -> u64 {
    let mut encoder = Encoder::new("client token");
    encoder.field(staged_at.as_nanosecond());
    encoder.prefix_list(list);
    encoder.finish()
}

struct Encoder {
    hasher: Sha256,
}

impl Encoder {
    fn new(subject: &str) -> Self {
        let mut encoder = Self { hasher: Sha256::new() };
        encoder.field(subject);
        encoder
    }

    fn finish(self) -> u64 {
        let mut first_bytes = [0; 8];
        first_bytes.copy_from_slice(&self.hasher.finalize()[..8]);
        u64::from_be_bytes(first_bytes)
    }

    fn field(&mut self, value: impl Display) {
        let text = value.to_string();
        self.hasher.update((text.len() as u64).to_be_bytes());
        self.hasher.update(text);
    }

    fn list(&mut self, items: impl IntoIterator<Item = impl Display>) {
        let items: Vec<_> = items.into_iter().collect();
        self.field(items.len());
        for item in items {
            self.field(item);
        }
    }

    fn tags(&mut self, tags: &Tags) {
        self.list(tags.iter().flat_map(|(key, value)| [key, value]));
    }

    fn traffic(&mut self, traffic: Traffic) {
        self.field(traffic.protocol());
        self.list(traffic.wire_ports().into_iter().flat_map(|(from, to)| [from, to]));
    }

    fn rule(&mut self, rule: &Rule) {
        self.field(rule.key.direction);
        self.traffic(rule.key.traffic);
        self.field(&rule.key.peer);
        self.list(&rule.peer_account);
        self.list(&rule.description);
        self.tags(&rule.tags);
    }

    fn live_rule(&mut self, live: &LiveRule) {
        self.field(&live.id);
        self.rule(&live.rule);
    }

    fn rule_op(&mut self, op: &RuleOp) {
        match op {
            RuleOp::Add(rule) => {
                self.field("add");
                self.rule(rule);
            }
            RuleOp::Update { before, after } => {
                self.field("update");
                self.live_rule(before);
                self.rule(after);
            }
            RuleOp::Remove(before) => {
                self.field("remove");
                self.live_rule(before);
            }
        }
    }

    fn group(&mut self, group: &Group) {
        self.field(&group.name);
        self.field(&group.description);
        self.list(&group.vpc);
        self.tags(&group.tags);
        self.field(group.live_rules().len());
        for live in group.live_rules() {
            self.live_rule(live);
        }
    }

    fn group_op(&mut self, op: &GroupOp) {
        match op {
            GroupOp::Create(group) => {
                self.field("create_group");
                self.group(group);
            }
            GroupOp::Delete(group) => {
                self.field("delete_group");
                self.group(group);
            }
            GroupOp::Tag { before, after } => {
                self.field("tag_group");
                self.tags(before);
                self.tags(after);
            }
        }
    }

    fn entry(&mut self, entry: &ListEntry) {
        self.field(entry.net);
        self.list(&entry.description);
    }

    fn prefix_list(&mut self, list: &PrefixList) {
        self.field(&list.name);
        self.field(if list.family == Family::V4 { "ipv4" } else { "ipv6" });
        self.field(list.size());
        self.tags(&list.tags);
        self.field(list.nets().len());
        for entry in list.all_entries() {
            self.entry(&entry);
        }
    }

    fn list_op(&mut self, op: &ListOp) {
        match op {
            ListOp::Create(list) => {
                self.field("create_list");
                self.prefix_list(list);
            }
            ListOp::Delete(list) => {
                self.field("delete_list");
                self.prefix_list(list);
            }
            ListOp::Resize { before, after } => {
                self.field("resize_list");
                self.field(before);
                self.field(after);
            }
            ListOp::Add(entry) => {
                self.field("add_entry");
                self.entry(entry);
            }
            ListOp::Remove(entry) => {
                self.field("remove_entry");
                self.entry(entry);
            }
        }
    }

    fn attachment(&mut self, change: &AttachmentChange) {
        self.field("set_groups");
        self.list(&change.before);
        self.list(&change.after);
        self.field(change.is_exclusive);
    }

    fn acl_change(&mut self, change: &AclChange) {
        self.field(match change.op {
            AclOp::Block => "block",
            AclOp::Restore => "restore_block",
            AclOp::Remove => "unblock",
        });
        self.field(change.entry.number);
        self.field(change.entry.direction);
        self.field(change.entry.allows);
        self.traffic(change.entry.traffic);
        self.field(change.entry.net);
        // A block without an end has no such field.
        if let Some(until) = change.until {
            self.field(until.as_second());
        }
    }

    fn mark_change(&mut self, change: &MarkChange) {
        self.field("mark");
        for marks in [&change.before, &change.after] {
            self.list(marks.iter().flat_map(|(key, value)| [key, value]));
        }
    }
}

/// The expected values were worked out from the description above with Python's hashlib.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Edit;
    use crate::model::{GroupId, VpcId};
    use crate::testing::{noon, rule};

    fn offices() -> PrefixList {
        let entry = ListEntry::new("192.0.2.0/24".parse().unwrap(), "Berlin");
        PrefixList { name: "Offices".to_owned(), max_entries: Some(5), ..PrefixList::default() }.with_entries([entry])
    }

    #[test]
    fn an_edits_id_is_pinned() {
        let addition = RuleOp::Add(rule("in tcp 22 10.0.0.0/8 \"office\""));
        let change = Change::of_rule(&GroupId::new("sg-0123abcd"), addition);
        assert_eq!(Edit::new(change, noon()).id().to_string(), "eb1920fc9f5b2");
    }

    #[test]
    fn the_placeholder_of_a_new_group_is_pinned() {
        let group = Group { name: "Web".to_owned(), vpc: Some(VpcId::new("vpc-00000001")), ..Group::default() };
        assert_eq!(of_new_group(&group), 0xaf76_5522_fcaf_7286);
    }

    #[test]
    fn the_placeholder_of_a_new_list_is_pinned() {
        assert_eq!(of_new_list(&offices()), 0x9c92_d372_c4f7_bd81);
    }

    #[test]
    fn the_client_token_of_a_new_list_is_pinned() {
        assert_eq!(of_list_creation(&offices(), noon()), 0xfb1a_1b53_2d29_b465);
    }
}
