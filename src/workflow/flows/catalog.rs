//! What DescribeFlowLogs tells about the files and streams of a load: whose they are, and what they capture.

use std::sync::Arc;

use crate::aws::{FlowLogConfig, LogDestination};
use crate::store::flows::{Fallback, Layout, Log, LoggedTraffic};

/// CloudWatch writes this to test its rights before an export.
const EXPORT_MARKER: &str = "aws-logs-write-test";

/// The site's flow logs. It is empty if they could not be described.
#[derive(Debug, Default)]
pub struct FlowLogCatalog {
    /// The flow logs of VPCs, subnets and interfaces.
    pub logs: Vec<FlowLogConfig>,
    transit_gateway_logs: Vec<FlowLogConfig>,
    /// The formats to try on a file that has no header.
    formats: Arc<[Layout]>,
}

/// A stream is named for its interface and its traffic, as in `eni-0123-all`.
pub fn logged_in_stream(name: &str) -> LoggedTraffic {
    let Some(rest) = name.strip_prefix("eni-") else { return LoggedTraffic::Unknown };
    match rest.split_once('-') {
        Some((_, "all" | "accept")) => LoggedTraffic::AcceptedTraffic,
        Some((_, "reject")) => LoggedTraffic::RejectsOnly,
        _ => LoggedTraffic::Unknown,
    }
}

pub fn is_transit_gateway_stream(name: &str) -> bool {
    name.starts_with("tgw-")
}

/// The last folder and the file's name. An export has a folder for each stream.
fn folder_and_file(path: &str) -> (&str, &str) {
    let mut names = path.rsplit('/');
    let file = names.next().unwrap_or_default();
    let folder = names.next().unwrap_or_default();
    (folder, file)
}

/// A file that AWS delivers to S3 has its flow log's ID in its name.
fn has_written(log: &FlowLogConfig, file: &str) -> bool {
    file.split('_').any(|part| part == log.id)
}

impl FlowLogCatalog {
    pub fn new(all: Vec<FlowLogConfig>) -> Self {
        let (transit_gateway_logs, logs): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|log| log.resource.starts_with("tgw-"));

        let mut layouts = vec![Layout::default()];
        for log in &logs {
            if let Some(format) = &log.format
                && let Ok(layout) = Layout::parse(format)
                && !layouts.contains(&layout)
            {
                layouts.push(layout);
            }
        }

        // Where a line could be read in two ways, the user must say which.
        let is_ambiguous = |layout: &Layout| layouts.iter().any(|other| layout.is_ambiguous_with(other));
        let formats = layouts.iter().filter(|layout| !is_ambiguous(layout)).cloned().collect();
        Self { logs, transit_gateway_logs, formats }
    }

    /// The resources that have a flow log of rejected traffic only.
    pub fn resources_with_reject_logs(&self) -> Vec<String> {
        self.logs.iter().filter(|log| log.is_of_rejects_only).map(|log| log.resource.clone()).collect()
    }

    pub fn writers_to(&self, log_group: &str) -> impl Iterator<Item = &FlowLogConfig> {
        self.logs.iter().filter(move |log| matches!(&log.delivery, LogDestination::LogGroup(name) if name == log_group))
    }

    /// Whether a file is known to say nothing about security groups, though it lies among flow logs.
    pub fn is_irrelevant(&self, path: &str) -> bool {
        let (folder, file) = folder_and_file(path);
        let is_of_transit_gateway =
            folder.starts_with("tgw-attach-") || self.transit_gateway_logs.iter().any(|log| has_written(log, file));
        file == EXPORT_MARKER || is_of_transit_gateway
    }

    /// Adds what is known of a file by its name.
    pub fn annotate(&self, log: Log) -> Log {
        let (folder, file) = folder_and_file(&log.name);
        let logged = match self.logs.iter().find(|flow_log| has_written(flow_log, file)) {
            Some(flow_log) if flow_log.is_of_rejects_only => LoggedTraffic::RejectsOnly,
            Some(_) => LoggedTraffic::AcceptedTraffic,
            None => logged_in_stream(folder),
        };
        let fallback = Fallback { formats: Arc::clone(&self.formats), may_be_forgotten: false };
        Log { logged, fallback, ..log }
    }
}
