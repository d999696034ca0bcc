//! What the console's keys do on a row of `status`.

use jiff::{SignedDuration, Timestamp};

use crate::analysis::status::{Measure, StatusItem};
use crate::analysis::waiver::Waiver;
use crate::engine::{Expiring, Intent, Release, RowId, RuleEdit, RuleRef, UnblockScope, Waive};
use crate::model::{GroupId, Site};
use crate::present::Line;
use crate::workflow::SiteStatus;

const EXTENSION: SignedDuration = SignedDuration::from_hours(1);
const EXTENSION_OF_A_WAIVER: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Debug)]
pub enum RowAction {
    /// With what the footer calls it.
    Stage(&'static str, Intent),
    /// A command to put on the `:` line. It would send at once, so the user has to press Enter.
    Offer(&'static str, String),
    /// Why the key does nothing on this row.
    Explain(String),
}

impl RowAction {
    /// Empty if the key does nothing.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Stage(label, _) | Self::Offer(label, _) => label,
            Self::Explain(_) => "",
        }
    }

    fn explain(text: &str) -> Self {
        Self::Explain(text.to_owned())
    }
}

#[derive(Clone, Debug)]
pub struct StatusActions {
    pub site: Site,
    /// Where Enter leads.
    pub group: Option<GroupId>,
    pub row: Option<RowId>,
    pub end: RowAction,
    pub extend: RowAction,
    pub handover: Vec<Line>,
}

impl StatusActions {
    /// Without an item, the row is that of the staged edits.
    pub fn new(
        site: Site,
        item: Option<&StatusItem>,
        status: &SiteStatus,
        handover: Vec<Line>,
        now: Timestamp,
    ) -> Self {
        let Some(item) = item else {
            let advice = RowAction::explain("These edits are only staged. Open the review to send or unstage them.");
            return Self { site, group: None, row: None, end: advice.clone(), extend: advice, handover };
        };
        let (group, row) = match &item.measure {
            Measure::Rule { group, live } => (Some(group), Some(live)),
            Measure::Waiver { group, rule, .. } => (Some(group), rule.as_ref()),
            Measure::Isolation { interface, .. } => (interface.groups.first(), None),
            Measure::WaitingRun { resources, .. } => (resources.iter().find_map(|resource| resource.group()), None),
            Measure::Block { .. } | Measure::UnreadableBlock { .. } => (None, None),
        };
        Self {
            site,
            group: group.cloned(),
            row: row.map(|live| RowId::Live(live.id.clone())),
            end: ending(item, status),
            extend: extension(item, status, now),
            handover,
        }
    }
}

fn ending(item: &StatusItem, status: &SiteStatus) -> RowAction {
    match &item.measure {
        Measure::Rule { group, live } => RowAction::Stage(
            "remove",
            Intent::Remove(vec![RuleRef::Row((group.clone(), RowId::Live(live.id.clone())))]),
        ),
        Measure::Block { acls, net } => {
            let vpc = acls.first().and_then(|id| status.snapshot.acl(id)?.vpc.as_ref()).map(ToString::to_string);
            let scope = UnblockScope::MadeByBlock { journalled: Vec::new() };
            RowAction::Stage("unblock", Intent::Unblock { net: *net, vpc, scope })
        }
        Measure::UnreadableBlock { .. } => RowAction::explain("Correct or delete that tag in the AWS console."),
        Measure::Isolation { interface, .. } => {
            let target = interface.instance.clone().unwrap_or_else(|| interface.id.to_string());
            RowAction::Stage("release", Intent::Release(Release { target, to: Vec::new(), journalled: Vec::new() }))
        }
        Measure::WaitingRun { resources, .. } => match (status.own_run(item), resources.first()) {
            (Some(run), _) => RowAction::Offer("revert", format!("confirm {} --revert", run.title())),
            (None, Some(resource)) if item.is_overdue => {
                RowAction::Stage("dismiss", Intent::Dismiss(resource.to_string()))
            }
            (None, _) => only_on_their_machine(),
        },
        Measure::Waiver { group, rule, code, .. } => {
            let tags = vec![format!("{}-", Waiver::tag_key(code))];
            let intent = match rule {
                Some(live) => {
                    let rule = RuleRef::Row((group.clone(), RowId::Live(live.id.clone())));
                    Intent::Edit(vec![rule], RuleEdit { tags, ..RuleEdit::default() })
                }
                None => Intent::TagGroup { group: group.to_string(), tags },
            };
            RowAction::Stage("end the waiver", intent)
        }
    }
}

fn extension(item: &StatusItem, status: &SiteStatus, now: Timestamp) -> RowAction {
    let for_an_hour = |expiring| RowAction::Stage("extend by 1h", Intent::Extend(expiring, EXTENSION));
    match (&item.measure, item.until) {
        (Measure::WaitingRun { .. }, _) => match status.own_run(item) {
            Some(run) => RowAction::Offer("keep", format!("confirm {}", run.title())),
            None => only_on_their_machine(),
        },
        (Measure::Rule { group, live }, Some(_)) => {
            let key = live.rule.key.clone();
            for_an_hour(vec![Expiring::Rule { group: group.clone(), key, id: Some(live.id.clone()) }])
        }
        (Measure::Block { acls, net }, Some(_)) => {
            for_an_hour(acls.iter().map(|acl| Expiring::Block { acl: acl.clone(), net: *net }).collect())
        }
        (Measure::Waiver { group, rule, code, why }, Some(until)) => {
            let target = rule.as_ref().map_or_else(|| group.to_string(), |live| live.id.to_string());
            let lifetime = Some(now.duration_until(until) + EXTENSION_OF_A_WAIVER);
            RowAction::Stage(
                "extend by 30d",
                Intent::Waive(Waive { target, code: code.clone(), why: why.clone(), lifetime }),
            )
        }
        _ => RowAction::explain("This has no expiry to extend. It stays until someone ends it."),
    }
}

fn only_on_their_machine() -> RowAction {
    RowAction::explain("Only the machine that made this change can keep it or revert it.")
}
