//! The few of Terraform's functions that code uses to build rules.

use std::rc::Rc;

use super::value::Entries;
use super::{Data, Value};

/// A text or a list that grows beyond this is unknown, so that no code can exhaust the memory.
pub const LONGEST: usize = 100_000;

pub fn call(name: &str, arguments: &[Value]) -> Value {
    let mut value = result(name, arguments).unwrap_or_default();
    value.is_assumed |= arguments.iter().any(|argument| argument.is_assumed);
    value
}

fn result(name: &str, arguments: &[Value]) -> Option<Value> {
    let is_absent = |value: &Value| matches!(value.data, Data::Absent);
    match (name, arguments) {
        ("try", _) => arguments.iter().find(|value| !is_absent(value)).cloned(),
        ("lookup", [map, key, default]) => {
            Some(map.get(key)).filter(|found| !is_absent(found)).or(Some(default.clone()))
        }
        ("lookup" | "element", [collection, key]) => Some(collection.get(key)).filter(|found| !is_absent(found)),
        ("coalesce", _) => arguments.iter().find(|value| !is_blank(value)).cloned(),
        ("tomap" | "tostring" | "tonumber" | "nonsensitive", [value]) => Some(value.clone()),
        ("length", [value]) => Some(Data::Number(value.pairs()?.len().try_into().ok()?).into()),
        ("keys", [map]) => Some(Value::list(map.pairs()?.into_iter().map(|(key, _)| key).collect())),
        ("values" | "tolist", [collection]) => same_items(collection, collection.elements()?),
        ("toset", [list]) => as_set(list),
        ("compact", [list]) => same_items(list, known(list)?.into_iter().filter(|item| !is_blank(item)).collect()),
        ("distinct", [list]) => same_items(list, distinct(known(list)?)),
        ("flatten", [list]) => Some(Value::list(flattened(list)?)),
        ("concat", lists) => {
            let items: Vec<Value> = lists.iter().map(Value::elements).collect::<Option<Vec<_>>>()?.concat();
            (items.len() < LONGEST).then(|| Value::list(items))
        }
        ("merge", maps) => merged(maps),
        ("split", [separator, text]) => {
            Some(Value::list(text.as_text()?.split(&separator.as_text()?).map(Value::text).collect()))
        }
        _ => None,
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_text().is_some_and(|text| text.is_empty())
}

fn known(list: &Value) -> Option<Vec<Value>> {
    if list.has_unknown() { None } else { list.elements() }
}

/// An item that is added to the literal ends up in the result too.
fn same_items(original: &Value, items: Vec<Value>) -> Option<Value> {
    Some(Value { literal: original.literal.clone(), is_assumed: original.has_assumed(), ..Value::list(items) })
}

fn as_set(list: &Value) -> Option<Value> {
    let mut entries = Entries::new();
    for item in list.elements()? {
        entries.insert(item.as_text()?, item);
    }
    Some(Value { data: Data::Set(Rc::new(entries)), ..same_items(list, Vec::new())? })
}

fn distinct(items: Vec<Value>) -> Vec<Value> {
    let mut seen = std::collections::HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.to_json().to_string())).collect()
}

fn flattened(list: &Value) -> Option<Vec<Value>> {
    let mut items = Vec::new();
    for item in list.elements()? {
        match item.data {
            Data::List(_) | Data::Set(_) => items.extend(flattened(&item)?),
            // It may be a list of any length.
            Data::Unknown | Data::Absent => return None,
            _ => items.push(item),
        }
    }
    (items.len() < LONGEST).then_some(items)
}

fn merged(maps: &[Value]) -> Option<Value> {
    let mut entries = Entries::new();
    for map in maps.iter().filter(|map| !map.is_null()) {
        for (key, value) in map.pairs()? {
            entries.insert(key.as_text()?, value);
        }
    }
    Some(Value::map(entries))
}
