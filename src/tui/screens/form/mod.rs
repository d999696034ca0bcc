//! The form for adding and editing rules. Every key stages the form on trial, so mistakes show while typing.

mod view;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::{Screen, ScreenFlow};
use crate::engine::{Intent, RowId, RuleEdit, RuleRef, Stager, StagingResult};
use crate::model::line::{NameResolver, PEER_SEPARATORS, RuleLine, parse_peers};
use crate::model::{Direction, EXPIRES_TAG, Failure, Group, GroupId, Problem, Traffic, time, traffic_syntax};
use crate::present::{Line, Tone, edits, line, plain};
use crate::tui::canvas::Canvas;
use crate::tui::context::{PaneTarget, Request, ScreenContext};
use crate::tui::footer::Footer;
use crate::tui::input::{Completion, Suggestion, Suggestions, TextField};
use crate::tui::state::AppState;

/// How many of the changes that staging would make are listed below the fields.
const MOST_CHANGES: usize = 3;

/// What the form is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormPurpose {
    Add,
    Edit,
    Duplicate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FormField {
    Direction,
    Traffic,
    Peers,
    Description,
    Lifetime,
}

impl FormField {
    const ALL: [FormField; 5] = [Self::Direction, Self::Traffic, Self::Peers, Self::Description, Self::Lifetime];

    fn next(self) -> Self {
        Self::ALL[(self as usize + 1) % Self::ALL.len()]
    }

    fn previous(self) -> Self {
        Self::ALL[(self as usize + Self::ALL.len() - 1) % Self::ALL.len()]
    }
}

/// The screen that adds rules to a group, or edits one of its rules.
pub struct RuleForm {
    group: GroupId,
    /// The row being edited; without one the form adds.
    row: Option<RowId>,
    direction: Direction,
    traffic: TextField,
    peers: TextField,
    description: TextField,
    lifetime: TextField,
    focus: FormField,
    suggestions: Suggestions,
    /// What staging would do, or what is wrong.
    feedback: Vec<Line>,
}

impl RuleForm {
    /// `row` is the one to edit or to start from.
    pub fn open(purpose: FormPurpose, group: &Group, row: Option<&RowId>, ctx: &mut ScreenContext) {
        let app = ctx.app;
        if let Err(problem) = app.check_rule_ids(&group.id) {
            return ctx.complain(problem);
        }
        if let Err(problem) = Stager::new(app.basis()).check_editable(&group.id) {
            return ctx.complain(problem);
        }

        let mut form = Self::empty(group.id.clone());
        if purpose != FormPurpose::Add {
            let source = row.and_then(|row| row.find(group, app.changeset.of(&group.id)));
            let Some(source) = source.filter(|source| source.rule.is_readable()) else {
                return ctx.say("There is no rule here that can be edited.");
            };
            let rule = source.rule;
            let names = NameResolver { snapshot: &app.snapshot, my_ip: None };
            form.direction = rule.key.direction;
            form.traffic = TextField::new(&rule.key.traffic.to_string());
            form.peers = TextField::new(&names.spelling(rule, group));
            form.description = TextField::new(rule.description_text());
            if purpose == FormPurpose::Edit {
                form.row = Some(source.id());
            } else {
                form.focus = FormField::Peers;
            }
        }

        ctx.ask(Request::ForgetLookups);
        form.review_again(ctx);
        ctx.open(form);
    }

    fn empty(group: GroupId) -> Self {
        Self {
            group,
            row: None,
            direction: Direction::In,
            traffic: TextField::new(""),
            peers: TextField::new(""),
            description: TextField::new(""),
            lifetime: TextField::new(""),
            focus: FormField::Traffic,
            suggestions: Suggestions::default(),
            feedback: Vec::new(),
        }
    }

    /// `None` while the focus is on the direction, which is chosen and not typed.
    fn focused_field(&mut self) -> Option<&mut TextField> {
        match self.focus {
            FormField::Direction => None,
            FormField::Traffic => Some(&mut self.traffic),
            FormField::Peers => Some(&mut self.peers),
            FormField::Description => Some(&mut self.description),
            FormField::Lifetime => Some(&mut self.lifetime),
        }
    }

    fn rule_line(&self) -> Result<RuleLine, Problem> {
        let peer_words = self.peers.text().split(PEER_SEPARATORS).filter(|peer| !peer.is_empty());
        Ok(RuleLine {
            direction: self.direction,
            traffic: traffic_syntax::parse_list(self.traffic.text())?,
            peers: parse_peers(peer_words)?,
            description: Some(self.description.text().to_owned()),
        })
    }

    fn intent(&self, ctx: &mut ScreenContext) -> Result<Intent, Problem> {
        let line = ctx.await_files(self.rule_line()?, None)?;
        let lifetime_text = self.lifetime.text().trim();
        let lifetime = match lifetime_text {
            "" | "never" => None,
            duration => Some(time::parse_duration(duration)?),
        };
        let Some(row) = self.row.clone() else {
            return Ok(Intent::Add { group: self.group.to_string(), lines: vec![line], lifetime });
        };

        let tag_edits = match lifetime {
            Some(lifetime) => {
                let expiry = time::rfc3339(time::after(ctx.app.now, lifetime));
                vec![format!("{EXPIRES_TAG}={expiry}")]
            }
            // Left empty, the field keeps the rule's expiry as it is.
            None if lifetime_text.is_empty() => Vec::new(),
            // `never` removes the tag.
            None => vec![format!("{EXPIRES_TAG}-")],
        };
        let target = RuleRef::Row((self.group.clone(), row));
        Ok(Intent::Edit(vec![target], RuleEdit { line: Some(line), description: None, tags: tag_edits }))
    }

    /// What staging the form would come to.
    fn trial(&self, ctx: &mut ScreenContext) -> Result<StagingResult, Failure> {
        let intent = self.intent(ctx)?;
        ctx.trial(&intent)
    }

    /// `readings` holds a peer that can be read in several ways, and those ways.
    fn suggest(&self, readings: Option<(String, Vec<String>)>, app: &AppState) -> Suggestions {
        match (self.focus, readings) {
            (FormField::Traffic, _) => suggest_traffic(self.traffic.text().trim_start()),
            (FormField::Peers, Some((word, readings))) => suggest_readings(word, readings),
            (FormField::Peers, None) => self.suggest_peers(app),
            _ => Suggestions::default(),
        }
    }

    fn suggest_peers(&self, app: &AppState) -> Suggestions {
        let word = self.peers.last_word();
        match app.snapshot.group(&self.group) {
            Some(group) if !word.is_empty() => Suggestions::of_peers(word, group, &app.snapshot),
            _ => Suggestions::default(),
        }
    }

    /// Whether the user has yet to type the traffic, or has typed it well and has yet to type the peers.
    fn is_unfinished(&self) -> bool {
        let traffic = self.traffic.text().trim_start();
        let lacks_peers = self.peers.text().trim().is_empty();
        traffic.is_empty() || (lacks_peers && traffic_syntax::parse_list(traffic).is_ok())
    }

    /// Offers a key to the suggestions. Returns whether they took it.
    fn offer_to_suggestions(&mut self, key: KeyEvent) -> bool {
        let mut suggestions = std::mem::take(&mut self.suggestions);
        let was_taken = match self.focused_field() {
            Some(field) => suggestions.handle_key(key, field),
            None => false,
        };
        self.suggestions = suggestions;
        was_taken
    }

    /// Types into the field that has the focus, or chooses the direction.
    fn edit_focused(&mut self, key: KeyEvent) {
        if let Some(field) = self.focused_field() {
            return field.handle_key(key);
        }
        match key.code {
            KeyCode::Char('i') => self.direction = Direction::In,
            KeyCode::Char('o') => self.direction = Direction::Out,
            KeyCode::Left | KeyCode::Right | KeyCode::Char(' ') => self.direction = self.direction.opposite(),
            _ => {}
        }
    }

    fn submit(&mut self, ctx: &mut ScreenContext) -> ScreenFlow {
        let staged = self.trial(ctx).and_then(|staging| ctx.commit(staging));
        let Err(failure) = staged else {
            ctx.requests.insert(0, Request::Show(PaneTarget::Rules));
            return ScreenFlow::Close;
        };

        // Enter after valid traffic only means that the user is done with that field.
        if self.focus == FormField::Traffic && traffic_syntax::parse_list(self.traffic.text()).is_ok() {
            self.focus = FormField::Peers;
            self.review_again(ctx);
        } else {
            self.feedback = error_lines(&failure);
        }
        ScreenFlow::Stay
    }
}

fn error_lines(failure: &Failure) -> Vec<Line> {
    vec![line(Tone::Danger, "error: ").and(Tone::Plain, &failure.message)]
}

/// The first changes that a staging makes, and then its findings and notes.
fn preview_lines(staging: &StagingResult, app: &AppState) -> Vec<Line> {
    let added = &staging.delta.added;
    let mut lines = Vec::new();
    for edit in added.iter().take(MOST_CHANGES) {
        lines.push(edits::change_at(&edit.change, &app.snapshot, Some(app.now)));
    }
    if added.len() > MOST_CHANGES {
        lines.push(line(Tone::Added, format!("  and {} more", added.len() - MOST_CHANGES)));
    }
    lines.extend(app.remarks(staging));
    lines
}

/// Offers the two things that an address with host bits can mean.
fn suggest_readings(word: String, readings: Vec<String>) -> Suggestions {
    let mut choices = Vec::new();
    for (text, meaning) in readings.into_iter().zip(["this one address", "the whole network"]) {
        let hint = plain(format!("{text:<20} {meaning}"));
        choices.push(Suggestion { text, hint });
    }
    Suggestions { word, choices, picked: None }
}

/// Offers a protocol for bare ports, or the services whose names start with the text.
fn suggest_traffic(traffic: &str) -> Suggestions {
    if lacks_protocol(traffic) {
        let choices = vec![with_protocol("tcp", traffic), with_protocol("udp", traffic)];
        return Suggestions { word: traffic.to_owned(), choices, picked: Some(0) };
    }

    let may_be_service = !traffic.is_empty() && !traffic.contains(' ') && Traffic::named_protocol(traffic).is_none();
    if !may_be_service {
        return Suggestions::default();
    }
    let services = traffic_syntax::services().iter().filter(|(name, _)| name.starts_with(traffic));
    let candidates = services.map(|&(name, service)| Completion::word(name, &service.to_string()));
    Suggestions::matching(traffic, candidates)
}

fn lacks_protocol(traffic: &str) -> bool {
    traffic.starts_with(|c: char| c.is_ascii_digit())
        && traffic_syntax::parse_list(traffic).is_err()
        && traffic_syntax::parse_list(&format!("tcp {traffic}")).is_ok()
}

fn with_protocol(protocol: &str, ports: &str) -> Suggestion {
    let text = format!("{protocol} {ports}");
    let service = traffic_syntax::parse(&text).ok().and_then(Traffic::common_name).unwrap_or_default();
    let hint = plain(format!("{text:<14} {service}"));
    Suggestion { text, hint }
}

impl Screen for RuleForm {
    fn key(&mut self, key: KeyEvent, ctx: &mut ScreenContext) -> ScreenFlow {
        if self.offer_to_suggestions(key) {
            let is_still_choosing = !self.suggestions.choices.is_empty();
            if is_still_choosing {
                return ScreenFlow::Stay;
            }
            // Accepting a suggestion completes the traffic, whereas more peers may follow.
            if self.focus == FormField::Traffic {
                self.focus = self.focus.next();
            }
        } else {
            match key.code {
                KeyCode::Esc => return ScreenFlow::Close,
                KeyCode::Enter => return self.submit(ctx),
                KeyCode::Tab | KeyCode::Down => self.focus = self.focus.next(),
                KeyCode::BackTab | KeyCode::Up => self.focus = self.focus.previous(),
                _ => self.edit_focused(key),
            }
        }
        self.review_again(ctx);
        ScreenFlow::Stay
    }

    fn paste(&mut self, text: &str, ctx: &mut ScreenContext) {
        let newline = if self.focus == FormField::Peers { ", " } else { " " };
        if let Some(field) = self.focused_field() {
            field.paste(text, newline);
        }
        self.review_again(ctx);
    }

    fn review_again(&mut self, ctx: &mut ScreenContext) {
        let app = ctx.app;
        let trial = self.trial(ctx);
        let readings = self.rule_line().err().and_then(|problem| problem.readings);
        let has_readings = readings.is_some();
        self.suggestions = self.suggest(readings, app);

        // A word that is still being completed is no mistake yet.
        let is_completing = !self.suggestions.choices.is_empty() && !has_readings;
        self.feedback = match trial {
            Err(_) if is_completing || self.is_unfinished() => Vec::new(),
            Err(failure) => error_lines(&failure),
            Ok(staging) if self.row.is_some() && staging.delta.is_empty() => vec![line(Tone::Dim, "No change yet.")],
            Ok(staging) => preview_lines(&staging, app),
        };
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        view::draw(self, canvas, body);
    }

    fn footer<'a>(&'a self, _: &'a AppState) -> Footer<'a> {
        if self.suggestions.choices.is_empty() {
            Footer::Hints(vec![("enter", "stage"), ("tab ↑ ↓", "field"), ("ctrl-u", "clear"), ("esc", "cancel")])
        } else {
            Footer::Hints(vec![("tab", "complete"), ("↑ ↓", "choose"), ("esc", "cancel")])
        }
    }
}
