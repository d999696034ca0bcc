//! Everything the console knows. It holds no channel, file or connection.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Farewell;
use super::browse::{Browse, RowRef};
use super::keymap::Keymap;
use super::overlay::{Overlay, Phase, ReviewChoices};
use super::theme::Theme;
use crate::analysis::Policy;
use crate::engine::{Changeset, Delta, Row, Stager};
use crate::model::text::count;
use crate::model::{Group, Problem, Snapshot};
use crate::present::payload::Destination;
use crate::present::{Line, plain};
use crate::workflow::{Failure, Options, Workspace};

/// How far the rules on screen can be trusted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Freshness {
    Loading,
    Live,
    Failed(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum MyIp {
    #[default]
    Unasked,
    /// With the command to run again once it is known.
    Asking(Option<String>),
    Known(IpAddr),
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Running,
    /// Ends as soon as nothing is being sent, reverting what was not kept.
    Quitting,
    /// The terminal is gone. Ends once any countdown has run its course.
    Detached,
}

/// What belongs to one account and region, and is dropped with it.
#[derive(Default)]
pub struct Account {
    pub workspace: Option<Workspace>,
    pub policy: Policy,
    /// Includes the staged groups.
    pub snapshot: Arc<Snapshot>,
    pub changeset: Changeset,
    pub undo: Vec<Delta>,
    pub redo: Vec<Delta>,
}

pub struct State {
    pub options: Options,
    pub keymap: Keymap,
    pub theme: Theme,
    pub now: Timestamp,
    pub size: (u16, u16),
    pub life: Life,
    pub epoch: u64,
    pub destination: Destination,
    pub account: Account,
    pub freshness: Freshness,
    pub browse: Browse,
    /// The group to open once it is loaded.
    pub wanted_group: Option<String>,
    pub overlays: Vec<Overlay>,
    /// Shown until the next key.
    pub notice: Vec<Line>,
    pub choices: ReviewChoices,
    pub my_ip: MyIp,
    pub regions: Vec<String>,
    pub profiles: Vec<String>,
    /// The last run's report, and whether that run was left incomplete.
    pub last_report: (Vec<Line>, bool),
}

impl State {
    pub fn new(options: Options, wanted_group: Option<String>, now: Timestamp) -> Result<Self, Failure> {
        let config = &options.environment.config;
        Ok(Self {
            keymap: Keymap::new(&config.keys)?,
            theme: Theme::new(config.theme),
            now,
            size: (80, 24),
            life: Life::Running,
            epoch: 0,
            destination: Destination::default(),
            account: Account::default(),
            freshness: Freshness::Loading,
            browse: Browse::default(),
            wanted_group,
            overlays: Vec::new(),
            notice: Vec::new(),
            choices: ReviewChoices::default(),
            my_ip: MyIp::Unasked,
            regions: Vec::new(),
            profiles: Vec::new(),
            last_report: (Vec::new(), false),
            options,
        })
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.account.snapshot
    }

    pub fn group(&self) -> Option<&Group> {
        self.snapshot().group(self.browse.group()?)
    }

    pub fn find(&self, (group, row): &RowRef) -> Option<(&Group, Row<'_>)> {
        let group = self.snapshot().group(group)?;
        Some((group, row.find(group, self.account.changeset.of(&group.id))?))
    }

    pub fn stager(&self) -> Stager {
        Stager::new(self.snapshot(), &self.account.changeset, &self.account.policy, self.now)
    }

    /// An edit of a rule that has no ID yet would lose its row when the IDs arrive.
    pub fn check_rule_ids(&self) -> Result<(), Problem> {
        let lacks_ids =
            |group: &Group| !group.id.is_staged() && group.live_rules().iter().any(|live| live.id.named().is_none());
        if self.freshness != Freshness::Live && self.group().is_some_and(lacks_ids) {
            return Err(Problem::new("this group is still being read; try again in a moment"));
        }
        Ok(())
    }

    pub fn known_ip(&self) -> Option<IpAddr> {
        if let MyIp::Known(address) = self.my_ip { Some(address) } else { None }
    }

    pub fn is_read_only(&self) -> bool {
        self.account.workspace.as_ref().map_or(self.options.read_only, |workspace| workspace.read_only)
    }

    pub fn phase(&self) -> Option<&Phase> {
        if let Some(Overlay::Running(running)) = self.overlays.last() { Some(&running.phase) } else { None }
    }

    /// Whether ending now would abandon a call or a revert.
    pub fn is_busy(&self) -> bool {
        matches!(
            self.phase(),
            Some(Phase::Sending { .. } | Phase::Deciding(_) | Phase::Holding { counts_down: true, .. })
        )
    }

    pub fn has_ended(&self) -> bool {
        self.life != Life::Running && !self.is_busy()
    }

    /// How long until the screen would be out of date by itself.
    pub fn tick(&self) -> Duration {
        if matches!(self.phase(), Some(Phase::Holding { .. })) {
            Duration::from_millis(500)
        } else {
            Duration::from_secs(30)
        }
    }

    pub fn farewell(&self) -> Farewell {
        let (mut lines, is_incomplete) = self.last_report.clone();
        if !self.account.changeset.is_empty() {
            lines.push(plain(format!(
                "{} still staged; sgtui plan shows what.",
                count(self.account.changeset.len(), "edit")
            )));
        }
        Farewell { lines, is_incomplete }
    }
}
