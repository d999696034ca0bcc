//! The final question before anything is sent.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;

use super::{Flow, Screen};
use crate::analysis::Severity;
use crate::model::text::some_of;
use crate::present::{Line, Tone, line, review, verdict};
use crate::rollout::{Consent, Prepared};
use crate::tui::canvas::Canvas;
use crate::tui::desk::{Desk, Request};
use crate::tui::footer::Footer;
use crate::tui::input::Field;
use crate::tui::world::World;

pub struct Confirm {
    prepared: Arc<Prepared>,
    /// With a danger, consent is typed.
    field: Option<Field>,
}

impl Confirm {
    pub fn new(prepared: Arc<Prepared>) -> Self {
        Self { field: prepared.assessment.has(Severity::Danger).then(|| Field::new("")), prepared }
    }

    fn send(&self, desk: &mut Desk) -> Flow {
        let consent = Consent {
            accepts_risk: self.field.is_some(),
            reason: desk.world.choices.reason.clone(),
            ..Consent::default()
        };
        match Prepared::clone(&self.prepared).approve(consent) {
            Ok(approved) => desk.ask(Request::Apply(Box::new(approved))),
            Err(failure) => desk.complain(failure),
        }
        Flow::Close
    }
}

impl Screen for Confirm {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        match (key.code, &mut self.field) {
            (KeyCode::Esc, _) | (KeyCode::Char('n' | 'q'), None) => return Flow::Close,
            (KeyCode::Char('y'), None) if key.modifiers == KeyModifiers::NONE => return self.send(desk),
            (KeyCode::Enter, Some(field)) if field.text().trim().eq_ignore_ascii_case("accept") => {
                return self.send(desk);
            }
            (KeyCode::Enter, Some(_)) => desk.say("With a danger, only the word accept sends the plan."),
            (_, Some(field)) => field.key(key),
            (_, None) => {}
        }
        Flow::Stay
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let (world, prepared) = (canvas.world, &self.prepared);
        let Some(workspace) = &world.workspace else { return };
        let fact = |name: &str, value: String| line(Tone::Dim, format!("{name:<9}")).and(Tone::Strong, value);
        let label = workspace.settings.label.as_ref().map(|label| format!("{label} ")).unwrap_or_default();
        let (site, caller) = (&prepared.site, workspace.identity.short_name().unwrap_or("(unverified)".to_owned()));
        let mut lines = vec![
            fact("Account", format!("{label}{}  {caller}", site.account)),
            fact("Region", format!("{}  {}", site.region, site.endpoint.as_deref().unwrap_or_default())),
            fact("Changes", review::counts([&**prepared])),
            fact(
                "To",
                some_of(prepared.merged.changeset.by_resource().map(|(id, _)| prepared.snapshot.label_of(id)), 2),
            ),
        ];
        lines.extend(world.choices.reason.clone().map(|reason| fact("Why", reason)));
        lines.extend(prepared.window().map(|window| fact("Reverts", format!("after {window:#}, unless you keep it"))));
        let dangers = verdict::findings(prepared, Severity::Danger).points;
        lines.push(Line::default());
        lines.extend(dangers.iter().take(3).map(|danger| line(Tone::Danger, "danger: ").then(danger.line.clone())));
        lines.extend(dangers.len().checked_sub(4).map(|more| line(Tone::Danger, format!("and {} more", more + 1))));
        let last = canvas.dialog(body, "Send this?", &lines, 1);
        match &self.field {
            Some(field) => canvas.field(last, &line(Tone::Danger, "Type accept to go ahead: "), field, true),
            None => canvas.row(last, 0, &line(Tone::Strong, "y").and(Tone::Plain, " sends it now.")),
        }
    }

    fn footer<'a>(&'a self, _: &'a World) -> Footer<'a> {
        Footer::Hints(vec![(if self.field.is_some() { "enter" } else { "y" }, "send"), ("esc", "back")])
    }
}
