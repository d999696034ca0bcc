//! Finds out by reading what became of calls, since a reply can be lost or wrong and reads can lag.

use jiff::{SignedDuration, Timestamp};

use super::{Failure, Observer, Progress, Session, Wants};
use crate::engine::{Change, Changeset};
use crate::model::{Snapshot, time};
use crate::store::journal::Journal;
use crate::store::{Event, Run, Step};

/// However long ago a call was sent, one lagging read must not decide that it failed.
const FEWEST_READS: u32 = 4;

/// The run's groups and the `others`, with nothing but their rules.
fn wants(run: &Run, others: &Changeset) -> Wants {
    let named = run.steps.iter().map(|step| match &step.new_group {
        Some(id) => id.to_string(),
        None if step.group.is_staged() => step.group_name.clone(),
        None => step.group.to_string(),
    });
    let also = others.by_group().map(|(id, _)| id).filter(|id| !id.is_staged()).map(ToString::to_string);
    Wants { groups: named.chain(also).collect(), ..Wants::default() }
}

fn confirmation(index: usize, step: &Step, snapshot: &Snapshot) -> Option<Event> {
    if !step.effects.iter().all(|effect| effect.is_visible(&step.group, snapshot)) {
        return None;
    }
    let rule_id = |effect: &Change| match effect {
        Change::Add(rule) => Some(snapshot.group(&step.group)?.rule_with_key(&rule.key)?.id.to_string()),
        _ => None,
    };
    let new_group = step.effects.iter().find_map(|effect| Some(effect.created_group(snapshot)?.id.to_string()));
    Some(Event::Confirmed { step: index, rule_ids: step.effects.iter().map(rule_id).collect(), new_group })
}

impl Session {
    /// Reads until every unsettled step shows or the time is up, and journals those that show.
    /// Returns the last read, which also covers the groups of `edits`.
    pub(super) async fn settle(
        &self,
        journal: &mut Journal,
        edits: &Changeset,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Failure> {
        let pacing = self.aws.pacing;
        let patience = SignedDuration::try_from(pacing.read_back).unwrap_or_default();
        let deadline = time::after(journal.run().last_sent.unwrap_or_default(), patience);
        let mut reads = 0;
        loop {
            observer(Progress::Reading { again: reads > 0 });
            let snapshot = self.load(&wants(journal.run(), edits)).await?;
            reads += 1;
            let unsettled = journal.run().steps.iter().enumerate().filter(|(_, step)| step.is_unsettled());
            let confirmed: Vec<Event> =
                unsettled.filter_map(|(index, step)| confirmation(index, step, &snapshot)).collect();
            if !confirmed.is_empty() {
                journal.record(confirmed)?;
            }
            if !journal.run().steps.iter().any(Step::is_unsettled)
                || (reads >= FEWEST_READS && Timestamp::now() >= deadline)
            {
                return Ok(snapshot);
            }
            tokio::time::sleep(pacing.wait((reads - 1).min(3))).await;
        }
    }
}
