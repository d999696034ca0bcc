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
use crate::engine::{Changeset, Delta, Edit, EditId, Intent};
use crate::model::Site;
use crate::present::payload::View;
use crate::present::verdict::{self, Part};
use crate::present::{as_text, edits};
use crate::rollout::Prepared;
use crate::tui::canvas::Canvas;
use crate::tui::desk::{Desk, Request};
use crate::tui::document::Document;
use crate::tui::footer::Footer;
use crate::tui::keymap::{Action, Context, Motion};
use crate::tui::layout::inside;
use crate::tui::reviewed::Reviewed;
use crate::tui::table::Table;
use crate::tui::world::{Choices, World};

const TIMER_MINUTES: [i64; 3] = [1, 5, 15];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pane {
    Verdict,
    Edits,
    Payloads,
}

type Edits = BTreeSet<(Site, EditId)>;

pub struct Review {
    reviewed: Arc<Reviewed>,
    parts: Vec<Part>,
    /// The parts in full, wrapped to `verdict_width`.
    verdict: Document,
    verdict_width: u16,
    /// Each is one edit, or like edits folded, with the place of their plan.
    rows: Vec<(usize, Vec<Edit>)>,
    table: Table<usize>,
    payloads: Document,
    pane: Pane,
    is_zoomed: bool,
}

impl Review {
    pub fn new(reviewed: Reviewed, world: &World) -> Self {
        let (parts, verdict, verdict_width, rows, table, payloads, is_zoomed) = Default::default();
        let reviewed = Arc::new(reviewed);
        let pane = Pane::Edits;
        let mut review = Self { reviewed, parts, verdict, verdict_width, rows, table, payloads, pane, is_zoomed };
        review.lay_out(&world.choices, world);
        review.list_edits(true);
        review
    }

    fn lay_out(&mut self, choices: &Choices, world: &World) {
        if self.reviewed.window() != choices.window {
            Arc::make_mut(&mut self.reviewed).set_window(choices.window);
        }
        self.parts = self.reviewed.parts(verdict::parts);
        self.verdict_width = 0;
        self.payloads = Document::new(self.reviewed.calls(choices.view, true, world));
    }

    /// The cursor and the marks stay with their edits. Like edits stay apart if only some are marked.
    fn list_edits(&mut self, is_folded: bool) {
        let marked = self.edits_in(self.table.marks.clone());
        let current = self.edits_in(self.table.current().copied());
        let folds = self.reviewed.plans().into_iter().enumerate().flat_map(|(place, prepared)| {
            edits::in_folds(&prepared.merged.changeset, &prepared.snapshot)
                .into_iter()
                .map(move |fold| (place, &prepared.site, fold))
        });
        let rows = folds.flat_map(|(place, site, fold)| {
            let is_marked = |edit: &Edit| !marked.is_empty() && marked.contains(&(site.clone(), edit.id()));
            let is_whole = is_folded && fold.iter().all(|edit| is_marked(edit) == is_marked(fold[0]));
            fold.chunks(if is_whole { fold.len() } else { 1 })
                .map(|row| (place, row.iter().copied().cloned().collect()))
                .collect::<Vec<_>>()
        });
        self.rows = rows.collect();
        let rows_with = |ids: &Edits| {
            (0..self.rows.len())
                .filter(|row| !ids.is_empty() && !self.edits_in([*row]).is_disjoint(ids))
                .collect::<BTreeSet<_>>()
        };
        let marks = rows_with(&marked);
        let current = rows_with(&current);
        self.table.set_rows(Arc::new((0..self.rows.len()).collect()), Vec::new(), current.first());
        self.table.marks = marks;
    }

    fn choose(&mut self, choices: Choices, desk: &mut Desk) {
        self.lay_out(&choices, desk.world);
        desk.ask(Request::Choose(choices));
    }

    fn edits_in(&self, rows: impl IntoIterator<Item = usize>) -> Edits {
        let rows = rows.into_iter().map(|row| &self.rows[row]);
        rows.flat_map(|(place, edits)| edits.iter().map(|edit| (self.reviewed.plan(*place).1.site.clone(), edit.id())))
            .collect()
    }

    fn has_conflicts(&self) -> bool {
        self.reviewed.plans().iter().any(|prepared| !prepared.merged.conflicts.is_empty())
    }

    /// Reviews again what `part` leaves of each site's edits.
    fn narrow(&self, part: impl Fn(&Prepared) -> Changeset, desk: &mut Desk) {
        match &*self.reviewed {
            Reviewed::Site(prepared) => desk.review(part(prepared)),
            Reviewed::Fleet(plan) => {
                let edits = plan.plans().flat_map(|prepared| {
                    Vec::from_iter(part(prepared).edits().map(|edit| (prepared.site.clone(), edit.id())))
                });
                desk.review_across(Some(edits.collect()));
            }
        }
    }

    fn discard(&self, desk: &mut Desk) -> Flow {
        let dropped = self.edits_in(self.table.chosen());
        let left = |prepared: &Prepared| {
            prepared.merged.changeset.without(|edit| dropped.contains(&(prepared.site.clone(), edit.id())))
        };
        match &*self.reviewed {
            _ if dropped.is_empty() => return Flow::Stay,
            Reviewed::Site(_)
                if desk.stage(&Intent::Discard(dropped.iter().map(|(_, id)| *id).collect())).is_none() =>
            {
                return Flow::Stay;
            }
            Reviewed::Site(_) => {}
            Reviewed::Fleet(plan) => {
                let delta = |prepared: &Prepared| {
                    (prepared.site.clone(), Delta::between(&prepared.merged.changeset, &left(prepared)))
                };
                desk.ask(Request::CommitAcross(plan.plans().map(delta).collect()));
            }
        }
        self.narrow(left, desk);
        Flow::Close
    }

    fn travel(&mut self, motion: Motion) {
        match self.pane {
            Pane::Verdict => self.verdict.travel(motion),
            Pane::Edits => self.table.travel(motion),
            Pane::Payloads => self.payloads.travel(motion),
        }
    }

    fn settle_conflicts(&self, desk: &mut Desk) -> Flow {
        if !self.has_conflicts() || desk.world.estate.is_shown {
            desk.say(if self.has_conflicts() {
                "A conflict is settled at its site: go back, and open that."
            } else {
                "No edit here is in conflict."
            });
            return Flow::Stay;
        }
        desk.ask(Request::Command("conflicts".to_owned()));
        Flow::Close
    }

    fn go_on(&self, desk: &mut Desk) -> Flow {
        let marked = self.edits_in(self.table.marks.clone());
        if !marked.is_empty() {
            self.narrow(
                |prepared| prepared.merged.changeset.only(|edit| marked.contains(&(prepared.site.clone(), edit.id()))),
                desk,
            );
        } else if self.has_conflicts() {
            return self.settle_conflicts(desk);
        } else {
            match self.reviewed.check(desk.world) {
                Ok(()) => desk.open(Confirm::new(Arc::clone(&self.reviewed))),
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
        let world = desk.world;
        let choices = desk.world.choices.clone();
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
                let lines = self.reviewed.calls(choices.view, choices.view == View::Fields, world);
                desk.ask(Request::Copy(format!("the payloads ({})", choices.view.name()), as_text(&lines)));
            }
            // The edits must be in sight to be acted on.
            Action::Mark | Action::MarkAll | Action::Discard if self.is_zoomed && self.pane != Pane::Edits => {
                self.pane = Pane::Edits
            }
            Action::Mark => self.table.mark(),
            Action::MarkAll => self.table.mark_all(),
            Action::Discard => return self.discard(desk),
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
        let go_on = match (self.table.marks.is_empty(), !self.has_conflicts()) {
            (false, _) => "only marked",
            (true, false) => "conflicts",
            (true, true) => "apply",
        };
        Footer::of(
            &world.keymap,
            &[
                (!world.is_read_only() || go_on != "apply", Action::Open, go_on),
                (self.table.current().is_some_and(|row| self.rows[*row].1.len() > 1), Action::Right, "unfold"),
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
