//! Takes in what the background has found out.

use std::sync::Arc;

use super::Update;
use crate::model::Snapshot;
use crate::model::text::count;
use crate::present::{self, Tone, line};
use crate::tui::browse::{Browse, Entry, Pane, Results};
use crate::tui::keymap::Action;
use crate::tui::message::Reply;
use crate::tui::overlay::{ListKind, Listing, Overlay};
use crate::tui::state::{Account, Freshness, MyIp};
use crate::workflow::{Failure, Options, Recovery};

impl Update<'_> {
    pub(super) fn reply(&mut self, reply: Reply) {
        let state = &mut *self.state;
        match reply {
            Reply::Opened(destination) => state.destination = destination,
            Reply::Workspace(workspace, policy) => {
                if state.account.workspace.as_ref().is_some_and(|known| known.scope != workspace.scope) {
                    self.forget_account();
                    self.state.notice.push(line(
                        Tone::Warning,
                        format!("The credentials are now for account {}.", workspace.identity.account),
                    ));
                }
                let account = &mut self.state.account;
                let learned_quotas = std::mem::take(&mut account.policy.learned_quotas);
                (account.workspace, account.policy) =
                    (Some(workspace), crate::analysis::Policy { learned_quotas, ..policy });
                self.search();
            }
            Reply::Choices { regions, profiles } if profiles.is_empty() => state.regions = regions,
            Reply::Choices { profiles, .. } => state.profiles = profiles,
            Reply::Cached(scope, mut cached) => {
                if state.freshness != Freshness::Live
                    && state.account.workspace.as_ref().is_some_and(|known| known.scope == scope)
                {
                    cached.absorb(state.snapshot());
                    self.set_snapshot(cached);
                }
            }
            Reply::Partial(partial) => {
                let mut snapshot = state.snapshot().clone();
                partial.groups.values().for_each(|group| snapshot.insert_if_new(Arc::clone(group)));
                snapshot.absorb(&partial);
                if partial.has_every_group() {
                    snapshot.extent = partial.extent;
                }
                self.set_snapshot(snapshot);
            }
            Reply::Loaded(loaded) => self.loaded(loaded),
            Reply::Draft(draft) => {
                state.account.policy.learned_quotas = draft.learned_quotas;
                if state.account.changeset != draft.changeset {
                    self.set_changeset(draft.changeset);
                }
            }
            Reply::Recovered(recovery) => self.recovered(recovery),
            Reply::Found(generation, results) if generation == state.browse.generation => self.found(results),
            Reply::Found(..) => {}
            Reply::Listing(listing) => match (self.stop_waiting(), listing) {
                (false, _) => {}
                (true, Ok(listing)) => self.show(listing),
                (true, Err(failure)) => self.fail(&failure),
            },
            Reply::Staged(staged) => self.staged_elsewhere(staged),
            Reply::MyIp(address) => {
                let known = address.map_or_else(|failure| MyIp::Failed(failure.message), MyIp::Known);
                if let MyIp::Asking(Some(command)) = std::mem::replace(&mut state.my_ip, known) {
                    return self.run_command(&command);
                }
                match state.overlays.pop() {
                    Some(Overlay::Form(form)) => self.form_changed(form),
                    Some(Overlay::Editor(editor)) => self.editor_changed(editor),
                    other => state.overlays.extend(other),
                }
            }
            Reply::Prepared(prepared) => match (self.stop_waiting(), prepared) {
                (false, _) => {}
                (true, Ok(prepared)) => self.open_review(prepared),
                (true, Err(failure)) => self.fail(&failure),
            },
            Reply::Failed(failure) => self.fail(&failure),
            reply => self.run_reply(reply),
        }
    }

    pub(super) fn fail(&mut self, failure: &Failure) {
        self.complain(failure);
        if failure.kind == crate::workflow::FailureKind::Connection {
            self.say(format!(
                "Staged edits are safe. Press {} to connect again.",
                self.state.keymap.key(Action::Refresh)
            ));
        }
    }

    pub(super) fn switch_to(&mut self, options: Options) {
        self.forget_account();
        (self.state.options, self.state.destination) = (options, Default::default());
        self.state.epoch += 1;
        self.connect(true);
    }

    fn forget_account(&mut self) {
        let Browse { query, query_text, generation, .. } = std::mem::take(&mut self.state.browse);
        self.state.browse = Browse { query, query_text, generation: generation + 1, ..Browse::default() };
        self.state.account = Account::default();
        self.state.overlays.retain(|overlay| matches!(overlay, Overlay::Running(_)));
    }

    pub(super) fn set_snapshot(&mut self, snapshot: Snapshot) {
        let state = &mut *self.state;
        state.account.snapshot = Arc::new(state.account.changeset.with_new_groups(&snapshot));
        let is_complete = state.freshness == Freshness::Live;
        match state.wanted_group.as_ref().map(|word| snapshot.find_group(word)) {
            Some(Ok(group)) => {
                state.wanted_group = None;
                self.go_to(&group.id, None);
            }
            Some(Err(problem)) if is_complete => {
                state.wanted_group = None;
                self.complain(problem);
            }
            _ => {}
        }
        self.relist();
        self.search();
    }

    fn loaded(&mut self, loaded: Result<(Snapshot, Vec<String>), Failure>) {
        match loaded {
            Ok((snapshot, notes)) => {
                self.state.freshness = Freshness::Live;

                notes.iter().chain(&snapshot.gaps()).for_each(|note| self.say(note));
                self.set_snapshot(snapshot);
            }
            Err(failure) => {
                self.state.freshness = Freshness::Failed(failure.message.clone());
                // With nothing to browse, the panes give way to the message instead.
                if !self.state.snapshot().groups.is_empty() {
                    self.fail(&failure);
                }
            }
        }
    }

    fn recovered(&mut self, recovery: Recovery) {
        if self.state.phase().is_some() {
            return;
        }
        let lines = present::run::recovery(&recovery);
        if !lines.is_empty() {
            self.show(Listing::page("Since last time", ListKind::Page, lines));
        }
        if let Some(run) = recovery.waiting.into_iter().next() {
            self.offer_revert(run);
        }
    }

    fn found(&mut self, results: Results) {
        if results.overdue > self.state.browse.results.overdue && self.state.overlays.is_empty() {
            let advice = format!(
                "{} overdue, and AWS expires nothing itself. :expire stages the removal.",
                count(results.overdue, "rule")
            );
            self.state.notice.retain(|earlier| !earlier.text().contains(":expire"));
            self.state.notice.push(line(Tone::Warning, advice));
        }
        if results.conflicts.len() > self.state.browse.results.conflicts.len() && self.state.overlays.is_empty() {
            let (conflicts, key) =
                (count(results.conflicts.len(), "conflict"), self.state.keymap.key(Action::Conflicts));
            self.state.notice.insert(
                0,
                line(Tone::Danger, format!("{conflicts} with what is live now. {key} shows mine and theirs.")),
            );
        }
        let browse = &mut self.state.browse;
        let index = browse.entry_index();
        browse.results = results;
        if !browse.results.entries.contains(&browse.entry) {
            let entries = &browse.results.entries;
            browse.entry = entries.get(index).or(entries.last()).cloned().unwrap_or_default();
        }
        // A search for a group that has no matching rule should still land on that group.
        if let ([Entry::Matches, only], true) =
            (&browse.results.entries[..], browse.results.matches.as_ref().is_some_and(|rows| rows.is_empty()))
        {
            (browse.entry, browse.pane) = (only.clone(), Pane::Groups);
        }
        self.relist();
    }
}
