//! Edits, plans, and what the commands that stage them print.

use schemars::JsonSchema;
use serde::Serialize;

use super::Run;
use crate::analysis::effect::{AccessChange, Connections, Shift};
use crate::engine::{self, GroupEffect, Staging, Verb};
use crate::model::{Snapshot, time};
use crate::present::{edits, verdict};
use crate::rollout::Prepared;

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
}

#[derive(Serialize, JsonSchema)]
pub struct Change {
    kind: Kind,
    /// For an entry, the ID of its prefix list.
    group_id: String,
    group_name: String,
    rule_id: Option<String>,
    /// A rule line.
    before: Option<String>,
    /// A rule line.
    after: Option<String>,
    summary: String,
}

impl Change {
    /// `name` is that of its resource.
    pub fn new(change: &engine::Change, name: &str) -> Self {
        let [add, edit, remove] = match change {
            engine::Change::Rule(_) => [Kind::Add, Kind::Edit, Kind::Remove],
            engine::Change::Group(_) => [Kind::CreateGroup, Kind::TagGroup, Kind::DeleteGroup],
        };
        Self {
            kind: match change.verb() {
                Verb::Add => add,
                Verb::Change => edit,
                Verb::Remove => remove,
            },
            group_id: change.resource().to_string(),
            group_name: name.to_owned(),
            rule_id: change.before().and_then(|before| before.id.named()).map(str::to_owned),
            before: change.before().map(|before| before.rule.to_string()),
            after: change.after().map(ToString::to_string),
            summary: edits::summary(change, &Snapshot::default()),
        }
    }

    pub fn of_entry(found: &engine::EntryDifference) -> Self {
        let net = |is_there: bool| is_there.then(|| found.net.to_string());
        Self {
            kind: if found.has_joined { Kind::AddEntry } else { Kind::RemoveEntry },
            group_id: found.list.to_string(),
            group_name: found.name.clone(),
            rule_id: None,
            before: net(!found.has_joined),
            after: net(found.has_joined),
            summary: crate::present::answers::entry(found).text(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Edit {
    #[serde(flatten)]
    change: Change,
    id: String,
    staged_at: String,
}

fn edits<'a>(edits: impl IntoIterator<Item = &'a engine::Edit>, snapshot: &Snapshot) -> Vec<Edit> {
    let edit = |edit: &engine::Edit| Edit {
        change: Change::new(&edit.change, snapshot.name_of(&edit.change.resource())),
        id: edit.id().to_string(),
        staged_at: time::rfc3339(edit.staged_at),
    };
    edits.into_iter().map(edit).collect()
}

#[derive(Serialize, JsonSchema)]
struct Finding {
    /// `error`, `danger` or `warning`.
    severity: String,
    code: &'static str,
    message: String,
    group_id: String,
    group_name: String,
    rule: Option<String>,
}

fn findings(findings: &[crate::analysis::Finding], snapshot: &Snapshot) -> Vec<Finding> {
    let finding = |finding: &crate::analysis::Finding| Finding {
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
enum Access {
    Gained,
    Lost,
    Unchanged,
}

#[derive(Serialize, JsonSchema)]
struct Effect {
    group_id: String,
    interfaces: Option<usize>,
    rule: String,
    access: Access,
    /// The lasting rules, of any group on the same interfaces, that admit some or all of it.
    also_admitted_by: Vec<String>,
    cuts_open_connections: bool,
    summary: String,
}

impl Effect {
    fn new(change: &AccessChange, effect: &GroupEffect, snapshot: &Snapshot) -> Self {
        Self {
            group_id: effect.group.to_string(),
            interfaces: effect.interfaces,
            rule: change.rule.to_string(),
            access: match change.shift {
                _ if change.zones.is_empty() => Access::Unchanged,
                Shift::Gained => Access::Gained,
                Shift::Lost => Access::Lost,
            },
            also_admitted_by: change.shared_with.iter().map(|cover| cover.rule.to_string()).collect(),
            cuts_open_connections: change.connections == Some(Connections::CutAtOnce),
            summary: verdict::access_change(change, &effect.group, snapshot),
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct Call {
    action: &'static str,
    /// Exact, but for a blank where a new group's ID will go.
    body: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Plan {
    digest: String,
    changes: Vec<Edit>,
    findings: Vec<Finding>,
    effects: Vec<Effect>,
    calls: Vec<Call>,
    /// Always 0: one plan holds a new group and its rules.
    deferred_edits: usize,
}

impl Plan {
    pub fn new(prepared: &Prepared) -> Self {
        let Prepared { snapshot, assessment, payloads, .. } = prepared;
        let effects = assessment
            .effects
            .iter()
            .flat_map(|effect| effect.changes.iter().map(|change| Effect::new(change, effect, snapshot)));
        Self {
            digest: prepared.digest(),
            changes: edits(prepared.merged.changeset.edits(), snapshot),
            findings: findings(&assessment.findings, snapshot),
            effects: effects.collect(),
            calls: payloads
                .iter()
                .map(|payload| Call { action: payload.call.action(), body: payload.body.clone() })
                .collect(),
            deferred_edits: 0,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Applied {
    /// The first that was shown.
    #[serde(flatten)]
    pub plan: Plan,
    /// What was really sent.
    pub runs: Vec<Run>,
}

#[derive(Serialize, JsonSchema)]
pub struct Staged {
    /// The new edits.
    changes: Vec<Edit>,
    findings: Vec<Finding>,
    /// How many edits are staged in all.
    staged: usize,
}

impl Staged {
    pub fn new(staging: &Staging, found: &[crate::analysis::Finding], snapshot: &Snapshot) -> Self {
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
