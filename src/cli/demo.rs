//! `--demo reset` and `--demo serve`.

use std::time::Duration;

use super::output::Output;
use crate::clock::Clock;
use crate::commands::setup::ServeArgs;
use crate::commands::{CommandResult, Exit};
use crate::demo::{FakeAccount, StandIn, SyntheticSize};
use crate::model::Failure;
use crate::present::plain;
use crate::store::Folders;

pub fn reset(out: &Output) -> CommandResult {
    Folders::of_user()?.reset_demo()?;
    out.note(plain("The demo starts over."));
    Ok(Exit::Done)
}

/// A synthetic account if the flags give its size, and otherwise the demo's.
fn account_to_serve(args: &ServeArgs) -> FakeAccount {
    let (Some(groups), Some(rules)) = (args.groups, args.rules) else {
        return FakeAccount::demo(Clock::of_system().wall());
    };
    let shape = SyntheticSize {
        groups: groups as usize,
        rules: rules as usize,
        quota: args.quota,
        entries: args.entries,
        interfaces: args.interfaces,
        vpcs: args.vpcs,
    };
    FakeAccount::synthetic(shape, args.org_size, args.region_count.into())
}

pub async fn serve(args: ServeArgs, out: &Output) -> CommandResult {
    let stand_in = StandIn::new(account_to_serve(&args));
    stand_in.keep_trail(Clock::of_system());
    let announce = |address| out.lines([plain(format!("http://{address}"))]);
    let served = crate::demo::serve::serve(stand_in, args.port, Duration::from_millis(args.latency), announce).await;
    served.map(|()| Exit::Done).map_err(|error| Failure::failed(format!("cannot serve: {error}")))
}
