//! The commands about staged edits and past runs. Sending needs questions and progress, so each front end does that.

pub mod apply;
pub mod backport;
pub mod confirm;
pub mod discard;
pub mod history;
pub mod plan;
pub mod resolve;
pub mod undo;

use std::collections::{BTreeSet, HashMap};

use crate::engine::{Changeset, Edit, EditId, Intent};
use crate::model::{Failure, Problem, Site};
use crate::rollout::RunName;
use crate::workflow::fleet::{self, Fleet, RunHistory};
use crate::workflow::{Sites, Spread, StagedIntent};

/// What is staged at one site.
pub type SiteDraft = (Site, Changeset);

pub fn drafts(members: &Fleet<()>) -> Result<Vec<SiteDraft>, Failure> {
    let mut drafts = Vec::new();
    for (member, ()) in &members.sites {
        drafts.push((member.name.site.clone(), member.workspace.staged()?));
    }
    Ok(drafts)
}

/// The edits that the words name, by their ID or their rule's. Without words, all of them. A site that has none of
/// them is left out.
pub fn edits_by_site(drafts: &[SiteDraft], words: &[String]) -> Result<Vec<(Site, BTreeSet<EditId>)>, Problem> {
    let everywhere: Changeset = drafts.iter().flat_map(|(_, draft)| draft.edits().cloned()).collect();
    let named = everywhere.named(words)?;
    let mut by_site = Vec::new();
    for (site, draft) in drafts {
        let ids: BTreeSet<EditId> = draft.edits().map(Edit::id).filter(|id| named.contains(id)).collect();
        if !ids.is_empty() {
            by_site.push((site.clone(), ids));
        }
    }
    Ok(by_site)
}

/// Stages an intent of its own at each of some sites.
pub async fn stage_at(members: Fleet<()>, intents: Vec<(Site, Intent)>) -> Result<Fleet<StagedIntent>, Failure> {
    let mut intents: HashMap<Site, Intent> = intents.into_iter().collect();
    let intents = members.filter_map(|member, ()| intents.remove(&member.name.site));
    fleet::stage(intents).await
}

fn history_of<'a>(sites: &'a Sites, members: &'a Fleet<()>) -> RunHistory<'a> {
    RunHistory::new(&sites.options, members)
}

/// The sites of a command that names a run. A plain run number narrows a fleet to the one site that has that run.
async fn sites_of_run(sites: &Sites, name: Option<&str>) -> Result<Fleet<()>, Failure> {
    let members = sites.members().await?;
    let Some(name) = name else { return Ok(members) };
    if !members.spread.is_fleet() || !matches!(RunName::parse(name), Some(RunName::Own(_))) {
        return Ok(members);
    }
    let run = history_of(sites, &members).find(name)?;
    let mut own = members
        .filter_map(|member, ()| run.site_runs().any(|site_run| site_run.site == member.name.site).then_some(()));
    own.spread = Spread::OneSite;
    Ok(own)
}
