//! CloudTrail's record of the calls of the last 90 days.

use aws_sdk_cloudtrail::types::{LookupAttribute, LookupAttributeKey};
use aws_smithy_types::DateTime;
use jiff::Timestamp;

use crate::aws::Aws;
use crate::aws::retry::ReadImportance;
use crate::model::{AwsError, ErrorKind};

const PAGE_SIZE: i32 = 50;

impl Aws {
    /// Looks up the records of a group by its ID, or of an action by its name. Returns each record with its time,
    /// newest first, and whether those are all or only the first `most_pages` pages.
    pub async fn trail(
        &self,
        value: &str,
        since: Option<Timestamp>,
        most_pages: usize,
    ) -> Result<(Vec<(Timestamp, String)>, bool), AwsError> {
        let key =
            if value.starts_with("sg-") { LookupAttributeKey::ResourceName } else { LookupAttributeKey::EventName };
        let attribute = LookupAttribute::builder()
            .attribute_key(key)
            .attribute_value(value)
            .build()
            .map_err(|error| AwsError::new(ErrorKind::Setup, error.to_string()))?;
        let start_time = since.map(|since| DateTime::from_secs(since.as_second()));
        let lookup = &self
            .cloudtrail
            .lookup_events()
            .lookup_attributes(attribute)
            .set_start_time(start_time)
            .max_results(PAGE_SIZE);
        let request = |token| async move {
            self.trail_pace.wait().await;
            lookup.clone().set_next_token(token).send().await
        };

        let mut records = Vec::new();
        let mut pages = 0;
        let mut is_whole = true;
        self.read_pages("LookupEvents", ReadImportance::Required, request, |page| {
            for event in page.events.unwrap_or_default() {
                let Some(record) = event.cloud_trail_event else { continue };
                let time = event.event_time.and_then(|time| Timestamp::from_second(time.secs()).ok());
                records.push((time.unwrap_or(Timestamp::MAX), record));
            }
            pages += 1;
            is_whole = page.next_token.as_ref().is_none_or(String::is_empty);
            if pages < most_pages { page.next_token } else { None }
        })
        .await?;
        Ok((records, is_whole))
    }
}
