//! The reads. They use filters rather than ID lists: an unknown ID is then no error, and an empty list is never sent.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use aws_sdk_ec2::types::Filter;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_types::byte_stream::ByteStream;
use ipnet::IpNet;

use super::retry::Need;
use super::{Aws, convert};
use crate::model::{
    AccountId, Acl, AwsError, ErrorKind, Group, GroupId, Interface, LiveRule, PrefixList, PrefixListId, RemoteUse,
    RuleId, Vpc, VpcId,
};

const PAGE_SIZE: i32 = 1000;
const RULES_PER_GROUP_QUOTA: &str = "L-0EA8095F";

/// A group without its rules, and what its listing reveals about them.
pub struct GroupHeader {
    pub group: Group,
    pub rule_count: usize,
    pub prefix_lists: Vec<PrefixListId>,
}

#[derive(Clone, Copy)]
pub enum GroupFilter<'a> {
    All,
    Ids(&'a [String]),
    Names(&'a [String]),
}

fn filter<T: ToString>(name: &str, values: impl IntoIterator<Item = T>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into_iter().map(|value| value.to_string()).collect())).build()
}

/// Leaving out what is not understood could change an answer, so then nothing is known.
fn whole<T>(items: Vec<Option<T>>, what: &str) -> Result<Vec<T>, AwsError> {
    let unreadable = || AwsError::new(ErrorKind::Broken, format!("sgtui cannot read {what}"));
    items.into_iter().collect::<Option<_>>().ok_or_else(unreadable)
}

impl Aws {
    /// EC2 takes at most this many filter values in one call.
    pub const FILTER_VALUES: usize = 200;

    /// The caller's account and ARN.
    pub async fn caller(&self) -> Result<(AccountId, String), AwsError> {
        let caller = self.read("GetCallerIdentity", Need::Optional, || self.sts.get_caller_identity().send()).await?;
        let account = caller.account().and_then(AccountId::parse);
        let account = account.ok_or_else(|| AwsError::new(ErrorKind::Broken, "STS named no account"))?;
        Ok((account, caller.arn.unwrap_or_default()))
    }

    /// Hands over each page as it arrives, so that reading rules can start early.
    pub async fn groups(
        &self,
        which: GroupFilter<'_>,
        mut on_page: impl FnMut(Vec<GroupHeader>),
    ) -> Result<(), AwsError> {
        let filters: Vec<Option<Vec<Filter>>> = match which {
            GroupFilter::All => vec![None],
            GroupFilter::Ids(ids) => {
                ids.chunks(Self::FILTER_VALUES).map(|ids| Some(vec![filter("group-id", ids)])).collect()
            }
            GroupFilter::Names(names) => {
                names.chunks(Self::FILTER_VALUES).map(|names| Some(vec![filter("group-name", names)])).collect()
            }
        };
        for filters in filters {
            let request = |token| {
                self.ec2
                    .describe_security_groups()
                    .set_filters(filters.clone())
                    .max_results(PAGE_SIZE)
                    .set_next_token(token)
                    .send()
            };
            self.read_pages("DescribeSecurityGroups", Need::Required, request, |page| {
                on_page(page.security_groups.into_iter().flatten().filter_map(convert::group).collect());
                page.next_token
            })
            .await?;
        }
        Ok(())
    }

    /// The groups of this name, with the rules that their listing shows.
    pub async fn groups_as_listed(&self, name: &str) -> Result<Vec<Group>, AwsError> {
        let mut listed = Vec::new();
        let request = |token| {
            self.ec2.describe_security_groups().filters(filter("group-name", [name])).set_next_token(token).send()
        };
        self.read_pages("DescribeSecurityGroups", Need::Required, request, |page| {
            listed.extend(page.security_groups.into_iter().flatten());
            page.next_token
        })
        .await?;
        let with_rules = |group| {
            let rules = convert::listed_rules(&group);
            Some(convert::group(group)?.group.with_rules(rules))
        };
        Ok(listed.into_iter().filter_map(with_rules).collect())
    }

    /// The rules of up to [`Self::FILTER_VALUES`] groups. The caller keeps the
    /// shard small, so no page size is asked for.
    pub async fn rules(&self, groups: &[GroupId]) -> Result<HashMap<GroupId, Vec<LiveRule>>, AwsError> {
        self.pace.wait().await;
        let mut rules: HashMap<GroupId, Vec<LiveRule>> = groups.iter().map(|id| (id.clone(), Vec::new())).collect();
        let request = |token| {
            self.ec2.describe_security_group_rules().filters(filter("group-id", groups)).set_next_token(token).send()
        };
        self.read_pages("DescribeSecurityGroupRules", Need::Required, request, |page| {
            for rule in page.security_group_rules() {
                let id = GroupId::new(rule.group_id().unwrap_or_default());
                rules.entry(id).and_modify(|rules| rules.push(convert::rule(rule)));
            }
            page.next_token
        })
        .await?;
        Ok(rules)
    }

    pub async fn groups_of_rules(&self, rules: &[RuleId]) -> Result<Vec<GroupId>, AwsError> {
        let mut groups = Vec::new();
        for ids in rules.chunks(Self::FILTER_VALUES) {
            let request = |token| {
                self.ec2
                    .describe_security_group_rules()
                    .filters(filter("security-group-rule-id", ids))
                    .set_next_token(token)
                    .send()
            };
            self.read_pages("DescribeSecurityGroupRules", Need::Required, request, |page| {
                groups.extend(page.security_group_rules().iter().filter_map(|rule| rule.group_id().map(GroupId::new)));
                page.next_token
            })
            .await?;
        }
        Ok(groups)
    }

    pub async fn vpcs(&self) -> Result<Vec<Vpc>, AwsError> {
        let mut vpcs = Vec::new();
        let request = |token| self.impatient_ec2.describe_vpcs().max_results(PAGE_SIZE).set_next_token(token).send();
        self.read_pages("DescribeVpcs", Need::Optional, request, |page| {
            vpcs.extend(page.vpcs().iter().filter_map(convert::vpc));
            page.next_token
        })
        .await?;
        Ok(vpcs)
    }

    pub async fn prefix_lists(&self) -> Result<Vec<PrefixList>, AwsError> {
        let mut lists = Vec::new();
        let request =
            |token| self.impatient_ec2.describe_managed_prefix_lists().max_results(100).set_next_token(token).send();
        self.read_pages("DescribeManagedPrefixLists", Need::Optional, request, |page| {
            lists.extend(page.prefix_lists().iter().filter_map(convert::prefix_list));
            page.next_token
        })
        .await?;
        Ok(lists)
    }

    pub async fn prefix_list_entries(&self, id: &PrefixListId) -> Result<Vec<IpNet>, AwsError> {
        let mut entries = Vec::new();
        let request = |token| {
            self.impatient_ec2
                .get_managed_prefix_list_entries()
                .prefix_list_id(id.as_str())
                .max_results(100)
                .set_next_token(token)
                .send()
        };
        self.read_pages("GetManagedPrefixListEntries", Need::Optional, request, |page| {
            entries.extend(page.entries().iter().map(|entry| Some(entry.cidr()?.parse::<IpNet>().ok()?.trunc())));
            page.next_token
        })
        .await?;
        whole(entries, &format!("an entry of {id}"))
    }

    /// The interfaces of some groups, or all.
    pub async fn interfaces(&self, of: Option<&[GroupId]>) -> Result<Vec<Interface>, AwsError> {
        let filters: Vec<Option<Vec<Filter>>> = of.map_or(vec![None], |ids| {
            ids.chunks(Self::FILTER_VALUES).map(|ids| Some(vec![filter("group-id", ids)])).collect()
        });
        let mut interfaces = Vec::new();
        for filters in filters {
            // An account setting can hide the interfaces of managed services, and a used group would look unused.
            let describe =
                self.impatient_ec2.describe_network_interfaces().include_managed_resources(true).set_filters(filters);
            let request = |token| describe.clone().max_results(PAGE_SIZE).set_next_token(token).send();
            self.read_pages("DescribeNetworkInterfaces", Need::Optional, request, |page| {
                interfaces.extend(page.network_interfaces().iter().map(convert::interface));
                page.next_token
            })
            .await?;
        }
        whole(interfaces, "a network interface")
    }

    pub async fn acls(&self) -> Result<Vec<Acl>, AwsError> {
        let mut acls = Vec::new();
        let request =
            |token| self.impatient_ec2.describe_network_acls().max_results(PAGE_SIZE).set_next_token(token).send();
        self.read_pages("DescribeNetworkAcls", Need::Optional, request, |page| {
            acls.extend(page.network_acls().iter().map(convert::acl));
            page.next_token
        })
        .await?;
        whole(acls, "an entry of a network ACL")
    }

    /// References to these groups from other VPCs, and their associations with other VPCs.
    pub async fn remote_uses(&self, groups: &[GroupId]) -> Result<Vec<RemoteUse>, AwsError> {
        let remote = |group: Option<&str>, vpc: Option<&str>, is_association| {
            Some(RemoteUse { group: GroupId::new(group?), vpc: VpcId::new(vpc?), is_association })
        };
        let mut uses = Vec::new();
        for ids in groups.chunks(PAGE_SIZE as usize) {
            let request = || {
                self.impatient_ec2
                    .describe_security_group_references()
                    .set_group_id(Some(ids.iter().map(ToString::to_string).collect()))
                    .send()
            };
            let found = self.read("DescribeSecurityGroupReferences", Need::Optional, request).await?;
            uses.extend(
                found
                    .security_group_reference_set()
                    .iter()
                    .filter_map(|r| remote(r.group_id(), r.referencing_vpc_id(), false)),
            );
        }
        let request = |token| {
            self.impatient_ec2
                .describe_security_group_vpc_associations()
                .max_results(PAGE_SIZE)
                .set_next_token(token)
                .send()
        };
        self.read_pages("DescribeSecurityGroupVpcAssociations", Need::Optional, request, |page| {
            let standing = page
                .security_group_vpc_associations()
                .iter()
                .filter(|a| a.state().is_none_or(|state| state.as_str() != "disassociated"));
            uses.extend(standing.filter_map(|association| remote(association.group_id(), association.vpc_id(), true)));
            page.next_token
        })
        .await?;
        Ok(uses)
    }

    pub async fn enabled_regions(&self) -> Result<Vec<String>, AwsError> {
        let found =
            self.read("DescribeRegions", Need::Optional, || self.impatient_ec2.describe_regions().send()).await?;
        let enabled = found.regions().iter().filter(|region| region.opt_in_status() != Some("not-opted-in"));
        let mut names: Vec<String> = enabled.filter_map(|region| region.region_name().map(str::to_owned)).collect();
        names.sort();
        Ok(names)
    }

    pub async fn rules_quota(&self) -> Result<Option<u32>, AwsError> {
        let request = || self.quotas.get_service_quota().service_code("vpc").quota_code(RULES_PER_GROUP_QUOTA).send();
        let found = self.read("GetServiceQuota", Need::Optional, request).await?;
        Ok(found.quota().and_then(|quota| quota.value()).filter(|value| *value >= 1.0).map(|value| value as u32))
    }

    /// Asks a what-is-my-address service. The request is plain and unsigned.
    pub async fn my_address(&self, url: &str) -> Result<IpAddr, AwsError> {
        let started = std::time::Instant::now();
        let ask = async {
            let request = HttpRequest::get(url).map_err(|error| error.to_string())?;
            let mut response = self.connector.call(request).await.map_err(|error| super::error::root_cause(&error))?;
            let mut body = ByteStream::new(response.take_body());
            let mut text = Vec::new();
            while let Some(chunk) =
                body.try_next().await.map_err(|error| error.to_string())?.filter(|_| text.len() < 256)
            {
                text.extend_from_slice(&chunk);
            }
            let address = String::from_utf8_lossy(&text).trim().parse().ok().filter(|_| response.status().is_success());
            address.ok_or_else(|| "the answer was not an IP address".to_owned())
        };
        let answer = tokio::time::timeout(Duration::from_secs(5), ask)
            .await
            .unwrap_or_else(|_| Err("no answer in time".to_owned()));
        self.log.record("myip", if answer.is_ok() { "ok" } else { "failed" }, started.elapsed(), None, None);
        answer.map_err(|cause| {
            AwsError::new(
                ErrorKind::Unreachable,
                format!("myip: asking {url} failed ({cause}); write the address, or set myip_url"),
            )
        })
    }
}
