//! `compare`.

use clap::Args;

use super::args::{Format, ThenApply};
use super::output::Output;
use super::{Context, Exit, Outcome};
use crate::analysis::likeness;
use crate::model::Failure;
use crate::present::{self, json, plain};
use crate::store::config::Span;
use crate::workflow::{Destination, Options, locate};

#[derive(Debug, Args)]
pub struct CompareArgs {
    /// [PROFILE:][REGION:]GROUP; with --org, an account's name or number stands for the profile
    a: String,
    /// The other group, written in the same way
    b: String,
    /// Stage making B like A
    #[arg(long, conflicts_with = "exit_code")]
    sync: bool,
    /// Exit with 5 if they differ
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    then: ThenApply,
}

pub async fn run(options: &Options, span: Option<&Span>, args: CompareArgs, out: Output) -> Outcome {
    let destination = args.then.destination()?;
    if destination == Destination::Alone && !args.sync {
        return Err(Failure::usage("--apply goes with --sync"));
    }
    let (a, b) = tokio::try_join!(Box::pin(locate(options, span, &args.a)), Box::pin(locate(options, span, &args.b)))?;
    let sides = [a.side()?, b.side()?];
    out.gaps(&[a.snapshot.gaps(), b.snapshot.gaps(), Vec::from_iter(likeness::remarks(sides))].concat());
    if args.sync {
        let intent = a.as_model_for(&b.group)?;
        let place = b.session.workspace().await?.name();
        let exit = Context::new(b.session, out.clone()).stage(&intent, &args.then).await?;
        let account = match place.profile.filter(|_| span.is_none()) {
            Some(profile) => format!("--profile {} ", shlex::try_quote(&profile).unwrap_or_default()),
            None => span
                .filter(|span| span.has_many_accounts())
                .map(|_| format!("--accounts {} ", place.site.account))
                .unwrap_or_default(),
        };
        let is_elsewhere = destination == Destination::Draft && (span.is_some() || args.b.contains(':'));
        out.notes(
            is_elsewhere.then(|| plain(format!("To plan and apply it, add {account}--region {}", place.site.region))),
        );
        return Ok(exit);
    }
    let differences = likeness::differences(sides)?;
    out.notes(["A", "B"].into_iter().zip(sides).map(|(letter, side)| present::likeness::heading(letter, side)));
    match out.format {
        Format::Table if differences.is_empty() => out.note(plain("No differences.")),
        Format::Table => out
            .table(["IN", "RULE"], differences.iter().map(|unlike| present::likeness::cells(unlike, sides)).collect()),
        Format::Json | Format::Csv => out.records(differences.iter().map(|unlike| json::Unlike::new(unlike, sides))),
    }
    Ok(Exit::differences_if(args.exit_code && !differences.is_empty()))
}
