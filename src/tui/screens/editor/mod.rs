//! Edits a whole group as text, one rule a line. A rule that is no longer in the text is removed.

mod view;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;
use tui_textarea::{CursorMove, TextArea};

use super::{Screen, ScreenFlow};
use crate::engine::{ChangeVerb, GroupText, Intent, Stager, StagingResult, rows};
use crate::model::line::NameResolver;
use crate::model::{Failure, Group, GroupId, Rule, Snapshot};
use crate::present::{Line, Tone, line};
use crate::tui::canvas::Canvas;
use crate::tui::context::{Request, ScreenContext};
use crate::tui::footer::Footer;
use crate::tui::input;
use crate::tui::state::AppState;

/// The screen that edits a group's rules as text.
pub struct Editor {
    group: GroupId,
    area: TextArea<'static>,
    /// The text that editing began with.
    original_lines: Vec<String>,
    /// The rules that the original text stands for.
    original_rules: Vec<Rule>,
    errors: Vec<EditorError>,
    /// What staging would do. It is empty while there are errors.
    summary: Line,
    /// Esc was just pressed on changed text.
    is_leaving: bool,
}

struct EditorError {
    /// Counted from zero.
    line_index: usize,
    message: String,
}

impl Editor {
    pub fn open(group: Option<&Group>, ctx: &mut ScreenContext) {
        let Some(group) = group.filter(|group| group.rules.is_read()) else {
            return ctx.say("Pick a group, and wait until its rules have been read.");
        };
        let rows = rows(group, ctx.app.changeset.of(&group.id));
        let rules: Vec<Rule> =
            rows.iter().filter_map(|row| row.result()).filter(|rule| rule.is_readable()).cloned().collect();
        let lines = rule_lines(&rules, group, &ctx.app.snapshot);

        let mut editor = Self {
            group: group.id.clone(),
            area: input::text_area(lines.clone()),
            original_lines: lines,
            original_rules: rules,
            errors: Vec::new(),
            summary: Line::default(),
            is_leaving: false,
        };
        ctx.ask(Request::ForgetLookups);
        editor.review_again(ctx);
        ctx.open(editor);
    }

    /// What staging the text would come to.
    fn trial(&self, ctx: &mut ScreenContext) -> Result<StagingResult, Vec<EditorError>> {
        let text = GroupText::parse(&self.group, &self.original_rules, self.area.lines());
        let trial = ctx.trial(&Intent::Rewrite(text.clone()));
        trial.map_err(|failure| self.locate_errors(failure, &text, ctx))
    }

    /// The errors of the single lines. A failure that no line accounts for is put on the cursor's line.
    fn locate_errors(&self, failure: Failure, text: &GroupText, ctx: &mut ScreenContext) -> Vec<EditorError> {
        let errors = text.errors(&mut Stager::new(ctx.app.basis()));
        let peers: Vec<_> = text.peers().collect();
        // While `myip` is being looked up, a line that uses it only seems to be wrong.
        if errors.is_empty() || ctx.await_my_ip(&peers, None).is_err() {
            return vec![EditorError { line_index: self.area.cursor().0, message: failure.message }];
        }
        errors.into_iter().map(|(line_index, message)| EditorError { line_index, message }).collect()
    }

    /// Stages the text and closes the editor, or else moves the cursor to the first error.
    fn submit(&mut self, ctx: &mut ScreenContext) -> ScreenFlow {
        match self.trial(ctx) {
            Ok(staging) => {
                if let Err(failure) = ctx.commit(staging) {
                    ctx.complain(failure);
                    return ScreenFlow::Stay;
                }
                ScreenFlow::Close
            }
            Err(errors) => {
                let first = errors.first().map_or(0, |error| error.line_index);
                self.area.move_cursor(CursorMove::Jump(u16::try_from(first).unwrap_or(u16::MAX), 0));
                self.review_again(ctx);
                ScreenFlow::Stay
            }
        }
    }

    fn summarise(&self, staging: &StagingResult) -> Line {
        let changes = staging.changeset.of(&self.group).iter().map(|edit| &edit.change);
        let rule_changes = changes.filter(|change| change.rule().is_some());
        let staged = |verb| rule_changes.clone().filter(|change| change.verb() == verb).count();
        line(Tone::Added, format!("+{} to add  ", staged(ChangeVerb::Add)))
            .and(Tone::Changed, format!("~{} to change  ", staged(ChangeVerb::Change)))
            .and(Tone::Removed, format!("-{} to remove", staged(ChangeVerb::Remove)))
    }
}

/// The rules as aligned rule lines, and an empty line to type the next one on.
fn rule_lines(rules: &[Rule], group: &Group, snapshot: &Snapshot) -> Vec<String> {
    let names = NameResolver { snapshot, my_ip: None };
    let traffic_width = rules.iter().map(|rule| rule.key.traffic.to_string().len()).max().unwrap_or_default();

    let mut lines = Vec::new();
    for rule in rules {
        let traffic = rule.key.traffic.to_string();
        let peer = names.spelling(rule, group);
        let description = rule.description.as_ref().map(|text| format!(" \"{text}\"")).unwrap_or_default();
        let text = format!("{:<3} {traffic:<traffic_width$} {peer}{description}", rule.key.direction);
        lines.push(input::clean(&text, " "));
    }
    lines.push(String::new());
    lines
}

impl Screen for Editor {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        let was_leaving = std::mem::take(&mut self.is_leaving);
        match (key.code, key.modifiers) {
            (KeyCode::Esc, _) if was_leaving || self.area.lines() == self.original_lines => return ScreenFlow::Close,
            (KeyCode::Esc, _) => {
                self.is_leaving = true;
                ctx.say("You have changed the text. Press ctrl-s to stage the changes, or esc again to drop them.");
            }
            (KeyCode::Char('s'), KeyModifiers::CONTROL) => return self.submit(ctx),
            _ => input::type_into(&mut self.area, key),
        }
        self.review_again(ctx);
        ScreenFlow::Stay
    }

    fn paste(&mut self, text: &str, ctx: &mut ScreenContext) {
        let mut cleaned = input::clean(text, "\n");
        if text.ends_with(['\r', '\n']) {
            cleaned.push('\n');
        }
        self.area.insert_str(cleaned);
        self.review_again(ctx);
    }

    fn review_again(&mut self, ctx: &mut ScreenContext) {
        match self.trial(ctx) {
            Ok(staging) => {
                self.errors.clear();
                self.summary = self.summarise(&staging);
            }
            Err(errors) => {
                self.errors = errors;
                self.summary = Line::default();
            }
        }
    }

    fn covers_all(&self) -> bool {
        true
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        view::draw(self, canvas, body);
    }

    fn footer<'a>(&'a self, _: &'a AppState) -> Footer<'a> {
        Footer::Hints(vec![("ctrl-s", "stage"), ("ctrl-k", "cut line"), ("ctrl-z", "undo"), ("esc", "cancel")])
    }
}
