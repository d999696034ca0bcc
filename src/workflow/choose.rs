//! Which of the staged edits a `plan` or `apply` is about.
//!
//! A draft can hold edits that were staged by hand, edits that runs left over, and edits that were handed over in a
//! change file. They are never mixed, so nothing rides along with an unrelated change.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::fleet::Fleet;
use crate::engine::{Changeset, Edit, EditId, Provenance, RunCause, RunTerms};
use crate::model::text::{count, some_of};
use crate::model::{Failure, FleetRunId, Site};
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
    /// For each run that left chosen edits over: its sites that have some left too, and that the flags leave out.
    unfinished_elsewhere: BTreeMap<FleetRunId, BTreeSet<Site>>,
    /// The sites with other staged edits that the flags leave out.
    other_sites: Vec<Site>,
}

impl ChosenEdits {
    pub fn includes(&self, site: &Site, edit: &Edit) -> bool {
        self.by_site.get(site).is_some_and(|ids| ids.contains(&edit.id()))
    }

    /// A message for each run over many sites that the chosen edits would finish only in part, because the command's
    /// flags leave out some of its sites.
    pub fn unsent_elsewhere(&self, fleet: &Fleet<()>) -> Vec<(String, String)> {
        let Some((member, ())) = fleet.sites.first() else { return Vec::new() };
        let mut messages = Vec::new();
        for (id, sites) in &self.unfinished_elsewhere {
            let Ok(run) = member.session.options.folders().fleet_runs().outline(*id) else { continue };
            let names = run.parts.iter().map(|part| &part.name).filter(|name| sites.contains(&name.site));
            let message = format!(
                "Run {id} is not finished in {}. To finish it there, run apply with the same account and region \
                 flags as the run had.",
                some_of(names, 3)
            );
            messages.push((member.name.to_string(), message));
        }
        messages
    }

    /// A forgotten flag must not finish a run at one of its sites and leave the others as they are.
    fn check_covers_its_run(&self) -> Result<(), Failure> {
        let Some((run, sites)) = self.unfinished_elsewhere.first_key_value() else { return Ok(()) };
        Err(Failure::refused(format!(
            "the staged edits are the rest of run {run}, which is also unfinished in {}. To finish all of it, repeat \
             this command with the account and region flags that the run had. To finish it only here, run apply \
             --only run:{run}",
            some_of(sites, 3)
        )))
    }

    /// Sorts the edits at sites that the command's flags leave out into those of the chosen runs and the rest.
    fn note_other_site(&mut self, site: Site, draft: &Changeset, chosen: &Changeset) {
        let mut has_unrelated_edits = false;
        for edit in draft.edits() {
            let run = fleet_run_of(edit).filter(|run| chosen.edits().any(|edit| fleet_run_of(edit) == Some(*run)));
            match run {
                Some(run) => {
                    self.unfinished_elsewhere.entry(run).or_default().insert(site.clone());
                }
                None => has_unrelated_edits = true,
            }
        }
        if has_unrelated_edits {
            self.other_sites.push(site);
        }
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
                "This plan leaves out {edits} {why}: {ids}. To send one, run apply --only ID. To drop one, run \
                 discard ID."
            ));
        }
        if !self.other_sites.is_empty() {
            notes.push(format!(
                "Other edits are staged in {}. This plan leaves them out. To send them, choose those accounts and regions.",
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
    let chosen_edits: Changeset = chosen_edits.into_iter().collect();
    for (site, draft) in staged_elsewhere(fleet) {
        chosen.note_other_site(site, &draft, &chosen_edits);
    }
    if only.is_empty() {
        chosen.check_covers_its_run()?;
    }
    chosen.terms = chosen_edits.terms();
    Ok(chosen)
}

/// The edits that are staged at sites which the command's flags leave out.
pub fn staged_elsewhere(fleet: &Fleet<()>) -> BTreeMap<Site, Changeset> {
    let Some((first, ())) = fleet.sites.first() else { return BTreeMap::new() };
    let is_chosen = |site: &Site| fleet.sites.iter().any(|(member, ())| member.name.site == *site);
    let mut staged = first.session.options.folders().all_staged_edits();
    staged.retain(|site, _| site.endpoint == first.name.site.endpoint && !is_chosen(site));
    staged
}

fn fleet_run_of(edit: &Edit) -> Option<FleetRunId> {
    edit.provenance.unfinished_run()?.fleet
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
