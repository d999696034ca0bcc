//! Works out the patch for one run or for every difference.

use crate::analysis::ownership::{Ownership, PartKey};
use crate::engine::{Change, next_apply};
use crate::model::{GroupId, Problem, ResourceId, refuse};
use crate::store::terraform_neighbours::other_code;
use crate::terraform::backport::{Backport, Claims, Imports, ManualStep, Scope, Selection, backport};
use crate::terraform::code::Project;
use crate::terraform::reading;
use crate::workflow::SiteData;

/// What the user has asked to patch.
pub struct Request {
    /// The changes of one run. Without them, every difference is patched.
    pub run: Option<Vec<Change>>,
    /// All that sgtui has changed here, oldest first.
    pub history: Vec<Change>,
    pub imports: Imports,
}

pub fn work_out(project: Project, site: &SiteData, request: &Request) -> Result<Backport, Problem> {
    let ownership = reading::ownership(&project);
    let claims = Claims::new(&request.history, &ownership, other_code(&project), request.imports);
    if let Some(changes) = &request.run {
        return Ok(of_run(project, &ownership, site, changes, &request.history, claims));
    }
    check_is_for_site(&ownership, site)?;
    let removals = claims.removals_from_other_code(&site.snapshot);
    let mut result = backport(project, &selection(site, None, claims));
    result.manual_steps.extend(removals);
    Ok(result)
}

fn of_run(
    project: Project,
    ownership: &Ownership,
    site: &SiteData,
    changes: &[Change],
    history: &[Change],
    claims: Claims,
) -> Backport {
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
            claims.advice_on_removal(change, ownership, &site.snapshot)
        };
        let line = ownership.owner(&resource).and_then(|owner| owner.source.line.clone());
        if let Some(text) = text.filter(|text| unpatchable.iter().all(|step: &ManualStep| step.text != *text)) {
            unpatchable.push(ManualStep { line, resource_id: resource.to_string(), text });
        }
        scope.extend(present.into_iter().map(|part| part.key).chain(gone).map(|key| (resource.clone(), key)));
    }
    add_older_forms(&mut scope, history);
    let mut result = backport(project, &selection(site, Some(scope), claims));
    result.manual_steps.extend(unpatchable);
    result
}

fn selection(site: &SiteData, run: Option<Scope>, claims: Claims) -> Selection<'_> {
    Selection { run, claims, snapshot: &site.snapshot, review_context: &site.review_context }
}

/// The code may have a rule as it was several edits ago.
fn add_older_forms(scope: &mut Scope, history: &[Change]) {
    for change in history.iter().rev() {
        let (Some(before), Some(after)) = (change.before(), change.after()) else { continue };
        if scope.contains(&(change.resource(), PartKey::Rule(after.key.clone()))) {
            scope.insert((change.resource(), PartKey::Rule(before.rule.key.clone())));
        }
    }
}

/// In the wrong account or region, nothing would differ from the code.
fn check_is_for_site(ownership: &Ownership, site: &SiteData) -> Result<(), Problem> {
    let groups: Vec<&GroupId> = ownership.resources().filter_map(ResourceId::group).collect();
    if !groups.is_empty() && groups.iter().all(|id| site.snapshot.group(id).is_none()) {
        refuse!("{} has none of the groups in Terraform's state. Check --profile and --region", site.name);
    }
    Ok(())
}
