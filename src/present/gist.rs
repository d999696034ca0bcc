//! What a run was, in two or three words.

use std::collections::BTreeSet;

use crate::engine::{Change, ChangeVerb};
use crate::rollout::RunStep;

/// A verb, and what it was done to.
pub struct Gist {
    pub verb: &'static str,
    pub targets: BTreeSet<String>,
}

/// The gists of a run's changes. That of the run is the first kind that it has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum GistKind {
    Isolate,
    Regroup,
    Block,
    Unblock,
    Create,
    Delete,
    Change,
    AddTo,
    RemoveFrom,
}

impl GistKind {
    fn of(change: &Change) -> Self {
        match (change, change.verb()) {
            (Change::Attachment(attachment), _) if attachment.is_exclusive => Self::Isolate,
            (Change::Attachment(_), _) => Self::Regroup,
            (Change::Acl(_), ChangeVerb::Remove) => Self::Unblock,
            (Change::Acl(_), _) => Self::Block,
            _ if change.creates() => Self::Create,
            _ if change.deletes() => Self::Delete,
            (_, ChangeVerb::Add) => Self::AddTo,
            (_, ChangeVerb::Remove) => Self::RemoveFrom,
            (_, ChangeVerb::Change) => Self::Change,
        }
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Isolate => "isolate",
            Self::Regroup => "set groups of",
            Self::Block => "block",
            Self::Unblock => "unblock",
            Self::Create => "create",
            Self::Delete => "delete",
            Self::Change => "change",
            Self::AddTo => "add to",
            Self::RemoveFrom => "remove from",
        }
    }

    fn edits_contents(self) -> bool {
        self >= Self::Change
    }
}

impl Gist {
    pub fn of(steps: &[&RunStep]) -> Self {
        let mut parts = BTreeSet::new();
        for step in steps {
            parts.extend(step.effects.iter().map(|change| (GistKind::of(change), target(change, step))));
        }
        let mut kind = parts.first().map_or(GistKind::Change, |(kind, _)| *kind);
        if !kind.edits_contents() {
            parts.retain(|(other, _)| *other == kind);
        } else if parts.iter().any(|(other, _)| *other != kind) {
            kind = GistKind::Change;
        }
        Self { verb: kind.verb(), targets: parts.into_iter().map(|(_, target)| target).collect() }
    }
}

fn target(change: &Change, step: &RunStep) -> String {
    match change {
        Change::Acl(deny) => deny.entry.net.to_string(),
        // The label of an interface has its instance's name first, and then its ID.
        Change::Attachment(_) => step.label.rsplit_once(" (").map_or(&*step.label, |(name, _)| name).to_owned(),
        Change::Mark(mark) if let Some((block, _)) = mark.retimed_block() => format!("the block of {}", block.net),
        Change::Rule(_) | Change::Group(_) | Change::List(_) | Change::Mark(_) => step.label.clone(),
    }
}
