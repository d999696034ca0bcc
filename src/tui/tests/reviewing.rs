//! What the review shows, and what its keys do.

use super::TestConsole;
use crate::testing::Rig;

/// Groups `g0` and up, each on an instance and with one rule.
async fn fleet(size: usize, rule: impl Fn(usize) -> String) -> Rig {
    let names: Vec<_> = (0..size)
        .map(|index| {
            let interface = format!(
                r#"{{ instance = "i-{index:08}", name = "host-{index}", subnet = "a", address = "10.0.1.{index}" }}"#
            );
            (format!("g{index}"), format!("interfaces = [{interface}]"))
        })
        .collect();
    let groups =
        names.iter().enumerate().map(|(index, (name, keys))| (name.as_str(), keys.as_str(), vec![rule(index)]));
    Rig::seeded(&crate::testing::seed("", &Vec::from_iter(groups))).await
}

#[tokio::test(start_paused = true)]
async fn the_verdict_seven_edits_and_the_payloads_fit_80_by_24_in_that_order() {
    let rule = |index| format!("in tcp {} 10.1.0.0/16", 20 + index);
    let rig = fleet(7, rule).await;
    for index in 0..7 {
        let new = rule(index).replace("10.1.0.0/16", if index == 2 { "0.0.0.0/0" } else { "10.2.0.0/16" });
        rig.change(&format!("g{index}"), &rule(index), Some(&new)).await.unwrap();
    }
    let mut console = TestConsole::of(rig, "g0").await;
    console.keys("c").await;
    let verdict =
        ["danger: g2", "no longer reach g0", "allowed to reach g0", "affects: 7 interfaces: host-0"].map(str::to_owned);
    let edits = (0..7).map(|index| format!("~ in tcp {} [10.1.0.0/16 -> ", 20 + index));
    let texts = verdict.into_iter().chain(edits).chain(["Action=ModifySecurityGroupRules".to_owned()]);
    assert!(texts.map(|text| console.position_of(&text).1).is_sorted(), "{}", console.screen());
}

async fn twelve_like_edits() -> TestConsole {
    let mut console =
        TestConsole::of(fleet(12, |index| format!("in ssh 10.1.0.0/16 \"team {index}\"")).await, "g0").await;
    console.keys(":replace 10.1.0.0/16 10.2.0.0/16<enter><enter>c").await;
    console
}

#[tokio::test(start_paused = true)]
async fn like_edits_are_one_line_whatever_their_descriptions() {
    let console = twelve_like_edits().await;
    console.shows("▸12 groups");
    console.shows("~ in tcp 22 [10.1.0.0/16 -> 10.2.0.0/16]");
    console.shows("closes: 10.1.0.0/16 will no longer reach g0");
}

#[tokio::test(start_paused = true)]
async fn a_fold_is_dropped_whole_and_unfolded_to_drop_one() {
    let mut console = twelve_like_edits().await;
    console.keys("<right>d").await;
    console.shows("▸11 groups");
    console.keys("d").await;
    assert!(console.rig.draft().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn folding_marks_nothing_that_was_not_marked() {
    let mut console = twelve_like_edits().await;
    console.keys("<right> <left><enter><enter>y").await;
    assert_eq!(console.rig.writes().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_pane_is_zoomed_and_esc_comes_back() {
    let mut console = twelve_like_edits().await;
    console.keys("<tab><tab>z").await;
    assert_eq!(console.position_of("Payloads").1, 1);
    console.keys("<esc>").await;
    assert_eq!(console.position_of("Review").1, 1);
}

#[tokio::test(start_paused = true)]
async fn c_opens_the_conflicts() {
    let mut console = TestConsole::of(fleet(1, |_| "in ssh 10.0.0.1".to_owned()).await, "g0").await;
    console.keys("e<ctrl-u>rdp<enter>").await;
    let snapshot = console.rig.snapshot().await;
    let group = snapshot.find_group("g0").unwrap();
    let rule = &group.live_rules()[0].id;
    console
        .rig
        .outside(&format!("Action=RevokeSecurityGroupIngress&GroupId={}&SecurityGroupRuleId.1={rule}", group.id));
    console.keys("cC").await;
    console.shows("keep theirs");
}

#[tokio::test(start_paused = true)]
async fn removals_of_rules_that_are_described_differently_are_not_folded() {
    let rule = |index| format!("in ssh 10.1.0.0/16 \"{}\"", if index == 3 { "payroll" } else { "trial" });
    let mut console = TestConsole::of(fleet(4, rule).await, "g0").await;
    console.keys("/ssh<enter>*dc").await;
    for text in ["▸3 groups", "\"payroll\""] {
        console.shows(text);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_description_does_not_cut_off_the_expiry() {
    let mut console = TestConsole::on("payments-platform-prod-ledger-api").await;
    console.keys(":add in ssh 10.9.0.0/24 \"Vendor access for the quarterly audit\" --for 90m<enter>c").await;
    console.shows("1h29 left");
}
