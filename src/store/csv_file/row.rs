//! One row's cells as rules, and what is to become of them.

use csv::StringRecord;
use jiff::Timestamp;

use super::header::{AGREEING, CsvColumn, CsvHeader, is_among, starts_with_peer};
use crate::engine::{DeclaredLine, DescriptionOwner, FileLine, LineAction};
use crate::model::line::{RuleLine, parse_peers};
use crate::model::{Direction, PeerSpec, Problem, RuleId, Traffic, refuse, traffic_syntax};

const ADDING: &str = "add create authorize new edit present +";
const REMOVING: &str = "remove delete revoke absent -";
/// What no security group can do, or what does not say whether the rule should go.
const UNSUPPORTED_ACTIONS: &str = "deny denied drop reject rejected block blocked disabled inactive";

/// One row below the header.
pub struct CsvRow<'a> {
    pub header: &'a CsvHeader,
    pub record: &'a StringRecord,
}

fn parse_bool(cell: &str) -> Option<bool> {
    if is_among(cell, "true yes y 1 x on") {
        Some(true)
    } else if is_among(cell, "false no n 0 off") {
        Some(false)
    } else {
        None
    }
}

/// AWS's web console writes `Inbound/Ingress`.
fn parse_direction(cell: &str) -> Option<Direction> {
    let cell = match cell.rsplit_once(' ') {
        Some((rest, last)) if is_among(last, "rule rules") => rest,
        _ => cell,
    };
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
    if let Some(rest) = cell.strip_suffix(')')
        && let Some((peer, description)) = rest.split_once(" (")
        && !matches!(PeerSpec::parse(peer), Ok(PeerSpec::Name(_)))
    {
        return (peer, Some(description.trim()));
    }
    (cell, None)
}

/// A service such as DNS goes by its ports, whichever the protocol.
fn contradicts(service: Traffic, traffic: Traffic) -> bool {
    service.ports() != traffic.ports() || (service == Traffic::All) != (traffic == Traffic::All)
}

impl<'a> CsvRow<'a> {
    pub fn cell(&self, column: CsvColumn) -> Option<&'a str> {
        self.header.cells(self.record, column).next()
    }

    /// The row's rules: one line for each cell of peers, since each cell can have its own description.
    pub fn lines(&self, place: &FileLine) -> Result<Vec<DeclaredLine>, Problem> {
        if self.record.iter().skip(self.header.names.len()).any(|cell| !cell.trim().is_empty()) {
            refuse!("the row has more cells than the header; put double quotes around a cell that holds the separator");
        }
        let action = self.action()?;
        let direction = self.direction()?;
        let traffic = self.traffic()?;
        let given = self.cell(CsvColumn::RuleDescription).or(self.cell(CsvColumn::Description));
        let is_self = self.flag(CsvColumn::IsSelf, "self")? == Some(true);
        let mut cells: Vec<&str> = self.header.cells(self.record, CsvColumn::Peer).collect();
        cells.extend(self.side(direction)?);
        if is_self {
            cells.push("self");
        }

        let mut lines = Vec::new();
        for piece in cells.into_iter().flat_map(described_peers) {
            let (peers, own) = split_description(piece);
            if words(peers).next().is_none() {
                continue;
            }
            if let Some(own) = own
                && let Some(given) = given
                && own != given
                && !self.header.describes_early()
            {
                refuse!("the row has two descriptions, \"{own}\" and \"{given}\"; keep one");
            }
            let peers = parse_peers(words(peers))?;
            let description = own.or(given).map(str::to_owned);
            let line = RuleLine { direction, traffic: vec![traffic], peers, description };
            let description_owner = match own {
                None if self.header.describes_early() => DescriptionOwner::LikelyGroup,
                None if !self.header.has(&[CsvColumn::RuleDescription, CsvColumn::RuleId]) => {
                    DescriptionOwner::LikelyRule
                }
                _ => DescriptionOwner::Rule,
            };
            lines.push(DeclaredLine { place: place.clone(), line, action: action.clone(), description_owner });
        }
        if lines.is_empty() {
            // This fails, with the usual message for a rule that has no peer.
            parse_peers([])?;
        }
        Ok(lines)
    }

    fn flag(&self, column: CsvColumn, name: &str) -> Result<Option<bool>, Problem> {
        let read = |cell| parse_bool(cell).ok_or_else(|| Problem::new(format!("{name} is true or false, not {cell}")));
        self.cell(column).map(read).transpose()
    }

    fn action(&self) -> Result<LineAction, Problem> {
        if self.is_removal()? {
            return Ok(LineAction::Remove);
        }
        let rule_id = self.cell(CsvColumn::RuleId).and_then(RuleId::parse);
        Ok(LineAction::Have { expiry: self.expiry()?, rule_id })
    }

    fn is_removal(&self) -> Result<bool, Problem> {
        let header = self.header;

        if let Some((index, cell)) =
            header.all_cells(self.record, CsvColumn::Enabled).find(|(_, cell)| parse_bool(cell) != Some(true))
        {
            refuse!("{} is \"{cell}\": take the row out, or say remove in an action column", header.label(index));
        }
        let is_verdict = |(_, cell): &(usize, &str)| {
            [REMOVING, UNSUPPORTED_ACTIONS].iter().any(|words| cell.len() > 1 && is_among(cell, words))
        };
        let verdicts = header.all_cells(self.record, CsvColumn::Service).filter(is_verdict);
        // Merged cells are saved as empty ones, which may well stand for the "remove" above them.
        if header.has(&[CsvColumn::Action]) && self.cell(CsvColumn::Action).is_none() {
            refuse!("the action is empty: write add, remove or keep");
        }

        let mut removes = None;
        let actions = [CsvColumn::Action, CsvColumn::Status].map(|column| header.all_cells(self.record, column));
        for (index, cell) in actions.into_iter().flatten().chain(verdicts) {
            let is_removal = is_among(cell, REMOVING);
            if cell.is_empty() || is_among(cell, AGREEING) {
                continue;
            }
            if !is_removal && !is_among(cell, ADDING) {
                refuse!("{} is \"{cell}\": write add, keep or remove, or take the row out", header.label(index));
            }
            if removes.is_some_and(|earlier| earlier != is_removal) {
                refuse!("the row says both add and remove");
            }
            removes = Some(is_removal);
        }
        Ok(removes == Some(true))
    }

    fn expiry(&self) -> Result<Option<Timestamp>, Problem> {
        let Some(cell) = self.cell(CsvColumn::Expires) else { return Ok(None) };
        if is_among(cell, "never permanent none n/a -") {
            return Ok(None);
        }
        match cell.parse() {
            Ok(time) => Ok(Some(time)),
            Err(_) => refuse!("expires takes a time like 2030-01-31T18:00:00Z, not {cell}"),
        }
    }

    fn direction(&self) -> Result<Direction, Problem> {
        let read =
            |word| parse_direction(word).ok_or_else(|| Problem::new(format!("the direction is in or out, not {word}")));
        let given = [
            self.cell(CsvColumn::Direction).map(read).transpose()?,
            self.flag(CsvColumn::IsEgress, "egress")?.map(Direction::from_egress),
            // Terraform calls the direction "type", and the AWS console calls the service that.
            self.cell(CsvColumn::Service).and_then(parse_direction),
        ];
        let mut given = given.into_iter().flatten();
        if let Some(first) = given.next() {
            if given.any(|other| other != first) {
                refuse!("the row says both in and out");
            }
            return Ok(first);
        }

        if self.header.has(&[CsvColumn::Direction, CsvColumn::IsEgress]) {
            refuse!("the direction is missing");
        }
        match (self.cell(CsvColumn::Source), self.cell(CsvColumn::Destination)) {
            (Some(_), None) => Ok(Direction::In),
            (None, Some(_)) => Ok(Direction::Out),
            _ => refuse!("the direction is missing; add a direction column"),
        }
    }

    /// The source or the destination, whichever is the peer. The other end can only be the whole group.
    fn side(&self, direction: Direction) -> Result<Option<&'a str>, Problem> {
        let (far, near) =
            direction.pick((CsvColumn::Source, CsvColumn::Destination), (CsvColumn::Destination, CsvColumn::Source));
        if !self.header.has(&[far, CsvColumn::Peer]) {
            return Ok(self.cell(near));
        }
        let is_group = |cell: &&str| {
            let mut names =
                [CsvColumn::GroupId, CsvColumn::GroupName].into_iter().filter_map(|column| self.cell(column));
            is_among(cell, "any all self * - n/a 0.0.0.0/0") || names.any(|name| name.eq_ignore_ascii_case(cell))
        };
        match self.cell(near).filter(|cell| !is_group(cell)) {
            None => Ok(self.cell(far)),
            Some(cell) => refuse!(
                "the {} of an {} rule is always the group itself, so it cannot be {cell}",
                direction.pick("destination", "source"),
                direction.adjective()
            ),
        }
    }

    /// A cell without the dashes and decimals that a spreadsheet puts in.
    fn number_text(&self, column: CsvColumn) -> Option<String> {
        let text = self.cell(column)?.replace('–', "-").replace(" - ", "-");
        Some(text.trim_end_matches(".0").to_owned())
    }

    /// The ports, or the ICMP type and code, as a rule line writes them.
    fn ports_text(&self, protocol: Option<Traffic>) -> Result<Option<String>, Problem> {
        let ports = self.number_text(CsvColumn::Ports);
        let from = self.number_text(CsvColumn::FromPort);
        let to = self.number_text(CsvColumn::ToPort);
        if ports.is_some() && (from.is_some() || to.is_some()) {
            refuse!("the row has both a port and a from or to port; keep one");
        }
        let is_icmp = matches!(protocol, Some(Traffic::Icmp(_) | Traffic::IcmpV6(_)));
        match (from, to) {
            (None, Some(_)) => refuse!("the row has a to port but no from port"),
            (Some(from), Some(to)) if is_icmp => Ok(Some(format!("{from}/{to}"))),
            (Some(from), Some(to)) if from != to => Ok(Some(format!("{from}-{to}"))),
            (from, _) => Ok(ports.or(from)),
        }
    }

    fn traffic(&self) -> Result<Traffic, Problem> {
        let protocol_text =
            self.number_text(CsvColumn::Protocol).map(|name| name.to_lowercase().replace("all traffic", "all"));
        let service = self.cell(CsvColumn::Service).filter(|cell| parse_direction(cell).is_none());
        let Some(word) = protocol_text.as_deref().or(service) else { refuse!("the protocol is missing") };
        let protocol = Traffic::named_protocol(word);
        let ports = self.ports_text(protocol)?;

        let Some(protocol) = protocol else {
            // The word names a service, such as ssh, which has its own ports.
            let named = traffic_syntax::parse(word)?;
            if let Some(ports) = ports
                && named.ports() != Some(traffic_syntax::parse_ports(&ports)?)
            {
                refuse!("{word} is {named}, but the row says port {ports}");
            }
            return Ok(named);
        };

        let traffic = traffic_syntax::narrowed(protocol, ports.as_deref())?;
        if let Some(service) = service
            && let Ok(named) = traffic_syntax::parse(service)
            && contradicts(named, traffic)
        {
            refuse!("the row says both {service} and {traffic}; start a column's name with # if it is only a label");
        }
        Ok(traffic)
    }
}
