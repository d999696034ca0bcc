//! The conversations of one interface, as they are stored.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::analysis::flows::{Conversation, ConversationStats, Conversations, FlowAction, LocalEnd};

const OUTCOMES: [FlowAction; 3] = [FlowAction::Accepted, FlowAction::Rejected, FlowAction::Barred];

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

pub fn encode(conversation: &Conversation, tally: &ConversationStats, bytes: &mut Vec<u8>) {
    let row = RowShape {
        ends: conversation.ends.map(|end| (end.addr(), end.prefix_len())),
        port: conversation.port,
        protocol: conversation.protocol,
        outcome: OUTCOMES.iter().position(|outcome| *outcome == conversation.outcome).unwrap_or_default(),
        own: conversation.own.code().into(),
        records: tally.records,
        times: [tally.first, tally.last],
        partners: tally.partners,
        has_more_partners: tally.has_more_partners,
        is_sure: tally.is_sure,
    };
    let mut buffer = [0; 96];
    if let Ok(encoded) = postcard::to_slice(&row, &mut buffer) {
        bytes.extend_from_slice(encoded);
    }
}

/// Returns the conversations sorted, and each once. Folded conversations may have been written several times.
pub fn decode(mut bytes: &[u8]) -> Option<Conversations> {
    let mut rows = Conversations::new();
    while !bytes.is_empty() {
        let (row, rest) = postcard::take_from_bytes::<RowShape>(bytes).ok()?;
        bytes = rest;
        let RowShape { port, protocol, records, times: [first, last], partners, has_more_partners, is_sure, .. } = row;
        let [one, other] = row.ends.map(|(address, length)| IpNet::new(address, length).ok());
        let conversation = Conversation {
            ends: [one?, other?],
            port,
            protocol,
            outcome: *OUTCOMES.get(row.outcome)?,
            own: *LocalEnd::ALL.get(row.own)?,
        };
        rows.push((conversation, ConversationStats { records, first, last, partners, has_more_partners, is_sure }));
    }
    rows.sort_unstable_by_key(|(conversation, _)| *conversation);
    rows.dedup_by(|(next, next_tally), (kept, kept_tally)| {
        let is_same = next == kept;
        if is_same {
            kept_tally.add(next_tally);
        }
        is_same
    });
    Some(rows)
}
