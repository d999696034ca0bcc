//! The review's panes: the verdict, the edits and the payloads, and where there is room the selected edit in full.

use ratatui::layout::Rect;

use super::{Review, ReviewPane, brief};
use crate::analysis::Severity;
use crate::commands::table::{Column, Width};
use crate::model::text::count;
use crate::model::time;
use crate::present::verdict::{Topic, Urgency};
use crate::present::{Line, Tone, edits, fleet, line, review};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::keymap::Action;
use crate::tui::layout::{WIDE, inside, split_left, split_top};
use crate::tui::state::AppState;
use crate::tui::table::{CursorStyle, TableContent};

const COLUMNS: [Column; 4] = [
    Column("WHERE", Width::Name),
    Column("EDIT", Width::Main),
    Column("", Width::Whole),
    Column("ACCOUNT", Width::Name),
];

// These heights include the borders.
/// The payloads always get this much.
const LEAST_PAYLOADS: u16 = 4;
/// Payloads up to this height show whole.
const SMALL_PAYLOADS: u16 = 8;
/// A table of edits up to this height shows in full.
const FEW_EDITS: u16 = 10;
/// A taller table gets at least this much.
const LEAST_EDITS: u16 = 5;
/// With less room than this, the details do not show.
const LEAST_DETAILS: u16 = 4;

/// Where the panes go. A pane that does not show has an empty area.
#[derive(Default)]
pub struct ReviewAreas {
    pub verdict: Rect,
    pub edits: Rect,
    pub details: Rect,
    pub payloads: Rect,
}

/// The height of a pane with this many rows.
fn framed(rows: usize) -> u16 {
    u16::try_from(rows + 2).unwrap_or(u16::MAX)
}

fn zoomed_areas(review: &Review, body: Rect) -> ReviewAreas {
    match review.pane {
        ReviewPane::Verdict => ReviewAreas { verdict: body, ..ReviewAreas::default() },
        ReviewPane::Payloads => ReviewAreas { payloads: body, ..ReviewAreas::default() },
        ReviewPane::Edits => {
            let edits_height = framed(review.table.height()).min(body.height - body.height / 4);
            let (edits, details) = split_top(body, edits_height);
            ReviewAreas { edits, details, ..ReviewAreas::default() }
        }
    }
}

/// The column of the verdict and the edits, and that of the payloads. On a narrow screen they are the same.
pub fn columns(review: &Review, body: Rect) -> (Rect, Rect) {
    if review.is_zoomed || body.width < WIDE { (body, body) } else { split_left(body, body.width * 3 / 5) }
}

/// The rows that the verdict takes within `limit`. It shows its details only if they all fit, or if it has the focus.
fn verdict_height(review: &Review, width: u16, limit: u16) -> u16 {
    let in_full = framed(review.verdict.lines.len());
    if in_full <= limit || review.pane == ReviewPane::Verdict {
        return in_full.min(limit);
    }
    framed(brief::in_rows(&review.parts, width.into(), usize::from(limit.saturating_sub(2))).rows.len())
}

fn has_urgent_points(review: &Review) -> bool {
    review.parts.iter().any(|section| section.urgency() == Urgency::Urgent)
}

pub fn areas(review: &Review, body: Rect) -> ReviewAreas {
    if review.is_zoomed {
        return zoomed_areas(review, body);
    }
    let is_wide = body.width >= WIDE;
    let (column, beside) = columns(review, body);
    let payloads_wanted = framed(review.payloads.rows.len());
    let payloads_reserved = match review.pane {
        _ if is_wide => 0,
        ReviewPane::Verdict => LEAST_PAYLOADS,
        ReviewPane::Payloads => payloads_wanted.min(column.height / 2),
        ReviewPane::Edits if payloads_wanted <= SMALL_PAYLOADS && !has_urgent_points(review) => payloads_wanted,
        ReviewPane::Edits => LEAST_PAYLOADS,
    };
    let room = column.height.saturating_sub(payloads_reserved);

    // The verdict gets what is not reserved for the edits, and at least the first point of each section.
    let edits_wanted = framed(review.table.height());
    let edits_reserved = if review.pane == ReviewPane::Verdict {
        framed(2)
    } else if edits_wanted <= FEW_EDITS {
        edits_wanted
    } else {
        edits_wanted.min(LEAST_EDITS.max(room * 3 / 10))
    };
    let first_points = framed(brief::least_height(&review.parts, inside(column).width.into()));
    let least_verdict = first_points.min(room.saturating_sub(edits_wanted.min(framed(2))));
    let verdict_limit = room.saturating_sub(edits_reserved).max(least_verdict);
    let (verdict, rest) = split_top(column, verdict_height(review, inside(column).width, verdict_limit));
    let (edits, rest) = split_top(rest, edits_wanted.min(room.saturating_sub(verdict.height)));

    if !is_wide {
        ReviewAreas { verdict, edits, details: Rect::default(), payloads: rest }
    } else if rest.height < LEAST_DETAILS {
        ReviewAreas { verdict, edits: edits.union(rest), details: Rect::default(), payloads: beside }
    } else {
        ReviewAreas { verdict, edits, details: rest, payloads: beside }
    }
}

pub fn draw(review: &Review, canvas: &mut Canvas, body: Rect) {
    let areas = areas(review, body);
    draw_verdict(review, canvas, areas.verdict);
    draw_edits(review, canvas, areas.edits);
    draw_details(review, canvas, areas.details);
    draw_payloads(review, canvas, areas.payloads);
}

fn draw_edits(review: &Review, canvas: &mut Canvas, area: Rect) {
    let app = canvas.app;
    let mut title = line(Tone::Strong, "Edits").and(Tone::Plain, format!("  {}", review::counts(review.plan.plans())));
    let planned: usize = review.plan.plans().map(|prepared| prepared.merged.changeset.len()).sum();
    if app.staged() > planned {
        title = title.and(Tone::Changed, format!("  {} more left staged", app.staged() - planned));
    }
    let focus = FocusState::of(ReviewPane::Edits, review.pane);
    canvas.panel(area, title, focus);
    let sheet = TableContent {
        columns: &COLUMNS,
        cells: &|row: &usize| cells(review, *row, app),
        heading: &|_| Line::default(),
        cursor: if focus.is_focused() { CursorStyle::Focused } else { CursorStyle::Unfocused },
    };
    review.table.draw(canvas, sheet);
}

/// The edits of the selected row in full.
fn draw_details(review: &Review, canvas: &mut Canvas, area: Rect) {
    let inner = canvas.panel(area, Line::default(), FocusState::Unfocused);
    let Some(row) = review.table.current().map(|row| &review.rows[*row]) else { return };
    let mut lines = Vec::new();
    for (part, edit) in row.edits.iter().take(inner.height.into()) {
        let (site, prepared) = review.part(*part);
        let site = site.map(|site| fleet::site_in_full(site).padded(2)).unwrap_or_default();
        lines.push(site.then(review::heading(&edit.change.resource(), &prepared.snapshot)));
        let change = edits::change(&edit.change, &prepared.snapshot).indented(2);
        lines.push(change.then(edits::stamp(edit, canvas.app.now)));
    }
    canvas.text(inner, &lines);
}

fn draw_payloads(review: &Review, canvas: &mut Canvas, area: Rect) {
    let mut title = line(Tone::Strong, "Payloads").and(Tone::Plain, format!("  {}", canvas.app.choices.view.name()));
    if let Some(window) = review.plan.window() {
        title = title.and(Tone::Warning, format!("  reverts after {window:#} unless kept"));
    }
    title = title.and(Tone::Dim, format!("  plan {}", review.plan.digest()));
    let inner = canvas.panel(area, title, FocusState::of(ReviewPane::Payloads, review.pane));
    canvas.document(&review.payloads, inner);
}

fn verdict_title(review: &Review) -> Line {
    let mut title = line(Tone::Strong, "Review: if you send this");
    for severity in [Severity::Error, Severity::Danger, Severity::Warning] {
        let section = review.parts.iter().find(|section| section.topic == Topic::Findings(severity));
        let found = section.map_or(0, |section| section.points.len());
        if found > 0 {
            title = title.and(severity.into(), format!("  {}", count(found, &severity.to_string())));
        } else if severity == Severity::Danger {
            title = title.and(Tone::Added, "  no danger");
        }
    }
    title
}

fn draw_verdict(review: &Review, canvas: &mut Canvas, area: Rect) {
    let app = canvas.app;
    let focus = FocusState::of(ReviewPane::Verdict, review.pane);
    let inner = canvas.panel(area, verdict_title(review), focus);
    if focus.is_focused() || review.verdict.rows.len() <= inner.height.into() {
        return canvas.document(&review.verdict, inner);
    }
    let brief = brief::in_rows(&review.parts, inner.width.into(), inner.height.into());
    canvas.rows(inner, &brief.rows);
    let key = app.keymap.key(Action::SwitchPane);
    let what = if brief.has_every_point { " shows details" } else { " shows the rest" };
    if review.pane == ReviewPane::Edits {
        canvas.caption(inner, line(Tone::Accent, key).and(Tone::Dim, what));
    }
}

fn cells(review: &Review, row: usize, app: &AppState) -> Vec<Line> {
    let row = &review.rows[row];
    let old_edits = row.edits.iter().filter(|(_, edit)| edits::is_old(edit, app.now));
    let oldest = old_edits.map(|(_, edit)| edit.staged_at).min();
    let age = oldest.map(|staged_at| line(Tone::Warning, format!("staged {} ago", time::between(staged_at, app.now))));
    vec![row.resource.clone(), row.text.clone(), age.unwrap_or_default(), row.site.clone()]
}
