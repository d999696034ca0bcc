//! The stand-in's reads, with EC2's filters and paging.

use std::collections::BTreeMap;

use super::account::{
    FakeAcl, FakeGroup, FakeInterface, FakeLaunchTemplate, FakePeerKind, FakeRegion, FakeRule, FakeVpc, RenderedGroup,
};
use super::form::{Refusal, RequestForm};
use super::network::ACL_QUOTA;
use super::xml::Xml;
use super::{DEMO_SESSION, lists, routing};
use crate::model::Direction;

pub fn answer(region: &FakeRegion, account: &str, regions: &[String], form: &RequestForm) -> Result<String, Refusal> {
    let filters = Filters::of(form)?;
    let mut xml = Xml::default();
    let pages = Pages { form, cap: region.page_cap };
    match form.action() {
        "DescribeSecurityGroups" => {
            let groups = selected_groups(region, form, &filters)?;
            pages.write(&mut xml, "securityGroupInfo", groups, |xml, group| xml.raw(&rendered(group, region).group))?;
        }
        "DescribeSecurityGroupRules" => describe_rules(&mut xml, region, &filters, &pages)?,
        "DescribeVpcs" => pages.write(&mut xml, "vpcSet", &region.vpcs, write_vpc)?,
        "DescribeManagedPrefixLists" => pages
            .write(&mut xml, "prefixListSet", &region.prefix_lists, |xml, list| lists::describe(xml, list, account))?,
        "GetManagedPrefixListEntries" => {
            pages.write(&mut xml, "entrySet", lists::entries(region, form)?, |xml, (cidr, description)| {
                xml.field("cidr", cidr).optional("description", description);
            })?
        }
        "GetManagedPrefixListAssociations" => {
            let list = lists::find(region, form.required("PrefixListId")?)?;
            pages.write(&mut xml, "prefixListAssociationSet", lists::users(region, list), |xml, id| {
                let owner = region.groups.get(id).map_or(account, |group| &group.owner);
                xml.field("resourceId", id).field("resourceOwner", owner);
            })?;
        }
        "DescribeLaunchTemplateVersions" => describe_templates(&mut xml, region, &pages)?,
        "DescribeNetworkInterfaces" => describe_interfaces(&mut xml, region, &filters, &pages)?,
        "DescribeTags" => describe_tags(&mut xml, region, &filters, &pages)?,
        "DescribeNetworkAcls" => {
            let ids = form.values("NetworkAclId");
            let is_wanted =
                |acl: &&FakeAcl| (ids.is_empty() || ids.contains(&acl.id.as_str())) && filters.passes_tags(&acl.tags);
            pages.write(&mut xml, "networkAclSet", region.acls.iter().filter(is_wanted), |xml, acl| {
                write_acl(xml, acl, account)
            })?
        }
        "DescribeFlowLogs" => pages.write(&mut xml, "flowLogSet", &region.flow_logs, |xml, log| {
            xml.field("flowLogId", &log.id).field("resourceId", &log.resource).field("trafficType", &log.traffic);
            xml.field("logGroupName", &log.log_group).optional("logFormat", log.format.as_ref());
        })?,
        "DescribeSecurityGroupVpcAssociations" => xml.raw("<securityGroupVpcAssociationSet/>"),
        "DescribeSecurityGroupReferences" => write_references(&mut xml, region, form)?,
        "DescribeRegions" => {
            xml.list("regionInfo", regions, |xml, name| {
                xml.field("regionName", name).field("optInStatus", "opt-in-not-required");
            });
        }
        "GetCallerIdentity" => {
            xml.nest("GetCallerIdentityResult", |xml| {
                xml.field("Account", account)
                    .field("Arn", format!("arn:aws:sts::{account}:assumed-role/oncall/{DEMO_SESSION}"));
            });
        }
        "GetServiceQuota" => return service_quota(region, form),
        _ if routing::answer(&mut xml, region, account, &pages)? => {}
        action => return Err(Refusal::invalid_action(action)),
    }
    Ok(xml.finish())
}

fn describe_rules(xml: &mut Xml, region: &FakeRegion, filters: &Filters, pages: &Pages) -> Result<(), Refusal> {
    let groups = selected_groups(region, pages.form, filters)?;
    let all = groups.into_iter().flat_map(|group| group.rules.iter().zip(&rendered(group, region).rules));
    let is_wanted =
        |rule: &FakeRule| filters.passes("security-group-rule-id", &rule.id) && filters.passes_tags(&rule.tags);
    let rules = all.filter(|(rule, _)| is_wanted(rule)).map(|(_, xml)| xml);
    let is_paged = pages.form.get("MaxResults").is_some();
    if !is_paged && region.reply_cap.is_some_and(|cap| rules.clone().count() > cap) {
        return Err(Refusal::invalid("The response would be too large. Ask for pages with MaxResults."));
    }
    pages.write(xml, "securityGroupRuleSet", rules, |xml, rule| xml.raw(rule))
}

fn describe_templates(xml: &mut Xml, region: &FakeRegion, pages: &Pages) -> Result<(), Refusal> {
    let versions = pages.form.values("LaunchTemplateVersion");
    if versions.is_empty() || versions.iter().any(|version| !["$Latest", "$Default"].contains(version)) {
        return Err(Refusal::invalid("Without a launch template, the versions must be $Latest or $Default"));
    }
    pages.write(xml, "launchTemplateVersionSet", region.launch_templates.iter().zip(1..), write_template)
}

fn describe_interfaces(xml: &mut Xml, region: &FakeRegion, filters: &Filters, pages: &Pages) -> Result<(), Refusal> {
    let shows_managed = pages.form.get("IncludeManagedResources") == Some("true");
    let is_wanted_group = |id: &String| {
        filters.passes("group-id", id)
            && filters.passes("group-name", region.groups.get(id).map_or("", |group| &group.name))
    };
    let interfaces = region
        .interfaces
        .iter()
        .filter(|eni| {
            eni.groups.iter().any(is_wanted_group) || (eni.groups.is_empty() && is_wanted_group(&String::new()))
        })
        .filter(|eni| shows_managed || eni.instance.is_some())
        .filter(|eni| {
            interface_fields(eni)
                .into_iter()
                .all(|(name, value)| filters.passes(name, value.map_or("", String::as_str)))
        });
    pages.write(xml, "networkInterfaceSet", interfaces, |xml, eni| write_interface(xml, eni, region))
}

/// What an interface can be filtered by, besides its groups.
fn interface_fields(eni: &FakeInterface) -> [(&'static str, Option<&String>); 7] {
    [
        ("network-interface-id", Some(&eni.id)),
        ("attachment.instance-id", eni.instance.as_ref()),
        ("subnet-id", Some(&eni.subnet)),
        ("description", Some(&eni.description)),
        ("addresses.private-ip-address", Some(&eni.address)),
        ("ipv6-addresses.ipv6-address", eni.ipv6.as_ref()),
        ("addresses.association.public-ip", eni.public_address.as_ref()),
    ]
}

/// The stand-in lists only the Name tags of instances.
fn describe_tags(xml: &mut Xml, region: &FakeRegion, filters: &Filters, pages: &Pages) -> Result<(), Refusal> {
    let mut names = BTreeMap::new();
    if filters.passes("resource-type", "instance") && filters.passes("key", "Name") {
        for eni in &region.interfaces {
            if let Some(instance) = &eni.instance
                && let Some(name) = &eni.name
                && filters.passes("resource-id", instance)
                && filters.passes("value", name)
            {
                names.insert(instance, name);
            }
        }
    }
    pages.write(xml, "tagSet", names, |xml, (id, name)| {
        xml.field("resourceId", id).field("resourceType", "instance").field("key", "Name").field("value", name);
    })
}

fn service_quota(region: &FakeRegion, form: &RequestForm) -> Result<String, Refusal> {
    let rules_quota = region.quota.ok_or_else(|| Refusal::new("UnauthorizedOperation", "You are not authorized."))?;
    let quota = match form.required("QuotaCode")? {
        "L-0EA8095F" => rules_quota as usize,
        "L-2AEEBF1A" => region.acl_quota.unwrap_or(ACL_QUOTA),
        code => return Err(Refusal::new("NoSuchResourceException", format!("There is no quota {code}"))),
    };
    Ok(serde_json::json!({"Quota": {"Value": quota}}).to_string())
}

struct Filters(BTreeMap<String, Vec<String>>);

impl Filters {
    fn of(form: &RequestForm) -> Result<Self, Refusal> {
        let mut filters = BTreeMap::new();
        for filter in form.structures("Filter") {
            let name = filter.required("Name")?;
            let known = [
                ("DescribeSecurityGroups", "group-name"),
                ("DescribeNetworkInterfaces", "group-name"),
                ("DescribeSecurityGroupRules", "security-group-rule-id"),
                ("DescribeSecurityGroupRules", "tag-key"),
                ("DescribeNetworkAcls", "tag-key"),
                ("DescribeTags", "resource-type"),
                ("DescribeTags", "key"),
                ("DescribeTags", "value"),
                ("DescribeTags", "resource-id"),
                ("SearchTransitGatewayRoutes", "state"),
            ];
            let is_interface_field = form.action() == "DescribeNetworkInterfaces"
                && interface_fields(&FakeInterface::default()).iter().any(|(field, _)| *field == name);
            if name != "group-id" && !is_interface_field && !known.contains(&(form.action(), name)) {
                return Err(Refusal::invalid(format!("The filter '{name}' is invalid")));
            }
            filters.insert(name.to_owned(), filter.values("Value").into_iter().map(str::to_owned).collect::<Vec<_>>());
        }
        if filters.values().map(Vec::len).sum::<usize>() > 200 {
            return Err(Refusal::new(
                "FilterLimitExceeded",
                "The maximum number of filter values specified on a single call is 200",
            ));
        }
        Ok(Self(filters))
    }

    fn passes_tags(&self, tags: &BTreeMap<String, String>) -> bool {
        !self.0.contains_key("tag-key") || tags.keys().any(|key| self.passes("tag-key", key))
    }

    fn passes(&self, name: &str, value: &str) -> bool {
        self.0
            .get(name)
            .is_none_or(|values| values.iter().any(|wanted| matches_pattern(value.as_bytes(), wanted.as_bytes())))
    }
}

/// `*` and `?` are wildcards, unless a backslash comes first.
fn matches_pattern(value: &[u8], pattern: &[u8]) -> bool {
    match (pattern, value) {
        ([b'*', rest @ ..], _) => (0..=value.len()).any(|skipped| matches_pattern(&value[skipped..], rest)),
        ([b'?', rest @ ..], [_, more @ ..]) => matches_pattern(more, rest),
        ([b'\\', wanted, rest @ ..], [own, more @ ..]) | ([wanted, rest @ ..], [own, more @ ..]) => {
            wanted == own && matches_pattern(more, rest)
        }
        _ => pattern.is_empty() && value.is_empty(),
    }
}

fn selected_groups<'a>(
    region: &'a FakeRegion,
    form: &RequestForm,
    filters: &Filters,
) -> Result<Vec<&'a FakeGroup>, Refusal> {
    let ids = form.values("GroupId");
    if !ids.is_empty() && form.get("MaxResults").is_some() {
        return Err(Refusal::new(
            "InvalidParameterCombination",
            "The parameter groupIdSet cannot be used with the parameter maxResults",
        ));
    }
    let mut groups: Vec<&FakeGroup> = match filters.0.get("group-id") {
        _ if !ids.is_empty() => ids.iter().map(|id| region.group(id)).collect::<Result<_, _>>()?,
        Some(ids) if ids.iter().any(|id| !id.starts_with("sg-")) => {
            return Err(Refusal::new("InvalidGroupId.Malformed", "The security group ID is malformed"));
        }
        Some(ids) => ids.iter().filter_map(|id| region.group(id).ok()).collect(),
        None => region.groups.values().map(AsRef::as_ref).collect(),
    };
    groups.retain(|group| filters.passes("group-name", &group.name));
    groups.sort_by_key(|group| &group.id);
    groups.dedup_by_key(|group| group.id.clone());
    Ok(groups)
}

pub struct Pages<'a> {
    pub form: &'a RequestForm,
    cap: Option<usize>,
}

impl Pages<'_> {
    /// A token is an offset. One that ends in `!` yields an empty page first.
    pub fn write<T>(
        &self,
        xml: &mut Xml,
        name: &str,
        items: impl IntoIterator<Item = T>,
        item: impl Fn(&mut Xml, T),
    ) -> Result<(), Refusal> {
        let asked = self.form.number("MaxResults")?;
        let sizes = match self.form.action() {
            "DescribeManagedPrefixLists" | "GetManagedPrefixListEntries" => 1..=100,
            "GetManagedPrefixListAssociations" => 5..=255,
            "DescribeRouteTables" => 5..=100,
            "DescribeLaunchTemplateVersions" => 1..=200,
            _ => 5..=1000,
        };
        if asked.is_some_and(|size| !sizes.contains(&size)) {
            return Err(Refusal::invalid(format!("MaxResults must be from {} to {}", sizes.start(), sizes.end())));
        }
        let token = self.form.get("NextToken").unwrap_or("0");
        if let Some(offset) = token.strip_suffix('!') {
            xml.nest(name, |_| ()).field("nextToken", offset);
            return Ok(());
        }
        let offset: usize = token.parse().map_err(|_| Refusal::new("InvalidNextToken", "The token is invalid"))?;
        let asked = asked.map_or(usize::MAX, |size| size.unsigned_abs() as usize);
        let size = asked.min(self.cap.unwrap_or(usize::MAX));
        let mut items = items.into_iter().skip(offset);
        xml.list(name, items.by_ref().take(size), item);
        if items.next().is_some() {
            let mark = if offset == 0 && self.cap.is_some() { "!" } else { "" };
            xml.field("nextToken", format!("{}{mark}", offset + size));
        }
        Ok(())
    }
}

pub fn rendered<'a>(group: &'a FakeGroup, region: &FakeRegion) -> &'a RenderedGroup {
    group.rendered.get_or_init(|| {
        let mut xml = Xml::default();
        xml.field("ownerId", &group.owner).field("groupId", &group.id).field("groupName", &group.name);
        xml.field("groupDescription", &group.description)
            .field("vpcId", &group.vpc)
            .optional("maxRules", group.max_rules)
            .tags(&group.tags);
        write_permissions(&mut xml, group, Direction::In);
        write_permissions(&mut xml, group, Direction::Out);
        let rule = |rule| {
            let mut xml = Xml::default();
            write_rule(&mut xml, rule, group, region);
            xml.finish()
        };
        RenderedGroup { group: xml.finish(), rules: group.rules.iter().map(rule).collect() }
    })
}

/// A group's listing merges the peers that share protocol and ports, and omits ports where there are none.
fn write_permissions(xml: &mut Xml, group: &FakeGroup, direction: Direction) {
    let egress = direction == Direction::Out;
    let name = if egress { "ipPermissionsEgress" } else { "ipPermissions" };
    let mut merged: BTreeMap<(&str, i32, i32), Vec<&FakeRule>> = BTreeMap::new();
    for rule in group.rules.iter().filter(|rule| rule.egress == egress) {
        merged.entry((&rule.protocol, rule.from, rule.to)).or_default().push(rule);
    }
    xml.list(name, merged, |xml, ((protocol, from, to), rules)| {
        let has_ports = protocol.parse::<i32>().is_err();
        xml.field("ipProtocol", protocol)
            .optional("fromPort", has_ports.then_some(from))
            .optional("toPort", has_ports.then_some(to));
        for (kind, list, field) in [
            (FakePeerKind::Group, "groups", "groupId"),
            (FakePeerKind::V4, "ipRanges", "cidrIp"),
            (FakePeerKind::V6, "ipv6Ranges", "cidrIpv6"),
            (FakePeerKind::List, "prefixListIds", "prefixListId"),
        ] {
            xml.list(list, rules.iter().filter(|rule| rule.peer_kind() == kind), |xml, rule| {
                let account = (kind == FakePeerKind::Group).then(|| rule.peer_account.as_ref().unwrap_or(&group.owner));
                xml.field(field, &rule.peer)
                    .optional("userId", account)
                    .optional("description", rule.description.as_ref());
            });
        }
    });
}

pub fn write_rule(xml: &mut Xml, rule: &FakeRule, group: &FakeGroup, region: &FakeRegion) {
    xml.field("securityGroupRuleId", &rule.id).field("groupId", &group.id).field("groupOwnerId", &group.owner);
    xml.field("isEgress", rule.egress)
        .field("ipProtocol", &rule.protocol)
        .field("fromPort", rule.from)
        .field("toPort", rule.to);
    match rule.peer_kind() {
        FakePeerKind::V4 => xml.field("cidrIpv4", &rule.peer),
        FakePeerKind::V6 => xml.field("cidrIpv6", &rule.peer),
        FakePeerKind::List => xml.field("prefixListId", &rule.peer),
        FakePeerKind::Group => xml.nest("referencedGroupInfo", |xml| {
            let account = rule.peer_account.as_ref().or(region.groups.get(&rule.peer).map(|peer| &peer.owner));
            xml.field("groupId", &rule.peer)
                .optional("userId", account)
                .optional("peeringStatus", account.is_none().then_some("deleted"));
        }),
    };
    let arn = format!("arn:aws:ec2:{}:{}:security-group-rule/{}", super::HOME_REGION, group.owner, rule.id);
    xml.optional("description", rule.description.as_ref()).tags(&rule.tags).field("securityGroupRuleArn", arn);
}

fn write_references(xml: &mut Xml, region: &FakeRegion, form: &RequestForm) -> Result<(), Refusal> {
    let asked: BTreeMap<&str, &FakeGroup> =
        form.values("GroupId").into_iter().map(|id| Ok((id, region.group(id)?))).collect::<Result<_, Refusal>>()?;
    if asked.len() > 200 {
        return Err(Refusal::new("ResourceCountExceeded", "You can specify at most 200 groups in one call."));
    }
    let mut references = std::collections::BTreeSet::new();
    for group in region.groups.values() {
        let is_peered = region.vpcs.iter().any(|vpc| vpc.id == group.vpc && !vpc.peers.is_empty());
        if !is_peered {
            continue;
        }
        let referenced = group.rules.iter().filter_map(|rule| asked.get(rule.peer.as_str()));
        references.extend(referenced.filter(|peer| peer.vpc != group.vpc).map(|peer| (&peer.id, &group.vpc)));
    }
    xml.list("securityGroupReferenceSet", references, |xml, (group, vpc)| {
        xml.field("groupId", group).field("referencingVpcId", vpc);
    });
    Ok(())
}

fn write_vpc(xml: &mut Xml, vpc: &FakeVpc) {
    xml.field("vpcId", &vpc.id).field("cidrBlock", &vpc.cidr).field("isDefault", vpc.is_default);
    xml.tags(&BTreeMap::from([("Name".to_owned(), vpc.name.clone())]));
    xml.list("ipv6CidrBlockAssociationSet", &vpc.ipv6, |xml, cidr| {
        xml.field("ipv6CidrBlock", cidr);
    });
}

fn write_template(xml: &mut Xml, (template, number): (&FakeLaunchTemplate, u64)) {
    xml.field("launchTemplateId", format!("lt-{number:017x}")).field("launchTemplateName", &template.name);
    xml.field("versionNumber", 1).nest("launchTemplateData", |xml| {
        xml.list("securityGroupIdSet", [&template.group], |xml, id| xml.raw(id));
    });
}

fn write_interface(xml: &mut Xml, eni: &FakeInterface, region: &FakeRegion) {
    let vpc = region.vpc_of(eni);
    xml.field("networkInterfaceId", &eni.id).field("interfaceType", eni.kind.as_deref().unwrap_or("interface"));
    xml.field("description", &eni.description)
        .optional("vpcId", vpc)
        .optional("ownerId", eni.owner.as_ref())
        .field("subnetId", &eni.subnet)
        .field("privateIpAddress", &eni.address);
    xml.field("requesterManaged", eni.instance.is_none()).nest("attachment", |xml| {
        xml.optional("instanceId", eni.instance.as_ref()).field("deviceIndex", u8::from(eni.is_secondary));
    });
    xml.list("ipv6AddressesSet", &eni.ipv6, |xml, address| {
        xml.field("ipv6Address", address);
    });
    xml.nest("association", |xml| {
        xml.optional("publicIp", eni.public_address.as_ref());
    });
    xml.list("ipv4PrefixSet", &eni.prefixes, |xml, prefix| {
        xml.field("ipv4Prefix", prefix);
    });
    xml.tags(&eni.tags);
    xml.list("groupSet", &eni.groups, |xml, id| {
        xml.field("groupId", id);
    });
}

fn write_acl(xml: &mut Xml, acl: &FakeAcl, account: &str) {
    xml.optional("vpcId", acl.vpc.as_ref())
        .field("default", acl.is_default)
        .field("ownerId", acl.owner.as_deref().unwrap_or(account));
    xml.field("networkAclId", &acl.id).list("associationSet", &acl.subnets, |xml, subnet| {
        xml.field("subnetId", subnet);
    });
    xml.tags(&acl.tags);
    xml.list("entrySet", &acl.entries, |xml, entry| {
        xml.field("ruleNumber", entry.number).field("egress", entry.egress).field("ruleAction", &entry.action);
        let cidr_field = if entry.cidr.contains(':') { "ipv6CidrBlock" } else { "cidrBlock" };
        xml.field("protocol", &entry.protocol).field(cidr_field, &entry.cidr);
        if let Some((from, to)) = entry.ports {
            xml.nest("portRange", |xml| {
                xml.field("from", from).field("to", to);
            });
        }
    });
}
