//! The commands that are written the same in a shell and on the console's `:` line. Each only parses into an intent.

mod list;

use clap::{Args, Parser, Subcommand};
use jiff::SignedDuration;

use crate::engine::{Compaction, Feed, Follow, Follower, Intent, Waive};
use crate::model::line::RuleLine;
use crate::model::{PeerSpec, Problem, time};
pub use list::ListVerb;

/// Gives the peers in a file that `@FILE` names.
pub type Files<'a> = &'a mut dyn FnMut(&str) -> Result<Vec<PeerSpec>, Problem>;

// `Then` holds the flags that say what to do with the edits.
#[derive(Debug, Subcommand)]
pub enum Verb<Then: Args> {
    /// Stage putting groups on an interface
    Attach {
        /// An interface by ID or address, or an instance with one interface by ID or name
        #[arg(value_name = "INSTANCE")]
        target: String,
        /// ID, name or VPC/NAME
        #[arg(required = true, value_name = "GROUP")]
        groups: Vec<String>,
        /// Take this group off in the same call; repeatable
        #[arg(long, value_name = "GROUP")]
        instead_of: Vec<String>,
        #[command(flatten)]
        then: Then,
    },
    /// Stage taking groups off an interface
    Detach {
        /// An interface by ID or address, or an instance with one interface by ID or name
        #[arg(value_name = "INSTANCE")]
        target: String,
        /// ID, name or VPC/NAME
        #[arg(required = true, value_name = "GROUP")]
        groups: Vec<String>,
        #[command(flatten)]
        then: Then,
    },
    /// Stage giving every interface of an instance one group that admits nothing; undo releases it
    Isolate {
        /// An instance by ID or name, or an interface by ID or address
        #[arg(value_name = "INSTANCE")]
        target: String,
        /// Admit this all the same, such as 'in ssh bastion'; repeatable
        #[arg(long, value_name = "RULE")]
        allow: Vec<String>,
        #[command(flatten)]
        then: Then,
    },
    /// Stage denying a range both ways in the network ACLs, which cuts open connections
    Block(Denial<Then>),
    /// Stage removing the denies that block made
    Unblock(Denial<Then>),
    /// Stage merging a group's rules into fewer that admit the same
    Compact {
        /// ID, name or VPC/NAME
        #[arg(value_name = "GROUP")]
        target: String,
        /// Widen ranges, by as few addresses as can be, until each direction has at most N rules
        #[arg(long, value_name = "N")]
        fit: Option<usize>,
        /// Merge rules whose descriptions differ too, and join those
        #[arg(long)]
        merge_descriptions: bool,
        #[command(flatten)]
        then: Then,
    },
    /// Stage removing a group's idle rules, and narrowing the others to the traffic in the flow logs
    Tighten {
        /// ID, name or VPC/NAME
        #[arg(value_name = "GROUP")]
        target: String,
        /// Refuse unless every interface of it was observed for this long
        #[arg(long, value_name = "N", default_value_t = 7)]
        min_days: u16,
        #[command(flatten)]
        then: Then,
    },
    /// Stage making some rules, or a prefix list, equal to the addresses in a source
    #[command(
        override_usage = "sgtui follow [OPTIONS] <GROUP> <TRAFFIC> <SOURCE>\n       sgtui follow [OPTIONS] <LIST> <SOURCE>"
    )]
    Follow {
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
        #[command(flatten)]
        then: Then,
    },
    /// Stage a tag that accepts one finding of the audit
    Waive {
        /// The rule or the group that has it
        #[arg(value_name = "RULE_ID | GROUP")]
        target: String,
        /// As the audit shows it, such as open-to-world
        code: String,
        /// The reason, which the audit then shows
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        why: String,
        /// Let it lapse after this time, such as 90d
        #[arg(long = "for", value_name = "TIME", value_parser = time::parse_duration)]
        lifetime: Option<SignedDuration>,
        #[command(flatten)]
        then: Then,
    },
}

#[derive(Debug, Args)]
pub struct Denial<Then: Args> {
    /// A range or one address, IPv4 or IPv6
    cidr: String,
    /// ID or name; by default every VPC in the region
    #[arg(long)]
    vpc: Option<String>,
    #[command(flatten)]
    then: Then,
}

impl<Then: Args> Verb<Then> {
    pub fn intent(self, files: Files) -> Result<(Intent, Then), Problem> {
        Ok(match self {
            Self::Attach { target, groups, instead_of, then } => {
                (Intent::Attach { target, attach: groups, detach: instead_of }, then)
            }
            Self::Detach { target, groups, then } => {
                (Intent::Attach { target, attach: Vec::new(), detach: groups }, then)
            }
            Self::Isolate { target, allow, then } => {
                let allowed =
                    allow.iter().map(|text| RuleLine::parse(text)?.with_files(&mut *files)).collect::<Result<_, _>>();
                (Intent::Isolate { target, allowed: allowed.map_err(|problem| problem.at("--allow"))? }, then)
            }
            Self::Block(Denial { cidr, vpc, then }) => (Intent::Block { net: PeerSpec::parse_net(&cidr)?, vpc }, then),
            Self::Unblock(Denial { cidr, vpc, then }) => {
                (Intent::Unblock { net: PeerSpec::parse_net(&cidr)?, vpc }, then)
            }
            Self::Compact { target, fit, merge_descriptions: merges_descriptions, then } => {
                (Intent::Compact { group: target, how: Compaction { fit, merges_descriptions } }, then)
            }
            Self::Tighten { target, min_days, then } => (Intent::Tighten { group: target, least_days: min_days }, then),
            Self::Waive { target, code, why, lifetime, then } => {
                (Intent::Waive(Waive { target, code, why, lifetime }), then)
            }
            Self::Follow { target, mut words, select, name: label, fit, then } => {
                let feed = Feed::parse(&words.pop().unwrap_or_default());
                let follower = Follower::parse(&target, (!words.is_empty()).then(|| words.join(" ")).as_deref())?;
                (Intent::Follow(Box::new(Follow { follower, feed, select, label, fit, ranges: None })), then)
            }
        })
    }
}

#[derive(Debug, Args)]
struct NoFlags;

#[derive(Debug, Parser)]
#[command(no_binary_name = true)]
enum Typed {
    #[command(subcommand)]
    PrefixList(ListVerb<NoFlags>),
    #[command(flatten)]
    Verb(Verb<NoFlags>),
}

/// A command without the flags that apply it.
pub fn parse(words: impl IntoIterator<Item = String>, files: Files) -> Result<Intent, Problem> {
    let typed = Typed::try_parse_from(words).map_err(in_one_line)?;
    let (intent, NoFlags) = match typed {
        Typed::PrefixList(verb) => verb.intent(files),
        Typed::Verb(verb) => verb.intent(files),
    }?;
    Ok(intent)
}

pub fn in_one_line(error: clap::Error) -> Problem {
    let text = error.to_string();
    let cause = text.strip_prefix("error: ").and_then(|text| text.split("\n\n").next());
    Problem::new(
        cause.unwrap_or("? lists the commands and what they take").split_whitespace().collect::<Vec<_>>().join(" "),
    )
}
