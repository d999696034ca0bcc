//! The final question before anything is sent.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;

use super::{Screen, ScreenFlow};
use crate::analysis::Severity;
use crate::model::text::some_of;
use crate::present::verdict::{self, SitePlan};
use crate::present::{Line, Tone, fleet, fleet_run, line, plain, review};
use crate::rollout::{Consent, Prepared};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::context::{Request, ScreenContext};
use crate::tui::document::wrapped;
use crate::tui::footer::Footer;
use crate::tui::input::TextField;
use crate::tui::state::AppState;
use crate::workflow::fleet::{FleetPlan, Member};

/// What the dialog needs besides the list of accounts.
const ROWS_BESIDE_ACCOUNTS: usize = 14;
const LABEL_WIDTH: usize = 9;

pub struct ConfirmDialog {
    plan: Arc<FleetPlan>,
    /// With a danger, consent is typed.
    field: Option<TextField>,
}

fn fact(name: &str, value: String) -> Line {
    line(Tone::Dim, format!("{name:<LABEL_WIDTH$}")).and(Tone::Strong, value)
}

fn site_facts(member: &Member, prepared: &Prepared) -> Vec<Line> {
    let workspace = &member.workspace;
    let site = &prepared.site;
    let label = workspace.settings.label.as_ref().map(|label| format!("{label} ")).unwrap_or_default();
    let caller = workspace.identity.short_name().unwrap_or("(unverified)".to_owned());
    let resources = prepared.merged.changeset.by_resource().map(|(id, _)| prepared.snapshot.label_of(id));
    vec![
        fact("Account", format!("{label}{}  {caller}", site.account)),
        fact("Region", format!("{}  {}", site.region, site.endpoint.as_deref().unwrap_or_default())),
        fact("Changes", review::counts([prepared])),
        fact("To", some_of(resources, 2)),
    ]
}

fn fleet_facts(plan: &FleetPlan, app: &AppState) -> Vec<Line> {
    let mut accounts = fleet_run::accounts(plan);
    // The question must stay on the screen, so many accounts are listed by name only, six to a row.
    let room = usize::from(app.body().height).saturating_sub(ROWS_BESIDE_ACCOUNTS).max(2);
    if accounts.len() > room {
        let mut names: Vec<String> = plan.parts.iter().map(|(member, _)| fleet::account(&member.name).text()).collect();
        names.dedup();
        accounts = vec![plain(some_of(names, 6 * room))];
    }
    let mut facts = vec![fact("Changes", review::counts(plan.plans())), fact("Where", fleet_run::extent(plan))];
    facts.extend(accounts.into_iter().map(|account| account.indented(LABEL_WIDTH)));
    facts
}

impl ConfirmDialog {
    pub fn new(plan: Arc<FleetPlan>) -> Self {
        Self { field: plan.has(Severity::Danger).then(|| TextField::new("")), plan }
    }

    /// Where the plan goes, what it does, and on which terms.
    fn facts(&self, app: &AppState) -> Vec<Line> {
        let mut facts = match self.plan.only_site() {
            Some((member, prepared)) => site_facts(member, prepared),
            None => fleet_facts(&self.plan, app),
        };
        if let Some(overridden) = self.plan.plans().find_map(|prepared| prepared.overridden_policy()) {
            facts.push(fact("Policy", format!("overridden: {}", overridden.why)));
        }
        if let Some(reason) = self.plan.reason() {
            facts.push(fact("Why", reason.to_owned()));
        }
        if let Some(window) = self.plan.window() {
            facts.push(fact("Reverts", format!("after {window:#}, unless you keep it")));
        }
        facts
    }

    /// As many of the gravest points as fit whole. The review has shown them all.
    fn reminder(&self, width: u16, rows: usize) -> Vec<Line> {
        let mut points = Vec::new();
        for section in verdict::reminder(&SitePlan::all_of(&self.plan)) {
            points.extend(section.points.iter().map(|point| section.label().then(point.line.clone())));
        }
        let mut lines = Vec::new();
        for point in &points {
            lines.push(point.clone());
            // One row is kept for counting the rest.
            if wrapped(&lines, width).len() >= rows {
                lines.pop();
                let rest = points.len() - lines.len();
                lines.push(line(Tone::Danger, format!("The review has {rest} more. Press esc to go back to it.")));
                break;
            }
        }
        lines
    }

    fn send(&self, ctx: &mut ScreenContext) -> ScreenFlow {
        let consent = Consent { accepts_risk: self.field.is_some(), ..Consent::default() };
        ctx.ask(Request::Apply(Box::new(FleetPlan::clone(&self.plan)), consent));
        ScreenFlow::Close
    }
}

impl Screen for ConfirmDialog {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        match (key.code, &mut self.field) {
            (KeyCode::Esc, _) | (KeyCode::Char('n' | 'q'), None) => return ScreenFlow::Close,
            (KeyCode::Char('y'), None) if key.modifiers == KeyModifiers::NONE => return self.send(ctx),
            (KeyCode::Enter, Some(field)) if field.text().trim().eq_ignore_ascii_case("accept") => {
                return self.send(ctx);
            }
            (KeyCode::Enter, Some(_)) => ctx.say("This plan has a danger. To send it anyway, type the word accept."),
            (_, Some(field)) => field.handle_key(key),
            (_, None) => {}
        }
        ScreenFlow::Stay
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        let mut lines = self.facts(canvas.app);
        lines.push(Line::default());
        let width = body.width.min(80).saturating_sub(4);
        // The borders and the question take three rows.
        let rows = usize::from(body.height).saturating_sub(wrapped(&lines, width).len() + 3);
        lines.extend(self.reminder(width, rows));
        let last = canvas.dialog(body, "Send this?", &lines, 1);
        match &self.field {
            Some(field) => {
                canvas.field(last, &line(Tone::Danger, "Type accept to send it anyway: "), field, FocusState::Focused)
            }
            None => canvas.row(last, 0, &line(Tone::Strong, "y").and(Tone::Plain, " sends it now.")),
        }
    }

    fn footer<'a>(&'a self, _: &'a AppState) -> Footer<'a> {
        Footer::Hints(vec![(if self.field.is_some() { "enter" } else { "y" }, "send"), ("esc", "back")])
    }
}
