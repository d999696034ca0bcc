//! The middle pane: one group's rules, the matches across all groups, or all the rules that apply to an instance.

use std::collections::BTreeSet;
use std::sync::Arc;

use ratatui::layout::Rect;

use super::search::SectionedRows;
use super::{Browse, BrowsePane};
use crate::analysis::ownership::NextApply;
use crate::analysis::{exposure, quota};
use crate::commands::table::{Column, Width};
use crate::engine::{ChangeVerb, RowRef, RowStatus, RuleRow, rows};
use crate::model::text::{count, some_of};
use crate::model::{Direction, Family, Group, Interface, LiveRule, Rule, time};
use crate::present::{self, Line, Tone, edits, line, name, plain};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::fit;
use crate::tui::keymap::Action;
use crate::tui::layout::{inside, split_top};
use crate::tui::state::AppState;
use crate::tui::table::{CursorStyle, SortOrder, TableContent};

const COLUMNS: [Column; 9] = [
    Column("", Width::Whole),
    Column("GROUP", Width::Name),
    Column("TRAFFIC", Width::Whole),
    Column("", Width::Spare),
    Column("PEER", Width::Name),
    Column("SEEN", Width::Whole),
    Column("DESCRIPTION", Width::Text),
    Column("", Width::Aside),
    Column("ID", Width::Spare),
];
const GROUP: usize = 1;
const TRAFFIC: usize = 2;
const PEER: usize = 4;
const DESCRIPTION: usize = 6;

/// The columns that the sort key goes through.
pub fn sorted_by(browse: &Browse) -> &'static [usize] {
    if browse.shows_matches() { &[TRAFFIC, PEER, DESCRIPTION, GROUP] } else { &[TRAFFIC, PEER, DESCRIPTION] }
}

/// The pane's rows, in an inbound and an outbound section. Inbound comes first in any order, because nearly every
/// group lets everything out, and that matches most searches.
pub fn arranged(mut rows: Vec<(&Group, RuleRow)>, order: SortOrder) -> SectionedRows<RowRef> {
    match order.column {
        Some(TRAFFIC) => rows.sort_by_key(|(_, row)| row.rule.key.traffic),
        Some(PEER) => rows.sort_by_key(|(_, row)| &row.rule.key.peer),
        Some(DESCRIPTION) => rows.sort_by_cached_key(|(_, row)| row.rule.description_text().to_lowercase()),
        _ => {}
    }
    if order.is_reversed {
        rows.reverse();
    }
    rows.sort_by_key(|(_, row)| row.rule.key.direction);
    let inbound = rows.partition_point(|(_, row)| row.rule.key.direction == Direction::In);
    let keys = rows.into_iter().map(|(group, row)| (group.id.clone(), row.id())).collect();
    SectionedRows { keys: Arc::new(keys), sections: vec![0, inbound] }
}

/// The width of a pane that shows the traffic and the address of each rule whole. Only IPv6 can need more than usual.
pub fn least_width(browse: &Browse, app: &AppState) -> u16 {
    /// The borders, the padding, the sign and the gaps.
    const FRAME: usize = 7;
    /// Among many matches, only the first are looked at, so that a key press stays quick.
    const MOST_MATCHES: usize = 100;
    let shown: Vec<&Rule> = match browse.group_in(app) {
        Some(group) if !browse.shows_matches() => {
            let staged = app.changeset.of(&group.id).iter().filter_map(|edit| edit.change.after());
            group.plain_rules().chain(staged).collect()
        }
        _ => browse
            .rules
            .rows()
            .iter()
            .take(MOST_MATCHES)
            .filter_map(|row| app.find(row))
            .map(|(_, row)| row.rule)
            .collect(),
    };
    let addresses = shown.iter().filter_map(|rule| rule.key.peer.net()).filter(|net| Family::of(net) == Family::V6);
    let Some(address) = addresses.map(|net| net.to_string().len()).max() else { return 0 };
    let traffic = shown.iter().map(|rule| rule.key.traffic.to_string().len()).max().unwrap_or_default();
    u16::try_from(FRAME + traffic.max("TRAFFIC".len()) + address).unwrap_or(u16::MAX)
}

/// The areas of the line about an instance and of the table. The first is empty unless an instance is shown.
pub fn areas(browse: &Browse, area: Rect) -> (Rect, Rect) {
    let about_height = if browse.shown_interfaces().is_empty() { 0 } else { 1 };
    split_top(inside(area), about_height)
}

pub fn draw(browse: &Browse, canvas: &mut Canvas, area: Rect) {
    let app = canvas.app;
    let focus = FocusState::of(BrowsePane::Rules, browse.pane);
    let (about_area, table_area) = areas(browse, area);
    canvas.panel(area, title(browse, app), focus);

    let about = about_interfaces(browse.shown_interfaces(), app);
    canvas.row(about_area, 0, &fit::fit_line(&about, about_area.width.into(), app));

    let has_only_header = browse.rules.height() == 1;
    if has_only_header {
        if !app.snapshot.groups.is_empty() {
            let why = if browse.shows_matches() { "No rule matches." } else { "The rules are not read yet." };
            canvas.row(table_area, 0, &line(Tone::Dim, why));
        }
        return;
    }

    let cells = |row: &RowRef| match app.find(row) {
        Some((group, row)) => cells(browse, app, group, &row),
        None => vec![Line::default(); COLUMNS.len()],
    };
    let cursor = if focus.is_focused() { CursorStyle::Focused } else { CursorStyle::Hidden };
    let heading = |section| heading(browse, app, Direction::BOTH[section]);
    browse.rules.draw(canvas, TableContent { columns: &COLUMNS, cells: &cells, heading: &heading, cursor });
}

fn title(browse: &Browse, app: &AppState) -> Line {
    let query = &browse.query_text;
    let search = if query.is_empty() { Line::default() } else { line(Tone::Accent, format!("  /{query}")) };

    if let Some(interface) = browse.shown_interfaces().first() {
        let holder = name(Tone::Strong, app.snapshot.holder_of(interface));
        return line(Tone::Strong, "Rules that apply to ").then(holder).then(search);
    }
    if let Some(matches) = browse.shown_matches() {
        let rules = count(browse.rules.rows().len(), "rule");
        let groups = count(matches.by_group.len(), "group");
        let remark = if matches.is_guess { "  by similar names" } else { "" };
        return line(Tone::Strong, format!("{rules} in {groups}")).then(search).and(Tone::Dim, remark);
    }

    let Some(group) = browse.group_in(app) else { return line(Tone::Strong, "Rules") };
    let id = if group.id.is_staged() { "new" } else { group.id.as_str() };
    name(Tone::Strong, app.snapshot.group_label(&group.id)).then(search).and(Tone::Dim, format!("  {id}"))
}

fn about_interfaces(interfaces: &[Interface], app: &AppState) -> Line {
    let group_sets: BTreeSet<_> = interfaces.iter().map(|eni| BTreeSet::from_iter(&eni.groups)).collect();
    if group_sets.len() > 1 {
        let key = app.keymap.key(Action::Instances);
        let warning = format!("Its {} interfaces have different groups. Press {key} to pick one.", interfaces.len());
        return line(Tone::Warning, warning);
    }

    let groups = count(group_sets.first().map_or(0, BTreeSet::len), "group");
    let [only] = interfaces else {
        return plain(format!("The same {groups} on {}", count(interfaces.len(), "interface")));
    };
    let public = some_of(only.public_addresses.iter().map(|address| format!("  public {address}")), 1);
    let id = only.instance.as_deref().unwrap_or(only.id.as_str());
    plain(format!("{groups} on {}", some_of(&only.addresses, 1)))
        .and(Tone::Warning, public)
        .and(Tone::Dim, format!("  {id}"))
}

/// A direction's heading, with the number of matches or with the group's use of its quota.
fn heading(browse: &Browse, app: &AppState, direction: Direction) -> Line {
    let title = line(Tone::Strong, direction.pick("Inbound", "Outbound"));
    if let Some(matches) = browse.shown_matches() {
        let inbound = matches.rows.sections.last().copied().unwrap_or_default();
        let outbound = matches.rows.keys.len() - inbound;
        return title.and(Tone::Dim, format!(" {}", direction.pick(inbound, outbound)));
    }
    match browse.group_in(app) {
        Some(group) => title.then(quota_use(app, group, direction)),
        None => title,
    }
}

/// How full one direction of a group will be once the staged edits are applied.
fn quota_use(app: &AppState, group: &Group, direction: Direction) -> Line {
    let rows = rows(group, app.changeset.of(&group.id));
    let mut rules = rows.iter().filter_map(RuleRow::result);
    let used = quota::fullest(rules.clone(), direction, &app.snapshot);
    let limit = quota::limit(group, &app.snapshot, &app.review_context);

    let assumed = if limit.is_known { "" } else { " assumed" };
    let figures = format!(" {used}/{}{assumed}", limit.rules);
    let percent_used = u64::from(used) * 100 / u64::from(limit.rules.max(1));
    let fullness = if used > limit.rules {
        line(Tone::Danger, figures + " over the quota")
    } else if percent_used >= 90 {
        line(Tone::Warning, figures + " nearly full")
    } else {
        line(Tone::Dim, figures)
    };

    let has_list = rules.any(|rule| rule.key.direction == direction && rule.key.peer.prefix_list().is_some());
    if has_list { fullness.and(Tone::Dim, "  with room for all prefix list entries") } else { fullness }
}

/// One cell for each of [`COLUMNS`].
fn cells(browse: &Browse, app: &AppState, group: &Group, row: &RuleRow) -> Vec<Line> {
    let rule = row.rule;
    let snapshot = &*app.snapshot;
    let is_risky = row.result().is_some() && exposure::is_risky(&rule.key, snapshot, &app.review_context);
    let (tone, sign) = match row.status() {
        _ if is_in_conflict(app, row) => (Tone::Danger, line(Tone::Danger, "×")),
        RowStatus::Unchanged => (Tone::Plain, line(Tone::Danger, if is_risky { "!" } else { " " })),
        RowStatus::Added => (Tone::Added, edits::sign(ChangeVerb::Add)),
        RowStatus::Changed => (Tone::Changed, edits::sign(ChangeVerb::Change)),
        RowStatus::Removed => (Tone::Removed, edits::sign(ChangeVerb::Remove)),
    };

    let mut peer = present::peer(rule, &group.id, snapshot);
    if is_risky {
        peer = peer.in_tone(Tone::Danger);
    } else if tone != Tone::Plain {
        peer = peer.in_tone(tone);
    }

    let mut state = rule_state(app, group, row);
    // The sign of an edit has taken the place of this mark in the first column.
    if is_risky && row.edit.is_some() {
        state = state.and(Tone::Danger, "!");
    }

    let group_name = if browse.shows_matches() { name(tone, snapshot.group_label(&group.id)) } else { Line::default() };
    let traffic = line(tone, rule.key.traffic.to_string());
    let service = line(Tone::Dim, rule.key.traffic.common_name().unwrap_or_default());
    let seen = app.use_of(group, row).map(|usage| present::flows::seen(usage, app.now)).unwrap_or_default();
    let description = line(tone, rule.description_text());
    let id = line(Tone::Dim, row.live.and_then(|live| live.id.aws_id()).unwrap_or_default());
    vec![sign, group_name, traffic, service, peer, seen, description, state, id]
}

fn is_in_conflict(app: &AppState, row: &RuleRow) -> bool {
    let Some(edit) = row.edit else { return false };
    app.conflicts.iter().any(|conflict| conflict.edit.id() == edit.id())
}

/// The time that a temporary rule has left, or a warning that the rule is overdue, stale or not in its group's code.
fn rule_state(app: &AppState, group: &Group, row: &RuleRow) -> Line {
    let is_stale = |live: &LiveRule| live.rule.key == row.rule.key && app.snapshot.is_stale(live);
    match row.rule.tags.expiry() {
        Some(expiry) if expiry <= app.now => line(Tone::Danger, "overdue"),
        Some(expiry) => line(Tone::Warning, time::time_left(expiry, app.now)),
        None if row.live.is_some_and(is_stale) => line(Tone::Warning, "stale"),
        None if app.outlook_of(group, row).is_some_and(|outlook| outlook.is_hand_made()) => {
            line(Tone::Warning, "hand-made")
        }
        None if app.outlook_of(group, row).is_some_and(|outlook| outlook.next_apply != NextApply::Keeps) => {
            line(Tone::Warning, "unlike code")
        }
        None => Line::default(),
    }
}
