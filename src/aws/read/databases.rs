//! Reads RDS's instances, to call their interfaces by name.

use aws_sdk_rds::types as sdk;

use crate::aws::Aws;
use crate::aws::retry::ReadImportance;
use crate::model::{AwsError, Database};

fn database(instance: &sdk::DbInstance) -> Option<Database> {
    let zones = [instance.availability_zone(), instance.secondary_availability_zone()];
    let all = instance.db_subnet_group().map(|group| group.subnets()).unwrap_or_default();
    let is_in_use = |subnet: &&sdk::Subnet| {
        let zone = subnet.subnet_availability_zone().and_then(|zone| zone.name());
        zone.is_some() && zones.contains(&zone)
    };
    let mut subnets: Vec<&sdk::Subnet> = all.iter().filter(is_in_use).collect();
    if subnets.is_empty() {
        subnets = all.iter().collect();
    }
    let groups = instance.vpc_security_groups().iter().filter_map(|group| group.vpc_security_group_id());
    Some(Database {
        name: instance.db_instance_identifier()?.to_owned(),
        cluster: instance.db_cluster_identifier().filter(|name| !name.is_empty()).map(str::to_owned),
        port: instance.endpoint().and_then(|endpoint| endpoint.port()?.try_into().ok()),
        groups: groups.map(str::to_owned).collect(),
        subnets: subnets.into_iter().filter_map(|subnet| subnet.subnet_identifier().map(str::to_owned)).collect(),
    })
}

impl Aws {
    pub async fn databases(&self) -> Result<Vec<Database>, AwsError> {
        let mut databases = Vec::new();
        let request = |token| self.rds.describe_db_instances().set_marker(token).send();
        self.read_pages("DescribeDBInstances", ReadImportance::Optional, request, |page| {
            databases.extend(page.db_instances().iter().filter_map(database));
            page.marker
        })
        .await?;
        Ok(databases)
    }
}
