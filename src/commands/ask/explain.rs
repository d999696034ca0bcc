//! `explain`: what a finding means, why it matters and what to do. It needs no account.

use clap::Args;

use super::Question;
use crate::analysis::explanation::Explanation;
use crate::commands::record::record;
use crate::commands::{CommandResult, Exit, Format, Reply};
use crate::model::text::suggestion;
use crate::model::{Problem, refuse};
use crate::present::{Line, Tone, line, plain};
use crate::workflow::Sites;

#[derive(Debug, Args)]
pub struct ExplainArgs {
    /// A finding's code, such as open-to-world. Without one, list all the codes
    #[arg(value_name = "CODE")]
    pub codes: Vec<String>,
}

record!(ExplanationRecord<'a> {
    code: &'a str,
    /// `error`, `danger` or `warning`.
    severity: &'a str,
    meaning: &'a str,
    consequence: &'a str,
    advice: &'a str,
});

impl Question for ExplainArgs {
    async fn answer(&self, _: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let mut explanations: Vec<&Explanation> = self.codes.iter().map(|code| find(code)).collect::<Result<_, _>>()?;
        if self.codes.is_empty() {
            explanations.extend(Explanation::all());
        }
        reply.title = "Findings explained".to_owned();
        if reply.format != Format::Table {
            reply.records(explanations.into_iter().map(record_of));
        } else if self.codes.is_empty() {
            reply.text(explanations.into_iter().map(in_brief).collect());
        } else {
            let texts: Vec<Vec<Line>> = explanations.into_iter().map(in_full).collect();
            reply.text(texts.join(&Line::default()));
        }
        Ok(Exit::Done)
    }
}

/// Takes a code as it is printed too, in brackets.
fn find(word: &str) -> Result<&'static Explanation, Problem> {
    let code = word.trim_matches(['[', ']']).to_lowercase();
    if let Some(explanation) = Explanation::of(&code) {
        return Ok(explanation);
    }
    let codes = Explanation::all().iter().map(|explanation| explanation.code.as_str());
    refuse!(
        "there is no finding called {word}{}\nTo list all the codes, run explain without one.",
        suggestion(&code, codes)
    )
}

fn record_of(Explanation { code, severity, meaning, consequence, advice, .. }: &Explanation) -> ExplanationRecord<'_> {
    ExplanationRecord { code, severity, meaning, consequence, advice }
}

fn in_brief(explanation: &Explanation) -> Line {
    line(Tone::Strong, format!("{:<22}", explanation.code)).and(Tone::Dim, &explanation.severity)
}

fn in_full(explanation: &Explanation) -> Vec<Line> {
    let mut lines = vec![
        line(Tone::Strong, &explanation.code)
            .and(Tone::Dim, format!("  {}, found by: {}", explanation.severity, explanation.found_by)),
    ];
    let parts = [
        ("What it means", &explanation.meaning),
        ("Why it matters", &explanation.consequence),
        ("What to do", &explanation.advice),
    ];
    for (title, text) in parts {
        lines.push(line(Tone::Accent, format!("{title}: ")).then(plain(text)));
    }
    lines
}
