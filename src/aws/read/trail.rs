//! CloudTrail's record of the calls of the last 90 days.

use aws_sdk_cloudtrail::types::{LookupAttribute, LookupAttributeKey};
use aws_smithy_types::DateTime;
use jiff::Timestamp;

use crate::aws::Aws;
use crate::aws::retry::Need;
use crate::model::{AwsError, ErrorKind};

const PAGE_SIZE: i32 = 50;

impl Aws {
    /// The records of a group by its ID, or of an action by its name: each with its time, newest first. It says whether
    /// they are all, or only the first pages.
    pub async fn trail(
        &self,
        value: &str,
        since: Option<Timestamp>,
        most_pages: usize,
    ) -> Result<(Vec<(Timestamp, String)>, bool), AwsError> {
        let key =
            if value.starts_with("sg-") { LookupAttributeKey::ResourceName } else { LookupAttributeKey::EventName };
        let attribute = LookupAttribute::builder().attribute_key(key).attribute_value(value).build();
        let lookup = self
            .cloudtrail
            .lookup_events()
            .lookup_attributes(attribute.map_err(|error| AwsError::new(ErrorKind::Setup, error.to_string()))?);
        let lookup =
            &lookup.set_start_time(since.map(|since| DateTime::from_secs(since.as_second()))).max_results(PAGE_SIZE);
        let request = |token| async move {
            self.trail_pace.wait().await;
            lookup.clone().set_next_token(token).send().await
        };
        let mut records = Vec::new();
        let mut pages = 0;
        let mut is_whole = true;
        self.read_pages("LookupEvents", Need::Required, request, |page| {
            records.extend(page.events.into_iter().flatten().filter_map(|event| {
                let time = event.event_time.and_then(|time| Timestamp::from_second(time.secs()).ok());
                Some((time.unwrap_or(Timestamp::MAX), event.cloud_trail_event?))
            }));
            pages += 1;
            is_whole = page.next_token.as_ref().is_none_or(String::is_empty);
            page.next_token.filter(|_| pages < most_pages)
        })
        .await?;
        Ok((records, is_whole))
    }
}
