//! Taking a run back with nobody to ask. What an undo would put to the user, a revert decides for the safe side:
//! it skips what it cannot do, and keeps whatever traffic that was allowed before the run now relies on.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use super::reversal::reversal;
use super::validate::{ACCESS_GAP, LIST_FULL, OVER_QUOTA};
use super::{Binding, Change, Changeset, Edit, Lag, Landed, ListOp, Merged, Plan, RuleOp, Verb, Wants, assess, merge};
use crate::analysis::access::{Access, Doubt, Grant, Remainder, Tenure, company};
use crate::analysis::passage::{self, Via};
use crate::analysis::{Finding, Policy, Severity, quota};
use crate::model::text::some_of;
use crate::model::{Family, GroupId, Peer, ResourceId, Rule, RuleId, RuleKey, Snapshot};

/// The code of the danger that a revert would cut traffic for a moment.
pub const GAP: &str = "revert-gap";

/// What a plan's review tells of its revert.
#[derive(Clone, Debug, Default)]
pub struct Outlook {
    /// The lasting rules that admitted part of what the run admits. Should they go, their traffic relies on the run.
    pub relied: Vec<(GroupId, Rule)>,
    /// Whether the review said that the revert has a gap.
    pub has_gap: bool,
}

/// `snapshot` is the one that the plan was made from. Also returns the dangers of the revert.
pub fn foresee(plan: &Plan, snapshot: &Snapshot, policy: &Policy, now: Timestamp) -> (Outlook, Vec<Finding>) {
    let effects = || plan.calls.iter().flat_map(|call| &call.effects);
    let mut after = snapshot.clone();
    for change in effects() {
        change.kind().land(None, &mut after);
    }
    let landed: Vec<Landed> = effects().map(|change| Landed { change: change.clone(), rule_id: None }).collect();
    // A new group or list goes as a whole.
    let back = reversal(&landed, &after, now).only(|edit| !edit.change.deletes());
    let back = merge(&back, &after).clean();
    let gaps = Plan::new(&back, &after, policy).gaps;
    let danger = |(resource, rule): &(ResourceId, Rule)| {
        let cause = match resource {
            ResourceId::Group(_) => {
                "the group is full, so the revert would take this out before it puts the old rule back"
            }
            _ => "the revert would take this away before it brings back what it replaced",
        };
        Finding::new(Severity::Danger, GAP, resource.clone(), format!("{cause}: a gap in which traffic is cut"))
            .on(rule)
    };
    let dangers = gaps.iter().map(danger);
    let mut relied = Vec::new();
    for resource in effects().map(Change::resource).collect::<BTreeSet<_>>() {
        for gained in passage::only_in(&resource, &after, snapshot)
            .iter()
            .filter(|gained| !gained.group.id.is_staged() || gained.via != Via::Whole)
        {
            let groups: BTreeSet<GroupId> = gained.places(&after, [snapshot]).into_iter().flatten().flatten().collect();
            relied.extend(shared_with(gained.traffic(&after), &Access::through(&groups, snapshot, policy), snapshot));
        }
    }
    relied.sort_by(|a, b| (&a.0, &a.1.key).cmp(&(&b.0, &b.1.key)));
    relied.dedup();
    (Outlook { relied, has_gap: !gaps.is_empty() }, dangers.collect())
}

/// The lasting rules that admit some of the traffic. An entry of a list can go by itself, so it counts as a rule too.
fn shared_with(traffic: Remainder, access: &Access, snapshot: &Snapshot) -> Vec<(GroupId, Rule)> {
    let mut shared = Vec::new();
    for Grant { group, live, .. } in access.towards(traffic.direction).filter(|grant| grant.tenure == Tenure::Lasting) {
        let meets = |rule: &Rule| traffic.meets(&Remainder::whole(&rule.key, group, snapshot));
        if meets(&live.rule) {
            let key = &live.rule.key;
            let nets = key.peer.prefix_list().and(snapshot.nets_of(&key.peer)).unwrap_or_default();
            let entries =
                nets.iter().map(|net| Rule::new(RuleKey { peer: Peer::Net(*net), ..key.clone() })).filter(meets);
            shared.extend(entries.chain([live.rule.clone()]).map(|rule| (group.id.clone(), rule)));
        }
    }
    shared
}

/// What the journals tell of a run that is to be reverted.
#[derive(Clone, Debug, Default)]
pub struct Revert {
    /// When the run began. Every attempt dates its edits so, and then has the same token for a list that it makes.
    pub started: Timestamp,
    pub landed: Vec<Landed>,
    pub outlook: Outlook,
    /// Its groups that were deleted since and made again.
    pub remade: Vec<Binding>,
    /// What earlier attempts have taken back already.
    pub taken_back: Vec<Landed>,
    /// What AWS keeps refusing, and why.
    pub refused: Vec<(Change, String)>,
    /// What later runs did, each after a review of its own.
    pub since: Vec<Change>,
    /// The rules that this machine made since, in reverts too.
    pub made_since: Vec<RuleId>,
}

/// As much of a revert as can be done.
#[derive(Clone, Debug)]
pub struct Possible {
    pub edits: Changeset,
    /// What is left as it is, and why.
    pub skipped: Vec<String>,
    /// Where it lacks room, or takes room that the revert of a later run may need.
    pub crowded: BTreeSet<ResourceId>,
}

/// The edits being whittled down, and what has to be said of that.
struct Draft<'a> {
    edits: Changeset,
    skipped: Vec<String>,
    crowded: BTreeSet<ResourceId>,
    snapshot: &'a Snapshot,
}

impl Draft<'_> {
    fn skip(&mut self, edit: &Edit, cause: &str) {
        let subject =
            if edit.change.group_op().is_some() { String::new() } else { format!("{}: ", edit.change.subject()) };
        self.skipped.push(format!("{}: {subject}{cause}", self.snapshot.label_of(&edit.change.resource())));
        self.edits = self.edits.without(|other| other.id() == edit.id());
    }

    /// Leaves what an edit would take away, and still brings back what it would add.
    fn keep(&mut self, edit: &Edit, cause: &str) {
        let change = &edit.change;
        let resource = edit.change.resource();
        let kept = match (change.before(), change.attachment()) {
            (Some(before), _) => before.rule.key.to_string(),
            (_, Some(moved)) => some_of(moved.detached().map(|group| self.snapshot.group_label(group)), 5),
            _ => change.subject(),
        };
        self.skipped.push(format!("{}: {kept} stays: {cause}", self.snapshot.label_of(&resource)));
        self.edits.take(resource, |other| other.id() == edit.id());
        if let Some(rest) = change.kind().without_withdrawal() {
            self.edits.push(edit.revised(rest));
        }
    }

    fn find(&self, resource: &ResourceId, is_wanted: impl Fn(&Edit) -> bool) -> Option<Edit> {
        self.edits.of(resource.clone()).iter().rfind(|edit| is_wanted(edit)).cloned()
    }
}

impl Revert {
    fn reversal(&self, snapshot: &Snapshot) -> Changeset {
        let edits = self
            .remade
            .iter()
            .fold(reversal(&self.landed, snapshot, self.started), |edits, binding| edits.bound(binding));
        edits.left_after(&self.taken_back)
    }

    pub fn wants(&self) -> Wants {
        let mut wants = Wants::to_check(&self.reversal(&Snapshot::default())).with_revert_if(true);
        for (_, rule) in self.outlook.relied.iter() {
            wants.add_peer(&rule.key.peer);
        }
        wants
    }

    pub fn plan(&self, snapshot: &Snapshot, policy: &Policy, now: Timestamp) -> Possible {
        let merged = merge(&self.reversal(snapshot), snapshot);
        let working = merged.changeset.with_new_resources(snapshot);
        let mut draft = Draft {
            edits: merged.changeset.clone(),
            skipped: Vec::new(),
            crowded: BTreeSet::new(),
            snapshot: &working,
        };
        for conflict in merged.conflicts.iter() {
            draft.skip(&conflict.edit, conflict.cause);
        }
        self.keep_foreign(&mut draft);
        // Each edit that is left out can put another in question.
        while self.skip_impossible(&mut draft)
            || self.keep_relied(&mut draft, policy, now)
            || self.keep_across_kinds(&mut draft, policy, now)
            || self.avoid_dangers(&mut draft, policy, now)
        {}
        draft.crowded.extend(self.wanted_by_later_runs(&draft, policy));
        Possible { edits: draft.edits, skipped: draft.skipped, crowded: draft.crowded }
    }

    /// The plan that counts on no rule that `read` lacks, if that is another plan. A colleague may have removed it.
    pub fn wary_plan(&self, read: &Snapshot, lag: &Lag, policy: &Policy, now: Timestamp) -> Option<Possible> {
        let mut wary = policy.clone();
        let brought_back: HashSet<_> = self
            .taken_back
            .iter()
            .filter_map(|landed| landed.change.rule_op())
            .filter_map(|(group, op)| Some((group, &op.after()?.key)))
            .collect();
        for (run, group, rule) in
            lag.unseen(read).filter(|(_, group, rule)| !brought_back.contains(&(*group, &rule.key)))
        {
            wary.cast_doubt(group, &rule.key, Doubt::Unseen(run));
        }
        let plan = self.plan(&lag.expected, &wary, now);
        (plan.edits != self.plan(&lag.expected, policy, now).edits).then_some(plan)
    }

    /// The groups that it fills so far that what later runs took out might not fit back in.
    fn wanted_by_later_runs(&self, draft: &Draft, policy: &Policy) -> Vec<ResourceId> {
        let after = draft.edits.projected(draft.snapshot);
        let is_tight = |id: &GroupId, new: &Rule| {
            let later = self.since.iter().filter_map(Change::rule_op).filter(|(own, _)| *own == id);
            let taken: Vec<&Rule> = later.filter_map(|(_, op)| Some(&op.departure()?.rule)).collect();
            after.group(id).filter(|_| !taken.is_empty()).is_some_and(|group| {
                quota::fullest(group.plain_rules().chain(taken), new.key.direction, &after)
                    > quota::limit(group, &after, policy).rules
            })
        };
        let arrivals =
            draft.edits.changes().filter_map(Change::rule_op).filter_map(|(id, op)| Some((id, op.arrival()?)));
        // A later run may have to put entries back too.
        let has_lost_entries = |list: &ResourceId| {
            self.since
                .iter()
                .any(|later| later.resource() == *list && later.list_op().and_then(ListOp::removed).is_some())
        };
        let lists = draft
            .edits
            .changes()
            .filter(|change| change.list_op().is_some())
            .map(Change::resource)
            .filter(has_lost_entries);
        arrivals.filter(|(id, new)| is_tight(id, new)).map(|(id, _)| id.into()).chain(lists).collect()
    }

    /// A rule that someone removed and then added again is theirs, however like the run's it is.
    fn keep_foreign(&self, draft: &mut Draft) {
        let own = self.reversal(draft.snapshot);
        let own = own.changes().filter_map(Change::before);
        let (named, unnamed): (Vec<_>, Vec<_>) = own.partition(|live| live.id.named().is_some());
        let known: HashSet<&RuleId> = named.iter().map(|live| &live.id).chain(&self.made_since).collect();
        let is_foreign = |edit: &&Edit| {
            let leaving = edit.change.rule_op().and_then(|(_, op)| op.departure());
            leaving.filter(|live| live.id.named().is_some()).is_some_and(|live| {
                !known.contains(&live.id) && unnamed.iter().all(|own| own.rule.key != live.rule.key)
            })
        };
        for edit in draft.edits.clone().edits().filter(is_foreign) {
            draft.keep(edit, "someone else has made it anew");
        }
    }

    fn skip_impossible(&self, draft: &mut Draft) -> bool {
        let snapshot = draft.snapshot;
        let obstacle = |edit: &Edit| {
            let peer =
                edit.change.after().filter(|rule| rule.peer_account.is_none()).and_then(|rule| rule.key.peer.group());
            let is_new = edit.change.rule_op().is_some_and(|(_, op)| op.arrival().is_some());
            if is_new && peer.is_some_and(|peer| snapshot.lacks(peer)) {
                return Some("its peer group is gone");
            }
            let list = edit.change.after().and_then(|rule| rule.key.peer.prefix_list());
            if is_new && list.is_some_and(|list| snapshot.lacks_list(list)) {
                return Some("its prefix list is gone");
            }
            let is_part = |refused: &Change| {
                refused.resource() == edit.change.resource()
                    && edit.change.rule().is_some() == refused.rule().is_some()
                    && !matches!(edit.change.kind().left_after(refused), super::kinds::Left::All)
            };
            self.refused.iter().find(|(refused, _)| is_part(refused)).map(|(_, cause)| cause.as_str())
        };
        let found: Vec<_> = draft.edits.edits().filter_map(|edit| Some((edit.clone(), obstacle(edit)?))).collect();
        for (edit, cause) in found.iter() {
            draft.skip(edit, cause);
        }
        !found.is_empty()
    }

    /// The rules from before the run whose traffic must flow on, each with whether the run itself took it away.
    fn baseline(&self, edits: &Changeset, now: Timestamp) -> Vec<(GroupId, Rule, bool)> {
        let coming_back = self.landed.iter().filter_map(|landed| {
            let new = edits.changes().find(|new| new.remakes(&landed.change))?;
            Some(Binding::new(landed.change.resource(), new.resource()))
        });
        let bindings: Vec<Binding> = self.remade.iter().cloned().chain(coming_back).collect();
        let taken = self.landed.iter().filter_map(|landed| landed.change.rule_op());
        let taken = taken.filter_map(|(group, op)| Some((group, &op.departure()?.rule, true)));
        let bind = |(group, rule, is_own): (&GroupId, &Rule, bool)| {
            let both = (group.clone(), rule.clone());
            let (group, rule) =
                bindings.iter().fold(both, |(group, rule), binding| (binding.group(&group), binding.rule(&rule)));
            (group, rule, is_own)
        };
        let was_given_up = |group: &GroupId, rule: &Rule| {
            let mut since = self.since.iter().filter_map(Change::rule_op);
            let mut entries = self.since.iter().filter_map(|later| later.list_op()?.removed());
            since.any(|(own, op)| own == group && op.departure().is_some_and(|gone| gone.rule.key == rule.key))
                || entries.any(|entry| rule.key.peer == Peer::Net(entry.net))
        };
        let all = taken.chain(self.outlook.relied.iter().map(|(group, rule)| (group, rule, false))).map(bind);
        all.filter(|(group, rule, _)| !rule.is_overdue(now) && !was_given_up(group, rule)).collect()
    }

    fn keep_relied(&self, draft: &mut Draft, policy: &Policy, now: Timestamp) -> bool {
        let snapshot = draft.snapshot;
        let after = draft.edits.projected(draft.snapshot);
        let mut missing = self.baseline(&draft.edits, now);
        missing.retain(|(group, rule, _)| {
            let back = after.group(group).and_then(|group| group.rule_with_key(&rule.key));
            let is_unseen = matches!(policy.doubt(group, &rule.key), Some(Doubt::Unseen(_)));
            is_unseen || back.is_none_or(|back| Tenure::of(&back.rule) < Tenure::of(rule))
        });
        let relying = |edit: &Edit| {
            let (id, op) = edit.change.rule_op().filter(|_| !missing.is_empty())?;
            let group = snapshot.group(id)?;
            let leaving = op.departure()?;
            company(id, snapshot).into_keys().find_map(|mut groups| {
                groups.push(id);
                let access = Access::through(groups.iter().copied(), &after, policy);
                missing.iter().filter(|(own, ..)| groups.contains(&own)).find(|(_, old, is_own)| {
                    let unmet = |rule: &Rule| {
                        Remainder::whole(&rule.key, group, snapshot)
                            .beyond(&access, |grant| grant.tenure >= Tenure::of(old))
                    };
                    let lost = unmet(&leaving.rule);
                    let needed = unmet(old);
                    // The run may have put a group in the place of addresses. Of other rules only what is certain counts.
                    if *is_own { lost.may_meet(&needed, snapshot) } else { lost.meets(&needed) }
                })
            })
        };
        let found = draft.edits.edits().find_map(|edit| Some((edit.clone(), relying(edit)?)));
        let cause = |old: &Rule| format!("traffic that {} admitted before the run now relies on it", old.key);
        found.map(|(edit, (_, old, _))| draft.keep(&edit, &cause(old))).is_some()
    }

    /// The same where entries or attachments play a part. It sets what is possible against how things were.
    fn keep_across_kinds(&self, draft: &mut Draft, policy: &Policy, now: Timestamp) -> bool {
        let snapshot = draft.snapshot;
        let whole = merge(&self.reversal(draft.snapshot), draft.snapshot).changeset;
        if whole.changes().all(|change| change.resource().group().is_some()) {
            return false;
        }
        let after = draft.edits.projected(snapshot);
        let moved = whole.moved_interfaces();
        let mut as_it_was = whole.projected(snapshot);
        for (group, rule, _) in self.baseline(&draft.edits, now) {
            Change::of_rule(&group, RuleOp::Add(rule)).kind().land(None, &mut as_it_was);
        }
        let is_relied_on = |edit: &&Edit| {
            let mut without = snapshot.clone();
            edit.change.kind().land(None, &mut without);
            let lost = passage::only_in(&edit.change.resource(), snapshot, &without);
            lost.iter().any(|lost| lost.is_missed(snapshot, [&after, &as_it_was], &moved, policy))
        };
        let takes_away = |edit: &&Edit| edit.change.verb() != Verb::Add && !edit.change.resource().is_staged();
        let found = draft.edits.edits().filter(takes_away).find(is_relied_on).cloned();
        found.map(|edit| draft.keep(&edit, "traffic that was admitted before the run now relies on it")).is_some()
    }

    /// Nobody can consent, so what would be refused, or has a gap that the run's review did not name, is left out.
    fn avoid_dangers(&self, draft: &mut Draft, policy: &Policy, now: Timestamp) -> bool {
        let merged = Merged { changeset: draft.edits.clone(), ..Merged::default() };
        for Finding { severity, code, resource, rule, message } in assess(&merged, draft.snapshot, policy, now).findings
        {
            if code == ACCESS_GAP && !self.outlook.has_gap {
                let takes_it_away = |edit: &Edit| match resource {
                    ResourceId::Group(_) => edit.change.before().map(|before| &before.rule) == rule.as_ref(),
                    ResourceId::List(_) => edit.change.verb() == Verb::Remove,
                    _ => edit.change.verb() != Verb::Add,
                };
                let edit = draft.find(&resource, takes_it_away);
                if let Some(edit) = edit {
                    let cause = match resource {
                        ResourceId::Group(_) => {
                            "the group has filled up, and making room would cut its traffic for a moment"
                        }
                        _ => "taking it away would cut traffic for a moment",
                    };
                    draft.crowded.insert(resource);
                    draft.keep(&edit, cause);
                    return true;
                }
            }
            let edit = match code {
                OVER_QUOTA => draft.find(&resource, |edit| overfills(edit, &merged.changeset, draft.snapshot, policy)),
                LIST_FULL => {
                    let shrinks = |edit: &Edit| matches!(edit.change.list_op(), Some(ListOp::Resize { before, after }) if after < before);
                    draft
                        .find(&resource, shrinks)
                        .or_else(|| draft.find(&resource, |edit| edit.change.verb() == Verb::Add))
                }
                _ if severity == Severity::Error => {
                    draft.find(&resource, |edit| rule.is_none() || edit.change.rule() == rule.as_ref())
                }
                _ => None,
            };
            if let Some(edit) = edit {
                draft.crowded.extend([OVER_QUOTA, LIST_FULL].contains(&code).then_some(resource));
                draft.skip(&edit, &message);
                return true;
            }
        }
        false
    }
}

/// Whether the edit adds to a part of its group that the edits together would take past the quota.
fn overfills(edit: &Edit, edits: &Changeset, snapshot: &Snapshot, policy: &Policy) -> bool {
    let Some((id, new)) = edit.change.rule_op().and_then(|(id, op)| Some((id, op.arrival()?))) else { return false };
    let after = edits.projected(snapshot);
    let (Some(was), Some(is)) = (snapshot.group(id), after.group(id)) else { return false };
    Family::BOTH.into_iter().any(|family| {
        let weight = |rule: &Rule| quota::used([rule].into_iter(), new.key.direction, family, snapshot);
        weight(new) > edit.change.before().map_or(0, |before| weight(&before.rule))
            && quota::used(is.plain_rules(), new.key.direction, family, snapshot)
                > quota::limit(was, snapshot, policy).rules
    })
}
