//! The review of a plan: its verdict first, then its edits, with the payloads on the same screen.

mod brief;
mod rows;
mod view;

use std::collections::BTreeSet;
use std::sync::Arc;

use crossterm::event::KeyEvent;
use jiff::{SignedDuration, Timestamp};
use ratatui::layout::{Position, Rect};

use self::rows::{EditRow, PlannedEdit};
use super::confirm::ConfirmDialog;
use super::prompt::{FooterPrompt, PromptKind};
use super::{Screen, ScreenFlow};
use crate::engine::{Changeset, Delta, EditId, Intent, RunTerms};
use crate::model::{Failure, Site, SiteName};
use crate::present::payload::PayloadView;
use crate::present::verdict::{self, SitePlan, VerdictSection};
use crate::present::{Line, as_text, fleet, fleet_run, review};
use crate::rollout::Prepared;
use crate::tui::canvas::Canvas;
use crate::tui::command_line::ConsoleCommand;
use crate::tui::context::{NOT_SENT, Request, ScreenContext};
use crate::tui::document::Document;
use crate::tui::footer::Footer;
use crate::tui::jobs::Job;
use crate::tui::keymap::{Action, KeyContext, Motion};
use crate::tui::layout::inside;
use crate::tui::state::{AppState, ReviewChoices};
use crate::tui::table::TableState;
use crate::workflow::fleet::FleetPlan;

const TIMER_MINUTES: [i64; 3] = [1, 5, 15];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ReviewPane {
    Verdict,
    Edits,
    Payloads,
}

type Edits = BTreeSet<(Site, EditId)>;

/// Whether like edits in several groups share a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Folding {
    Folded,
    Unfolded,
}

/// What the key that goes on from the review does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum NextStep {
    ReviewMarked,
    SettleConflicts,
    Apply,
}

impl NextStep {
    fn hint(self) -> &'static str {
        match self {
            Self::ReviewMarked => "only marked",
            Self::SettleConflicts => "conflicts",
            Self::Apply => "apply",
        }
    }
}

/// The screen on which a plan is read before it is applied.
pub struct Review {
    plan: Arc<FleetPlan>,
    parts: Vec<VerdictSection>,
    /// The parts in full, wrapped to `verdict_width`.
    verdict: Document,
    verdict_width: u16,
    rows: Vec<EditRow>,
    table: TableState<usize>,
    payloads: Document,
    pane: ReviewPane,
    is_zoomed: bool,
}

/// Each call with a heading, and on a fleet each site too.
fn titled_calls(plan: &FleetPlan, view: PayloadView) -> Vec<Line> {
    let mut lines = Vec::new();
    for (member, prepared) in &plan.parts {
        if plan.spread.is_fleet() {
            lines.push(fleet::site_in_full(&member.name));
        }
        lines.extend(review::calls(prepared, view, &fleet_run::destination(member)));
    }
    lines
}

/// Bodies and commands are copied bare, so that they can be used as they are.
fn calls_to_copy(plan: &FleetPlan, view: PayloadView) -> Vec<Line> {
    if view == PayloadView::Fields {
        return titled_calls(plan, view);
    }
    let mut lines = Vec::new();
    for (member, prepared) in &plan.parts {
        let destination = fleet_run::destination(member);
        lines.extend(prepared.all_payloads().into_iter().flat_map(|payload| view.lines(&payload.body, &destination)));
    }
    lines
}

impl Review {
    pub fn new(plan: FleetPlan, app: &AppState) -> Self {
        let mut review = Self {
            parts: verdict::sections(&SitePlan::all_of(&plan)),
            payloads: Document::new(titled_calls(&plan, app.choices.view)),
            plan: Arc::new(plan),
            verdict: Document::default(),
            verdict_width: 0,
            rows: Vec::new(),
            table: TableState::default(),
            pane: ReviewPane::Edits,
            is_zoomed: false,
        };
        review.list_edits(Folding::Folded, app.now);
        review
    }

    /// One site's part of the plan, with the site unless that is the one in the header.
    fn part(&self, index: usize) -> (Option<&SiteName>, &Prepared) {
        let (member, prepared) = &self.plan.parts[index];
        (self.plan.spread.is_fleet().then_some(&member.name), prepared)
    }

    /// The cursor and the marks stay with their edits. Like edits stay apart if only some are marked.
    fn list_edits(&mut self, folding: Folding, now: Timestamp) {
        let marked = self.edits_in(self.table.marks.clone());
        let current = self.edits_in(self.table.current().copied());
        self.rows.clear();
        let is_marked = |edit: &PlannedEdit| !marked.is_empty() && marked.contains(&key_of(edit, &self.plan));
        for fold in rows::folds(&self.plan) {
            let is_marked_alike = fold.iter().all(|edit| is_marked(edit) == is_marked(&fold[0]));
            let row_size = if folding == Folding::Folded && is_marked_alike { fold.len() } else { 1 };
            for edits in fold.chunks(row_size) {
                self.rows.extend(rows::of_fold(edits, &self.plan, now));
            }
        }
        let cursor = self.rows_with(&current);
        self.table.set_rows(Arc::new((0..self.rows.len()).collect()), Vec::new(), cursor.first());
        self.table.marks = self.rows_with(&marked);
    }

    fn rows_with(&self, edits: &Edits) -> BTreeSet<usize> {
        if edits.is_empty() {
            return BTreeSet::new();
        }
        (0..self.rows.len()).filter(|row| !self.edits_in([*row]).is_disjoint(edits)).collect()
    }

    fn edits_in(&self, rows: impl IntoIterator<Item = usize>) -> Edits {
        let mut edits = Edits::new();
        for row in rows {
            edits.extend(self.rows[row].edits.iter().map(|edit| key_of(edit, &self.plan)));
        }
        edits
    }

    fn next_view(&mut self, ctx: &mut ScreenContext) {
        let choices = ReviewChoices { view: ctx.app.choices.view.next(), ..ctx.app.choices.clone() };
        self.payloads = Document::new(titled_calls(&self.plan, choices.view));
        ctx.ask(Request::Choose(choices));
    }

    /// Steps to the next longer timer. After the longest, the timer is off.
    fn next_timer(&mut self, ctx: &mut ScreenContext) {
        let mut windows = TIMER_MINUTES.into_iter().map(SignedDuration::from_mins);
        let window = windows.find(|window| Some(*window) > self.plan.window());
        ctx.ask(Request::Choose(ReviewChoices { window, ..ctx.app.choices.clone() }));
        let terms =
            RunTerms { window, reason: ctx.app.choices.reason.clone(), policy_override: self.plan.policy_override() };
        ctx.ask(Request::Start(Job::SetTerms(Arc::clone(&self.plan), terms)));
    }

    /// The most serious first.
    fn finding_codes(&self) -> Vec<&'static str> {
        let mut findings: Vec<_> = self.plan.plans().flat_map(|prepared| &prepared.assessment.findings).collect();
        findings.sort_by_key(|finding| finding.severity);
        findings.into_iter().map(|finding| finding.code).collect()
    }

    fn has_policy_findings(&self) -> bool {
        self.plan.plans().flat_map(|prepared| &prepared.assessment.findings).any(|finding| finding.is_about_policy())
    }

    fn has_conflicts(&self) -> bool {
        self.plan.plans().any(|prepared| !prepared.merged.conflicts.is_empty())
    }

    fn discard(&self, ctx: &mut ScreenContext) -> ScreenFlow {
        let dropped = self.edits_in(self.table.chosen());
        if dropped.is_empty() {
            return ScreenFlow::Stay;
        }
        if self.plan.spread.is_fleet() {
            ctx.ask(Request::Unstage(self.plan.plans().map(|prepared| unstaging(prepared, &dropped)).collect()));
        } else if ctx.stage(&Intent::Discard(dropped.iter().map(|(_, id)| *id).collect())).is_none() {
            return ScreenFlow::Stay;
        }
        let all = self.edits_in(0..self.rows.len());
        ctx.review_only(&all - &dropped);
        ScreenFlow::Close
    }

    fn travel(&mut self, motion: Motion) {
        match self.pane {
            ReviewPane::Verdict => self.verdict.scroll(motion),
            ReviewPane::Edits => self.table.move_cursor(motion),
            ReviewPane::Payloads => self.payloads.scroll(motion),
        }
    }

    fn settle_conflicts(&self, ctx: &mut ScreenContext) -> ScreenFlow {
        if !self.has_conflicts() {
            ctx.say("No edit here is in conflict.");
            return ScreenFlow::Stay;
        }
        if self.plan.spread.is_fleet() {
            ctx.say("To settle a conflict, go back and open its account and region.");
            return ScreenFlow::Stay;
        }
        ctx.run(ConsoleCommand::Conflicts);
        ScreenFlow::Close
    }

    fn next_step(&self) -> NextStep {
        if !self.table.marks.is_empty() {
            NextStep::ReviewMarked
        } else if self.has_conflicts() {
            NextStep::SettleConflicts
        } else {
            NextStep::Apply
        }
    }

    fn go_on(&self, ctx: &mut ScreenContext) -> ScreenFlow {
        match self.next_step() {
            NextStep::ReviewMarked => {
                ctx.review_only(self.edits_in(self.table.marks.clone()));
                ScreenFlow::Close
            }
            NextStep::SettleConflicts => self.settle_conflicts(ctx),
            NextStep::Apply => {
                match self.check() {
                    Ok(()) => ctx.open(ConfirmDialog::new(Arc::clone(&self.plan))),
                    Err(failure) => ctx.ask(Request::Complain(NOT_SENT, failure)),
                }
                ScreenFlow::Stay
            }
        }
    }

    /// What stands in the way whatever the user says.
    fn check(&self) -> Result<(), Failure> {
        self.plan.check_writable()?;
        self.plan.check(None)
    }
}

fn key_of((part, edit): &PlannedEdit, plan: &FleetPlan) -> (Site, EditId) {
    let (_, prepared) = &plan.parts[*part];
    (prepared.site.clone(), edit.id())
}

/// The change to one site's draft that drops these edits.
fn unstaging(prepared: &Prepared, dropped: &Edits) -> (Site, Delta) {
    let before = &prepared.merged.changeset;
    let after: Changeset = before.without(|edit| dropped.contains(&(prepared.site.clone(), edit.id())));
    (prepared.site.clone(), Delta::between(before, &after))
}

impl Screen for Review {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        let Some(action) = ctx.app.keymap.action(KeyContext::Review, key) else { return ScreenFlow::Stay };
        self.act(action, ctx)
    }

    fn act(&mut self, action: Action, ctx: &mut ScreenContext) -> ScreenFlow {
        let choices = ctx.app.choices.clone();
        match action {
            Action::Back if self.is_zoomed => self.is_zoomed = false,
            Action::Back | Action::Quit => return ScreenFlow::Close,
            Action::Move(motion) => self.travel(motion),
            Action::SwitchPane => {
                self.pane = match self.pane {
                    ReviewPane::Edits => ReviewPane::Verdict,
                    ReviewPane::Verdict => ReviewPane::Payloads,
                    ReviewPane::Payloads => ReviewPane::Edits,
                }
            }
            Action::Zoom => self.is_zoomed = !self.is_zoomed,
            Action::Left => self.list_edits(Folding::Folded, ctx.app.now),
            Action::Right => self.list_edits(Folding::Unfolded, ctx.app.now),
            Action::Conflicts => return self.settle_conflicts(ctx),
            Action::Explain => ctx.explain(self.finding_codes()),
            Action::View => self.next_view(ctx),
            Action::Timer => self.next_timer(ctx),
            Action::Reason => {
                FooterPrompt::open(PromptKind::Reason(Arc::clone(&self.plan)), &choices.reason.unwrap_or_default(), ctx)
            }
            Action::OverridePolicy if !self.has_policy_findings() => {
                ctx.say("The policy has nothing against this plan.")
            }
            Action::OverridePolicy => {
                let why = self.plan.policy_override().unwrap_or_default();
                FooterPrompt::open(PromptKind::Override(Arc::clone(&self.plan)), &why, ctx)
            }
            Action::Copy => {
                let lines = calls_to_copy(&self.plan, choices.view);
                ctx.ask(Request::Copy(format!("the payloads ({})", choices.view.name()), as_text(&lines)));
            }
            // The edits must be in sight to be acted on.
            Action::Mark | Action::MarkAll | Action::Discard if self.is_zoomed && self.pane != ReviewPane::Edits => {
                self.pane = ReviewPane::Edits
            }
            Action::Mark => self.table.toggle_mark(),
            Action::MarkAll => self.table.toggle_all_marks(),
            Action::Discard => return self.discard(ctx),
            Action::Undo => ctx.say(format!("To unstage an edit here, press {}.", ctx.app.keymap.key(Action::Discard))),
            Action::Open => return self.go_on(ctx),
            _ => ctx.act_anywhere(action, KeyContext::Review),
        }
        ScreenFlow::Stay
    }

    fn take_plan(&mut self, plan: &Arc<FleetPlan>, app: &AppState) {
        self.plan = Arc::clone(plan);
        self.parts = verdict::sections(&SitePlan::all_of(plan));
        self.payloads = Document::new(titled_calls(plan, app.choices.view));
        self.verdict_width = 0;
    }

    fn point(&mut self, at: Position, motion: Option<Motion>, app: &AppState) {
        let areas = view::areas(self, app.body());
        let panes = [
            (areas.verdict, ReviewPane::Verdict),
            (areas.edits, ReviewPane::Edits),
            (areas.payloads, ReviewPane::Payloads),
        ];
        if let Some((_, pane)) = panes.into_iter().find(|(area, _)| area.contains(at)) {
            self.pane = pane;
        }
        match motion {
            Some(motion) => self.travel(motion),
            None => self.table.handle_mouse(at, None),
        }
    }

    fn fit(&mut self, app: &AppState) {
        // The panes' heights follow from their text, so that is wrapped first.
        let (verdict, payloads) = view::columns(self, app.body());
        let width = inside(verdict).width;
        if self.verdict_width != width {
            self.verdict_width = width;
            self.verdict = Document::new(brief::in_full(&self.parts, width.into()));
        }
        self.payloads.wrap_to(inside(payloads).width);

        let areas = view::areas(self, app.body());
        self.verdict.fit(inside(areas.verdict));
        self.table.fit(inside(areas.edits));
        self.payloads.fit(inside(areas.payloads));
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        view::draw(self, canvas, body);
    }

    fn footer<'a>(&'a self, app: &'a AppState) -> Footer<'a> {
        let next_step = self.next_step();
        let can_go_on = next_step != NextStep::Apply || !app.is_read_only();
        let has_findings = self.plan.plans().any(|prepared| !prepared.assessment.findings.is_empty());
        let is_on_fold = self.table.current().is_some_and(|row| self.rows[*row].edits.len() > 1);
        Footer::of(
            &app.keymap,
            &[
                (can_go_on, Action::Open, next_step.hint()),
                (has_findings, Action::Explain, "explain"),
                (self.has_policy_findings() && !app.is_read_only(), Action::OverridePolicy, "override"),
                (is_on_fold, Action::Right, "unfold"),
                (true, Action::SwitchPane, "pane"),
                (!app.is_read_only(), Action::Timer, "timer"),
                (!app.is_read_only(), Action::Reason, "reason"),
                (true, Action::Discard, "unstage"),
                (true, Action::Zoom, "zoom"),
                (true, Action::View, "view"),
                (true, Action::Mark, "mark"),
                (true, Action::Copy, "copy"),
                (true, Action::Back, "back"),
            ],
        )
    }
}
