//! What one Terraform resource says about a group, prefix list, network ACL or interface.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::{Part, PartKey};
use crate::model::{Direction, RuleId, Tags, Traffic};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub file: Arc<Path>,
    pub number: usize,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.number)
    }
}

/// A Terraform resource, and where it is written.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub address: String,
    /// `None` if only the state has the resource.
    pub line: Option<SourceLine>,
    /// For a resource in a module, the root module's call of it.
    pub call: Option<SourceLine>,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)?;
        match (&self.line, &self.call) {
            (Some(line), Some(call)) => write!(f, " at {line}, called at {call}"),
            (Some(line), None) | (None, Some(line)) => write!(f, " at {line}"),
            (None, None) => Ok(()),
        }
    }
}

/// The tags that an apply leaves on a resource.
#[derive(Clone, Debug, Default)]
pub struct DeclaredTags {
    pub wanted: BTreeMap<String, String>,
    /// From the provider's `ignore_tags`.
    pub ignored_keys: Vec<String>,
    pub ignored_prefixes: Vec<String>,
}

impl DeclaredTags {
    /// Whether an apply would change the tag, if it had this value.
    pub fn resets(&self, key: &str, value: Option<&str>) -> bool {
        let is_ignored = key.starts_with("aws:")
            || self.ignored_keys.iter().any(|ignored| ignored == key)
            || self.ignored_prefixes.iter().any(|prefix| key.starts_with(prefix));
        !is_ignored && self.wanted.get(key).map(String::as_str) != value
    }

    pub fn resets_any_of(&self, tags: &Tags) -> bool {
        let mut keys = tags.with_marks().map(|(key, _)| key).chain(self.wanted.keys().map(String::as_str));
        keys.any(|key| self.resets(key, tags.get(key).or(tags.marks().get(key).map(String::as_str))))
    }
}

#[derive(Clone, Debug)]
pub struct Owner {
    pub source: Source,
    /// `None` if an apply leaves the tags alone.
    pub tags: Option<DeclaredTags>,
    /// Only the state has it, so an apply destroys it.
    pub is_dropped: bool,
}

#[derive(Clone, Debug)]
pub struct Wanted {
    pub part: Part,
    pub line: Option<SourceLine>,
    /// It rests on a variable that can be set from outside, and the state does not bear it out.
    pub is_assumed: bool,
}

/// The code may declare more parts than sgtui could work out.
#[derive(Clone, Debug)]
pub struct Doubt {
    /// If they are sure to be for this traffic.
    pub traffic: Option<Traffic>,
    pub line: Option<SourceLine>,
}

#[derive(Clone, Debug)]
pub enum Style {
    /// Inline blocks or a list. An apply removes whatever they do not name.
    Inline,
    /// The same, if a `dynamic` block yields anything. sgtui cannot tell whether it does.
    PerhapsInline,
    /// Inline, but under `ignore_changes`.
    Ignored,
    /// `aws_vpc_security_group_rules_exclusive`, with the rules that it lets stay.
    Exclusive(BTreeSet<RuleId>),
    /// A resource of its own for one part, or for one rule with several peers.
    Separate(Box<Separate>),
}

#[derive(Clone, Debug)]
pub struct Separate {
    pub binding: Binding,
    /// Only the newer types of rule are known by their ID. The others are known by what they allow.
    pub is_known_by_id: bool,
    pub rule_id: Option<RuleId>,
    pub tags: Option<DeclaredTags>,
    pub ignores_changes: bool,
}

/// How a resource in the code stands to the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// It is in the state, or has an `import` block.
    Bound,
    /// An apply creates it.
    New,
    /// The code no longer has it, so an apply destroys it.
    Destroyed,
    /// Whether it exists depends on a value that sgtui cannot be sure of.
    Uncertain,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    /// Tells it from the others of one reading of the code.
    pub number: usize,
    pub source: Source,
    pub style: Style,
    /// Inline rules decide over one direction only.
    pub direction: Option<Direction>,
    pub wanted: Vec<Wanted>,
    /// What the state has. For inline rules that is a copy of whatever was live, hand-made rules included.
    pub recorded: Vec<Part>,
    pub doubts: Vec<Doubt>,
}

impl Declaration {
    pub fn separate(&self) -> Option<&Separate> {
        if let Style::Separate(separate) = &self.style { Some(separate) } else { None }
    }

    pub fn wants(&self, key: &PartKey) -> Option<&Wanted> {
        self.wanted.iter().find(|wanted| wanted.part.key == *key)
    }

    pub fn has_recorded(&self, key: &PartKey) -> bool {
        self.recorded.iter().any(|part| part.key == *key)
    }

    /// What the state lacks was not declared at the last apply, whatever the unknown values were.
    pub fn doubt_about(&self, key: &PartKey) -> Option<&Doubt> {
        if !self.has_recorded(key) {
            return None;
        }
        self.doubts.iter().find(|doubt| doubt.traffic.is_none() || doubt.traffic == key.traffic())
    }

    /// The resource, at the line that has this part.
    pub fn source_of(&self, key: &PartKey) -> Source {
        let line = match self.wants(key) {
            Some(wanted) => wanted.line.clone(),
            None => self.doubt_about(key).and_then(|doubt| doubt.line.clone()),
        };
        Source { line: line.or(self.source.line.clone()), ..self.source.clone() }
    }
}
