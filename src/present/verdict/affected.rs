//! The subnets and interfaces whose access a plan changes.

use std::collections::BTreeSet;

use super::access::access_changes;
use super::{MOST_NAMED, SitePlan, VerdictItem};
use crate::analysis::effect::AccessChange;
use crate::model::text::{and_list, count, some_of};
use crate::model::{Interface, ResourceId, Site, Snapshot};
use crate::present::{Line, Tone, fleet, line, plain, usage};
use crate::rollout::Prepared;

/// How many interfaces or subnets the first line names.
const NAMED_IN_BRIEF: usize = 5;

struct Affected<'a> {
    snapshot: &'a Snapshot,
    subnets: BTreeSet<&'a String>,
    interfaces: Vec<&'a Interface>,
    /// The groups whose interfaces were not read.
    unknown: Vec<String>,
}

impl<'a> Affected<'a> {
    fn by(prepared: &'a Prepared) -> Self {
        let snapshot = &prepared.snapshot;
        let changes = access_changes(prepared).filter(|change| !change.has_no_effect());
        let subjects: BTreeSet<_> = changes.map(AccessChange::subject).collect();

        let mut interfaces: Vec<&Interface> = Vec::new();
        let mut unknown = Vec::new();
        for subject in &subjects {
            match subject {
                ResourceId::Interface(id) => interfaces.extend(snapshot.interface(id)),
                ResourceId::Group(id) if let Some(found) = snapshot.interfaces_of(id) => interfaces.extend(found),
                _ => unknown.push(snapshot.label_of(subject).into_owned()),
            }
        }
        interfaces.sort_by_key(|interface| &interface.id);
        interfaces.dedup_by(|a, b| a.id == b.id);

        let acls = prepared.merged.changeset.acl_changes().filter_map(|change| snapshot.acl(&change.acl));
        Self { snapshot, subnets: acls.flat_map(|acl| &acl.subnets).collect(), interfaces, unknown }
    }

    /// Each line names up to `most`.
    fn lines(&self, most: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        if !self.subnets.is_empty() {
            lines.push(plain(format!("{}: {}", count(self.subnets.len(), "subnet"), some_of(&self.subnets, most))));
        }
        if !self.unknown.is_empty() {
            let groups = and_list(&self.unknown, 3);
            lines.push(line(Tone::Warning, format!("sgtui does not know which interfaces use {groups}.")));
        }
        if !self.interfaces.is_empty() {
            lines.push(plain(usage::holders(&self.interfaces, self.snapshot, most)));
        }
        if lines.is_empty() {
            lines.push(line(Tone::Dim, "No interface is affected yet."));
        }
        lines
    }
}

pub fn points(plans: &[SitePlan]) -> Vec<VerdictItem> {
    let [SitePlan { site: None, prepared }] = plans else { return vec![summed_up(plans)] };
    let affected = Affected::by(prepared);
    let mut points = Vec::new();
    for (brief, full) in affected.lines(NAMED_IN_BRIEF).into_iter().zip(affected.lines(MOST_NAMED)) {
        let in_full = line(Tone::Dim, format!("  In full, {}", full.text()));
        let more = if full == brief { Vec::new() } else { vec![in_full] };
        points.push(VerdictItem { line: brief, code: None, more });
    }
    points
}

/// The totals of a fleet, and below them each site's own.
fn summed_up(plans: &[SitePlan]) -> VerdictItem {
    let mut subnets = 0;
    let mut interfaces = 0;
    let mut unknown = 0;
    let mut more = Vec::new();
    for plan in plans {
        let affected = Affected::by(plan.prepared);
        subnets += affected.subnets.len();
        interfaces += affected.interfaces.len();
        unknown += affected.unknown.len();
        let site = plan.site.map(fleet::site).unwrap_or_default().and(Tone::Plain, ": ").indented(2);
        more.extend(affected.lines(MOST_NAMED).into_iter().map(|line| site.clone().then(line)));
    }

    let mut totals = Vec::new();
    if subnets > 0 {
        totals.push(count(subnets, "subnet"));
    }
    if interfaces > 0 || subnets == 0 {
        totals.push(count(interfaces, "interface"));
    }
    let sites = Site::count(plans.iter().map(|plan| &plan.prepared.site));
    let mut total = plain(format!("{} in {sites}.", totals.join(" and ")));
    if unknown > 0 {
        total = total.and(Tone::Warning, format!(" The interfaces of {} are unknown.", count(unknown, "group")));
    }
    VerdictItem { line: total, code: None, more }
}
