//! The edits under `prefix-list`.

use clap::{Args, Subcommand};
use ipnet::IpNet;

use super::Files;
use crate::engine::{Intent, ListEdit};
use crate::model::{ListEntry, Peer, PeerSpec, Problem, refuse};

#[derive(Debug, Subcommand)]
pub enum ListVerb<Then: Args> {
    /// Stage new entries; the list grows if it has to
    Add {
        /// ID or name
        list: String,
        /// Ranges or addresses, or @FILE for those in a file
        #[arg(required = true, value_name = "CIDR")]
        cidrs: Vec<String>,
        /// For each of them
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        description: Option<String>,
        #[command(flatten)]
        then: Then,
    },
    /// Stage removing entries
    Remove {
        /// ID or name
        list: String,
        /// Ranges or addresses, or @FILE for those in a file
        #[arg(required = true, value_name = "CIDR")]
        cidrs: Vec<String>,
        #[command(flatten)]
        then: Then,
    },
    /// Stage a new list
    Create {
        /// What rules will call it
        name: String,
        /// Ranges or addresses of one family, or @FILE for those in a file
        #[arg(value_name = "CIDR")]
        cidrs: Vec<String>,
        /// The most entries, and how many rules it counts as in a group; by default as many as it has
        #[arg(long, value_name = "N")]
        size: Option<u32>,
        /// Make an empty list one for IPv6
        #[arg(long)]
        ipv6: bool,
        /// For each entry
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        description: Option<String>,
        #[command(flatten)]
        then: Then,
    },
    /// Stage another size, which every group that uses the list must have room for
    Resize {
        /// ID or name
        list: String,
        /// The most entries
        #[arg(value_name = "N")]
        size: u32,
        #[command(flatten)]
        then: Then,
    },
    /// Stage deleting a list that nothing uses
    Delete {
        /// ID or name
        list: String,
        #[command(flatten)]
        then: Then,
    },
}

fn nets(words: &[String], files: Files) -> Result<Vec<IpNet>, Problem> {
    let mut nets = Vec::new();
    for word in words.iter().flat_map(|word| word.split(',')).map(str::trim).filter(|word| !word.is_empty()) {
        let Some(path) = word.strip_prefix('@') else {
            nets.push(PeerSpec::parse_net(word)?);
            continue;
        };
        for peer in files(path)? {
            let PeerSpec::Known(Peer::Net(net), _) = peer else {
                refuse!("{path} has a word that is no range or address, and a list holds only those")
            };
            nets.push(net);
        }
    }
    Ok(nets)
}

impl<Then: Args> ListVerb<Then> {
    pub fn intent(self, files: Files) -> Result<(Intent, Then), Problem> {
        let entries = |nets: Vec<IpNet>, text: Option<String>| {
            nets.into_iter().map(|net| ListEntry::new(net, text.as_deref().unwrap_or_default())).collect()
        };
        let (list, edit, then) = match self {
            Self::Add { list, cidrs, description, then } => {
                (list, ListEdit::Add(entries(nets(&cidrs, files)?, description)), then)
            }
            Self::Remove { list, cidrs, then } => (list, ListEdit::Remove(nets(&cidrs, files)?), then),
            Self::Create { name, cidrs, size, ipv6: is_ipv6, description, then } => {
                (name, ListEdit::Create { entries: entries(nets(&cidrs, files)?, description), size, is_ipv6 }, then)
            }
            Self::Resize { list, size, then } => (list, ListEdit::Resize(size), then),
            Self::Delete { list, then } => (list, ListEdit::Delete, then),
        };
        Ok((Intent::EditList { list, edit }, then))
    }
}
