//! What sgtui does when it is started as a watchdog. No user types this.

use std::io::Write;
use std::process::ExitCode;

use crate::rollout::Control;
use crate::signals::{Interruption, Signals};
use crate::workflow::{RolloutChannel, WATCHDOG_COMMAND, Watchdog};

pub fn is_asked_for() -> bool {
    std::env::args_os().nth(1).is_some_and(|word| word == WATCHDOG_COMMAND)
}

pub fn run() -> ExitCode {
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else {
        return ExitCode::FAILURE;
    };
    match runtime.block_on(keep_time()) {
        Some(()) => ExitCode::SUCCESS,
        None => ExitCode::FAILURE,
    }
}

async fn keep_time() -> Option<()> {
    let watchdog = Watchdog::detach().await;
    let mut signals = Signals::take_over().ok()?;
    // If whoever asked has died meanwhile, its run may need a watchdog all the more.
    let _ = writeln!(std::io::stdout(), "{}", Watchdog::answer(&watchdog));
    let (link, remote) = RolloutChannel::new();
    drop(remote.notices);
    tokio::spawn(async move {
        loop {
            // The countdown must outlive the terminal.
            if signals.next().await == Interruption::Hangup {
                continue;
            }
            if remote.controls.send(Control::Quit).is_err() {
                break;
            }
        }
    });
    watchdog.ok()?.work(link).await.ok()
}
