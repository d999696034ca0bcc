//! Builds a snapshot of what the plan saw in AWS.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::analysis::ownership::{Part, PartKey};
use crate::model::{
    Acl, Family, Group, Interface, Interfaces, Known, ListEntry, LiveRule, PrefixList, PrefixListId, ResourceId,
    RuleId, Snapshot, Tags, VpcId,
};
use crate::terraform::attributes::Fields;

/// What the plan shows of one group, list, network ACL or interface.
#[derive(Default)]
pub struct Seen {
    pub name: Option<String>,
    tags: Tags,
    vpc: Option<VpcId>,
    max_entries: Option<u32>,
    family: Family,
    subnets: Vec<String>,
    pub parts: BTreeMap<PartKey, (Part, Option<RuleId>)>,
}

impl Seen {
    pub fn describe(&mut self, address: &str, fields: Fields) {
        self.name = Some(fields.text("name").unwrap_or(address).to_owned());
        self.tags = tags_in(fields);
        self.vpc = fields.text("vpc_id").map(VpcId::new);
        self.max_entries = fields.number("max_entries").map(i32::unsigned_abs);
        self.family = if fields.text("address_family") == Some("IPv6") { Family::V6 } else { Family::V4 };
        self.subnets = fields.texts("subnet_ids").map(str::to_owned).collect();
    }

    pub fn add(&mut self, part: Part, id: Option<RuleId>) {
        let known = self.parts.entry(part.key.clone()).or_insert((part, None));
        known.1 = known.1.take().or(id);
    }

    fn name_or(&self, id: &str) -> String {
        self.name.clone().unwrap_or_else(|| id.to_owned())
    }

    pub fn into_group(self, id: &crate::model::GroupId) -> Group {
        let mut rules = Vec::new();
        for (number, (part, id)) in (0..).zip(self.parts.values()) {
            rules.extend(part.as_rule().map(|rule| LiveRule::new(id.clone().unwrap_or(RuleId::Unnamed(number)), rule)));
        }
        Group { id: id.clone(), name: self.name_or(id.as_str()), vpc: self.vpc, tags: self.tags, ..Group::default() }
            .with_rules(rules)
    }

    pub fn into_list(self, id: &PrefixListId) -> PrefixList {
        let entry = |(part, _): &(Part, _)| match part.key {
            PartKey::Entry(net) => Some(ListEntry::new(net, &part.description)),
            _ => None,
        };
        let list = PrefixList {
            id: id.clone(),
            name: self.name_or(id.as_str()),
            family: self.family,
            max_entries: self.max_entries.or(Some(PrefixList::MOST_ENTRIES)),
            ..PrefixList::default()
        };
        list.with_entries(self.parts.values().filter_map(entry))
    }
}

/// `tags_all` has the provider's default tags too, but is unknown for some new resources.
fn tags_in(fields: Fields) -> Tags {
    let pairs = ["tags_all", "tags"].into_iter().filter_map(|name| fields.0.get(name)?.as_object()).flatten();
    pairs.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect()
}

pub fn snapshot(seen: BTreeMap<ResourceId, Seen>) -> Snapshot {
    let mut snapshot = Snapshot::default();
    let mut lists = BTreeMap::new();
    let mut acls = Vec::new();
    let mut interfaces = Vec::new();
    for (resource, seen) in seen {
        match resource {
            ResourceId::Group(id) => snapshot.insert(seen.into_group(&id)),
            ResourceId::List(id) => lists.extend([(id.clone(), seen.into_list(&id))]),
            ResourceId::Acl(id) => {
                let entry = |key| if let PartKey::AclRule(entry) = key { Some(entry) } else { None };
                let entries = seen.parts.into_keys().filter_map(entry).collect();
                acls.push(Acl { id, vpc: seen.vpc, subnets: seen.subnets, entries, ..Acl::default() });
            }
            ResourceId::Interface(id) => {
                let description = seen.name_or(id.as_str());
                let group = |key| if let PartKey::Attachment(group) = key { Some(group) } else { None };
                let groups = seen.parts.into_keys().filter_map(group).collect();
                interfaces.push(Interface { id, description, groups, ..Interface::default() });
            }
        }
    }
    snapshot.prefix_lists = Known::Read(Arc::new(lists));
    snapshot.acls = Known::Read(Arc::new(acls));
    // A plan does not show all the members of any group.
    snapshot.interfaces = Known::Read(Arc::new(Interfaces::new(interfaces, Some(BTreeSet::new()))));
    snapshot
}
