//! One call of each kind on a real group, to be dry-run. The harmless ones come first, in case the flag is ignored.

use ipnet::{IpNet, Ipv4Net};

use super::call;
use crate::engine::plan::Phase;
use crate::engine::{AclChange, AclOp, AttachmentChange, Call, Change, GroupOp, ListOp, Request, RuleOp};
use crate::model::{
    AclEntry, AclId, Direction, Group, InterfaceId, LiveRule, Peer, PrefixList, PrefixListId, Rule, RuleId, RuleKey,
    Snapshot, Tags, Traffic,
};

const NO_RULE: &str = "sgr-00000000000000000";

/// Each with what cannot be done without it.
pub fn rights(group: &Group, snapshot: &Snapshot) -> Vec<(Call, &'static str)> {
    let id = &group.id;
    let made_up = |direction| {
        let peer = Peer::Net(nobody());
        LiveRule::new(RuleId::new(NO_RULE), Rule::new(RuleKey { direction, traffic: Traffic::All, peer }))
    };
    let unchanged = |direction| {
        let own =
            group.live_rules().iter().find(|live| live.rule.key.direction == direction && live.rule.is_readable());
        let before = own.cloned().unwrap_or_else(|| made_up(direction));
        [RuleOp::Update { after: before.rule.clone(), before }]
    };
    let whole = |request, op| Call::new(request, Phase::Tag, vec![Change::of_group(id, op)]);
    let none = Tags::default;
    let one = || Tags::from_iter([("sgtui:doctor", "")]);
    let mut calls = vec![
        (whole(Request::RemoveTags, GroupOp::Tag { before: one(), after: none() }), "removing tags"),
        (whole(Request::SetTags, GroupOp::Tag { before: none(), after: one() }), "tags and temporary rules"),
        (call(Request::Modify, id, unchanged(Direction::In)), "changing a rule in place"),
    ];
    for way in Direction::BOTH {
        calls.push((call(Request::Revoke(way), id, [RuleOp::Remove(made_up(way))]), "removing rules"));
        calls.push((call(Request::Authorize(way), id, [RuleOp::Add(made_up(way).rule)]), "adding rules"));
    }
    let new = Group { name: "sgtui-doctor-dry-run".to_owned(), tags: none(), max_rules: None, ..group.clone() };
    calls.push((whole(Request::CreateGroup, GroupOp::Create(Box::new(new))), "creating and cloning groups"));
    calls.push((whole(Request::DeleteGroup, GroupOp::Delete(Box::new(group.clone()))), "deleting groups"));
    calls.extend(beyond_groups(group, snapshot));
    // Some emulators ignore the flag for these alone.
    calls.extend(Direction::BOTH.map(|way| (call(Request::DescribeById(way), id, unchanged(way)), "describing rules")));
    calls
}

/// Each is on something real where that is harmless, since a policy may name its resources.
fn beyond_groups(group: &Group, snapshot: &Snapshot) -> [(Call, &'static str); 6] {
    let call = |request, change| Call::new(request, Phase::Grant, vec![change]);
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
    let entry = AclEntry { number, direction: Direction::In, allows: false, traffic: Traffic::All, net: nobody() };
    let acl = acl.map_or(AclId::new("acl-00000000000000000"), |acl| acl.id.clone());
    let deny = |op| Change::Acl(AclChange { acl: acl.clone(), entry: entry.clone(), op });
    [
        (call(Request::ResizeList, resize), "editing prefix lists"),
        (call(Request::SetGroups, Change::Attachment(regroup)), "attach, detach and isolate"),
        (call(Request::DeleteAclEntry, deny(AclOp::Remove)), "unblock"),
        (call(Request::CreateAclEntry, deny(AclOp::Block)), "block"),
        (
            call(Request::DeleteList, Change::of_list(&made_up.id, ListOp::Delete(made_up.clone()))),
            "deleting prefix lists",
        ),
        (
            call(Request::CreateList { token: 0 }, Change::of_list(&made_up.id, ListOp::Create(made_up.clone()))),
            "creating prefix lists",
        ),
    ]
}

fn nobody() -> IpNet {
    Ipv4Net::from(std::net::Ipv4Addr::new(192, 0, 2, 0)).into()
}
