//! What is wrong with something that the user wrote.

use std::borrow::Cow;
use std::fmt;

/// An error in the user's input, or a request that AWS would refuse.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// The cause and what to do about it.
    pub message: String,
    /// The text at fault and what it may have meant, for a form to offer.
    pub readings: Option<(String, Vec<String>)>,
}

// A message repeats what was wrong, which can be of any size.
const LONGEST_WORD: usize = 300;
const LONGEST_LINE: usize = 2000;

fn elided(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    let start = text.floor_char_boundary(most / 2);
    let end = text.ceil_char_boundary(text.len() - most / 4);
    format!("{}…{}", &text[..start], &text[end..]).into()
}

fn shortened(line: &str) -> String {
    elided(line, LONGEST_LINE).split(' ').map(|word| elided(word, LONGEST_WORD)).collect::<Vec<_>>().join(" ")
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        let mut message: String = message.into();
        if message.len() > LONGEST_WORD {
            message = message.lines().map(shortened).collect::<Vec<_>>().join("\n");
        }
        Self { message, readings: None }
    }

    /// Says where the problem is: a group's name, or a file and line.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// One problem that lists all of them, or `Ok` if there are none.
    pub fn all(problems: Vec<Problem>) -> Result<(), Problem> {
        const LISTED: usize = 200;
        if problems.len() <= 1 {
            return match problems.into_iter().next() {
                Some(only) => Err(only),
                None => Ok(()),
            };
        }
        let mut message = format!("{} errors", problems.len());
        for problem in problems.iter().take(LISTED) {
            message.push_str(&format!("\n  {problem}"));
        }
        if problems.len() > LISTED {
            message.push_str(&format!("\n  and {} more", problems.len() - LISTED));
        }
        Err(Problem::new(message))
    }
}

/// Returns early with a formatted [`Problem`].
macro_rules! refuse {
    ($($argument:tt)*) => {
        return Err($crate::model::Problem::new(format!($($argument)*)).into())
    };
}
pub(crate) use refuse;
