//! The stand-in's prefix lists. As in EC2, a change is accepted at once and made later, one at a time.

use ipnet::IpNet;

use super::account::{FakePrefixList, FakeRegion, PendingListChange};
use super::form::{Refusal, RequestForm};
use super::rules::usage;
use super::tags::specified_tags;
use super::xml::Xml;

pub fn not_found(id: &str) -> Refusal {
    Refusal::new("InvalidPrefixListID.NotFound", format!("The prefix list ID '{id}' does not exist"))
}

pub fn find<'a>(region: &'a FakeRegion, id: &str) -> Result<&'a FakePrefixList, Refusal> {
    region.prefix_lists.iter().find(|list| list.id == id).ok_or_else(|| not_found(id))
}

pub fn write(region: &mut FakeRegion, caller: &str, form: &RequestForm) -> Result<String, Refusal> {
    let token = form.get("ClientToken");
    let id = match region.prefix_lists.iter().find(|list| token.is_some() && list.token.as_deref() == token) {
        Some(made) => made.id.clone(),
        None if form.action() == "CreateManagedPrefixList" => create(region, form)?,
        None => change(region, form)?,
    };
    let list = find(region, &id)?;
    let mut xml = Xml::default();
    xml.nest("prefixList", |xml| describe(xml, list, caller));
    Ok(xml.finish())
}

fn create(region: &mut FakeRegion, form: &RequestForm) -> Result<String, Refusal> {
    let name = form.required("PrefixListName")?;
    let family = form.required("AddressFamily")?;
    if name.starts_with("com.amazonaws") || name.chars().count() > 255 || !["IPv4", "IPv6"].contains(&family) {
        return Err(Refusal::invalid("The name or the address family is invalid"));
    }
    form.required("MaxEntries")?;
    let tags = specified_tags(form, "prefix-list")?;
    let token = form.get("ClientToken").map(str::to_owned);
    let mut list =
        FakePrefixList { name: name.to_owned(), ipv6: family == "IPv6", tags, token, ..FakePrefixList::default() };
    edit(&mut list, form, "Entry")?;
    list.id = region.new_id("pl");
    let pending =
        PendingListChange { verb: "create".to_owned(), result: list.clone(), listings_left: region.list_delay };
    region.prefix_lists.push(FakePrefixList { pending: Some(Box::new(pending)), ..list.clone() });
    Ok(list.id)
}

fn change(region: &mut FakeRegion, form: &RequestForm) -> Result<String, Refusal> {
    let old = find(region, form.required("PrefixListId")?)?.clone();
    if old.is_aws() || old.owner.is_some() {
        return Err(Refusal::unauthorized());
    }
    if old.pending.is_some() {
        advance(region);
        return Err(Refusal::new(
            "IncorrectState",
            "The request cannot be completed while the prefix list is being modified.",
        ));
    }
    let mut new = FakePrefixList { ipv6: old.is_ipv6(), ..old.clone() };
    let deletes = form.action() == "DeleteManagedPrefixList";
    if deletes && !users(region, &old).is_empty() {
        return Err(Refusal::new("DependencyViolation", format!("The prefix list {} is in use", old.id)));
    }
    let changes_entries = form.get("AddEntry.1.Cidr").is_some() || form.get("RemoveEntry.1.Cidr").is_some();
    if changes_entries {
        if form.get("MaxEntries").is_some() {
            return Err(Refusal::new(
                "InvalidParameterCombination",
                "You cannot modify the entries and the size at the same time.",
            ));
        }
        if form.required("CurrentVersion")? != old.version().to_string() {
            return Err(Refusal::new("PrefixListVersionMismatch", "The prefix list has the incorrect version number."));
        }
        new.earlier.push((old.entries, old.descriptions));
    }
    edit(&mut new, form, "AddEntry")?;

    let verb = if deletes { "delete" } else { "modify" }.to_owned();
    let pending = Some(Box::new(PendingListChange { verb, result: new, listings_left: region.list_delay }));
    for list in region.prefix_lists.iter_mut().filter(|list| list.id == old.id) {
        list.pending.clone_from(&pending);
    }
    Ok(old.id)
}

/// Applies the entries and the size in a request. `additions` is the name of the field that has the new entries.
fn edit(list: &mut FakePrefixList, form: &RequestForm, additions: &str) -> Result<(), Refusal> {
    let added = form.structures(additions);
    let removed = form.structures("RemoveEntry");
    let before = list.entries.clone();
    let size = form.number("MaxEntries")?;
    if added.len().max(removed.len()) > 100 || size.is_some_and(|size| !(1..=1000).contains(&size)) {
        return Err(Refusal::invalid("One call takes 100 entries, and a list holds from 1 to 1000"));
    }
    list.max_entries = size.map_or(list.max_entries, i32::unsigned_abs);
    let wrong =
        |cidr: &str, why: &str| Refusal::new("InvalidPrefixListModification", format!("The entry {cidr} {why}"));
    for entry in removed {
        let cidr = entry.required("Cidr")?;
        let index = list.entries.iter().position(|own| own == cidr).ok_or_else(|| wrong(cidr, "does not exist"))?;
        list.entries.remove(index);
        list.descriptions.remove(cidr);
    }
    for entry in added {
        let cidr = entry.required("Cidr")?.to_owned();
        let description = entry.get("Description");
        let is_sound = cidr.parse::<IpNet>().is_ok_and(|net| net == net.trunc() && net.addr().is_ipv6() == list.ipv6);
        if !is_sound || description.is_some_and(|text| text.chars().count() > 255) {
            return Err(Refusal::invalid(format!("The entry {cidr} is invalid for this list")));
        }
        if before.contains(&cidr) || list.entries.contains(&cidr) {
            return Err(wrong(&cidr, "exists already"));
        }
        if let Some(description) = description {
            list.descriptions.insert(cidr.clone(), description.to_owned());
        }
        list.entries.push(cidr);
    }
    if list.entries.len() > list.max_entries as usize {
        return Err(Refusal::new(
            "PrefixListMaxEntriesExceeded",
            "You've reached the maximum number of entries for the prefix list.",
        ));
    }
    Ok(())
}

/// Lets some time pass for every change in progress.
pub fn advance(region: &mut FakeRegion) {
    for index in (0..region.prefix_lists.len()).rev() {
        let Some(mut pending) = region.prefix_lists[index].pending.take() else { continue };
        if let Some(left) = pending.listings_left.checked_sub(1) {
            pending.listings_left = left;
            region.prefix_lists[index].pending = Some(pending);
        } else if pending.verb == "delete" {
            region.prefix_lists.remove(index);
        } else {
            let state = Some((format!("{}-complete", pending.verb), String::new()));
            let old = std::mem::replace(&mut region.prefix_lists[index], FakePrefixList { state, ..pending.result });
            if let Some(full) = group_over_quota(region, &old) {
                let cause = format!(
                    "Unable to modify maximum entries. The following resources do not have enough room: {full}"
                );
                region.prefix_lists[index] = FakePrefixList { state: Some(("modify-failed".to_owned(), cause)), ..old };
            }
        }
    }
}

/// A group that is past its quota now that the list has grown from `old`.
fn group_over_quota(region: &FakeRegion, old: &FakePrefixList) -> Option<String> {
    let new = find(region, &old.id).ok()?;
    if new.max_entries <= old.max_entries {
        return None;
    }
    for group in region.groups.values() {
        let used = usage(group, region);
        for rule in group.rules.iter().filter(|rule| rule.peer == old.id) {
            let bucket = 2 * usize::from(rule.egress) + usize::from(old.is_ipv6());
            if used[bucket] > region.rule_limit(group) {
                return Some(group.id.clone());
            }
        }
    }
    None
}

pub fn users<'a>(region: &'a FakeRegion, list: &'a FakePrefixList) -> Vec<&'a String> {
    let groups = region.groups.values().filter(|group| group.rules.iter().any(|rule| rule.peer == list.id));
    groups.map(|group| &group.id).chain(&list.users).collect()
}

pub fn describe(xml: &mut Xml, list: &FakePrefixList, account: &str) {
    xml.field("prefixListId", &list.id).field("prefixListName", &list.name);
    xml.field("addressFamily", if list.is_ipv6() { "IPv6" } else { "IPv4" });
    match (&list.pending, &list.state) {
        (Some(pending), _) => xml.field("state", format!("{}-in-progress", pending.verb)),
        (None, Some((state, cause))) => xml.field("state", state).field("stateMessage", cause),
        (None, None) => xml.field("state", "create-complete"),
    };
    if list.is_aws() {
        xml.field("ownerId", "AWS");
    } else {
        xml.field("ownerId", list.owner.as_deref().unwrap_or(account)).field("maxEntries", list.max_entries);
        xml.field("version", list.version()).tags(&list.tags);
    }
}

/// Each with its description, as of the version that was asked for.
pub fn entries<'a>(
    region: &'a FakeRegion,
    form: &RequestForm,
) -> Result<Vec<(&'a String, Option<&'a String>)>, Refusal> {
    let list = find(region, form.required("PrefixListId")?)?;
    let wanted = form.number("TargetVersion")?.map_or(list.version(), |version| version.unsigned_abs() as usize);
    let (entries, descriptions) = if wanted == list.version() {
        (&list.entries, &list.descriptions)
    } else if (1..list.version()).contains(&wanted) {
        let (entries, descriptions) = &list.earlier[wanted - 1];
        (entries, descriptions)
    } else {
        return Err(Refusal::invalid(format!("The list has no version {wanted}")));
    };
    Ok(entries.iter().map(|cidr| (cidr, descriptions.get(cidr))).collect())
}
