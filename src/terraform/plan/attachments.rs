//! The groups that a plan gives to instances, load balancers, databases and the like.

use std::collections::BTreeSet;

use serde_json::Value;
use serde_json::value::RawValue;

use super::file::{Action, ResourceChange, has_mark};
use super::references::Resolver;
use crate::analysis::ownership::{Part, PartKey};
use crate::engine::policy::PlannedAttachment;
use crate::model::{GroupId, Problem};
use crate::terraform::attributes::ResourceType;

/// The values of the attributes that attach groups, at any depth.
pub fn attached(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(attached).collect(),
        Value::Object(fields) => {
            let of_field = |(name, field): (&String, _)| {
                if name.contains("security_group") { vec![field] } else { attached(field) }
            };
            fields.iter().flat_map(of_field).collect()
        }
        _ => Vec::new(),
    }
}

fn group_ids_in(value: &Value) -> Vec<GroupId> {
    let lists = attached(value).into_iter().map(|own| own.as_array().map_or(std::slice::from_ref(own), Vec::as_slice));
    let ids = lists.flatten().filter_map(Value::as_str).filter(|id| id.starts_with("sg-"));
    ids.map(GroupId::new).collect()
}

pub fn groups_in(value: &Value) -> BTreeSet<Part> {
    group_ids_in(value).into_iter().map(|id| Part::plain(PartKey::Attachment(id))).collect()
}

/// The groups of a resource that comes or goes, or whose new groups are not known yet. No step stands for those.
pub fn planned(change: &ResourceChange, resolver: &Resolver) -> Result<Option<PlannedAttachment>, Problem> {
    let unknown = || PlannedAttachment::with_unknown_groups(&change.address);
    match (change.kind(), change.action()) {
        (Some(ResourceType::Instance), Action::Delete) => {
            let name = name_in(&change.value(change.change.before)?);
            Ok(Some(PlannedAttachment { name, after: Some(Vec::new()), ..unknown() }))
        }
        (None, Action::Create) if launches_from_an_existing_template(change)? => Ok(Some(unknown())),
        (None, Action::Create | Action::Update | Action::Replace)
        | (Some(ResourceType::Instance | ResourceType::Interface | ResourceType::Attachment), Action::Create) => {
            from_attributes(change, resolver)
        }
        _ => Ok(None),
    }
}

fn from_attributes(change: &ResourceChange, resolver: &Resolver) -> Result<Option<PlannedAttachment>, Problem> {
    let values = &change.change;
    // Most resources have no groups, and need not be parsed.
    let mentions_groups = |raw: Option<&RawValue>| raw.is_some_and(|raw| raw.get().contains("security_group"));
    if !mentions_groups(values.after) && !mentions_groups(values.after_unknown) {
        return Ok(None);
    }
    let after = change.value(values.after)?;
    if change.kind() == Some(ResourceType::Attachment) && after["network_interface_id"].is_string() {
        return Ok(None);
    }

    let known = group_ids_in(&after);
    let references = references_to_unknown_groups(change, &change.value(values.after_unknown)?, resolver);
    let uses_an_interface_resource =
        ["network_interface", "primary_network_interface"].iter().any(|name| resolver.is_set(change, name));
    let is_an_interface = matches!(change.kind(), Some(ResourceType::Instance | ResourceType::Interface));
    let has_references = !references.is_empty();
    let groups = if has_references {
        let ids = resolver.ids_behind(change, references);
        ids.map(|ids| known.into_iter().chain(ids.iter().map(GroupId::new)).collect())
    } else if change.action() == Action::Create && !known.is_empty() {
        Some(known)
    } else if is_an_interface && !uses_an_interface_resource {
        // It gets the default group, or the groups of a launch template.
        None
    } else {
        return Ok(None);
    };
    let before = group_ids_in(&change.value(values.before)?);
    let is_an_instance = change.kind() == Some(ResourceType::Instance);
    let name = if is_an_instance { name_in(&after) } else { None };
    let may_hide_ids = has_references && groups.is_some();
    Ok(Some(PlannedAttachment { address: change.address.clone(), name, before, after: groups, may_hide_ids }))
}

fn name_in(instance: &Value) -> Option<String> {
    instance["tags"]["Name"].as_str().map(str::to_owned)
}

/// A template that the plan creates is judged by itself.
fn launches_from_an_existing_template(change: &ResourceChange) -> Result<bool, Problem> {
    if change.type_name != "aws_autoscaling_group" {
        return Ok(false);
    }
    Ok(change.value(change.change.after)?["launch_template"][0]["id"].is_string())
}

/// The provider marks many attributes as unknown that the code does not set, so only those with a reference count.
fn references_to_unknown_groups(change: &ResourceChange, marks: &Value, resolver: &Resolver) -> Vec<String> {
    let mut references = Vec::new();
    for (name, expression) in resolver.block_of(change).iter().flat_map(|block| &block.expressions) {
        let expression = serde_json::from_str(expression.get()).unwrap_or_default();
        add_references(name, &expression, &marks[name], &mut references);
    }
    references
}

/// `expression` and `marks` are those of the attribute or the nested blocks of this `name`.
fn add_references(name: &str, expression: &Value, marks: &Value, references: &mut Vec<String>) {
    if name.contains("security_group") && has_mark(marks) {
        let own = expression["references"].as_array().into_iter().flatten();
        references.extend(own.filter_map(Value::as_str).map(str::to_owned));
    }
    for (index, block) in expression.as_array().into_iter().flatten().enumerate() {
        for (name, inner) in block.as_object().into_iter().flatten() {
            add_references(name, inner, &marks[index][name], references);
        }
    }
}
