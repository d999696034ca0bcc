//! The change file: a plan with its sites, earlier states, payloads and digest, as JSON that a person can read.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::{self, StoreError};
use super::shapes::{EditShape, SiteShape};
use crate::engine::{Proposal, ProposedPart};
use crate::model::text::steers_terminal;
use crate::model::{Problem, refuse};
use crate::rollout::{Prepared, joint_digest};

const VERSION: u64 = 2;
const FORMAT: &str = "sgtui-change";

#[derive(Serialize, Deserialize)]
struct ChangeShape {
    format: String,
    version: u64,
    digest: String,
    written_at: Timestamp,
    sites: Vec<PartShape>,
}

#[derive(Serialize, Deserialize)]
struct PartShape {
    #[serde(flatten)]
    site: SiteShape,
    payloads: Vec<String>,
    edits: Vec<EditShape>,
}

pub fn save(path: &Path, plans: &[&Prepared], now: Timestamp) -> Result<(), StoreError> {
    let part = |prepared: &&Prepared| PartShape {
        site: (&prepared.site).into(),
        payloads: prepared.payloads.iter().map(|payload| payload.body.clone()).collect(),
        edits: prepared.merged.changeset.edits().map(Into::into).collect(),
    };
    let digest = joint_digest(plans.iter().map(|prepared| (&prepared.site, prepared.digest())));
    let shape = ChangeShape {
        format: FORMAT.to_owned(),
        version: VERSION,
        digest,
        written_at: now,
        sites: plans.iter().map(part).collect(),
    };
    // Such a character can only be inside a string, where its escape means the same.
    let shown =
        |c: char| if c != '\n' && steers_terminal(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    files::write_output(path, |file| {
        writeln!(file, "{}", String::from_iter(serde_json::to_string_pretty(&shape)?.chars().map(shown)))
    })
}

/// No rules file starts like that.
pub fn is_one(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

pub fn parse(text: &str, path: &Path) -> Result<Proposal, Problem> {
    if !text.contains(&format!("\"{FORMAT}\"")) {
        refuse!("{} is JSON, but no change file; sgtui plan --out writes those", path.display());
    }
    let shape = files::parse_versioned(text.as_bytes(), VERSION, path, |shape: &ChangeShape| shape.version)
        .map_err(|error| Problem::new(error.0))?;
    let has_unchecked_text = !is_all_read(text, &shape);
    if has_unchecked_text && shape.version > 1 {
        refuse!(
            "{} has a field that sgtui did not write, and cannot check; have the change planned again",
            path.display()
        );
    }
    let part = |PartShape { site, payloads, edits }| ProposedPart {
        site: site.read(),
        bodies: payloads,
        edits: edits.into_iter().map(Into::into).collect(),
    };
    let proposal =
        Proposal { digest: shape.digest, parts: shape.sites.into_iter().map(part).collect(), has_unchecked_text };
    let sites = std::collections::BTreeSet::from_iter(proposal.sites());
    if sites.is_empty() || sites.len() < proposal.parts.len() {
        refuse!("{} names no site, or one twice", path.display());
    }
    Ok(proposal)
}

/// A field that parsing passes over could tell a reader anything. Version 1 has one: `about`, a summary in words.
fn is_all_read(text: &str, shape: &ChangeShape) -> bool {
    let as_value = |json: &str| serde_json::from_str::<serde_json::Value>(json).ok();
    serde_json::to_string(shape).is_ok_and(|written| as_value(&written) == as_value(text))
}
