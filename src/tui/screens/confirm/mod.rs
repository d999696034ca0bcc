//! The final question before anything is sent.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;

use super::{Flow, Screen};
use crate::analysis::Severity;
use crate::model::text::some_of;
use crate::present::{Line, Tone, fleet, fleet_run, line, plain, review, verdict};
use crate::rollout::{Consent, Prepared};
use crate::tui::canvas::Canvas;
use crate::tui::desk::{Desk, Request};
use crate::tui::footer::Footer;
use crate::tui::input::Field;
use crate::tui::reviewed::Reviewed;
use crate::tui::world::World;
use crate::workflow::fleet::FleetPlan;

const LABEL_WIDTH: usize = 9;
const MOST_DANGERS: usize = 3;

/// The dialog that sums up a plan and asks whether to send it.
pub struct Confirm {
    reviewed: Arc<Reviewed>,
    /// Where the user types `accept`. Only a plan with a danger has this field.
    field: Option<Field>,
}

impl Confirm {
    pub fn new(reviewed: Arc<Reviewed>) -> Self {
        let has_danger = reviewed.plans().iter().any(|prepared| prepared.assessment.has(Severity::Danger));
        Self { field: has_danger.then(|| Field::new("")), reviewed }
    }

    /// What is sent and where to, with the reason and the time after which it reverts.
    fn facts(&self, world: &World) -> Vec<Line> {
        let changes = fact("Changes", review::counts(self.reviewed.plans()));
        let mut lines = match &*self.reviewed {
            Reviewed::Site(prepared) => site_facts(prepared, changes, world),
            Reviewed::Fleet(plan) => fleet_facts(plan, changes, world),
        };
        if let Some(reason) = &world.choices.reason {
            lines.push(fact("Why", reason));
        }
        if let Some(window) = self.reviewed.window() {
            lines.push(fact("Reverts", format!("after {window:#}, unless you keep it")));
        }
        lines
    }

    fn dangers(&self) -> Vec<Line> {
        let parts = self.reviewed.parts(|prepared| vec![verdict::findings(prepared, Severity::Danger)]);
        let dangers: Vec<_> = parts.into_iter().flat_map(|part| part.points).collect();
        let left_out = dangers.len().saturating_sub(MOST_DANGERS);

        let mut lines = Vec::new();
        for danger in dangers.into_iter().take(MOST_DANGERS) {
            lines.push(line(Tone::Danger, "danger: ").then(danger.line));
        }
        if left_out > 0 {
            lines.push(line(Tone::Danger, format!("and {left_out} more")));
        }
        lines
    }

    fn send(&self, desk: &mut Desk) -> Flow {
        let consent = Consent {
            accepts_risk: self.field.is_some(),
            reason: desk.world.choices.reason.clone(),
            ..Consent::default()
        };
        let request = match Reviewed::clone(&self.reviewed) {
            Reviewed::Site(prepared) => match prepared.approve(consent) {
                Ok(approved) => Request::Apply(Box::new(approved)),
                Err(failure) => Request::Complain(failure),
            },
            Reviewed::Fleet(plan) => Request::ApplyAcross(plan, consent),
        };
        desk.ask(request);
        Flow::Close
    }
}

fn fact(name: &str, value: impl AsRef<str>) -> Line {
    line(Tone::Dim, format!("{name:<LABEL_WIDTH$}")).and(Tone::Strong, value)
}

fn site_facts(prepared: &Prepared, changes: Line, world: &World) -> Vec<Line> {
    let Some(workspace) = &world.workspace else { return vec![changes] };
    let site = &prepared.site;
    let label = workspace.settings.label.as_ref().map(|label| format!("{label} ")).unwrap_or_default();
    let caller = workspace.identity.short_name().unwrap_or("(unverified)".to_owned());
    let endpoint = site.endpoint.as_deref().unwrap_or_default();
    let resources = prepared.merged.changeset.by_resource().map(|(id, _)| prepared.snapshot.label_of(id));
    vec![
        fact("Account", format!("{label}{}  {caller}", site.account)),
        fact("Region", format!("{}  {endpoint}", site.region)),
        changes,
        fact("To", some_of(resources, 2)),
    ]
}

fn fleet_facts(plan: &FleetPlan, changes: Line, world: &World) -> Vec<Line> {
    let mut lines = vec![changes, fact("At", fleet_run::extent(plan))];

    // If a row for each account would push the question off the screen, the accounts are only named.
    let accounts = fleet_run::accounts(plan);
    let spare_rows = usize::from(world.body().height).saturating_sub(14).max(2);
    if accounts.len() <= spare_rows {
        lines.extend(accounts.into_iter().map(|account| account.indented(LABEL_WIDTH)));
    } else {
        let by_account = plan.parts.chunk_by(|(_, a), (_, b)| a.site.account == b.site.account);
        let names = by_account.map(|sites| {
            let (member, _) = &sites[0];
            fleet::account(&member.name).text()
        });
        lines.push(plain(some_of(names, 6 * spare_rows)).indented(LABEL_WIDTH));
    }
    lines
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
        let mut lines = self.facts(canvas.world);
        lines.push(Line::default());
        lines.extend(self.dangers());

        let answer_row = canvas.dialog(body, "Send this?", &lines, 1);
        match &self.field {
            Some(field) => canvas.field(answer_row, &line(Tone::Danger, "Type accept to go ahead: "), field, true),
            None => canvas.row(answer_row, 0, &line(Tone::Strong, "y").and(Tone::Plain, " sends it now.")),
        }
    }

    fn footer<'a>(&'a self, _: &'a World) -> Footer<'a> {
        let send_key = if self.field.is_some() { "enter" } else { "y" };
        Footer::Hints(vec![(send_key, "send"), ("esc", "back")])
    }
}
