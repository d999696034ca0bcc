//! A whole group as text, one rule a line. What is not in the text is removed.

mod view;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;
use tui_textarea::{CursorMove, TextArea};

use super::{Flow, Screen};
use crate::engine::{GroupText, Intent, Stager, Staging, Verb, rows};
use crate::model::line::Names;
use crate::model::{Group, GroupId, Rule};
use crate::present::{Line, Tone, line};
use crate::tui::canvas::Canvas;
use crate::tui::desk::{Desk, Request};
use crate::tui::footer::Footer;
use crate::tui::input;
use crate::tui::world::World;

pub struct Editor {
    group: GroupId,
    area: TextArea<'static>,
    /// The text and the rules that editing began with.
    opened_with: (Vec<String>, Vec<Rule>),
    /// With their lines, counted from zero.
    errors: Vec<(usize, String)>,
    summary: Line,
    /// Esc was just pressed on changed text.
    is_leaving: bool,
}

impl Editor {
    pub fn open(group: Option<&Group>, desk: &mut Desk) {
        let Some(group) = group.filter(|group| group.rules.is_read()) else {
            return desk.say("Pick a group whose rules are read.");
        };
        let names = Names { snapshot: &desk.world.snapshot, my_ip: None };
        let rows = rows(group, desk.world.changeset.of(&group.id));
        let rules: Vec<Rule> =
            rows.iter().filter_map(|row| row.result()).filter(|rule| rule.is_readable()).cloned().collect();
        let width = rules.iter().map(|rule| rule.key.traffic.to_string().len()).max().unwrap_or_default();
        let text = |rule: &Rule| {
            let traffic = rule.key.traffic.to_string();
            let peer = names.spelling(rule, group);
            let description = rule.description.as_ref().map(|text| format!(" \"{text}\"")).unwrap_or_default();
            input::clean(&format!("{:<3} {traffic:<width$} {peer}{description}", rule.key.direction), " ")
        };
        let lines: Vec<String> = rules.iter().map(text).chain([String::new()]).collect();
        let area = input::text_area(lines.clone());
        let (errors, summary, is_leaving) = Default::default();
        let mut editor =
            Self { group: group.id.clone(), area, opened_with: (lines, rules), errors, summary, is_leaving };
        desk.ask(Request::ForgetLookups);
        editor.review_again(desk);
        desk.open(editor);
    }

    fn trial(&self, desk: &mut Desk) -> Result<Staging, Vec<(usize, String)>> {
        let text = GroupText::parse(&self.group, &self.opened_with.1, self.area.lines());
        desk.trial(&Intent::Rewrite(text.clone())).map_err(|failure| {
            let errors = text.errors(&mut Stager::new(desk.world.basis()));
            let is_of_a_line = !errors.is_empty() && desk.await_my_ip(&Vec::from_iter(text.peers()), None).is_ok();
            if is_of_a_line { errors } else { vec![(self.area.cursor().0, failure.message)] }
        })
    }
}

impl Screen for Editor {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        let was_leaving = std::mem::take(&mut self.is_leaving);
        match (key.code, key.modifiers) {
            (KeyCode::Esc, _) if was_leaving || self.area.lines() == self.opened_with.0 => return Flow::Close,
            (KeyCode::Esc, _) => {
                self.is_leaving = true;
                desk.say("The text has changed. Esc again drops it; ctrl-s stages it.");
            }
            (KeyCode::Char('s'), KeyModifiers::CONTROL) => match self.trial(desk) {
                Ok(staging) => {
                    return Flow::close_if(desk.commit(staging).map_err(|failure| desk.complain(failure)).is_ok());
                }
                Err(errors) => {
                    let first = errors.first().map_or(0, |(index, _)| *index);
                    self.area.move_cursor(CursorMove::Jump(u16::try_from(first).unwrap_or(u16::MAX), 0));
                }
            },
            _ => input::type_into(&mut self.area, key),
        }
        self.review_again(desk);
        Flow::Stay
    }

    fn paste(&mut self, text: &str, desk: &mut Desk) {
        self.area.insert_str(input::clean(text, "\n") + if text.ends_with(['\r', '\n']) { "\n" } else { "" });
        self.review_again(desk);
    }

    fn review_again(&mut self, desk: &mut Desk) {
        (self.errors, self.summary) = match self.trial(desk) {
            Err(errors) => (errors, Line::default()),
            Ok(staging) => {
                let rules = || staging.changeset.of(&self.group).iter().filter(|edit| edit.change.rule().is_some());
                let staged = |verb| rules().filter(|edit| edit.change.verb() == verb).count();
                let summary = line(Tone::Added, format!("+{} to add  ", staged(Verb::Add)))
                    .and(Tone::Changed, format!("~{} to change  ", staged(Verb::Change)))
                    .and(Tone::Removed, format!("-{} to remove", staged(Verb::Remove)));
                (Vec::new(), summary)
            }
        };
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        view::draw(self, canvas, body);
    }

    fn footer<'a>(&'a self, _: &'a World) -> Footer<'a> {
        Footer::Hints(vec![("ctrl-s", "stage"), ("ctrl-k", "cut line"), ("ctrl-z", "undo"), ("esc", "cancel")])
    }
}
