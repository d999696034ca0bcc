//! Which of the staged edits a `plan` or `apply` is about.
//!
//! A draft can hold edits that were staged by hand, edits that runs left over, and edits that were handed over in a
//! change file. They are never mixed, so nothing rides along with an unrelated change.

use std::collections::{BTreeMap, HashSet};

use super::fleet::Fleet;
use crate::engine::{Changeset, Edit, EditId, Provenance, RunCause, RunTerms};
use crate::model::text::{count, some_of};
use crate::model::{Failure, Site};
use crate::rollout::RunName;

/// Staged edits that belong together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EditBatch {
    ByHand,
    /// With the site, if the run is a site's own, since every site has a run of that number.
    LeftOver(RunName, Option<Site>),
    HandedOver,
}

impl EditBatch {
    fn of(edit: &Edit, site: &Site) -> Self {
        match &edit.provenance {
            Provenance::ByHand => Self::ByHand,
            Provenance::LeftOver(run) => match run.fleet {
                Some(fleet) => Self::LeftOver(RunName::Fleet(fleet), None),
                None => Self::LeftOver(RunName::Own(run.id), Some(site.clone())),
            },
            Provenance::HandedOver => Self::HandedOver,
        }
    }
}

/// The edits to plan at each site, and those that stay behind.
#[derive(Clone, Debug, Default)]
pub struct ChosenEdits {
    by_site: BTreeMap<Site, HashSet<EditId>>,
    /// The terms of the runs that left chosen edits over. A flag that the user gives now goes before them.
    pub terms: RunTerms,
    /// Empty if the user named the edits.
    pub left_out: BTreeMap<EditBatch, Vec<EditId>>,
    /// `None` if the user named the edits.
    batch: Option<EditBatch>,
    /// The sites with staged edits that the command's flags leave out.
    other_sites: Vec<Site>,
}

impl ChosenEdits {
    pub fn includes(&self, site: &Site, edit: &Edit) -> bool {
        self.by_site.get(site).is_some_and(|ids| ids.contains(&edit.id()))
    }

    /// If the edits are the rest of a run over many sites: a message on the sites outside `fleet` that have some left too.
    pub fn unsent_elsewhere(&self, fleet: &Fleet<()>) -> Vec<(String, String)> {
        let Some(batch @ EditBatch::LeftOver(RunName::Fleet(id), _)) = &self.batch else { return Vec::new() };
        let Some((member, ())) = fleet.sites.first() else { return Vec::new() };
        let folders = member.session.options.folders();
        let Ok(run) = folders.fleet_runs().outline(*id) else { return Vec::new() };

        let mut others = Vec::new();
        for part in run.parts.iter().filter(|part| !self.by_site.contains_key(&part.name.site)) {
            let site = &part.name.site;
            let Ok(draft) = folders.scope(site.clone()).draft().load() else { continue };
            if draft.changeset.edits().any(|edit| EditBatch::of(edit, site) == *batch) {
                others.push(&part.name);
            }
        }
        if others.is_empty() {
            return Vec::new();
        }
        let message = format!(
            "Run {id} also has edits left in {}. To send those, run apply with the flags that the run had.",
            some_of(others, 3)
        );
        vec![(member.name.to_string(), message)]
    }

    /// Where the chosen edits came from, what was left out and why, and which timer the edits bring with them.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        match &self.batch {
            Some(EditBatch::LeftOver(run, _)) => {
                notes.push(format!("This plan has the edits that run {run} did not send."))
            }
            Some(EditBatch::HandedOver) => {
                notes.push(
                    "This plan has the edits that you handed over in a change file for someone else to apply."
                        .to_owned(),
                );
            }
            Some(EditBatch::ByHand) | None => {}
        }
        for (batch, ids) in &self.left_out {
            let why = match batch {
                EditBatch::ByHand => "that you staged".to_owned(),
                EditBatch::LeftOver(run, _) => format!("that run {run} did not send"),
                EditBatch::HandedOver => "that you handed over in a change file".to_owned(),
            };
            let edits = count(ids.len(), "edit");
            let ids = some_of(ids, 5);
            notes.push(format!(
                "This plan leaves out {edits} {why}: {ids}. Use --only ID to send an edit, or discard ID to drop it."
            ));
        }
        if !self.other_sites.is_empty() {
            notes.push(format!(
                "Edits are also staged in {}. This plan leaves them out. To send them, choose those accounts and regions.",
                some_of(&self.other_sites, 3)
            ));
        }
        if let Some(window) = self.terms.window {
            notes.push(format!(
                "These edits are left over from a run with --confirm {window:#}. That timer applies again, unless you set another."
            ));
        }
        notes
    }
}

/// Chooses the edits that `only` names, by their IDs or those of their rules.
///
/// Without names, it chooses what was staged by hand. If there is none of that, it chooses the rest of one run, and
/// failing that, what was handed over.
pub fn choose_edits(fleet: &Fleet<()>, only: &[String]) -> Result<ChosenEdits, Failure> {
    let mut drafts = Vec::new();
    for (member, ()) in &fleet.sites {
        drafts.push((&member.name.site, member.workspace.staged()?));
    }
    let all_edits: Changeset = drafts.iter().flat_map(|(_, draft)| draft.edits()).cloned().collect();
    let named = all_edits.named(only)?;
    let batch = first_batch(&drafts);

    let mut chosen = ChosenEdits { batch: only.is_empty().then(|| batch.clone()), ..ChosenEdits::default() };
    let mut chosen_edits = Vec::new();
    for (site, draft) in drafts {
        let edits = if only.is_empty() {
            draft.only_with_needs(|edit| EditBatch::of(edit, site) == batch)
        } else {
            draft.only(|edit| named.contains(&edit.id()))
        };
        let ids = edits.ids();
        if only.is_empty() {
            for edit in draft.edits().filter(|edit| !ids.contains(&edit.id())) {
                chosen.left_out.entry(EditBatch::of(edit, site)).or_default().push(edit.id());
            }
        }
        chosen.by_site.insert(site.clone(), ids);
        chosen_edits.extend(edits.edits().cloned());
    }
    if let Some((member, ())) = fleet.sites.first() {
        let is_other = |site: &Site| site.endpoint == member.name.site.endpoint && !chosen.by_site.contains_key(site);
        chosen.other_sites = member.session.options.folders().sites_with_edits().into_iter().filter(is_other).collect();
    }
    chosen.terms = Changeset::from_iter(chosen_edits).terms();
    Ok(chosen)
}

fn first_batch(drafts: &[(&Site, Changeset)]) -> EditBatch {
    let edits = drafts.iter().flat_map(|(site, draft)| draft.edits().map(move |edit| (*site, edit)));
    // Among leftovers, those of the user's newest run go before those of `expire` or `follow`.
    let first = edits.max_by_key(|(_, edit)| {
        let run = edit.provenance.unfinished_run();
        (edit.is_by_hand(), run.map(|run| (run.cause == RunCause::User, run.started, run.id)))
    });
    first.map_or(EditBatch::ByHand, |(site, edit)| EditBatch::of(edit, site))
}
