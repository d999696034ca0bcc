//! Who the caller is, and which reads and writes it is allowed. Nothing is changed.

use super::{Check, Health, send};
use crate::aws::{Aws, GroupFilter, preview};
use crate::engine::Wants;
use crate::engine::probes::{is_scratch_name, rights};
use crate::model::text::some_of;
use crate::model::{AwsError, Dataset, ErrorKind, Failure, Group, Service, Snapshot};
use crate::workflow::{Session, load};

/// With a group, each write is dry-run on it too.
pub async fn examine(session: &Session, group: Option<&str>) -> Result<Vec<Check>, Failure> {
    if session.options.source.is_snapshot() {
        return Err(Failure::usage("doctor examines a connection, and a snapshot has none"));
    }
    let aws = &*session.aws;
    let caller = session.aws.caller().await;
    let sign_in = match &caller {
        Ok((_, arn)) => Check::new("sign-in", Health::Well, format!("{arn} in {}, by {}", aws.region, aws.origin())),
        Err(error) if matches!(error.kind, ErrorKind::Credentials | ErrorKind::Setup) => {
            Check::new("sign-in", Health::Broken, &error.message)
        }
        Err(error) => Check::new("sign-in", Health::Impaired, format!("the account is only a guess: {error}")),
    };
    let clock = match aws.skew.get() {
        Some(skew) => {
            Check::new("clock", if skew.is_too_large() { Health::Broken } else { Health::Well }, skew.to_string())
        }
        None => Check::new("clock", Health::Impaired, "not compared: no reply from STS had a date"),
    };
    let mut checks = vec![sign_in, clock];
    if checks[0].health != Health::Broken {
        checks.extend(reads(aws).await);
    }
    if let Some(word) = group.filter(|_| checks.iter().all(|check| check.health != Health::Broken)) {
        let snapshot = load::read(
            session,
            &Wants::groups([word]).with([Dataset::PrefixLists, Dataset::Interfaces, Dataset::Acls]),
        )
        .await?
        .snapshot;
        checks.extend(writes(session, snapshot.find_group(word)?, &snapshot).await?);
    }
    Ok(checks)
}

fn verdict(error: &AwsError) -> String {
    if error.kind == ErrorKind::Denied { "denied".to_owned() } else { format!("failed ({error})") }
}

/// `lost` is what cannot be done without it; with `None`, anything.
fn read<T>(action: &str, answer: &Result<T, AwsError>, lost: Option<&str>) -> Check {
    match (answer, lost) {
        (Ok(_), _) => Check::new(action, Health::Well, "allowed"),
        (Err(error), None) => {
            Check::new(action, Health::Broken, format!("{}; sgtui cannot work without it", verdict(error)))
        }
        (Err(error), Some(lost)) => {
            Check::new(action, Health::Impaired, format!("{}; you lose {lost}", verdict(error)))
        }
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

async fn reads(aws: &Aws) -> Vec<Check> {
    let mut groups: Vec<Group> = Vec::new();
    let listing = aws.groups(GroupFilter::All, |page| groups.extend(page.into_iter().map(|header| header.group)));
    let (listing, vpcs, names, lists, acls, associations, templates, regions, quota) = tokio::join!(
        listing,
        aws.vpcs(),
        aws.instance_names(true),
        aws.prefix_lists(),
        aws.acls(),
        aws.associations(),
        aws.launch_templates(),
        aws.enabled_regions(),
        aws.rules_quota()
    );
    let mut checks = vec![
        read("DescribeSecurityGroups", &listing, None),
        read("DescribeVpcs", &vpcs, Some("the names and ranges of VPCs")),
        read("DescribeTags", &names, Some("the names of instances")),
        read("DescribeManagedPrefixLists", &lists, Some("the names of prefix lists, and their weight in the quota")),
        read("DescribeNetworkAcls", &acls, Some("network ACLs in reach, and block")),
        read("DescribeSecurityGroupVpcAssociations", &associations, Some("knowing that a group is unused")),
        read("DescribeLaunchTemplateVersions", &templates, Some("knowing that a group is unused")),
        read("DescribeRegions", &regions, Some("--all-regions")),
        read("GetServiceQuota", &quota, Some("the real quota; 60 is assumed")),
    ];
    let untried =
        |action, what| Check::new(action, Health::Well, format!("not tried: there is no {what} to ask about"));
    checks.push(match lists.iter().flatten().next() {
        Some(list) => {
            let entries = aws.list_entries(list).await;
            read("GetManagedPrefixListEntries", &entries, Some("what prefix lists open, in search, audit and reach"))
        }
        None => untried("GetManagedPrefixListEntries", "prefix list"),
    });
    checks.push(match lists.iter().flatten().find(|list| !list.is_aws()) {
        Some(list) => read(
            "GetManagedPrefixListAssociations",
            &aws.list_users(list).await,
            Some("knowing what else uses a prefix list"),
        ),
        None => untried("GetManagedPrefixListAssociations", "prefix list of yours"),
    });
    let left = some_of(lists.iter().flatten().filter(|list| is_scratch_name(&list.name)).map(|list| &list.name), 5);
    checks.extend((!left.is_empty()).then(|| {
        Check::new(
            "scratch-lists",
            Health::Impaired,
            format!("doctor --write left {left}; use sgtui prefix-list delete"),
        )
    }));
    for service in Service::ALL {
        let uses = Box::pin(aws.uses_by(service)).await;
        checks.push(read(first_call_to(service), &uses, Some("knowing that a group is unused")));
    }
    checks.push(read(
        "LookupEvents",
        &aws.trail("CreateSecurityGroup", None, 1).await,
        Some("blame, but for this machine's runs, and the ages of rules that flow logs are judged by"),
    ));
    checks.push(read("DescribeFlowLogs", &aws.flow_logs().await, Some("flows load without a source")));
    let Some(group) = groups.first() else {
        return [checks, vec![untried("DescribeSecurityGroupRules", "group")]].concat();
    };
    let ids = [group.id.clone()];
    let words = [group.id.to_string()];
    let (rules, interfaces, references) =
        tokio::join!(aws.rules(&ids), aws.interfaces(GroupFilter::Ids(&words), false), aws.references(&ids));
    checks.insert(1, read("DescribeSecurityGroupRules", &rules, None));
    checks.push(read("DescribeNetworkInterfaces", &interfaces, Some("usage, and whom a change affects")));
    checks.push(read("DescribeSecurityGroupReferences", &references, Some("knowing that a group is unused")));
    let left = some_of(groups.iter().filter(|group| is_scratch_name(&group.name)).map(|group| &group.name), 5);
    checks.extend((!left.is_empty()).then(|| {
        Check::new("scratch-groups", Health::Impaired, format!("doctor --write left {left}; use sgtui group delete"))
    }));
    checks
}

async fn writes(session: &Session, group: &Group, snapshot: &Snapshot) -> Result<Vec<Check>, Failure> {
    let workspace = session.workspace().await?;
    let access = match workspace.write_access() {
        Ok(access) => access,
        Err(refusal) => return Ok(vec![Check::new("writes", Health::Impaired, format!("not tried: {refusal}"))]),
    };
    let mut checks = Vec::new();
    for (call, lost) in rights(group, snapshot) {
        let permit = access.permit(workspace.site().clone(), &preview(&session.aws, &call).await?, true);
        checks.push(match send(session, &call, permit).await {
            Err(error) if error.has_code("DryRunOperation") => Check::new(call.action(), Health::Well, "allowed"),
            Err(error) if error.kind == ErrorKind::Denied => read(call.action(), &Err::<(), _>(error), Some(lost)),
            Err(error) => {
                Check::new(call.action(), Health::Impaired, format!("unclear: the dry run gave {}", error.brief()))
            }
            Ok(_) => {
                checks.push(Check::new(
                    call.action(),
                    Health::Impaired,
                    "this server ignores DryRun, so no more were tried",
                ));
                break;
            }
        });
    }
    Ok(checks)
}
