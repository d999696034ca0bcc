//! One call of each kind on a real group, to be dry-run. The harmless ones come first, in case the flag is ignored.

use ipnet::Ipv4Net;

use super::call;
use crate::engine::plan::Phase;
use crate::engine::{Call, Change, GroupOp, Request, RuleOp};
use crate::model::{Direction, Group, LiveRule, Peer, Rule, RuleId, RuleKey, Tags, Traffic};

const NO_RULE: &str = "sgr-00000000000000000";

/// Each with what cannot be done without it.
pub fn rights(group: &Group) -> Vec<(Call, &'static str)> {
    let id = &group.id;
    let made_up = |direction| {
        let peer = Peer::Net(Ipv4Net::from(std::net::Ipv4Addr::new(192, 0, 2, 0)).into());
        LiveRule::new(RuleId::new(NO_RULE), Rule::new(RuleKey { direction, traffic: Traffic::All, peer }))
    };
    let unchanged = |direction| {
        let own =
            group.live_rules().iter().find(|live| live.rule.key.direction == direction && live.rule.is_readable());
        let before = own.cloned().unwrap_or_else(|| made_up(direction));
        [RuleOp::Update { after: before.rule.clone(), before }]
    };
    let whole = |request, op| Call::new(request, Phase::Tag, vec![Change::of_group(id, op)]);
    let (none, one) = (Tags::default, || Tags::from_iter([("sgtui:doctor", "")]));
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
    // Some emulators ignore the flag for these alone.
    calls.extend(Direction::BOTH.map(|way| (call(Request::DescribeById(way), id, unchanged(way)), "describing rules")));
    calls
}
