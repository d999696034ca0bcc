//! Staging the removal of idle rules, and narrowing the others to what they were seen to admit.

use std::cmp::Reverse;

use jiff::SignedDuration;

use super::Stager;
use super::bulk::add_unless_there;
use crate::analysis::flows::{Judge, Verdict, denied, narrow};
use crate::analysis::quota;
use crate::engine::RowId;
use crate::model::text::count;
use crate::model::{Direction, FOLLOWS_TAG, GroupId, LiveRule, Problem, Rule, refuse};

/// Something else decides about such a rule.
fn keeper_of(rule: &Rule) -> Option<&'static str> {
    let marks = [
        (rule.tags.expiry().is_some(), "it is temporary"),
        (rule.tags.get(FOLLOWS_TAG).is_some(), "it follows a source"),
        (rule.automation().is_some(), "a controller manages it"),
    ];
    marks.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why)
}

pub fn tighten(stager: &mut Stager, id: &GroupId, least_days: u16) -> Result<(), Problem> {
    let (group, snapshot, evidence) =
        (stager.check_editable(id)?, stager.snapshot(), stager.policy().evidence_or_why()?);
    let (judge, name) = (Judge::new(snapshot, evidence), snapshot.group_label(id));
    let seen = judge.verdicts(&[group]).0.remove(id).unwrap_or_default();
    let window = match (seen.window, &seen.unobserved) {
        (_, Some(interface)) => {
            refuse!("{name}: the logs show nothing of what {interface} accepted; load those, or wait for them")
        }
        (None, None) => refuse!("{name} is on no interface that is known, so there is no evidence"),
        // Logs of seven days begin and end some minutes inside them.
        (Some(window), _)
            if window.length + SignedDuration::from_hours(1)
                < SignedDuration::from_hours(24 * i64::from(least_days)) =>
        {
            refuse!(
                "{name}: the evidence is of {window}, and that is short of {}; load more, or lower --min-days",
                count(least_days.into(), "day")
            )
        }
        (Some(window), _) => window,
    };
    let (flows, denials) =
        (narrow::flows(&judge, group), denied::denials(snapshot, evidence, Some(id)).map_err(Problem::new)?);
    let (mut notes, mut going, mut coming) =
        (vec![format!("{name}: the evidence is of {window}")], Vec::new(), Vec::new());
    // The narrower rules go in before the wide ones go out.
    let limit = quota::limit(group, snapshot, stager.policy()).rules;
    let mut room =
        Direction::BOTH.map(|way| limit.saturating_sub(quota::fullest(group.plain_rules(), way, snapshot)) as usize);
    for (live @ LiveRule { rule, .. }, usage) in
        group.live_rules().iter().filter_map(|live| Some((live, seen.rules.get(&live.id)?)))
    {
        let narrower = flows.get(&live.id).and_then(|flows| narrow::narrowed(&rule.key, flows));
        let is_edited = stager.row(id, &RowId::Live(live.id.clone())).is_some_and(|row| row.edit.is_some());
        let is_wanted = usage.verdict == Verdict::Idle && denials.iter().any(|denial| denial.is_for(&rule.key));
        let (room, needed) = (&mut room[rule.key.direction as usize], narrower.as_ref().map_or(0, Vec::len));
        let obstacle = keeper_of(rule)
            .or(is_edited.then_some("it has a staged edit"))
            .or(is_wanted.then_some("its traffic was rejected, so it may be new"))
            .or((needed > *room).then_some("narrower rules would not fit the quota"));
        match usage.doubt.as_deref().or(obstacle) {
            _ if usage.verdict == Verdict::Used && narrower.is_none() => {}
            Some(why) => notes.push(format!("{} stays: {why}", snapshot.rule_label(rule, id))),
            None => {
                *room -= needed;
                going.push(RowId::Live(live.id.clone()));
                coming.extend(narrower.into_iter().flatten().map(|key| {
                    (rule.key.peer.net().map(|net| Reverse(net.prefix_len())), Rule { key, ..rule.clone() })
                }));
            }
        }
    }
    notes.into_iter().for_each(|note| stager.note(note));
    going.iter().try_for_each(|row| stager.remove(id, row))?;
    // Where two rules come to the same, the narrower one has the truer description.
    coming.sort_by_key(|(breadth, _)| *breadth);
    coming.iter().try_for_each(|(_, rule)| match stager.find(id, &rule.key) {
        Some((_, there)) if there.tags.expiry().is_none() => Ok(()),
        _ => add_unless_there(stager, id, rule),
    })
}
