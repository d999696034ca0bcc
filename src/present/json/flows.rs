//! What `flows load`, `flows sql` and `flows clear` print.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::time;
use crate::store::flows::LoadReport;

#[derive(Serialize, JsonSchema)]
pub struct FlowsLoaded<'a> {
    /// Read this time. Six hours of a log group are one, and so is the result of a query.
    files: usize,
    /// Read before, and not again.
    known_files: usize,
    records: u64,
    /// Of those, the ones that were loaded already.
    repeated_records: u64,
    refused: Vec<LeftOut<'a>>,
    /// These three are of all the evidence.
    interfaces: usize,
    observed_from: Option<String>,
    observed_to: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct LeftOut<'a> {
    file: &'a str,
    cause: &'a str,
}

impl<'a> FlowsLoaded<'a> {
    pub fn new(loaded: &'a LoadReport) -> Self {
        Self {
            files: loaded.logs,
            known_files: loaded.known_logs,
            records: loaded.records,
            repeated_records: loaded.repeated,
            refused: loaded.refused.iter().map(|(file, cause)| LeftOut { file, cause }).collect(),
            interfaces: loaded.interfaces,
            observed_from: loaded.window.map(|window| time::rfc3339(window.from)),
            observed_to: loaded.window.map(|window| time::rfc3339(window.to)),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct FlowsQuery<'a> {
    pub sql: &'a str,
}

#[derive(Serialize, JsonSchema)]
pub struct FlowsCleared {
    /// False if there was no evidence.
    pub cleared: bool,
}
