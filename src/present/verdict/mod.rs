//! What a plan comes to, in the order that matters: what blocks it, its dangers, the access that it closes and opens,
//! whom that affects, and the warnings. A plan for many sites gets one verdict, in which what they share is said once.

mod access;
mod affected;
mod blocks;
mod findings;
mod notes;
mod sentence;
mod temporary;

use std::collections::HashMap;

pub use findings::{condensed, conflict, finding, in_brief};
use sentence::AccessOutcome;

use super::{Line, Tone, fleet, line, plain, wrap};
use crate::analysis::Severity;
use crate::engine::{CUTS_TRAFFIC, TRACKED};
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
    Urgent,
    Ordinary,
    Aside,
}

/// What a section of the verdict is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Findings(Severity),
    Closes,
    Opens,
    /// Access that stays as it is.
    Access,
    Affects,
    Notes,
}

/// The points under one label of the verdict, such as `danger` or `closes`.
#[derive(Clone, Debug)]
pub struct VerdictSection {
    pub topic: Topic,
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
    /// Padded to [`LABEL_WIDTH`].
    pub fn label(&self) -> Line {
        let (tone, word) = match self.topic {
            Topic::Findings(severity) => (severity.into(), self.noun()),
            Topic::Closes => (Tone::Removed, "closes"),
            Topic::Opens => (Tone::Added, "opens"),
            Topic::Access => (Tone::Strong, "access"),
            Topic::Affects => (Tone::Strong, "affects"),
            Topic::Notes => (Tone::Dim, "note"),
        };
        let label = format!("{word}: ");
        line(tone, format!("{label:>LABEL_WIDTH$}"))
    }

    /// What one of its points is called, where they are counted.
    pub fn noun(&self) -> &'static str {
        match self.topic {
            Topic::Findings(Severity::Error) => "error",
            Topic::Findings(Severity::Danger) => "danger",
            Topic::Findings(Severity::Warning) => "warning",
            Topic::Closes | Topic::Opens => "change",
            Topic::Access | Topic::Affects | Topic::Notes => "line",
        }
    }

    pub fn urgency(&self) -> Urgency {
        let leaves_connections_open = self.points.iter().any(|point| point.code == Some(TRACKED));
        match self.topic {
            Topic::Findings(Severity::Error | Severity::Danger) => Urgency::Urgent,
            Topic::Findings(Severity::Warning) if !leaves_connections_open => Urgency::Aside,
            Topic::Notes => Urgency::Aside,
            _ => Urgency::Ordinary,
        }
    }

    /// Each point after the label. With a `width`, the points are wrapped to it.
    pub fn lines(&self, width: Option<usize>) -> Vec<Line> {
        let text_width = width.map_or(usize::MAX, |width| width.saturating_sub(LABEL_WIDTH));
        let mut lines = Vec::new();
        for point in &self.points {
            let mut rows = wrap(&point.with_code(), text_width).into_iter();
            lines.extend(rows.next().map(|first| self.label().then(first)));
            let details = point.more.iter().flat_map(|line| wrap(line, text_width));
            lines.extend(rows.chain(details).map(|row| row.indented(LABEL_WIDTH)));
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
    let mut points = across_sites(plans, |prepared| findings::points(prepared, severity));
    if severity == Severity::Danger {
        sum_up_cuts(&mut points, plans);
    }
    VerdictSection { topic: Topic::Findings(severity), points }
}

/// Makes one danger of the traffic that is cut at several sites, so that it hides no other danger.
fn sum_up_cuts(dangers: &mut Vec<VerdictItem>, plans: &[SitePlan]) {
    let cuts_traffic =
        |plan: &&SitePlan| plan.prepared.assessment.with(Severity::Danger).any(|finding| finding.code == CUTS_TRAFFIC);
    let sites: Vec<&SiteName> = plans.iter().filter(cuts_traffic).filter_map(|plan| plan.site).collect();
    if sites.len() < 2 {
        return;
    }
    let mut more = Vec::new();
    for cut in dangers.extract_if(.., |danger| danger.code == Some(CUTS_TRAFFIC)) {
        more.push(cut.line.indented(2));
        more.extend(cut.more.into_iter().map(|line| line.indented(2)));
    }
    let sentence = plain("This cuts traffic that the flow logs show in use, in ")
        .then(sites_in_brief(&sites))
        .and(Tone::Plain, ". If any of it is still needed, allow it another way first.");
    dangers.insert(0, VerdictItem { line: sentence, code: Some(CUTS_TRAFFIC), more });
}

fn access_sections(plans: &[SitePlan]) -> Vec<VerdictSection> {
    let mut closes = across_sites(plans, access::isolations);
    closes.extend(blocks::points(plans, AccessOutcome::Closes));
    closes.extend(access::points(plans, AccessOutcome::Closes));
    let mut opens = blocks::points(plans, AccessOutcome::Opens);
    opens.extend(access::points(plans, AccessOutcome::Opens));

    let mut stays = access::points(plans, AccessOutcome::Stays);
    let changes_access = !closes.is_empty() || !opens.is_empty();
    closes.extend(across_sites(plans, blocks::retimed));
    opens.extend(across_sites(plans, access::extensions));
    stays.extend(across_sites(plans, blocks::still_blocked));
    if closes.is_empty() && opens.is_empty() {
        let sentence =
            if stays.is_empty() { "Nobody gains or loses access." } else { "This has NO effect on who has access." };
        stays.insert(0, VerdictItem::of(plain(sentence)));
    }
    let affected = if changes_access { affected::points(plans) } else { Vec::new() };
    vec![
        VerdictSection { topic: Topic::Closes, points: closes },
        VerdictSection { topic: Topic::Opens, points: opens },
        VerdictSection { topic: Topic::Access, points: stays },
        VerdictSection { topic: Topic::Affects, points: affected },
    ]
}

/// What must be in view when the user is asked whether to send the plan.
pub fn reminder(plans: &[SitePlan]) -> Vec<VerdictSection> {
    let mut cut_off = across_sites(plans, access::isolations);
    cut_off.extend(blocks::points(plans, AccessOutcome::Closes));
    let mut tracked = findings(plans, Severity::Warning);
    tracked.points.retain(|point| point.code == Some(TRACKED));
    let closes = VerdictSection { topic: Topic::Closes, points: cut_off };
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
    sections.push(VerdictSection { topic: Topic::Notes, points: notes::points(plans) });
    sections.retain(|section| !section.points.is_empty());
    sections
}
