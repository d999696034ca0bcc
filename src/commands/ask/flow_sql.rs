//! `flows sql`: a query for Athena that sums up flow logs. It needs no account.

use clap::Args;
use jiff::SignedDuration;

use super::Question;
use crate::commands::{CommandResult, Exit, Reply};
use crate::model::time::parse_duration;
use crate::present::{json, plain};
use crate::store::flows::{Layout, Partitions, TableName, reduction};
use crate::workflow::Sites;
use crate::workflow::flows::second_before;

#[derive(Debug, Args)]
pub struct SqlArgs {
    /// DATABASE.TABLE
    #[arg(value_parser = TableName::parse)]
    table: TableName,
    /// How far back to read, such as 30d
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    since: Option<SignedDuration>,
    /// The table's columns, if it lacks some of those in Athena's manual
    #[arg(long, value_name = "FIELDS", value_parser = Layout::parse)]
    format: Option<Layout>,
    /// The table's partition keys, which --since names: such as day or year,month,day, or none
    #[arg(long, value_name = "KEYS", value_parser = Partitions::parse, default_value = "date")]
    partitions: Partitions,
}

impl Question for SqlArgs {
    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let first_second = self.since.map(|since| second_before(sites.now(), since));
        let sql = reduction(&self.table, self.format.as_ref(), &self.partitions, first_second, None);
        reply.title = "The query for Athena".to_owned();
        reply.text(sql.lines().map(plain).collect());
        reply.json(|| json::FlowsQuery { sql: &sql });
        Ok(Exit::Done)
    }
}
