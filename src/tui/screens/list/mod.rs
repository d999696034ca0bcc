//! A list or a page on top of the panes: help, audit, usage, history and the like.

mod keys;
pub mod listings;

use std::collections::BTreeSet;

use crate::analysis::audit::Fix;
use crate::engine::{Difference, EditId, RowId, RowRef};
use crate::model::{GroupId, PeerSpec, Rule, RunId};
use crate::present::{Line, plain};
use crate::tui::document::Document;

/// What a line of a list stands for.
#[derive(Clone, Debug)]
pub enum Item {
    Text,
    Group(GroupId),
    Issue { group: GroupId, row: Option<RowId>, fix: Option<Fix> },
    Run(RunId, Vec<Line>),
    Conflict(EditId),
    Difference(Box<Difference>),
    Row(RowRef),
    Elsewhere { region: String, group: GroupId },
    Command(String),
}

#[derive(Clone, Debug)]
pub enum ListKind {
    Page,
    Help,
    Usage(GroupId),
    Audit,
    /// With the rules that are missing.
    Reach(Vec<(GroupId, Rule)>),
    History,
    Run(RunId),
    Conflicts,
    Diff,
    Replace {
        /// The old and the new.
        peers: [PeerSpec; 2],
        keep_old: bool,
    },
    Choice,
}

#[derive(Clone, Debug)]
pub struct Listing {
    pub title: String,
    kind: ListKind,
    document: Document,
    /// One for each line, or none for a page.
    items: Vec<Item>,
    marks: BTreeSet<usize>,
}

impl Listing {
    pub fn page(title: impl Into<String>, kind: ListKind, lines: Vec<Line>) -> Self {
        Self { title: title.into(), kind, document: Document::page(lines), items: Vec::new(), marks: BTreeSet::new() }
    }

    /// Without entries it is a page that says `if_empty`.
    pub fn of(
        title: impl Into<String>,
        kind: ListKind,
        entries: impl IntoIterator<Item = (Line, Item)>,
        if_empty: &str,
    ) -> Self {
        let (lines, items): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        if lines.is_empty() {
            return Self::page(title, ListKind::Page, vec![plain(if_empty)]);
        }
        let first = items.iter().position(|item| !matches!(item, Item::Text)).unwrap_or_default();
        Self { title: title.into(), kind, document: Document::list(lines, first), items, marks: BTreeSet::new() }
    }

    fn item(&self) -> Option<&Item> {
        self.items.get(self.document.cursor?)
    }

    fn can_mark(&self) -> bool {
        matches!(self.kind, ListKind::Replace { .. } | ListKind::Diff)
    }
}
