//! What peers stand for that only I/O can tell: `myip` and `@FILE`. A form or a line starts with none of it known.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::model::{Peer, PeerSpec, Problem};

/// Something that must be fetched or read before a peer is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PeerLookup {
    MyIp,
    File(String),
}

/// How far a lookup has got.
#[derive(Clone, Debug)]
pub enum LookupState {
    /// Holds the command to run again once the answer is known.
    Asking(Option<String>),
    Known(Result<Vec<PeerSpec>, Problem>),
}

/// The lookups of the open form or command line.
#[derive(Clone, Debug, Default)]
pub struct PeerLookups(pub HashMap<PeerLookup, LookupState>);

impl PeerLookups {
    pub fn my_ip(&self) -> Option<IpAddr> {
        let LookupState::Known(Ok(peers)) = self.0.get(&PeerLookup::MyIp)? else { return None };
        if let [PeerSpec::Known(Peer::Net(net), _)] = peers[..] { Some(net.addr()) } else { None }
    }
}
