//! `apply`, and the flags with which any command gives consent to send a plan.

use clap::Args;
use jiff::SignedDuration;

use super::plan::EditSelection;
use crate::engine::Intent;
use crate::model::time::parse_duration;
use crate::model::{Failure, Problem, refuse};
use crate::workflow::Sites;
use crate::workflow::fleet::FleetPlan;

#[derive(Debug, Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub selection: EditSelection,
    #[command(flatten)]
    pub consent: ConsentFlags,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Args)]
#[command(next_help_heading = "Applying")]
pub struct ConsentFlags {
    /// Do not ask; the payloads are still printed first
    #[arg(long, short)]
    pub yes: bool,
    /// Send the plan even if it has a danger
    #[arg(long)]
    pub accept_risk: bool,
    /// Apply only if the plan has this digest
    #[arg(long, value_name = "DIGEST")]
    pub expect: Option<String>,
    /// A reason, such as a ticket number, to save in the history
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// In an emergency, send it even if it breaks the team's policy; WHY is saved in the history
    #[arg(long, value_name = "WHY", value_parser = parse_why)]
    pub override_policy: Option<String>,
    /// Set a timer, such as 5m. The change is reverted unless you keep it in time
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub confirm: Option<SignedDuration>,
}

pub(super) fn parse_why(text: &str) -> Result<String, Problem> {
    if text.trim().is_empty() {
        refuse!("say why you override the policy");
    }
    Ok(text.trim().to_owned())
}

impl ApplyArgs {
    /// The plan, and the flags to send it under. A change file's digest is expected, unless the user names another.
    pub async fn prepare(&self, sites: &Sites) -> Result<(FleetPlan, ConsentFlags), Failure> {
        let files = self.selection.read_files()?;
        let mut flags = self.consent.clone();
        if let Some(Intent::Adopt(proposal)) = &files {
            if flags.expect.is_some() && proposal.has_unchecked_text {
                return Err(Failure::refused(
                    "this change file has a summary that --expect cannot check. Read the real review with \
                     sgtui plan -f FILE --out NEW, and then apply NEW",
                ));
            }
            flags.expect.get_or_insert_with(|| proposal.digest.clone());
        }
        let early = self.selection.read_early(sites, flags.confirm).await?;
        let plan = self.selection.prepare(sites, files, flags.confirm, early.as_ref()).await?;
        Ok((plan, flags))
    }
}
