//! What every staging command does once it knows its edits: save them and say so, or apply them alone.

use std::path::PathBuf;

use jiff::Timestamp;

use super::args::ThenApply;
use super::{Context, Exit, Outcome, apply, plan};
use crate::engine::{Stager, news};
use crate::model::Problem;
use crate::model::text::count;
use crate::present::{Tone, plain, review};
use crate::workflow::{Destination, Failure, Prepared, RulesFiles, Selection, Staged, Wants};

impl ThenApply {
    pub fn destination(&self) -> Result<Destination, Failure> {
        let flags = &self.consent;
        let gives_consent = flags.yes
            || flags.accept_risk
            || flags.expect.is_some()
            || flags.reason.is_some()
            || flags.confirm.is_some();
        match (self.apply, gives_consent) {
            (true, _) => Ok(Destination::Alone),
            (false, false) => Ok(Destination::Draft),
            (false, true) => {
                Err(Failure::usage("--yes, --accept-risk, --expect, --reason and --confirm go with --apply"))
            }
        }
    }
}

impl Context {
    /// Recovery changes only local files, so it runs beside the read. Staging waits for both.
    async fn stage_into(
        &self,
        destination: Destination,
        wants: &Wants,
        stage: impl FnOnce(&mut Stager) -> Result<(), Problem>,
    ) -> Result<Staged, Failure> {
        let (read, ()) = tokio::try_join!(self.session.read(wants), self.recover())?;
        self.session.stage(read, destination, stage).await
    }

    async fn prepare_alone(&self, staged: Staged) -> Result<Prepared, Failure> {
        self.out.notes(staged.notes.iter().map(plain));
        self.session.prepare_against(&staged.changeset, Selection::Alone, &staged.read).await
    }

    pub(super) async fn prepare_files(&self, paths: &[PathBuf]) -> Result<Prepared, Failure> {
        let files = RulesFiles::read(paths)?;
        let my_ip = self.session.my_ip_for(files.peers()).await?;
        self.prepare_alone(
            self.stage_into(Destination::Alone, &files.wants(), |stager| files.stage(stager, my_ip)).await?,
        )
        .await
    }

    pub(super) async fn stage(
        &self,
        wants: &Wants,
        then: &ThenApply,
        stage: impl FnOnce(&mut Stager) -> Result<(), Problem>,
    ) -> Outcome {
        self.conclude(self.stage_into(then.destination()?, wants, stage).await?, then).await
    }

    pub(super) async fn conclude(&self, staged: Staged, then: &ThenApply) -> Outcome {
        if then.apply {
            return Box::pin(apply::review_and_apply(self, self.prepare_alone(staged).await?, &then.consent)).await;
        }
        let Staged { changeset, delta, read, notes } = staged;
        self.out.notes(notes.iter().map(plain));
        let (snapshot, now) = (changeset.with_new_groups(&read.snapshot), Timestamp::now());
        let findings = news(&delta, &changeset, &snapshot, &self.policy().await, now);
        let shown = delta.added.iter().map(|edit| {
            review::change_in_group(&edit.change, &edit.group, &snapshot).and(Tone::Dim, format!("  {}", edit.id()))
        });
        self.out.prose(shown.chain(findings.iter().map(|finding| review::finding(finding, &snapshot))));
        self.out.json(|| {
            let changes: Vec<_> = delta.added.iter().map(|edit| plan::edit_json(edit, &snapshot)).collect();
            let findings: Vec<_> = findings.iter().map(|finding| plan::finding_json(finding, &snapshot)).collect();
            serde_json::json!({"changes": changes, "findings": findings, "staged": changeset.len()})
        });
        self.out.note(plain(match (delta.is_empty(), changeset.len()) {
            (true, _) => "Nothing to do.".to_owned(),
            (false, 0) => "That cancels out: nothing is staged now.".to_owned(),
            (false, staged) => format!(
                "{} staged; nothing was sent. Review with sgtui plan, send with sgtui apply.",
                count(staged, "edit")
            ),
        }));
        Ok(Exit::Done)
    }
}

pub async fn import(context: &Context, paths: &[PathBuf], then: &ThenApply) -> Outcome {
    let files = RulesFiles::read(paths)?;
    let my_ip = context.session.my_ip_for(files.peers()).await?;
    context.stage(&files.wants(), then, |stager| files.stage(stager, my_ip)).await
}

/// Whoever set an expiry agreed to the removal then, so from cron `--yes` is consent enough.
pub async fn expire(context: &Context, mut then: ThenApply) -> Outcome {
    then.apply |= then.consent.yes;
    then.consent.accept_risk |= then.consent.yes;
    context.stage(&Wants::to_edit_any(), &then, Stager::remove_overdue).await
}
