//! Staging that touches many rows: swapping a peer, copying, and removing what a query matches.

use std::collections::HashSet;

use ipnet::IpNet;

use super::Stager;
use crate::analysis::query::{Matcher, NameMatching, Query};
use crate::analysis::unknown;
use crate::engine::{EditOrigin, ReplaceScope, RowId, RowRef};
use crate::model::text::some_of;
use crate::model::{GroupId, Known, Peer, PeerSpec, Problem, Rule, RuleKey, Snapshot, refuse};

/// A note for the user, if the peer is a name that no group or prefix list here is known to have.
pub fn unknown_name(peer: &PeerSpec, snapshot: &Snapshot) -> Option<String> {
    let PeerSpec::Name(name) = peer else { return None };
    let is_unknown = snapshot.groups_called(name).is_empty()
        && snapshot.prefix_lists.is_read()
        && !snapshot.lists().any(|list| list.is_called(name));
    is_unknown.then(|| format!("no group or prefix list is called {name}"))
}

/// The rows, in any group that can be edited, whose peer is `old`.
pub fn rows_with_peer(stager: &Stager, old: &PeerSpec) -> Result<Vec<RowRef>, Problem> {
    // A name means one thing here, not a different group in each VPC.
    let named = match old {
        PeerSpec::Name(name) => Some(peer_called(stager, name)?),
        _ => None,
    };

    let mut found = Vec::new();
    for group in stager.snapshot().groups_by_name() {
        if stager.check_editable(&group.id).is_err() {
            continue;
        }
        let peer = match &named {
            Some(peer) => peer.clone(),
            None => stager.names().resolve(old, group)?.0,
        };
        for row in stager.rows(group) {
            if row.result().is_some_and(|rule| rule.key.peer == peer) {
                found.push((group.id.clone(), row.id()));
            }
        }
    }
    Ok(found)
}

/// The group with this name, or else the prefix list.
fn peer_called(stager: &Stager, name: &str) -> Result<Peer, Problem> {
    let snapshot = stager.snapshot();
    if let Some(list) = snapshot.lists().find(|list| list.name.eq_ignore_ascii_case(name))
        && snapshot.groups_called(name).is_empty()
    {
        return Ok(Peer::PrefixList(list.id.clone()));
    }
    stager.group_id(name).map(Peer::Group)
}

/// The rows whose peer is `old` and that match the query.
fn matching_rows_with_peer(stager: &Stager, old: &PeerSpec, query: &Query) -> Result<Vec<RowRef>, Problem> {
    let snapshot = stager.snapshot();
    if query.spans_sites && unknown_name(old, snapshot).is_some() {
        return Ok(Vec::new());
    }
    let matcher = Matcher::new(query, snapshot, stager.review_context(), stager.now(), NameMatching::Exact);
    matcher.check()?;

    let mut rows = rows_with_peer(stager, old)?;
    rows.retain(|(id, row)| {
        let Some(group) = snapshot.group(id) else { return false };
        let Some(row) = stager.row(id, row) else { return false };
        let matches = matcher.within(group);
        matches(&row.as_query_candidate())
    });
    Ok(rows)
}

/// The rule in each row, with the ID of its group.
fn rules_in<'r>(stager: &Stager, rows: &'r [RowRef]) -> Result<Vec<(&'r GroupId, Rule)>, Problem> {
    let mut rules = Vec::new();
    for (group, row) in rows {
        rules.push((group, stager.rule_in(group, row)?));
    }
    Ok(rules)
}

/// What becomes of the old peer's rules and list entries when the peer is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldPeer {
    Keep,
    Remove,
}

/// Gives rows another peer, keeping their descriptions. Where that rule exists already, the row just goes.
pub fn replace(
    stager: &mut Stager,
    old: &PeerSpec,
    new: &PeerSpec,
    among: &ReplaceScope,
    old_peer: OldPeer,
) -> Result<(), Problem> {
    let rows = match among {
        ReplaceScope::Rows(rows) => rows.clone(),
        ReplaceScope::Matches(query) => matching_rows_with_peer(stager, old, query)?,
    };

    // Edits can trade rows as they are staged, so each rule is looked up by its identity when its turn comes.
    for (id, Rule { key, .. }) in rules_in(stager, &rows)? {
        let group = stager.check_editable(id)?;
        let Some((row, old_rule)) = stager.find(id, &key) else { continue };
        let resolved = stager.names().resolve(new, group);
        let (peer, peer_account) = resolved.map_err(|problem| problem.at(stager.snapshot().group_label(id)))?;
        if peer == key.peer {
            refuse!("the old and the new peer are both {peer}");
        }

        let new_rule = Rule { key: RuleKey { peer, ..key.clone() }, peer_account, ..old_rule };
        if old_peer == OldPeer::Remove && stager.find(id, &new_rule.key).is_none() {
            stager.update(id, &row, new_rule)?;
            continue;
        }
        add_unless_there(stager, id, &new_rule)?;
        if old_peer == OldPeer::Remove
            && let Some((row, _)) = stager.find(id, &key)
        {
            stager.remove(id, &row)?;
        }
    }
    Ok(())
}

/// Names the rules and entries for a part of the `old` range. They go on allowing addresses that the user has given up.
pub fn note_parts_that_stay(stager: &mut Stager, old: IpNet, new: Option<IpNet>) {
    let stays = |net: &IpNet| *net != old && old.contains(net) && new.is_none_or(|new| !new.contains(net));
    let after = stager.changeset.projected(stager.snapshot());
    let mut parts = Vec::new();
    for group in after.groups_by_name() {
        for rule in group.plain_rules().filter(|rule| rule.key.peer.net().as_ref().is_some_and(stays)) {
            parts.push(format!("the rule {} of {}", after.rule_label(rule, &group.id), after.group_label(&group.id)));
        }
    }
    for list in after.lists() {
        let nets = list.nets().iter().filter(|net| stays(net));
        parts.extend(nets.map(|net| format!("the entry {net} of the prefix list {}", list.name)));
    }
    if !parts.is_empty() {
        stager.note(format!("A part of {old} is still allowed, and is NOT changed: {}", some_of(parts, 20)));
    }
}

/// Names the groups that have the `old` range and cannot be edited, such as those that another account shares.
pub fn note_groups_left_out(stager: &mut Stager, old: IpNet) {
    let snapshot = stager.snapshot();
    let mut notes = Vec::new();
    for group in snapshot.groups_by_name() {
        let has_range = group.plain_rules().any(|rule| rule.key.peer.net() == Some(old));
        if has_range && let Err(cause) = stager.check_editable(&group.id) {
            notes.push(format!("{} also has {old}, and is NOT changed: {cause}", snapshot.group_label(&group.id)));
        }
    }
    for note in notes {
        stager.note(note);
    }
}

/// Copies rules, unless `to` has them. A rule that names its own group names the new one.
pub fn copy(stager: &mut Stager, rows: &[RowRef], to: &GroupId) -> Result<(), Problem> {
    for (from, mut rule) in rules_in(stager, rows)? {
        if rule.key.peer.group() == Some(from) {
            rule.key.peer = Peer::Group(to.clone());
        }
        add_unless_there(stager, to, &rule)?;
    }
    Ok(())
}

/// A rule that is there keeps its description, but must last as long as this one would.
pub(super) fn add_unless_there(stager: &mut Stager, group: &GroupId, rule: &Rule) -> Result<(), Problem> {
    let mut rule = rule.tagged(rule.tags.without_owners());
    if stager.find(group, &rule.key).is_some() {
        rule.description = None;
    }
    stager.add(group, rule)
}

/// Removes the rules that match the query, and names those that match but have to stay.
pub fn remove_matching(stager: &mut Stager, query: &Query) -> Result<(), Problem> {
    if query.is_empty() {
        refuse!("an empty query would match every rule. Say which rules to remove");
    }
    let QueryMatches { removable, mut notes } = find_matches(stager, query)?;
    notes.extend(query.entries_found(stager.snapshot()));
    if removable.is_empty() && notes.is_empty() {
        notes.push("No rule matches".to_owned());
        stager.note_if_a_colleague_removed_rules(query.only_group());
    } else if removable.is_empty() && !query.spans_sites {
        refuse!("no matching rule can be removed, so the access stays open. {}", notes.join(". "));
    }
    if let Some(unknown) = unknown::entries(stager.snapshot(), |_| true) {
        notes.push(format!("sgtui could not search inside every prefix list, because {unknown}"));
    }
    stager.notes.extend(notes);

    let origin =
        |rule: &Rule| if query.matches_by_wider_peer(&rule.key) { EditOrigin::Swept } else { EditOrigin::Asked };
    for (group, rows) in &removable {
        stager.replace_rows(group, rows, Vec::new(), origin);
    }
    Ok(())
}

/// The rules that match a query.
#[derive(Default)]
struct QueryMatches {
    removable: Vec<(GroupId, HashSet<RowId>)>,
    /// One for each rule that matches but has to stay.
    notes: Vec<String>,
}

fn find_matches(stager: &Stager, query: &Query) -> Result<QueryMatches, Problem> {
    let snapshot = stager.snapshot();
    let matcher = Matcher::new(query, snapshot, stager.review_context(), stager.now(), NameMatching::Exact);
    matcher.check()?;
    // A rule that matches only through an entry of its list admits the list's other entries too, so it stays.
    let emptied = with_empty_lists(snapshot);
    let direct_matcher = Matcher::new(query, &emptied, stager.review_context(), stager.now(), NameMatching::Exact);

    let mut found = QueryMatches::default();
    for group in snapshot.groups_by_name() {
        let matches = matcher.within(group);
        let matches_directly = direct_matcher.within(group);
        let mut rows = HashSet::new();
        for row in stager.rows(group) {
            if row.result().is_none() || !matches(&row.as_query_candidate()) {
                continue;
            }
            let label = || format!("{}: {}", snapshot.group_label(&group.id), snapshot.rule_label(row.rule, &group.id));
            if !matches_directly(&row.as_query_candidate()) {
                found.notes.push(format!(
                    "{} stays, because only an entry of its prefix list matches. To remove the entry, use \
                     prefix-list remove",
                    label()
                ));
            } else if let Err(problem) = stager.check_editable(&group.id) {
                found.notes.push(format!("{} stays: {problem}", label()));
            } else {
                rows.insert(row.id());
            }
        }
        if !rows.is_empty() {
            found.removable.push((group.id.clone(), rows));
        }
    }
    Ok(found)
}

fn with_empty_lists(snapshot: &Snapshot) -> Snapshot {
    let mut emptied = snapshot.clone();
    if let Some(lists) = emptied.lists_mut() {
        for list in lists.values_mut() {
            list.entries = Known::Read(Vec::new());
            list.descriptions.clear();
        }
    }
    emptied
}
