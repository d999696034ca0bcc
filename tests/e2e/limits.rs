//! Input past a limit is refused in a few words, and what is within it works.

use crate::support::User;

#[test]
fn a_file_past_a_limit_gets_a_short_refusal() {
    let user = User::of_stand_in();
    let header = "group,direction,protocol,port,cidr";
    let many_groups: String = (0..50_001).map(|group| format!("\ng{group},in,ssh,,::1")).collect();
    for (name, text, cause) in [
        ("wide.csv", format!("{header}{}", ",x".repeat(100_000)), "limit of 200"),
        ("cr.csv", format!("{header}{}", "\r".repeat(1_300_000)), "limit of 1000000 lines"),
        ("word.csv", format!("{header}\nweb,in,tcp,1,{}", "x".repeat(2 << 20)), "word.csv:2: the line is longer"),
        ("long.csv", format!("{header}\nweb,in,tcp,1,{}", "x".repeat(500_000)), "is not an address"),
        ("keys.toml", (0..150_000).map(|key| format!("a{key}.b = 1\n")).collect(), "too many keys and values"),
        ("many.csv", format!("{header}{many_groups}"), "50000 groups"),
        (
            "array.toml",
            format!("version = 1\na = [\n{}]", ("1,".repeat(1000) + "\n").repeat(3100)),
            "too many keys and values",
        ),
    ] {
        user.save(name, &text);
        let ran = user.sh(&format!("sgtui import {name}")).exits(3).says(cause);
        assert!(ran.err.len() < 500, "{name}");
    }
}

#[test]
fn lines_that_end_in_cr_are_lines() {
    let user = User::of_stand_in();
    user.save("cr.csv", "group,direction,protocol,port,cidr\rweb,in,tcp,1,10.0.0.1\rweb,in,tcp,x,10.0.0.1\r");
    user.sh("sgtui import cr.csv").exits(3).says("cr.csv:3: x is not a port");
}

#[test]
#[ignore = "needs the AWS CLI: run tests/run"]
fn a_script_with_1000_rules_in_one_call_runs() {
    let user = User::serving(&["--groups", "1", "--rules", "1", "--quota", "1000"]);
    let row = |number| format!("group-0,in,tcp,{number},10.0.0.1,$HOME {}\n", "x".repeat(100));
    let rows: String = (1..=1000).map(row).collect();
    user.save("rules.csv", &format!("group,dir,proto,port,cidr,desc\n{rows}"));
    user.ok(
        "sgtui plan -f rules.csv --script >plan.sh && sh plan.sh >/dev/null && sgtui plan -f rules.csv --exit-code",
    );
}
