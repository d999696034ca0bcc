//! The template of `expiry-job` and its function. One table of cases holds for the function and for `expire`.

use serde_json::Value;

use crate::moto::user_in;
use crate::support::{CommandOutput, User};

const HELPER: &str = concat!("python3 ", env!("CARGO_MANIFEST_DIR"), "/tests/e2e/expiry_job.py");

fn cases_that(has_outcome: impl Fn(&str) -> bool) -> Vec<Value> {
    let cases: Vec<Value> = serde_json::from_str(include_str!("expiry_cases.json")).unwrap();
    let chosen = cases.into_iter().filter(|case| has_outcome(case["outcome"].as_str().unwrap()));
    chosen.map(|case| case["name"].clone()).collect()
}

fn mistyped_cases() -> usize {
    cases_that(|outcome| outcome == "is reported").len()
}

fn with_cases(user: User) -> User {
    user.ok(&format!("{HELPER} set-up"));
    user
}

fn run_the_function(user: &User) -> CommandOutput {
    user.sh(&format!("sgtui expiry-job > job.yaml 2> /dev/null && {HELPER} run job.yaml"))
}

fn left(user: &User) -> Vec<Value> {
    user.ok(&format!("{HELPER} left")).rows()
}

fn check_the_function(user: &User) {
    let output = run_the_function(user).exits(1);
    assert_eq!(left(user), cases_that(|outcome| outcome != "goes"));
    let failure = output.err.lines().last().unwrap();
    assert_eq!(failure.matches("the rule sgr-").count() + failure.matches("the tag sgtui:").count(), mistyped_cases());
}

fn check_expire(user: &User) {
    let output = user.ok("sgtui expire --yes");
    assert_eq!(left(user), cases_that(|outcome| outcome != "goes"));
    assert_eq!(output.err.matches("will never e").count(), mistyped_cases(), "{}", output.err);
}

#[test]
#[ignore = "needs boto3: run tests/run"]
fn the_function_meets_every_case_on_the_stand_in() {
    check_the_function(&with_cases(User::of_stand_in()));
}

#[test]
#[ignore = "needs boto3: run tests/run"]
fn expire_meets_every_case_on_the_stand_in() {
    check_expire(&with_cases(User::of_stand_in()));
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn the_function_meets_every_case_on_moto() {
    check_the_function(&with_cases(user_in("ap-south-2")));
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn expire_meets_every_case_on_moto() {
    check_expire(&with_cases(user_in("ap-southeast-4")));
}

#[test]
#[ignore = "needs boto3: run tests/run"]
fn the_function_reads_every_page() {
    let user = User::of_stand_in();
    user.ok(&format!("{HELPER} crowd"));
    check_the_function(&with_cases(user));
}

#[test]
#[ignore = "needs boto3: run tests/run"]
fn the_function_outlasts_throttling() {
    let user = with_cases(User::of_stand_in());
    for action in ["DescribeSecurityGroupRules", "RevokeSecurityGroupIngress", "DeleteNetworkAclEntry"] {
        user.inject(action, "throttle", 1);
    }
    check_the_function(&user);
}

#[test]
#[ignore = "needs boto3: run tests/run"]
fn a_removal_that_is_denied_holds_up_no_other() {
    let user = with_cases(User::of_stand_in());
    user.inject("RevokeSecurityGroupEgress", "deny", 1);
    run_the_function(&user).exits(1).says("UnauthorizedOperation");
    let mut left = left(&user);
    left.retain(|name| cases_that(|outcome| outcome == "goes").contains(name));
    assert_eq!(left, ["an outbound rule whose time is up"]);
}

#[test]
#[ignore = "needs boto3: run tests/run"]
fn the_function_lifts_a_block_that_sgtui_made_and_leaves_no_tag() {
    let user = User::of_stand_in();
    user.configure("expire_in_background = false");
    user.ok("sgtui block 203.0.113.9 --vpc tools --for 3s --apply --yes --accept-risk --reason 'a b=c' && sleep 3");
    run_the_function(&user).exits(0).says("Lifted the block of 203.0.113.9/32");
    assert!(!user.aws("describe-network-acls").contains("203.0.113.9"));
}

#[test]
#[ignore = "needs cfn-lint: run tests/run"]
fn the_template_passes_cfn_lint() {
    User::at("http://127.0.0.1:9", "eu-west-1").ok("sgtui expiry-job > job.yaml && cfn-lint job.yaml");
}

#[test]
fn the_role_can_only_read_remove_and_log() {
    let template = User::at("http://127.0.0.1:9", "eu-west-1").ok("sgtui expiry-job").out;
    let lists = template.lines().filter_map(|line| line.trim().strip_prefix("Action: [")?.strip_suffix(']'));
    let actions: Vec<&str> = lists.flat_map(|list| list.split(", ")).collect();
    let allowed = ["ec2:Describe", "ec2:RevokeSecurityGroup", "ec2:DeleteNetworkAclEntry", "ec2:DeleteTags", "logs:"];
    assert_eq!(actions.len(), 8);
    assert!(actions.iter().all(|action| allowed.iter().any(|start| action.starts_with(start))), "{actions:?}");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn status_and_doctor_count_on_the_job_once_it_is_deployed_and_has_run() {
    let user = user_in("eu-central-2");
    user.ok("sgtui status").says("There is no expiry job");
    let advice = user.ok("sgtui expiry-job > sgtui-expiry.yaml").err;
    let (_, from_deploy) = advice.split_once("aws cloudformation deploy").unwrap();
    let arguments = from_deploy.split("\n\n").next().unwrap().replace("YOUR_ADDRESS", "ops@example.com");
    user.ok(&format!("aws cloudformation deploy{arguments}"));

    user.ok("sgtui status").says("has not had a run without errors");

    // moto does not run the function, so its output is put in the log as Lambda would do it.
    let output = run_the_function(&user).exits(0).out;
    let event = serde_json::json!([{"timestamp": jiff::Timestamp::now().as_millisecond(), "message": output}]);
    user.save("event.json", &event.to_string());
    let stream = "--log-group-name /aws/lambda/sgtui-expiry --log-stream-name one";
    user.ok(&format!("aws logs create-log-stream {stream}"));
    user.ok(&format!("aws logs put-log-events {stream} --log-events file://event.json"));
    user.ok("sgtui status").says("The expiry job is working");
    user.sh("sgtui doctor").says("working: AWS removes");
}
