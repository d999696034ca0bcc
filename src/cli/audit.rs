//! `audit`.

use clap::Args;
use jiff::Timestamp;

use super::args::Format;
use super::output::{optional, text};
use super::{Context, Exit, Outcome};
use crate::analysis::Severity;
use crate::analysis::audit::audit;
use crate::model::text::count;
use crate::present::{plain, review};
use crate::workflow::Wants;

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
    let (out, snapshot) = (&context.out, context.session.load(&Wants { acls: false, ..Wants::everything() }).await?);
    let mut issues = audit(&snapshot, &context.policy().await, Timestamp::now());
    issues.retain(|issue| !args.ignore.iter().any(|code| code == issue.finding.code));
    if out.format == Format::Table {
        out.lines(issues.iter().map(|issue| review::finding(&issue.finding, &snapshot)));
    } else {
        let records = issues.iter().map(|issue| {
            let finding = &issue.finding;
            [
                text(finding.severity.to_string()),
                text(finding.code),
                text(finding.group.as_str()),
                text(snapshot.group_name(&finding.group)),
                optional(issue.rule_id.as_ref().and_then(|id| id.named())),
                optional(finding.rule.as_ref().map(ToString::to_string)),
                text(&finding.message),
            ]
        });
        out.records(&["severity", "code", "group_id", "group_name", "rule_id", "rule", "message"], records);
    }
    out.gaps(&snapshot.gaps());
    let dangers = issues.iter().filter(|issue| issue.finding.severity == Severity::Danger).count();
    out.note(plain(format!(
        "{} and {} in {}.",
        count(dangers, "danger"),
        count(issues.len() - dangers, "warning"),
        count(snapshot.groups.len(), "group")
    )));
    Ok(Exit::differences_if(args.exit_code && !issues.is_empty()))
}
