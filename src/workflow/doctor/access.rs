//! Who the caller is, and which reads and writes it is allowed. Nothing is changed.

use jiff::Timestamp;

use super::{Check, Health, send};
use crate::aws::{Aws, GroupFilter, PageLimit, preview};
use crate::engine::ReadSet;
use crate::engine::probes::{is_scratch_name, rights};
use crate::model::text::some_of;
use crate::model::{
    AwsError, Dataset, ErrorKind, ExpiryJob, Failure, Group, Known, LoadBalancer, PrefixList, Service, Snapshot,
};
use crate::workflow::{Session, load};

/// Checks the sign-in, the clock and each read. With a group, each write is dry-run on it too.
pub async fn examine(session: &Session, group: Option<&str>) -> Result<Vec<Check>, Failure> {
    if session.options.source.is_snapshot() {
        return Err(Failure::usage("doctor checks your connection to AWS, so it cannot be used with --snapshot"));
    }

    let aws = &*session.aws;
    let sign_in = check_sign_in(aws).await;
    let is_signed_in = sign_in.health != Health::Broken;
    // The clock is compared with the reply to the sign-in.
    let mut checks = vec![sign_in, check_clock(aws)];
    if is_signed_in {
        checks.extend(check_reads(aws, session.now().wall).await);
    }

    let is_any_broken = checks.iter().any(|check| check.health == Health::Broken);
    checks.extend(super::policy::check_file(session));
    if !is_any_broken {
        checks.extend(Box::pin(super::policy::check_names(session)).await?);
    }
    if let Some(word) = group
        && !is_any_broken
    {
        let read_set = ReadSet::groups([word]).with([Dataset::PrefixLists, Dataset::Interfaces, Dataset::Acls]);
        let snapshot = load::read(session, &read_set).await?.snapshot;
        checks.extend(check_writes(session, snapshot.find_group(word)?, &snapshot).await?);
    }
    Ok(checks)
}

async fn check_sign_in(aws: &Aws) -> Check {
    match aws.caller().await {
        Ok((_, arn)) => {
            Check::new("sign-in", Health::Healthy, format!("{arn} in {}, by {}", aws.region, aws.credential_origin()))
        }
        Err(error) if matches!(error.kind, ErrorKind::Credentials | ErrorKind::Setup) => {
            Check::new("sign-in", Health::Broken, error.message)
        }
        Err(error) => Check::new("sign-in", Health::Impaired, format!("sgtui had to guess the account: {error}")),
    }
}

fn check_clock(aws: &Aws) -> Check {
    let Some(skew) = aws.skew.get() else {
        return Check::new("clock", Health::Impaired, "not compared: no reply from STS had a date");
    };
    let health = if skew.is_too_large() { Health::Broken } else { Health::Healthy };
    Check::new("clock", health, skew.to_string())
}

fn denied_or_failed(error: &AwsError) -> String {
    if error.kind == ErrorKind::Denied { "denied".to_owned() } else { format!("failed ({error})") }
}

fn allowed(action: &str) -> Check {
    Check::new(action, Health::Healthy, "allowed")
}

/// `lost` is what cannot be done without the action.
fn unavailable(action: &str, error: &AwsError, lost: &str) -> Check {
    Check::new(action, Health::Impaired, format!("{}. Without it you lose {lost}", denied_or_failed(error)))
}

fn untried(action: &str, missing: &str) -> Check {
    Check::new(action, Health::Healthy, format!("not tried: there is no {missing} to ask about"))
}

/// Judges a read that sgtui cannot work without.
fn required<T>(action: &str, answer: &Result<T, AwsError>) -> Check {
    match answer {
        Ok(_) => allowed(action),
        Err(error) => {
            Check::new(action, Health::Broken, format!("{}; sgtui cannot work without it", denied_or_failed(error)))
        }
    }
}

/// Judges a read that only some features need.
fn optional<T>(action: &str, answer: &Result<T, AwsError>, lost: &str) -> Check {
    match answer {
        Ok(_) => allowed(action),
        Err(error) => unavailable(action, error, lost),
    }
}

fn first_call_to(service: Service) -> &'static str {
    match service {
        Service::Lambda => "ListFunctions",
        Service::Ecs => "ListClusters",
        Service::Batch => "DescribeComputeEnvironments",
        Service::CodeBuild => "ListProjects",
        Service::AutoScaling => "DescribeLaunchConfigurations",
    }
}

async fn check_reads(aws: &Aws, now: Timestamp) -> Vec<Check> {
    let mut groups: Vec<Group> = Vec::new();
    let listing = aws.groups(GroupFilter::All, |page| groups.extend(page.into_iter().map(|header| header.group)));
    let (listing, vpcs, names, lists, acls, associations, templates, regions, quota) = tokio::join!(
        listing,
        aws.vpcs(),
        aws.instance_names(PageLimit::OnePage),
        aws.prefix_lists(),
        aws.acls(),
        aws.associations(),
        aws.launch_templates(),
        aws.enabled_regions(),
        aws.rules_quota()
    );
    let mut checks = vec![
        required("DescribeSecurityGroups", &listing),
        optional("DescribeVpcs", &vpcs, "the names and ranges of VPCs"),
        optional("DescribeTags", &names, "the names of instances"),
        optional("DescribeManagedPrefixLists", &lists, "the names of prefix lists, and their weight in the quota"),
        optional("DescribeNetworkAcls", &acls, "network ACLs in reach, and block"),
        optional("DescribeSecurityGroupVpcAssociations", &associations, "knowing that a group is unused"),
        optional("DescribeLaunchTemplateVersions", &templates, "knowing that a group is unused"),
        optional("DescribeRegions", &regions, "--all-regions"),
        optional("GetServiceQuota", &quota, "the real quota; 60 is assumed"),
    ];

    let lists = lists.unwrap_or_default();
    checks.extend(check_prefix_lists(aws, &lists).await);

    for service in Service::ALL {
        let uses = Box::pin(aws.uses_by(service)).await;
        checks.push(optional(first_call_to(service), &uses, "knowing that a group is unused"));
    }
    let events = aws.trail("CreateSecurityGroup", None, 1).await;
    let lost = "who changed a rule from another machine, and how old each rule is";
    checks.push(optional("LookupEvents", &events, lost));
    let flow_logs = aws.flow_logs().await;
    checks.push(optional("DescribeFlowLogs", &flow_logs, "flows load without a source"));

    checks.push(check_expiry_job(aws, now).await);
    checks.extend(Box::pin(check_paths(aws)).await);

    let Some(group) = groups.first() else {
        checks.push(untried("DescribeSecurityGroupRules", "group"));
        return checks;
    };
    let ids = [group.id.clone()];
    let words = [group.id.to_string()];
    let (rules, interfaces, references) = tokio::join!(
        aws.rules(&ids),
        aws.interfaces(GroupFilter::Ids(&words), PageLimit::AllPages),
        aws.references(&ids)
    );
    // The two required reads are shown together, at the top.
    checks.insert(1, required("DescribeSecurityGroupRules", &rules));
    checks.push(optional("DescribeNetworkInterfaces", &interfaces, "usage, and whom a change affects"));
    checks.push(optional("DescribeSecurityGroupReferences", &references, "knowing that a group is unused"));

    let scratch_names = groups.iter().map(|group| &group.name).filter(|name| is_scratch_name(name));
    let left = some_of(scratch_names, 5);
    if !left.is_empty() {
        let detail = format!("an earlier doctor --write left {left} behind. Remove it with sgtui group delete");
        checks.push(Check::new("scratch-groups", Health::Impaired, detail));
    }
    checks
}

fn known<T>(action: &str, read: &Known<T>, lost: &str) -> Check {
    match read.failure() {
        None => allowed(action),
        Some(cause) => Check::new(action, Health::Impaired, format!("{cause}. Without it you lose {lost}")),
    }
}

/// Checks the reads behind `reach` and `exposed`.
async fn check_paths(aws: &Aws) -> Vec<Check> {
    let (topology, balancers, databases) = tokio::join!(aws.topology(), aws.balancers(), aws.databases());
    let mut checks = vec![
        known("DescribeSubnets", &topology.subnets, "every path that leaves a subnet"),
        known("DescribeRouteTables", &topology.route_tables, "every path that leaves a subnet"),
        known("DescribeInternetGateways", &topology.internet_gateways, "knowing that a VPC has no internet gateway"),
        known("DescribeNatGateways", &topology.nat_gateways, "the paths through NAT gateways"),
        known("DescribeVpcPeeringConnections", &topology.peerings, "the paths through peering connections"),
        known("DescribeVpcEndpoints", &topology.endpoints, "the paths to interface endpoints"),
        known("DescribeTransitGateways", &topology.transit_gateways, "the paths through transit gateways"),
        known("DescribeTransitGatewayAttachments", &topology.transit_attachments, "the paths through transit gateways"),
        known("DescribeVpcBlockPublicAccessOptions", &topology.block_mode, "a second source for Block Public Access"),
        optional("DescribeLoadBalancers", &balancers, "the paths through load balancers"),
        optional("DescribeDBInstances", &databases, "the names of databases"),
    ];
    // Only the owner of a transit gateway can search its routes, so one that works is enough.
    if let Some(routes) = topology.transit_routes.values().max_by_key(|routes| routes.is_read()) {
        checks.push(known("SearchTransitGatewayRoutes", routes, "the paths through transit gateways"));
    }
    if topology.exclusions != Known::Unread {
        checks.push(known("DescribeVpcBlockPublicAccessExclusions", &topology.exclusions, "the paths to the internet"));
    }
    let has_groups = |balancer: &LoadBalancer| balancer.target_groups.items().count();
    if let Some(balancer) = balancers.unwrap_or_default().into_iter().max_by_key(has_groups) {
        let balancer = aws.with_listeners(balancer).await;
        let lost = "the paths through load balancers";
        checks.push(known("DescribeListeners", &balancer.listeners, lost));
        checks.push(known("DescribeTargetGroups", &balancer.target_groups, lost));
        let group = balancer.target_groups.items().next();
        checks.extend(group.map(|group| known("DescribeTargetHealth", &group.targets, lost)));
    }
    checks
}

/// Many teams do without the job, so its absence is no fault.
async fn check_expiry_job(aws: &Aws, now: Timestamp) -> Check {
    let detail = match aws.expiry_job(now).await {
        Ok(ExpiryJob::Working) => "working: AWS removes temporary rules and blocks here",
        Ok(ExpiryJob::Stalled) => return Check::new("expiry-job", Health::Impaired, ExpiryJob::STALLED),
        Ok(ExpiryJob::Absent) => {
            "not installed: a temporary rule goes only while the machine that made it is on. See sgtui expiry-job"
        }
        Err(error) => {
            return unavailable("expiry-job", &error, "knowing whether the expiry job works");
        }
    };
    Check::new("expiry-job", Health::Healthy, detail)
}

/// Checks the reads that need a prefix list to ask about, and looks for scratch lists that were left behind.
async fn check_prefix_lists(aws: &Aws, lists: &[PrefixList]) -> Vec<Check> {
    let mut checks = Vec::new();
    if let Some(list) = lists.first() {
        let entries = aws.list_entries(list).await;
        let lost = "what prefix lists open, in search, audit and reach";
        checks.push(optional("GetManagedPrefixListEntries", &entries, lost));
    } else {
        checks.push(untried("GetManagedPrefixListEntries", "prefix list"));
    }

    if let Some(list) = lists.iter().find(|list| !list.is_aws()) {
        let users = aws.list_users(list).await;
        checks.push(optional("GetManagedPrefixListAssociations", &users, "knowing what else uses a prefix list"));
    } else {
        checks.push(untried("GetManagedPrefixListAssociations", "prefix list of yours"));
    }

    let scratch_names = lists.iter().map(|list| &list.name).filter(|name| is_scratch_name(name));
    let left = some_of(scratch_names, 5);
    if !left.is_empty() {
        let detail = format!("an earlier doctor --write left {left} behind. Remove it with sgtui prefix-list delete");
        checks.push(Check::new("scratch-lists", Health::Impaired, detail));
    }
    checks
}

/// Sends each kind of write as a dry run.
async fn check_writes(session: &Session, group: &Group, snapshot: &Snapshot) -> Result<Vec<Check>, Failure> {
    let workspace = session.workspace().await?;
    let access = match workspace.write_access() {
        Ok(access) => access,
        Err(refusal) => return Ok(vec![Check::new("writes", Health::Impaired, format!("not tried: {refusal}"))]),
    };

    let mut checks = Vec::new();
    for (call, lost) in rights(group, snapshot) {
        let action = call.action();
        let body = preview(&session.aws, &call).await?;
        let dry_run_permit = access.permit_dry_run(workspace.site().clone(), &body);
        match send(session, &call, dry_run_permit).await {
            Err(error) if error.has_code("DryRunOperation") => checks.push(allowed(action)),
            Err(error) if error.kind == ErrorKind::Denied => checks.push(unavailable(action, &error, lost)),
            Err(error) => {
                let detail = format!("unclear: the dry run gave {}", error.brief());
                checks.push(Check::new(action, Health::Impaired, detail));
            }
            Ok(_) => {
                checks.push(Check::new(action, Health::Impaired, "this server ignores DryRun, so no more were tried"));
                break;
            }
        }
    }
    Ok(checks)
}
