//! Staging the end of temporary rules and blocks, and putting it off.

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};

use super::{Stager, blocks};
use crate::engine::{Change, Landed, ReadSet};
use crate::model::{
    Acl, AclId, Dataset, EXPIRES_TAG, GroupId, LiveRule, Problem, RuleId, RuleKey, Snapshot, refuse, time,
};

/// A temporary rule or block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expiring {
    /// The ID finds the rule even after someone has given it other ports or another peer.
    Rule {
        group: GroupId,
        key: RuleKey,
        id: Option<RuleId>,
    },
    Block {
        acl: AclId,
        net: IpNet,
    },
}

impl Expiring {
    /// What the change has made temporary, or given another end.
    pub fn after(Landed { change, rule_id }: &Landed) -> Option<Self> {
        change.expiry()?;
        match change {
            Change::Rule(change) => {
                let id = rule_id.clone().or_else(|| change.op.before().map(|before| before.id.clone()));
                let id = id.filter(|id| id.aws_id().is_some());
                Some(Self::Rule { group: change.group.clone(), key: change.op.after()?.key.clone(), id })
            }
            Change::Acl(change) => Some(Self::Block { acl: change.acl.clone(), net: change.entry.net }),
            Change::Mark(change) => {
                let (_, block) = change.retimed_block()?;
                Some(Self::Block { acl: AclId::new(change.resource.as_str()), net: block.net })
            }
            Change::Group(_) | Change::List(_) | Change::Attachment(_) => None,
        }
    }

    /// What must be read to see when these end.
    pub fn read_set(all: &[Self]) -> ReadSet {
        let mut read_set = ReadSet::default();
        for expiring in all {
            match expiring {
                Self::Rule { group, .. } => read_set.add_id(group),
                Self::Block { .. } => read_set.need(Dataset::Acls),
            }
        }
        read_set
    }

    /// When it ends, going by its tag. `None` if it is gone or has become permanent.
    pub fn end_in(&self, snapshot: &Snapshot) -> Option<Timestamp> {
        match self {
            Self::Rule { group, .. } => {
                let rules = snapshot.group(group)?.live_rules().iter().filter(|live| self.is_rule(group, live));
                rules.filter_map(|live| live.rule.tags.expiry()).min()
            }
            Self::Block { acl, net } => snapshot.acl(acl)?.marked_block_of(*net)?.until,
        }
    }

    fn is_rule(&self, its_group: &GroupId, live: &LiveRule) -> bool {
        let Self::Rule { group, key, id } = self else { return false };
        group == its_group && (live.rule.key == *key || id.as_ref() == Some(&live.id))
    }
}

/// Removes every temporary rule and block whose time is up.
pub fn remove_all_overdue(stager: &mut Stager) -> Result<(), Problem> {
    let rules = remove_overdue_rules(stager, |_, _| true)?;
    let blocks = lift_overdue_blocks(stager, |_, _| true);
    if rules + blocks == 0 && unchecked_blocks(&stager.snapshot).is_none() {
        stager.note("Nothing is overdue".to_owned());
    }
    note_mistyped_tags(stager);
    Ok(())
}

/// Why an overdue block may have been missed.
pub fn unchecked_blocks(snapshot: &Snapshot) -> Option<String> {
    let cause = snapshot.acls.failure()?;
    Some(format!("sgtui could not look for overdue blocks, because it cannot read the network ACLs: {cause}"))
}

/// Removes those of `only` whose time is up.
pub fn remove_overdue(stager: &mut Stager, only: &[Expiring]) -> Result<(), Problem> {
    remove_overdue_rules(stager, |group, live| only.iter().any(|expiring| expiring.is_rule(group, live)))?;
    lift_overdue_blocks(stager, |acl, net| only.contains(&Expiring::Block { acl: acl.clone(), net }));
    Ok(())
}

/// Returns how many there are.
fn remove_overdue_rules(stager: &mut Stager, is_meant: impl Fn(&GroupId, &LiveRule) -> bool) -> Result<usize, Problem> {
    let mut overdue = Vec::new();
    for group in stager.snapshot().groups().filter(|group| stager.check_editable(&group.id).is_ok()) {
        for row in stager.rows(group) {
            if row.rule.is_overdue(stager.now()) && row.live.is_some_and(|live| is_meant(&group.id, live)) {
                overdue.push((group.id.clone(), row.id()));
            }
        }
    }
    for (group, row) in &overdue {
        stager.remove(group, row)?;
    }
    Ok(overdue.len())
}

/// Returns how many there are. A block whose extension is staged is not overdue.
fn lift_overdue_blocks(stager: &mut Stager, is_meant: impl Fn(&AclId, IpNet) -> bool) -> usize {
    let extensions = stager.changeset.only(|edit| is_retiming(&edit.change));
    let projected = extensions.projected(&stager.snapshot);
    let mut lifted = 0;
    for acl in own_acls(stager) {
        let as_staged = projected.acl(&acl.id).unwrap_or(&acl);
        for mark in as_staged.block_marks() {
            if mark.is_overdue(stager.now()) && is_meant(&acl.id, mark.net) {
                blocks::lift(stager, &acl, &mark);
                lifted += 1;
            }
        }
    }
    lifted
}

fn is_retiming(change: &Change) -> bool {
    matches!(change, Change::Mark(mark) if mark.retimed_block().is_some())
}

fn own_acls(stager: &Stager) -> Vec<Acl> {
    stager.snapshot.all_acls().iter().filter(|acl| !blocks::is_foreign(stager, acl)).cloned().collect()
}

fn note_mistyped_tags(stager: &mut Stager) {
    let snapshot = stager.snapshot();
    let mut notes = Vec::new();
    for group in snapshot.groups() {
        for rule in group.plain_rules() {
            if let Some(value) = rule.tags.unreadable_expiry() {
                notes.push(format!(
                    "{}: {} will never expire, because its tag {EXPIRES_TAG} is \"{value}\". Make that a time such \
                     as 2030-01-31T18:00:00Z",
                    snapshot.group_label(&group.id),
                    snapshot.rule_label(rule, &group.id)
                ));
            }
        }
    }
    for acl in snapshot.all_acls() {
        for key in acl.unreadable_block_marks() {
            notes
                .push(format!("{}: a block will never end by itself, because sgtui cannot read its tag {key}", acl.id));
        }
    }
    stager.notes.extend(notes);
}

/// Puts off the end by this long. What is overdue gets that long from now.
pub fn extend(stager: &mut Stager, expiring: &Expiring, by: SignedDuration) -> Result<(), Problem> {
    let Some(end) = expiring.end_in(&stager.changeset.projected(&stager.snapshot)) else {
        if expiring.end_in(&stager.snapshot).is_some() {
            refuse!(
                "you have staged ending this, or making it permanent. It is still in force. Unstage that edit first"
            );
        }
        refuse!("that is gone, or is no longer temporary")
    };
    let new_end = Some(time::to_the_second(time::after(end.max(stager.now()), by)));
    match expiring {
        Expiring::Rule { group, key, .. } => {
            let Some((row, rule)) = stager.find(group, key) else { refuse!("someone has changed that rule") };
            stager.update(group, &row, rule.tagged(rule.tags.expiring(new_end)))?;
        }
        Expiring::Block { acl, net } => {
            let Some(live) = stager.snapshot.acl(acl).cloned() else { refuse!("there is no network ACL {acl}") };
            blocks::prolong(stager, &live, *net, new_end);
        }
    }
    Ok(())
}
