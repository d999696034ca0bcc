//! Fits the verdict into a given number of rows. A sentence shows whole, or is only counted.

use crate::model::text::count;
use crate::present::verdict::{LABEL_WIDTH, Urgency, VerdictSection};
use crate::present::{Line, Tone, line, wrap};

/// No screen has room for more points than this in one section.
const MOST_POINTS: usize = 200;

/// As much of a verdict as fits.
pub struct Brief {
    pub rows: Vec<Line>,
    pub has_every_point: bool,
}

/// A section, of which the first `shown` points have room.
struct BriefSection<'a> {
    section: &'a VerdictSection,
    /// The rows of each point.
    points: Vec<Vec<Line>>,
    shown: usize,
    width: usize,
}

fn labelled(section: &VerdictSection, rows: Vec<Line>) -> impl Iterator<Item = Line> {
    let label = |index| if index == 0 { section.label() } else { Line::default().indented(LABEL_WIDTH) };
    rows.into_iter().enumerate().map(move |(index, row)| label(index).then(row))
}

/// Every point with its details.
pub fn in_full(sections: &[VerdictSection], width: usize) -> Vec<Line> {
    let width = width.saturating_sub(LABEL_WIDTH);
    let mut lines = Vec::new();
    for section in sections {
        let mut rows = Vec::new();
        for point in &section.points {
            rows.extend(wrap(&point.with_code(), width));
            rows.extend(point.more.iter().flat_map(|line| wrap(line, width)));
        }
        lines.extend(labelled(section, rows));
    }
    lines
}

impl<'a> BriefSection<'a> {
    fn new(section: &'a VerdictSection, width: usize, most_points: usize) -> Self {
        let points = section.points.iter().take(most_points).map(|point| wrap(&point.with_code(), width)).collect();
        Self { section, points, shown: 0, width }
    }

    fn hidden(&self, shown: usize) -> Line {
        let noun = self.section.noun();
        match (shown, self.section.points.len() - shown) {
            (_, 0) => Line::default(),
            (0, hidden) => line(Tone::Accent, format!("({} not shown)", count(hidden, noun))),
            (_, hidden) => {
                let in_full = line(Tone::Accent, format!(" ({})", count(hidden, &format!("more {noun}"))));
                let in_short = line(Tone::Accent, format!(" ({hidden} more)"));
                let saves_a_row = !self.fits_last_row(shown, &in_full) && self.fits_last_row(shown, &in_short);
                if saves_a_row { in_short } else { in_full }
            }
        }
    }

    fn fits_last_row(&self, shown: usize, ending: &Line) -> bool {
        let last_row = self.points[..shown].last().and_then(|rows| rows.last());
        last_row.is_some_and(|row| row.width() + ending.width() <= self.width)
    }

    /// An aside that has no room is not worth a row to count it. The pane's title counts the warnings.
    fn is_left_out(&self, shown: usize) -> bool {
        shown == 0 && self.section.urgency() == Urgency::Aside
    }

    /// Whether the count of the hidden points takes a row of its own.
    fn counts_apart(&self, shown: usize) -> bool {
        !self.fits_last_row(shown, &self.hidden(shown))
    }

    fn height(&self, shown: usize) -> usize {
        if self.is_left_out(shown) {
            return 0;
        }
        let rows: usize = self.points[..shown].iter().map(Vec::len).sum();
        rows + usize::from(self.counts_apart(shown))
    }

    /// Shows one more point, if `room` has the rows for it.
    fn grow(&mut self, room: &mut usize) -> bool {
        if self.shown == self.points.len() {
            return false;
        }
        let extra_rows = self.height(self.shown + 1).saturating_sub(self.height(self.shown));
        if extra_rows > *room {
            return false;
        }
        *room -= extra_rows;
        self.shown += 1;
        true
    }

    fn rows(&self) -> Vec<Line> {
        if self.is_left_out(self.shown) {
            return Vec::new();
        }
        let mut rows = self.points[..self.shown].concat();
        let start = if self.counts_apart(self.shown) { None } else { rows.pop() };
        rows.push(start.unwrap_or_default().then(self.hidden(self.shown)));
        rows
    }
}

/// The rows for the first point of each section that is no aside.
pub fn least_height(sections: &[VerdictSection], width: usize) -> usize {
    let main_sections = sections.iter().filter(|section| section.urgency() != Urgency::Aside);
    main_sections.map(|section| BriefSection::new(section, width.saturating_sub(LABEL_WIDTH), 1).height(1)).sum()
}

/// Each section but the asides shows its first point. The rows that are left go to the errors and dangers, then to the
/// other sections in turn, and last to the asides.
pub fn in_rows(sections: &[VerdictSection], width: usize, height: usize) -> Brief {
    let width = width.saturating_sub(LABEL_WIDTH);
    let most_points = height.min(MOST_POINTS);
    let mut briefs: Vec<_> = sections.iter().map(|section| BriefSection::new(section, width, most_points)).collect();
    let mut room = height.saturating_sub(briefs.iter().map(|brief| brief.height(0)).sum());

    for brief in briefs.iter_mut().filter(|brief| brief.section.urgency() != Urgency::Aside) {
        brief.grow(&mut room);
    }
    for least_urgency in [Urgency::Urgent, Urgency::Ordinary, Urgency::Aside] {
        let mut has_grown = true;
        while has_grown {
            has_grown = false;
            for brief in briefs.iter_mut().filter(|brief| brief.section.urgency() <= least_urgency) {
                has_grown |= brief.grow(&mut room);
            }
        }
    }
    Brief {
        rows: briefs.iter().flat_map(|brief| labelled(brief.section, brief.rows())).collect(),
        has_every_point: briefs.iter().all(|brief| brief.shown == brief.section.points.len()),
    }
}
