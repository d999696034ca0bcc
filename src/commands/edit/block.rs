//! `block` and `unblock`: stage denying a range in the network ACLs, and lifting that.

use clap::Args;

use super::{EditCommand, PeerFiles};
use crate::engine::Intent;
use crate::model::{Failure, PeerSpec};

#[derive(Debug, Args)]
pub struct BlockArgs {
    /// A range or one address, IPv4 or IPv6
    cidr: String,
    /// ID or name; by default every VPC in the region
    #[arg(long)]
    vpc: Option<String>,
}

impl EditCommand for BlockArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::Block { net: PeerSpec::parse_net(&self.cidr)?, vpc: self.vpc })
    }
}

#[derive(Debug, Args)]
pub struct UnblockArgs {
    #[command(flatten)]
    block: BlockArgs,
}

impl EditCommand for UnblockArgs {
    fn intent(self, _: PeerFiles) -> Result<Intent, Failure> {
        Ok(Intent::Unblock { net: PeerSpec::parse_net(&self.block.cidr)?, vpc: self.block.vpc })
    }
}
