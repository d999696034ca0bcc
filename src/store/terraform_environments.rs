//! Looks for signs that a root module is applied more than once, so that a patch would change other environments too.

use std::path::{Path, PathBuf};

use walkdir::DirEntry;

use super::files;
use super::terraform::DATA_FOLDER;
use super::terraform_neighbours::entries_around;
use crate::terraform::code::{Block, FileKind, MOST_FILE_BYTES, Module, Project};

/// Why a change of this file may reach other environments too, as a clause.
pub fn find_sign(project: &Project, file: usize) -> Option<String> {
    let Some(root) = project.roots.iter().find(|root| project.modules[root.module].files.contains(&file)) else {
        return Some(format!("{} is in a module that other code may call", project.files[file].path.display()));
    };
    let module = &project.modules[root.module];
    let folder = root.folder.canonicalize().unwrap_or_else(|_| root.folder.clone());
    // A pipeline or a branch can choose another state, and leave no trace in this checkout.
    if !has_own_state(module, &folder, root.state_file.as_deref()) {
        return Some("the state is kept elsewhere, and sgtui cannot see which other states this code has".to_owned());
    }
    if has_workspaces(module, &folder) {
        return Some("the code is used with workspaces".to_owned());
    }
    if let Some(name) = variable_without_value(project, module) {
        return Some(format!("the variable {name} gets its value from elsewhere"));
    }
    let paths = || module.files.iter().map(|index| &project.files[*index].path);
    if let Some(link) = paths().find(|path| path.is_symlink()) {
        return Some(format!("{} is a link to code that others may use", link.display()));
    }

    let code = Code {
        files: paths().filter_map(|path| path.canonicalize().ok()).collect(),
        has_variables: module.blocks_of("variable").next().is_some(),
        folder,
    };
    entries_around(&code.folder).find_map(|entry| code.sign_in(&entry))
}

/// A root module, by its real paths.
struct Code {
    folder: PathBuf,
    files: Vec<PathBuf>,
    has_variables: bool,
}

impl Code {
    fn sign_in(&self, entry: &DirEntry) -> Option<String> {
        let path = entry.path();
        let name = entry.file_name().to_string_lossy();
        let is_beside_code = path.parent() == Some(&self.folder);
        if entry.path_is_symlink() && path.canonicalize().is_ok_and(|target| self.files.contains(&target)) {
            return Some(format!("{} is a link to the code", path.display()));
        }
        let is_another_state = is_beside_code && name.ends_with(".tfstate") && name != "terraform.tfstate";
        let is_a_backend = path.starts_with(&self.folder)
            && [".tfbackend", ".conf", ".hcl"].iter().any(|end| name.ends_with(end))
            && !name.contains(".tftest.");
        let has_settings = match FileKind::of(&name) {
            Some(FileKind::OptionalVariables) => path.starts_with(&self.folder) || self.may_read(path),
            Some(FileKind::Variables | FileKind::AutoVariables) => !is_beside_code && self.may_read(path),
            _ => false,
        };
        if is_another_state || is_a_backend || has_settings {
            return Some(format!("{} seems to be for one of several environments", path.display()));
        }
        let is_code = name.ends_with(".tf") || name == "terragrunt.hcl";
        (is_code && self.is_called_by(path)).then(|| format!("{} calls the code as a module", path.display()))
    }

    /// Variables that lie beside other code are that code's own.
    fn may_read(&self, variables: &Path) -> bool {
        let neighbours = variables.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let mut names = neighbours.map(|entry| entry.file_name());
        let has_own_code = names.any(|name| FileKind::of(&name.to_string_lossy()) == Some(FileKind::Code));
        !has_own_code && self.has_variables
    }

    /// Any quoted relative path to the folder counts, so that the other code need not be parsed.
    fn is_called_by(&self, file: &Path) -> bool {
        let Some(caller) = file.parent().filter(|caller| *caller != self.folder) else { return false };
        let text = files::read_text(file, MOST_FILE_BYTES).unwrap_or_default();
        let mut paths = text.split('"').filter(|piece| piece.starts_with("../") || piece.starts_with("./"));
        paths.any(|path| caller.join(path).canonicalize().is_ok_and(|target| target == self.folder))
    }
}

/// Whether the state is a file that the code itself names, or the usual one in its folder.
fn has_own_state(root: &Module, folder: &Path, given: Option<&Path>) -> bool {
    let mut settings = root.blocks_of("terraform").flat_map(|block| &block.blocks);
    if let Some(backend) = settings.find(|block| ["backend", "cloud"].contains(&block.kind.as_str())) {
        return backend.labels.concat() == "local" && backend.attribute("path").is_some();
    }
    let usual = folder.join("terraform.tfstate").canonicalize().ok();
    usual.is_some() && given.is_none_or(|given| given.canonicalize().ok() == usual)
}

fn has_workspaces(root: &Module, folder: &Path) -> bool {
    folder.join("terraform.tfstate.d").is_dir()
        || folder.join(DATA_FOLDER).join("environment").exists()
        || std::env::var("TF_WORKSPACE").is_ok_and(|name| !["", "default"].contains(&name.as_str()))
        || root.users_of("terraform.workspace") > 0
}

fn variable_without_value(project: &Project, root: &Module) -> Option<String> {
    let files = root.files.iter().map(|index| &project.files[*index]);
    let values: Vec<_> =
        files.filter(|file| matches!(file.kind, FileKind::Variables | FileKind::AutoVariables)).collect();
    let lacks_a_value = |variable: &&Block| {
        let name = variable.labels.concat();
        variable.attribute("default").is_none() && values.iter().all(|file| file.body.attribute(&name).is_none())
    };
    root.blocks_of("variable").find(lacks_a_value).map(|variable| variable.labels.concat())
}
