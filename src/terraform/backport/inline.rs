//! Proposals for the parts that a resource lists itself.

use std::collections::BTreeSet;

use super::drift::{Drift, DriftKind};
use super::{Draft, Proposal, text};
use crate::analysis::ownership::{Declaration, Part, PartKey, Style};
use crate::model::{ResourceId, Traffic};
use crate::terraform::attributes::ResourceType;
use crate::terraform::reading::{Element, Home, Syntax};
use crate::terraform::render::{self, Arguments};

/// The provider reads all the rules with one traffic and description that the state lacks as a single element. The code
/// must group them alike, or the plan shows an update.
fn class_of(part: &Part) -> Option<(Traffic, &str)> {
    let PartKey::Rule(key) = &part.key else { return None };
    Some((key.traffic, &part.description))
}

fn is_inline(declaration: &Declaration) -> bool {
    matches!(declaration.style, Style::Inline | Style::Ignored)
}

fn section_name(home: &Home, part: &Part) -> Option<&'static str> {
    let mut sections = home.kind.sections().iter();
    sections.find(|section| section.direction == part.key.direction()).map(|section| section.name)
}

impl Draft<'_> {
    pub(super) fn inline_proposals(&self, drift: &Drift, due: &[&Drift]) -> Vec<Proposal> {
        if drift.kind == DriftKind::Undeclared {
            return self.additions(drift);
        }
        let Some((_, syntax)) = self.declaration(drift).filter(|(own, _)| is_inline(own)) else { return Vec::new() };
        let mut parts =
            syntax.elements.iter().flat_map(|element| element.parts.iter().map(move |part| (element, part)));
        let Some((element, written)) = parts.find(|(_, part)| part.key == drift.part.key) else { return Vec::new() };

        let mut proposals = Vec::new();
        if drift.kind == DriftKind::Differs {
            proposals.extend(self.rewrite(element, &syntax.home, written, &drift.part));
            for removal in self.removals(element, syntax, drift) {
                proposals.extend(self.new_block(&syntax.home, drift).map(|addition| [removal, addition].concat()));
            }
            return proposals;
        }
        // A rule that was edited keeps its place and its comments.
        for new in due.iter().filter(|new| is_edit_of(new, drift)) {
            proposals.extend(self.rewrite(element, &syntax.home, written, &new.part));
        }
        proposals.extend(self.removals(element, syntax, drift));
        proposals
    }

    fn removals(&self, element: &Element, syntax: &Syntax, drift: &Drift) -> Vec<Proposal> {
        if element.parts.len() > 1 {
            return self
                .without_peer(element, &drift.part.key, &drift.resource)
                .into_iter()
                .map(|edit| vec![edit])
                .collect();
        }
        // Without its last block, the group would no longer have Terraform remove hand-made rules.
        if let (Some(block), Some(name)) = (&element.own_block, section_name(&syntax.home, &drift.part))
            && matches!(syntax.home.kind, ResourceType::Group | ResourceType::Acl)
            && syntax.home.block.blocks.iter().filter(|own| own.yields() == name).count() == 1
        {
            return vec![vec![text::swap(block, format!("{name} = []"))]];
        }
        self.without_element(element).into_iter().map(|edit| vec![edit]).collect()
    }

    fn additions(&self, drift: &Drift) -> Vec<Proposal> {
        let declarations = self.reading.ownership.declarations(&drift.resource);
        let own = declarations.iter().find(|own| is_inline(own) && own.direction == drift.part.key.direction());
        let Some(syntax) = own.and_then(|own| self.syntax_of(own)) else {
            // The other direction shows the group's style.
            let is_all_inline = !declarations.is_empty() && declarations.iter().all(is_inline);
            if !is_all_inline {
                return Vec::new();
            }
            let home = self.home_of(&drift.resource);
            return home.and_then(|home| self.new_block(home, drift)).into_iter().collect();
        };

        let with_peer = |element: &Element| {
            let is_of_its_class = element.parts.first().and_then(class_of) == Some(class_of(&drift.part)?);
            let rule = &drift.live_rule(self.snapshot)?.rule;
            if is_of_its_class { self.with_peer(element, &syntax.home, rule, &drift.resource) } else { None }
        };
        let (recorded, unrecorded): (Vec<&Element>, Vec<&Element>) =
            syntax.elements.iter().partition(|element| element.is_recorded);
        let mut proposals: Vec<Proposal> = unrecorded.into_iter().filter_map(with_peer).collect();
        proposals.extend(self.new_block(&syntax.home, drift));
        proposals.extend(self.new_item(syntax, drift));
        proposals.extend(recorded.into_iter().filter_map(with_peer));
        proposals
    }

    pub(super) fn inline_arguments(&self, home: &Home, drift: &Drift) -> Arguments {
        match drift.live_rule(self.snapshot) {
            Some(live) => render::inline_rule(&live.rule, &drift.resource, &|id| self.name_within(home, id)),
            None => render::inline_part(&drift.part),
        }
    }

    fn new_block(&self, home: &Home, drift: &Drift) -> Option<Proposal> {
        let name = section_name(home, &drift.part)?;
        let arguments = Some(self.inline_arguments(home, drift)).filter(|arguments| !arguments.is_empty())?;
        let indent = format!("{}  ", text::indent_of(&self.project, &home.block.span));
        let block = render::block(name, &arguments, &indent);
        // An attribute and blocks of the same name cannot be mixed.
        if let Some(attribute) = home.block.attribute(name) {
            let is_empty_list = attribute.value.as_array().is_some_and(|list| list.is_empty());
            return is_empty_list.then(|| vec![text::swap(&attribute.span, block.trim())]);
        }
        Some(vec![match home.block.blocks.iter().rfind(|own| own.yields() == name) {
            Some(last) => text::insert_after(&self.project, &last.span, &block),
            None => text::insert_within(&self.project, &home.block.span, &block)?,
        }])
    }

    fn new_item(&self, syntax: &Syntax, drift: &Drift) -> Option<Proposal> {
        let list = syntax.list.as_ref()?;
        let is_written_here = list.value.literal.as_ref().map(|place| &place.span) == list.span.as_ref();
        let item = match &drift.part.key {
            PartKey::Attachment(group) if is_written_here => self.name_within(&syntax.home, group.as_str()),
            PartKey::Attachment(group) => render::string_literal(group.as_str()),
            PartKey::Rule(_) if is_written_here => whole_object(self.inline_arguments(&syntax.home, drift)),
            _ => return None,
        };
        text::append_item(&self.project, &list.value, &item)
    }

    pub(super) fn groups_rules_as_the_provider_does(&self, resource: &ResourceId) -> bool {
        let mut inline = self.reading.ownership.declarations(resource).iter().filter(|own| is_inline(own));
        inline.all(|declaration| {
            let elements = self.syntax_of(declaration).into_iter().flat_map(|syntax| &syntax.elements);
            let unrecorded = elements.filter(|element| !element.is_recorded);
            let mut seen = BTreeSet::new();
            unrecorded.filter_map(|element| class_of(element.parts.first()?)).all(|class| seen.insert(class))
        })
    }
}

/// Whether the two differ only in their peer, or only in their traffic.
fn is_edit_of(new: &Drift, missing: &Drift) -> bool {
    let (PartKey::Rule(new_key), PartKey::Rule(old_key)) = (&new.part.key, &missing.part.key) else { return false };
    new.kind == DriftKind::Undeclared
        && new.resource == missing.resource
        && new.part.description == missing.part.description
        && new_key.direction == old_key.direction
        && (new_key.peer == old_key.peer || new_key.traffic == old_key.traffic)
}

/// In `ingress = [...]`, an object must have every attribute.
fn whole_object(mut arguments: Arguments) -> String {
    let defaults = [
        ("description", "\"\""),
        ("cidr_blocks", "[]"),
        ("ipv6_cidr_blocks", "[]"),
        ("prefix_list_ids", "[]"),
        ("security_groups", "[]"),
        ("self", "false"),
    ];
    for (name, default) in defaults {
        if arguments.iter().all(|(own, _)| *own != name) {
            arguments.push((name, default.to_owned()));
        }
    }
    format!("{{\n{}}}", render::aligned(&arguments, "  "))
}
