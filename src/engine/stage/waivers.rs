//! Staging the tag that waives a finding.

use jiff::SignedDuration;

use super::{Stager, groups, lines};
use crate::analysis::audit::{Issue, audit};
use crate::analysis::waiver::Waiver;
use crate::engine::{RowId, RuleEdit};
use crate::model::text::some_of;
use crate::model::{Problem, RuleId, refuse, time};

#[derive(Clone, Debug)]
pub struct Waive {
    /// A rule's ID, or a group.
    pub target: String,
    pub code: String,
    pub why: String,
    pub lifetime: Option<SignedDuration>,
}

impl Waive {
    /// The finding must be there now, so that nothing is waived in advance.
    fn finding(&self, stager: &Stager) -> Result<Issue, Problem> {
        let (Self { target, code, .. }, snapshot, rule) = (self, stager.snapshot(), RuleId::parse(&self.target));
        let group = match &rule {
            Some(id) => snapshot.find_rule(id).ok_or_else(|| Problem::new(format!("there is no rule {id}")))?.0,
            None => snapshot.find_group(target)?,
        };
        let mut issues = audit(snapshot, stager.policy(), stager.now());
        issues.retain(|issue| {
            issue.finding.resource.group() == Some(&group.id) && (rule.is_none() || issue.rule_id == rule)
        });
        let codes = std::collections::BTreeSet::from_iter(issues.iter().map(|issue| issue.finding.code));
        issues.retain(|issue| issue.finding.code == code);
        match &issues[..] {
            [] if codes.is_empty() => refuse!("{target} has no finding"),
            [] => refuse!("{target} has no finding {code}, only {}", some_of(codes, 20)),
            [first, rest @ ..] if rest.iter().all(|other| other.rule_id == first.rule_id) => Ok(first.clone()),
            several => refuse!(
                "{} rules of {target} have the finding {code}; give one of {}",
                several.len(),
                some_of(several.iter().flat_map(|issue| &issue.rule_id), 20)
            ),
        }
    }

    pub fn stage(&self, stager: &mut Stager) -> Result<(), Problem> {
        let why = self.why.trim().to_owned();
        if !(1..=Waiver::LONGEST_REASON).contains(&why.chars().count()) {
            refuse!("say why, in at most {} characters", Waiver::LONGEST_REASON);
        }
        let Issue { finding, rule_id, .. } = self.finding(stager)?;
        let (group, until) = (
            finding.resource.group().cloned().unwrap_or_default(),
            self.lifetime.map(|lifetime| time::after(stager.now(), lifetime)),
        );
        let value = Waiver { why, until }.tag_value(&group, finding.rule.as_ref().map(|rule| &rule.key));
        let tags = vec![format!("{}={value}", Waiver::tag_key(finding.code))];
        match rule_id {
            Some(id) => lines::edit(stager, &(group, RowId::Live(id)), &RuleEdit { tags, ..RuleEdit::default() }),
            None => groups::tag(stager, &group, &tags),
        }
    }
}
