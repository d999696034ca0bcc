//! `follow`, with its source on a loopback server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::User;

fn page(body: &str) -> String {
    format!("200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

fn redirect(to: &str) -> String {
    format!("302 Found\r\nLocation: {to}\r\nContent-Length: 0\r\n\r\n")
}

/// Gives each reply once, and the last one from then on. Returns its URL.
fn serving(replies: Vec<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/meta", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (index, mut stream) in listener.incoming().flatten().enumerate() {
            let reply = &replies[index.min(replies.len() - 1)];
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            assert!(head.iter().any(|line| line.starts_with("user-agent: sgtui/")));
            assert!(!head.concat().contains("AKIA"));
            let _ = write!(stream, "HTTP/1.1 {}", reply.replacen("\r\n", "\r\nConnection: close\r\n", 1));
        }
    });
    url
}

#[test]
fn from_cron_an_unchanged_source_sends_nothing_and_a_sudden_loss_is_refused() {
    let user = User::of_stand_in();
    let whole = page(r#"{"hooks": ["192.0.2.0/26", "198.51.100.0/26", "2001:db8::/48"]}"#);
    let url = serving(vec![redirect("/moved"), whole.clone(), whole, page(r#"{"hooks": ["192.0.2.0/26"]}"#)]);
    let follow = format!("sgtui follow vpn 'in https' '{url}?token=s3cret' --select '$.hooks[*]' --apply --yes");
    user.ok(&follow);
    user.ok(&follow).says("Nothing to do");
    user.sh(&follow).exits(3).says("mass-removal");
    assert_eq!(user.writes().len(), 1);
    assert_eq!(user.rules("group:vpn tag:sgtui:follows").len(), 3);
    assert!(!user.writes()[0].contains("s3cret"));
}

#[test]
fn a_source_that_fails_is_refused() {
    let user = User::of_stand_in();
    for (reply, cause) in [
        ("503 Busy\r\nContent-Length: 9\r\n\r\n192.0.2.1".to_owned(), "HTTP 503"),
        ("200 OK\r\nContent-Length: 99\r\n\r\n192.0.2.1".to_owned(), "127.0.0.1/meta: "),
        (page(""), "lists no range"),
        (page("192.0.2.1\n\u{1b}[2J"), "127.0.0.1/meta:2: \u{fffd}[2J is not an IP address"),
        (page(&"192.0.2.1\n".repeat(900_000)), "larger than the limit of 8 MB"),
        (redirect("/meta"), "redirects more than 5 times"),
        (redirect("file:///ranges"), "must start with https"),
    ] {
        user.sh(&format!("sgtui follow vpn 'in https' {} --apply --yes", serving(vec![reply]))).exits(3).says(cause);
    }
    assert!(user.writes().is_empty());
}

#[test]
fn two_colleagues_who_follow_myip_keep_a_rule_each() {
    let ann = User::of_stand_in();
    let follow = "sgtui follow vpn 'in ssh' myip --apply --yes";
    let bob = ann.colleague();
    let url = serving(vec![page("192.0.2.1"), page("192.0.2.2")]);
    bob.save(".config/sgtui/config.toml", &format!("version = 1\nmyip_url = \"{url}\""));
    for user in [&ann, &bob, &bob, &ann] {
        user.ok(follow);
    }
    let rules = ann.rules("group:vpn tag:sgtui:follows");
    let peers: Vec<&str> = rules.iter().map(|rule| rule.split(' ').nth(4).unwrap()).collect();
    assert_eq!(peers, ["192.0.2.2/32", "203.0.113.77/32"]);
}

#[test]
fn stdin_and_a_name_are_sources() {
    let user = User::of_stand_in();
    user.ok("echo 192.0.2.1 | sgtui follow vpn 'in https' -").says("+ in tcp 443 192.0.2.1/32");
    user.ok("sgtui follow vpn 'out https' dns:localhost").says("+ out tcp 443 127.0.0.1/32");
}
