//! The marks on an isolation group that say which groups each of its interfaces had before.

use super::{Marks, Terms, VERSION};
use crate::model::{Group, GroupId, Interface, InterfaceId, Snapshot};

/// An interface can have 16 groups, and a tag has room for only so many IDs.
const GROUPS_PER_TAG: usize = 10;

/// The groups that an interface had before it was isolated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FormerGroups(pub Vec<GroupId>);

impl FormerGroups {
    pub const PREFIX: &str = "sgtui:isolated:";

    /// Parts count from 1.
    fn key(interface: &InterfaceId, part: usize) -> String {
        format!("{}{interface}:{part}", Self::PREFIX)
    }

    pub fn marks(&self, interface: &InterfaceId) -> Marks {
        let mut marks = Marks::new();
        for (groups, part) in self.0.chunks(GROUPS_PER_TAG).zip(1..) {
            let ids: Vec<&str> = groups.iter().map(GroupId::as_str).collect();
            let value = format!("{VERSION} total={} groups={}", self.0.len(), ids.join(","));
            marks.insert(Self::key(interface, part), value);
        }
        marks
    }

    /// Each interface that the isolation group has a record of.
    pub fn all_in(isolation: &Group) -> Vec<(InterfaceId, Self)> {
        let mut records = Vec::new();
        for key in isolation.tags.marks().keys() {
            let Some(interface) = key.strip_prefix(Self::PREFIX).and_then(|rest| rest.strip_suffix(":1")) else {
                continue;
            };
            let interface = InterfaceId::new(interface);
            records.extend(Self::find(isolation, &interface).map(|former| (interface, former)));
        }
        records
    }

    /// `None` unless the marks hold the whole list.
    pub fn find(isolation: &Group, interface: &InterfaceId) -> Option<Self> {
        let mut groups = Vec::new();
        for part in 1.. {
            let terms = Terms::parse(isolation.tags.marks().get(&Self::key(interface, part))?)?;
            let total: usize = terms.get("total")?.parse().ok()?;
            groups.extend(terms.get("groups")?.split(',').map(GroupId::new));
            if groups.len() >= total {
                break;
            }
        }
        Some(Self(groups))
    }
}

impl Snapshot {
    /// The isolation group that the interface has, alone or among others.
    pub fn isolation_of(&self, interface: &Interface) -> Option<&Group> {
        interface.groups.iter().filter_map(|id| self.group(id)).find(|group| group.isolates())
    }

    /// Each isolation group with each of its interfaces.
    pub fn isolations(&self) -> impl Iterator<Item = (&Group, &Interface)> {
        self.groups().filter(|group| group.isolates()).flat_map(|group| {
            let interfaces = self.interfaces_of(&group.id).unwrap_or_default();
            interfaces.into_iter().map(move |interface| (group, interface))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_groups_that_an_interface_can_have_fit_into_tags() {
        let interface = InterfaceId::new("eni-0123456789abcdef0");
        let former = FormerGroups((0..16).map(|number| GroupId::new(format!("sg-{number:017x}"))).collect());
        let marks = former.marks(&interface);
        assert!(marks.values().all(|value| value.len() <= 256));

        let isolation = Group { tags: marks.into_iter().collect(), ..Group::default() };
        assert_eq!(FormerGroups::find(&isolation, &interface), Some(former));
    }
}
