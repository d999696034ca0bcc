//! Puts the code and the state together, to say which resource declares each rule.
//!
//! State alone cannot tell, because a refresh copies hand-made rules into a group's `ingress` and `egress`. Code alone
//! cannot tell either, because it has no IDs.

mod inline;
mod orphans;
mod separate;
mod syntax;
mod tags;

use std::collections::HashSet;

pub use syntax::{Element, Field, Home, Reference, Syntax};

use super::attributes::ResourceType;
use super::code::{Block, Context, Evaluator, Iteration, Project, ScopeId};
use super::state::{Instance, InstanceKey};
use crate::analysis::ownership::{Declaration, Owner, Ownership, Source};
use crate::model::ResourceId;

/// What the code declares, and where. Only a backport needs more than the first.
#[derive(Default)]
pub struct Reading {
    pub ownership: Ownership,
    /// By the number of each declaration. `None` where only the state has the resource.
    pub syntax: Vec<Option<Syntax>>,
    /// The blocks of the groups, lists, network ACLs and interfaces.
    pub homes: Vec<(ResourceId, Home)>,
    pub references: Vec<Reference>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    OwnershipOnly,
    WithSyntax,
}

pub fn ownership(project: &Project) -> Ownership {
    read(project, Detail::OwnershipOnly).ownership
}

pub fn with_syntax(project: &Project) -> Reading {
    read(project, Detail::WithSyntax)
}

fn read(project: &Project, detail: Detail) -> Reading {
    let mut reading = Reading::default();
    for (root_index, root) in project.roots.iter().enumerate() {
        let evaluator = Evaluator::new(project, root);
        let mut reader = Reader {
            evaluator: &evaluator,
            root_index,
            detail,
            reading: &mut reading,
            ignored_tags: tags::ignored_by_providers(&evaluator),
            seen: HashSet::new(),
            unread: Vec::new(),
            uncertain: Vec::new(),
        };
        reader.module(Evaluator::ROOT, None);
        reader.orphans();
    }
    reading
}

struct Reader<'a, 'r> {
    evaluator: &'a Evaluator<'a>,
    root_index: usize,
    detail: Detail,
    reading: &'r mut Reading,
    ignored_tags: crate::analysis::ownership::DeclaredTags,
    /// The instances in the state that the code has too.
    seen: HashSet<(&'a str, &'a InstanceKey)>,
    /// The addresses of the modules whose code is not at hand.
    unread: Vec<String>,
    /// The addresses under which the state may have instances that sgtui does not find in the code, and that stay.
    uncertain: Vec<String>,
}

/// One instance of a resource block.
struct Subject<'a> {
    kind: ResourceType,
    scope: ScopeId,
    block: &'a Block,
    iteration: Iteration,
    context: Context<'a>,
    source: Source,
    recorded: Option<&'a Instance>,
    /// Whether Terraform is sure to have this instance too.
    is_certain: bool,
    call: Option<&'a Block>,
}

impl Subject<'_> {
    /// The attributes under `ignore_changes`, or `all`.
    fn ignored_attributes(&self) -> Vec<String> {
        let lists = self.block.blocks_of("lifecycle").filter_map(|lifecycle| lifecycle.attribute("ignore_changes"));
        let text: String = lists.map(|list| list.value.to_string()).collect();
        let words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
        words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
    }

    fn ignores(&self, attribute: &str) -> bool {
        self.ignored_attributes().iter().any(|ignored| ignored == attribute || ignored == "all")
    }

    /// Whether the next apply destroys it and makes it again, without whatever was added by hand.
    fn is_replaced(&self) -> bool {
        let Some(recorded) = self.recorded else { return false };
        let differs = |(name, old): &(&str, String)| {
            let value =
                self.block.attribute(name).map(|attribute| self.context.attribute(attribute)).unwrap_or_default();
            !value.is_assumed && !self.ignores(name) && value.as_text().is_some_and(|new| new != *old)
        };
        recorded.is_tainted || recorded.fixed.iter().any(differs)
    }

    /// The group, list, network ACL or interface that it is about.
    fn target(&self) -> Option<ResourceId> {
        if let Some(recorded) = self.recorded {
            return recorded.target.clone();
        }
        let attribute = self.block.attribute(self.kind.target_attribute())?;
        self.kind.target_with_id(&self.context.attribute(attribute).as_text()?)
    }
}

impl<'a> Reader<'a, '_> {
    /// `call` is the root module's call that leads to this module.
    fn module(&mut self, scope: ScopeId, call: Option<&'a Block>) {
        let evaluator = self.evaluator;
        let module = evaluator.module(scope);
        for block in module.blocks_of("resource") {
            if let Some(kind) = block.labels.first().and_then(|name| ResourceType::named(name)) {
                self.resource(kind, scope, block, call);
            }
        }
        for block in module.blocks_of("module") {
            let address = evaluator.address(scope, &block.symbol());
            let Some(children) = evaluator.children(scope, block) else {
                self.unread.push(address);
                continue;
            };
            if !children.is_certain {
                self.uncertain.push(address);
            }
            for (_, child) in &children.scopes {
                self.module(*child, call.or(Some(block)));
            }
        }
        for block in module.blocks_of("moved").chain(module.blocks_of("removed")) {
            self.uncertain.extend(block.attribute("from").map(|from| evaluator.address(scope, &from.as_address())));
        }
        if self.detail == Detail::WithSyntax {
            self.reading.references.extend(syntax::references(evaluator, self.root_index, scope));
        }
    }

    fn resource(&mut self, kind: ResourceType, scope: ScopeId, block: &'a Block, call: Option<&'a Block>) {
        let evaluator = self.evaluator;
        let address = evaluator.address(scope, &block.symbol());
        let in_state = evaluator.recorded(&address);
        let recorded_keys = || in_state.iter().flat_map(|(_, resource)| resource.instances.keys().cloned()).collect();
        let instances = evaluator.instances(scope, block, recorded_keys);
        if !instances.is_certain {
            self.uncertain.push(address.clone());
        }

        for iteration in instances.iterations {
            let mut recorded = None;
            if let Some((state_address, resource)) = in_state {
                // Terraform moves an instance by itself when a block gains or loses `count`.
                let other_key = match iteration.key {
                    InstanceKey::None => InstanceKey::Index(0),
                    InstanceKey::Index(0) => InstanceKey::None,
                    _ => iteration.key.clone(),
                };
                let found =
                    [&iteration.key, &other_key].into_iter().find_map(|key| resource.instances.get_key_value(key));
                self.seen.extend(found.map(|(key, _)| (state_address.as_str(), key)));
                recorded = found.map(|(_, instance)| instance);
            }
            let source = Source {
                address: format!("{address}{}", iteration.key),
                line: Some(evaluator.project.line_of(&block.span)),
                call: call.map(|call| evaluator.project.line_of(&call.span)),
            };
            let context = iteration.apply_to(Context::new(evaluator, scope));
            let is_certain = instances.is_certain || recorded.is_some();
            self.instance(&Subject { kind, scope, block, iteration, context, source, recorded, is_certain, call });
        }
    }

    fn instance(&mut self, subject: &Subject<'a>) {
        let Some(target) = subject.target() else { return };
        if subject.kind.is_separate() {
            return self.separate(subject, target);
        }
        if subject.kind == ResourceType::Exclusive {
            return self.exclusive(subject, &target);
        }
        // An instance's tags are not its interface's.
        let tags = if subject.kind == ResourceType::Instance { None } else { self.tags_of(subject) };
        self.reading
            .ownership
            .add_owner(target.clone(), Owner { source: subject.source.clone(), tags, is_dropped: false });
        if self.detail == Detail::WithSyntax {
            self.reading.homes.push((target.clone(), self.home_of(subject)));
        }
        for section in subject.kind.sections() {
            self.inline(subject, *section, &target);
        }
    }

    fn home_of(&self, subject: &Subject) -> Home {
        Home {
            root: self.root_index,
            scope: subject.scope,
            kind: subject.kind,
            address: subject.source.address.clone(),
            block: subject.block.clone(),
            is_repeated: subject.iteration.key != InstanceKey::None,
            call: subject.call.map(|call| call.span.clone()),
        }
    }

    fn declare(&mut self, target: ResourceId, declaration: Declaration, syntax: impl FnOnce(&Self) -> Option<Syntax>) {
        let number = self.reading.syntax.len();
        if self.detail == Detail::WithSyntax {
            let syntax = syntax(self);
            self.reading.syntax.push(syntax);
        }
        self.reading.ownership.declare(target, Declaration { number, ..declaration });
    }
}
