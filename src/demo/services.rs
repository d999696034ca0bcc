//! The stand-in's Lambda, ECS, Batch, CodeBuild, Auto Scaling and RDS, as far as they name groups.
//! Its CloudWatch Logs has only the log of the expiry job.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::FakeRegion;
use super::form::{Refusal, RequestForm};
use super::xml::Xml;

const EXPIRY_JOB_LOG: &str = "/aws/lambda/sgtui-expiry";
const CLUSTER: &str = "main";
/// The version of a launch template that an Auto Scaling group is pinned to.
const OLD_VERSION: &str = "1";

/// The kinds of resource in other services that can name a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FakeServiceKind {
    Function,
    EcsService,
    ComputeEnvironment,
    BuildProject,
    LaunchConfiguration,
    AutoScalingGroup,
    Database,
}

/// Something that names a group, whether or not it has an interface.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FakeServiceUse {
    pub kind: FakeServiceKind,
    pub name: String,
    pub group: String,
    #[serde(default)]
    pub subnets: Vec<String>,
}

/// `None` if the request is for another service.
pub fn answer(region: &FakeRegion, form: &RequestForm) -> Option<String> {
    let of_kind = |kind| region.dormant.iter().filter(move |dormant| dormant.kind == kind);
    let each = |kind, describe: fn(&FakeServiceUse) -> Value| Value::from_iter(of_kind(kind).map(describe));
    let name = |dormant: &FakeServiceUse| json!(dormant.name);
    let reply = match form.action() {
        "FilterLogEvents" if region.expiry_job_has_run && form.get("logGroupName") == Some(EXPIRY_JOB_LOG) => {
            json!({"events": [{"message": "Round complete"}]})
        }
        "FilterLogEvents" | "DescribeLogGroups" => json!({}),
        "ListFunctions" => json!({"Functions": each(FakeServiceKind::Function, function)}),
        "ListClusters" => {
            let has_services = of_kind(FakeServiceKind::EcsService).next().is_some();
            let clusters = if has_services { vec![CLUSTER] } else { Vec::new() };
            json!({"clusterArns": clusters})
        }
        "ListServices" => json!({"serviceArns": each(FakeServiceKind::EcsService, name)}),
        "DescribeServices" => json!({"services": each(FakeServiceKind::EcsService, ecs_service)}),
        "DescribeComputeEnvironments" => {
            json!({"computeEnvironments": each(FakeServiceKind::ComputeEnvironment, environment)})
        }
        "ListProjects" => json!({"projects": each(FakeServiceKind::BuildProject, name)}),
        "BatchGetProjects" => json!({"projects": each(FakeServiceKind::BuildProject, project)}),
        "DescribeLaunchConfigurations" => {
            return Some(members(
                form,
                "LaunchConfigurations",
                of_kind(FakeServiceKind::LaunchConfiguration),
                configuration,
            ));
        }
        "DescribeAutoScalingGroups" => {
            return Some(members(form, "AutoScalingGroups", of_kind(FakeServiceKind::AutoScalingGroup), scaling_group));
        }
        "DescribeDBInstances" => {
            let mut xml = Xml::default();
            xml.nest("DBInstances", |xml| {
                for found in of_kind(FakeServiceKind::Database) {
                    xml.nest("DBInstance", |xml| database(xml, found));
                }
            });
            return Some(xml.into_result_of(form.action()));
        }
        "DescribeLaunchTemplateVersions" => {
            let id = form.get("LaunchTemplateId")?;
            let mut xml = Xml::default();
            let pinned = of_kind(FakeServiceKind::AutoScalingGroup).filter(|group| template_id(group) == id);
            xml.list("launchTemplateVersionSet", pinned, old_template);
            return Some(xml.finish());
        }
        _ => return None,
    };
    Some(reply.to_string())
}

pub fn function_configuration(region: &FakeRegion, form: &RequestForm) -> Result<String, Refusal> {
    let name = form.required("FunctionName")?;
    let found = region.dormant.iter().find(|own| own.kind == FakeServiceKind::Function && own.name == name);
    let found =
        found.ok_or_else(|| Refusal::new("ResourceNotFoundException", format!("Function not found: {name}")))?;
    Ok(function(found).to_string())
}

fn function(dormant: &FakeServiceUse) -> Value {
    json!({"FunctionName": dormant.name, "VpcConfig": {"SecurityGroupIds": [dormant.group], "SubnetIds": dormant.subnets}})
}

fn ecs_service(dormant: &FakeServiceUse) -> Value {
    let network = json!({"awsvpcConfiguration": {"subnets": dormant.subnets, "securityGroups": [dormant.group]}});
    json!({"serviceName": dormant.name, "networkConfiguration": network})
}

fn environment(dormant: &FakeServiceUse) -> Value {
    json!({"computeEnvironmentName": dormant.name, "computeResources": {"securityGroupIds": [dormant.group]}})
}

fn project(dormant: &FakeServiceUse) -> Value {
    json!({"name": dormant.name, "vpcConfig": {"securityGroupIds": [dormant.group]}})
}

fn configuration(xml: &mut Xml, dormant: &FakeServiceUse) {
    xml.field("LaunchConfigurationName", &dormant.name);
    xml.nest("SecurityGroups", |xml| {
        xml.field("member", &dormant.group);
    });
}

fn template_id(dormant: &FakeServiceUse) -> String {
    format!("lt-{}", dormant.name)
}

fn scaling_group(xml: &mut Xml, dormant: &FakeServiceUse) {
    xml.field("AutoScalingGroupName", &dormant.name);
    xml.nest("LaunchTemplate", |xml| {
        xml.field("LaunchTemplateId", template_id(dormant)).field("Version", OLD_VERSION);
    });
}

fn old_template(xml: &mut Xml, dormant: &FakeServiceUse) {
    xml.field("launchTemplateId", template_id(dormant)).field("versionNumber", OLD_VERSION);
    xml.nest("launchTemplateData", |xml| {
        xml.list("securityGroupIdSet", [&dormant.group], |xml, id| xml.raw(id));
    });
}

fn members<'a>(
    form: &RequestForm,
    name: &str,
    items: impl Iterator<Item = &'a FakeServiceUse>,
    write: fn(&mut Xml, &FakeServiceUse),
) -> String {
    let mut xml = Xml::default();
    xml.members(name, items, write);
    xml.into_result_of(form.action())
}

/// RDS names the elements of each list after their type.
fn database(xml: &mut Xml, found: &FakeServiceUse) {
    xml.field("DBInstanceIdentifier", &found.name).nest("VpcSecurityGroups", |xml| {
        xml.nest("VpcSecurityGroupMembership", |xml| {
            xml.field("VpcSecurityGroupId", &found.group);
        });
    });
    let mut subnets = Xml::default();
    for subnet in &found.subnets {
        subnets.nest("Subnet", |xml| {
            xml.field("SubnetIdentifier", subnet);
        });
    }
    xml.nest("DBSubnetGroup", |xml| {
        xml.nest("Subnets", |xml| xml.raw(&subnets.finish()));
    });
}
