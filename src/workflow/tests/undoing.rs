//! Which run a bare `undo` means, and what it does to the draft.

use super::{addition, colleague_moves_rule, removal, rules_in_truth, web};
use crate::demo::FaultKind;
use crate::engine::{Intent, RunCause};
use crate::model::{Failure, FailureKind};
use crate::present::run::status;
use crate::rollout::Consent;
use crate::testing::{Rig, assert_says, command};
use crate::workflow::fleet::{self, RunHistory};
use crate::workflow::{RolloutChannel, StageTarget};

const SSH: &str = "in tcp 22 10.0.0.1/32 \"ann\"";

/// What a bare `undo` comes to at the rig's own site.
#[derive(Debug)]
struct BareUndo {
    runs: Vec<String>,
    notes: String,
    intent: Intent,
}

async fn bare_undo(rig: &Rig) -> Result<BareUndo, Failure> {
    let sites = rig.own_site().await;
    let mut undoing = RunHistory::new(&rig.session.options, &sites).undoing(None)?;
    Ok(BareUndo {
        runs: undoing.runs.iter().map(|run| run.id.to_string()).collect(),
        notes: undoing.notes.concat(),
        intent: undoing.intents.sites.remove(0).1,
    })
}

fn journal(rig: &Rig, run: u64) -> std::path::PathBuf {
    rig.home.path().join(format!("sgtui/demo/111122223333-eu-west-1/runs/{run}.jsonl"))
}

/// Run 1 adds a temporary rule, run 2 is a mistake, and run 3 is that of `expire --yes`.
async fn with_a_mistake_before_an_expiry() -> Rig {
    let rig = web().await;
    rig.add_for("web", "in https 10.0.0.0/8", Some(1)).await.unwrap();
    rig.apply().await;
    rig.apply_here(&removal("web", "in ssh 10.0.0.1"), None).await;
    rig.pass(90).await;
    rig.apply_here(&Intent::Expire, None).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_bare_undo_says_that_the_last_run_was_reverted_already() {
    let rig = web().await;
    rig.apply_here(&addition("app", "out https web"), None).await;
    rig.apply_here(&removal("web", "in ssh 10.0.0.1"), Some(10)).await;
    rig.pass(15).await;
    let failure = bare_undo(&rig).await.unwrap_err();
    assert_eq!(failure.kind, FailureKind::Refused);
    assert_says(failure.message, "your last run, 2, was not kept and has already been reverted");
}

#[tokio::test(start_paused = true)]
async fn a_bare_undo_takes_back_the_mistake_and_not_the_expiry_after_it() {
    let rig = with_a_mistake_before_an_expiry().await;
    let undo = bare_undo(&rig).await.unwrap();
    assert_says(undo.notes, "skips automatic runs, such as an expiry (3)");
    rig.apply_here(&undo.intent, None).await;
    assert_eq!(rig.rules("web").await, [SSH]);
}

#[tokio::test(start_paused = true)]
async fn the_cause_of_a_version_2_run_is_told_by_its_edits() {
    let rig = with_a_mistake_before_an_expiry().await;
    for (run, cause) in [(2, RunCause::User), (3, RunCause::Expiry)] {
        let text = std::fs::read_to_string(journal(&rig, run)).unwrap();
        let (first_line, rest) = text.split_once('\n').unwrap();
        let mut header: serde_json::Value = serde_json::from_str(first_line).unwrap();
        header["version"] = 2.into();
        header.as_object_mut().unwrap().remove("cause").unwrap();
        std::fs::write(journal(&rig, run), format!("{header}\n{rest}")).unwrap();
        assert_eq!(rig.run(run).await.cause, cause);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bare_undo_after_a_failed_run_only_unstages_its_edits() {
    let rig = web().await;
    rig.apply_here(&addition("app", "out https web"), None).await;
    rig.inject("write", FaultKind::Deny, 0, 1);
    rig.apply_here(&addition("web", "in https app"), None).await;
    let undo = bare_undo(&rig).await.unwrap();
    assert_eq!(undo.runs, ["2"]);
    assert_says(undo.notes, "only unstages its edits");
    rig.stage(undo.intent).await.unwrap();
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_bare_undo_skips_a_run_that_changed_nothing_and_has_no_edits_left() {
    let rig = web().await;
    rig.apply_here(&addition("app", "out https web"), None).await;
    rig.inject("write", FaultKind::Deny, 0, 1);
    rig.apply_here(&addition("web", "in https app"), None).await;
    rig.stage(bare_undo(&rig).await.unwrap().intent).await.unwrap();
    let undo = bare_undo(&rig).await.unwrap();
    assert_eq!(undo.runs, ["1"]);
    assert_says(undo.notes, "Run 2 changed nothing");
}

#[tokio::test(start_paused = true)]
async fn a_bare_undo_takes_back_a_run_together_with_the_run_that_finished_it() {
    let rig = web().await;
    let before = rig.state().await;
    rig.change("web", "in ssh 10.0.0.1", Some("in ssh app")).await.unwrap();
    rig.inject("Revoke", FaultKind::ExpireCredentials, 0, 1);
    rig.apply().await;
    rig.apply().await;
    let undo = bare_undo(&rig).await.unwrap();
    assert_eq!(undo.runs, ["1", "2"]);
    rig.apply_here(&undo.intent, None).await;
    assert_eq!(rig.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn an_undo_unstages_the_additions_that_its_run_never_sent_only_once_it_is_sent() {
    let rig = web().await;
    rig.add("web", "in https app").await.unwrap();
    rig.add("app", "out https web").await.unwrap();
    rig.inject("write", FaultKind::Deny, 1, 1);
    rig.apply().await;
    let undo = bare_undo(&rig).await.unwrap();
    rig.plan_here(&undo.intent, None).await.unwrap();
    assert_eq!(rig.draft().await.len(), 1);
    rig.apply_here(&undo.intent, None).await;
    assert!(rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_journal_that_is_cut_after_its_first_line_is_unknown() {
    let rig = web().await;
    rig.apply_here(&addition("app", "out https web"), None).await;
    rig.apply_here(&removal("web", "in ssh 10.0.0.1"), None).await;
    let text = std::fs::read_to_string(journal(&rig, 2)).unwrap();
    std::fs::write(journal(&rig, 2), text.split_inclusive('\n').next().unwrap()).unwrap();

    assert_eq!(status(&rig.run(2).await).word(), "unknown");
    assert_says(bare_undo(&rig).await.unwrap_err().message, "is incomplete");
}

#[tokio::test(start_paused = true)]
async fn an_undo_whose_edits_are_in_conflict_is_staged_and_refused() {
    let rig = web().await;
    rig.apply_here(&addition("web", "in https 10.0.0.8"), None).await;
    colleague_moves_rule(&rig, 1, 2222).await;
    let undo = bare_undo(&rig).await.unwrap();
    let staged = rig.stage_into(StageTarget::Draft, &undo.intent).await.unwrap();
    assert_eq!(staged.check_conflicts().unwrap_err().kind, FailureKind::Refused);
    assert_eq!(rig.draft().await.len(), 1);
}

/// Run 1 adds a rule to each of two groups.
async fn with_two_additions() -> Rig {
    let rig = web().await;
    rig.add("web", "in https 10.0.0.0/8").await.unwrap();
    rig.add("app", "in https 10.0.0.0/8").await.unwrap();
    rig.apply().await;
    rig
}

#[tokio::test(start_paused = true)]
async fn repeating_an_undo_that_failed_does_not_take_it_back() {
    for writes_that_pass in [0, 1] {
        let rig = with_two_additions().await;
        rig.inject("write", FaultKind::Deny, writes_that_pass, 1);
        rig.apply_here(&bare_undo(&rig).await.unwrap().intent, None).await;

        let failure = bare_undo(&rig).await.unwrap_err();
        assert_says(failure.message, "your last run, 2, was undoing run 1 and did not finish");
        rig.apply().await;
        assert_eq!(rules_in_truth(&rig), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bare_undo_covers_the_run_that_a_repeated_command_finished() {
    let rig = with_two_additions().await;
    let before = rig.state().await;
    let offboarding = command("remove --matching peer:10.0.0.0/8").unwrap();
    rig.inject("write", FaultKind::Deny, 1, 1);
    rig.apply_here(&offboarding, None).await;
    rig.apply_here(&offboarding, None).await;

    let undo = bare_undo(&rig).await.unwrap();
    assert_eq!(undo.runs, ["2", "3"]);
    rig.apply_here(&undo.intent, None).await;
    assert_eq!(rig.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn naming_a_failed_run_or_the_run_that_finished_it_means_both() {
    let rig = with_two_additions().await;
    rig.inject("write", FaultKind::Deny, 1, 1);
    rig.apply_here(&command("remove --matching peer:10.0.0.0/8").unwrap(), None).await;
    rig.apply_here(&addition("app", "out https web"), None).await;
    rig.apply().await;

    let sites = rig.own_site().await;
    for (name, expected) in [("1", &["1"][..]), ("2", &["2", "4"]), ("3", &["3"]), ("4", &["2", "4"])] {
        let undoing = RunHistory::new(&rig.session.options, &sites).undoing(Some(name)).unwrap();
        let runs: Vec<String> = undoing.runs.iter().map(|run| run.id.to_string()).collect();
        assert_eq!(runs, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeated_command_is_a_retry_unless_both_runs_give_different_reasons() {
    for (first_reason, expected) in [(None, &["2", "3"][..]), (Some("INC-1"), &["3"])] {
        let rig = with_two_additions().await;
        let offboarding = command("remove --matching peer:10.0.0.0/8").unwrap();
        rig.inject("write", FaultKind::Deny, 1, 1);
        for reason in [first_reason, Some("INC-2")] {
            let consent = Consent { accepts_risk: true, ..Consent::default() };
            let terms = crate::engine::RunTerms { reason: reason.map(str::to_owned), ..Default::default() };
            let plan = rig.plan_here(&offboarding, None).await.unwrap().ready_to_send(&terms).await.unwrap();
            Box::pin(fleet::apply(plan, consent, RolloutChannel::new().0)).await.unwrap();
        }
        let undo = bare_undo(&rig).await.unwrap();
        assert_eq!(undo.runs, expected);
        assert_eq!(undo.notes.contains("run 2 was only partly applied"), first_reason.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_edit_of_the_same_rule_is_no_retry_of_a_run_that_was_finished() {
    let rig = web().await;
    rig.change("web", "in ssh 10.0.0.1", Some("in ssh 10.0.0.2")).await.unwrap();
    rig.inject("write", FaultKind::Deny, 0, 1);
    rig.apply().await;
    rig.apply().await;
    for (old, new, run) in [("in ssh 10.0.0.2", "in ssh 10.0.0.1", "3"), ("in ssh 10.0.0.1", "in ssh 10.0.0.2", "4")] {
        rig.change("web", old, Some(new)).await.unwrap();
        rig.apply().await;
        assert_eq!(bare_undo(&rig).await.unwrap().runs, [run]);
    }
}

/// Run 1 adds two rules, run 2 removes both, and run 3 adds `again`.
async fn with_rules_added_again(again: &str) -> Rig {
    let rig = web().await;
    rig.apply_here(&command("add web 'in tcp 81,83 10.7.0.1'").unwrap(), None).await;
    rig.apply_here(&command("remove --matching peer:10.7.0.1").unwrap(), None).await;
    rig.apply_here(&addition("web", again), None).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn naming_an_undone_run_does_not_undo_a_later_run_that_repeated_it() {
    let rig = with_rules_added_again("in tcp 81,83 10.7.0.1").await;
    let sites = rig.own_site().await;
    let refusal = RunHistory::new(&rig.session.options, &sites).undoing(Some("1")).err().unwrap();
    assert_eq!(refusal.kind, FailureKind::Refused);
    assert_says(&refusal.message, "run 3 made the same change again");
}

#[tokio::test(start_paused = true)]
async fn an_undo_of_a_run_that_was_repeated_in_part_takes_back_all_of_it() {
    let rig = with_rules_added_again("in tcp 81 10.7.0.1").await;
    let sites = rig.own_site().await;
    let undoing = RunHistory::new(&rig.session.options, &sites).undoing(Some("1")).unwrap();
    let (_, Intent::Undo(undo)) = &undoing.intents.sites[0] else { panic!("not an undo") };
    assert_eq!(undo.landed.len(), 2);
    assert_says(undoing.notes.concat(), "Run 3 made some of the same changes again");
}

#[tokio::test(start_paused = true)]
async fn naming_an_undone_replacement_does_not_undo_a_later_run_that_repeated_it() {
    let rig = web().await;
    for words in
        ["replace 10.0.0.1/32 10.0.0.2/32", "replace 10.0.0.2/32 10.0.0.1/32", "replace 10.0.0.1/32 10.0.0.2/32"]
    {
        rig.apply_here(&command(words).unwrap(), None).await;
    }
    let sites = rig.own_site().await;
    let refusal = RunHistory::new(&rig.session.options, &sites).undoing(Some("1")).err().unwrap();
    assert_says(&refusal.message, "run 3 made the same change again");
}

#[tokio::test(start_paused = true)]
async fn a_removal_can_be_undone_after_a_stopgap_for_the_rule_has_expired() {
    let rig = web().await;
    rig.carry_out("remove web 'in ssh 10.0.0.1'").await;
    rig.carry_out("add web 'in ssh 10.0.0.1' --for 1m").await;
    rig.pass(70).await;
    rig.apply_here(&Intent::Expire, None).await;
    assert_eq!(rig.run(3).await.cause, RunCause::Expiry);
    let sites = rig.own_site().await;
    let undoing = RunHistory::new(&rig.session.options, &sites).undoing(Some("1")).unwrap();
    assert_eq!(undoing.notes, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_second_bare_undo_says_that_it_puts_the_change_back() {
    let rig = web().await;
    rig.carry_out("add web 'in tcp 81 10.7.0.1'").await;
    let undo = bare_undo(&rig).await.unwrap();
    rig.apply_here(&undo.intent, None).await;
    assert_says(bare_undo(&rig).await.unwrap().notes, "this puts the change of run 1 back");
}
