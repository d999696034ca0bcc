//! `discard`: drops staged edits.

use clap::Args;

use super::{SiteDraft, drafts, edits_by_site, stage_at};
use crate::commands::{CommandResult, Reply};
use crate::engine::Intent;
use crate::model::text::{count, some_of};
use crate::model::{Problem, Site};
use crate::present::{json, plain};
use crate::workflow::{Sites, staged_elsewhere};

#[derive(Debug, Args)]
pub struct DiscardArgs {
    /// Edits by their ID, as plan shows it, or by their rule's, or as run:N; by default all
    #[arg(value_name = "ID")]
    ids: Vec<String>,
}

impl DiscardArgs {
    pub fn intents(&self, drafts: &[SiteDraft]) -> Result<Vec<(Site, Intent)>, Problem> {
        let named = edits_by_site(drafts, &self.ids)?;
        Ok(named.into_iter().map(|(site, ids)| (site, Intent::Discard(ids))).collect())
    }

    pub async fn run(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let members = sites.members().await?;
        let drafts = drafts(&members)?;
        let elsewhere: Vec<Site> = staged_elsewhere(&members).into_keys().collect();
        let changed = stage_at(members, self.intents(&drafts)?).await?;
        let mut discarded = 0;
        let mut staged = 0;
        for (site, draft) in &drafts {
            match changed.sites.iter().find(|(member, _)| member.name.site == *site) {
                Some((_, after)) => {
                    discarded += after.staging.delta.removed.len();
                    staged += after.staging.changeset.len();
                }
                None => staged += draft.len(),
            }
        }
        reply.text(vec![plain(format!("Unstaged {}. Still staged: {staged}.", count(discarded, "edit")))]);
        if self.ids.is_empty() && !elsewhere.is_empty() {
            let sites = some_of(elsewhere, 3);
            reply.note(plain(format!(
                "Edits are still staged in {sites}. To drop those, choose those accounts and regions."
            )));
        }
        reply.json(|| json::Discarded { discarded, staged });
        Ok(reply.fail_if_missed(&changed.missed, "looked at"))
    }
}
