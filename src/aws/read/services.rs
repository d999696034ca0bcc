//! The groups that other services name. They tell whether a group is unused, and whose an interface is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use aws_sdk_autoscaling::types::{AutoScalingGroup, LaunchTemplateSpecification};
use aws_sdk_ecs::types::NetworkConfiguration;
use aws_sdk_lambda::types::FunctionVersion;
use futures_util::future::join_all;

use crate::aws::retry::ReadImportance;
use crate::aws::{Aws, convert};
use crate::model::{AwsError, Known, Service, ServiceUse, ServiceUses};

const SERVICES_PER_CALL: usize = 10;
const PROJECTS_PER_CALL: usize = 100;

fn service_use(kind: &str, name: Option<&str>, groups: &[String]) -> ServiceUse {
    ServiceUse { name: format!("{kind} {}", name.unwrap_or_default()), groups: groups.to_vec(), subnets: Vec::new() }
}

impl Aws {
    pub async fn uses_of(&self, services: &[Service]) -> ServiceUses {
        let mut reads = Vec::new();
        for &service in services {
            reads.push(async move { (service, Known::from(self.uses_by(service).await).map(Arc::new)) });
        }
        ServiceUses(join_all(reads).await.into_iter().collect())
    }

    pub async fn uses_by(&self, service: Service) -> Result<Vec<ServiceUse>, AwsError> {
        let mut uses = match service {
            Service::Lambda => self.lambda_functions().await?,
            Service::Ecs => self.ecs_services().await?,
            Service::Batch => self.compute_environments().await?,
            Service::CodeBuild => self.build_projects().await?,
            Service::AutoScaling => {
                let (configurations, templates) =
                    tokio::try_join!(self.launch_configurations(), self.pinned_templates())?;
                [configurations, templates].concat()
            }
        };
        uses.retain(|found| !found.groups.is_empty());
        uses.sort_by(|a, b| (&a.name, &a.groups, &a.subnets).cmp(&(&b.name, &b.groups, &b.subnets)));
        uses.dedup();
        Ok(uses)
    }

    /// A published version keeps the groups that it was published with.
    async fn lambda_functions(&self) -> Result<Vec<ServiceUse>, AwsError> {
        let mut uses = Vec::new();
        let request =
            |token| self.lambda.list_functions().function_version(FunctionVersion::All).set_marker(token).send();
        self.read_pages("ListFunctions", ReadImportance::Optional, request, |page| {
            for function in page.functions() {
                let groups = function.vpc_config().map(|vpc| vpc.security_group_ids()).unwrap_or_default();
                let subnets = function.vpc_config().map(|vpc| vpc.subnet_ids().to_vec()).unwrap_or_default();
                uses.push(ServiceUse { subnets, ..service_use("Lambda function", function.function_name(), groups) });
            }
            page.next_marker
        })
        .await?;
        Ok(uses)
    }

    async fn ecs_services(&self) -> Result<Vec<ServiceUse>, AwsError> {
        let mut clusters = Vec::new();
        let request = |token| self.ecs.list_clusters().set_next_token(token).send();
        self.read_pages("ListClusters", ReadImportance::Optional, request, |page| {
            clusters.extend_from_slice(page.cluster_arns());
            page.next_token
        })
        .await?;
        let mut uses = Vec::new();
        for cluster in &clusters {
            uses.extend(self.services_of(cluster).await?);
        }
        Ok(uses)
    }

    async fn services_of(&self, cluster: &str) -> Result<Vec<ServiceUse>, AwsError> {
        let mut arns = Vec::new();
        let request = |token| self.ecs.list_services().cluster(cluster).max_results(100).set_next_token(token).send();
        self.read_pages("ListServices", ReadImportance::Optional, request, |page| {
            arns.extend_from_slice(page.service_arns());
            page.next_token
        })
        .await?;
        let mut uses = Vec::new();
        for batch in arns.chunks(SERVICES_PER_CALL) {
            let request = || self.ecs.describe_services().cluster(cluster).set_services(Some(batch.to_vec())).send();
            let described = self.read("DescribeServices", ReadImportance::Optional, request).await?;
            for service in described.services() {
                let mut networks = vec![service.network_configuration()];
                networks.extend(service.deployments().iter().map(|deployment| deployment.network_configuration()));
                networks.extend(service.task_sets().iter().map(|set| set.network_configuration()));
                for vpc in networks.into_iter().flatten().filter_map(NetworkConfiguration::awsvpc_configuration) {
                    let found = service_use("ECS service", service.service_name(), vpc.security_groups());
                    uses.push(ServiceUse { subnets: vpc.subnets().to_vec(), ..found });
                }
            }
        }
        Ok(uses)
    }

    async fn compute_environments(&self) -> Result<Vec<ServiceUse>, AwsError> {
        let mut uses = Vec::new();
        let request = |token| self.batch.describe_compute_environments().set_next_token(token).send();
        self.read_pages("DescribeComputeEnvironments", ReadImportance::Optional, request, |page| {
            for environment in page.compute_environments() {
                let groups = environment.compute_resources().map(|compute| compute.security_group_ids());
                let name = environment.compute_environment_name();
                uses.push(service_use("Batch compute environment", name, groups.unwrap_or_default()));
            }
            page.next_token
        })
        .await?;
        Ok(uses)
    }

    async fn build_projects(&self) -> Result<Vec<ServiceUse>, AwsError> {
        let mut names = Vec::new();
        let request = |token| self.codebuild.list_projects().set_next_token(token).send();
        self.read_pages("ListProjects", ReadImportance::Optional, request, |page| {
            names.extend_from_slice(page.projects());
            page.next_token
        })
        .await?;
        let mut uses = Vec::new();
        for batch in names.chunks(PROJECTS_PER_CALL) {
            let request = || self.codebuild.batch_get_projects().set_names(Some(batch.to_vec())).send();
            let described = self.read("BatchGetProjects", ReadImportance::Optional, request).await?;
            for project in described.projects() {
                let groups = project.vpc_config().map(|vpc| vpc.security_group_ids()).unwrap_or_default();
                uses.push(service_use("CodeBuild project", project.name(), groups));
            }
        }
        Ok(uses)
    }

    async fn launch_configurations(&self) -> Result<Vec<ServiceUse>, AwsError> {
        let mut uses = Vec::new();
        let request = |token| self.autoscaling.describe_launch_configurations().set_next_token(token).send();
        self.read_pages("DescribeLaunchConfigurations", ReadImportance::Optional, request, |page| {
            for configuration in page.launch_configurations() {
                let name = configuration.launch_configuration_name();
                uses.push(service_use("launch configuration", name, configuration.security_groups()));
            }
            page.next_token
        })
        .await?;
        Ok(uses)
    }

    /// An Auto Scaling group may launch from a version that is neither the latest nor the default.
    async fn pinned_templates(&self) -> Result<Vec<ServiceUse>, AwsError> {
        let mut users: BTreeMap<(String, String), BTreeSet<String>> = BTreeMap::new();
        let request = |token| self.autoscaling.describe_auto_scaling_groups().set_next_token(token).send();
        self.read_pages("DescribeAutoScalingGroups", ReadImportance::Optional, request, |page| {
            for group in page.auto_scaling_groups() {
                for template in templates_of(group) {
                    if let (Some(id), Some(version)) = (template.launch_template_id(), template.version())
                        && !version.starts_with('$')
                    {
                        let name = group.auto_scaling_group_name().unwrap_or_default();
                        users.entry((id.to_owned(), version.to_owned())).or_default().insert(name.to_owned());
                    }
                }
            }
            page.next_token
        })
        .await?;
        let mut uses = Vec::new();
        for ((id, version), names) in &users {
            let request = || {
                self.impatient_ec2.describe_launch_template_versions().launch_template_id(id).versions(version).send()
            };
            let described = match self.read("DescribeLaunchTemplateVersions", ReadImportance::Optional, request).await {
                // A template that was deleted names no group.
                Err(error) if error.code.as_ref().is_some_and(|code| code.ends_with("NotFound")) => continue,
                described => described?,
            };
            for template in described.launch_template_versions().iter().filter_map(convert::launch_template) {
                uses.extend(names.iter().map(|name| service_use("Auto Scaling group", Some(name), &template.groups)));
            }
        }
        Ok(uses)
    }
}

fn templates_of(group: &AutoScalingGroup) -> Vec<&LaunchTemplateSpecification> {
    let mut templates = Vec::from_iter(group.launch_template());
    if let Some(mixed) = group.mixed_instances_policy().and_then(|policy| policy.launch_template()) {
        templates.extend(mixed.launch_template_specification());
        templates.extend(mixed.overrides().iter().filter_map(|other| other.launch_template_specification()));
    }
    templates
}
