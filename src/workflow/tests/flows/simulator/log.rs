//! Writes the flow log that AWS would.

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;

use super::{Crossing, DAY, END_OF_LOGS, HOUR, ICMP, Simulation, TCP};
use crate::demo::FakeRegion;
use crate::testing::noon;

const HEADER: &str =
    "interface-id srcaddr dstaddr srcport dstport protocol start end action log-status tcp-flags flow-direction\n";
const SYN_AND_FIN: &str = "3";
const SYN_ACK_AND_FIN: &str = "19";

/// What the records of a log tell.
#[derive(Clone, Copy, Debug)]
pub struct SimulatedFields {
    pub has_flags: bool,
    pub has_direction: bool,
    /// Some connections were opened before the log begins.
    pub has_old_connections: bool,
}

struct FlowLogWriter {
    text: String,
    fields: SimulatedFields,
    /// Nothing is logged then.
    gap: Range<i64>,
}

/// What both interfaces of a connection log alike.
#[derive(Clone, Copy)]
struct Details {
    client_port: u16,
    shows_opening: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum RecordKind {
    Request,
    RejectedRequest,
    Reply,
}

fn unix(time: i64) -> i64 {
    noon().as_second() + time
}

pub fn write(
    simulation: &Simulation,
    rules: &FakeRegion,
    fields: SimulatedFields,
    rng: &mut Rng,
) -> (String, Vec<Crossing>) {
    let gap_start = rng.i64(0..END_OF_LOGS);
    let gap_length = if simulation.troubles.gaps { rng.choice([HOUR, 3 * DAY, 3 * DAY, 12 * DAY]).unwrap() } else { 0 };
    let gap = gap_start..gap_start + gap_length;
    let mut writer = FlowLogWriter { text: HEADER.to_owned(), fields, gap: gap.clone() };
    for life in simulation.timeline.lives() {
        for time in (life.exists.start..life.exists.end.min(END_OF_LOGS)).step_by(HOUR as usize) {
            writer.status(&life.id, time, "NODATA");
        }
        if simulation.troubles.gaps && rng.u8(..12) == 0 && life.exists.start < END_OF_LOGS {
            writer.status(&life.id, life.exists.start, "SKIPDATA");
        }
    }

    let mut passed = Vec::new();
    for connection in &simulation.past {
        if gap.contains(&connection.time) {
            continue;
        }
        let client_ports = if connection.is_behind_nat { 1024..65_535 } else { 32_768..61_000 };
        let details = Details {
            client_port: if connection.protocol == ICMP { 0 } else { rng.u16(client_ports) },
            shows_opening: connection.protocol == TCP && !(fields.has_old_connections && rng.u8(..4) == 0),
        };
        for access_path in connection.access_paths() {
            if access_path.rules(rules).is_empty() {
                writer.record(&access_path, RecordKind::RejectedRequest, details);
                break;
            }
            writer.record(&access_path, RecordKind::Request, details);
            if connection.is_answered && connection.arrives(rules) {
                writer.record(&access_path, RecordKind::Reply, details);
            }
            passed.push(access_path);
        }
    }
    (writer.text, passed)
}

impl FlowLogWriter {
    fn status(&mut self, interface: &str, time: i64, status: &str) {
        if !self.gap.contains(&time) {
            writeln!(self.text, "{interface} - - - - - {0} {0} - {status} - -", unix(time)).unwrap();
        }
    }

    fn record(&mut self, access_path: &Crossing, packets: RecordKind, details: Details) {
        let connection = &access_path.connection;
        let client = (connection.client.address, details.client_port);
        let server = (connection.server.address, connection.port);
        let is_reply = packets == RecordKind::Reply;
        let ((source, source_port), (target, target_port)) = if is_reply { (server, client) } else { (client, server) };
        let action = if packets == RecordKind::RejectedRequest { "REJECT" } else { "ACCEPT" };
        let flags = if !self.fields.has_flags {
            "-"
        } else if !details.shows_opening {
            "0"
        } else if is_reply {
            SYN_ACK_AND_FIN
        } else {
            SYN_AND_FIN
        };
        let is_leaving = access_path.is_outbound != is_reply;
        let direction = if !self.fields.has_direction {
            "-"
        } else if is_leaving {
            "egress"
        } else {
            "ingress"
        };
        let id = &access_path.interface().id;
        let protocol = connection.protocol;
        let time = unix(connection.time);
        let ends = format!("{source} {target} {source_port} {target_port}");
        writeln!(self.text, "{id} {ends} {protocol} {time} {time} {action} OK {flags} {direction}").unwrap();
    }
}
