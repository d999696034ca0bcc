//! The commands that answer a question. Each has a file with its arguments, what it reads, its table and its JSON.

pub mod audit;
pub mod blame;
pub mod compare;
pub mod diff;
pub mod doctor;
pub mod explain;
pub mod export;
pub mod exposed;
pub mod flow_clear;
pub mod flow_denials;
pub mod flow_rules;
pub mod flow_sql;
pub mod graph;
pub mod groups;
pub mod list;
pub mod prefix_lists;
pub mod reach;
pub mod review;
pub mod search;
pub mod snapshot;
pub mod status;
pub mod timeline;
pub mod usage;

use futures_util::future::BoxFuture;

use super::{CommandResult, Exit, Reply};
use crate::engine::ReadSet;
use crate::model::{Dataset, Failure, FailureKind, Problem, is_group_or_rule_id};
use crate::present::{self, plain};
use crate::workflow::{FleetData, SiteData, Sites, StagedEdits};

/// The arguments of a command that shows something and sends nothing. It works in a shell and in the console, for one
/// site and for a fleet, without knowing which.
pub trait Question: Send + Sync {
    /// What the console says while it waits.
    const DOING: &'static str = "Looking";

    fn answer(&self, sites: &Sites, reply: &mut Reply) -> impl Future<Output = CommandResult> + Send;
}

/// A [`Question`] of any type.
pub trait AnyQuestion: Send + Sync {
    fn doing(&self) -> &'static str;

    fn ask<'a>(&'a self, sites: &'a Sites, reply: &'a mut Reply) -> BoxFuture<'a, CommandResult>;
}

impl<Q: Question> AnyQuestion for Q {
    fn doing(&self) -> &'static str {
        Q::DOING
    }

    fn ask<'a>(&'a self, sites: &'a Sites, reply: &'a mut Reply) -> BoxFuture<'a, CommandResult> {
        Box::pin(self.answer(sites, reply))
    }
}

/// Every rule, and the names to show it by.
fn rules_and_names() -> ReadSet {
    ReadSet::rules().with([Dataset::Vpcs, Dataset::PrefixLists])
}

/// Reads every site, and notes whatever could not be read at those that answered.
async fn read(
    sites: &Sites,
    read_set: &ReadSet,
    staged: StagedEdits,
    reply: &mut Reply<'_>,
) -> Result<FleetData, Failure> {
    let data = sites.read(read_set, staged).await?;
    reply.caveats(present::fleet::gaps(&data));
    Ok(data)
}

/// Narrows a fleet to the site that has `target`, if that is an ID. The answer then has no column for the site, so a
/// note names it.
async fn narrow(sites: &Sites, target: &str, reply: &mut Reply<'_>) -> Result<Sites, Failure> {
    let narrowed = sites.narrowed(Some(target)).await?;
    if sites.spread().is_fleet() && !narrowed.spread().is_fleet() && is_group_or_rule_id(target) {
        let member = narrowed.member().await?;
        reply.note(plain(format!("{target} is in ")).then(present::fleet::site_in_full(&member.name)));
    }
    Ok(narrowed)
}

/// Looks something up at each site. A name that only some sites have is no mistake, but one that none has is.
fn find_at_each<'a, T>(
    data: &'a FleetData,
    find: impl Fn(&'a SiteData) -> Result<T, Problem>,
) -> Result<Vec<(&'a SiteData, T)>, Failure> {
    let mut found = Vec::new();
    let mut problems = Vec::new();
    for site in &data.sites {
        match find(site) {
            Ok(thing) => found.push((site, thing)),
            Err(problem) => problems.push((site.name.to_string(), problem.message)),
        }
    }
    if !found.is_empty() || !data.missed.is_empty() {
        return Ok(found);
    }
    if let [(_, problem)] = &problems[..] {
        return Err(Failure::refused(problem));
    }
    let mut message = "this failed in every account and region:".to_owned();
    for (places, problem) in present::fleet::group_by_text(problems, 3) {
        message += &format!("\n  {places}: {problem}");
    }
    Err(Failure::refused(message))
}

/// Under `--exit-code`, finding nothing is a success only if nothing could have been missed. `kind` is
/// [`FailureKind::Refused`] if the doubt is about a file, since trying again cannot help then.
fn all_clear_unless(doubt: Option<String>, kind: FailureKind) -> CommandResult {
    match doubt {
        Some(doubt) => Err(Failure::new(kind, format!("nothing was found, but {doubt}"))),
        None => Ok(Exit::Done),
    }
}
