//! `flows load` in a shell, which asks before whatever costs money and can be interrupted.

use std::sync::Arc;

use super::progress::ReadingBar;
use super::prompt::{Agreement, TerminalPrompt};
use super::shell::Shell;
use crate::commands::setup::LoadFlowsArgs;
use crate::commands::{CommandResult, Exit};
use crate::model::Failure;
use crate::present::{fleet_run, flows, json, plain};
use crate::store::flows::LoadProgress;
use crate::workflow::flows::{FlowLoadPlan, plan, stop_queries};

pub async fn run(shell: &Shell, args: LoadFlowsArgs) -> CommandResult {
    let out = &shell.out;
    let sites = shell.working(shell.sites.only_one(None)).await?;
    let session = sites.session().await?;
    let progress = Arc::<LoadProgress>::default();
    let load = match plan(&session, args.order, Arc::clone(&progress)).await? {
        FlowLoadPlan::Ready(load) => load,
        FlowLoadPlan::NoFlowLogs(vpcs) => {
            let destination = fleet_run::destination(&sites.member().await?);
            return Err(Failure::failed(flows::unlogged(&vpcs, &destination)));
        }
    };
    out.caveats(&load.notes);
    out.notes(flows::download(&load.download).iter().map(plain));
    let mut prompt = TerminalPrompt::new()?;
    let target = fleet_run::target(&sites.member().await?);
    for query in &load.download.queries {
        out.notes(query.sql.lines().map(plain));
        if args.yes {
            out.note(plain(format!("Target: {target}")));
        } else {
            ask_about_query(&target, &mut prompt).await?;
        }
    }
    if load.download.is_large() && !args.yes && TerminalPrompt::is_possible() {
        prompt.consent("AWS may charge for the transfer. Download it?", Agreement::Yes).await?;
    }

    let queries = load.download.queries.clone();
    let bar = ReadingBar::new();
    let outcome = tokio::select! {
        loaded = bar.during(&session.options, || flows::progress(&progress), load.run()) => loaded,
        _ = prompt.signal() => Err(Failure::failed("the load was interrupted. Run it again to continue where it stopped")),
    };
    out.notes(stop_queries(&session, &queries).await?.iter().map(plain));
    let (loaded, notes) = outcome?;
    out.caveats(&notes);
    out.prose(flows::loaded(&loaded, sites.now()).iter().map(plain));
    out.json(|| json::FlowsLoaded::new(&loaded));
    for cause in flows::left_out(&loaded) {
        out.error(&cause);
    }
    Ok(if loaded.refused.is_empty() { Exit::Done } else { Exit::Refused })
}

async fn ask_about_query(target: &str, prompt: &mut TerminalPrompt) -> Result<(), Failure> {
    if !TerminalPrompt::is_possible() {
        return Err(Failure::refused(
            "Athena charges for what it scans, and there is no terminal to ask on; add --yes to run it",
        ));
    }
    prompt.consent(&format!("Athena charges for what it scans. Run this in {target}?"), Agreement::Yes).await
}
