//! The part of a journal's first line that says what overlapped the run's additions. The revert needs to know that.

use serde::{Deserialize, Serialize};

use super::shapes::RuleShape;
use crate::analysis::access_path::AccessPart;
use crate::model::{GroupId, InterfaceId, PrefixListId};

#[derive(Default, Serialize, Deserialize)]
pub struct ReliedShape {
    /// Each rule with its group. Earlier versions also wrote the entries of a rule's list here, as if they were rules.
    #[serde(default, rename = "relied", skip_serializing_if = "Vec::is_empty")]
    rules: Vec<(String, RuleShape)>,
    /// Each range with its prefix list.
    #[serde(default, rename = "relied_entries", skip_serializing_if = "Vec::is_empty")]
    entries: Vec<(String, String)>,
    /// Each group with its interface.
    #[serde(default, rename = "relied_attachments", skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<(String, String)>,
}

impl ReliedShape {
    pub fn new<'a>(parts: impl IntoIterator<Item = &'a AccessPart>) -> Self {
        let mut shape = Self::default();
        for part in parts {
            match part {
                AccessPart::Rule { group, rule } => shape.rules.push((group.to_string(), rule.into())),
                AccessPart::Entry { list, net } => shape.entries.push((list.to_string(), net.to_string())),
                AccessPart::Attachment { interface, group } => {
                    shape.attachments.push((interface.to_string(), group.to_string()));
                }
                // A deny admits nothing, so it overlaps no addition.
                AccessPart::Deny { .. } => {}
            }
        }
        shape
    }

    pub fn read(self) -> Vec<AccessPart> {
        let mut parts = Vec::new();
        for (group, rule) in self.rules {
            parts.push(AccessPart::Rule { group: GroupId::new(group), rule: rule.read().rule });
        }
        for (list, net) in self.entries {
            // A damaged range must not keep the run from being reverted.
            if let Ok(net) = net.parse() {
                parts.push(AccessPart::Entry { list: PrefixListId::new(list), net });
            }
        }
        for (interface, group) in self.attachments {
            parts.push(AccessPart::Attachment { interface: InterfaceId::new(interface), group: GroupId::new(group) });
        }
        parts
    }
}
