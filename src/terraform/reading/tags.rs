//! Which tags an apply leaves on a resource.

use super::{Reader, Subject};
use crate::analysis::ownership::DeclaredTags;
use crate::terraform::attributes::Fields;
use crate::terraform::code::{Context, Evaluator, Value};

/// What the root module's AWS providers leave alone.
pub(super) fn ignored_by_providers<'a>(evaluator: &'a Evaluator<'a>) -> DeclaredTags {
    let context = Context::new(evaluator, Evaluator::ROOT);
    let providers = evaluator.module(Evaluator::ROOT).blocks_of("provider").filter(|block| block.labels == ["aws"]);
    let mut tags = DeclaredTags::default();
    for block in providers.flat_map(|provider| provider.blocks_of("ignore_tags")) {
        let texts = |name: &str| {
            let items = block.attribute(name).and_then(|list| context.attribute(list).elements());
            items.unwrap_or_default().iter().filter_map(Value::as_text).collect::<Vec<_>>()
        };
        tags.ignored_keys.extend(texts("keys"));
        tags.ignored_prefixes.extend(texts("key_prefixes"));
    }
    tags
}

impl Reader<'_, '_> {
    pub(super) fn tags_of(&self, subject: &Subject) -> Option<DeclaredTags> {
        if subject.ignores("tags") {
            return None;
        }
        let value = match subject.block.attribute("tags") {
            Some(attribute) => subject.context.attribute(attribute),
            None => Value::map([].into()),
        };
        let mut wanted = subject.recorded.map(|instance| instance.all_tags.clone()).unwrap_or_default();
        if value.has_unknown() || value.has_assumed() {
            // A refresh copies sgtui's tags into the state, but no code has them.
            wanted.retain(|key, _| !key.starts_with("sgtui:"));
        } else {
            // What is left are the provider's default tags.
            wanted.retain(|key, _| !subject.recorded.is_some_and(|instance| instance.own_tags.contains_key(key)));
            wanted.extend(Fields(&serde_json::json!({ "tags": value.to_json() })).tags("tags"));
        }
        Some(DeclaredTags { wanted, ..self.ignored_tags.clone() })
    }
}
