//! Where each declaration is written, for a backport to edit.

use std::collections::BTreeMap;

use crate::analysis::ownership::Part;
use crate::terraform::attributes::{ResourceType, is_of_a_part};
use crate::terraform::code::{Block, Context, Evaluator, Place, ScopeId, Span, Value};
use crate::terraform::state::InstanceKey;

/// The block of one resource instance.
#[derive(Clone)]
pub struct Home {
    pub root: usize,
    pub scope: ScopeId,
    pub kind: ResourceType,
    pub address: String,
    pub block: Block,
    /// It has `count` or `for_each`.
    pub is_repeated: bool,
    /// The root module's call that leads to it.
    pub call: Option<Span>,
}

#[derive(Clone)]
pub struct Field {
    pub value: Value,
    /// Its expression, if it is an attribute of a block.
    pub span: Option<Span>,
}

/// A separate resource, an inline block, or an item of an inline list.
#[derive(Clone, Default)]
pub struct Element {
    pub parts: Vec<Part>,
    pub fields: BTreeMap<String, Field>,
    /// The block that has its fields.
    pub body: Option<Span>,
    /// The block that is this element and no other.
    pub own_block: Option<Span>,
    /// The items of lists and maps whose removal would end it.
    pub items: Vec<Place>,
    /// The state has an element with the same parts.
    pub is_recorded: bool,
}

pub struct Syntax {
    pub home: Home,
    pub elements: Vec<Element>,
    /// The attribute that lists the elements, if there is one.
    pub list: Option<Field>,
}

/// An expression that has the ID of a group, a list or a network ACL.
pub struct Reference {
    pub root: usize,
    pub scope: ScopeId,
    pub id: String,
    pub expression: String,
    /// What the expression starts with.
    pub symbol: String,
}

impl Element {
    /// `also` names an attribute that counts too.
    pub(super) fn of_block(block: &Block, context: &Context, also: &str) -> Self {
        let mut fields = BTreeMap::new();
        for attribute in block.attributes.iter().filter(|own| is_of_a_part(&own.name) || own.name == also) {
            let field = Field { value: context.attribute(attribute), span: Some(attribute.value_span.clone()) };
            fields.insert(attribute.name.clone(), field);
        }
        Self { fields, body: Some(block.span.clone()), ..Self::default() }
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        self.fields.iter().map(|(name, field)| (name.clone(), field.value.to_json())).collect()
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &Value> {
        self.fields.values().map(|field| &field.value)
    }
}

/// Those that a block of this module could use.
pub(super) fn references<'a>(evaluator: &'a Evaluator<'a>, root: usize, scope: ScopeId) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut add = |symbol: &str, expression: String, id: Option<String>| {
        found.extend(id.map(|id| Reference { root, scope, id, expression, symbol: symbol.to_owned() }));
    };
    let module = evaluator.module(scope);
    for block in module.blocks_of("resource").chain(module.blocks_of("data")) {
        let symbol = block.symbol();
        let Some((_, resource)) = evaluator.recorded(&evaluator.address(scope, &symbol)) else { continue };
        if !resource.kind.is_separate() {
            for (key, instance) in &resource.instances {
                add(&symbol, format!("{symbol}{key}.id"), instance.id.clone());
            }
        }
    }
    for call in module.blocks_of("module") {
        let symbol = call.symbol();
        let value = evaluator.symbol(scope, &symbol);
        for (key, _) in evaluator.children(scope, call).iter().flat_map(|children| &children.scopes) {
            let outputs = match key {
                InstanceKey::Index(index) => value.field(&index.to_string()),
                InstanceKey::Name(name) => value.field(name),
                InstanceKey::None => value.clone(),
            };
            for (name, output) in outputs.pairs().unwrap_or_default() {
                add(&symbol, format!("{symbol}{key}.{}", name.as_text().unwrap_or_default()), output.as_text());
            }
        }
    }
    found
}
