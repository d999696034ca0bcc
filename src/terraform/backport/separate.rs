//! Proposals for the parts that have, or get, a resource of their own.

use super::drift::{Drift, DriftKind};
use super::text::{self, TextEdit};
use super::{Draft, Proposal};
use crate::analysis::ownership::{Binding, Declaration, NextApply, Part, Style};
use crate::model::{Rule, RuleId};
use crate::terraform::attributes::ResourceType;
use crate::terraform::code::{Evaluator, Value};
use crate::terraform::reading::{Element, Home, Syntax};
use crate::terraform::render::{self, RuleResource, string_literal};

impl Draft<'_> {
    pub(super) fn separate_proposals(&self, drift: &Drift) -> Vec<Proposal> {
        if drift.kind == DriftKind::Undeclared {
            return self.new_resource(drift).into_iter().collect();
        }
        let Some((declaration, syntax)) = self.declaration(drift) else { return Vec::new() };
        let (Some(separate), [element]) = (declaration.separate(), &syntax.elements[..]) else { return Vec::new() };
        let home = &syntax.home;
        let proposal = match (drift.kind, drift.next_apply) {
            (_, NextApply::Fails) => self.imported_again(declaration, element, home, drift),
            (DriftKind::Missing, _) => return self.without_resource(element, home, drift, separate.rule_id.as_ref()),
            _ => element.parts.first().and_then(|written| self.rewrite(element, home, written, &drift.part)),
        };
        proposal.into_iter().collect()
    }

    /// The exclusive resource's list of rule IDs for this part, if it has one.
    fn exclusive_list(&self, drift: &Drift) -> Option<&Syntax> {
        let mut declarations = self.reading.ownership.declarations(&drift.resource).iter();
        let is_it = |own: &&Declaration| {
            matches!(own.style, Style::Exclusive(_)) && own.direction == drift.part.key.direction()
        };
        self.syntax_of(declarations.find(is_it)?)
    }

    fn exclusive_item(&self, drift: &Drift, id: Option<&RuleId>) -> Option<Value> {
        let listed = self.exclusive_list(drift)?.list.as_ref()?.value.elements()?;
        listed.into_iter().find(|item| item.as_text().as_deref() == id.and_then(RuleId::aws_id))
    }

    /// An `import` block whose resource is gone is an error.
    fn without_imports_of(&self, home: &Home) -> Vec<TextEdit> {
        let root = &self.project.modules[self.project.roots[home.root].module];
        let imports = root.blocks_of("import");
        let own = imports.filter(|block| block.attribute("to").is_some_and(|to| to.as_address() == home.address));
        own.map(|block| text::remove_block(&self.project, &block.span)).collect()
    }

    fn without_resource(&self, element: &Element, home: &Home, drift: &Drift, id: Option<&RuleId>) -> Vec<Proposal> {
        let mut along = self.without_imports_of(home);
        if !home.is_repeated
            && let Some(item) = self.exclusive_item(drift, id)
        {
            along.extend(item.items.first().map(|place| text::remove_item(&self.project, &place.span)));
        }
        self.without_element(element).into_iter().map(|removal| [vec![removal], along.clone()].concat()).collect()
    }

    fn free_name(&self, home: &Home, type_name: &str, stem: &str) -> String {
        let root = &self.project.roots[home.root];
        let is_taken = |name: &str| {
            let symbol = format!("{type_name}.{name}");
            self.project.modules[root.module].block(&symbol).is_some() || root.state.resources.contains_key(&symbol)
        };
        render::free_name(stem, is_taken)
    }

    /// Terraform skips the import of an address that its state has. So the resource gets a new name as well.
    fn imported_again(
        &self,
        declaration: &Declaration,
        element: &Element,
        home: &Home,
        drift: &Drift,
    ) -> Option<Proposal> {
        if home.is_repeated || home.scope != Evaluator::ROOT {
            return None;
        }
        let separate = declaration.separate()?;
        let mut edits = self.without_imports_of(home);
        let (live, missing): (Vec<&Part>, Vec<&Part>) =
            element.parts.iter().partition(|part| part.key.is_in(&drift.resource, self.snapshot));
        for part in missing {
            edits.push(self.without_peer(element, &part.key, &drift.resource).into_iter().next()?);
        }
        let id = match home.kind {
            ResourceType::Rule(_) => drift.live_rule(self.snapshot)?.id.aws_id()?.to_owned(),
            ResourceType::OlderRule => {
                let rules: Vec<Rule> = live.into_iter().filter_map(Part::as_rule).collect();
                render::older_import_id(&rules, &drift.resource)?
            }
            _ => render::part_resource(&drift.part, &drift.resource, &string_literal)?.1,
        };

        let [type_name, old_name] = &home.block.labels[..] else { return None };
        let name =
            if separate.binding == Binding::New { old_name.clone() } else { self.free_name(home, type_name, old_name) };
        let address = format!("{type_name}.{name}");
        edits.push(text::replace(&home.block.last_label, string_literal(&name)));
        edits.push(text::insert_after(&self.project, &home.block.span, &render::import(&address, &id)));
        if let Some(item) = self.exclusive_item(drift, separate.rule_id.as_ref()) {
            edits.push(text::replace(&item.items.first()?.span, format!("{address}.id")));
        }
        Some(edits)
    }

    /// The type that most of the group's rules have, or else most rules of the code.
    fn rule_style(&self, neighbours: &[&Home]) -> RuleResource {
        let everywhere: Vec<&Home> = self.reading.syntax.iter().flatten().map(|syntax| &syntax.home).collect();
        let is_rule = |home: &&&Home| matches!(home.kind, ResourceType::OlderRule | ResourceType::Rule(_));
        let sample = if neighbours.iter().any(|home| is_rule(&home)) { neighbours } else { &everywhere };
        let (older, newer): (Vec<&&Home>, Vec<&&Home>) =
            sample.iter().filter(is_rule).partition(|home| home.kind == ResourceType::OlderRule);
        if older.len() > newer.len() { RuleResource::Older } else { RuleResource::Newer }
    }

    /// It goes into the root module, since only that can have `import` blocks.
    fn new_resource(&self, drift: &Drift) -> Option<Proposal> {
        let declarations = self.reading.ownership.declarations(&drift.resource).iter();
        let neighbours: Vec<&Home> = declarations.filter_map(|own| Some(&self.syntax_of(own)?.home)).collect();
        let owner = self.home_of(&drift.resource);
        let is_with_owner = |home: &Home| owner.is_none_or(|owner| owner.root == home.root);
        let in_root = neighbours
            .iter()
            .copied()
            .rfind(|home| home.call.is_none() && home.kind.is_separate() && is_with_owner(home));
        let anchor = self.old_form_of(drift).or(in_root).or(owner).or(neighbours.last().copied())?;
        let name_of = |id: &str| {
            let mut references = self.reading.references.iter();
            let found = references.find(|own| own.id == id && own.root == anchor.root && own.scope == Evaluator::ROOT);
            found.map_or_else(|| string_literal(id), |reference| reference.expression.clone())
        };

        let exclusive = self.exclusive_list(drift);
        let live = drift.live_rule(self.snapshot);
        let (resource, id) = match live {
            Some(live) if exclusive.is_none() && self.rule_style(&neighbours) == RuleResource::Older => (
                render::rule_resource(&live.rule, &drift.resource, RuleResource::Older, &name_of),
                render::older_import_id(std::slice::from_ref(&live.rule), &drift.resource)?,
            ),
            Some(live) => (
                render::rule_resource(&live.rule, &drift.resource, RuleResource::Newer, &name_of),
                live.id.aws_id()?.to_owned(),
            ),
            None => render::part_resource(&drift.part, &drift.resource, &name_of)?,
        };

        let own_name = owner.filter(|home| home.call.is_none()).and_then(|home| home.block.labels.last());
        let own_name = own_name.map_or(self.snapshot.name_of(&drift.resource), String::as_str);
        let label = drift.part.key.label(&drift.resource, self.snapshot);
        let what = label.split_once('"').map_or(label.as_str(), |(_, quoted)| quoted);
        let name = self.free_name(anchor, &resource.type_name, &format!("{own_name} {what}"));
        let address = format!("{}.{name}", resource.type_name);

        let blocks = format!("{}\n{}", resource.named(&name), render::import(&address, &id));
        let mut edits = vec![text::insert_after(&self.project, &self.last_span_of(anchor), &blocks)];
        if let Some(exclusive) = exclusive {
            let item = if exclusive.home.call.is_none() { format!("{address}.id") } else { string_literal(&id) };
            edits.extend(text::append_item(&self.project, &exclusive.list.as_ref()?.value, &item)?);
        }
        Some(edits)
    }

    /// In the root module: the resource's block, or its `import` block if that follows it.
    fn last_span_of(&self, home: &Home) -> crate::terraform::code::Span {
        let own = home.call.as_ref().unwrap_or(&home.block.span);
        let blocks = &self.project.files[own.file].body.blocks;
        let next = blocks.iter().find(|block| block.span.range.start >= own.range.end);
        next.filter(|block| block.kind == "import").map_or(own, |import| &import.span).clone()
    }
}
