//! Says what Terraform's next apply will do to each change of a plan.

use std::sync::Arc;

use super::{Change, ChangeVerb, Changeset, GroupOp, ListOp, Plan, RuleOp};
use crate::analysis::ownership::{
    Declaration, LivePart, NextApply, Outlook, Ownership, Part, PartKey, RuleIdentity, Source,
};
use crate::analysis::{Finding, Severity};
use crate::model::marks::BlockMark;
use crate::model::{Known, Snapshot};

pub const UNDONE_BY_CODE: &str = "undone-by-code";

const TO_KEEP: &str = "To make your change last, send it and then run backport with the run's number.";
const TO_HOLD: &str = "Ask your team not to run terraform apply until this has ended.";
const IGNORE_TAGS: &str = "To keep sgtui's tags, add ignore_tags { key_prefixes = [\"sgtui:\"] } to the provider.";
const CHANGE_TAGS: &str = "Change its tags in the code too.";
const RESETS_TAGS: &str = "set this rule's tags back";

struct Forecast<'a> {
    code: &'a Ownership,
    plan: &'a Plan,
    projected: &'a Snapshot,
}

pub fn findings(
    code: &Known<Arc<Ownership>>,
    changeset: &Changeset,
    plan: &Plan,
    projected: &Snapshot,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for change in changeset.changes() {
        let message = match code {
            Known::Failed(cause) if findings.is_empty() => {
                Some(format!("sgtui cannot tell what Terraform's next apply will do to this change: {cause}."))
            }
            Known::Unread | Known::Failed(_) => None,
            Known::Read(code) => Forecast { code, plan, projected }.of(change),
        };
        let Some(message) = message else { continue };
        let rule = if code.is_read() { change.rule().cloned() } else { None };
        let finding = Finding { rule, ..Finding::new(Severity::Warning, UNDONE_BY_CODE, change.resource(), message) };
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }
    findings
}

/// The parts that a change adds or alters, and those that it removes.
pub fn parts_of(change: &Change) -> (Vec<Part>, Vec<PartKey>) {
    match change {
        Change::Rule(change) => {
            let gone = change.op.departure().map(|live| PartKey::Rule(live.rule.key.clone()));
            (change.op.after().map(Part::of_rule).into_iter().collect(), gone.into_iter().collect())
        }
        Change::List(change) => {
            let gone = change.op.removed().map(|entry| PartKey::Entry(entry.net));
            (change.op.added().map(Part::of_entry).into_iter().collect(), gone.into_iter().collect())
        }
        Change::Acl(change) if change.adds() => (vec![Part::plain(PartKey::AclRule(change.entry.clone()))], Vec::new()),
        Change::Acl(change) => (Vec::new(), vec![PartKey::AclRule(change.entry.clone())]),
        Change::Attachment(change) => (
            change.attached().cloned().map(PartKey::Attachment).map(Part::plain).collect(),
            change.detached().cloned().map(PartKey::Attachment).collect(),
        ),
        Change::Group(_) | Change::Mark(_) => (Vec::new(), Vec::new()),
    }
}

fn source_of(outlook: &Outlook, key: &PartKey) -> Source {
    outlook.decided_by.map(|declaration| declaration.source_of(key)).unwrap_or_default()
}

impl Forecast<'_> {
    /// `None` if the change stays.
    fn of(&self, change: &Change) -> Option<String> {
        let resource = change.resource();
        if !change.deletes()
            && let Some(warning) = self.code.warning_of_destruction(&resource, self.projected)
        {
            return Some(warning);
        }
        let (present, gone) = parts_of(change);
        let mut effects = Vec::new();
        for part in present {
            let outlook = self.code.of_live(&resource, &self.as_live(part.clone(), change), self.projected);
            if let Some(declaration) = outlook.declared_by.filter(|declaration| declaration.wants(&part.key).is_some())
                && outlook.next_apply == NextApply::Keeps
                && change.expiry().is_some()
            {
                let source = declaration.source_of(&part.key);
                return Some(format!(
                    "Once this has ended, Terraform's next apply will put it back for good. Remove it from {source}."
                ));
            }
            effects.push((
                outlook.next_apply,
                effect_on_present(&outlook, &part, change),
                source_of(&outlook, &part.key),
            ));
        }
        for key in gone {
            if let Some(outlook) = self.code.of_missing(&resource, &key, self.projected) {
                effects.push((outlook.next_apply, self.effect_on_missing(&key, change), source_of(&outlook, &key)));
            }
        }
        // An edited rule is put back as a whole, which says more than that its new form goes.
        let is_edit = matches!(change, Change::Rule(change) if matches!(change.op, RuleOp::Update { .. }));
        let weight = |next_apply: NextApply| {
            (next_apply == NextApply::Fails, is_edit && next_apply == NextApply::Reverts, next_apply)
        };
        let worst = effects.into_iter().max_by_key(|(next_apply, ..)| weight(*next_apply));
        let Some((next_apply, effect, source)) = worst.filter(|(next_apply, ..)| *next_apply != NextApply::Keeps)
        else {
            return self
                .of_the_whole(change)
                .or_else(|| self.of_an_older_form(change))
                .or_else(|| self.of_other_code(change));
        };

        let advice = match change {
            _ if effect == RESETS_TAGS && next_apply == NextApply::Reverts => {
                if change.after().is_some_and(|rule| rule.tags.has_any_of_sgtuis()) { IGNORE_TAGS } else { CHANGE_TAGS }
            }
            Change::Attachment(change) if change.is_exclusive => TO_HOLD,
            _ if change.expiry().is_some() => TO_HOLD,
            _ => TO_KEEP,
        };
        Some(match next_apply {
            NextApply::Unknown => format!(
                "Terraform's next apply may undo this. It depends on a value that sgtui cannot work out, in {source}."
            ),
            NextApply::Fails => {
                format!("Terraform's next apply will fail at {source}, because AWS refuses a duplicate. {advice}")
            }
            _ => format!("Terraform's next apply will {effect}, because of {source}. {advice}"),
        })
    }

    /// The code may still have a removed rule as it was before someone edited it.
    fn of_an_older_form(&self, change: &Change) -> Option<String> {
        let resource = change.resource();
        if change.verb() != ChangeVerb::Remove {
            return None;
        }
        let removed = &change.before()?.rule.key;
        let wanted = self.code.declarations(&resource).iter().flat_map(|declaration| &declaration.wanted);
        for key in wanted.map(|wanted| &wanted.part.key) {
            let is_alike = matches!(key, PartKey::Rule(key) if key.resembles(removed));
            if is_alike
                && !key.is_in(&resource, self.projected)
                && let Some(outlook) = self.code.of_missing(&resource, key, self.projected)
            {
                return Some(format!(
                    "Terraform's next apply will put back {}, which may be an older form of this rule. It is in {}. {TO_KEEP}",
                    key.label(&resource, self.projected),
                    source_of(&outlook, key)
                ));
            }
        }
        None
    }

    /// Several root modules can share a resource that has no inline blocks, and the user may have named only some.
    fn of_other_code(&self, change: &Change) -> Option<String> {
        let resource = change.resource();
        let (old, is_marked_by_sgtui) = match change {
            Change::Rule(_) => {
                let live = change.before()?;
                (LivePart::of_rule(live), live.rule.tags.has_any_of_sgtuis())
            }
            Change::List(change) => (LivePart::untagged(Part::of_entry(change.op.removed()?)), false),
            Change::Acl(change) if !change.adds() => {
                (LivePart::untagged(Part::plain(PartKey::AclRule(change.entry.clone()))), change.note.is_some())
            }
            _ => return None,
        };
        let outlook = self.code.of_live(&resource, &old, self.projected);
        let is_left_alone = outlook.is_hand_made() && outlook.next_apply == NextApply::Keeps;
        if !is_left_alone || is_marked_by_sgtui || !self.code.knows(&resource) {
            return None;
        }
        Some(format!(
            "The Terraform code that you named does not declare this {}. If other code does, its next apply will undo this \
             change.",
            old.part.key.noun()
        ))
    }

    fn as_live(&self, part: Part, change: &Change) -> LivePart {
        let Some(rule) = change.after() else { return LivePart::untagged(part) };
        let mut effects = self.plan.calls.iter().flat_map(|call| &call.effects);
        let is_made_anew = effects.any(|effect| {
            effect.before().is_none()
                && effect.resource() == change.resource()
                && effect.after().is_some_and(|new| new.key == rule.key)
        });
        let identity = match change.before() {
            Some(before) if !is_made_anew => LivePart::of_rule(before).identity,
            _ => RuleIdentity::New,
        };
        LivePart { part, identity, tags: rule.tags.clone() }
    }

    fn effect_on_missing(&self, key: &PartKey, change: &Change) -> String {
        match change {
            Change::Attachment(change) if change.is_exclusive => "end this isolation".to_owned(),
            Change::Rule(change) if change.op.after().is_some() => "put the old rule back".to_owned(),
            Change::Rule(_) => "put this rule back".to_owned(),
            _ => format!("put back {}", key.label(&change.resource(), self.projected)),
        }
    }

    /// What an apply does to the resource itself, or to its tags.
    fn of_the_whole(&self, change: &Change) -> Option<String> {
        let owner = self.code.owner(&change.resource())?;
        let source = &owner.source;
        let resets = |key: &str, value| owner.tags.as_ref().is_some_and(|tags| tags.resets(key, value));
        let (effect, advice) = match change {
            _ if change.deletes() => ("create this again", "Remove it from the code too."),
            Change::List(change) if matches!(change.op, ListOp::Resize { .. }) => {
                ("set the size of the list back", "Change its max_entries too.")
            }
            Change::Group(change) => {
                let GroupOp::Tag { before, after } = &change.op else { return None };
                let key = before.differing_keys(after).into_iter().find(|key| resets(key, after.get(key)))?;
                ("set the tags back", if key.starts_with("sgtui:") { IGNORE_TAGS } else { CHANGE_TAGS })
            }
            Change::Acl(change) if change.adds() && resets(&BlockMark::key(change.entry.net), Some("")) => (
                "keep the block but remove sgtui's tag for it, so that it never ends by itself and unblock needs --any",
                IGNORE_TAGS,
            ),
            _ => return None,
        };
        Some(format!("Terraform's next apply will {effect}. The resource is {source}. {advice}"))
    }
}

fn effect_on_present(outlook: &Outlook, part: &Part, change: &Change) -> String {
    let is_as_declared =
        outlook.declared_by.and_then(|own| own.wants(&part.key)).is_some_and(|wanted| wanted.part == *part);
    match change {
        Change::Attachment(change) if change.is_exclusive => "end this isolation".to_owned(),
        Change::Attachment(_) => "set the interface's groups back".to_owned(),
        Change::Acl(change) => format!("lift the {} half of this block", change.entry.direction.adjective()),
        _ if outlook.next_apply == NextApply::Removes && outlook.decided_by.is_some_and(holds_several_rules) => {
            "remove this rule, and every other rule of the same resource".to_owned()
        }
        _ if outlook.next_apply == NextApply::Removes => format!("remove this {}", part.key.noun()),
        _ if is_as_declared => RESETS_TAGS.to_owned(),
        _ => format!("change this {} back", part.key.noun()),
    }
}

/// An `aws_security_group_rule` with several peers is destroyed as a whole.
fn holds_several_rules(declaration: &Declaration) -> bool {
    declaration.separate().is_some() && declaration.recorded.len() > 1
}
