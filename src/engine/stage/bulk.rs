//! Staging that touches many rows: swapping a peer, copying, expiring, fixing, and taking in ready-made edits.

use super::Stager;
use crate::analysis::audit::Fix;
use crate::engine::{Change, Changeset, RowId};
use crate::model::line::Names;
use crate::model::{GroupId, Peer, PeerSpec, Problem, Rule, RuleKey, Tags, refuse};

impl Stager {
    /// The rows, in any group that can be edited, whose peer is `old`.
    pub fn rows_with_peer(
        &self,
        old: &PeerSpec,
        my_ip: Option<std::net::IpAddr>,
    ) -> Result<Vec<(GroupId, RowId)>, Problem> {
        let names = Names { snapshot: &self.snapshot, my_ip };
        // A name means one thing here, not a different group in each VPC.
        let named = match old {
            PeerSpec::Name(name) => {
                let lists = self.snapshot.lists();
                let list = lists.into_iter().find(|list| list.name.eq_ignore_ascii_case(name));
                Some(match list.filter(|_| self.snapshot.groups_called(name).is_empty()) {
                    Some(list) => Peer::PrefixList(list.id.clone()),
                    None => Peer::Group(self.snapshot.find_group(name)?.id.clone()),
                })
            }
            _ => None,
        };
        let mut found = Vec::new();
        for group in self.snapshot.groups_by_name().into_iter().filter(|group| self.check_editable(&group.id).is_ok()) {
            let peer = named.clone().map_or_else(|| names.resolve(old, group).map(|(peer, _)| peer), Ok)?;
            let uses =
                self.rows(group).into_iter().filter(|row| row.result().is_some_and(|rule| rule.key.peer == peer));
            found.extend(uses.map(|row| (group.id.clone(), row.id())));
        }
        Ok(found)
    }

    /// Gives a row another peer, keeping its description. Where that rule exists already, the row just goes.
    pub fn replace_peer(
        &mut self,
        group: &GroupId,
        row: &RowId,
        new: &PeerSpec,
        keep_old: bool,
        my_ip: Option<std::net::IpAddr>,
    ) -> Result<(), Problem> {
        let live = self.check_editable(group)?;
        let names = Names { snapshot: &self.snapshot, my_ip };
        let (peer, peer_account) = names.resolve(new, live).map_err(|problem| problem.at(&live.name))?;
        let old = self.rule_in(group, row)?;
        if peer == old.key.peer {
            refuse!("the old and the new peer are both {peer}");
        }
        let new = Rule { key: RuleKey { peer, ..old.key.clone() }, peer_account, ..old };
        if !keep_old && self.find(group, &new.key).is_none() {
            return self.update(group, row, new);
        }
        self.add_unless_there(group, &new)?;
        if keep_old { Ok(()) } else { self.remove(group, row) }
    }

    /// Copies a rule of group `from`, unless `to` has it. A rule that names its own group names the new one.
    pub fn copy(&mut self, from: &GroupId, rule: &Rule, to: &GroupId) -> Result<(), Problem> {
        let mut copy = rule.clone();
        if rule.key.peer.group() == Some(from) {
            copy.key.peer = Peer::Group(to.clone());
        }
        self.add_unless_there(to, &copy)
    }

    /// A rule that is there keeps its description, but must last as long as this one would.
    fn add_unless_there(&mut self, group: &GroupId, rule: &Rule) -> Result<(), Problem> {
        let rule = rule.tagged(rule.tags.settable());
        self.add(group, if self.find(group, &rule.key).is_some() { rule.described("") } else { rule })
    }

    /// Stages the removal of every rule whose expiry has passed.
    pub fn remove_overdue(&mut self) -> Result<(), Problem> {
        let mut overdue = Vec::new();
        for group in self.snapshot.groups().filter(|group| self.check_editable(&group.id).is_ok()) {
            let rows = self.rows(group).into_iter().filter(|row| row.live.is_some() && row.rule.is_overdue(self.now));
            overdue.extend(rows.map(|row| (group.id.clone(), row.id())));
        }
        if overdue.is_empty() {
            self.notes.push("No rule is overdue".to_owned());
        }
        overdue.iter().try_for_each(|(group, row)| self.remove(group, row))
    }

    /// Stages an audit's fix. One that needs the user's words stages nothing.
    pub fn fix(&mut self, group: &GroupId, fix: &Fix) -> Result<(), Problem> {
        match fix {
            Fix::RemoveRules(ids) => ids.iter().try_for_each(|id| self.remove(group, &RowId::Live(id.clone()))),
            Fix::DeleteGroup => self.delete_group(group),
            Fix::EditRule(_) => Ok(()),
        }
    }

    /// Applies `KEY=VALUE` and `KEY-` edits to a rule's tags.
    pub fn tag_rule(&mut self, group: &GroupId, row: &RowId, edits: &[String]) -> Result<(), Problem> {
        let rule = self.rule_in(group, row)?;
        self.update(group, row, rule.tagged(edit_tags(&rule.tags, edits)?))
    }

    /// Adds edits that were made elsewhere, such as the reverse of a run. Merging finds any that clash.
    pub fn include(&mut self, edits: &Changeset) {
        edits.edits().for_each(|edit| self.changeset.push(edit.clone()));
        let merged = crate::engine::merge(&self.changeset, &self.snapshot);
        self.notes.extend(merged.notes);
        self.changeset = merged.changeset;
        self.snapshot = self.changeset.with_new_groups(&self.snapshot);
    }

    /// The group's tags as they will be.
    pub(super) fn group_tags(&self, group: &GroupId) -> Option<&Tags> {
        let staged = self.changeset.of(group).iter().find_map(|edit| match &edit.change {
            Change::TagGroup { after, .. } => Some(after),
            _ => None,
        });
        staged.or(self.snapshot.group(group).map(|group| &group.tags))
    }
}

pub(super) fn edit_tags(tags: &Tags, edits: &[String]) -> Result<Tags, Problem> {
    edits.iter().try_fold(tags.clone(), |tags, edit| tags.edited(edit))
}
