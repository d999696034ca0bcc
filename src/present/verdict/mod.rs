//! What a plan comes to, in the order that matters: what blocks it, its dangers, the access that it closes and opens,
//! whom that affects, and the warnings. A plan for many sites gets one verdict, in which what they share is said once.

mod access;
mod affected;
mod blocks;
mod findings;
mod notes;
mod sentence;

use std::collections::HashMap;

pub use findings::{condensed, conflict, finding, in_brief};
pub use notes::{EXPIRY, adds_expiry};
use sentence::AccessOutcome;

use super::{Line, Tone, fleet, line, plain};
use crate::analysis::Severity;
use crate::engine::TRACKED;
use crate::model::text::some_of;
use crate::model::{Site, SiteName};
use crate::rollout::Prepared;
use crate::workflow::fleet::FleetPlan;

/// The width of the longest label, with its colon and a space.
pub const LABEL_WIDTH: usize = 9;
/// How many things a line of details names before it only counts the rest.
const MOST_NAMED: usize = 40;

/// One site's part of a plan.
#[derive(Clone, Copy)]
pub struct SitePlan<'a> {
    /// `None` unless a fleet was asked for.
    pub site: Option<&'a SiteName>,
    pub prepared: &'a Prepared,
}

/// One statement of the verdict.
#[derive(Clone, Debug, Default)]
pub struct VerdictItem {
    pub line: Line,
    /// The finding's code, for scripts and for `explain`.
    pub code: Option<&'static str>,
    /// Further lines, which a brief verdict may have no room for.
    pub more: Vec<Line>,
}

/// Which sections get room first on a small screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Ordinary,
    Aside,
}

/// The points under one label of the verdict, such as `danger` or `closes`.
#[derive(Clone, Debug)]
pub struct VerdictSection {
    pub label: Line,
    /// What one of its points is called, where they are counted.
    pub noun: &'static str,
    pub urgency: Urgency,
    pub points: Vec<VerdictItem>,
}

impl<'a> SitePlan<'a> {
    pub fn all_of(plan: &'a FleetPlan) -> Vec<Self> {
        let is_fleet = plan.spread.is_fleet();
        plan.parts.iter().map(|(member, prepared)| Self { site: is_fleet.then_some(&member.name), prepared }).collect()
    }
}

impl VerdictItem {
    fn of(line: Line) -> Self {
        Self { line, ..Self::default() }
    }

    /// The first line, and then its code.
    pub fn with_code(&self) -> Line {
        let code = self.code.map(|code| format!(" [{code}]")).unwrap_or_default();
        self.line.clone().and(Tone::Dim, code)
    }
}

impl VerdictSection {
    fn new(label: &str, tone: Tone, urgency: Urgency, points: Vec<VerdictItem>) -> Self {
        let noun = match label {
            "error" => "error",
            "danger" => "danger",
            "warning" => "warning",
            "closes" | "opens" => "change",
            _ => "line",
        };
        let label = format!("{label}: ");
        Self { label: line(tone, format!("{label:>LABEL_WIDTH$}")), noun, urgency, points }
    }

    pub fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        for point in &self.points {
            lines.push(self.label.clone().then(point.with_code()));
            lines.extend(point.more.iter().map(|line| line.clone().indented(LABEL_WIDTH)));
        }
        lines
    }
}

/// The points of every site, each after the sites that it holds at. What several sites share is said once.
fn across_sites(plans: &[SitePlan], points_of: impl Fn(&Prepared) -> Vec<VerdictItem>) -> Vec<VerdictItem> {
    let mut shared: Vec<(VerdictItem, Vec<&SiteName>)> = Vec::new();
    let mut positions: HashMap<String, usize> = HashMap::new();
    for plan in plans {
        for point in points_of(plan.prepared) {
            let text = super::as_text(&point.more) + &point.line.text();
            let position = *positions.entry(text).or_insert(shared.len());
            if position == shared.len() {
                shared.push((point, Vec::new()));
            }
            shared[position].1.extend(plan.site);
        }
    }
    shared.into_iter().map(|(point, sites)| with_sites(point, &sites)).collect()
}

fn with_sites(mut point: VerdictItem, sites: &[&SiteName]) -> VerdictItem {
    if sites.is_empty() {
        return point;
    }
    point.line = plain("In ").then(sites_in_brief(sites)).and(Tone::Plain, ": ").then(point.line);
    if sites.len() > 1 {
        let names = sites.iter().map(|site| fleet::site(site).text());
        point.more.push(line(Tone::Dim, format!("  That is in {}.", some_of(names, MOST_NAMED))));
    }
    point
}

/// One site by its name, or else the number of accounts and regions.
fn sites_in_brief(sites: &[&SiteName]) -> Line {
    match sites {
        [only] => fleet::site(only),
        _ => line(Tone::Strong, Site::count(sites.iter().map(|name| &name.site))),
    }
}

/// The section with the findings of one severity. Conflicts come first among the errors.
pub fn findings(plans: &[SitePlan], severity: Severity) -> VerdictSection {
    let points = across_sites(plans, |prepared| findings::points(prepared, severity));
    let is_grave = severity != Severity::Warning || points.iter().any(|point| point.code == Some(TRACKED));
    let urgency = if is_grave { Urgency::Ordinary } else { Urgency::Aside };
    VerdictSection::new(&severity.to_string(), severity.into(), urgency, points)
}

fn access_sections(plans: &[SitePlan]) -> Vec<VerdictSection> {
    let mut closes = across_sites(plans, access::isolations);
    closes.extend(blocks::points(plans, AccessOutcome::Closes));
    closes.extend(access::points(plans, AccessOutcome::Closes));
    let mut opens = blocks::points(plans, AccessOutcome::Opens);
    opens.extend(access::points(plans, AccessOutcome::Opens));

    let mut stays = access::points(plans, AccessOutcome::Stays);
    let changes_access = !closes.is_empty() || !opens.is_empty();
    opens.extend(across_sites(plans, access::extensions));
    if !changes_access && opens.is_empty() {
        stays.insert(0, VerdictItem::of(plain("Nobody gains or loses access.")));
    }
    let affected = if changes_access { affected::points(plans) } else { Vec::new() };
    vec![
        VerdictSection::new("closes", Tone::Removed, Urgency::Ordinary, closes),
        VerdictSection::new("opens", Tone::Added, Urgency::Ordinary, opens),
        VerdictSection::new("access", Tone::Strong, Urgency::Ordinary, stays),
        VerdictSection::new("affects", Tone::Strong, Urgency::Ordinary, affected),
    ]
}

/// What must be in view when a shell asks whether to send the plan. The last lines are the surest to be seen.
pub fn reminder(plans: &[SitePlan]) -> Vec<VerdictSection> {
    let mut cut_off = across_sites(plans, access::isolations);
    cut_off.extend(blocks::points(plans, AccessOutcome::Closes));
    let mut tracked = findings(plans, Severity::Warning);
    tracked.points.retain(|point| point.code == Some(TRACKED));
    let closes = VerdictSection::new("closes", Tone::Removed, Urgency::Ordinary, cut_off);
    vec![findings(plans, Severity::Danger), closes, tracked]
}

/// The sections of the verdict that have something to say.
pub fn sections(plans: &[SitePlan]) -> Vec<VerdictSection> {
    let mut sections = vec![findings(plans, Severity::Error), findings(plans, Severity::Danger)];
    sections.extend(access_sections(plans));
    // The last of those says whom the plan affects. For a fleet that sums it all up, so it goes first.
    if plans.iter().any(|plan| plan.site.is_some()) {
        sections.rotate_right(1);
    }
    sections.push(findings(plans, Severity::Warning));
    sections.push(VerdictSection::new("note", Tone::Dim, Urgency::Aside, notes::points(plans)));
    sections.retain(|section| !section.points.is_empty());
    sections
}
