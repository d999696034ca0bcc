//! The partitions of an Athena table. A query that names none scans the whole table, and is billed for that.

use jiff::civil::Date;

use crate::model::{Problem, Site, refuse};

/// The names that AWS's own examples give to a partition with a whole date.
const DATE_KEYS: [&str; 6] = ["date", "day", "dt", "timestamp", "datehour", "logdate"];
const ACCOUNT_KEYS: [&str; 4] = ["awsaccountid", "accountid", "account", "accid"];
const REGION_KEYS: [&str; 2] = ["awsregion", "region"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partitions(pub Vec<PartitionKey>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionKey {
    pub name: String,
    /// For a key with partition projection, its pattern, such as `yyyy/MM/dd`.
    pub pattern: Option<String>,
}

impl PartitionKey {
    fn is(&self, names: &[&str]) -> bool {
        names.contains(&self.name.to_lowercase().replace(['-', '_'], "").as_str())
    }

    fn quoted(&self) -> String {
        format!("\"{}\"", self.name.replace('"', "\"\""))
    }
}

impl Partitions {
    /// Those of the table in Athena's manual.
    pub fn documented() -> Self {
        Self(vec![PartitionKey { name: "date".to_owned(), pattern: None }])
    }

    /// Names with commas between them, or `none`.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        if text == "none" {
            return Ok(Self(Vec::new()));
        }
        let keys = text.split(',').map(|name| PartitionKey { name: name.trim().to_owned(), pattern: None });
        let partitions = Self(keys.collect());
        if !partitions.is_by_date() {
            refuse!("none of these is a date; write date, day, dt or year,month,day, or write none");
        }
        Ok(partitions)
    }

    pub fn is_by_date(&self) -> bool {
        self.since(Date::default()).is_some()
    }

    fn key(&self, names: &[&str]) -> Option<&PartitionKey> {
        self.0.iter().find(|key| key.is(names))
    }

    /// The condition for the partitions of that day and later.
    pub(super) fn since(&self, day: Date) -> Option<String> {
        if let Some(year) = self.key(&["year"]) {
            let parts = [Some(year), self.key(&["month"]), self.key(&["day"])].into_iter().map_while(|key| key);
            let weighted = parts.zip([(10_000, day.year()), (100, day.month().into()), (1, day.day().into())]);
            let mut terms = Vec::new();
            let mut least = 0;
            for (key, (weight, value)) in weighted {
                terms.push(format!("CAST({} AS integer) * {weight}", key.quoted()));
                least += i32::from(value) * weight;
            }
            return Some(format!("{} >= {least}", terms.join(" + ")));
        }
        let key = self.key(&DATE_KEYS)?;
        let separator = ["/", "-", ""].into_iter().find(|separator| {
            key.pattern.as_ref().is_some_and(|pattern| pattern.starts_with(&["yyyy", "MM", "dd"].join(separator)))
        });
        Some(match separator {
            Some(separator) => format!("{} >= '{}'", key.quoted(), day.strftime(&["%Y", "%m", "%d"].join(separator))),
            // This holds for a date, and for text with either separator.
            None => format!(
                "replace(replace(CAST({} AS varchar), '/', ''), '-', '') >= '{}'",
                key.quoted(),
                day.strftime("%Y%m%d")
            ),
        })
    }

    pub(super) fn of_site(&self, site: &Site) -> Vec<String> {
        let keys = [(self.key(&ACCOUNT_KEYS), site.account.as_str()), (self.key(&REGION_KEYS), &site.region)];
        let condition = |(key, value): (Option<&PartitionKey>, &str)| {
            Some(format!("CAST({} AS varchar) = '{}'", key?.quoted(), value.replace('\'', "''")))
        };
        keys.into_iter().filter_map(condition).collect()
    }
}
