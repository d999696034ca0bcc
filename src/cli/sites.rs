//! The one site or the fleet that a command is aimed at, and reading from either.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;

use super::output::Output;
use super::{Context, Exit};
use crate::engine::Wants;
use crate::model::{Failure, SiteName};
use crate::present::{self, Line, fleet_run, plain};
use crate::store::config::Span;
use crate::workflow;
use crate::workflow::Options;
use crate::workflow::fleet::{self, Fleet, Member, Miss, Reading, Tally};

/// What a command on a fleet works with.
pub struct Estate {
    pub options: Options,
    pub span: Span,
    pub out: Output,
    pub tally: Arc<Tally>,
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
    /// Shows a progress bar meanwhile, if stderr is a terminal.
    pub async fn showing<T>(&self, work: impl Future<Output = T>) -> T {
        let state = || (self.tally.answered.load(Relaxed), self.tally.sites.load(Relaxed), "sites".to_owned());
        super::progress::showing(&self.options, state, work).await
    }

    async fn visit<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        work: impl Fn(Member) -> F,
    ) -> Result<Fleet<T>, Failure> {
        self.showing(fleet::visit(&self.options, &self.span, Arc::clone(&self.tally), work, |_| ())).await
    }

    /// Finds the sites, settles their interrupted runs, and says what has become of those.
    pub async fn recovered(&self) -> Result<Fleet<()>, Failure> {
        let found = self.visit(|member| async move { workflow::recover(&member.session).await }).await?;
        let (fleet, recovered) = fleet::recover(&self.options, found);
        self.out.notes(fleet_run::recovered(&recovered, self.now()));
        Ok(fleet)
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
                let found = estate
                    .visit(|Member { session, .. }| async move {
                        // A command that only reads neither depends on recovery nor fails with it.
                        let recovery = workflow::recover(&session).await.unwrap_or_default();
                        Ok((Reading::of(&session, wants, with_staged).await?, recovery))
                    })
                    .await?;
                let mut sites = Vec::new();
                let missed = found.missed.clone();
                let recoveries = found.filter_map(|_, (read, recovery)| {
                    sites.push(read);
                    Some(recovery)
                });
                estate.out.notes(fleet_run::recovered(&fleet::recover(&estate.options, recoveries).1, estate.now()));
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
