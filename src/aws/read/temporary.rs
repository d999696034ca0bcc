//! The reads that find what is temporary by its tags, and the job that removes it.

use aws_sdk_ec2::types::Filter;
use jiff::{SignedDuration, Timestamp};

use super::{PAGE_SIZE, filter};
use crate::aws::retry::ReadImportance;
use crate::aws::{Aws, convert};
use crate::model::marks::BlockMark;
use crate::model::{Acl, AwsError, EXPIRES_TAG, ExpiryJob, GroupId, LiveRule, time};

const NOT_FOUND: &str = "ResourceNotFoundException";
/// The job runs every minute, and its log can lag.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_mins(5);

impl Aws {
    /// The rules that have an expiry tag, each with its group.
    pub async fn temporary_rules(&self) -> Result<Vec<(GroupId, LiveRule)>, AwsError> {
        let mut rules = Vec::new();
        let describe = self.impatient_ec2.describe_security_group_rules().filters(filter("tag-key", [EXPIRES_TAG]));
        let request = |token| describe.clone().max_results(PAGE_SIZE).set_next_token(token).send();
        self.read_pages("DescribeSecurityGroupRules", ReadImportance::Optional, request, |page| {
            for rule in page.security_group_rules() {
                rules.extend(rule.group_id().map(|group| (GroupId::new(group), convert::rule(rule))));
            }
            page.next_token
        })
        .await?;
        Ok(rules)
    }

    /// The network ACLs that have the mark of a block.
    pub async fn acls_with_blocks(&self) -> Result<Vec<Acl>, AwsError> {
        let mut acls = Vec::new();
        let has_mark = Filter::builder().name("tag-key").values(format!("{}*", BlockMark::PREFIX)).build();
        let describe = self.impatient_ec2.describe_network_acls().filters(has_mark);
        let request = |token| describe.clone().max_results(PAGE_SIZE).set_next_token(token).send();
        self.read_pages("DescribeNetworkAcls", ReadImportance::Optional, request, |page| {
            acls.extend(page.network_acls().iter().filter_map(convert::acl));
            page.next_token
        })
        .await?;
        Ok(acls)
    }

    /// Only its log shows that the job works: its schedule may be disabled, or its role may have lost a permission.
    pub async fn expiry_job(&self, now: Timestamp) -> Result<ExpiryJob, AwsError> {
        let (has_function, has_run) = tokio::join!(self.has_expiry_function(), self.has_expiry_job_run(now));
        if !has_function? {
            return Ok(ExpiryJob::Absent);
        }
        Ok(if has_run? { ExpiryJob::Working } else { ExpiryJob::Stalled })
    }

    async fn has_expiry_function(&self) -> Result<bool, AwsError> {
        let request = || self.lambda.get_function_configuration().function_name(ExpiryJob::FUNCTION_NAME).send();
        match self.read("GetFunctionConfiguration", ReadImportance::Optional, request).await {
            Ok(_) => Ok(true),
            Err(error) if error.has_code(NOT_FOUND) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn has_expiry_job_run(&self, now: Timestamp) -> Result<bool, AwsError> {
        let search = self
            .logs
            .filter_log_events()
            .log_group_name(ExpiryJob::LOG_GROUP)
            .start_time(time::after(now, -LONGEST_SILENCE).as_millisecond())
            .filter_pattern(format!("\"{}\"", ExpiryJob::ROUND_COMPLETE));
        let request = |token| search.clone().set_next_token(token).send();
        let mut has_run = false;
        let searched = self.read_pages("FilterLogEvents", ReadImportance::Optional, request, |page| {
            has_run = !page.events().is_empty();
            if has_run { None } else { page.next_token }
        });
        match searched.await {
            Ok(()) => Ok(has_run),
            Err(error) if error.has_code(NOT_FOUND) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
