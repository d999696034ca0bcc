//! `resolve`: settles conflicts between staged edits and what is live.

use clap::Args;

use super::{SiteDraft, drafts, edits_by_site, stage_at};
use crate::commands::{CommandResult, Reply};
use crate::engine::{ConflictSide, Intent, merge};
use crate::model::text::count;
use crate::model::{Problem, Site};
use crate::present::{fleet_run, json, plain, verdict};
use crate::workflow::{Sites, StagedIntent};

#[derive(Debug, Args)]
#[command(group = clap::ArgGroup::new("side").required(true))]
pub struct ResolveArgs {
    /// Keep the staged edit, over what someone else did
    #[arg(long, group = "side")]
    mine: bool,
    /// Drop the staged edit
    #[arg(long, group = "side")]
    theirs: bool,
    /// Edits by their ID or their rule's; by default all in conflict
    #[arg(value_name = "ID")]
    ids: Vec<String>,
}

impl ResolveArgs {
    pub fn intents(&self, drafts: &[SiteDraft]) -> Result<Vec<(Site, Intent)>, Problem> {
        let side = if self.mine { ConflictSide::Mine } else { ConflictSide::Theirs };
        let named = edits_by_site(drafts, &self.ids)?;
        Ok(named.into_iter().map(|(site, ids)| (site, Intent::Resolve(ids, side))).collect())
    }

    pub async fn run(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let members = sites.members().await?;
        let drafts = drafts(&members)?;
        let named = edits_by_site(&drafts, &self.ids)?;
        let changed = stage_at(members, self.intents(&drafts)?).await?;

        let mut resolved = 0;
        let mut conflicts = 0;
        for (member, StagedIntent { staging, read, .. }) in &changed.sites {
            let site = &member.name.site;
            let Some((_, before)) = drafts.iter().find(|(own, _)| own == site) else { continue };
            let Some((_, ids)) = named.iter().find(|(own, _)| own == site) else { continue };
            let snapshot = before.with_new_resources(&read.snapshot);
            for conflict in merge(before, &read.snapshot).conflicts {
                if ids.contains(&conflict.edit.id()) {
                    resolved += 1;
                    reply.text(fleet_run::at_each(
                        &member.name,
                        verdict::conflict(&conflict, &snapshot),
                        changed.spread,
                    ));
                }
            }
            conflicts += merge(&staging.changeset, &read.snapshot).conflicts.len();
        }
        let side = if self.mine { "mine" } else { "theirs" };
        reply.text(vec![plain(format!("Settled {} as {side}; {conflicts} left.", count(resolved, "conflict")))]);
        reply.json(|| json::Resolved { resolved, conflicts });
        Ok(reply.fail_if_missed(&changed.missed, "looked at"))
    }
}
