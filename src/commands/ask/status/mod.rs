//! `status`: everything that is not meant to stay, with who made it, why, and until when.

mod actions;
mod row;

pub use actions::{RowAction, StatusActions};
use clap::Args;
#[cfg(test)]
pub use row::StatusRecord;
use row::{StatusRow, StatusSubject};

use super::{Question, all_clear_unless};
use crate::analysis::status::{self, StatusItem};
use crate::commands::table::Caption;
use crate::commands::{CommandResult, Exit, Format, Reply};
use crate::model::text::count;
use crate::model::{ExpiryJob, FailureKind, Known, Site, time};
use crate::present::{self, Tone, line};
use crate::workflow::fleet::{Fleet, Member};
use crate::workflow::{SiteStatus, Sites};

#[derive(Debug, Default, Args)]
pub struct StatusArgs {
    /// Exit with 5 if anything is overdue
    #[arg(long)]
    exit_code: bool,
}

impl Question for StatusArgs {
    const DOING: &'static str = "Reading AWS";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let read_at = |member: Member, ()| async move { Box::pin(SiteStatus::of(&member)).await };
        // A handover must not lack the accounts that happen to be slow.
        let fleet = sites.with_those_missed().members().await?.then(read_at).await.unless_alone()?;
        let gaps = said_by_site(&fleet, |status| status.snapshot.gaps());
        reply.caveats(gaps.clone());
        reply.caveats(said_by_site(&fleet, expiry_trouble));

        let mut rows = Vec::new();
        for (member, status) in &fleet.sites {
            let subjects = subjects(status, reply.format).into_iter();
            rows.extend(subjects.map(|subject| StatusRow { member, status, subject, now: sites.now() }));
        }
        rows.sort_by_key(StatusRow::rank);
        let if_empty = if gaps.is_empty() && fleet.missed.is_empty() {
            "Nothing is temporary, isolated, blocked, waived or waiting to be kept."
        } else {
            "Nothing was found in what could be read."
        };
        let title = format!("Status as of {}", time::rfc3339(sites.now()));
        reply.table(fleet.spread, Caption::new(title, if_empty), rows);
        if reply.format == Format::Table {
            reply.notes(about_the_job(&fleet).map(|sentence| line(Tone::Dim, sentence)));
        }

        let exit = reply.fail_if_missed(&fleet.missed, "looked at");
        let is_any_overdue = fleet.sites.iter().flat_map(|(_, status)| &status.items).any(|item| item.is_overdue);
        if !self.exit_code {
            Ok(exit)
        } else if is_any_overdue {
            Ok(Exit::Differences)
        } else if exit == Exit::Done {
            all_clear_unless(gaps.into_iter().next(), FailureKind::Failed)
        } else {
            Ok(exit)
        }
    }
}

/// For people, a block is one row for each VPC, and the job is a remark. For programs, each ACL and the job has a record.
fn subjects(status: &SiteStatus, format: Format) -> Vec<StatusSubject> {
    let mut items: Vec<StatusItem> = status.items.clone();
    if format == Format::Table {
        items = status::by_vpc(items, &status.snapshot);
    }
    let mut subjects: Vec<StatusSubject> = items.into_iter().map(Box::new).map(StatusSubject::Item).collect();
    if status.staged_edits > 0 {
        subjects.push(StatusSubject::Staged);
    }
    if format != Format::Table {
        subjects.push(StatusSubject::ExpiryJob);
    }
    subjects
}

fn said_by_site(fleet: &Fleet<SiteStatus>, say: impl Fn(&SiteStatus) -> Vec<String>) -> Vec<String> {
    let mut said = Vec::new();
    for (member, status) in &fleet.sites {
        said.extend(say(status).into_iter().map(|text| (member.name.to_string(), text)));
    }
    let grouped = present::fleet::group_by_text(said, 3).into_iter();
    grouped.map(|(places, text)| if fleet.spread.is_fleet() { format!("{places}: {text}") } else { text }).collect()
}

fn expiry_trouble(status: &SiteStatus) -> Vec<String> {
    let mut trouble = Vec::new();
    if status.is_expirer_failing {
        let message = "This machine failed to check or remove what you made temporary. To see why, run expire --apply";
        trouble.push(message.to_owned());
    }
    if status.snapshot.expiry_job == Known::Read(ExpiryJob::Stalled) {
        trouble.push(ExpiryJob::STALLED.to_owned());
    }
    trouble
}

fn about_the_job(fleet: &Fleet<SiteStatus>) -> Option<String> {
    let jobs = || fleet.sites.iter().map(|(member, status)| (&member.name.site, &status.snapshot.expiry_job));
    let lacking: Vec<&Site> =
        jobs().filter(|(_, job)| **job == Known::Read(ExpiryJob::Absent)).map(|(site, _)| site).collect();
    if !lacking.is_empty() {
        let place = if fleet.spread.is_fleet() { places_of(&lacking, fleet) } else { String::new() };
        return Some(format!(
            "There is no expiry job{place}, so a temporary rule or block is removed only if the machine that made \
             or extended it is on. See expiry-job."
        ));
    }
    // That is among the warnings.
    if jobs().any(|(_, job)| *job == Known::Read(ExpiryJob::Stalled)) {
        return None;
    }
    if let Some(cause) = jobs().find_map(|(_, job)| job.failure()) {
        return Some(format!("sgtui cannot tell whether the expiry job works: {cause}"));
    }
    // A snapshot does not say.
    let is_known = jobs().any(|(_, job)| job.is_read());
    is_known.then(|| "The expiry job is working, so AWS ends temporary rules and blocks on time.".to_owned())
}

fn places_of(sites: &[&Site], fleet: &Fleet<SiteStatus>) -> String {
    if sites.len() == fleet.sites.len() {
        " in any of these accounts and regions".to_owned()
    } else {
        format!(" in some of these accounts and regions ({} in all)", Site::count(sites.iter().copied()))
    }
}

fn staged_summary(status: &SiteStatus) -> String {
    format!("{} staged and not sent", count(status.staged_edits, "edit"))
}
