//! A progress bar, if stderr is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::workflow::Options;

/// `state` says how many are done, of how many, and of what.
pub async fn showing<T>(options: &Options, state: impl Fn() -> (u64, u64, String), work: impl Future<Output = T>) -> T {
    let style =
        ProgressStyle::with_template("Reading [{bar:30}] {pos}/{len} {msg}").unwrap_or(ProgressStyle::default_bar());
    let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()).with_style(style.progress_chars("=> "));
    let draw = async {
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let (done, all, what) = state();
            if all > 0 && !options.environment.sign_ins.prompts.is_asking() {
                bar.update(|state| {
                    state.set_len(all);
                    state.set_pos(done);
                });
                bar.set_message(what);
            }
        }
    };
    let done = tokio::select! { done = Box::pin(work) => done, never = draw => never };
    bar.finish_and_clear();
    done
}
