//! The conversations of one interface, as they are stored.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::analysis::flows::{Conversation, Conversations, Outcome, Own, Tally};

const OUTCOMES: [Outcome; 3] = [Outcome::Accepted, Outcome::Rejected, Outcome::Barred];

#[derive(Serialize, Deserialize)]
struct RowShape {
    ends: [(IpAddr, u8); 2],
    port: Option<u16>,
    protocol: u8,
    outcome: usize,
    own: usize,
    records: [u32; 2],
    times: [u32; 2],
    partners: [u16; 2],
    has_more_partners: bool,
    is_sure: bool,
}

pub fn encode(talk: &Conversation, tally: &Tally, bytes: &mut Vec<u8>) {
    let row = RowShape {
        ends: talk.ends.map(|end| (end.addr(), end.prefix_len())),
        port: talk.port,
        protocol: talk.protocol,
        outcome: OUTCOMES.iter().position(|outcome| *outcome == talk.outcome).unwrap_or_default(),
        own: talk.own.code().into(),
        records: tally.records,
        times: [tally.first, tally.last],
        partners: tally.partners,
        has_more_partners: tally.has_more_partners,
        is_sure: tally.is_sure,
    };
    bytes.extend_from_slice(postcard::to_slice(&row, &mut [0; 96]).map(|row| &*row).unwrap_or_default());
}

/// In order, and each once: those that were folded may have been written several times.
pub fn decode(mut bytes: &[u8]) -> Option<Conversations> {
    let mut rows = Conversations::new();
    while !bytes.is_empty() {
        let row: RowShape;
        (row, bytes) = postcard::take_from_bytes(bytes).ok()?;
        let RowShape { port, protocol, records, times: [first, last], partners, has_more_partners, is_sure, .. } = row;
        let [one, other] = row.ends.map(|(address, length)| IpNet::new(address, length).ok());
        let talk = Conversation {
            ends: [one?, other?],
            port,
            protocol,
            outcome: *OUTCOMES.get(row.outcome)?,
            own: *Own::ALL.get(row.own)?,
        };
        rows.push((talk, Tally { records, first, last, partners, has_more_partners, is_sure }));
    }
    rows.sort_unstable_by_key(|(talk, _)| *talk);
    rows.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1.add(&next.1)).is_some());
    Some(rows)
}
