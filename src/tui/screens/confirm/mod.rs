//! The final question before anything is sent.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;

use super::{Flow, Screen};
use crate::analysis::Severity;
use crate::model::text::some_of;
use crate::present::{Line, Tone, fleet, fleet_run, line, plain, review, verdict};
use crate::rollout::Consent;
use crate::tui::canvas::Canvas;
use crate::tui::desk::{Desk, Request};
use crate::tui::footer::Footer;
use crate::tui::input::Field;
use crate::tui::reviewed::Reviewed;
use crate::tui::world::World;

pub struct Confirm {
    reviewed: Arc<Reviewed>,
    /// With a danger, consent is typed.
    field: Option<Field>,
}

fn fact(name: &str, value: String) -> Line {
    line(Tone::Dim, format!("{name:<9}")).and(Tone::Strong, value)
}

impl Confirm {
    pub fn new(reviewed: Arc<Reviewed>) -> Self {
        let has_danger = reviewed.plans().iter().any(|prepared| prepared.assessment.has(Severity::Danger));
        Self { field: has_danger.then(|| Field::new("")), reviewed }
    }

    /// Where it goes, and what.
    fn facts(&self, world: &World) -> Vec<Line> {
        let changes = fact("Changes", review::counts(self.reviewed.plans()));
        let prepared = match &*self.reviewed {
            Reviewed::Site(prepared) => prepared,
            Reviewed::Fleet(plan) => {
                // The question must stay on the screen.
                let mut accounts = fleet_run::accounts(plan);
                let room = usize::from(world.body().height).saturating_sub(14).max(2);
                if accounts.len() > room {
                    accounts = vec![plain(some_of(
                        plan.parts
                            .chunk_by(|a, b| a.1.site.account == b.1.site.account)
                            .map(|parts| fleet::account(&parts[0].0.name).text()),
                        6 * room,
                    ))];
                }
                return [changes, fact("At", fleet_run::extent(plan))]
                    .into_iter()
                    .chain(accounts.into_iter().map(|account| account.indented(9)))
                    .collect();
            }
        };
        let Some(workspace) = &world.workspace else { return vec![changes] };
        let label = workspace.settings.label.as_ref().map(|label| format!("{label} ")).unwrap_or_default();
        let site = &prepared.site;
        let caller = workspace.identity.short_name().unwrap_or("(unverified)".to_owned());
        vec![
            fact("Account", format!("{label}{}  {caller}", site.account)),
            fact("Region", format!("{}  {}", site.region, site.endpoint.as_deref().unwrap_or_default())),
            changes,
            fact(
                "To",
                some_of(prepared.merged.changeset.by_resource().map(|(id, _)| prepared.snapshot.label_of(id)), 2),
            ),
        ]
    }

    fn send(&self, desk: &mut Desk) -> Flow {
        let consent = Consent {
            accepts_risk: self.field.is_some(),
            reason: desk.world.choices.reason.clone(),
            ..Consent::default()
        };
        desk.ask(match Reviewed::clone(&self.reviewed) {
            Reviewed::Site(prepared) => {
                prepared.approve(consent).map_or_else(Request::Complain, |approved| Request::Apply(Box::new(approved)))
            }
            Reviewed::Fleet(plan) => Request::ApplyAcross(plan, consent),
        });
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
        let world = canvas.world;
        let reviewed = &self.reviewed;
        let mut lines = self.facts(canvas.world);
        lines.extend(world.choices.reason.clone().map(|reason| fact("Why", reason)));
        lines.extend(reviewed.window().map(|window| fact("Reverts", format!("after {window:#}, unless you keep it"))));
        let dangers: Vec<_> = reviewed
            .parts(|prepared| vec![verdict::findings(prepared, Severity::Danger)])
            .into_iter()
            .flat_map(|part| part.points)
            .collect();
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
