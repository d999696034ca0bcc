//! Checks the IAM policies in `docs/iam` against the calls that sgtui makes, in both directions.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;

use super::guard::READS;

const BROWSE: &str = include_str!("../../docs/iam/browse.json");
const EDIT: &str = include_str!("../../docs/iam/edit.json");
const FLOWS: &str = include_str!("../../docs/iam/flows.json");

/// The services that hold flow logs. Their statements name the user's own bucket, log group or workgroup, so they are
/// in a policy of their own.
const FLOW_LOG_SERVICES: [&str; 3] = ["s3", "logs", "athena"];

/// The actions that sgtui never calls, but that AWS checks on its behalf, each with the reason.
const IMPLICIT_FOR_FLOW_LOGS: [(&str, &str); 4] = [
    ("kms:Decrypt", "S3 decrypts an object that is encrypted with a KMS key as the caller of GetObject"),
    ("glue:GetDatabase", "Athena looks up the table's database in the Glue catalog as the caller"),
    ("glue:GetTable", "Athena reads the table's definition from Glue, for GetTableMetadata and for a query"),
    ("glue:GetPartitions", "Athena lists the partitions that a query scans, unless they are projected"),
];

/// The IAM action that AWS checks for an API call, or `None` if every caller may make it.
fn iam_action(call: &str) -> Option<String> {
    let service = match call {
        // STS answers this even if a policy denies it.
        "GetCallerIdentity" => return None,
        // S3 has one action for looking at a bucket, and it is named after neither call.
        "HeadBucket" | "ListObjectsV2" => return Some("s3:ListBucket".to_owned()),
        "GetObject" => "s3",
        "DescribeLogGroups" | "FilterLogEvents" => "logs",
        "GetQueryExecution" | "GetQueryResults" | "GetTableMetadata" => "athena",
        "StartQueryExecution" | "StopQueryExecution" => "athena",
        "DescribeAutoScalingGroups" | "DescribeLaunchConfigurations" => "autoscaling",
        "DescribeComputeEnvironments" => "batch",
        "LookupEvents" => "cloudtrail",
        "BatchGetProjects" | "ListProjects" => "codebuild",
        "DescribeServices" | "ListClusters" | "ListServices" => "ecs",
        "ListFunctions" | "GetFunctionConfiguration" => "lambda",
        "DescribeListeners"
        | "DescribeLoadBalancerAttributes"
        | "DescribeLoadBalancers"
        | "DescribeRules"
        | "DescribeTargetGroupAttributes"
        | "DescribeTargetGroups"
        | "DescribeTargetHealth" => "elasticloadbalancing",
        "DescribeDBInstances" => "rds",
        "ListAccounts" => "organizations",
        "GetServiceQuota" => "servicequotas",
        _ => "ec2",
    };
    Some(format!("{service}:{call}"))
}

type Actions = BTreeSet<String>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct IamPolicy {
    statement: Vec<IamStatement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct IamStatement {
    effect: String,
    action: OneOrMany,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

/// A wildcard is not expanded, so it counts as an action that sgtui does not use.
fn allowed_by(policy: &str) -> Actions {
    let policy: IamPolicy = serde_json::from_str(policy).unwrap();
    let mut actions = Actions::new();
    for statement in policy.statement {
        assert_eq!(statement.effect, "Allow");
        match statement.action {
            OneOrMany::One(action) => actions.extend([action]),
            OneOrMany::Many(several) => actions.extend(several),
        }
    }
    actions
}

fn is_for_flow_logs(action: &str) -> bool {
    let (service, _) = action.split_once(':').unwrap();
    FLOW_LOG_SERVICES.contains(&service)
}

fn all_reads() -> impl Iterator<Item = String> {
    READS.iter().filter_map(|call| iam_action(call))
}

fn network_reads() -> Actions {
    let reads_the_job_log = |action: &str| action == "logs:FilterLogEvents";
    all_reads().filter(|action| !is_for_flow_logs(action) || reads_the_job_log(action)).collect()
}

fn flow_log_reads() -> Actions {
    all_reads().filter(|action| is_for_flow_logs(action)).collect()
}

/// The SDK names a method after its call: `create_tags` makes `CreateTags`.
fn call_of_method(method: &str) -> String {
    let mut call = String::new();
    for word in method.split('_').filter(|word| !word.is_empty()) {
        let (first, rest) = word.split_at(1);
        call += &first.to_uppercase();
        call += rest;
    }
    call
}

fn is_in_identifier(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// The identifier that follows each `prefix` in some source code, even on the next line.
fn identifiers_after(prefix: &str, source: &str) -> Vec<String> {
    let compact: String = source.split_whitespace().collect();
    let followers = compact.split(prefix).skip(1);
    followers.map(|rest| rest.chars().take_while(|letter| is_in_identifier(*letter)).collect()).collect()
}

/// They are taken from the source, so that a new write is checked without anyone adding it to a list.
fn ec2_writes() -> Actions {
    let source = include_str!("request.rs");
    let mut methods = identifiers_after("ec2.", source);
    // The methods that have a form for each direction are arguments of a macro.
    for word in source.split(|letter| !is_in_identifier(letter)) {
        if word.ends_with("_ingress") || word.ends_with("_egress") {
            methods.push(word.to_owned());
        }
    }
    // The macro's own call, `ec2.$ingress()`, has no identifier there.
    methods.retain(|method| !method.is_empty());
    methods.iter().filter_map(|method| iam_action(&call_of_method(method))).collect()
}

/// The calls that start and stop a query. Like a write, they need a permit.
fn athena_writes() -> Actions {
    let calls = identifiers_after("send_with_permit(\"", include_str!("athena.rs"));
    calls.iter().filter_map(|call| iam_action(call)).collect()
}

/// The code of this layer, without its tests.
fn source_in(folder: &Path) -> String {
    let mut source = String::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            source += &source_in(&path);
        } else if !path.ends_with("tests.rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            source += text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        }
    }
    source
}

#[track_caller]
fn assert_allows(policy: &str, needed: &Actions) {
    assert!(!needed.is_empty());
    let allowed = allowed_by(policy);
    let missing: Vec<_> = needed.difference(&allowed).collect();
    assert!(missing.is_empty(), "the policy lacks {missing:?}; if the service is wrong, add the call to iam_action");
}

#[track_caller]
fn assert_allows_only(policy: &str, used: &Actions) {
    let allowed = allowed_by(policy);
    let unused: Vec<_> = allowed.difference(used).collect();
    assert!(unused.is_empty(), "the policy has no need of {unused:?}");
}

#[test]
fn the_browse_and_edit_policies_allow_every_read_of_the_network() {
    assert_allows(BROWSE, &network_reads());
    assert_allows(EDIT, &network_reads());
}

#[test]
fn the_edit_policy_allows_every_write() {
    assert_allows(EDIT, &ec2_writes());
}

#[test]
fn the_flows_policy_allows_every_call_that_loads_flow_logs() {
    assert_allows(FLOWS, &flow_log_reads());
    assert_allows(FLOWS, &athena_writes());
}

#[test]
fn the_flows_policy_allows_what_aws_checks_implicitly() {
    let allowed = allowed_by(FLOWS);
    for (action, reason) in IMPLICIT_FOR_FLOW_LOGS {
        assert!(allowed.contains(action), "the policy lacks {action}: {reason}");
    }
}

#[test]
fn the_browse_policy_allows_no_write() {
    let allowed = allowed_by(BROWSE);
    for write in ec2_writes().union(&athena_writes()) {
        assert!(!allowed.contains(write), "{write}");
    }
}

#[test]
fn no_policy_allows_an_action_that_sgtui_does_not_use() {
    assert_allows_only(BROWSE, &network_reads());

    let mut for_editing = network_reads();
    for_editing.extend(ec2_writes());
    assert_allows_only(EDIT, &for_editing);

    let mut for_flow_logs = flow_log_reads();
    for_flow_logs.extend(athena_writes());
    for_flow_logs.extend(IMPLICIT_FOR_FLOW_LOGS.map(|(action, _)| action.to_owned()));
    assert_allows_only(FLOWS, &for_flow_logs);
}

/// Otherwise a read that was left in both the guard and a policy would count as used.
#[test]
fn the_guard_passes_no_read_that_sgtui_does_not_make() {
    let source = source_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/aws"));
    let calls: BTreeSet<String> = identifiers_after(".", &source).iter().map(|name| call_of_method(name)).collect();
    for read in READS {
        let is_listed_by_macro = !identifiers_after(&format!("\"{read}\",describe_"), &source).is_empty();
        assert!(calls.contains(&read.replace("DB", "Db")) || is_listed_by_macro, "nothing calls {read}");
    }
}
