//! What can lie on top of the two panes. Overlays form a stack, and the top one has the keys.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use tui_textarea::TextArea;

use super::browse::RowRef;
use super::document::Document;
use super::input::{Field, Suggestions};
use crate::analysis::audit::Fix;
use crate::engine::{Conflict, Difference, EditId, RowId};
use crate::model::{Direction, GroupId, PeerSpec, Rule};
use crate::present::Line;
use crate::present::payload::View;
use crate::store::Run;
use crate::workflow::Prepared;

pub enum Overlay {
    Prompt(Box<Prompt>),
    Form(Box<Form>),
    Editor(Box<Editor>),
    List(Box<Listing>),
    Review(Box<Review>),
    /// Asks for the final word on the review below it. With a danger that is typed into the field.
    Confirm(Option<Box<Field>>),
    Running(Box<Running>),
    /// Something is being fetched. Closing this drops the answer.
    Waiting(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PromptKind {
    /// With the query to go back to.
    Search(String),
    Command,
    Reason,
}

pub struct Prompt {
    pub kind: PromptKind,
    pub field: Field,
    pub suggestions: Suggestions,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormField {
    Direction,
    Traffic,
    Peers,
    Description,
    Lifetime,
}

impl FormField {
    pub const ALL: [FormField; 5] = [Self::Direction, Self::Traffic, Self::Peers, Self::Description, Self::Lifetime];
}

pub struct Form {
    pub group: GroupId,
    /// The row being edited; without one the form adds.
    pub row: Option<RowId>,
    pub direction: Direction,
    pub traffic: Field,
    pub peers: Field,
    pub description: Field,
    pub lifetime: Field,
    pub focus: FormField,
    pub suggestions: Suggestions,
    /// What staging would do, or what is wrong.
    pub verdict: Vec<Line>,
}

pub struct Editor {
    pub group: GroupId,
    pub area: TextArea<'static>,
    /// The text and the rules that editing began with.
    pub opened_with: (Vec<String>, Vec<Rule>),
    /// With their lines, counted from zero.
    pub errors: Vec<(usize, String)>,
    pub summary: Line,
    /// Esc was just pressed on changed text.
    pub is_leaving: bool,
}

/// What a line of a list stands for.
#[derive(Clone, Debug)]
pub enum Item {
    Text,
    Group(GroupId),
    Issue { group: GroupId, row: Option<RowId>, fix: Option<Fix> },
    Run(String, Vec<Line>),
    Conflict(Box<Conflict>),
    Difference(Box<Difference>),
    Row(RowRef),
    Elsewhere { region: String, group: GroupId },
    Command(String),
}

#[derive(Clone, Debug)]
pub enum ListKind {
    Page,
    Usage(GroupId),
    Audit,
    /// With the rules that are missing.
    Reach(Vec<(GroupId, Rule)>),
    History,
    Run(String),
    Conflicts,
    Diff,
    Replace {
        new: PeerSpec,
        keep_old: bool,
    },
    Choice,
}

#[derive(Clone, Debug)]
pub struct Listing {
    pub title: String,
    pub kind: ListKind,
    pub document: Document,
    /// One for each line, or none for a page.
    pub items: Vec<Item>,
    pub marks: BTreeSet<usize>,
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
            return Self::page(title, ListKind::Page, vec![crate::present::plain(if_empty)]);
        }
        let first = items.iter().position(|item| !matches!(item, Item::Text)).unwrap_or_default();
        Self { title: title.into(), kind, document: Document::list(lines, first), items, marks: BTreeSet::new() }
    }

    pub fn item(&self) -> Option<&Item> {
        self.items.get(self.document.cursor?)
    }

    pub fn can_mark(&self) -> bool {
        matches!(self.kind, ListKind::Replace { .. } | ListKind::Diff)
    }
}

/// What the user has chosen in a review. It outlives preparing the plan again.
#[derive(Clone, Debug, Default)]
pub struct ReviewChoices {
    pub view: View,
    pub reason: Option<String>,
    pub confirm_within: Option<SignedDuration>,
}

pub struct Review {
    pub prepared: Prepared,
    pub changes: Document,
    /// The edit on each line of `changes`.
    pub edits: Vec<Option<EditId>>,
    pub marks: BTreeSet<usize>,
    pub payloads: Document,
    pub payloads_have_focus: bool,
}

pub enum Phase {
    Sending {
        deferred: usize,
    },
    /// Waits for `keep` or `revert`. Only the process that made the run `counts_down`; others just offer.
    Holding {
        run: Box<Run>,
        field: Box<Field>,
        counts_down: bool,
    },
    Deciding(String),
    Done,
}

pub struct Running {
    pub phase: Phase,
    pub log: Document,
    /// The edits to review next, now that their group exists.
    pub follow_up: Option<crate::engine::Changeset>,
}
