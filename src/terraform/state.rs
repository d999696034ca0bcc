//! What sgtui keeps of a state: the IDs, rules and tags of a few resource types.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::attributes::{Attributes, RULE_IDS, ResourceType, Section};
use super::json;
use crate::analysis::ownership::Part;
use crate::model::{Direction, Problem, ResourceId, RuleId, refuse};

const VERSION: u64 = 4;
const WHAT: &str = "a Terraform state";

/// What `count` or `for_each` adds to an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(untagged)]
pub enum InstanceKey {
    Index(i64),
    Name(String),
    #[default]
    None,
}

impl fmt::Display for InstanceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Name(name) => write!(f, "[{}]", serde_json::Value::from(name.as_str())),
            Self::None => Ok(()),
        }
    }
}

/// One instance of a resource or a data source.
#[derive(Debug)]
pub struct Instance {
    pub id: Option<String>,
    /// A VPC's or a subnet's ranges, by their attributes.
    pub ranges: Vec<(&'static str, String)>,
    pub target: Option<ResourceId>,
    /// A group's name and description, by their attributes. Changing either replaces the group.
    pub fixed: Vec<(&'static str, String)>,
    /// Of a separate resource.
    pub parts: Vec<Part>,
    /// The parts of each inline block.
    pub elements: Vec<(Section, Vec<Part>)>,
    /// Of an exclusive resource.
    pub rule_ids: Vec<(Option<Direction>, RuleId)>,
    pub own_tags: BTreeMap<String, String>,
    /// With the provider's default tags.
    pub all_tags: BTreeMap<String, String>,
    /// The next apply replaces it.
    pub is_tainted: bool,
}

#[derive(Debug)]
pub struct Resource {
    pub kind: ResourceType,
    pub is_data: bool,
    pub instances: BTreeMap<InstanceKey, Instance>,
}

#[derive(Debug, Default)]
pub struct State {
    /// By their addresses, such as `module.api["eu"].aws_security_group.this`.
    pub resources: HashMap<String, Resource>,
    /// The addresses of the module instances that have any of those.
    modules: BTreeSet<String>,
}

#[derive(Deserialize)]
struct StateShape<'a> {
    version: Option<u64>,
    encrypted_data: Option<IgnoredAny>,
    format_version: Option<IgnoredAny>,
    #[serde(borrow)]
    resources: Option<Vec<ResourceShape<'a>>>,
}

#[derive(Deserialize)]
struct ResourceShape<'a> {
    #[serde(borrow)]
    module: Option<Cow<'a, str>>,
    #[serde(borrow)]
    mode: Cow<'a, str>,
    #[serde(borrow, rename = "type")]
    type_name: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow, default)]
    instances: Vec<InstanceShape<'a>>,
}

#[derive(Deserialize)]
struct InstanceShape<'a> {
    #[serde(default)]
    index_key: InstanceKey,
    status: Option<String>,
    deposed: Option<IgnoredAny>,
    #[serde(borrow)]
    attributes: Option<&'a RawValue>,
}

impl State {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let shape: StateShape = json::parse(text, WHAT)?;
        if shape.encrypted_data.is_some() {
            refuse!("this state is encrypted. Save the output of tofu state pull, and give that file with --state");
        }
        if shape.format_version.is_some() {
            refuse!("this is the output of terraform show. Give the output of terraform state pull instead");
        }
        let (Some(VERSION), Some(resources)) = (shape.version, shape.resources) else {
            refuse!("this is not a Terraform state of version {VERSION}. Give the output of terraform state pull")
        };

        let mut state = Self::default();
        for resource in resources {
            if let Some(kind) = ResourceType::named(&resource.type_name) {
                state.add(kind, resource)?;
            }
        }
        Ok(state)
    }

    fn add(&mut self, kind: ResourceType, shape: ResourceShape) -> Result<(), Problem> {
        let is_data = shape.mode == "data";
        let module = shape.module.map(|module| format!("{module}.")).unwrap_or_default();
        let address = format!("{module}{}{}.{}", if is_data { "data." } else { "" }, shape.type_name, shape.name);

        let mut instances = BTreeMap::new();
        for instance in shape.instances.into_iter().filter(|instance| instance.deposed.is_none()) {
            let Some(attributes) = instance.attributes else { continue };
            let attributes = json::parse(attributes.get(), WHAT).map_err(|problem| problem.at(&address))?;
            let is_tainted = instance.status.as_deref() == Some("tainted");
            instances.insert(instance.index_key, Instance { is_tainted, ..Instance::of(kind, &attributes) });
        }
        self.modules.insert(module);
        self.resources.insert(address, Resource { kind, is_data, instances });
        Ok(())
    }

    /// The keys of the instances of a module call, such as `module.api`.
    pub fn keys_of_module(&self, call: &str) -> BTreeSet<InstanceKey> {
        let mut keys = BTreeSet::new();
        let later = self.modules.range(call.to_owned()..);
        for rest in later.map_while(|module| module.strip_prefix(call)) {
            if rest.starts_with('.') {
                keys.insert(InstanceKey::None);
            } else if let Some(key) = rest.strip_prefix('[') {
                // A key may hold dots and brackets, so a JSON parser finds its end.
                keys.extend(
                    serde_json::Deserializer::from_str(key).into_iter::<InstanceKey>().next().and_then(Result::ok),
                );
            }
        }
        keys
    }
}

impl Instance {
    fn of(kind: ResourceType, attributes: &Attributes) -> Self {
        let fields = attributes.fields();
        let mut instance = Self {
            id: fields.text("id").map(str::to_owned),
            ranges: Vec::new(),
            target: kind.target(fields),
            fixed: Vec::new(),
            parts: Vec::new(),
            elements: Vec::new(),
            rule_ids: Vec::new(),
            own_tags: fields.tags("tags"),
            all_tags: fields.tags("tags_all"),
            is_tainted: false,
        };
        let Some(target) = &instance.target else {
            for name in ["cidr_block", "ipv6_cidr_block"] {
                instance.ranges.extend(fields.text(name).map(|range| (name, range.to_owned())));
            }
            return instance;
        };
        if kind == ResourceType::Group {
            for name in ["name", "description"] {
                instance.fixed.extend(fields.text(name).map(|text| (name, text.to_owned())));
            }
        }
        instance.parts = kind.own_parts(fields, target);
        for section in kind.sections() {
            instance.elements.extend(section.elements_in(fields, target).into_iter().map(|parts| (*section, parts)));
        }
        for section in RULE_IDS {
            instance.rule_ids.extend(fields.texts(section.name).map(|id| (section.direction, RuleId::new(id))));
        }
        instance
    }

    pub fn elements_of(&self, section: Section) -> impl Iterator<Item = &Vec<Part>> {
        self.elements.iter().filter(move |(own, _)| *own == section).map(|(_, parts)| parts)
    }
}
