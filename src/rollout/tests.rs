//! Steps a [`Rollout`] by hand: events in, effects out, and no I/O.

use std::time::Duration;

use jiff::SignedDuration;

use super::*;
use crate::analysis::ReviewContext;
use crate::engine::{Change, Changeset, Edit, Merged, Receipt, RuleOp, RunCause, assess};
use crate::model::{AwsError, ErrorKind, FleetRunId, GroupId, Snapshot};
use crate::testing::{demo_site, group_of, noon, rule};

const SSH: &str = "in tcp 22 10.0.0.1/32";
const HTTPS: &str = "in tcp 443 10.0.0.0/8";
const GROUPS: [&str; 2] = ["sg-0000000a", "sg-0000000b"];

/// Each of the two groups with these rules.
fn account(rules: [&[&str]; 2]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for (id, lines) in GROUPS.into_iter().zip(rules) {
        snapshot.insert_if_new(group_of(id, lines.iter().map(|line| rule(line))).into());
    }
    snapshot
}

fn before() -> Snapshot {
    account([&[SSH], &[SSH]])
}

fn add_https(group: usize) -> Change {
    Change::of_rule(&GroupId::new(GROUPS[group]), RuleOp::Add(rule(HTTPS)))
}

fn remove_ssh(group: usize) -> Change {
    let id = GroupId::new(GROUPS[group]);
    let live = before().group(&id).unwrap().live_rules()[0].clone();
    Change::of_rule(&id, RuleOp::Remove(live))
}

fn plan(changes: &[Change]) -> Prepared {
    let changeset: Changeset = changes.iter().map(|change| Edit::new(change.clone(), noon())).collect();
    let merged = Merged { changeset, ..Merged::default() };
    let assessment = assess(&merged, &before(), &ReviewContext::default(), noon());
    let calls = assessment.plan.calls.iter();
    let payloads = calls.map(|call| Payload {
        unsigned_body: None,
        call: call.clone(),
        body: format!("{} {}", call.action(), call.resource()),
    });
    Prepared {
        marks: Vec::new(),
        remover: super::Remover::ThisMachine,
        signature: Default::default(),
        may_tag: Default::default(),
        site: demo_site(),
        selection: EditSource::alone(),
        merged,
        snapshot: before(),
        review_context: ReviewContext::default(),
        payloads: payloads.collect(),
        assessment,
        confirm_window: None,
        read_at: Now { wall: noon(), steady: Duration::ZERO },
        mark: JournalVersion::Quiet(None),
        read_was_stale: false,
        policy_findings: Vec::new(),
        policy_override: None,
    }
}

fn approve(prepared: Prepared) -> Approved {
    prepared.approve(Consent { accepts_risk: true, is_unattended: true, ..Consent::default() }).unwrap()
}

fn refusal(kind: ErrorKind, code: &str) -> RolloutEvent {
    RolloutEvent::Answered(Err(AwsError { code: Some(code.to_owned()), ..AwsError::new(kind, code) }))
}

fn success() -> RolloutEvent {
    RolloutEvent::Answered(Ok(Receipt::default()))
}

fn nothing_new() -> JournalTail {
    JournalTail { lines: Vec::new(), length: 0, result: Ok(()) }
}

fn ledger_of(run: &Run, presence: Liveness) -> RolloutEvent {
    let run_state = RunState { run: run.clone(), presence: Some(presence) };
    RolloutEvent::Journals(RecentRuns::new(vec![run_state], Some(run.id), Vec::new()))
}

/// A rollout, a clock, and the effect that awaits its answer.
struct Stepper {
    rollout: Rollout,
    elapsed: Duration,
    pending: RolloutEffect,
}

impl Stepper {
    fn start(rollout: Rollout) -> Self {
        let mut stepper = Self { rollout, elapsed: Duration::ZERO, pending: RolloutEffect::Unlock };
        stepper.answer(RolloutEvent::Start);
        stepper
    }

    /// Goes as far as the first effect after the apply lock and recovery.
    fn applying(approved: Approved) -> Self {
        let mut stepper = Self::start(Rollout::apply(approved, "ann".to_owned(), Pacing::default()));
        stepper.answer(RolloutEvent::Locked(Ok(true)));
        stepper.answer(RolloutEvent::Journals(RecentRuns::new(Vec::new(), None, Vec::new())));
        stepper
    }

    /// Goes as far as the first effect after the journal is begun.
    fn begun(prepared: Prepared) -> Self {
        let mut stepper = Self::applying(approve(prepared));
        assert!(matches!(stepper.pending, RolloutEffect::Begin(_)));
        stepper.answer(RolloutEvent::Begun(Ok((RunId(1), 0))));
        stepper
    }

    fn now(&self) -> Now {
        Now { wall: noon() + self.elapsed, steady: self.elapsed }
    }

    fn answer(&mut self, event: RolloutEvent) {
        self.pending = self.rollout.step(self.now(), event).pop().unwrap();
    }

    /// Answers a `Record` as the journal would, and returns its entries.
    #[track_caller]
    fn record(&mut self) -> Vec<JournalEntry> {
        let RolloutEffect::Record { entries, .. } = &self.pending else { panic!("{:?}", self.pending) };
        let entries = entries.clone();
        let lines = entries.iter().map(|entry| JournalLine { at: self.now().wall, entry: entry.clone() }).collect();
        self.answer(RolloutEvent::Recorded(JournalTail { lines, length: 0, result: Ok(()) }));
        entries
    }

    /// Takes the next real call from its announcement to its recorded answer, and returns its body.
    #[track_caller]
    fn send(&mut self, answer: RolloutEvent) -> String {
        assert!(matches!(self.record()[..], [JournalEntry::Sending { .. }]));
        let RolloutEffect::Send(write) = &self.pending else { panic!("{:?}", self.pending) };
        let body = write.body.clone();
        self.answer(answer);
        self.record();
        body
    }

    fn pass_dry_runs(&mut self) {
        while matches!(self.pending, RolloutEffect::DryRun(_)) {
            self.answer(refusal(ErrorKind::Rejected, "DryRunOperation"));
            self.record();
        }
    }

    /// Answers everything but a call as a healthy machine would, with `read` for every read. Returns the last report.
    #[track_caller]
    fn finish(mut self, read: &Snapshot) -> std::sync::Arc<SendReport> {
        loop {
            match self.pending {
                RolloutEffect::Read(_) => self.answer(RolloutEvent::Read(Ok(Box::new(read.clone())))),
                RolloutEffect::Sleep(wait) => {
                    self.elapsed += wait;
                    self.answer(RolloutEvent::Woke);
                }
                RolloutEffect::ReadJournals(_) => self.answer(RolloutEvent::Journals(RecentRuns::default())),
                RolloutEffect::Record { .. } => drop(self.record()),
                RolloutEffect::Amend(_) => self.answer(RolloutEvent::Done(Ok(Vec::new()))),
                RolloutEffect::Gate(_) => self.answer(RolloutEvent::Passed(true)),
                RolloutEffect::End(RolloutEnd::Applied(SiteOutcome::Ran(report, _))) => return report,
                other => panic!("{other:?}"),
            }
        }
    }
}

fn fates(report: &SendReport) -> Vec<CallStatus> {
    report.run.steps.iter().map(|step| step.status).collect()
}

#[test]
fn a_busy_apply_lock_ends_it_before_any_journal() {
    let mut stepper = Stepper::start(Rollout::apply(approve(plan(&[add_https(0)])), String::new(), Pacing::default()));
    stepper.answer(RolloutEvent::Locked(Ok(false)));
    assert!(matches!(stepper.pending, RolloutEffect::End(RolloutEnd::Failed(_))));
}

#[test]
fn a_plan_that_was_approved_at_a_prompt_is_prepared_again_and_reviewed_again_if_it_differs() {
    let approved = plan(&[add_https(0)]).approve(Consent { accepts_risk: true, ..Consent::default() }).unwrap();
    let mut stepper = Stepper::applying(approved);
    assert!(matches!(stepper.pending, RolloutEffect::PrepareAgain(..)));
    stepper.answer(RolloutEvent::Prepared(Ok(Box::new(plan(&[add_https(1)])))));
    assert!(matches!(stepper.pending, RolloutEffect::End(RolloutEnd::Applied(SiteOutcome::NeedsReview(_, None)))));
}

#[test]
fn a_call_is_not_sent_if_its_announcement_cannot_be_journalled() {
    let mut stepper = Stepper::begun(plan(&[add_https(0)]));
    stepper.answer(RolloutEvent::Recorded(JournalTail { result: Err(Failure::failed("disk full")), ..nothing_new() }));
    assert_eq!(fates(&stepper.finish(&before())), [CallStatus::NotSent]);
}

#[test]
fn a_call_is_not_sent_once_the_journal_shows_that_the_revert_has_begun() {
    let mut stepper = Stepper::begun(plan(&[add_https(0)]));
    let lines =
        [JournalEntry::Reverting, JournalEntry::Sending { step: 0 }].map(|entry| JournalLine { at: noon(), entry });
    stepper.answer(RolloutEvent::Recorded(JournalTail { lines: lines.into(), ..nothing_new() }));
    assert_eq!(fates(&stepper.finish(&before())), [CallStatus::NotSent]);
}

#[test]
fn a_removal_is_not_sent_while_no_read_shows_the_addition() {
    let mut stepper = Stepper::begun(plan(&[remove_ssh(0), add_https(1)]));
    stepper.pass_dry_runs();
    assert_eq!(stepper.send(success()), "AuthorizeSecurityGroupIngress sg-0000000b");
    assert_eq!(fates(&stepper.finish(&before())), [CallStatus::Accepted, CallStatus::NotSent]);
}

#[test]
fn a_throttled_call_is_sent_again_after_a_wait() {
    let mut stepper = Stepper::begun(plan(&[add_https(0)]));
    stepper.send(refusal(ErrorKind::Throttled, "RequestLimitExceeded"));
    assert!(matches!(stepper.pending, RolloutEffect::Sleep(_)));
    stepper.answer(RolloutEvent::Woke);
    stepper.send(success());
    assert_eq!(fates(&stepper.finish(&account([&[SSH, HTTPS], &[SSH]]))), [CallStatus::Confirmed]);
}

#[test]
fn a_call_without_an_answer_is_settled_by_reading_and_not_sent_again() {
    for (read, fate) in [(account([&[SSH, HTTPS], &[SSH]]), CallStatus::Confirmed), (before(), CallStatus::Unknown)] {
        let mut stepper = Stepper::begun(plan(&[add_https(0)]));
        stepper.send(RolloutEvent::Answered(Err(AwsError::new(ErrorKind::TimedOut, "no reply"))));
        assert_eq!(fates(&stepper.finish(&read)), [fate]);
    }
}

#[test]
fn a_denial_stops_a_users_run() {
    let mut stepper = Stepper::begun(plan(&[remove_ssh(0), remove_ssh(1)]));
    stepper.pass_dry_runs();
    stepper.send(refusal(ErrorKind::Denied, "UnauthorizedOperation"));
    assert_eq!(fates(&stepper.finish(&before())), [CallStatus::Rejected, CallStatus::NotSent]);
}

#[test]
fn an_expiry_makes_no_dry_run_and_goes_on_past_a_denial() {
    let selection = EditSource::Alone { cause: RunCause::Expiry, obsolete: Vec::new() };
    let mut stepper = Stepper::begun(Prepared { selection, ..plan(&[remove_ssh(0), remove_ssh(1)]) });
    stepper.send(refusal(ErrorKind::Denied, "UnauthorizedOperation"));
    stepper.send(success());
    assert_eq!(fates(&stepper.finish(&account([&[SSH], &[]]))), [CallStatus::Rejected, CallStatus::Confirmed]);
}

#[test]
fn an_expiry_that_was_approved_at_a_prompt_is_the_users_act() {
    for (is_unattended, cause) in [(true, RunCause::Expiry), (false, RunCause::User)] {
        let selection = EditSource::Alone { cause: RunCause::Expiry, obsolete: Vec::new() };
        let consent = Consent { accepts_risk: true, is_unattended, ..Consent::default() };
        let approved = Prepared { selection, ..plan(&[remove_ssh(0)]) }.approve(consent).unwrap();
        assert_eq!(approved.to_run(String::new()).cause, cause);
    }
}

#[test]
fn nothing_is_sent_under_confirm_if_the_watchdog_does_not_start() {
    let mut prepared = plan(&[remove_ssh(0)]);
    prepared.set_window(Some(SignedDuration::from_secs(60)));
    let mut stepper = Stepper::begun(prepared);
    assert!(matches!(stepper.pending, RolloutEffect::StartWatchdog { time: RevertTime::WhenDue, .. }));
    stepper.answer(RolloutEvent::Done(Err(Failure::failed("no process"))));
    assert_eq!(fates(&stepper.finish(&before())), [CallStatus::NotSent]);
}

#[test]
fn a_site_that_is_called_off_at_the_first_gate_begins_no_journal() {
    let mut stepper = Stepper::applying(approve(plan(&[add_https(0)])).within(FleetRunId(1)));
    stepper.answer(RolloutEvent::Passed(false));
    assert!(matches!(stepper.pending, RolloutEffect::End(RolloutEnd::CalledOff)));
}

#[test]
fn a_site_that_is_called_off_at_its_turn_has_no_failure_of_its_own() {
    let mut stepper = Stepper::applying(approve(plan(&[add_https(0)])).within(FleetRunId(1)));
    stepper.answer(RolloutEvent::Passed(true));
    stepper.answer(RolloutEvent::Begun(Ok((RunId(1), 0))));
    stepper.pass_dry_runs();
    stepper.answer(RolloutEvent::Passed(false));
    let report = stepper.finish(&before());
    assert_eq!((report.run.stop_cause.clone(), report.failure.is_none()), (Some(StopCause::CalledOff), true));
}

#[test]
fn a_site_waits_for_the_sites_before_it_and_their_failure_stops_it_unless_the_run_goes_on() {
    for (on_failure, may_pass) in [(OnFailure::Stop, false), (OnFailure::GoOn, true)] {
        let mut turns = FleetProgress::new(2, on_failure);
        turns.arrive(0, Gate::DryRunsPassed);
        assert_eq!(turns.may_pass(0, Gate::DryRunsPassed), None);
        turns.arrive(1, Gate::DryRunsPassed);
        assert_eq!(
            (turns.may_pass(0, Gate::DryRunsPassed), turns.may_pass(1, Gate::DryRunsPassed)),
            (Some(true), None)
        );
        turns.arrive(0, Gate::Sent { is_whole: false });
        assert_eq!(turns.may_pass(1, Gate::DryRunsPassed), Some(may_pass));
    }
}

/// A run under a minute's confirm-or-revert, whose one call has these entries at noon.
fn run_with(entries: impl IntoIterator<Item = JournalEntry>) -> Run {
    let mut prepared = plan(&[add_https(0)]);
    prepared.set_window(Some(SignedDuration::from_secs(60)));
    let mut run = approve(prepared).to_run(String::new());
    run.id = RunId(1);
    for entry in entries {
        run.fold(JournalLine { at: noon(), entry }).unwrap();
    }
    run
}

fn waiting_run() -> Run {
    run_with([
        JournalEntry::Sending { step: 0 },
        JournalEntry::confirmed(0, Receipt::default()),
        JournalEntry::Finished { cause: None },
    ])
}

/// Whether a watchdog begins the revert after looking at the run at noon, and again after that many seconds.
fn reverts_after(seconds: u64, heartbeats: [Option<jiff::Timestamp>; 2]) -> bool {
    let looked = |sender| RolloutEvent::JournalTail(nothing_new(), Liveness { sender, has_watchdog: true });
    let watchdog = Rollout::count_down(RunId(1), RevertTime::WhenDue, String::new(), Pacing::default());
    let mut stepper = Stepper::start(watchdog);
    stepper.answer(ledger_of(&waiting_run(), Liveness::default()));
    stepper.answer(looked(heartbeats[0]));
    stepper.elapsed = Duration::from_secs(seconds);
    stepper.answer(RolloutEvent::Woke);
    stepper.answer(looked(heartbeats[1]));
    matches!(&stepper.pending, RolloutEffect::Record { entries, .. } if matches!(entries[..], [JournalEntry::Reverting]))
}

#[test]
fn a_watchdog_reverts_when_the_window_is_over_and_no_sooner() {
    assert_eq!([59, 60].map(|seconds| reverts_after(seconds, [None, None])), [false, true]);
}

#[test]
fn a_watchdog_waits_for_a_sender_only_while_its_heartbeat_goes_on() {
    let later = noon() + Duration::from_secs(90);
    assert!(!reverts_after(90, [Some(noon()), Some(later)]));
    assert!(reverts_after(90, [Some(noon()), Some(noon())]));
}

#[test]
fn a_run_cannot_be_kept_once_its_revert_has_begun() {
    let mut run = waiting_run();
    for entry in [JournalEntry::Reverting, JournalEntry::kept()] {
        run.fold(JournalLine { at: noon(), entry }).unwrap();
    }
    assert_eq!(run.confirm_state, ConfirmState::Reverting);
}

#[test]
fn recovery_calls_an_unknown_call_not_applied_only_once_reads_can_no_longer_lag() {
    for (seconds, gives_up) in [(290, false), (301, true)] {
        let mut stepper = Stepper::start(Rollout::recover(Pacing::default()));
        stepper.elapsed = Duration::from_secs(seconds);
        stepper.answer(ledger_of(&run_with([JournalEntry::Sending { step: 0 }]), Liveness::default()));
        while !matches!(stepper.pending, RolloutEffect::Record { .. }) {
            let event = match stepper.pending {
                RolloutEffect::Read(_) => RolloutEvent::Read(Ok(Box::new(before()))),
                RolloutEffect::ReadJournalTail { .. } => RolloutEvent::JournalTail(nothing_new(), Liveness::default()),
                RolloutEffect::Amend(_) => RolloutEvent::Done(Ok(Vec::new())),
                RolloutEffect::Sleep(_) => RolloutEvent::Woke,
                ref other => panic!("{other:?}"),
            };
            stepper.answer(event);
        }
        let entries = stepper.record();
        assert_eq!(entries.iter().any(|entry| matches!(entry, JournalEntry::NotApplied { .. })), gives_up);
    }
}
