//! Keys in lists and pages.

use super::{Update, toggle};
use crate::analysis::audit::Fix;
use crate::engine::{RowId, Side, merge, restoration};
use crate::present::as_text;
use crate::tui::keymap::{Action, Motion};
use crate::tui::listings;
use crate::tui::message::Effect;
use crate::tui::overlay::{Item, ListKind, Listing, Overlay};

impl Update<'_> {
    pub(super) fn show_conflicts(&mut self) {
        let conflicts = merge(&self.state.account.changeset, self.state.snapshot()).conflicts;
        self.show(listings::conflicts(&conflicts, self.state.snapshot()));
    }

    pub(super) fn list_action(&mut self, mut listing: Box<Listing>, action: Action) {
        let (item, cursor) =
            (listing.item().cloned().unwrap_or(Item::Text), listing.document.cursor.unwrap_or_default());
        let mut above = None;
        match (action, listing.kind.clone(), item) {
            (Action::Move(motion), ..) => listing.document.travel(motion),
            (Action::Mark, ..) if listing.can_mark() => {
                toggle(&mut listing.marks, cursor);
                listing.document.travel(Motion::Down);
            }
            (Action::MarkAll, ..) if listing.can_mark() => {
                listing.marks = (0..listing.items.len()).filter(|_| listing.marks.is_empty()).collect()
            }
            (Action::Copy, _, Item::Run(id, summary)) => {
                self.copy(&format!("the summary of run {id}"), as_text(&summary))
            }
            (Action::Copy, ..) => self.copy("the text", as_text(&listing.document.lines)),
            (Action::Open, _, Item::Group(group)) => {
                above = self.state.snapshot().group(&group).map(|group| listings::usage(group, self.state.snapshot()))
            }
            (Action::Open, ListKind::Usage(group), _) => return self.leave_for(&group, None),
            (Action::Open, _, Item::Issue { group, row, .. }) => return self.leave_for(&group, row),
            (Action::Open, _, Item::Difference(difference))
                if self.state.snapshot().group(&difference.group).is_some() =>
            {
                return self.leave_for(&difference.group, None);
            }
            (Action::Open, _, Item::Run(id, summary)) => {
                above = Some(Listing::page(format!("Run {id}"), ListKind::Run(id), summary))
            }
            (Action::Open, _, Item::Command(command)) => return self.run_command(&command),
            (Action::Open, _, Item::Elsewhere { region, group }) => {
                self.state.wanted_group = Some(group.to_string());
                return self.switch_to(self.state.options.in_region(&region));
            }
            (Action::Open, ListKind::Replace { new, keep_old }, _) => {
                let (my_ip, ticked) =
                    (self.state.known_ip(), listing.marks.iter().filter_map(|index| listing.items.get(*index)));
                let mut rows = ticked.filter_map(|item| if let Item::Row(row) = item { Some(row) } else { None });
                if self.stage(|stager| {
                    rows.try_for_each(|(group, row)| stager.replace_peer(group, row, &new, keep_old, my_ip))
                }) {
                    return;
                }
            }
            (Action::Open, ListKind::Page, _) => return,
            (Action::Fix, _, Item::Issue { group, fix: Some(Fix::EditRule(id)), .. }) => {
                self.go_to(&group, Some(RowId::Live(id)));
                self.open(Overlay::List(listing));
                return self.open_form(Action::Edit);
            }
            (Action::Fix, _, Item::Issue { group, fix: Some(fix), .. }) => {
                let is_staged = self.stage(|stager| stager.fix(&group, &fix));
                if is_staged {
                    listing.marks.insert(cursor);
                    listing.document.travel(Motion::Down);
                }
            }
            (Action::Fix, ListKind::Reach(missing), _) => {
                let is_staged =
                    self.stage(|stager| missing.iter().try_for_each(|(group, rule)| stager.add(group, rule.clone())));
                if is_staged {
                    return missing
                        .last()
                        .into_iter()
                        .for_each(|(group, rule)| self.leave_for(group, Some(RowId::Added(rule.key.clone()))));
                }
            }
            (Action::Fix, ListKind::Diff, _) => self.restore(&listing, cursor),
            (Action::UndoRun, _, Item::Run(id, _)) | (Action::UndoRun, ListKind::Run(id), _) => {
                self.state.overlays.clear();
                return self.wait_for("Reading the run's groups", Effect::StageUndo(Some(id)));
            }
            (Action::Mine | Action::Theirs, _, Item::Conflict(conflict)) => {
                let side = if action == Action::Mine { Side::Mine } else { Side::Theirs };
                match conflict.resolve(side, &self.state.account.changeset) {
                    Ok(changeset) => _ = self.replace_changeset(changeset),
                    Err(problem) => self.complain(problem),
                }
                if !merge(&self.state.account.changeset, self.state.snapshot()).conflicts.is_empty() {
                    self.show_conflicts();
                }
                return;
            }
            _ => {}
        }
        self.open(Overlay::List(listing));
        above.into_iter().for_each(|listing| self.show(listing));
    }

    fn leave_for(&mut self, group: &crate::model::GroupId, row: Option<RowId>) {
        self.state.overlays.clear();
        self.go_to(group, row);
    }

    /// Stages taking back the marked differences, or else the one under the cursor.
    fn restore(&mut self, listing: &Listing, cursor: usize) {
        let chosen = listing.items.iter().enumerate().filter(|(index, _)| {
            if listing.marks.is_empty() { *index == cursor } else { listing.marks.contains(index) }
        });
        let differences: Vec<_> = chosen
            .filter_map(|(_, item)| if let Item::Difference(found) = item { Some((**found).clone()) } else { None })
            .collect();
        let edits = restoration(&differences, self.state.snapshot(), self.state.now);
        self.stage(|stager| {
            stager.include(&edits);
            Ok(())
        });
    }
}
