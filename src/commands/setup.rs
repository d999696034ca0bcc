//! The arguments of the commands that set things up. They ask questions or serve, so a front end carries them out.

use clap::{Args, Subcommand};

use crate::workflow::flows::FlowLoadOptions;

#[derive(Debug, Subcommand)]
pub enum SetupCommand {
    /// Print a CloudFormation template for a job in AWS that ends temporary rules and blocks on time
    ExpiryJob,
    /// With --demo: start the demo account over
    Reset,
    /// With --demo: serve the demo account on loopback
    Serve(ServeArgs),
    /// Print a shell completion script
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
}

#[derive(Debug, Args)]
pub struct LoadFlowsArgs {
    #[command(flatten)]
    pub order: FlowLoadOptions,
    /// Do not ask before a query or a download of over 1 GB
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Clone, Copy, Debug, Args)]
pub struct ServeArgs {
    /// By default a free one; the URL is printed
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub port: u16,
    /// Delay every reply by this many milliseconds
    #[arg(long, default_value_t = 0, value_name = "MS")]
    pub latency: u64,
    /// Serve a generated account with this many groups instead
    #[arg(long, requires = "rules", value_parser = clap::value_parser!(u32).range(1..=20_000))]
    pub groups: Option<u32>,
    /// How many rules the generated account has
    #[arg(long, requires = "groups", value_parser = clap::value_parser!(u32).range(1..=2_000_000))]
    pub rules: Option<u32>,
    /// Its quota of rules in a group
    #[arg(long, requires = "groups", default_value_t = 200)]
    pub quota: u32,
    /// Give it the prefix lists old and new, with this many entries each; every group admits old
    #[arg(long, requires = "groups", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1000))]
    pub entries: u32,
    /// Put group-0 on this many more interfaces
    #[arg(long, requires = "groups", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=200_000))]
    pub interfaces: u32,
    /// Spread the groups, and any more interfaces, over this many VPCs with routes and load balancers
    #[arg(long, requires = "groups", value_parser = clap::value_parser!(u8).range(1..=250))]
    pub vpcs: Option<u8>,
    /// Make it an organisation of this many such accounts
    #[arg(long, requires = "groups", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1000))]
    pub org_size: u64,
    /// Give each account this many such regions
    #[arg(long, requires = "groups", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=17))]
    pub region_count: u8,
}
