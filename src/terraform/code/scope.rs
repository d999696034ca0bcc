//! The instances of a root module's modules, and what `var`, `local`, `module` and resources stand for in each.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::value::Entries;
use super::{Attribute, Block, Context, Data, FileKind, Module, Place, Project, Root, SourceFile, Value};
use crate::terraform::state::{Instance, InstanceKey, Resource};

/// After this many expressions, the rest are unknown.
const MOST_STEPS: u64 = 20_000_000;
const MOST_INSTANCES: i64 = 100_000;
const DEEPEST_MODULE: usize = 20;

pub type ScopeId = usize;

/// One instance of a block.
#[derive(Clone, Default)]
pub struct Iteration {
    pub key: InstanceKey,
    /// `each` or `count`.
    name: Option<(&'static str, Value)>,
    /// The items whose removal would end this instance.
    pub items: Vec<Place>,
}

pub struct Instances {
    pub iterations: Vec<Iteration>,
    /// Not so if they were taken from the state, or depend on a variable that can be set from outside.
    pub is_certain: bool,
}

struct Scope<'a> {
    module: &'a Module,
    /// Such as `module.api["eu"].`, and empty for the root.
    prefix: String,
    caller: Option<Caller<'a>>,
    depth: usize,
    values: RefCell<HashMap<String, Value>>,
    children: RefCell<HashMap<String, Rc<Children>>>,
}

struct Caller<'a> {
    scope: ScopeId,
    call: &'a Block,
    iteration: Iteration,
}

/// The instances of one module call.
#[derive(Default)]
pub struct Children {
    pub scopes: Vec<(InstanceKey, ScopeId)>,
    pub is_certain: bool,
}

pub struct Evaluator<'a> {
    pub project: &'a Project,
    pub root: &'a Root,
    scopes: RefCell<Vec<Rc<Scope<'a>>>>,
    /// The IDs of the `import` blocks, by the address that each is for.
    imports: BTreeMap<String, String>,
    /// The new and the old address of each `moved` block.
    moves: RefCell<Vec<(String, String)>>,
    steps: Cell<u64>,
}

impl Iteration {
    pub fn apply_to<'a>(&self, context: Context<'a>) -> Context<'a> {
        match &self.name {
            Some((name, value)) => context.with(name, value.clone()),
            None => context,
        }
    }

    fn of(key: InstanceKey, value: Value) -> Self {
        let items = value.items.clone();
        let name = match &key {
            InstanceKey::Index(index) => Some(("count", vec![("index", Data::Number(*index).into())])),
            InstanceKey::Name(name) => Some(("each", vec![("key", Value::text(name)), ("value", value)])),
            InstanceKey::None => None,
        };
        let as_map = |fields: Vec<(&str, Value)>| {
            Value::map(fields.into_iter().map(|(field, value)| (field.to_owned(), value)).collect())
        };
        Self { key, name: name.map(|(name, fields)| (name, as_map(fields))), items }
    }
}

impl<'a> Evaluator<'a> {
    pub const ROOT: ScopeId = 0;

    pub fn new(project: &'a Project, root: &'a Root) -> Self {
        let module = &*project.modules[root.module];
        let import_of = |block: &Block| {
            Some((block.attribute("to")?.as_address(), block.attribute("id")?.value.as_str()?.to_owned()))
        };
        let evaluator = Self {
            project,
            root,
            scopes: RefCell::default(),
            imports: module.blocks_of("import").filter_map(import_of).collect(),
            moves: RefCell::default(),
            steps: Cell::new(0),
        };
        evaluator.open_scope(module, String::new(), None);
        evaluator
    }

    fn open_scope(&self, module: &'a Module, prefix: String, caller: Option<Caller<'a>>) -> ScopeId {
        for block in module.blocks_of("moved") {
            let address = |name| Some(format!("{prefix}{}", block.attribute(name)?.as_address()));
            self.moves.borrow_mut().extend(address("to").zip(address("from")));
        }
        let depth = caller.as_ref().map_or(0, |caller| self.scope(caller.scope).depth + 1);
        let scope = Scope { module, prefix, caller, depth, values: RefCell::default(), children: RefCell::default() };
        let mut scopes = self.scopes.borrow_mut();
        scopes.push(Rc::new(scope));
        scopes.len() - 1
    }

    fn scope(&self, id: ScopeId) -> Rc<Scope<'a>> {
        Rc::clone(&self.scopes.borrow()[id])
    }

    pub fn module(&self, scope: ScopeId) -> &'a Module {
        self.scope(scope).module
    }

    pub fn address(&self, scope: ScopeId, symbol: &str) -> String {
        format!("{}{symbol}", self.scope(scope).prefix)
    }

    pub(super) fn may_go_on(&self) -> bool {
        self.steps.set(self.steps.get() + 1);
        self.steps.get() < MOST_STEPS
    }

    pub fn import_of(&self, address: &str) -> Option<&str> {
        self.imports.get(address).map(String::as_str)
    }

    /// The addresses that the state may have it under, since `moved` blocks take effect only at an apply.
    fn former_addresses(&self, address: &str) -> Vec<String> {
        let mut addresses = vec![address.to_owned()];
        for (to, from) in self.moves.borrow().iter() {
            let rest = address.strip_prefix(to.as_str()).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
            addresses.extend(rest.map(|rest| format!("{from}{rest}")));
        }
        addresses
    }

    /// A resource in the state, with its address there.
    pub fn recorded(&self, address: &str) -> Option<(&'a String, &'a Resource)> {
        let resources = &self.root.state.resources;
        self.former_addresses(address).iter().find_map(|address| resources.get_key_value(address))
    }

    /// `recorded_keys` stand in if `count` or `for_each` is unknown.
    pub fn instances(
        &'a self,
        scope: ScopeId,
        block: &Block,
        recorded_keys: impl FnOnce() -> BTreeSet<InstanceKey>,
    ) -> Instances {
        let context = Context::new(self, scope);
        let (value, iterations) = match (block.attribute("count"), block.attribute("for_each")) {
            (Some(count), _) => {
                let value = context.attribute(count);
                let count = value.as_number().filter(|count| *count <= MOST_INSTANCES);
                let at = |index| Iteration::of(InstanceKey::Index(index), Value::default());
                (value, count.map(|count| (0..count).map(at).collect()))
            }
            (None, Some(for_each)) => {
                let value = context.attribute(for_each);
                let iterations = iterations_over(&value);
                (value, iterations)
            }
            (None, None) => (Value::default(), Some(vec![Iteration::default()])),
        };
        match iterations {
            Some(iterations) => Instances { iterations, is_certain: !value.is_assumed },
            None => {
                let iterations = recorded_keys().into_iter().map(|key| Iteration::of(key, Value::default()));
                Instances { iterations: iterations.collect(), is_certain: false }
            }
        }
    }

    /// `None` if the module's code is not at hand.
    pub fn children(&'a self, id: ScopeId, call: &'a Block) -> Option<Rc<Children>> {
        let scope = self.scope(id);
        let module = &*self.project.modules[*scope.module.children.get(call.labels.first()?)?];
        if scope.depth >= DEEPEST_MODULE {
            return None;
        }
        let address = self.address(id, &call.symbol());
        if let Some(known) = scope.children.borrow().get(&address) {
            return Some(Rc::clone(known));
        }
        // A call whose `for_each` leads back to itself then has no instances, instead of never ending.
        scope.children.borrow_mut().insert(address.clone(), Rc::default());

        let instances = self.instances(id, call, || self.root.state.keys_of_module(&address));
        let mut scopes = Vec::new();
        for iteration in instances.iterations {
            let key = iteration.key.clone();
            let prefix = format!("{address}{key}.");
            scopes.push((key, self.open_scope(module, prefix, Some(Caller { scope: id, call, iteration }))));
        }
        let children = Rc::new(Children { scopes, is_certain: instances.is_certain });
        scope.children.borrow_mut().insert(address, Rc::clone(&children));
        Some(children)
    }

    /// The value of a symbol such as `var.port` or `aws_security_group.web`.
    pub fn symbol(&'a self, id: ScopeId, symbol: &str) -> Value {
        let scope = self.scope(id);
        if let Some(known) = scope.values.borrow().get(symbol) {
            return known.clone();
        }
        // A value that leads back to itself is unknown.
        scope.values.borrow_mut().insert(symbol.to_owned(), Value::default());

        let found = match symbol.split_once('.') {
            Some(("var", name)) => self.variable(&scope, id, name),
            Some(("local", name)) => scope.module.locals.get(name).map(|local| Context::new(self, id).attribute(local)),
            Some(("module", _)) => scope.module.block(symbol).and_then(|call| self.outputs(id, call)),
            _ => self.resource(&self.address(id, symbol)),
        };
        let mut value = found.unwrap_or_default();
        if scope.module.users_of(symbol) > 1 {
            value.put_off_limits();
        }
        scope.values.borrow_mut().insert(symbol.to_owned(), value.clone());
        value
    }

    fn variable(&'a self, scope: &Scope<'a>, id: ScopeId, name: &str) -> Option<Value> {
        let declaration = scope.module.block(&format!("var.{name}"))?;
        let default = || Some(Context::new(self, id).attribute(declaration.attribute("default")?));
        let mut value = match &scope.caller {
            Some(caller) => match caller.call.attribute(name) {
                Some(argument) => caller.iteration.apply_to(Context::new(self, caller.scope)).attribute(argument),
                None => default()?,
            },
            None => {
                let value = match self.set_in_files(scope.module, name) {
                    Some((file, _)) if file.kind == FileKind::OptionalVariables => return None,
                    Some((file, attribute)) => self.set_in_file(scope.module, file, attribute),
                    None => default()?,
                };
                Value { is_assumed: true, ..value }
            }
        };
        // The type can fill in attributes that the value lacks.
        value.is_assumed |=
            declaration.attribute("type").is_some_and(|kind| kind.value.to_string().contains("optional"));
        if is_sensitive(declaration) {
            value.put_off_limits();
        }
        Some(value)
    }

    /// The file that has the last word on a root module's variable.
    fn set_in_files(&self, root: &Module, name: &str) -> Option<(&'a SourceFile, &'a Attribute)> {
        let files = root.files.iter().map(|index| &*self.project.files[*index]);
        let settings = files.filter_map(|file| Some((file, file.body.attribute(name)?)));
        settings.max_by_key(|(file, _)| file.kind)
    }

    fn set_in_file(&'a self, root: &Module, file: &SourceFile, attribute: &Attribute) -> Value {
        let mut value = Context::new(self, Self::ROOT).attribute(attribute);
        // A patch shows the lines around a change, and those must not be secrets.
        let is_secret = |other: &Attribute| root.block(&format!("var.{}", other.name)).is_some_and(is_sensitive);
        if file.body.attributes.iter().any(is_secret) {
            value.put_off_limits();
        }
        value
    }

    fn outputs(&'a self, id: ScopeId, call: &'a Block) -> Option<Value> {
        let mut instances = Vec::new();
        for (key, child) in &self.children(id, call)?.scopes {
            let mut outputs = Entries::new();
            for output in self.module(*child).blocks_of("output") {
                let value = Context::new(self, *child).attribute(output.attribute("value")?);
                outputs.insert(output.labels.first()?.clone(), value);
            }
            instances.push((key.clone(), Value::map(outputs)));
        }
        by_key(instances)
    }

    fn resource(&self, address: &str) -> Option<Value> {
        let Some((_, resource)) = self.recorded(address) else {
            let id = Value::text(self.import_of(address)?);
            let attributes = ["id", "security_group_rule_id"].map(|name| (name.to_owned(), id.clone()));
            return Some(Data::Partial(Rc::new(attributes.into())).into());
        };
        by_key(resource.instances.iter().map(|(key, instance)| (key.clone(), attributes_of(instance))).collect())
    }
}

fn is_sensitive(variable: &Block) -> bool {
    variable.attribute("sensitive").is_some_and(|flag| flag.value.as_bool() != Some(false))
}

fn iterations_over(collection: &Value) -> Option<Vec<Iteration>> {
    let is_list = matches!(collection.data, Data::List(_));
    let mut iterations = Vec::new();
    for (key, value) in collection.pairs()? {
        // A list here is a variable whose type makes a set of it.
        let name = if is_list { value.as_text()? } else { key.as_text()? };
        iterations.push(Iteration::of(InstanceKey::Name(name), value));
    }
    Some(iterations)
}

fn attributes_of(instance: &Instance) -> Value {
    let mut attributes = Entries::new();
    for name in ["id", "security_group_rule_id"] {
        attributes.extend(instance.id.as_deref().map(|id| (name.to_owned(), Value::text(id))));
    }
    attributes.extend(instance.ranges.iter().map(|(name, range)| ((*name).to_owned(), Value::text(range))));
    Data::Partial(Rc::new(attributes)).into()
}

/// The one instance, or a list or a map of them.
fn by_key(mut instances: Vec<(InstanceKey, Value)>) -> Option<Value> {
    Some(match instances.first()?.0 {
        InstanceKey::None => instances.swap_remove(0).1,
        InstanceKey::Index(_) => Value::list(instances.into_iter().map(|(_, value)| value).collect()),
        InstanceKey::Name(_) => {
            let named = |(key, value)| if let InstanceKey::Name(name) = key { Some((name, value)) } else { None };
            Value::map(instances.into_iter().filter_map(named).collect())
        }
    })
}
