//! The header of a version 1 store. Its parts are as in version 2.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::file::{FilePart, InterfaceEntry};
use super::ledger::LogExtent;
use crate::analysis::flows::{Coverage, Hours};
use crate::model::InterfaceId;
use crate::store::network_shapes::InterfaceShape;

/// How every such store begins, and how one begins that has no evidence.
pub const START: &[u8] = br#"{"version":1,"#;
pub const START_IF_EMPTY: &[u8] = br#"{"version":1,"interfaces":{},"#;

#[derive(Deserialize)]
pub struct FlowHeaderV1Shape {
    pub version: u64,
    pub interfaces: BTreeMap<String, InterfaceEntryV1Shape>,
    pub roster: Vec<InterfaceShape>,
    pub unfinished: BTreeMap<String, LogExtent>,
    pub ledger: FilePart,
}

#[derive(Deserialize)]
pub struct InterfaceEntryV1Shape {
    spans: Vec<[u32; 2]>,
    accepts: bool,
    rejects: bool,
    part: FilePart,
}

/// Version 1 did not record when records were skipped, so none of its time counts as observed until the logs are loaded
/// again.
pub fn entry((id, shape): (String, InterfaceEntryV1Shape)) -> InterfaceEntry {
    let coverage = Coverage {
        uncounted: Hours::from_spans(shape.spans),
        has_accepts: shape.accepts,
        has_doubtful_rejects: shape.rejects,
        ..Coverage::default()
    };
    InterfaceEntry { id: InterfaceId::new(id), coverage, part: shape.part }
}
