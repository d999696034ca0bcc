//! What the keys do in a list.

use std::collections::BTreeSet;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Position, Rect};

use super::{Entry, Item, Kind, Listing, conflicts, prefix_lists, view};
use crate::analysis::audit::Fix;
use crate::commands::Command;
use crate::commands::ask::usage::UsageArgs;
use crate::commands::table::RowSubject;
use crate::engine::{Intent, RowId, Side, merge};
use crate::model::text::count;
use crate::model::{GroupId, Problem};
use crate::present::{Line, as_text};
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

/// Starts the command that waives a finding, for the reason to be typed.
pub fn waive_prompt(group: &GroupId, row: Option<&RowId>, code: &str) -> Request {
    let target = match row {
        Some(RowId::Live(id)) => id.to_string(),
        _ => group.to_string(),
    };
    Request::Show(Place::Command(format!("waive {target} {code} --for 90d --why ")))
}

/// What Enter does on a row of an answer.
fn open_subject(subject: RowSubject, desk: &mut Desk) {
    let place = match subject {
        RowSubject::Group(group) => Place::Group(group, None),
        RowSubject::Finding { group, row, .. } => Place::Group(group, row),
        RowSubject::Rule((group, row)) => Place::Group(group, Some(row)),
        RowSubject::Denial(denial) => Place::Group(denial.group, None),
        RowSubject::Interface(id) => Place::Matches(id),
        RowSubject::Difference(found) => match found.landed.change.resource().group() {
            Some(id) if desk.world.snapshot.group(id).is_some() => Place::Group(id.clone(), None),
            _ => return,
        },
        RowSubject::Reference(group) => return desk.run(Command::Usage(UsageArgs { group: group.to_string() })),
        RowSubject::Run(id, summary) => {
            return desk.open(Page::new(format!("Run {id}"), summary).about(Subject::Run(id)));
        }
        RowSubject::PrefixList(id) => return desk.open(prefix_lists::one(&id, desk.world)),
        RowSubject::Nothing | RowSubject::ListEntry(_) => return,
    };
    desk.ask(Request::CloseAll);
    desk.ask(Request::Show(place));
}

/// A run's summary, or else the row's cells on one line.
fn text_to_copy(entry: &Entry) -> String {
    if let RowSubject::Run(_, summary) = entry.item.subject() {
        return as_text(summary);
    }
    let cells: Vec<String> = entry.cells.iter().map(Line::text).filter(|cell| !cell.is_empty()).collect();
    cells.join("  ") + "\n"
}

impl Listing {
    fn open(&self, desk: &mut Desk) -> Flow {
        let options = &desk.world.options;
        if let Kind::Replace(replacement) = &self.kind {
            let ticked = self.table.marks.iter().map(|index| self.entries[*index].item.subject());
            let is_staged = desk.stage(&replacement.intent(ticked)).is_some();
            return if is_staged { Flow::Close } else { Flow::Stay };
        }
        let leaving = match self.item().clone() {
            Item::Term(start) => Request::Show(Place::Search(start)),
            Item::Command(name) => Request::RunLine(name.to_owned()),
            Item::Prompt(name) => Request::Show(Place::Command(format!("{name} "))),
            Item::Profile(profile) => Request::Switch(options.with_profile(&profile)),
            Item::Region(region) => Request::Switch(options.in_region(&region)),
            Item::There(spot) => Request::Visit(Some(*spot)),
            Item::Demo => {
                let source = Source::demo(&options.environment);
                Request::Switch(Options { source, target: Default::default(), ..options.clone() })
            }
            Item::Action(action) => {
                desk.ask(Request::Act(action));
                return Flow::Close;
            }
            Item::ActionOf(context) => {
                desk.say(format!("That key is for {}.", context.place()));
                return Flow::Stay;
            }
            Item::Answer(subject) => {
                open_subject(subject, desk);
                return Flow::Stay;
            }
            Item::Conflict(_) => return Flow::Stay,
        };
        desk.ask(Request::CloseAll);
        desk.ask(leaving);
        Flow::Stay
    }

    fn fix(&mut self, desk: &mut Desk) -> Flow {
        if let Some(offer) = &self.offer {
            let is_staged = desk.stage(&offer.intent).is_some();
            return if is_staged { Flow::Close } else { Flow::Stay };
        }
        if let RowSubject::Finding { group, row, fix: Some(Fix::EditRule(_)), .. } = self.item().subject()
            && !self.has_marks()
        {
            edit_rule(group, row.as_ref(), desk);
            return Flow::Stay;
        }
        match self.fixes() {
            Ok(Some(intent)) if desk.stage(&intent).is_some() => {
                if !self.has_marks() {
                    self.table.travel(Motion::Down);
                }
                self.unmark();
            }
            Ok(_) => {}
            Err(problem) => desk.complain(problem),
        }
        Flow::Stay
    }

    /// What would mend the chosen rows, if anything would.
    fn fixes(&self) -> Result<Option<Intent>, Problem> {
        let mut fixes = Vec::new();
        let mut differences = Vec::new();
        let mut missing = Vec::new();
        for entry in self.chosen() {
            match entry.item.subject() {
                RowSubject::Finding { group, fix: Some(fix), .. } => fixes.push((group.clone(), fix.clone())),
                RowSubject::Difference(found) => differences.push((**found).clone()),
                RowSubject::Denial(denial) => {
                    missing.push((denial.group.clone(), denial.rule().map_err(Problem::new)?))
                }
                _ => {}
            }
        }
        Ok(if !missing.is_empty() {
            Some(Intent::Admit(missing))
        } else if !differences.is_empty() {
            Some(Intent::Restore(differences))
        } else if !fixes.is_empty() {
            Some(Intent::Fix(fixes))
        } else {
            None
        })
    }

    fn resolve(&mut self, side: Side, desk: &mut Desk) -> Flow {
        let mut ids = BTreeSet::new();
        for entry in self.chosen() {
            if let Item::Conflict(id) = entry.item {
                ids.insert(id);
            }
        }
        let Some(staged) = desk.stage(&Intent::Resolve(ids, side)) else { return Flow::Stay };
        let left = merge(&staged, &desk.world.snapshot).conflicts;
        *self = conflicts::listing(&left, &desk.world.snapshot);
        if left.is_empty() { Flow::Close } else { Flow::Stay }
    }

    /// The marked rows, or a run's summary, or else all that the filter shows.
    fn copy(&self, desk: &mut Desk) {
        let run = match self.item().subject() {
            RowSubject::Run(id, _) if !self.has_marks() => Some(id),
            _ => None,
        };
        let rows = if self.has_marks() || run.is_some() { self.table.chosen() } else { self.table.rows().to_vec() };
        let what = match run {
            Some(id) => format!("the summary of run {id}"),
            None => count(rows.len(), "row"),
        };
        let text = rows.into_iter().map(|index| text_to_copy(&self.entries[index])).collect();
        desk.ask(Request::Copy(what, text));
    }

    fn sort(&mut self, action: Action) {
        let is_sortable = |column: &usize| {
            let has_title = !self.columns[*column].0.is_empty();
            has_title && self.entries.iter().any(|entry| entry.cells[*column].width() > 0)
        };
        let sortable: Vec<usize> = (0..self.columns.len()).filter(is_sortable).collect();
        self.table.order = self.table.order.after(action, &sortable);
        self.relist();
    }

    fn clear_filter(&mut self) {
        self.set_filter(|filter| *filter = Field::new(""));
    }

    /// What the footer calls Enter on this row. Empty if it does nothing.
    fn open_label(&self) -> &'static str {
        match self.item() {
            _ if matches!(self.kind, Kind::Replace(_)) => "stage the marked",
            Item::Answer(RowSubject::Nothing | RowSubject::ListEntry(_)) | Item::Conflict(_) | Item::ActionOf(_) => "",
            Item::Answer(RowSubject::Reference(_)) => "follow",
            Item::Answer(RowSubject::PrefixList(_)) => "entries",
            Item::Answer(RowSubject::Run(..)) => "details",
            Item::Answer(RowSubject::Interface(_)) => "what guards it",
            Item::Answer(_) | Item::There(_) => "go there",
            Item::Command(_)
            | Item::Prompt(_)
            | Item::Term(_)
            | Item::Profile(_)
            | Item::Region(_)
            | Item::Action(_)
            | Item::Demo => "choose",
        }
    }

    /// The same for the fix key.
    fn fix_label(&self) -> &'static str {
        if let Some(offer) = &self.offer {
            return offer.label;
        }
        match self.item().subject() {
            RowSubject::Finding { .. } if self.has_marks() => "stage the marked fixes",
            RowSubject::Finding { fix: Some(Fix::RemoveRules(_)), .. } => "stage the removal",
            RowSubject::Finding { fix: Some(Fix::EditRule(_)), .. } => "edit the rule",
            RowSubject::Finding { fix: Some(Fix::DeleteGroup), .. } => "stage deleting the group",
            RowSubject::Difference(_) => "stage the earlier state",
            RowSubject::Denial(denial) if denial.rule().is_ok() => "stage the rule",
            _ => "",
        }
    }

    fn set_filter(&mut self, change: impl FnOnce(&mut Field)) {
        let before = self.filter.text().to_owned();
        change(&mut self.filter);
        if self.filter.text() != before {
            // Rows that a new filter hides must not be swept up by a bulk action, nor a tick be lost unseen.
            if !matches!(self.kind, Kind::Replace(_)) {
                self.unmark();
            }
            self.relist();
        }
    }

    fn type_key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        let is_menu = matches!(self.kind, Kind::Menu | Kind::Start);
        let action = desk.world.keymap.action(Context::List, key);
        let is_unfiltered_start = matches!(self.kind, Kind::Start) && self.filter.text().is_empty();
        if is_unfiltered_start
            && let Some(action @ (Action::Refresh | Action::Command)) = desk.world.keymap.action(Context::Browse, key)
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
                self.clear_filter();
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

fn edit_rule(group: &GroupId, row: Option<&RowId>, desk: &mut Desk) {
    desk.ask(Request::Show(Place::Group(group.clone(), row.cloned())));
    if let Some(group) = desk.world.snapshot.group(group) {
        Form::open(Purpose::Edit, group, row, desk);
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
        let is_conflict = matches!(self.item(), Item::Conflict(_));
        match (action, self.item().subject()) {
            (Action::Back, _) if self.is_filtered() => self.clear_filter(),
            (Action::Back | Action::Quit, _) => return Flow::Close,
            (Action::Move(motion), _) => self.table.travel(motion),
            (Action::Search, _) => self.is_typing = true,
            (Action::Sort | Action::Reverse, _) => self.sort(action),
            (Action::Zoom, _) => self.is_zoomed = !self.is_zoomed,
            (Action::Mark, _) => self.table.mark(),
            (Action::MarkAll, _) => self.table.mark_all(),
            (Action::Copy, _) => self.copy(desk),
            (Action::Open, _) => return self.open(desk),
            (Action::AddEntry, _) => self.add_entry(desk),
            (Action::RemoveEntry, _) => self.remove_entries(desk),
            (Action::Replace, RowSubject::ListEntry(net)) => {
                desk.ask(Request::Show(Place::Command(format!("replace {net} "))));
            }
            (Action::Fix, _) => return self.fix(desk),
            (Action::Waive, RowSubject::Finding { group, row, code, .. }) => {
                desk.ask(waive_prompt(group, row.as_ref(), code));
            }
            (Action::UndoRun, RowSubject::Run(..)) if self.has_marks() => {
                desk.say("Runs are undone one at a time; unmark these first.");
            }
            (Action::UndoRun, RowSubject::Run(id, _)) => desk.undo_run(id),
            (Action::Mine, _) if is_conflict => return self.resolve(Side::Mine, desk),
            (Action::Theirs, _) if is_conflict => return self.resolve(Side::Theirs, desk),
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
        let is_replace = matches!(self.kind, Kind::Replace(_));
        let subject = self.item().subject();
        let open = self.open_label();
        if self.is_typing {
            let hints = match self.kind {
                Kind::Menu | Kind::Start => vec![("↑ ↓", "move"), ("enter", open), ("esc", "close")],
                _ => vec![("enter", "keep"), ("esc", "clear")],
            };
            return Footer::Filter { field: &self.filter, hints };
        }
        let fix = self.fix_label();
        let is_conflict = matches!(self.item(), Item::Conflict(_));
        let has_rows = !self.entries.is_empty();
        Footer::of(
            &world.keymap,
            &[
                (world.staged() > 0 && !is_conflict, Action::Review, "review"),
                (!open.is_empty(), Action::Open, open),
                (!fix.is_empty(), Action::Fix, fix),
                (matches!(subject, RowSubject::Finding { .. }), Action::Waive, "waive"),
                (matches!(subject, RowSubject::Run(..)), Action::UndoRun, "take it back"),
                (matches!(self.kind, Kind::PrefixLists { .. }), Action::AddEntry, "add"),
                (
                    !is_replace && matches!(subject, RowSubject::PrefixList(_) | RowSubject::ListEntry(_)),
                    Action::RemoveEntry,
                    "delete",
                ),
                (matches!(subject, RowSubject::ListEntry(_)), Action::Replace, "replace"),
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
