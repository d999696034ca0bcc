//! What peers stand for that only I/O can tell: `myip` and `@FILE`. A form or a line starts with none of it known.

use std::collections::HashMap;
use std::net::IpAddr;

use crate::model::{Peer, PeerSpec, Problem};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lookup {
    MyIp,
    File(String),
}

#[derive(Clone, Debug)]
pub enum Progress {
    /// With the command to run again once it is known.
    Asking(Option<String>),
    Known(Result<Vec<PeerSpec>, Problem>),
}

#[derive(Clone, Debug, Default)]
pub struct Lookups(pub HashMap<Lookup, Progress>);

impl Lookups {
    pub fn my_ip(&self) -> Option<IpAddr> {
        let Progress::Known(Ok(peers)) = self.0.get(&Lookup::MyIp)? else { return None };
        if let [PeerSpec::Known(Peer::Net(net), _)] = peers[..] { Some(net.addr()) } else { None }
    }
}
