//! Parses states and plans. They hold secrets, so an error says where it is and never what is there.

use serde::Deserialize;
use serde_json::error::Category;

use crate::model::Problem;

/// `what` is such as `a Terraform state`.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a str, what: &str) -> Result<T, Problem> {
    serde_json::from_str(text).map_err(|error| {
        let cause = match error.classify() {
            Category::Eof => "it ends too early",
            Category::Data => "it has another shape",
            Category::Syntax | Category::Io => "it is not valid JSON, or is nested too deeply",
        };
        Problem::new(format!("this is not {what}, because {cause} (line {}, column {})", error.line(), error.column()))
    })
}
