//! Who and why, and what happens without the right to say so.

use super::{carry_out_because, denies, groups_of_host, status, team};
use crate::demo::FaultKind;
use crate::testing::assert_says;

#[tokio::test(start_paused = true)]
async fn a_colleague_sees_who_did_what_why_and_until_when() {
    let (ann, bob) = team().await;
    carry_out_because(&ann, "add web 'in ssh 192.0.2.7' --for 2h", "INC-1").await;
    carry_out_because(&ann, "block 203.0.113.9 --for 1h", "INC-2").await;
    carry_out_because(&ann, "isolate host", "INC-3").await;
    let expected = "\
    the isolation of host (former groups: web). By ann at 2100-01-01T12:00:00Z. It stays until someone ends it. Why: INC-3\n\
    the block of 203.0.113.9/32 in VPC main (1 network ACL). By ann at 2100-01-01T12:00:00Z. Until \
    2100-01-01T13:00:00Z. Why: INC-2\n\
    the rule \"in tcp 22 192.0.2.7/32\" of web. By ann at 2100-01-01T12:00:00Z. Until 2100-01-01T14:00:00Z. Why: INC-1\n";
    assert_eq!(status(&bob).await, expected);
    assert_eq!(status(&ann).await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_waiver_names_its_author() {
    let (ann, bob) = team().await;
    ann.carry_out("waive metrics unused-group --why later").await;
    assert_says(status(&bob).await, "the waiver of unused-group in metrics. By ann");
}

#[tokio::test(start_paused = true)]
async fn the_digest_is_the_same_whoever_sends_the_plan() {
    let (ann, bob) = team().await;
    let intent = crate::testing::command("add web 'in ssh 192.0.2.7' --for 2h").unwrap();
    let hers = ann.plan_alone(&intent).await.unwrap();
    let his = bob.plan_alone(&intent).await.unwrap();
    assert_ne!(hers.payloads[0].body, his.payloads[0].body);
    assert_eq!(hers.digest(), his.digest());
}

#[tokio::test(start_paused = true)]
async fn without_the_right_to_tag_the_review_says_what_colleagues_miss_and_the_change_goes_through() {
    let (ann, _) = team().await;
    ann.inject("CreateTags", FaultKind::Deny, 0, 99);
    ann.say("block 203.0.113.9").await.unwrap();
    ann.say("isolate host").await.unwrap();
    let prepared = ann.with_terms(ann.plan().await, None, None).await;
    let warnings = prepared.assessment.findings.iter().filter(|finding| finding.code == "cannot-tag");
    let warnings: String = warnings.map(|finding| finding.message.as_str()).collect();
    assert_says(&warnings, "Colleagues will not see who made the block");
    assert_says(&warnings, "Colleagues will not see who isolated the instance");

    assert!(ann.send(prepared).await.run.is_complete());
    assert_eq!(denies(&ann), 2);
    assert_eq!(groups_of_host(&ann), ["sgtui-isolated-i-host"]);
}
