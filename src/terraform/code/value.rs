//! The value of an expression, with how sure it is and where it is written.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Span;

pub type Entries = BTreeMap<String, Value>;

#[derive(Clone, Debug, Default)]
pub enum Data {
    #[default]
    Unknown,
    /// Terraform would stop with an error here, which `try` can catch.
    Absent,
    Null,
    Bool(bool),
    Number(i64),
    Text(Rc<str>),
    List(Rc<Vec<Value>>),
    /// Of text or numbers, each under its own text.
    Set(Rc<Entries>),
    Map(Rc<Entries>),
    /// A resource. Its other attributes are unknown.
    Partial(Rc<Entries>),
}

/// Where something is written.
#[derive(Clone, Debug)]
pub struct Place {
    pub span: Span,
    /// Other code gets its value from there too, or it is a secret. So sgtui does not change it.
    pub is_off_limits: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Value {
    pub data: Data,
    /// It comes from a root module's variable, which Terraform's command line can overrule.
    pub is_assumed: bool,
    /// The literal that it is.
    pub literal: Option<Place>,
    /// The items of lists and maps that it has been, the innermost first.
    pub items: Vec<Place>,
}

impl From<Data> for Value {
    fn from(data: Data) -> Self {
        Self { data, ..Self::default() }
    }
}

impl Value {
    pub fn text(text: &str) -> Self {
        Data::Text(text.into()).into()
    }

    pub fn list(items: Vec<Value>) -> Self {
        Data::List(Rc::new(items)).into()
    }

    pub fn map(entries: Entries) -> Self {
        Data::Map(Rc::new(entries)).into()
    }

    /// The same value, which is no surer than `other`.
    pub fn resting_on(mut self, other: &Value) -> Self {
        self.is_assumed |= other.is_assumed;
        self
    }

    pub fn as_text(&self) -> Option<String> {
        match &self.data {
            Data::Text(text) => Some(text.to_string()),
            Data::Number(number) => Some(number.to_string()),
            Data::Bool(flag) => Some(flag.to_string()),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<i64> {
        self.as_text()?.parse().ok()
    }

    pub fn as_bool(&self) -> Option<bool> {
        self.as_text()?.parse().ok()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    /// Each key and value of a collection. `None` for anything else.
    pub fn pairs(&self) -> Option<Vec<(Value, Value)>> {
        let pairs: Vec<(Value, &Value)> = match &self.data {
            Data::List(items) => (0..).map(|index| Data::Number(index).into()).zip(items.iter()).collect(),
            Data::Set(entries) | Data::Map(entries) => {
                entries.iter().map(|(key, value)| (Self::key_of(key, value), value)).collect()
            }
            _ => return None,
        };
        Some(pairs.into_iter().map(|(key, value)| (key.resting_on(self), value.clone().resting_on(self))).collect())
    }

    fn key_of(key: &str, value: &Value) -> Self {
        Self { items: value.items.clone(), ..Self::text(key) }
    }

    pub fn elements(&self) -> Option<Vec<Value>> {
        Some(self.pairs()?.into_iter().map(|(_, value)| value).collect())
    }

    pub fn get(&self, key: &Value) -> Value {
        let found = match (&self.data, key.as_text()) {
            (Data::Absent | Data::Null, _) => None,
            (Data::List(items), Some(index)) => index.parse().ok().and_then(|index: usize| items.get(index)).cloned(),
            (Data::Map(entries), Some(name)) => entries.get(&name).cloned(),
            (Data::Partial(entries), Some(name)) => Some(entries.get(&name).cloned().unwrap_or_default()),
            _ => Some(Value::default()),
        };
        found.unwrap_or(Data::Absent.into()).resting_on(self).resting_on(key)
    }

    pub fn field(&self, name: &str) -> Value {
        self.get(&Value::text(name))
    }

    fn any(&self, holds: &impl Fn(&Value) -> bool) -> bool {
        holds(self)
            || match &self.data {
                Data::List(items) => items.iter().any(|item| item.any(holds)),
                Data::Set(entries) | Data::Map(entries) => entries.values().any(|value| value.any(holds)),
                _ => false,
            }
    }

    pub fn has_unknown(&self) -> bool {
        self.any(&|value| matches!(value.data, Data::Unknown | Data::Absent | Data::Partial(_)))
    }

    pub fn has_assumed(&self) -> bool {
        self.any(&|value| value.is_assumed)
    }

    pub fn put_off_limits(&mut self) {
        for place in self.literal.iter_mut().chain(&mut self.items) {
            place.is_off_limits = true;
        }
        let within: Vec<&mut Value> = match &mut self.data {
            Data::List(items) => Rc::make_mut(items).iter_mut().collect(),
            Data::Set(entries) | Data::Map(entries) => Rc::make_mut(entries).values_mut().collect(),
            _ => Vec::new(),
        };
        for value in within {
            value.put_off_limits();
        }
    }

    /// What is unknown becomes `null`.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.data {
            Data::Unknown | Data::Absent | Data::Null | Data::Partial(_) => serde_json::Value::Null,
            Data::Bool(flag) => (*flag).into(),
            Data::Number(number) => (*number).into(),
            Data::Text(text) => (&**text).into(),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Set(entries) => entries.values().map(Self::to_json).collect(),
            Data::Map(entries) => entries.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
        }
    }
}
