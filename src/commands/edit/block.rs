//! `block` and `unblock`: stage denying a range in the network ACLs, and lifting that.

use clap::Args;
use jiff::SignedDuration;

use super::{EditCommand, PeerFiles};
use crate::engine::{Intent, UnblockScope};
use crate::model::{Failure, PeerSpec, time};

#[derive(Debug, Args)]
struct BlockedRange {
    /// A range or one address, IPv4 or IPv6
    cidr: String,
    /// ID or name; by default every VPC in the region
    #[arg(long)]
    vpc: Option<String>,
}

#[derive(Debug, Args)]
pub struct BlockArgs {
    #[command(flatten)]
    range: BlockedRange,
    /// Lift the block after this time, such as 2h
    #[arg(long = "for", value_name = "TIME", value_parser = time::parse_duration)]
    lifetime: Option<SignedDuration>,
}

impl EditCommand for BlockArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        let net = PeerSpec::parse_net(&self.range.cidr)?;
        Ok(Intent::Block { net, vpc: self.range.vpc, lifetime: self.lifetime })
    }
}

#[derive(Debug, Args)]
pub struct UnblockArgs {
    #[command(flatten)]
    range: BlockedRange,
    /// Also remove deny rules for this range that `block` did not make
    #[arg(long)]
    any: bool,
}

impl EditCommand for UnblockArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        let net = PeerSpec::parse_net(&self.range.cidr)?;
        let scope = if self.any { UnblockScope::Any } else { UnblockScope::MadeByBlock { journalled: Vec::new() } };
        Ok(Intent::Unblock { net, vpc: self.range.vpc, scope })
    }
}
