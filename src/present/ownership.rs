//! What Terraform's code says of a rule, in words.

use super::{Line, Tone, fact, line};
use crate::analysis::ownership::{NextApply, Outlook, PartKey, Source};

const DROPPED: &str = "no longer in the code";

fn prospect(next_apply: NextApply) -> Line {
    match next_apply {
        NextApply::Keeps => line(Tone::Dim, "the next apply keeps it"),
        NextApply::Unknown => line(Tone::Warning, "the next apply may change it"),
        NextApply::Reverts => line(Tone::Warning, "the next apply changes it back"),
        NextApply::Removes => line(Tone::Warning, "the next apply removes it"),
        NextApply::Fails => line(Tone::Danger, "the next apply fails on it"),
    }
}

/// For a table. `source` is the resource that declares the rule.
pub fn in_brief(outlook: &Outlook, source: Option<&Source>) -> Line {
    let origin = match source {
        Some(source) => line(Tone::Dim, &source.address),
        None if outlook.is_dropped_from_code => line(Tone::Warning, DROPPED),
        None if outlook.is_hand_made() => line(Tone::Warning, "hand-made"),
        None => return prospect(outlook.next_apply),
    };
    if outlook.next_apply == NextApply::Keeps {
        origin
    } else {
        origin.and(Tone::Dim, ", ").then(prospect(outlook.next_apply))
    }
}

pub fn in_full(outlook: &Outlook, key: &PartKey) -> Line {
    let origin = match outlook.declared_by {
        Some(declaration) => declaration.source_of(key).to_string(),
        None if outlook.is_dropped_from_code => DROPPED.to_owned(),
        None if outlook.is_hand_made() => "hand-made".to_owned(),
        None => "not found".to_owned(),
    };
    fact("code", origin).and(Tone::Dim, ", ").then(prospect(outlook.next_apply))
}
