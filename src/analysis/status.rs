//! Everything at a site that is not meant to stay, going by AWS alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ipnet::IpNet;
use jiff::Timestamp;

use super::access_path::AccessPart;
use super::colleagues;
use super::waiver::Waiver;
use crate::model::marks::{FormerGroups, Note};
use crate::model::{Acl, AclId, Direction, Group, GroupId, Interface, LiveRule, ResourceId, Snapshot, Tags};

/// What an item of the status is.
#[derive(Clone, Debug)]
pub enum Measure {
    Rule {
        group: GroupId,
        live: LiveRule,
    },
    /// The ACLs are all of one VPC.
    Block {
        acls: Vec<AclId>,
        net: IpNet,
    },
    /// The mark of a block that someone has mistyped, by its key.
    UnreadableBlock {
        acl: AclId,
        key: String,
    },
    Isolation {
        interface: Box<Interface>,
        former: Option<FormerGroups>,
    },
    /// With every resource that has its mark.
    WaitingRun {
        key: String,
        resources: Vec<ResourceId>,
        added: Vec<AccessPart>,
    },
    Waiver {
        group: GroupId,
        rule: Option<LiveRule>,
        code: String,
        why: String,
    },
}

#[derive(Clone, Debug)]
pub struct StatusItem {
    pub measure: Measure,
    /// `None` if an earlier version made it, or someone who could not tag.
    pub note: Option<Note>,
    pub until: Option<Timestamp>,
    /// Its time is up, or its tag is mistyped so that its time will never be up.
    pub is_overdue: bool,
}

impl StatusItem {
    fn new(measure: Measure, note: Option<Note>, until: Option<Timestamp>, now: Timestamp) -> Self {
        Self { measure, note, until, is_overdue: until.is_some_and(|until| until <= now) }
    }

    /// What is most pressing has the lowest rank.
    pub fn rank(&self) -> (u8, Option<Timestamp>) {
        let of_kind = match self.measure {
            _ if self.is_overdue => 0,
            Measure::WaitingRun { .. } => 1,
            Measure::Isolation { .. } => 2,
            Measure::Block { .. } | Measure::UnreadableBlock { .. } => 3,
            Measure::Rule { .. } => 4,
            Measure::Waiver { .. } => 5,
        };
        (of_kind, self.until)
    }
}

/// The most pressing first. A block has an item for each ACL.
pub fn all(snapshot: &Snapshot, now: Timestamp) -> Vec<StatusItem> {
    let mut items = expiring(snapshot, now);
    items.extend(isolations(snapshot, now));
    items.extend(waiting_runs(snapshot, now));
    for group in snapshot.groups_by_name() {
        items.extend(waivers(group, None, now));
        for live in group.live_rules() {
            items.extend(waivers(group, Some(live), now));
        }
    }
    items.sort_by_key(StatusItem::rank);
    items
}

/// The temporary rules and the blocks, with those that only a search by tags has found.
pub fn expiring(snapshot: &Snapshot, now: Timestamp) -> Vec<StatusItem> {
    let mut items = Vec::new();
    for group in snapshot.groups() {
        items.extend(group.live_rules().iter().filter_map(|live| temporary_rule(&group.id, live, now)));
    }
    for (group, live) in &snapshot.temporary.rules {
        if snapshot.group(group).is_none_or(|group| !group.rules.is_read()) {
            items.extend(temporary_rule(group, live, now));
        }
    }
    for acl in acls_of(snapshot) {
        items.extend(blocks(acl, now));
    }
    items
}

fn acls_of(snapshot: &Snapshot) -> &[Acl] {
    if snapshot.acls.is_read() { snapshot.all_acls() } else { &snapshot.temporary.acls }
}

fn temporary_rule(group: &GroupId, live: &LiveRule, now: Timestamp) -> Option<StatusItem> {
    let tags = &live.rule.tags;
    let is_mistyped = tags.unreadable_expiry().is_some();
    if tags.expiry().is_none() && !is_mistyped {
        return None;
    }
    let measure = Measure::Rule { group: group.clone(), live: live.clone() };
    let item = StatusItem::new(measure, Note::find(tags.marks(), Note::KEY), tags.expiry(), now);
    Some(StatusItem { is_overdue: item.is_overdue || is_mistyped, ..item })
}

/// Denies without a mark count if they look like the work of `block`, which an earlier version did not mark.
fn blocks(acl: &Acl, now: Timestamp) -> Vec<StatusItem> {
    let block = |net| Measure::Block { acls: vec![acl.id.clone()], net };
    let mut items = Vec::new();
    for mark in acl.marked_blocks() {
        items.push(StatusItem::new(block(mark.net), Some(mark.note), mark.until, now));
    }

    let unmarked = |direction| -> BTreeSet<IpNet> {
        let denies = acl.entries.iter().filter(|entry| entry.is_block() && entry.direction == direction);
        denies.filter(|entry| acl.mark_on(entry).is_none()).map(|entry| entry.net).collect()
    };
    for net in unmarked(Direction::In).intersection(&unmarked(Direction::Out)) {
        items.push(StatusItem::new(block(*net), None, None, now));
    }

    for key in acl.unreadable_block_marks() {
        let measure = Measure::UnreadableBlock { acl: acl.id.clone(), key: key.to_owned() };
        items.push(StatusItem { measure, note: None, until: None, is_overdue: true });
    }
    items
}

fn isolations(snapshot: &Snapshot, now: Timestamp) -> Vec<StatusItem> {
    let mut items = Vec::new();
    for (group, interface) in snapshot.isolations() {
        let former = FormerGroups::find(group, &interface.id);
        let measure = Measure::Isolation { interface: Box::new(interface.clone()), former };
        items.push(StatusItem::new(measure, Note::find(group.tags.marks(), Note::KEY), None, now));
    }
    items
}

fn waiting_runs(snapshot: &Snapshot, now: Timestamp) -> Vec<StatusItem> {
    let mut by_key: BTreeMap<String, StatusItem> = BTreeMap::new();
    for (resource, mark) in snapshot.waiting_marks() {
        let item = by_key.entry(mark.key.clone()).or_insert_with(|| StatusItem {
            measure: Measure::WaitingRun { key: mark.key.clone(), resources: Vec::new(), added: Vec::new() },
            until: Some(mark.until),
            is_overdue: mark.is_overdue(now),
            note: Some(mark.note.clone()),
        });
        if let Measure::WaitingRun { resources, added, .. } = &mut item.measure {
            added.extend(colleagues::added_by(&resource, &mark, snapshot));
            resources.push(resource);
        }
    }
    by_key.into_values().collect()
}

/// Those in force on one rule, or without one on the group itself.
fn waivers(group: &Group, rule: Option<&LiveRule>, now: Timestamp) -> Vec<StatusItem> {
    let tags: &Tags = rule.map_or(&group.tags, |live| &live.rule.tags);
    let mut items = Vec::new();
    for code in tags.iter().filter_map(|(key, _)| Waiver::code_in_key(key)) {
        let key = rule.map(|live| &live.rule.key);
        let Some(Waiver { why, until, .. }) = Waiver::find(tags, code, &group.id, key, now) else { continue };
        let measure = Measure::Waiver { group: group.id.clone(), rule: rule.cloned(), code: code.to_owned(), why };
        items.push(StatusItem::new(measure, Note::find(tags.marks(), &Note::key_for_waiver(code)), until, now));
    }
    items
}

/// Makes one item of a block that several ACLs of a VPC have.
pub fn by_vpc(items: Vec<StatusItem>, snapshot: &Snapshot) -> Vec<StatusItem> {
    let vpc_of = |id: &AclId| acls_of(snapshot).iter().find(|acl| acl.id == *id).map(|acl| acl.vpc.clone());
    let mut joined: Vec<StatusItem> = Vec::new();
    let mut positions = HashMap::new();
    for item in items {
        let Measure::Block { acls, net } = &item.measure else {
            joined.push(item);
            continue;
        };
        let key = (acls.first().and_then(vpc_of), *net, item.until, item.note.clone());
        let position = *positions.entry(key).or_insert(joined.len());
        match joined.get_mut(position) {
            Some(StatusItem { measure: Measure::Block { acls: earlier, .. }, .. }) => earlier.extend_from_slice(acls),
            _ => joined.push(item),
        }
    }
    joined
}
