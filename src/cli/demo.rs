//! `--demo reset` and `--demo serve`.

use std::time::Duration;

use clap::Args;

use super::output::Output;
use super::{Exit, Outcome};
use crate::clock::Clock;
use crate::demo::{Account, Shape, StandIn};
use crate::model::Failure;
use crate::present::plain;
use crate::store::Folders;

#[derive(Clone, Copy, Debug, Args)]
pub struct ServeArgs {
    /// By default a free one; the URL is printed
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Delay every reply by this many milliseconds
    #[arg(long, default_value_t = 0, value_name = "MS")]
    latency: u64,
    /// Serve a generated account with this many groups instead
    #[arg(long, requires = "rules", value_parser = clap::value_parser!(u32).range(1..=20_000))]
    groups: Option<u32>,
    /// How many rules the generated account has
    #[arg(long, requires = "groups", value_parser = clap::value_parser!(u32).range(1..=2_000_000))]
    rules: Option<u32>,
    /// Its quota of rules in a group
    #[arg(long, requires = "groups", default_value_t = 200)]
    quota: u32,
    /// Give it the prefix lists old and new, with this many entries each; every group admits old
    #[arg(long, requires = "groups", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1000))]
    entries: u32,
    /// Put group-0 on this many more interfaces
    #[arg(long, requires = "groups", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=200_000))]
    interfaces: u32,
    /// Make it an organisation of this many such accounts
    #[arg(long, requires = "groups", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1000))]
    org_size: u64,
    /// Give each account this many such regions
    #[arg(long, requires = "groups", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=17))]
    region_count: u8,
}

pub fn reset(out: &Output) -> Outcome {
    Folders::of_user()?.reset_demo()?;
    out.note(plain("The demo starts over."));
    Ok(Exit::Done)
}

pub async fn serve(args: ServeArgs, out: &Output) -> Outcome {
    let account = args.groups.zip(args.rules).map_or_else(
        || Account::demo(Clock::of_system().wall()),
        |(groups, rules)| {
            let groups = groups as usize;
            let rules = rules as usize;
            let ServeArgs { quota, entries, interfaces, .. } = args;
            Account::synthetic(
                Shape { groups, rules, quota, entries, interfaces },
                args.org_size,
                args.region_count.into(),
            )
        },
    );
    let stand_in = StandIn::new(account);
    stand_in.keep_trail(Clock::of_system());
    let announce = |address| out.lines([plain(format!("http://{address}"))]);
    let served = crate::demo::serve::serve(stand_in, args.port, Duration::from_millis(args.latency), announce).await;
    served.map(|()| Exit::Done).map_err(|error| Failure::failed(format!("cannot serve: {error}")))
}
