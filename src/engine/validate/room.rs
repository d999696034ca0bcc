//! The advice for a group that would be over its quota. It names only what would work, and first what loses nothing.

use std::collections::HashSet;

use super::Checks;
use crate::analysis::quota;
use crate::engine::stage::compact::{CompactOptions, room_used_after};
use crate::engine::{Change, OwnWrites, Stager, StagingContext};
use crate::model::{Direction, FOLLOWS_TAG, Group, PrefixList, ResourceId, Rule};

const HIGHER_QUOTA: &str = "ask AWS for a higher quota of rules per security group";

impl Checks<'_> {
    /// `group` is as the edits would leave it.
    pub(super) fn how_to_make_room(&self, group: &Group, direction: Direction, limit: u32) -> String {
        let name = self.snapshot.group_label(&group.id);
        let used = quota::fullest(group.plain_rules(), direction, self.projected);
        let rules = group.plain_rules().filter(|rule| rule.key.direction == direction);
        let lists: Vec<&PrefixList> =
            rules.filter_map(|rule| self.projected.prefix_list(rule.key.peer.prefix_list()?)).collect();

        let can_shrink_enough = |list: &&&PrefixList| {
            let is_editable = list.entries.is_read() && list.why_read_only(self.caller()).is_none();
            let spare = list.size().saturating_sub(entries_of(list));
            is_editable && used.saturating_sub(spare) <= limit
        };
        if let Some(list) = lists.iter().find(can_shrink_enough) {
            return format!(
                "To make it fit, stage `prefix-list resize {} {}` as well as this edit, and apply both.",
                list.name,
                entries_of(list)
            );
        }
        if let Some(list) = lists.iter().find(|list| !list.is_aws() && list.size() > limit) {
            return format!(
                "The prefix list {} is too large for any group. Split it into smaller lists for separate groups, or {HIGHER_QUOTA}.",
                list.name
            );
        }

        let second_group =
            format!("Put some of the rules in a second group on the same interfaces, or {HIGHER_QUOTA}.");
        let widening = if let Some(room) = self.room_for_a_source(group, direction, limit) {
            (room > 0).then(|| format!("follow --fit {room}"))
        } else if self.fits_after(group, direction, limit, None) {
            return format!(
                "To make it fit, stage `compact {name}` as well as this edit, and apply both. That merges rules and allows exactly the same traffic."
            );
        } else {
            self.fits_after(group, direction, limit, Some(limit as usize))
                .then(|| format!("compact {name} --fit {limit}"))
        };
        match widening {
            Some(command) => {
                format!("{second_group} As a last resort, `{command}` fits, but lets in other addresses too.")
            }
            None => second_group,
        }
    }

    /// Whether the group would be within its quota after `compact`, with this `--fit`.
    fn fits_after(&self, group: &Group, direction: Direction, limit: u32, fit: Option<usize>) -> bool {
        let own = OwnWrites::default();
        let stager = Stager::new(StagingContext {
            snapshot: self.snapshot,
            staged: self.changeset,
            review_context: self.review_context,
            own: &own,
            now: self.now,
            my_ip: None,
        });
        let how = CompactOptions { fit, merges_descriptions: false };
        room_used_after(stager, &group.id, direction, how).is_some_and(|used| used <= limit)
    }

    /// If it is a followed source that fills the group: how many rules the other rules leave for it.
    fn room_for_a_source(&self, group: &Group, direction: Direction, limit: u32) -> Option<u32> {
        let followed =
            || self.changeset.edits().filter(|edit| edit.origin.is_added_by_a_source()).map(|edit| &edit.change);
        let label = followed()
            .filter(|change| change.resource().group() == Some(&group.id))
            .find_map(|change| change.after()?.tags.get(FOLLOWS_TAG));
        let lists: HashSet<ResourceId> =
            followed().map(Change::resource).filter(|resource| resource.list().is_some()).collect();
        let follows = |rule: &Rule| {
            label.is_some_and(|label| rule.tags.get(FOLLOWS_TAG) == Some(label))
                || rule.key.peer.resource().is_some_and(|peer| lists.contains(&peer))
        };
        if !group.plain_rules().any(follows) {
            return None;
        }
        let others = group.plain_rules().filter(|rule| !follows(rule));
        Some(limit.saturating_sub(quota::fullest(others, direction, self.projected)))
    }
}

/// The smallest size that the list can have.
fn entries_of(list: &PrefixList) -> u32 {
    u32::try_from(list.nets().len()).unwrap_or(u32::MAX).max(1)
}
