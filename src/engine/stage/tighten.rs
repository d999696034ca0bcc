//! Staging the removal of idle rules, and narrowing the others to what they were seen to admit.

use std::cmp::Reverse;

use super::Stager;
use super::bulk::add_unless_there;
use crate::analysis::flows::narrow::{NarrowedRule, Narrowing, RuleNarrower};
use crate::analysis::flows::{RuleVerdict, UsageAnalyzer};
use crate::analysis::quota;
use crate::engine::{EditOrigin, RowId};
use crate::model::{Direction, FOLLOWS_TAG, GroupId, LiveRule, Problem, Rule};

/// The edits that tighten one group.
#[derive(Default)]
struct Tightening {
    notes: Vec<String>,
    removed: Vec<RowId>,
    /// Each narrower rule, with the wide rule that it replaces.
    added: Vec<(NarrowedRule, Rule)>,
}

/// Refuses unless the flow logs cover `least_days`.
pub fn tighten(stager: &mut Stager, id: &GroupId, least_days: u16) -> Result<(), Problem> {
    let Tightening { notes, removed, mut added } = plan_tightening(stager, id, least_days)?;
    stager.notes.extend(notes);
    for row in &removed {
        stager.remove(id, row)?;
    }

    // Where two rules narrow to the same one, the description of the narrower of them fits it better.
    added.sort_by_key(|(_, old)| old.key.peer.net().map(|net| Reverse(net.prefix_len())));
    for (NarrowedRule { key, pins_public_address }, old) in added {
        if stager.find(id, &key).is_some_and(|(_, there)| is_permanent(&there)) {
            continue;
        }
        add_unless_there(stager, id, &Rule { key: key.clone(), ..old })?;
        if pins_public_address {
            stager.set_origin(id, &key, EditOrigin::Pinned);
        }
    }
    Ok(())
}

fn is_permanent(rule: &Rule) -> bool {
    rule.tags.expiry().is_none() && rule.tags.get(FOLLOWS_TAG).is_none()
}

fn plan_tightening(stager: &Stager, id: &GroupId, least_days: u16) -> Result<Tightening, Problem> {
    let group = stager.check_editable(id)?;
    let snapshot = stager.snapshot();
    let name = snapshot.group_label(id);
    let refusal = |cause: String| Problem::new(format!("{name} cannot be tightened: {cause}"));
    let staged = stager.changeset().projected(snapshot);
    let analyzer = UsageAnalyzer::with_min_days(
        least_days,
        snapshot,
        &staged,
        stager.review_context().evidence_or_why()?,
        stager.now(),
    );
    let window = analyzer.window(group).map_err(refusal)?;
    let narrow = RuleNarrower::new(&analyzer, group).map_err(refusal)?;
    let verdicts = analyzer.verdicts(&[group]);

    let mut tightening =
        Tightening { notes: vec![format!("{name}: the flow logs cover {window}")], ..Tightening::default() };
    // The narrower rules go in before the wide ones go out.
    let limit = quota::limit(group, snapshot, stager.review_context()).rules;
    let mut room = Direction::BOTH.map(|direction| {
        let used = quota::fullest(group.plain_rules(), direction, snapshot);
        limit.saturating_sub(used) as usize
    });
    for live in group.live_rules() {
        let Some(usage) = verdicts.of(id, &live.id) else { continue };
        let narrower = match narrow.rule(&live.id, &live.rule.key) {
            Narrowing::None if usage.verdict == RuleVerdict::Used => continue,
            Narrowing::None => Ok(Vec::new()),
            Narrowing::Unsafe(reason) => Err(reason),
            Narrowing::To(narrower) => Ok(narrower),
        };

        let room = &mut room[live.rule.key.direction as usize];
        let obstacle = usage.reason().or(why_left_alone(stager, id, live).map(str::to_owned));
        let reason = match (obstacle, narrower) {
            (Some(reason), _) | (None, Err(reason)) => reason,
            (None, Ok(narrower)) if narrower.len() > *room => "narrower rules would not fit the quota".to_owned(),
            (None, Ok(narrower)) => {
                *room -= narrower.len();
                let label = snapshot.rule_label(&live.rule, id);
                tightening.notes.push(if narrower.is_empty() {
                    format!("{label} goes: it allowed no traffic in that time")
                } else {
                    format!("{label} is narrowed to the traffic that was seen")
                });
                tightening.removed.push(RowId::Live(live.id.clone()));
                tightening.added.extend(narrower.into_iter().map(|new| (new, live.rule.clone())));
                continue;
            }
        };

        let label = snapshot.rule_label(&live.rule, id);
        if stager.find(id, &live.rule.key).is_none() {
            tightening.notes.push(format!("the removal of {label} is staged already"));
        } else {
            tightening.notes.push(format!("{label} stays: {reason}"));
        }
    }
    Ok(tightening)
}

/// Why the rule must not be tightened, if something other than its traffic decides about it.
fn why_left_alone(stager: &Stager, group: &GroupId, live: &LiveRule) -> Option<&'static str> {
    if live.rule.tags.expiry().is_some() {
        Some("it is temporary")
    } else if live.rule.tags.get(FOLLOWS_TAG).is_some() {
        Some("follow keeps it up to date")
    } else if live.rule.automation().is_some() {
        Some("a controller manages it")
    } else if stager.row(group, &RowId::Live(live.id.clone())).is_some_and(|row| row.edit.is_some()) {
        Some("an edit of it is staged already")
    } else {
        None
    }
}
