//! Everything that a user can ask to have staged. Commands, keys and `:` lines parse into an [`Intent`], so an edit
//! that is written once here works everywhere.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};

use super::reversal::reversal;
use super::stage::bulk::OldPeer;
use super::stage::{attachments, blocks, bulk, compact, dismiss, expiry, groups, lines, lists, tighten};
use super::{
    ChangeFile, Changeset, CompactOptions, ConflictSide, Delta, Difference, EditId, Expiring, Follow, GroupText,
    IdBinding, InLists, Landed, ListEdit, MatchGroup, OwnWrites, ReadSet, Release, RowId, RowRef, RulesFiles, Stager,
    UnblockScope, UnsentChanges, Waive, compare, merge,
};
use crate::analysis::ReviewContext;
use crate::analysis::audit::Fix;
use crate::analysis::query::{Matcher, NameMatching, Query};
use crate::model::line::RuleLine;
use crate::model::{Dataset, Failure, GroupId, Peer, PeerSpec, Problem, Rule, RuleId, Snapshot, refuse, time};

/// One thing that the user asks to have staged. A group is given by its ID or its name, as the user typed it.
#[derive(Clone, Debug)]
pub enum Intent {
    Add {
        group: String,
        lines: Vec<RuleLine>,
        lifetime: Option<SignedDuration>,
    },
    /// Rules that an analysis found missing.
    Admit(Vec<(GroupId, Rule)>),
    Edit(Vec<RuleRef>, RuleEdit),
    Remove(Vec<RuleRef>),
    RemoveLines {
        group: String,
        lines: Vec<RuleLine>,
    },
    RemoveMatching(Query),
    /// Takes back whatever is staged for these rows.
    Unstage(Vec<RowRef>),
    Replace {
        old: PeerSpec,
        new: PeerSpec,
        among: ReplaceScope,
        keep_old: bool,
        in_lists: InLists,
    },
    Copy {
        rows: Vec<RowRef>,
        to: Vec<String>,
    },
    Rewrite(GroupText),
    Resemble(MatchGroup),
    Import(Arc<RulesFiles>),
    /// The edits of a change file, which must be for this site alone.
    Adopt(Arc<ChangeFile>),
    Fix(Vec<(GroupId, Fix)>),
    Expire,
    /// Removes those of these that are overdue.
    ExpireOnly(Vec<Expiring>),
    /// Puts off the end of each by this long.
    Extend(Vec<Expiring>, SignedDuration),
    CreateGroup {
        name: String,
        description: Option<String>,
        vpc: Option<String>,
        tags: Vec<String>,
    },
    CloneGroup {
        source: String,
        name: String,
        description: Option<String>,
        vpc: Option<String>,
    },
    DeleteGroup(String),
    TagGroup {
        group: String,
        tags: Vec<String>,
    },
    Compact {
        group: String,
        how: CompactOptions,
    },
    Tighten {
        group: String,
        least_days: u16,
    },
    Follow(Box<Follow>),
    Waive(Waive),
    /// The list is given by its ID or its name.
    EditList {
        list: String,
        edit: ListEdit,
    },
    /// The target is an instance or an interface.
    Attach {
        target: String,
        attach: Vec<String>,
        detach: Vec<String>,
    },
    Isolate {
        target: String,
        allowed: Vec<RuleLine>,
    },
    Release(Release),
    /// Clears the marks of the overdue run that waits on this resource.
    Dismiss(String),
    /// In every VPC, unless one is given.
    Block {
        net: IpNet,
        vpc: Option<String>,
        lifetime: Option<SignedDuration>,
    },
    Unblock {
        net: IpNet,
        vpc: Option<String>,
        scope: UnblockScope,
    },
    /// A `Block` or an `Unblock`, with its VPC, at a site of a fleet. A site that lacks the VPC, or has no ACL, is
    /// skipped.
    WhereThereAreAcls(Box<Intent>, Option<String>),
    Undo(Undo),
    /// Takes back these differences.
    Restore(Vec<Difference>),
    /// Takes back all that differs from this.
    RestoreSnapshot(Arc<Snapshot>),
    Discard(BTreeSet<EditId>),
    Resolve(BTreeSet<EditId>, ConflictSide),
}

/// A rule, by the ID that the user typed or by the row that they selected.
#[derive(Clone, Debug)]
pub enum RuleRef {
    Id(RuleId),
    Row(RowRef),
}

/// The changes to make to a rule. What is absent stays as it is.
#[derive(Clone, Debug, Default)]
pub struct RuleEdit {
    pub line: Option<RuleLine>,
    pub description: Option<String>,
    /// Each `KEY=VALUE` or `KEY-`.
    pub tags: Vec<String>,
}

/// The rules in which a peer is to be replaced.
#[derive(Clone, Debug)]
pub enum ReplaceScope {
    Matches(Query),
    Rows(Vec<RowRef>),
}

/// What the journals tell of a run that is to be undone.
#[derive(Clone, Debug)]
pub struct Undo {
    pub landed: Vec<Landed>,
    /// Its groups that were deleted since and made again.
    pub remade: Vec<IdBinding>,
    /// What it never got to.
    pub unsent: Vec<UnsentChanges>,
    /// When it ended, or else began.
    pub ended: Timestamp,
}

impl Undo {
    fn edits(&self, snapshot: &Snapshot, now: Timestamp) -> Changeset {
        let mut edits = reversal(&self.landed, snapshot, now);
        for binding in &self.remade {
            edits = edits.bound(binding);
        }
        edits
    }
}

/// What an intent is staged against.
#[derive(Clone, Copy)]
pub struct StagingContext<'a> {
    pub snapshot: &'a Snapshot,
    pub staged: &'a Changeset,
    pub review_context: &'a ReviewContext,
    pub own: &'a OwnWrites,
    pub now: Timestamp,
    pub my_ip: Option<IpAddr>,
}

/// The result of staging an intent.
#[derive(Clone, Debug, Default)]
pub struct StagingResult {
    /// All that is staged afterwards.
    pub changeset: Changeset,
    pub delta: Delta,
    /// Messages about whatever needed no edit.
    pub notes: Vec<String>,
    /// Why the request may not hold in full, such as that a run which has done a part of it may yet be reverted.
    pub shortfalls: Vec<String>,
}

impl Intent {
    pub fn peers(&self) -> Vec<&PeerSpec> {
        match self {
            Self::Add { lines, .. } | Self::RemoveLines { lines, .. } | Self::Isolate { allowed: lines, .. } => {
                lines.iter().flat_map(|line| &line.peers).collect()
            }
            Self::Edit(_, edit) => edit.line.iter().flat_map(|line| &line.peers).collect(),
            Self::Replace { old, new, .. } => vec![old, new],
            Self::Rewrite(text) => text.peers().collect(),
            Self::Import(files) => files.peers().collect(),
            _ => Vec::new(),
        }
    }

    /// For a fleet, where a name that some site lacks is no mistake. `myip` is looked up once for all of them.
    pub fn spanning_sites(mut self, my_ip: Option<IpAddr>) -> Self {
        if let Self::Replace { among: ReplaceScope::Matches(query), .. } | Self::RemoveMatching(query) = &mut self {
            query.spans_sites = true;
        }
        if let Self::Replace { old, new, .. } = &mut self
            && let Some(address) = my_ip
        {
            for peer in [old, new] {
                if *peer == PeerSpec::MyIp {
                    *peer = PeerSpec::Known(Peer::Net(address.into()), None);
                }
            }
        }
        match &self {
            Self::Block { vpc, .. } | Self::Unblock { vpc, .. } => {
                Self::WhereThereAreAcls(Box::new(self.clone()), vpc.clone())
            }
            _ => self,
        }
    }

    /// Notes on the names in it that this site lacks.
    pub fn unknown_names(&self, snapshot: &Snapshot, review_context: &ReviewContext, now: Timestamp) -> Vec<String> {
        let in_query = |query| Matcher::new(query, snapshot, review_context, now, NameMatching::Exact).unknown_names();
        let mut notes = Vec::new();
        match self {
            Self::WhereThereAreAcls(_, vpc) => notes.extend(blocks::why_nowhere_to_block(snapshot, vpc.as_deref())),
            Self::Replace { old, among: ReplaceScope::Matches(query), .. } => {
                notes.extend(bulk::unknown_name(old, snapshot));
                notes.extend(in_query(query));
            }
            Self::RemoveMatching(query) => notes.extend(in_query(query)),
            _ => {}
        }
        notes
    }

    pub fn needs_my_ip(&self) -> bool {
        self.peers().contains(&&PeerSpec::MyIp)
    }

    /// What must be read to stage it, and to review it on the same read.
    pub fn read_set(&self, staged: &Changeset) -> ReadSet {
        let of_rows = |rows: &[RowRef]| ReadSet::to_edit(rows.iter().map(|(group, _)| group));
        let read_set = match self {
            // Other groups can only make an addition matter less, so an urgent one does not wait for them.
            Self::Add { group, .. } => {
                let read_set = ReadSet::to_edit([group]).without(Dataset::Neighbours).without(Dataset::PeerGroups);
                ReadSet { only_adds: true, ..read_set }
            }
            Self::RemoveLines { group, .. } | Self::TagGroup { group, .. } | Self::Compact { group, .. } => {
                ReadSet::to_edit([group])
            }
            Self::Admit(rules) => {
                ReadSet::to_edit(rules.iter().flat_map(|(group, rule)| [Some(group), rule.key.peer.group()]).flatten())
            }
            Self::Edit(rules, _) | Self::Remove(rules) => {
                let mut read_set = of_rows(&[]);
                for rule in rules {
                    match rule {
                        RuleRef::Id(id) => {
                            read_set.rules.insert(id.clone());
                        }
                        RuleRef::Row((group, _)) => read_set.add_id(group),
                    }
                }
                read_set
            }
            Self::Unstage(rows) | Self::Replace { among: ReplaceScope::Rows(rows), .. } => of_rows(rows),
            Self::Copy { rows, to } => {
                let sources = rows.iter().map(|(group, _)| group.as_str());
                ReadSet::to_edit(sources.chain(to.iter().map(String::as_str)))
            }
            Self::Rewrite(text) => ReadSet::to_edit([&text.group]),
            Self::Import(files) => files.read_set(),
            Self::Adopt(proposal) => {
                proposal.parts.first().map(|part| ReadSet::to_check(&part.edits)).unwrap_or_default()
            }
            Self::Replace { among: ReplaceScope::Matches(query), .. } | Self::RemoveMatching(query) => {
                let read_set = if query.needs_usage() { ReadSet::to_delete() } else { ReadSet::to_edit_any() };
                let paths = if query.needs_paths() { &Dataset::EXPOSURE[..] } else { &[] };
                read_set.with([Dataset::AllEntries]).with(paths.iter().copied())
            }
            Self::Expire | Self::Dismiss(_) => ReadSet::to_edit_any().with([Dataset::Acls]),
            Self::ExpireOnly(all) | Self::Extend(all, _) => {
                let mut read_set = of_rows(&[]);
                read_set.add(Expiring::read_set(all));
                read_set
            }
            Self::Release(_) => attachments::read_set().with(Dataset::USAGE),
            Self::Resemble(_) | Self::Tighten { .. } => ReadSet::to_edit_any(),
            Self::Restore(_) | Self::RestoreSnapshot(_) => ReadSet::to_compare(),
            Self::Follow(follow) => follow.read_set(),
            Self::EditList { list, .. } => lists::read_set(list),
            Self::Attach { .. } | Self::Isolate { .. } => attachments::read_set(),
            Self::Block { .. } => ReadSet::to_block(),
            Self::WhereThereAreAcls(intent, _) => intent.read_set(staged),
            Self::Unblock { .. } => ReadSet::to_unblock(),
            Self::Fix(_) | Self::DeleteGroup(_) | Self::Waive(_) => ReadSet::to_delete(),
            Self::CreateGroup { name, .. } => ReadSet::to_edit([name]),
            Self::CloneGroup { source, name, .. } => ReadSet::to_edit([source, name]),
            Self::Undo(undo) => ReadSet::to_check(&undo.edits(&Snapshot::default(), Timestamp::default())),
            Self::Discard(_) => ReadSet::default(),
            Self::Resolve(..) => ReadSet::to_check(staged),
        };
        read_set.with_peers(self.peers())
    }

    /// What must be read to apply it alone, when no draft has to be merged with the read.
    pub fn read_set_alone(&self) -> ReadSet {
        let urgent = if let Self::Add { lines, .. } = self { lines.clone() } else { Vec::new() };
        let mut read_set = self.read_set(&Changeset::default()).for_a_reader();
        if self.has_lifetime() {
            read_set.datasets.insert(Dataset::ExpiryJob);
        }
        ReadSet { urgent, ..read_set }
    }

    /// Whether it is one of the everyday edits of rules, whose review has to be quick.
    pub fn may_edit_only_rules(&self) -> bool {
        matches!(self, Self::Add { .. } | Self::Remove(_) | Self::RemoveLines { .. } | Self::Edit(..))
    }

    fn has_lifetime(&self) -> bool {
        match self {
            Self::Add { lifetime, .. } | Self::Block { lifetime, .. } => lifetime.is_some(),
            Self::WhereThereAreAcls(intent, _) => intent.has_lifetime(),
            _ => false,
        }
    }

    /// Stages the intent, or nothing if AWS would refuse a part of it. Fails as unsettled if the snapshot lags behind
    /// sgtui's own writes and the result depends on that.
    pub fn stage(&self, basis: StagingContext) -> Result<StagingResult, Failure> {
        let found = self.stage_on(basis);
        if let Some(lag) = basis.own.lag(basis.snapshot, basis.now) {
            match (&found, self.stage_on(StagingContext { snapshot: &lag.expected, ..basis })) {
                (Ok(found), Ok(needed)) => lag.check(&needed.changeset, &found.changeset)?,
                (Err(_), Ok(_)) => return Err(lag.failure(None)),
                (_, Err(_)) => {}
            }
        }
        let mut staging = found?;
        staging.shortfalls = super::waiting::undone_by_reverts(self, basis, &staging)?;
        if let Self::Expire = self {
            staging.shortfalls.extend(expiry::unchecked_blocks(basis.snapshot));
        }
        Ok(super::provenance::restage_by_hand(self, basis, staging))
    }

    /// Stages the intent on the snapshot as it is, whether or not that lags.
    pub fn stage_on(&self, basis: StagingContext) -> Result<StagingResult, Problem> {
        let mut stager = Stager::new(basis);
        self.perform(&mut stager)?;
        Ok(stager.finish())
    }

    fn perform(&self, stager: &mut Stager) -> Result<(), Problem> {
        match self {
            Self::Add { group, lines, lifetime } => {
                let group = stager.group_id(group)?;
                let expiry = lifetime.map(|lifetime| time::after(stager.now(), lifetime));
                for line in lines {
                    lines::add(stager, &group, line, expiry)?;
                }
            }
            Self::Admit(rules) => {
                for (group, rule) in rules {
                    stager.add(group, rule.clone())?;
                }
            }
            Self::Edit(rules, edit) => {
                for rule in rules {
                    let row = rule.find(stager)?;
                    lines::edit(stager, &row, edit)?;
                }
            }
            Self::Remove(rules) => {
                for rule in rules {
                    let (group, row) = rule.find(stager)?;
                    stager.remove(&group, &row)?;
                }
            }
            Self::RemoveLines { group, lines } => {
                let group = stager.group_id(group)?;
                for line in lines {
                    lines::remove(stager, &group, line)?;
                }
            }
            Self::Unstage(rows) => {
                for (group, row) in rows {
                    stager.unstage(group, row);
                }
            }
            Self::RemoveMatching(query) => bulk::remove_matching(stager, query)?,
            Self::Replace { old, new, among, keep_old, in_lists } => {
                let old_peer = if *keep_old { OldPeer::Keep } else { OldPeer::Remove };
                bulk::replace(stager, old, new, among, old_peer)?;
                if let Some(old_net) = stager.names().net_of(old) {
                    let new_net = stager.names().net_of(new);
                    lists::replace(stager, old_net, new_net, old_peer, in_lists)?;
                    bulk::note_groups_left_out(stager, old_net);
                    if old_peer == OldPeer::Remove {
                        bulk::note_parts_that_stay(stager, old_net, new_net);
                    }
                }
            }
            Self::Compact { group, how } => compact::compact(stager, &stager.group_id(group)?, *how)?,
            Self::Tighten { group, least_days } => tighten::tighten(stager, &stager.group_id(group)?, *least_days)?,
            Self::Follow(follow) => follow.stage(stager)?,
            Self::Waive(waive) => waive.stage(stager)?,
            Self::EditList { list, edit } => lists::edit(stager, list, edit)?,
            Self::Attach { target, attach, detach } => attachments::change(stager, target, attach, detach)?,
            Self::Isolate { target, allowed } => attachments::isolate(stager, target, allowed)?,
            Self::Release(release) => release.stage(stager)?,
            Self::Dismiss(resource) => dismiss::dismiss(stager, resource)?,
            Self::Block { net, vpc, lifetime } => blocks::block(stager, *net, vpc.as_deref(), *lifetime)?,
            Self::Unblock { net, vpc, scope } => blocks::unblock(stager, *net, vpc.as_deref(), scope)?,
            Self::WhereThereAreAcls(intent, vpc) => {
                match blocks::why_nowhere_to_block(stager.snapshot(), vpc.as_deref()) {
                    Some(reason) => stager.note(reason),
                    None => intent.perform(stager)?,
                }
            }
            Self::Copy { rows, to } => {
                for group in to {
                    bulk::copy(stager, rows, &stager.group_id(group)?)?;
                }
            }
            Self::Rewrite(text) => text.stage(stager)?,
            Self::Resemble(resemble) => resemble.stage(stager)?,
            Self::Import(files) => files.stage(stager)?,
            Self::Adopt(proposal) => {
                for part in &proposal.parts {
                    stager.include(&part.edits)?;
                }
            }
            Self::Fix(fixes) => stage_fixes(stager, fixes)?,
            Self::Expire => expiry::remove_all_overdue(stager)?,
            Self::ExpireOnly(only) => expiry::remove_overdue(stager, only)?,
            Self::Extend(all, by) => {
                for expiring in all {
                    expiry::extend(stager, expiring, *by)?;
                }
            }
            Self::CreateGroup { name, description, vpc, tags } => {
                groups::create(stager, name, description.as_deref().unwrap_or(name), vpc.as_deref(), tags)?;
            }
            Self::CloneGroup { source, name, description, vpc } => {
                groups::clone(stager, &stager.group_id(source)?, name, description.as_deref(), vpc.as_deref())?;
            }
            Self::DeleteGroup(group) => groups::delete(stager, &stager.group_id(group)?)?,
            Self::TagGroup { group, tags } => groups::tag(stager, &stager.group_id(group)?, tags)?,
            Self::Undo(undo) => stage_undo(stager, undo)?,
            Self::Restore(differences) => restore(stager, differences)?,
            Self::RestoreSnapshot(old) => restore(stager, &compare(old, stager.snapshot())?)?,
            Self::Discard(ids) => stager.replace_all(stager.changeset().without(|edit| ids.contains(&edit.id()))),
            Self::Resolve(ids, side) => resolve_conflicts(stager, ids, *side)?,
        }
        Ok(())
    }
}

fn stage_fixes(stager: &mut Stager, fixes: &[(GroupId, Fix)]) -> Result<(), Problem> {
    // Deletions come last, since a group that is staged to go can no longer be edited.
    let (deletions, edits): (Vec<_>, Vec<_>) = fixes.iter().partition(|(_, fix)| *fix == Fix::DeleteGroup);
    for (group, fix) in edits.into_iter().chain(deletions) {
        match fix {
            Fix::RemoveRules(ids) => {
                for id in ids {
                    stager.remove(group, &RowId::Live(id.clone()))?;
                }
            }
            Fix::DeleteGroup => groups::delete(stager, group)?,
            Fix::EditRule(id) => stager
                .note(format!("{id} was left as it is, because only you can say what it should be. Edit the rule")),
        }
    }
    Ok(())
}

fn stage_undo(stager: &mut Stager, undo: &Undo) -> Result<(), Problem> {
    attachments::check_not_isolated_since(&undo.landed, stager.snapshot())?;
    blocks::check_not_blocked_again(&undo.landed, undo.ended, stager.snapshot())?;
    let (kept, notes) = stager.changeset().without_unsent(&undo.unsent);
    for note in notes {
        stager.note(note);
    }
    stager.replace_all(kept);
    stager.include(&undo.edits(stager.snapshot(), stager.now()))
}

fn resolve_conflicts(stager: &mut Stager, ids: &BTreeSet<EditId>, side: ConflictSide) -> Result<(), Problem> {
    for conflict in merge(stager.changeset(), stager.snapshot()).conflicts {
        let id = conflict.edit.id();
        if ids.contains(&id) {
            let resolved = conflict.resolve(side, stager.changeset()).map_err(|problem| problem.at(id))?;
            stager.replace_all(resolved);
        }
    }
    Ok(())
}

fn restore(stager: &mut Stager, differences: &[Difference]) -> Result<(), Problem> {
    let mut landed = Vec::new();
    let mut notes = BTreeSet::new();
    for difference in differences {
        if let Some(cause) = why_read_only(difference, stager.snapshot()) {
            notes.insert(format!("The entries of {} differ too, and are not restored: {cause}", difference.name));
        } else {
            landed.push(difference.landed.clone());
        }
    }
    for note in notes {
        stager.note(note);
    }
    stager.include(&reversal(&landed, stager.snapshot(), stager.now()))
}

/// Why a difference cannot be taken back, if it is in a prefix list that this account cannot change.
fn why_read_only(difference: &Difference, snapshot: &Snapshot) -> Option<String> {
    let resource = difference.landed.change.resource();
    let list = snapshot.prefix_list(resource.list()?)?;
    list.why_read_only(snapshot.account.as_ref())
}

impl RuleRef {
    fn find(&self, stager: &Stager) -> Result<RowRef, Problem> {
        match self {
            Self::Row(row) => Ok(row.clone()),
            Self::Id(id) => match stager.snapshot().find_rule(id) {
                Some((group, _)) => Ok((group.id.clone(), RowId::Live(id.clone()))),
                None => refuse!("there is no rule {id}"),
            },
        }
    }
}
