//! `follow`: stages making some rules, or a prefix list, equal to a published list of addresses.

use clap::Args;

use super::{EditCommand, PeerFiles};
use crate::engine::{Feed, Follow, FollowTarget, Intent};
use crate::model::Failure;

pub const USAGE: &str =
    "sgtui follow [OPTIONS] <GROUP> <TRAFFIC> <SOURCE>\n       sgtui follow [OPTIONS] <LIST> <SOURCE>";

#[derive(Debug, Args)]
pub struct FollowArgs {
    /// The group whose rules follow it, or the prefix list
    #[arg(value_name = "GROUP | LIST")]
    target: String,
    /// For a group its rule without a peer, such as 'in https'. Then a file, - for stdin, a URL, dns:NAME or myip
    #[arg(required = true, value_name = "TRAFFIC_AND_SOURCE")]
    words: Vec<String>,
    /// Where the ranges are in JSON, such as '$.hooks[*]'
    #[arg(long, value_name = "JSONPATH")]
    select: Option<String>,
    /// What marks its own rules; by default made from the traffic and the source
    #[arg(long, value_name = "LABEL")]
    name: Option<String>,
    /// Widen the ranges, by as few addresses as can be, until there are at most N
    #[arg(long, value_name = "N")]
    fit: Option<usize>,
}

impl EditCommand for FollowArgs {
    fn intent(mut self, _: PeerFiles) -> Result<Intent, Failure> {
        let source = self.words.pop().unwrap_or_default();
        let traffic = (!self.words.is_empty()).then(|| self.words.join(" "));
        Ok(Intent::Follow(Box::new(Follow {
            follower: FollowTarget::parse(&self.target, traffic.as_deref())?,
            feed: Feed::parse(&source),
            select: self.select,
            label: self.name,
            fit: self.fit,
            ranges: None,
        })))
    }
}
