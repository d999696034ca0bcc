//! How the names of one environment turn into those of another, as `compare --map prod=staging` gives it.

use std::fmt;

use crate::model::{Problem, refuse};

/// A part of a name, and what stands in its place on the other side.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Renaming {
    from: String,
    to: String,
}

fn is_in_a_word(character: char) -> bool {
    character.is_ascii_alphanumeric()
}

impl Renaming {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        match text.split_once('=') {
            Some((from, to)) if !from.is_empty() && !to.is_empty() => {
                Ok(Self { from: from.to_ascii_lowercase(), to: to.to_ascii_lowercase() })
            }
            _ => refuse!("write it like prod=staging: a part of the names around A, and the same part around B"),
        }
    }

    /// The one word in which two names differ, as in `prod-app` and `staging-app`.
    pub fn between(a: &str, b: &str) -> Option<Self> {
        let words = |name: &str| -> Vec<String> {
            name.split(|character| !is_in_a_word(character)).map(str::to_ascii_lowercase).collect()
        };
        let words_of_a = words(a);
        let words_of_b = words(b);
        let differing: Vec<_> = words_of_a.iter().zip(&words_of_b).filter(|(one, other)| one != other).collect();
        match differing[..] {
            [(from, to)] if words_of_a.len() == words_of_b.len() => Self::parse(&format!("{from}={to}")).ok(),
            _ => None,
        }
    }

    /// Only whole words are replaced, so that `prod=staging` leaves `products` alone.
    fn applied_to(&self, name: &str) -> Option<String> {
        let lower = name.to_ascii_lowercase();
        let stands_alone = |start: usize| {
            !lower[..start].ends_with(is_in_a_word) && !lower[start + self.from.len()..].starts_with(is_in_a_word)
        };
        let (start, _) = lower.match_indices(&self.from).find(|(start, _)| stands_alone(*start))?;
        Some(format!("{}{}{}", &name[..start], self.to, &name[start + self.from.len()..]))
    }
}

impl fmt::Display for Renaming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.from, self.to)
    }
}

/// The name by the first renaming that applies to it, if any does.
pub fn renamed(name: &str, renamings: &[Renaming]) -> Option<String> {
    renamings.iter().find_map(|renaming| renaming.applied_to(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_word_is_renamed() {
        let renamings = [Renaming::parse("prod=staging").unwrap()];
        assert_eq!(renamed("products-Prod-alb", &renamings).unwrap(), "products-staging-alb");
        assert_eq!(renamed("products", &renamings), None);
    }
}
