//! Draws the form, with its suggestions and its feedback below the fields.

use ratatui::layout::Rect;

use super::{FormField, RuleForm};
use crate::model::Direction;
use crate::present::{Line, Tone, line, name, plain};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::document::wrapped;
use crate::tui::fit;
use crate::tui::input::TextField;
use crate::tui::layout::{centered, nth_row, split_left, split_top};

const LABEL_WIDTH: usize = 14;

/// A row of the form that is typed into.
struct InputRow<'a> {
    which: FormField,
    label: &'static str,
    field: &'a TextField,
    /// Shows while the field is empty.
    placeholder: &'static str,
}

pub fn draw(form: &RuleForm, canvas: &mut Canvas, body: Rect) {
    let app = canvas.app;
    let purpose = if form.row.is_some() { "Edit a rule of " } else { "Add rules to " };
    let title = line(Tone::Strong, purpose).then(name(Tone::Strong, app.snapshot.group_label(&form.group)));
    let inner = canvas.panel(centered(body, 80.max(body.width / 2), 17), title, FocusState::Focused);
    let (fields, below) = split_top(inner, FormField::ALL.len() as u16 + 1);

    let direction_row = label_line(form, FormField::Direction, "Direction")
        .then(radio_button(form, Direction::In))
        .then(radio_button(form, Direction::Out));
    canvas.row(fields, 0, &direction_row);
    for input in input_rows(form) {
        draw_input(form, canvas, fields, &input);
    }

    let mut rows = Vec::new();
    for suggestion in form.suggestions.lines() {
        rows.push(fit::fit_line(&suggestion.indented(LABEL_WIDTH - 2), below.width.into(), app));
    }
    rows.extend(wrapped(&form.feedback, below.width));
    canvas.rows(below, &rows);
}

fn input_rows(form: &RuleForm) -> [InputRow<'_>; 4] {
    let expiry_placeholder = if form.row.is_some() {
        "a time like 2h, or never. Empty keeps the expiry"
    } else {
        "optional: 30m, 2h, 7d. After that, the rule is removed"
    };
    [
        InputRow {
            which: FormField::Traffic,
            label: "Traffic",
            field: &form.traffic,
            placeholder: "5432, ssh, tcp 80,443, udp 8000-8100, icmp 8, all",
        },
        InputRow {
            which: FormField::Peers,
            label: form.direction.pick("From", "To"),
            field: &form.peers,
            placeholder: "addresses, CIDRs, groups, prefix lists, self, myip, @FILE",
        },
        InputRow {
            which: FormField::Description,
            label: "Description",
            field: &form.description,
            placeholder: "who needs it, and why",
        },
        InputRow {
            which: FormField::Lifetime,
            label: "Expires in",
            field: &form.lifetime,
            placeholder: expiry_placeholder,
        },
    ]
}

fn draw_input(form: &RuleForm, canvas: &mut Canvas, fields: Rect, input: &InputRow) {
    let Some(row) = nth_row(fields, input.which as usize) else { return };
    let focus = FocusState::of(input.which, form.focus);
    canvas.field(row, &label_line(form, input.which, input.label), input.field, focus);

    if input.field.text().is_empty() {
        let cursor_width = u16::from(focus.is_focused());
        let (_, placeholder_area) = split_left(row, LABEL_WIDTH as u16 + cursor_width);
        canvas.row(placeholder_area, 0, &line(Tone::Dim, input.placeholder));
    }
}

fn label_line(form: &RuleForm, which: FormField, label: &str) -> Line {
    let width = LABEL_WIDTH - 2;
    if form.focus == which {
        line(Tone::Strong, format!("▸ {label:<width$}"))
    } else {
        plain(format!("  {label:<width$}"))
    }
}

fn radio_button(form: &RuleForm, direction: Direction) -> Line {
    if form.direction == direction {
        line(Tone::Strong, format!("(•) {}  ", direction.adjective()))
    } else {
        line(Tone::Dim, format!("( ) {}  ", direction.adjective()))
    }
}
