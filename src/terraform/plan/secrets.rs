//! The values that a plan marks as sensitive. They are judged like any other, and taken out of all that is printed.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::Value;

use crate::terraform::attributes::PEERS;

const HIDDEN: &str = "<sensitive>";

#[derive(Default)]
pub struct Secrets {
    nets: BTreeSet<IpNet>,
    texts: BTreeSet<String>,
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

fn as_net(text: &str) -> Option<IpNet> {
    text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

impl Secrets {
    pub(super) fn add(&mut self, value: &Value) {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.add(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values() {
                    self.add(field);
                }
            }
            Value::String(text) if let Some(net) = as_net(text) => {
                self.nets.extend([net.trunc()]);
            }
            Value::String(text) if !text.trim().is_empty() => self.texts.extend([text.trim().to_owned()]),
            Value::Number(number) => self.texts.extend([number.to_string()]),
            _ => {}
        }
    }

    /// `marks` mirrors `value`.
    pub(super) fn add_marked(&mut self, value: &Value, marks: &Value) {
        match (value, marks) {
            // One secret marks a whole set of rules. Hiding every port too would leave nothing to review.
            (Value::Array(items), Value::Bool(true)) => {
                for item in items {
                    self.add_marked(item, marks);
                }
            }
            (Value::Object(fields), Value::Bool(true)) => {
                for name in PEERS.iter().chain(&["description"]) {
                    self.add(fields.get(*name).unwrap_or(&Value::Null));
                }
            }
            (_, Value::Bool(true)) => self.add(value),
            (Value::Array(items), Value::Array(marks)) => {
                for (item, mark) in items.iter().zip(marks) {
                    self.add_marked(item, mark);
                }
            }
            (Value::Object(_), Value::Object(marks)) => {
                for (name, mark) in marks {
                    self.add_marked(&value[name], mark);
                }
            }
            _ => {}
        }
    }

    /// A part of a secret range would give it away too.
    fn hides(&self, net: IpNet) -> bool {
        self.nets.iter().any(|secret| *secret == net || (secret.prefix_len() > 0 && secret.contains(&net)))
    }

    pub fn redact(&self, text: &str) -> String {
        let is_of_an_address = |character: char| character.is_ascii_hexdigit() || ['.', ':', '/'].contains(&character);
        let mut redacted = String::new();
        for piece in text.split_inclusive(|character| !is_of_an_address(character)) {
            let word = piece.trim_end_matches(|character| !is_of_an_address(character));
            let shorter = word.trim_end_matches(['.', ':']);
            match [word, shorter].into_iter().find(|word| as_net(word).is_some_and(|net| self.hides(net))) {
                Some(secret) => redacted += &piece.replacen(secret, HIDDEN, 1),
                None => redacted += piece,
            }
        }
        self.texts.iter().rev().fold(redacted, |text, secret| without_word(&text, secret))
    }

    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => {
                for item in items {
                    self.redact_json(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    self.redact_json(field);
                }
            }
            _ => {}
        }
    }
}

fn without_word(text: &str, secret: &str) -> String {
    let mut redacted = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
            redacted += &text[done..start];
            redacted += HIDDEN;
            done = end;
        }
    }
    redacted + &text[done..]
}
