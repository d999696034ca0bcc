//! Fits the verdict into a given number of rows. Every part of it shows, however long another is.

use crate::present::verdict::{LABEL_WIDTH, VerdictItem, VerdictSection};
use crate::present::{Line, Tone, line};
use crate::tui::document::wrap;
use crate::tui::fit;
use crate::tui::state::AppState;

/// Counting rows stops here, since no screen has more.
const MOST_ROWS: usize = 200;

fn wrapped(line: &Line, width: usize) -> Vec<Line> {
    wrap(line, width.saturating_sub(LABEL_WIDTH))
}

fn point_in_full(point: &VerdictItem, width: usize) -> impl Iterator<Item = Line> {
    [&point.line].into_iter().chain(&point.more).flat_map(move |line| wrapped(line, width))
}

fn labelled(part: &VerdictSection, rows: impl IntoIterator<Item = Line>) -> impl Iterator<Item = Line> {
    let label = |index| if index == 0 { part.label.clone() } else { Line::default().indented(LABEL_WIDTH) };
    rows.into_iter().enumerate().map(move |(index, row)| label(index).then(row))
}

/// The rows that the part's points take when wrapped, without their details.
fn rows_needed(part: &VerdictSection, width: usize) -> usize {
    part.points.iter().flat_map(|point| wrapped(&point.line, width)).take(MOST_ROWS).count()
}

pub fn height(parts: &[VerdictSection], width: usize) -> usize {
    parts.iter().flat_map(|part| &part.points).flat_map(|point| point_in_full(point, width)).take(MOST_ROWS).count()
}

pub fn in_full(parts: &[VerdictSection], width: usize) -> Vec<Line> {
    parts
        .iter()
        .flat_map(|part| labelled(part, part.points.iter().flat_map(|point| point_in_full(point, width))))
        .collect()
}

/// Each part gets a row, then each of its points gets one, and then they get to wrap. Asides come last each time.
pub fn in_rows(parts: &[VerdictSection], width: usize, height: usize, app: &AppState) -> Vec<Line> {
    if self::height(parts, width) <= height {
        return in_full(parts, width);
    }
    let mut rows = vec![1; parts.len()];
    let mut room = height.saturating_sub(parts.len());

    // In each round the parts share the spare rows, up to the number that the round allows each.
    let rounds: [&dyn Fn(&VerdictSection) -> usize; 5] = [
        &|part| if part.is_urgent { rows_needed(part, width).min(height / 2) } else { 0 },
        &|part| if part.is_minor { 0 } else { part.points.len() },
        &|part| part.points.len(),
        &|part| if part.is_minor { 0 } else { rows_needed(part, width) },
        &|part| rows_needed(part, width),
    ];
    for wanted in rounds {
        let lacks: Vec<_> = parts.iter().zip(&rows).map(|(part, rows)| wanted(part).saturating_sub(*rows)).collect();
        for (rows, share) in rows.iter_mut().zip(fit::shares(&lacks, room)) {
            *rows += share;
            room -= share;
        }
    }
    parts.iter().zip(rows).flat_map(|(part, rows)| labelled(part, shortened(part, width, rows, app))).collect()
}

/// The part's points in at most `rows` rows. Earlier points may wrap, as long as each later one still gets a row.
fn shortened(part: &VerdictSection, width: usize, mut rows: usize, app: &AppState) -> Vec<Line> {
    let shown = part.points.len().min(rows);
    let hidden = part.points.len() - shown;
    let more = line(Tone::Strong, if hidden > 0 { format!("  +{hidden} more") } else { String::new() });

    // Each point cut to a single row. The last leaves room for the count of the hidden ones.
    let room = width.saturating_sub(LABEL_WIDTH);
    let widths = (1..=shown).map(|number| if number == shown { room.saturating_sub(more.width()) } else { room });
    let to_cut: Vec<_> = part.points.iter().map(|point| &point.line).zip(widths).collect();
    let single_rows = fit::fit_column(&to_cut, app);

    let mut lines = Vec::new();
    for (index, (point, single_row)) in part.points.iter().zip(single_rows).enumerate() {
        let later_points = shown - index - 1;
        let allowed_rows = rows - later_points;
        let mut text = wrapped(&point.line, width);
        if allowed_rows == 1 {
            text = vec![if later_points == 0 { single_row.then(more.clone()) } else { single_row }];
        } else if text.len() > allowed_rows {
            text.truncate(allowed_rows);
            if let Some(last) = text.last_mut() {
                *last = fit::fit_line(&last.clone().and(Tone::Dim, " …"), room, app);
            }
        }
        rows -= text.len();
        lines.extend(text);
    }
    lines
}
