//! Looks up the names in forbidden queries, which can take more than a review reads. It is done only where a name decides.

use std::time::Duration;

use super::paths::isolation_records;
use crate::analysis::policy::{POLICY_UNCHECKED, Policy, UnknownName};
use crate::analysis::{Finding, ReviewContext, Severity};
use crate::engine::ReadSet;
use crate::engine::policy::JudgedEdits;
use crate::model::{Dataset, Snapshot};
use crate::workflow::{Session, load};

const TIME_FOR_NAMES: Duration = Duration::from_secs(15);

/// All that a query can name.
pub fn every_name() -> ReadSet {
    ReadSet::to_edit_any().with([Dataset::AllEntries, Dataset::WorkloadNames])
}

/// A finding for each name that nothing in the account has. The quicker read goes first, and usually settles it.
pub async fn check(session: &Session, mut unknown: Vec<UnknownName>, context: &ReviewContext) -> Vec<Finding> {
    let now = session.now().wall;
    let peers = unknown.iter().filter_map(|unknown| unknown.name.of_group_or_list()).map(str::to_owned).collect();
    let by_name = ReadSet { peers, ..ReadSet::default() }.with([Dataset::Vpcs]);
    for read_set in [by_name, every_name()] {
        if unknown.is_empty() {
            break;
        }
        match read(session, &read_set).await {
            Ok(snapshot) => {
                unknown = unknown.into_iter().filter_map(|name| name.in_snapshot(&snapshot, context, now)).collect();
            }
            Err(cause) => return unknown.iter().map(|name| name.unchecked(Severity::Danger, &cause)).collect(),
        }
    }
    unknown.iter().map(UnknownName::finding).collect()
}

/// What the queries that name an isolated instance will have against the edits, once it is released.
pub async fn check_isolated(session: &Session, edits: &JudgedEdits, context: &ReviewContext) -> Vec<Finding> {
    if isolation_records(session).await.is_ok_and(|records| records.is_empty()) {
        return Vec::new();
    }
    match read(session, &every_name()).await {
        Ok(snapshot) => edits.check_rules_after_release(&snapshot, context, session.now().wall),
        Err(cause) => {
            let message = format!("sgtui cannot check the policy for isolated instances, because {cause}.");
            vec![Finding::new(Severity::Danger, POLICY_UNCHECKED, Policy::as_resource(), message)]
        }
    }
}

async fn read(session: &Session, read_set: &ReadSet) -> Result<Snapshot, String> {
    match tokio::time::timeout(TIME_FOR_NAMES, load::load(session, read_set)).await {
        Ok(answer) => answer.map_err(|failure| format!("the account could not be read: {}", failure.message)),
        Err(_) => Err("AWS did not answer in time".to_owned()),
    }
}
