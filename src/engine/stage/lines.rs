//! Staging from rule lines, whose peers may be names.

use std::net::IpAddr;

use jiff::Timestamp;

use super::Stager;
use crate::engine::RowId;
use crate::model::line::{Names, RuleLine};
use crate::model::{GroupId, Problem, Rule, refuse};

impl Stager {
    pub fn rules_of(&self, group: &GroupId, line: &RuleLine, my_ip: Option<IpAddr>) -> Result<Vec<Rule>, Problem> {
        let group = self.check_editable(group)?;
        line.rules(group, &Names { snapshot: &self.snapshot, my_ip }).map_err(|problem| problem.at(&group.name))
    }

    pub fn add_line(
        &mut self,
        group: &GroupId,
        line: &RuleLine,
        expiry: Option<Timestamp>,
        my_ip: Option<IpAddr>,
    ) -> Result<(), Problem> {
        self.rules_of(group, line, my_ip)?
            .into_iter()
            .try_for_each(|rule| self.add(group, rule.tagged(rule.tags.expiring(expiry))))
    }

    /// Keeps the tags, and the description unless the line has one. Peers after the first become rules of their own.
    pub fn update_line(
        &mut self,
        group: &GroupId,
        row: &RowId,
        line: &RuleLine,
        my_ip: Option<IpAddr>,
    ) -> Result<(), Problem> {
        let old = self.rule_in(group, row)?;
        let mut rules = self.rules_of(group, line, my_ip)?;
        rules.sort_by_key(|rule| rule.key.peer != old.key.peer);
        for (index, mut rule) in rules.into_iter().enumerate() {
            if line.description.is_none() {
                rule.description = old.description.clone();
            }
            if rule.key.peer == old.key.peer {
                rule.peer_account = rule.peer_account.or(old.peer_account.clone());
            }
            if index == 0 {
                self.update(group, row, rule.tagged(old.tags.clone()))
            } else {
                self.add(group, rule.tagged(old.tags.settable()))
            }?;
        }
        Ok(())
    }

    pub fn describe(&mut self, group: &GroupId, row: &RowId, description: &str) -> Result<(), Problem> {
        self.update(group, row, self.rule_in(group, row)?.described(description))
    }

    pub fn rule_in(&self, group: &GroupId, row: &RowId) -> Result<Rule, Problem> {
        let Some(row) = self.row(group, row) else {
            refuse!("{}: that rule is no longer there", self.snapshot.group_name(group))
        };
        Ok(row.rule.clone())
    }
}
