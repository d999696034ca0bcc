//! What the keys do in a list.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Position, Rect};

use super::{Entry, Item, Kind, Listing, answers, prefix_lists, view};
use crate::analysis::audit::Fix;
use crate::engine::{Among, InLists, Intent, RowId, Side, merge};
use crate::model::text::count;
use crate::model::{GroupId, Problem};
use crate::present::as_text;
use crate::tui::canvas::Canvas;
use crate::tui::desk::{Desk, Place, Request};
use crate::tui::footer::Footer;
use crate::tui::input::Field;
use crate::tui::keymap::{Action, Context, Motion};
use crate::tui::screens::form::{Form, Purpose};
use crate::tui::screens::page::{Page, Subject};
use crate::tui::screens::{Flow, Screen};
use crate::tui::world::World;
use crate::workflow::{Options, Source};

impl Listing {
    fn open(&self, desk: &mut Desk) -> Flow {
        let world = desk.world;
        let leaving = match self.item().clone() {
            _ if matches!(self.kind, Kind::Replace { .. }) => return self.replace(desk),
            Item::Group(group) => Request::Show(Place::Group(group, None)),
            Item::Issue { group, row, .. } => Request::Show(Place::Group(group, row)),
            Item::Row((group, row)) => Request::Show(Place::Group(group, Some(row))),
            Item::Denial(denial) => Request::Show(Place::Group(denial.group, None)),
            Item::Difference(found) => match found.landed.change.resource().group() {
                Some(id) if world.snapshot.group(id).is_some() => Request::Show(Place::Group(id.clone(), None)),
                _ => return Flow::Stay,
            },
            Item::Search(query) => Request::Show(Place::Matches(query)),
            Item::Term(start) => Request::Show(Place::Search(start)),
            Item::Command(command) => Request::Command(command),
            Item::Prompt(start) => Request::Show(Place::Command(start)),
            Item::There(spot) => Request::Visit(Some(*spot)),
            Item::Demo => {
                let source = Source::demo(&world.options.environment);
                Request::Switch(Options { source, target: Default::default(), ..world.options.clone() })
            }
            Item::Action(action) => {
                desk.ask(Request::Act(action));
                return Flow::Close;
            }
            item => {
                self.look_into(item, desk);
                return Flow::Stay;
            }
        };
        desk.requests.extend([Request::CloseAll, leaving]);
        Flow::Stay
    }

    fn look_into(&self, item: Item, desk: &mut Desk) {
        match item {
            Item::Usage(group) => desk.ask(Request::Command(format!("usage {group}"))),
            Item::Run(id, summary) => {
                desk.open(Page::new(format!("Run {id}"), summary).about(Subject::Run(id.clone())))
            }
            Item::PrefixList(id) => desk.open(prefix_lists::one(&id, desk.world)),
            Item::ActionOf(context) => desk.say(format!("That key is for {}.", context.place())),
            _ => {}
        }
    }

    fn replace(&self, desk: &mut Desk) -> Flow {
        let Kind::Replace { peers: [old, new], keep_old } = self.kind.clone() else { return Flow::Stay };
        let ticked = || self.table.marks.iter().map(|index| &self.entries[*index].item);
        let rows = ticked().filter_map(|item| if let Item::Row(row) = item { Some(row.clone()) } else { None });
        let lists = ticked().filter_map(|item| if let Item::PrefixList(id) = item { Some(id.clone()) } else { None });
        let in_lists = InLists::These(lists.collect());
        Flow::close_if(
            desk.stage(&Intent::Replace { old, new, among: Among::Rows(rows.collect()), keep_old, in_lists }).is_some(),
        )
    }

    fn fix(&mut self, desk: &mut Desk) {
        if let (Item::Issue { group, row, fix: Some(Fix::EditRule(_)), .. }, true) =
            (self.item(), self.table.marks.is_empty())
        {
            return edit_rule(group, row, desk);
        }
        let mut fixes = Vec::new();
        let mut differences = Vec::new();
        let mut missing = Vec::new();
        for entry in self.chosen() {
            match &entry.item {
                Item::Issue { group, fix: Some(fix), .. } => fixes.push((group.clone(), fix.clone())),
                Item::Difference(found) => differences.push((**found).clone()),
                Item::Denial(denial) => match denial.rule() {
                    Ok(rule) => missing.push((denial.group.clone(), rule)),
                    Err(why) => return desk.complain(Problem::new(why)),
                },
                _ => {}
            }
        }
        let intent = match (&fixes[..], &differences[..]) {
            _ if !missing.is_empty() => Intent::Admit(missing),
            ([], []) => return,
            (_, []) => Intent::Fix(fixes),
            _ => Intent::Restore(differences),
        };
        if desk.stage(&intent).is_some() && std::mem::take(&mut self.table.marks).is_empty() {
            self.table.travel(Motion::Down);
        }
    }

    fn resolve(&mut self, side: Side, desk: &mut Desk) -> Flow {
        let ids = self.chosen().filter_map(|entry| if let Item::Conflict(id) = entry.item { Some(id) } else { None });
        let Some(staged) = desk.stage(&Intent::Resolve(ids.collect(), side)) else { return Flow::Stay };
        let left = merge(&staged, &desk.world.snapshot).conflicts;
        *self = answers::conflicts(&left, &desk.world.snapshot);
        Flow::close_if(left.is_empty())
    }

    /// The marked rows, or a run's summary, or else all that the filter shows.
    fn copy(&self, desk: &mut Desk) {
        let text = |entry: &Entry| match &entry.item {
            Item::Run(_, summary) => as_text(summary),
            _ => {
                entry
                    .cells
                    .iter()
                    .map(|cell| cell.text())
                    .filter(|cell| !cell.is_empty())
                    .collect::<Vec<_>>()
                    .join("  ")
                    + "\n"
            }
        };
        let is_of_all = self.table.marks.is_empty() && !matches!(self.item(), Item::Run(..));
        let rows = if is_of_all { self.table.rows().to_vec() } else { self.table.chosen() };
        let what = match self.item() {
            Item::Run(id, _) if self.table.marks.is_empty() => format!("the summary of run {id}"),
            _ => count(rows.len(), "row"),
        };
        desk.ask(Request::Copy(what, rows.into_iter().map(|index| text(&self.entries[index])).collect()));
    }

    fn set_filter(&mut self, change: impl FnOnce(&mut Field)) {
        let before = self.filter.text().to_owned();
        change(&mut self.filter);
        if self.filter.text() != before {
            // Rows that a new filter hides must not be swept up by a bulk action, nor a tick be lost unseen.
            self.table.marks.retain(|_| matches!(self.kind, Kind::Replace { .. }));
            self.relist();
        }
    }

    fn type_key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        let is_menu = matches!(self.kind, Kind::Menu | Kind::Start);
        let action = desk.world.keymap.action(Context::List, key);
        let is_unfiltered_start = matches!(self.kind, Kind::Start) && self.filter.text().is_empty();
        if let (Some(action @ (Action::Refresh | Action::Command)), true) =
            (desk.world.keymap.action(Context::Browse, key), is_unfiltered_start)
        {
            desk.ask(Request::Act(action));
            return Flow::Close;
        }
        match (key.code, action) {
            (KeyCode::Enter, _) if is_menu => return self.open(desk),
            (KeyCode::Esc, _) if is_menu => return Flow::Close,
            (KeyCode::Enter | KeyCode::Tab, _) => self.is_typing = false,
            (KeyCode::Esc, _) => {
                self.is_typing = false;
                self.set_filter(|filter| *filter = Field::new(""));
            }
            (KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown, Some(Action::Move(motion))) => {
                self.table.travel(motion)
            }
            (_, Some(Action::Help)) if is_menu && self.filter.text().is_empty() => return Flow::Close,
            (_, Some(Action::Search)) if is_menu && self.filter.text().is_empty() => {}
            (_, Some(Action::Suspend)) => desk.ask(Request::Suspend),
            _ => self.set_filter(|filter| filter.key(key)),
        }
        Flow::Stay
    }
}

fn edit_rule(group: &GroupId, row: &Option<RowId>, desk: &mut Desk) {
    desk.ask(Request::Show(Place::Group(group.clone(), row.clone())));
    if let Some(group) = desk.world.snapshot.group(group) {
        Form::open(Purpose::Edit, group, row.as_ref(), desk);
    }
}

impl Screen for Listing {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        if self.is_typing {
            return self.type_key(key, desk);
        }
        desk.world.keymap.action(Context::List, key).map_or(Flow::Stay, |action| self.act(action, desk))
    }

    fn act(&mut self, action: Action, desk: &mut Desk) -> Flow {
        match (action, self.item()) {
            (Action::Back, _) if !self.filter.text().is_empty() => self.set_filter(|filter| *filter = Field::new("")),
            (Action::Back | Action::Quit, _) => return Flow::Close,
            (Action::Move(motion), _) => self.table.travel(motion),
            (Action::Search, _) => self.is_typing = true,
            (Action::Sort | Action::Reverse, _) => {
                let is_filled = |column: usize| self.entries.iter().any(|entry| entry.cells[column].width() > 0);
                let titled =
                    (0..self.columns.len()).filter(|column| !self.columns[*column].0.is_empty() && is_filled(*column));
                self.table.order = self.table.order.after(action, &Vec::from_iter(titled));
                self.relist();
            }
            (Action::Zoom, _) => self.is_zoomed ^= true,
            (Action::Mark, _) => self.table.mark(),
            (Action::MarkAll, _) => self.table.mark_all(),
            (Action::Copy, _) => self.copy(desk),
            (Action::Open, _) => return self.open(desk),
            (Action::AddEntry, _) => self.add_entry(desk),
            (Action::RemoveEntry, _) => self.remove_entries(desk),
            (Action::Replace, Item::ListEntry(net)) => {
                desk.ask(Request::Show(Place::Command(format!("replace {net} "))))
            }
            (Action::Fix, _) => self.fix(desk),
            (Action::Waive, Item::Issue { group, row, code, .. }) => {
                desk.ask(answers::waiving(group, row.as_ref(), code))
            }
            (Action::UndoRun, Item::Run(..)) if !self.table.marks.is_empty() => {
                desk.say("Runs are undone one at a time; unmark these first.")
            }
            (Action::UndoRun, Item::Run(id, _)) => {
                desk.requests.extend([Request::CloseAll, Request::Command(format!("undo {id}"))])
            }
            (Action::Mine, Item::Conflict(_)) => return self.resolve(Side::Mine, desk),
            (Action::Theirs, Item::Conflict(_)) => return self.resolve(Side::Theirs, desk),
            _ => desk.act_anywhere(action, Context::List),
        }
        Flow::Stay
    }

    fn paste(&mut self, text: &str, _: &mut Desk) {
        self.is_typing = true;
        self.set_filter(|filter| filter.paste(text, " "));
    }

    fn point(&mut self, at: Position, motion: Option<Motion>, _: &World) {
        self.table.point(at, motion);
    }

    fn fit(&mut self, world: &World) {
        self.keep_up(world);
        self.table.fit(view::areas(self, world.body()).table);
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        view::draw(self, canvas, body);
    }

    fn footer<'a>(&'a self, world: &'a World) -> Footer<'a> {
        let is_replace = matches!(self.kind, Kind::Replace { .. });
        let item = self.item();
        let open = match item {
            _ if is_replace => "stage the marked",
            Item::Usage(_) => "follow",
            Item::Group(_)
            | Item::Issue { .. }
            | Item::Difference(_)
            | Item::There(_)
            | Item::Row(_)
            | Item::Denial(_) => "go there",
            Item::PrefixList(_) => "entries",
            Item::Run(..) => "details",
            Item::Search(_) => "what guards it",
            Item::Command(_) | Item::Prompt(_) | Item::Term(_) | Item::Action(_) | Item::Demo => "choose",
            Item::Text | Item::Conflict(_) | Item::ListEntry(_) | Item::ActionOf(_) => "",
        };
        if self.is_typing {
            let hints = match self.kind {
                Kind::Menu | Kind::Start => vec![("↑ ↓", "move"), ("enter", open), ("esc", "close")],
                _ => vec![("enter", "keep"), ("esc", "clear")],
            };
            return Footer::Filter { field: &self.filter, hints };
        }
        let fix = match item {
            Item::Issue { .. } if !self.table.marks.is_empty() => "stage the marked fixes",
            Item::Issue { fix: Some(Fix::RemoveRules(_)), .. } => "stage the removal",
            Item::Issue { fix: Some(Fix::EditRule(_)), .. } => "edit the rule",
            Item::Issue { fix: Some(Fix::DeleteGroup), .. } => "stage deleting the group",
            Item::Difference(_) => "stage the earlier state",
            Item::Denial(denial) if denial.rule().is_ok() => "stage the rule",
            _ => "",
        };
        let is_conflict = matches!(item, Item::Conflict(_));
        let has_rows = !self.entries.is_empty();
        Footer::of(
            &world.keymap,
            &[
                (world.staged() > 0 && !is_conflict, Action::Review, "review"),
                (!open.is_empty(), Action::Open, open),
                (!fix.is_empty(), Action::Fix, fix),
                (matches!(item, Item::Issue { .. }), Action::Waive, "waive"),
                (matches!(item, Item::Run(..)), Action::UndoRun, "take it back"),
                (matches!(self.kind, Kind::PrefixLists { .. }), Action::AddEntry, "add"),
                (
                    !is_replace && matches!(item, Item::PrefixList(_) | Item::ListEntry(_)),
                    Action::RemoveEntry,
                    "delete",
                ),
                (matches!(item, Item::ListEntry(_)), Action::Replace, "replace"),
                (is_conflict, Action::Mine, "keep mine"),
                (is_conflict, Action::Theirs, "keep theirs"),
                (is_replace, Action::Mark, "mark"),
                (has_rows, Action::Search, "filter"),
                (has_rows, Action::Sort, "sort"),
                (has_rows && !is_replace, Action::Mark, "mark"),
                (has_rows, Action::MarkAll, "all"),
                (has_rows, Action::Copy, "copy"),
                (has_rows, Action::Zoom, "zoom"),
                (true, Action::Back, "back"),
            ],
        )
    }
}
