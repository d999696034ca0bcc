//! What questions are answered from: a read of each site, with what this machine knows about it.

use super::fleet::{Fleet, SiteError};
use super::{Session, Spread, load};
use crate::analysis::ReviewContext;
use crate::engine::{Changeset, ReadSet};
use crate::model::{AccountId, Failure, Site, SiteName, Snapshot};

/// Whether an answer takes the staged edits into account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StagedEdits {
    Included,
    LeftOut,
}

/// What is known of one site.
#[derive(Clone, Debug, Default)]
pub struct SiteData {
    pub name: SiteName,
    pub snapshot: Snapshot,
    pub review_context: ReviewContext,
    /// Empty unless the staged edits were asked for.
    pub staged: Changeset,
}

impl SiteData {
    /// It works without the account too, unless the staged edits are needed.
    pub async fn of(session: &Session, read_set: &ReadSet, staged: StagedEdits) -> Result<Self, Failure> {
        // The paths between two ends are read on their own, so the read has to know what the staged edits bring in.
        let mut read_set = read_set.clone();
        if !read_set.ends.is_empty() && staged == StagedEdits::Included {
            read_set = read_set.with_attachments_of(&session.workspace().await?.staged()?);
        }
        let identify = async { Ok(session.workspace().await) };
        let (mut snapshot, workspace) = tokio::try_join!(load::load(session, &read_set), identify)?;
        let staged = match staged {
            StagedEdits::Included => workspace.clone()?.staged()?,
            StagedEdits::LeftOut => Changeset::default(),
        };
        let (name, review_context) = match workspace {
            Ok(workspace) => (workspace.name(), workspace.memory(session.now().wall).with_colleagues(&snapshot)),
            Err(_) => (SiteName::default(), session.config().review_context()),
        };
        snapshot.account = snapshot.account.or(AccountId::parse(name.site.account.as_str()));
        Ok(Self { name, snapshot: staged.with_new_resources(&snapshot), review_context, staged })
    }
}

/// What is known of the sites that answered, and why the others did not.
#[derive(Clone, Debug)]
pub struct FleetData {
    pub sites: Vec<SiteData>,
    pub missed: Vec<SiteError>,
    pub spread: Spread,
}

impl FleetData {
    pub fn of_site(&self, site: &Site) -> Option<&SiteData> {
        self.sites.iter().find(|known| known.name.site == *site)
    }

    /// For data that was read from one site.
    pub fn into_only(self) -> Result<SiteData, Failure> {
        self.sites.into_iter().next().ok_or_else(|| Failure::failed("the account could not be read"))
    }

    pub(super) fn copy(&self, staged: StagedEdits) -> Self {
        let mut copy = self.clone();
        if staged == StagedEdits::LeftOut {
            for site in &mut copy.sites {
                site.staged = Changeset::default();
            }
        }
        copy
    }

    /// The part that is about these members.
    pub(super) fn at(&self, members: &Fleet<()>, spread: Spread) -> Self {
        let sites = members.sites.iter().filter_map(|(member, ())| self.of_site(&member.name.site));
        Self { sites: sites.cloned().collect(), missed: members.missed.clone(), spread }
    }
}
