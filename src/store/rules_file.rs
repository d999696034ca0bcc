//! Rules files: which rules some groups should have. TOML is read and written here, CSV in `csv_file`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_parser::lexer::{Token, TokenKind};

use super::{change_file, csv_file, files};
use crate::engine::{
    DeclareMode, DeclaredLine, DescriptionOwner, FileLine, GroupDeclaration, GroupLocator, Intent, LineAction, RuleRow,
    RulesFiles,
};
use crate::model::line::RuleLine;
use crate::model::text::{printable, steers_terminal, suggestion};
use crate::model::{Group, Problem, Snapshot, refuse, time};

/// Version 2 adds temporary rules. A file without any is written as version 1.
const VERSION: u64 = 2;
const MOST_BYTES: u64 = 64 << 20;
/// Room for a whole group on one line.
pub(super) const LONGEST_LINE: usize = 1 << 20;
/// Up to this size, every syntax error in a file is reported. That would take too much memory for a larger file.
const SMALL_FILE_BYTES: usize = 1 << 20;
const MOST_LINES: usize = 1_000_000;
/// TOML takes memory by the token, and an exported rule is four to six of them.
const MOST_TOKENS: usize = 6_000_000;
/// A key or a table takes as much memory as this many tokens. A group has about six.
const KEYS_WEIGHT: usize = 25;

fn is_too_dense(toml: &str) -> bool {
    let weight = |token: Token| match token.kind() {
        TokenKind::Equals | TokenKind::Dot | TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => KEYS_WEIGHT,
        _ => 1,
    };
    let mut total = 0;
    for token in toml_parser::Source::new(toml).lex() {
        total += weight(token);
        if total > MOST_TOKENS {
            return true;
        }
    }
    false
}

/// Rules files, or one change file.
pub fn read(paths: &[PathBuf]) -> Result<Intent, Problem> {
    let mut parsed = RulesFiles::default();
    for path in paths {
        match files::read_text(path, MOST_BYTES) {
            Ok(text) if change_file::looks_like_change_file(&text) && paths.len() > 1 => {
                refuse!(
                    "{} looks like a change file. A change file cannot be combined with other files",
                    path.display()
                )
            }
            Ok(text) if change_file::looks_like_change_file(&text) => {
                return Ok(Intent::Adopt(Arc::new(change_file::parse(&text, path)?)));
            }
            Ok(text) => parse(&text, path, &mut parsed),
            Err(problem) => parsed.problems.push(problem),
        }
    }
    parsed.fail_if_unusable()?;
    Ok(Intent::Import(Arc::new(parsed)))
}

/// Goes by the extension, or else by whether some line looks like TOML.
fn is_toml(text: &str, path: &Path) -> bool {
    let extension = path.extension().map(|extension| extension.to_string_lossy().to_lowercase());
    let looks_like_toml =
        |line: &str| line.starts_with("[[") || (line.to_lowercase().starts_with("version") && line.contains('='));
    match extension.as_deref() {
        Some("toml") => true,
        Some("csv" | "tsv") => false,
        _ => text.lines().map(str::trim).any(looks_like_toml),
    }
}

fn with_unix_newlines(text: &str) -> Cow<'_, str> {
    if text.contains('\r') { Cow::Owned(text.replace("\r\n", "\n").replace('\r', "\n")) } else { Cow::Borrowed(text) }
}

pub fn parse(text: &str, path: &Path, parsed: &mut RulesFiles) {
    let file: Arc<str> = if path == Path::new("-") { "stdin".into() } else { path.display().to_string().into() };
    let is_toml = is_toml(text, path);
    let text = with_unix_newlines(text);
    let text: &str = &text;
    let newline_offsets: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).take(MOST_LINES + 1).collect();
    let place = |line| FileLine { file: Arc::clone(&file), line };
    let entries_before = parsed.entries.len();
    let problems_before = parsed.problems.len();

    if newline_offsets.len() > MOST_LINES {
        parsed.report_error(&place(MOST_LINES + 1), format!("the file is beyond the limit of {MOST_LINES} lines"));
    } else if let Some(index) = text.lines().position(|line| line.len() > LONGEST_LINE) {
        parsed
            .report_error(&place(index + 1), format!("the line is longer than the limit of {} MB", LONGEST_LINE >> 20));
    } else if !is_toml {
        csv_file::parse(text, &file, parsed);
    } else if is_too_dense(text) {
        parsed.report_error(&place(1), "the file has too many keys and values; split it into several files");
    } else {
        TomlReader { file: Arc::clone(&file), newline_offsets, parsed }.document(text, path);
    }

    if parsed.entries.len() == entries_before && parsed.problems.len() == problems_before {
        parsed.notes.push(format!("{file} names no group"));
    }
}

struct TomlReader<'a> {
    file: Arc<str>,
    newline_offsets: Vec<usize>,
    parsed: &'a mut RulesFiles,
}

type TomlValue<'a> = Spanned<DeValue<'a>>;

impl TomlReader<'_> {
    fn place(&self, offset: usize) -> FileLine {
        FileLine {
            file: Arc::clone(&self.file),
            line: 1 + self.newline_offsets.partition_point(|start| *start < offset),
        }
    }

    fn complain(&mut self, offset: usize, message: impl Into<String>) {
        self.parsed.report_error(&self.place(offset), message);
    }

    /// The values of the known keys, in any letter case.
    fn fields<'t, 'a, const N: usize>(
        &mut self,
        table: &'t DeTable<'a>,
        known: [&str; N],
    ) -> [Option<&'t TomlValue<'a>>; N] {
        let mut values = [None; N];
        for (key, value) in table {
            let name = key.get_ref();
            let offset = key.span().start;
            let Some(index) = known.iter().position(|known| known.eq_ignore_ascii_case(name)) else {
                let hint = suggestion(name, known);
                self.complain(
                    offset,
                    format!("the key {name} is not known here. The keys are {}{hint}", known.join(", ")),
                );
                continue;
            };
            if values[index].is_some() {
                self.complain(offset, format!("{name} is given twice"));
            }
            values[index] = Some(value);
        }
        values
    }

    fn text<'t>(&mut self, value: Option<&'t TomlValue>) -> Option<&'t str> {
        let value = value?;
        let text = value.get_ref().as_str().map(str::trim);
        if text.is_none() {
            self.complain(value.span().start, "expected text in quotes");
        }
        text
    }

    fn document(&mut self, text: &str, path: &Path) {
        let (document, errors) = match DeTable::parse(text) {
            Ok(document) => (document, Vec::new()),
            Err(_) if text.len() <= SMALL_FILE_BYTES => DeTable::parse_recoverable(text),
            Err(first) => return self.complain(first.span().map_or(0, |span| span.start), first.message()),
        };
        for error in &errors {
            self.complain(error.span().map_or(0, |span| span.start), error.message());
        }
        if !errors.is_empty() {
            return;
        }

        let problems_before = self.parsed.problems.len();
        let [version, groups] = self.fields(document.get_ref(), ["version", "group"]);
        let number = version.and_then(|version| version.get_ref().as_integer()?.as_str().parse::<u64>().ok());
        match number {
            None | Some(0) => {
                let offset = version.map_or(0, |version| version.span().start);
                self.complain(offset, "a rules file starts with: version = 1");
            }
            Some(number) => {
                if let Err(newer) = files::check_version(number, VERSION, path) {
                    // A newer version may have more keys, so only the version is reported.
                    self.parsed.problems.truncate(problems_before);
                    self.parsed.problems.push(Problem::new(newer.0));
                    return;
                }
            }
        }

        let Some(groups) = groups else { return };
        for group in groups.get_ref().as_array().map_or(std::slice::from_ref(groups), |array| array) {
            match group.get_ref().as_table() {
                Some(table) => self.group(table, group.span().start),
                None => self.complain(group.span().start, "each group starts with a line [[group]]"),
            }
        }
    }

    fn group(&mut self, table: &DeTable, offset: usize) {
        let [id, name, vpc, mode, rules] = self.fields(table, ["id", "name", "vpc", "mode", "rules"]);
        let id = self.text(id);
        let name = self.text(name);
        let vpc = self.text(vpc);
        let mode = self.mode(mode);
        let items = rules.and_then(|rules| rules.get_ref().as_array());
        if items.is_none() {
            self.complain(
                rules.map_or(offset, |rules| rules.span().start),
                "the group needs a list of rules; rules = [] means none",
            );
        }

        let Some(group) = id.or(name) else { return self.complain(offset, "the group needs an id or a name") };
        // A name beside an ID does not find the group. It is only checked against the group that the ID finds.
        let name_beside_id = if id.is_some() { name.map(str::to_owned) } else { None };
        let vpcs = Vec::from_iter(vpc.map(str::to_owned));
        let address = GroupLocator { group: group.to_owned(), name: name_beside_id, vpcs, ..GroupLocator::default() };
        let index = self.parsed.entries.len();
        self.parsed.entries.push(GroupDeclaration { place: self.place(offset), address, mode, lines: Vec::new() });

        let Some(items) = items else { return };
        for item in items.iter() {
            if self.parsed.should_stop_reading() {
                return;
            }
            let Some((text, expiry)) = self.rule(item) else { continue };
            match RuleLine::parse(text) {
                Ok(line) => {
                    let place = self.place(item.span().start);
                    let action = LineAction::Have { expiry, rule_id: None };
                    let description_owner = DescriptionOwner::Rule;
                    self.parsed.declare(index, DeclaredLine { place, line, action, description_owner });
                }
                Err(problem) => self.complain(item.span().start, problem.message),
            }
        }
    }

    fn mode(&mut self, value: Option<&TomlValue>) -> DeclareMode {
        let Some(value) = value else { return DeclareMode::Additive };
        match self.text(Some(value)).map(str::to_lowercase).as_deref() {
            None | Some("additive") => DeclareMode::Additive,
            Some("exact") => DeclareMode::Exact,
            Some(other) => {
                let hint = suggestion(other, ["exact", "additive"]);
                self.complain(value.span().start, format!("mode is \"exact\" or \"additive\", not \"{other}\"{hint}"));
                DeclareMode::Additive
            }
        }
    }

    /// A rule line, or a table with a rule line and its expiry.
    fn rule<'t>(&mut self, item: &'t TomlValue) -> Option<(&'t str, Option<Timestamp>)> {
        let Some(table) = item.get_ref().as_table() else { return Some((self.text(Some(item))?, None)) };
        let [rule, expires] = self.fields(table, ["rule", "expires"]);
        let rule = self.text(rule);
        let expiry = self.text(expires).and_then(|time| time.parse().ok());
        if rule.is_none() || expiry.is_none() {
            let example = r#"{ rule = 'in ssh 192.0.2.7', expires = "2030-01-31T18:00:00Z" }"#;
            self.complain(item.span().start, format!("write a temporary rule like {example}"));
        }
        Some((rule?, Some(expiry?)))
    }
}

/// One rule a line, in the order given. Nothing in it depends on the time, so it diffs well.
pub fn write(groups: &[(&Group, Vec<RuleRow>)], mode: DeclareMode, snapshot: &Snapshot) -> String {
    let mode = if mode == DeclareMode::Exact { "exact" } else { "additive" };
    let has_temporary = groups.iter().flat_map(|(_, rows)| rows).any(|row| row.rule.tags.expiry().is_some());
    let mut text = format!("version = {}\n", if has_temporary { VERSION } else { 1 });
    for (group, rows) in groups {
        let id = quoted(group.id.as_str());
        let name = printable(&group.name);
        text += &format!("\n[[group]]\nid = {id} # {name}\nmode = \"{mode}\"\nrules = [\n");
        for row in rows {
            text += &format!("  {}\n", list_item(row, group, snapshot));
        }
        text.push_str("]\n");
    }
    text
}

/// One line of a group's list of rules. It is a comment for a rule that cannot be imported.
fn list_item(row: &RuleRow, group: &Group, snapshot: &Snapshot) -> String {
    let rule = row.rule;
    let line = rule.to_string();
    if row.result().is_none() {
        return format!("# staged to go: {}", printable(&line));
    }
    if !rule.is_readable() {
        return format!("# not understood, and left as it is: {}", printable(&line));
    }

    let needs_escapes = line.contains(|c: char| c == '\'' || steers_terminal(c));
    let literal = if needs_escapes { quoted(&line) } else { format!("'{line}'") };
    let item = match rule.tags.expiry() {
        Some(expiry) => format!("{{ rule = {literal}, expires = \"{}\" }}", time::rfc3339(expiry)),
        None => literal,
    };
    match snapshot.peer_name(&rule.key.peer, &group.id) {
        Some(name) => format!("{item}, # {}", printable(name)),
        None => format!("{item},"),
    }
}

/// A TOML string in double quotes.
fn quoted(text: &str) -> String {
    let escaped = |c| match c {
        '"' | '\\' => format!("\\{c}"),
        c if steers_terminal(c) => format!("\\u{:04X}", u32::from(c)),
        c => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}
