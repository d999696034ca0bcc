//! The change file: a plan with its sites, earlier states, payloads and digest, as JSON that a person can read.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::{self, StoreError};
use super::shapes::{EditShape, SiteShape};
use crate::engine::{Change, ChangeFile, ChangeFilePart, Changeset, Edit, ListChange, ListOp};
use crate::model::marks::Note;
use crate::model::text::steers_terminal;
use crate::model::{Problem, refuse};
use crate::rollout::{Prepared, joint_digest};

const VERSION: u64 = 2;
const FORMAT: &str = "sgtui-change";

#[derive(Serialize, Deserialize)]
struct ChangeFileShape {
    format: String,
    version: u64,
    digest: String,
    written_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    author: Option<String>,
    sites: Vec<SitePlanShape>,
}

#[derive(Serialize, Deserialize)]
struct SitePlanShape {
    #[serde(flatten)]
    site: SiteShape,
    payloads: Vec<String>,
    edits: Vec<EditShape>,
}

impl SitePlanShape {
    fn new(prepared: &Prepared) -> Self {
        Self {
            site: (&prepared.site).into(),
            payloads: prepared.payloads.iter().map(|payload| payload.shared_body().to_owned()).collect(),
            edits: prepared.merged.changeset.edits().map(EditShape::from).collect(),
        }
    }

    fn read(self, author: Option<&String>) -> ChangeFilePart {
        let mut edits = Changeset::default();
        for shape in self.edits {
            let mut edit = Edit::from(shape);
            edit.author = author.cloned();
            edits.push(edit);
        }
        let edits = with_reviewed_tokens(&edits, &self.payloads);
        ChangeFilePart { site: self.site.read(), bodies: self.payloads, edits }
    }
}

/// Earlier versions derived a new prefix list's client token in another way. Taking it from the file keeps the payloads
/// and the digest as they were reviewed. Lists are created in the order of their edits.
fn with_reviewed_tokens(edits: &Changeset, payloads: &[String]) -> Changeset {
    let mut tokens = payloads.iter().filter_map(|body| client_token_in(body));
    let mut result = Changeset::default();
    for edit in edits.edits() {
        let creates_a_list = matches!(edit.change, Change::List(ListChange { op: ListOp::Create(_), .. }));
        if creates_a_list && let Some(token) = tokens.next() {
            result.push(edit.clone().with_client_token(token));
        } else {
            result.push(edit.clone());
        }
    }
    result
}

fn client_token_in(body: &str) -> Option<u64> {
    let digits = body.split('&').find_map(|field| field.strip_prefix("ClientToken=sgtui-"))?;
    u64::from_str_radix(digits, 16).ok()
}

pub fn save(path: &Path, plans: &[&Prepared], now: Timestamp) -> Result<(), StoreError> {
    let shape = ChangeFileShape {
        format: FORMAT.to_owned(),
        version: VERSION,
        digest: joint_digest(plans.iter().map(|prepared| (&prepared.site, prepared.digest()))),
        written_at: now,
        author: plans.first().map(|prepared| Note::as_name(&prepared.signature.by)),
        sites: plans.iter().map(|prepared| SitePlanShape::new(prepared)).collect(),
    };
    files::write_output(path, |file| {
        let json = serde_json::to_string_pretty(&shape)?;
        writeln!(file, "{}", escape_terminal_controls(&json))
    })
}

/// Such a character can only be inside a JSON string, where its escape means the same.
fn escape_terminal_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character != '\n' && steers_terminal(character) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Whether the text is a change file. No rules file starts with a brace.
pub fn looks_like_change_file(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

pub fn parse(text: &str, path: &Path) -> Result<ChangeFile, Problem> {
    if !text.contains(&format!("\"{FORMAT}\"")) {
        refuse!("{} is not a change file. To write one, use sgtui plan --out", path.display());
    }
    let shape = files::parse_versioned(text.as_bytes(), VERSION, path, |shape: &ChangeFileShape| shape.version)
        .map_err(|error| Problem::new(error.0))?;

    let has_unchecked_text = !has_only_known_fields(text, &shape);
    if has_unchecked_text && shape.version > 1 {
        refuse!("{} has a field that sgtui did not write and cannot check. Ask for a new change file", path.display());
    }

    if shape.author.as_deref().is_some_and(|author| !is_a_name(author)) {
        refuse!("{} is damaged: its author is not a name. Ask for a new change file", path.display());
    }

    let parts = shape.sites.into_iter().map(|site| site.read(shape.author.as_ref())).collect();
    let proposal = ChangeFile { digest: shape.digest, parts, has_unchecked_text };
    let sites = BTreeSet::from_iter(proposal.sites());
    if sites.is_empty() || sites.len() < proposal.parts.len() {
        refuse!("{} is damaged: it names no account and region, or names one twice", path.display());
    }
    Ok(proposal)
}

/// The review repeats the author, so it must not be able to carry a sentence.
fn is_a_name(author: &str) -> bool {
    *author == Note::as_name(author)
}

/// A field that parsing ignores could tell a reader anything. Version 1 has one: `about`, a summary in words.
fn has_only_known_fields(text: &str, shape: &ChangeFileShape) -> bool {
    let mut edits = shape.sites.iter().flat_map(|site| &site.edits);
    if edits.any(EditShape::has_fields_of_a_draft) {
        return false;
    }
    let as_value = |json: &str| serde_json::from_str::<serde_json::Value>(json).ok();
    serde_json::to_string(shape).is_ok_and(|written| as_value(&written) == as_value(text))
}
