//! The rows of a review's table of edits. Like edits share a row, across accounts too.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use crate::engine::Edit;
use crate::model::Site;
use crate::model::text::count;
use crate::present::wrap;
use crate::present::{Line, Tone, edits, fleet, line, name};
use crate::tui::fit;
use crate::workflow::fleet::FleetPlan;

/// An edit whose addresses reach beyond this column goes on in the next row, so that they show whole at 80 columns.
const WIDEST_EDIT: usize = 66;

/// An edit, with the index of its site's part of the plan.
pub type PlannedEdit = (usize, Edit);

/// One edit, or like edits folded. A row that only continues the one above has the same edits.
pub struct EditRow {
    pub edits: Vec<PlannedEdit>,
    pub resource: Line,
    pub site: Line,
    pub text: Line,
}

/// The edits that read alike, the largest folds first.
pub fn folds(plan: &FleetPlan) -> Vec<Vec<PlannedEdit>> {
    let mut folds: Vec<Vec<PlannedEdit>> = Vec::new();
    let mut positions: HashMap<String, usize> = HashMap::new();
    for (part, prepared) in plan.plans().enumerate() {
        for fold in edits::in_folds(&prepared.merged.changeset, &prepared.snapshot) {
            let mut position = folds.len();
            if plan.parts.len() > 1 {
                position = *positions.entry(edits::fold_key(fold[0], &prepared.snapshot)).or_insert(position);
            }
            if position == folds.len() {
                folds.push(Vec::new());
            }
            folds[position].extend(fold.into_iter().map(|edit| (part, edit.clone())));
        }
    }
    folds.sort_by_key(|fold| fold.len() == 1);
    folds
}

/// Usually one row.
pub fn of_fold(fold: &[PlannedEdit], plan: &FleetPlan, now: Timestamp) -> Vec<EditRow> {
    let Some((first_part, first)) = fold.first() else { return Vec::new() };
    let (member, prepared) = &plan.parts[*first_part];
    let snapshot = &prepared.snapshot;

    let resources: BTreeSet<_> = fold.iter().map(|(part, edit)| (part, edit.change.resource())).collect();
    let mut resource = match resources.len() {
        1 => name(Tone::Plain, snapshot.label_of(&first.change.resource())),
        several => line(Tone::Strong, count(several, first.change.resource().noun())),
    };
    let mut site = if !plan.spread.is_fleet() {
        Line::default()
    } else if fold.iter().all(|(part, _)| part == first_part) {
        fleet::account(&member.name)
    } else {
        line(Tone::Strong, accounts_or_regions(fold, plan))
    };

    let alike: Vec<&Edit> = fold.iter().map(|(_, edit)| edit).collect();
    let text = edits::of_fold(&alike, snapshot, Some(now));
    let texts = if fit::end_of_addresses(&text) > WIDEST_EDIT { wrap(&text, WIDEST_EDIT) } else { vec![text] };
    let row = |text| EditRow {
        edits: fold.to_vec(),
        resource: std::mem::take(&mut resource),
        site: std::mem::take(&mut site),
        text,
    };
    texts.into_iter().map(row).collect()
}

/// Short enough for a narrow column.
fn accounts_or_regions(fold: &[PlannedEdit], plan: &FleetPlan) -> String {
    let sites = || fold.iter().map(|(part, _)| &plan.parts[*part].1.site);
    let accounts: BTreeSet<_> = sites().map(|site| &site.account).collect();
    if accounts.len() > 1 { count(accounts.len(), "account") } else { Site::count(sites()) }
}
