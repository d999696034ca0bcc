//! The reads about what is temporary. A review only mentions their results, so it does not wait long for them.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::timeout;

use crate::aws::Aws;
use crate::engine::{GroupsToRead, ReadSet};
use crate::model::{Dataset, ExpiryJob, Known, TaggedAsTemporary};

const TIME_LIMIT: Duration = Duration::from_secs(2);

/// Leaves out what the rest of the read has anyway.
pub async fn tagged(aws: &Aws, read_set: &ReadSet) -> TaggedAsTemporary {
    if !read_set.has(Dataset::Temporary) {
        return TaggedAsTemporary::default();
    }
    let rules = async {
        if matches!(read_set.groups, GroupsToRead::All) {
            return None;
        }
        timeout(TIME_LIMIT, aws.temporary_rules()).await.ok()?.ok()
    };
    let acls = async {
        if read_set.has(Dataset::Acls) {
            return None;
        }
        timeout(TIME_LIMIT, aws.acls_with_blocks()).await.ok()?.ok()
    };
    let (rules, acls) = tokio::join!(rules, acls);
    TaggedAsTemporary { rules: rules.unwrap_or_default(), acls: acls.unwrap_or_default() }
}

pub async fn expiry_job(aws: &Aws, read_set: &ReadSet, now: Timestamp) -> Known<ExpiryJob> {
    if !read_set.has(Dataset::ExpiryJob) {
        return Known::Unread;
    }
    match timeout(TIME_LIMIT, aws.expiry_job(now)).await {
        Ok(answer) => Known::from(answer),
        Err(_) => Known::Failed("AWS did not answer in time".into()),
    }
}
