//! `doctor`.

use clap::Args;

use super::args::Format;
use super::output::Output;
use super::prompt::Prompt;
use super::{Context, Exit, Outcome};
use crate::model::Failure;
use crate::model::text::count;
use crate::present::payload::View;
use crate::present::{Tone, answers, json, line, plain};
use crate::workflow::doctor::{Check, Health, Trial, examine};

#[derive(Debug, Args)]
pub struct DoctorArgs {
    /// Also dry-run each kind of write on this group
    #[arg(id = "examined", value_name = "GROUP", conflicts_with = "write")]
    group: Option<String>,
    /// Try each behaviour of EC2 that sgtui relies on, in a scratch group
    #[arg(long, requires = "vpc")]
    write: bool,
    /// Where the scratch group goes, by ID or name
    #[arg(long, requires = "write")]
    vpc: Option<String>,
    /// Do not ask; the payloads are still printed first
    #[arg(long, short, requires = "write")]
    yes: bool,
}

fn show(checks: &[Check], out: &Output) -> Exit {
    if out.format == Format::Table {
        out.lines(answers::checks(checks));
    } else {
        out.records(checks.iter().map(json::Check::new));
    }
    if checks.iter().any(|check| check.health == Health::Broken) { Exit::Failed } else { Exit::Done }
}

/// A broken profile is a finding like any other.
pub fn cannot_connect(failure: &Failure, out: &Output) -> Outcome {
    Ok(show(&[Check::new("sign-in", Health::Broken, &failure.message)], out))
}

pub async fn run(context: &Context, args: DoctorArgs) -> Outcome {
    match args.vpc {
        Some(vpc) => try_behaviours(context, &vpc, args.yes).await,
        None => Ok(show(&examine(&context.session, args.group.as_deref()).await?, &context.out)),
    }
}

async fn try_behaviours(context: &Context, vpc: &str, is_unattended: bool) -> Outcome {
    let mut trial = Trial::prepare(&context.session, vpc).await?;
    let out = context.out.detached();
    let name = trial.scratch_name().to_owned();
    let calls = count(trial.payloads.len(), "call");
    // The review names the account's IDs, so it stays out of the table that gets pasted.
    let payloads = trial.payloads.iter().zip(1..).flat_map(|(payload, number)| {
        let heading = line(Tone::Strong, format!("{number}. {}", payload.call.action()));
        [heading].into_iter().chain(View::Body.lines(&payload.body, &context.destination()))
    });
    let summary = format!(
        "This creates a group and a prefix list named {name}, tries {calls} on them, and deletes them. Nothing uses them."
    );
    if !out.warns(payloads.chain([plain(""), plain(summary)])) {
        return Ok(Exit::Failed);
    }
    let mut prompt = Prompt::new()?;
    context.ask(&mut prompt, "Try that in", false, is_unattended).await?;
    let tried = async {
        // Not interrupted, so that the group's ID is known when it has to go.
        trial.create().await?;
        tokio::select! {
            biased;
            _ = prompt.listen(false) => Err(Failure::failed("stopped on request")),
            tried = trial.try_each() => tried,
        }
    }
    .await;
    let cleaned = trial.clean_up().await;
    let server = if context.session.endpoint().is_some() || context.session.options.source.is_demo() {
        "a stand-in or another endpoint"
    } else {
        "AWS"
    };
    out.prose([plain(format!("sgtui {} against {server}, {}", env!("CARGO_PKG_VERSION"), context.session.region()))]);
    let exit = show(&trial.checks, &out);
    match (tried, cleaned) {
        (tried, Err(left)) => {
            for failure in tried.err().into_iter().chain([left]) {
                out.error(&failure.message);
            }
            Ok(Exit::Incomplete)
        }
        (Err(failure), Ok(())) => Err(Failure::failed(format!("{failure}. No scratch group is left"))),
        (Ok(()), Ok(())) => Ok(exit),
    }
}
