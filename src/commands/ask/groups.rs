//! `groups`: the groups that match a query.

use clap::Args;

use super::Question;
use super::search::Search;
use crate::commands::record::record;
use crate::commands::table::Width::{Name, Number, Spare};
use crate::commands::table::{Caption, Column, RowSubject, TableRow};
use crate::commands::{CommandResult, Reply};
use crate::model::{AccountId, Direction, Group, SiteName};
use crate::present::{Line, Tone, line, name, plain};
use crate::workflow::{SiteData, Sites};

#[derive(Debug, Args)]
pub struct GroupsArgs {
    /// Terms that must all hold for one rule, such as port:22 is:world
    query: Vec<String>,
}

impl Question for GroupsArgs {
    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let search = Search::read_to_list(sites, &self.query, reply).await?;
        reply.caveats(search.unknown_names());
        let caption = Caption::new("Groups", search.no_match("group"));
        search.with_matches(|matches| {
            let rows = matches.map(|found| GroupRow { site: found.site, group: found.group });
            reply.table(search.data.spread, caption, rows);
        });
        Ok(search.finish(reply))
    }
}

struct GroupRow<'a> {
    site: &'a SiteData,
    group: &'a Group,
}

record!(GroupRecord<'a> {
    group_id: &'a str,
    group_name: &'a str,
    vpc_id: Option<&'a str>,
    owner_id: Option<&'a str>,
    description: &'a str,
    inbound_rules: Option<usize>,
    outbound_rules: Option<usize>,
    managed_by: Option<String>,
    region: Option<&'a str>,
    account_id: Option<&'a str>,
    profile: Option<&'a str>,
});

impl<'a> TableRow for GroupRow<'a> {
    const COLUMNS: &'static [Column] = &[
        Column("NAME", Name),
        Column("ID", Spare),
        Column("VPC", Name),
        Column("IN", Number),
        Column("OUT", Number),
        Column("DESCRIPTION", Spare),
        Column("MANAGED BY", Spare),
    ];

    type Record = GroupRecord<'a>;

    fn site(&self) -> &SiteName {
        &self.site.name
    }

    fn cells(&self) -> Vec<Line> {
        let group = self.group;
        let rule_count = |direction| match group.rule_count(direction) {
            Some(rules) => plain(rules.to_string()),
            None => plain("?"),
        };
        vec![
            name(Tone::Plain, &group.name),
            line(Tone::Dim, group.id.as_str()),
            name(Tone::Plain, self.site.snapshot.vpc_label(group)),
            rule_count(Direction::In),
            rule_count(Direction::Out),
            plain(&group.description),
            line(Tone::Dim, group.automation().unwrap_or_default()),
        ]
    }

    fn record(&self) -> GroupRecord<'a> {
        let group = self.group;
        let snapshot = &self.site.snapshot;
        GroupRecord {
            group_id: group.id.as_str(),
            group_name: &group.name,
            vpc_id: group.vpc.as_ref().map(|vpc| vpc.as_str()),
            owner_id: group.owner.as_ref().map(|owner| owner.as_str()),
            description: &group.description,
            inbound_rules: group.rule_count(Direction::In),
            outbound_rules: group.rule_count(Direction::Out),
            managed_by: group.automation(),
            region: snapshot.region.as_deref(),
            account_id: snapshot.account.as_ref().map(AccountId::as_str),
            profile: self.site.name.profile.as_deref(),
        }
    }

    fn subject(&self) -> RowSubject {
        RowSubject::Group(self.group.id.clone())
    }
}
