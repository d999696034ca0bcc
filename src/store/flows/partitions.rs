//! The partitions of an Athena table. A query that names none scans the whole table, and is billed for that.

use jiff::civil::Date;

use crate::model::{Problem, Site, refuse};

/// The names that AWS's own examples give to a partition with a whole date.
const DATE_KEYS: [&str; 6] = ["date", "day", "dt", "timestamp", "datehour", "logdate"];
const ACCOUNT_KEYS: [&str; 4] = ["awsaccountid", "accountid", "account", "accid"];
const REGION_KEYS: [&str; 2] = ["awsregion", "region"];

/// The partition keys of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partitions(pub Vec<PartitionKey>);

/// A column by which a table is partitioned.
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
            refuse!("none of these keys is a date. Give date, day, dt or year,month,day, or give none");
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
            return Some(self.since_by_year(year, day));
        }
        let key = self.key(&DATE_KEYS)?;
        let pattern = key.pattern.as_deref().unwrap_or_default();
        let is_in_pattern = |separator: &&str| pattern.starts_with(&["yyyy", "MM", "dd"].join(separator));
        let separator = ["/", "-", ""].into_iter().find(is_in_pattern);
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

    /// Compares the date as the number `yyyymmdd`, leaving out the parts for which the table has no key.
    fn since_by_year(&self, year: &PartitionKey, day: Date) -> String {
        let parts = [
            (Some(year), 10_000, i32::from(day.year())),
            (self.key(&["month"]), 100, i32::from(day.month())),
            (self.key(&["day"]), 1, i32::from(day.day())),
        ];
        let mut terms = Vec::new();
        let mut least = 0;
        for (key, weight, value) in parts {
            let Some(key) = key else { break };
            terms.push(format!("CAST({} AS integer) * {weight}", key.quoted()));
            least += value * weight;
        }
        format!("{} >= {least}", terms.join(" + "))
    }

    /// The conditions for the partitions of one account and region.
    pub(super) fn of_site(&self, site: &Site) -> Vec<String> {
        let keys = [(self.key(&ACCOUNT_KEYS), site.account.as_str()), (self.key(&REGION_KEYS), &site.region)];
        let mut conditions = Vec::new();
        for (key, value) in keys {
            if let Some(key) = key {
                conditions.push(format!("CAST({} AS varchar) = '{}'", key.quoted(), value.replace('\'', "''")));
            }
        }
        conditions
    }
}
