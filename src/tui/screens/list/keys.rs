//! What the keys do in a list.

use std::collections::BTreeSet;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Position, Rect};

use super::{ListItem, ListKind, ListRowEntry, Listing, conflicts, prefix_lists, status, view};
use crate::analysis::Finding;
use crate::analysis::audit::{Fix, can_be_waived};
use crate::commands::Command;
use crate::commands::ask::status::StatusArgs;
use crate::commands::ask::usage::UsageArgs;
use crate::commands::table::RowSubject;
use crate::engine::{ConflictSide, Intent, RowId, merge};
use crate::model::text::count;
use crate::model::{GroupId, Problem};
use crate::present::{Line, as_text};
use crate::tui::canvas::Canvas;
use crate::tui::context::{PaneTarget, Request, ScreenContext};
use crate::tui::footer::Footer;
use crate::tui::input::TextField;
use crate::tui::keymap::{Action, KeyContext, Motion};
use crate::tui::screens::form::{FormPurpose, RuleForm};
use crate::tui::screens::page::{Page, PageSubject};
use crate::tui::screens::{Screen, ScreenFlow};
use crate::tui::state::AppState;
use crate::workflow::{DataSource, SessionOptions};

/// Starts the command that waives a finding, for the reason to be typed.
pub fn waive_prompt(group: &GroupId, row: Option<&RowId>, code: &str) -> Request {
    let target = match row {
        Some(RowId::Live(id)) => id.to_string(),
        _ => group.to_string(),
    };
    Request::Show(PaneTarget::Command(format!("waive {target} {code} --for 90d --why ")))
}

/// What Enter does on a row of an answer.
fn open_subject(subject: RowSubject, ctx: &mut ScreenContext) {
    let place = match subject {
        RowSubject::Group(group) => PaneTarget::Group(group, None),
        RowSubject::Finding { group, row, .. } => PaneTarget::Group(group, row),
        RowSubject::OtherFinding(code) => return ctx.explain([code]),
        RowSubject::Rule((group, row)) => PaneTarget::Group(group, Some(row)),
        RowSubject::Denial(denial) => PaneTarget::Group(denial.group, None),
        RowSubject::Interface(id) => PaneTarget::Matches(id),
        RowSubject::Difference(found) => match found.landed.change.resource().group() {
            Some(id) if ctx.app.snapshot.group(id).is_some() => PaneTarget::Group(id.clone(), None),
            _ => return,
        },
        RowSubject::Reference(group) => return ctx.run(Command::Usage(UsageArgs { group: group.to_string() })),
        RowSubject::Run(id, summary) => {
            return ctx.open(Page::new(format!("Run {id}"), summary).about(PageSubject::Run(id)));
        }
        RowSubject::PrefixList(id) => return ctx.open(prefix_lists::one(&id, ctx.app)),
        RowSubject::Status(actions) => return status::go_to_its_group(&actions, ctx),
        RowSubject::Nothing | RowSubject::ListEntry(_) => return,
    };
    ctx.ask(Request::CloseAll);
    ctx.ask(Request::Show(place));
}

/// A run's summary, or else the row's cells on one line.
fn text_to_copy(entry: &ListRowEntry) -> String {
    if let RowSubject::Run(_, summary) = entry.item.subject() {
        return as_text(summary);
    }
    let cells: Vec<String> = entry.cells.iter().map(Line::text).filter(|cell| !cell.is_empty()).collect();
    cells.join("  ") + "\n"
}

impl Listing {
    fn open(&self, ctx: &mut ScreenContext) -> ScreenFlow {
        let options = &ctx.app.options;
        if let ListKind::Replace(replacement) = &self.kind {
            let ticked = self.table.marks.iter().map(|index| self.entries[*index].item.subject());
            let is_staged = ctx.stage(&replacement.intent(ticked)).is_some();
            return if is_staged { ScreenFlow::Close } else { ScreenFlow::Stay };
        }
        let leaving = match self.item().clone() {
            ListItem::Term(start) => Request::Show(PaneTarget::Search(start)),
            ListItem::Command(name) => Request::RunLine(name.to_owned()),
            ListItem::Prompt(name) => Request::Show(PaneTarget::Command(format!("{name} "))),
            ListItem::Profile(profile) => Request::Switch(options.with_profile(&profile)),
            ListItem::Region(region) => Request::Switch(options.in_region(&region)),
            ListItem::There(location) => Request::Visit(Some(*location)),
            ListItem::Demo => {
                let source = DataSource::demo(&options.environment);
                Request::Switch(SessionOptions { source, target: Default::default(), ..options.clone() })
            }
            ListItem::Action(action) => {
                ctx.ask(Request::Act(action));
                return ScreenFlow::Close;
            }
            ListItem::ActionOf(context) => {
                ctx.say(format!("That key works only in {}.", context.place()));
                return ScreenFlow::Stay;
            }
            ListItem::Answer(subject) => {
                open_subject(subject, ctx);
                return ScreenFlow::Stay;
            }
            ListItem::Conflict(_) => return ScreenFlow::Stay,
        };
        ctx.ask(Request::CloseAll);
        ctx.ask(leaving);
        ScreenFlow::Stay
    }

    fn fix(&mut self, ctx: &mut ScreenContext) -> ScreenFlow {
        if let Some(offer) = &self.offer {
            let is_staged = ctx.stage(&offer.intent).is_some();
            return if is_staged { ScreenFlow::Close } else { ScreenFlow::Stay };
        }
        if let RowSubject::Finding { group, row, fix: Some(Fix::EditRule(_)), .. } = self.item().subject()
            && !self.has_marks()
        {
            edit_rule(group, row.as_ref(), ctx);
            return ScreenFlow::Stay;
        }
        match self.fixes() {
            Ok(Some(intent)) if ctx.stage(&intent).is_some() => {
                if !self.has_marks() {
                    self.table.move_cursor(Motion::Down);
                }
                self.unmark();
            }
            Ok(_) => {}
            Err(problem) => ctx.complain(problem),
        }
        ScreenFlow::Stay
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

    fn resolve(&mut self, side: ConflictSide, ctx: &mut ScreenContext) -> ScreenFlow {
        let mut ids = BTreeSet::new();
        for entry in self.chosen() {
            if let ListItem::Conflict(id) = entry.item {
                ids.insert(id);
            }
        }
        let Some(staged) = ctx.stage(&Intent::Resolve(ids, side)) else { return ScreenFlow::Stay };
        let left = merge(&staged, &ctx.app.snapshot).conflicts;
        *self = conflicts::listing(&left, &ctx.app.snapshot);
        if left.is_empty() { ScreenFlow::Close } else { ScreenFlow::Stay }
    }

    /// The marked rows, or a run's summary, or else all that the filter shows.
    fn copy(&self, ctx: &mut ScreenContext) {
        let run = match self.item().subject() {
            RowSubject::Run(id, _) if !self.has_marks() => Some(id),
            _ => None,
        };
        let rows = if self.has_marks() || run.is_some() { self.table.chosen() } else { self.table.rows().to_vec() };
        if let RowSubject::Status(_) = self.item().subject() {
            return self.copy_handover(&rows, ctx);
        }
        let what = match run {
            Some(id) => format!("the summary of run {id}"),
            None => count(rows.len(), "row"),
        };
        let text = rows.into_iter().map(|index| text_to_copy(&self.entries[index])).collect();
        ctx.ask(Request::Copy(what, text));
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
        self.set_filter(|filter| *filter = TextField::new(""));
    }

    /// What the footer calls Enter on this row. Empty if it does nothing.
    fn open_label(&self) -> &'static str {
        match self.item() {
            _ if matches!(self.kind, ListKind::Replace(_)) => "stage the marked",
            ListItem::Answer(RowSubject::Nothing | RowSubject::ListEntry(_))
            | ListItem::Conflict(_)
            | ListItem::ActionOf(_) => "",
            ListItem::Answer(RowSubject::Status(actions)) if actions.group.is_none() => "",
            ListItem::Answer(RowSubject::Reference(_)) => "follow",
            ListItem::Answer(RowSubject::PrefixList(_)) => "entries",
            ListItem::Answer(RowSubject::Run(..)) => "details",
            ListItem::Answer(RowSubject::Interface(_)) => "its rules",
            ListItem::Answer(_) | ListItem::There(_) => "go there",
            ListItem::Command(_)
            | ListItem::Prompt(_)
            | ListItem::Term(_)
            | ListItem::Profile(_)
            | ListItem::Region(_)
            | ListItem::Action(_)
            | ListItem::Demo => "choose",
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

    fn set_filter(&mut self, change: impl FnOnce(&mut TextField)) {
        let before = self.filter.text().to_owned();
        change(&mut self.filter);
        if self.filter.text() != before {
            // Rows that a new filter hides must not be swept up by a bulk action, nor a tick be lost unseen.
            if !matches!(self.kind, ListKind::Replace(_)) {
                self.unmark();
            }
            self.relist();
        }
    }

    fn type_key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        let is_menu = matches!(self.kind, ListKind::Menu | ListKind::Start);
        let action = ctx.app.keymap.action(KeyContext::List, key);
        let is_unfiltered_start = matches!(self.kind, ListKind::Start) && self.filter.text().is_empty();
        if is_unfiltered_start
            && let Some(action @ (Action::Refresh | Action::Command)) = ctx.app.keymap.action(KeyContext::Browse, key)
        {
            ctx.ask(Request::Act(action));
            return ScreenFlow::Close;
        }
        match (key.code, action) {
            (KeyCode::Enter, _) if is_menu => return self.open(ctx),
            (KeyCode::Esc, _) if is_menu => return ScreenFlow::Close,
            (KeyCode::Enter | KeyCode::Tab, _) => self.is_typing = false,
            (KeyCode::Esc, _) => {
                self.is_typing = false;
                self.clear_filter();
            }
            (KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown, Some(Action::Move(motion))) => {
                self.table.move_cursor(motion)
            }
            (_, Some(Action::Help)) if is_menu && self.filter.text().is_empty() => return ScreenFlow::Close,
            (_, Some(Action::Search)) if is_menu && self.filter.text().is_empty() => {}
            (_, Some(Action::Suspend)) => ctx.ask(Request::Suspend),
            _ => self.set_filter(|filter| filter.handle_key(key)),
        }
        ScreenFlow::Stay
    }
}

fn edit_rule(group: &GroupId, row: Option<&RowId>, ctx: &mut ScreenContext) {
    ctx.ask(Request::Show(PaneTarget::Group(group.clone(), row.cloned())));
    if let Some(group) = ctx.app.snapshot.group(group) {
        RuleForm::open(FormPurpose::Edit, group, row, ctx);
    }
}

impl Screen for Listing {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        if self.is_typing {
            return self.type_key(key, ctx);
        }
        let is_status = matches!(self.item().subject(), RowSubject::Status(_));
        if is_status && ctx.app.keymap.action(KeyContext::Browse, key) == Some(Action::Refresh) {
            return self.act(Action::Refresh, ctx);
        }
        ctx.app.keymap.action(KeyContext::List, key).map_or(ScreenFlow::Stay, |action| self.act(action, ctx))
    }

    fn act(&mut self, action: Action, ctx: &mut ScreenContext) -> ScreenFlow {
        let is_conflict = matches!(self.item(), ListItem::Conflict(_));
        match (action, self.item().subject()) {
            (Action::Back, _) if self.is_filtered() => self.clear_filter(),
            (Action::Back | Action::Quit, _) => return ScreenFlow::Close,
            (Action::Move(motion), _) => self.table.move_cursor(motion),
            (Action::Search, _) => self.is_typing = true,
            (Action::Sort | Action::Reverse, _) => self.sort(action),
            (Action::Zoom, _) => self.is_zoomed = !self.is_zoomed,
            (Action::Mark, _) => self.table.toggle_mark(),
            (Action::MarkAll, _) => self.table.toggle_all_marks(),
            (Action::Copy, _) => self.copy(ctx),
            (Action::Open, _) => return self.open(ctx),
            (Action::RemoveEntry | Action::Extend, RowSubject::Status(_)) if self.has_marks() => {
                ctx.say("You can end or extend only one row at a time. Unmark the rows first.");
            }
            (Action::RemoveEntry, RowSubject::Status(actions)) => status::act(actions, &actions.end, ctx),
            (Action::Extend, RowSubject::Status(actions)) => status::act(actions, &actions.extend, ctx),
            (Action::Refresh, RowSubject::Status(_)) => {
                ctx.run(Command::Status(StatusArgs::default()));
                return ScreenFlow::Close;
            }
            (Action::AddEntry, _) => self.add_entry(ctx),
            (Action::RemoveEntry, _) => self.remove_entries(ctx),
            (Action::Replace, RowSubject::ListEntry(net)) => {
                ctx.ask(Request::Show(PaneTarget::Command(format!("replace {net} "))));
            }
            (Action::Fix, _) => return self.fix(ctx),
            (Action::Waive, RowSubject::Finding { group, row, code, .. }) => {
                ctx.ask(waive_prompt(group, row.as_ref(), code));
            }
            (Action::UndoRun, RowSubject::Run(..)) if self.has_marks() => {
                ctx.say("You can undo only one run at a time. Unmark the rows first.");
            }
            (Action::UndoRun, RowSubject::Run(id, _)) => ctx.undo_run(id),
            (Action::Undo, RowSubject::Run(..)) => ctx.say_how_to_undo_a_run(),
            (Action::Explain, RowSubject::Finding { code, .. } | RowSubject::OtherFinding(code)) => {
                ctx.explain([*code])
            }
            (Action::Explain, _) if is_conflict => ctx.explain([Finding::CONFLICT]),
            (Action::Mine, _) if is_conflict => return self.resolve(ConflictSide::Mine, ctx),
            (Action::Theirs, _) if is_conflict => return self.resolve(ConflictSide::Theirs, ctx),
            _ => ctx.act_anywhere(action, KeyContext::List),
        }
        ScreenFlow::Stay
    }

    fn paste(&mut self, text: &str, _: &mut ScreenContext) {
        self.is_typing = true;
        self.set_filter(|filter| filter.paste(text, " "));
    }

    fn point(&mut self, at: Position, motion: Option<Motion>, _: &AppState) {
        self.table.handle_mouse(at, motion);
    }

    fn fit(&mut self, app: &AppState) {
        self.keep_up(app);
        self.table.fit(view::areas(self, app.body()).table);
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        view::draw(self, canvas, body);
    }

    fn footer<'a>(&'a self, app: &'a AppState) -> Footer<'a> {
        let is_replace = matches!(self.kind, ListKind::Replace(_));
        let subject = self.item().subject();
        let open = self.open_label();
        if self.is_typing {
            let hints = match self.kind {
                ListKind::Menu | ListKind::Start => vec![("↑ ↓", "move"), ("enter", open), ("esc", "close")],
                _ => vec![("enter", "keep"), ("esc", "clear")],
            };
            return Footer::Filter { field: &self.filter, hints };
        }
        let fix = self.fix_label();
        let is_conflict = matches!(self.item(), ListItem::Conflict(_));
        let has_rows = !self.entries.is_empty();
        let status = if let RowSubject::Status(actions) = subject { Some(actions) } else { None };
        let end = status.map_or("", |actions| actions.end.label());
        let extend = status.map_or("", |actions| actions.extend.label());
        Footer::of(
            &app.keymap,
            &[
                (app.staged() > 0 && !is_conflict, Action::Review, "review"),
                (!end.is_empty(), Action::RemoveEntry, end),
                (!extend.is_empty(), Action::Extend, extend),
                (status.is_some(), Action::Copy, "copy a handover note"),
                (status.is_some(), Action::Refresh, "read again"),
                (!open.is_empty(), Action::Open, open),
                (!fix.is_empty(), Action::Fix, fix),
                (matches!(subject, RowSubject::Finding { code, .. } if can_be_waived(code)), Action::Waive, "waive"),
                (
                    matches!(subject, RowSubject::Finding { .. } | RowSubject::OtherFinding(_)),
                    Action::Explain,
                    "explain",
                ),
                (matches!(subject, RowSubject::Run(..)), Action::UndoRun, "undo this run"),
                (matches!(self.kind, ListKind::PrefixLists { .. }), Action::AddEntry, "add"),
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
                (has_rows && status.is_none(), Action::Copy, "copy"),
                (has_rows, Action::Zoom, "zoom"),
                (true, Action::Back, "back"),
            ],
        )
    }
}
