//! AWS identifiers, one type each so that they cannot be mixed up. Short ones need no allocation.

use std::fmt;

use smol_str::SmolStr;

macro_rules! identifiers {
    ($($name:ident),*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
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

identifiers!(AccountId, GroupId, PrefixListId, RuleId, VpcId);

/// Marks an ID that sgtui made up, for something that AWS has not named.
const PLACEHOLDER: &str = "new-";

fn aws_id(text: &str, prefix: &str) -> Option<String> {
    let text = text.to_ascii_lowercase();
    let digits = text.strip_prefix(prefix)?;
    ((8..=17).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(text)
}

impl GroupId {
    pub fn parse(text: &str) -> Option<Self> {
        aws_id(text, "sg-").map(Self::new)
    }

    /// Stands for a staged group until AWS has created it.
    pub fn placeholder(seed: u64) -> Self {
        Self::new(format!("{PLACEHOLDER}{:08x}", seed & 0xffff_ffff))
    }

    pub fn is_placeholder(&self) -> bool {
        self.0.starts_with(PLACEHOLDER)
    }
}

impl RuleId {
    pub fn parse(text: &str) -> Option<Self> {
        aws_id(text, "sgr-").map(Self::new)
    }

    /// Stands for a rule whose ID is not known, which is then matched by its identity.
    pub fn placeholder(number: usize) -> Self {
        Self::new(format!("{PLACEHOLDER}{number}"))
    }

    pub fn is_placeholder(&self) -> bool {
        self.0.starts_with(PLACEHOLDER)
    }
}

impl PrefixListId {
    pub fn parse(text: &str) -> Option<Self> {
        aws_id(text, "pl-").map(Self::new)
    }
}

impl AccountId {
    pub fn parse(text: &str) -> Option<Self> {
        (text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| Self::new(text))
    }
}
