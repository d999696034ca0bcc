//! Reads for the review of staged edits while STS is still being asked, which spares `plan` and `apply` a round trip.

use jiff::SignedDuration;

use super::prepare::read_set_to_prepare;
use super::{LiveRead, Session, Sites, load, policy};
use crate::engine::Changeset;
use crate::model::Failure;

/// A read for the edits that are staged in the account that these credentials had last time.
#[derive(Debug)]
pub struct EarlyRead {
    edits: Changeset,
    read: Result<LiveRead, Failure>,
}

impl EarlyRead {
    /// `None` on a fleet, and wherever the edits to review cannot be foreseen.
    pub async fn of_staged(sites: &Sites, window: Option<SignedDuration>) -> Result<Option<Self>, Failure> {
        if sites.spread().is_fleet() {
            return Ok(None);
        }
        let session = sites.session().await?;
        let Some(edits) = foreseen_edits(&session) else { return Ok(None) };
        let read_set = read_set_to_prepare(&edits, window.or(edits.terms().window));
        let paths =
            async { if policy::can_read_early(&edits) { policy::read_paths_early(&session).await } else { None } };
        let reads = async { Ok(tokio::join!(load::read(&session, &read_set), Box::pin(paths))) };
        // The account is needed in any case, and so is not given up together with a read that fails.
        let ((read, paths), _) = tokio::try_join!(reads, session.workspace())?;
        let read = read.map(|read| LiveRead { paths, ..read });
        Ok(Some(Self { edits, read }))
    }

    /// The read, if it was made for just these edits and need not be tried again.
    pub(super) fn for_edits(&self, edits: &Changeset) -> Result<Option<LiveRead>, Failure> {
        if self.edits != *edits {
            return Ok(None);
        }
        match &self.read {
            Ok(read) => Ok(Some(read.clone())),
            Err(failure) if failure.kind.may_be_lag() => Ok(None),
            Err(failure) => Err(failure.clone()),
        }
    }
}

fn foreseen_edits(session: &Session) -> Option<Changeset> {
    let workspace = session.last_workspace()?;
    // Settling an interrupted run can change the draft.
    if workspace.scope.runs().has_open() {
        return None;
    }
    let edits = workspace.staged().ok()?;
    if edits.is_empty() { None } else { Some(edits) }
}
