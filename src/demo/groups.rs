//! The stand-in's writes to whole groups.

use super::account::{FakeGroup, FakeRegion, FakeRule};
use super::form::{Refusal, RequestForm};
use super::tags::specified_tags;
use super::xml::Xml;

pub fn write(region: &mut FakeRegion, caller: &str, form: &RequestForm) -> Result<String, Refusal> {
    let mut xml = Xml::default();
    xml.field("return", true);
    match form.action() {
        "CreateSecurityGroup" => {
            let id = create(region, caller, form)?;
            xml.field("groupId", id);
        }
        _ => delete(region, caller, form.required("GroupId")?)?,
    }
    Ok(xml.finish())
}

pub fn check_text(what: &str, text: &str) -> Result<(), Refusal> {
    const ALLOWED: &str = ". _-:/()#,@[]+=&;{}!$*";
    let is_valid = text.len() < 256 && text.chars().all(|c| c.is_ascii_alphanumeric() || ALLOWED.contains(c));
    if !is_valid {
        return Err(Refusal::invalid(format!(
            "Invalid {what}. Valid ones are strings less than 256 characters from the following set:  a-zA-Z0-9{ALLOWED}"
        )));
    }
    Ok(())
}

fn create(region: &mut FakeRegion, caller: &str, form: &RequestForm) -> Result<String, Refusal> {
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
    let mut rules = vec![FakeRule { id: region.new_id("sgr"), ..FakeRule::all_egress_to("0.0.0.0/0") }];
    if vpc.ipv6.is_some() {
        rules.push(FakeRule { id: region.new_id("sgr"), ..FakeRule::all_egress_to("::/0") });
    }
    region.store(FakeGroup {
        id: id.clone(),
        name: name.into(),
        description: description.into(),
        vpc: vpc.id,
        owner: caller.into(),
        max_rules: form.number("MaxRules")?.map(i32::unsigned_abs),
        tags,
        rules,
        ..FakeGroup::default()
    });
    Ok(id)
}

fn delete(region: &mut FakeRegion, caller: &str, id: &str) -> Result<(), Refusal> {
    let group = region.checkout(id, caller)?;
    if group.name == "default" {
        return Err(Refusal::new(
            "CannotDelete",
            format!("the specified group: \"{id}\" name: \"default\" cannot be deleted by a user"),
        ));
    }
    let neighbours = region.groups.values().filter(|other| other.id != id && other.vpc == group.vpc);
    let is_referenced = neighbours.flat_map(|other| &other.rules).any(|rule| rule.peer == id);
    let is_attached = region.interfaces.iter().any(|eni| eni.groups.contains(&group.id));
    if is_referenced || is_attached {
        return Err(Refusal::new("DependencyViolation", format!("resource {id} has a dependent object")));
    }
    region.groups.remove(id);
    Ok(())
}
