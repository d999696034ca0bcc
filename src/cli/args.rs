//! The command line. `docs/commands.md` and the man page are generated from this.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use jiff::SignedDuration;

use super::{
    add, apply, audit, confirm, demo, diff, discard, doctor, edit, export, group, history, list, plan, prefix_list,
    reach, replace, resolve,
};
use crate::model::Failure;
use crate::model::text::suggestion;
use crate::model::time::parse_duration;
use crate::store::config::{Config, Span};
use crate::verbs::Verb;

const EXAMPLES: &str = "\
Examples:
  sgtui --demo                                 Try the console on a made-up account
  sgtui db-main                                Open the console on one group
  sgtui list port:22 dir:in is:world           Who exposes SSH?
  sgtui add db 'in postgres myip \"INC-42\"' --for 2h --apply

Exit codes: 0 done; 1 failed with nothing changed; 2 wrong usage; 3 refused by a check;
4 partly applied, unconfirmed, unknown or reverted; 5 differences or findings under --exit-code.";

/// A terminal editor for AWS EC2 security groups that shows every request before it is sent
#[derive(Debug, Parser)]
#[command(name = "sgtui", version, after_help = EXAMPLES)]
pub struct Cli {
    /// Open the console on this group, by ID, name or VPC/NAME
    pub group: Option<String>,
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The AWS profile to use
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// The AWS region to use
    #[arg(long, global = true, value_name = "NAME")]
    pub region: Option<String>,
    /// Send requests here instead of to AWS
    #[arg(long, global = true, value_name = "URL")]
    pub endpoint_url: Option<String>,
    /// Use a made-up account: no credentials, no network
    #[arg(long, global = true)]
    pub demo: bool,
    /// Browse a saved snapshot, or the AWS CLI's JSON, offline
    #[arg(long, global = true, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
    /// Never send a write; staging and planning still work
    #[arg(long, global = true, visible_alias = "readonly")]
    pub read_only: bool,
    /// How to print results
    #[arg(long, global = true, value_enum, default_value_t, value_name = "FORMAT", ignore_case = true)]
    pub output: Format,
    /// Append a line for every request to this file
    #[arg(long, global = true, value_name = "FILE")]
    pub log_file: Option<PathBuf>,
    #[command(flatten)]
    pub many: Many,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Many accounts and regions")]
pub struct Many {
    /// The accounts of the profiles that match, such as 'prod-*,shared,!prod-old'
    #[arg(long, global = true, value_name = "GLOB", value_delimiter = ',')]
    profiles: Vec<String>,
    /// Every account of the organisation, by assuming this role in each
    #[arg(long, global = true, value_name = "ROLE")]
    org: Option<String>,
    /// Of those accounts, only these, by number or name
    #[arg(long, global = true, value_name = "ACCOUNT", value_delimiter = ',')]
    accounts: Vec<String>,
    /// These regions, such as eu-west-1,us-east-1
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',')]
    regions: Vec<String>,
    /// Every region that is enabled
    #[arg(long, global = true)]
    all_regions: bool,
    /// The accounts and regions of [fleet.NAME] in the config
    #[arg(long, global = true, value_name = "NAME")]
    fleet: Option<String>,
}

impl Global {
    /// `None` unless a flag asks for a fleet.
    pub fn span(&self, config: &Config) -> Result<Option<Span>, Failure> {
        let Many { profiles, org, accounts, regions, all_regions, fleet } = &self.many;
        let words = |words: &[String]| words.iter().map(|word| word.trim().to_owned()).collect();
        let mut span = Span {
            profiles: words(profiles),
            org: org.clone(),
            accounts: words(accounts),
            regions: words(regions),
            all_regions: *all_regions,
        };
        if let Some(name) = fleet {
            let unknown = || {
                Failure::usage(format!(
                    "the config has no [fleet.{name}]{}",
                    suggestion(name, config.fleet.keys().map(String::as_str))
                ))
            };
            let mut named = config.fleet.get(name).ok_or_else(unknown)?.clone();
            if self.region.is_some() {
                (named.regions, named.all_regions) = Default::default();
            }
            span = span.over(named);
        }
        let clashes = [
            (self.profile.is_some() && !span.profiles.is_empty(), "--profile and --profiles"),
            (span.all_regions && !span.regions.is_empty(), "--regions and --all-regions"),
            (self.region.is_some() && !span.regions.is_empty(), "--region and --regions"),
        ];
        match clashes.into_iter().find(|(holds, _)| *holds) {
            Some((_, flags)) => Err(Failure::usage(format!("{flags} cannot be used together"))),
            None => Ok((fleet.is_some() || span != Span::default()).then_some(span)),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List groups
    Groups(list::ListArgs),
    /// List rules, one row for each peer
    List(list::ListArgs),
    /// Stage new rules
    Add(add::AddArgs),
    /// Stage a change to a rule
    Edit(edit::EditArgs),
    /// Stage the removal of rules
    Remove(edit::RemoveArgs),
    /// Stage swapping one peer for another everywhere
    Replace(replace::ReplaceArgs),
    /// Stage a change to a whole group
    #[command(subcommand)]
    Group(group::GroupCommand),
    /// Show prefix lists, or stage a change to one
    #[command(subcommand)]
    PrefixList(prefix_list::ListCommand),
    #[command(flatten)]
    Verb(Verb<ThenApply>),
    /// Stage what a rules file declares, or the edits of a change file
    Import {
        /// TOML or CSV files, or one change file; - is stdin
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        then: ThenApply,
    },
    /// Stage the reverse of a run
    Undo {
        /// The run's number; by default the last that changed anything
        run: Option<String>,
        #[command(flatten)]
        then: ThenApply,
    },
    /// Stage the removal of overdue temporary rules; with --yes, apply it
    Expire(ThenApply),
    /// Show the changes, findings, exact payloads and digest
    Plan(plan::PlanArgs),
    /// Show the plan, ask, send it and read it back
    Apply(apply::ApplyArgs),
    /// Drop staged edits
    Discard(discard::DiscardArgs),
    /// Settle conflicts between staged edits and what is live
    Resolve(resolve::ResolveArgs),
    /// List past runs, or summarise one for a ticket
    History(history::HistoryArgs),
    /// Keep a run that waits under --confirm, or revert it now
    Confirm(confirm::ConfirmArgs),
    /// Check the live rules for risks and clutter
    Audit(audit::AuditArgs),
    /// Say whether one end can reach another
    Reach(reach::ReachArgs),
    /// Load flow logs, and see which rules are used and what is rejected
    #[command(subcommand)]
    Flows(super::flows::FlowsCommand),
    /// Show what uses a group
    Usage {
        /// ID, name or VPC/NAME
        #[arg(id = "used", value_name = "GROUP")]
        group: String,
    },
    /// Say who last changed each rule of a group
    Blame(super::blame::BlameArgs),
    /// Show how two groups differ, in any accounts and regions, or make them alike
    Compare(super::compare::CompareArgs),
    /// Draw who may talk to whom
    Graph(super::graph::GraphArgs),
    /// Print rules as a rules file, CSV or Terraform
    Export(export::ExportArgs),
    /// Save everything for offline use
    Snapshot {
        /// Where to save it; - is stdout
        file: PathBuf,
    },
    /// Show what changed between a snapshot and now, or another snapshot
    Diff(diff::DiffArgs),
    /// Check the sign-in, the clock and the rights; with --write, how EC2 behaves
    Doctor(doctor::DoctorArgs),
    /// With --demo: start the demo account over
    Reset,
    /// With --demo: serve the demo account on loopback
    Serve(demo::ServeArgs),
    /// Print a shell completion script
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
}

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Applying")]
pub struct ConsentFlags {
    /// Do not ask; the payloads are still printed first
    #[arg(long, short)]
    pub yes: bool,
    /// Go ahead despite a danger
    #[arg(long)]
    pub accept_risk: bool,
    /// Apply only if the plan has this digest
    #[arg(long, value_name = "DIGEST")]
    pub expect: Option<String>,
    /// Why, for the journal
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Revert unless the change is kept within this time, such as 5m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub confirm: Option<SignedDuration>,
}

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Applying")]
pub struct ThenApply {
    /// Review and apply this alone, leaving whatever else is staged
    #[arg(long)]
    pub apply: bool,
    #[command(flatten)]
    pub consent: ConsentFlags,
}

/// Joins a query that the shell split, keeping a quoted phrase together.
pub fn query_text(words: &[String]) -> String {
    match words {
        [whole] => whole.clone(),
        _ => words.iter().map(|word| quote_value(word)).collect::<Vec<_>>().join(" "),
    }
}

fn quote_value(word: &str) -> String {
    match word.split_once(':') {
        _ if !word.contains(' ') || word.contains('"') => word.to_owned(),
        // The shell made the user quote these, so they are a part of the query and no phrase.
        _ if word.trim_start_matches('!').starts_with('(') || word.contains(" OR ") => format!("({word})"),
        Some((field, value)) if !field.contains(' ') => format!("{field}:\"{value}\""),
        _ => format!("\"{word}\""),
    }
}
