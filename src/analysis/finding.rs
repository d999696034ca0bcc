//! The result of one check.

use std::fmt;

use super::explanation::Explanation;
use crate::model::{ResourceId, Rule};

/// Most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Blocks the plan.
    Error,
    /// Needs explicit consent.
    Danger,
    Warning,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Error => "error",
            Self::Danger => "danger",
            Self::Warning => "warning",
        })
    }
}

/// Something that a check found wrong with a resource, or with one of its rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub severity: Severity,
    /// Stable: scripts match on it.
    pub code: &'static str,
    pub resource: ResourceId,
    pub rule: Option<Rule>,
    /// The cause and what to do.
    pub message: String,
}

impl Finding {
    // The codes that other parts of the program treat specially.
    pub const CONFLICT: &'static str = "conflict";
    pub const NO_DESCRIPTION: &'static str = "no-description";
    pub const OVERDUE: &'static str = "overdue";

    pub fn new(
        severity: Severity,
        code: &'static str,
        resource: impl Into<ResourceId>,
        message: impl Into<String>,
    ) -> Self {
        debug_assert!(Explanation::of(code).is_some(), "{code} is missing from assets/findings.toml");
        Self { severity, code, resource: resource.into(), rule: None, message: message.into() }
    }

    pub fn on(self, rule: &Rule) -> Self {
        Self { rule: Some(rule.clone()), ..self }
    }

    pub fn is_conflict(&self) -> bool {
        self.code == Self::CONFLICT
    }

    pub fn is_missing_description(&self) -> bool {
        self.code == Self::NO_DESCRIPTION
    }

    pub fn is_overdue(&self) -> bool {
        self.code == Self::OVERDUE
    }
}
