//! The resources that stand for one rule, entry or attachment.

use super::{Element, Reader, Subject, Syntax};
use crate::analysis::ownership::{Binding, Declaration, Part, Separate, Source, Style, Wanted};
use crate::model::{ResourceId, RuleId};
use crate::terraform::attributes::{Fields, ResourceType, is_of_a_part};
use crate::terraform::code::Value;
use crate::terraform::state::InstanceKey;

impl<'a> Reader<'a, '_> {
    pub(super) fn separate(&mut self, subject: &Subject<'a>, target: ResourceId) {
        let also = if subject.kind == ResourceType::Attachment { "security_group_id" } else { "" };
        let mut element = Element::of_block(subject.block, &subject.context, also);
        if subject.kind == ResourceType::Entry {
            // For an entry, this is its own list and no peer.
            element.fields.remove("prefix_list_id");
        }
        element.items = subject.iteration.items.clone();
        element.own_block = (subject.iteration.key == InstanceKey::None).then(|| subject.block.span.clone());

        let mut recorded = subject.recorded.map(|instance| instance.parts.clone()).unwrap_or_default();
        // Where the code is beyond sgtui, the state says what it came to at the last apply.
        element.parts = if element.values().any(Value::has_unknown) {
            recorded.clone()
        } else {
            subject.kind.own_parts(Fields(&element.to_json()), &target)
        };
        let import = if subject.recorded.is_none() { self.evaluator.import_of(&subject.source.address) } else { None };
        if import.is_some() {
            recorded = element.parts.clone();
        }
        let is_assumed = element.values().any(Value::has_assumed) && element.parts != recorded;

        let binding = match (subject.recorded.is_some() || import.is_some(), subject.is_certain) {
            (true, _) => Binding::Bound,
            (false, true) => Binding::New,
            (false, false) => Binding::Uncertain,
        };
        let is_known_by_id = matches!(subject.kind, ResourceType::Rule(_));
        let id = subject.recorded.and_then(|instance| instance.id.as_deref()).or(import);
        let separate = Separate {
            binding,
            is_known_by_id,
            rule_id: id.and_then(RuleId::parse),
            tags: if is_known_by_id { self.tags_of(subject) } else { None },
            ignores_changes: subject.ignored_attributes().iter().any(|name| name == "all" || is_of_a_part(name)),
        };
        let line = &subject.source.line;
        let wanted = element.parts.iter().map(|part| Wanted { part: part.clone(), line: line.clone(), is_assumed });
        let Some(declaration) = declaration(subject.source.clone(), separate, wanted.collect(), recorded) else {
            return;
        };
        let syntax =
            |reader: &Self| Some(Syntax { home: reader.home_of(subject), elements: vec![element], list: None });
        self.declare(target, declaration, syntax);
    }
}

/// `None` if nothing is known of its parts.
pub(super) fn declaration(
    source: Source,
    separate: Separate,
    wanted: Vec<Wanted>,
    recorded: Vec<Part>,
) -> Option<Declaration> {
    let direction = wanted.first().map(|wanted| &wanted.part).or(recorded.first())?.key.direction();
    let style = Style::Separate(Box::new(separate));
    Some(Declaration { number: 0, source, style, direction, wanted, recorded, doubts: Vec::new() })
}
