//! The edits under `prefix-list`.

use clap::{Args, Subcommand};
use ipnet::IpNet;

use super::{EditCommand, PeerFiles, WithApply};
use crate::commands::Task;
use crate::engine::{Intent, ListEdit};
use crate::model::{Failure, ListEntry, Peer, PeerSpec, Problem, refuse};

#[derive(Debug, Subcommand)]
pub enum EditListCommand {
    /// Stage new entries; the list grows if it has to
    Add(WithApply<AddEntriesArgs>),
    /// Stage removing entries
    Remove(WithApply<RemoveEntriesArgs>),
    /// Stage a new list
    Create(WithApply<CreateListArgs>),
    /// Stage another size, which every group that uses the list must have room for
    Resize(WithApply<ResizeListArgs>),
    /// Stage deleting a list that nothing uses
    Delete(WithApply<DeleteListArgs>),
}

impl EditListCommand {
    pub fn into_task(self, files: PeerFiles) -> Result<Task, Failure> {
        match self {
            Self::Add(args) => args.into_task(files),
            Self::Remove(args) => args.into_task(files),
            Self::Create(args) => args.into_task(files),
            Self::Resize(args) => args.into_task(files),
            Self::Delete(args) => args.into_task(files),
        }
    }
}

#[derive(Debug, Args)]
pub struct AddEntriesArgs {
    /// ID or name
    list: String,
    /// Ranges or addresses, or @FILE for those in a file
    #[arg(required = true, value_name = "CIDR")]
    cidrs: Vec<String>,
    /// For each of them
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
}

impl EditCommand for AddEntriesArgs {
    fn intent(self, files: PeerFiles) -> Result<Intent, Failure> {
        let entries = parse_entries(&self.cidrs, self.description.as_deref(), files)?;
        Ok(Intent::EditList { list: self.list, edit: ListEdit::Add(entries) })
    }
}

#[derive(Debug, Args)]
pub struct RemoveEntriesArgs {
    /// ID or name
    list: String,
    /// Ranges or addresses, or @FILE for those in a file
    #[arg(required = true, value_name = "CIDR")]
    cidrs: Vec<String>,
}

impl EditCommand for RemoveEntriesArgs {
    fn intent(self, files: PeerFiles) -> Result<Intent, Failure> {
        let nets = parse_nets(&self.cidrs, files)?;
        Ok(Intent::EditList { list: self.list, edit: ListEdit::Remove(nets) })
    }
}

#[derive(Debug, Args)]
pub struct CreateListArgs {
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
}

impl EditCommand for CreateListArgs {
    fn intent(self, files: PeerFiles) -> Result<Intent, Failure> {
        let entries = parse_entries(&self.cidrs, self.description.as_deref(), files)?;
        let edit = ListEdit::Create { entries, size: self.size, is_ipv6: self.ipv6 };
        Ok(Intent::EditList { list: self.name, edit })
    }
}

#[derive(Debug, Args)]
pub struct ResizeListArgs {
    /// ID or name
    list: String,
    /// The most entries
    #[arg(value_name = "N")]
    size: u32,
}

impl EditCommand for ResizeListArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::EditList { list: self.list, edit: ListEdit::Resize(self.size) })
    }
}

#[derive(Debug, Args)]
pub struct DeleteListArgs {
    /// ID or name
    list: String,
}

impl EditCommand for DeleteListArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::EditList { list: self.list, edit: ListEdit::Delete })
    }
}

fn parse_entries(words: &[String], description: Option<&str>, files: PeerFiles) -> Result<Vec<ListEntry>, Problem> {
    let nets = parse_nets(words, files)?;
    Ok(nets.into_iter().map(|net| ListEntry::new(net, description.unwrap_or_default())).collect())
}

fn parse_nets(words: &[String], files: PeerFiles) -> Result<Vec<IpNet>, Problem> {
    let mut nets = Vec::new();
    for word in words.iter().flat_map(|word| word.split(',')).map(str::trim) {
        if let Some(path) = word.strip_prefix('@') {
            for peer in files(path)? {
                let PeerSpec::Known(Peer::Net(net), _) = peer else {
                    refuse!(
                        "{path} contains something that is not an IP address or CIDR. A prefix list can hold \
                         only those"
                    )
                };
                nets.push(net);
            }
        } else if !word.is_empty() {
            nets.push(PeerSpec::parse_net(word)?);
        }
    }
    Ok(nets)
}
