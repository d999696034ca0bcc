//! An apply in progress, its report, and the countdown of confirm-or-revert.

use crossterm::event::{KeyCode, KeyEvent};

use super::Update;
use crate::present::{self, Line, Tone, line, plain};
use crate::store::{Decision, Run};
use crate::tui::document::Document;
use crate::tui::input::Field;
use crate::tui::keymap::{Action, Context, Motion};
use crate::tui::message::{Effect, Reply};
use crate::tui::overlay::{Overlay, Phase, Running};
use crate::tui::state::{Freshness, Life};
use crate::workflow::{Applied, Approved, Report};

impl Running {
    fn append(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.log = Document::page(self.log.lines.iter().cloned().chain(lines).collect());
        // Fitting pulls this back to the last page.
        self.log.offset = if matches!(self.phase, Phase::Holding { .. }) { 0 } else { usize::MAX / 2 };
    }
}

impl Update<'_> {
    pub(super) fn start_sending(&mut self, approved: Approved, deferred: usize) {
        self.effects.push(Effect::Apply(Box::new(approved)));
        self.open(Overlay::Running(Box::new(Running {
            phase: Phase::Sending { deferred },
            log: Document::default(),
            follow_up: None,
        })));
    }

    /// For a run whose own countdown may have died with its process.
    pub(super) fn offer_revert(&mut self, run: Run) {
        let mut running = Box::new(Running {
            phase: Phase::Done,
            log: Document::page(vec![present::run::headline(&run)]),
            follow_up: None,
        });
        self.hold(&mut running, run, false);
        self.open(Overlay::Running(running));
    }

    fn hold(&mut self, running: &mut Running, run: Run, counts_down: bool) {
        self.effects.push(Effect::Watch { run: Box::new(run.clone()), counts_down });
        running.phase = Phase::Holding { run: Box::new(run), field: Box::new(Field::new("")), counts_down };
    }

    fn decide(&mut self, running: &mut Running, id: String, decision: Decision) {
        self.effects.push(if decision == Decision::Kept {
            Effect::Keep(id.clone())
        } else {
            Effect::Revert(id.clone())
        });
        let doing = plain(format!("{} run {id}…", if decision == Decision::Kept { "Keeping" } else { "Reverting" }));
        (running.phase, running.log) = (Phase::Deciding(id), Document::page(vec![doing]));
    }

    /// Sending stops between calls, and a run that was not kept is reverted first.
    pub(super) fn quit(&mut self) {
        self.state.life = Life::Quitting;
        let Some(Overlay::Running(mut running)) = self.state.overlays.pop() else { return };
        match &running.phase {
            Phase::Sending { .. } | Phase::Deciding(_) => self.effects.push(Effect::StopApplying),
            Phase::Holding { run, counts_down: true, .. } => {
                let id = run.id.clone();
                self.decide(&mut running, id, Decision::Reverted);
            }
            _ => {}
        }
        self.open(Overlay::Running(running));
    }

    pub(super) fn running_key(&mut self, mut running: Box<Running>, key: KeyEvent) {
        let action = self.state.keymap.action(Context::List, key);
        match (&mut running.phase, key.code, action) {
            (Phase::Holding { counts_down: false, .. }, KeyCode::Esc, _) => return,
            (Phase::Holding { run, field, .. }, KeyCode::Enter, _) => {
                match (field.text().trim().to_lowercase().as_str(), run.id.clone()) {
                    ("keep", id) => self.decide(&mut running, id, Decision::Kept),
                    ("revert", id) => self.decide(&mut running, id, Decision::Reverted),
                    _ => {
                        **field = Field::new("");
                        self.say("Type the word keep, or revert, and then enter.");
                    }
                }
            }
            (Phase::Holding { .. }, KeyCode::Up | KeyCode::PageUp, _) => running.log.travel(Motion::Up),
            (Phase::Holding { .. }, KeyCode::Down | KeyCode::PageDown, _) => running.log.travel(Motion::Down),
            (Phase::Holding { field, .. }, ..) => field.key(key),
            (Phase::Sending { .. }, _, Some(Action::Back)) => {
                self.effects.push(Effect::StopApplying);
                running.append([plain("Stopping before the next call.")]);
            }
            (Phase::Done, _, Some(Action::Open | Action::Back | Action::Quit)) => {
                return running.follow_up.into_iter().for_each(|edits| self.review(edits));
            }
            (_, _, Some(Action::Move(motion))) => running.log.travel(motion),
            _ => {}
        }
        self.open(Overlay::Running(running));
    }

    pub(super) fn run_reply(&mut self, reply: Reply) {
        let Some(Overlay::Running(mut running)) = self.state.overlays.pop_if(|top| matches!(top, Overlay::Running(_)))
        else {
            return;
        };
        match (reply, &running.phase) {
            (Reply::Progress(progress), _) => running.append([line(Tone::Dim, present::run::progress(&progress))]),
            (Reply::Applied(Err(failure)), _) => {
                self.state.last_report.0 = vec![plain(format!("Nothing was sent: {failure}"))];
                return self.fail(&failure);
            }
            (Reply::Applied(Ok(Applied::NeedsReview(prepared))), _) => {
                self.state.notice.push(line(
                    Tone::Warning,
                    "The groups changed since the review, so nothing was sent. Review it again.",
                ));
                return self.open_review(*prepared);
            }
            (Reply::Applied(Ok(Applied::Ran(report))), &Phase::Sending { deferred }) => {
                self.ran(&mut running, *report, deferred)
            }
            (Reply::RevertPreview(calls), Phase::Holding { .. }) => {
                running.append([Line::default(), line(Tone::Strong, "The revert will send:")].into_iter().chain(calls));
            }
            (Reply::CountdownEnded(decision), Phase::Holding { run, counts_down: true, .. }) => {
                let id = run.id.clone();
                self.decide(&mut running, id, decision.unwrap_or(Decision::Reverted));
            }
            (Reply::Kept(Ok(decision)), Phase::Deciding(id)) => {
                let words = if decision == Decision::Kept {
                    line(Tone::Added, format!("Run {id} is kept."))
                } else {
                    line(Tone::Warning, format!("Run {id} was reverted already."))
                };
                self.decided(&mut running, vec![words], decision == Decision::Kept);
            }
            (Reply::Reverted(Ok(reverted)), Phase::Deciding(id)) => {
                let lines = present::run::reverted(id, &reverted);
                self.decided(&mut running, lines, reverted.decision == Decision::Kept);
            }
            (Reply::Kept(Err(failure)) | Reply::Reverted(Err(failure)), _) => {
                self.decided(
                    &mut running,
                    vec![line(Tone::Danger, "error: ").and(Tone::Plain, failure.message)],
                    false,
                );
            }
            _ => {}
        }
        self.open(Overlay::Running(running));
    }

    fn ran(&mut self, running: &mut Running, Report { run, snapshot, remainder }: Report, deferred: usize) {
        let mut lines = present::run::report(&run);
        self.state.last_report = (lines.clone(), !run.is_complete() && run.may_have_changed_anything());
        (self.state.account.undo, self.state.account.redo) = Default::default();
        let keymap = &self.state.keymap;
        let advice = match run.is_complete() {
            true => format!(
                "After closing this, {} shows the history, where a run can be undone.",
                keymap.key(Action::History)
            ),
            false => format!("If you had to log in again, close this and {} reconnects.", keymap.key(Action::Refresh)),
        };
        lines.extend(run.revert_due().is_none().then(|| line(Tone::Dim, advice)));
        match (run.is_complete(), deferred) {
            // A timer left on would revert the next run, which nobody asked for.
            (true, 0) => (self.state.choices.reason, self.state.choices.confirm_within) = (None, None),
            (true, _) => running.follow_up = Some(remainder),
            (false, _) => {}
        }
        snapshot.iter().for_each(|snapshot| self.absorb(snapshot));
        (running.phase, running.log) = (Phase::Done, Document::page(lines));
        match run.revert_due() {
            Some(_) if self.state.life == Life::Quitting => self.decide(running, run.id, Decision::Reverted),
            Some(_) => self.hold(running, run, true),
            // A refresh that began before the run would bring the old rules back.
            None if self.state.freshness == Freshness::Loading => self.connect(false),
            None => {}
        }
    }

    fn decided(&mut self, running: &mut Running, lines: Vec<Line>, is_kept: bool) {
        self.state.last_report = (lines.clone(), self.state.last_report.1 || !is_kept);
        running.follow_up.take_if(|_| !is_kept);
        (running.phase, running.log) = (Phase::Done, Document::page(lines));
        if !is_kept || self.state.freshness == Freshness::Loading {
            self.connect(false);
        }
    }
}
