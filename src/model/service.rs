//! Services that name a group even while they have no interface. EC2 lets such a group be deleted, and the service then
//! fails to start.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::Known;

/// An AWS service whose resources sgtui reads to see which groups they name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Lambda,
    Ecs,
    Batch,
    CodeBuild,
    AutoScaling,
}

/// One function, service, compute environment, project or launch configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceUse {
    /// With its kind, such as `Lambda function resize`.
    pub name: String,
    /// Each by its ID or its name.
    pub groups: Vec<String>,
    /// Known for Lambda and ECS only.
    pub subnets: Vec<String>,
}

impl ServiceUse {
    /// Without its kind.
    pub fn own_name(&self) -> &str {
        self.name.rsplit(' ').next().unwrap_or_default()
    }
}

/// Each service is read on its own, so one that is denied hides nothing of the others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServiceUses(pub BTreeMap<Service, Known<Arc<Vec<ServiceUse>>>>);

impl Service {
    pub const ALL: [Self; 5] = [Self::Lambda, Self::Ecs, Self::Batch, Self::CodeBuild, Self::AutoScaling];

    /// As in IAM's actions. Snapshots store it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Lambda => "lambda",
            Self::Ecs => "ecs",
            Self::Batch => "batch",
            Self::CodeBuild => "codebuild",
            Self::AutoScaling => "autoscaling",
        }
    }

    pub fn resources(self) -> &'static str {
        match self {
            Self::Lambda => "Lambda functions",
            Self::Ecs => "ECS services",
            Self::Batch => "Batch compute environments",
            Self::CodeBuild => "CodeBuild projects",
            Self::AutoScaling => "Auto Scaling groups and launch configurations",
        }
    }
}

impl ServiceUses {
    pub fn all(&self) -> impl Iterator<Item = &ServiceUse> {
        self.0.values().filter_map(Known::get).flat_map(|uses| uses.iter())
    }

    /// Empty if the service was not read.
    pub fn of(&self, service: Service) -> &[ServiceUse] {
        self.0.get(&service).and_then(Known::get).map_or(&[], |uses| uses.as_slice())
    }

    pub fn unread(&self) -> impl Iterator<Item = Service> {
        Service::ALL.into_iter().filter(|service| !self.0.get(service).is_some_and(Known::is_read))
    }

    /// One line for all that failed, since the cause is mostly the same.
    pub fn gap(&self) -> Option<String> {
        let cause = self.0.values().find_map(Known::failure)?;
        let failed = self.0.iter().filter(|(_, uses)| uses.failure().is_some());
        let unread: Vec<&str> = failed.map(|(service, _)| service.resources()).collect();
        Some(format!("sgtui could not read the {}: {cause}", unread.join(", ")))
    }
}

impl fmt::Display for ServiceUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
