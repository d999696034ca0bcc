//! Staging changes to prefix lists.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use ipnet::IpNet;

use super::Stager;
use super::bulk::OldPeer;
use super::follow::source_of;
use crate::analysis::access_path::AccessPart;
use crate::engine::kinds::list_creation;
use crate::engine::validate::list_holders;
use crate::engine::{Change, Edit, EditOrigin, ListChange, ListOp, ReadSet};
use crate::model::text::{count, some_of, steers_terminal};
use crate::model::{Family, ListEntry, PeerSpec, PrefixList, PrefixListId, Problem, refuse};

/// What the user asks to have done to one prefix list.
#[derive(Clone, Debug)]
pub enum ListEdit {
    /// Without entries or `is_ipv6` it holds IPv4.
    Create {
        entries: Vec<ListEntry>,
        size: Option<u32>,
        is_ipv6: bool,
    },
    Add(Vec<ListEntry>),
    Remove(Vec<IpNet>),
    Resize(u32),
    Delete,
}

/// The lists in which a range is to be replaced. Any other list that holds the range gets a note.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InLists {
    All,
    These(Vec<PrefixListId>),
}

/// What must be read to edit the list with this ID or name.
pub fn read_set(list: &str) -> ReadSet {
    let mut read_set = ReadSet::to_edit_any();
    read_set.add_list(list);
    read_set
}

pub fn edit(stager: &mut Stager, word: &str, edit: &ListEdit) -> Result<(), Problem> {
    match edit {
        ListEdit::Create { entries, size, is_ipv6 } => {
            let family = match entries.first() {
                _ if *is_ipv6 => Family::V6,
                Some(entry) => Family::of(&entry.net),
                None => Family::V4,
            };
            create(stager, word.trim(), entries, *size, family)
        }
        ListEdit::Add(entries) => add(stager, &as_staged(stager, word)?, entries),
        ListEdit::Remove(nets) => remove(stager, &as_staged(stager, word)?, nets),
        ListEdit::Resize(size) => resize(stager, &as_staged(stager, word)?, *size),
        ListEdit::Delete => delete(stager, &as_staged(stager, word)?),
    }
}

/// The list as it will be, if it can be edited.
pub fn as_staged(stager: &Stager, word: &str) -> Result<PrefixList, Problem> {
    let list = stager.snapshot.find_list(word)?;
    if let Some(cause) = list.why_read_only(stager.account()) {
        refuse!("{} is read-only: {cause}", list.name);
    }
    if !list.entries.is_read() {
        refuse!("{}: its entries are unknown: {}", list.name, list.entries.failure().unwrap_or("they were not read"));
    }
    let own_edits = stager.changeset.only(|edit| edit.change.resource().list() == Some(&list.id));
    match own_edits.projected(&stager.snapshot).prefix_list(&list.id) {
        Some(staged) => Ok(staged.clone()),
        None => refuse!("{} is staged to be deleted; discard that first", list.name),
    }
}

fn check_entries(list: &PrefixList, entries: &[ListEntry]) -> Result<(), Problem> {
    for entry in entries {
        if Family::of(&entry.net) != list.family {
            refuse!("{} is a list of {} ranges, so it cannot hold {}", list.name, list.family, entry.net);
        }
        check_text("description", entry.description_text())?;
    }
    Ok(())
}

fn check_text(what: &str, text: &str) -> Result<(), Problem> {
    if text.chars().count() > 255 || text.chars().any(steers_terminal) {
        refuse!("a {what} has at most 255 characters, and no control characters");
    }
    Ok(())
}

fn check_size(list: &PrefixList, size: usize) -> Result<u32, Problem> {
    if !(1..=PrefixList::MOST_ENTRIES as usize).contains(&size) {
        refuse!("{}: a list holds from 1 to {} entries, not {size}", list.name, PrefixList::MOST_ENTRIES);
    }
    if size < list.nets().len() {
        refuse!("{} has {}, so its size cannot be {size}", list.name, count(list.nets().len(), "entry"));
    }
    Ok(size as u32)
}

fn create(
    stager: &mut Stager,
    name: &str,
    entries: &[ListEntry],
    size: Option<u32>,
    family: Family,
) -> Result<(), Problem> {
    check_text("list's name", name)?;
    if name.is_empty() || name.starts_with("com.amazonaws") || !matches!(PeerSpec::parse(name), Ok(PeerSpec::Name(_))) {
        refuse!("a prefix list's name cannot be an address or an ID, or start with com.amazonaws");
    }
    if let Some(twin) = stager.snapshot.lists().find(|list| list.is_called(name)) {
        refuse!("there is a list named {} already ({})", twin.name, twin.id);
    }

    let wanted = PrefixList { name: name.to_owned(), family, ..PrefixList::default() }.with_entries(entries.to_vec());
    check_entries(&wanted, entries)?;
    if entries.is_empty() && size.is_none() {
        refuse!("give the ranges for the prefix list, or its --size");
    }
    let size = check_size(&wanted, size.map_or(wanted.nets().len(), |size| size as usize))?;
    let (_, edits) = list_creation(&PrefixList { max_entries: Some(size), ..wanted }, stager.snapshot(), stager.now());
    stager.append(&edits);
    Ok(())
}

/// The end of a note about an entry, if a run that is not yet kept added or removed that entry.
fn unless_kept(stager: &mut Stager, list: &PrefixList, net: IpNet) -> String {
    let entry = AccessPart::Entry { list: list.id.clone(), net };
    stager.unless_kept(&entry)
}

fn add(stager: &mut Stager, list: &PrefixList, entries: &[ListEntry]) -> Result<(), Problem> {
    check_entries(list, entries)?;
    let mut new = BTreeMap::new();
    for entry in entries {
        match list.entry(&entry.net) {
            Some(ref there) if let Some(label) = source_of(there) => refuse!(
                "{} has {} because of {label}, and will lose it when that source drops it. AWS cannot mark an entry as \
                 yours too, so add the address to another list, or as a rule of the group",
                list.name,
                entry.net
            ),
            Some(there) if entry.description.is_some() && there != *entry => refuse!(
                "{} already has {there}. AWS cannot change an entry's description in place. Remove the entry, \
                 apply that, and add it again. Its traffic is cut in between",
                list.name
            ),
            Some(_) => {
                let caveat = unless_kept(stager, list, entry.net);
                stager.note(format!("{}: {} is already there{caveat}", list.name, entry.net));
            }
            None => {
                new.insert(entry.net, (ListOp::Add(entry.clone()), EditOrigin::Asked));
            }
        }
    }
    change_entries(stager, &list.id, new.into_values().collect())
}

fn remove(stager: &mut Stager, list: &PrefixList, nets: &[IpNet]) -> Result<(), Problem> {
    let nets: BTreeSet<&IpNet> = nets.iter().collect();
    let mut ops = Vec::new();
    for net in &nets {
        // Saying "nothing to do" would pass for success while a wider entry keeps the traffic flowing.
        let other =
            list.nets().iter().find(|other| (other.contains(*net) || net.contains(*other)) && !nets.contains(other));
        match (list.entry(net), other) {
            (Some(entry), _) => ops.push((ListOp::Remove(entry), EditOrigin::Asked)),
            (None, Some(other)) => {
                refuse!(
                    "{} has no entry {net}. Those addresses are in the entry {other}, so remove that one",
                    list.name
                )
            }
            (None, None) => {
                let caveat = unless_kept(stager, list, **net);
                stager.note(format!("{}: {net} is not there{caveat}", list.name));
            }
        }
    }
    change_entries(stager, &list.id, ops)
}

/// Stages additions and removals of entries, and resizes the list if it has to grow. Each operation must change the
/// list as it will be. One that reverses a staged edit unstages that edit.
pub(super) fn change_entries(
    stager: &mut Stager,
    id: &PrefixListId,
    ops: Vec<(ListOp, EditOrigin)>,
) -> Result<(), Problem> {
    let net_of = |edit: &Edit| edit.change.list_entry().map(|entry| entry.net);
    let staged: HashSet<IpNet> = stager.changeset.of(id).iter().filter_map(net_of).collect();
    for (op, origin) in ops {
        match op.entry() {
            Some(entry) if staged.contains(&entry.net) => {
                stager.changeset.take(id, |edit| net_of(edit) == Some(entry.net));
            }
            _ => stager.stage(Change::of_list(id, op), origin),
        }
    }
    resize_to_fit(stager, id)
}

fn is_resize(edit: &Edit) -> bool {
    matches!(edit.change, Change::List(ListChange { op: ListOp::Resize { .. }, .. }))
}

fn resize_to_fit(stager: &mut Stager, id: &PrefixListId) -> Result<(), Problem> {
    let list = as_staged(stager, id.as_str())?;
    let live = stager.snapshot.prefix_list(id).map_or(0, PrefixList::size);
    // Room that was staged only for entries is given up again with them.
    let implied_resize = stager.changeset.take(id, |edit| edit.origin == EditOrigin::Implied);
    let asked = if implied_resize.is_some() { live } else { list.size() };
    if list.nets().len() > asked as usize {
        let after = check_size(&list, list.nets().len())?;
        stager.changeset.take(id, is_resize);
        if after != live {
            stager.stage(Change::of_list(id, ListOp::Resize { before: live, after }), EditOrigin::Implied);
        }
    }
    Ok(())
}

fn resize(stager: &mut Stager, list: &PrefixList, size: u32) -> Result<(), Problem> {
    let before = stager.snapshot.prefix_list(&list.id).map_or(0, PrefixList::size);
    let after = check_size(list, size as usize)?;
    stager.changeset.take(&list.id, is_resize);
    if before == after {
        stager.note(format!("{} holds {} already", list.name, count(after as usize, "entry")));
    } else {
        stager.stage(Change::of_list(&list.id, ListOp::Resize { before, after }), EditOrigin::Asked);
    }
    Ok(())
}

/// Deleting a staged list just unstages it.
fn delete(stager: &mut Stager, list: &PrefixList) -> Result<(), Problem> {
    let mut changeset = stager.changeset.without(|edit| edit.change.resource().list() == Some(&list.id));
    if let Some(live) = stager.snapshot.prefix_list(&list.id).filter(|live| !live.id.is_staged()) {
        if let Some(holders) = list_holders(live, &changeset.projected(&stager.snapshot)) {
            refuse!("{} cannot be deleted: {holders}", live.name);
        }
        changeset.push(Edit::new(Change::of_list(&live.id, ListOp::Delete(ListOp::image(live))), stager.now()));
    }
    stager.replace_all(changeset);
    Ok(())
}

/// Puts `new` in the place of the entry `old`.
pub fn replace(
    stager: &mut Stager,
    old: IpNet,
    new: Option<IpNet>,
    old_peer: OldPeer,
    in_lists: &InLists,
) -> Result<(), Problem> {
    let list_edits = stager.changeset.only(|edit| matches!(edit.change, Change::List(_)));
    let projected = list_edits.projected(&stager.snapshot);
    for list in projected.lists() {
        let Some(entry) = list.entry(&old) else { continue };
        if let Some(cause) = list.why_read_only(stager.account()) {
            stager.note(format!(
                "The prefix list {} also contains {old}, and you cannot change it, because {cause}",
                list.name
            ));
            continue;
        }
        if let InLists::These(ids) = in_lists
            && !ids.contains(&list.id)
        {
            stager.note(format!(
                "The prefix list {} also contains {old}, and is NOT changed. To replace it there too, add --lists",
                list.name
            ));
            continue;
        }
        let Some(net) = new.filter(|new| Family::of(new) == list.family && *new != old) else {
            refuse!(
                "the prefix list {} contains {old}, which only another {} range can replace",
                list.name,
                list.family
            )
        };

        let mut ops = Vec::new();
        if !list.has(&net) {
            ops.push((ListOp::Add(ListEntry { net, ..entry.clone() }), EditOrigin::Asked));
        }
        if old_peer == OldPeer::Remove {
            ops.push((ListOp::Remove(entry), EditOrigin::Asked));
        }
        change_entries(stager, &list.id, ops)?;
    }

    // A list that was not read may hold the range too.
    if *in_lists == InLists::All {
        if let Some(cause) = projected.prefix_lists.failure() {
            refuse!("the prefix lists are unknown: {cause}");
        }
        let editable = projected.lists().filter(|list| list.why_read_only(stager.account()).is_none());
        let unread = some_of(editable.filter(|list| !list.entries.is_read()).map(|list| &list.name), 5);
        if !unread.is_empty() {
            refuse!("the entries of {unread} are unknown");
        }
    }
    Ok(())
}
