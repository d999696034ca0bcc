//! Writes the flow log that AWS would.

use std::fmt::Write;
use std::ops::Range;

use fastrand::Rng;

use super::{DAY, END_OF_LOGS, HOUR, Passage, Simulation};
use crate::demo::Region;
use crate::testing::noon;

const HEADER: &str =
    "interface-id srcaddr dstaddr srcport dstport protocol start end action log-status tcp-flags flow-direction\n";

#[derive(Clone, Copy, Debug)]
pub struct Fields {
    pub has_flags: bool,
    pub has_direction: bool,
    /// Some connections were opened before the log begins.
    pub has_old_connections: bool,
}

struct Writer {
    text: String,
    fields: Fields,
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
enum Packets {
    Request,
    RejectedRequest,
    Reply,
}

fn unix(time: i64) -> i64 {
    noon().as_second() + time
}

pub fn write(simulation: &Simulation, rules: &Region, fields: Fields, rng: &mut Rng) -> (String, Vec<Passage>) {
    let gap_start = rng.i64(0..END_OF_LOGS);
    let gap_length = if simulation.troubles.gaps { rng.choice([HOUR, 3 * DAY, 3 * DAY, 12 * DAY]).unwrap() } else { 0 };
    let mut writer = Writer { text: HEADER.to_owned(), fields, gap: gap_start..gap_start + gap_length };
    for life in simulation.timeline.lives() {
        for time in (life.exists.start..life.exists.end.min(END_OF_LOGS)).step_by(HOUR as usize) {
            writer.status(&life.id, time, "NODATA");
        }
        if simulation.troubles.gaps && rng.u8(..12) == 0 && life.exists.start < END_OF_LOGS {
            writer.status(&life.id, life.exists.start, "SKIPDATA");
        }
    }
    let mut passed = Vec::new();
    for connection in
        simulation.past.iter().filter(|connection| !(gap_start..gap_start + gap_length).contains(&connection.time))
    {
        let client_ports = if connection.is_behind_nat { 1024..65_535 } else { 32_768..61_000 };
        let details = Details {
            client_port: if connection.protocol == 1 { 0 } else { rng.u16(client_ports) },
            shows_opening: connection.protocol == 6 && !(fields.has_old_connections && rng.u8(..4) == 0),
        };
        for passage in connection.passages() {
            if passage.rules(rules).is_empty() {
                writer.record(&passage, Packets::RejectedRequest, details);
                break;
            }
            writer.record(&passage, Packets::Request, details);
            if connection.is_answered && connection.arrives(rules) {
                writer.record(&passage, Packets::Reply, details);
            }
            passed.push(passage);
        }
    }
    (writer.text, passed)
}

impl Writer {
    fn status(&mut self, interface: &str, time: i64, status: &str) {
        if !self.gap.contains(&time) {
            writeln!(self.text, "{interface} - - - - - {0} {0} - {status} - -", unix(time)).unwrap();
        }
    }

    fn record(&mut self, passage: &Passage, packets: Packets, details: Details) {
        let connection = &passage.connection;
        let client = (connection.client.address, details.client_port);
        let server = (connection.server.address, connection.port);
        let is_reply = packets == Packets::Reply;
        let ((source, source_port), (target, target_port)) = if is_reply { (server, client) } else { (client, server) };
        let action = if packets == Packets::RejectedRequest { "REJECT" } else { "ACCEPT" };
        let flags = match (self.fields.has_flags, details.shows_opening, is_reply) {
            (false, ..) => "-",
            (true, false, _) => "0",
            (true, true, false) => "3",
            (true, true, true) => "19",
        };
        let direction = match (self.fields.has_direction, passage.is_outbound != is_reply) {
            (false, _) => "-",
            (true, true) => "egress",
            (true, false) => "ingress",
        };
        let id = &passage.interface().id;
        let protocol = connection.protocol;
        let time = unix(connection.time);
        writeln!(self.text, "{id} {source} {target} {source_port} {target_port} {protocol} {time} {time} {action} OK {flags} {direction}")
            .unwrap();
    }
}
