//! Staging the tag that waives a finding.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{Stager, groups, lines};
use crate::analysis::audit::{audit, can_be_waived};
use crate::analysis::waiver::Waiver;
use crate::engine::{RowId, RuleEdit};
use crate::model::text::some_of;
use crate::model::{Group, GroupId, Problem, RuleId, RuleKey, refuse, time};

/// A request to waive the finding `code` on a rule or a group.
#[derive(Clone, Debug)]
pub struct Waive {
    /// A rule's ID, or a group.
    pub target: String,
    pub code: String,
    pub why: String,
    pub lifetime: Option<SignedDuration>,
}

/// What gets the tag.
struct WaiverTarget {
    group: GroupId,
    rule: Option<(RuleId, RuleKey)>,
}

impl Waive {
    pub fn stage(&self, stager: &mut Stager) -> Result<(), Problem> {
        if !can_be_waived(&self.code) {
            refuse!("the finding {0} cannot be waived. To leave it out of an audit, give --ignore {0}", self.code);
        }
        let why = self.why.trim().to_owned();
        if !(1..=Waiver::LONGEST_REASON).contains(&why.chars().count()) {
            refuse!("give a reason with --why, in at most {} characters", Waiver::LONGEST_REASON);
        }
        let WaiverTarget { group, rule } = self.subject(stager)?;
        let until = self.lifetime.map(|lifetime| time::after(stager.now(), lifetime));
        let value = Waiver { why, until, by: None }.tag_value(&group, rule.as_ref().map(|(_, key)| key));
        let tags = vec![format!("{}={value}", Waiver::tag_key(&self.code))];
        match rule {
            Some((id, _)) => lines::edit(stager, &(group, RowId::Live(id)), &RuleEdit { tags, ..RuleEdit::default() }),
            None => groups::tag(stager, &group, &tags),
        }
    }

    fn subject(&self, stager: &Stager) -> Result<WaiverTarget, Problem> {
        let snapshot = stager.snapshot();
        let Some(id) = RuleId::parse(&self.target) else {
            return self.subject_of_finding(snapshot.find_group(&self.target)?, None, stager);
        };
        let Some((group, live)) = snapshot.find_rule(&id) else { refuse!("there is no rule {id}") };
        if Waiver::can_be_given_in_advance(&self.code) {
            return Ok(WaiverTarget { group: group.id.clone(), rule: Some((id, live.rule.key.clone())) });
        }
        self.subject_of_finding(group, Some(&id), stager)
    }

    /// The finding must be there now, so that no risk is waived in advance.
    fn subject_of_finding(
        &self,
        group: &Group,
        rule: Option<&RuleId>,
        stager: &Stager,
    ) -> Result<WaiverTarget, Problem> {
        let Self { target, code, .. } = self;
        let mut issues = audit(stager.snapshot(), stager.review_context(), stager.now());
        issues.retain(|issue| issue.finding.resource.group() == Some(&group.id));
        issues.retain(|issue| rule.is_none() || issue.rule_id.as_ref() == rule);
        let codes: BTreeSet<_> = issues.iter().map(|issue| issue.finding.code).collect();
        issues.retain(|issue| issue.finding.code == code);
        match &issues[..] {
            [] if codes.is_empty() => refuse!("{target} has no finding"),
            [] => refuse!("{target} does not have the finding {code}. It has {}", some_of(codes, 20)),
            [first, rest @ ..] if rest.iter().all(|other| other.rule_id == first.rule_id) => {
                let key = first.finding.rule.as_ref().map(|rule| rule.key.clone());
                Ok(WaiverTarget { group: group.id.clone(), rule: first.rule_id.clone().zip(key) })
            }
            several => refuse!(
                "{} rules of {target} have the finding {code}; give one of {}",
                several.len(),
                some_of(several.iter().flat_map(|issue| &issue.rule_id), 20)
            ),
        }
    }
}
