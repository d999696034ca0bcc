//! `plan`, and the JSON of a plan.

use std::path::PathBuf;

use clap::Args;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::args::Format;
use super::output::text;
use super::{Context, Exit, Outcome, discard};
use crate::analysis::Finding;
use crate::analysis::effect::{Connections, Shift};
use crate::engine::{Change, Edit};
use crate::model::{GroupId, Snapshot, time};
use crate::present::payload::{self, View};
use crate::present::{plain, review};
use crate::workflow::{Failure, Prepared, Selection};

/// Which edits a plan is made of.
#[derive(Debug, Args)]
pub struct Which {
    /// Use this rules file instead of what is staged; repeatable, and - is stdin
    #[arg(long, short, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Use only this staged edit, by its ID or its rule's; repeatable
    #[arg(long, value_name = "ID", conflicts_with = "file")]
    only: Vec<String>,
}

#[derive(Debug, Args)]
pub struct PlanArgs {
    #[command(flatten)]
    which: Which,
    /// Exit with 5 if there is anything to do
    #[arg(long)]
    exit_code: bool,
    /// How to show each payload
    #[arg(long, value_enum, default_value_t)]
    view: View,
    /// Print only a shell script of equivalent AWS CLI commands
    #[arg(long, conflicts_with = "view")]
    script: bool,
}

impl Which {
    pub async fn prepare(&self, context: &Context) -> Result<Prepared, Failure> {
        if !self.file.is_empty() {
            return context.prepare_files(&self.file).await;
        }
        context.recover().await?;
        let staged = context.session.workspace().await?.scope.draft().load()?.changeset;
        let is_wanted = discard::named(&staged, &self.only)?;
        context.session.prepare(&staged.only(is_wanted), Selection::Staged).await
    }
}

pub async fn run(context: &Context, args: PlanArgs) -> Outcome {
    let (prepared, out) = (args.which.prepare(context).await?, &context.out);
    match out.format {
        _ if args.script => {
            out.notes(review::findings(&prepared));
            prepared.check(None)?;
            if prepared.assessment.plan.deferred > 0 {
                return Err(Failure::refused(
                    "some calls need a new group's ID, so no script can hold them; apply the group first",
                ));
            }
            out.lines(payload::script(
                prepared.payloads.iter().map(|payload| payload.body.as_str()),
                &prepared.digest,
                &context.destination(),
            ));
        }
        Format::Table => show(context, &prepared, args.view),
        Format::Json => out.json(|| plan_json(&prepared)),
        Format::Csv => out.records(
            &["action", "group_id", "body"],
            prepared
                .payloads
                .iter()
                .map(|payload| [text(payload.call.action()), text(payload.call.group.as_str()), text(&payload.body)]),
        ),
    }
    prepared.check(None)?;
    Ok(Exit::differences_if(args.exit_code && !prepared.payloads.is_empty()))
}

pub fn show(context: &Context, prepared: &Prepared, view: View) {
    if prepared.merged.changeset.is_empty() {
        context.out.notes(prepared.merged.notes.iter().map(plain));
        context.out.prose([plain("Nothing to do.")]);
    } else {
        context.out.prose(review::whole(prepared, view, &context.destination(), Timestamp::now()));
    }
}

pub fn change_json(change: &Change, group: &GroupId, group_name: &str) -> Value {
    let kind = match change {
        Change::Add(_) => "add",
        Change::Update { .. } => "edit",
        Change::Remove(_) => "remove",
        Change::CreateGroup(_) => "create_group",
        Change::DeleteGroup(_) => "delete_group",
        Change::TagGroup { .. } => "tag_group",
    };
    json!({
        "kind": kind,
        "group_id": group.as_str(),
        "group_name": group_name,
        "rule_id": change.before().and_then(|before| before.id.named()),
        "before": change.before().map(|before| before.rule.to_string()),
        "after": change.after().map(ToString::to_string),
        "summary": review::change(change, group, &Snapshot::default()).text(),
    })
}

pub fn edit_json(edit: &Edit, snapshot: &Snapshot) -> Value {
    let mut value = change_json(&edit.change, &edit.group, snapshot.group_name(&edit.group));
    value["id"] = edit.id().to_string().into();
    value["staged_at"] = time::rfc3339(edit.staged_at).into();
    value
}

pub fn finding_json(finding: &Finding, snapshot: &Snapshot) -> Value {
    json!({
        "severity": finding.severity.to_string(),
        "code": finding.code,
        "message": finding.message,
        "group_id": finding.group.as_str(),
        "group_name": snapshot.group_name(&finding.group),
        "rule": finding.rule.as_ref().map(ToString::to_string),
    })
}

pub fn plan_json(prepared: &Prepared) -> Value {
    let Prepared { snapshot, assessment, .. } = prepared;
    let effects = assessment.effects.iter().flat_map(|effect| {
        effect.changes.iter().map(|change| {
            json!({
                "group_id": effect.group.as_str(),
                "interfaces": effect.interfaces,
                "rule": change.rule.to_string(),
                "access": match (change.zones.is_empty(), change.shift) {
                    (true, _) => "unchanged",
                    (false, Shift::Gained) => "gained",
                    (false, Shift::Lost) => "lost",
                },
                "also_admitted_by": change.shared_with.iter().map(ToString::to_string).collect::<Vec<_>>(),
                "cuts_open_connections": change.connections == Some(Connections::CutAtOnce),
                "summary": review::access_change(change, &effect.group, snapshot).text(),
            })
        })
    });
    json!({
        "digest": prepared.digest,
        "changes": prepared.merged.changeset.edits().map(|edit| edit_json(edit, snapshot)).collect::<Vec<_>>(),
        "findings": assessment.findings.iter().map(|finding| finding_json(finding, snapshot)).collect::<Vec<_>>(),
        "effects": effects.collect::<Vec<_>>(),
        "calls": prepared.payloads.iter().map(|payload| json!({"action": payload.call.action(), "body": payload.body})).collect::<Vec<_>>(),
        "deferred_edits": assessment.plan.deferred,
    })
}
