//! The flags that every command takes in a shell.

use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};

use crate::commands::{Command, Format};
use crate::model::Failure;
use crate::model::text::suggestion;
use crate::store::config::{Config, TargetSelector};

const EXAMPLES: &str = "\
Examples:
  sgtui --demo                                 Try the console on a made-up account
  sgtui db-main                                Open the console on one group
  sgtui list port:22 dir:in is:world           Who exposes SSH?
  sgtui add app 'in https 10.20.0.0/16'        Stage a rule
  sgtui apply                                  Review what is staged, and send it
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
    pub output: OutputChoice,
    /// Append a line for every request to this file
    #[arg(long, global = true, value_name = "FILE")]
    pub log_file: Option<PathBuf>,
    /// A folder in which Terraform is run, to see what its next apply does; repeatable
    // Its own ID, because waive and explain have an argument named code.
    #[arg(id = "code_folders", long = "code", global = true, value_name = "DIR")]
    pub code: Vec<PathBuf>,
    /// The output of terraform state pull, if the state is not local or in S3; one for each --code
    #[arg(long, global = true, value_name = "FILE")]
    pub state: Vec<PathBuf>,
    /// Your team's policy file; by default SGTUI_POLICY, or policy in the config
    #[arg(long, global = true, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    #[command(flatten)]
    pub many: Many,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum OutputChoice {
    #[default]
    Table,
    Json,
    Csv,
    // Only for `review`.
    Markdown,
    // Only for `audit` and `review`.
    Sarif,
}

impl From<OutputChoice> for Format {
    fn from(choice: OutputChoice) -> Self {
        match choice {
            OutputChoice::Table | OutputChoice::Markdown => Self::Table,
            OutputChoice::Json | OutputChoice::Sarif => Self::Json,
            OutputChoice::Csv => Self::Csv,
        }
    }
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
    pub fn span(&self, config: &Config) -> Result<Option<TargetSelector>, Failure> {
        let many = &self.many;
        let trimmed = |words: &[String]| words.iter().map(|word| word.trim().to_owned()).collect();
        let mut span = TargetSelector {
            profiles: trimmed(&many.profiles),
            org: many.org.clone(),
            accounts: trimmed(&many.accounts),
            regions: trimmed(&many.regions),
            all_regions: many.all_regions,
        };
        if let Some(name) = &many.fleet {
            span = span.over(self.named_fleet(name, config)?);
        }
        let clash = |flags: &str| Err(Failure::usage(format!("{flags} cannot be used together")));
        if self.profile.is_some() && !span.profiles.is_empty() {
            return clash("--profile and --profiles");
        }
        if span.all_regions && !span.regions.is_empty() {
            return clash("--regions and --all-regions");
        }
        if self.region.is_some() && !span.regions.is_empty() {
            return clash("--region and --regions");
        }
        let is_fleet = many.fleet.is_some() || span != TargetSelector::default();
        Ok(is_fleet.then_some(span))
    }

    /// `--region` replaces the regions that the config gives it.
    fn named_fleet(&self, name: &str, config: &Config) -> Result<TargetSelector, Failure> {
        let Some(mut span) = config.fleet.get(name).cloned() else {
            let advice = suggestion(name, config.fleet.keys().map(String::as_str));
            return Err(Failure::usage(format!("the config has no [fleet.{name}]{advice}")));
        };
        if self.region.is_some() {
            span.regions.clear();
            span.all_regions = false;
        }
        Ok(span)
    }
}
