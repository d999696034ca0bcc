//! The stand-in's tags, on every kind of resource.

use std::collections::BTreeMap;

use super::account::FakeRegion;
use super::form::{Refusal, RequestForm};

const MOST_TAGS: usize = 50;

type FakeTags = BTreeMap<String, String>;

fn tags(form: &RequestForm) -> Result<FakeTags, Refusal> {
    let mut tags = BTreeMap::new();
    for tag in form.structures("Tag") {
        let key = tag.required("Key")?;
        let value = tag.get("Value").unwrap_or_default();
        if key.starts_with("aws:") {
            return Err(Refusal::invalid("Tag keys starting with 'aws:' are reserved for internal use"));
        }
        if key.chars().count() > 128 || value.chars().count() > 256 {
            return Err(Refusal::invalid("A tag's key holds 128 characters, and its value 256"));
        }
        tags.insert(key.to_owned(), value.to_owned());
    }
    Ok(tags)
}

pub fn specified_tags(form: &RequestForm, resource_type: &str) -> Result<FakeTags, Refusal> {
    match &form.structures("TagSpecification")[..] {
        [] => Ok(BTreeMap::new()),
        [specification] if specification.get("ResourceType") == Some(resource_type) => tags(specification),
        _ => Err(Refusal::invalid(format!("This call can only tag a {resource_type}"))),
    }
}

/// CreateTags and DeleteTags.
pub fn write(region: &mut FakeRegion, caller: &str, form: &RequestForm) -> Result<String, Refusal> {
    let resource = form.required("ResourceId.1")?;
    if let Some(tags) = tags_outside_groups(region, resource) {
        *tags = retagged(tags, form)?;
    } else {
        retag_group_or_rule(region, resource, caller, form)?;
    }
    Ok("<return>true</return>".to_owned())
}

fn tags_outside_groups<'a>(region: &'a mut FakeRegion, id: &str) -> Option<&'a mut FakeTags> {
    let lists = region.prefix_lists.iter_mut().map(|list| (&list.id, &mut list.tags));
    let interfaces = region.interfaces.iter_mut().map(|eni| (&eni.id, &mut eni.tags));
    let acls = region.acls.iter_mut().map(|acl| (&acl.id, &mut acl.tags));
    let (_, tags) = lists.chain(interfaces).chain(acls).find(|(own, _)| *own == id)?;
    Some(tags)
}

fn retag_group_or_rule(region: &mut FakeRegion, id: &str, caller: &str, form: &RequestForm) -> Result<(), Refusal> {
    let holder = region.groups.values().find(|group| group.id == id || group.rules.iter().any(|rule| rule.id == id));
    let holder = holder.ok_or_else(|| Refusal::new("InvalidID", format!("The ID '{id}' is not valid")))?;
    let mut group = region.checkout(&holder.id, caller)?;
    let tags = match group.rules.iter_mut().find(|rule| rule.id == id) {
        Some(rule) => &mut rule.tags,
        None => &mut group.tags,
    };
    *tags = retagged(tags, form)?;
    region.store(group);
    Ok(())
}

fn retagged(old: &FakeTags, form: &RequestForm) -> Result<FakeTags, Refusal> {
    let given = tags(form)?;
    let mut new = old.clone();
    match form.action() {
        "CreateTags" => new.extend(given),
        // As in EC2, naming no tag removes them all.
        _ if given.is_empty() => new.clear(),
        _ => {
            for tag in form.structures("Tag") {
                let key = tag.required("Key")?;
                // A tag that is named with a value goes only if it still has that value.
                if tag.get("Value").is_none_or(|value| old.get(key).is_some_and(|own| own == value)) {
                    new.remove(key);
                }
            }
        }
    }
    if new.keys().filter(|key| !key.starts_with("aws:")).count() > MOST_TAGS {
        return Err(Refusal::new("TagLimitExceeded", "The maximum number of tags for a resource has been reached."));
    }
    Ok(new)
}
