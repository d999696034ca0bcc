//! `exposed`: what the internet can really reach.

use clap::Args;

use super::search::Search;
use super::{Question, all_clear_unless};
use crate::analysis::query::{Candidate, Matcher};
use crate::analysis::reach::exposed::{Opening, openings};
use crate::analysis::unknown;
use crate::commands::record::record;
use crate::commands::table::Width::{Name, ShellOnly, Spare, Text, Whole};
use crate::commands::table::{Caption, Column, RowSubject, TableRow};
use crate::commands::{CommandResult, Exit, Reply};
use crate::engine::{ReadSet, RowId};
use crate::model::{Dataset, FailureKind, SiteName, Snapshot};
use crate::present::{Line, Tone, line, name, plain};
use crate::workflow::{SiteData, Sites};

#[derive(Debug, Args)]
pub struct ExposedArgs {
    /// Only what is let in by the rules that match, such as port:22 is:world
    query: Vec<String>,
    /// Exit with 5 if anything is exposed, or may be
    #[arg(long)]
    exit_code: bool,
}

impl Question for ExposedArgs {
    const DOING: &'static str = "Following paths";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let read_set = ReadSet::rules().with(Dataset::EXPOSURE).with([Dataset::WorkloadNames]);
        let search = Search::read(sites, &self.query, read_set, reply).await?;
        reply.caveats(search.unknown_names());
        let unmatched =
            search.unmatched_text().map(|text| format!("no group, rule or interface here is called {text}"));
        reply.caveats(unmatched.clone());
        let matchers = search.matchers();

        let mut rows = Vec::new();
        for (site, matcher) in search.data.sites.iter().zip(&matchers) {
            let mut found = openings(&site.snapshot, &site.review_context);
            found.retain(|opening| self.query.is_empty() || matches(opening, matcher, &site.snapshot));
            let mut found: Vec<_> = found.into_iter().map(|opening| OpeningRow::new(site, opening)).collect();
            found.sort_by(|a, b| a.rank().cmp(&b.rank()));
            rows.extend(found);
        }
        let is_any_exposed = !rows.is_empty();
        let doubt = search.data.sites.iter().find_map(|site| unknown::exposure(&site.snapshot));
        if is_any_exposed {
            reply.caveats(doubt.iter().map(|doubt| format!("more may be exposed, because {doubt}")));
        }
        let if_empty = match &doubt {
            Some(doubt) => format!("sgtui cannot tell what the internet can reach, because {doubt}."),
            None if self.query.is_empty() && search.data.missed.is_empty() => {
                "The internet can reach nothing here.".to_owned()
            }
            None => search.no_match("exposed interface"),
        };
        reply.table(search.data.spread, Caption::new("What the internet can reach", if_empty), rows);

        match search.finish(reply) {
            Exit::Done if self.exit_code && is_any_exposed => Ok(Exit::Differences),
            Exit::Done if self.exit_code => {
                let mistyped = search.unknown_names().into_iter().next();
                all_clear_unless(mistyped.or(unmatched), FailureKind::Refused)?;
                let is_offline = sites.options.source.is_snapshot();
                all_clear_unless(doubt, if is_offline { FailureKind::Refused } else { FailureKind::Failed })
            }
            exit => Ok(exit),
        }
    }
}

/// The query is asked of the rule, narrowed to the traffic that really comes in and to who may send it.
fn matches(opening: &Opening, matcher: &Matcher, snapshot: &Snapshot) -> bool {
    // What no rule explains could match any query.
    let Some((group, live)) = opening.rule.as_ref().and_then(|(group, rule)| {
        let group = snapshot.group(group)?;
        Some((group, group.rule(rule)?))
    }) else {
        return true;
    };
    let mut rule = live.rule.clone();
    rule.key.traffic = opening.traffic;
    rule.key.peer = opening.peer.clone();
    matcher.within(group)(&Candidate { rule: &rule, live: Some(live), is_staged: false })
}

struct OpeningRow<'a> {
    site: &'a SiteData,
    holder: String,
    opening: Opening,
}

impl<'a> OpeningRow<'a> {
    fn new(site: &'a SiteData, opening: Opening) -> Self {
        Self { site, holder: site.snapshot.holder_of_id(&opening.interface), opening }
    }

    /// What is open to the most addresses comes first, and of that what needs no load balancer.
    fn rank(&self) -> (u8, bool, &str) {
        let nets = self.site.snapshot.nets_of(&self.opening.peer).unwrap_or_default();
        let widest = nets.iter().map(|net| net.prefix_len()).min().unwrap_or_default();
        (widest, self.opening.via.is_some(), &self.holder)
    }

    fn peer(&self) -> String {
        let peer = &self.opening.peer;
        match peer.resource() {
            Some(resource) => self.site.snapshot.label_of(&resource).into_owned(),
            None => peer.to_string(),
        }
    }
}

record!(OpeningRecord<'a> {
    interface_id: String,
    name: String,
    /// The public address, or behind a load balancer the private one.
    address: String,
    protocol: String,
    from_port: Option<i32>,
    to_port: Option<i32>,
    /// Who on the internet is let in.
    peer: String,
    /// The load balancer that the traffic comes through.
    via: Option<String>,
    rule_id: Option<String>,
    group_id: Option<String>,
    /// `yes`, or `unknown` if sgtui could not follow the whole path.
    answer: &'a str,
    doubt: Option<String>,
    account_id: Option<&'a str>,
    profile: Option<&'a str>,
    region: Option<&'a str>,
});

impl<'a> TableRow for OpeningRow<'a> {
    const COLUMNS: &'static [Column] = &[
        Column("NAME", Name),
        Column("ADDRESS", Spare),
        Column("TRAFFIC", Whole),
        Column("FROM", Name),
        Column("THROUGH", Name),
        Column("RULE", ShellOnly),
        Column("UNKNOWN", Text),
    ];

    type Record = OpeningRecord<'a>;

    fn site(&self) -> &SiteName {
        &self.site.name
    }

    fn cells(&self) -> Vec<Line> {
        let opening = &self.opening;
        let rule_id = opening.rule.as_ref().and_then(|(_, id)| id.aws_id());
        vec![
            name(Tone::Plain, &self.holder),
            plain(opening.address.to_string()),
            plain(opening.traffic.to_string()),
            plain(self.peer()),
            name(Tone::Plain, opening.via.as_deref().unwrap_or_default()),
            line(Tone::Dim, rule_id.unwrap_or_default()),
            line(Tone::Warning, opening.doubt.as_deref().unwrap_or_default()),
        ]
    }

    fn record(&self) -> OpeningRecord<'a> {
        let opening = &self.opening;
        let snapshot = &self.site.snapshot;
        let (from_port, to_port) = opening.traffic.wire_ports().unzip();
        let own_name = snapshot.interface(&opening.interface).and_then(|interface| snapshot.names_of(interface).last());
        OpeningRecord {
            interface_id: opening.interface.to_string(),
            name: own_name.unwrap_or(&self.holder).to_owned(),
            address: opening.address.to_string(),
            protocol: opening.traffic.protocol().into_owned(),
            from_port,
            to_port,
            peer: opening.peer.to_string(),
            via: opening.via.clone(),
            rule_id: opening.rule.as_ref().and_then(|(_, id)| id.aws_id()).map(str::to_owned),
            group_id: opening.rule.as_ref().map(|(group, _)| group.to_string()),
            answer: if opening.doubt.is_some() { "unknown" } else { "yes" },
            doubt: opening.doubt.clone(),
            account_id: snapshot.account.as_ref().map(|account| account.as_str()),
            profile: self.site.name.profile.as_deref(),
            region: snapshot.region.as_deref(),
        }
    }

    fn subject(&self) -> RowSubject {
        match &self.opening.rule {
            Some((group, rule)) => RowSubject::Rule((group.clone(), RowId::Live(rule.clone()))),
            None => RowSubject::Interface(self.opening.interface.to_string()),
        }
    }
}
