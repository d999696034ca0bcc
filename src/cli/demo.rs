//! `--demo reset` and `--demo serve`.

use std::time::Duration;

use super::output::Output;
use crate::clock::Clock;
use crate::commands::setup::ServeArgs;
use crate::commands::{CommandResult, Exit};
use crate::demo::{Account, Shape, StandIn};
use crate::model::Failure;
use crate::present::plain;
use crate::store::Folders;

pub fn reset(out: &Output) -> CommandResult {
    Folders::of_user()?.reset_demo()?;
    out.note(plain("The demo starts over."));
    Ok(Exit::Done)
}

pub async fn serve(args: ServeArgs, out: &Output) -> CommandResult {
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
