//! The one site or the fleet that a command is aimed at, and reading from either.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use jiff::Timestamp;

use super::output::Output;
use super::{Context, Exit};
use crate::engine::Wants;
use crate::model::{Failure, SiteName};
use crate::present::{self, Line, plain};
use crate::store::config::Span;
use crate::workflow::Options;
use crate::workflow::fleet::{self, Fleet, Member, Miss, News, Reading};

/// What a command on a fleet works with.
pub struct Estate {
    pub options: Options,
    pub span: Span,
    pub out: Output,
}

#[derive(Clone, Copy)]
pub enum Sites<'a> {
    One(&'a Context),
    Many(&'a Estate),
}

pub struct Readings {
    pub sites: Vec<Reading>,
    pub missed: Vec<Miss>,
}

impl Estate {
    /// Shows a progress bar if stderr is a terminal.
    pub async fn visit<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        work: impl Fn(Member) -> F,
    ) -> Result<Fleet<T>, Failure> {
        let style = ProgressStyle::with_template("Reading [{bar:30}] {pos}/{len} sites")
            .unwrap_or(ProgressStyle::default_bar());
        let (counts, bar) = (
            ProgressBar::hidden(),
            ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()).with_style(style.progress_chars("=> ")),
        );
        counts.set_length(0);
        let tell = |news: News<T>| match news {
            News::Found(_) => counts.inc_length(1),
            News::Answered(..) => counts.inc(1),
            News::Missed(_) => {}
        };
        let draw = async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                if let Some(length @ 1..) =
                    counts.length().filter(|_| !self.options.environment.sign_ins.prompts.is_asking())
                {
                    bar.update(|state| {
                        state.set_len(length);
                        state.set_pos(counts.position());
                    });
                }
            }
        };
        let fleet = tokio::select! { fleet = Box::pin(fleet::visit(&self.options, &self.span, work, tell)) => fleet, never = draw => never };
        bar.finish_and_clear();
        fleet
    }

    pub fn now(&self) -> Timestamp {
        self.options.environment.clock.wall()
    }
}

impl<'a> Sites<'a> {
    pub fn out(self) -> &'a Output {
        match self {
            Self::One(context) => &context.out,
            Self::Many(estate) => &estate.out,
        }
    }

    pub fn options(self) -> &'a Options {
        match self {
            Self::One(context) => &context.session.options,
            Self::Many(estate) => &estate.options,
        }
    }

    pub fn now(self) -> Timestamp {
        self.options().environment.clock.wall()
    }

    /// Also tells what could not be read at the sites that did answer.
    pub async fn read(self, wants: &Wants, with_staged: bool) -> Result<Readings, Failure> {
        match self {
            Self::One(context) => {
                let read = Reading::of(&context.session, wants, with_staged).await?;
                context.out.gaps(&read.snapshot.gaps());
                Ok(Readings { sites: vec![read], missed: Vec::new() })
            }
            Self::Many(estate) => {
                let Fleet { sites, missed } = estate
                    .visit(|member| async move { Reading::of(&member.session, wants, with_staged).await })
                    .await?;
                let sites = Vec::from_iter(sites.into_iter().map(|(_, read)| read));
                estate.out.gaps(&present::fleet::gaps(&sites, 3));
                Ok(Readings { sites, missed })
            }
        }
    }

    /// A row's account and region, as far as those can differ between rows.
    pub fn cells(self, site: &SiteName) -> [Line; 2] {
        let Self::Many(Estate { span, .. }) = self else { return Default::default() };
        [
            if span.has_many_accounts() { present::fleet::account_in_full(site) } else { Line::default() },
            plain(&site.site.region),
        ]
    }
}

impl Output {
    /// Names the sites at which something was not done. It comes last, where it is seen.
    pub fn missed(&self, missed: &[Miss], undone: &str) -> Exit {
        self.notes(present::fleet::missed(missed, undone));
        if missed.is_empty() { Exit::Done } else { Exit::Failed }
    }
}
