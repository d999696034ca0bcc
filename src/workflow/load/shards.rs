//! Reads rules a batch of groups at a time, on every core.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::aws::Aws;
use crate::model::{AwsError, GroupId, LiveRule};

/// Small shards answer quickly. Once half the burst is spent, larger ones keep the rate limit from setting the pace.
const RULES_PER_SHARD: usize = 2500;
const RULES_PER_LATE_SHARD: usize = 10_000;
pub const SHARDS_AT_ONCE: usize = 8;
const EARLY_SHARDS: u32 = 40;

/// The rules of one batch of groups.
type RuleShard = Result<HashMap<GroupId, Vec<LiveRule>>, AwsError>;

/// The requests for rules that are on their way.
pub struct RuleShards {
    aws: Arc<Aws>,
    tasks: JoinSet<RuleShard>,
    requested: BTreeSet<GroupId>,
    slots: Arc<Semaphore>,
    spawned: u32,
}

impl RuleShards {
    pub fn new(aws: &Arc<Aws>) -> Self {
        let slots = Arc::new(Semaphore::new(SHARDS_AT_ONCE));
        Self { aws: Arc::clone(aws), tasks: JoinSet::new(), requested: BTreeSet::new(), slots, spawned: 0 }
    }

    /// Asks for the rules of the groups that have not been asked for yet. Each comes with its expected number of rules.
    pub fn request(&mut self, groups: impl Iterator<Item = (GroupId, usize)>) {
        let mut batch = Vec::new();
        let mut batch_rules = 0;
        for (id, rule_count) in groups {
            if self.requested.insert(id.clone()) {
                batch.push(id);
                batch_rules += rule_count;
            }
            let most_rules = if self.spawned < EARLY_SHARDS { RULES_PER_SHARD } else { RULES_PER_LATE_SHARD };
            if batch_rules >= most_rules || batch.len() == Aws::FILTER_VALUES {
                self.spawn(std::mem::take(&mut batch));
                batch_rules = 0;
            }
        }
        if !batch.is_empty() {
            self.spawn(batch);
        }
    }

    /// The next shard to arrive, or `None` if none is on its way.
    pub async fn next(&mut self) -> Option<RuleShard> {
        match self.tasks.join_next().await? {
            Ok(shard) => Some(shard),
            Err(failed) => std::panic::resume_unwind(failed.into_panic()),
        }
    }

    fn spawn(&mut self, groups: Vec<GroupId>) {
        let aws = Arc::clone(&self.aws);
        let slots = Arc::clone(&self.slots);
        self.spawned += 1;
        self.tasks.spawn(async move {
            let _slot = slots.acquire().await;
            aws.rules(&groups).await
        });
    }
}
