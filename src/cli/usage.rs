//! `usage`.

use super::args::Format;
use super::{Context, Exit, Outcome};
use crate::analysis::usage::UsageIndex;
use crate::engine::Wants;
use crate::present::{answers, json};
use crate::workflow::load::load;

pub async fn run(context: &Context, word: &str) -> Outcome {
    let out = &context.out;
    let snapshot = load(&context.session, &Wants::to_delete()).await?;
    let group = snapshot.find_group(word)?;
    let policy = context.policy().await;
    let usage = UsageIndex::with_evidence(&snapshot, &policy).of(&group.id);
    out.gaps(&snapshot.gaps());
    match out.format {
        Format::Table => out.lines(answers::usage(group, &snapshot, &policy)),
        Format::Csv => {
            let row = |kind: &str, id: &str, detail: String| [kind.to_owned(), id.to_owned(), detail];
            let interfaces =
                usage.interfaces.iter().flatten().map(|eni| row("interface", eni.id.as_str(), eni.purpose()));
            let rules = usage
                .referenced_by
                .iter()
                .map(|(other, live)| row("referenced_by", other.id.as_str(), live.rule.to_string()));
            let templates =
                usage.templates.iter().map(|template| row("launch_template", &template.id, template.to_string()));
            let services = usage.services.iter().map(|service| row("service", "", service.to_string()));
            let unknown = usage.unknown.iter().map(|what| row("unknown", "", (*what).to_owned()));
            out.csv(["kind", "id", "detail"], interfaces.chain(rules).chain(templates).chain(services).chain(unknown));
        }
        Format::Json => out.json(|| json::Usage::new(group, &usage, &snapshot)),
    }
    Ok(Exit::Done)
}
