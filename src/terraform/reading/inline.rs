//! The parts that a resource lists itself: in blocks, in `dynamic` blocks, or in an attribute.

use std::collections::BTreeSet;

use super::{Element, Field, Reader, Subject, Syntax};
use crate::analysis::ownership::{Declaration, Doubt, Part, SourceLine, Style, Wanted};
use crate::model::{ResourceId, RuleId};
use crate::terraform::attributes::{Fields, RULE_IDS, ResourceType, Section, TRAFFIC, is_of_a_part};
use crate::terraform::code::{Attribute, Block, Data, Project, Span, Value};

/// What the code has for one section.
struct Listing<'a> {
    project: &'a Project,
    section: Section,
    target: &'a ResourceId,
    recorded: Vec<BTreeSet<&'a Part>>,
    elements: Vec<Element>,
    wanted: Vec<Wanted>,
    doubts: Vec<Doubt>,
    list: Option<Field>,
    /// The provider enforces a section only if the code sets it.
    is_set: bool,
}

impl<'a> Reader<'a, '_> {
    pub(super) fn inline(&mut self, subject: &Subject<'a>, section: Section, target: &ResourceId) {
        let recorded_elements = || subject.recorded.into_iter().flat_map(|instance| instance.elements_of(section));
        let mut listing = Listing {
            project: self.evaluator.project,
            section,
            target,
            recorded: recorded_elements().map(|parts| parts.iter().collect()).collect(),
            elements: Vec::new(),
            wanted: Vec::new(),
            doubts: Vec::new(),
            list: None,
            is_set: subject.kind == ResourceType::DefaultAcl,
        };
        if let Some(attribute) = subject.block.attribute(section.name) {
            listing.add_list(attribute, subject);
        }
        for block in subject.block.blocks.iter().filter(|block| block.yields() == section.name) {
            if block.kind == "dynamic" {
                listing.add_dynamic(block, subject);
            } else {
                let element = Element::of_block(block, &subject.context, "");
                listing.add(
                    Element { own_block: Some(block.span.clone()), ..element },
                    &block.span,
                    &Data::Null.into(),
                );
            }
        }

        let Listing { elements, wanted, doubts, list, is_set, .. } = listing;
        let style = match (is_set, doubts.is_empty()) {
            _ if subject.is_replaced() => Style::PerhapsInline,
            (false, true) => return,
            _ if subject.ignores(section.name) => Style::Ignored,
            (true, _) => Style::Inline,
            (false, false) => Style::PerhapsInline,
        };
        let declaration = Declaration {
            number: 0,
            source: subject.source.clone(),
            style,
            direction: section.direction,
            wanted,
            recorded: recorded_elements().flatten().cloned().collect(),
            doubts,
        };
        self.declare(target.clone(), declaration, |reader| {
            Some(Syntax { home: reader.home_of(subject), elements, list })
        });
    }

    pub(super) fn exclusive(&mut self, subject: &Subject<'a>, target: &ResourceId) {
        for section in RULE_IDS.into_iter().filter(|section| !subject.ignores(section.name)) {
            let Some(attribute) = subject.block.attribute(section.name) else { continue };
            let value = subject.context.attribute(attribute);
            let listed = value.elements().unwrap_or_default();
            let mut ids: BTreeSet<RuleId> = listed.iter().filter_map(Value::as_text).map(RuleId::new).collect();
            let mut doubts = Vec::new();
            if value.has_unknown() {
                let recorded = subject.recorded.into_iter().flat_map(|instance| &instance.rule_ids);
                ids.extend(recorded.filter(|(direction, _)| *direction == section.direction).map(|(_, id)| id.clone()));
                doubts.push(Doubt { traffic: None, line: None });
            }
            let declaration = Declaration {
                number: 0,
                source: subject.source.clone(),
                style: Style::Exclusive(ids),
                direction: section.direction,
                wanted: Vec::new(),
                recorded: Vec::new(),
                doubts,
            };
            let list = Some(Field { value, span: Some(attribute.value_span.clone()) });
            let syntax = |reader: &Self| Some(Syntax { home: reader.home_of(subject), elements: Vec::new(), list });
            self.declare(target.clone(), declaration, syntax);
        }
    }
}

impl Listing<'_> {
    fn line(&self, span: &Span) -> Option<SourceLine> {
        Some(self.project.line_of(span))
    }

    /// There may be more elements than sgtui can see.
    fn doubt_collection(&mut self, collection: &Value, span: &Span) {
        let is_unknown = collection.pairs().is_none() && !collection.is_null();
        if is_unknown || (collection.is_assumed && !self.recorded.is_empty()) {
            self.doubts.push(Doubt { traffic: None, line: self.line(span) });
        }
    }

    fn add_list(&mut self, attribute: &Attribute, subject: &Subject) {
        let list = subject.context.attribute(attribute);
        self.doubt_collection(&list, &attribute.span);
        let is_of_groups = matches!(self.target, ResourceId::Interface(_));
        // An interface cannot be without groups, so an empty list counts as not set.
        let is_empty = list.elements().is_some_and(|items| items.is_empty());
        self.is_set |= !(list.is_null() || (is_of_groups && is_empty));

        for item in list.elements().unwrap_or_default() {
            let mut element = Element { items: item.items.clone(), ..Element::default() };
            for (name, value) in item.pairs().unwrap_or_default() {
                let name = name.as_text().filter(|name| is_of_a_part(name));
                element.fields.extend(name.map(|name| (name, Field { value, span: None })));
            }
            let span = item.items.last().map_or(&attribute.span, |place| &place.span).clone();
            self.add(element, &span, &item);
        }
        self.list = Some(Field { value: list, span: Some(attribute.value_span.clone()) });
    }

    fn add_dynamic(&mut self, block: &Block, subject: &Subject) {
        let collection = block.attribute("for_each").map(|own| subject.context.attribute(own)).unwrap_or_default();
        self.doubt_collection(&collection, &block.span);
        let iterator = block.attribute("iterator").map_or(self.section.name.to_owned(), Attribute::as_address);
        let Some(content) = block.blocks_of("content").next() else { return };
        for (key, value) in collection.pairs().unwrap_or_default() {
            let items = value.items.clone();
            let current = Value::map([("key".to_owned(), key), ("value".to_owned(), value)].into());
            let element = Element::of_block(content, &subject.context.with(&iterator, current), "");
            let presence = Value::from(Data::Null).resting_on(&collection);
            self.add(Element { items, ..element }, &block.span, &presence);
        }
    }

    /// `whole` is the list item that the element is. For a block, it only says how sure its presence is.
    fn add(&mut self, mut element: Element, span: &Span, whole: &Value) {
        self.is_set = true;
        let json = if element.fields.is_empty() { whole.to_json() } else { element.to_json() };
        let is_unsure = |value: &Value| value.has_unknown() || value.has_assumed();
        let is_field = |name: &str, holds: &dyn Fn(&Value) -> bool| {
            element.fields.get(name).is_some_and(|field| holds(&field.value))
        };
        let has_unknown_traffic = TRAFFIC.iter().any(|name| is_field(name, &Value::has_unknown));
        let has_unsure_traffic = TRAFFIC.iter().any(|name| is_field(name, &is_unsure));
        let has_unknown_description = is_field("description", &Value::has_unknown);
        let is_assumed = whole.has_assumed() || element.values().any(Value::has_assumed);

        if is_unsure(whole) || element.values().any(is_unsure) {
            let traffic = if has_unsure_traffic { None } else { Fields(&json).traffic() };
            self.doubts.push(Doubt { traffic, line: self.line(span) });
        }
        if !has_unknown_traffic {
            element.parts = self.section.parts_of(&json, self.target);
        }
        for part in &mut element.parts {
            let recorded = self.recorded.iter().flatten().find(|recorded| recorded.key == part.key);
            if let Some(recorded) = recorded
                && has_unknown_description
            {
                part.description = recorded.description.clone();
            }
            let is_assumed = is_assumed && recorded != Some(&&*part);
            self.wanted.push(Wanted { part: part.clone(), line: Some(self.project.line_of(span)), is_assumed });
        }
        element.is_recorded = self.recorded.contains(&element.parts.iter().collect());
        self.elements.push(element);
    }
}
