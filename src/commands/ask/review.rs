//! `review`: the verdict on a Terraform plan.

use std::path::PathBuf;

use clap::Args;

use super::{Question, all_clear_unless};
use crate::analysis::Severity;
use crate::commands::{CommandResult, Exit, Format, Reply};
use crate::model::{Failure, FailureKind};
use crate::present::json::ReviewJson;
use crate::present::{plan_review, sarif};
use crate::terraform::plan::INCOMPLETE;
use crate::workflow::{Refresh, Sites, review_plan};

#[derive(Debug, Args)]
pub struct ReviewArgs {
    /// The output of terraform show -json PLAN; - is stdin
    #[arg(value_name = "PLAN")]
    plan: PathBuf,
    /// Exit with 5 if the plan has a danger
    #[arg(long)]
    exit_code: bool,
    /// The plan was not made with -refresh=false. Without credentials, sgtui cannot always tell
    #[arg(long)]
    refreshed: bool,
    #[arg(skip)]
    pub document: Option<ReviewDocument>,
}

/// A format of `--output` that is made for a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewDocument {
    Markdown,
    Sarif,
}

impl Question for ReviewArgs {
    const DOING: &'static str = "Reviewing the plan";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        if reply.format == Format::Csv {
            return Err(Failure::usage("a review cannot be written as CSV. Use --output json or --output markdown"));
        }
        let sites = sites.only_one(None).await?;
        let refresh = if self.refreshed { Refresh::Vouched } else { Refresh::InDoubt };
        let review = Box::pin(review_plan(&sites, self.plan.clone(), refresh)).await;
        if let (Err(failure), Some(ReviewDocument::Markdown)) = (&review, self.document) {
            reply.write(|data| data.write_all(plan_review::failure_as_markdown(failure).as_bytes()));
        }
        let review = review?;
        reply.title = "Terraform plan".to_owned();
        if self.document == Some(ReviewDocument::Sarif) {
            let lines = sites.options.environment.code.lines_of(review.addresses.clone()).await?;
            reply.json(|| sarif::of_review(&review, lines));
        } else if reply.format == Format::Json {
            let mut document = serde_json::to_value(ReviewJson::new(&review)).unwrap_or_default();
            review.secrets.redact_json(&mut document);
            reply.json(|| document);
        } else if self.document == Some(ReviewDocument::Markdown) {
            reply.write(|data| data.write_all(plan_review::markdown(&review).as_bytes()));
        } else {
            reply.text(plan_review::lines(&review, reply.width));
        }

        let findings = &review.prepared.assessment.findings;
        if !self.exit_code {
            Ok(Exit::Done)
        } else if findings.iter().any(|finding| finding.severity != Severity::Warning) {
            Ok(Exit::Differences)
        } else {
            let is_in_doubt = findings.iter().any(|finding| finding.code == INCOMPLETE);
            let doubt = is_in_doubt.then(|| "the plan may not show all that an apply will do".to_owned());
            all_clear_unless(doubt, FailureKind::Refused)
        }
    }
}
