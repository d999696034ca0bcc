//! Works out the patch for one run or for every difference.

use crate::analysis::ownership::{Ownership, PartKey};
use crate::engine::{Change, next_apply};
use crate::model::{GroupId, Problem, ResourceId, refuse};
use crate::terraform::backport::{Backport, ManualStep, Scope, Selection, backport};
use crate::terraform::code::Project;
use crate::terraform::reading;
use crate::workflow::SiteData;

/// What the user has asked to patch.
pub enum Request {
    /// The changes of one run.
    Run(Vec<Change>),
    /// Every difference. These are all the changes in the history, oldest first.
    Differences(Vec<Change>),
    DifferencesWithAllImports,
}

pub fn work_out(project: Project, site: &SiteData, request: &Request) -> Result<Backport, Problem> {
    let ownership = reading::ownership(&project);
    let selection = match request {
        Request::Run(changes) => return Ok(of_run(project, &ownership, site, changes)),
        Request::Differences(history) => Selection::Importing(own_parts(history, &ownership)),
        Request::DifferencesWithAllImports => Selection::ImportingAll,
    };
    check_is_for_site(&ownership, site)?;
    Ok(backport(project, &site.snapshot, &site.review_context, &selection))
}

/// The parts that sgtui has made. Changing someone else's rule, or putting it back, does not make it sgtui's.
fn own_parts(history: &[Change], ownership: &Ownership) -> Scope {
    let mut own = Scope::new();
    let mut of_others = Scope::new();
    for change in history {
        let resource = change.resource();
        let (present, mut earlier) = next_apply::parts_of(change);
        earlier.extend(change.before().map(|before| PartKey::Rule(before.rule.key.clone())));
        let is_own = |key: &PartKey| {
            let is_in_state = ownership.declarations(&resource).iter().any(|declaration| declaration.has_recorded(key));
            is_in_state || own.contains(&(resource.clone(), key.clone()))
        };
        let present = present.into_iter().map(|part| (resource.clone(), part.key));
        if earlier.iter().all(is_own) {
            own.extend(present.filter(|part| !of_others.contains(part)));
        } else {
            of_others.extend(present);
            of_others.extend(earlier.into_iter().map(|key| (resource.clone(), key)));
        }
    }
    own
}

fn of_run(project: Project, ownership: &Ownership, site: &SiteData, changes: &[Change]) -> Backport {
    let mut scope = Scope::new();
    let mut unpatchable = Vec::new();
    for change in changes.iter().filter(|change| !matches!(change, Change::Mark(_))) {
        let resource = change.resource();
        let (present, gone) = next_apply::parts_of(change);
        let name = site.snapshot.label_of(&resource);
        let text = if !ownership.knows(&resource) {
            let is_isolation =
                resource.group().and_then(|id| site.snapshot.group(id)).is_some_and(|group| group.isolates());
            (!is_isolation)
                .then(|| format!("This code does not have {name}. If other code does, name that with --code."))
        } else if present.is_empty() && gone.is_empty() {
            Some(format!(
                "The run changed {name} itself, in {}. Make that change in the code by hand.",
                change.subject()
            ))
        } else {
            None
        };
        let line = ownership.owner(&resource).and_then(|owner| owner.source.line.clone());
        if let Some(text) = text.filter(|text| unpatchable.iter().all(|step: &ManualStep| step.text != *text)) {
            unpatchable.push(ManualStep { line, resource_id: resource.to_string(), text });
        }
        scope.extend(present.into_iter().map(|part| part.key).chain(gone).map(|key| (resource.clone(), key)));
    }
    let mut result = backport(project, &site.snapshot, &site.review_context, &Selection::Run(scope));
    result.manual_steps.extend(unpatchable);
    result
}

/// In the wrong account or region, nothing would differ from the code.
fn check_is_for_site(ownership: &Ownership, site: &SiteData) -> Result<(), Problem> {
    let groups: Vec<&GroupId> = ownership.resources().filter_map(ResourceId::group).collect();
    if !groups.is_empty() && groups.iter().all(|id| site.snapshot.group(id).is_none()) {
        refuse!("{} has none of the groups in Terraform's state. Check --profile and --region", site.name);
    }
    Ok(())
}
