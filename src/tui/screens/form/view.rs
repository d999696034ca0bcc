//! The form, with its suggestions and its verdict below the fields.

use ratatui::layout::Rect;

use super::{Form, FormField};
use crate::model::Direction;
use crate::present::{Tone, line, name, plain};
use crate::tui::canvas::Canvas;
use crate::tui::document::wrapped;
use crate::tui::fit;
use crate::tui::layout::{centered, nth_row, split_left, split_top};

const LABEL_WIDTH: usize = 14;

pub fn draw(form: &Form, canvas: &mut Canvas, body: Rect) {
    let world = canvas.world;
    let title = line(Tone::Strong, if form.row.is_some() { "Edit a rule of " } else { "Add rules to " })
        .then(name(Tone::Strong, world.snapshot.group_label(&form.group)));
    let inner = canvas.panel(centered(body, 80.max(body.width / 2), 17), title, true);
    let (fields, rest) = split_top(inner, FormField::ALL.len() as u16 + 1);
    let expiry_hint = if form.row.is_some() {
        "empty keeps it; 2h sets a new time; never"
    } else {
        "optional: 30m, 2h, 7d. Once due, :expire removes it"
    };
    let rows = [
        (FormField::Traffic, "Traffic", &form.traffic, "5432, ssh, tcp 80,443, udp 8000-8100, icmp 8, all"),
        (
            FormField::Peers,
            form.direction.pick("From", "To"),
            &form.peers,
            "addresses, CIDRs, groups, prefix lists, self, myip, @FILE",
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
    canvas.row(
        fields,
        0,
        &label(FormField::Direction, "Direction").then(choice(Direction::In)).then(choice(Direction::Out)),
    );
    for (which, name, field, hint) in rows {
        let Some(row) = nth_row(fields, which as usize) else { continue };
        canvas.field(row, &label(which, name), field, form.focus == which);
        if field.text().is_empty() {
            canvas.row(
                split_left(row, LABEL_WIDTH as u16 + u16::from(form.focus == which)).1,
                0,
                &line(Tone::Dim, hint),
            );
        }
    }
    let suggestions =
        form.suggestions.lines().map(|line| fit::one(&line.indented(LABEL_WIDTH - 2), rest.width.into(), world));
    canvas.rows(rest, &suggestions.chain(wrapped(&form.verdict, rest.width)).collect::<Vec<_>>());
}
