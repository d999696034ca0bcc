//! Where the flow logs go, and reading them from S3 and from CloudWatch Logs.

use std::ops::Range;

use aws_sdk_ec2::types::{self as sdk, LogDestinationType, TrafficType};
use bytes::Bytes;

use super::PAGE_SIZE;
use crate::aws::Aws;
use crate::aws::error::root_cause;
use crate::aws::retry::ReadImportance;
use crate::aws::transport::LONGEST_REPLY;
use crate::model::{AwsError, ErrorKind};

/// How far below a prefix a listing of a bucket goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListDepth {
    /// Leaves out the objects in subfolders, and gives the subfolders instead.
    OneLevel,
    Recursive,
}

/// A flow log as `DescribeFlowLogs` lists it.
#[derive(Clone, Debug)]
pub struct FlowLogConfig {
    pub id: String,
    /// A VPC, a subnet, an interface or a transit gateway.
    pub resource: String,
    pub delivery: LogDestination,
    pub format: Option<String>,
    /// In Unix seconds.
    pub created: i64,
    pub is_of_rejects_only: bool,
    /// Why AWS cannot deliver it.
    pub failure: Option<String>,
}

/// Where a flow log sends its records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogDestination {
    /// The bucket, and any prefix after a slash.
    Bucket(String),
    LogGroup(String),
    Elsewhere(String),
}

/// An object in an S3 bucket.
#[derive(Clone, Debug)]
pub struct S3Object {
    pub key: String,
    pub size: u64,
    /// The ETag, which changes with the content.
    pub etag: String,
}

/// The size and age of a CloudWatch Logs group.
#[derive(Clone, Copy, Debug)]
pub struct LogGroupInfo {
    pub stored_bytes: u64,
    /// In Unix seconds.
    pub created: i64,
    pub retention_days: Option<i32>,
}

fn flow_log(log: sdk::FlowLog) -> FlowLogConfig {
    let arn = log.log_destination.unwrap_or_default();
    let after = |mark| arn.split_once(mark).map(|(_, rest)| rest.to_owned());
    let delivery = match log.log_destination_type {
        Some(LogDestinationType::S3) => after(":::").map(LogDestination::Bucket),
        None | Some(LogDestinationType::CloudWatchLogs) => {
            let in_arn = after(":log-group:").map(|name| name.trim_end_matches(":*").to_owned());
            log.log_group_name.filter(|name| !name.is_empty()).or(in_arn).map(LogDestination::LogGroup)
        }
        Some(_) => None,
    };
    let failure = match log.deliver_logs_status.as_deref() {
        Some("FAILED") => Some(log.deliver_logs_error_message.unwrap_or("no cause is given".to_owned())),
        _ => None,
    };
    FlowLogConfig {
        id: log.flow_log_id.unwrap_or_default(),
        resource: log.resource_id.unwrap_or_default(),
        delivery: delivery.unwrap_or(LogDestination::Elsewhere(arn)),
        format: log.log_format.filter(|format| !format.is_empty()),
        created: log.creation_time.map_or(0, |time| time.secs()),
        is_of_rejects_only: log.traffic_type == Some(TrafficType::Reject),
        failure,
    }
}

/// `None` for the empty object that stands for a folder.
fn stored_object(object: aws_sdk_s3::types::Object) -> Option<S3Object> {
    let key = object.key.filter(|key| !key.ends_with('/'))?;
    let size = object.size.unwrap_or_default().unsigned_abs();
    Some(S3Object { key, size, etag: object.e_tag.unwrap_or_default() })
}

impl Aws {
    pub async fn flow_logs(&self) -> Result<Vec<FlowLogConfig>, AwsError> {
        let mut logs = Vec::new();
        let request = |token| self.ec2.describe_flow_logs().max_results(PAGE_SIZE).set_next_token(token).send();
        self.read_pages("DescribeFlowLogs", ReadImportance::Required, request, |page| {
            logs.extend(page.flow_logs.into_iter().flatten().map(flow_log));
            page.next_token
        })
        .await?;
        Ok(logs)
    }

    /// Clients for the bucket's region. A bucket answers only there, and even a refusal names that region.
    pub async fn in_bucket_region(&self, bucket: &str) -> Result<Self, AwsError> {
        let region = match Box::pin(self.s3.head_bucket().bucket(bucket).send()).await {
            Ok(found) => found.bucket_region,
            Err(error) => {
                error.raw_response().and_then(|reply| reply.headers().get("x-amz-bucket-region")).map(str::to_owned)
            }
        };
        self.in_region(region.as_deref().unwrap_or(&self.region))
    }

    /// The objects with this prefix, and the subfolders that the listing did not enter.
    pub async fn objects(
        &self,
        bucket: &str,
        prefix: &str,
        depth: ListDepth,
    ) -> Result<(Vec<S3Object>, Vec<String>), AwsError> {
        let mut objects = Vec::new();
        let mut folders = Vec::new();
        let delimiter = match depth {
            ListDepth::OneLevel => Some("/".to_owned()),
            ListDepth::Recursive => None,
        };
        let list = self.s3.list_objects_v2().bucket(bucket).prefix(prefix).set_delimiter(delimiter);
        let request = |token| list.clone().set_continuation_token(token).send();
        self.read_pages("ListObjectsV2", ReadImportance::Required, request, |page| {
            objects.extend(page.contents.into_iter().flatten().filter_map(stored_object));
            folders.extend(page.common_prefixes.into_iter().flatten().filter_map(|folder| folder.prefix));
            page.next_continuation_token
        })
        .await?;
        Ok((objects, folders))
    }

    pub async fn object(&self, bucket: &str, S3Object { key, size, .. }: &S3Object) -> Result<Bytes, AwsError> {
        if *size > LONGEST_REPLY as u64 {
            let cause = format!("it is over the limit of {} MB; download it, and load the file", LONGEST_REPLY >> 20);
            return Err(AwsError::new(ErrorKind::Rejected, cause));
        }
        self.object_at(bucket, key).await
    }

    pub async fn object_at(&self, bucket: &str, key: &str) -> Result<Bytes, AwsError> {
        let found = self
            .read("GetObject", ReadImportance::Required, || self.s3.get_object().bucket(bucket).key(key).send())
            .await?;
        let body = found.body.collect().await.map_err(|error| AwsError::new(ErrorKind::Broken, root_cause(&error)))?;
        Ok(body.into_bytes())
    }

    pub async fn log_group(&self, name: &str) -> Result<Option<LogGroupInfo>, AwsError> {
        let request = || self.logs.describe_log_groups().log_group_name_prefix(name).send();
        let found = self.read("DescribeLogGroups", ReadImportance::Optional, request).await?;
        let group = found.log_groups().iter().find(|group| group.log_group_name() == Some(name));
        Ok(group.map(|group| LogGroupInfo {
            stored_bytes: group.stored_bytes.unwrap_or_default().unsigned_abs(),
            created: group.creation_time.unwrap_or_default() / 1000,
            retention_days: group.retention_in_days,
        }))
    }

    /// Calls `on_event` with the stream and the message of each event in this range of Unix seconds.
    pub async fn log_events(
        &self,
        group: &str,
        seconds: &Range<i64>,
        mut on_event: impl FnMut(&str, &str),
    ) -> Result<(), AwsError> {
        let filter = self
            .logs
            .filter_log_events()
            .log_group_name(group)
            .start_time(seconds.start * 1000)
            .end_time(seconds.end * 1000 - 1);
        let filter = &filter;
        let request = |token| async move {
            self.log_events_pace.wait().await;
            filter.clone().set_next_token(token).send().await
        };
        self.read_pages("FilterLogEvents", ReadImportance::Required, request, |page| {
            for event in page.events() {
                on_event(event.log_stream_name().unwrap_or_default(), event.message().unwrap_or_default());
            }
            page.next_token
        })
        .await
    }
}
