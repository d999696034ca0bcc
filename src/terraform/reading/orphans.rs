//! The resources that the state has, and that sgtui did not find in the code.

use super::{Reader, separate};
use crate::analysis::ownership::{Binding, Declaration, Doubt, Owner, Separate, Source, Style, Wanted};
use crate::model::{ResourceId, RuleId};
use crate::terraform::attributes::{RULE_IDS, ResourceType};
use crate::terraform::state::Instance;

fn is_within(address: &str, outer: &str) -> bool {
    address.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

impl Reader<'_, '_> {
    pub(super) fn orphans(&mut self) {
        let state = &self.evaluator.root.state;
        let mut resources: Vec<_> = state.resources.iter().filter(|(_, resource)| !resource.is_data).collect();
        resources.sort_unstable_by_key(|(address, _)| *address);
        for (block_address, resource) in resources {
            for (key, instance) in &resource.instances {
                if self.seen.contains(&(block_address.as_str(), key)) {
                    continue;
                }
                let Some(target) = &instance.target else { continue };
                let address = format!("{block_address}{key}");
                let binding = if self.unread.iter().any(|module| is_within(&address, module)) {
                    Binding::Bound
                } else if self.uncertain.iter().any(|outer| is_within(&address, outer)) {
                    Binding::Uncertain
                } else {
                    Binding::Destroyed
                };
                self.orphan(resource.kind, instance, target, Source { address, ..Source::default() }, binding);
            }
        }
    }

    fn orphan(
        &mut self,
        kind: ResourceType,
        instance: &Instance,
        target: &ResourceId,
        source: Source,
        binding: Binding,
    ) {
        let whole = |style, direction, recorded| Declaration {
            number: 0,
            source: source.clone(),
            style,
            direction,
            wanted: Vec::new(),
            recorded,
            doubts: if binding == Binding::Destroyed { Vec::new() } else { vec![Doubt { traffic: None, line: None }] },
        };
        let mut declarations = Vec::new();
        if kind.is_separate() {
            declarations.extend(from_state(kind, instance, source.clone(), binding));
        } else if kind == ResourceType::Exclusive && binding != Binding::Destroyed {
            for section in RULE_IDS {
                let listed = instance.rule_ids.iter().filter(|(direction, _)| *direction == section.direction);
                let style = Style::Exclusive(listed.map(|(_, id)| id.clone()).collect());
                declarations.push(whole(style, section.direction, Vec::new()));
            }
        }
        for section in kind.sections() {
            let style = if binding == Binding::Destroyed { Style::Inline } else { Style::PerhapsInline };
            declarations.push(whole(
                style,
                section.direction,
                instance.elements_of(*section).flatten().cloned().collect(),
            ));
            let owner = Owner { source: source.clone(), tags: None, is_dropped: binding == Binding::Destroyed };
            self.reading.ownership.add_owner(target.clone(), owner);
        }
        for declaration in declarations {
            self.declare(target.clone(), declaration, |_| None);
        }
    }
}

fn from_state(kind: ResourceType, instance: &Instance, source: Source, binding: Binding) -> Option<Declaration> {
    let separate = Separate {
        binding,
        is_known_by_id: matches!(kind, ResourceType::Rule(_)),
        rule_id: instance.id.as_deref().and_then(RuleId::parse),
        tags: None,
        ignores_changes: false,
    };
    let mut wanted = Vec::new();
    if binding == Binding::Bound {
        wanted.extend(instance.parts.iter().map(|part| Wanted { part: part.clone(), line: None, is_assumed: false }));
    }
    separate::declaration(source, separate, wanted, instance.parts.clone())
}
