//! Edits the code until it agrees with AWS.
//!
//! For each [`drift`], [`inline`] and [`separate`] propose edits. None is trusted: the code is read again with the edit
//! in it, and the edit stands only if that one drift has gone and nothing else has changed. So a value that other rules
//! share, or a list whose order matters, is left to the user.

mod advice;
mod claims;
mod dangling;
mod drift;
mod fields;
mod inline;
mod selection;
mod separate;
mod text;

use std::collections::{BTreeMap, BTreeSet};

pub use advice::ManualStep;
pub use claims::{Claims, Imports, OtherCode};
use drift::{Drift, DriftKind};
pub use selection::Selection;
use selection::Treatment;
use text::TextEdit;

use super::code::{Module, Project};
use super::reading::{self, Home, Reading, Syntax};
use super::render::string_literal;
use crate::analysis::ownership::{Declaration, NextApply, Part, PartKey};
use crate::model::{ResourceId, Snapshot};

/// Some parts, each with its resource.
pub type Scope = BTreeSet<(ResourceId, PartKey)>;

pub struct Backport {
    pub project: Project,
    /// By their index in the project.
    pub changed_files: Vec<usize>,
    pub manual_steps: Vec<ManualStep>,
    /// What is not meant to stay, and so was left out.
    pub left_out: Vec<String>,
    /// What the patch makes last, although this user did not make it.
    pub adopted: Vec<String>,
}

/// One way to mend a drift.
type Proposal = Vec<TextEdit>;

/// The code at one stage of the work.
struct Draft<'a> {
    project: Project,
    reading: Reading,
    snapshot: &'a Snapshot,
    drifts: Vec<Drift>,
}

pub fn backport(project: Project, selection: &Selection) -> Backport {
    let snapshot = selection.snapshot;
    let original = Draft::new(project, snapshot);
    let is_due =
        |draft: &Draft, drift: &Drift| matches!(selection.treatment(drift, &draft.reading.ownership), Treatment::Patch);

    let mut draft = original.with_mends(&is_due);
    // Taking the old form of a rule out of the code without putting the new form in would leave neither.
    let unmended: Vec<Drift> = draft.drifts.iter().filter(|drift| is_due(&draft, drift)).cloned().collect();
    let is_half_an_edit = |drift: &Drift| unmended.iter().any(|new| new.may_replace(drift));
    if original.drifts.iter().any(is_half_an_edit) {
        draft = original.with_mends(&|draft, drift| is_due(draft, drift) && !is_half_an_edit(drift));
    }

    let (manual_steps, left_out) = draft.leftovers(selection);
    let remaining: Scope = draft.drifts.iter().map(Drift::id).collect();
    let is_adopted = |drift: &&Drift| {
        drift.kind == DriftKind::Undeclared && !remaining.contains(&drift.id()) && !selection.claims.is_own(drift)
    };
    let adopted = original.drifts.iter().filter(is_adopted).map(|drift| drift.label(snapshot)).collect();
    let is_changed = |index: &usize| original.project.files[*index].text != draft.project.files[*index].text;
    let changed_files = (0..draft.project.files.len()).filter(is_changed).collect();
    Backport { project: draft.project, changed_files, manual_steps, left_out, adopted }
}

impl<'a> Draft<'a> {
    fn new(project: Project, snapshot: &'a Snapshot) -> Self {
        let reading = reading::with_syntax(&project);
        let drifts = drift::find(&reading.ownership, snapshot);
        Self { project, reading, snapshot, drifts }
    }

    /// The steps for the user, and what is left out on purpose.
    fn leftovers(&self, selection: &Selection) -> (Vec<ManualStep>, Vec<String>) {
        let ownership = &self.reading.ownership;
        let resources: BTreeSet<&ResourceId> = ownership.resources().filter(|own| selection.concerns(own)).collect();
        let mut steps: Vec<ManualStep> =
            resources.into_iter().filter_map(|resource| self.advice_on_destruction(resource)).collect();
        let mut left_out = Vec::new();
        for drift in &self.drifts {
            if ownership.owner(&drift.resource).is_some_and(|owner| owner.is_dropped) {
                continue;
            }
            if selection.is_asked(drift, ownership)
                && let Some(step) = self.advice_on_renaming(drift)
            {
                steps.push(step);
                continue;
            }
            match selection.treatment(drift, ownership) {
                Treatment::Ignore => {}
                Treatment::Patch if self.is_old_form_of_an_edit(drift) => {}
                Treatment::Patch => steps.push(self.advice(drift)),
                Treatment::MayAwaitAnApply => steps.push(self.advice_on_pending(drift)),
                Treatment::OfOtherCode(owner) => steps.push(self.advice_on_other_owner(drift, owner)),
                Treatment::BesideTheRun => steps.push(self.advice_on_other_drift(drift)),
                Treatment::LeaveOutAsTemporary(why) => {
                    left_out.push(format!("{} is left out, because {why}", drift.label(self.snapshot)));
                }
            }
        }
        (steps, left_out)
    }

    /// The code with every drift mended that is due and that can be.
    fn with_mends(&self, is_due: &dyn Fn(&Draft, &Drift) -> bool) -> Self {
        let mut draft = Self::new(self.project.clone(), self.snapshot);
        let mut tried = BTreeSet::new();
        loop {
            let others: Vec<&Drift> = draft.drifts.iter().filter(|other| is_due(&draft, other)).collect();
            let mut untried = others.iter().filter(|drift| !tried.contains(&(drift.id(), drift.next_apply)));
            let Some(first) = untried.next() else { return draft };
            // The new form of an edited rule goes beside the old one, so it comes first.
            let new_form = untried.find(|new| new.may_replace(first) && draft.old_form_of(new).is_some());
            let drift = *new_form.unwrap_or(first);
            tried.insert((drift.id(), drift.next_apply));
            if let Some(better) = draft.mended(drift, &others) {
                draft = better;
            }
        }
    }

    /// `due` are all the drifts that are to be mended, since one edit may mend two.
    fn mended(&self, drift: &Drift, due: &[&Drift]) -> Option<Self> {
        if drift.next_apply == NextApply::Unknown {
            return None;
        }
        let mut proposals = self.inline_proposals(drift, due);
        proposals.extend(self.separate_proposals(drift));
        let mut fallback = None;
        for proposal in proposals {
            let Some(next) = text::applied(&self.project, proposal).map(|project| Self::new(project, self.snapshot))
            else {
                continue;
            };
            if !next.improves_on(self, drift) {
                continue;
            }
            if next.groups_rules_as_the_provider_does(&drift.resource) {
                return Some(next);
            }
            fallback.get_or_insert(next);
        }
        fallback
    }

    fn improves_on(&self, earlier: &Self, mended: &Drift) -> bool {
        let outcomes: BTreeMap<_, _> = earlier.drifts.iter().map(|drift| (drift.id(), drift.next_apply)).collect();
        let is_no_worse = |drift: &Drift| {
            if drift.id() == mended.id() {
                // A rule that is imported again may still differ in its description.
                mended.next_apply == NextApply::Fails && drift.next_apply == NextApply::Reverts
            } else {
                outcomes.get(&drift.id()) == Some(&drift.next_apply)
            }
        };
        // A module can serve other accounts too, whose rules the snapshot does not have.
        let is_elsewhere_unchanged = self.wanted_beyond(&mended.resource) == earlier.wanted_beyond(&mended.resource);
        self.drifts.iter().all(is_no_worse) && is_elsewhere_unchanged && !self.has_dangling_reference(earlier, mended)
    }

    fn wanted_beyond(&self, excepted: &ResourceId) -> BTreeSet<(&ResourceId, &Part)> {
        let ownership = &self.reading.ownership;
        let mut parts = BTreeSet::new();
        for resource in ownership.resources().filter(|resource| *resource != excepted) {
            let wanted = ownership.declarations(resource).iter().flat_map(|declaration| &declaration.wanted);
            parts.extend(wanted.map(|wanted| (resource, &wanted.part)));
        }
        parts
    }

    fn declaration(&self, drift: &Drift) -> Option<(&Declaration, &Syntax)> {
        let declaration = self.reading.ownership.declarations(&drift.resource).get(drift.declaration?)?;
        Some((declaration, self.syntax_of(declaration)?))
    }

    /// The resource of its own that a rule had before someone edited it.
    fn old_form_of(&self, new: &Drift) -> Option<&Home> {
        let mut old_forms: Vec<&Drift> = self.drifts.iter().filter(|old| new.may_replace(old)).collect();
        old_forms.sort_by_key(|old| !new.shares_a_peer_with(old));
        let mut declarations = old_forms.into_iter().filter_map(|old| self.declaration(old));
        declarations.find(|(declaration, _)| declaration.separate().is_some()).map(|(_, syntax)| &syntax.home)
    }

    /// The advice for the rule's new form covers it.
    fn is_old_form_of_an_edit(&self, drift: &Drift) -> bool {
        let is_new_form = |other: &Drift| {
            other.kind == DriftKind::Differs
                && other.resource == drift.resource
                && other.declaration == drift.declaration
        };
        let has_one_part =
            self.declaration(drift).is_some_and(|(own, _)| own.separate().is_some() && own.wanted.len() == 1);
        drift.kind == DriftKind::Missing && has_one_part && self.drifts.iter().any(is_new_form)
    }

    fn syntax_of(&self, declaration: &Declaration) -> Option<&Syntax> {
        self.reading.syntax[declaration.number].as_ref()
    }

    fn home_of(&self, resource: &ResourceId) -> Option<&Home> {
        self.reading.homes.iter().find(|(own, _)| own == resource).map(|(_, home)| home)
    }

    fn module_of(&self, home: &Home) -> Option<&Module> {
        let file = home.block.span.file;
        self.project.modules.iter().find(|module| module.files.contains(&file)).map(|module| &**module)
    }

    /// A reference for use within `home`'s block. Two groups that refer to each other would be a cycle, so that gets the ID.
    fn name_within(&self, home: &Home, id: &str) -> String {
        let closes_a_cycle =
            |symbol: &str| self.module_of(home).is_none_or(|module| module.depends_on(symbol, &home.block.symbol()));
        let mut references = self.reading.references.iter();
        let found = references.find(|own| {
            own.id == id && own.root == home.root && own.scope == home.scope && !closes_a_cycle(&own.symbol)
        });
        found.map_or_else(|| string_literal(id), |reference| reference.expression.clone())
    }
}
