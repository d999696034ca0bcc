//! What `doctor` sends: a call for each behaviour of EC2 that the engine relies on, and one for each right it needs.

mod behaviours;
mod lists;
mod rights;

pub use behaviours::{ProbeScript, is_scratch_name};
pub use lists::list_probes;
pub use rights::rights;

use super::plan::CallPhase;
use super::{ApiRequest, Call, Change, Receipt, RuleOp};
use crate::model::{AwsError, Group, GroupId, LiveRule, Rule, Snapshot};

/// What EC2 is expected to make of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// Reads come to show its effects, and nothing else changes.
    Done,
    /// The same, and the reply has the ID of each new rule.
    Named,
    /// With one of these codes, and nothing changes.
    Refused(&'static [&'static str]),
    /// It is sent as a dry run, which changes nothing.
    Rehearsed,
}

/// One call that tests one behaviour of EC2.
#[derive(Clone, Debug)]
pub struct Probe {
    /// Stable: people paste it into reports.
    pub name: &'static str,
    /// What sgtui relies on.
    pub claim: &'static str,
    pub call: Call,
    pub expect: Expect,
}

fn call(request: ApiRequest, group: &GroupId, ops: impl IntoIterator<Item = RuleOp>) -> Call {
    Call::new(request, CallPhase::Grant, ops.into_iter().map(|op| Change::of_rule(group, op)).collect())
}

impl Expect {
    /// How the answer differs from what is expected. Only codes are repeated, since messages name the account's IDs.
    pub fn fault_in_answer(self, answer: &Result<Receipt, AwsError>) -> Option<String> {
        let codes = match self {
            Self::Done | Self::Named => &[],
            Self::Refused(codes) => codes,
            Self::Rehearsed => &["DryRunOperation"],
        };
        match answer {
            Err(error) if codes.iter().any(|code| error.has_code(code)) => None,
            Err(error) => {
                Some(format!("the answer was {}", error.code.as_deref().unwrap_or("none, or a server error")))
            }
            Ok(_) if !codes.is_empty() => Some("the call was accepted".to_owned()),
            Ok(receipt) if self == Self::Named && receipt.rule_ids.contains(&None) => {
                Some("the reply does not name every new rule".to_owned())
            }
            Ok(_) => None,
        }
    }

    /// How the group differs from what the call should have made of it.
    pub fn fault_in_group(self, call: &Call, before: &Group, after: &Group) -> Option<String> {
        let mut expected = Snapshot::default();
        expected.insert(before.clone());
        if matches!(self, Self::Done | Self::Named) {
            for effect in call.effects.iter() {
                effect.kind().land(None, &mut expected);
            }
        }
        let expected = expected.group(&before.id)?;

        let expected_keys = expected.plain_rules().map(|rule| &rule.key);
        let actual_keys = after.plain_rules().map(|rule| &rule.key);
        let is_shown = |rule: &Rule| after.rules_with_key(&rule.key).iter().any(|live| live.rule == *rule);
        let has_lost_its_id = |live: &LiveRule| live.id.aws_id().is_some() && after.rule(&live.id).is_none();
        let fault = if !expected_keys.eq(actual_keys) {
            "reads show other rules than expected"
        } else if !expected.plain_rules().all(is_shown) || expected.tags != after.tags {
            "reads show other descriptions or tags than expected"
        } else if expected.live_rules().iter().any(has_lost_its_id) {
            "a rule has another ID"
        } else {
            return None;
        };
        Some(fault.to_owned())
    }
}
