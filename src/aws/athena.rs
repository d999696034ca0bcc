//! Runs one query on Athena. It costs money, so like a write it leaves only with a permit.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use aws_sdk_athena::error::ProvideErrorMetadata;
use aws_sdk_athena::types::{QueryExecutionState, ResultConfiguration};
use aws_types::request_id::RequestId;

use super::guard::RequestPurpose;
use super::retry::{ReadImportance, SdkResult};
use super::{Aws, WriteAccess};
use crate::model::{AwsError, ErrorKind, Site};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A query to run. Its clones share its state, so one task can stop what another started.
#[derive(Clone, Debug)]
pub struct AthenaQuery {
    pub sql: String,
    pub workgroup: Option<String>,
    /// Where in S3 the result goes, unless the workgroup says.
    pub results: Option<String>,
    /// The idempotency token. A second start with the same token returns the first query instead of running another.
    token: String,
    state: Arc<Mutex<QueryState>>,
}

#[derive(Clone, Debug)]
enum QueryState {
    /// The query has not started, or it has ended.
    Idle,
    Starting,
    Running(String),
}

impl AthenaQuery {
    pub fn new(sql: String, workgroup: Option<String>, results: Option<String>) -> Self {
        let token = format!("sgtui-{:032x}", fastrand::u128(..));
        Self { sql, workgroup, results, token, state: Arc::new(Mutex::new(QueryState::Idle)) }
    }

    fn state(&self) -> MutexGuard<'_, QueryState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Aws {
    /// The name of each partition key, with its pattern if it is projected from a date.
    pub async fn partition_keys(
        &self,
        [catalog, database, table]: [&str; 3],
    ) -> Result<Vec<(String, Option<String>)>, AwsError> {
        let request =
            || self.athena.get_table_metadata().catalog_name(catalog).database_name(database).table_name(table).send();
        let found = self.read("GetTableMetadata", ReadImportance::Optional, request).await?;
        let table =
            found.table_metadata.ok_or_else(|| AwsError::new(ErrorKind::Broken, "Athena described no table"))?;
        let mut keys = Vec::new();
        for key in table.partition_keys() {
            let is_text = key.r#type().is_some_and(|kind| kind == "string" || kind.starts_with("varchar"));
            let pattern = match table.parameters() {
                Some(parameters) if is_text => parameters.get(&format!("projection.{}.format", key.name())).cloned(),
                _ => None,
            };
            keys.push((key.name().to_owned(), pattern));
        }
        Ok(keys)
    }

    /// Returns whether the query was running.
    pub async fn stop_query(&self, query: &AthenaQuery, access: &WriteAccess, site: &Site) -> Result<bool, AwsError> {
        let state = query.state().clone();
        let id = match state {
            QueryState::Idle => return Ok(false),
            // The first request may have arrived, and only its answer would have told the ID.
            QueryState::Starting => self.start_query(query, access, site).await?,
            QueryState::Running(id) => id,
        };
        let stop = self.athena.stop_query_execution().query_execution_id(id);
        let send = |purpose| stop.clone().customize().interceptor(purpose).send();
        self.send_with_permit("StopQueryExecution", access, site, send).await?;
        Ok(true)
    }

    /// Runs the query and calls `on_row` for each row of the result. The first row has the column names.
    pub async fn query(
        &self,
        query: &AthenaQuery,
        access: &WriteAccess,
        site: &Site,
        mut on_row: impl FnMut(Vec<String>),
    ) -> Result<(), AwsError> {
        *query.state() = QueryState::Starting;
        let id = match self.start_query(query, access, site).await {
            Ok(id) => id,
            Err(error) => {
                let may_have_started = matches!(error.kind, ErrorKind::Broken | ErrorKind::TimedOut);
                if !may_have_started {
                    *query.state() = QueryState::Idle;
                }
                return Err(error);
            }
        };

        *query.state() = QueryState::Running(id.clone());
        let outcome = self.wait_for_query(&id).await?;
        *query.state() = QueryState::Idle;
        outcome?;

        let request = |token| self.athena.get_query_results().query_execution_id(&id).set_next_token(token).send();
        self.read_pages("GetQueryResults", ReadImportance::Required, request, |page| {
            let rows = page.result_set.and_then(|set| set.rows).unwrap_or_default();
            for row in rows {
                let cells = row.data.unwrap_or_default();
                on_row(cells.into_iter().map(|cell| cell.var_char_value.unwrap_or_default()).collect());
            }
            page.next_token
        })
        .await
    }

    async fn start_query(&self, query: &AthenaQuery, access: &WriteAccess, site: &Site) -> Result<String, AwsError> {
        let results = query.results.as_ref().map(|place| ResultConfiguration::builder().output_location(place).build());
        let start = self
            .athena
            .start_query_execution()
            .query_string(&query.sql)
            .set_work_group(query.workgroup.clone())
            .set_result_configuration(results)
            .client_request_token(&query.token);
        let send = |purpose| start.clone().customize().interceptor(purpose).send();
        let started = self.send_with_permit("StartQueryExecution", access, site, send).await?;
        started.query_execution_id.ok_or_else(|| AwsError::new(ErrorKind::Broken, "Athena gave the query no ID"))
    }

    async fn send_with_permit<O, E, F>(
        &self,
        action: &str,
        access: &WriteAccess,
        site: &Site,
        send: impl Fn(RequestPurpose) -> F,
    ) -> Result<O, AwsError>
    where
        O: RequestId,
        E: std::error::Error + ProvideErrorMetadata + 'static,
        F: Future<Output = SdkResult<O, E>>,
    {
        let slot = Arc::new(OnceLock::new());
        // The preview always fails, because the interceptor stops the request once it has the body.
        let _ = Box::pin(send(RequestPurpose::Preview(Arc::clone(&slot)))).await;
        let body = slot.get().map_or("", String::as_str);
        let permit = access.permit(site.clone(), body);

        let attempt = || {
            let request = Box::pin(send(RequestPurpose::Send(permit.clone())));
            self.attempt(action, action, Some(body), request)
        };
        self.renewing(attempt).await
    }

    /// The outer error means that polling failed. The inner error means that the query ended without a result.
    async fn wait_for_query(&self, id: &str) -> Result<Result<(), AwsError>, AwsError> {
        let mut pause = Duration::from_millis(250);
        loop {
            let request = || self.athena.get_query_execution().query_execution_id(id).send();
            let found = self.read("GetQueryExecution", ReadImportance::Required, request).await?;
            let status = found.query_execution.and_then(|query| query.status);
            match status.as_ref().and_then(|status| status.state()) {
                Some(QueryExecutionState::Succeeded) => return Ok(Ok(())),
                Some(QueryExecutionState::Queued | QueryExecutionState::Running) => tokio::time::sleep(pause).await,
                _ => {
                    let reason = status.as_ref().and_then(|status| status.state_change_reason());
                    let cause = reason.unwrap_or("it was cancelled");
                    let message = format!("Athena did not finish the query {id}: {cause}");
                    return Ok(Err(AwsError::new(ErrorKind::Rejected, message)));
                }
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
