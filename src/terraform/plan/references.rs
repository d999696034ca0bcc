//! Finds the group or list behind an ID that is not known yet, by the references in the plan's `configuration`.

use std::collections::HashMap;

use serde::Deserialize;

use super::file::{BlockConfig, ModuleConfig, ResourceChange};
use crate::terraform::state::InstanceKey;

#[derive(Default, Deserialize)]
struct Expression {
    #[serde(default)]
    references: Vec<String>,
}

pub struct Resolver<'a> {
    pub root: &'a ModuleConfig<'a>,
    /// What stands for the ID of each group, list and network ACL, by its address.
    pub ids: HashMap<&'a str, String>,
}

/// One call on the way to a module: the caller's prefix, the call, and the key of its instance.
struct Caller<'a> {
    prefix: String,
    call: &'a BlockConfig<'a>,
    key: InstanceKey,
}

fn references_of(block: &BlockConfig, attribute: &str) -> Vec<String> {
    let expression = block.expressions.get(attribute).and_then(|raw| serde_json::from_str(raw.get()).ok());
    expression.map(|Expression { references }| references).unwrap_or_default()
}

impl<'a> Resolver<'a> {
    /// The code's `dynamic` blocks are not in a plan, so they do not count.
    pub fn is_set(&self, change: &ResourceChange, attribute: &str) -> bool {
        let callers = self.callers(change.module_address.as_deref().unwrap_or_default()).unwrap_or_default();
        let module = callers.last().map_or(self.root, |caller| &caller.call.module);
        let symbol = format!("{}.{}", change.type_name, change.name);
        module.resources.iter().any(|own| own.address == symbol && own.expressions.contains_key(attribute))
    }

    /// `None` unless the attribute can mean only one resource.
    pub fn id_of(&self, change: &ResourceChange, attribute: &str) -> Option<String> {
        let module_address = change.module_address.as_deref().unwrap_or_default();
        let mut callers = self.callers(module_address)?;
        let module = callers.last().map_or(self.root, |caller| &caller.call.module);
        let symbol = format!("{}.{}", change.type_name, change.name);
        let mut references = references_of(module.resources.iter().find(|own| own.address == symbol)?, attribute);
        let mut prefix = if module_address.is_empty() { String::new() } else { format!("{module_address}.") };
        let mut key = change.index.clone();

        while let [only] = &references[..]
            && let Some(variable) = only.strip_prefix("var.")
        {
            let caller = callers.pop()?;
            references = references_of(caller.call, variable);
            prefix = caller.prefix;
            key = caller.key;
        }

        // Terraform lists `a.b[0].id`, and after it each shorter form. Any other reference could be the value too.
        let is_own_key = |reference: &String| ["each.key", "count.index"].contains(&reference.as_str());
        let has_own_key = references.iter().any(is_own_key);
        references.retain(|reference| !is_own_key(reference));
        let first = references.first()?;
        if !references.iter().all(|shorter| first.starts_with(shorter.as_str())) {
            return None;
        }
        let mut address = format!("{prefix}{}", first.strip_suffix(".id").unwrap_or(first));
        if has_own_key {
            address += &key.to_string();
        }
        self.ids.get(address.as_str()).cloned()
    }

    fn callers(&self, module_address: &str) -> Option<Vec<Caller<'a>>> {
        let mut callers: Vec<Caller> = Vec::new();
        let mut rest = module_address;
        while let Some(named) = rest.strip_prefix("module.") {
            let prefix = module_address[..module_address.len() - rest.len()].to_owned();
            let (name, after) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
            let mut key = InstanceKey::None;
            if let Some(text) = after.strip_prefix('[') {
                key = serde_json::Deserializer::from_str(text).into_iter().next()?.ok()?;
            }
            rest = after.strip_prefix(&key.to_string())?.trim_start_matches('.');
            let module = callers.last().map_or(self.root, |caller| &caller.call.module);
            callers.push(Caller { prefix, call: module.module_calls.get(name)?, key });
        }
        Some(callers)
    }
}
