use super::line::RuleLine;
use super::*;
use crate::testing::{random_line, rule};

fn error(line: &str) -> String {
    RuleLine::parse(line).unwrap_err().message
}

#[test]
fn spellings_of_one_rule_are_one_rule() {
    for (canonical, spellings) in [
        (
            "out all 0.0.0.0/0",
            &[
                "out -1 0.0.0.0/0",
                "EGRESS any 0.0.0.0/0",
                " outbound  ALL 0  0.0.0.0/0",
                "out all 0-0 0.0.0.0/0",
                "out -1 -1 0.0.0.0/0",
            ][..],
        ),
        (
            "in tcp 443 10.0.0.0/8",
            &[
                "in 6 443 10.0.0.0/8",
                "in TCP 443-443 10.0.0.0/8",
                "ingress HTTPS 10.0.0.0/8 \" \"",
                "in proto 6 443 10.0.0.0/8",
                "in tcp/443 10.0.0.0/8",
                "in 443/TCP 10.0.0.0/8",
            ],
        ),
        ("in tcp all ::/0", &["in tcp 0-65535 ::0/0"]),
        ("in udp 53 2001:db8:1:0:2:3:4:5/128", &["in 17 53 2001:DB8:1::2:3:4:5"]),
        ("in icmp 8 10.0.0.1/32", &["in 1 8/-1 10.0.0.1", "in ping 10.0.0.1"]),
        (
            "in proto 50 222222222222/sg-0123abcd",
            &["in 50 222222222222/SG-0123ABCD", "in esp 222222222222/sg-0123abcd"],
        ),
    ] {
        for spelling in spellings.iter() {
            assert_eq!(rule(spelling).to_string(), canonical, "{spelling}");
        }
    }
}

#[test]
fn a_list_of_ports_is_a_rule_for_each() {
    for list in
        ["tcp 80,443", "tcp 80, 443", "tcp/80,443", "80,443/tcp", "80/tcp, 443/tcp", "http,https", "tcp 80,443,80"]
    {
        let names = line::NameResolver { snapshot: &Snapshot::default(), my_ip: None };
        let rules = RuleLine::parse(&format!("in {list} 10.0.0.1")).unwrap().rules(&Group::default(), &names).unwrap();
        assert_eq!(
            rules.iter().map(Rule::to_string).collect::<Vec<_>>(),
            ["in tcp 80 10.0.0.1/32", "in tcp 443 10.0.0.1/32"],
            "{list}"
        );
    }
}

#[test]
fn a_printed_rule_parses_back() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let original =
            rule(&random_line(&mut rng, &["::/0", "pl-0123abcd", "sg-0123abcd", "222222222222/sg-0123abcd"]));
        assert_eq!(rule(&original.to_string()), original);
    }
    let placeholder = "out icmp 252/86 255.255.255.255/32";
    assert_eq!(rule(placeholder).to_string(), placeholder);
}

#[test]
fn a_wrong_line_names_its_cause() {
    for (line, parts) in [
        ("in tcp 22", &["peer is missing"][..]),
        ("in tcp 192.0.2.2/32", &["tcp needs ports"]),
        ("in 22 10.0.0.0/8", &["tcp 22"]),
        ("in tcp 22 192.0.2.77/24", &["192.0.2.0/24", "192.0.2.77/32"]),
        ("in tcp 22 198.51.100.40/0", &["0.0.0.0/0", "198.51.100.40/32"]),
        ("in all 8080 0.0.0.0/0", &["tcp 8080", "udp 8080"]),
        ("in icmp 0/65535 10.0.0.0/8", &["code 65535"]),
        ("in icmp all/3 10.0.0.0/8", &["code 3 needs a single type"]),
        ("in tcp 70000 10.0.0.0/8", &["port 70000 is above 65535"]),
        ("in tcp 90-80 10.0.0.0/8", &["80-90"]),
        ("in postgress 10.0.0.0/8", &["did you mean postgres"]),
        ("in ssh 10.0.0.300", &["not an IP address"]),
        ("in ssh 10.0.0.1 office", &["double quotes"]),
        ("in ssh 10.0.0.1 \"office", &["closing quote"]),
        ("in tcp 80,70000 10.0.0.0/8", &["port 70000"]),
        ("in 80,443 10.0.0.0/8", &["tcp 80,443"]),
        ("in tcp/80,udp/53,22 10.0.0.0/8", &["22 needs a protocol"]),
        ("in https,8080,53/udp 10.0.0.0/8", &["8080 needs a protocol"]),
        ("in ssh,htps 10.0.0.0/8", &["did you mean https"]),
        ("in esp/80 10.0.0.0/8", &["cannot have a port"]),
        ("tcp 22 10.0.0.1", &["starts with in or out"]),
    ] {
        for part in parts.iter() {
            assert!(error(line).contains(part), "{line}: {}", error(line));
        }
    }
}

#[test]
fn a_name_that_starts_like_an_id_is_a_name() {
    for name in ["sg-offices", "sg-prod/web", "sgr-web", "pl-offices"] {
        assert_eq!(PeerSpec::parse(name), Ok(PeerSpec::Name(name.to_owned())));
    }
}

#[test]
fn a_group_id_that_is_cut_short_is_refused() {
    assert!(error("in ssh sg-0123").contains("is not a group ID"));
}

#[test]
fn icmp_is_a_type_and_not_a_port_range() {
    let traffic = rule("in icmp 8 10.0.0.0/8").key.traffic;
    assert_eq!((traffic.wire_ports(), traffic.common_name()), (Some((8, -1)), Some("echo request")));
}

#[test]
fn live_rules_are_read_tolerantly() {
    let read = |protocol, peer| {
        WireRule { protocol, from_port: Some(22), to_port: Some(22), peer, ..WireRule::default() }.read()
    };
    let with_host_bits = read("6", "10.8.10.0/16");
    assert_eq!(
        (with_host_bits.rule.to_string().as_str(), with_host_bits.has_host_bits),
        ("in tcp 22 10.8.0.0/16", true)
    );
    assert_eq!(read("-1", "::/0").rule.to_string(), "in all ::/0");
    assert_eq!(read("quic", "::/0").rule.to_string(), "in unknown (quic 22 22 ::/0)");
}

#[test]
fn every_line_of_the_service_table_is_usable() {
    let rows = include_str!("../../assets/services.txt").lines().filter(|line| !line.starts_with('#'));
    assert_eq!(traffic_syntax::services().len(), rows.count());
}

#[test]
fn text_that_could_steer_a_terminal_is_replaced() {
    assert_eq!(text::printable("a\x1b[2Jb\u{9b}\u{202e}é"), "a\u{fffd}[2Jb\u{fffd}\u{fffd}é");
}

#[test]
fn durations_are_read_as_people_write_them() {
    let seconds = |text| time::parse_duration(text).ok().map(|duration| duration.as_secs());
    assert_eq!(
        ["2h", "1h30m", "7d", "90s", "2", "-1h", "0s", "900d"].map(seconds),
        [Some(7200), Some(5400), Some(604_800), Some(90), None, None, None, None]
    );
}
