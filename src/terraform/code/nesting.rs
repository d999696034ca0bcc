//! Refuses code that is nested so deeply that parsing it would overflow the stack.

use crate::model::{Problem, refuse};

const MOST_BRACKETS: usize = 100;
/// Each operator in a row nests the expression once more.
const MOST_OPERATORS: usize = 2000;

/// This counts within strings and comments too. They are seldom far out of balance, and the limits are generous.
pub fn check(text: &str) -> Result<(), Problem> {
    let mut depth: usize = 0;
    let mut operators = 0;
    for line in text.lines().map(str::trim_start).filter(|line| !line.starts_with(['#', '/'])) {
        // A line that starts with a name is a new attribute or block, unless it follows an operator.
        let is_new_statement = line.starts_with(|first: char| first.is_alphabetic() || first == '"');
        for character in line.chars() {
            match character {
                '(' | '[' | '{' => depth += 1,
                ')' | ']' | '}' => depth = depth.saturating_sub(1),
                ',' => operators = 0,
                '!' | '?' | '+' | '-' | '*' | '/' | '%' | '&' | '|' | '<' | '>' | '=' => operators += 1,
                _ => continue,
            }
            if depth > MOST_BRACKETS || operators > MOST_OPERATORS {
                refuse!("this code is nested more deeply than sgtui can read");
            }
        }
        if is_new_statement
            && !line.trim_end().ends_with(['!', '?', ':', '+', '-', '*', '/', '%', '&', '|', '<', '>', '='])
        {
            operators = 0;
        }
    }
    Ok(())
}
