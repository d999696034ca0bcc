//! What each column means. One that could change a row's meaning is honoured or refused, and never passed over.

use csv::StringRecord;

use super::FORMULA_STARTS;
use crate::model::{GroupId, PeerSpec, PrefixListId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    GroupId,
    GroupName,
    GroupDescription,
    Vpc,
    Region,
    Account,
    RuleId,
    Action,
    /// The same, but it may be empty.
    Status,
    Enabled,
    Direction,
    IsEgress,
    Protocol,
    Service,
    Ports,
    FromPort,
    ToPort,
    Peer,
    IsSelf,
    Source,
    Destination,
    RuleDescription,
    Description,
    Expires,
}

/// Header names, without case, spaces or punctuation.
const NAMES: [(Column, &str); 24] = [
    (Column::GroupId, "groupid securitygroupid sgid"),
    (Column::GroupName, "groupname group securitygroup securitygroupname sg sgname"),
    (Column::GroupDescription, "groupdescription securitygroupdescription sgdescription"),
    (Column::Vpc, "vpc vpcid vpcname"),
    (Column::Region, "region awsregion"),
    (Column::Account, "accountid awsaccountid"),
    (Column::RuleId, "ruleid securitygroupruleid"),
    (Column::Action, "action ruleaction op operation"),
    (Column::Status, "state status staged ensure effect"),
    (Column::Enabled, "enabled active approved"),
    (Column::Direction, "direction dir inout"),
    (Column::IsEgress, "isegress egress"),
    (Column::Protocol, "protocol proto ipprotocol"),
    (Column::Service, "service type traffic"),
    (Column::Ports, "port ports portrange"),
    (Column::FromPort, "fromport portfrom startport"),
    (Column::ToPort, "toport portto endport"),
    (
        Column::Peer,
        "peer cidr cidrs cidrip cidrblock cidrblocks ipv6cidrblocks cidripv4 cidripv6 iprange ipranges ipv6ranges ip \
         address prefixlistid prefixlistids referencedgroupid referencedsecuritygroupid sourcesecuritygroupid \
         useridgrouppairs sourcedestination",
    ),
    (Column::IsSelf, "self"),
    (Column::Source, "source sourcecidr src"),
    (Column::Destination, "destination destinationcidr dest"),
    (Column::RuleDescription, "ruledescription"),
    (Column::Description, "description desc"),
    (Column::Expires, "expires expiry expiresat"),
];

/// A column with one of these words in its name is the user's own, unless its name also has one of those below.
const HARMLESS: &str = "ticket jira owner note notes comment comments reason justification by contact email team arn";
/// One with one of these says whether the row counts.
const VERDICT_NAMES: &str = "status state approval approved decision verdict needed required";
/// One with one of these says something about the rule.
const TELLING_NAMES: &str = "action end enable enabled disable disabled inactive delete deleted remove \
    removed revoke deny denied allow allowed keep skip ignore exclude except mode exact until ttl duration lifetime \
    expire expires expiry expired expiration temporary valid port ports protocol cidr cidrs ip ips ipv4 ipv6 prefix \
    icmp source src destination dst dest peer direction inbound outbound ingress egress region account vpc";
/// And so does one that holds an address, an ID or one of these.
const TELLING_CELLS: &str = "deny denied declined drop reject rejected block blocked disabled inactive absent expired";
/// These count in the middle of a cell too.
const TELLING_WORDS: &str = "remove removed delete deleted revoke revoked";
/// These only say that the row counts.
pub const AGREEING: &str = "allow permit accept keep existing active enabled approved done implemented yes true";

pub fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

fn squeezed(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
}

/// Splits at punctuation, and where a capital follows a small letter.
fn has_word_among(name: &str, words: &str) -> bool {
    let starts_word = |(before, own): (char, char)| before.is_lowercase() && own.is_uppercase();
    let pairs = " ".chars().chain(name.chars()).zip(name.chars());
    let spaced: String = pairs.flat_map(|pair| starts_word(pair).then_some(' ').into_iter().chain([pair.1])).collect();
    spaced.split(|c: char| !c.is_alphanumeric()).any(|word| is_among(word, words))
}

/// With an address or an ID, that is. A name could be any word.
pub fn starts_with_peer(text: &str) -> bool {
    let first = text.split([',', ';', ' ', '"', '\n', '[']).find(|word| !word.is_empty()).unwrap_or_default();
    PeerSpec::parse_net(first).is_ok() || GroupId::parse(first).is_some() || PrefixListId::parse(first).is_some()
}

fn is_telling(cell: &str) -> bool {
    starts_with_peer(cell)
        || is_among(cell, TELLING_CELLS)
        || has_word_among(cell, TELLING_WORDS)
        || cell.contains(crate::model::EXPIRES_TAG)
}

pub struct Header {
    pub names: StringRecord,
    columns: Vec<Option<Column>>,
}

impl Header {
    pub fn of(names: StringRecord) -> Self {
        let column = |name: &str| {
            let word = squeezed(name);
            NAMES
                .iter()
                .find(|(_, known)| !name.trim().starts_with('#') && is_among(&word, known))
                .map(|(column, _)| *column)
        };
        // Only where a comment sign starts the whole line is it no part of the first name.
        let names: StringRecord = names
            .iter()
            .enumerate()
            .map(|(index, name)| match name.strip_prefix("# ") {
                Some(rest) if index == 0 => rest,
                _ => name,
            })
            .collect();
        let mut header = Self { columns: names.iter().map(column).collect(), names };
        // A listing of groups has it between the name and the VPC.
        let is_among_groups = header.position(&[Column::Description]).zip(header.position(&[Column::Vpc]));
        if header.has(&[Column::RuleDescription])
            || (header.describes_early() && is_among_groups.is_some_and(|(description, vpc)| description + 1 == vpc))
        {
            let plain = header.columns.iter_mut().flatten().filter(|column| **column == Column::Description);
            for column in plain {
                *column = Column::GroupDescription;
            }
        }
        header
    }

    pub fn known(&self) -> usize {
        self.columns.iter().flatten().count()
    }

    fn position(&self, wanted: &[Column]) -> Option<usize> {
        self.columns.iter().position(|column| column.is_some_and(|column| wanted.contains(&column)))
    }

    pub fn has(&self, columns: &[Column]) -> bool {
        self.position(columns).is_some()
    }

    /// Whether `description` follows the group and comes before all of the rule, so that it may be the group's.
    pub fn describes_early(&self) -> bool {
        use Column::*;
        let rule = [Direction, IsEgress, Protocol, Service, Ports, FromPort, Peer, Source, Destination, RuleId];
        let places = [&[GroupId, GroupName][..], &[Description], &rule].map(|columns| self.position(columns));
        places.iter().all(Option::is_some) && places.is_sorted()
    }

    /// What keeps the columns from describing rules beyond doubt.
    pub fn faults(&self) -> Vec<String> {
        use Column::*;
        if self.names.iter().any(|name| squeezed(name) == "inboundrulescount") {
            return vec!["this export lists groups and holds no rules; export the rules instead".to_owned()];
        }
        let needs: [(&[Column], &str); 4] = [
            (&[GroupId, GroupName], "group_id or group_name"),
            (&[Direction, IsEgress, Source, Destination, Service], "direction"),
            (&[Protocol, Service], "protocol"),
            (&[Peer, Source, Destination, IsSelf], "peer, source or cidr"),
        ];
        let lacking = needs.iter().filter(|(columns, _)| !self.has(columns));
        let mut faults: Vec<String> = lacking.map(|(_, name)| format!("the header has no column {name}")).collect();
        for (index, (name, column)) in self.names.iter().zip(&self.columns).enumerate() {
            let word = squeezed(name);
            let is_typo =
                |known: &&str| known.len() > 5 && word.len() < 30 && strsim::damerau_levenshtein(&word, known) == 1;
            let mut unused =
                NAMES.iter().filter(|(column, _)| !self.has(&[*column])).flat_map(|(_, known)| known.split(' '));
            match (column, unused.find(is_typo)) {
                (None, Some(meant)) if !self.is_harmless(index) => {
                    faults.push(format!("the column {name} is unknown; did you mean {meant}?"))
                }
                (Some(Peer | Action | Status | Enabled | GroupDescription | Vpc), _) => {}
                (Some(column), _) if self.columns[..index].contains(&Some(*column)) => {
                    faults.push(format!("{name} repeats another column"))
                }
                _ => {}
            }
        }
        faults
    }

    fn is_harmless(&self, index: usize) -> bool {
        let name = self.names[index].trim();
        name.starts_with('#') || (has_word_among(name, HARMLESS) && Subject::of(name) == Subject::Unknown)
    }

    /// The columns that sgtui does not know, and cannot tell to be harmless by their names.
    pub fn strangers(&self) -> Vec<Stranger> {
        let unknown =
            (0..self.columns.len()).filter(|index| self.columns[*index].is_none() && !self.is_harmless(*index));
        unknown.map(|index| Stranger { index, subject: Subject::of(&self.names[index]) }).collect()
    }

    /// For messages.
    pub fn label(&self, index: usize) -> String {
        Some(self.names[index].trim())
            .filter(|name| !name.is_empty())
            .map_or(format!("number {}", index + 1), str::to_owned)
    }

    /// Each with its column's place, empty ones too.
    pub fn all_cells<'a>(&'a self, record: &'a StringRecord, column: Column) -> impl Iterator<Item = (usize, &'a str)> {
        let own = self.columns.iter().enumerate().filter(move |(_, own)| **own == Some(column));
        own.map(|(index, _)| {
            let cell = record.get(index).unwrap_or_default().trim();
            (index, cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(cell))
        })
    }

    pub fn cells<'a>(&'a self, record: &'a StringRecord, column: Column) -> impl Iterator<Item = &'a str> {
        self.all_cells(record, column).map(|(_, cell)| cell).filter(|cell| !cell.is_empty())
    }
}

/// What an unknown column is about, going by its name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Rule,
    Verdict,
    Unknown,
}

impl Subject {
    fn of(name: &str) -> Self {
        if has_word_among(name, TELLING_NAMES) {
            Self::Rule
        } else if has_word_among(name, VERDICT_NAMES) && !has_word_among(name, "by on at date") {
            Self::Verdict
        } else {
            Self::Unknown
        }
    }
}

pub struct Stranger {
    pub index: usize,
    subject: Subject,
}

impl Stranger {
    pub fn could_matter(&self, record: &StringRecord) -> bool {
        let cell = record.get(self.index).unwrap_or_default().trim();
        match self.subject {
            _ if cell.is_empty() => false,
            Subject::Rule => true,
            Subject::Verdict => !is_among(cell, AGREEING),
            Subject::Unknown => is_telling(cell),
        }
    }
}
