//! A progress bar, if stderr is a terminal.

use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::workflow::SessionOptions;

pub struct ReadingBar(ProgressBar);

impl ReadingBar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("Reading [{bar:30}] {pos}/{len} {msg}");
        let style = style.unwrap_or(ProgressStyle::default_bar()).progress_chars("=> ");
        Self(ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()).with_style(style))
    }

    /// Shows until the work is done. `state` says how many are done, of how many, and of what.
    pub async fn during<T>(
        &self,
        options: &SessionOptions,
        state: impl Fn() -> (u64, u64, String),
        work: impl Future<Output = T>,
    ) -> T {
        let draw = async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                let (done, all, what) = state();
                let is_asking = options.environment.sign_ins.prompts.is_asking();
                if all > 0 && !is_asking && !self.0.is_finished() {
                    self.0.update(|state| {
                        state.set_len(all);
                        state.set_pos(done);
                    });
                    self.0.set_message(what);
                }
            }
        };
        let done = tokio::select! { done = Box::pin(work) => done, never = draw => never };
        self.0.finish_and_clear();
        done
    }

    /// Stdout, for work that prints while the bar may still show. Its first write takes the bar away.
    pub fn stdout(&self) -> impl Write + Send + use<> {
        StdoutAfterBar { bar: Some(self.0.clone()) }
    }
}

struct StdoutAfterBar {
    bar: Option<ProgressBar>,
}

impl Write for StdoutAfterBar {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
