//! Staging changes to whole groups.

use super::Stager;
use crate::engine::kinds::creation;
use crate::engine::{Change, ChangeVerb, Edit, GroupChange, GroupOp, validate};
use crate::model::text::{check_aws_text, count, some_of};
use crate::model::{Group, GroupId, LiveRule, Problem, Snapshot, Tags, VpcId, refuse};

/// `vpc` is an ID or a name. Without one, the only VPC or the default VPC is meant.
pub fn create(
    stager: &mut Stager,
    name: &str,
    description: &str,
    vpc: Option<&str>,
    tags: &[String],
) -> Result<(), Problem> {
    let tags = Tags::default().edited_by(tags)?;
    let wanted = Group {
        name: name.trim().into(),
        description: description.trim().into(),
        vpc: Some(find_vpc(stager.snapshot(), vpc)?),
        tags,
        ..Group::default()
    };
    stage_creation(stager, wanted)?;
    Ok(())
}

/// Copies the rules as they will be. The tags are copied too, except `Name` and those by which another tool claims a
/// group or a rule.
pub fn clone(
    stager: &mut Stager,
    source: &GroupId,
    name: &str,
    description: Option<&str>,
    vpc: Option<&str>,
) -> Result<(), Problem> {
    let projected = stager.changeset.projected(&stager.snapshot);
    let Some(source) = projected.group(source).filter(|group| group.rules.is_read()) else {
        refuse!("the rules of {source} are not known")
    };
    let description = match description {
        Some(given) => given.trim().to_owned(),
        None => format!("Copy of {:.240}", source.name),
    };
    let vpc = if vpc.is_some() { Some(find_vpc(stager.snapshot(), vpc)?) } else { source.vpc.clone() };
    let tags = source.tags.without_owners().iter().filter(|(key, _)| *key != "Name").collect();

    // AWS refuses a new rule whose peer is gone, and the run would stop with the copy half made.
    let mut rules = Vec::new();
    for live in source.live_rules() {
        if projected.is_stale(live) {
            stager.note(format!(
                "The copy leaves out {}, because that peer group is gone or no longer linked",
                live.rule
            ));
        } else {
            rules.push(LiveRule { rule: live.rule.tagged(live.rule.tags.without_owners()), ..live.clone() });
        }
    }

    let wanted = Group { name: name.trim().into(), description, vpc, tags, ..source.clone() }.with_rules(rules);
    stage_creation(stager, wanted)?;
    Ok(())
}

pub(super) fn stage_creation(stager: &mut Stager, wanted: Group) -> Result<GroupId, Problem> {
    let name = &wanted.name;
    check_aws_text("group name", name)?;
    check_aws_text("group description", &wanted.description)?;
    if name.is_empty() || wanted.description.is_empty() {
        refuse!("a group needs a name and a description");
    }
    if name.to_ascii_lowercase().starts_with("sg-") || name.eq_ignore_ascii_case("default") {
        refuse!("AWS reserves the name default and names that start with sg-");
    }
    if let Some(twin) = stager.snapshot.groups().find(|other| other.has_same_name_as(&wanted)) {
        refuse!("{} already has a group named {} ({})", stager.snapshot.vpc_label(twin), twin.name, twin.id);
    }
    let (id, edits) = creation(&wanted, stager.snapshot(), stager.now());
    stager.append(&edits);
    Ok(id)
}

/// The VPC with this ID or name. Without a word, the only VPC or else the default one.
pub fn find_vpc(snapshot: &Snapshot, word: Option<&str>) -> Result<VpcId, Problem> {
    let Some(vpcs) = snapshot.vpcs.get() else {
        return word.and_then(VpcId::parse).ok_or_else(|| Problem::new("the VPCs are unknown; give the VPC's ID"));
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
        [] if let Some(word) = word => refuse!("there is no VPC {word}; name one of {}", some_of(choices, 10)),
        _ => refuse!("name one VPC: {}", some_of(choices, 10)),
    }
}

/// Refuses a group that is in use. Deleting a staged group just unstages it.
pub fn delete(stager: &mut Stager, id: &GroupId) -> Result<(), Problem> {
    let group = stager.check_editable(id)?.clone();
    // A staged removal stays: another group's deletion may count on it.
    let is_superseded = |edit: &Edit| {
        edit.change.resource().group() == Some(id) && (id.is_staged() || edit.change.verb() != ChangeVerb::Remove)
    };
    let mut changeset = stager.changeset().without(is_superseded);
    if !id.is_staged() {
        let unstaged = stager.changeset().len() - changeset.len();
        if let Some(holders) = validate::holders(&group, &changeset.projected(stager.snapshot())) {
            let name = stager.snapshot.group_label(&group.id);
            refuse!("{name} cannot be deleted: {holders}. To list everything that uses it, run `usage {name}`");
        }
        if unstaged > 0 {
            stager.note(format!(
                "{}: unstaged {}, because the whole group will be deleted",
                group.name,
                count(unstaged, "edit")
            ));
        }
        changeset.push(Edit::new(Change::of_group(id, GroupOp::Delete(Box::new(group))), stager.now()));
    }
    stager.replace_all(changeset);
    Ok(())
}

/// Applies `KEY=VALUE` and `KEY-` edits to a group's tags.
pub fn tag(stager: &mut Stager, id: &GroupId, edits: &[String]) -> Result<(), Problem> {
    let live = stager.check_editable(id)?.tags.clone();
    let is_retagging = |edit: &Edit| matches!(edit.change, Change::Group(GroupChange { op: GroupOp::Tag { .. }, .. }));
    let earlier = stager.changeset.take(id, is_retagging).map(|edit| edit.change);
    let (before, after) = match earlier {
        Some(Change::Group(GroupChange { op: GroupOp::Tag { before, after }, .. })) => {
            (before, after.edited_by(edits)?)
        }
        _ => (live.clone(), live.edited_by(edits)?),
    };
    if before != after {
        stager.changeset.push(Edit::new(Change::of_group(id, GroupOp::Tag { before, after }), stager.now()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn while_vpcs_are_unknown_a_name_that_starts_like_an_id_is_refused() {
        let unread = Snapshot::default();
        assert_eq!(find_vpc(&unread, Some("vpc-0123abcd")), Ok(VpcId::new("vpc-0123abcd")));
        crate::testing::assert_says(find_vpc(&unread, Some("vpc-prod")).unwrap_err().message, "give the VPC's ID");
    }
}
