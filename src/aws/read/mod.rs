//! The reads. They use filters rather than ID lists: an unknown ID is then no error, and an empty list is never sent.

mod balancers;
mod databases;
pub mod flows;
mod lists;
mod services;
mod temporary;
mod topology;
mod trail;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use aws_sdk_ec2::types::{self as sdk, Filter};
use futures_util::future::try_join_all;

use super::retry::ReadImportance;
use super::{Aws, convert};
use crate::model::{
    AccountId, Acl, AwsError, ErrorKind, Group, GroupId, Interface, InterfaceId, LaunchTemplate, LiveRule,
    PrefixListId, RemoteUse, RuleId, Vpc, VpcId,
};

const PAGE_SIZE: i32 = 1000;
const REFERENCES_PER_CALL: usize = 200;
const RULES_PER_GROUP_QUOTA: &str = "L-0EA8095F";
const ENTRIES_PER_ACL_QUOTA: &str = "L-2AEEBF1A";

/// A group without its rules, and what its listing reveals about them.
pub struct GroupHeader {
    pub group: Group,
    pub rule_count: usize,
    pub prefix_lists: Vec<PrefixListId>,
    /// Without IDs or tags, and only for a group that was asked for by name.
    pub listed_rules: Option<Vec<LiveRule>>,
}

/// How much a read that could be long may fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageLimit {
    OnePage,
    AllPages,
}

/// Which security groups a read is for.
#[derive(Clone, Copy)]
pub enum GroupFilter<'a> {
    All,
    Ids(&'a [String]),
    Names(&'a [String]),
    /// Those that `isolate` has made.
    Isolations,
}

/// What interfaces can be looked up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InterfaceField {
    Id,
    Group,
    Instance,
    Subnet,
    Description,
    Address,
    Ipv6Address,
    PublicAddress,
}

impl InterfaceField {
    fn filter_name(self) -> &'static str {
        match self {
            Self::Id => "network-interface-id",
            Self::Group => "group-id",
            Self::Instance => "attachment.instance-id",
            Self::Subnet => "subnet-id",
            Self::Description => "description",
            Self::Address => "addresses.private-ip-address",
            Self::Ipv6Address => "ipv6-addresses.ipv6-address",
            Self::PublicAddress => "addresses.association.public-ip",
        }
    }
}

/// A filter for exactly these values. EC2 takes `*` and `?` for wildcards, so they are escaped.
fn filter<T: ToString>(name: &str, values: impl IntoIterator<Item = T>) -> Filter {
    let literal = |value: T| value.to_string().replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?");
    Filter::builder().name(name).set_values(Some(values.into_iter().map(literal).collect())).build()
}

impl GroupFilter<'_> {
    /// The filters of each request that has to be sent.
    fn batches(self) -> Vec<Option<Vec<Filter>>> {
        let (name, values) = match self {
            Self::All => return vec![None],
            Self::Isolations => {
                let has_prefix = Filter::builder().name("group-name").values(format!("{}*", Group::ISOLATION)).build();
                return vec![Some(vec![has_prefix])];
            }
            Self::Ids(ids) => ("group-id", ids),
            Self::Names(names) => ("group-name", names),
        };
        values.chunks(Aws::FILTER_VALUES).map(|values| Some(vec![filter(name, values)])).collect()
    }
}

fn reference_use(reference: &sdk::SecurityGroupReference) -> Option<RemoteUse> {
    let group = GroupId::new(reference.group_id()?);
    let vpc = VpcId::new(reference.referencing_vpc_id()?);
    Some(RemoteUse { group, vpc, is_association: false })
}

fn association_use(association: &sdk::SecurityGroupVpcAssociation) -> Option<RemoteUse> {
    if association.state().is_some_and(|state| state.as_str() == "disassociated") {
        return None;
    }
    let group = GroupId::new(association.group_id()?);
    let vpc = VpcId::new(association.vpc_id()?);
    Some(RemoteUse { group, vpc, is_association: true })
}

/// Fails if any item could not be converted, since leaving it out could change an answer.
fn all_readable<T>(items: Vec<Option<T>>, what: &str) -> Result<Vec<T>, AwsError> {
    let unreadable = || AwsError::new(ErrorKind::Broken, format!("sgtui cannot read {what}"));
    items.into_iter().collect::<Option<_>>().ok_or_else(unreadable)
}

impl Aws {
    /// EC2 takes at most this many filter values in one call.
    pub const FILTER_VALUES: usize = 200;

    /// The caller's account and ARN.
    pub async fn caller(&self) -> Result<(AccountId, String), AwsError> {
        let caller =
            self.read("GetCallerIdentity", ReadImportance::Optional, || self.sts.get_caller_identity().send()).await?;
        let account = caller.account().and_then(AccountId::parse);
        let account =
            account.ok_or_else(|| AwsError::new(ErrorKind::Broken, "AWS STS did not say which account this is"))?;
        Ok((account, caller.arn.unwrap_or_default()))
    }

    /// Hands over each page as it arrives, so that reading rules can start early.
    pub async fn groups(
        &self,
        which: GroupFilter<'_>,
        mut on_page: impl FnMut(Vec<GroupHeader>),
    ) -> Result<(), AwsError> {
        let to_header = match which {
            GroupFilter::Names(_) => convert::group_with_rules,
            GroupFilter::All | GroupFilter::Ids(_) | GroupFilter::Isolations => convert::group_header,
        };
        for filters in which.batches() {
            let request = |token| {
                self.ec2
                    .describe_security_groups()
                    .set_filters(filters.clone())
                    .max_results(PAGE_SIZE)
                    .set_next_token(token)
                    .send()
            };
            self.read_pages("DescribeSecurityGroups", ReadImportance::Required, request, |page| {
                on_page(page.security_groups.into_iter().flatten().filter_map(to_header).collect());
                page.next_token
            })
            .await?;
        }
        Ok(())
    }

    /// The groups of this name, with the rules that their listing shows.
    pub async fn groups_as_listed(&self, name: &str) -> Result<Vec<Group>, AwsError> {
        let mut listed = Vec::new();
        let names = [name.to_owned()];
        self.groups(GroupFilter::Names(&names), |page| listed.extend(page)).await?;
        Ok(listed.into_iter().map(|header| header.group.with_rules(header.listed_rules.unwrap_or_default())).collect())
    }

    /// The rules of up to [`Self::FILTER_VALUES`] groups: in one reply, which is quickest, or in pages if that fails.
    pub async fn rules(&self, groups: &[GroupId]) -> Result<HashMap<GroupId, Vec<LiveRule>>, AwsError> {
        match self.rules_by_page(groups, None).await {
            Err(error) if matches!(error.kind, ErrorKind::Rejected | ErrorKind::Broken | ErrorKind::TimedOut) => {
                self.rules_by_page(groups, Some(PAGE_SIZE)).await
            }
            result => result,
        }
    }

    async fn rules_by_page(
        &self,
        groups: &[GroupId],
        size: Option<i32>,
    ) -> Result<HashMap<GroupId, Vec<LiveRule>>, AwsError> {
        self.pace.wait().await;
        let mut rules: HashMap<GroupId, Vec<LiveRule>> = groups.iter().map(|id| (id.clone(), Vec::new())).collect();
        let describe =
            self.ec2.describe_security_group_rules().filters(filter("group-id", groups)).set_max_results(size);
        let request = |token| describe.clone().set_next_token(token).send();
        self.read_pages("DescribeSecurityGroupRules", ReadImportance::Required, request, |page| {
            for run in page.security_group_rules().chunk_by(|rule, next| rule.group_id() == next.group_id()) {
                let id = GroupId::new(run[0].group_id().unwrap_or_default());
                if let Some(group_rules) = rules.get_mut(&id) {
                    // Extending by all of a group's rules at once leaves no spare room in its vector.
                    group_rules.extend(run.iter().map(convert::rule));
                }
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
            self.read_pages("DescribeSecurityGroupRules", ReadImportance::Required, request, |page| {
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
        self.read_pages("DescribeVpcs", ReadImportance::Optional, request, |page| {
            vpcs.extend(page.vpcs().iter().filter_map(convert::vpc));
            page.next_token
        })
        .await?;
        Ok(vpcs)
    }

    /// The interfaces of some groups, or all. It fails if there are more than the limit allows.
    pub async fn interfaces(&self, of: GroupFilter<'_>, limit: PageLimit) -> Result<Vec<Interface>, AwsError> {
        self.interfaces_matching(of.batches(), limit).await
    }

    pub async fn interfaces_by_id(&self, ids: &[&InterfaceId]) -> Result<Vec<Interface>, AwsError> {
        let batches = ids.chunks(Self::FILTER_VALUES).map(|ids| Some(vec![filter("network-interface-id", ids)]));
        self.interfaces_matching(batches.collect(), PageLimit::AllPages).await
    }

    pub async fn interfaces_by(
        &self,
        field: InterfaceField,
        values: &BTreeSet<String>,
    ) -> Result<Vec<Interface>, AwsError> {
        let values: Vec<&String> = values.iter().collect();
        let batches = values.chunks(Self::FILTER_VALUES).map(|values| Some(vec![filter(field.filter_name(), values)]));
        self.interfaces_matching(batches.collect(), PageLimit::AllPages).await
    }

    async fn interfaces_matching(
        &self,
        batches: Vec<Option<Vec<Filter>>>,
        limit: PageLimit,
    ) -> Result<Vec<Interface>, AwsError> {
        let mut interfaces = Vec::new();
        let mut gave_up = false;
        for filters in batches {
            // An account setting can hide the interfaces of managed services, and a used group would look unused.
            let describe =
                self.impatient_ec2.describe_network_interfaces().include_managed_resources(true).set_filters(filters);
            let request = |token| describe.clone().max_results(PAGE_SIZE).set_next_token(token).send();
            self.read_pages("DescribeNetworkInterfaces", ReadImportance::Optional, request, |page| {
                interfaces.extend(page.network_interfaces().iter().map(convert::interface));
                gave_up =
                    limit == PageLimit::OnePage && page.next_token.is_some() && interfaces.len() >= PAGE_SIZE as usize;
                if gave_up { None } else { page.next_token }
            })
            .await?;
            if gave_up {
                let cause = format!(
                    "there are more than {PAGE_SIZE}, and sgtui does not wait for that many when it only adds rules"
                );
                return Err(AwsError::new(ErrorKind::Setup, cause));
            }
        }
        all_readable(interfaces, "a network interface")
    }

    /// The Name tags, by instance ID. It stops at the limit, and the other instances go by their IDs.
    pub async fn instance_names(&self, limit: PageLimit) -> Result<BTreeMap<String, String>, AwsError> {
        self.name_tags(None, limit).await
    }

    /// The instances that have exactly one of these names.
    pub async fn instances_called(&self, names: &[String]) -> Result<BTreeMap<String, String>, AwsError> {
        self.name_tags_by("value", names).await
    }

    pub async fn names_of_instances(&self, ids: &[&String]) -> Result<BTreeMap<String, String>, AwsError> {
        self.name_tags_by("resource-id", ids).await
    }

    async fn name_tags_by(
        &self,
        field: &str,
        values: &[impl std::fmt::Display],
    ) -> Result<BTreeMap<String, String>, AwsError> {
        let mut reads = Vec::new();
        // The two other filters have a value each.
        for batch in values.chunks(Self::FILTER_VALUES - 2) {
            reads.push(self.name_tags(Some(filter(field, batch)), PageLimit::AllPages));
        }
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    async fn name_tags(&self, only: Option<Filter>, limit: PageLimit) -> Result<BTreeMap<String, String>, AwsError> {
        let mut names = BTreeMap::new();
        let describe = self
            .impatient_ec2
            .describe_tags()
            .set_filters(only.map(|filter| vec![filter]))
            .filters(filter("resource-type", ["instance"]))
            .filters(filter("key", ["Name"]));
        let request = |token| describe.clone().max_results(PAGE_SIZE).set_next_token(token).send();
        self.read_pages("DescribeTags", ReadImportance::Optional, request, |page| {
            for tag in page.tags.unwrap_or_default() {
                if let Some(instance) = tag.resource_id
                    && let Some(name) = tag.value
                    && !name.is_empty()
                {
                    names.insert(instance, name);
                }
            }
            let has_enough = limit == PageLimit::OnePage && names.len() >= PAGE_SIZE as usize;
            if has_enough { None } else { page.next_token }
        })
        .await?;
        Ok(names)
    }

    pub async fn acls(&self) -> Result<Vec<Acl>, AwsError> {
        let mut acls = Vec::new();
        let request =
            |token| self.impatient_ec2.describe_network_acls().max_results(PAGE_SIZE).set_next_token(token).send();
        self.read_pages("DescribeNetworkAcls", ReadImportance::Optional, request, |page| {
            acls.extend(page.network_acls().iter().map(convert::acl));
            page.next_token
        })
        .await?;
        all_readable(acls, "an entry of a network ACL")
    }

    /// The latest and the default version of each launch template.
    pub async fn launch_templates(&self) -> Result<Vec<LaunchTemplate>, AwsError> {
        let mut templates = Vec::new();
        let describe = self.impatient_ec2.describe_launch_template_versions().versions("$Latest").versions("$Default");
        let request =
            |token| describe.clone().include_managed_resources(true).max_results(200).set_next_token(token).send();
        self.read_pages("DescribeLaunchTemplateVersions", ReadImportance::Optional, request, |page| {
            templates.extend(page.launch_template_versions().iter().map(convert::launch_template));
            page.next_token
        })
        .await?;
        let mut templates = all_readable(templates, "a launch template")?;
        templates.sort_by(|a, b| (&a.name, &a.id, a.version).cmp(&(&b.name, &b.id, b.version)));
        templates.dedup();
        Ok(templates)
    }

    /// The references to these groups from other VPCs.
    pub async fn references(&self, groups: &[GroupId]) -> Result<Vec<RemoteUse>, AwsError> {
        let mut uses = Vec::new();
        for ids in groups.chunks(REFERENCES_PER_CALL) {
            let request = || {
                self.impatient_ec2
                    .describe_security_group_references()
                    .set_group_id(Some(ids.iter().map(ToString::to_string).collect()))
                    .send()
            };
            let found = self.read("DescribeSecurityGroupReferences", ReadImportance::Optional, request).await?;
            uses.extend(found.security_group_reference_set().iter().filter_map(reference_use));
        }
        Ok(uses)
    }

    /// The associations of groups with other VPCs.
    pub async fn associations(&self) -> Result<Vec<RemoteUse>, AwsError> {
        let mut uses = Vec::new();
        let request = |token| {
            self.impatient_ec2
                .describe_security_group_vpc_associations()
                .max_results(PAGE_SIZE)
                .set_next_token(token)
                .send()
        };
        self.read_pages("DescribeSecurityGroupVpcAssociations", ReadImportance::Optional, request, |page| {
            uses.extend(page.security_group_vpc_associations().iter().filter_map(association_use));
            page.next_token
        })
        .await?;
        Ok(uses)
    }

    pub async fn enabled_regions(&self) -> Result<Vec<String>, AwsError> {
        let found = self
            .read("DescribeRegions", ReadImportance::Optional, || self.impatient_ec2.describe_regions().send())
            .await?;
        let enabled = found.regions().iter().filter(|region| region.opt_in_status() != Some("not-opted-in"));
        let mut names: Vec<String> = enabled.filter_map(|region| region.region_name().map(str::to_owned)).collect();
        names.sort();
        Ok(names)
    }

    /// The number and the name of each active account of the caller's organisation.
    pub async fn org_accounts(&self) -> Result<Vec<(String, String)>, AwsError> {
        let mut accounts = Vec::new();
        let request = |token| self.organizations.list_accounts().set_next_token(token).send();
        self.read_pages("ListAccounts", ReadImportance::Required, request, |page| {
            for account in page.accounts() {
                // `Status` is what servers had before `State`.
                let state =
                    account.state().map(|state| state.as_str()).or(account.status().map(|status| status.as_str()));
                let is_active = state.is_none_or(|state| state == "ACTIVE");
                if is_active && let Some(id) = account.id() {
                    let name = account.name().unwrap_or(id);
                    accounts.push((id.to_owned(), name.to_owned()));
                }
            }
            page.next_token
        })
        .await?;
        Ok(accounts)
    }

    pub async fn rules_quota(&self) -> Result<Option<u32>, AwsError> {
        self.quota(RULES_PER_GROUP_QUOTA).await
    }

    pub async fn acl_quota(&self) -> Result<Option<u32>, AwsError> {
        self.quota(ENTRIES_PER_ACL_QUOTA).await
    }

    async fn quota(&self, code: &str) -> Result<Option<u32>, AwsError> {
        let request = || self.quotas.get_service_quota().service_code("vpc").quota_code(code).send();
        let found = self.read("GetServiceQuota", ReadImportance::Optional, request).await?;
        let value = found.quota().and_then(|quota| quota.value());
        Ok(value.filter(|value| *value >= 1.0).map(|value| value as u32))
    }
}
