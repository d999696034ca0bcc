//! What uses a group. A lookup that failed makes the answer "unknown", never "unused".

use std::collections::HashMap;

use crate::model::{Dataset, Group, GroupId, Interface, LaunchTemplate, LiveRule, RemoteUse, Snapshot};

/// What a verdict of "unused" does not cover.
pub fn not_checked(snapshot: &Snapshot) -> String {
    let older = if snapshot.launch_templates.is_read() { "older versions of " } else { "" };
    format!("{older}launch templates, stopped services and other accounts' interfaces")
}

/// For each group, the rules of other groups that refer to it.
type References<'a> = HashMap<&'a GroupId, Vec<(&'a Group, &'a LiveRule)>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Used,
    Unused,
    Unknown,
}

pub struct Usage<'a> {
    pub interfaces: Option<Vec<&'a Interface>>,
    pub referenced_by: Vec<(&'a Group, &'a LiveRule)>,
    pub remote: Vec<&'a RemoteUse>,
    pub templates: Vec<&'a LaunchTemplate>,
    /// The lookups that failed or were not made.
    pub unknown: Vec<&'static str>,
}

impl Usage<'_> {
    pub fn verdict(&self) -> Verdict {
        let has_interfaces = self.interfaces.as_ref().is_some_and(|interfaces| !interfaces.is_empty());
        if has_interfaces || !self.referenced_by.is_empty() || !self.remote.is_empty() || !self.templates.is_empty() {
            Verdict::Used
        } else if self.unknown.is_empty() {
            Verdict::Unused
        } else {
            Verdict::Unknown
        }
    }
}

/// Answers for many groups from one pass over the rules.
pub struct UsageIndex<'a> {
    snapshot: &'a Snapshot,
    references: References<'a>,
    has_every_rule: bool,
}

impl<'a> UsageIndex<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut references: HashMap<_, Vec<_>> = HashMap::new();
        for group in snapshot.groups() {
            for live in group.live_rules() {
                if let Some(peer) = live.rule.key.peer.group().filter(|peer| **peer != group.id) {
                    references.entry(peer).or_default().push((group, live));
                }
            }
        }
        Self { snapshot, references, has_every_rule: snapshot.has_every_rule() }
    }

    pub fn of(&self, group: &GroupId) -> Usage<'a> {
        let interfaces = self.snapshot.interfaces_of(group);
        let remote_uses = self.snapshot.remote_uses.get().map(|uses| uses.as_slice());
        let lookups = [
            (interfaces.is_some(), "network interfaces"),
            (self.has_every_rule, "the rules of other groups"),
            (remote_uses.is_some(), "references from other VPCs"),
            // Files from before they were looked at, and from the AWS CLI, never hold them.
            (self.snapshot.launch_templates.failure().is_none(), Dataset::LaunchTemplates.name()),
        ];
        let name = self.snapshot.group(group).map(|group| group.name.as_str());
        let templates = self.snapshot.launch_templates.get().into_iter().flat_map(|templates| templates.iter());
        let names_it = |word: &String| word == group.as_str() || Some(word.as_str()) == name;
        Usage {
            interfaces,
            referenced_by: self.references.get(group).cloned().unwrap_or_default(),
            remote: remote_uses.into_iter().flatten().filter(|remote| remote.group == *group).collect(),
            templates: templates.filter(|template| template.groups.iter().any(names_it)).collect(),
            unknown: lookups.into_iter().filter(|(known, _)| !known).map(|(_, what)| what).collect(),
        }
    }
}
