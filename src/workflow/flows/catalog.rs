//! What DescribeFlowLogs tells about the files and streams of a load: whose they are, and what they capture.

use std::sync::Arc;

use crate::aws::{Delivery, FlowLog};
use crate::store::flows::{Fallback, Layout, Log, Logged};

/// CloudWatch writes this to test its rights before an export.
const EXPORT_MARKER: &str = "aws-logs-write-test";

/// It is empty if the flow logs could not be described.
#[derive(Debug, Default)]
pub struct Catalog {
    /// Of VPCs, subnets and interfaces.
    pub logs: Vec<FlowLog>,
    transit_gateway_logs: Vec<FlowLog>,
    formats: Arc<[Layout]>,
}

/// A stream is named for its interface and its traffic, as in `eni-0123-all`.
pub fn logged_in_stream(name: &str) -> Logged {
    match name.strip_prefix("eni-").and_then(|rest| rest.split_once('-')) {
        Some((_, "all" | "accept")) => Logged::AcceptedTraffic,
        Some((_, "reject")) => Logged::RejectsOnly,
        _ => Logged::Unknown,
    }
}

pub fn is_transit_gateway_stream(name: &str) -> bool {
    name.starts_with("tgw-")
}

/// The last folder and the file's name. An export has a folder for each stream.
fn last_two(path: &str) -> [&str; 2] {
    let mut names = path.rsplit('/');
    let file = names.next().unwrap_or_default();
    [names.next().unwrap_or_default(), file]
}

/// A file that AWS delivers to S3 has its flow log's ID in its name.
fn has_written(log: &FlowLog, file: &str) -> bool {
    file.split('_').any(|part| part == log.id)
}

impl Catalog {
    pub fn new(all: Vec<FlowLog>) -> Self {
        let (transit_gateway_logs, logs): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|log| log.resource.starts_with("tgw-"));
        let mut formats = vec![Layout::default()];
        for layout in logs.iter().filter_map(|log| Layout::parse(log.format.as_ref()?).ok()) {
            if !formats.contains(&layout) {
                formats.push(layout);
            }
        }
        // Where a line could be read in two ways, the user must say which.
        let is_unmistakable = |layout: &&Layout| formats.iter().all(|other| !layout.can_pass_for(other));
        Self { formats: formats.iter().filter(is_unmistakable).cloned().collect(), logs, transit_gateway_logs }
    }

    /// The resources that have a flow log of rejected traffic only.
    pub fn with_reject_logs(&self) -> Vec<String> {
        self.logs.iter().filter(|log| log.is_of_rejects_only).map(|log| log.resource.clone()).collect()
    }

    pub fn writers_to(&self, log_group: &str) -> impl Iterator<Item = &FlowLog> {
        self.logs.iter().filter(move |log| matches!(&log.delivery, Delivery::LogGroup(name) if name == log_group))
    }

    /// Whether a file lies among flow logs, and is known to be none that concerns security groups.
    pub fn is_beside_the_point(&self, path: &str) -> bool {
        let [folder, file] = last_two(path);
        let is_exported_stream = folder.starts_with("tgw-attach-");
        file == EXPORT_MARKER
            || is_exported_stream
            || self.transit_gateway_logs.iter().any(|log| has_written(log, file))
    }

    /// Adds what is known of a file by its name.
    pub fn annotate(&self, log: Log) -> Log {
        let [folder, file] = last_two(&log.name);
        let logged = match self.logs.iter().find(|flow_log| has_written(flow_log, file)) {
            Some(flow_log) if flow_log.is_of_rejects_only => Logged::RejectsOnly,
            Some(_) => Logged::AcceptedTraffic,
            None => logged_in_stream(folder),
        };
        Log { logged, fallback: Fallback { formats: Arc::clone(&self.formats), may_be_forgotten: false }, ..log }
    }
}
