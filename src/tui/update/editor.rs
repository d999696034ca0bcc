//! A whole group as text, one rule a line. What is not in the text is removed.

use std::fmt;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_textarea::CursorMove;

use super::Update;
use super::staging::Trial;
use crate::engine::{Change, Declaration, Mode, Origin, rows};
use crate::model::line::{Names, RuleLine};
use crate::model::{GroupId, Problem, Rule};
use crate::present::{Line, Tone, line};
use crate::tui::input;
use crate::tui::overlay::{Editor, Overlay};
use crate::tui::state::MyIp;

#[derive(Clone, Copy)]
struct LineIndex(usize);

impl fmt::Display for LineIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.0 + 1)
    }
}

impl Update<'_> {
    fn rules_to_edit(&self, group: &GroupId) -> Vec<Rule> {
        let rows = self
            .state
            .snapshot()
            .group(group)
            .map(|live| rows(live, self.state.account.changeset.of(group)))
            .unwrap_or_default();
        rows.iter().filter_map(|row| row.result()).filter(|rule| rule.is_readable()).cloned().collect()
    }

    pub(super) fn open_editor(&mut self) {
        let Some(group) = self.state.group().filter(|group| group.rules.is_read()) else {
            return self.say("Pick a group whose rules are read.");
        };
        let (names, rules) = (Names { snapshot: self.state.snapshot(), my_ip: None }, self.rules_to_edit(&group.id));
        let width = rules.iter().map(|rule| rule.key.traffic.to_string().len()).max().unwrap_or_default();
        let text = |rule: &Rule| {
            let description = rule.description.as_ref().map(|text| format!(" \"{text}\"")).unwrap_or_default();
            input::clean(
                &format!(
                    "{:<3} {:<width$} {}{description}",
                    rule.key.direction,
                    rule.key.traffic.to_string(),
                    names.spelling(rule, group)
                ),
                " ",
            )
        };
        let lines: Vec<String> = rules.iter().map(text).chain([String::new()]).collect();
        let area = input::text_area(lines.clone());
        let editor = Editor {
            group: group.id.clone(),
            area,
            opened_with: (lines, rules),
            errors: Vec::new(),
            summary: Line::default(),
            is_leaving: false,
        };
        self.state.my_ip = MyIp::Unasked;
        self.editor_changed(Box::new(editor));
    }

    pub(super) fn editor_key(&mut self, mut editor: Box<Editor>, key: KeyEvent) {
        let was_leaving = std::mem::take(&mut editor.is_leaving);
        match (key.code, key.modifiers) {
            (KeyCode::Esc, _) if was_leaving || editor.area.lines() == editor.opened_with.0 => return,
            (KeyCode::Esc, _) => {
                editor.is_leaving = true;
                self.say("The text has changed. Esc again drops it; ctrl-s stages it.");
            }
            (KeyCode::Char('s'), KeyModifiers::CONTROL) => match self.editor_trial(&editor) {
                Ok(trial) => {
                    if self.commit(trial) {
                        return;
                    }
                }
                Err(errors) => {
                    let first = errors.first().map_or(0, |(index, _)| *index);
                    editor.area.move_cursor(CursorMove::Jump(u16::try_from(first).unwrap_or(u16::MAX), 0));
                }
            },
            _ => input::type_into(&mut editor.area, key),
        }
        self.editor_changed(editor);
    }

    pub(super) fn editor_paste(&mut self, mut editor: Box<Editor>, text: &str) {
        editor.area.insert_str(input::clean(text, "\n") + if text.ends_with(['\r', '\n']) { "\n" } else { "" });
        self.editor_changed(editor);
    }

    fn editor_trial(&mut self, editor: &Editor) -> Result<Trial, Vec<(usize, String)>> {
        let (mut errors, mut rules, stager) = (Vec::new(), Vec::new(), self.state.stager());
        let lines = editor
            .area
            .lines()
            .iter()
            .enumerate()
            .filter(|(_, text)| !text.trim().is_empty() && !text.trim_start().starts_with('#'));
        for (index, text) in lines {
            let parsed = RuleLine::parse(text).and_then(|line| {
                self.await_my_ip(line.peers.iter(), None)?;
                stager.rules_of(&editor.group, &line, self.state.known_ip())
            });
            match parsed {
                Ok(parsed) => rules.extend(parsed.into_iter().map(|rule| (LineIndex(index), rule))),
                Err(problem) => errors.push((index, problem.message)),
            }
        }
        // Only what the user changed counts. Whatever a refresh has brought since the text was opened stands.
        let (opened, current) = (&editor.opened_with.1, self.rules_to_edit(&editor.group));
        let mut rules: Vec<(LineIndex, Rule)> = rules
            .into_iter()
            .filter_map(|(place, typed): (LineIndex, Rule)| {
                let is_untouched =
                    opened.iter().any(|seen| seen.key == typed.key && seen.description == typed.description);
                Some((
                    place,
                    if is_untouched { current.iter().find(|rule| rule.key == typed.key)?.clone() } else { typed },
                ))
            })
            .collect();
        let is_arrival =
            |rule: &&Rule| opened.iter().chain(rules.iter().map(|(_, typed)| typed)).all(|known| known.key != rule.key);
        let arrivals: Vec<_> = current.iter().filter(is_arrival).map(|rule| (LineIndex(0), rule.clone())).collect();
        rules.extend(arrivals);
        let declaration =
            Declaration { group: editor.group.clone(), mode: Mode::Exact, rules, removals: Origin::Asked };
        let trial = self.trial(|stager| {
            stager.recognise_edits(&declaration);
            errors.extend(
                stager
                    .declare(&declaration)
                    .into_iter()
                    .map(|(place, problem)| (place.map_or(0, |place| place.0), problem.message)),
            );
            if errors.is_empty() { Ok(()) } else { Err(Problem::new("")) }
        });
        errors.sort();
        trial.map_err(|_| errors)
    }

    pub(super) fn editor_changed(&mut self, mut editor: Box<Editor>) {
        (editor.errors, editor.summary) = match self.editor_trial(&editor) {
            Err(errors) => (errors, Line::default()),
            Ok(trial) => {
                let staged = |is_kind: fn(&Change) -> bool| {
                    trial.changeset.of(&editor.group).iter().filter(|edit| is_kind(&edit.change)).count()
                };
                let summary =
                    line(Tone::Added, format!("+{} to add  ", staged(|change| matches!(change, Change::Add(_)))))
                        .and(
                            Tone::Changed,
                            format!("~{} to change  ", staged(|change| matches!(change, Change::Update { .. }))),
                        )
                        .and(
                            Tone::Removed,
                            format!("-{} to remove", staged(|change| matches!(change, Change::Remove(_)))),
                        );
                (Vec::new(), summary)
            }
        };
        self.open(Overlay::Editor(editor));
    }
}
