//! Makes up an account and four weeks of its traffic, and so knows who opened what. It shares no code with the product.
//!
//! The first two weeks are logged. The next two are what `tighten` must not break.

mod account;
mod log;
mod workload;

pub use account::{GROUPS, Timeline};
use fastrand::Rng;
pub use log::SimulatedFields;
use workload::Workload;
pub use workload::{Connection, Crossing, SCANNERS};

use crate::demo::FakeRegion;

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
/// Times are seconds from the start of the logs.
pub const END_OF_LOGS: i64 = 14 * DAY;
const END_OF_TIME: i64 = 28 * DAY;

const ICMP: u8 = 1;
const TCP: u8 = 6;
const UDP: u8 = 17;

/// What makes an account's evidence harder to judge.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Troubles {
    /// A network load balancer hands on connections with their clients' addresses.
    pub balancer: bool,
    /// Some hosts get a new interface and address every few days.
    pub replacements: bool,
    /// One host has a standby in another subnet, which takes over at some time.
    pub failover: bool,
    /// Some services get a new port every few days.
    pub dynamic_ports: bool,
    pub scanners: bool,
    /// Rules are added late, for traffic that has yet to begin.
    pub new_rules: bool,
    /// For some hours nothing is logged, or AWS says that it skipped records.
    pub gaps: bool,
}

/// One made-up account, with its traffic.
pub struct Simulation {
    pub timeline: Timeline,
    pub troubles: Troubles,
    workloads: Vec<Workload>,
    /// All that is tried in the first two weeks.
    past: Vec<Connection>,
}

impl Troubles {
    pub fn random(rng: &mut Rng) -> Self {
        Self {
            balancer: rng.bool(),
            replacements: rng.bool(),
            failover: rng.bool(),
            dynamic_ports: rng.bool(),
            scanners: rng.bool(),
            new_rules: rng.bool(),
            gaps: rng.bool(),
        }
    }
}

impl Simulation {
    pub fn new(timeline: Timeline, troubles: Troubles, rng: &mut Rng) -> Self {
        let workloads = workload::regular(&timeline, troubles, rng);
        let mut past = workload::occasional(&timeline, rng);
        for workload in &workloads {
            past.extend(workload.connections(0..END_OF_LOGS, &timeline, rng));
        }
        if troubles.scanners {
            past.extend(workload::scans(&timeline, rng));
        }
        Self { timeline, troubles, workloads, past }
    }

    /// The log of the first two weeks, and all that it shows to have been let through.
    pub fn log(&self, rules: &FakeRegion, fields: SimulatedFields, rng: &mut Rng) -> (String, Vec<Crossing>) {
        log::write(self, rules, fields, rng)
    }

    /// The next two weeks of the workloads that always got through under these rules.
    pub fn future(&self, rules: &FakeRegion, rng: &mut Rng) -> Vec<Connection> {
        let mut future = Vec::new();
        for workload in &self.workloads {
            let mut past = self.past.iter().filter(|connection| connection.workload == Some(workload.number));
            if past.all(|connection| connection.arrives(rules)) {
                future.extend(workload.connections(END_OF_LOGS..END_OF_TIME, &self.timeline, rng));
            }
        }
        future
    }
}
