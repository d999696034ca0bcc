//! Rewrites a `.tf.json` file in Terraform's own syntax, so that one parser and one evaluator serve both.

use serde_json::{Map, Value};

use super::FileKind;
use crate::model::Problem;
use crate::terraform::attributes::ResourceType;
use crate::terraform::json;

/// The kinds of block that matter, each with its number of labels.
const TOP_BLOCKS: [(&str, usize); 10] = [
    ("resource", 2),
    ("module", 1),
    ("variable", 1),
    ("output", 1),
    ("provider", 1),
    ("locals", 0),
    ("terraform", 0),
    ("import", 0),
    ("moved", 0),
    ("removed", 0),
];
const INNER_BLOCKS: [(&str, usize); 6] =
    [("lifecycle", 0), ("dynamic", 1), ("content", 0), ("backend", 1), ("cloud", 0), ("ignore_tags", 0)];

pub fn as_hcl(text: &str, kind: FileKind) -> Result<String, Problem> {
    let top: Map<String, Value> = json::parse(text, "Terraform code")?;
    let mut hcl = String::new();
    if kind.has_variables() {
        write_body(&top, &[], &mut hcl);
        return Ok(hcl);
    }
    for (block, labels) in TOP_BLOCKS {
        if let Some(value) = top.get(block) {
            write_blocks(block, labels, value, &mut hcl);
        }
    }
    Ok(hcl)
}

fn write_blocks(heading: &str, labels: usize, value: &Value, hcl: &mut String) {
    match value {
        Value::Array(several) => {
            for one in several {
                write_blocks(heading, labels, one, hcl);
            }
        }
        Value::Object(by_label) if labels > 0 => {
            let is_of_use = |label: &str| heading != "resource" || ResourceType::named(label).is_some();
            for (label, inner) in by_label.iter().filter(|(label, _)| is_of_use(label)) {
                write_blocks(&format!("{heading} {}", Value::from(label.as_str())), labels - 1, inner, hcl);
            }
        }
        Value::Object(body) => {
            *hcl += &format!("{heading} {{\n");
            write_body(body, &INNER_BLOCKS, hcl);
            *hcl += "}\n";
        }
        _ => {}
    }
}

fn write_body(body: &Map<String, Value>, blocks: &[(&str, usize)], hcl: &mut String) {
    for (name, value) in body.iter().filter(|(name, _)| hcl_edit::Ident::try_new(name.as_str()).is_ok()) {
        match blocks.iter().find(|(kind, _)| kind == name) {
            Some((kind, labels)) => write_blocks(kind, *labels, value, hcl),
            None => *hcl += &format!("{name} = {}\n", expression(value)),
        }
    }
}

fn expression(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(expression).collect::<Vec<_>>().join(", ")),
        Value::Object(items) => {
            let item = |(key, value): (&String, &Value)| format!("{} = {}", template(key), expression(value));
            format!("{{ {} }}", items.iter().map(item).collect::<Vec<_>>().join(", "))
        }
        Value::String(text) => template(text),
        other => other.to_string(),
    }
}

/// Within `${…}`, quotes must not be escaped. A template that is still not valid becomes a value that is unknown.
fn template(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    if !text.contains("${") && !text.contains("%{") {
        return quoted;
    }
    let is_valid = |candidate: &String| {
        super::nesting::check(candidate).is_ok() && hcl_edit::parser::parse_expr(candidate).is_ok()
    };
    [quoted, format!("\"{text}\"")].into_iter().find(is_valid).unwrap_or_else(|| "unknown()".to_owned())
}
