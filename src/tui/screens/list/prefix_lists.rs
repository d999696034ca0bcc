//! The lists of prefix lists and of their entries. They follow the staged edits, and have keys that stage more.

use std::sync::Arc;

use ipnet::IpNet;

use super::{ListKind, Listing};
use crate::commands::ask::prefix_lists::{show_all, show_one};
use crate::commands::table::RowSubject;
use crate::engine::{Change, Edit, Intent, ListEdit, ListOp};
use crate::model::PrefixListId;
use crate::model::line::NameResolver;
use crate::tui::context::{PaneTarget, Request, ScreenContext};
use crate::tui::state::AppState;
use crate::workflow::Spread;

pub fn all(app: &AppState) -> Listing {
    let site = app.site_data();
    following_edits(Listing::of_reply(|reply| show_all(&[site], Spread::OneSite, reply)), None, app)
}

pub fn one(id: &PrefixListId, app: &AppState) -> Listing {
    let site = app.site_data();
    let Some(list) = site.snapshot.prefix_list(id) else { return all(app) };
    let listing = Listing::of_reply(|reply| show_one(&[(&site, list)], Spread::OneSite, reply));
    following_edits(listing, Some(id.clone()), app)
}

fn following_edits(listing: Listing, only: Option<PrefixListId>, app: &AppState) -> Listing {
    let snapshot = Arc::downgrade(&app.snapshot);
    Listing { kind: ListKind::PrefixLists { only, snapshot, edits: app.changeset.clone() }, ..listing }
}

impl Listing {
    /// Lists the rows again if what they show has changed. The cursor keeps its place.
    pub(super) fn keep_up(&mut self, app: &AppState) {
        let ListKind::PrefixLists { only, snapshot, edits } = &self.kind else { return };
        if snapshot.ptr_eq(&Arc::downgrade(&app.snapshot)) && *edits == app.changeset {
            return;
        }
        let current = match only {
            Some(id) => one(id, app),
            None => all(app),
        };
        self.refill(current);
    }

    /// Starts the command that adds an entry to this list, or that creates a list.
    pub(super) fn add_entry(&self, ctx: &mut ScreenContext) {
        let ListKind::PrefixLists { only, .. } = &self.kind else { return };
        let snapshot = &ctx.app.snapshot;
        let start = match only.as_ref().and_then(|id| snapshot.prefix_list(id)) {
            Some(list) if let Some(cause) = list.why_read_only(snapshot.account.as_ref()) => {
                return ctx.say(format!("This list is read-only: {cause}."));
            }
            Some(list) if NameResolver::can_be_written(&list.name) && snapshot.find_list(&list.name).is_ok() => {
                format!("add {}", list.name)
            }
            Some(list) => format!("add {}", list.id),
            None => "create".to_owned(),
        };
        ctx.ask(Request::Show(PaneTarget::Command(format!("prefix-list {start} "))));
    }

    /// Rows that are staged to go are restored instead.
    pub(super) fn remove_entries(&self, ctx: &mut ScreenContext) {
        let ListKind::PrefixLists { only, .. } = &self.kind else { return };
        let mut nets = Vec::new();
        for entry in self.chosen() {
            if let RowSubject::ListEntry(net) = entry.item.subject() {
                nets.push(*net);
            }
        }
        let staged = &ctx.app.changeset;
        let intent = match (only, self.item().subject()) {
            (Some(id), _) if !nets.is_empty() => remove_or_restore(id, nets, staged.of(id)),
            (None, RowSubject::PrefixList(id)) if !self.has_marks() => delete_or_restore(id, staged.of(id)),
            _ => return ctx.say("Pick an entry, or one list."),
        };
        ctx.stage(&intent);
    }
}

fn remove_or_restore(id: &PrefixListId, nets: Vec<IpNet>, staged: &[Edit]) -> Intent {
    let mut going = Vec::new();
    for edit in staged {
        if let Change::List(change) = &edit.change
            && let ListOp::Remove(entry) = &change.op
            && nets.contains(&entry.net)
        {
            going.push(entry.clone());
        }
    }
    let edit = if going.len() == nets.len() { ListEdit::Add(going) } else { ListEdit::Remove(nets) };
    Intent::EditList { list: id.to_string(), edit }
}

fn delete_or_restore(id: &PrefixListId, staged: &[Edit]) -> Intent {
    match staged.iter().find(|edit| edit.change.deletes()) {
        Some(deletion) => Intent::Discard([deletion.id()].into()),
        None => Intent::EditList { list: id.to_string(), edit: ListEdit::Delete },
    }
}
