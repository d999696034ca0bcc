//! Staging changes to whole groups.

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use jiff::Timestamp;

use super::Stager;
use super::bulk::edit_tags;
use crate::engine::change::fingerprint;
use crate::engine::{Change, Changeset, Edit, validate};
use crate::model::text::{check_aws_text, some_of};
use crate::model::{
    Direction, Group, GroupId, LiveRule, Peer, Problem, Rule, RuleId, RuleKey, Snapshot, Tags, Traffic, VpcId, refuse,
};

impl Stager {
    /// `vpc` is an ID or a name. Without one, the only VPC or the default VPC is meant.
    pub fn create_group(
        &mut self,
        name: &str,
        description: &str,
        vpc: Option<&str>,
        tags: &[String],
    ) -> Result<GroupId, Problem> {
        let tags = edit_tags(&Tags::default(), tags)?;
        let wanted = Group {
            name: name.trim().into(),
            description: description.trim().into(),
            vpc: Some(self.find_vpc(vpc)?),
            tags,
            ..Group::default()
        };
        self.stage_creation(wanted)
    }

    /// Copies the rules as they will be, and the tags but for those that mark an owner.
    pub fn clone_group(
        &mut self,
        source: &GroupId,
        name: &str,
        description: Option<&str>,
        vpc: Option<&str>,
    ) -> Result<GroupId, Problem> {
        let projected = self.changeset.projected(&self.snapshot);
        let Some(source) = projected.group(source).filter(|group| group.rules.is_read()) else {
            refuse!("the rules of {source} are not known")
        };
        let is_own = |key: &str| key != "Name" && !key.contains("k8s.aws/") && !key.starts_with("kubernetes.io/");
        let wanted = Group {
            name: name.trim().into(),
            description: description.map_or_else(|| format!("Copy of {:.240}", source.name), |text| text.trim().into()),
            vpc: if vpc.is_some() { Some(self.find_vpc(vpc)?) } else { source.vpc.clone() },
            tags: source.tags.iter().filter(|(key, _)| is_own(key)).collect(),
            ..source.clone()
        };
        self.stage_creation(wanted)
    }

    fn stage_creation(&mut self, wanted: Group) -> Result<GroupId, Problem> {
        let name = &wanted.name;
        check_aws_text("group name", name)?;
        check_aws_text("group description", &wanted.description)?;
        if name.is_empty() || wanted.description.is_empty() {
            refuse!("a group needs a name and a description");
        }
        if name.to_ascii_lowercase().starts_with("sg-") || name.eq_ignore_ascii_case("default") {
            refuse!("AWS reserves the name default and names that start with sg-");
        }
        if let Some(twin) = self.snapshot.groups_called(name).iter().find(|other| other.vpc == wanted.vpc) {
            refuse!("{} already has a group named {} ({})", self.snapshot.vpc_label(twin), twin.name, twin.id);
        }
        let (id, edits) = creation(&wanted, &self.snapshot, self.now);
        edits.edits().for_each(|edit| self.changeset.push(edit.clone()));
        self.snapshot = self.changeset.with_new_groups(&self.snapshot);
        Ok(id)
    }

    fn find_vpc(&self, word: Option<&str>) -> Result<VpcId, Problem> {
        let Some(vpcs) = self.snapshot.vpcs.get() else {
            return word
                .filter(|word| word.starts_with("vpc-"))
                .map(VpcId::new)
                .ok_or_else(|| Problem::new("the VPCs are unknown; give the VPC's ID"));
        };
        let found: Vec<_> = match word {
            Some(word) => {
                vpcs.values().filter(|vpc| vpc.id.as_str() == word || vpc.name.as_deref() == Some(word)).collect()
            }
            None => vpcs.values().filter(|vpc| vpc.is_default || vpcs.len() == 1).collect(),
        };
        let choices = vpcs.values().map(|vpc| format!("{} ({})", vpc.id, vpc.name.as_deref().unwrap_or("no name")));
        match found[..] {
            [vpc] => Ok(vpc.id.clone()),
            _ => refuse!("name one VPC: {}", some_of(choices, 10)),
        }
    }

    /// Refuses a group that something holds. Deleting a staged group just unstages it.
    pub fn delete_group(&mut self, id: &GroupId) -> Result<(), Problem> {
        let group = self.check_editable(id)?.clone();
        self.changeset = self.changeset.without(|edit| edit.group == *id);
        if !id.is_staged() {
            if let Some(holders) = validate::holders(&group, &self.changeset.projected(&self.snapshot)) {
                refuse!("{} cannot be deleted: {holders}", group.name);
            }
            self.push(id, Some(Change::DeleteGroup(Box::new(group))));
        }
        self.snapshot = self.changeset.with_new_groups(&self.snapshot);
        Ok(())
    }

    /// Applies `KEY=VALUE` and `KEY-` edits to a group's tags.
    pub fn tag_group(&mut self, id: &GroupId, edits: &[String]) -> Result<(), Problem> {
        let before = self.check_editable(id)?.tags.clone();
        let after = edit_tags(self.group_tags(id).unwrap_or(&before), edits)?;
        self.changeset.take(id, |edit| matches!(edit.change, Change::TagGroup { .. }));
        self.push(id, (before != after).then_some(Change::TagGroup { before, after }));
        Ok(())
    }
}

/// The edits that create a group like `wanted`. If it has rules they replace those that EC2 gives a new group.
pub fn creation(wanted: &Group, snapshot: &Snapshot, now: Timestamp) -> (GroupId, Changeset) {
    let id = GroupId::staged(&wanted.name, fingerprint(&(&wanted.name, &wanted.vpc, now)));
    let everywhere: [IpNet; 2] = [Ipv4Net::default().into(), Ipv6Net::default().into()];
    let families = if snapshot.has_ipv6(wanted) == Some(true) { 2 } else { 1 };
    let defaults = everywhere.into_iter().take(families).enumerate().map(|(number, net)| {
        let key = RuleKey { direction: Direction::Out, traffic: Traffic::All, peer: Peer::Net(net) };
        LiveRule::new(RuleId::Unnamed(number), Rule::new(key))
    });
    let header = Group {
        id: id.clone(),
        tags: wanted.tags.settable(),
        owner: snapshot.account.clone(),
        max_rules: None,
        ..wanted.clone()
    };
    let new = header.with_rules(defaults.collect());

    let mut changes = vec![Change::CreateGroup(Box::new(new.clone()))];
    if wanted.rules.is_read() {
        let unwanted = new.live_rules().iter().filter(|default| wanted.rule_with_key(&default.rule.key).is_none());
        changes.extend(unwanted.cloned().map(Change::Remove));
        let rules =
            wanted.plain_rules().filter(|rule| rule.is_readable()).map(|rule| rule.tagged(rule.tags.settable()));
        changes.extend(rules.filter_map(|rule| Change::between(new.rule_with_key(&rule.key).cloned(), Some(rule))));
    }
    let edits: Changeset = changes.into_iter().map(|change| Edit::new(id.clone(), change, now)).collect();
    (id.clone(), edits.rebound(&wanted.id, &id))
}
