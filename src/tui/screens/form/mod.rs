//! The form for adding and editing rules. Every key stages the form on trial, so mistakes show while typing.

mod view;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::{Flow, Screen};
use crate::engine::{Intent, RowId, RuleEdit, RuleRef, Stager, Staging};
use crate::model::line::{Names, PEER_SEPARATORS, RuleLine, parse_peers};
use crate::model::{Direction, EXPIRES_TAG, Failure, Group, GroupId, Problem, Rule, Traffic, time, traffic_syntax};
use crate::present::{Line, Tone, edits, line, plain};
use crate::tui::canvas::Canvas;
use crate::tui::desk::{Desk, Place, Request};
use crate::tui::footer::Footer;
use crate::tui::input::{Field, Suggestion, Suggestions};
use crate::tui::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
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
}

pub struct Form {
    group: GroupId,
    /// The row being edited; without one the form adds.
    row: Option<RowId>,
    direction: Direction,
    traffic: Field,
    peers: Field,
    description: Field,
    lifetime: Field,
    focus: FormField,
    suggestions: Suggestions,
    /// What staging would do, or what is wrong.
    verdict: Vec<Line>,
}

fn error(failure: &Failure) -> Vec<Line> {
    vec![line(Tone::Danger, "error: ").and(Tone::Plain, &failure.message)]
}

fn lacks_protocol(traffic: &str) -> bool {
    traffic.starts_with(|c: char| c.is_ascii_digit())
        && traffic_syntax::parse_list(traffic).is_err()
        && traffic_syntax::parse_list(&format!("tcp {traffic}")).is_ok()
}

impl Form {
    /// `row` is the one to edit or to start from.
    pub fn open(purpose: Purpose, group: &Group, row: Option<&RowId>, desk: &mut Desk) {
        let world = desk.world;
        if let Err(problem) = world.check_rule_ids(&group.id).and(Stager::new(world.basis()).check_editable(&group.id))
        {
            return desk.complain(problem);
        }
        let source =
            row.filter(|_| purpose != Purpose::Add).and_then(|row| row.find(group, world.changeset.of(&group.id)));
        if purpose != Purpose::Add && source.is_none_or(|row| !row.rule.is_readable()) {
            return desk.say("There is no rule here that can be edited.");
        }
        let text = |of: &dyn Fn(&Rule) -> String| Field::new(&source.map(|row| of(row.rule)).unwrap_or_default());
        let mut form = Self {
            group: group.id.clone(),
            row: source.filter(|_| purpose == Purpose::Edit).map(|row| row.id()),
            direction: source.map_or(Direction::In, |row| row.rule.key.direction),
            traffic: text(&|rule| rule.key.traffic.to_string()),
            peers: text(&|rule| Names { snapshot: &world.snapshot, my_ip: None }.spelling(rule, group)),
            description: text(&|rule| rule.description_text().to_owned()),
            lifetime: Field::new(""),
            focus: if purpose == Purpose::Duplicate { FormField::Peers } else { FormField::Traffic },
            suggestions: Suggestions::default(),
            verdict: Vec::new(),
        };
        desk.ask(Request::ForgetLookups);
        form.review_again(desk);
        desk.open(form);
    }

    fn field(&mut self, which: FormField) -> Option<&mut Field> {
        match which {
            FormField::Direction => None,
            FormField::Traffic => Some(&mut self.traffic),
            FormField::Peers => Some(&mut self.peers),
            FormField::Description => Some(&mut self.description),
            FormField::Lifetime => Some(&mut self.lifetime),
        }
    }

    fn step(&mut self, by: usize) {
        self.focus = FormField::ALL[(self.focus as usize + by) % FormField::ALL.len()];
    }

    fn line(&self) -> Result<RuleLine, Problem> {
        Ok(RuleLine {
            direction: self.direction,
            traffic: traffic_syntax::parse_list(self.traffic.text())?,
            peers: parse_peers(self.peers.text().split(PEER_SEPARATORS).filter(|peer| !peer.is_empty()))?,
            description: Some(self.description.text().to_owned()),
        })
    }

    fn intent(&self, desk: &mut Desk) -> Result<Intent, Problem> {
        let world = desk.world;
        let line = desk.await_files(self.line()?, None)?;
        let text = self.lifetime.text().trim();
        let lifetime = Some(text).filter(|text| !["", "never"].contains(text)).map(time::parse_duration).transpose()?;
        let Some(row) = self.row.clone() else {
            return Ok(Intent::Add { group: self.group.to_string(), lines: vec![line], lifetime });
        };
        // Left empty, the field keeps the rule's expiry as it is.
        let expiry =
            lifetime.map_or("-".to_owned(), |lifetime| format!("={}", time::rfc3339(time::after(world.now, lifetime))));
        let tags = Vec::from_iter((!text.is_empty()).then(|| format!("{EXPIRES_TAG}{expiry}")));
        Ok(Intent::Edit(
            vec![RuleRef::Row((self.group.clone(), row))],
            RuleEdit { line: Some(line), description: None, tags },
        ))
    }

    fn trial(&self, desk: &mut Desk) -> Result<Staging, Failure> {
        let intent = self.intent(desk)?;
        desk.trial(&intent)
    }

    fn suggest(&self, readings: Option<(String, Vec<String>)>, world: &World) -> Suggestions {
        let traffic = self.traffic.text().trim_start();
        match (self.focus, readings, world.snapshot.group(&self.group)) {
            (FormField::Peers, Some((word, readings)), _) => {
                let choices = readings.into_iter().zip(["this one address", "the whole network"]);
                let choices =
                    choices.map(|(text, what)| Suggestion { hint: plain(format!("{text:<20} {what}")), text });
                Suggestions { word, choices: choices.collect(), picked: None }
            }
            (FormField::Peers, _, Some(group)) if !self.peers.last_word().is_empty() => {
                Suggestions::of_peers(self.peers.last_word(), group, &world.snapshot)
            }
            (FormField::Traffic, ..) if lacks_protocol(traffic) => {
                let choice = |protocol| {
                    let text = format!("{protocol} {traffic}");
                    let name = traffic_syntax::parse(&text).ok().and_then(Traffic::common_name);
                    Suggestion { hint: plain(format!("{text:<14} {}", name.unwrap_or_default())), text }
                };
                Suggestions { word: traffic.to_owned(), choices: ["tcp", "udp"].map(choice).into(), picked: Some(0) }
            }
            (FormField::Traffic, ..)
                if !traffic.is_empty() && !traffic.contains(' ') && Traffic::named_protocol(traffic).is_none() =>
            {
                let services = traffic_syntax::services().iter().filter(|(name, _)| name.starts_with(traffic));
                let choices =
                    services.map(|(name, service)| ((*name).to_owned(), (*name).to_owned(), service.to_string()));
                Suggestions::matching(traffic, choices)
            }
            _ => Suggestions::default(),
        }
    }

    fn submit(&mut self, desk: &mut Desk) -> Flow {
        match self.trial(desk).and_then(|staging| desk.commit(staging)) {
            Ok(()) => {
                desk.requests.insert(0, Request::Show(Place::Rules));
                return Flow::Close;
            }
            Err(_) if self.focus == FormField::Traffic && traffic_syntax::parse_list(self.traffic.text()).is_ok() => {
                self.focus = FormField::Peers;
                self.review_again(desk);
            }
            Err(failure) => self.verdict = error(&failure),
        }
        Flow::Stay
    }
}

impl Screen for Form {
    fn key(&mut self, key: KeyEvent, desk: &mut Desk) -> Flow {
        let focus = self.focus;
        let mut suggestions = std::mem::take(&mut self.suggestions);
        let was_for_suggestions = self.field(focus).is_some_and(|field| suggestions.key(key, field));
        let is_choosing = !suggestions.choices.is_empty();
        self.suggestions = suggestions;
        match (key.code, self.field(focus)) {
            _ if was_for_suggestions && is_choosing => return Flow::Stay,
            _ if was_for_suggestions && focus == FormField::Traffic => self.step(1),
            _ if was_for_suggestions => {}
            (KeyCode::Esc, _) => return Flow::Close,
            (KeyCode::Enter, _) => return self.submit(desk),
            (KeyCode::Tab | KeyCode::Down, _) => self.step(1),
            (KeyCode::BackTab | KeyCode::Up, _) => self.step(FormField::ALL.len() - 1),
            (_, Some(field)) => field.key(key),
            (KeyCode::Char('i'), None) => self.direction = Direction::In,
            (KeyCode::Char('o'), None) => self.direction = Direction::Out,
            (KeyCode::Left | KeyCode::Right | KeyCode::Char(' '), None) => self.direction = self.direction.opposite(),
            (_, None) => {}
        }
        self.review_again(desk);
        Flow::Stay
    }

    fn paste(&mut self, text: &str, desk: &mut Desk) {
        let newline = if self.focus == FormField::Peers { ", " } else { " " };
        if let Some(field) = self.field(self.focus) {
            field.paste(text, newline);
        }
        self.review_again(desk);
    }

    fn review_again(&mut self, desk: &mut Desk) {
        let world = desk.world;
        let trial = self.trial(desk);
        let readings = self.line().err().and_then(|problem| problem.readings);
        let has_readings = readings.is_some();
        let traffic = self.traffic.text().trim_start();
        let is_unfilled =
            traffic.is_empty() || (self.peers.text().trim().is_empty() && traffic_syntax::parse_list(traffic).is_ok());
        self.suggestions = self.suggest(readings, world);
        self.verdict = match trial {
            Err(_) if is_unfilled || !(self.suggestions.choices.is_empty() || has_readings) => Vec::new(),
            Err(failure) => error(&failure),
            Ok(staging) if self.row.is_some() && staging.delta.is_empty() => vec![line(Tone::Dim, "No change yet.")],
            Ok(staging) => {
                let added = &staging.delta.added;
                let more = added.len().checked_sub(4).map(|more| line(Tone::Added, format!("  and {} more", more + 1)));
                let changes =
                    added.iter().take(3).map(|edit| edits::change_at(&edit.change, &world.snapshot, Some(world.now)));
                changes.chain(more).chain(world.remarks(&staging)).collect()
            }
        };
    }

    fn draw(&self, canvas: &mut Canvas, body: Rect) {
        view::draw(self, canvas, body);
    }

    fn footer<'a>(&'a self, _: &'a World) -> Footer<'a> {
        Footer::Hints(match self.suggestions.choices.is_empty() {
            true => vec![("enter", "stage"), ("tab ↑ ↓", "field"), ("ctrl-u", "clear"), ("esc", "cancel")],
            false => vec![("tab", "complete"), ("↑ ↓", "choose"), ("esc", "cancel")],
        })
    }
}
