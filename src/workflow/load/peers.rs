//! The groups that the rules of the edited groups name. Their members tell whether a host that loses one rule is still
//! allowed by another.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::aws::{Aws, GroupFilter, PageLimit};
use crate::engine::ReadSet;
use crate::model::{Dataset, Group, GroupId, Interface, Snapshot};

/// What could be read of some groups. A read that fails leaves their members unknown, and the verdict says so.
#[derive(Default)]
pub struct PeerGroups {
    groups: Vec<Group>,
    members: Option<Vec<Interface>>,
}

/// The groups that the rules name, and whose interfaces have not been read.
pub fn unread(read_set: &ReadSet, snapshot: &Snapshot) -> Vec<String> {
    let is_wanted = read_set.has(Dataset::PeerGroups) && !read_set.only_adds;
    if !is_wanted || !snapshot.interfaces.is_read() || snapshot.has_every_rule() {
        return Vec::new();
    }
    let rules = snapshot.groups().flat_map(Group::plain_rules);
    let peers: BTreeSet<&GroupId> = rules.filter_map(|rule| rule.key.peer.group()).collect();
    peers.into_iter().filter(|id| snapshot.interfaces_of(id).is_none()).map(GroupId::to_string).collect()
}

pub async fn read(aws: &Aws, ids: Vec<String>) -> PeerGroups {
    if ids.is_empty() {
        return PeerGroups::default();
    }
    let mut groups = Vec::new();
    let listing = aws.groups(GroupFilter::Ids(&ids), |page| groups.extend(page.into_iter().map(|header| header.group)));
    let (listed, members) = tokio::join!(listing, aws.interfaces(GroupFilter::Ids(&ids), PageLimit::OnePage));
    if listed.is_err() {
        return PeerGroups::default();
    }
    PeerGroups { groups, members: members.ok() }
}

impl PeerGroups {
    /// A group of another account is not listed, so its members stay unknown.
    pub fn add_to(self, snapshot: &mut Snapshot) {
        if let Some(members) = self.members
            && let Some(interfaces) = snapshot.interfaces.get_mut()
        {
            let groups = self.groups.iter().map(|group| group.id.clone());
            *interfaces = Arc::new(interfaces.with_members_of(groups, members));
        }
        for group in self.groups {
            snapshot.insert_if_new(Arc::new(group));
        }
    }
}
