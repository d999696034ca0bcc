//! Finds where a site's flow logs go.

use std::sync::Arc;

use super::{FlowLoad, FlowLogSource};
use crate::aws::{FlowLogConfig, LogDestination};
use crate::model::text::some_of;
use crate::model::{Failure, VpcId};

impl FlowLoad<'_> {
    /// Adds the site's own logs. If the site has no flow log at all, this returns its VPCs.
    pub(super) async fn discover(&mut self) -> Result<Option<Vec<VpcId>>, Failure> {
        if let Some(error) = self.catalog_failure.clone() {
            return Err(error.into());
        }

        let catalog = Arc::clone(&self.catalog);
        let vpcs = self.session.aws.vpcs().await.unwrap_or_default();
        let mut unlogged: Vec<VpcId> = vpcs.into_iter().map(|vpc| vpc.id).collect();
        unlogged.retain(|vpc| catalog.logs.iter().all(|log| log.resource != vpc.as_str()));
        if catalog.logs.is_empty() {
            return Ok(Some(unlogged));
        }
        if !unlogged.is_empty() {
            self.notes.push(format!("no flow log covers the whole of {}", some_of(&unlogged, 5)));
        }

        let mut added = Vec::new();
        for log in &catalog.logs {
            let FlowLogConfig { id, resource, delivery, .. } = log;
            if let Some(cause) = &log.failure {
                self.notes.push(format!("AWS cannot deliver {id} of {resource}: {cause}"));
            }
            if log.is_of_rejects_only {
                self.notes.push(format!("{id} of {resource} logs only rejects, so it cannot show that a rule is idle"));
            }

            if added.contains(&delivery) {
                continue;
            }
            added.push(delivery);
            match delivery {
                LogDestination::Bucket(place) => {
                    let root = format!("{}/AWSLogs/", place.trim_end_matches('/'));
                    self.add(FlowLogSource::in_bucket(&root)).await?;
                }
                LogDestination::LogGroup(name) => self.add(FlowLogSource::LogGroup(name.clone())).await?,
                LogDestination::Elsewhere(arn) => {
                    self.loader.leave_out(
                        id.clone(),
                        format!("it is delivered to {arn}. Give flows load the bucket or files where that stores it"),
                    );
                }
            }
        }
        Ok(None)
    }
}
