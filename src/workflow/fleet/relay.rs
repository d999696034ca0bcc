//! Drives the rollouts of many sites together, so that whoever shows them sees one.

use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::future::join_all;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::watch;

use crate::model::Failure;
use crate::rollout::{FleetProgress, Gate, Run, RunNotice, RunProgress, RunRecord};
use crate::threads::locked;
use crate::workflow::drive::FleetSeat;
use crate::workflow::{RolloutChannel, RolloutHandle};

/// Passes on what the sites tell, and says only once what they all do.
struct NoticeRelay {
    listener: UnboundedSender<RunNotice>,
    run: RunRecord,
    /// For each site, whether it has yet to report how sending ended.
    is_sending: Vec<bool>,
    /// Notices that must come after the report of the whole run.
    deferred: Vec<RunNotice>,
    /// How many sites have yet to say that they wait.
    unannounced: usize,
    has_told_of_dry_runs: bool,
    is_reverting: bool,
}

impl NoticeRelay {
    /// A site whose journal the run has already is only watched, and any other is about to send.
    fn new(run: RunRecord, listener: UnboundedSender<RunNotice>) -> Self {
        Self {
            listener,
            is_sending: run.parts.iter().map(|part| part.run().is_none()).collect(),
            unannounced: run.site_runs().count(),
            run,
            deferred: Vec::new(),
            has_told_of_dry_runs: false,
            is_reverting: false,
        }
    }

    fn tell(&self, notice: RunNotice) {
        // Nobody need be listening.
        let _ = self.listener.send(notice);
    }

    fn with_site(&self, place: usize, notice: RunNotice) -> RunNotice {
        RunNotice::At(Box::new((self.run.parts[place].name.clone(), notice)))
    }

    fn hear(&mut self, place: usize, notice: RunNotice) {
        match notice {
            RunNotice::Ran(report) => {
                if report.run.revert_due().is_some() {
                    self.unannounced += 1;
                }
                self.has_sent(place, Ok(Some(report.run.clone())));
            }
            RunNotice::Progress(RunProgress::Rereading | RunProgress::Reading { again: false }) => {}
            RunNotice::Progress(RunProgress::CheckingPermissions) => {
                if !self.has_told_of_dry_runs {
                    self.has_told_of_dry_runs = true;
                    self.tell(notice);
                }
            }
            RunNotice::Progress(_) => self.tell(self.with_site(place, notice)),
            RunNotice::Waiting(..) => {
                self.unannounced = self.unannounced.saturating_sub(1);
                self.deferred.retain(|earlier| !matches!(earlier, RunNotice::Waiting(..)));
                self.deferred.push(notice);
            }
            RunNotice::Reverting => {
                if !self.is_reverting {
                    self.is_reverting = true;
                    self.deferred = vec![notice];
                }
            }
            // The previews of the revert go before the question whether to keep the run.
            notice => {
                let position = self.deferred.partition_point(|earlier| matches!(earlier, RunNotice::At(_)));
                self.deferred.insert(position, self.with_site(place, notice));
            }
        }
        if !self.is_sending.contains(&true) && (self.unannounced == 0 || self.is_reverting) {
            for notice in std::mem::take(&mut self.deferred) {
                self.tell(notice);
            }
        }
    }

    /// Only the first report of a site counts.
    fn has_sent(&mut self, place: usize, run: Result<Option<Run>, Failure>) {
        if !self.is_sending[place] {
            return;
        }
        self.is_sending[place] = false;
        self.run.parts[place].run = run;
        if !self.is_sending.contains(&true) && self.run.site_runs().next().is_some() {
            self.tell(RunNotice::FleetRan(Arc::new(self.run.clone())));
        }
    }
}

/// Runs a rollout for each part of the run. Returns the run as sending left it, and how each rollout ended.
pub(super) async fn together<T, F: Future<Output = Result<T, Failure>>>(
    run: RunRecord,
    turns: &watch::Sender<FleetProgress>,
    mut link: RolloutChannel,
    rollout_at: impl Fn(usize, RolloutChannel) -> F,
) -> (RunRecord, Vec<Result<T, Failure>>) {
    let sites = run.parts.len();
    let relay = Mutex::new(NoticeRelay::new(run, link.notices));
    let relay = || -> MutexGuard<NoticeRelay> { locked(&relay) };

    let mut control_senders = Vec::new();
    let mut rollouts = Vec::new();
    for place in 0..sites {
        let (mut site_link, RolloutHandle { mut notices, controls }) = RolloutChannel::new();
        site_link.seat = Some(FleetSeat { turns: turns.clone(), place });
        control_senders.push(controls);
        let rollout = Box::pin(rollout_at(place, site_link));
        rollouts.push(async move {
            let pass_on_notices = async {
                while let Some(notice) = notices.recv().await {
                    relay().hear(place, notice);
                }
            };
            let (ending, ()) = tokio::join!(rollout, pass_on_notices);
            // A site that ended before it got to send must not keep the others waiting.
            turns.send_modify(|turns| turns.arrive(place, Gate::Sent { is_whole: false }));
            let outcome = match &ending {
                Ok(_) => Ok(None),
                Err(failure) => Err(failure.clone()),
            };
            relay().has_sent(place, outcome);
            ending
        });
    }

    let pass_on_controls = async {
        while let Some(control) = link.controls.recv().await {
            for site in &control_senders {
                let _ = site.send(control);
            }
        }
        std::future::pending().await
    };
    let endings = tokio::select! {
        biased;
        never = pass_on_controls => never,
        endings = join_all(rollouts) => endings,
    };
    let run = std::mem::take(&mut relay().run);
    (run, endings)
}
