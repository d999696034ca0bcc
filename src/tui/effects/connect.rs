//! Connects to one site and reads it. Each finding is sent as soon as it is in, so that the screen fills at once.

use std::sync::Arc;

use tokio::task::JoinHandle;

use super::{Replier, recover};
use crate::commands::run::history::MOST_IN_CONSOLE;
use crate::model::{Failure, Snapshot};
use crate::present::payload::CliTarget;
use crate::rollout::Run;
use crate::tui::message::{ConnectStart, SiteNews};
use crate::tui::state::LastChange;
use crate::workflow::{self, Session, SessionOptions, load};

/// The group called `focus` is read before the others.
pub(super) async fn connect(options: SessionOptions, focus: Option<String>, start: ConnectStart, replier: Replier) {
    options.environment.code.forget();
    replier.tell(SiteNews::Profiles(options.profile_names()));
    let session = match Session::open(options).await {
        Ok(session) => Arc::clone(replier.session.get_or_init(|| Arc::new(session))),
        Err(failure) => return replier.tell(SiteNews::Loaded(Err(failure))),
    };
    replier.tell(SiteNews::Opened(CliTarget::of(&session)));
    let reading_cache = match start {
        ConnectStart::FromCache => read_cache(&session, &replier),
        ConnectStart::FromScreen => None,
    };
    let for_code = replier.clone();
    tokio::spawn(async move { for_code.send_code().await });
    let ((), loaded, regions) = tokio::join!(
        identify(&session, &replier),
        read(&session, focus, reading_cache, &replier),
        session.enabled_regions()
    );
    replier.tell(SiteNews::Regions(regions.unwrap_or_default()));
    if let Ok(snapshot) = loaded
        && let Ok(workspace) = session.workspace().await.cloned()
    {
        tokio::task::spawn_blocking(move || workspace.cache(&snapshot));
    }
}

fn read_cache(session: &Session, replier: &Replier) -> Option<JoinHandle<()>> {
    let last = session.last_workspace()?;
    replier.tell(SiteNews::Workspace(last.clone()));
    let replier = replier.clone();
    Some(tokio::task::spawn_blocking(move || {
        if let Some(snapshot) = last.cached() {
            replier.tell(SiteNews::Cached(last.scope, snapshot));
        }
    }))
}

/// Finds out whose account it is, and what this machine's journals say of it.
async fn identify(session: &Session, replier: &Replier) {
    // If this fails, so does the read, which reports it.
    let Ok(workspace) = session.workspace().await.cloned() else { return };
    replier.tell(SiteNews::Workspace(workspace.clone()));
    recover(replier.clone()).await;
    let replier = replier.clone();
    tokio::task::spawn_blocking(move || {
        let newest_first: Vec<Run> = workspace.history().take(MOST_IN_CONSOLE).flatten().collect();
        replier.tell(SiteNews::LastChanges(newest_first.iter().rev().flat_map(LastChange::of).collect()));
    });
}

async fn read(
    session: &Session,
    focus: Option<String>,
    reading_cache: Option<JoinHandle<()>>,
    replier: &Replier,
) -> Result<Snapshot, Failure> {
    if let Some(group) = focus {
        // Whatever goes wrong here goes wrong again below, and is reported there.
        load::preview_group(session, &group, |snapshot| replier.tell(SiteNews::Partial(snapshot))).await.ok();
    }
    // Parsing the cache and the replies at once would make both late.
    if let Some(reading_cache) = reading_cache {
        reading_cache.await.ok();
    }
    let loaded = workflow::refresh(session, &|snapshot| replier.tell(SiteNews::Partial(snapshot.clone()))).await;
    replier.tell(SiteNews::Loaded(loaded.clone()));
    loaded.map(|(snapshot, _)| snapshot)
}
