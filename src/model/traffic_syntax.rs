//! The TRAFFIC part of a rule line: `tcp 22`, `tcp 80,443`, `5432/tcp`, `icmp 3/4`, `proto 50`, `postgres`, `all`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::text::{some_of, suggestion};
use super::{Icmp, Ports, Problem, Traffic, refuse};

/// Any other bare number is more likely a port with the protocol forgotten.
const COMMON_PROTOCOLS: [u8; 10] = [1, 4, 6, 17, 41, 47, 50, 51, 58, 132];

const MOST_IN_A_LIST: usize = 100;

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

/// Parses text that holds one kind of traffic and nothing else.
pub fn parse(text: &str) -> Result<Traffic, Problem> {
    match parse_list(text)?[..] {
        [traffic] => Ok(traffic),
        _ => refuse!("{text}: give one port or one range here"),
    }
}

/// Parses text that holds traffic and nothing else. The list is never empty.
pub fn parse_list(text: &str) -> Result<Vec<Traffic>, Problem> {
    let words: Vec<&str> = text.split_whitespace().collect();
    match take(&words)? {
        (list, []) => Ok(list),
        (list, [extra, ..]) => refuse!("{extra} does not belong after {}", some_of(list, 3)),
    }
}

/// Parses the traffic at the start of `words` and returns the words after it.
pub fn take<'a>(words: &'a [&'a str]) -> Result<(Vec<Traffic>, &'a [&'a str]), Problem> {
    let (items, rest) = take_list(words, is_traffic)?;
    if items.is_empty() {
        refuse!("the traffic is missing: write tcp 22, udp 53, ssh or all");
    }
    if items.iter().any(|item| service(item).is_some() || with_protocol(item).is_some()) {
        return Ok((parse_items(&items)?, rest));
    }

    let first = words[0];
    let (protocol, rest) = match &words[1..] {
        [number, rest @ ..] if first.eq_ignore_ascii_case("proto") => match Traffic::named_protocol(number) {
            Some(protocol) => (protocol, rest),
            None => refuse!("proto takes a protocol number from 0 to 255, not {number}"),
        },
        rest => (bare_protocol(first)?, rest),
    };
    let (details, after) = take_list(rest, is_ports_or_type)?;
    if details.is_empty() || !is_ports_or_type(rest[0]) {
        return Ok((vec![narrowed(protocol, None)?], rest));
    }
    let mut traffic = Vec::new();
    for detail in details {
        traffic.push(narrowed(protocol, Some(detail))?);
    }
    Ok((traffic, after))
}

fn is_traffic(word: &str) -> bool {
    word.split(',').all(|item| service(item).is_some() || with_protocol(item).is_some() || is_ports_or_type(item))
}

/// The items of the list at the start of `words`, which goes on after a comma and a space if the next word `belongs`.
fn take_list<'a>(words: &'a [&'a str], belongs: fn(&str) -> bool) -> Result<(Vec<&'a str>, &'a [&'a str]), Problem> {
    let more = words.windows(2).take_while(|pair| pair[0].ends_with(',') && belongs(pair[1])).count();
    let (list, rest) = words.split_at(words.len().min(1 + more));
    let items: Vec<&str> = list.iter().flat_map(|word| word.split(',')).filter(|item| !item.is_empty()).collect();
    if items.len() > MOST_IN_A_LIST && belongs(list[0]) {
        refuse!("a line takes at most {MOST_IN_A_LIST} ports or ranges");
    }
    Ok((items, rest))
}

/// The protocol and the ports of `tcp/5432` or `5432/tcp`.
fn with_protocol(item: &str) -> Option<(Traffic, &str)> {
    let named = |word: &str| if is_ports_or_type(word) { None } else { Traffic::named_protocol(word) };
    let in_front = item.split_once('/').and_then(|(word, detail)| Some((named(word)?, detail)));
    let behind = || item.rsplit_once('/').and_then(|(detail, word)| Some((named(word)?, detail)));
    in_front.or_else(behind).filter(|(_, detail)| is_ports_or_type(detail))
}

/// Services, and ports with their protocol. In `tcp/80,443` one protocol serves all.
fn parse_items(items: &[&str]) -> Result<Vec<Traffic>, Problem> {
    let protocols: BTreeSet<_> = items.iter().filter_map(|item| Some(with_protocol(item)?.0)).collect();
    let has_service = items.iter().any(|item| service(item).is_some());
    let shared = if protocols.len() == 1 && !has_service { protocols.first().copied() } else { None };
    items.iter().map(|item| parse_item(item, shared)).collect()
}

/// `shared` is the protocol for an item that is only ports.
fn parse_item(item: &str, shared: Option<Traffic>) -> Result<Traffic, Problem> {
    if let Some(traffic) = service(item) {
        return Ok(traffic);
    }
    if let Some((protocol, detail)) = with_protocol(item) {
        return narrowed(protocol, Some(detail));
    }
    if !is_ports_or_type(item) {
        refuse!("there is no service called {item}{}", suggestion(item, services().iter().map(|(name, _)| *name)));
    }
    match shared {
        Some(protocol) => narrowed(protocol, Some(item)),
        None => refuse!("{item} needs a protocol: write tcp/{item} or udp/{item}"),
    }
}

fn lacks_protocol(ports: &str, otherwise: &str) -> Problem {
    let readings = ["tcp", "udp"].map(|protocol| format!("{protocol} {ports}"));
    Problem {
        readings: Some((ports.to_owned(), readings.to_vec())),
        ..Problem::new(format!("{ports} needs a protocol: write {}{otherwise}", readings.join(" or ")))
    }
}

fn bare_protocol(word: &str) -> Result<Traffic, Problem> {
    let is_uncommon_number = word.parse::<u8>().is_ok_and(|number| !COMMON_PROTOCOLS.contains(&number));
    match Traffic::named_protocol(word) {
        Some(protocol) if !is_uncommon_number => Ok(protocol),
        Some(_) => Err(lacks_protocol(word, &format!(" (or proto {word} for that protocol)"))),
        None if is_ports_or_type(word) => Err(lacks_protocol(word, "")),
        None if word.contains(['.', ':']) || word.starts_with("sg-") => {
            refuse!("the traffic is missing before {word}: write tcp 22, udp 53, ssh or all")
        }
        None if ["in", "out"].contains(&word) => {
            refuse!("{word} is a direction. Write only the traffic here, such as tcp 22, udp 53, ssh or all")
        }
        None => {
            let known = Traffic::protocol_names().chain(services().iter().map(|(name, _)| *name));
            refuse!("there is no protocol or service called {word}{}", suggestion(word, known))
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
            "protocol {name} cannot have a port. AWS would ignore the port and open all of them. Write tcp \
             {detail} and udp {detail}, or leave the port out"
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
            refuse!("{text} is not a port or a range of ports. Write it like 443 or 8000-8100");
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
        (None, Some(code)) => refuse!("ICMP code {code} needs a single type. With all types, leave the code out"),
    }
}
