//! The prefix lists, and one list with its entries and the rules that use it. Both show the staged edits.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Entry, Item, Kind, Listing};
use crate::analysis::exposure::is_world;
use crate::engine::{Edit, Intent, ListEdit, ListOp, RowId, Verb};
use crate::model::line::Names;
use crate::model::text::some_of;
use crate::model::{PrefixList, PrefixListId, Snapshot};
use crate::present::{Tone, edits, line, lists, name, plain, review};
use crate::tui::desk::{Desk, Place, Request};
use crate::tui::table::Column;
use crate::tui::table::Width::{Name, Number, Spare, Text, Whole};
use crate::tui::world::World;

fn live(listing: Listing, only: Option<&PrefixListId>, world: &World) -> Listing {
    let snapshot = Arc::downgrade(&world.snapshot);
    let edits = world.changeset.clone();
    Listing { kind: Kind::PrefixLists { only: only.cloned(), snapshot, edits }, ..listing }
}

/// The lists as they will be.
fn projected(world: &World) -> Snapshot {
    world.changeset.only(|edit| edit.change.list_op().is_some()).projected(&world.snapshot)
}

pub fn all(world: &World) -> Listing {
    const COLUMNS: &[Column] = &[
        Column("", Whole),
        Column("NAME", Name),
        Column("ENTRIES", Whole),
        Column("RULES", Number),
        Column("NOTE", Text),
        Column("FAMILY", Spare),
        Column("ID", Spare),
    ];
    let snapshot = &*world.snapshot;
    let after = projected(world);
    let uses = lists::uses(snapshot);
    let entry = |list: &PrefixList| {
        let (sign, shown) = match after.prefix_list(&list.id) {
            None => (edits::sign(Verb::Remove), list),
            Some(new) if list.id.is_staged() => (edits::sign(Verb::Add), new),
            Some(new) if new != list => (edits::sign(Verb::Change), new),
            Some(_) => (plain(" "), list),
        };
        let cells = vec![
            sign,
            name(Tone::List, &list.name),
            plain(lists::fill(shown)),
            plain(uses.get(&list.id).unwrap_or(&0).to_string()),
            lists::standing(list, snapshot),
            line(Tone::Dim, list.family.to_string()),
            line(Tone::Dim, list.id.as_str()),
        ];
        let details = [
            review::heading(&(&list.id).into(), snapshot),
            lists::standing(list, snapshot),
            plain(some_of(shown.nets(), 24)),
        ];
        Entry::new(cells, Item::PrefixList(list.id.clone()))
            .with_details(details.into_iter().filter(|line| line.width() > 0).collect())
    };
    let if_empty = snapshot.check_lists().map_or_else(|problem| problem.message, |()| "There are none.".to_owned());
    live(
        Listing::new(
            line(Tone::Strong, "Prefix lists"),
            COLUMNS,
            lists::by_name(snapshot).into_iter().map(entry),
            &if_empty,
        ),
        None,
        world,
    )
}

pub fn one(id: &PrefixListId, world: &World) -> Listing {
    const COLUMNS: &[Column] =
        &[Column("", Whole), Column("KIND", Whole), Column("WHAT", Name), Column("DETAIL", Text)];
    let snapshot = &*world.snapshot;
    let after = projected(world);
    let Some(list) = snapshot.prefix_list(id) else { return all(world) };
    let mut entries = BTreeMap::from_iter(list.all_entries().map(|entry| (entry.net, (entry, None))));
    for change in world.changeset.of(id).iter().map(|edit| &edit.change) {
        entries.extend(
            change.list_op().and_then(ListOp::entry).map(|entry| (entry.net, (entry.clone(), Some(change.verb())))),
        );
    }
    let entries = entries.into_values().map(|(entry, verb)| {
        let tone = verb.map_or(if is_world(&entry.net) { Tone::Warning } else { Tone::Plain }, edits::tone);
        let cells = vec![
            verb.map_or(plain(" "), edits::sign),
            line(Tone::Dim, "entry"),
            name(tone, entry.net.to_string()),
            line(tone, entry.description_text()),
        ];
        Entry::new(cells, Item::ListEntry(entry.net))
    });
    let users = snapshot.rules_using(id).map(|(group, live)| {
        let rule = &live.rule;
        let label = name(Tone::Group, snapshot.group_label(&group.id));
        let detail = plain(format!("{} {}", rule.key.direction, rule.key.traffic))
            .and(Tone::Dim, format!("  {}", rule.description_text()));
        Entry::new(
            vec![plain(" "), line(Tone::Dim, "used by"), label, detail],
            Item::Row((group.id.clone(), RowId::Live(live.id.clone()))),
        )
    });
    let fill = after
        .prefix_list(id)
        .map_or("staged to be deleted".to_owned(), |list| format!("{} entries", lists::fill(list)));
    let title = name(Tone::Strong, &list.name)
        .and(Tone::Plain, format!("  {fill}"))
        .and(Tone::Dim, format!("  {}  {id}", list.family));
    let unread = (!list.entries.is_read()).then(|| {
        let cause = list
            .entries
            .failure()
            .unwrap_or("no rule uses it, so they were not read; sgtui prefix-list show reads them");
        line(Tone::Warning, format!("Its entries are unknown: {cause}"))
    });
    let notes = Some(lists::standing(list, snapshot)).filter(|standing| standing.width() > 0).into_iter().chain(unread);
    live(
        Listing::new(title, COLUMNS, entries.chain(users), "It has no entries, and no rule uses it.").with_notes(notes),
        Some(id),
        world,
    )
}

impl Listing {
    /// Lists the rows again if what they show has changed. The cursor keeps its place.
    pub(super) fn keep_up(&mut self, world: &World) {
        let Kind::PrefixLists { only, snapshot, edits } = &self.kind else { return };
        if snapshot.ptr_eq(&Arc::downgrade(&world.snapshot)) && *edits == world.changeset {
            return;
        }
        self.refill(only.as_ref().map_or_else(|| all(world), |id| one(id, world)));
    }

    pub(super) fn add_entry(&self, desk: &mut Desk) {
        let Kind::PrefixLists { only, .. } = &self.kind else { return };
        let snapshot = &desk.world.snapshot;
        let start = match only.as_ref().and_then(|id| snapshot.prefix_list(id)) {
            Some(list) if let Some(cause) = list.why_read_only(snapshot.account.as_ref()) => {
                return desk.say(format!("This list is read-only: {cause}."));
            }
            Some(list) if Names::can_be_written(&list.name) && snapshot.find_list(&list.name).is_ok() => {
                format!("add {}", list.name)
            }
            Some(list) => format!("add {}", list.id),
            None => "create".to_owned(),
        };
        desk.ask(Request::Show(Place::Command(format!("prefix-list {start} "))));
    }

    /// Rows that are staged to go are restored instead.
    pub(super) fn remove_entries(&self, desk: &mut Desk) {
        let Kind::PrefixLists { only, .. } = &self.kind else { return };
        let nets: Vec<_> = self
            .chosen()
            .filter_map(|entry| if let Item::ListEntry(net) = entry.item { Some(net) } else { None })
            .collect();
        let (id, edit) = match (only, self.item()) {
            (Some(id), _) if !nets.is_empty() => (id, ListEdit::Remove(nets.clone())),
            (None, Item::PrefixList(id)) if self.table.marks.is_empty() => (id, ListEdit::Delete),
            _ => return desk.say("Pick an entry, or one list."),
        };
        let is_its_removal = |edit: &&Edit| match edit.change.list_op() {
            Some(ListOp::Remove(entry)) => nets.contains(&entry.net),
            _ => nets.is_empty() && edit.change.deletes(),
        };
        let staged: Vec<_> = desk.world.changeset.of(id).iter().filter(is_its_removal).collect();
        let restored: Vec<_> = staged.iter().filter_map(|edit| edit.change.list_op()?.removed().cloned()).collect();
        desk.stage(&match edit {
            ListEdit::Delete if !staged.is_empty() => Intent::Discard(staged.iter().map(|edit| edit.id()).collect()),
            ListEdit::Remove(_) if restored.len() == nets.len() => {
                Intent::EditList { list: id.to_string(), edit: ListEdit::Add(restored) }
            }
            edit => Intent::EditList { list: id.to_string(), edit },
        });
    }
}
