//! `backport`: the patch that makes Terraform's code agree with AWS.

mod patch;

use std::path::Path;

use clap::Args;
use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Serialize;

use self::patch::Request;
use super::{history_of, sites_of_run};
use crate::commands::ask::Question;
use crate::commands::{CommandResult, Exit, Format, FrontEnd, Reply};
use crate::engine::{Change, ReadSet};
use crate::model::text::{count, steers_terminal};
use crate::model::{Failure, Site};
use crate::present::{Line, Tone, line, plain};
use crate::rollout::Run;
use crate::store::terraform::write_changes;
use crate::store::terraform_environments::find_sign;
use crate::terraform::backport::{Backport, Imports, ManualStep};
use crate::terraform::code::{Project, SourceFile};
use crate::workflow::{Sites, StagedEdits, off_thread};

#[derive(Debug, Default, Args)]
pub struct BackportArgs {
    /// Patch only this run's changes; by default every difference
    run: Option<String>,
    /// Change the files, instead of only printing the patch
    #[arg(long)]
    write: bool,
    /// Write even if the code may serve other environments, which would get the change too
    #[arg(long, requires = "write")]
    all_environments: bool,
    /// Also import the rules that you did not add with sgtui. First check that no other Terraform code manages them
    #[arg(long)]
    import_all: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct BackportJson {
    /// A unified diff.
    patch: String,
    /// Whether the files have been changed.
    written: bool,
    /// What you have to change by hand.
    manual: Vec<ManualStepJson>,
    /// What is temporary, and so is not in the patch.
    left_out: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct ManualStepJson {
    /// `FILE:LINE`.
    code_line: Option<String>,
    resource_id: String,
    message: String,
}

impl Question for BackportArgs {
    const DOING: &'static str = "Reading the code";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        if reply.format == Format::Csv {
            return Err(Failure::usage("a patch cannot be written as CSV"));
        }
        let (sites, request) = self.site_and_request(sites).await?;
        let source = sites.member().await?.workspace.code.clone();
        if !source.is_named() {
            return Err(Failure::usage(
                "backport needs Terraform's code. Name its folder with --code DIR, or with code in the config",
            ));
        }
        let read_set = ReadSet::to_compare();
        let sites = sites.read_afresh();
        let (project, data) =
            tokio::try_join!(Box::pin(source.project()), sites.read(&read_set, StagedEdits::LeftOut))?;
        let site = data.into_only()?;
        if let Some(gap) = site.snapshot.gaps().into_iter().next() {
            reply.caveats([format!("the patch may lack something, because {gap}")]);
        }
        let original = project.clone();
        let mut result = off_thread(move || patch::work_out(project, &site, &request)).await?;
        let patched = result.project.clone();
        let file_pair = |index: usize| (&*original.files[index], &*patched.files[index]);
        let changed: Vec<(&SourceFile, &SourceFile)> = result.changed_files.iter().copied().map(file_pair).collect();

        if let Some(warning) = self.warning_about_environments(&original, &result).await? {
            if self.write {
                Self::default().show(&changed, &result, reply);
                return Err(Failure::refused(format!("no file was changed: {warning}")));
            }
            reply.caveats([warning]);
        }
        if self.write {
            write_changes(&changed)?;
            sites.options.environment.code.forget();
        } else {
            for line in result.manual_steps.iter_mut().filter_map(|step| step.line.as_mut()) {
                if let Some((old, new)) = changed.iter().find(|(old, _)| old.path == line.file) {
                    line.number = line_before_patch(line.number, &old.text, &new.text);
                }
            }
        }
        self.show(&changed, &result, reply);
        self.say_what_is_next(changed.len(), &result, reply);
        Ok(if result.manual_steps.is_empty() { Exit::Done } else { Exit::Refused })
    }
}

impl BackportArgs {
    async fn warning_about_environments(
        &self,
        original: &Project,
        result: &Backport,
    ) -> Result<Option<String>, Failure> {
        if self.all_environments {
            return Ok(None);
        }
        let original = original.clone();
        let files = result.changed_files.clone();
        let sign = off_thread(move || Ok(files.into_iter().find_map(|file| find_sign(&original, file)))).await?;
        Ok(sign.map(|sign| {
            format!(
                "{sign}, so this patch may change other environments too. If the code serves only this environment, use \
                 --write --all-environments. Otherwise make the change by hand. Keep import blocks out of shared code, \
                 because another environment would import the rule and destroy it"
            )
        }))
    }

    async fn site_and_request(&self, sites: &Sites) -> Result<(Sites, Request), Failure> {
        let (site, run) = match &self.run {
            Some(name) => {
                let (site, changes) = site_and_changes_of_run(sites, name).boxed().await?;
                (site, Some(changes))
            }
            None => (sites.only_one(None).await?, None),
        };
        let history = changes_in_history(&site).await?;
        let imports = if self.import_all { Imports::All } else { Imports::Own };
        Ok((site, Request { run, history, imports }))
    }

    fn show(&self, changed: &[(&SourceFile, &SourceFile)], result: &Backport, reply: &mut Reply) {
        let patch: String = changed.iter().map(|(old, new)| diff(&old.path, &old.text, &new.text)).collect();
        reply.title = "Backport".to_owned();
        reply.json(|| BackportJson {
            patch: patch.clone(),
            written: self.write && !changed.is_empty(),
            manual: result.manual_steps.iter().map(ManualStepJson::new).collect(),
            left_out: result.left_out.clone(),
        });
        let steers = |character| steers_terminal(character) && !['\n', '\r', '\t', '\u{feff}'].contains(&character);
        if reply.format == Format::Table && (reply.front_end == FrontEnd::Console || patch.contains(steers)) {
            reply.text(patch.lines().map(in_colour).collect());
        } else if reply.format == Format::Table {
            reply.write(|data| data.write_all(patch.as_bytes()));
        }

        reply.caveats(result.left_out.iter().cloned());
        let check = |what| format!("the patch has {what}, which you did not add with sgtui. Check that it should stay");
        reply.caveats(result.adopted.iter().map(check));
        for ManualStep { line: place, text, .. } in &result.manual_steps {
            let place = place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
            reply.note(line(Tone::Warning, "to do: ").and(Tone::Strong, place).and(Tone::Plain, text));
        }
    }

    fn say_what_is_next(&self, changed_files: usize, result: &Backport, reply: &mut Reply) {
        let files = count(changed_files, "file");
        reply.note(plain(match (changed_files == 0, self.write) {
            (true, _) if result.manual_steps.is_empty() => "The code needs no change.".to_owned(),
            (true, _) => "There is no patch. See the to-dos above.".to_owned(),
            (false, true) if !result.manual_steps.is_empty() => {
                format!("Changed {files}. Before you commit, see the to-dos above.")
            }
            (false, true) => format!("Changed {files}. Check the result with terraform plan, and commit it."),
            (false, false) if reply.front_end == FrontEnd::Console => {
                let run = self.run.as_ref().map(|run| format!(" {run}")).unwrap_or_default();
                let imports = if self.import_all { " --import-all" } else { "" };
                format!(
                    "No file was changed. To change {files}, run backport{run}{imports} --write in a shell, with the \
                     flags that you started sgtui with."
                )
            }
            (false, false) => format!("No file was changed. To change {files}, repeat this command with --write."),
        }));
    }
}

async fn site_and_changes_of_run(sites: &Sites, name: &str) -> Result<(Sites, Vec<Change>), Failure> {
    let members = sites_of_run(sites, Some(name)).await?;
    let record = history_of(sites, &members).find(name)?;
    let [run] = record.site_runs().collect::<Vec<_>>()[..] else {
        let places = Site::count(record.site_runs().map(|run| &run.site));
        return Err(Failure::usage(format!(
            "that run was in {places}. Run backport in one at a time, with its number there"
        )));
    };
    Ok((sites.at(&run.site).await?, changes_of(run)))
}

fn changes_of(run: &Run) -> Vec<Change> {
    run.confirmed().into_iter().map(|landed| landed.change).collect()
}

/// Oldest first.
async fn changes_in_history(site: &Sites) -> Result<Vec<Change>, Failure> {
    let members = site.members().await?;
    let runs = history_of(site, &members).list().site_runs();
    Ok(runs.iter().rev().flat_map(|(_, run)| changes_of(run)).collect())
}

impl ManualStepJson {
    fn new(step: &ManualStep) -> Self {
        let code_line = step.line.as_ref().map(ToString::to_string);
        Self { code_line, resource_id: step.resource_id.clone(), message: step.text.clone() }
    }
}

/// For `git apply` or `patch -p1` in the current folder.
fn diff(path: &Path, old: &str, new: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = path.strip_prefix(&here).unwrap_or(path);
    let [before, after] = ["a", "b"].map(|side| Path::new(side).join(path).display().to_string());
    similar::TextDiff::from_lines(old, new).unified_diff().header(&before, &after).to_string()
}

fn line_before_patch(number: usize, old: &str, new: &str) -> usize {
    let diff = similar::TextDiff::from_lines(old, new);
    let change = diff.iter_all_changes().find(|change| change.new_index() == Some(number - 1));
    change.and_then(|change| change.old_index()).map_or(number, |index| index + 1)
}

fn in_colour(text: &str) -> Line {
    let tone = match text.chars().next() {
        Some('+') => Tone::Added,
        Some('-') => Tone::Removed,
        Some('@') => Tone::Dim,
        _ => Tone::Plain,
    };
    line(tone, text)
}
