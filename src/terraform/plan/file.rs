//! The shape of a plan's JSON. Values stay unparsed until they are needed, and most never are.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::{Problem, refuse};
use crate::terraform::attributes::{Attributes, ResourceType};
use crate::terraform::json;
use crate::terraform::state::InstanceKey;

const WHAT: &str = "the JSON of a Terraform plan";

#[derive(Deserialize)]
pub struct PlanFile<'a> {
    format_version: Option<String>,
    planned_values: Option<IgnoredAny>,
    #[serde(default)]
    errored: bool,
    /// OpenTofu does not write it.
    pub complete: Option<bool>,
    #[serde(default)]
    pub deferred_changes: Vec<IgnoredAny>,
    #[serde(borrow)]
    pub resource_changes: Option<Vec<ResourceChange<'a>>>,
    #[serde(borrow, default)]
    pub resource_drift: Vec<ResourceChange<'a>>,
    #[serde(borrow, default)]
    pub variables: BTreeMap<String, Variable<'a>>,
    #[serde(borrow, default)]
    pub configuration: Configuration<'a>,
}

#[derive(Deserialize)]
pub struct Variable<'a> {
    #[serde(borrow)]
    pub value: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
pub struct Configuration<'a> {
    #[serde(borrow, default)]
    pub root_module: ModuleConfig<'a>,
}

#[derive(Default, Deserialize)]
pub struct ModuleConfig<'a> {
    #[serde(borrow, default)]
    pub resources: Vec<BlockConfig<'a>>,
    #[serde(borrow, default)]
    pub module_calls: BTreeMap<String, BlockConfig<'a>>,
    #[serde(default)]
    pub variables: BTreeMap<String, VariableConfig>,
}

/// A resource or a module call.
#[derive(Deserialize)]
pub struct BlockConfig<'a> {
    #[serde(default)]
    pub address: String,
    #[serde(borrow, default)]
    pub expressions: BTreeMap<String, &'a RawValue>,
    #[serde(borrow, default)]
    pub module: ModuleConfig<'a>,
}

#[derive(Deserialize)]
pub struct VariableConfig {
    #[serde(default)]
    pub sensitive: bool,
}

#[derive(Deserialize)]
pub struct ResourceChange<'a> {
    pub address: String,
    pub module_address: Option<String>,
    #[serde(borrow)]
    mode: Cow<'a, str>,
    #[serde(borrow, rename = "type")]
    pub type_name: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(default)]
    pub index: InstanceKey,
    #[serde(borrow)]
    pub change: Values<'a>,
}

#[derive(Deserialize)]
pub struct Values<'a> {
    actions: Vec<String>,
    pub importing: Option<IgnoredAny>,
    #[serde(borrow)]
    pub before: Option<&'a RawValue>,
    #[serde(borrow)]
    pub after: Option<&'a RawValue>,
    #[serde(borrow)]
    pub after_unknown: Option<&'a RawValue>,
    #[serde(borrow)]
    pub before_sensitive: Option<&'a RawValue>,
    #[serde(borrow)]
    pub after_sensitive: Option<&'a RawValue>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Also for a resource that only leaves the state. Its `after` is null, and yet it stays in AWS.
    Nothing,
    Create,
    Update,
    Replace,
    Delete,
}

impl<'a> PlanFile<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Problem> {
        let file: Self = json::parse(text, WHAT)?;
        let is_a_plan = file.planned_values.is_some() || file.resource_changes.is_some();
        let version = match &file.format_version {
            Some(version) if is_a_plan => version,
            _ => refuse!(
                "this is not {WHAT}. Run terraform plan -out tfplan, and give the output of terraform show -json tfplan"
            ),
        };
        if !version.starts_with("1.") && !version.starts_with("0.") {
            refuse!("this plan is in a newer format than sgtui reads. Upgrade sgtui");
        }
        if file.errored {
            refuse!(
                "Terraform failed while it made this plan, so the plan lacks changes. Fix that error, and plan again"
            );
        }
        Ok(file)
    }

    pub fn changes(&self) -> impl Iterator<Item = &ResourceChange<'a>> {
        self.resource_changes.iter().flatten().filter(|change| change.mode == "managed")
    }
}

impl ResourceChange<'_> {
    pub fn kind(&self) -> Option<ResourceType> {
        ResourceType::named(&self.type_name).filter(|kind| *kind != ResourceType::Network)
    }

    pub fn action(&self) -> Action {
        let has = |action: &str| self.change.actions.iter().any(|own| own == action);
        match (has("create"), has("delete")) {
            (true, true) => Action::Replace,
            (true, false) => Action::Create,
            (false, true) => Action::Delete,
            (false, false) if has("update") => Action::Update,
            (false, false) => Action::Nothing,
        }
    }

    pub fn attributes(&self, raw: Option<&RawValue>) -> Result<Attributes, Problem> {
        raw.map_or(Ok(Attributes::default()), |raw| {
            json::parse(raw.get(), WHAT).map_err(|problem| problem.at(&self.address))
        })
    }

    pub fn value(&self, raw: Option<&RawValue>) -> Result<Value, Problem> {
        raw.map_or(Ok(Value::Null), |raw| json::parse(raw.get(), WHAT).map_err(|problem| problem.at(&self.address)))
    }
}

/// For the values that mirror another to mark what is unknown or sensitive in it.
pub fn has_mark(marks: &Value) -> bool {
    match marks {
        Value::Bool(is_marked) => *is_marked,
        Value::Array(items) => items.iter().any(has_mark),
        Value::Object(fields) => fields.values().any(has_mark),
        _ => false,
    }
}
