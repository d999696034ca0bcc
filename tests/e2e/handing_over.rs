//! What is made for someone else: the change file, the report and blame.

use crate::support::User;

/// The author, and someone on another machine who has the file.
fn with_change(flags: &str) -> (User, User) {
    let author = User::of_stand_in();
    let change = author.ok(&format!("sgtui replace 192.0.2.0/26 203.0.113.0/26 port:22 {flags} >&2 && sgtui plan --out c.json {flags} >&2 && cat c.json")).out;
    let approver = author.colleague();
    approver.save("c.json", &change);
    (author, approver)
}

#[test]
fn a_change_file_sends_on_another_machine_what_its_author_saw() {
    for flags in ["", "--org oncall --all-regions"] {
        let (author, approver) = with_change(flags);
        approver.ok(&format!("sgtui apply -f c.json --yes {flags}"));
        let file = approver.ok("cat c.json").json();
        let bodies = file["sites"].as_array().unwrap().iter().flat_map(|site| site["payloads"].as_array().unwrap());
        let bodies: Vec<&str> = bodies.map(|body| body.as_str().unwrap()).collect();
        assert_eq!(author.writes(), bodies);
    }
}

#[test]
fn a_change_file_is_refused_for_another_site() {
    let (_author, approver) = with_change("");
    approver
        .sh("sgtui apply -f c.json --yes --region us-east-1")
        .exits(3)
        .says("the change file is for account 111122223333, eu-west-1");
    assert!(approver.writes().is_empty());
}

#[test]
fn a_change_file_is_refused_once_its_payloads_would_differ_and_import_merges_it() {
    let (author, approver) = with_change("");
    author.ok(&format!(
        "sgtui edit {} --description moved --apply --yes",
        author.rule_id("group:staging-app peer:192.0.2.0/26 port:22")
    ));
    approver.sh("sgtui apply -f c.json --yes").exits(3).says("would differ");
    approver.ok("sgtui import c.json --apply --yes");
    assert_eq!(approver.rules("group:staging-app peer:203.0.113.0/26"), ["in tcp 22 22 203.0.113.0/26 moved"]);
}

#[test]
fn a_change_file_whose_edits_are_not_its_payloads_is_refused() {
    let (_author, approver) = with_change("");
    approver
        .sh("sed 's|\"peer\": \"203.0.113.0/26\"|\"peer\": \"10.0.0.0/8\"|' c.json | sgtui apply -f - --yes")
        .exits(3)
        .says("would differ");
    assert!(approver.writes().is_empty());
}

#[test]
fn the_report_says_where_when_and_what_could_not_be_read() {
    let user = User::of_stand_in();
    user.inject_at("sandbox", "DescribeSecurityGroups", "deny", 99);
    user.sh("sgtui audit --org oncall --report a.html").exits(1);
    user.ok("cat a.html")
        .says("222233334444")
        .says("eu-west-1")
        .says("sandbox 555566667777 eu-west-1")
        .says("not allowed to call");
    user.ok("grep -q $(date -u +%Y-) a.html && ! grep -Ei '<script|src=|href=\"[^#]|url\\(' a.html");
}

#[test]
fn users_text_stays_text_in_the_report() {
    let user = User::of_stand_in();
    user.configure("[account.111122223333]\nlabel = '<i>PROD'");
    user.ok(&format!(
        "sgtui waive {} open-to-world --why '<img src=x>' --apply --yes",
        user.rule_id("group:bastion is:risky")
    ));
    let page = user
        .ok("sgtui audit '!\"<b>\"' --org oncall --report a.html >&2 && cat a.html")
        .says("&lt;img src=x&gt;")
        .says("&lt;i&gt;PROD")
        .out;
    assert!(["<img", "<i>PROD", "\"<b>"].iter().all(|markup| !page.contains(markup)));
}

#[test]
fn blame_names_a_colleague_who_removed_a_rule() {
    let user = User::of_stand_in();
    user.colleague().ok("sgtui remove bastion 'in ssh 0.0.0.0/0' --apply --yes");
    let rows = user.ok("sgtui blame bastion --removed --output json").says("only 90 days").json();
    let row =
        rows.as_array().unwrap().iter().find(|row| row["peer"] == "0.0.0.0/0" && row["direction"] == "in").unwrap();
    assert_eq!([&row["event"], &row["source_ip"]], ["RevokeSecurityGroupIngress", "203.0.113.77"]);
    assert!(row["removed"] == true && row["run"].is_null() && row["actor"].as_str().unwrap().ends_with("oncall/demo"));
}

#[test]
fn blame_keeps_what_it_has_read_for_when_the_trail_is_denied() {
    let user = User::of_stand_in();
    let first = user.ok("sgtui blame bastion --output csv").says("AuthorizeSecurityGroupIngress").out;
    assert_eq!(user.ok("sgtui blame bastion --output csv").out, first);
    user.inject("LookupEvents", "deny", 9);
    assert_eq!(user.sh("sgtui blame bastion --output csv").exits(1).says("CloudTrail could not be read").out, first);
}

/// Each command that writes a file, without the file's name, and a text that is in what it writes.
const WRITERS: [(&str, &str); 3] =
    [("audit --report", "<html"), ("snapshot", "sgtui-snapshot"), ("plan --out", "sgtui-change")];

#[test]
fn a_file_is_written_through_a_link() {
    let (author, _approver) = with_change("");
    for (command, text) in WRITERS {
        author.ok(&format!("echo old >target && ln -sf target link && sgtui {command} link && test -L link"));
        author.ok("cat target").says(text);
    }
}

#[test]
fn a_file_is_written_through_a_pipe() {
    let (author, _approver) = with_change("");
    author.ok("mkfifo pipe");
    for (command, text) in WRITERS {
        author.ok(&format!("cat pipe >copy & sgtui {command} pipe && wait && test -p pipe"));
        author.ok("cat copy").says(text);
    }
}

#[test]
fn a_dash_writes_the_file_alone_to_stdout() {
    let (author, _approver) = with_change("");
    assert_eq!(author.ok("sgtui plan --out - && test ! -e ./-").json()["format"], "sgtui-change");
    assert!(author.ok("sgtui audit --report -").out.trim_end().ends_with("</html>"));
}

#[test]
fn a_change_file_with_words_that_nothing_checks_does_not_pass_expect() {
    let (_author, approver) = with_change("");
    let mut file = approver.ok("cat c.json").json();
    file["sites"][0]["about"] = serde_json::json!(["gains: nothing"]);
    for version in [1, 2] {
        file["version"] = version.into();
        approver.save("edited.json", &file.to_string());
        approver
            .sh(&format!("sgtui apply -f edited.json --yes --expect {}", file["digest"]))
            .exits(3)
            .says("cannot check");
    }
    assert!(approver.writes().is_empty());
}

#[test]
fn a_temporary_rule_that_is_approved_after_its_expiry_is_refused() {
    let author = User::of_stand_in();
    author.ok("sgtui add db-main 'in postgres 10.9.0.1' --for 3s && sgtui plan --out c.json && sleep 3");
    author.sh("sgtui apply -f c.json --yes --accept-risk").exits(3).says("expiry-passed");
    assert!(author.writes().is_empty());
}

#[test]
fn a_change_that_was_handed_over_applied_and_undone_is_not_sent_with_the_authors_next_edit() {
    let (author, approver) = with_change("");
    approver.ok("sgtui apply -f c.json --yes && sgtui undo --apply --yes");
    let sent = author.writes().len();
    author.ok("sgtui add db-main 'in postgres 10.9.0.1' && sgtui apply --yes").says("handed over in a change file");
    assert_eq!(author.writes().len(), sent + 1);
}

#[test]
fn a_change_file_keeps_the_client_token_that_an_earlier_version_derived() {
    let user = User::of_stand_in();
    user.ok("sgtui prefix-list create partners 203.0.113.0/26 && sgtui plan --out c.json && sgtui discard");
    let mut file = user.ok("cat c.json").json();
    let body = file["sites"][0]["payloads"][0].as_str().unwrap();
    let (start, rest) = body.split_once("ClientToken=sgtui-").unwrap();
    let body = format!("{start}ClientToken=sgtui-0123456789abcdef{}", &rest[16..]);
    let digest = user.ok(&format!("printf '%s\\n' '111122223333 eu-west-1' '{body}' | sha256sum")).out;
    file["sites"][0]["payloads"][0] = body.as_str().into();
    file["digest"] = digest[..16].into();

    user.save("old.json", &file.to_string());
    user.ok("sgtui apply -f old.json --yes");
    assert_eq!(user.writes(), [body]);
}

#[test]
fn an_undo_whose_edits_are_in_conflict_exits_3() {
    let user = User::of_stand_in();
    user.ok("sgtui add db-main 'in postgres 10.9.0.1' --apply --yes");
    let id = user.rule_id("group:db-main peer:10.9.0.1/32 port:5432 10.9.0.1/32");
    user.colleague().ok(&format!("sgtui edit {id} --description theirs --apply --yes"));
    user.sh("sgtui undo").exits(3).says("1 conflict");
}

#[test]
fn leftover_edits_keep_their_timer_when_they_are_written_to_a_change_file() {
    let user = User::of_stand_in();
    user.inject("write", "deny", 1);
    user.sh("sgtui add app 'in tcp 81 10.1.1.1' --apply --yes --confirm 30s").exits(1);
    user.ok("sgtui plan --out change.json").says("sgtui apply -f change.json --confirm 30s");
    user.ok("sgtui plan").says("--confirm 30s");
}
