//! The review of a plan: its edits, findings and effect, with the payloads on the same screen.

mod view;

use std::collections::BTreeSet;
use std::sync::Arc;

use crossterm::event::KeyEvent;
use jiff::SignedDuration;
use ratatui::layout::{Position, Rect};

use super::confirm::Confirm;
use super::prompt::{Prompt, PromptKind};
use super::{Flow, Screen};
use crate::engine::{EditId, Intent};
use crate::present::payload::View;
use crate::present::{as_text, review};
use crate::rollout::Prepared;
use crate::tui::canvas::Canvas;
use crate::tui::desk::{Desk, Request};
use crate::tui::document::Document;
use crate::tui::footer::Footer;
use crate::tui::keymap::{Action, Context, Motion};
use crate::tui::layout::{inside, row_at};
use crate::tui::world::{Choices, World};

const TIMER_MINUTES: [i64; 3] = [1, 5, 15];

pub struct Review {
    prepared: Arc<Prepared>,
    changes: Document,
    /// The edit on each line of `changes`.
    edits: Vec<Option<EditId>>,
    marks: BTreeSet<usize>,
    payloads: Document,
    payloads_have_focus: bool,
}

impl Review {
    pub fn new(prepared: Prepared, world: &World) -> Self {
        let (changes, edits, marks, payloads) = Default::default();
        let mut review =
            Self { prepared: Arc::new(prepared), changes, edits, marks, payloads, payloads_have_focus: false };
        review.lay_out(&world.choices, world);
        review
    }

    /// The title counts the findings, and the final question repeats the dangers.
    fn lay_out(&mut self, choices: &Choices, world: &World) {
        if self.prepared.window() != choices.window {
            Arc::make_mut(&mut self.prepared).set_window(choices.window);
        }
        let prepared = &self.prepared;
        let changes =
            review::changes(prepared, world.now).into_iter().map(|(line, edit)| (line, edit.map(|edit| edit.id())));
        let rest = [review::findings(prepared), review::effects_and_notes(prepared)].concat();
        let lines;
        (lines, self.edits) = changes.chain(rest.into_iter().map(|line| (line, None))).unzip();
        self.changes = Document::list(
            lines,
            self.changes.cursor.or(self.edits.iter().position(Option::is_some)).unwrap_or_default(),
        );
        self.payloads = Document::page(review::calls(prepared, choices.view, &world.destination));
    }

    fn choose(&mut self, choices: Choices, desk: &mut Desk) {
        self.lay_out(&choices, desk.world);
        desk.ask(Request::Choose(choices));
    }

    fn edits_on(&self, lines: impl IntoIterator<Item = usize>) -> BTreeSet<EditId> {
        lines.into_iter().filter_map(|line| *self.edits.get(line)?).collect()
    }

    fn travel(&mut self, motion: Motion) {
        if self.payloads_have_focus { self.payloads.travel(motion) } else { self.changes.travel(motion) }
    }

    fn go_on(&self, desk: &mut Desk) -> Flow {
        let (merged, marked) = (&self.prepared.merged, self.edits_on(self.marks.clone()));
        if !marked.is_empty() {
            desk.review(merged.changeset.only(|edit| marked.contains(&edit.id())));
        } else if !merged.conflicts.is_empty() {
            desk.ask(Request::Command("conflicts".to_owned()));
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
        let (world, cursor) = (desk.world, self.changes.cursor.unwrap_or_default());
        let Some(action) = world.keymap.action(Context::Review, key) else { return Flow::Stay };
        let choices = world.choices.clone();
        match action {
            Action::Back | Action::Quit => return Flow::Close,
            Action::Suspend | Action::Help => desk.act_anywhere(action, Context::Review),
            Action::Move(motion) => self.travel(motion),
            Action::SwitchPane => self.payloads_have_focus ^= true,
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
            Action::Mark => {
                if !self.edits_on([cursor]).is_empty() && !self.marks.remove(&cursor) {
                    self.marks.insert(cursor);
                }
                self.changes.travel(Motion::Down);
            }
            Action::MarkAll => {
                self.marks =
                    (0..self.edits.len()).filter(|line| self.marks.is_empty() && self.edits[*line].is_some()).collect()
            }
            Action::Discard => {
                let dropped = self.edits_on(self.marks.iter().copied().chain(self.marks.is_empty().then_some(cursor)));
                if !dropped.is_empty() && desk.stage(&Intent::Discard(dropped.clone())).is_some() {
                    desk.review(self.prepared.merged.changeset.without(|edit| dropped.contains(&edit.id())));
                    return Flow::Close;
                }
            }
            Action::Open => return self.go_on(desk),
            _ => {}
        }
        Flow::Stay
    }

    fn point(&mut self, at: Position, motion: Option<Motion>, world: &World) {
        let (changes, payloads) = view::areas(self, world.body());
        self.payloads_have_focus = payloads.contains(at);
        match (motion, row_at(changes, at)) {
            (Some(motion), _) => self.travel(motion),
            (None, row) => row.into_iter().for_each(|row| self.changes.click(row)),
        }
    }

    fn fit(&mut self, world: &World) {
        // The heights follow from how the lines wrap.
        let (changes, payloads) = view::areas(self, world.body());
        self.changes.wrap_to(inside(Rect { height: 2, ..changes }).width);
        self.payloads.wrap_to(inside(Rect { height: 2, ..payloads }).width);
        let (changes, payloads) = view::areas(self, world.body());
        self.changes.fit(inside(changes));
        self.payloads.fit(inside(payloads));
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        view::draw(self, canvas, body);
    }

    fn footer<'a>(&'a self, world: &'a World) -> Footer<'a> {
        let go_on = match (self.marks.is_empty(), self.prepared.merged.conflicts.is_empty()) {
            (false, _) => "only marked",
            (true, false) => "conflicts",
            (true, true) => "apply",
        };
        Footer::of(
            &world.keymap,
            &[
                (!world.is_read_only() || go_on != "apply", Action::Open, go_on),
                (true, Action::View, "view"),
                (true, Action::Copy, "copy"),
                (!world.is_read_only(), Action::Timer, "auto-revert"),
                (!world.is_read_only(), Action::Reason, "why"),
                (true, Action::Mark, "mark"),
                (true, Action::Discard, "drop"),
                (true, Action::SwitchPane, "pane"),
                (true, Action::Back, "back"),
            ],
        )
    }
}
