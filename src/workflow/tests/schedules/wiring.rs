//! The oracle's part for what is not a rule: entries of lists, groups on interfaces and denies in ACLs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::oracle::{RunStyle, WriteAuthor, items};
use crate::demo::FakeRegion;

/// Of a group or a list, so that it compares across changes of ID.
pub fn name(id: &str, region: &FakeRegion) -> String {
    let list = || region.prefix_lists.iter().find(|list| list.id == id).map(|list| &list.name);
    region.groups.get(id).map(|group| &group.name).or_else(list).map_or(id.to_owned(), String::clone)
}

pub fn state(region: &FakeRegion) -> impl Iterator<Item = String> {
    let sizes = region.prefix_lists.iter().map(|list| format!("{} holds {}", list.name, list.max_entries));
    let named = |(holder, what): (String, String)| format!("{} has {}", name(&holder, region), name(&what, region));
    parts(region).into_iter().map(named).chain(sizes)
}

/// Each with the ID of what holds it, and spelled as a review would.
fn parts(region: &FakeRegion) -> BTreeSet<(String, String)> {
    let mut parts = BTreeSet::new();
    for list in &region.prefix_lists {
        let described = |cidr| list.descriptions.get(cidr).map(|text| format!(" \"{text}\"")).unwrap_or_default();
        parts.extend(list.entries.iter().map(|cidr| (list.id.clone(), format!("{cidr}{}", described(cidr)))));
    }
    for eni in &region.interfaces {
        parts.extend(eni.groups.iter().map(|group| (eni.id.clone(), group.clone())));
    }
    let denies = region.acls.iter().flat_map(|acl| &acl.entries).filter(|entry| entry.action == "deny");
    for entry in denies {
        let direction = if entry.egress { "out" } else { "in" };
        parts.insert((region.acls[0].id.clone(), format!("{direction} all {}", entry.cidr)));
    }
    parts
}

#[derive(Default)]
pub struct Wiring {
    /// What colleagues put there, and no run of this machine ever did.
    theirs: BTreeSet<(String, String)>,
    ours: BTreeSet<(String, String)>,
    /// Whether a run that changed any of it was to be kept or reverted.
    pub may_be_reverted: bool,
}

impl Wiring {
    pub fn begins(&mut self, review: &Value, style: RunStyle) {
        let is_wiring = |change: &Value| {
            ["pl-", "newlist-", "eni-"].iter().any(|start| change["group_id"].as_str().unwrap().starts_with(start))
        };
        self.may_be_reverted |= style == RunStyle::RevertedUnlessKept && items(review, "changes").iter().any(is_wiring);
    }

    pub fn sees(
        &mut self,
        writer: WriteAuthor,
        body: &str,
        before: &FakeRegion,
        after: &FakeRegion,
        review: Option<&Value>,
    ) {
        let was = parts(before);
        let is = parts(after);
        let new = is.difference(&was).cloned();
        if writer == WriteAuthor::Colleague {
            self.theirs.extend(new.filter(|part| !self.ours.contains(part)));
        } else {
            self.ours.extend(new);
        }
        let reviewed_changes = match (review, writer) {
            (Some(review), WriteAuthor::Sender) => items(review, "changes"),
            _ => &[],
        };
        for (holder, what) in self.theirs.difference(&is) {
            let last_word = what.split(' ').next_back().unwrap().trim_matches('"');
            let names_it = |change: &Value| {
                let is_gone = change["summary"].to_string().contains(last_word) || change["kind"] == "delete_list";
                change["group_id"] == *holder && is_gone
            };
            let was_seen = writer == WriteAuthor::Colleague || reviewed_changes.iter().any(names_it);
            assert!(was_seen, "{body} takes a colleague's {what} unseen");
        }
        self.theirs.retain(|part| is.contains(part));
        let is_behind_an_allow = after.acls[0].entries.iter().any(|entry| entry.action == "deny" && entry.number >= 4);
        assert!(!is_behind_an_allow, "{body} makes a deny that an allow comes before");
    }
}
