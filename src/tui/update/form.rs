//! The form for adding and editing rules. Every key stages the form on trial, so mistakes show while typing.

use crossterm::event::{KeyCode, KeyEvent};

use super::Update;
use super::staging::Trial;
use crate::model::line::{Names, RuleLine, parse_peers};
use crate::model::{Direction, Group, PeerSpec, Problem, Traffic, time, traffic_syntax};
use crate::present::{Tone, line, review};
use crate::tui::input::{Field, Suggestion, Suggestions};
use crate::tui::keymap::Action;
use crate::tui::overlay::{Form, FormField, Overlay};
use crate::tui::state::MyIp;

impl Form {
    pub fn field(&mut self, which: FormField) -> Option<&mut Field> {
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
            traffic: traffic_syntax::parse(self.traffic.text())?,
            peers: parse_peers(self.peers.text().split([',', ';', ' ']).filter(|peer| !peer.is_empty()))?,
            description: Some(self.description.text().to_owned()),
        })
    }
}

impl Update<'_> {
    pub(super) fn open_form(&mut self, action: Action) {
        let state = &*self.state;
        let Some(group) = state.group() else { return self.say("Pick a group first.") };
        if let Err(problem) = state.check_rule_ids().and(state.stager().check_editable(&group.id)) {
            return self.complain(problem);
        }
        let current = state.browse.row().and_then(|row| state.find(row)).map(|(_, row)| row);
        let source = current.filter(|_| action != Action::Add);
        if action != Action::Add && source.is_none_or(|row| !row.rule.is_readable()) {
            return self.say("There is no rule here that can be edited.");
        }
        let text = |of: &dyn Fn(&crate::model::Rule) -> String| {
            Field::new(&source.map(|row| of(row.rule)).unwrap_or_default())
        };
        let is_in_rules = state.browse.pane == crate::tui::browse::Pane::Rules;
        let form = Form {
            group: group.id.clone(),
            row: source.filter(|_| action == Action::Edit).map(|row| row.id()),
            direction: current
                .filter(|_| is_in_rules && action != Action::Add)
                .map_or(Direction::In, |row| row.rule.key.direction),
            traffic: text(&|rule| rule.key.traffic.to_string()),
            peers: text(&|rule| Names { snapshot: state.snapshot(), my_ip: None }.spelling(rule, group)),
            description: text(&|rule| rule.description_text().to_owned()),
            lifetime: Field::new(""),
            focus: if action == Action::Duplicate { FormField::Peers } else { FormField::Traffic },
            suggestions: Suggestions::default(),
            verdict: Vec::new(),
        };
        self.state.my_ip = MyIp::Unasked;
        self.form_changed(Box::new(form));
    }

    pub(super) fn form_key(&mut self, mut form: Box<Form>, key: KeyEvent) {
        let (focus, mut suggestions) = (form.focus, std::mem::take(&mut form.suggestions));
        if form.field(focus).is_some_and(|field| suggestions.key(key, field)) {
            if suggestions.choices.is_empty() {
                return self.form_changed(form);
            }
            form.suggestions = suggestions;
            return self.open(Overlay::Form(form));
        }
        match (key.code, form.field(focus)) {
            (KeyCode::Esc, _) => return,
            (KeyCode::Enter, _) => match self.form_trial(&form) {
                Ok(trial) => {
                    self.state.browse.pane = crate::tui::browse::Pane::Rules;
                    if self.commit(trial) {
                        return;
                    }
                }
                Err(_) if focus == FormField::Traffic && traffic_syntax::parse(form.traffic.text()).is_ok() => {
                    form.focus = FormField::Peers
                }
                Err(problem) => {
                    form.verdict = vec![line(Tone::Danger, "error: ").and(Tone::Plain, problem.message)];
                    form.suggestions = suggestions;
                    return self.open(Overlay::Form(form));
                }
            },
            (KeyCode::Tab | KeyCode::Down, _) => form.step(1),
            (KeyCode::BackTab | KeyCode::Up, _) => form.step(FormField::ALL.len() - 1),
            (_, Some(field)) => field.key(key),
            (KeyCode::Char('i'), None) => form.direction = Direction::In,
            (KeyCode::Char('o'), None) => form.direction = Direction::Out,
            (KeyCode::Left | KeyCode::Right | KeyCode::Char(' '), None) => form.direction = form.direction.opposite(),
            (_, None) => {}
        }
        self.form_changed(form);
    }

    pub(super) fn form_paste(&mut self, mut form: Box<Form>, text: &str) {
        let newline = if form.focus == FormField::Peers { ", " } else { " " };
        form.field(form.focus).into_iter().for_each(|field| field.paste(text, newline));
        self.form_changed(form);
    }

    fn form_trial(&mut self, form: &Form) -> Result<Trial, Problem> {
        let line = form.line()?;
        self.await_my_ip(line.peers.iter(), None)?;
        let lifetime = form.lifetime.text().trim();
        let expiry = match lifetime {
            "" | "never" => None,
            text => Some(time::after(self.state.now, time::parse_duration(text)?)),
        };
        let (group, my_ip) = (&form.group, self.state.known_ip());
        self.trial(|stager| {
            let Some(row) = &form.row else { return stager.add_line(group, &line, expiry, my_ip) };
            // Left empty, the field keeps the rule's expiry as it is.
            if !lifetime.is_empty() {
                let rule = stager.rule_in(group, row)?;
                stager.update(group, row, rule.tagged(rule.tags.expiring(expiry)))?;
            }
            stager.update_line(group, row, &line, my_ip)
        })
    }

    pub(super) fn form_changed(&mut self, mut form: Box<Form>) {
        let trial = self.form_trial(&form);
        let (state, traffic) = (&*self.state, form.traffic.text().trim_start());
        let readings = trial.as_ref().err().and_then(|problem| problem.readings.clone());
        form.suggestions = match (form.focus, readings, state.snapshot().group(&form.group)) {
            (FormField::Peers, Some((word, readings)), _) => {
                let choices = readings.into_iter().zip(["this one address", "the whole network"]);
                Suggestions {
                    word,
                    choices: choices
                        .map(|(text, what)| Suggestion { hint: format!("{text:<20} {what}"), text })
                        .collect(),
                    picked: None,
                }
            }
            (FormField::Peers, _, Some(group)) if !form.peers.last_word().is_empty() => {
                self.complete_peer(form.peers.last_word(), group)
            }
            (FormField::Traffic, ..)
                if !traffic.is_empty() && !traffic.contains(' ') && Traffic::named_protocol(traffic).is_none() =>
            {
                let services = traffic_syntax::services()
                    .iter()
                    .filter(|(name, service)| name.starts_with(traffic) || service.to_string().contains(traffic));
                let choices =
                    services.map(|(name, service)| (format!("{name:<14}{service}"), (*name).to_owned(), String::new()));
                Suggestions::matching(traffic, choices)
            }
            _ => Suggestions::default(),
        };
        let is_being_completed =
            !form.suggestions.choices.is_empty() && trial.as_ref().is_err_and(|problem| problem.readings.is_none());
        let is_unfilled =
            traffic.is_empty() || (form.peers.text().trim().is_empty() && traffic_syntax::parse(traffic).is_ok());
        form.verdict = match trial {
            Err(_) if is_being_completed || is_unfilled => Vec::new(),
            Err(problem) => vec![line(Tone::Danger, "error: ").and(Tone::Plain, problem.message)],
            Ok(trial) if form.row.is_some() && trial.delta.is_empty() => vec![line(Tone::Dim, "No change yet.")],
            Ok(trial) => {
                let changes = trial
                    .delta
                    .added
                    .iter()
                    .take(3)
                    .map(|edit| review::change(&edit.change, &edit.group, state.snapshot()));
                let more = trial
                    .delta
                    .added
                    .len()
                    .checked_sub(4)
                    .map(|more| line(Tone::Added, format!("  and {} more", more + 1)));
                changes.chain(more).chain(self.remarks(&trial)).collect()
            }
        };
        self.open(Overlay::Form(form));
    }

    pub(super) fn complete_peer(&self, word: &str, group: &Group) -> Suggestions {
        if !matches!(PeerSpec::parse(word), Ok(PeerSpec::Name(_))) || word.bytes().all(|byte| byte.is_ascii_digit()) {
            return Suggestions::default();
        }
        let names = Names { snapshot: self.state.snapshot(), my_ip: None };
        let named = names.candidates(group).map(|(name, peer)| {
            (
                name.to_owned(),
                if Names::can_be_written(name) { name.to_owned() } else { peer.to_string() },
                peer.to_string(),
            )
        });
        let keywords = [("self", "this group"), ("myip", "this machine's public address")];
        Suggestions::matching(
            word,
            named.chain(keywords.map(|(word, about)| (word.to_owned(), word.to_owned(), about.to_owned()))),
        )
    }
}
