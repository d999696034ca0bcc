//! What every screen may look at, and none may change. It holds no channel, file or connection.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use ratatui::layout::Rect;

use super::abbreviate::AccountAbbreviator;
use super::fleet_state::FleetState;
use super::keymap::Keymap;
use super::layout::{split_bottom, split_top};
use super::lookups::PeerLookups;
use super::theme::Theme;
use crate::analysis::ReviewContext;
use crate::analysis::blame::History;
use crate::analysis::flows::{RuleUsage, Verdicts};
use crate::analysis::ownership::Outlook;
use crate::commands::run::SiteDraft;
use crate::engine::{
    Change, Changeset, Conflict, Delta, Intent, RowRef, RuleRow, RunTerms, StagingContext, StagingResult,
    findings_added,
};
use crate::model::{Failure, Group, GroupId, Problem, ResourceId, RunId, Site, Snapshot, refuse};
use crate::present::payload::{CliTarget, PayloadView};
use crate::present::{Line, Tone, line, plain, verdict};
use crate::rollout::{CallStatus, Run};
use crate::workflow::{LocalState, SessionOptions, SiteData, Workspace};

/// How far the rules on screen can be trusted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Freshness {
    Loading,
    Live,
    Failed(String),
}

/// What the user has chosen in a review. It outlives preparing the plan again.
#[derive(Clone, Debug, Default)]
pub struct ReviewChoices {
    pub view: PayloadView,
    pub reason: Option<String>,
    pub window: Option<SignedDuration>,
}

impl ReviewChoices {
    pub fn terms(&self) -> RunTerms {
        RunTerms { window: self.window, reason: self.reason.clone(), policy_override: None }
    }

    /// A timer left on would revert the next run, which nobody asked for.
    pub fn forget_terms(&mut self) {
        self.reason = None;
        self.window = None;
    }
}

/// The last run on this machine that may have changed something.
#[derive(Clone, Debug)]
pub struct LastChange {
    pub run: RunId,
    pub at: Timestamp,
    pub reason: Option<String>,
    pub changes: Vec<Change>,
}

impl LastChange {
    /// What the run may have changed, by resource.
    pub fn of(run: &Run) -> HashMap<ResourceId, Self> {
        let mut all = HashMap::new();
        for step in &run.steps {
            if !matches!(step.status, CallStatus::Confirmed | CallStatus::Accepted | CallStatus::Unknown) {
                continue;
            }
            let new = || Self { run: run.id, at: run.started, reason: run.reason.clone(), changes: Vec::new() };
            all.entry(step.resource.clone()).or_insert_with(new).changes.extend(step.effects.iter().cloned());
        }
        all
    }
}

/// The state that all screens share.
pub struct AppState {
    pub options: SessionOptions,
    pub keymap: Keymap,
    pub theme: Theme,
    pub now: Timestamp,
    pub size: (u16, u16),
    pub choices: ReviewChoices,
    pub lookups: PeerLookups,
    pub regions: Vec<String>,
    pub profiles: Vec<String>,
    pub fleet_state: FleetState,
    // The rest belongs to one site.
    pub destination: CliTarget,
    pub freshness: Freshness,
    pub workspace: Option<Workspace>,
    pub memory: LocalState,
    /// The policy in `memory`, with the evidence that applies to this snapshot.
    pub review_context: ReviewContext,
    /// Includes the staged groups.
    pub snapshot: Arc<Snapshot>,
    pub changeset: Changeset,
    pub undo: Vec<Delta>,
    pub redo: Vec<Delta>,
    pub conflicts: Vec<Conflict>,
    pub last_changes: HashMap<ResourceId, LastChange>,
    pub histories: HashMap<GroupId, History>,
    /// Which rules the flow logs show in use. These arrive a moment after the rules.
    pub verdicts: Verdicts,
    names: OnceCell<AccountAbbreviator>,
}

impl AppState {
    pub fn new(options: SessionOptions) -> Result<Self, Failure> {
        let config = &options.environment.config;
        Ok(Self {
            keymap: Keymap::new(&config.keys)?,
            theme: Theme::new(config.theme),
            now: options.environment.clock.wall(),
            size: (80, 24),
            choices: ReviewChoices::default(),
            lookups: PeerLookups::default(),
            regions: Vec::new(),
            profiles: Vec::new(),
            fleet_state: FleetState::default(),
            histories: HashMap::new(),
            destination: CliTarget::default(),
            freshness: Freshness::Loading,
            workspace: None,
            memory: LocalState { review_context: config.review_context(), ..LocalState::default() },
            review_context: config.review_context(),
            snapshot: Arc::default(),
            changeset: Changeset::default(),
            undo: Vec::new(),
            redo: Vec::new(),
            conflicts: Vec::new(),
            last_changes: HashMap::new(),
            verdicts: Verdicts::default(),
            names: OnceCell::new(),
            options,
        })
    }

    pub fn forget_site(&mut self) {
        self.workspace = None;
        self.changeset = Changeset::default();
        self.undo.clear();
        self.redo.clear();
        self.conflicts.clear();
        self.last_changes.clear();
        self.histories.clear();
        self.set_snapshot(&Snapshot::default());
        self.memory =
            LocalState { review_context: self.options.environment.config.review_context(), ..LocalState::default() };
        self.review_context = self.memory.review_context.clone();
    }

    /// Shows this snapshot, with the staged groups added.
    pub fn set_snapshot(&mut self, snapshot: &Snapshot) {
        self.snapshot = Arc::new(self.changeset.with_new_resources(snapshot));
        self.names = OnceCell::new();
    }

    pub fn names(&self) -> &AccountAbbreviator {
        self.names.get_or_init(|| AccountAbbreviator::of(&self.snapshot))
    }

    /// The header, the body and the footer.
    pub fn areas(&self) -> [Rect; 3] {
        let (width, height) = self.size;
        let header_height = super::header::lines(self).len() as u16;
        let (header, rest) = split_top(Rect::new(0, 0, width, height), header_height);
        let (body, footer) = split_bottom(rest, 1);
        [header, body, footer]
    }

    pub fn body(&self) -> Rect {
        let [_, body, _] = self.areas();
        body
    }

    pub fn find(&self, (group, row): &RowRef) -> Option<(&Group, RuleRow<'_>)> {
        let group = self.snapshot.group(group)?;
        Some((group, row.find(group, self.changeset.of(&group.id))?))
    }

    /// What the flow logs show of the live rule, unless an edit changes what the rule admits.
    /// `None` unless Terraform's code has the rule's group.
    pub fn outlook_of(&self, group: &Group, row: &RuleRow) -> Option<Outlook<'_>> {
        let code = self.review_context.code.get().filter(|code| code.knows(&(&group.id).into()))?;
        Some(code.of_rule(group, row.live?, &self.snapshot))
    }

    pub fn use_of(&self, group: &Group, row: &RuleRow) -> Option<&RuleUsage> {
        let live = row.live.filter(|live| live.rule.key == row.rule.key)?;
        self.verdicts.of(&group.id, &live.id)
    }

    /// How many edits are staged at the site or the fleet that is on screen.
    pub fn staged(&self) -> usize {
        if self.fleet_state.is_shown { self.fleet_state.staged() } else { self.changeset.len() }
    }

    /// The drafts of the site or the fleet that is on screen.
    pub fn drafts(&self) -> Vec<SiteDraft> {
        if self.fleet_state.is_shown {
            let site_states = self.fleet_state.site_states.iter();
            return site_states
                .map(|(site, site_state)| (site.clone(), Changeset::clone(&site_state.staged)))
                .collect();
        }
        match self.site() {
            Some(site) => vec![(site.clone(), self.changeset.clone())],
            None => Vec::new(),
        }
    }

    /// The site whose groups the panes show, once its account is known.
    pub fn site(&self) -> Option<&Site> {
        self.workspace.as_ref().map(Workspace::site)
    }

    /// What has been read of that site so far.
    pub fn site_data(&self) -> SiteData {
        SiteData {
            name: self.workspace.as_ref().map(Workspace::name).unwrap_or_default(),
            snapshot: Snapshot::clone(&self.snapshot),
            review_context: self.review_context.clone(),
            staged: self.changeset.clone(),
        }
    }

    pub fn has_temporary_rules(&self) -> bool {
        self.snapshot.groups().flat_map(Group::plain_rules).any(|rule| rule.tags.expiry().is_some())
    }

    pub fn is_read_only(&self) -> bool {
        match &self.workspace {
            Some(workspace) if !self.fleet_state.is_shown => workspace.is_read_only(),
            _ => self.options.read_only,
        }
    }

    /// An answer about the whole account must not come from a part of it.
    pub fn whole_snapshot(&self) -> Result<Arc<Snapshot>, Problem> {
        if self.snapshot.taken_at.is_none() && !self.options.source.is_snapshot() {
            refuse!("the rules are not all read yet; try again in a moment");
        }
        Ok(Arc::clone(&self.snapshot))
    }

    /// An edit of a rule that has no ID yet would lose its row when the IDs arrive.
    pub fn check_rule_ids(&self, id: &GroupId) -> Result<(), Problem> {
        let lacks_ids = |group: &Group| group.live_rules().iter().any(|live| live.id.aws_id().is_none());
        if self.freshness != Freshness::Live && !id.is_staged() && self.snapshot.group(id).is_some_and(lacks_ids) {
            refuse!("this group is still being read; try again in a moment");
        }
        Ok(())
    }

    pub fn basis(&self) -> StagingContext<'_> {
        StagingContext {
            snapshot: &self.snapshot,
            staged: &self.changeset,
            review_context: &self.review_context,
            own: &self.memory.own,
            now: self.now,
            my_ip: self.lookups.my_ip(),
        }
    }

    /// What staging the intent would come to.
    pub fn trial(&self, intent: &Intent) -> Result<StagingResult, Failure> {
        let staging = intent.stage(self.basis())?;
        for edit in &staging.delta.added {
            if let Some(group) = edit.change.resource().group() {
                self.check_rule_ids(group)?;
            }
        }
        Ok(staging)
    }

    /// The findings and notes of a trial.
    pub fn remarks(&self, staging: &StagingResult) -> Vec<Line> {
        let StagingResult { changeset, delta, notes, shortfalls } = staging;
        let snapshot = changeset.with_new_resources(&self.snapshot);
        let findings = findings_added(delta, changeset, &snapshot, &self.review_context, self.now);
        let mut remarks: Vec<Line> = shortfalls.iter().map(|message| line(Tone::Danger, message)).collect();
        let lines = findings.iter().map(|finding| (finding.severity, verdict::finding(finding, &snapshot)));
        remarks.extend(verdict::in_brief(lines.collect()));
        remarks.extend(notes.iter().map(plain));
        remarks
    }
}
