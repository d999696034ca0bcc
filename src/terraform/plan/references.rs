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

fn is_within(reference: &str, shorter: &str) -> bool {
    reference.strip_prefix(shorter).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

impl<'a> Resolver<'a> {
    /// The code's `dynamic` blocks are not in a plan, so they do not count.
    pub fn is_set(&self, change: &ResourceChange, attribute: &str) -> bool {
        self.block_of(change).is_some_and(|block| block.expressions.contains_key(attribute))
    }

    /// `None` unless the attribute can mean only one resource.
    pub fn id_of(&self, change: &ResourceChange, attribute: &str) -> Option<String> {
        let references = references_of(self.block_of(change)?, attribute);
        let [id] = <[String; 1]>::try_from(self.ids_behind(change, references)?).ok()?;
        Some(id)
    }

    /// The IDs that these references of the resource stand for. `None` if any of them is to something else.
    pub fn ids_behind(&self, change: &ResourceChange, mut references: Vec<String>) -> Option<Vec<String>> {
        let module_address = change.module_address.as_deref().unwrap_or_default();
        let mut callers = self.callers(module_address)?;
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

        let is_own_key = |reference: &String| ["each.key", "count.index"].contains(&reference.as_str());
        let has_own_key = references.iter().any(is_own_key);
        references.retain(|reference| !is_own_key(reference));
        // Terraform lists `a.b[0].id`, and after it each shorter form.
        references.dedup_by(|shorter, longest| is_within(longest, shorter));
        let id_behind = |reference: &String| {
            let mut address = format!("{prefix}{}", reference.strip_suffix(".id").unwrap_or(reference));
            if has_own_key {
                address += &key.to_string();
            }
            self.ids.get(address.as_str()).cloned()
        };
        if references.is_empty() { None } else { references.iter().map(id_behind).collect() }
    }

    pub fn block_of(&self, change: &ResourceChange) -> Option<&'a BlockConfig<'a>> {
        let callers = self.callers(change.module_address.as_deref().unwrap_or_default())?;
        let module = callers.last().map_or(self.root, |caller| &caller.call.module);
        let symbol = format!("{}.{}", change.type_name, change.name);
        module.resources.iter().find(|own| own.address == symbol)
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
