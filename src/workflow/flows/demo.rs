//! The demo's flow logs. They are loaded from the start, and kept up to date until `flows clear`.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::blocking;
use super::inventory::{Inventory, RuleAgeSource};
use crate::analysis::flows::LazyEvidence;
use crate::analysis::flows::hours::{DAY, second_of};
use crate::model::{Failure, InterfaceId, Snapshot};
use crate::store::flows::{Content, Loader, Log, LogKey, LoggedTraffic};
use crate::workflow::{Session, Workspace};

/// Marks a store that has the demo's own traffic, and not only files that the user loaded.
pub fn flag() -> LogKey {
    LogKey::of("the demo's traffic", None)
}

fn log_text(session: &Session, workspace: &Workspace) -> Option<String> {
    crate::demo::flow_log(workspace.site().account.as_str(), session.region(), session.now().wall)
}

fn log_of(text: String) -> Log {
    let key = Some(LogKey::of(&text, None));
    let log = Log::new("the demo's flow log".to_owned(), Content::Held(text.into()));
    Log { key, logged: LoggedTraffic::AcceptedTraffic, ..log }
}

pub fn log(session: &Session, workspace: &Workspace) -> Option<Log> {
    log_text(session, workspace).map(log_of)
}

/// Loads the demo's traffic, unless the store is up to date.
///
/// The future is boxed because it is recursive: it reads through a session, and opening a session calls it.
pub fn load_demo_traffic<'a>(session: &'a Session, workspace: &'a Workspace) -> BoxFuture<'a, ()> {
    Box::pin(async move {
        // A failure is ignored, because the demo is of use without flow logs.
        let _ = bring_up_to_date(session, workspace).await;
    })
}

async fn bring_up_to_date(session: &Session, workspace: &Workspace) -> Result<(), Failure> {
    let file = workspace.scope.flows();
    let stored = file.read()?;
    let window = stored.as_ref().and_then(|evidence| evidence.window);
    let last_second = window.map(|window| second_of(window.to));
    let was_cleared = stored.is_none() && file.exists();
    let is_fresh = last_second.is_some_and(|last| last.saturating_add(DAY) > second_of(session.now().wall));
    if was_cleared || is_fresh {
        return Ok(());
    }

    let Some(text) = log_text(session, workspace) else { return Ok(()) };
    let since = last_second.map_or(0, |last| last + 1);
    let mut loader = blocking(move || Loader::new(file, since, Arc::default())).await??;
    let has_only_users_files =
        stored.is_some_and(|evidence| !loader.has_flag(flag()) && !is_version_1_of(&text, &evidence));
    if has_only_users_files {
        return Ok(());
    }

    let inventory = Inventory::take(session, workspace, RuleAgeSource::CloudTrail, loader.ages().trail_read_at).await?;
    let text = without_absent_interfaces(&text, &inventory.snapshot);
    inventory.enrol(&mut loader);
    loader.set_flag(flag());
    blocking(move || loader.load(vec![log_of(text)])).await??;
    Ok(())
}

/// An account that an earlier release saved may lack some of today's demo interfaces. They would pass for deleted ones.
fn without_absent_interfaces(text: &str, snapshot: &Snapshot) -> String {
    let present: HashSet<&str> = snapshot.all_interfaces().iter().map(|interface| interface.id.as_str()).collect();
    let is_kept = |line: &&str| {
        let first_field = line.split(' ').next().unwrap_or_default();
        !first_field.starts_with("eni-") || present.contains(first_field)
    };
    text.split_inclusive('\n').filter(is_kept).collect()
}

/// A version 1 store has no flag. It is the demo's if it has all the demo's interfaces.
fn is_version_1_of(text: &str, evidence: &LazyEvidence) -> bool {
    let is_version_1 = evidence.window.is_none();
    if !is_version_1 {
        return false;
    }
    let Ok(stored) = evidence.get() else { return false };
    let mut ids = text.lines().skip(1).filter_map(|line| line.split(' ').next());
    ids.all(|id| stored.interfaces.contains_key(&InterfaceId::new(id)))
}
