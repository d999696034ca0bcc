//! `audit`.

use clap::Args;

use super::args::Format;
use super::{Context, Exit, Outcome, unless_blind};
use crate::analysis::audit::audit;
use crate::analysis::{Severity, unknown};
use crate::engine::Wants;
use crate::model::Failure;
use crate::model::text::count;
use crate::present::{json, plain, verdict};
use crate::workflow::load::load;

#[derive(Debug, Args)]
pub struct AuditArgs {
    /// Exit with 5 if there is a finding
    #[arg(long)]
    exit_code: bool,
    /// Leave out the findings with this code; repeatable
    #[arg(long, value_name = "CODE", value_parser = crate::analysis::audit::CODES)]
    ignore: Vec<String>,
}

pub async fn run(context: &Context, args: AuditArgs) -> Outcome {
    let (out, snapshot) = (&context.out, load(&context.session, &Wants::to_delete()).await?);
    if unknown::has_no_rules(&snapshot) {
        return Err(Failure::refused("the file has no rules, so there is nothing to audit"));
    }
    let policy = context.policy().await;
    let mut issues = audit(&snapshot, &policy, context.session.now().wall);
    issues.retain(|issue| !args.ignore.iter().any(|code| code == issue.finding.code));
    if out.format == Format::Table {
        out.lines(issues.iter().map(|issue| verdict::finding(&issue.finding, &snapshot)));
    } else {
        out.records(issues.iter().map(|issue| json::Issue::new(issue, &snapshot)));
    }
    out.gaps(&snapshot.gaps());
    let dangers = issues.iter().filter(|issue| issue.finding.severity == Severity::Danger).count();
    out.note(plain(format!(
        "{} and {} in {}.",
        count(dangers, "danger"),
        count(issues.len() - dangers, "warning"),
        count(snapshot.groups.len(), "group")
    )));
    if args.exit_code && issues.is_empty() {
        return unless_blind(unknown::in_audit(&snapshot, &policy), context.session.options.source.is_snapshot());
    }
    Ok(Exit::differences_if(args.exit_code))
}
