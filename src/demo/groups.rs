//! The stand-in's writes to whole groups, and to tags.

use std::collections::BTreeMap;

use super::account::{Group, Region, Rule};
use super::form::{Form, Refusal};
use super::xml::Xml;

pub fn write(region: &mut Region, caller: &str, form: &Form) -> Result<String, Refusal> {
    let mut xml = Xml::default();
    xml.field("return", true);
    match form.action() {
        "CreateSecurityGroup" => _ = xml.field("groupId", create(region, caller, form)?),
        "DeleteSecurityGroup" => delete(region, caller, form.required("GroupId")?)?,
        _ => retag(region, caller, form)?,
    }
    Ok(xml.finish())
}

pub fn check_text(what: &str, text: &str) -> Result<(), Refusal> {
    const ALLOWED: &str = ". _-:/()#,@[]+=&;{}!$*";
    let is_valid = text.len() < 256 && text.chars().all(|c| c.is_ascii_alphanumeric() || ALLOWED.contains(c));
    let refusal = || {
        Refusal::invalid(format!(
            "Invalid {what}. Valid ones are strings less than 256 characters from the following set:  a-zA-Z0-9{ALLOWED}"
        ))
    };
    is_valid.then_some(()).ok_or_else(refusal)
}

fn tags(form: &Form) -> Result<BTreeMap<String, String>, Refusal> {
    let tag = |tag: &Form| match tag.required("Key")? {
        key if key.starts_with("aws:") => {
            Err(Refusal::invalid("Tag keys starting with 'aws:' are reserved for internal use"))
        }
        key if key.chars().count() > 128 || tag.get("Value").is_some_and(|value| value.chars().count() > 256) => {
            Err(Refusal::invalid("A tag's key holds 128 characters, and its value 256"))
        }
        key => Ok((key.to_owned(), tag.get("Value").unwrap_or_default().to_owned())),
    };
    form.structures("Tag").iter().map(tag).collect()
}

pub fn specified_tags(form: &Form, resource_type: &str) -> Result<BTreeMap<String, String>, Refusal> {
    match &form.structures("TagSpecification")[..] {
        [] => Ok(BTreeMap::new()),
        [specification] if specification.get("ResourceType") == Some(resource_type) => tags(specification),
        _ => Err(Refusal::invalid(format!("This call can only tag a {resource_type}"))),
    }
}

fn create(region: &mut Region, caller: &str, form: &Form) -> Result<String, Refusal> {
    let name = form.required("GroupName")?.trim_end();
    let description = form.required("GroupDescription")?;
    check_text("security group name", name)?;
    check_text("security group description", description)?;
    if name.starts_with("sg-") || name.eq_ignore_ascii_case("default") {
        return Err(Refusal::invalid(format!("Cannot use reserved security group name: {name}")));
    }
    let vpc = region.vpcs.iter().find(|vpc| form.get("VpcId").map_or(vpc.is_default, |id| id == vpc.id)).cloned();
    let vpc = vpc.ok_or_else(|| Refusal::new("InvalidVpcID.NotFound", "The vpc ID does not exist"))?;
    if region.groups.values().any(|other| other.vpc == vpc.id && other.name.eq_ignore_ascii_case(name)) {
        return Err(Refusal::new(
            "InvalidGroup.Duplicate",
            format!("The security group '{name}' already exists for VPC '{}'", vpc.id),
        ));
    }
    let id = region.new_id("sg");
    let tags = specified_tags(form, "security-group")?;
    let everywhere = ["0.0.0.0/0"].into_iter().chain(vpc.ipv6.as_ref().map(|_| "::/0"));
    let rules = everywhere
        .map(|peer| Rule {
            id: region.new_id("sgr"),
            egress: true,
            protocol: "-1".into(),
            from: -1,
            to: -1,
            peer: peer.into(),
            ..Rule::default()
        })
        .collect();
    region.store(Group {
        id: id.clone(),
        name: name.into(),
        description: description.into(),
        vpc: vpc.id,
        owner: caller.into(),
        max_rules: form.number("MaxRules")?.map(i32::unsigned_abs),
        tags,
        rules,
        ..Group::default()
    });
    Ok(id)
}

fn delete(region: &mut Region, caller: &str, id: &str) -> Result<(), Refusal> {
    let group = region.checkout(id, caller)?;
    if group.name == "default" {
        return Err(Refusal::new(
            "CannotDelete",
            format!("the specified group: \"{id}\" name: \"default\" cannot be deleted by a user"),
        ));
    }
    let neighbours = region.groups.values().filter(|other| other.id != id && other.vpc == group.vpc);
    if neighbours.flat_map(|other| &other.rules).any(|rule| rule.peer == id)
        || region.interfaces.iter().any(|eni| eni.groups.contains(&group.id))
    {
        return Err(Refusal::new("DependencyViolation", format!("resource {id} has a dependent object")));
    }
    region.groups.remove(id);
    Ok(())
}

fn retag(region: &mut Region, caller: &str, form: &Form) -> Result<(), Refusal> {
    let resource = form.required("ResourceId.1")?;
    let given = tags(form)?;
    let holder =
        region.groups.values().find(|group| group.id == resource || group.rules.iter().any(|rule| rule.id == resource));
    let holder = holder.ok_or_else(|| Refusal::new("InvalidID", format!("The ID '{resource}' is not valid")))?;
    let mut group = region.checkout(&holder.id, caller)?;
    let tags = group.rules.iter_mut().find(|rule| rule.id == resource).map_or(&mut group.tags, |rule| &mut rule.tags);
    match form.action() {
        "CreateTags" => tags.extend(given),
        // As in EC2, naming no tag removes them all.
        _ => tags.retain(|key, _| !given.is_empty() && !given.contains_key(key)),
    }
    if tags.keys().filter(|key| !key.starts_with("aws:")).count() > 50 {
        return Err(Refusal::new("TagLimitExceeded", "The maximum number of tags for a resource has been reached."));
    }
    region.store(group);
    Ok(())
}
