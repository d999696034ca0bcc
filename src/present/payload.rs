//! The three views of a request. All are derived from the exact body, so they cannot disagree with it.

use serde_json::{Map, Value};

use super::{Line, Tone, line, plain};
use crate::model::text::ascii_json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum View {
    /// The request body, byte for byte
    #[default]
    Body,
    /// The body's fields, decoded
    Fields,
    /// An equivalent AWS CLI command
    Cli,
}

/// Where a command must be aimed to have the same effect.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Destination {
    pub region: String,
    pub profile: Option<String>,
    pub endpoint: Option<String>,
}

/// The query protocol's names for lists, where the API's own differ.
const MEMBER_NAMES: [(&str, &str); 11] = [
    ("Groups", "UserIdGroupPairs"),
    ("SecurityGroupRuleId", "SecurityGroupRuleIds"),
    ("SecurityGroupRule", "SecurityGroupRules"),
    ("SecurityGroupRuleDescription", "SecurityGroupRuleDescriptions"),
    ("TagSpecification", "TagSpecifications"),
    ("Tag", "Tags"),
    ("ResourceId", "Resources"),
    ("Entry", "Entries"),
    ("AddEntry", "AddEntries"),
    ("RemoveEntry", "RemoveEntries"),
    ("SecurityGroupId", "Groups"),
];

/// How the names of the fields that hold a number end.
const NUMBERS: [&str; 5] = ["Port", "MaxRules", "MaxEntries", "CurrentVersion", "RuleNumber"];

impl View {
    pub fn next(self) -> Self {
        match self {
            Self::Body => Self::Fields,
            Self::Fields => Self::Cli,
            Self::Cli => Self::Body,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Body => "exact body",
            Self::Fields => "decoded fields",
            Self::Cli => "AWS CLI",
        }
    }

    pub fn lines(self, body: &str, destination: &Destination) -> Vec<Line> {
        match self {
            Self::Body => vec![plain(body)],
            Self::Fields => fields(body)
                .map(|(name, value)| line(Tone::Dim, format!("{name} = ")).and(Tone::Plain, value))
                .collect(),
            Self::Cli => cli_command(&format!("{NO_PAGER} aws"), body, destination).into_iter().map(plain).collect(),
        }
    }
}

fn fields(body: &str) -> impl Iterator<Item = (String, String)> {
    form_urlencoded::parse(body.as_bytes()).into_owned()
}

fn insert(object: &mut Map<String, Value>, path: &[&str], text: &str) {
    let leaf = |name: &str| match text.parse::<i64>() {
        Ok(number) if NUMBERS.iter().any(|ending| name.ends_with(ending)) => number.into(),
        _ if name == "Egress" => Value::from(text == "true"),
        _ => text.into(),
    };
    let [name, rest @ ..] = path else { return };
    let (slot, rest) = match rest.first().and_then(|index| index.parse::<usize>().ok()?.checked_sub(1)) {
        Some(index) => {
            let name = MEMBER_NAMES.iter().find(|(wire, _)| wire == name).map_or(*name, |(_, member)| member);
            let Value::Array(items) = object.entry(name).or_insert(Value::Array(Vec::new())) else { return };
            items.resize(items.len().max(index + 1), Value::Object(Map::new()));
            (&mut items[index], &rest[1..])
        }
        None => {
            (object.entry(name.replace("GroupDescription", "Description")).or_insert(Value::Object(Map::new())), rest)
        }
    };
    match slot {
        Value::Object(inner) if !rest.is_empty() => insert(inner, rest, text),
        _ => *slot = leaf(name),
    }
}

fn kebab(name: &str) -> String {
    let words =
        name.chars().flat_map(|c| c.is_ascii_uppercase().then_some('-').into_iter().chain([c.to_ascii_lowercase()]));
    words.skip(1).collect()
}

/// Linux refuses a single argument of 128 KiB.
const LONGEST_ARGUMENT: usize = 100_000;

/// Version 2 of the AWS CLI would stop in its pager, and version 1 has no flag against that.
const NO_PAGER: &str = "AWS_PAGER=";

/// One line, unless the input has to go through a file. `aws` is how the program is started.
fn cli_command(aws: &str, body: &str, destination: &Destination) -> Vec<String> {
    let mut input = Map::new();
    for (name, value) in fields(body) {
        insert(&mut input, &name.split('.').collect::<Vec<_>>(), &value);
    }
    input.remove("Version");
    let action = input.remove("Action").as_ref().and_then(Value::as_str).map(kebab).unwrap_or_default();
    let mut words = vec!["ec2".to_owned(), action];
    let whole = ascii_json(&Value::Object(input.clone()));
    let is_too_long = whole.len() > LONGEST_ARGUMENT;
    if is_too_long {
        input.clear();
    }
    if input.contains_key("GroupName") || input.contains_key("PrefixListName") {
        // As a plain argument, text that starts with file:// or a dash would not stay text.
        words.extend(["--cli-input-json".to_owned(), whole.clone()]);
    } else {
        for (name, value) in input {
            words.push(if value == false { "--ingress".to_owned() } else { format!("--{}", kebab(&name)) });
            match value {
                Value::Bool(_) => {}
                Value::String(id) => words.push(id),
                Value::Array(ids) if ids.iter().all(Value::is_string) => {
                    words.extend(ids.iter().filter_map(Value::as_str).map(str::to_owned))
                }
                structure => words.push(ascii_json(&structure)),
            }
        }
    }
    let command = aimed(aws, words, destination);
    if !is_too_long {
        return vec![command];
    }
    let command = format!(r#"{command} --cli-input-json "file://$input""#);
    ["input=$(mktemp)", r#"cat >"$input" <<'END'"#, &whole, "END", &command, r#"rm "$input""#].map(str::to_owned).into()
}

pub(super) fn aimed(aws: &str, mut words: Vec<String>, destination: &Destination) -> String {
    let aim = [
        ("--region", Some(&destination.region)),
        ("--profile", destination.profile.as_ref()),
        ("--endpoint-url", destination.endpoint.as_ref()),
    ];
    words.extend(aim.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?.clone()])).flatten());
    format!("{aws} {}", words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "))
}

/// AWS changes a list in the background, and what follows counts on that being done.
fn waiting(body: &str, destination: &Destination) -> Vec<String> {
    let list =
        fields(body).find(|(name, _)| name == "PrefixListId" && body.starts_with("Action=ModifyManagedPrefixList"));
    let Some((_, id)) = list else { return Vec::new() };
    let words = [
        "ec2",
        "describe-managed-prefix-lists",
        "--prefix-list-ids",
        &id,
        "--query",
        "PrefixLists[0].State",
        "--output",
        "text",
    ];
    let state = aimed("aws", words.map(str::to_owned).into(), destination);
    vec![
        format!(r#"while state=$({state}) && [ "$state" = modify-in-progress ]; do sleep 1; done"#),
        r#"[ "$state" = modify-complete ]"#.to_owned(),
    ]
}

/// Plain single quotes keep JSON readable, where a general quoter would escape every double quote.
fn shell_word(word: &str) -> String {
    let is_bare = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c));
    if is_bare { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// A plan as a script that stops at the first failure.
pub fn script<'a>(bodies: impl Iterator<Item = &'a str>, digest: &str, destination: &Destination) -> Vec<Line> {
    let head = [
        "#!/bin/sh".to_owned(),
        format!("# sgtui plan {digest}. Keep the order: it is what avoids a gap in access."),
        "set -eu".to_owned(),
        format!("export {NO_PAGER}"),
    ];
    let commands = bodies.flat_map(|body| [cli_command("aws", body, destination), waiting(body, destination)].concat());
    head.into_iter().chain(commands).map(plain).collect()
}

impl Destination {
    pub fn of(session: &crate::workflow::Session) -> Self {
        // A default that was asked for may be meant to win over the environment.
        let profile = session.options.named_profile().filter(|_| session.profile().is_some());
        // The AWS CLI cannot assume a role by a flag, so it is left to the user to have a profile by the account's name.
        let member = session.options.target.member.as_ref().filter(|member| member.role_arn.is_some());
        let profile = member.map(|member| member.name.clone()).or(profile);
        Self { region: session.region().to_owned(), profile, endpoint: session.endpoint().map(str::to_owned) }
    }
}
