//! Runs one query on Athena. It costs money, so like a write it leaves only with a permit.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use aws_sdk_athena::types::{QueryExecutionState, ResultConfiguration};

use super::guard::Purpose;
use super::retry::Need;
use super::{Aws, WriteAccess};
use crate::model::{AwsError, ErrorKind, Site};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct AthenaQuery {
    pub sql: String,
    pub workgroup: Option<String>,
    /// Where in S3 the result goes, unless the workgroup says.
    pub results: Option<String>,
}

impl Aws {
    /// Hands over each row of the result, the names of the columns first.
    pub async fn query(
        &self,
        query: &AthenaQuery,
        access: &WriteAccess,
        site: &Site,
        mut on_row: impl FnMut(Vec<String>),
    ) -> Result<(), AwsError> {
        let id = self.start_query(query, access, site).await?;
        self.wait_for_query(&id).await?;
        let request = |token| self.athena.get_query_results().query_execution_id(&id).set_next_token(token).send();
        self.read_pages("GetQueryResults", Need::Required, request, |page| {
            for row in page.result_set.and_then(|set| set.rows).into_iter().flatten() {
                on_row(row.data.into_iter().flatten().map(|cell| cell.var_char_value.unwrap_or_default()).collect());
            }
            page.next_token
        })
        .await
    }

    async fn start_query(&self, query: &AthenaQuery, access: &WriteAccess, site: &Site) -> Result<String, AwsError> {
        const ACTION: &str = "StartQueryExecution";
        let results = query.results.as_ref().map(|place| ResultConfiguration::builder().output_location(place).build());
        let start =
            self.athena.start_query_execution().query_string(&query.sql).set_work_group(query.workgroup.clone());
        let start =
            start.set_result_configuration(results).client_request_token(format!("sgtui-{:032x}", fastrand::u128(..)));
        let send = |purpose| Box::pin(start.clone().customize().interceptor(purpose).send());
        let slot = Arc::new(OnceLock::new());
        // It always fails: the interceptor stops it once it has the body.
        let _ = send(Purpose::Preview(Arc::clone(&slot))).await;
        let body = slot.get().map_or("", String::as_str);
        let permit = access.permit(site.clone(), body, false);
        let started =
            self.renewing(|| self.attempt(ACTION, ACTION, Some(body), send(Purpose::Send(permit.clone())))).await?;
        started.query_execution_id.ok_or_else(|| AwsError::new(ErrorKind::Broken, "Athena gave the query no ID"))
    }

    async fn wait_for_query(&self, id: &str) -> Result<(), AwsError> {
        let mut pause = Duration::from_millis(250);
        loop {
            let request = || self.athena.get_query_execution().query_execution_id(id).send();
            let found = self.read("GetQueryExecution", Need::Required, request).await?;
            match found
                .query_execution
                .and_then(|query| query.status)
                .map(|status| (status.state, status.state_change_reason))
            {
                Some((Some(QueryExecutionState::Succeeded), _)) => return Ok(()),
                Some((Some(QueryExecutionState::Queued | QueryExecutionState::Running), _)) => {
                    tokio::time::sleep(pause).await
                }
                ended => {
                    let cause = ended.and_then(|(_, cause)| cause).unwrap_or("it was cancelled".to_owned());
                    return Err(AwsError::new(
                        ErrorKind::Rejected,
                        format!("Athena did not finish the query {id}: {cause}"),
                    ));
                }
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
