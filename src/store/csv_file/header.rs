//! What each column means. A column that could change a row's meaning is honoured or refused, and never ignored.

use csv::StringRecord;

use super::FORMULA_STARTS;
use crate::model::{GroupId, PeerSpec, PrefixListId};

/// The columns that sgtui understands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CsvColumn {
    GroupId,
    GroupName,
    GroupDescription,
    Vpc,
    Region,
    Account,
    RuleId,
    Action,
    /// Like `Action`, but its cells may be empty.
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
const NAMES: [(CsvColumn, &str); 24] = [
    (CsvColumn::GroupId, "groupid securitygroupid sgid"),
    (CsvColumn::GroupName, "groupname group securitygroup securitygroupname sg sgname"),
    (CsvColumn::GroupDescription, "groupdescription securitygroupdescription sgdescription"),
    (CsvColumn::Vpc, "vpc vpcid vpcname"),
    (CsvColumn::Region, "region awsregion"),
    (CsvColumn::Account, "accountid awsaccountid"),
    (CsvColumn::RuleId, "ruleid securitygroupruleid"),
    (CsvColumn::Action, "action ruleaction op operation"),
    (CsvColumn::Status, "state status staged ensure effect"),
    (CsvColumn::Enabled, "enabled active approved"),
    (CsvColumn::Direction, "direction dir inout"),
    (CsvColumn::IsEgress, "isegress egress"),
    (CsvColumn::Protocol, "protocol proto ipprotocol"),
    (CsvColumn::Service, "service type traffic"),
    (CsvColumn::Ports, "port ports portrange"),
    (CsvColumn::FromPort, "fromport portfrom startport"),
    (CsvColumn::ToPort, "toport portto endport"),
    (
        CsvColumn::Peer,
        "peer cidr cidrs cidrip cidrblock cidrblocks ipv6cidrblocks cidripv4 cidripv6 iprange ipranges ipv6ranges ip \
         address prefixlistid prefixlistids referencedgroupid referencedsecuritygroupid sourcesecuritygroupid \
         useridgrouppairs sourcedestination",
    ),
    (CsvColumn::IsSelf, "self"),
    (CsvColumn::Source, "source sourcecidr src"),
    (CsvColumn::Destination, "destination destinationcidr dest"),
    (CsvColumn::RuleDescription, "ruledescription"),
    (CsvColumn::Description, "description desc"),
    (CsvColumn::Expires, "expires expiry expiresat"),
];

/// A column with one of these words in its name is the user's own, unless the name also has a word from `VERDICT_NAMES`
/// or `RULE_NAMES`.
const HARMLESS: &str = "ticket jira owner note notes comment comments reason justification by contact email team arn";
/// A column with one of these words in its name says whether the row counts.
const VERDICT_NAMES: &str = "status state approval approved decision verdict needed required";
/// A column with one of these words in its name says something about the rule.
const RULE_NAMES: &str = "action end enable enabled disable disabled inactive delete deleted remove \
    removed revoke deny denied allow allowed keep skip ignore exclude except mode exact until ttl duration lifetime \
    expire expires expiry expired expiration temporary valid port ports protocol cidr cidrs ip ips ipv4 ipv6 prefix \
    icmp source src destination dst dest peer direction inbound outbound ingress egress region account vpc";
/// A cell that is one of these words says something about the rule, whatever its column is called.
const SIGNIFICANT_CELLS: &str =
    "deny denied declined drop reject rejected block blocked disabled inactive absent expired";
/// Like `SIGNIFICANT_CELLS`, but these words count anywhere in a cell.
const SIGNIFICANT_WORDS: &str = "remove removed delete deleted revoke revoked";
/// These only say that the row counts.
pub const AGREEING: &str = "allow permit accept keep existing active enabled approved done implemented yes true";

pub fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

fn normalized(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
}

/// Splits at punctuation, and where a capital follows a small letter.
fn has_word_among(name: &str, words: &str) -> bool {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if previous.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(letter);
        previous = letter;
    }
    spaced.split(|c: char| !c.is_alphanumeric()).any(|word| is_among(word, words))
}

/// Whether the text starts with an address or an ID. Names do not count, since any word could be one.
pub fn starts_with_peer(text: &str) -> bool {
    let first = text.split([',', ';', ' ', '"', '\n', '[']).find(|word| !word.is_empty()).unwrap_or_default();
    PeerSpec::parse_net(first).is_ok() || GroupId::parse(first).is_some() || PrefixListId::parse(first).is_some()
}

fn is_significant(cell: &str) -> bool {
    starts_with_peer(cell)
        || is_among(cell, SIGNIFICANT_CELLS)
        || has_word_among(cell, SIGNIFICANT_WORDS)
        || cell.contains(crate::model::EXPIRES_TAG)
}

/// The header row, and the meaning of each of its columns.
pub struct CsvHeader {
    pub names: StringRecord,
    columns: Vec<Option<CsvColumn>>,
}

/// A name that starts with `#` is commented out.
fn column_named(name: &str) -> Option<CsvColumn> {
    if name.trim().starts_with('#') {
        return None;
    }
    let word = normalized(name);
    NAMES.iter().find(|(_, known)| is_among(&word, known)).map(|(column, _)| *column)
}

impl CsvHeader {
    pub fn of(names: StringRecord) -> Self {
        // Only where a comment sign starts the whole line is it no part of the first name.
        let names: StringRecord = names
            .iter()
            .enumerate()
            .map(|(index, name)| match name.strip_prefix("# ") {
                Some(rest) if index == 0 => rest,
                _ => name,
            })
            .collect();
        let mut header = Self { columns: names.iter().map(column_named).collect(), names };

        if header.has(&[CsvColumn::RuleDescription]) || header.is_like_a_group_listing() {
            let plain = header.columns.iter_mut().flatten().filter(|column| **column == CsvColumn::Description);
            for column in plain {
                *column = CsvColumn::GroupDescription;
            }
        }
        header
    }

    /// A listing of groups has the group's description between its name and its VPC.
    fn is_like_a_group_listing(&self) -> bool {
        let Some(description) = self.position(&[CsvColumn::Description]) else { return false };
        self.describes_early() && self.position(&[CsvColumn::Vpc]) == Some(description + 1)
    }

    pub fn known(&self) -> usize {
        self.columns.iter().flatten().count()
    }

    fn position(&self, wanted: &[CsvColumn]) -> Option<usize> {
        self.columns.iter().position(|column| column.is_some_and(|column| wanted.contains(&column)))
    }

    pub fn has(&self, columns: &[CsvColumn]) -> bool {
        self.position(columns).is_some()
    }

    /// Whether `description` follows the group and comes before all of the rule, so that it may be the group's.
    pub fn describes_early(&self) -> bool {
        use CsvColumn::*;
        let rule = [Direction, IsEgress, Protocol, Service, Ports, FromPort, Peer, Source, Destination, RuleId];
        let places = [&[GroupId, GroupName][..], &[Description], &rule].map(|columns| self.position(columns));
        places.iter().all(Option::is_some) && places.is_sorted()
    }

    /// What keeps the columns from describing rules beyond doubt.
    pub fn faults(&self) -> Vec<String> {
        use CsvColumn::*;
        if self.names.iter().any(|name| normalized(name) == "inboundrulescount") {
            return vec!["this export lists groups and holds no rules; export the rules instead".to_owned()];
        }
        let needs: [(&[CsvColumn], &str); 4] = [
            (&[GroupId, GroupName], "group_id or group_name"),
            (&[Direction, IsEgress, Source, Destination, Service], "direction"),
            (&[Protocol, Service], "protocol"),
            (&[Peer, Source, Destination, IsSelf], "peer, source or cidr"),
        ];
        let lacking = needs.iter().filter(|(columns, _)| !self.has(columns));
        let mut faults: Vec<String> = lacking.map(|(_, name)| format!("the header has no column {name}")).collect();

        for (index, (name, column)) in self.names.iter().zip(&self.columns).enumerate() {
            match (column, self.intended_name(name)) {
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

    /// The name of a missing column that is one typing mistake away from `name`.
    fn intended_name(&self, name: &str) -> Option<&'static str> {
        let word = normalized(name);
        let is_typo =
            |known: &&str| known.len() > 5 && word.len() < 30 && strsim::damerau_levenshtein(&word, known) == 1;
        let missing = NAMES.iter().filter(|(column, _)| !self.has(&[*column]));
        missing.flat_map(|(_, known)| known.split(' ')).find(is_typo)
    }

    fn is_harmless(&self, index: usize) -> bool {
        let name = self.names[index].trim();
        name.starts_with('#') || (has_word_among(name, HARMLESS) && ColumnTopic::of(name) == ColumnTopic::Unknown)
    }

    /// The columns that sgtui does not know, and cannot tell to be harmless by their names.
    pub fn unknown_columns(&self) -> Vec<UnknownColumn> {
        let unknown =
            (0..self.columns.len()).filter(|index| self.columns[*index].is_none() && !self.is_harmless(*index));
        unknown.map(|index| UnknownColumn { index, topic: ColumnTopic::of(&self.names[index]) }).collect()
    }

    /// The name of a column for messages, or its number if it has no name.
    pub fn label(&self, index: usize) -> String {
        let name = self.names[index].trim();
        if name.is_empty() { format!("number {}", index + 1) } else { name.to_owned() }
    }

    /// The row's cells in every column of this kind, empty ones too, each with its index.
    pub fn all_cells<'a>(
        &'a self,
        record: &'a StringRecord,
        column: CsvColumn,
    ) -> impl Iterator<Item = (usize, &'a str)> {
        let own = self.columns.iter().enumerate().filter(move |(_, own)| **own == Some(column));
        own.map(|(index, _)| {
            let cell = record.get(index).unwrap_or_default().trim();
            match cell.strip_prefix('\'') {
                // The export put this quote there, so that a spreadsheet would not run the cell.
                Some(rest) if rest.starts_with(FORMULA_STARTS) => (index, rest),
                _ => (index, cell),
            }
        })
    }

    pub fn cells<'a>(&'a self, record: &'a StringRecord, column: CsvColumn) -> impl Iterator<Item = &'a str> {
        self.all_cells(record, column).map(|(_, cell)| cell).filter(|cell| !cell.is_empty())
    }
}

/// What an unknown column is about, going by its name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ColumnTopic {
    Rule,
    Verdict,
    Unknown,
}

impl ColumnTopic {
    fn of(name: &str) -> Self {
        if has_word_among(name, RULE_NAMES) {
            Self::Rule
        } else if has_word_among(name, VERDICT_NAMES) && !has_word_among(name, "by on at date") {
            Self::Verdict
        } else {
            Self::Unknown
        }
    }
}

/// A column that sgtui does not know, and that may matter.
pub struct UnknownColumn {
    pub index: usize,
    topic: ColumnTopic,
}

impl UnknownColumn {
    pub fn could_matter(&self, record: &StringRecord) -> bool {
        let cell = record.get(self.index).unwrap_or_default().trim();
        match self.topic {
            _ if cell.is_empty() => false,
            ColumnTopic::Rule => true,
            ColumnTopic::Verdict => !is_among(cell, AGREEING),
            ColumnTopic::Unknown => is_significant(cell),
        }
    }
}
