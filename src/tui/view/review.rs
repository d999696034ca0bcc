//! The review, the final question, and the run that follows.

use std::collections::BTreeSet;

use ratatui::layout::Rect;

use super::{Canvas, wrapped};
use crate::analysis::Severity;
use crate::model::text::count;
use crate::present::{self, Line, Tone, line, plain, review};
use crate::tui::input::Field;
use crate::tui::layout::{Areas, split_bottom, split_top};
use crate::tui::overlay::{Overlay, Phase, Review, Running};

/// The countdown, which is empty unless there is one, and the log.
pub fn running_areas(running: &Running, body: Rect) -> (Rect, Rect) {
    split_top(body, if matches!(running.phase, Phase::Holding { .. }) { 6 + u16::from(body.width < 76) } else { 0 })
}

impl Canvas<'_, '_> {
    pub(super) fn review(&mut self, review: &Review, areas: &Areas) {
        let (state, prepared) = (self.state, &review.prepared);
        let (changes, payloads) = areas.review(review.changes.rows.len(), review.payloads.rows.len());
        let mut title = line(Tone::Strong, "Review").and(Tone::Plain, format!("  {}", review::counts(prepared)));
        for severity in [Severity::Error, Severity::Danger, Severity::Warning] {
            let found = prepared.assessment.with(severity).count();
            title = title.and(
                severity.into(),
                if found > 0 { format!("  {}", count(found, &severity.to_string())) } else { String::new() },
            );
        }
        let others = state.account.changeset.len().saturating_sub(prepared.merged.changeset.len());
        let title =
            title.and(Tone::Changed, if others > 0 { format!("  {others} more left staged") } else { String::new() });
        let inner = self.panel(changes, title, !review.payloads_have_focus);
        self.document(&review.changes, &review.marks, inner, !review.payloads_have_focus);

        let timer = state
            .choices
            .confirm_within
            .map(|window| format!("  reverts after {window:#} unless kept"))
            .unwrap_or_default();
        let title = line(Tone::Strong, "Payloads")
            .and(Tone::Plain, format!("  {}", state.choices.view.name()))
            .and(Tone::Warning, timer);
        let inner = self.panel(
            payloads,
            title.and(Tone::Dim, format!("  plan {}", prepared.digest)),
            review.payloads_have_focus,
        );
        self.document(&review.payloads, &BTreeSet::new(), inner, review.payloads_have_focus);
    }

    pub(super) fn confirm(&mut self, field: Option<&Field>, body: Rect) {
        let state = self.state;
        let (Some(Overlay::Review(review)), Some(workspace)) =
            (state.overlays.iter().rev().nth(1), &state.account.workspace)
        else {
            return;
        };
        let (prepared, identity) = (&review.prepared, &workspace.identity);
        let fact = |name: &str, value: String| line(Tone::Dim, format!("{name:<9}")).and(Tone::Strong, value);
        let label = workspace.settings.label.as_ref().map(|label| format!("{label} ")).unwrap_or_default();
        let mut lines = vec![
            fact(
                "Account",
                format!("{label}{}  {}", identity.account, identity.short_name().unwrap_or("(unverified)".to_owned())),
            ),
            fact(
                "Region",
                format!("{}  {}", state.destination.region, state.destination.endpoint.as_deref().unwrap_or_default()),
            ),
            fact("Changes", review::counts(prepared)),
        ];
        lines.extend(state.choices.reason.clone().map(|reason| fact("Why", reason)));
        lines.extend(
            state.choices.confirm_within.map(|window| fact("Reverts", format!("after {window:#}, unless you keep it"))),
        );
        let dangers: Vec<Line> = prepared
            .assessment
            .with(Severity::Danger)
            .map(|danger| review::finding(danger, &prepared.snapshot))
            .collect();
        lines.push(Line::default());
        lines.extend(dangers.iter().take(3).cloned());
        lines.extend(dangers.len().checked_sub(4).map(|more| line(Tone::Danger, format!("and {} more", more + 1))));
        let last = self.dialog(body, "Send this?", &lines, 1);
        match field {
            Some(field) => self.field(last, &line(Tone::Danger, "Type accept to go ahead: "), field, true),
            None => self.row(last, 0, &line(Tone::Strong, "y").and(Tone::Plain, " sends it now.")),
        }
    }

    pub(super) fn running(&mut self, running: &Running, body: Rect) {
        let (top, log) = running_areas(running, body);
        let title = match &running.phase {
            Phase::Sending { .. } => "Applying",
            Phase::Deciding(_) => "Working",
            Phase::Done | Phase::Holding { .. } => "Result",
        };
        if let Phase::Holding { run, field, counts_down } = &running.phase {
            let inner = self.panel(top, line(Tone::Danger, present::run::countdown(run, self.state.now)), true);
            let how = match counts_down {
                true => "Quitting reverts. If this terminal is lost, the countdown goes on.",
                false => "Another sgtui made this run. If that one has died, nothing reverts it.",
            };
            let (text, answer) = split_bottom(inner, 1);
            self.rows(text, &wrapped(&[line(Tone::Warning, present::run::TEST_AFRESH), plain(how)], text.width));
            self.field(answer, &line(Tone::Strong, "Type keep or revert: "), field, true);
        }
        let inner = self.panel(log, line(Tone::Strong, title), top.height == 0);
        self.document(&running.log, &BTreeSet::new(), inner, false);
    }
}
