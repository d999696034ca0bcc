//! The review, and the final question before anything is sent.

use std::collections::{BTreeSet, HashSet};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use jiff::SignedDuration;

use super::{Update, toggle};
use crate::analysis::Severity;
use crate::engine::{Changeset, EditId};
use crate::present::payload::View;
use crate::present::{as_text, review};
use crate::tui::document::Document;
use crate::tui::input::Field;
use crate::tui::keymap::{Action, Motion};
use crate::tui::message::Effect;
use crate::tui::overlay::{Overlay, PromptKind, Review};
use crate::workflow::{Consent, Prepared};

const TIMER_MINUTES: [i64; 3] = [1, 5, 15];

impl Review {
    fn edits_on(&self, lines: impl IntoIterator<Item = usize>) -> HashSet<EditId> {
        lines.into_iter().filter_map(|line| *self.edits.get(line)?).collect()
    }
}

impl Update<'_> {
    pub(super) fn review(&mut self, edits: Changeset) {
        if edits.is_empty() {
            return self.say(format!("Nothing is staged. {} adds a rule.", self.state.keymap.key(Action::Add)));
        }
        self.wait_for("Reading the groups again", Effect::Prepare(edits));
    }

    pub(super) fn open_review(&mut self, prepared: Prepared) {
        self.absorb(&prepared.snapshot);
        if prepared.merged.changeset.is_empty() {
            self.say("Nothing is left to do.");
            return prepared.merged.notes.iter().for_each(|note| self.say(note));
        }
        // The title counts the findings, and the final question repeats the dangers.
        let rest = [review::findings(&prepared), review::effects_and_notes(&prepared)].concat();
        let changes = review::changes(&prepared, self.state.now)
            .into_iter()
            .map(|(line, edit)| (line, edit.map(|edit| edit.id())));
        let (lines, edits): (Vec<_>, Vec<_>) = changes.chain(rest.into_iter().map(|line| (line, None))).unzip();
        let cursor = edits.iter().position(Option::is_some).unwrap_or_default();
        let payloads = self.payloads(&prepared);
        let changes = Document::list(lines, cursor);
        self.open(Overlay::Review(Box::new(Review {
            prepared,
            changes,
            edits,
            marks: BTreeSet::new(),
            payloads,
            payloads_have_focus: false,
        })));
    }

    fn payloads(&self, prepared: &Prepared) -> Document {
        Document::page(review::calls(prepared, self.state.choices.view, &self.state.destination))
    }

    pub(super) fn review_action(&mut self, mut review: Box<Review>, action: Action) {
        let (cursor, choices) = (review.changes.cursor.unwrap_or_default(), &mut self.state.choices);
        match action {
            Action::Move(motion) if review.payloads_have_focus => review.payloads.travel(motion),
            Action::Move(motion) => review.changes.travel(motion),
            Action::SwitchPane => review.payloads_have_focus ^= true,
            Action::View => {
                choices.view = choices.view.next();
                review.payloads = self.payloads(&review.prepared);
            }
            Action::Copy => {
                let view = choices.view;
                let bodies = review
                    .prepared
                    .payloads
                    .iter()
                    .flat_map(|payload| view.lines(&payload.body, &self.state.destination));
                let lines = if view == View::Fields { review.payloads.lines.clone() } else { bodies.collect() };
                self.copy(&format!("the payloads ({})", view.name()), as_text(&lines));
            }
            Action::Timer => {
                let longer = TIMER_MINUTES
                    .map(SignedDuration::from_mins)
                    .into_iter()
                    .find(|window| Some(*window) > choices.confirm_within);
                choices.confirm_within = longer;
            }
            Action::Mark => {
                if !review.edits_on([cursor]).is_empty() {
                    toggle(&mut review.marks, cursor);
                }
                review.changes.travel(Motion::Down);
            }
            Action::MarkAll => {
                review.marks = (0..review.edits.len())
                    .filter(|line| review.marks.is_empty() && review.edits[*line].is_some())
                    .collect()
            }
            Action::Discard => {
                let dropped = if review.marks.is_empty() {
                    review.edits_on([cursor])
                } else {
                    review.edits_on(review.marks.clone())
                };
                if !dropped.is_empty()
                    && self.replace_changeset(self.state.account.changeset.without(|edit| dropped.contains(&edit.id())))
                {
                    return self.review(review.prepared.merged.changeset.without(|edit| dropped.contains(&edit.id())));
                }
            }
            Action::Open if !review.marks.is_empty() => {
                let marked = review.edits_on(review.marks.clone());
                return self.review(review.prepared.merged.changeset.only(|edit| marked.contains(&edit.id())));
            }
            Action::Open if !review.prepared.merged.conflicts.is_empty() => return self.show_conflicts(),
            Action::Open if self.state.is_read_only() => {
                self.complain("this session is read-only, so nothing can be sent")
            }
            Action::Open => match review.prepared.check(None) {
                Err(failure) => self.complain(failure),
                Ok(()) => {
                    let field = review.prepared.assessment.has(Severity::Danger).then(|| Box::new(Field::new("")));
                    self.open(Overlay::Review(review));
                    return self.open(Overlay::Confirm(field));
                }
            },
            Action::Reason => {
                let reason = self.state.choices.reason.clone().unwrap_or_default();
                self.open(Overlay::Review(review));
                return self.open_prompt(PromptKind::Reason, &reason);
            }
            _ => {}
        }
        self.open(Overlay::Review(review));
    }

    pub(super) fn confirm_key(&mut self, mut field: Option<Box<Field>>, key: KeyEvent) {
        match (key.code, &mut field) {
            (KeyCode::Esc, _) | (KeyCode::Char('n' | 'q'), None) => return,
            (KeyCode::Char('y'), None) if key.modifiers == KeyModifiers::NONE => return self.send(false),
            (KeyCode::Enter, Some(field)) if field.text().trim().eq_ignore_ascii_case("accept") => {
                return self.send(true);
            }
            (KeyCode::Enter, Some(_)) => self.say("With a danger, only the word accept sends the plan."),
            (_, Some(field)) => field.key(key),
            (_, None) => {}
        }
        self.open(Overlay::Confirm(field));
    }

    fn send(&mut self, accepts_risk: bool) {
        let Some(Overlay::Review(review)) = self.state.overlays.pop() else { return };
        let choices = &self.state.choices;
        let consent = Consent {
            accepts_risk,
            reason: choices.reason.clone(),
            confirm_within: choices.confirm_within,
            ..Consent::default()
        };
        let deferred = review.prepared.assessment.plan.deferred;
        match review.prepared.approve(consent) {
            Ok(approved) => self.start_sending(approved, deferred),
            Err(failure) => self.complain(failure),
        }
    }
}
