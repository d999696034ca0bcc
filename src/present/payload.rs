//! The three views of a request. All are derived from the exact body, so they cannot disagree with it.

use serde_json::{Map, Value};

use super::{Line, Tone, line, plain};
use crate::model::text::ascii_json;
use crate::workflow::Session;

/// How a request is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum PayloadView {
    /// The request body, byte for byte
    #[default]
    Body,
    /// The body's fields, decoded
    Fields,
    /// An equivalent AWS CLI command
    Cli,
}

/// The region, profile and endpoint that an AWS CLI command needs in order to have the same effect.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CliTarget {
    pub region: String,
    pub profile: Option<String>,
    pub endpoint: Option<String>,
}

/// Lists that have one name in the query protocol and another in the API: first the protocol's, then the API's.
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

/// A field whose name ends like one of these holds a number.
const NUMERIC_SUFFIXES: [&str; 5] = ["Port", "MaxRules", "MaxEntries", "CurrentVersion", "RuleNumber"];

/// Linux refuses a single argument of 128 KiB.
const LONGEST_ARGUMENT: usize = 100_000;

/// Version 2 of the AWS CLI would stop in its pager, and version 1 has no flag against that.
const NO_PAGER: &str = "AWS_PAGER=";

impl PayloadView {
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

    pub fn lines(self, body: &str, destination: &CliTarget) -> Vec<Line> {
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

/// The body's fields as the nested JSON that the AWS CLI takes.
fn as_json(body: &str) -> Map<String, Value> {
    let mut object = Map::new();
    for (name, value) in fields(body) {
        let path: Vec<&str> = name.split('.').collect();
        insert(&mut object, &path, &value);
    }
    object
}

/// Puts a value at a path such as `IpPermissions.1.FromPort`, in which the numbers are list indexes from 1.
fn insert(object: &mut Map<String, Value>, path: &[&str], text: &str) {
    let [name, rest @ ..] = path else { return };
    let (slot, rest) = match rest.first().and_then(|segment| list_index(segment)) {
        Some(index) => {
            let list = object.entry(list_name(name)).or_insert(Value::Array(Vec::new()));
            let Value::Array(items) = list else { return };
            if items.len() <= index {
                items.resize(index + 1, Value::Object(Map::new()));
            }
            (&mut items[index], &rest[1..])
        }
        None => {
            let member = name.replace("GroupDescription", "Description");
            (object.entry(member).or_insert(Value::Object(Map::new())), rest)
        }
    };
    match slot {
        Value::Object(inner) if !rest.is_empty() => insert(inner, rest, text),
        _ => *slot = typed_value(name, text),
    }
}

/// The index from zero that a segment of a path stands for, if it is a number.
fn list_index(segment: &str) -> Option<usize> {
    let number: usize = segment.parse().ok()?;
    number.checked_sub(1)
}

fn list_name(wire_name: &str) -> &str {
    match MEMBER_NAMES.iter().find(|(wire, _)| *wire == wire_name) {
        Some((_, member)) => member,
        None => wire_name,
    }
}

/// The query protocol has only text, so the field's name must tell the type.
fn typed_value(name: &str, text: &str) -> Value {
    if NUMERIC_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
        && let Ok(number) = text.parse::<i64>()
    {
        return number.into();
    }
    if name == "Egress" {
        return Value::Bool(text == "true");
    }
    text.into()
}

/// `GroupId` becomes `group-id`.
fn kebab_case(name: &str) -> String {
    let mut kebab = String::new();
    for character in name.chars() {
        if character.is_ascii_uppercase() && !kebab.is_empty() {
            kebab.push('-');
        }
        kebab.push(character.to_ascii_lowercase());
    }
    kebab
}

/// The request as a command. It is one line, unless the input has to go through a file. `aws` is how the program is
/// started.
fn cli_command(aws: &str, body: &str, destination: &CliTarget) -> Vec<String> {
    let mut input = as_json(body);
    input.remove("Version");
    let action = input.remove("Action");
    let subcommand = action.as_ref().and_then(Value::as_str).map(kebab_case).unwrap_or_default();
    let mut words = vec!["ec2".to_owned(), subcommand];

    let json = ascii_json(&Value::Object(input.clone()));
    if json.len() > LONGEST_ARGUMENT {
        return with_input_file(&command_line(aws, words, destination), json);
    }

    if input.contains_key("GroupName") || input.contains_key("PrefixListName") {
        // As a plain argument, text that starts with file:// or a dash would not stay text.
        words.push("--cli-input-json".to_owned());
        words.push(json);
    } else {
        for (name, value) in input {
            words.extend(option_words(&name, value));
        }
    }
    vec![command_line(aws, words, destination)]
}

/// One field of the input as an option and its arguments.
fn option_words(name: &str, value: Value) -> Vec<String> {
    let option = format!("--{}", kebab_case(name));
    match value {
        // The only boolean is `Egress`, and the AWS CLI calls its opposite `--ingress`.
        Value::Bool(false) => vec!["--ingress".to_owned()],
        Value::Bool(true) => vec![option],
        Value::String(text) => vec![option, text],
        Value::Array(ids) if ids.iter().all(Value::is_string) => {
            let mut words = vec![option];
            words.extend(ids.iter().filter_map(Value::as_str).map(str::to_owned));
            words
        }
        structure => vec![option, ascii_json(&structure)],
    }
}

/// Shell lines that give a command its JSON input through a temporary file.
fn with_input_file(command: &str, json: String) -> Vec<String> {
    vec![
        "input=$(mktemp)".to_owned(),
        r#"cat >"$input" <<'END'"#.to_owned(),
        json,
        "END".to_owned(),
        format!(r#"{command} --cli-input-json "file://$input""#),
        r#"rm "$input""#.to_owned(),
    ]
}

/// A command line of these words, quoted for a shell, with the options that send it to the destination.
pub(super) fn command_line(aws: &str, mut words: Vec<String>, destination: &CliTarget) -> String {
    words.extend(["--region".to_owned(), destination.region.clone()]);
    if let Some(profile) = &destination.profile {
        words.extend(["--profile".to_owned(), profile.clone()]);
    }
    if let Some(endpoint) = &destination.endpoint {
        words.extend(["--endpoint-url".to_owned(), endpoint.clone()]);
    }
    let quoted: Vec<String> = words.iter().map(|word| shell_word(word)).collect();
    format!("{aws} {}", quoted.join(" "))
}

/// Shell lines that wait until a prefix list is modified. AWS does that in the background, and the calls that follow
/// count on it being done. Any other request needs no lines.
fn wait_for_list(body: &str, destination: &CliTarget) -> Vec<String> {
    if !body.starts_with("Action=ModifyManagedPrefixList") {
        return Vec::new();
    }
    let Some((_, id)) = fields(body).find(|(name, _)| name == "PrefixListId") else { return Vec::new() };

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
    let read_state = command_line("aws", words.map(str::to_owned).into(), destination);
    vec![
        format!(r#"while state=$({read_state}) && [ "$state" = modify-in-progress ]; do sleep 1; done"#),
        r#"[ "$state" = modify-complete ]"#.to_owned(),
    ]
}

/// Plain single quotes keep JSON readable, where a general quoter would escape every double quote.
fn shell_word(word: &str) -> String {
    let is_bare = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c));
    if is_bare { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// A plan as a script that stops at the first failure.
pub fn script<'a>(bodies: impl Iterator<Item = &'a str>, digest: &str, destination: &CliTarget) -> Vec<Line> {
    let mut lines = vec![
        "#!/bin/sh".to_owned(),
        format!("# sgtui plan {digest}. Keep the order: it is what avoids a gap in access."),
        "set -eu".to_owned(),
        format!("export {NO_PAGER}"),
    ];
    for body in bodies {
        lines.extend(cli_command("aws", body, destination));
        lines.extend(wait_for_list(body, destination));
    }
    lines.into_iter().map(plain).collect()
}

impl CliTarget {
    pub fn of(session: &Session) -> Self {
        let profile = match &session.options.target.member {
            // The AWS CLI has no flag to assume a role, so the user needs a profile with the account's name.
            Some(member) if member.role_arn.is_some() => Some(member.name.clone()),
            // Even the default profile is named if the user named it, since that may be meant to beat the environment.
            _ if session.profile().is_some() => session.options.named_profile(),
            _ => None,
        };
        Self { region: session.region().to_owned(), profile, endpoint: session.endpoint().map(str::to_owned) }
    }
}
