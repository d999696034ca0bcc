//! What a load finds out beside the logs: which rules and interfaces there are, and since when.

use jiff::Timestamp;

use crate::analysis::access_path::AccessPart;
use crate::analysis::flows::ages::{AgeKey, RecordedChanges};
use crate::analysis::flows::hours::{DAY, HOUR, second_of};
use crate::analysis::flows::instant;
use crate::engine::{Change, ReadSet};
use crate::model::{AwsError, Dataset, Failure, GroupId, PrefixListId, Snapshot};
use crate::store::flows::Loader;
use crate::store::trail_event;
use crate::workflow::{Session, Workspace, load};

const RULE_ACTIONS: [&str; 3] =
    ["AuthorizeSecurityGroupIngress", "AuthorizeSecurityGroupEgress", "ModifySecurityGroupRules"];
const LIST_ACTION: &str = "ModifyManagedPrefixList";
const TRAIL_RETENTION: u32 = 90 * DAY;
/// Events arrive late, so this much of what was read is read again.
const OVERLAP: u32 = HOUR;
const MOST_PAGES: usize = 40;

/// How to find the age of a rule that no earlier load has dated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleAgeSource {
    CloudTrail,
    /// The user has said that the rules are older than the logs.
    AssumeOld,
}

/// The rules and interfaces at the time of a load, and when they were changed.
pub struct Inventory {
    pub snapshot: Snapshot,
    changes: RecordedChanges,
    /// Why CloudTrail could not be read.
    trail_failure: Option<String>,
    now: u32,
}

/// Records of CloudTrail, each with its time.
#[derive(Default)]
struct TrailRecords {
    records: Vec<(Timestamp, String)>,
    /// If there were too many to read them all, the time from which they are complete.
    cut_at: Option<Timestamp>,
}

impl Inventory {
    /// `trail_read_at` is when an earlier load last read CloudTrail.
    pub async fn take(
        session: &Session,
        workspace: &Workspace,
        dating: RuleAgeSource,
        trail_read_at: Option<u32>,
    ) -> Result<Self, Failure> {
        let now = second_of(session.now().wall);
        let since = trail_read_at.map(|read_at| instant(read_at.saturating_sub(OVERLAP)));
        let read_set = ReadSet::rules().with([Dataset::Interfaces, Dataset::PrefixLists]);
        let mut trail = TrailRecords::default();
        let asks_cloudtrail = dating == RuleAgeSource::CloudTrail && !session.options.source.is_snapshot();
        let actions = if asks_cloudtrail { &RULE_ACTIONS[..] } else { &[] };

        let (snapshot, mut looked_up) =
            tokio::join!(load::load(session, &read_set), trail.look_up(session, actions, since));
        let snapshot = snapshot?;
        let has_own_lists = snapshot.lists().any(|list| !list.is_aws() && list.entries.is_read());
        if asks_cloudtrail && looked_up.is_ok() && has_own_lists {
            looked_up = trail.look_up(session, &[LIST_ACTION], since).await;
        }

        let mut changes = RecordedChanges::default();
        note_journals(workspace, &mut changes);
        trail.note(&snapshot, &mut changes);
        let trail_failure = match looked_up {
            Err(error) => Some(error.message),
            Ok(()) if dating == RuleAgeSource::AssumeOld => {
                changes.complete_since = Some(0);
                None
            }
            Ok(()) if !asks_cloudtrail => Some("a snapshot has no history".to_owned()),
            Ok(()) => {
                let oldest = since.map_or(0, second_of).max(now.saturating_sub(TRAIL_RETENTION));
                changes.complete_since = Some(trail.cut_at.map_or(oldest, second_of));
                changes.trail_read_at = Some(now);
                None
            }
        };

        // A snapshot shows that its rules were there when it was taken.
        let now = snapshot.taken_at.map_or(now, second_of).min(now);
        Ok(Self { snapshot, changes, trail_failure, now })
    }

    /// Hands the inventory to the loader. Returns notes on what could not be found out.
    pub fn enrol(self, loader: &mut Loader) -> Vec<String> {
        loader.record_inventory(&self.snapshot, &self.changes, self.now);

        let mut notes = Vec::new();
        if let Some(cause) = self.snapshot.interfaces.failure() {
            notes.push(format!(
                "the interfaces could not be read, so their groups are not kept for when they have gone: {cause}"
            ));
        }
        if let Some(cause) = self.trail_failure
            && loader.ages().subjects.values().any(|age| !age.is_dated && age.since == self.now)
        {
            notes.push(format!(
                "CloudTrail could not be read, so sgtui cannot tell a new rule from an idle one until it has watched the \
                 rules for 7 days. If they are older than the logs, load again with --assume-old-rules. The cause: {cause}"
            ));
        }
        notes
    }
}

impl TrailRecords {
    async fn look_up(&mut self, session: &Session, actions: &[&str], since: Option<Timestamp>) -> Result<(), AwsError> {
        for action in actions {
            let (records, is_complete) = session.aws.trail(action, since, MOST_PAGES).await?;
            if !is_complete {
                let oldest = records.last().map_or(session.now().wall, |(time, _)| *time);
                self.cut_at = self.cut_at.max(Some(oldest));
            }
            self.records.extend(records);
        }
        Ok(())
    }

    fn note(&self, snapshot: &Snapshot, changes: &mut RecordedChanges) {
        for (time, record) in &self.records {
            let Some(id) = trail_event::subject(record) else { continue };
            let Some(group) = snapshot.group(&GroupId::new(&id)) else {
                changes.note_list(&PrefixListId::new(id), second_of(*time));
                continue;
            };
            for audit_event in trail_event::audit_events(record, group) {
                let live = audit_event.rule_id.as_ref().and_then(|id| group.rule(id));
                let live_rule = live.map(|live| &live.rule);
                if let Some(rule) = live_rule.or(audit_event.rule.as_ref()) {
                    changes.note(AgeKey::rule(&group.id, &rule.key), second_of(audit_event.event.time));
                }
            }
        }
    }
}

/// Notes this machine's own changes, because CloudTrail lacks the last few minutes and may be denied.
fn note_journals(workspace: &Workspace, changes: &mut RecordedChanges) {
    for run in workspace.history().flatten() {
        for step in &run.steps {
            for landed in step.landed() {
                note_change(&landed.change, second_of(step.answered_at), changes);
            }
        }
    }
}

fn note_change(change: &Change, second: u32, changes: &mut RecordedChanges) {
    for part in change.parts_added() {
        match &part {
            AccessPart::Rule { group, rule } => changes.note(AgeKey::rule(group, &rule.key), second),
            AccessPart::Entry { list, .. } => changes.note_list(list, second),
            AccessPart::Attachment { interface, group } => changes.note(AgeKey::attachment(interface, group), second),
            AccessPart::Deny { .. } => {}
        }
    }
}
