//! Edits, plans, and what the commands that stage them print.

use schemars::JsonSchema;
use serde::Serialize;

use super::{RunJson, effect_summary};
use crate::analysis::access_path::PathScope;
use crate::analysis::effect::{AccessChange, AccessShift, OpenConnections};
use crate::engine::{self, AclChange, ChangeVerb, GroupEffect, ListOp, StagingResult};
use crate::model::{GroupId, Snapshot, time};
use crate::present::edits;
use crate::rollout::{Payload, Prepared};
use crate::workflow::PlanReview;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Add,
    Edit,
    Remove,
    CreateGroup,
    DeleteGroup,
    TagGroup,
    AddEntry,
    RemoveEntry,
    CreateList,
    ResizeList,
    DeleteList,
    Attach,
    SwapGroups,
    Detach,
    Block,
    Unblock,
    /// A tag of sgtui's own, such as the one that says when a block ends.
    Mark,
}

impl Kind {
    fn of(change: &engine::Change) -> Self {
        match (change, change.verb()) {
            (engine::Change::Rule(_), ChangeVerb::Add) => Self::Add,
            (engine::Change::Rule(_), ChangeVerb::Change) => Self::Edit,
            (engine::Change::Rule(_), ChangeVerb::Remove) => Self::Remove,
            (engine::Change::Group(_), ChangeVerb::Add) => Self::CreateGroup,
            (engine::Change::Group(_), ChangeVerb::Change) => Self::TagGroup,
            (engine::Change::Group(_), ChangeVerb::Remove) => Self::DeleteGroup,
            (engine::Change::List(list), ChangeVerb::Add) if list.op.entry().is_some() => Self::AddEntry,
            (engine::Change::List(list), ChangeVerb::Remove) if list.op.entry().is_some() => Self::RemoveEntry,
            (engine::Change::List(_), ChangeVerb::Add) => Self::CreateList,
            (engine::Change::List(_), ChangeVerb::Change) => Self::ResizeList,
            (engine::Change::List(_), ChangeVerb::Remove) => Self::DeleteList,
            (engine::Change::Attachment(_), ChangeVerb::Add) => Self::Attach,
            (engine::Change::Attachment(_), ChangeVerb::Change) => Self::SwapGroups,
            (engine::Change::Attachment(_), ChangeVerb::Remove) => Self::Detach,
            (engine::Change::Acl(_), ChangeVerb::Add | ChangeVerb::Change) => Self::Block,
            (engine::Change::Acl(_), ChangeVerb::Remove) => Self::Unblock,
            (engine::Change::Mark(_), _) => Self::Mark,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct ChangeJson {
    kind: Kind,
    /// The ID of what it changes: a group, a prefix list, an interface or a network ACL.
    group_id: String,
    group_name: String,
    rule_id: Option<String>,
    /// A rule line; or an entry, a size, or the IDs of an interface's groups with spaces between.
    before: Option<String>,
    /// A rule line; or an entry, a size, or the IDs of an interface's groups with spaces between.
    after: Option<String>,
    summary: String,
}

impl ChangeJson {
    /// `name` is that of its resource.
    pub fn new(change: &engine::Change, name: &str) -> Self {
        let [before, after] = before_and_after(change);
        Self {
            kind: Kind::of(change),
            group_id: change.resource().to_string(),
            group_name: name.to_owned(),
            rule_id: change.before().and_then(|before| before.id.aws_id()).map(str::to_owned),
            before,
            after,
            summary: edits::summary(change, &Snapshot::default()),
        }
    }
}

/// What the change is about, as text: before it, and after it.
fn before_and_after(change: &engine::Change) -> [Option<String>; 2] {
    let comes_or_goes =
        |text: String| if change.verb() == ChangeVerb::Add { [None, Some(text)] } else { [Some(text), None] };
    match change {
        engine::Change::List(list) => match list.op {
            ListOp::Resize { before, after } => [before, after].map(|size| Some(size.to_string())),
            _ => list.op.entry().map(|entry| comes_or_goes(entry.net.to_string())).unwrap_or_default(),
        },
        engine::Change::Attachment(moved) => [&moved.before, &moved.after]
            .map(|groups| Some(groups.iter().map(GroupId::as_str).collect::<Vec<_>>().join(" "))),
        engine::Change::Acl(deny) => comes_or_goes(deny.entry.to_string()),
        _ => [change.before().map(|before| before.rule.to_string()), change.after().map(ToString::to_string)],
    }
}

#[derive(Serialize, JsonSchema)]
struct EditJson {
    #[serde(flatten)]
    change: ChangeJson,
    id: String,
    staged_at: String,
}

fn edits<'a>(edits: impl IntoIterator<Item = &'a engine::Edit>, snapshot: &Snapshot) -> Vec<EditJson> {
    let edit = |edit: &engine::Edit| EditJson {
        change: ChangeJson::new(&edit.change, snapshot.name_of(&edit.change.resource())),
        id: edit.id().to_string(),
        staged_at: time::rfc3339(edit.staged_at),
    };
    edits.into_iter().map(edit).collect()
}

#[derive(Serialize, JsonSchema)]
struct FindingJson {
    /// `error`, `danger` or `warning`.
    severity: String,
    code: &'static str,
    message: String,
    group_id: String,
    group_name: String,
    rule: Option<String>,
}

fn findings(findings: &[crate::analysis::Finding], snapshot: &Snapshot) -> Vec<FindingJson> {
    let finding = |finding: &crate::analysis::Finding| FindingJson {
        severity: finding.severity.to_string(),
        code: finding.code,
        message: finding.message.clone(),
        group_id: finding.resource.to_string(),
        group_name: snapshot.name_of(&finding.resource).to_owned(),
        rule: finding.rule.as_ref().map(ToString::to_string),
    };
    findings.iter().map(finding).collect()
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum AccessJson {
    Gained,
    Lost,
    Unchanged,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Through {
    /// The rule itself comes or goes.
    Rule,
    /// Entries of its prefix list do.
    Entries,
    /// The interface joins or leaves the rule's peer group.
    Membership,
    /// The interface gets or loses the rule's own group.
    Attachment,
    Acl,
}

#[derive(Serialize, JsonSchema)]
struct EffectJson {
    /// The group whose rule it is, or the network ACL.
    group_id: String,
    interfaces: Option<usize>,
    rule: String,
    access: AccessJson,
    /// The lasting rules, of any group on the same interfaces, that admit some or all of it.
    also_admitted_by: Vec<String>,
    cuts_open_connections: bool,
    summary: String,
    /// What is changed to bring it about.
    cause_id: String,
    through: Through,
    /// If it concerns only these entries of the rule's prefix list.
    entries: Vec<String>,
    /// Those of the network ACL.
    subnets: Vec<String>,
}

impl EffectJson {
    fn new(change: &AccessChange, effect: &GroupEffect, snapshot: &Snapshot) -> Self {
        Self {
            group_id: effect.group.to_string(),
            interfaces: if matches!(change.via, PathScope::At(_)) { Some(1) } else { effect.interfaces },
            rule: change.rule.to_string(),
            access: match change.shift {
                _ if change.zones.is_empty() => AccessJson::Unchanged,
                AccessShift::Gained => AccessJson::Gained,
                AccessShift::Lost => AccessJson::Lost,
            },
            also_admitted_by: change.shared_with.iter().map(|cover| cover.rule.to_string()).collect(),
            cuts_open_connections: change.connections == Some(OpenConnections::CutAtOnce),
            summary: effect_summary::of_access(change, snapshot),
            cause_id: effect.cause.to_string(),
            through: match change.via {
                PathScope::Whole => Through::Rule,
                PathScope::Entries(_) => Through::Entries,
                PathScope::Member(_) => Through::Membership,
                PathScope::At(_) => Through::Attachment,
            },
            entries: match &change.via {
                PathScope::Entries(nets) => nets.iter().map(ToString::to_string).collect(),
                _ => Vec::new(),
            },
            subnets: Vec::new(),
        }
    }

    fn of_deny(change: &AclChange, snapshot: &Snapshot) -> Self {
        let direction = change.entry.direction;
        let access = if change.adds() { AccessJson::Lost } else { AccessJson::Gained };
        Self {
            group_id: change.acl.to_string(),
            interfaces: None,
            rule: format!("{direction} all {}", change.entry.net),
            access,
            also_admitted_by: Vec::new(),
            cuts_open_connections: change.adds(),
            summary: effect_summary::of_deny(change),
            cause_id: change.acl.to_string(),
            through: Through::Acl,
            entries: Vec::new(),
            subnets: snapshot.acl(&change.acl).map(|acl| acl.subnets.clone()).unwrap_or_default(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct CallJson {
    action: &'static str,
    /// Exact, but for a blank where the ID of a new group or list will go.
    body: String,
}

impl CallJson {
    fn new(payload: &Payload) -> Self {
        Self { action: payload.call.action(), body: payload.body.clone() }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct PlanJson {
    digest: String,
    changes: Vec<EditJson>,
    findings: Vec<FindingJson>,
    effects: Vec<EffectJson>,
    calls: Vec<CallJson>,
    /// The calls for the tags that tell colleagues of the change. The digest leaves them out.
    marks: Vec<CallJson>,
    /// Of the flow logs that it was checked against.
    observed_from: Option<String>,
    observed_to: Option<String>,
}

impl PlanJson {
    pub fn new(prepared: &Prepared) -> Self {
        let Prepared { snapshot, assessment, payloads, .. } = prepared;
        let mut effects = Vec::new();
        for effect in &assessment.effects {
            effects.extend(effect.changes.iter().map(|change| EffectJson::new(change, effect, snapshot)));
        }
        for deny in prepared.merged.changeset.acl_changes() {
            effects.push(EffectJson::of_deny(deny, snapshot));
        }

        let window = assessment.replayed.as_ref().and_then(|replayed| replayed.window);
        Self {
            digest: prepared.digest(),
            changes: edits(prepared.merged.changeset.edits(), snapshot),
            findings: findings(&assessment.findings, snapshot),
            effects,
            calls: payloads.iter().map(CallJson::new).collect(),
            marks: prepared.marks.iter().map(|mark| CallJson::new(&mark.payload)).collect(),
            observed_from: window.map(|window| time::rfc3339(window.from)),
            observed_to: window.map(|window| time::rfc3339(window.to)),
        }
    }
}

/// The review of a Terraform plan.
#[derive(Serialize, JsonSchema)]
pub struct ReviewJson {
    changes: Vec<ChangeJson>,
    findings: Vec<FindingJson>,
    effects: Vec<EffectJson>,
    /// Whether AWS was read too.
    live: bool,
}

impl ReviewJson {
    pub fn new(review: &PlanReview) -> Self {
        let PlanJson { changes, findings, effects, .. } = PlanJson::new(&review.prepared);
        let changes = changes.into_iter().map(|edit| edit.change).collect();
        Self { changes, findings, effects, live: review.why_offline.is_none() }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Applied {
    /// The first that was shown.
    #[serde(flatten)]
    pub plan: PlanJson,
    /// What was really sent.
    pub runs: Vec<RunJson>,
}

#[derive(Serialize, JsonSchema)]
pub struct Staged {
    /// The new edits.
    changes: Vec<EditJson>,
    findings: Vec<FindingJson>,
    /// How many edits are staged in all.
    staged: usize,
}

impl Staged {
    pub fn new(staging: &StagingResult, found: &[crate::analysis::Finding], snapshot: &Snapshot) -> Self {
        Self {
            changes: edits(&staging.delta.added, snapshot),
            findings: findings(found, snapshot),
            staged: staging.changeset.len(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Discarded {
    pub discarded: usize,
    pub staged: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Resolved {
    pub resolved: usize,
    /// Those that are left.
    pub conflicts: usize,
}
