//! The verdict in so many rows. Every part of it shows, however much another has to say.

use crate::present::verdict::{LABEL_WIDTH, Part, Point};
use crate::present::{Line, Tone, line};
use crate::tui::document::wrap;
use crate::tui::fit;
use crate::tui::world::World;

/// Counting rows stops here, since no screen has more.
const MOST_ROWS: usize = 200;

fn wrapped(line: &Line, width: usize) -> Vec<Line> {
    wrap(line, width.saturating_sub(LABEL_WIDTH))
}

fn whole(point: &Point, width: usize) -> impl Iterator<Item = Line> {
    [&point.line].into_iter().chain(&point.more).flat_map(move |line| wrapped(line, width))
}

fn labelled(part: &Part, rows: impl IntoIterator<Item = Line>) -> impl Iterator<Item = Line> {
    let label = |index| if index == 0 { part.label.clone() } else { Line::default().indented(LABEL_WIDTH) };
    rows.into_iter().enumerate().map(move |(index, row)| label(index).then(row))
}

/// Without what only the whole verdict has.
fn need(part: &Part, width: usize) -> usize {
    part.points.iter().flat_map(|point| wrapped(&point.line, width)).take(MOST_ROWS).count()
}

pub fn height(parts: &[Part], width: usize) -> usize {
    parts.iter().flat_map(|part| &part.points).flat_map(|point| whole(point, width)).take(MOST_ROWS).count()
}

pub fn in_full(parts: &[Part], width: usize) -> Vec<Line> {
    parts.iter().flat_map(|part| labelled(part, part.points.iter().flat_map(|point| whole(point, width)))).collect()
}

/// Each part gets a row, then each of its points gets one, and then they get to wrap. Asides wait their turn.
pub fn in_rows(parts: &[Part], width: usize, height: usize, world: &World) -> Vec<Line> {
    if self::height(parts, width) <= height {
        return in_full(parts, width);
    }
    let mut rows = vec![1; parts.len()];
    let mut room = height.saturating_sub(parts.len());

    let rounds: [&dyn Fn(&Part) -> usize; 5] = [
        &|part| if part.is_grave { need(part, width).min(height / 2) } else { 0 },
        &|part| if part.is_aside { 0 } else { part.points.len() },
        &|part| part.points.len(),
        &|part| if part.is_aside { 0 } else { need(part, width) },
        &|part| need(part, width),
    ];
    for wanted in rounds {
        let lacks: Vec<_> = parts.iter().zip(&rows).map(|(part, rows)| wanted(part).saturating_sub(*rows)).collect();
        for (rows, share) in rows.iter_mut().zip(fit::shares(&lacks, room)) {
            *rows += share;
            room -= share;
        }
    }
    parts.iter().zip(rows).flat_map(|(part, rows)| labelled(part, shortened(part, width, rows, world))).collect()
}

fn shortened(part: &Part, width: usize, mut rows: usize, world: &World) -> Vec<Line> {
    let shown = part.points.len().min(rows);
    let room = width.saturating_sub(LABEL_WIDTH);
    let hidden = line(
        Tone::Strong,
        if shown < part.points.len() { format!("  +{} more", part.points.len() - shown) } else { String::new() },
    );
    let widths = (1..=shown).map(|number| room.saturating_sub(if number == shown { hidden.width() } else { 0 }));
    let cut = fit::column(&part.points.iter().map(|point| &point.line).zip(widths).collect::<Vec<_>>(), world);
    let mut lines = Vec::new();
    for ((point, cut), later) in part.points.iter().zip(cut).zip((0..shown).rev()) {
        let mut text = wrapped(&point.line, width);
        if rows - later == 1 {
            text = vec![if later == 0 { cut.then(hidden.clone()) } else { cut }];
        } else if text.len() > rows - later {
            text.truncate(rows - later);
            if let Some(last) = text.last_mut() {
                *last = fit::one(&last.clone().and(Tone::Dim, " …"), room, world);
            }
        }
        rows -= text.len();
        lines.extend(text);
    }
    lines
}
