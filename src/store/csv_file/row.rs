//! One row's cells as rules, and what is to become of them.

use csv::StringRecord;
use jiff::Timestamp;

use super::header::{AGREEING, Column, Header, is_among, starts_with_peer};
use crate::engine::{Ask, Declared, Describes, Place};
use crate::model::line::{RuleLine, parse_peers};
use crate::model::{Direction, PeerSpec, Problem, RuleId, Traffic, refuse, traffic_syntax};

const ADDING: &str = "add create authorize new edit present +";
const REMOVING: &str = "remove delete revoke absent -";
/// What no security group can do, or what does not say whether the rule should go.
const DISSENTING: &str = "deny denied drop reject rejected block blocked disabled inactive";

pub struct Row<'a> {
    pub header: &'a Header,
    pub record: &'a StringRecord,
}

fn truth(cell: &str) -> Option<bool> {
    is_among(cell, "true yes y 1 x on").then_some(true).or(is_among(cell, "false no n 0 off").then_some(false))
}

/// AWS's web console writes `Inbound/Ingress`.
fn direction_in(cell: &str) -> Option<Direction> {
    let cell = cell.rsplit_once(' ').filter(|(_, last)| is_among(last, "rule rules")).map_or(cell, |(rest, _)| rest);
    let (one, other) = cell.split_once('/').unwrap_or((cell, cell));
    Direction::parse(one).filter(|direction| Direction::parse(other) == Some(*direction))
}

/// Takes a list as Terraform prints it, too.
fn words(cell: &str) -> impl Iterator<Item = &str> {
    let items = cell.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(cell);
    items
        .split([',', ';', '\n'])
        .map(|word| word.trim().trim_matches(['"', '\'']))
        .filter(|word| !word.is_empty() && *word != "null")
}

/// Cuts a cell such as `A (one), B (two, three)` into its peers, each with its description.
fn described_peers(cell: &str) -> Vec<&str> {
    if !cell.contains(" (") || cell.starts_with('[') {
        return vec![cell];
    }
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    for (at, sign) in cell.match_indices(['(', ')', ',', ';', '\n']) {
        match sign {
            "(" => depth += 1,
            ")" => depth -= 1,
            // A description may have a bracket that it never closes.
            _ if depth <= 0 || (cell[..at].ends_with(')') && starts_with_peer(&cell[at..])) => {
                pieces.push(cell[start..at].trim());
                start = at + 1;
                depth = 0;
            }
            _ => {}
        }
    }
    pieces.push(cell[start..].trim());
    pieces
}

/// AWS's web console puts a description after its peer, in brackets. A group's name can end like that too.
fn split_description(cell: &str) -> (&str, Option<&str>) {
    let parts = cell.strip_suffix(')').and_then(|rest| rest.split_once(" ("));
    let parts = parts.filter(|(peer, _)| !matches!(PeerSpec::parse(peer), Ok(PeerSpec::Name(_))));
    parts.map_or((cell, None), |(peer, description)| (peer, Some(description.trim())))
}

/// A service such as DNS goes by its ports, whichever the protocol.
fn contradicts(service: Traffic, traffic: Traffic) -> bool {
    service.ports() != traffic.ports() || (service == Traffic::All) != (traffic == Traffic::All)
}

impl<'a> Row<'a> {
    pub fn cell(&self, column: Column) -> Option<&'a str> {
        self.header.cells(self.record, column).next()
    }

    /// One for each cell of peers, since each can bring its own description.
    pub fn lines(&self, place: &Place) -> Result<Vec<Declared>, Problem> {
        if self.record.iter().skip(self.header.names.len()).any(|cell| !cell.trim().is_empty()) {
            refuse!("the row has more cells than the header; put double quotes around a cell that holds the separator");
        }
        let ask = self.ask()?;
        let direction = self.direction()?;
        let traffic = self.traffic()?;
        let given = self.cell(Column::RuleDescription).or(self.cell(Column::Description));
        let is_self = self.flag(Column::IsSelf, "self")? == Some(true);
        let cells =
            self.header.cells(self.record, Column::Peer).chain(self.side(direction)?).chain(is_self.then_some("self"));
        let mut lines = Vec::new();
        for (peers, own) in
            cells.flat_map(described_peers).map(split_description).filter(|(peers, _)| words(peers).next().is_some())
        {
            if let Some((own, given)) =
                own.zip(given).filter(|(own, given)| own != given && !self.header.describes_early())
            {
                refuse!("the row has two descriptions, \"{own}\" and \"{given}\"; keep one");
            }
            let peers = parse_peers(words(peers))?;
            let description = own.or(given).map(str::to_owned);
            let line = RuleLine { direction, traffic: vec![traffic], peers, description };
            let describes = match own {
                None if self.header.describes_early() => Describes::LikelyGroup,
                None if !self.header.has(&[Column::RuleDescription, Column::RuleId]) => Describes::LikelyRule,
                _ => Describes::Rule,
            };
            lines.push(Declared { place: place.clone(), line, ask: ask.clone(), describes });
        }
        if lines.is_empty() {
            parse_peers([])?;
        }
        Ok(lines)
    }

    fn flag(&self, column: Column, name: &str) -> Result<Option<bool>, Problem> {
        let read = |cell| truth(cell).ok_or_else(|| Problem::new(format!("{name} is true or false, not {cell}")));
        self.cell(column).map(read).transpose()
    }

    fn ask(&self) -> Result<Ask, Problem> {
        let header = self.header;
        let mut removes = None;
        if let Some((index, cell)) =
            header.all_cells(self.record, Column::Enabled).find(|(_, cell)| truth(cell) != Some(true))
        {
            refuse!("{} is \"{cell}\": take the row out, or say remove in an action column", header.label(index));
        }
        let is_verdict = |(_, cell): &(usize, &str)| {
            [REMOVING, DISSENTING].iter().any(|words| cell.len() > 1 && is_among(cell, words))
        };
        let verdicts = header.all_cells(self.record, Column::Service).filter(is_verdict);
        // Merged cells are saved as empty ones, which may well stand for the "remove" above them.
        if header.has(&[Column::Action]) && self.cell(Column::Action).is_none() {
            refuse!("the action is empty: write add, remove or keep");
        }
        let actions = [Column::Action, Column::Status].map(|column| header.all_cells(self.record, column));
        for (index, cell) in actions.into_iter().flatten().chain(verdicts) {
            let is_removal = is_among(cell, REMOVING);
            if cell.is_empty() || is_among(cell, AGREEING) {
                continue;
            } else if !is_removal && !is_among(cell, ADDING) {
                refuse!("{} is \"{cell}\": write add, keep or remove, or take the row out", header.label(index));
            } else if *removes.get_or_insert(is_removal) != is_removal {
                refuse!("the row says both add and remove");
            }
        }
        if removes == Some(true) {
            return Ok(Ask::Remove);
        }
        let time = |cell: &str| {
            let wrong = || Problem::new(format!("expires takes a time like 2030-01-31T18:00:00Z, not {cell}"));
            cell.parse::<Timestamp>().map_err(|_| wrong())
        };
        let expiry = self.cell(Column::Expires).filter(|cell| !is_among(cell, "never permanent none n/a -"));
        Ok(Ask::Have { expiry: expiry.map(time).transpose()?, rule: self.cell(Column::RuleId).and_then(RuleId::parse) })
    }

    fn direction(&self) -> Result<Direction, Problem> {
        let read =
            |word| direction_in(word).ok_or_else(|| Problem::new(format!("the direction is in or out, not {word}")));
        let given = [
            self.cell(Column::Direction).map(read).transpose()?,
            self.flag(Column::IsEgress, "egress")?.map(Direction::from_egress),
            // Terraform calls the direction "type", and the AWS console calls the service that.
            self.cell(Column::Service).and_then(direction_in),
        ];
        match (given.iter().flatten().next(), self.cell(Column::Source), self.cell(Column::Destination)) {
            (Some(first), ..) if given.iter().flatten().all(|other| other == first) => Ok(*first),
            (Some(_), ..) => refuse!("the row says both in and out"),
            _ if self.header.has(&[Column::Direction, Column::IsEgress]) => refuse!("the direction is missing"),
            (None, Some(_), None) => Ok(Direction::In),
            (None, None, Some(_)) => Ok(Direction::Out),
            _ => refuse!("the direction is missing; add a direction column"),
        }
    }

    /// The source or the destination, whichever is the peer. The other end can only be the whole group.
    fn side(&self, direction: Direction) -> Result<Option<&'a str>, Problem> {
        let (far, near) = direction.pick((Column::Source, Column::Destination), (Column::Destination, Column::Source));
        if !self.header.has(&[far, Column::Peer]) {
            return Ok(self.cell(near));
        }
        let is_group = |cell: &&str| {
            let mut names = [Column::GroupId, Column::GroupName].into_iter().filter_map(|column| self.cell(column));
            is_among(cell, "any all self * - n/a 0.0.0.0/0") || names.any(|name| name.eq_ignore_ascii_case(cell))
        };
        match self.cell(near).filter(|cell| !is_group(cell)) {
            None => Ok(self.cell(far)),
            Some(cell) => refuse!(
                "the {} of an {} rule is its whole group, so it cannot be {cell}",
                direction.pick("destination", "source"),
                direction.adjective()
            ),
        }
    }

    fn traffic(&self) -> Result<Traffic, Problem> {
        let number = |column| {
            self.cell(column).map(|text| text.replace('–', "-").replace(" - ", "-").trim_end_matches(".0").to_owned())
        };
        let protocol = number(Column::Protocol).map(|name| name.to_lowercase().replace("all traffic", "all"));
        let service = self.cell(Column::Service).filter(|cell| direction_in(cell).is_none());
        let Some(word) = protocol.as_deref().or(service) else { refuse!("the protocol is missing") };
        let whole = Traffic::named_protocol(word);
        let detail = match (number(Column::Ports), number(Column::FromPort), number(Column::ToPort)) {
            (Some(_), Some(_), _) | (Some(_), _, Some(_)) => {
                refuse!("the row has both a port and a from or to port; keep one")
            }
            (_, None, Some(_)) => refuse!("the row has a to port but no from port"),
            (_, Some(from), Some(to)) if matches!(whole, Some(Traffic::Icmp(_) | Traffic::IcmpV6(_))) => {
                Some(format!("{from}/{to}"))
            }
            (_, Some(from), Some(to)) if from != to => Some(format!("{from}-{to}")),
            (ports, from, _) => ports.or(from),
        };
        let named = service.and_then(|service| traffic_syntax::parse(service).ok());
        match (whole, detail) {
            (Some(whole), detail) => match (traffic_syntax::narrowed(whole, detail.as_deref())?, named.zip(service)) {
                (traffic, Some((named, service))) if contradicts(named, traffic) => {
                    refuse!(
                        "the row says both {service} and {traffic}; start a column's name with # if it is only a label"
                    )
                }
                (traffic, _) => Ok(traffic),
            },
            (None, None) => traffic_syntax::parse(word),
            (None, Some(detail)) => match traffic_syntax::parse(word)? {
                named if named.ports() == Some(traffic_syntax::parse_ports(&detail)?) => Ok(named),
                named => refuse!("{word} is {named}, but the row says port {detail}"),
            },
        }
    }
}
