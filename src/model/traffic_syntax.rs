//! The TRAFFIC part of a rule line: `tcp 22`, `icmp 3/4`, `proto 50`, `postgres`, `all`.

use std::sync::LazyLock;

use super::text::suggestion;
use super::{Icmp, Ports, Problem, Traffic, refuse};

/// Any other bare number is more likely a port with the protocol forgotten.
const COMMON_PROTOCOLS: [u8; 10] = [1, 4, 6, 17, 41, 47, 50, 51, 58, 132];

pub fn services() -> &'static [(&'static str, Traffic)] {
    static SERVICES: LazyLock<Vec<(&str, Traffic)>> = LazyLock::new(|| {
        let rows = include_str!("../../assets/services.txt").lines().filter(|line| !line.starts_with('#'));
        rows.filter_map(|row| {
            let [name, protocol, detail] = row.split_whitespace().collect::<Vec<_>>()[..] else { return None };
            Some((name, narrowed(Traffic::named_protocol(protocol)?, Some(detail)).ok()?))
        })
        .collect()
    });
    &SERVICES
}

pub fn service(word: &str) -> Option<Traffic> {
    services().iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|(_, traffic)| *traffic)
}

/// Parses text that holds traffic and nothing else.
pub fn parse(text: &str) -> Result<Traffic, Problem> {
    let words: Vec<&str> = text.split_whitespace().collect();
    match take(&words)? {
        (traffic, []) => Ok(traffic),
        (traffic, [extra, ..]) => refuse!("{extra} does not belong after {traffic}"),
    }
}

/// Parses the traffic at the start of `words` and returns the words after it.
pub fn take<'a>(words: &'a [&'a str]) -> Result<(Traffic, &'a [&'a str]), Problem> {
    let [first, rest @ ..] = words else { refuse!("the traffic is missing: write tcp 22, udp 53, ssh or all") };
    if let Some(traffic) = service(first) {
        return Ok((traffic, rest));
    }
    let (protocol, rest) = match rest {
        [number, rest @ ..] if first.eq_ignore_ascii_case("proto") => match Traffic::named_protocol(number) {
            Some(protocol) => (protocol, rest),
            None => refuse!("proto takes a protocol number from 0 to 255, not {number}"),
        },
        _ => (bare_protocol(first)?, rest),
    };
    match rest {
        [detail, rest @ ..] if is_ports_or_type(detail) => Ok((narrowed(protocol, Some(detail))?, rest)),
        _ => Ok((narrowed(protocol, None)?, rest)),
    }
}

fn bare_protocol(word: &str) -> Result<Traffic, Problem> {
    let is_uncommon_number = word.parse::<u8>().is_ok_and(|number| !COMMON_PROTOCOLS.contains(&number));
    match Traffic::named_protocol(word) {
        Some(protocol) if !is_uncommon_number => Ok(protocol),
        Some(_) => {
            refuse!("{word} needs a protocol: write tcp {word} or udp {word} (or proto {word} for that protocol)")
        }
        None if is_ports_or_type(word) => refuse!("{word} needs a protocol: write tcp {word} or udp {word}"),
        None if word.contains(['.', ':']) || word.starts_with("sg-") => {
            refuse!("the traffic is missing before {word}: write tcp 22, udp 53, ssh or all")
        }
        None => {
            let known = Traffic::protocol_names().chain(services().iter().map(|(name, _)| *name));
            refuse!("{word} is no protocol or service{}", suggestion(word, known))
        }
    }
}

fn means_all(word: &str) -> bool {
    Traffic::named_protocol(word) == Some(Traffic::All)
}

fn is_ports_or_type(word: &str) -> bool {
    means_all(word)
        || word.split('/').next().is_some_and(means_all)
        || word.chars().all(|c| "0123456789-/,".contains(c))
}

/// Narrows a whole protocol to the ports or ICMP type that follow it.
pub fn narrowed(protocol: Traffic, detail: Option<&str>) -> Result<Traffic, Problem> {
    let name = protocol.protocol();
    match (protocol, detail) {
        (Traffic::Tcp(_) | Traffic::Udp(_), None) => {
            refuse!("{name} needs ports: write {name} 443, {name} 8000-8100 or {name} all")
        }
        (Traffic::Icmp(_) | Traffic::IcmpV6(_), None) => {
            refuse!("{name} needs a type: write {name} 8, {name} 3/4 or {name} all")
        }
        (Traffic::Tcp(_), Some(detail)) => parse_ports(detail).map(Traffic::Tcp),
        (Traffic::Udp(_), Some(detail)) => parse_ports(detail).map(Traffic::Udp),
        (Traffic::Icmp(_), Some(detail)) => parse_icmp(detail).map(Traffic::Icmp),
        (Traffic::IcmpV6(_), Some(detail)) => parse_icmp(detail).map(Traffic::IcmpV6),
        (_, None | Some("0" | "0-0" | "0-65535")) => Ok(protocol),
        (_, Some(detail)) if means_all(detail) => Ok(protocol),
        (_, Some(detail)) => refuse!(
            "protocol {name} takes no ports, and AWS would open every port; write tcp {detail} and udp {detail}, or leave the port out"
        ),
    }
}

pub fn parse_ports(text: &str) -> Result<Ports, Problem> {
    if means_all(text) {
        return Ok(Ports::ALL);
    }
    if text.contains(',') {
        refuse!("{text}: a rule has one port or one range; write a rule for each");
    }
    let port = |digits: &str| -> Result<u16, Problem> {
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            refuse!("{text} is no port or range: write 443 or 8000-8100");
        }
        digits.parse().map_err(|_| Problem::new(format!("port {digits} is above 65535")))
    };
    let (from, to) = text.split_once('-').unwrap_or((text, text));
    Ports::new(port(from)?, port(to)?)
        .ok_or_else(|| Problem::new(format!("the range {text} runs backwards; write {to}-{from}")))
}

fn parse_icmp(text: &str) -> Result<Icmp, Problem> {
    let part = |what: &str, word: &str| -> Result<Option<u8>, Problem> {
        match word.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) if means_all(word) => Ok(None),
            Err(_) => {
                refuse!("ICMP {what} {word} is not from 0 to 255; ICMP takes TYPE or TYPE/CODE, not a port range")
            }
        }
    };
    let (kind, code) = text.split_once('/').unwrap_or((text, "all"));
    match (part("type", kind)?, part("code", code)?) {
        (None, None) => Ok(Icmp::All),
        (Some(kind), None) => Ok(Icmp::Type(kind)),
        (Some(kind), Some(code)) => Ok(Icmp::TypeAndCode(kind, code)),
        (None, Some(code)) => refuse!("ICMP code {code} needs one type; all types go with all codes"),
    }
}
