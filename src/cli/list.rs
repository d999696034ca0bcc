//! `groups` and `list`.

use clap::Args;
use jiff::Timestamp;

use super::args::{Format, query_text};
use super::sites::{Readings, Sites};
use super::{Exit, Outcome};
use crate::analysis::query::{Matcher, Naming, Query};
use crate::analysis::{exposure, query};
use crate::engine::{Row, Wants, search};
use crate::model::{Dataset, Direction, Failure, Group, Problem, time};
use crate::present::{Tone, flows, json, line, plain};
use crate::workflow::fleet::{Miss, Reading};

#[derive(Debug, Args)]
pub struct ListArgs {
    /// Terms that must all hold for one rule, such as port:22 is:world
    pub query: Vec<String>,
}

/// What was read to search, and how.
pub struct Search {
    pub query: Query,
    pub read: Readings,
    now: Timestamp,
}

pub type Match<'a> = (&'a Reading, &'a Group, Vec<Row<'a>>);

impl Search {
    /// `wants` is what the command needs beyond the answer to the query.
    pub async fn load(sites: Sites<'_>, words: &[String], mut wants: Wants) -> Result<Self, Failure> {
        let query = Query::parse(&query_text(words))?;
        let needs_quota = wants.has(Dataset::Quota);
        wants.add(Wants::to_answer(&query));
        let wants = if needs_quota { wants } else { wants.without(Dataset::Quota) };
        Ok(Self { read: sites.read(&wants, query.concerns_staged_edits()).await?, query, now: sites.now() })
    }

    /// A table shows peers by name, and those come from their own groups.
    pub async fn to_show(sites: Sites<'_>, words: &[String]) -> Result<Self, Failure> {
        let names = Wants::rules().with([Dataset::Vpcs, Dataset::PrefixLists]);
        let search =
            Self::load(sites, words, if sites.out().format == Format::Table { names } else { Wants::default() })
                .await?;
        search.note_evidence(sites.out());
        Ok(search)
    }

    /// Says which flow logs `is:idle` rests on.
    pub fn note_evidence(&self, out: &super::output::Output) {
        if self.query.needs_evidence()
            && let [only] = &self.read.sites[..]
        {
            out.gaps(&[flows::search_basis(&only.policy, self.now)]);
        }
    }

    pub fn matchers(&self) -> Vec<Matcher<'_>> {
        self.read
            .sites
            .iter()
            .map(|read| Matcher::new(&self.query, &read.snapshot, &read.policy, self.now, Naming::Exact))
            .collect::<Vec<_>>()
    }

    pub fn check(&self) -> Result<(), Problem> {
        self.matchers().iter().try_for_each(Matcher::check)
    }

    /// Those that none of the snapshots knows.
    pub fn unknown_names(&self) -> Vec<String> {
        query::unknown_everywhere(self.matchers().iter().map(Matcher::unknown_names))
    }

    /// A word or a tag of the query that nothing has at any site. It is probably mistyped.
    pub fn unmatched_text(&self) -> Option<String> {
        let matches_something = |query: &Query| {
            self.read.sites.iter().any(|read| {
                let matcher = Matcher::new(query, &read.snapshot, &read.policy, self.now, Naming::Exact);
                search(&matcher, &read.snapshot, &read.staged).next().is_some()
            })
        };
        let (text, _) = self.query.texts().into_iter().find(|(_, query)| !matches_something(query))?;
        Some(text)
    }

    pub fn nothing(&self, noun: &str) -> String {
        let doubt = if self.matchers().iter().any(|matcher| matcher.check_known().is_err()) {
            ", as far as is known"
        } else {
            ""
        };
        format!(
            "No {noun} matches{}{doubt}.",
            if self.read.missed.is_empty() { "" } else { " in the sites that answered" }
        )
    }

    /// Among many sites a note is easily missed, so what could hide a match fails the search.
    pub fn exit(&self, sites: Sites) -> Exit {
        let blind = self.read.sites.iter().zip(self.matchers()).filter(|_| matches!(sites, Sites::Many(_)));
        let blind = blind.filter_map(|(read, matcher)| {
            Some(Miss { place: read.name.to_string(), failure: matcher.check_known().err()?.into() })
        });
        match (
            sites.out().missed(&Vec::from_iter(blind), "searched in full"),
            sites.out().missed(&self.read.missed, "searched"),
        ) {
            (Exit::Done, exit) | (exit, _) => exit,
        }
    }

    /// Hands the matches to `show`, a group at a time.
    pub fn with_matches<T>(&self, show: impl for<'a> FnOnce(&mut dyn Iterator<Item = Match<'a>>) -> T) -> T {
        let matchers = self.matchers();
        let mut matches = self.read.sites.iter().zip(&matchers).flat_map(|(read, matcher)| {
            search(matcher, &read.snapshot, &read.staged).map(move |(group, rows)| (read, group, rows))
        });
        show(&mut matches)
    }
}

pub fn rule_records<'a>((read, group, rows): Match<'a>) -> impl Iterator<Item = json::Rule<'a>> {
    rows.into_iter().map(move |row| json::Rule::new(&row, group, read))
}

pub async fn rules(sites: Sites<'_>, args: ListArgs) -> Outcome {
    let out = sites.out();
    let now = sites.now();
    let search = Search::to_show(sites, &args.query).await?;
    out.gaps(&search.unknown_names());
    search.with_matches(|matches| {
        if out.format != Format::Table {
            return out.records(matches.flat_map(rule_records));
        }
        let rows = matches.flat_map(|(read, group, rows)| rows.into_iter().map(move |row| (read, group, row)));
        let table: Vec<_> = rows
            .map(|(Reading { name, snapshot, policy, .. }, group, row)| {
                let [account, region] = sites.cells(name);
                let rule = row.rule;
                let is_risky = exposure::is_risky(&row.rule.key, snapshot, policy);
                let notes = [
                    is_risky.then(|| "risky".to_owned()),
                    rule.tags.expiry().map(|expiry| time::time_left(expiry, now)),
                    json::staged_word(&row).map(|word| format!("staged: {word}")),
                ];
                [
                    account,
                    region,
                    plain(snapshot.group_label(&group.id)),
                    line(Tone::Dim, row.live.and_then(|live| live.id.named()).unwrap_or_default()),
                    plain(format!("{:<3} {}", rule.key.direction, rule.key.traffic)),
                    plain(snapshot.peer_label(rule, &group.id)),
                    plain(rule.description_text()),
                    line(Tone::Warning, notes.into_iter().flatten().collect::<Vec<_>>().join(", ")),
                ]
            })
            .collect();
        if table.is_empty() {
            out.note(plain(search.nothing("rule")));
        }
        out.table(["ACCOUNT", "REGION", "GROUP", "RULE", "TRAFFIC", "PEER", "DESCRIPTION", "NOTE"], table);
    });
    Ok(search.exit(sites))
}

pub async fn groups(sites: Sites<'_>, args: ListArgs) -> Outcome {
    let out = sites.out();
    let search = Search::to_show(sites, &args.query).await?;
    out.gaps(&search.unknown_names());
    search.with_matches(|matches| {
        if out.format != Format::Table {
            return out.records(matches.map(|(read, group, _)| json::Group::new(group, read)));
        }
        let row = |(Reading { name, snapshot, .. }, group, _): Match| {
            let rules =
                |direction| plain(group.rule_count(direction).map_or("?".to_owned(), |number| number.to_string()));
            let [account, region] = sites.cells(name);
            let managed = line(Tone::Dim, group.automation().unwrap_or_default());
            [
                account,
                region,
                plain(&group.name),
                line(Tone::Dim, group.id.as_str()),
                plain(snapshot.vpc_label(group)),
                rules(Direction::In),
                rules(Direction::Out),
                plain(&group.description),
                managed,
            ]
        };
        let table: Vec<_> = matches.map(row).collect();
        if table.is_empty() {
            out.note(plain(search.nothing("group")));
        }
        out.table(["ACCOUNT", "REGION", "NAME", "ID", "VPC", "IN", "OUT", "DESCRIPTION", "MANAGED BY"], table);
    });
    Ok(search.exit(sites))
}
