//! Reads Terraform's code from its folders, and writes a backport's changes to it.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::StoreError;
use super::files::{self, cannot};
use crate::model::{Problem, refuse};
use crate::terraform::backend::{self, StateLocation};
use crate::terraform::code::{FileKind, MOST_FILE_BYTES, Module, Project, SourceFile};
use crate::terraform::{MOST_JSON_BYTES, state::State};

pub(super) const DATA_FOLDER: &str = ".terraform";

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    modules: Vec<InstalledModule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct InstalledModule {
    key: String,
    dir: PathBuf,
}

/// Adds root modules to a project. A folder that several of them call is read once.
#[derive(Default)]
pub struct CodeReader {
    pub project: Project,
    modules_by_folder: HashMap<PathBuf, usize>,
}

fn problem(error: StoreError) -> Problem {
    Problem::new(error.0)
}

fn text_if_present(path: &Path) -> Result<Option<String>, Problem> {
    path.is_file().then(|| files::read_text(path, MOST_FILE_BYTES)).transpose()
}

impl CodeReader {
    /// Returns the index of the module, and where its state is.
    pub fn read_root(&mut self, folder: &Path) -> Result<(usize, Result<StateLocation, Problem>), Problem> {
        let data = folder.join(DATA_FOLDER);
        let manifest = text_if_present(&data.join("modules/modules.json"))?;
        let manifest = manifest.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let module = self.read_module(folder, "", folder, &manifest)?;
        if self.project.modules[module].blocks.is_empty() {
            refuse!("{} has no Terraform code. Name the folder in which you run terraform apply", folder.display());
        }

        let selected = text_if_present(&data.join("environment"))?;
        let workspace = std::env::var("TF_WORKSPACE").ok().or(selected);
        let workspace = workspace.as_deref().map(str::trim).filter(|name| !name.is_empty());
        let init_record = text_if_present(&data.join("terraform.tfstate"))?;
        let location = backend::locate(&self.project.modules[module], init_record.as_deref(), workspace);
        Ok((module, location.map_err(|problem| problem.at(folder.display()))))
    }

    /// `key` is the names of the calls that lead to it, with dots between.
    fn read_module(&mut self, folder: &Path, key: &str, root: &Path, manifest: &Manifest) -> Result<usize, Problem> {
        let real_folder = folder.canonicalize().map_err(cannot("read", folder)).map_err(problem)?;
        if let Some(index) = self.modules_by_folder.get(&real_folder) {
            return Ok(*index);
        }
        let index = self.project.modules.len();
        self.modules_by_folder.insert(real_folder, index);
        self.project.modules.push(Arc::default());

        let files = self.read_files(folder, key)?;
        let mut module = Module::of(files, &self.project.files);
        for call in module.blocks.iter().filter(|block| block.kind == "module") {
            let name = call.labels.concat();
            let key = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
            let source = call.attribute("source").and_then(|source| source.value.as_str()).unwrap_or_default();
            let found = if source.starts_with("./") || source.starts_with("../") {
                Some(folder.join(source))
            } else {
                manifest
                    .modules
                    .iter()
                    .find(|installed| installed.key == key)
                    .map(|installed| root.join(&installed.dir))
            };
            if let Some(child) = found.filter(|child| child.is_dir()) {
                module.children.insert(name, self.read_module(&child, &key, root, manifest)?);
            }
        }
        self.project.modules[index] = Arc::new(module);
        Ok(index)
    }

    fn read_files(&mut self, folder: &Path, key: &str) -> Result<Vec<usize>, Problem> {
        let entries = std::fs::read_dir(folder).map_err(cannot("read", folder)).map_err(problem)?;
        let mut names: Vec<String> =
            entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        let is_root = key.is_empty();
        let mut indices = Vec::new();
        for name in &names {
            let Some(kind) = FileKind::of(name).filter(|kind| is_root || !kind.has_variables()) else { continue };
            let path: PathBuf = folder.join(name).components().filter(|part| *part != Component::CurDir).collect();
            // OpenTofu reads `main.tofu` instead of `main.tf`.
            let twin = name.replace(".tf", ".tofu");
            if !path.is_file() || (twin != *name && names.contains(&twin)) {
                continue;
            }
            let is_downloaded = path.components().any(|part| part.as_os_str() == DATA_FOLDER);
            let index = self.project.files.len();
            let mut file = SourceFile::parse(index, path.clone(), exact_text(&path)?, kind)?;
            let is_generated = file.text.lines().take(3).any(|line| line.contains("DO NOT EDIT"));
            file.is_editable &= !is_downloaded && !is_generated;
            self.project.files.push(Arc::new(file));
            indices.push(index);
        }
        Ok(indices)
    }
}

/// With its byte order mark, so that a patch fits the file. Terraform reads only UTF-8.
fn exact_text(path: &Path) -> Result<String, Problem> {
    if path.metadata().is_ok_and(|metadata| metadata.len() > MOST_FILE_BYTES) {
        refuse!("{} is larger than the limit of {} MB", path.display(), MOST_FILE_BYTES >> 20);
    }
    std::fs::read_to_string(path).map_err(cannot("read", path)).map_err(problem)
}

/// `-` is stdin.
pub fn read_json(path: &Path) -> Result<String, Problem> {
    files::read_text(path, MOST_JSON_BYTES)
}

pub fn read_state(path: &Path) -> Result<State, Problem> {
    State::parse(&read_json(path)?).map_err(|problem| problem.at(path.display()))
}

/// Writes each file's new text. It writes nothing if any of the files has changed since it was read.
pub fn write_changes(changes: &[(&SourceFile, &SourceFile)]) -> Result<(), Problem> {
    let mut ready = Vec::new();
    for (old, new) in changes {
        let write = || {
            // A link must stay a link, and the file must keep its permissions.
            let target = old.path.canonicalize()?;
            let mut file = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
            file.write_all(new.text.as_bytes())?;
            file.as_file().set_permissions(target.metadata()?.permissions())?;
            file.as_file().sync_all()?;
            Ok((file, target))
        };
        ready.push(write().map_err(cannot("write", &old.path)).map_err(problem)?);
    }
    for (old, _) in changes {
        if exact_text(&old.path)? != old.text {
            refuse!(
                "{} has changed since sgtui read it, so nothing was written. Run backport again",
                old.path.display()
            );
        }
    }
    for (file, target) in ready {
        file.persist(&target).map_err(|refusal| problem(cannot("write", &target)(refusal.error)))?;
    }
    Ok(())
}

/// Writes the files that the folder does not have yet.
pub fn furnish(folder: &Path, contents: &[(&str, &str)]) -> Result<(), Problem> {
    for (name, text) in contents.iter().filter(|(name, _)| !folder.join(name).exists()) {
        files::replace(&folder.join(name), |file| file.write_all(text.as_bytes())).map_err(problem)?;
    }
    Ok(())
}
