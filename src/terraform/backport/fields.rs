//! Edits of the attributes of one block, whether that is inline or a resource.

use super::text::{self, TextEdit};
use super::{Draft, Proposal};
use crate::analysis::ownership::{Part, PartKey};
use crate::model::{Peer, ResourceId, Rule};
use crate::terraform::attributes::{PEERS, ResourceType, without_account};
use crate::terraform::code::Value;
use crate::terraform::reading::{Element, Home};
use crate::terraform::render::{self, string_literal};

fn is_peer(value: &Value, peer: &Peer) -> bool {
    let Some(text) = value.as_text() else { return false };
    match (peer, text.parse::<ipnet::IpNet>()) {
        (Peer::Net(net), Ok(written)) => written.trunc() == *net,
        _ => without_account(&text) == peer.to_string(),
    }
}

/// The value that names the peer, in whichever attribute or list.
pub fn value_of_peer(element: &Element, peer: &Peer) -> Option<Value> {
    let fields = PEERS.iter().filter_map(|name| element.fields.get(*name));
    let mut values = fields.flat_map(|field| field.value.elements().unwrap_or_else(|| vec![field.value.clone()]));
    values.find(|value| is_peer(value, peer))
}

impl Draft<'_> {
    /// Changes the literal that the attribute comes to, or adds the attribute.
    fn set_field(&self, element: &Element, name: &str, expression: &str) -> Option<TextEdit> {
        if let Some(field) = element.fields.get(name) {
            return Some(text::replace(text::editable(field.value.literal.as_ref()?)?, expression));
        }
        let body = element.body.as_ref()?;
        let line = format!("{}  {name} = {expression}\n", text::indent_of(&self.project, body));
        text::insert_within(&self.project, body, &line)
    }

    fn set_peer(&self, element: &Element, home: &Home, old: &Peer, new: &Rule) -> Option<TextEdit> {
        if old.kind() != new.key.peer.kind() {
            return None;
        }
        let value = value_of_peer(element, old)?;
        let own_attribute = || element.fields.get(render::newer_peer_attribute(old))?.span.as_ref();
        let span = match (&value.literal, value.items.first()) {
            (Some(literal), _) => text::editable(literal)?,
            // A range that is worked out must stay so. A reference to a group can simply be swapped.
            _ if old.net().is_some() => return None,
            (None, Some(item)) => text::editable(item)?,
            (None, None) => own_attribute()?,
        };
        let is_in_its_block = span.file == home.block.span.file && home.block.span.range.contains(&span.range.start);
        let name_of = |id: &str| if is_in_its_block { self.name_within(home, id) } else { string_literal(id) };
        Some(text::replace(span, render::peer_expression(new, &name_of)))
    }

    /// Turns one part of an element into another, by changing only the values that differ.
    pub(super) fn rewrite(&self, element: &Element, home: &Home, old: &Part, new: &Part) -> Option<Proposal> {
        let mut edits = Vec::new();
        let is_newer_rule = matches!(home.kind, ResourceType::Rule(_));
        if old.description != new.description {
            let is_unset = is_newer_rule && new.description.is_empty();
            let expression = if is_unset { "null".to_owned() } else { string_literal(&new.description) };
            edits.push(self.set_field(element, "description", &expression)?);
        }
        let (Some(old), Some(new)) = (old.as_rule(), new.as_rule()) else {
            return (old.key == new.key).then_some(edits);
        };
        if old.key.peer != new.key.peer {
            edits.push(self.set_peer(element, home, &old.key.peer, &new)?);
        }

        let traffic_of = if is_newer_rule { render::newer_traffic } else { render::older_traffic };
        let [before, after] = [old.key.traffic, new.key.traffic].map(traffic_of);
        for (name, expression) in after.iter().filter(|argument| !before.contains(argument)) {
            edits.push(self.set_field(element, name, expression)?);
        }
        for (name, _) in before.iter().filter(|(name, _)| after.iter().all(|(kept, _)| kept != name)) {
            edits.push(self.set_field(element, name, "null")?);
        }
        Some(edits)
    }

    /// The ways to take one peer out of an element that has others too.
    pub(super) fn without_peer(&self, element: &Element, key: &PartKey, resource: &ResourceId) -> Vec<TextEdit> {
        let PartKey::Rule(key) = key else { return Vec::new() };
        match value_of_peer(element, &key.peer) {
            Some(value) => {
                let items = value.items.iter().rev().filter_map(text::editable);
                items.map(|item| text::remove_item(&self.project, item)).collect()
            }
            None if key.peer.resource().as_ref() == Some(resource) => {
                self.set_field(element, "self", "false").into_iter().collect()
            }
            None => Vec::new(),
        }
    }

    pub(super) fn with_peer(
        &self,
        element: &Element,
        home: &Home,
        rule: &Rule,
        group: &ResourceId,
    ) -> Option<Proposal> {
        if render::is_own_group(rule, group) {
            return Some(vec![self.set_field(element, "self", "true")?]);
        }
        let name = render::inline_peer_list(&rule.key.peer);
        let Some(list) = element.fields.get(name) else {
            let expression = render::peer_expression(rule, &|id| self.name_within(home, id));
            return Some(vec![self.set_field(element, name, &format!("[{expression}]"))?]);
        };
        let is_written_here = list.value.literal.as_ref().map(|place| &place.span) == list.span.as_ref();
        let name_of = |id: &str| if is_written_here { self.name_within(home, id) } else { string_literal(id) };
        text::append_item(&self.project, &list.value, &render::peer_expression(rule, &name_of))
    }

    /// The ways to remove a whole element.
    pub(super) fn without_element(&self, element: &Element) -> Vec<TextEdit> {
        let block = element.own_block.iter().map(|block| text::remove_block(&self.project, block));
        let items = element.items.iter().rev().filter_map(text::editable);
        block.chain(items.map(|item| text::remove_item(&self.project, item))).collect()
    }
}
