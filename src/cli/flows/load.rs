//! `flows load`.

use std::sync::Arc;

use clap::Args;

use crate::cli::progress::showing;
use crate::cli::prompt::Prompt;
use crate::cli::{Context, Exit, Outcome};
use crate::model::Failure;
use crate::present::{flows, json, plain};
use crate::store::flows::Progress;
use crate::workflow::flows::{Download, Order, Planned, plan, stop_queries};

#[derive(Debug, Args)]
pub struct LoadArgs {
    #[command(flatten)]
    order: Order,
    /// Do not ask before a query or a download of over 1 GB
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(context: &Context, args: LoadArgs) -> Outcome {
    let LoadArgs { order, yes } = args;
    let out = &context.out;
    let progress = Arc::<Progress>::default();
    let load = match plan(&context.session, order, Arc::clone(&progress)).await? {
        Planned::Ready(load) => load,
        Planned::Unlogged(vpcs) => return Err(Failure::failed(flows::unlogged(&vpcs, &context.destination()))),
    };
    out.gaps(&load.notes);
    out.notes(flows::download(&load.download).iter().map(plain));
    let mut prompt = Prompt::new()?;
    ask(context, &mut prompt, &load.download, yes).await?;

    let queries = load.download.queries.clone();
    let outcome = tokio::select! {
        loaded = showing(&context.session.options, || flows::progress(&progress), load.run()) => loaded,
        _ = prompt.listen(false) => Err(Failure::failed("interrupted; load again to go on from what was saved")),
    };
    out.notes(stop_queries(&context.session, &queries).await?.iter().map(plain));
    let (loaded, notes) = outcome?;
    out.gaps(&notes);
    out.prose(flows::loaded(&loaded, context.session.now().wall).iter().map(plain));
    out.json(|| json::FlowsLoaded::new(&loaded));
    for cause in flows::left_out(&loaded) {
        out.error(&cause);
    }
    Ok(if loaded.refused.is_empty() { Exit::Done } else { Exit::Refused })
}

async fn ask(context: &Context, prompt: &mut Prompt, download: &Download, yes: bool) -> Result<(), Failure> {
    for query in &download.queries {
        context.out.notes(query.sql.lines().map(plain));
        if !yes && !Prompt::is_possible() {
            return Err(Failure::refused(
                "Athena charges for what it scans, and there is no terminal to ask on; add --yes to run it",
            ));
        }
        context.ask(prompt, "Athena charges for what it scans. Run this in", false, yes).await?;
    }
    if download.is_large() && !yes && Prompt::is_possible() {
        prompt.consent("AWS may charge for the transfer. Download it?", false).await?;
    }
    Ok(())
}
