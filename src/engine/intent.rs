//! Everything that a user can ask to have staged. Commands, keys and `:` lines parse into an [`Intent`], so an edit
//! that is written once here works everywhere.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};

use super::reversal::reversal;
use super::stage::{attachments, blocks, bulk, compact, groups, lines, lists};
use super::{
    Binding, Change, Changeset, Compaction, Delta, Difference, EditId, Follow, GroupText, InLists, Landed, ListEdit,
    OwnWrites, Proposal, Resemble, RowId, RowRef, RulesFiles, Side, Stager, Waive, Wants, compare, merge,
};
use crate::analysis::Policy;
use crate::analysis::audit::Fix;
use crate::analysis::query::{Matcher, Naming, Query};
use crate::model::line::RuleLine;
use crate::model::{Dataset, Failure, GroupId, Peer, PeerSpec, Problem, Rule, RuleId, Snapshot, refuse, time};

/// A group is given by its ID or its name, as the user typed it.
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
        among: Among,
        keep_old: bool,
        in_lists: InLists,
    },
    Copy {
        rows: Vec<RowRef>,
        to: Vec<String>,
    },
    Rewrite(GroupText),
    Resemble(Resemble),
    Import(Arc<RulesFiles>),
    /// The edits of a change file, which must be for this site alone.
    Adopt(Arc<Proposal>),
    Fix(Vec<(GroupId, Fix)>),
    Expire,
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
        how: Compaction,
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
    /// In every VPC, unless one is given.
    Block {
        net: IpNet,
        vpc: Option<String>,
    },
    Unblock {
        net: IpNet,
        vpc: Option<String>,
    },
    /// One of those two, at a site of a fleet. It may lack the VPC, or have none at all.
    WhereThereAreAcls(Box<Intent>, Option<String>),
    Undo(Undo),
    /// Takes back these differences.
    Restore(Vec<Difference>),
    /// Takes back all that differs from this.
    RestoreSnapshot(Arc<Snapshot>),
    Discard(BTreeSet<EditId>),
    Resolve(BTreeSet<EditId>, Side),
}

#[derive(Clone, Debug)]
pub enum RuleRef {
    Id(RuleId),
    Row(RowRef),
}

/// What is absent stays as it is.
#[derive(Clone, Debug, Default)]
pub struct RuleEdit {
    pub line: Option<RuleLine>,
    pub description: Option<String>,
    /// Each `KEY=VALUE` or `KEY-`.
    pub tags: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Among {
    Matches(Query),
    Rows(Vec<RowRef>),
}

/// What the journals tell of a run that is to be undone.
#[derive(Clone, Debug)]
pub struct Undo {
    pub landed: Vec<Landed>,
    /// Its groups that were deleted since and made again.
    pub remade: Vec<Binding>,
    /// What it never got to.
    pub unsent: Vec<Change>,
}

impl Undo {
    fn edits(&self, snapshot: &Snapshot, now: Timestamp) -> Changeset {
        self.remade.iter().fold(reversal(&self.landed, snapshot, now), |edits, binding| edits.bound(binding))
    }
}

/// What an intent is staged against.
#[derive(Clone, Copy)]
pub struct Basis<'a> {
    pub snapshot: &'a Snapshot,
    pub staged: &'a Changeset,
    pub policy: &'a Policy,
    pub own: &'a OwnWrites,
    pub now: Timestamp,
    pub my_ip: Option<IpAddr>,
}

/// What staging an intent comes to.
#[derive(Clone, Debug, Default)]
pub struct Staging {
    /// All that is staged afterwards.
    pub changeset: Changeset,
    pub delta: Delta,
    /// On whatever needed no edit.
    pub notes: Vec<String>,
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
        if let Self::Replace { among: Among::Matches(query), .. } | Self::RemoveMatching(query) = &mut self {
            query.spans_sites = true;
        }
        if let (Self::Replace { old, new, .. }, Some(address)) = (&mut self, my_ip) {
            for peer in [old, new].into_iter().filter(|peer| **peer == PeerSpec::MyIp) {
                *peer = PeerSpec::Known(Peer::Net(address.into()), None);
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
    pub fn unknown_names(&self, snapshot: &Snapshot, policy: &Policy, now: Timestamp) -> Vec<String> {
        if let Self::WhereThereAreAcls(_, vpc) = self {
            return Vec::from_iter(blocks::lack(snapshot, vpc.as_deref()));
        }
        let (Self::Replace { among: Among::Matches(query), .. } | Self::RemoveMatching(query)) = self else {
            return Vec::new();
        };
        let old = if let Self::Replace { old, .. } = self { bulk::unknown_name(old, snapshot) } else { None };
        old.into_iter().chain(Matcher::new(query, snapshot, policy, now, Naming::Exact).unknown_names()).collect()
    }

    pub fn needs_my_ip(&self) -> bool {
        self.peers().contains(&&PeerSpec::MyIp)
    }

    /// What must be read to stage it, and to review it on the same read.
    pub fn wants(&self, staged: &Changeset) -> Wants {
        let of_rows = |rows: &[RowRef]| Wants::to_edit(rows.iter().map(|(group, _)| group));
        let wants = match self {
            // Other groups can only make an addition matter less, so an urgent one does not wait for them.
            Self::Add { group, .. } => {
                Wants { only_adds: true, ..Wants::to_edit([group]).without(Dataset::Neighbours) }
            }
            Self::RemoveLines { group, .. } | Self::TagGroup { group, .. } | Self::Compact { group, .. } => {
                Wants::to_edit([group])
            }
            Self::Admit(rules) => {
                Wants::to_edit(rules.iter().flat_map(|(group, rule)| [Some(group), rule.key.peer.group()]).flatten())
            }
            Self::Edit(rules, _) | Self::Remove(rules) => {
                let mut wants = of_rows(&[]);
                for rule in rules {
                    match rule {
                        RuleRef::Id(id) => _ = wants.rules.insert(id.clone()),
                        RuleRef::Row((group, _)) => wants.add_id(group),
                    }
                }
                wants
            }
            Self::Unstage(rows) | Self::Replace { among: Among::Rows(rows), .. } => of_rows(rows),
            Self::Copy { rows, to } => {
                Wants::to_edit(rows.iter().map(|(group, _)| group.as_str()).chain(to.iter().map(String::as_str)))
            }
            Self::Rewrite(text) => Wants::to_edit([&text.group]),
            Self::Import(files) => files.wants(),
            Self::Adopt(proposal) => {
                proposal.parts.first().map(|part| Wants::to_check(&part.edits)).unwrap_or_default()
            }
            Self::Replace { among: Among::Matches(query), .. } | Self::RemoveMatching(query) => {
                if query.needs_usage() { Wants::to_delete() } else { Wants::to_edit_any() }.with([Dataset::AllEntries])
            }
            Self::Expire | Self::Resemble(_) | Self::Tighten { .. } => Wants::to_edit_any(),
            Self::Restore(_) | Self::RestoreSnapshot(_) => Wants::to_compare(),
            Self::Follow(follow) => follow.wants(),
            Self::EditList { list, .. } => lists::wants(list),
            Self::Attach { .. } | Self::Isolate { .. } => attachments::wants(),
            Self::Block { .. } => Wants::to_block(true),
            Self::WhereThereAreAcls(intent, _) => intent.wants(staged),
            Self::Unblock { .. } => Wants::to_block(false),
            Self::Fix(_) | Self::DeleteGroup(_) | Self::Waive(_) => Wants::to_delete(),
            Self::CreateGroup { name, .. } => Wants::to_edit([name]),
            Self::CloneGroup { source, name, .. } => Wants::to_edit([source, name]),
            Self::Undo(undo) => Wants::to_check(&undo.edits(&Snapshot::default(), Timestamp::default())),
            Self::Discard(_) => Wants::default(),
            Self::Resolve(..) => Wants::to_check(staged),
        };
        wants.with_peers(self.peers())
    }

    /// The same for applying it alone, when no draft has to be merged with the read.
    pub fn wants_alone(&self) -> Wants {
        let urgent = if let Self::Add { lines, .. } = self { lines.clone() } else { Vec::new() };
        Wants { urgent, ..self.wants(&Changeset::default()) }
    }

    /// Refuses what AWS would refuse, and then stages nothing. It is unsettled if the answer hangs on a lagging read.
    pub fn stage(&self, basis: Basis) -> Result<Staging, Failure> {
        let found = self.stage_on(basis);
        if let Some(lag) = basis.own.lag(basis.snapshot, basis.now) {
            match (&found, self.stage_on(Basis { snapshot: &lag.expected, ..basis })) {
                (Ok(found), Ok(needed)) => lag.check(&needed.changeset, &found.changeset)?,
                (Err(_), Ok(_)) => return Err(lag.failure(None)),
                (_, Err(_)) => {}
            }
        }
        let staging = found?;
        super::waiting::check_outlasts_reverts(self, basis, &staging.changeset)?;
        Ok(staging)
    }

    /// The same, taking the snapshot as it is.
    pub fn stage_on(&self, basis: Basis) -> Result<Staging, Problem> {
        let mut stager = Stager::new(basis);
        self.perform(&mut stager)?;
        let (changeset, notes) = stager.finish();
        Ok(Staging { delta: Delta::between(basis.staged, &changeset), changeset, notes })
    }

    fn perform(&self, stager: &mut Stager) -> Result<(), Problem> {
        let now = stager.now();
        match self {
            Self::Add { group, lines, lifetime } => {
                let group = stager.group_id(group)?;
                let expiry = lifetime.map(|lifetime| time::after(now, lifetime));
                lines.iter().try_for_each(|line| lines::add(stager, &group, line, expiry))
            }
            Self::Admit(rules) => rules.iter().try_for_each(|(group, rule)| stager.add(group, rule.clone())),
            Self::Edit(rules, edit) => rules.iter().try_for_each(|rule| lines::edit(stager, &rule.find(stager)?, edit)),
            Self::Remove(rules) => {
                rules.iter().try_for_each(|rule| rule.find(stager).and_then(|(group, row)| stager.remove(&group, &row)))
            }
            Self::RemoveLines { group, lines } => {
                let group = stager.group_id(group)?;
                lines.iter().try_for_each(|line| lines::remove(stager, &group, line))
            }
            Self::Unstage(rows) => {
                rows.iter().for_each(|(group, row)| _ = stager.unstage(group, row));
                Ok(())
            }
            Self::RemoveMatching(query) => bulk::remove_matching(stager, query),
            Self::Replace { old, new, among, keep_old, in_lists } => {
                bulk::replace(stager, old, new, among, *keep_old)?;
                let [old, new] = [old, new].map(|peer| stager.names().net_of(peer));
                old.map_or(Ok(()), |old| lists::replace(stager, old, new, *keep_old, in_lists))
            }
            Self::Compact { group, how } => compact::compact(stager, &stager.group_id(group)?, *how),
            Self::Tighten { group, least_days } => {
                super::stage::tighten::tighten(stager, &stager.group_id(group)?, *least_days)
            }
            Self::Follow(follow) => follow.stage(stager),
            Self::Waive(waive) => waive.stage(stager),
            Self::EditList { list, edit } => lists::edit(stager, list, edit),
            Self::Attach { target, attach, detach } => attachments::change(stager, target, attach, detach),
            Self::Isolate { target, allowed } => attachments::isolate(stager, target, allowed),
            Self::Block { net, vpc } => blocks::block(stager, *net, vpc.as_deref()),
            Self::Unblock { net, vpc } => blocks::unblock(stager, *net, vpc.as_deref()),
            Self::WhereThereAreAcls(intent, vpc) => match blocks::lack(stager.snapshot(), vpc.as_deref()) {
                Some(lack) => {
                    stager.note(lack);
                    Ok(())
                }
                None => intent.perform(stager),
            },
            Self::Copy { rows, to } => to.iter().try_for_each(|to| bulk::copy(stager, rows, &stager.group_id(to)?)),
            Self::Rewrite(text) => text.stage(stager),
            Self::Resemble(resemble) => resemble.stage(stager),
            Self::Import(files) => files.stage(stager),
            Self::Adopt(proposal) => proposal.parts.iter().try_for_each(|part| stager.include(&part.edits)),
            Self::Fix(fixes) => {
                // A group that is staged to go can no longer be edited.
                let (deletions, edits): (Vec<_>, Vec<_>) = fixes.iter().partition(|(_, fix)| *fix == Fix::DeleteGroup);
                edits.into_iter().chain(deletions).try_for_each(|(group, one)| fix(stager, group, one))
            }
            Self::Expire => bulk::remove_overdue(stager),
            Self::CreateGroup { name, description, vpc, tags } => {
                groups::create(stager, name, description.as_deref().unwrap_or(name), vpc.as_deref(), tags)
            }
            Self::CloneGroup { source, name, description, vpc } => {
                groups::clone(stager, &stager.group_id(source)?, name, description.as_deref(), vpc.as_deref())
            }
            Self::DeleteGroup(group) => groups::delete(stager, &stager.group_id(group)?),
            Self::TagGroup { group, tags } => groups::tag(stager, &stager.group_id(group)?, tags),
            Self::Undo(undo) => {
                let (kept, notes) = stager.changeset().without_unsent(&undo.unsent);
                for note in notes {
                    stager.note(note);
                }
                stager.replace_all(kept);
                stager.include(&undo.edits(stager.snapshot(), now))
            }
            Self::Restore(differences) => restore(stager, differences),
            Self::RestoreSnapshot(old) => restore(stager, &compare(old, stager.snapshot())?),
            Self::Discard(ids) => {
                stager.replace_all(stager.changeset().without(|edit| ids.contains(&edit.id())));
                Ok(())
            }
            Self::Resolve(ids, side) => {
                for conflict in merge(stager.changeset(), stager.snapshot()).conflicts {
                    let id = conflict.edit.id();
                    if ids.contains(&id) {
                        stager.replace_all(
                            conflict.resolve(*side, stager.changeset()).map_err(|problem| problem.at(id))?,
                        );
                    }
                }
                Ok(())
            }
        }
    }
}

fn fix(stager: &mut Stager, group: &GroupId, fix: &Fix) -> Result<(), Problem> {
    match fix {
        Fix::RemoveRules(ids) => ids.iter().try_for_each(|id| stager.remove(group, &RowId::Live(id.clone()))),
        Fix::DeleteGroup => groups::delete(stager, group),
        Fix::EditRule(id) => {
            stager.note(format!("{id} is left as it is: its fix takes your words"));
            Ok(())
        }
    }
}

fn restore(stager: &mut Stager, differences: &[Difference]) -> Result<(), Problem> {
    let obstacle = |found: &Difference| {
        let list = found.landed.change.resource();
        let snapshot = stager.snapshot();
        let cause = snapshot.prefix_list(list.list()?)?.why_read_only(snapshot.account.as_ref())?;
        Some(format!("The entries of {} differ too, and are not restored: {cause}", found.name))
    };
    let landed: Vec<Landed> =
        differences.iter().filter(|found| obstacle(found).is_none()).map(|found| found.landed.clone()).collect();
    for note in differences.iter().filter_map(obstacle).collect::<BTreeSet<_>>() {
        stager.note(note);
    }
    stager.include(&reversal(&landed, stager.snapshot(), stager.now()))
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
