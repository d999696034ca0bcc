//! What the user has to change by hand, where no edit of sgtui's was certain.

use super::Draft;
use super::claims::OtherOwner;
use super::drift::{Drift, DriftKind};
use super::fields::value_of_peer;
use crate::analysis::ownership::{Binding, NextApply, Part, PartKey, SourceLine, live_parts};
use crate::model::ResourceId;
use crate::terraform::attributes::ResourceType;
use crate::terraform::code::Span;
use crate::terraform::reading::Element;
use crate::terraform::render;

#[derive(Clone, Debug)]
pub struct ManualStep {
    pub line: Option<SourceLine>,
    /// The ID of the group, list, network ACL or interface.
    pub resource_id: String,
    pub text: String,
}

impl Draft<'_> {
    /// The advice for a resource that has another name in the code than in the state, if the drift comes of that.
    pub(super) fn advice_on_renaming(&self, drift: &Drift) -> Option<ManualStep> {
        let declarations = self.reading.ownership.declarations(&drift.resource);
        let with =
            |binding| declarations.iter().filter(move |own| own.separate().is_some_and(|own| own.binding == binding));
        let old = with(Binding::Destroyed).find(|own| own.has_recorded(&drift.part.key))?;
        let new = with(Binding::New).find(|own| own.wants(&drift.part.key).is_some())?;
        let what = drift.label(self.snapshot);
        let old_address = &old.source.address;
        let new_address = &new.source.address;
        let mut text =
            format!("The next apply destroys {old_address}, which is {what}, and creates it again as {new_address}.");
        if old_address != new_address {
            text += &format!(" If it was renamed, add a moved block with from = {old_address} and to = {new_address}.");
        }
        if self.project.roots.len() > 1 {
            text += " If it went to another root module, give the old module a removed block with destroy = false, and \
                     the new module an import block.";
        }
        Some(ManualStep { line: new.source.line.clone(), resource_id: drift.resource.to_string(), text })
    }

    pub(super) fn advice(&self, drift: &Drift) -> ManualStep {
        let ownership = &self.reading.ownership;
        let declaration = drift.declaration.map(|index| &ownership.declarations(&drift.resource)[index]);
        let owner = ownership.owner(&drift.resource).map(|owner| owner.source.clone());
        let source = declaration.map(|own| own.source_of(&drift.part.key)).or(owner).unwrap_or_default();
        let written =
            declaration.and_then(|own| own.wants(&drift.part.key).or(own.wanted.first())).map(|own| &own.part);
        let what = drift.label(self.snapshot);
        let address = &source.address;

        let element = self.declaration(drift).and_then(|(_, syntax)| {
            syntax.elements.iter().find(|element| written.is_some_and(|part| element.parts.contains(part)))
        });
        let origin = element.zip(written).and_then(|(element, part)| origin(element, part, drift));
        let is_shared = origin.as_ref().is_some_and(|span| self.rules_using(span) > 1);

        let is_dropped =
            declaration.and_then(|own| own.separate()).is_some_and(|own| own.binding == Binding::Destroyed);

        let mut text = match (drift.next_apply, drift.kind) {
            (NextApply::Unknown, DriftKind::Missing) => {
                format!(
                    "AWS no longer has {what}. sgtui cannot tell whether {address} declares it. If so, remove it there."
                )
            }
            (NextApply::Unknown, _) => {
                format!("AWS has {what}. sgtui cannot tell whether {address} declares it. If not, add it there.")
            }
            (NextApply::Fails, DriftKind::Differs) => self.advice_to_import(drift, address),
            (_, DriftKind::Missing)
                if declaration.is_some_and(|own| own.separate().is_some() && own.wanted.len() == 1) =>
            {
                format!("Delete {address} from the code, because AWS no longer has {what}.")
            }
            (_, DriftKind::Missing) => format!("Remove {what} from {address}."),
            (NextApply::Removes, DriftKind::Differs) if written == Some(&drift.part) => {
                format!("The code declares {what}, but also has a list of rules without it. Add it to that list.")
            }
            (_, DriftKind::Differs) if written == Some(&drift.part) => {
                let has_own_tags =
                    drift.live_rule(self.snapshot).is_some_and(|live| live.rule.tags.has_any_of_sgtuis());
                let remedy = if has_own_tags {
                    "To keep sgtui's tags, add ignore_tags { key_prefixes = [\"sgtui:\"] } to the provider."
                } else {
                    "To keep them, change its tags in the code."
                };
                format!("{address} will reset the tags of {what}. {remedy}")
            }
            (_, DriftKind::Differs) if is_shared => format!(
                "Other rules use this line too, so do not change it. Give {address} values of its own, for {what}: {}.",
                self.values_of(drift)
            ),
            (_, DriftKind::Differs) => format!("Change {address} to {what}: {}.", self.values_of(drift)),
            (_, DriftKind::Undeclared) if is_dropped => format!(
                "AWS has {what}, but the code no longer has {address}. If that resource was renamed, add a moved block, and \
                 run backport again."
            ),
            (_, DriftKind::Undeclared) => format!("Add {what} to {address}: {}.", self.values_of(drift)),
        };
        let is_in_a_loop = self.declaration(drift).is_some_and(|(_, syntax)| syntax.home.is_repeated);
        if !is_shared
            && drift.next_apply != NextApply::Fails
            && (is_in_a_loop || source.call.is_some() || origin.is_some())
        {
            text += " Other resources may use this line too, so check with terraform plan that only this rule changes.";
        }
        text += match (drift.next_apply, drift.kind) {
            (NextApply::Reverts, DriftKind::Missing) => " Until you change the code, the next apply puts it back.",
            (NextApply::Removes, _) => " Until you change the code, the next apply removes it.",
            _ => "",
        };
        if let Some(call) = &source.call {
            text += &format!(" The module is called at {call}.");
        }
        let line = origin.map(|span| self.project.line_of(&span));
        ManualStep { line: line.or(source.line), resource_id: drift.resource.to_string(), text }
    }

    fn advice_to_import(&self, drift: &Drift, address: &str) -> String {
        let what = drift.label(self.snapshot);
        let kind = self.declaration(drift).map(|(_, syntax)| syntax.home.kind);
        let id = drift.live_rule(self.snapshot).and_then(|live| match kind {
            Some(ResourceType::OlderRule) => render::older_import_id(std::slice::from_ref(&live.rule), &drift.resource),
            _ => live.id.aws_id().map(str::to_owned),
        });
        let id = id.unwrap_or_else(|| "ID".to_owned());
        let address = shlex::try_quote(address).unwrap_or_default();
        format!(
            "Terraform has lost track of {what}. Run terraform state rm {address}, and then terraform import \
             {address} {id}"
        )
    }

    pub(super) fn advice_on_other_owner(&self, drift: &Drift, owner: OtherOwner) -> ManualStep {
        let what = drift.label(self.snapshot);
        let text = match owner {
            OtherOwner::In(file) => format!(
                "Other Terraform code has {what}, in {}, so sgtui leaves it out here. Name that code's folder with another \
                 --code.",
                file.display()
            ),
            OtherOwner::Possible => format!(
                "AWS has {what}, which this code does not declare. You did not add it with sgtui on this machine, so other \
                 Terraform code may manage it. If so, name that code with another --code. If not, add \
                 --import-all, which imports every such rule."
            ),
        };
        ManualStep { text, ..self.advice(drift) }
    }

    pub(super) fn advice_on_destruction(&self, resource: &ResourceId) -> Option<ManualStep> {
        live_parts(resource, self.snapshot)?;
        let text = self.reading.ownership.warning_of_destruction(resource, self.snapshot)?;
        Some(ManualStep { line: None, resource_id: resource.to_string(), text })
    }

    /// For a difference that a run did not make, in a resource that it changed.
    pub(super) fn advice_on_other_drift(&self, drift: &Drift) -> ManualStep {
        let effect = match (drift.next_apply, drift.kind) {
            (NextApply::Fails, _) => "fail on",
            (NextApply::Removes, _) => "remove",
            (_, DriftKind::Missing) => "put back",
            _ => "change",
        };
        let text = format!(
            "The next apply will still {effect} {}, which this run did not change. To patch that too, run backport without \
             a run's number.",
            drift.label(self.snapshot)
        );
        ManualStep { text, ..self.advice(drift) }
    }

    pub(super) fn advice_on_pending(&self, drift: &Drift) -> ManualStep {
        let text = format!(
            "The code differs from both AWS and the state in {}, so it may have a change that is not applied yet. \
             To make the code match AWS anyway, find the run in history, and give backport its number.",
            drift.label(self.snapshot)
        );
        ManualStep { text, ..self.advice(drift) }
    }

    fn values_of(&self, drift: &Drift) -> String {
        let is_newer_rule =
            self.declaration(drift).is_some_and(|(_, syntax)| matches!(syntax.home.kind, ResourceType::Rule(_)));
        let arguments = match (&drift.part.key, drift.live_rule(self.snapshot)) {
            (PartKey::Attachment(group), _) => return render::string_literal(group.as_str()),
            (_, Some(live)) if is_newer_rule => render::newer_rule(&live.rule, &render::string_literal),
            (_, Some(live)) => render::inline_rule(&live.rule, &drift.resource, &render::string_literal),
            (_, None) => render::inline_part(&drift.part),
        };
        arguments.iter().map(|(name, value)| format!("{name} = {value}")).collect::<Vec<_>>().join(", ")
    }

    fn rules_using(&self, literal: &Span) -> usize {
        let has_it = |element: &&Element| {
            element.fields.values().any(|field| field.value.literal.as_ref().is_some_and(|own| own.span == *literal))
        };
        let elements = self.reading.syntax.iter().flatten().flat_map(|syntax| &syntax.elements);
        elements.filter(has_it).map(|element| element.parts.len()).sum()
    }
}

/// The literal that has to change, which may be far from the resource.
fn origin(element: &Element, written: &Part, drift: &Drift) -> Option<Span> {
    let (PartKey::Rule(old), PartKey::Rule(new)) = (&written.key, &drift.part.key) else { return None };
    let place = match drift.kind {
        DriftKind::Undeclared => return None,
        DriftKind::Missing if element.parts.len() == 1 => element.items.first().cloned(),
        DriftKind::Differs if old.traffic != new.traffic => element.fields.get("from_port")?.value.literal.clone(),
        DriftKind::Differs if old == new => element.fields.get("description")?.value.literal.clone(),
        DriftKind::Missing | DriftKind::Differs => value_of_peer(element, &old.peer)?.literal,
    };
    Some(place?.span)
}
