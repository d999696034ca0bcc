//! Turns a `:` line into the arguments that a shell would pass.
//!
//! Whatever a shell takes is taken here too. Some commands also have a shorter form, in which the selection supplies an
//! argument or a text needs no quotes.

use clap::Subcommand;

use crate::commands::{FlowsCommand, PrefixListCommand};
use crate::model::{Direction, Problem, RuleId, traffic_syntax};
use crate::store::peer_file;
use crate::tui::screens::browse::BrowseSelection;
use crate::tui::state::AppState;

/// How the help spells the arguments of a command whose shorter form differs from a shell's.
pub fn syntax(name: &str) -> Option<&'static str> {
    Some(match name {
        "add" => "[GROUP] RULE [--for TIME]",
        "blame" => "[GROUP] [--since TIME]",
        "doctor" | "usage" => "[GROUP]",
        "compact" => "[GROUP] [--fit N] [--merge-descriptions]",
        "compare" => "OTHER [GROUP] [--sync] [--map A=B]",
        "flows" => "[rules [QUERY] | denied [GROUP] | load [SOURCE...] [--since TIME] | clear | sql TABLE]",
        "follow" => "DIRECTION TRAFFIC SOURCE | LIST SOURCE [--select PATH] [--name LABEL] [--fit N]",
        "prefix-list" => {
            "[LIST | add LIST CIDR... [--description TEXT] | remove LIST CIDR... | create NAME CIDR... | resize LIST N | delete LIST]"
        }
        "reach" => "SOURCE [TARGET] TRAFFIC",
        "remove" => "[QUERY | [GROUP] RULE]",
        "replace" => "OLD NEW [keep-old] [lists]",
        "tighten" => "[GROUP] [--min-days N]",
        _ => return None,
    })
}

/// `text` is what follows the command's name.
pub fn arguments(name: &str, text: &str, focus: &BrowseSelection, app: &AppState) -> Result<Vec<String>, Problem> {
    let line = TypedLine { text, focus, app };
    match name {
        "add" => line.add(),
        "remove" => line.remove(),
        "replace" => line.replace(),
        "reach" => line.reach(),
        "compare" => line.compare(),
        "follow" => line.follow(),
        "flows" => line.flows(),
        "prefix-list" => line.prefix_list(),
        "blame" => line.blame(),
        "graph" if focus.group.is_none() => line.group(),
        "usage" | "graph" | "compact" | "tighten" => line.group_or_selected(),
        "doctor" | "delete-group" => line.group(),
        "audit" | "list" | "groups" | "export" | "exposed" => query(text),
        "import" | "diff" | "snapshot" => paths(text),
        // A flag must not end up in a description or in the value of a tag.
        "create" | "clone" | "describe" | "tag" if has_flag(text) => split(text),
        "create" | "clone" => Ok(name_and_description(text)),
        "describe" => Ok(verbatim(text.trim_matches('"'))),
        "tag" | "instance" | "profile" | "fleet" | "all-regions" => Ok(verbatim(text)),
        _ => split(text),
    }
}

/// The ways to write a rule after `:add` and `:remove`.
enum RuleForm<'a> {
    /// `web 'in ssh 192.0.2.7'`
    AsInAShell,
    /// `'in ssh 192.0.2.7'`, for the selected group.
    Quoted,
    /// `web in ssh 192.0.2.7`, or the same without the group.
    Bare { group: Option<&'a str>, rule: &'a str },
}

struct TypedLine<'a> {
    text: &'a str,
    focus: &'a BrowseSelection,
    app: &'a AppState,
}

impl TypedLine<'_> {
    fn selected_group(&self) -> Result<String, Problem> {
        self.focus.group.as_ref().map(ToString::to_string).ok_or_else(|| Problem::new("pick a group first"))
    }

    fn after_selected_group(&self, mut words: Vec<String>) -> Result<Vec<String>, Problem> {
        words.insert(0, self.selected_group()?);
        Ok(words)
    }

    fn starts_with_direction(&self) -> bool {
        let first = self.text.trim_start_matches(['\'', '"']).split(' ').next();
        first.and_then(Direction::parse).is_some()
    }

    /// A group's name needs no quotes, even if it has spaces.
    fn group(&self) -> Result<Vec<String>, Problem> {
        if self.app.snapshot.groups_called(self.text).is_empty() { split(self.text) } else { Ok(verbatim(self.text)) }
    }

    fn group_or_selected(&self) -> Result<Vec<String>, Problem> {
        if self.text.is_empty() || self.text.starts_with('-') {
            self.after_selected_group(split(self.text)?)
        } else {
            self.group()
        }
    }

    /// The console always lists the rules that are gone too.
    fn blame(&self) -> Result<Vec<String>, Problem> {
        // With a time, it lists every change, and no group means all of them.
        if self.text.contains("--since") {
            return split(self.text);
        }
        let mut words = self.group_or_selected()?;
        words.retain(|word| word != "--removed");
        words.insert(0, "--removed".to_owned());
        Ok(words)
    }

    /// `None` unless the line has a rule.
    fn rule_form(&self) -> Option<RuleForm<'_>> {
        if self.starts_with_direction() {
            let is_quoted = self.text.starts_with(['\'', '"']);
            return Some(if is_quoted { RuleForm::Quoted } else { RuleForm::Bare { group: None, rule: self.text } });
        }
        let words = shlex::split(self.text).unwrap_or_default();
        if words.get(1).is_some_and(|word| is_rule_line(word)) {
            return Some(RuleForm::AsInAShell);
        }
        let (group, rule) = first_word(self.text);
        is_rule_line(rule).then_some(RuleForm::Bare { group: Some(group), rule })
    }

    fn named_or_selected(&self, group: Option<&str>) -> Result<String, Problem> {
        group.map_or_else(|| self.selected_group(), |group| Ok(group.to_owned()))
    }

    fn add(&self) -> Result<Vec<String>, Problem> {
        // The parser of rules says best what is wrong with a text that is no rule.
        match self.rule_form().unwrap_or(RuleForm::Bare { group: None, rule: self.text }) {
            RuleForm::AsInAShell => split(self.text),
            RuleForm::Quoted => self.after_selected_group(split(self.text)?),
            RuleForm::Bare { group, rule } => {
                let (rule, lifetime) = take_lifetime(rule);
                let mut words = vec![self.named_or_selected(group)?, rule];
                words.extend(lifetime.map(|time| format!("--for={time}")));
                Ok(words)
            }
        }
    }

    fn remove(&self) -> Result<Vec<String>, Problem> {
        let are_ids = !self.text.is_empty() && self.text.split_whitespace().all(|word| RuleId::parse(word).is_some());
        if are_ids || has_flag(self.text) {
            return split(self.text);
        }
        match self.rule_form() {
            Some(RuleForm::AsInAShell) => split(self.text),
            Some(RuleForm::Quoted) => self.after_selected_group(split(self.text)?),
            Some(RuleForm::Bare { group, rule }) => Ok(vec![self.named_or_selected(group)?, rule.to_owned()]),
            None => {
                let query = if self.text.is_empty() { &self.focus.query } else { self.text };
                Ok(vec!["--matching".to_owned(), "--".to_owned(), query.to_owned()])
            }
        }
    }

    /// Its two flags need no dashes.
    fn replace(&self) -> Result<Vec<String>, Problem> {
        let mut words = split(self.text)?;
        for word in words.iter_mut().skip(2) {
            if word == "keep-old" || word == "lists" {
                word.insert_str(0, "--");
            }
        }
        Ok(words)
    }

    fn reach(&self) -> Result<Vec<String>, Problem> {
        let mut words = split(self.text)?;
        let after_source: Vec<&str> = positional(&words).skip(1).collect();
        let lacks_target = after_source.len() < 2 || traffic_syntax::parse(&after_source.join(" ")).is_ok();
        if lacks_target && let Some(source) = words.iter().position(|word| !word.starts_with("--")) {
            words.insert(source + 1, self.selected_group()?);
        }
        Ok(words)
    }

    fn compare(&self) -> Result<Vec<String>, Problem> {
        let mut words = self.group()?;
        if positional(&words).count() == 1 {
            words.push(self.selected_group()?);
        }
        Ok(words)
    }

    fn follow(&self) -> Result<Vec<String>, Problem> {
        let words = split(self.text)?;
        if self.starts_with_direction() { self.after_selected_group(words) } else { Ok(words) }
    }

    /// Without a subcommand it lists the rules.
    fn flows(&self) -> Result<Vec<String>, Problem> {
        let (subcommand, rest) = first_word(self.text);
        let subcommand = if subcommand.is_empty() { "rules" } else { subcommand };
        let mut words = match subcommand {
            "rules" => query(rest)?,
            "denied" => TypedLine { text: rest, ..*self }.group()?,
            _ if FlowsCommand::has_subcommand(subcommand) => split(rest)?,
            _ => return Err(Problem::new(format!("write :flows {}", syntax("flows").unwrap_or_default()))),
        };
        words.insert(0, subcommand.to_owned());
        Ok(words)
    }

    /// Without a subcommand it shows the list, or all lists.
    fn prefix_list(&self) -> Result<Vec<String>, Problem> {
        let list = match first_word(self.text) {
            ("show", list) => list,
            (subcommand, _) if PrefixListCommand::has_subcommand(subcommand) => return split(self.text),
            _ => self.text,
        };
        let mut words = vec!["show".to_owned()];
        words.extend(verbatim(list.trim_matches(['\'', '"'])));
        Ok(words)
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    (first, rest.trim())
}

fn positional(words: &[String]) -> impl Iterator<Item = &str> {
    words.iter().map(String::as_str).filter(|word| !word.starts_with("--"))
}

fn has_flag(text: &str) -> bool {
    text.split_whitespace().any(|word| word.starts_with("--") && word != "--")
}

/// Whether the text is a direction with more after it.
fn is_rule_line(text: &str) -> bool {
    let (direction, rest) = first_word(text);
    Direction::parse(direction).is_some() && !rest.is_empty()
}

/// The whole text as one argument, whatever it starts with.
fn verbatim(text: &str) -> Vec<String> {
    if text.is_empty() { Vec::new() } else { vec!["--".to_owned(), text.to_owned()] }
}

/// Splits as a shell does. A reason at the end needs no quotes.
fn split(text: &str) -> Result<Vec<String>, Problem> {
    let (text, why) = match text.split_once(" --why ") {
        Some((start, why)) if !why.starts_with(['"', '\'']) && !why.contains(" --") => (start, Some(why)),
        _ => (text, None),
    };
    let words = shlex::split(text).ok_or_else(|| Problem::new("a quote is not closed"))?;
    let mut words: Vec<String> = words.iter().map(|word| with_home(word)).collect();
    words.extend(why.map(|why| format!("--why={why}")));
    Ok(words)
}

fn with_home(word: &str) -> String {
    peer_file::with_home(word).to_string_lossy().into_owned()
}

/// A query is written as on the search line, unless flags follow it.
fn query(text: &str) -> Result<Vec<String>, Problem> {
    if has_flag(text) { split(text) } else { Ok(verbatim(text)) }
}

/// One path needs no quotes, even if it has spaces. Words that each have an extension are several paths.
fn paths(text: &str) -> Result<Vec<String>, Problem> {
    let is_quoted = text.starts_with(['\'', '"']);
    if is_quoted || has_flag(text) || text.split_whitespace().all(|word| word.contains('.')) {
        return split(text);
    }
    Ok(verbatim(&with_home(text)))
}

fn name_and_description(text: &str) -> Vec<String> {
    let (name, description) = first_word(text);
    let mut words = verbatim(name);
    if !description.is_empty() {
        words.push(description.trim_matches('"').to_owned());
    }
    words
}

/// Takes `--for TIME` or `for TIME` out of a rule line, from before or after its description.
fn take_lifetime(text: &str) -> (String, Option<&str>) {
    let description = match (text.find('"'), text.rfind('"')) {
        (Some(open), Some(close)) => open..close,
        _ => 0..0,
    };
    for flag in [" --for=", " --for ", " for "] {
        let Some((start, _)) = text.rmatch_indices(flag).find(|(start, _)| !description.contains(start)) else {
            continue;
        };
        let (time, tail) = first_word(text[start + flag.len()..].trim_start());
        return (format!("{} {tail}", &text[..start]), Some(time));
    }
    (text.to_owned(), None)
}
