//! Has Athena reduce the logs where they are.

use super::FlowLoad;
use super::piece::LoadPart;
use crate::aws::AthenaQuery;
use crate::model::Failure;
use crate::store::flows::{PartitionKey, Partitions, TableName, reduction};
use crate::workflow::Session;

impl FlowLoad<'_> {
    pub(super) async fn add_query(&mut self, table: TableName) -> Result<(), Failure> {
        if self.workspace.write_access().is_err() {
            return Err(Failure::refused(
                "sgtui does not start Athena queries in read-only mode, because they cost money. Run the query \
                 that flows sql prints, and load its result as CSV",
            ));
        }

        let partitions = match self.order.partitions.clone() {
            Some(given) => given,
            None => self.partitions_of(&table).await?,
        };
        let since = u32::try_from(self.earliest).ok();
        let sql = reduction(&table, self.order.format.as_ref(), &partitions, since, Some(self.workspace.site()));
        let query = AthenaQuery::new(sql, self.order.workgroup.clone(), self.order.results.clone());
        self.download.queries.push(query.clone());
        self.pieces.push(LoadPart::Query(table, query));
        Ok(())
    }

    async fn partitions_of(&mut self, table: &TableName) -> Result<Partitions, Failure> {
        let keys = match self.session.aws.partition_keys(table.parts()).await {
            Ok(keys) => keys,
            // The documented partitions are a safe guess: if they are wrong, Athena refuses the query and charges nothing.
            Err(error) => {
                self.notes.push(format!(
                    "the partitions of {table} could not be read, so the query takes it to be partitioned by date. If it \
                     is not, name its partitions with --partitions. The cause: {error}"
                ));
                return Ok(Partitions::documented());
            }
        };

        let keys = keys.into_iter().map(|(name, pattern)| PartitionKey { name, pattern });
        let partitions = Partitions(keys.collect());
        if !partitions.is_by_date() {
            return Err(Failure::refused(format!(
                "{table} is not partitioned by date, so Athena would scan all of it and charge for that. To go ahead, add \
                 --partitions none"
            )));
        }
        Ok(partitions)
    }
}

/// Stops the queries, because Athena goes on scanning, and charging, after its caller has gone.
/// Returns a sentence for each query that was still running.
pub async fn stop_queries(session: &Session, queries: &[AthenaQuery]) -> Result<Vec<String>, Failure> {
    let workspace = session.workspace().await?;
    let mut outcomes = Vec::new();
    for query in queries {
        let was_running = session.aws.stop_query(query, &workspace.write_access()?, workspace.site()).await;
        match was_running {
            Ok(false) => {}
            Ok(true) => outcomes.push("The Athena query was stopped.".to_owned()),
            Err(error) => {
                outcomes.push(format!("The Athena query may still be running. Stop it in Athena's console: {error}"))
            }
        }
    }
    Ok(outcomes)
}
