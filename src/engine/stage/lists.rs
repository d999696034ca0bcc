//! Staging changes to prefix lists.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use ipnet::IpNet;

use super::Stager;
use super::follow::source_of;
use crate::engine::kinds::list_creation;
use crate::engine::validate::list_holders;
use crate::engine::{Change, Edit, ListOp, Origin, Wants};
use crate::model::text::{count, some_of, steers_terminal};
use crate::model::{Family, ListEntry, PeerSpec, PrefixList, PrefixListId, Problem, refuse};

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

/// The lists in which a range is to be replaced. The others that hold it are named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InLists {
    All,
    These(Vec<PrefixListId>),
}

pub fn wants(list: &str) -> Wants {
    let mut wants = Wants::to_edit_any();
    wants.add_list(list);
    wants
}

pub fn edit(stager: &mut Stager, word: &str, edit: &ListEdit) -> Result<(), Problem> {
    if let ListEdit::Create { entries, size, is_ipv6 } = edit {
        return create(stager, word.trim(), entries, *size, *is_ipv6);
    }
    let list = as_staged(stager, word)?;
    match edit {
        ListEdit::Add(entries) => add(stager, &list, entries),
        ListEdit::Remove(nets) => remove(stager, &list, nets),
        ListEdit::Resize(size) => resize(stager, &list, *size),
        ListEdit::Delete | ListEdit::Create { .. } => delete(stager, &list),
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
    let projected =
        stager.changeset.only(|edit| edit.change.resource().list() == Some(&list.id)).projected(&stager.snapshot);
    projected
        .prefix_list(&list.id)
        .cloned()
        .ok_or_else(|| Problem::new(format!("{} is staged to be deleted; discard that first", list.name)))
}

fn check_entries(list: &PrefixList, entries: &[ListEntry]) -> Result<(), Problem> {
    for entry in entries {
        if Family::of(&entry.net) != list.family {
            refuse!("{} holds {} ranges, and {} is not one; a list has one family", list.name, list.family, entry.net);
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
    is_ipv6: bool,
) -> Result<(), Problem> {
    check_text("list's name", name)?;
    if name.is_empty() || name.starts_with("com.amazonaws") || !matches!(PeerSpec::parse(name), Ok(PeerSpec::Name(_))) {
        refuse!("a list needs a name that is no address or ID, and does not start with com.amazonaws");
    }
    if let Some(twin) = stager.snapshot.lists().find(|list| list.is_called(name)) {
        refuse!("there is a list named {} already ({})", twin.name, twin.id);
    }
    let family = entries
        .first()
        .filter(|_| !is_ipv6)
        .map_or(if is_ipv6 { Family::V6 } else { Family::V4 }, |entry| Family::of(&entry.net));
    let wanted = PrefixList { name: name.to_owned(), family, ..PrefixList::default() }.with_entries(entries.to_vec());
    check_entries(&wanted, entries)?;
    if entries.is_empty() && size.is_none() {
        refuse!("give the list's ranges, or its --size");
    }
    let size = check_size(&wanted, size.map_or(wanted.nets().len(), |size| size as usize))?;
    let (_, edits) = list_creation(&PrefixList { max_entries: Some(size), ..wanted }, stager.snapshot(), stager.now());
    stager.replace_all(stager.changeset.edits().chain(edits.edits()).cloned().collect());
    Ok(())
}

fn doubt(stager: &Stager, list: &PrefixList, net: IpNet) -> String {
    stager.unless_kept(|change| {
        change.resource().list() == Some(&list.id)
            && change.list_op().and_then(ListOp::entry).is_some_and(|entry| entry.net == net)
    })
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
                "{} has {there} already. AWS cannot change a description without a gap: remove the entry, apply, and add it",
                list.name
            ),
            Some(_) => {
                stager.note(format!("{}: {} is already there{}", list.name, entry.net, doubt(stager, list, entry.net)));
            }
            None => _ = new.insert(entry.net, (ListOp::Add(entry.clone()), Origin::Asked)),
        }
    }
    change_entries(stager, &list.id, new.into_values().collect())
}

fn remove(stager: &mut Stager, list: &PrefixList, nets: &[IpNet]) -> Result<(), Problem> {
    let nets = BTreeSet::from_iter(nets);
    let mut ops = Vec::new();
    for net in &nets {
        // Saying "nothing to do" would pass for success while a wider entry keeps the traffic flowing.
        let other =
            list.nets().iter().find(|other| (other.contains(*net) || net.contains(*other)) && !nets.contains(other));
        match (list.entry(net), other) {
            (Some(entry), _) => ops.push((ListOp::Remove(entry), Origin::Asked)),
            (None, Some(other)) => {
                refuse!("{}: there is no entry {net}, but {other} has such addresses; remove that one", list.name)
            }
            (None, None) => stager.note(format!("{}: {net} is not there{}", list.name, doubt(stager, list, **net))),
        }
    }
    change_entries(stager, &list.id, ops)
}

/// Each must change the list as it will be. One that takes back a staged edit unstages that, and the list grows
/// as far as it has to.
pub(super) fn change_entries(
    stager: &mut Stager,
    id: &PrefixListId,
    ops: Vec<(ListOp, Origin)>,
) -> Result<(), Problem> {
    let net_of = |edit: &Edit| Some(edit.change.list_op()?.entry()?.net);
    let staged: HashSet<IpNet> = stager.changeset.of(id).iter().filter_map(net_of).collect();
    for (op, origin) in ops {
        match op.entry().filter(|entry| staged.contains(&entry.net)) {
            Some(entry) => _ = stager.changeset.take(id, |edit| net_of(edit) == Some(entry.net)),
            None => stager.stage(Change::of_list(id, op), origin),
        }
    }
    let list = as_staged(stager, id.as_str())?;
    let live = stager.snapshot.prefix_list(id).map_or(0, PrefixList::size);
    // Room that was staged only for entries is given up again with them.
    let is_for_room = |edit: &Edit| edit.origin == Origin::Implied;
    let asked = if stager.changeset.take(id, is_for_room).is_some() { live } else { list.size() };
    if list.nets().len() > asked as usize {
        let after = check_size(&list, list.nets().len())?;
        stager.changeset.take(id, |edit| matches!(edit.change.list_op(), Some(ListOp::Resize { .. })));
        if after != live {
            stager.stage(Change::of_list(id, ListOp::Resize { before: live, after }), Origin::Implied);
        }
    }
    Ok(())
}

fn resize(stager: &mut Stager, list: &PrefixList, size: u32) -> Result<(), Problem> {
    let before = stager.snapshot.prefix_list(&list.id).map_or(0, PrefixList::size);
    let after = check_size(list, size as usize)?;
    stager.changeset.take(&list.id, |edit| matches!(edit.change.list_op(), Some(ListOp::Resize { .. })));
    if before == after {
        stager.note(format!("{} holds {} already", list.name, count(after as usize, "entry")));
    } else {
        stager.stage(Change::of_list(&list.id, ListOp::Resize { before, after }), Origin::Asked);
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
    keep_old: bool,
    in_lists: &InLists,
) -> Result<(), Problem> {
    let is_wanted = *in_lists == InLists::All;
    let projected = stager.changeset.only(|edit| edit.change.list_op().is_some()).projected(&stager.snapshot);
    for (list, entry) in projected.lists().filter_map(|list| Some((list, list.entry(&old)?))) {
        let new = new.filter(|new| Family::of(new) == list.family && *new != old);
        match (list.why_read_only(stager.account()), new) {
            (Some(cause), _) => {
                stager.note(format!("The list {} holds {old} too, and is read-only: {cause}", list.name))
            }
            (None, _) if matches!(in_lists, InLists::These(ids) if !ids.contains(&list.id)) => {
                stager.note(format!("The list {} holds {old} too; --lists replaces it there", list.name))
            }
            (None, None) => {
                refuse!("the list {} holds {old}, and only another {} range can take its place", list.name, list.family)
            }
            (None, Some(net)) => {
                let coming = (!list.has(&net)).then(|| ListOp::Add(ListEntry { net, ..entry.clone() }));
                let ops = coming.into_iter().chain((!keep_old).then_some(ListOp::Remove(entry)));
                change_entries(stager, &list.id, ops.map(|op| (op, Origin::Asked)).collect())?;
            }
        }
    }
    let unread =
        projected.lists().filter(|list| !list.entries.is_read() && list.why_read_only(stager.account()).is_none());
    match (some_of(unread.map(|list| &list.name), 5), projected.prefix_lists.failure()) {
        (_, Some(cause)) if is_wanted => refuse!("the prefix lists are unknown: {cause}"),
        (unread, _) if is_wanted && !unread.is_empty() => refuse!("the entries of {unread} are unknown"),
        _ => Ok(()),
    }
}
