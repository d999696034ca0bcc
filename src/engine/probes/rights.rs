//! One call of each kind on a real group, to be dry-run. The harmless ones come first, in case the flag is ignored.

use ipnet::{IpNet, Ipv4Net};

use super::call;
use crate::engine::plan::CallPhase;
use crate::engine::{AclChange, AclOp, ApiRequest, AttachmentChange, Call, Change, GroupOp, ListOp, RuleOp};
use crate::model::{
    AclEntry, AclId, Direction, Group, InterfaceId, LiveRule, Peer, PrefixList, PrefixListId, Rule, RuleId, RuleKey,
    Snapshot, Tags, Traffic,
};

const NO_RULE: &str = "sgr-00000000000000000";

/// The calls to dry-run, each with the feature that needs its permission.
pub fn rights(group: &Group, snapshot: &Snapshot) -> Vec<(Call, &'static str)> {
    let id = &group.id;
    let made_up = |direction| {
        let peer = Peer::Net(documentation_address());
        LiveRule::new(RuleId::new(NO_RULE), Rule::new(RuleKey { direction, traffic: Traffic::All, peer }))
    };
    let unchanged = |direction| {
        let own =
            group.live_rules().iter().find(|live| live.rule.key.direction == direction && live.rule.is_readable());
        let before = own.cloned().unwrap_or_else(|| made_up(direction));
        [RuleOp::Update { after: before.rule.clone(), before }]
    };
    let group_call = |request, op| Call::new(request, CallPhase::Tag, vec![Change::of_group(id, op)]);
    let no_tags = Tags::default;
    let one_tag = || Tags::from_iter([("sgtui:doctor", "")]);
    let mut calls = vec![
        (group_call(ApiRequest::RemoveTags, GroupOp::Tag { before: one_tag(), after: no_tags() }), "removing tags"),
        (
            group_call(ApiRequest::SetTags, GroupOp::Tag { before: no_tags(), after: one_tag() }),
            "tags and temporary rules",
        ),
        (call(ApiRequest::Modify, id, unchanged(Direction::In)), "changing a rule in place"),
    ];
    for direction in Direction::BOTH {
        calls.push((call(ApiRequest::Revoke(direction), id, [RuleOp::Remove(made_up(direction))]), "removing rules"));
        calls
            .push((call(ApiRequest::Authorize(direction), id, [RuleOp::Add(made_up(direction).rule)]), "adding rules"));
    }
    let new = Group { name: "sgtui-doctor-dry-run".to_owned(), tags: no_tags(), max_rules: None, ..group.clone() };
    calls.push((group_call(ApiRequest::CreateGroup, GroupOp::Create(Box::new(new))), "creating and cloning groups"));
    calls.push((group_call(ApiRequest::DeleteGroup, GroupOp::Delete(Box::new(group.clone()))), "deleting groups"));
    calls.extend(beyond_groups(group, snapshot));
    // Some emulators ignore the flag for these alone.
    for direction in Direction::BOTH {
        calls.push((call(ApiRequest::DescribeById(direction), id, unchanged(direction)), "describing rules"));
    }
    calls
}

/// The calls on prefix lists, interfaces and ACLs. Each names a real resource where that is harmless, since a policy
/// may allow only certain resources.
fn beyond_groups(group: &Group, snapshot: &Snapshot) -> [(Call, &'static str); 6] {
    let call = |request, change| Call::new(request, CallPhase::Grant, vec![change]);
    let id = PrefixListId::new("pl-00000000000000000");
    let name = "sgtui-doctor-dry-run".to_owned();
    let made_up = Box::new(PrefixList { id, name, max_entries: Some(1), ..PrefixList::default() });
    let list =
        snapshot.lists().find(|list| list.why_read_only(snapshot.account.as_ref()).is_none()).unwrap_or(&made_up);
    let resize = Change::of_list(&list.id, ListOp::Resize { before: list.size(), after: list.size() });

    let own = snapshot.interfaces_of(&group.id).into_iter().flatten().find(|eni| eni.managed_through().is_none());
    let interface = own.map_or(InterfaceId::new("eni-00000000000000000"), |eni| eni.id.clone());
    let groups = own.map_or(vec![group.id.clone()], |eni| eni.groups.clone());
    let regroup = AttachmentChange { interface, before: groups.clone(), after: groups, is_exclusive: false };

    let acl = snapshot.all_acls().iter().find(|acl| acl.vpc == group.vpc);
    let is_free = |number: &i32| acl.is_none_or(|acl| acl.at(Direction::In, *number).is_none());
    let number = (1..AclEntry::FINAL).rfind(is_free).unwrap_or_default();
    let entry = AclEntry {
        number,
        direction: Direction::In,
        allows: false,
        traffic: Traffic::All,
        net: documentation_address(),
    };
    let acl = acl.map_or(AclId::new("acl-00000000000000000"), |acl| acl.id.clone());
    let deny = |op| Change::Acl(AclChange { op, ..AclChange::block(&acl, entry.clone(), None) });
    [
        (call(ApiRequest::ResizeList, resize), "editing prefix lists"),
        (call(ApiRequest::SetGroups, Change::Attachment(regroup)), "attach, detach and isolate"),
        (call(ApiRequest::DeleteAclEntry, deny(AclOp::Remove)), "unblock"),
        (call(ApiRequest::CreateAclEntry, deny(AclOp::Block)), "block"),
        (
            call(ApiRequest::DeleteList, Change::of_list(&made_up.id, ListOp::Delete(made_up.clone()))),
            "deleting prefix lists",
        ),
        (
            call(ApiRequest::CreateList { token: 0 }, Change::of_list(&made_up.id, ListOp::Create(made_up.clone()))),
            "creating prefix lists",
        ),
    ]
}

fn documentation_address() -> IpNet {
    Ipv4Net::from(std::net::Ipv4Addr::new(192, 0, 2, 0)).into()
}
