//! The rule form and the text editor.

use ratatui::layout::Rect;

use super::{Canvas, nth_row, suggestion_lines, wrapped};
use crate::model::Direction;
use crate::present::{Line, Tone, line, plain};
use crate::tui::layout::{centered, split_bottom, split_left, split_top};
use crate::tui::overlay::{Editor, Form, FormField};

const LABEL_WIDTH: usize = 14;

impl Canvas<'_, '_> {
    pub(super) fn form(&mut self, form: &Form, body: Rect) {
        let title = format!(
            "{} {}",
            if form.row.is_some() { "Edit a rule of" } else { "Add rules to" },
            self.state.snapshot().group_name(&form.group)
        );
        let inner = self.panel(centered(body, 78.max(body.width / 2), 17), line(Tone::Strong, title), true);
        let (fields, rest) = split_top(inner, FormField::ALL.len() as u16 + 1);
        let expiry_hint =
            if form.row.is_some() { "empty keeps it; 2h sets a new time; never" } else { "optional: 30m, 2h, 7d" };
        let rows = [
            (FormField::Traffic, "Traffic", &form.traffic, "ssh, https, postgres, tcp 8000-8100, icmp 8, all"),
            (
                FormField::Peers,
                form.direction.pick("From", "To"),
                &form.peers,
                "addresses, CIDRs, groups, prefix lists, self, myip",
            ),
            (FormField::Description, "Description", &form.description, "who needs it, and why"),
            (FormField::Lifetime, "Expires in", &form.lifetime, expiry_hint),
        ];
        let label = |which, name: &str| match form.focus == which {
            true => line(Tone::Strong, format!("{:<LABEL_WIDTH$}", format!("▸ {name}"))),
            false => plain(format!("{:<LABEL_WIDTH$}", format!("  {name}"))),
        };
        let choice = |direction: Direction| match form.direction == direction {
            true => line(Tone::Strong, format!("(•) {}  ", direction.adjective())),
            false => line(Tone::Dim, format!("( ) {}  ", direction.adjective())),
        };
        self.row(
            fields,
            0,
            &label(FormField::Direction, "Direction").then(choice(Direction::In)).then(choice(Direction::Out)),
        );
        for (which, name, field, hint) in rows {
            let Some(row) = nth_row(fields, which as usize) else { continue };
            self.field(row, &label(which, name), field, form.focus == which);
            if field.text().is_empty() {
                self.row(
                    split_left(row, LABEL_WIDTH as u16 + u16::from(form.focus == which)).1,
                    0,
                    &line(Tone::Dim, hint),
                );
            }
        }
        let suggestions = suggestion_lines(&form.suggestions).map(|line| line.indented(LABEL_WIDTH - 2));
        self.rows(rest, &suggestions.chain(wrapped(&form.verdict, rest.width)).collect::<Vec<_>>());
    }

    pub(super) fn editor(&mut self, editor: &Editor, body: Rect) {
        let title = line(Tone::Strong, self.state.snapshot().group_name(&editor.group))
            .and(Tone::Dim, "  one rule a line; a line taken out is removed");
        let (top, bottom) = split_bottom(body, 5);
        let inner = self.panel(top, title, true);
        let (gutter, text) = split_left(inner, 5);
        if text.width > 1 && text.height > 0 {
            self.frame.render_widget(&editor.area, text);
        }
        let first = usize::from(editor.area.scroll_offset().0);
        for (row, index) in (first..editor.area.lines().len()).take(gutter.height.into()).enumerate() {
            let is_wrong = editor.errors.iter().any(|(wrong, _)| *wrong == index);
            self.row(
                gutter,
                row,
                &if is_wrong {
                    line(Tone::Danger, format!("{:>3}×", index + 1))
                } else {
                    line(Tone::Dim, format!("{:>3}", index + 1))
                },
            );
        }
        // The error on the cursor's line comes first.
        let mut errors: Vec<_> = editor.errors.iter().collect();
        errors.sort_by_key(|(index, _)| *index != editor.area.cursor().0);
        let errors = errors
            .into_iter()
            .map(|(index, message)| line(Tone::Danger, format!("line {}: ", index + 1)).and(Tone::Plain, message));
        let example =
            line(Tone::Dim, "in|out TRAFFIC PEER[, PEER] \"description\"    in tcp 22 192.0.2.0/24 \"office\"");
        let lines: Vec<Line> =
            if editor.errors.is_empty() { vec![editor.summary.clone(), example] } else { errors.take(3).collect() };
        let inner = self.panel(bottom, Line::default(), false);
        self.rows(inner, &wrapped(&lines, inner.width));
    }
}
