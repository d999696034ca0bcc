//! Staging that touches many rows: swapping a peer, copying and expiring.

use std::collections::HashSet;

use super::Stager;
use crate::analysis::query::{Matcher, Naming, Query};
use crate::analysis::unknown;
use crate::engine::{Among, Origin, RowRef};
use crate::model::{GroupId, Known, Peer, PeerSpec, Problem, Rule, RuleKey, Snapshot, refuse};

/// Says so if the peer is a name that nothing here is known to have.
pub fn unknown_name(peer: &PeerSpec, snapshot: &Snapshot) -> Option<String> {
    let PeerSpec::Name(name) = peer else { return None };
    let is_unknown = snapshot.groups_called(name).is_empty()
        && snapshot.prefix_lists.is_read()
        && !snapshot.lists().any(|list| list.is_called(name));
    is_unknown.then(|| format!("no group or prefix list is called {name}"))
}

/// The rows, in any group that can be edited, whose peer is `old`.
pub fn rows_with_peer(stager: &Stager, old: &PeerSpec) -> Result<Vec<RowRef>, Problem> {
    let snapshot = stager.snapshot();
    // A name means one thing here, not a different group in each VPC.
    let named = match old {
        PeerSpec::Name(name) => {
            let list = snapshot.lists().find(|list| list.name.eq_ignore_ascii_case(name));
            Some(match list.filter(|_| snapshot.groups_called(name).is_empty()) {
                Some(list) => Peer::PrefixList(list.id.clone()),
                None => Peer::Group(stager.group_id(name)?),
            })
        }
        _ => None,
    };
    let mut found = Vec::new();
    for group in snapshot.groups_by_name().into_iter().filter(|group| stager.check_editable(&group.id).is_ok()) {
        let peer = named.clone().map_or_else(|| stager.names().resolve(old, group).map(|(peer, _)| peer), Ok)?;
        let uses = stager.rows(group).into_iter().filter(|row| row.result().is_some_and(|rule| rule.key.peer == peer));
        found.extend(uses.map(|row| (group.id.clone(), row.id())));
    }
    Ok(found)
}

/// Gives rows another peer, keeping their descriptions. Where that rule exists already, the row just goes.
pub fn replace(
    stager: &mut Stager,
    old: &PeerSpec,
    new: &PeerSpec,
    among: &Among,
    keep_old: bool,
) -> Result<(), Problem> {
    let rows = match among {
        Among::Rows(rows) => rows.clone(),
        Among::Matches(query) if query.spans_sites && unknown_name(old, stager.snapshot()).is_some() => Vec::new(),
        Among::Matches(query) => {
            let snapshot = stager.snapshot();
            let matcher = Matcher::new(query, snapshot, stager.policy(), stager.now(), Naming::Exact);
            matcher.check()?;
            let matches = |(group, row): &RowRef| {
                let found = snapshot.group(group).zip(stager.row(group, row));
                found.is_some_and(|(group, row)| matcher.within(group)(&row.candidate()))
            };
            rows_with_peer(stager, old)?.into_iter().filter(matches).collect()
        }
    };
    // Edits can trade rows as they are staged, so each rule is looked up by its identity when its turn comes.
    let keys = rows.iter().map(|(group, row)| Ok((group, stager.rule_in(group, row)?.key)));
    for (id, key) in keys.collect::<Result<Vec<_>, Problem>>()? {
        let (group, Some((row, old))) = (stager.check_editable(id)?, stager.find(id, &key)) else { continue };
        let (peer, peer_account) = stager
            .names()
            .resolve(new, group)
            .map_err(|problem| problem.at(stager.snapshot().group_label(&group.id)))?;
        if peer == key.peer {
            refuse!("the old and the new peer are both {peer}");
        }
        let new = Rule { key: RuleKey { peer, ..key.clone() }, peer_account, ..old };
        if !keep_old && stager.find(id, &new.key).is_none() {
            stager.update(id, &row, new)?;
            continue;
        }
        add_unless_there(stager, id, &new)?;
        if let Some((row, _)) = stager.find(id, &key).filter(|_| !keep_old) {
            stager.remove(id, &row)?;
        }
    }
    Ok(())
}

/// Copies rules, unless `to` has them. A rule that names its own group names the new one.
pub fn copy(stager: &mut Stager, rows: &[RowRef], to: &GroupId) -> Result<(), Problem> {
    let rules = rows.iter().map(|(from, row)| Ok((from, stager.rule_in(from, row)?)));
    for (from, mut rule) in rules.collect::<Result<Vec<_>, Problem>>()? {
        if rule.key.peer.group() == Some(from) {
            rule.key.peer = Peer::Group(to.clone());
        }
        add_unless_there(stager, to, &rule)?;
    }
    Ok(())
}

/// A rule that is there keeps its description, but must last as long as this one would.
pub(super) fn add_unless_there(stager: &mut Stager, group: &GroupId, rule: &Rule) -> Result<(), Problem> {
    let rule = rule.tagged(rule.tags.settable());
    stager.add(group, if stager.find(group, &rule.key).is_some() { rule.described("") } else { rule })
}

pub fn remove_overdue(stager: &mut Stager) -> Result<(), Problem> {
    let mut overdue = Vec::new();
    for group in stager.snapshot().groups().filter(|group| stager.check_editable(&group.id).is_ok()) {
        let rows = stager.rows(group).into_iter().filter(|row| row.live.is_some() && row.rule.is_overdue(stager.now()));
        overdue.extend(rows.map(|row| (group.id.clone(), row.id())));
    }
    if overdue.is_empty() {
        stager.note("No rule is overdue".to_owned());
    }
    overdue.iter().try_for_each(|(group, row)| stager.remove(group, row))
}

/// A rule that matches only through an entry of its list admits the list's other entries too, so it stays.
pub fn remove_matching(stager: &mut Stager, query: &Query) -> Result<(), Problem> {
    if query.is_empty() {
        refuse!("an empty query matches every rule; say which to remove");
    }
    let snapshot = stager.snapshot();
    let mut blanked = stager.snapshot().clone();
    for list in blanked.lists_mut().into_iter().flat_map(|lists| lists.values_mut()) {
        list.entries = Known::Read(Vec::new());
    }
    let [matcher, itself] =
        [snapshot, &blanked].map(|side| Matcher::new(query, side, stager.policy(), stager.now(), Naming::Exact));
    matcher.check()?;
    let mut going = Vec::new();
    let mut notes = Vec::new();
    for group in snapshot.groups_by_name() {
        let matches = matcher.within(group);
        let matches_itself = itself.within(group);
        let mut rows = HashSet::new();
        for row in stager.rows(group).iter().filter(|row| row.result().is_some() && matches(&row.candidate())) {
            let rule = || format!("{}: {}", snapshot.group_label(&group.id), snapshot.rule_label(row.rule, &group.id));
            match stager.check_editable(&group.id) {
                _ if !matches_itself(&row.candidate()) => notes.push(format!(
                    "{} is left, since it matches only through an entry of its list; see prefix-list remove",
                    rule()
                )),
                Err(problem) => notes.push(format!("{} is left: {problem}", rule())),
                Ok(_) => _ = rows.insert(row.id()),
            }
        }
        going.extend((!rows.is_empty()).then(|| (group.id.clone(), rows)));
    }
    if going.is_empty() && notes.is_empty() {
        notes.push("No rule matches".to_owned());
    } else if going.is_empty() && !query.spans_sites {
        refuse!("nothing can be removed, and the access stays open. {}", notes.join(". "));
    }
    notes.extend(
        unknown::entries(snapshot, |_| true).map(|unknown| format!("Rules were not matched by their lists: {unknown}")),
    );
    drop((matcher, itself));
    for note in notes {
        stager.note(note);
    }
    let origin = |rule: &Rule| if query.sweeps_up(&rule.key) { Origin::Swept } else { Origin::Asked };
    for (group, rows) in going.iter() {
        stager.succeed(group, rows, Vec::new(), origin);
    }
    Ok(())
}
