//! The oracle's part for what the user meant: which run a bare `undo` takes back, and what a later `apply` sends.

use std::collections::BTreeSet;

use serde_json::Value;

use super::oracle::{CommandExit, RunStyle, WriteAuthor, items, state};
use crate::demo::FakeRegion;

/// One plan that was sent.
struct Act {
    /// The number of the last run before it.
    previous_run: u64,
    /// It was not sent by `expire`.
    is_the_users: bool,
    state_before: BTreeSet<String>,
    has_changed_anything: bool,
    has_succeeded: bool,
    /// No watchdog, colleague or later act has written since it began.
    is_the_last_to_write: bool,
}

#[derive(Default)]
pub struct Acts {
    /// Oldest first.
    sent: Vec<Act>,
    /// The user has staged something that no run has taken up.
    pub has_staged_by_hand: bool,
}

impl Acts {
    pub fn begins(&mut self, previous_run: u64, style: RunStyle, region: &FakeRegion) {
        if let Some(last) = self.sent.last_mut() {
            last.is_the_last_to_write = false;
        }
        self.sent.push(Act {
            previous_run,
            is_the_users: style != RunStyle::Unread,
            state_before: state(region),
            has_changed_anything: false,
            has_succeeded: false,
            is_the_last_to_write: true,
        });
    }

    pub fn sees(&mut self, writer: WriteAuthor, before: &FakeRegion, after: &FakeRegion) {
        let Some(act) = self.sent.last_mut() else { return };
        if writer != WriteAuthor::Sender {
            act.is_the_last_to_write = false;
        } else if !act.has_changed_anything {
            act.has_changed_anything = state(before) != state(after);
        }
    }

    /// The state before an isolation may have groups that are never kept, and a release leaves those out.
    pub fn expects_no_state_from_its_undo(&mut self) {
        if let Some(act) = self.sent.last_mut() {
            act.is_the_last_to_write = false;
        }
    }

    pub fn ends(&mut self, exit: CommandExit) {
        if let Some(act) = self.sent.last_mut() {
            act.has_succeeded = exit == CommandExit::Success;
        }
    }

    /// A bare `undo` has chosen this run. Returns the state that it must lead to, if nothing has come in between.
    pub fn check_undo_of(&self, run: u64) -> Option<BTreeSet<String>> {
        let position = self.sent.iter().rposition(|act| act.previous_run < run).unwrap();
        let act = &self.sent[position];
        assert!(act.is_the_users, "a bare undo takes back run {run}, which expire made");
        let mut later = self.sent[position + 1..].iter();
        let passes_one_over = later.any(|later| later.is_the_users && later.has_changed_anything);
        assert!(!passes_one_over, "a bare undo takes back run {run}, although the user has changed something since");
        (act.has_succeeded && act.is_the_last_to_write).then(|| act.state_before.clone())
    }
}

/// The user has staged nothing but a new group, so whatever runs have left over must stay out of this review.
pub fn check_only_creates_a_group(review: &Value) {
    let changes: Vec<&Value> = items(review, "changes").iter().map(|change| &change["kind"]).collect();
    let calls: Vec<&Value> = items(review, "calls").iter().map(|call| &call["action"]).collect();
    assert!(changes == ["create_group"] && calls == ["CreateSecurityGroup"], "more rides along: {}", review["changes"]);
}
