//! What this machine's journals add to `unblock` and `release`. They stand in for a mark that was never set, because an
//! earlier version made the run or because its user could not tag.

use super::Workspace;
use crate::engine::{AclChange, AclOp, AttachmentChange, Change, Intent, Release, UnblockScope};
use crate::rollout::{Decision, Run};

impl Workspace {
    /// The intent with what the journals know, if it has a use for that.
    pub(super) fn with_history(&self, intent: &Intent) -> Option<Intent> {
        match intent {
            Intent::Unblock { net, vpc, scope: UnblockScope::MadeByBlock { .. } } => {
                let scope = UnblockScope::MadeByBlock { journalled: self.journalled_blocks() };
                Some(Intent::Unblock { net: *net, vpc: vpc.clone(), scope })
            }
            Intent::WhereThereAreAcls(inner, vpc) => {
                Some(Intent::WhereThereAreAcls(Box::new(self.with_history(inner)?), vpc.clone()))
            }
            Intent::Release(release) => {
                Some(Intent::Release(Release { journalled: self.journalled_isolations(), ..release.clone() }))
            }
            _ => None,
        }
    }

    fn journalled_blocks(&self) -> Vec<AclChange> {
        let mut blocks = Vec::new();
        for run in self.history().flatten() {
            let denies = sent_changes(&run).filter_map(Change::acl_change);
            blocks.extend(denies.filter(|deny| deny.op == AclOp::Block).cloned());
        }
        blocks
    }

    /// Newest first.
    fn journalled_isolations(&self) -> Vec<AttachmentChange> {
        let mut isolations = Vec::new();
        for run in self.history().flatten() {
            for change in sent_changes(&run).filter_map(Change::attachment).filter(|change| change.is_exclusive) {
                let mut isolation = change.clone();
                self.take_back_unkept_groups(&mut isolation, &run);
                isolations.push(isolation);
            }
        }
        isolations
    }

    /// An isolation may have come during the countdown of a run that changed the same interface. That run's revert left
    /// the isolation alone, so the release has to lead to the groups from before both.
    pub(super) fn take_back_unkept_groups(&self, isolation: &mut AttachmentChange, isolating: &Run) {
        for earlier in self.history().flatten().filter(|earlier| earlier.id < isolating.id) {
            let changes: Vec<Change> = earlier.landed().into_iter().map(|landed| landed.change).collect();
            let of_interface = changes.iter().find_map(|change| match change {
                Change::Attachment(change) if change.interface == isolation.interface => Some(change),
                _ => None,
            });
            let Some(change) = of_interface else { continue };
            if earlier.decision() != Some(Decision::Reverted) || !earlier.was_counting_down_at(isolating.started) {
                return;
            }
            isolation.before = change.taken_back_from(&isolation.before);
        }
    }
}

fn sent_changes(run: &Run) -> impl Iterator<Item = &Change> {
    run.steps.iter().filter(|step| step.status.may_have_landed()).flat_map(|step| &step.effects)
}
