//! What the marks in AWS tell of runs that wait to be kept on other machines.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::UnconfirmedAccess;
use super::access::Unconfirmed;
use super::access_path::AccessPart;
use crate::model::marks::{TouchedParts, WaitingMark};
use crate::model::{GroupId, ResourceId, Snapshot, time};

impl UnconfirmedAccess {
    /// Casts doubt on whatever such a run may have added. `own_keys` are those of this machine's runs.
    pub fn add_colleagues(&mut self, snapshot: &Snapshot, own_keys: &BTreeSet<String>) {
        self.colleagues = snapshot.waiting_marks();
        self.colleagues.retain(|(_, mark)| !own_keys.contains(&mark.key));
        for (resource, mark) in self.colleagues.clone() {
            let doubt = Unconfirmed::Colleague(mark.until);
            for part in parts_of(&resource, snapshot) {
                if !mark.parts.may_include(&part.name()) {
                    continue;
                }
                match part {
                    AccessPart::Rule { group, rule } => self.add_rule(&group, &rule.key, doubt),
                    AccessPart::Entry { list, net } => self.add_entry(&list, net, doubt),
                    AccessPart::Attachment { group, .. } => {
                        self.attachments.insert(group, doubt);
                    }
                    AccessPart::Deny { .. } => {}
                }
            }
        }
    }

    pub fn colleagues_at(&self, resource: &ResourceId) -> impl Iterator<Item = &WaitingMark> {
        self.colleagues.iter().filter(move |(marked, _)| marked == resource).map(|(_, mark)| mark)
    }

    /// The groups that lack a rule which a colleague's run has touched, each with that run's mark.
    pub fn colleagues_who_removed_rules(&self, snapshot: &Snapshot) -> Vec<(GroupId, WaitingMark)> {
        let mut found = Vec::new();
        for (resource, mark) in &self.colleagues {
            let present: Vec<String> = parts_of(resource, snapshot).iter().map(AccessPart::name).collect();
            if let Some(group) = resource.group()
                && mark.parts.may_go_beyond(&present)
            {
                found.push((group.clone(), mark.clone()));
            }
        }
        found
    }

    /// The colleague's run that may have added or removed this.
    pub fn colleague_behind(&self, part: &AccessPart) -> Option<WaitingMark> {
        self.colleagues_at(&part.resource()).find(|mark| mark.parts.may_include(&part.name())).cloned()
    }
}

/// What a waiting run has added or changed, as far as its mark tells. What it removed cannot be told.
pub fn added_by(resource: &ResourceId, mark: &WaitingMark, snapshot: &Snapshot) -> Vec<AccessPart> {
    let mut parts = parts_of(resource, snapshot);
    parts.retain(|part| mark.parts != TouchedParts::Any && mark.parts.may_include(&part.name()));
    parts
}

/// The parts that allow traffic.
fn parts_of(resource: &ResourceId, snapshot: &Snapshot) -> Vec<AccessPart> {
    match resource {
        ResourceId::Group(id) => {
            let rules = snapshot.group(id).into_iter().flat_map(|group| group.plain_rules());
            rules.map(|rule| AccessPart::Rule { group: id.clone(), rule: rule.clone() }).collect()
        }
        ResourceId::List(id) => {
            let nets = snapshot.prefix_list(id).into_iter().flat_map(|list| list.nets());
            nets.map(|net| AccessPart::Entry { list: id.clone(), net: *net }).collect()
        }
        ResourceId::Interface(id) => {
            let groups = snapshot.interface(id).into_iter().flat_map(|interface| &interface.groups);
            groups.map(|group| AccessPart::Attachment { interface: id.clone(), group: group.clone() }).collect()
        }
        ResourceId::Acl(_) => Vec::new(),
    }
}

/// What will become of a colleague's run, and what to do about it. `resource` is one that has its mark.
pub fn outlook(resource: &ResourceId, mark: &WaitingMark, now: Timestamp) -> String {
    let by = &mark.note.by;
    let until = time::rfc3339(mark.until);
    if mark.is_overdue(now) {
        format!(
            "The timer ran out at {until}, but {by}'s machine has not reported back. If it is off and comes on again, it \
             may still revert the change. If {by} says that it will not, run: dismiss {resource}"
        )
    } else {
        format!("The change will be reverted at {until}, unless {by} keeps it")
    }
}
