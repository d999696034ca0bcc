//! The stand-in's Lambda, ECS, Batch, CodeBuild and Auto Scaling, as far as they name groups.
//! Its CloudWatch Logs is always empty.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::account::Region;
use super::form::Form;
use super::xml::Xml;

const CLUSTER: &str = "main";
/// The version of a launch template that an Auto Scaling group is pinned to.
const OLD_VERSION: &str = "1";

/// The kinds of resource in other services that can name a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Function,
    EcsService,
    ComputeEnvironment,
    BuildProject,
    LaunchConfiguration,
    AutoScalingGroup,
}

/// Something that names a group, and has no interface.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dormant {
    pub kind: Kind,
    pub name: String,
    pub group: String,
}

/// `None` if the request is for another service.
pub fn answer(region: &Region, form: &Form) -> Option<String> {
    let of_kind = |kind| region.dormant.iter().filter(move |dormant| dormant.kind == kind);
    let each = |kind, describe: fn(&Dormant) -> Value| Value::from_iter(of_kind(kind).map(describe));
    let name = |dormant: &Dormant| json!(dormant.name);
    let reply = match form.action() {
        "FilterLogEvents" | "DescribeLogGroups" => json!({}),
        "ListFunctions" => json!({"Functions": each(Kind::Function, function)}),
        "ListClusters" => {
            let has_services = of_kind(Kind::EcsService).next().is_some();
            let clusters = if has_services { vec![CLUSTER] } else { Vec::new() };
            json!({"clusterArns": clusters})
        }
        "ListServices" => json!({"serviceArns": each(Kind::EcsService, name)}),
        "DescribeServices" => json!({"services": each(Kind::EcsService, ecs_service)}),
        "DescribeComputeEnvironments" => json!({"computeEnvironments": each(Kind::ComputeEnvironment, environment)}),
        "ListProjects" => json!({"projects": each(Kind::BuildProject, name)}),
        "BatchGetProjects" => json!({"projects": each(Kind::BuildProject, project)}),
        "DescribeLaunchConfigurations" => {
            return Some(members(form, "LaunchConfigurations", of_kind(Kind::LaunchConfiguration), configuration));
        }
        "DescribeAutoScalingGroups" => {
            return Some(members(form, "AutoScalingGroups", of_kind(Kind::AutoScalingGroup), scaling_group));
        }
        "DescribeLaunchTemplateVersions" => {
            let id = form.get("LaunchTemplateId")?;
            let mut xml = Xml::default();
            let pinned = of_kind(Kind::AutoScalingGroup).filter(|group| template_id(group) == id);
            xml.list("launchTemplateVersionSet", pinned, old_template);
            return Some(xml.finish());
        }
        _ => return None,
    };
    Some(reply.to_string())
}

fn function(dormant: &Dormant) -> Value {
    json!({"FunctionName": dormant.name, "VpcConfig": {"SecurityGroupIds": [dormant.group]}})
}

fn ecs_service(dormant: &Dormant) -> Value {
    let network = json!({"awsvpcConfiguration": {"subnets": [], "securityGroups": [dormant.group]}});
    json!({"serviceName": dormant.name, "networkConfiguration": network})
}

fn environment(dormant: &Dormant) -> Value {
    json!({"computeEnvironmentName": dormant.name, "computeResources": {"securityGroupIds": [dormant.group]}})
}

fn project(dormant: &Dormant) -> Value {
    json!({"name": dormant.name, "vpcConfig": {"securityGroupIds": [dormant.group]}})
}

fn configuration(xml: &mut Xml, dormant: &Dormant) {
    xml.field("LaunchConfigurationName", &dormant.name);
    xml.nest("SecurityGroups", |xml| {
        xml.field("member", &dormant.group);
    });
}

fn template_id(dormant: &Dormant) -> String {
    format!("lt-{}", dormant.name)
}

fn scaling_group(xml: &mut Xml, dormant: &Dormant) {
    xml.field("AutoScalingGroupName", &dormant.name);
    xml.nest("LaunchTemplate", |xml| {
        xml.field("LaunchTemplateId", template_id(dormant)).field("Version", OLD_VERSION);
    });
}

fn old_template(xml: &mut Xml, dormant: &Dormant) {
    xml.field("launchTemplateId", template_id(dormant)).field("versionNumber", OLD_VERSION);
    xml.nest("launchTemplateData", |xml| {
        xml.list("securityGroupIdSet", [&dormant.group], |xml, id| xml.raw(id));
    });
}

/// A list as Auto Scaling writes it.
fn members<'a>(
    form: &Form,
    name: &str,
    items: impl Iterator<Item = &'a Dormant>,
    write: fn(&mut Xml, &Dormant),
) -> String {
    let mut xml = Xml::default();
    xml.nest(&format!("{}Result", form.action()), |xml| {
        xml.nest(name, |xml| {
            for item in items {
                xml.nest("member", |xml| write(xml, item));
            }
        });
    });
    xml.finish()
}
