//! The review of a plan: its verdict first, then its edits, with the payloads on the same screen.

mod brief;
mod view;

use std::collections::BTreeSet;
use std::sync::Arc;

use crossterm::event::KeyEvent;
use jiff::SignedDuration;
use ratatui::layout::{Position, Rect};

use super::confirm::Confirm;
use super::prompt::{Prompt, PromptKind};
use super::{Flow, Screen};
use crate::engine::{Edit, EditId, Intent};
use crate::present::payload::View;
use crate::present::verdict::{self, Part};
use crate::present::{as_text, edits, review};
use crate::rollout::Prepared;
use crate::tui::canvas::Canvas;
use crate::tui::desk::{Desk, Request};
use crate::tui::document::Document;
use crate::tui::footer::Footer;
use crate::tui::keymap::{Action, Context, Motion};
use crate::tui::layout::inside;
use crate::tui::table::Table;
use crate::tui::world::{Choices, World};

const TIMER_MINUTES: [i64; 3] = [1, 5, 15];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pane {
    Verdict,
    Edits,
    Payloads,
}

pub struct Review {
    prepared: Arc<Prepared>,
    parts: Vec<Part>,
    /// The parts in full, wrapped to `verdict_width`.
    verdict: Document,
    verdict_width: u16,
    /// Each is one edit, or like edits folded.
    rows: Vec<Vec<Edit>>,
    table: Table<usize>,
    payloads: Document,
    pane: Pane,
    is_zoomed: bool,
}

impl Review {
    pub fn new(prepared: Prepared, world: &World) -> Self {
        let (parts, verdict, verdict_width, rows, table, payloads, is_zoomed) = Default::default();
        let (prepared, pane) = (Arc::new(prepared), Pane::Edits);
        let mut review = Self { prepared, parts, verdict, verdict_width, rows, table, payloads, pane, is_zoomed };
        review.lay_out(&world.choices, world);
        review.list_edits(true);
        review
    }

    fn lay_out(&mut self, choices: &Choices, world: &World) {
        if self.prepared.window() != choices.window {
            Arc::make_mut(&mut self.prepared).set_window(choices.window);
        }
        (self.parts, self.verdict_width) = (verdict::parts(&self.prepared), 0);
        self.payloads = Document::new(review::calls(&self.prepared, choices.view, &world.destination));
    }

    /// The cursor and the marks stay with their edits. Like edits stay apart if only some are marked.
    fn list_edits(&mut self, is_folded: bool) {
        let (marked, current) = (self.edits_in(self.table.marks.clone()), self.edits_in(self.table.current().copied()));
        let folds = edits::in_folds(&self.prepared.merged.changeset, &self.prepared.snapshot).into_iter();
        let is_marked = |edit: &Edit| marked.contains(&edit.id());
        let rows = folds.flat_map(|fold| {
            let is_whole = is_folded && fold.iter().all(|edit| is_marked(edit) == is_marked(fold[0]));
            Vec::from_iter(
                fold.chunks(if is_whole { fold.len() } else { 1 }).map(|row| row.iter().copied().cloned().collect()),
            )
        });
        self.rows = rows.collect();
        let rows_with = |ids: &BTreeSet<EditId>| {
            BTreeSet::from_iter(
                (0..self.rows.len()).filter(|row| self.rows[*row].iter().any(|edit| ids.contains(&edit.id()))),
            )
        };
        let (marks, current) = (rows_with(&marked), rows_with(&current));
        self.table.set_rows(Arc::new((0..self.rows.len()).collect()), Vec::new(), current.first());
        self.table.marks = marks;
    }

    fn choose(&mut self, choices: Choices, desk: &mut Desk) {
        self.lay_out(&choices, desk.world);
        desk.ask(Request::Choose(choices));
    }

    fn edits_in(&self, rows: impl IntoIterator<Item = usize>) -> BTreeSet<EditId> {
        rows.into_iter().flat_map(|row| &self.rows[row]).map(Edit::id).collect()
    }

    fn travel(&mut self, motion: Motion) {
        match self.pane {
            Pane::Verdict => self.verdict.travel(motion),
            Pane::Edits => self.table.travel(motion),
            Pane::Payloads => self.payloads.travel(motion),
        }
    }

    fn settle_conflicts(&self, desk: &mut Desk) -> Flow {
        if self.prepared.merged.conflicts.is_empty() {
            desk.say("No edit here is in conflict.");
            return Flow::Stay;
        }
        desk.ask(Request::Command("conflicts".to_owned()));
        Flow::Close
    }

    fn go_on(&self, desk: &mut Desk) -> Flow {
        let (merged, marked) = (&self.prepared.merged, self.edits_in(self.table.marks.clone()));
        if !marked.is_empty() {
            desk.review(merged.changeset.only(|edit| marked.contains(&edit.id())));
        } else if !merged.conflicts.is_empty() {
            return self.settle_conflicts(desk);
        } else {
            let access = desk.world.workspace.as_ref().map(|workspace| workspace.write_access()).transpose();
            match access.and(self.prepared.check(None)) {
                Ok(()) => desk.open(Confirm::new(Arc::clone(&self.prepared))),
                Err(failure) => desk.complain(failure),
            }
            return Flow::Stay;
        }
        Flow::Close
    }
}

impl Screen for Review {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        desk.world.keymap.action(Context::Review, key).map_or(Flow::Stay, |action| self.act(action, desk))
    }

    fn act(&mut self, action: Action, desk: &mut Desk) -> Flow {
        let (world, choices) = (desk.world, desk.world.choices.clone());
        match action {
            Action::Back if self.is_zoomed => self.is_zoomed = false,
            Action::Back | Action::Quit => return Flow::Close,
            Action::Move(motion) => self.travel(motion),
            Action::SwitchPane => {
                self.pane = match self.pane {
                    Pane::Edits => Pane::Payloads,
                    Pane::Payloads => Pane::Verdict,
                    Pane::Verdict => Pane::Edits,
                }
            }
            Action::Zoom => self.is_zoomed ^= true,
            Action::Left | Action::Right => self.list_edits(action == Action::Left),
            Action::Conflicts => return self.settle_conflicts(desk),
            Action::View => self.choose(Choices { view: choices.view.next(), ..choices }, desk),
            Action::Timer => {
                let longer = TIMER_MINUTES
                    .map(SignedDuration::from_mins)
                    .into_iter()
                    .find(|window| Some(*window) > choices.window);
                self.choose(Choices { window: longer, ..choices }, desk);
            }
            Action::Reason => Prompt::open(PromptKind::Reason, &choices.reason.unwrap_or_default(), desk),
            Action::Copy => {
                let bodies = self
                    .prepared
                    .payloads
                    .iter()
                    .flat_map(|payload| choices.view.lines(&payload.body, &world.destination));
                let lines = if choices.view == View::Fields { self.payloads.lines.clone() } else { bodies.collect() };
                desk.ask(Request::Copy(format!("the payloads ({})", choices.view.name()), as_text(&lines)));
            }
            // The edits must be in sight to be acted on.
            Action::Mark | Action::MarkAll | Action::Discard if self.is_zoomed && self.pane != Pane::Edits => {
                self.pane = Pane::Edits
            }
            Action::Mark => self.table.mark(),
            Action::MarkAll => self.table.mark_all(),
            Action::Discard => {
                let dropped = self.edits_in(self.table.chosen());
                if !dropped.is_empty() && desk.stage(&Intent::Discard(dropped.clone())).is_some() {
                    desk.review(self.prepared.merged.changeset.without(|edit| dropped.contains(&edit.id())));
                    return Flow::Close;
                }
            }
            Action::Open => return self.go_on(desk),
            _ => desk.act_anywhere(action, Context::Review),
        }
        Flow::Stay
    }

    fn point(&mut self, at: Position, motion: Option<Motion>, world: &World) {
        let areas = view::areas(self, world.body());
        let panes = [(areas.verdict, Pane::Verdict), (areas.edits, Pane::Edits), (areas.payloads, Pane::Payloads)];
        self.pane = panes.into_iter().find(|(area, _)| area.contains(at)).map_or(self.pane, |(_, pane)| pane);
        match motion {
            Some(motion) => self.travel(motion),
            None => self.table.point(at, None),
        }
    }

    fn fit(&mut self, world: &World) {
        let areas = view::areas(self, world.body());
        let verdict = inside(areas.verdict);
        if !verdict.is_empty() && std::mem::replace(&mut self.verdict_width, verdict.width) != verdict.width {
            self.verdict = Document::new(brief::in_full(&self.parts, verdict.width.into()));
        }
        self.verdict.fit(verdict);
        self.table.fit(inside(areas.edits));
        self.payloads.fit(inside(areas.payloads));
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        view::draw(self, canvas, body);
    }

    fn footer<'a>(&'a self, world: &'a World) -> Footer<'a> {
        let go_on = match (self.table.marks.is_empty(), self.prepared.merged.conflicts.is_empty()) {
            (false, _) => "only marked",
            (true, false) => "conflicts",
            (true, true) => "apply",
        };
        Footer::of(
            &world.keymap,
            &[
                (!world.is_read_only() || go_on != "apply", Action::Open, go_on),
                (self.table.current().is_some_and(|row| self.rows[*row].len() > 1), Action::Right, "unfold"),
                (true, Action::SwitchPane, "pane"),
                (true, Action::Zoom, "zoom"),
                (!world.is_read_only(), Action::Timer, "auto-revert"),
                (!world.is_read_only(), Action::Reason, "reason"),
                (true, Action::Discard, "drop"),
                (true, Action::View, "view"),
                (true, Action::Mark, "mark"),
                (true, Action::Copy, "copy"),
                (true, Action::Back, "back"),
            ],
        )
    }
}
