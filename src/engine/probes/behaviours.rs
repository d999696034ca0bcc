//! The behaviours of EC2 that the engine relies on, as calls on a scratch group. All peers are documentation ranges.

use jiff::Timestamp;

use super::{Expect, Probe, call};
use crate::engine::kinds::creation;
use crate::engine::plan::CallPhase;
use crate::engine::{ApiRequest, Call, Change, GroupOp, RuleOp};
use crate::model::Direction::{In, Out};
use crate::model::line::{NameResolver, RuleLine};
use crate::model::{Group, LiveRule, Problem, Rule, RuleId, Snapshot, Tags, VpcId};

const SCRATCH: &str = "sgtui-doctor-";
const DUPLICATE: Expect = Expect::Refused(&["InvalidPermission.Duplicate"]);
const MISSING: Expect = Expect::Refused(&["InvalidSecurityGroupRuleId.NotFound", "InvalidPermission.NotFound"]);

/// Whether `doctor` made the group or list with this name.
pub fn is_scratch_name(name: &str) -> bool {
    name.to_ascii_lowercase().starts_with(SCRATCH)
}

/// The calls that create a scratch group, probe EC2 with it and delete it. The group and its rules have blanks for IDs.
pub struct ProbeScript {
    /// As EC2 is expected to create it.
    pub group: Group,
    pub create: Call,
    pub probes: Vec<Probe>,
    pub delete: Call,
    /// Each rule that a call names by ID, as it is when it first shows.
    pub rules: Vec<LiveRule>,
}

fn group_call(request: ApiRequest, group: &Group, op: GroupOp) -> Call {
    Call::new(request, CallPhase::Create, vec![Change::of_group(&group.id, op)])
}

fn update(before: &LiveRule, after: Rule) -> RuleOp {
    RuleOp::Update { before: before.clone(), after }
}

impl ProbeScript {
    pub fn new(vpc: VpcId, seed: u32, snapshot: &Snapshot, now: Timestamp) -> Result<Self, Problem> {
        let name = format!("{SCRATCH}{seed:08x}");
        let description = "Scratch group of sgtui doctor. Safe to delete".to_owned();
        let wanted = Group { name, description, vpc: Some(vpc), ..Group::default() };
        let (_, edits) = creation(&wanted, snapshot, now);
        let group = edits.new_groups().next().cloned().unwrap_or_default();
        let mut script = Self {
            create: group_call(ApiRequest::CreateGroup, &group, GroupOp::Create(Box::new(group.clone()))),
            delete: group_call(ApiRequest::DeleteGroup, &group, GroupOp::Delete(Box::new(group.clone()))),
            rules: group.live_rules().to_vec(),
            probes: Vec::new(),
            group,
        };
        script.probe_adding()?;
        script.probe_modifying()?;
        script.probe_descriptions_and_tags()?;
        script.probe_removing()?;
        Ok(script)
    }

    fn rule(&self, line: &str) -> Result<Rule, Problem> {
        let names = NameResolver { snapshot: &Snapshot::default(), my_ip: None };
        let rules = RuleLine::parse(line)?.rules(&self.group, &names)?;
        rules.into_iter().next().ok_or_else(|| Problem::new("a probe has no rule"))
    }

    /// A rule that an earlier probe added, with a blank for its ID.
    fn added(&mut self, line: &str) -> Result<LiveRule, Problem> {
        let live = LiveRule::new(RuleId::Unnamed(self.rules.len()), self.rule(line)?);
        self.rules.push(live.clone());
        Ok(live)
    }

    fn probe(
        &mut self,
        name: &'static str,
        claim: &'static str,
        request: ApiRequest,
        ops: Vec<RuleOp>,
        expect: Expect,
    ) {
        self.probes.push(Probe { name, claim, call: call(request, &self.group.id, ops), expect });
    }

    #[rustfmt::skip]
    fn probe_adding(&mut self) -> Result<(), Problem> {
        for (name, claim, expect, lines) in [
            ("dry-run", "A dry run changes nothing", Expect::Rehearsed, &["in tcp 9 192.0.2.9"][..]),
            ("rule-per-peer", "Each peer is a rule with its own description", Expect::Done, &[ONE, TWO, THREE, FOUR]),
            ("ids-in-reply", "The reply names each new rule", Expect::Named, &["in tcp 3 192.0.2.3", "in udp 3-4 192.0.2.3"]),
            ("overlap", "A rule may overlap another", Expect::Done, &["in tcp 1-2 192.0.2.0/24"]),
            ("duplicate", "The same rule is refused, whatever its description", DUPLICATE, &["in tcp 1 192.0.2.1 \"again\""]),
            ("add-atomic", "A refused call adds nothing", DUPLICATE, &["in tcp 5 192.0.2.5", ONE]),
            ("all-traffic", "All traffic needs no ports, and reads back", Expect::Done, &[ALL]),
            ("icmp", "ICMP types and codes read back", Expect::Done, &["in icmp 3/4 192.0.2.6", "in icmp 8 192.0.2.6"]),
            ("ipv6", "IPv6 ranges and all of ICMPv6 read back", Expect::Done, &[SIX, "in icmpv6 all 2001:db8::/32"]),
            ("other-protocol", "Another protocol needs no ports", Expect::Done, &["in proto 50 192.0.2.7"]),
            ("group-peer", "A rule that names a group keeps its description", Expect::Done, &[OWN]),
        ] {
            let mut ops = Vec::new();
            for line in lines {
                ops.push(RuleOp::Add(self.rule(line)?));
            }
            self.probe(name, claim, ApiRequest::Authorize(In), ops, expect);
        }
        let tagged = RuleOp::Add(self.rule(TAGGED)?.tagged(tags("1")));
        self.probe("tag-on-add", "A new rule takes its tags", ApiRequest::Authorize(In), vec![tagged], Expect::Done);
        Ok(())
    }

    #[rustfmt::skip]
    fn probe_modifying(&mut self) -> Result<(), Problem> {
        for (name, claim, expect, old, new) in [
            ("modify", "Modify keeps a rule's ID and tags", Expect::Done, TAGGED, "in udp 80-81 192.0.2.80 \"moved\""),
            ("modify-ipv6", "Modify changes an IPv6 peer", Expect::Done, SIX, "in tcp 6 2001:db8:0:2::/64"),
            ("modify-all-traffic", "Modify takes all traffic without ports", Expect::Done, ALL, "in all 198.51.100.2"),
            ("modify-clears", "Modify clears a description", Expect::Done, TWO, "in tcp 2 192.0.2.20"),
            ("modify-duplicate", "Modify into another rule is refused", DUPLICATE, FOUR, "in icmp 8 192.0.2.6"),
        ] {
            let old = self.added(old)?;
            let new = self.rule(new)?;
            self.probe(name, claim, ApiRequest::Modify, vec![update(&old, new)], expect);
        }
        Ok(())
    }

    #[rustfmt::skip]
    fn probe_descriptions_and_tags(&mut self) -> Result<(), Problem> {
        for (name, claim, request, line, text) in [
            ("describe", "A rule is described by its properties", ApiRequest::DescribeByProperties(In), ONE, "other"),
            ("describe-clears", "Leaving the text out clears it", ApiRequest::DescribeByProperties(In), THREE, ""),
            ("describe-by-id", "A rule is described by its ID", ApiRequest::DescribeById(In), OWN, "other"),
        ] {
            let old = self.added(line)?;
            self.probe(name, claim, request, vec![update(&old, old.rule.described(text))], Expect::Done);
        }
        let bare = self.added("in tcp 1-2 192.0.2.0/24")?;
        let tagged = LiveRule { rule: bare.rule.tagged(tags("2")), ..bare.clone() };
        self.probe("tag-rule", "A rule can be tagged later", ApiRequest::SetTags, vec![update(&bare, tagged.rule.clone())], Expect::Done);
        self.probe("untag-rule", "And the tag removed", ApiRequest::RemoveTags, vec![update(&tagged, bare.rule)], Expect::Done);
        let call = group_call(ApiRequest::SetTags, &self.group, GroupOp::Tag { before: Tags::default(), after: tags("3") });
        self.probes.push(Probe { name: "tag-group", claim: "A group can be tagged", call, expect: Expect::Done });
        Ok(())
    }

    #[rustfmt::skip]
    fn probe_removing(&mut self) -> Result<(), Problem> {
        let gone = RuleOp::Remove(self.added("in tcp 3 192.0.2.3")?);
        let other = RuleOp::Remove(self.added("in udp 3-4 192.0.2.3")?);
        let defaults = self.group.live_rules().iter().cloned().map(RuleOp::Remove).collect();
        for (name, claim, direction, ops, expect) in [
            ("revoke", "A rule is revoked by its ID", In, vec![gone.clone()], Expect::Done),
            ("revoke-missing", "Revoking it again is refused", In, vec![gone.clone()], MISSING),
            ("revoke-atomic", "A refused call revokes nothing", In, vec![other, gone], MISSING),
            ("revoke-egress", "The outbound rules of a new group can go", Out, defaults, Expect::Done),
        ] {
            self.probe(name, claim, ApiRequest::Revoke(direction), ops, expect);
        }
        let twin = Group { name: self.group.name.to_uppercase(), ..self.group.clone() };
        let call = group_call(ApiRequest::CreateGroup, &twin, GroupOp::Create(Box::new(twin.clone())));
        let expect = Expect::Refused(&["InvalidGroup.Duplicate"]);
        self.probes.push(Probe { name: "name-case", claim: "A name is taken in any letter case", call, expect });
        Ok(())
    }
}

// The rules that later probes work on.
const ONE: &str = "in tcp 1 192.0.2.1 \"one\"";
const TWO: &str = "in tcp 1 192.0.2.2 \"two\"";
const THREE: &str = "in tcp 1 192.0.2.3 \"three\"";
const FOUR: &str = "in tcp 1 192.0.2.4";
const ALL: &str = "in all 198.51.100.1";
const SIX: &str = "in tcp 6 2001:db8:0:1::/64";
const OWN: &str = "in tcp 7 self \"own\"";
const TAGGED: &str = "in tcp 8 192.0.2.8";

fn tags(value: &str) -> Tags {
    [("sgtui:doctor", value)].into_iter().collect()
}
