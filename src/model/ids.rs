//! AWS identifiers, one type each so that they cannot be mixed up. Short ones need no allocation.

use std::fmt;
use std::sync::Arc;

use smol_str::SmolStr;

macro_rules! identifiers {
    ($($name:ident),*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub struct $name(SmolStr);

        impl $name {
            pub fn new(text: impl AsRef<str>) -> Self {
                Self(SmolStr::new(text))
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

identifiers!(AccountId, AclId, InterfaceId, PrefixListId, VpcId);

/// How files and payloads spell the start of an ID that AWS has not given.
const BLANK: &str = "new-";
const BLANK_LIST: &str = "newlist-";

/// The text in lower case, if it is `prefix` and then 8 to 17 hex digits.
fn aws_id(text: &str, prefix: &str) -> Option<String> {
    let text = text.to_ascii_lowercase();
    let digits = text.strip_prefix(prefix)?;
    let is_id = (8..=17).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then_some(text)
}

/// Whether the word has the form of an interface's or an instance's ID. A name may start with the same letters.
pub fn is_interface_or_instance_id(word: &str) -> bool {
    aws_id(word, "eni-").is_some() || aws_id(word, "i-").is_some()
}

pub fn is_group_or_rule_id(word: &str) -> bool {
    GroupId::parse(word).is_some() || RuleId::parse(word).is_some()
}

/// A placeholder ID that resembles the name and needs no escaping in a request body. `seed` tells like names apart.
fn blank(start: &str, name: &str, seed: u64) -> String {
    let letters = name.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' });
    format!("{start}{}-{:08x}", letters.take(24).collect::<String>(), seed & 0xffff_ffff)
}

/// The ID of a security group.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum GroupId {
    /// The blank that stands for a staged group until AWS has created it.
    Staged(Arc<str>),
    Aws(SmolStr),
}

impl GroupId {
    pub fn new(text: impl AsRef<str>) -> Self {
        let text = text.as_ref();
        if text.starts_with(BLANK) { Self::Staged(text.into()) } else { Self::Aws(text.into()) }
    }

    pub fn parse(text: &str) -> Option<Self> {
        aws_id(text, "sg-").map(Self::new)
    }

    pub fn staged(name: &str, seed: u64) -> Self {
        Self::new(blank(BLANK, name, seed))
    }

    pub fn is_staged(&self) -> bool {
        matches!(self, Self::Staged(_))
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Staged(blank) => blank,
            Self::Aws(id) => id,
        }
    }
}

impl Default for GroupId {
    fn default() -> Self {
        Self::new("")
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The ID of a security group rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RuleId {
    /// For a rule whose ID is not known, which is then matched by its identity. Unique within its group.
    Unnamed(usize),
    Aws(SmolStr),
}

impl RuleId {
    pub fn new(text: impl AsRef<str>) -> Self {
        let text = text.as_ref();
        match text.strip_prefix(BLANK).and_then(|number| number.parse().ok()) {
            Some(number) => Self::Unnamed(number),
            None => Self::Aws(text.into()),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        aws_id(text, "sgr-").map(Self::new)
    }

    /// The ID that AWS gave, if it is known.
    pub fn aws_id(&self) -> Option<&str> {
        if let Self::Aws(id) = self { Some(id) } else { None }
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unnamed(number) => write!(f, "{BLANK}{number}"),
            Self::Aws(id) => f.pad(id),
        }
    }
}

impl PrefixListId {
    pub fn parse(text: &str) -> Option<Self> {
        aws_id(text, "pl-").map(Self::new)
    }

    pub fn staged(name: &str, seed: u64) -> Self {
        Self::new(blank(BLANK_LIST, name, seed))
    }

    pub fn is_staged(&self) -> bool {
        self.0.starts_with(BLANK_LIST)
    }
}

impl VpcId {
    pub fn parse(text: &str) -> Option<Self> {
        aws_id(text, "vpc-").map(Self::new)
    }
}

impl AccountId {
    pub fn parse(text: &str) -> Option<Self> {
        (text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| Self::new(text))
    }
}

/// Whatever a change can be about.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ResourceId {
    Group(GroupId),
    List(PrefixListId),
    Interface(InterfaceId),
    Acl(AclId),
}

impl ResourceId {
    /// Tells the kind by the start of the ID.
    pub fn of_any_kind(id: &str) -> Self {
        let list = PrefixListId::new(id);
        match id.split_once('-') {
            Some(("acl", _)) => Self::Acl(AclId::new(id)),
            Some(("eni", _)) => Self::Interface(InterfaceId::new(id)),
            Some(("pl", _)) => Self::List(list),
            _ if list.is_staged() => Self::List(list),
            _ => Self::Group(GroupId::new(id)),
        }
    }

    pub fn group(&self) -> Option<&GroupId> {
        if let Self::Group(id) = self { Some(id) } else { None }
    }

    pub fn list(&self) -> Option<&PrefixListId> {
        if let Self::List(id) = self { Some(id) } else { None }
    }

    pub fn noun(&self) -> &'static str {
        match self {
            Self::Group(_) => "group",
            Self::List(_) => "list",
            Self::Interface(_) => "interface",
            Self::Acl(_) => "ACL",
        }
    }

    pub fn is_staged(&self) -> bool {
        self.group().is_some_and(GroupId::is_staged) || self.list().is_some_and(PrefixListId::is_staged)
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Group(id) => id.as_str(),
            Self::List(id) => id.as_str(),
            Self::Interface(id) => id.as_str(),
            Self::Acl(id) => id.as_str(),
        }
    }
}

impl Default for ResourceId {
    fn default() -> Self {
        Self::Group(GroupId::default())
    }
}

macro_rules! resources {
    ($($id:ident => $variant:ident),*) => {$(
        impl From<&$id> for ResourceId {
            fn from(id: &$id) -> Self {
                Self::$variant(id.clone())
            }
        }
    )*};
}

resources!(GroupId => Group, PrefixListId => List, InterfaceId => Interface, AclId => Acl);

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A site's runs are numbered from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RunId(pub u64);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The runs over a fleet are numbered apart from those of any site, and written `f1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FleetRunId(pub u64);

impl FleetRunId {
    pub fn parse(text: &str) -> Option<Self> {
        text.strip_prefix('f')?.parse().ok().map(Self)
    }
}

impl fmt::Display for FleetRunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("f{}", self.0))
    }
}
