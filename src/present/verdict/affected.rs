//! The subnets and interfaces whose access a plan changes.

use std::collections::BTreeSet;

use super::access::access_changes;
use super::{MOST_NAMED, SitePlan, VerdictItem};
use crate::analysis::effect::AccessChange;
use crate::model::text::{and_list, count, some_of};
use crate::model::{Interface, ResourceId, Site, Snapshot};
use crate::present::{Tone, fleet, line, plain, usage};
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

    /// Each point names up to `most`, and has the other names in its details.
    fn points(&self, most: usize) -> Vec<VerdictItem> {
        let mut points = Vec::new();
        if !self.subnets.is_empty() {
            let sentence = format!("{}: {}", count(self.subnets.len(), "subnet"), some_of(&self.subnets, most));
            points.push(with_others(sentence, self.subnets.iter().skip(most)));
        }
        if !self.unknown.is_empty() {
            let sentence = format!("sgtui does not know which interfaces use {}.", and_list(&self.unknown, 3));
            points.push(VerdictItem::of(line(Tone::Warning, sentence)));
        }
        if !self.interfaces.is_empty() {
            let others = usage::holder_names(&self.interfaces, self.snapshot).into_iter().skip(most);
            points.push(with_others(usage::holders(&self.interfaces, self.snapshot, most), others));
        }
        if points.is_empty() {
            points.push(VerdictItem::of(line(Tone::Dim, "No interface is affected yet.")));
        }
        points
    }
}

fn with_others(sentence: String, others: impl Iterator<Item = impl ToString>) -> VerdictItem {
    let mut point = VerdictItem::of(plain(sentence));
    let others = some_of(others, MOST_NAMED);
    if !others.is_empty() {
        point.more.push(line(Tone::Dim, format!("  The others are {others}.")));
    }
    point
}

pub fn points(plans: &[SitePlan]) -> Vec<VerdictItem> {
    match plans {
        [SitePlan { site: None, prepared }] => Affected::by(prepared).points(NAMED_IN_BRIEF),
        _ => vec![summed_up(plans)],
    }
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
        more.extend(affected.points(MOST_NAMED).into_iter().map(|point| site.clone().then(point.line)));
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
