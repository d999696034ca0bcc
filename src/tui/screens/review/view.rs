//! The review's two panes.

use std::collections::BTreeSet;

use ratatui::layout::Rect;

use super::Review;
use crate::analysis::Severity;
use crate::model::text::count;
use crate::present::{Tone, line, review};
use crate::tui::canvas::Canvas;
use crate::tui::layout::{WIDE, split_left, split_top};

/// The changes and the payloads. The payloads always keep a share of the screen.
pub fn areas(review: &Review, body: Rect) -> (Rect, Rect) {
    if body.width >= WIDE {
        return split_left(body, body.width / 2);
    }
    let needed = |rows: usize| u16::try_from(rows + 2).unwrap_or(u16::MAX);
    let for_payloads = needed(review.payloads.rows.len()).min(body.height * 2 / 5);
    split_top(body, needed(review.changes.rows.len()).min(body.height - for_payloads))
}

pub fn draw(review: &Review, canvas: &mut Canvas, body: Rect) {
    let (world, prepared, (changes, payloads)) = (canvas.world, &review.prepared, areas(review, body));
    let mut title = line(Tone::Strong, "Review").and(Tone::Plain, format!("  {}", review::counts(prepared)));
    for severity in [Severity::Error, Severity::Danger, Severity::Warning] {
        let found = prepared.assessment.with(severity).count();
        title = title.and(
            severity.into(),
            if found > 0 { format!("  {}", count(found, &severity.to_string())) } else { String::new() },
        );
    }
    let others = world.changeset.len().saturating_sub(prepared.merged.changeset.len());
    let title =
        title.and(Tone::Changed, if others > 0 { format!("  {others} more left staged") } else { String::new() });
    let inner = canvas.panel(changes, title, !review.payloads_have_focus);
    canvas.document(&review.changes, &review.marks, inner, !review.payloads_have_focus);

    let timer =
        world.choices.window.map(|window| format!("  reverts after {window:#} unless kept")).unwrap_or_default();
    let title = line(Tone::Strong, "Payloads")
        .and(Tone::Plain, format!("  {}", world.choices.view.name()))
        .and(Tone::Warning, timer);
    let inner = canvas.panel(
        payloads,
        title.and(Tone::Dim, format!("  plan {}", prepared.digest())),
        review.payloads_have_focus,
    );
    canvas.document(&review.payloads, &BTreeSet::new(), inner, review.payloads_have_focus);
}
