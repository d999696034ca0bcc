//! Published ranges: text with ranges between lines, commas, semicolons or spaces; or JSON, with a path into it.

use std::path::{Component, Path, PathBuf};

use ipnet::IpNet;
use serde_json::Value;
use serde_json_path::JsonPath;

use super::short_hash;
use super::{files, peer_file};
use crate::engine::{FileIdentity, SourceRanges};
use crate::model::text::some_of;
use crate::model::{PeerSpec, Problem, refuse};

pub const MOST_BYTES: usize = 8 << 20;
const MOST_RANGES: usize = 20_000;
const LONGEST_PATH: usize = 500;
const MOST_COMMAS: usize = 6;
const MOST_PROBLEMS: usize = 10;

/// The JSONPath of `--select`.
pub struct JsonSelection {
    path: JsonPath,
    text: String,
}

impl JsonSelection {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        check_cost(text)?;
        match JsonPath::parse(text) {
            Ok(path) => Ok(Self { path, text: text.to_owned() }),
            Err(error) => refuse!("--select {text} is not a valid JSONPath ({error}). Write it like '$.hooks[*]'"),
        }
    }

    /// Without its punctuation, so that two spellings of one path come out the same.
    pub fn words(&self) -> String {
        const SIGNS: [(&str, &str); 8] = [
            ("<=", " le "),
            (">=", " ge "),
            ("<", " lt "),
            (">", " gt "),
            ("!", " not "),
            ("&&", " and "),
            ("||", " or "),
            (":", " to "),
        ];
        let mut text = self.text.clone();
        for (sign, word) in SIGNS {
            text = text.replace(sign, word);
        }
        let pieces = text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
        let words: Vec<&str> = pieces.filter(|word| !word.is_empty()).collect();
        words.join(" ")
    }
}

/// Each `..`, each list of selectors and each `$` in a filter multiplies the work, and the JSONPath library has no limit.
fn check_cost(path: &str) -> Result<(), Problem> {
    if path.len() > LONGEST_PATH {
        refuse!("--select is longer than the limit of {LONGEST_PATH} characters");
    }
    let syntax = outside_quotes(path);
    if syntax.matches("..").count() > 1 {
        refuse!("--select may have only one '..'; spell out the path instead, as in '$.prefixes[*].ip_prefix'");
    }
    if syntax.matches(',').count() > MOST_COMMAS {
        refuse!("--select may have at most {MOST_COMMAS} commas; use a filter instead");
    }
    if syntax.matches('$').count() > 1 {
        refuse!("--select may have '$' only at its start; in a filter, write '@' for the item");
    }
    Ok(())
}

fn outside_quotes(path: &str) -> String {
    let mut syntax = String::new();
    let mut open_quote = None;
    let mut letters = path.chars();
    while let Some(letter) = letters.next() {
        match (open_quote, letter) {
            (None, '"' | '\'') => open_quote = Some(letter),
            (None, _) => syntax.push(letter),
            (Some(_), '\\') => {
                letters.next();
            }
            (Some(quote), _) if letter == quote => open_quote = None,
            (Some(_), _) => {}
        }
    }
    syntax
}

/// `-` is stdin.
pub fn read(path: &Path) -> Result<String, Problem> {
    files::read_text(path, MOST_BYTES as u64)
}

pub fn decode(bytes: &[u8], place: &Path) -> Result<String, Problem> {
    files::decode(bytes, place, MOST_BYTES as u64)
}

/// Never empty. `place` names the source in messages.
pub fn parse(text: &str, select: Option<&JsonSelection>, place: &str) -> Result<Vec<IpNet>, Problem> {
    let start = text.trim_start();
    if start.starts_with('<') {
        refuse!("{place} is a web page or XML, not a list of ranges");
    }
    let nets = if start.is_empty() {
        Vec::new()
    } else if select.is_some() || start.starts_with(['{', '[']) {
        in_json(text, select, place)?
    } else {
        let words = peer_file::words(text).map(|(word, line)| (word, move || format!("{place}:{line}")));
        parse_words(words, place)?
    };
    if nets.is_empty() {
        let selected = select.map(|select| format!(" at {}", select.text)).unwrap_or_default();
        refuse!(
            "{place} lists no range{selected}. sgtui refuses it, because following it would remove all of its rules"
        );
    }
    Ok(nets)
}

fn in_json(text: &str, select: Option<&JsonSelection>, place: &str) -> Result<Vec<IpNet>, Problem> {
    let not_json =
        |error: serde_json::Error| Problem::new(format!("{place}:{}: this is not JSON ({error})", error.line()));
    let whole: Value = serde_json::from_str(text).map_err(not_json)?;
    let selected = match (select, &whole) {
        (Some(select), _) => select.path.query(&whole).all(),
        (None, Value::Object(fields)) => {
            refuse!(
                "{place} is JSON with {}; pick the ranges with --select, such as '$.NAME[*]'",
                some_of(fields.keys(), 12)
            )
        }
        (None, _) => vec![&whole],
    };
    let values = selected.into_iter().flat_map(|value| match value {
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    });

    let mut words = Vec::new();
    for value in values {
        let Some(word) = value.as_str() else {
            refuse!(
                "{place}: {:.80} is not an address or a range. Use --select to pick the field that has the range",
                value.to_string()
            )
        };
        if words.len() > MOST_RANGES {
            refuse!("{place} is beyond the limit of {MOST_RANGES} ranges");
        }
        words.push((word.trim(), move || location_in_json(text, word, place)));
    }
    parse_words(words.into_iter(), place)
}

/// The parser keeps no positions, so this looks for the first line that has the word in quotes.
fn location_in_json(text: &str, word: &str, place: &str) -> String {
    match text.find(&format!("\"{word}\"")) {
        Some(offset) => format!("{place}:{}", text[..=offset].lines().count()),
        None => place.to_owned(),
    }
}

/// Each word comes with a function that gives its location. That can be slow, so it is called only for an error.
fn parse_words<'a>(
    words: impl Iterator<Item = (&'a str, impl Fn() -> String)>,
    place: &str,
) -> Result<Vec<IpNet>, Problem> {
    let mut nets = Vec::new();
    let mut problems = Vec::new();
    for (word, location) in words {
        match PeerSpec::parse_net(word) {
            Ok(_) if nets.len() == MOST_RANGES => refuse!("{place} is beyond the limit of {MOST_RANGES} ranges"),
            Ok(net) => nets.push(net),
            Err(_) if problems.len() == MOST_PROBLEMS => break,
            Err(problem) => problems.push(problem.at(location())),
        }
    }
    Problem::all(problems)?;
    Ok(nets)
}

/// Names a file by its folder too, since files of one name in two folders are two sources.
pub fn of_file(nets: Vec<IpNet>, path: &Path, bare_name: String) -> SourceRanges {
    let path = absolute(&peer_file::with_home(&path.to_string_lossy()));
    let folder = path.parent().unwrap_or(&path);
    let source_in = |folder: &Path| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        format!("{name:.30}/{bare_name} {:.6}", short_hash(&folder.to_string_lossy()))
    };
    let folders = std::fs::read_dir(folder.parent().unwrap_or(folder)).into_iter().flatten().flatten();
    let has_namesake = |other: &PathBuf| other.join(path.file_name().unwrap_or_default()).is_file();
    let neighbours = folders.map(|entry| entry.path()).filter(has_namesake).map(|other| source_in(&other)).collect();
    SourceRanges { nets, source: source_in(folder), file: Some(FileIdentity { bare_name, neighbours }) }
}

/// Links are not followed, because one such as `current` leads elsewhere after each deployment.
fn absolute(path: &Path) -> PathBuf {
    let mut whole = std::env::current_dir().unwrap_or_default();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                whole.pop();
            }
            other => whole.push(other),
        }
    }
    whole
}
