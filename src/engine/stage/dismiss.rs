//! Staging the removal of the marks that a dead machine has left of its waiting run.

use std::collections::BTreeSet;

use super::Stager;
use crate::engine::{Change, EditOrigin, MarkChange};
use crate::model::marks::Marks;
use crate::model::{Problem, ResourceId, Snapshot, refuse, time};

/// `word` names any resource that has the run's mark. The mark goes from every resource of that run.
pub fn dismiss(stager: &mut Stager, word: &str) -> Result<(), Problem> {
    let marks = stager.snapshot.waiting_marks();
    let mut keys = BTreeSet::new();
    let mut running = None;
    for (_, mark) in marks.iter().filter(|(resource, _)| is_called(resource, word, &stager.snapshot)) {
        if mark.is_overdue(stager.now()) {
            keys.insert(&mark.key);
        } else {
            running = Some(mark);
        }
    }
    match running {
        _ if !keys.is_empty() => {}
        Some(mark) => refuse!(
            "this change is not overdue yet, so {}'s machine may still keep or revert it. You can dismiss it in {}",
            mark.note.by,
            time::between(stager.now(), mark.overdue_at())
        ),
        None => refuse!("no run waits on {word}. To see the runs that do, run status"),
    }

    for (resource, mark) in marks.iter().filter(|(_, mark)| keys.contains(&mark.key)) {
        let value = stager.snapshot.tags_of(resource).and_then(|tags| tags.marks().get(&mark.key));
        let marks = Marks::from([(mark.key.clone(), value.cloned().unwrap_or_default())]);
        let removal = Change::Mark(MarkChange::removing(resource.clone(), marks));
        if !stager.changeset.changes().any(|staged| *staged == removal) {
            stager.stage(removal, EditOrigin::Asked);
            let name = stager.snapshot.label_of(resource);
            stager.note(format!(
                "This only clears a tag. Whatever {} changed in {name} stays in force, and status will no longer show \
                 it. To see what that was, run: blame {resource} --since 7d",
                mark.note.by
            ));
        }
    }
    Ok(())
}

fn is_called(resource: &ResourceId, word: &str, snapshot: &Snapshot) -> bool {
    let has_the_name = match resource {
        ResourceId::Group(id) => snapshot.groups_called(word).iter().any(|group| group.id == *id),
        ResourceId::List(id) => snapshot.prefix_list(id).is_some_and(|list| list.is_called(word)),
        ResourceId::Interface(id) => snapshot.interfaces_called(word).iter().any(|interface| interface.id == *id),
        ResourceId::Acl(_) => false,
    };
    has_the_name || resource.as_str() == word
}
