//! A query and the sites that it is asked of. `list`, `groups`, `audit`, `export` and `flows rules` share this.

use jiff::Timestamp;

use super::rules_and_names;
use crate::analysis::query::{self, Matcher, NameMatching, Query};
use crate::commands::{Exit, Format, Reply, query_text};
use crate::engine::{ReadSet, RuleRow, search};
use crate::model::{Dataset, Failure, Group};
use crate::present::flows;
use crate::workflow::fleet::SiteError;
use crate::workflow::{FleetData, SiteData, Sites, StagedEdits};

pub struct Search {
    pub query: Query,
    pub data: FleetData,
    pub now: Timestamp,
}

/// A group that matches, with those of its rules that do.
pub struct GroupMatch<'a> {
    pub site: &'a SiteData,
    pub group: &'a Group,
    pub rows: Vec<RuleRow<'a>>,
}

impl Search {
    /// `wants` is what the command needs beyond the answer to the query.
    pub async fn read(
        sites: &Sites,
        words: &[String],
        mut read_set: ReadSet,
        reply: &mut Reply<'_>,
    ) -> Result<Self, Failure> {
        let query = Query::parse(&query_text(words))?;
        let needs_quota = read_set.has(Dataset::Quota);
        read_set.add(ReadSet::to_answer(&query));
        if !needs_quota {
            read_set = read_set.without(Dataset::Quota);
        }
        let staged = if query.concerns_staged_edits() { StagedEdits::Included } else { StagedEdits::LeftOut };
        let mut data = super::read(sites, &read_set, staged, reply).await?;
        if query.needs_code() {
            sites.add_code(&mut data).await?;
            let problem = data.sites.iter().find_map(|site| site.review_context.code_or_why().err());
            if let Some(problem) = problem
                && !data.spread.is_fleet()
            {
                return Err(problem.into());
            }
        }
        Ok(Self { query, data, now: sites.now() })
    }

    /// For listing the matches. Only a table shows peers by name, so JSON and CSV read less.
    pub async fn read_to_list(sites: &Sites, words: &[String], reply: &mut Reply<'_>) -> Result<Self, Failure> {
        let read_set = if reply.format == Format::Table { rules_and_names() } else { ReadSet::default() };
        let mut search = Self::read(sites, words, read_set, reply).await?;
        sites.add_code(&mut search.data).await?;
        let failures = search.data.sites.iter().filter_map(|site| site.review_context.code.failure());
        reply.caveats(failures.take(1).map(|cause| format!("sgtui could not read Terraform's code or state: {cause}")));
        reply.caveats(search.flow_log_basis());
        Ok(search)
    }

    /// Says which flow logs `is:idle` rests on.
    pub fn flow_log_basis(&self) -> Option<String> {
        match &self.data.sites[..] {
            [only] if self.query.needs_evidence() => Some(flows::search_basis(&only.review_context, self.now)),
            _ => None,
        }
    }

    fn matcher<'a>(&self, query: &'a Query, site: &'a SiteData) -> Matcher<'a> {
        Matcher::new(query, &site.snapshot, &site.review_context, self.now, NameMatching::Exact)
    }

    /// One for each site, in their order.
    pub fn matchers(&self) -> Vec<Matcher<'_>> {
        self.data.sites.iter().map(|site| self.matcher(&self.query, site)).collect()
    }

    /// Notes on the names in the query that no site knows.
    pub fn unknown_names(&self) -> Vec<String> {
        query::unknown_everywhere(self.matchers().iter().map(Matcher::unknown_names))
    }

    /// A word or a tag of the query that nothing has at any site. It is probably mistyped.
    pub fn unmatched_text(&self) -> Option<String> {
        for (text, query) in self.query.texts() {
            let is_found_at = |site: &SiteData| {
                let matcher = self.matcher(&query, site);
                search(&matcher, &site.snapshot, &site.staged).next().is_some()
            };
            if !self.data.sites.iter().any(is_found_at) {
                return Some(text);
            }
        }
        None
    }

    /// Hands the matches to `show`, a group at a time.
    pub fn with_matches<T>(&self, show: impl for<'a> FnOnce(&mut dyn Iterator<Item = GroupMatch<'a>>) -> T) -> T {
        let matchers = self.matchers();
        let mut matches = self.data.sites.iter().zip(&matchers).flat_map(|(site, matcher)| {
            search(matcher, &site.snapshot, &site.staged).map(move |(group, rows)| GroupMatch { site, group, rows })
        });
        show(&mut matches)
    }

    /// The sentence for when no `noun` matches.
    pub fn no_match(&self, noun: &str) -> String {
        let place = if self.data.missed.is_empty() { "" } else { " in the accounts and regions that answered" };
        let is_certain = self.matchers().iter().all(|matcher| matcher.check_known().is_ok());
        let doubt = if is_certain { "" } else { ", as far as is known" };
        format!("No {noun} matches{place}{doubt}.")
    }

    /// Names the sites that could hide a match. Among many sites a note is easily missed, so they fail the search.
    pub fn finish(&self, reply: &mut Reply) -> Exit {
        let mut partly_read = Vec::new();
        if self.data.spread.is_fleet() {
            for (site, matcher) in self.data.sites.iter().zip(self.matchers()) {
                if let Err(problem) = matcher.check_known() {
                    partly_read.push(SiteError { place: site.name.to_string(), failure: problem.into() });
                }
            }
        }
        reply.fail_if_missed(&partly_read, "searched in full");
        reply.fail_if_missed(&self.data.missed, "searched");
        if partly_read.is_empty() && self.data.missed.is_empty() { Exit::Done } else { Exit::Failed }
    }
}
