//! `groups` and `list`.

use clap::Args;
use jiff::Timestamp;

use super::args::{Format, query_text};
use super::{Context, Exit, Outcome};
use crate::analysis::query::{Matcher, Naming, Query};
use crate::analysis::{Policy, exposure};
use crate::engine::{Changeset, Groups, Row, Wants, search};
use crate::model::{Dataset, Direction, Failure, Group, Problem, Snapshot, time};
use crate::present::{Tone, json, line, plain};
use crate::workflow::load;

#[derive(Debug, Args)]
pub struct ListArgs {
    /// Terms that must all hold for one rule, such as port:22 is:world
    query: Vec<String>,
    /// Search every enabled region at once
    #[arg(long)]
    all_regions: bool,
}

/// The snapshots to search, and how.
pub struct Search {
    query: Query,
    pub snapshots: Vec<Snapshot>,
    pub staged: Changeset,
    policy: Policy,
    now: Timestamp,
    exit: Exit,
}

pub type Match<'a> = (&'a Snapshot, &'a Group, Vec<Row<'a>>);

impl Search {
    pub async fn load(
        context: &Context,
        words: &[String],
        all_regions: bool,
        with_names: bool,
    ) -> Result<Self, Failure> {
        let query = Query::parse(&query_text(words))?;
        let mut wants = Wants::to_answer(&query);
        // The names of peers come from their own groups.
        if with_names {
            wants = Wants { groups: Groups::All, ..wants }.with(Dataset::NAMES);
        }
        let (mut snapshots, mut exit, mut staged) = (Vec::new(), Exit::Done, Changeset::default());
        if all_regions {
            for (region, loaded) in load::all_regions(&context.session, &wants).await? {
                match loaded {
                    Ok(snapshot) => snapshots.push(snapshot),
                    Err(failure) => {
                        context.out.error(&format!("{region} was not searched: {failure}"));
                        exit = Exit::Failed;
                    }
                }
            }
        } else {
            if query.concerns_staged_edits() {
                staged = context.session.workspace().await?.staged()?;
            }
            snapshots.push(staged.with_new_resources(&load::load(&context.session, &wants).await?));
        }
        snapshots.iter().for_each(|snapshot| context.out.gaps(&snapshot.gaps()));
        Ok(Self {
            query,
            snapshots,
            staged,
            policy: context.session.config().policy(),
            now: context.session.now().wall,
            exit,
        })
    }

    fn matchers(&self) -> Vec<Matcher<'_>> {
        let matcher = |snapshot| Matcher::new(&self.query, snapshot, &self.policy, self.now, Naming::Exact);
        self.snapshots.iter().map(matcher).collect()
    }

    pub fn check(&self) -> Result<(), Problem> {
        self.matchers().iter().try_for_each(Matcher::check)
    }

    /// Those that none of the snapshots knows.
    fn unknown_names(&self) -> Vec<String> {
        let start = |note: &String| note.split(';').next().map(str::to_owned);
        let each = self.matchers().into_iter().map(|matcher| matcher.unknown_names());
        let shared = each.reduce(|first, other| {
            first.into_iter().filter(|note| other.iter().any(|own| start(own) == start(note))).collect()
        });
        shared.unwrap_or_default()
    }

    /// Hands the matches to `show`, a group at a time.
    pub fn with_matches<T>(&self, show: impl for<'a> FnOnce(&mut dyn Iterator<Item = Match<'a>>) -> T) -> T {
        let matchers = self.matchers();
        let mut matches = self.snapshots.iter().zip(&matchers).flat_map(|(snapshot, matcher)| {
            search(matcher, snapshot, &self.staged).map(move |(group, rows)| (snapshot, group, rows))
        });
        show(&mut matches)
    }
}

pub fn rule_records<'a>((snapshot, group, rows): Match<'a>) -> impl Iterator<Item = json::Rule<'a>> {
    rows.into_iter().map(move |row| json::Rule::new(&row, group, snapshot))
}

pub async fn rules(context: &Context, args: ListArgs) -> Outcome {
    let (out, now) = (&context.out, context.session.now().wall);
    let search = Search::load(context, &args.query, args.all_regions, out.format == Format::Table).await?;
    out.gaps(&search.unknown_names());
    search.with_matches(|matches| {
        if out.format != Format::Table {
            return out.records(matches.flat_map(rule_records));
        }
        let rows = matches.flat_map(|(snapshot, group, rows)| rows.into_iter().map(move |row| (snapshot, group, row)));
        let table: Vec<_> = rows
            .map(|(snapshot, group, row)| {
                let (rule, is_risky) = (row.rule, exposure::is_risky(&row.rule.key, snapshot, &search.policy));
                let notes = [
                    is_risky.then(|| "risky".to_owned()),
                    rule.tags.expiry().map(|expiry| time::time_left(expiry, now)),
                    json::staged_word(&row).map(|word| format!("staged: {word}")),
                ];
                [
                    plain(snapshot.region.as_deref().filter(|_| args.all_regions).unwrap_or_default()),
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
            out.note(plain("No rule matches."));
        }
        out.table(["REGION", "GROUP", "RULE", "TRAFFIC", "PEER", "DESCRIPTION", "NOTE"], table);
    });
    Ok(search.exit)
}

pub async fn groups(context: &Context, args: ListArgs) -> Outcome {
    let out = &context.out;
    let search = Search::load(context, &args.query, args.all_regions, out.format == Format::Table).await?;
    out.gaps(&search.unknown_names());
    search.with_matches(|matches| {
        if out.format != Format::Table {
            return out.records(matches.map(|(snapshot, group, _)| json::Group::new(group, snapshot)));
        }
        let row = |(snapshot, group, _): Match| {
            let rules =
                |direction| plain(group.rule_count(direction).map_or("?".to_owned(), |number| number.to_string()));
            let region = plain(snapshot.region.as_deref().filter(|_| args.all_regions).unwrap_or_default());
            let managed = line(Tone::Dim, group.automation().unwrap_or_default());
            [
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
            out.note(plain("No group matches."));
        }
        out.table(["REGION", "NAME", "ID", "VPC", "IN", "OUT", "DESCRIPTION", "MANAGED BY"], table);
    });
    Ok(search.exit)
}
