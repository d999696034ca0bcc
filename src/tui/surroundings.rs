//! The third pane: a group's details, interfaces, neighbours, traffic, findings and last run.

use std::cmp::Reverse;
use std::collections::HashSet;

use ratatui::layout::Rect;

use crate::analysis::audit;
use crate::model::text::some_of;
use crate::model::{Direction, Group, Interface, time};
use crate::present::neighbours::Neighbour;
use crate::present::{self, Line, Tone, edits, fact, flows, line, name, plain};
use crate::tui::canvas::{Canvas, FocusState};
use crate::tui::document::wrapped;
use crate::tui::fit;
use crate::tui::state::AppState;

/// More than a pane can show.
const MOST_ITEMS: usize = 60;
const TOP_PEERS: usize = 5;

struct SidePaneSection {
    title: Line,
    rows: Vec<Line>,
}

/// Makes the pane's sections.
struct SidePane<'a> {
    app: &'a AppState,
    width: u16,
}

/// A name, with a remark that stands at the right edge.
struct RemarkedName {
    name: Line,
    remark: Line,
}

/// `neighbours` holds those that call the group and those that it calls, if the caller has worked them out.
pub fn draw(canvas: &mut Canvas, area: Rect, group: &Group, neighbours: Option<[Vec<Neighbour>; 2]>) {
    let app = canvas.app;
    let inner = canvas.panel(area, name(Tone::Strong, app.snapshot.group_label(&group.id)), FocusState::Unfocused);
    if inner.is_empty() {
        return;
    }

    let pane = SidePane { app, width: inner.width };
    let mut sections = vec![pane.about(group), pane.interfaces(group)];
    if let Some([callers, called]) = neighbours {
        sections.push(pane.neighbours("Who can reach it", callers));
        sections.push(pane.neighbours("What it can reach", called));
    }
    if let Some(traffic) = pane.traffic(group) {
        sections.push(traffic);
    }
    sections.push(pane.findings(group));
    sections.push(pane.last_change(group));

    canvas.rows(inner, &stack(sections, inner.height.into()));
}

/// Puts the sections below each other, and cuts the longest ones so that all fit the height.
fn stack(sections: Vec<SidePaneSection>, height: usize) -> Vec<Line> {
    // Every section but the first starts with a blank row and its title.
    let room = height.saturating_sub(2 * (sections.len() - 1));
    let needs: Vec<usize> = sections.iter().map(|section| section.rows.len()).collect();

    let mut rows = Vec::new();
    for (mut section, share) in sections.into_iter().zip(fit::shares(&needs, room)) {
        if section.title.width() > 0 {
            rows.push(Line::default());
            rows.push(section.title);
        }
        if section.rows.len() > share {
            section.rows.truncate(share);
            if let Some(last) = section.rows.last_mut() {
                *last = line(Tone::Dim, "…");
            }
        }
        rows.extend(section.rows);
    }
    rows
}

impl SidePaneSection {
    /// `total` counts all the items, of which the rows may show only the first. The title leaves out a total of zero.
    fn new(title: &str, total: usize, mut rows: Vec<Line>, if_none: &str) -> Self {
        let mut title = line(Tone::Strong, title);
        if total > 0 {
            title = title.and(Tone::Dim, format!(" {total}"));
        }
        if rows.is_empty() {
            rows.push(line(Tone::Dim, if_none));
        }
        Self { title, rows }
    }
}

impl SidePane<'_> {
    /// Lays out the names on the left and their remarks on the right.
    fn two_columns(&self, items: &[RemarkedName]) -> Vec<Line> {
        let width = usize::from(self.width);
        let widest_remark = items.iter().map(|item| item.remark.width()).max().unwrap_or_default();
        let remark_width = widest_remark.min(width / 2);
        let name_width = width.saturating_sub(remark_width + 2);
        let names: Vec<_> = items.iter().map(|item| (&item.name, name_width)).collect();

        let mut rows = Vec::with_capacity(items.len());
        for (name, item) in fit::fit_column(&names, self.app).into_iter().zip(items) {
            let remark = fit::fit_line(&item.remark, remark_width, self.app);
            let padding = width.saturating_sub(name.width() + remark.width());
            rows.push(name.then(remark.indented(padding)));
        }
        rows
    }

    fn about(&self, group: &Group) -> SidePaneSection {
        SidePaneSection { title: Line::default(), rows: wrapped(&about_group(self.app, group), self.width) }
    }

    fn interfaces(&self, group: &Group) -> SidePaneSection {
        let found = self.app.snapshot.interfaces_of(&group.id);
        let if_none = if found.is_some() { "none" } else { "unknown" };
        let interfaces = found.unwrap_or_default();

        let mut items: Vec<_> =
            interfaces.iter().take(MOST_ITEMS).map(|interface| self.interface_item(interface)).collect();
        items.sort_by_cached_key(|item| (item.name.text(), item.remark.text()));
        SidePaneSection::new("Instances and interfaces", interfaces.len(), self.two_columns(&items), if_none)
    }

    fn interface_item(&self, interface: &Interface) -> RemarkedName {
        let address = match interface.public_addresses.first() {
            Some(public) => line(Tone::Warning, format!("public {public}")),
            None => line(Tone::Dim, some_of(interface.addresses.first(), 1)),
        };
        RemarkedName { name: name(Tone::Plain, self.app.snapshot.holder_of(interface)), remark: address }
    }

    fn neighbours(&self, title: &str, neighbours: Vec<Neighbour>) -> SidePaneSection {
        let items: Vec<_> = neighbours
            .into_iter()
            .take(MOST_ITEMS)
            .map(|neighbour| RemarkedName { name: neighbour.label, remark: line(Tone::Dim, neighbour.traffic) })
            .collect();
        SidePaneSection::new(title, 0, self.two_columns(&items), "nobody")
    }

    /// The peers with the most inbound flow records. A peer counts only under the rule that admitted most of them.
    fn traffic(&self, group: &Group) -> Option<SidePaneSection> {
        let usage_by_rule = self.app.verdicts.0.get(&group.id)?;
        let window = usage_by_rule.values().filter_map(|usage| usage.window).max_by_key(|window| window.hours)?;

        let inbound = group.live_rules().iter().filter(|live| live.rule.key.direction == Direction::In);
        let usages = inbound.filter_map(|live| usage_by_rule.get(&live.id));
        let mut peers: Vec<_> = usages.flat_map(|usage| usage.top_peers.iter().copied()).collect();
        peers.sort_by_key(|(peer, records)| (Reverse(*records), *peer));

        let mut seen = HashSet::new();
        let busiest = peers.into_iter().filter(|(peer, _)| seen.insert(*peer)).take(TOP_PEERS);
        let items: Vec<_> = flows::top_peers(busiest, &self.app.snapshot)
            .into_iter()
            .map(|(peer, records)| RemarkedName { name: plain(peer), remark: line(Tone::Dim, records) })
            .collect();
        let title = format!("Busiest clients in {}", window.length_text());
        Some(SidePaneSection::new(&title, 0, self.two_columns(&items), "none were seen"))
    }

    fn findings(&self, group: &Group) -> SidePaneSection {
        let AppState { snapshot, review_context, now, .. } = self.app;
        let mut issues = audit::of_rules(group, snapshot, review_context, *now);
        issues.extend(audit::idle(group, &self.app.verdicts, snapshot, *now));
        issues.sort_by_key(|issue| audit::CODES.iter().position(|code| *code == issue.finding.code));

        let mut lines = Vec::new();
        for issue in issues.iter().take(MOST_ITEMS) {
            let message = &issue.finding.message;
            let text = match &issue.finding.rule {
                Some(rule) => format!("{}: {message}", snapshot.rule_label(rule, &group.id)),
                None => message.clone(),
            };
            lines.push(present::audit::remark(issue, &text));
        }
        let if_none = if group.rules.is_read() { "none in its rules" } else { "unknown" };
        SidePaneSection::new("Findings", issues.len(), wrapped(&lines, self.width), if_none)
    }

    fn last_change(&self, group: &Group) -> SidePaneSection {
        let mut lines = Vec::new();
        if let Some(last) = self.app.last_changes.get(&(&group.id).into()) {
            let age = time::between(last.at, self.app.now);
            let reason = last.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            lines.push(plain(format!("Run {}, {age} ago{reason}", last.run)));
            for change in last.changes.iter().take(MOST_ITEMS) {
                lines.push(edits::change(change, &self.app.snapshot));
            }
        }
        SidePaneSection::new("Last run", 0, wrapped(&lines, self.width), "none from this machine")
    }
}

/// The staged edits of the group itself, and then its description, owner, tags and VPC.
pub fn about_group(app: &AppState, group: &Group) -> Vec<Line> {
    let snapshot = &*app.snapshot;
    let group_edits = app.changeset.of(&group.id).iter().filter(|edit| edit.change.group_op().is_some());
    let mut lines: Vec<Line> = group_edits.map(|edit| edits::change(&edit.change, snapshot)).collect();

    lines.push(plain(&group.description));
    if let Some(owner) = &group.owner
        && let Some(account) = &snapshot.account
        && owner != account
    {
        lines.push(line(Tone::Warning, format!("owned by account {owner}, so it cannot be edited here")));
    }
    if let Some(tool) = group.automation() {
        lines.push(fact("managed by", tool));
    }
    if !group.tags.is_empty() {
        lines.push(fact("tags", group.tags.to_string()));
    }
    if let Some(vpc_id) = &group.vpc {
        let cidr = snapshot.vpc_of(group).map(|vpc| some_of(vpc.cidrs.first(), 1)).unwrap_or_default();
        lines.push(fact("in", format!("{vpc_id} {cidr}")));
    }
    lines
}
