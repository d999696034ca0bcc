//! Keys in lists and pages, and how they are drawn.

use crossterm::event::KeyEvent;
use ratatui::layout::{Position, Rect};

use super::{Item, ListKind, Listing, listings};
use crate::analysis::audit::Fix;
use crate::engine::{Among, Intent, RowId, Side, merge};
use crate::model::GroupId;
use crate::present::{Tone, as_text, line};
use crate::tui::canvas::Canvas;
use crate::tui::desk::{Desk, Place, Request};
use crate::tui::footer::Footer;
use crate::tui::keymap::{Action, Context, Motion};
use crate::tui::layout::{inside, row_at};
use crate::tui::message::Job;
use crate::tui::screens::form::{Form, Purpose};
use crate::tui::screens::{Flow, Screen, toggle};
use crate::tui::world::World;

fn leave_for(group: &GroupId, row: Option<RowId>, desk: &mut Desk) {
    desk.requests.extend([Request::CloseAll, Request::Show(Place::Group(group.clone(), row))]);
}

impl Listing {
    fn marked(&self) -> impl Iterator<Item = &Item> {
        self.marks.iter().filter_map(|index| self.items.get(*index))
    }

    fn open(&self, desk: &mut Desk) -> Flow {
        let snapshot = &desk.world.snapshot;
        match (&self.kind, self.item().unwrap_or(&Item::Text)) {
            (_, Item::Group(id)) => {
                snapshot.group(id).into_iter().for_each(|group| desk.open(listings::usage(group, snapshot)))
            }
            (ListKind::Usage(group), _) => leave_for(group, None, desk),
            (_, Item::Issue { group, row, .. }) => leave_for(group, row.clone(), desk),
            (_, Item::Difference(found)) => {
                let group = found.landed.change.resource().group().and_then(|id| snapshot.group(id));
                group.into_iter().for_each(|group| leave_for(&group.id, None, desk));
            }
            (_, Item::Run(id, summary)) => {
                desk.open(Self::page(format!("Run {id}"), ListKind::Run(*id), summary.clone()))
            }
            (_, Item::Command(command)) => desk.requests.extend([Request::CloseAll, Request::Command(command.clone())]),
            (_, Item::Elsewhere { region, group }) => {
                desk.ask(Request::Switch(desk.world.options.in_region(region), Some(group.clone())))
            }
            (ListKind::Replace { peers, keep_old }, _) => {
                let rows =
                    self.marked().filter_map(|item| if let Item::Row(row) = item { Some(row.clone()) } else { None });
                let ([old, new], among) = (peers.clone(), Among::Rows(rows.collect()));
                return Flow::close_if(desk.stage(&Intent::Replace { old, new, among, keep_old: *keep_old }).is_some());
            }
            (ListKind::Page | ListKind::Help, _) => return Flow::Close,
            _ => {}
        }
        Flow::Stay
    }

    fn fix(&mut self, desk: &mut Desk) {
        match (&self.kind, self.item().unwrap_or(&Item::Text)) {
            (_, Item::Issue { group, row, fix: Some(Fix::EditRule(_)) }) => {
                desk.ask(Request::Show(Place::Group(group.clone(), row.clone())));
                desk.world
                    .snapshot
                    .group(group)
                    .into_iter()
                    .for_each(|group| Form::open(Purpose::Edit, group, row.as_ref(), desk));
            }
            (_, Item::Issue { group, fix: Some(fix), .. })
                if desk.stage(&Intent::Fix(group.clone(), fix.clone())).is_some() =>
            {
                self.marks.extend(self.document.cursor);
                self.document.travel(Motion::Down);
            }
            (ListKind::Reach(missing), _) if desk.stage(&Intent::Admit(missing.clone())).is_some() => {
                missing.last().inspect(|(group, rule)| leave_for(group, Some(RowId::Added(rule.key.clone())), desk));
            }
            // The marked differences, or else the one under the cursor.
            (ListKind::Diff, item) => {
                let chosen = self.marked().chain(self.marks.is_empty().then_some(item));
                let differences = chosen
                    .filter_map(|item| if let Item::Difference(found) = item { Some((**found).clone()) } else { None });
                desk.stage(&Intent::Restore(differences.collect()));
            }
            _ => {}
        }
    }
}

impl Screen for Listing {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        let Some(action) = desk.world.keymap.action(Context::List, key) else { return Flow::Stay };
        match (action, &self.kind, self.item().unwrap_or(&Item::Text)) {
            (Action::Back | Action::Quit, ..) | (Action::Help, ListKind::Help, _) => return Flow::Close,
            (Action::Suspend, ..) => desk.ask(Request::Suspend),
            (Action::Help, ..) => desk.open(listings::help(&desk.world.keymap)),
            (Action::Move(motion), ..) => self.document.travel(motion),
            (Action::Mark, ..) if self.can_mark() => {
                toggle(&mut self.marks, self.document.cursor.unwrap_or_default());
                self.document.travel(Motion::Down);
            }
            (Action::MarkAll, ..) if self.can_mark() => {
                self.marks = (0..self.items.len()).filter(|_| self.marks.is_empty()).collect()
            }
            (Action::Copy, _, Item::Run(id, summary)) => {
                desk.ask(Request::Copy(format!("the summary of run {id}"), as_text(summary)))
            }
            (Action::Copy, ..) => desk.ask(Request::Copy("the text".to_owned(), as_text(&self.document.lines))),
            (Action::Open, ..) => return self.open(desk),
            (Action::Fix, ..) => self.fix(desk),
            (Action::UndoRun, _, Item::Run(id, _)) | (Action::UndoRun, ListKind::Run(id), _) => {
                desk.requests.extend([
                    Request::CloseAll,
                    Request::WaitFor("Reading the run's groups", Job::Undo(Some(id.to_string()))),
                ]);
            }
            (Action::Mine | Action::Theirs, _, Item::Conflict(id)) => {
                let (side, snapshot) =
                    (if action == Action::Mine { Side::Mine } else { Side::Theirs }, &desk.world.snapshot);
                let Some(staged) = desk.stage(&Intent::Resolve([*id].into(), side)) else { return Flow::Stay };
                let left = merge(&staged, snapshot).conflicts;
                *self = listings::conflicts(&left, snapshot);
                return Flow::close_if(left.is_empty());
            }
            _ => {}
        }
        Flow::Stay
    }

    fn point(&mut self, at: Position, motion: Option<Motion>, world: &World) {
        match (motion, row_at(world.body(), at)) {
            (Some(motion), _) => self.document.travel(motion),
            (None, row) => row.into_iter().for_each(|row| self.document.click(row)),
        }
    }

    fn fit(&mut self, world: &World) {
        self.document.fit(inside(world.body()));
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let inner = canvas.panel(body, line(Tone::Strong, &self.title), true);
        canvas.document(&self.document, &self.marks, inner, true);
    }

    fn footer<'a>(&'a self, world: &'a World) -> Footer<'a> {
        let (kind, item) = (&self.kind, self.item());
        let open = match (kind, item) {
            (_, Some(Item::Group(_))) => Some("follow"),
            (ListKind::Usage(_), _) | (_, Some(Item::Issue { .. } | Item::Difference(_) | Item::Elsewhere { .. })) => {
                Some("go there")
            }
            (ListKind::Replace { .. }, _) => Some("stage the ticked"),
            (_, Some(Item::Run(..))) => Some("details"),
            (_, Some(Item::Command(_))) => Some("switch"),
            _ => None,
        };
        let fix = match (kind, item) {
            (_, Some(Item::Issue { fix: Some(fix), .. })) => Some(match fix {
                Fix::RemoveRules(_) => "stage the removal",
                Fix::EditRule(_) => "edit the rule",
                Fix::DeleteGroup => "stage deleting the group",
            }),
            (ListKind::Reach(missing), _) if !missing.is_empty() => Some("stage the missing rule"),
            (ListKind::Diff, _) => Some("stage the earlier state"),
            _ => None,
        };
        let is_conflicts = matches!(kind, ListKind::Conflicts);
        Footer::of(
            &world.keymap,
            &[
                (open.is_some(), Action::Open, open.unwrap_or_default()),
                (fix.is_some(), Action::Fix, fix.unwrap_or_default()),
                (matches!(kind, ListKind::History | ListKind::Run(_)), Action::UndoRun, "stage its undo"),
                (is_conflicts, Action::Mine, "keep mine"),
                (is_conflicts, Action::Theirs, "keep theirs"),
                (self.can_mark(), Action::Mark, "tick"),
                (self.can_mark(), Action::MarkAll, "all"),
                (true, Action::Copy, "copy"),
                (true, Action::Back, "back"),
            ],
        )
    }
}
