//! Changes the staged edits: every change can be undone, and is saved as a delta.

use std::sync::Arc;

use super::Update;
use crate::engine::{Changeset, Delta, RowId, Stager, news};
use crate::model::text::count;
use crate::model::{PeerSpec, Problem};
use crate::present::{Line, plain, review};
use crate::tui::keymap::Action;
use crate::tui::message::Effect;
use crate::tui::state::MyIp;
use crate::workflow::{Failure, Staged};

/// What staging something would come to.
pub(super) struct Trial {
    pub changeset: Changeset,
    pub delta: Delta,
    pub notes: Vec<String>,
}

impl Update<'_> {
    pub(super) fn trial(&self, stage: impl FnOnce(&mut Stager) -> Result<(), Problem>) -> Result<Trial, Problem> {
        self.state.check_rule_ids()?;
        let mut stager = self.state.stager();
        stage(&mut stager)?;
        let (changeset, notes) = stager.finish();
        Ok(Trial { delta: Delta::between(&self.state.account.changeset, &changeset), changeset, notes })
    }

    /// The notes and findings of a trial.
    pub(super) fn remarks(&self, Trial { changeset, delta, notes }: &Trial) -> Vec<Line> {
        let snapshot = changeset.with_new_groups(self.state.snapshot());
        let findings = news(delta, changeset, &snapshot, &self.state.account.policy, self.state.now);
        findings.iter().map(|finding| review::finding(finding, &snapshot)).chain(notes.iter().map(plain)).collect()
    }

    /// Says whether it worked.
    pub(super) fn stage(&mut self, stage: impl FnOnce(&mut Stager) -> Result<(), Problem>) -> bool {
        match self.trial(stage) {
            Ok(trial) => self.commit(trial),
            Err(problem) => {
                self.complain(problem);
                false
            }
        }
    }

    pub(super) fn replace_changeset(&mut self, changeset: Changeset) -> bool {
        self.commit(Trial {
            delta: Delta::between(&self.state.account.changeset, &changeset),
            changeset,
            notes: Vec::new(),
        })
    }

    pub(super) fn commit(&mut self, trial: Trial) -> bool {
        let remarks = self.remarks(&trial);
        if !self.save(&trial.delta) {
            return false;
        }
        self.record(trial.delta, remarks);
        true
    }

    fn record(&mut self, delta: Delta, remarks: Vec<Line>) {
        let keymap = &self.state.keymap;
        let keys = format!("{} reviews, {} undoes.", keymap.key(Action::Review), keymap.key(Action::Undo));
        match (delta.added.len(), delta.removed.len()) {
            (0, 0) if remarks.is_empty() => self.say("Nothing to change."),
            (0, 0) => {}
            (0, dropped) => self.say(format!("Unstaged {}.", count(dropped, "edit"))),
            (staged, _) => self.say(format!("Staged {}; nothing is sent yet. {keys}", count(staged, "edit"))),
        }
        let snapshot = self.state.snapshot();
        let elsewhere = delta.added.iter().filter(|edit| Some(&edit.group) != self.state.browse.group()).take(2);
        let elsewhere: Vec<Line> =
            elsewhere.map(|edit| review::change_in_group(&edit.change, &edit.group, snapshot)).collect();
        self.state.notice.extend(elsewhere.into_iter().chain(remarks));
        let added = delta.added.iter().find_map(|edit| match &edit.change {
            crate::engine::Change::Add(rule) => Some((edit.group.clone(), RowId::Added(rule.key.clone()))),
            _ => None,
        });
        if added.is_some() {
            let state = &mut *self.state;
            state.browse.relist(&state.account.snapshot, &state.account.changeset, added);
        }
        if !delta.is_empty() {
            self.state.account.undo.push(delta);
            self.state.account.redo.clear();
        }
    }

    fn save(&mut self, delta: &Delta) -> bool {
        let Some(workspace) = &self.state.account.workspace else {
            self.complain("the account is not known yet, so nothing can be staged");
            return false;
        };
        if !delta.is_empty() {
            self.effects.push(Effect::Save(workspace.scope.clone(), delta.clone()));
            self.set_changeset(delta.applied_to(&self.state.account.changeset));
        }
        true
    }

    /// Takes in edits that the background has staged and saved.
    pub(super) fn staged_elsewhere(&mut self, staged: Result<Staged, Failure>) {
        self.stop_waiting();
        match staged {
            Err(failure) => self.fail(&failure),
            Ok(Staged { changeset, delta, notes, read }) => {
                self.absorb(&read.snapshot);
                self.set_changeset(changeset.clone());
                let trial = Trial { changeset, delta, notes };
                let remarks = self.remarks(&trial);
                self.record(trial.delta, remarks);
            }
        }
    }

    pub(super) fn absorb(&mut self, newer: &crate::model::Snapshot) {
        let mut snapshot = self.state.snapshot().clone();
        snapshot.absorb(newer);
        self.set_snapshot(snapshot);
    }

    pub(super) fn set_changeset(&mut self, changeset: Changeset) {
        let account = &mut self.state.account;
        if changeset.new_groups().ne(account.changeset.new_groups()) {
            account.snapshot = Arc::new(changeset.with_new_groups(&account.snapshot));
        }
        account.changeset = changeset;
        self.relist();
        self.search();
    }

    pub(super) fn undo_or_redo(&mut self, action: Action) {
        let account = &mut self.state.account;
        let (from, to, word) = match action {
            Action::Undo => (&mut account.undo, &mut account.redo, "undo"),
            _ => (&mut account.redo, &mut account.undo, "redo"),
        };
        let Some(delta) = from.pop().map(|delta| delta.reversed()) else {
            return self.say(format!("Nothing to {word}."));
        };
        let staged: std::collections::HashSet<_> = account.changeset.edits().map(|edit| edit.id()).collect();
        if !delta.removed.iter().all(|edit| staged.contains(&edit.id())) {
            return self.say(format!("Cannot {word} that step: its edits were applied or changed since."));
        }
        to.push(delta.clone());
        self.save(&delta);
        self.say(if action == Action::Undo { "Undone." } else { "Redone." });
    }

    /// Starts looking up `myip` if one of the peers needs it, and says what keeps them from being used now.
    pub(super) fn await_my_ip<'p>(
        &mut self,
        mut peers: impl Iterator<Item = &'p PeerSpec>,
        then: Option<&str>,
    ) -> Result<(), Problem> {
        if !peers.any(|peer| *peer == PeerSpec::MyIp) {
            return Ok(());
        }
        if self.state.my_ip == MyIp::Unasked {
            self.state.my_ip = MyIp::Asking(then.map(str::to_owned));
            self.effects.push(Effect::AskMyIp);
        }
        match &self.state.my_ip {
            MyIp::Known(_) => Ok(()),
            MyIp::Failed(cause) => Err(Problem::new(cause)),
            MyIp::Unasked | MyIp::Asking(_) => Err(Problem::new("myip is being looked up")),
        }
    }
}
