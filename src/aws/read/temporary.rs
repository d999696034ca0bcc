//! The reads that find what is temporary by its tags, and the job that removes it.

use aws_sdk_ec2::types::Filter;

use super::{PAGE_SIZE, filter};
use crate::aws::retry::ReadImportance;
use crate::aws::{Aws, convert};
use crate::model::marks::BlockMark;
use crate::model::{Acl, AwsError, EXPIRES_TAG, ExpiryJob, GroupId, LiveRule};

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

    pub async fn expiry_job(&self) -> Result<ExpiryJob, AwsError> {
        let request = || self.lambda.get_function_configuration().function_name(ExpiryJob::FUNCTION_NAME).send();
        match self.read("GetFunctionConfiguration", ReadImportance::Optional, request).await {
            Ok(_) => Ok(ExpiryJob::Installed),
            Err(error) if error.has_code("ResourceNotFoundException") => Ok(ExpiryJob::Absent),
            Err(error) => Err(error),
        }
    }
}
