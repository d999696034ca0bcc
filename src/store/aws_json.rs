//! What `aws ec2 describe-security-groups` and `describe-security-group-rules` print, of any age.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::model::{
    AccountId, Direction, Extent, Group, GroupId, Known, LiveRule, Problem, RuleId, Snapshot, Tags, VpcId, WireRule,
    refuse,
};

const LONGEST_SCALAR: usize = 40;
/// Each rule is an object or two, however few bytes it takes.
const MOST_OBJECTS: usize = 3_000_000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct CliOutput {
    security_groups: Option<Vec<CliGroup>>,
    security_group_rules: Option<Vec<CliRule>>,
    next_token: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CliGroup {
    group_id: String,
    group_name: Option<String>,
    description: Option<String>,
    vpc_id: Option<String>,
    owner_id: Option<Scalar>,
    max_rules: Option<u32>,
    tags: Option<Vec<Tag>>,
    ip_permissions: Option<Vec<Permission>>,
    ip_permissions_egress: Option<Vec<Permission>>,
}

/// An unknown field here may well hold peers.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Permission {
    ip_protocol: Scalar,
    from_port: Option<Scalar>,
    to_port: Option<Scalar>,
    ip_ranges: Option<Vec<CliPeer>>,
    ipv6_ranges: Option<Vec<CliPeer>>,
    prefix_list_ids: Option<Vec<CliPeer>>,
    user_id_group_pairs: Option<Vec<CliPeer>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct CliPeer {
    #[serde(alias = "CidrIp", alias = "CidrIpv6", alias = "PrefixListId", alias = "GroupId")]
    peer: Option<String>,
    user_id: Option<Scalar>,
    peering_status: Option<String>,
    description: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CliRule {
    security_group_rule_id: Option<String>,
    group_id: String,
    group_owner_id: Option<Scalar>,
    is_egress: bool,
    ip_protocol: Scalar,
    from_port: Option<Scalar>,
    to_port: Option<Scalar>,
    cidr_ipv4: Option<String>,
    cidr_ipv6: Option<String>,
    prefix_list_id: Option<String>,
    referenced_group_info: Option<CliPeer>,
    description: Option<String>,
    tags: Option<Vec<Tag>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Tag {
    key: String,
    value: Option<String>,
}

/// Tools that pass this JSON along turn numbers into strings and back.
#[derive(Deserialize)]
#[serde(from = "Box<RawValue>")]
struct Scalar(String);

impl From<Box<RawValue>> for Scalar {
    fn from(value: Box<RawValue>) -> Self {
        Self(value.get().trim_matches('"').trim().chars().take(LONGEST_SCALAR).collect())
    }
}

/// A port that is no number makes the rule unreadable, rather than open on every port.
fn port(port: Option<&Scalar>) -> Option<i32> {
    port.map(|port| port.0.trim_end_matches(".0").parse().unwrap_or(i32::MIN))
}

fn tags(tags: Option<Vec<Tag>>) -> Tags {
    tags.into_iter().flatten().map(|tag| (tag.key, tag.value.unwrap_or_default())).collect()
}

/// The protocol and the ports of a rule or a permission.
#[derive(Clone, Copy)]
struct CliTraffic<'a> {
    protocol: &'a Scalar,
    from_port: Option<&'a Scalar>,
    to_port: Option<&'a Scalar>,
}

fn read_rule(id: &str, direction: Direction, traffic: CliTraffic, peer: &CliPeer, tags: Tags) -> LiveRule {
    let wire = WireRule {
        id,
        direction,
        protocol: &traffic.protocol.0,
        from_port: port(traffic.from_port),
        to_port: port(traffic.to_port),
        peer: peer.peer.as_deref().unwrap_or_default().trim(),
        peer_account: peer.user_id.as_ref().map(|account| account.0.as_str()),
        peering_status: peer.peering_status.as_deref(),
        description: peer.description.as_deref(),
        tags,
    };
    wire.read()
}

/// Takes several outputs in a row too, as appending pages or both commands to one file gives.
pub fn parse(text: &str) -> Result<Snapshot, Problem> {
    if memchr::memchr_iter(b'{', text.as_bytes()).count() > MOST_OBJECTS {
        refuse!("it is beyond the limit of {MOST_OBJECTS} objects");
    }
    let outputs = parse_outputs(text)
        .map_err(|error| Problem::new(format!("not the AWS CLI's JSON for security groups: {error}")))?;
    let has_groups = outputs.iter().any(|output| output.security_groups.is_some());
    let has_rules = outputs.iter().any(|output| output.security_group_rules.is_some());
    if !has_groups && !has_rules {
        refuse!("it has neither SecurityGroups nor SecurityGroupRules, and is no sgtui snapshot");
    }
    let last_of_groups = outputs.iter().rfind(|output| output.security_groups.is_some());
    let last_of_rules = outputs.iter().rfind(|output| output.security_group_rules.is_some());
    let groups_go_on = last_of_groups.is_some_and(|page| page.next_token.is_some());
    let rules_go_on = last_of_rules.is_some_and(|page| page.next_token.is_some());

    let mut groups = Vec::new();
    let mut rules = Vec::new();
    for output in outputs {
        groups.extend(output.security_groups.unwrap_or_default());
        rules.extend(output.security_group_rules.unwrap_or_default());
    }
    let is_one_way = lacks_a_direction(&groups, &rules);

    let mut snapshot = Snapshot::default();
    for group in groups.into_iter().map(read_group) {
        if snapshot.group(&group.id).is_some_and(|earlier| earlier.rules != group.rules) {
            refuse!("it has {} twice, with different rules", group.id);
        }
        snapshot.insert(group);
    }
    for (id, group_rules) in rules_by_group(rules) {
        add_rules(&mut snapshot, id, group_rules);
    }

    snapshot.account = snapshot.commonest_owner();
    if is_one_way || rules_go_on {
        snapshot.extent = Extent::CutShort;
    } else if groups_go_on {
        snapshot.extent = Extent::FirstPages;
    }
    let lacks_rules = snapshot.groups().any(|group| !group.rules.is_read());
    let caveats = [
        (!has_rules, "the file has no rule IDs or rule tags"),
        (!has_groups, "the file has no group names, VPCs or group tags, and no groups without rules"),
        (lacks_rules, "the file has no rules for some groups"),
        (is_one_way, "the file has the rules of only one direction for some groups"),
        (groups_go_on || rules_go_on, "the file is one page of a longer listing"),
        (true, "the file has no interfaces, prefix list entries or ACLs, and may be filtered: usage is unknown"),
    ];
    for (applies, caveat) in caveats {
        if applies {
            snapshot.caveats.push(caveat.to_owned());
        }
    }
    Ok(snapshot)
}

/// A bare list is what `--query SecurityGroups` or `--query SecurityGroupRules` prints.
fn parse_outputs(text: &str) -> serde_json::Result<Vec<CliOutput>> {
    if !text.trim_start().starts_with('[') {
        return serde_json::Deserializer::from_str(text).into_iter().collect();
    }
    let mut output = CliOutput::default();
    if text.contains("\"IsEgress\"") {
        output.security_group_rules = Some(serde_json::from_str(text)?);
    } else {
        output.security_groups = Some(serde_json::from_str(text)?);
    }
    Ok(vec![output])
}

/// Whether some group lists only one direction, and `rules` has nothing for the other.
fn lacks_a_direction(groups: &[CliGroup], rules: &[CliRule]) -> bool {
    let in_rules: HashSet<(&str, bool)> = rules.iter().map(|rule| (rule.group_id.as_str(), rule.is_egress)).collect();
    groups.iter().any(|group| {
        let lacks_ingress = group.ip_permissions.is_none();
        let lacks_egress = group.ip_permissions_egress.is_none();
        lacks_ingress != lacks_egress && !in_rules.contains(&(group.group_id.as_str(), lacks_egress))
    })
}

/// What `describe-security-group-rules` says about one group.
struct CliGroupRules {
    owner: Option<AccountId>,
    rules: Vec<LiveRule>,
}

fn rules_by_group(rules: Vec<CliRule>) -> BTreeMap<String, CliGroupRules> {
    let mut by_group = BTreeMap::new();
    for (number, rule) in rules.into_iter().enumerate() {
        let mut peer = rule.referenced_group_info.unwrap_or_default();
        let named: Vec<String> =
            [rule.cidr_ipv4, rule.cidr_ipv6, rule.prefix_list_id, peer.peer].into_iter().flatten().collect();
        // Joining several peers makes the rule unreadable, so that none of them is silently dropped.
        peer.peer = Some(named.join(" "));
        peer.description = rule.description;

        let id = rule.security_group_rule_id.unwrap_or_else(|| RuleId::Unnamed(number).to_string());
        let traffic = CliTraffic {
            protocol: &rule.ip_protocol,
            from_port: rule.from_port.as_ref(),
            to_port: rule.to_port.as_ref(),
        };
        let live = read_rule(&id, Direction::from_egress(rule.is_egress), traffic, &peer, tags(rule.tags));

        let group = by_group.entry(rule.group_id).or_insert_with(|| {
            let owner = rule.group_owner_id.map(|owner| AccountId::new(owner.0));
            CliGroupRules { owner, rules: Vec::new() }
        });
        group.rules.push(live);
    }
    by_group
}

/// The list of rules may have been filtered, so a rule that only the group's listing has is kept.
fn add_rules(snapshot: &mut Snapshot, id: String, CliGroupRules { owner, rules }: CliGroupRules) {
    let listed = match snapshot.group(&GroupId::new(&id)) {
        Some(group) => group.clone(),
        None => Group { id: GroupId::new(&id), name: id, owner, ..Group::default() },
    };
    let read = Group::default().with_rules(rules);

    // These numbers are beyond any that `rules_by_group` gives out.
    let first_number = read.live_rules().len() + MOST_OBJECTS;
    let mut rules = Vec::new();
    for live in listed.live_rules() {
        if read.rule_with_key(&live.rule.key).is_none() {
            let id = RuleId::Unnamed(first_number + rules.len());
            rules.push(LiveRule { id, ..live.clone() });
        }
    }
    rules.extend_from_slice(read.live_rules());
    snapshot.insert(listed.with_rules(rules));
}

fn read_group(group: CliGroup) -> Group {
    let mut rules = Vec::new();
    let is_listed = group.ip_permissions.is_some() || group.ip_permissions_egress.is_some();
    for (direction, permissions) in
        [(Direction::In, group.ip_permissions), (Direction::Out, group.ip_permissions_egress)]
    {
        for permission in permissions.into_iter().flatten() {
            let traffic = CliTraffic {
                protocol: &permission.ip_protocol,
                from_port: permission.from_port.as_ref(),
                to_port: permission.to_port.as_ref(),
            };
            let peers = [
                permission.ip_ranges,
                permission.ipv6_ranges,
                permission.prefix_list_ids,
                permission.user_id_group_pairs,
            ];
            let mut peers: Vec<CliPeer> = peers.into_iter().flatten().flatten().collect();
            if peers.is_empty() {
                // Its peers were left out of the file, so it is kept as a rule that cannot be read.
                peers.push(CliPeer::default());
            }
            for peer in peers {
                let id = RuleId::Unnamed(rules.len()).to_string();
                rules.push(read_rule(&id, direction, traffic, &peer, Tags::default()));
            }
        }
    }
    let header = Group {
        id: GroupId::new(&group.group_id),
        name: group.group_name.unwrap_or(group.group_id),
        description: group.description.unwrap_or_default(),
        vpc: group.vpc_id.map(VpcId::new),
        owner: group.owner_id.map(|owner| AccountId::new(owner.0)),
        tags: tags(group.tags),
        max_rules: group.max_rules,
        rules: Known::Unread,
    };
    if is_listed { header.with_rules(rules) } else { header }
}
